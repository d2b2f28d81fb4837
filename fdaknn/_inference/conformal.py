"""Conformal prediction intervals and sets, calibrated on out-of-sample estimates."""

import numpy as np

from fdaknn._inference.dependence import compute_effective_sample_size
from fdaknn._inference.requests import Coverage, compute_conformal_rank
from fdaknn._inference.spread import compute_column_rms
from fdaknn._models.base.learner import Estimates, Learner
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray

# Lower bound on the variance of the other rows' residuals, as a fraction of that of all. It keeps a
# score from growing with the square of its residual (heuristic).
_MIN_LOO_VARIANCE = 0.5
# The weight of the separately calibrated tails rises from 0 to 1 between these values of the
# L-skewness, in its standard errors under normal noise (heuristic).
_SKEWNESS_THRESHOLDS = (2.0, 4.0)


def _compute_calibration_rank(
    learner: Learner,
    rows: IntArray,
    coverage: Coverage,
    n_new: int,
    quiet: bool = False,
    outlier_count: int = 0,
) -> int:
    """Return the 1-based rank, among the scores of `rows`, that bounds `n_new` new scores.

    Return 0 if `rows` are too few for `coverage.level`, with a warning unless `quiet`. The rank is
    computed for the effective sample size: correlated rows count for less than one row, and a row
    that was scored twice counts once. `outlier_count` further units rank above all `rows`, so the
    result may exceed their number.
    """
    effective_count = round(
        compute_effective_sample_size(learner) * len(np.unique(rows)) / len(learner.problem)
    )
    rank = compute_conformal_rank(
        effective_count + outlier_count,
        coverage.level,
        n_new if coverage.over_rows else 1,
        quiet=quiet,
    )
    return 0 if rank is None else -(-rank * len(rows) // effective_count)


def _compute_skewness_weights(scores: FloatArray, effective_count: int) -> FloatArray:
    """Return for each column of `scores` the evidence that it is skewed, from 0 to 1."""
    n = len(scores)
    positions = np.linspace(-1, 1, n)
    centered = np.sort(scores, axis=0) - scores.mean(axis=0)
    second_moment, third_moment = positions @ centered, 1.5 * positions**2 @ centered
    l_skewness = third_moment / np.where(second_moment > 0, second_moment, np.inf)
    # The approximation of Hosking (1990).
    standard_error = np.sqrt(0.1866 / effective_count + 0.8 / effective_count**2)
    return np.asarray(np.interp(np.abs(l_skewness) / standard_error, _SKEWNESS_THRESHOLDS, (0, 1)))


def calibrate_half_widths(
    learner: Learner,
    residuals: FloatArray,
    rows: IntArray,
    spread: FloatArray,
    coverage: Coverage,
    n_new: int,
    *,
    quiet: bool,
    allows_skew: bool,
    outlier_count: int,
) -> tuple[FloatArray, bool]:
    """Return the conformal half widths `[side, 1, column]` at unit spread, lower side first.

    `residuals` are the out-of-sample residuals of the training rows `rows`. They are divided by the
    training rows' `spread`, so intervals are proportional to the spread. If `allows_skew` and they
    are skewed, each side gets half of the misses.

    Also return whether the rows are enough for `coverage.level`. If they are not, the half widths
    are those of the largest score. So they are if the level calls for the score of one of the
    `outlier_count` units that were left out, each of which costs 1 / (n + 1) of coverage.
    """
    rank = _compute_calibration_rank(learner, rows, coverage, n_new, quiet, outlier_count)
    n = len(rows)
    miss_count = n + 1 - min(rank or n, n)
    scales = compute_column_rms(residuals)
    # Scale each residual by the other rows' variance, so that it is scored as a new row would be.
    loo_variances = (n * scales**2 - residuals**2) / max(n - 1, 1)
    loo_variances = np.maximum(loo_variances, _MIN_LOO_VARIANCE * scales**2)
    scores = residuals / np.sqrt(np.where(loo_variances > 0, loo_variances, 1)) / spread[rows]
    by_side = np.stack([-scores, scores])
    if coverage.over_columns:
        by_side = by_side.max(axis=2, keepdims=True)
    half_widths = np.sort(by_side.max(axis=0), axis=0)[[-miss_count, -miss_count]]
    if allows_skew and miss_count > 1:
        weights = _compute_skewness_weights(scores, compute_effective_sample_size(learner))
        # An odd number of misses is split by interpolating between two order statistics.
        tail_indices = [-(miss_count // 2), -((miss_count + 1) // 2)]
        tail_widths = np.sort(by_side, axis=1)[:, tail_indices].mean(axis=1).clip(0)
        weight = weights.mean() if coverage.over_columns else weights
        half_widths = half_widths + weight * (tail_widths - half_widths)
    return (half_widths * scales)[:, None], rank > 0


def compute_prediction_sets(
    learner: Learner,
    out_of_sample: Estimates,
    probabilities: FloatArray,
    coverage: Coverage,
    by_class: bool,
) -> BoolArray:
    """Return the mask `[row, class]` of the conformal prediction sets for `probabilities`.

    A set contains the most probable class, and every class whose probability reaches a threshold:
    the conformal quantile of the out-of-sample probabilities of the true class. If `by_class`, each
    class is calibrated on its own rows. A class with too few rows for `coverage.level` uses the
    smaller of the pooled threshold and its lowest such probability.
    """
    rows, n_new = out_of_sample.scored_rows, len(probabilities)
    codes = learner.problem.y[rows].argmax(axis=1)
    true_class_probabilities = out_of_sample.values[np.arange(len(rows)), codes]
    rank = _compute_calibration_rank(learner, rows, coverage, n_new)
    pooled_threshold = np.sort(true_class_probabilities)[-rank] if rank else 0.0
    thresholds = np.full(probabilities.shape[1], pooled_threshold)
    for code in np.unique(codes) if by_class else ():
        class_probabilities = np.sort(true_class_probabilities[codes == code])
        rank = _compute_calibration_rank(learner, rows[codes == code], coverage, n_new, quiet=True)
        thresholds[code] = (
            class_probabilities[-rank] if rank else min(thresholds[code], class_probabilities[0])
        )
    max_probabilities = probabilities.max(axis=1, keepdims=True)
    return np.asarray(probabilities >= np.minimum(thresholds, max_probabilities) - 1e-10)
