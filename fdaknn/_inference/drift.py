"""Rescaling of forecast intervals when the size of the errors drifts over time."""

import numpy as np
from scipy.signal import lfilter

from fdaknn._inference.requests import Coverage
from fdaknn._utils.arrays import FloatArray, IntArray

# These four constants are heuristics.
# Candidate half-lives of the moving mean, in non-overlapping rows. Infinity means no drift.
_HALF_LIVES = np.array([np.inf, 48, 12, 4])
# Penalty on a finite half-life, as in a likelihood-ratio test: it must reduce the loss by a
# fraction of about this value divided by the number of non-overlapping rows.
_DRIFT_PENALTY = 4.0
# Number of most recent non-overlapping rows from which the quantile is estimated.
_QUANTILE_WINDOW = 365
# Lower bound on the error scale, as a fraction of its value on the training rows.
_MIN_ERROR_SCALE = 0.1
# Up to this many non-overlapping rows, the penalised loss rarely detects growing errors, so the
# scale is at least that of the shortest half-life. On 12 quarterly US economic series, this raised
# the coverage of 95% intervals by about 2 points; it widens those of stationary series by 2%.
_MAX_SHORT_HISTORY = 100


def compute_drift_factors(
    errors: FloatArray, n_fitted: int, known_counts: IntArray, overlap: int, coverage: Coverage
) -> FloatArray:
    """Return factors `[forecast, column]` on the half widths of forecast intervals.

    `errors[row, column]` are absolute errors in time order, in units of half widths that were
    calibrated on the first `n_fitted` rows. Forecast `i` uses the first `known_counts[i]` rows; a
    row's error becomes known `overlap` rows later.

    The error scale is the square of an exponential moving mean of the errors' square roots, at the
    half-life with the lowest penalised forecast loss. A factor is the latest scale times the
    quantile of recent errors, each divided by the scale that was forecast for it, relative to the
    quantile of the training errors.
    """
    if coverage.over_columns:
        errors = errors.max(axis=1, keepdims=True)
    if not (training_quantile := np.quantile(errors[:n_fitted], coverage.level, axis=0)).any():
        return np.ones((len(known_counts), 1))
    roots = np.sqrt(errors.mean(axis=1))
    roots /= roots[:n_fitted].mean()
    decay_rates = 0.5 ** (1 / (_HALF_LIVES * overlap))
    updated_roots = 1 + np.array(
        [lfilter([1 - decay], [1, -decay], roots - 1) for decay in decay_rates]
    )
    initial_roots = np.ones((len(decay_rates), overlap))
    forecast_roots = np.hstack([initial_roots, updated_roots])[:, : len(roots)]
    losses = np.cumsum((roots - forecast_roots) ** 2, axis=1)
    updated_scales = np.maximum(updated_roots**2, _MIN_ERROR_SCALE)
    forecast_scales = np.maximum(forecast_roots**2, _MIN_ERROR_SCALE)

    def compute_factor(known_count: int) -> FloatArray:
        penalties = 1 + _DRIFT_PENALTY * overlap / known_count * np.isfinite(_HALF_LIVES)
        best_index = np.argmin(losses[:, known_count - 1] * penalties)
        window = slice(max(known_count - _QUANTILE_WINDOW * overlap, 0), known_count)
        scaled_errors = errors[window] / forecast_scales[best_index, window, None]
        quantile = np.quantile(scaled_errors, coverage.level, axis=0)
        ratios = np.divide(
            quantile,
            training_quantile,
            out=np.ones(len(training_quantile)),
            where=training_quantile > 0,
        )
        factors = updated_scales[best_index, known_count - 1] * ratios
        is_short = known_count <= _MAX_SHORT_HISTORY * overlap
        return np.asarray(np.maximum(factors, is_short * updated_scales[-1, known_count - 1]))

    return np.array([compute_factor(known_count) for known_count in known_counts])
