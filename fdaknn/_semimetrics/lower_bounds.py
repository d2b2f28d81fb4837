"""Cheap lower bounds on distances, from the means of curves over a few segments.

A query has one or more alignments. Each assigns to every segment a weight and an envelope, an
interval of values. By Jensen's inequality, a segment of a training curve contributes at least the
weight times the p-th power of the distance from its mean to the envelope. The minimum over the
alignments of the sum of these contributions is a lower bound on the distance.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from fdaknn._utils.arrays import EPS, FloatArray, IntArray

# Maximum number of segments of about equal length into which the grid is divided (heuristic).
_MAX_SEGMENTS = 16
# Shifts within this fraction of the grid form one alignment, which makes the bound looser but
# cheaper (heuristic).
_SHIFT_GROUP_FRACTION = 1 / 32


@dataclass(frozen=True)
class LowerBound:
    """The parameters of a lower bound on one distance.

    Attributes
    ----------
    edges
        Grid indices of the segment boundaries, from 0 to the number of points.
    weights
        Weights `[alignment, segment]`.
    compute_envelopes
        Maps query values `[curve, point, channel]` to the lower and upper envelopes, each
        `[curve, alignment, segment, channel]`.
    p
        The power of each segment's distance to its envelope.
    root
        The exponent applied to the sum over segments.
    """

    edges: IntArray
    weights: FloatArray
    compute_envelopes: Callable[[FloatArray], tuple[FloatArray, FloatArray]]
    p: float
    root: float

    def compute_training_means(self, coords: FloatArray) -> FloatArray:
        """Return the segment means `[curve, segment × channel]` of the training `coords`."""
        means = _compute_segment_means(self._reshape_coords(coords), self.edges)
        return means.reshape(len(coords), -1)

    def prepare_queries(self, queries: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the envelopes of `queries` and the weights, as the compiled loop takes them.

        The shapes are `[query, lower or upper, alignment, value]` and `[alignment, value]`, where
        `value` runs over segments and channels.
        """
        values = self._reshape_coords(queries)
        lower, upper = self.compute_envelopes(values)
        # An upper bound on the rounding error of a cumulative sum along the curve.
        margin = self.edges[-1] ** 2 * EPS * np.abs(queries).max(axis=1)[:, None, None, None]
        envelopes = np.stack([lower - margin, upper + margin], axis=1)
        weights = np.repeat(self.weights, values.shape[2], axis=1)
        return envelopes.reshape(len(queries), 2, *weights.shape), weights

    def _reshape_coords(self, coords: FloatArray) -> FloatArray:
        """Return `coords` reshaped to `[curve, point, channel]`."""
        return coords.reshape(len(coords), self.edges[-1], -1)


def _compute_segment_edges(n_points: int) -> IntArray:
    """Return the boundary indices of one segment per 4 points, up to `_MAX_SEGMENTS`."""
    segment_count = min(_MAX_SEGMENTS, -(-n_points // 4))
    return np.arange(segment_count + 1) * n_points // segment_count


def _compute_segment_means(values: FloatArray, edges: IntArray) -> FloatArray:
    """Return the means of `values` between consecutive `edges`, along axis 1."""
    return np.asarray(np.add.reduceat(values, edges[:-1], axis=1) / np.diff(edges)[:, None])


def build_minkowski_bound(n_points: int, p: float) -> LowerBound:
    """Return the bound on the `p`-norm, whose envelopes are the query's segment means."""
    edges = _compute_segment_edges(n_points)

    def compute_envelopes(values: FloatArray) -> tuple[FloatArray, FloatArray]:
        means = _compute_segment_means(values, edges)[:, None]
        return means, means

    root = 1 / p if p < np.inf else 1.0
    return LowerBound(edges, np.diff(edges)[None] * 1.0, compute_envelopes, p, root)


def build_dtw_bound(n_points: int, window: int, p: float, root: float) -> LowerBound | None:
    """Return Keogh's bound on dynamic time warping, or None if `p` < 1.

    Each point is matched with some value of the query at most `window` points away.
    """
    if p < 1:  # The power is not convex.
        return None
    edges = np.union1d(_compute_segment_edges(n_points), [1, n_points - 1])

    def compute_envelopes(values: FloatArray) -> tuple[FloatArray, FloatArray]:
        lower = minimum_filter1d(values, 2 * window + 1, axis=1, mode="nearest")
        upper = maximum_filter1d(values, 2 * window + 1, axis=1, mode="nearest")
        # Every warping path matches the two first points, and the two last points.
        lower[:, [0, -1]] = upper[:, [0, -1]] = values[:, [0, -1]]
        lower, upper = _compute_segment_means(lower, edges), _compute_segment_means(upper, edges)
        return lower[:, None], upper[:, None]

    return LowerBound(edges, np.diff(edges)[None] * 1.0, compute_envelopes, p, root)


def build_shift_bound(n_points: int, divisors: FloatArray, trimmed: bool) -> LowerBound:
    """Return the bound on the `hshift` distance, with one of the `divisors` per absolute shift.

    An envelope spans the query's segment means over a group of consecutive shifts. Only segments
    inside the overlap count; if `trimmed`, the overlap excludes its two end points.
    """
    edges, shifts = _compute_segment_edges(n_points), np.arange(1 - len(divisors), len(divisors))
    group_starts = np.arange(0, len(shifts), max(1, int(n_points * _SHIFT_GROUP_FRACTION)))
    shifted_edges = edges + shifts[:, None]
    starts_inside = np.minimum(shifted_edges, edges)[:, :-1] >= trimmed
    ends_inside = np.maximum(shifted_edges, edges)[:, 1:] <= n_points - trimmed
    weights = (starts_inside & ends_inside) * np.diff(edges) / divisors[np.abs(shifts), None]

    def compute_envelopes(values: FloatArray) -> tuple[FloatArray, FloatArray]:
        cumulative_sums = np.pad(values.cumsum(axis=1), [(0, 0), (1, 0), (0, 0)])
        segment_sums = np.diff(cumulative_sums[:, shifted_edges.clip(0, n_points)], axis=2)
        means = segment_sums / np.diff(edges)[:, None]
        lower = np.minimum.reduceat(means, group_starts, axis=1)
        upper = np.maximum.reduceat(means, group_starts, axis=1)
        return lower, upper

    group_weights = np.minimum.reduceat(weights, group_starts)
    return LowerBound(edges, group_weights, compute_envelopes, p=2.0, root=0.5)
