"""The effect of each term of a linear or additive model, and β(t), with confidence bands."""

import numpy as np

from fdaknn._curves.predictors import Predictors
from fdaknn._models.glm.design import PenalizedDesign, QueryDesign
from fdaknn._models.glm.learner import AdditiveLearner
from fdaknn._utils.arrays import FloatArray


def _compute_term_effects(learner: AdditiveLearner, predictors: Predictors) -> FloatArray:
    """Return each distance term's effect and standard error, as `[2, row, outcome, term]`."""
    shape = len(learner.fits), len(learner.fitted_terms), 2

    def compute_block(queries: QueryDesign) -> FloatArray:
        effects = np.empty((len(queries.predictors), *shape))
        for index, position in np.ndindex(shape[:2]):
            effect = queries.compute_effect(learner.fits[index], position)
            effects[:, index, position] = np.column_stack(effect)
        return effects

    effects = learner.map_queries(predictors, compute_block) if len(predictors) else None
    return np.moveaxis(np.empty((0, *shape)) if effects is None else effects, -1, 0)


def compute_effect_bands(
    learner: AdditiveLearner, predictors: Predictors, level: float | None, with_linear: bool = True
) -> FloatArray:
    """Return the effects, then any bounds at `level`, as `[1 or 3, row, outcome, term]`.

    The distance terms are followed, if `with_linear`, by the linear columns. An interval spans
    the effect, and the intervals of `references` or of `coefficients`.
    """
    z = predictors.z[:, None]
    estimates = _compute_term_effects(learner, predictors)[0]
    if with_linear:
        estimates = np.dstack([estimates, z * learner.predictor_coefficients.estimates.T])
    if level is None:
        return np.array([estimates])
    critical_value, ends = learner.compute_critical_value(level), [estimates]
    for reference in learner.references:
        effects = _compute_term_effects(reference, predictors)
        if with_linear:
            linear_effects = z * np.transpose(learner.coefficients, (0, 2, 1))[:, None]
            effects = np.concatenate([effects, linear_effects], axis=-1)
        ends += [effects[0] + sign * critical_value * effects[1] for sign in (-1, 1)]
    return np.array([estimates, np.min(ends, axis=0), np.max(ends, axis=0)])


def compute_beta_band(
    learner: AdditiveLearner, outcome_index: int, position: int, level: float
) -> FloatArray:
    """Return β(t), its standard error and its bounds at `level`, as `[4, grid value]`.

    The term at `position` must be linear in a curve. The band spans β(t) and the reference's band.
    """

    def evaluate_beta(fit: PenalizedDesign) -> tuple[FloatArray, FloatArray]:
        functions = np.asarray(fit.bases[position].weight_functions)
        return functions @ fit.coefficients[fit.spans[position]], functions

    reference_fit = learner.references[0].fits[outcome_index]
    beta = evaluate_beta(learner.fits[outcome_index])[0]
    center, functions = evaluate_beta(reference_fit)
    errors = np.sqrt(reference_fit.compute_variances(functions, reference_fit.spans[position]))
    half_widths = learner.compute_critical_value(level) * errors
    bounds = np.minimum(center - half_widths, beta), np.maximum(center + half_widths, beta)
    return np.array([beta, np.hypot(errors, beta - center), *bounds])
