"""Tables of tuning candidates, ensemble members and neighbours."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fdaknn._formula.design import DesignRows
from fdaknn._models.base.cv_results import CVResults
from fdaknn._models.base.learner import Learner
from fdaknn._semimetrics.metric_spec import format_metric_spec


def _build_metric_column(learner: Learner, cv_results: CVResults) -> dict[str, str]:
    """Return the `semimetric` column: the text of the semi-metric that `cv_results` scores."""
    metric_spec = learner.problem.build_metric_spec(cv_results.candidate_index)
    return {"semimetric": format_metric_spec(metric_spec)}


def build_candidate_table(learner: Learner) -> pd.DataFrame:
    """Return the semi-metric, settings and error of every candidate eligible for selection."""
    parts = [
        pd.DataFrame(
            _build_metric_column(learner, cv_results)
            | cv_results.hyperparameters
            | {"error": cv_results.errors}
        )
        for cv_results in learner.all_cv_results
        if not cv_results.exclusion_reason
    ]
    return pd.concat(parts or [pd.DataFrame()], ignore_index=True).dropna(axis=1, how="all")


def build_ranking_table(learner: Learner) -> pd.DataFrame:
    """Return the best candidate of each semi-metric and degree, in order of increasing error.

    Candidates that are ineligible for selection come last, with the reason in `set_aside`.
    """
    if not learner.cv_results:
        return pd.DataFrame()
    rows = [
        _build_metric_column(learner, cv_results)
        | cv_results.best_hyperparameters
        | {"error": cv_results.min_error, "set_aside": cv_results.exclusion_reason}
        for cv_results in learner.cv_results
    ]
    table = pd.DataFrame(rows).sort_values(["set_aside", "error"], kind="stable", ignore_index=True)
    table = table if any(table["set_aside"]) else table.drop(columns="set_aside")
    return table.dropna(axis=1, how="all")


def build_member_table(learner: Learner, format_formula: Callable[[str], str]) -> pd.DataFrame:
    """Return a row for each member of the ensemble, or one row for a single model.

    `format_formula` builds a full formula from the text of a member's distance terms.
    """
    rows = [
        {
            "formula": format_formula(format_metric_spec(member.metric_spec)),
            "options": {
                name: value
                for name, value in member.hyperparameters.items()
                if value == value and name != "m"
            },
            "share": ensemble_weight,
            "error": member.cv_error,
        }
        for member, ensemble_weight in learner.members
    ]
    return pd.DataFrame(rows)


def build_neighbor_table(
    learner: Learner, rows: DesignRows, training_labels: pd.Index
) -> pd.DataFrame:
    """Return each weighted pair of a query in `rows` and a training row, by query and distance."""
    no_pairs = (np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0))
    query_indices, training_indices, distances, weights = (
        learner.list_neighbors(rows) if len(rows) else no_pairs
    )
    order = np.lexsort((training_indices, distances, query_indices))
    return pd.DataFrame(
        {
            "query": rows.labels.to_flat_index()[query_indices[order]],
            "neighbor": training_labels.to_flat_index()[training_indices[order]],
            "distance": distances[order],
            "weight": weights[order],
        }
    )
