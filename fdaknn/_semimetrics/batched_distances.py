"""Compiled distances from queries to batches of training curves.

A batch is stored as `[value, lane]`, one curve per SIMD lane, so that the innermost loop runs
across curves and vectorises even if the distance is a recurrence. Early abandoning would gain
nothing here, because some lane of a batch nearly always remains a candidate.

Each distance loop takes `queries[query, value]` and `batches[batch, value, lane]`, and writes to
`out[query, batch, lane]`. Costs are in units of the time of one squared difference.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fdaknn._semimetrics.fitted_metric import ensure_writable_contiguous
from fdaknn._semimetrics.lower_bounds import LowerBound
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.compilation import compile_cached, compile_helper, compile_inline
from fdaknn._utils.parallel import iter_interruptible_blocks

# Number of training curves in a batch (heuristic).
LANE_COUNT = 64
# Cost of copying one value into a lane (heuristic).
_COPY_COST = 4
# Cost of |difference|^p where p is not 1, 2 or infinity (heuristic).
_GENERAL_POWER_COST = 60


def estimate_power_cost(p: float) -> int:
    """Return the cost of computing |difference|^`p`, relative to that of a square."""
    return 1 if p in (1, 2, np.inf) else _GENERAL_POWER_COST


class BatchedDistances:
    """Distances from queries to the `training` coordinates, computed by a compiled `loop`.

    `loop_arguments` follow the loop's three arrays, `pair_cost` is the cost of one distance, and
    `bound` is an optional lower bound. With all but `training` bound by `functools.partial`, the
    class is a `DistanceFactory`.
    """

    def __init__(
        self,
        loop: Callable[..., None],
        loop_arguments: tuple[Any, ...],
        pair_cost: int,
        bound: LowerBound | None,
        training: FloatArray,
    ) -> None:
        self._loop, self._loop_arguments, self._bound = loop, loop_arguments, bound
        self.pair_cost = pair_cost
        self._training = ensure_writable_contiguous(training)

    def __call__(self, queries: FloatArray) -> FloatArray:
        """Return the distances `[query, training curve]`."""
        return self._compute_distances(queries, self._batches)[:, : len(self._training)]

    def compute_to_rows(self, query: FloatArray, rows: IntArray) -> FloatArray:
        """Return the distances from one `query` to the training curves at `rows`."""
        batches = np.empty((-(-len(rows) // LANE_COUNT), len(query), LANE_COUNT))
        _copy_rows_to_batches(self._training, rows, batches)
        return self._compute_distances(query[None], batches)[0, : len(rows)]

    def compute_lower_bounds(self, queries: FloatArray) -> FloatArray:
        """Return lower bounds `[query, training curve]` on the distances; zeros without a bound."""
        if self._bound is None:
            return np.zeros((len(queries), len(self._training)))
        out = np.empty((len(queries), len(self._segment_means), LANE_COUNT))
        envelopes, weights = map(ensure_writable_contiguous, self._bound.prepare_queries(queries))
        _fill_lower_bounds(
            envelopes, weights, self._segment_means, out, self._bound.p, self._bound.root
        )
        return out.reshape(len(queries), -1)[:, : len(self._training)]

    def estimate_pruned_cost(self, computed_fraction: float) -> float:
        """Return the mean cost per pair if pruning leaves `computed_fraction` of the distances.

        It is infinite without a bound.
        """
        if self._bound is None:
            return np.inf
        envelope_count = len(self._bound.weights) * self._segment_means.shape[1]
        bound_cost = 2 * envelope_count * estimate_power_cost(self._bound.p)
        distance_cost = self.pair_cost + _COPY_COST * self._training.shape[1]
        return bound_cost + computed_fraction * distance_cost  # type: ignore[no-any-return]

    @cached_property
    def _batches(self) -> FloatArray:
        """The training coordinates, as `[batch, value, lane]`."""
        return _pack_into_batches(self._training)

    @cached_property
    def _segment_means(self) -> FloatArray:
        """The segment means of the training curves, as `[batch, value, lane]`."""
        assert self._bound is not None
        return _pack_into_batches(self._bound.compute_training_means(self._training))

    def _compute_distances(self, queries: FloatArray, batches: FloatArray) -> FloatArray:
        """Return the distances from `queries` to every lane of `batches`, padding included."""
        queries = ensure_writable_contiguous(queries)
        out = np.empty((len(queries), len(batches), LANE_COUNT))
        batch_cost = self.pair_cost * LANE_COUNT
        for rows, columns in iter_interruptible_blocks(len(queries), len(batches), batch_cost):
            self._loop(queries[rows], batches[columns], out[rows, columns], *self._loop_arguments)
        return out.reshape(len(queries), len(batches) * LANE_COUNT)


def _pack_into_batches(values: FloatArray) -> FloatArray:
    """Return `values[curve, value]` as `[batch, value, lane]`, padding the last batch with 0."""
    padded = np.pad(values, [(0, -len(values) % LANE_COUNT), (0, 0)])
    return padded.reshape(-1, LANE_COUNT, values.shape[1]).transpose(0, 2, 1).copy()


@compile_cached
def _copy_rows_to_batches(training: FloatArray, rows: IntArray, batches: FloatArray) -> None:
    """Copy `training[rows]` into the lanes of `batches`. Unused lanes repeat the last row."""
    for b in range(len(batches)):
        for lane in range(LANE_COUNT):
            row = training[rows[min(b * LANE_COUNT + lane, len(rows) - 1)]]
            for i in range(len(row)):
                batches[b, i, lane] = row[i]


@compile_cached
def _fill_lower_bounds(
    envelopes: FloatArray,
    weights: FloatArray,
    means: FloatArray,
    out: FloatArray,
    p: float,
    root: float,
) -> None:
    """Write to `out[query, batch, lane]` the bound that `lower_bounds.py` describes.

    It is reduced by a relative 1e-9 to cover its own rounding error.
    """
    totals = np.empty(LANE_COUNT)
    for b in range(len(means)):
        for q in range(len(envelopes)):
            minima = out[q, b]
            for lane in range(LANE_COUNT):
                minima[lane] = np.inf
            for alignment in range(len(weights)):
                for lane in range(LANE_COUNT):
                    totals[lane] = 0.0
                for i in range(weights.shape[1]):
                    if weights[alignment, i] > 0:
                        lower, upper = envelopes[q, 0, alignment, i], envelopes[q, 1, alignment, i]
                        _add_envelope_distances(
                            lower, upper, weights[alignment, i], means[b, i], p, totals
                        )
                for lane in range(LANE_COUNT):
                    minima[lane] = min(minima[lane], totals[lane])
            for lane in range(LANE_COUNT):  # A sum that overflows or underflows gives no bound.
                minima[lane] = minima[lane] * (1 - 1e-9) if 1e-290 < minima[lane] < np.inf else 0.0
            if root == 0.5:
                for lane in range(LANE_COUNT):
                    minima[lane] = np.sqrt(minima[lane])
            elif root != 1:
                for lane in range(LANE_COUNT):
                    minima[lane] = minima[lane] ** root * (1 - 1e-9)


@compile_inline
def _add_envelope_distances(
    lower: float, upper: float, weight: float, means: FloatArray, p: float, totals: FloatArray
) -> None:
    """Add to `totals` `weight` times the `p`-th power of each lane's distance to an envelope.

    The distance is from `means[lane]` to [`lower`, `upper`]. For infinite `p`, keep the unweighted
    maximum instead.
    """
    if p == 2:
        for lane in range(LANE_COUNT):
            totals[lane] += weight * (means[lane] - min(max(means[lane], lower), upper)) ** 2
    elif p == 1:
        for lane in range(LANE_COUNT):
            totals[lane] += weight * abs(means[lane] - min(max(means[lane], lower), upper))
    elif p == np.inf:
        for lane in range(LANE_COUNT):
            totals[lane] = max(totals[lane], abs(means[lane] - min(max(means[lane], lower), upper)))
    else:
        for lane in range(LANE_COUNT):
            totals[lane] += weight * abs(means[lane] - min(max(means[lane], lower), upper)) ** p


@compile_helper
def _add_difference_powers(value: float, row: FloatArray, p: float, totals: FloatArray) -> None:
    """Add |`value` - `row[lane]`|^`p` to `totals[lane]`, for each lane."""
    if p == 2:
        for lane in range(LANE_COUNT):
            totals[lane] += (value - row[lane]) ** 2
    elif p == 1:
        for lane in range(LANE_COUNT):
            totals[lane] += abs(value - row[lane])
    else:
        for lane in range(LANE_COUNT):
            totals[lane] += abs(value - row[lane]) ** p


@compile_cached
def fill_minkowski_distances(
    queries: FloatArray, batches: FloatArray, out: FloatArray, p: float
) -> None:
    """Write to `out` the `p`-norm of the difference between each query and training curve."""
    max_differences = np.empty(LANE_COUNT)
    for b in range(len(batches)):
        for q in range(len(queries)):
            totals = out[q, b]
            for lane in range(LANE_COUNT):
                totals[lane] = max_differences[lane] = 0.0
            if p == 1:
                for i in range(queries.shape[1]):
                    _add_difference_powers(queries[q, i], batches[b, i], p, totals)
                continue
            for i in range(queries.shape[1]):
                value, row = queries[q, i], batches[b, i]
                for lane in range(LANE_COUNT):
                    max_differences[lane] = max(max_differences[lane], abs(value - row[lane]))
            for lane in range(LANE_COUNT):
                total = 1.0
                if p < np.inf and max_differences[lane] > 0:
                    # Scaling by the largest difference keeps the sum from underflowing.
                    total = 0.0
                    for i in range(queries.shape[1]):
                        total += (
                            abs(queries[q, i] - batches[b, i, lane]) / max_differences[lane]
                        ) ** p
                totals[lane] = max_differences[lane] * total ** (1 / p)


@compile_cached
def fill_shift_distances(
    queries: FloatArray,
    batches: FloatArray,
    out: FloatArray,
    channel_count: int,
    divisors: FloatArray,
    end_discount: float,
) -> None:
    """Write to `out` the root of the minimum over shifts of the scaled squared distance.

    The sum of squared differences on the overlap is divided by `divisors[abs(shift)]`. The two end
    points of the overlap have the weight 1 - `end_discount`.
    """
    totals = np.empty(LANE_COUNT)
    for b in range(len(batches)):
        batch = batches[b]
        for q in range(len(queries)):
            minima = out[q, b]
            for lane in range(LANE_COUNT):
                minima[lane] = np.inf
            for shift in range(1 - len(divisors), len(divisors)):
                query = queries[q, max(shift, 0) * channel_count :]
                rows = batch[max(-shift, 0) * channel_count :]
                overlap = min(len(query), len(rows))
                for lane in range(LANE_COUNT):
                    totals[lane] = 0.0
                # Unrolled by four, so that the totals are loaded and stored less often.
                for i in range(0, overlap - 3, 4):
                    v0, v1, v2, v3 = query[i], query[i + 1], query[i + 2], query[i + 3]
                    r0, r1, r2, r3 = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
                    for lane in range(LANE_COUNT):
                        partial_sum = (v0 - r0[lane]) ** 2 + (v1 - r1[lane]) ** 2
                        totals[lane] += partial_sum + (v2 - r2[lane]) ** 2 + (v3 - r3[lane]) ** 2
                for i in range(overlap - overlap % 4, overlap):
                    _add_difference_powers(query[i], rows[i], 2.0, totals)
                for end in range(2 * channel_count if end_discount else 0):
                    i = end if end < channel_count else overlap - 2 * channel_count + end
                    for lane in range(LANE_COUNT):
                        totals[lane] -= end_discount * (query[i] - rows[i, lane]) ** 2
                factor = 1 / divisors[abs(shift)]
                for lane in range(LANE_COUNT):
                    minima[lane] = min(minima[lane], totals[lane] * factor)
            for lane in range(LANE_COUNT):
                minima[lane] = np.sqrt(max(minima[lane], 0.0))


@compile_cached
def fill_dtw_distances(
    queries: FloatArray,
    batches: FloatArray,
    out: FloatArray,
    channel_count: int,
    window: int,
    p: float,
    root: float,
) -> None:
    """Write to `out` the dynamic time warping distances, in a band of half-width `window`.

    A distance is the minimum sum of |difference|^`p` along a warping path, to the power `root`.
    """
    n_points = queries.shape[1] // channel_count
    # Two rows of the band, indexed by j - i + window + 1, with an infinite border on each side.
    band = np.empty((2, 2 * window + 3, LANE_COUNT))
    flat_band = band.reshape(-1)
    is_scalar_l2 = channel_count == 1 and p == 2
    for b in range(len(batches)):
        for q in range(len(queries)):
            for offset in range(len(flat_band)):
                flat_band[offset] = np.inf
            for lane in range(LANE_COUNT):
                band[1, window + 1, lane] = 0.0
            for i in range(n_points):
                current, previous = band[i % 2], band[1 - i % 2]
                value = queries[q, i]
                for j in range(max(0, i - window), min(n_points, i + window + 1)):
                    offset = j - i + window + 1
                    cell, left, diagonal, above = (
                        current[offset],
                        current[offset - 1],
                        previous[offset],
                        previous[offset + 1],
                    )
                    if is_scalar_l2:
                        row = batches[b, j]
                        for lane in range(LANE_COUNT):
                            best_predecessor = min(left[lane], min(diagonal[lane], above[lane]))
                            cell[lane] = best_predecessor + (value - row[lane]) ** 2
                        continue
                    for lane in range(LANE_COUNT):
                        cell[lane] = min(left[lane], min(diagonal[lane], above[lane]))
                    for c in range(channel_count):
                        row = batches[b, j * channel_count + c]
                        _add_difference_powers(queries[q, i * channel_count + c], row, p, cell)
                if i == 0:
                    for lane in range(LANE_COUNT):
                        previous[window + 1, lane] = np.inf
            for lane in range(LANE_COUNT):
                total = band[(n_points - 1) % 2, window + 1, lane]
                out[q, b, lane] = np.sqrt(total) if root == 0.5 else total**root
