"""The additional residual variance of curves that were completed from partial observations."""

import numpy as np

from fdaknn._curves.predictors import Predictors
from fdaknn._inference.spread import compute_column_rms, compute_row_rms
from fdaknn._models.base.learner import Learner
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray

# These constants are heuristics.
# Lower bound on the factor by which a well-observed row's variance is reduced.
_MIN_VARIANCE_FACTOR = 0.25
# Lower bound on the numerator and on the denominator of the prior slope.
_MIN_PRIOR_TERM = 0.1
# Lower bound on the estimated slope, as a fraction of the prior slope.
_MIN_SLOPE_FRACTION = 0.25


def measure_completion_variance(
    learner: Learner, predictors: Predictors, predictions: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the variance `[row, column]` of `predictions` over plausible other completions.

    Also return each row's unexplained fraction that this variance does not account for, which is
    that of variables with too few complete training curves to serve as donors.
    """
    sums, counts = np.zeros_like(predictions), np.zeros(len(predictions))
    fractions = predictors.unexplained_fraction
    if predictors.perturb_completions is not None:
        for rows, copies in predictors.perturb_completions():
            np.add.at(sums, rows, (learner.predict(copies).values - predictions[rows]) ** 2)
            np.add.at(counts, rows, 1)
            fractions[rows] = copies.unexplained_fraction
    return sums / np.maximum(counts, 1)[:, None], fractions


def estimate_variance_slope(problem: Problem, residuals: FloatArray) -> float:
    """Return the slope of the relative variance of `residuals` in the unexplained fraction.

    For a fully unobserved curve the variance would be the response's, which sets the prior slope.
    The `residuals` update it to the extent that the training rows' fractions differ.
    """
    mean_fraction = problem.unexplained_fraction.mean()
    if not (scales := compute_column_rms(residuals)).any():
        return 0.0
    variance_ratio = np.mean(problem.y.var(axis=0)[scales > 0] / scales[scales > 0] ** 2)
    prior_slope = max(variance_ratio - 1, _MIN_PRIOR_TERM) / max(1 - mean_fraction, _MIN_PRIOR_TERM)
    centered_fractions = problem.unexplained_fraction - mean_fraction
    squared_residuals = compute_row_rms(residuals) ** 2
    # The prior's standard deviation is taken to equal its mean.
    prior_weight = squared_residuals.var() / prior_slope**2
    slope = float(
        (centered_fractions @ squared_residuals + prior_weight * prior_slope)
        / (centered_fractions @ centered_fractions + prior_weight or 1)
    )
    return float(max(slope, prior_slope * _MIN_SLOPE_FRACTION))


def add_relative_variance(spread: FloatArray, extra_variance: FloatArray) -> FloatArray:
    """Return `spread[row, column]` with each row's `extra_variance`, which may be negative."""
    extra_variance = extra_variance[:, None]
    variance_factors = (1 + extra_variance).clip(_MIN_VARIANCE_FACTOR, 1)
    # Positive extra variance is additive, so it applies even where the local spread is small.
    return np.asarray(np.sqrt(spread**2 * variance_factors + extra_variance.clip(0)))
