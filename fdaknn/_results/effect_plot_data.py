"""Conversion of a linear or additive model's terms to the records of an effect plot."""

import numpy as np

from fdaknn._models.glm.effects import compute_effect_bands
from fdaknn._models.glm.learner import AdditiveLearner
from fdaknn._plotting.effects import BetaEffect, RowEffect, ScalarEffect, TermEffect
from fdaknn._results.effect_tables import build_beta_table, get_outcome_labels


def build_term_effects(learner: AdditiveLearner, level: float) -> list[TermEffect]:
    """Return a record for each distance term, with pointwise confidence bands at `level`."""
    outcomes = get_outcome_labels(learner)
    bands = compute_effect_bands(learner, learner.problem, level, with_linear=False)
    estimates = bands[0]
    effects: list[TermEffect] = []
    for index, expansion in enumerate(learner.fitted_terms):
        term, curves, title = expansion.term, expansion.curves, expansion.term.to_formula()
        effect: TermEffect
        if learner.fits[0].bases[index].weight_functions is not None:
            table = build_beta_table(learner, level)
            effect = BetaEffect(title, curves, table[table["term"] == title])
        elif curves.flat.shape[1] == 1:
            x = curves.flat[:, 0]
            effect = ScalarEffect(title, x, term.source, bands[..., index], outcomes)
        elif expansion.metric.is_euclidean and expansion.embedding.coords.shape[1] == 1:
            x = expansion.embedding.coords[:, 0]
            effect = ScalarEffect(title, x, "Coordinate", bands[..., index], outcomes)
        else:
            effect = RowEffect(
                title,
                curves,
                term.source,
                is_functional=term.definition.data == "curves",
                effects=estimates[:, -1, index],
                color_limit=np.abs(estimates[:, -1]).max() or 1.0,  # One scale for all terms.
                outcomes=outcomes,
            )
        effects.append(effect)
    return effects
