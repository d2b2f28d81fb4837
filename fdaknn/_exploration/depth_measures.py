"""Depth measures of curves relative to reference curves, on arrays with one curve per row."""

import numpy as np

from fdaknn._semimetrics.fitted_metric import estimate_median_row, project_rows
from fdaknn._utils.arrays import FloatArray, IntArray

# Depths that differ by less than this fraction of the largest are tied. A heuristic allowance for
# the rounding error that the order of summation causes.
_TIE_TOLERANCE = 1e-12
# The quantile of the pairwise distances that is the bandwidth of the modal depth. It is the
# default of fda.usc's `depth.mode`.
_BANDWIDTH_QUANTILE = 0.15


def _compute_tail_proportions(
    values: FloatArray, reference: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the proportions of `reference` strictly below, and strictly above, each value."""
    sorted_reference, n = np.sort(reference), len(reference)
    below = sorted_reference.searchsorted(values) / n
    above = (n - sorted_reference.searchsorted(values, "right")) / n
    return below, above


def compute_fraiman_muniz_depth(
    values: FloatArray, reference: FloatArray, weights: FloatArray | None = None, ties: float = 1.0
) -> FloatArray:
    """Return the Fraiman-Muniz depth of each row: the weighted column mean of 1 - |1 - 2F|.

    F is the proportion of `reference` below the value, plus `ties` times the proportion equal to
    it. `weights` has one entry per column; None means equal weights.
    """
    weights = np.ones(values.shape[1]) if weights is None else weights
    total = np.zeros(len(values))
    for column, reference_column, weight in zip(values.T, reference.T, weights, strict=True):
        below, above = _compute_tail_proportions(column, reference_column)
        total += weight * (1 - np.abs(1 - 2 * (ties * (1 - above) + (1 - ties) * below)))
    return np.asarray(total / weights.sum())


def compute_modified_band_depth(
    values: FloatArray, reference: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return the modified band depth of each row of `values`.

    It is the probability that two distinct `reference` curves enclose the value, averaged over
    the columns with `weights`.
    """
    n, total = len(reference), np.zeros(len(values))
    for column, reference_column, weight in zip(values.T, reference.T, weights, strict=True):
        same_side_pairs = sum(
            proportion * (n * proportion - 1)
            for proportion in _compute_tail_proportions(column, reference_column)
        )
        total += weight * (1 - same_side_pairs / max(n - 1, 1))
    return np.asarray(total / weights.sum())


def compute_projection_depth(
    values: FloatArray, reference: FloatArray, directions: FloatArray
) -> FloatArray:
    """Return the halfspace depth of each row's projection, averaged over the rows of `directions`.

    The halfspace depth is the smaller of two proportions of the projected `reference`: at or
    below the value, and at or above it.
    """
    center, total = estimate_median_row(reference), np.zeros(len(values))
    projections = project_rows(values, center, directions)
    reference_projections = project_rows(reference, center, directions)
    for pair in zip(projections.T, reference_projections.T, strict=True):
        total += 1 - np.maximum(*_compute_tail_proportions(*pair))
    return total / len(directions)


def compute_modal_depth(distances: FloatArray, bandwidth: float) -> FloatArray:
    """Return the sum over the reference (columns) of the normal density at distance / bandwidth."""
    return np.asarray(np.exp(-0.5 * (distances / bandwidth) ** 2).sum(axis=1) / np.sqrt(2 * np.pi))


def compute_modal_bandwidth(distances: FloatArray) -> float:
    """Return the 15% quantile of `distances`, or of the positive ones if that quantile is zero.

    Return 1 if all distances are zero.
    """
    if (bandwidth := np.quantile(distances, _BANDWIDTH_QUANTILE)) > 0:
        return float(bandwidth)
    if not distances.any():
        return 1.0
    return float(np.quantile(distances[distances > 0], _BANDWIDTH_QUANTILE))


def select_deepest_rows(depths: FloatArray, trim: float) -> IntArray:
    """Return the indices of `depths` at or above their `trim` quantile; 1 selects the maxima."""
    return np.flatnonzero(depths >= np.quantile(depths, trim) - _TIE_TOLERANCE * depths.max())
