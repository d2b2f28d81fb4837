"""Tables of the coefficient functions of a linear or additive model."""

import pandas as pd

from fdaknn._models.glm.effects import compute_beta_band
from fdaknn._models.glm.learner import AdditiveLearner
from fdaknn._results.interval_options import check_level
from fdaknn.exceptions import InputError


def get_outcome_labels(learner: AdditiveLearner) -> pd.Index:
    """Return the labels of the outcomes: the responses or classes that each have a model."""
    return learner.problem.response.columns[learner.outcomes.columns]


def build_beta_table(learner: AdditiveLearner, level: float) -> pd.DataFrame:
    """Return β(t), with a pointwise band at `level`, for each term that is linear in a curve.

    There is a row for each term, outcome, grid point and channel. The columns `response` and
    `channel` are dropped if they are constant. Raise InputError if there is no such term.
    """
    tables, level = [], check_level(level)
    for index, expansion in enumerate(learner.fitted_terms):
        if learner.fits[0].bases[index].weight_functions is None:
            continue
        curves, channel_count = expansion.curves, expansion.curves.values.shape[2]
        channels = [
            name if name and channel_count > 1 else channel
            for channel, name in enumerate(curves.channel_labels)
        ]
        for outcome_index, outcome in enumerate(get_outcome_labels(learner)):
            band = compute_beta_band(learner, outcome_index, index, level)
            columns = {
                "term": expansion.term.to_formula(),
                "response": outcome,
                "channel": channels * len(curves.grid),
                "t": curves.grid.repeat(channel_count),
                **dict(zip(("beta", "se", "lwr", "upr"), band, strict=True)),
            }
            tables.append(pd.DataFrame(columns))
    if not tables:
        raise InputError(
            "No term of this fit is linear in a curve, so it has no β(t). Use effects() or "
            "importance(), or fit x, pca(x) or pls(x) with fregre_glm or classif_glm."
        )
    table = pd.concat(tables, ignore_index=True)
    constant_columns = [name for name in ("response", "channel") if table[name].nunique() == 1]
    return table.drop(columns=constant_columns)
