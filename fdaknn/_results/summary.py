"""The sections of a summary that regressions and classifiers have in common."""

import numpy as np
import pandas as pd

from fdaknn._formula.design import Design
from fdaknn._inference.intervals import Inference
from fdaknn._models.base.learner import Learner
from fdaknn._models.base.spec import ModelSpec
from fdaknn._neighbors.unique_curves import find_first_equal_rows
from fdaknn._results.report import Report
from fdaknn._results.supervised_terms import add_term_parameters
from fdaknn._semimetrics.metric_spec import format_metric_spec
from fdaknn._training.problem import Problem
from fdaknn._training.responses import LOSS_NAMES
from fdaknn._training.splits import Splitter
from fdaknn._utils.formatting import format_count, format_value

# A summary lists at most this many of the best candidates. A heuristic.
_MAX_RANKING_ROWS = 10
# In the call, a longer list of values is abbreviated to its first and last. A heuristic.
_MAX_OPTION_VALUES = 6


def build_model_report(
    task: str, formula: str, design: Design, spec: ModelSpec, learner: Learner
) -> Report:
    """Return a report with the call, the semi-metric, the sample and the tuning.

    `task` is "regression" or "classification", for the title.
    """
    descriptions = " + ".join(term.definition.description for term in learner.metric_spec)
    facts = {
        "Call": _format_fit_call(formula, spec),
        "Semi-metric": f"{format_metric_spec(learner.metric_spec)}: {descriptions}",
        "Curves" if learner.metric_spec else "Rows": _describe_sample(design, learner.problem),
        **learner.build_summary_fields(),
    }
    report = Report(f"Functional {task} by {spec.title}", facts)
    add_term_parameters(report, learner)
    return report


def _format_fit_call(formula: str, spec: ModelSpec) -> str:
    """Return the text of the fitting call, with each non-default option other than `n_jobs`."""
    defaults, arguments = spec.get_defaults(), [repr(formula)]
    for name, value in spec.options.items():
        default = defaults[name]
        if name != "n_jobs" and (type(value) is not type(default) or value != default):
            is_numeric = np.isscalar(value) and not isinstance(value, str)
            format_option = format_value if is_numeric else repr
            text = getattr(value, "__name__", None) or format_option(value)
            if isinstance(value, list) and len(value) > _MAX_OPTION_VALUES:
                text = f"[{format_value(value[0])}, ..., {format_value(value[-1])}]"
            arguments.append(f"{name}={text}")
    return f"{spec.function}({', '.join(arguments)})"


def _describe_sample(design: Design, problem: Problem) -> str:
    """Return the counts of used, duplicate, completed, dropped and zero-weight rows, as text."""
    row_count = len(problem)
    parts = [f"{row_count:,}"]
    if problem.inputs:
        first_rows = find_first_equal_rows(np.hstack([curves.flat for curves in problem.inputs]))
        parts.append(format_count(row_count - len(np.unique(first_rows)), "duplicate"))
    if completed_count := np.count_nonzero(problem.unexplained_fraction):
        parts.append(f"{completed_count:,} partly seen, and completed")
    if design.n_missing:
        parts.append(f"{format_count(design.n_missing, 'row')} dropped for missing values")
    if zero_weight_count := len(design.rows.index) - row_count - design.n_missing:
        parts.append(f"{format_count(zero_weight_count, 'row')} of weight 0 left out")
    return "; ".join(parts)


def get_validation_name(learner: Learner, inference: Inference) -> str:
    """Return how the out-of-sample estimates are made, such as "nested" or "leave-one-out"."""
    is_nested = inference.requires_nested_cv or learner.is_held_out_nested
    return "nested" if is_nested else _get_held_out_name(learner)


def _get_held_out_name(learner: Learner) -> str:
    """Return what `learner.held_out` leaves out at once: a fold, a group or a row."""
    if (fold_count := learner.held_out_fold_count) is not None:
        return f"{fold_count}-fold"
    return "leave-one-out" if learner.problem.groups is None else "leave-one-group-out"


def add_cv_errors(
    report: Report, learner: Learner, cv: str | int | Splitter, nested_error: float | None
) -> None:
    """Add `nested_error`, if given, and the criterion that tuning minimised under `cv`."""
    if len(learner.members) != 1:
        cv = "loo"  # An ensemble is scored on the held-out estimates that gave its weights.
    if not isinstance(cv, str):
        scheme = f"{cv}-fold" if isinstance(cv, int) else type(cv).__name__
    elif cv == "gcv":
        scheme = "GCV"
    elif cv == "loo" and learner.is_held_out_nested:
        scheme = "nested"
    else:
        scheme = _get_held_out_name(learner)
    if nested_error is not None:
        report.facts["Nested error"] = (
            f"{format_value(nested_error)} (all tuning redone in outer folds)"
        )
    loss_name = LOSS_NAMES[learner.problem.response.loss]
    report.facts["Cross-validated error"] = (
        f"{format_value(learner.cv_error)} ({scheme} {loss_name})"
    )


def add_coefficient_table(report: Report, table: pd.DataFrame) -> None:
    """Add the linear coefficients, from a `table` in the format of `tidy` at level 0.95."""
    labels = table["term"]
    if "response" in table:
        labels = table["response"].astype(str) + ": " + labels
    table = table.drop(columns=["term", "response"], errors="ignore")
    table = table.set_axis(["Estimate", "Std. error", "t", "p", "2.5%", "97.5%"], axis=1)
    report.tables["Linear terms, with robust standard errors"] = table.set_axis(labels.to_list())


def add_member_table(report: Report, learner: Learner) -> None:
    """Add the weight, the error and the settings of each member of an ensemble."""
    members = learner.members
    rows = [
        member.hyperparameters | {"share": weight, "error": member.cv_error}
        for member, weight in members
    ]
    table = pd.DataFrame(rows, [format_metric_spec(member.metric_spec) for member, _ in members])
    columns = ["share", "error", "degree", "k", "h", "covariance"]
    report.tables["Models averaged"] = table.filter(columns).fillna({"covariance": ""})


def add_ranking_table(report: Report, ranking: pd.DataFrame) -> None:
    """Add the first rows of `ranking` without its blank columns, if it has several rows."""
    if len(ranking) > 1:
        best = ranking.head(_MAX_RANKING_ROWS).set_index("semimetric").rename_axis(None)
        best = best.loc[:, (best != "").any()]
        report.tables[f"Best {len(best)} of {len(ranking)} semi-metrics and degrees tried"] = best
