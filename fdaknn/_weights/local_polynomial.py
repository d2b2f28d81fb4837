"""Local ridge regression on principal scores, expressed as weights on the neighbours."""

from dataclasses import replace
from typing import Any

import numpy as np

from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.compilation import compile_cached, compile_helper
from fdaknn._weights.weight_block import WeightBlock

# The slope is damped for a query beyond either of these distances from the neighbours' mean, so
# that an outlying curve gets about their mean response instead of an extrapolation (heuristics).
# The first is in units of the neighbours' root mean square radius, and the second in their standard
# deviations along the query's direction.
MAX_UNDAMPED_RADII = 8.0
MAX_UNDAMPED_DEVIATIONS = 25.0
# Number of linear systems solved together, one per SIMD lane (heuristic).
_LANE_COUNT = 64


@compile_helper
def _fill_design(
    scores: FloatArray,
    slots: Any,
    weights: FloatArray,
    query: FloatArray,
    quadratic_count: int,
    design: FloatArray,
) -> None:
    """Write to `design` the neighbours' score offsets from `query`, then their quadratic terms.

    These are the products of the first `quadratic_count` offsets, divided by the weighted root mean
    square of those offsets so that all columns have the same units.
    """
    for entry in range(len(slots)):
        row, point = design[entry], scores[np.uint64(slots[entry])]
        for axis in range(len(query)):
            row[axis] = point[axis] - query[axis]
    if quadratic_count == 0:
        return
    mean_square = 0.0
    for entry in range(len(slots)):
        for axis in range(quadratic_count):
            mean_square += weights[entry] * design[entry, axis] ** 2
    scale = 1 / np.sqrt(mean_square) if mean_square > 0 else 0.0
    for entry in range(len(slots)):
        row, column = design[entry], np.uint64(len(query))
        for a in range(quadratic_count):
            for b in range(a + 1):
                row[column] = row[a] * row[b] * scale * (1.0 if a == b else 2**0.5)
                column += np.uint64(1)


@compile_helper
def _center_and_weight(design: FloatArray, weights: FloatArray, mean: FloatArray) -> None:
    """Centre `design` in place and multiply its rows by the square roots of `weights`.

    The weighted column means are written to `mean`.
    """
    for column in range(len(mean)):
        mean[column] = 0.0
    for entry in range(len(weights)):
        for column in range(len(mean)):
            mean[column] += weights[entry] * design[entry, column]
    for entry in range(len(weights)):
        sqrt_weight = np.sqrt(weights[entry])
        for column in range(len(mean)):
            design[entry, column] = (design[entry, column] - mean[column]) * sqrt_weight


@compile_helper
def _solve_lanes(systems: FloatArray, right_sides: FloatArray, factors: FloatArray) -> None:
    """Solve the positive definite system `systems[:, :, lane]` of each lane by LDL' factorisation.

    Only the lower triangle is used, and overwritten. The solutions replace `right_sides`, and
    `factors` is scratch space.
    """
    size = len(systems)
    for j in range(size):
        for i in range(size - 1, j, -1):
            for lane in range(_LANE_COUNT):
                factors[lane] = systems[i, j, lane] / systems[j, j, lane]
                right_sides[i, lane] -= factors[lane] * right_sides[j, lane]
            for column in range(j + 1, i + 1):
                target, source = systems[i, column], systems[column, j]
                for lane in range(_LANE_COUNT):
                    target[lane] -= factors[lane] * source[lane]
    for j in range(size - 1, -1, -1):
        for i in range(j + 1, size):
            for lane in range(_LANE_COUNT):
                right_sides[j, lane] -= systems[i, j, lane] * right_sides[i, lane]
        for lane in range(_LANE_COUNT):
            right_sides[j, lane] /= systems[j, j, lane]


@compile_helper
def _load_lane(
    covariance: FloatArray, mean: FloatArray, trace: float, ridge: float, lane: int, workspace: Any
) -> None:
    """Write the system (covariance + ridge × I) × slope = query - mean to one `lane`.

    It is in units of the neighbours' radius, the root of `trace`. The query is the origin, and
    `workspace` is (systems, right sides).
    """
    systems, right_sides = workspace
    for i in range(len(mean)):
        for j in range(i + 1):
            systems[i, j, lane] = covariance[i, j] / trace
        systems[i, i, lane] += ridge
        right_sides[i, lane] = -mean[i] / np.sqrt(trace)


@compile_helper
def _fill_damped_slope(
    solution: FloatArray, mean: FloatArray, trace: float, ridge: float, slope: FloatArray
) -> None:
    """Write to `slope` a lane's `solution` in the original units, damped for a distant query."""
    squared_radii = squared_deviations = 0.0
    for i in range(len(mean)):
        offset = -mean[i] / np.sqrt(trace)
        squared_radii += offset * offset
        squared_deviations += solution[i] * (offset - ridge * solution[i])
    damping = max(
        1.0,
        max(squared_radii / MAX_UNDAMPED_RADII**2, squared_deviations / MAX_UNDAMPED_DEVIATIONS**2),
    )
    for i in range(len(mean)):
        slope[i] = solution[i] / (damping * np.sqrt(trace)) if damping < 1e100 else 0.0


@compile_cached
def _fill_polynomial_weights(
    lists: Any,
    weights: FloatArray,
    scores: FloatArray,
    query_scores: FloatArray,
    quadratic_count: int,
    ridges: FloatArray,
    out: Any,
) -> None:
    """Write to `out[ridge, entry]` the local polynomial weights for the kernel `weights`.

    The systems of several queries, each with all `ridges`, are solved together, one per lane. There
    must be at most `_LANE_COUNT` ridges.
    """
    indptr, slots, _, tolerances = lists
    column_count = scores.shape[1] + quadratic_count * (quadratic_count + 1) // 2
    batch_size = _LANE_COUNT // len(ridges)
    max_length = capacity = 0
    for q in range(len(query_scores)):
        max_length = max(max_length, indptr[q + 1] - indptr[q])
        capacity = max(capacity, indptr[min(q + batch_size, len(query_scores))] - indptr[q])
    designs, corrections = np.empty((capacity, column_count)), np.empty((max_length, len(ridges)))
    means, traces = np.empty((batch_size, column_count)), np.empty(batch_size)
    covariance, slopes = (
        np.empty((column_count, column_count)),
        np.empty((len(ridges), column_count)),
    )
    systems, right_sides, factors = (
        np.empty((column_count, column_count, _LANE_COUNT)),
        np.empty((column_count, _LANE_COUNT)),
        np.empty(_LANE_COUNT),
    )
    for first_query in range(0, len(query_scores), batch_size):
        count = min(batch_size, len(query_scores) - first_query)
        for b in range(count):
            start, stop = indptr[first_query + b], indptr[first_query + b + 1]
            design, query_weights = (
                designs[start - indptr[first_query] : stop - indptr[first_query]],
                weights[start:stop],
            )
            _fill_design(
                scores,
                slots[start:stop],
                query_weights,
                query_scores[first_query + b],
                quadratic_count,
                design,
            )
            _center_and_weight(design, query_weights, means[b])
            np.dot(design.T, design, covariance)
            traces[b] = 0.0
            for i in range(column_count):
                traces[b] += covariance[i, i]
            # If the neighbours coincide, an infinite trace makes the slope zero.
            if traces[b] <= tolerances[first_query + b] ** 2:
                traces[b] = np.inf
            for r in range(len(ridges)):
                lane = b * len(ridges) + r
                _load_lane(covariance, means[b], traces[b], ridges[r], lane, (systems, right_sides))
        for lane in range(count * len(ridges), _LANE_COUNT):
            _load_lane(covariance, means[0], np.inf, 1.0, lane, (systems, right_sides))
        _solve_lanes(systems, right_sides, factors)
        for b in range(count):
            start, stop = indptr[first_query + b], indptr[first_query + b + 1]
            for r in range(len(ridges)):
                _fill_damped_slope(
                    right_sides[:, b * len(ridges) + r], means[b], traces[b], ridges[r], slopes[r]
                )
            np.dot(
                designs[start - indptr[first_query] : stop - indptr[first_query]],
                slopes.T,
                corrections[: stop - start],
            )
            for entry in range(stop - start):
                weight = weights[start + entry]
                sqrt_weight = np.sqrt(weight)
                for r in range(len(ridges)):
                    out[r, np.uint64(start + entry)] = weight + sqrt_weight * corrections[entry, r]


def compute_polynomial_weights(
    weights: WeightBlock,
    scores: FloatArray,
    query_scores: FloatArray,
    quadratic_count: int,
    ridges: FloatArray,
) -> WeightBlock:
    """Return the weights of the local polynomial fit, with one variant for each of `ridges`.

    `weights` are the kernel weights, and `scores` is `[slot, component]`. The products of the first
    `quadratic_count` scores are also regressors. The penalty is the ridge times the trace of the
    neighbours' weighted covariance.
    """
    values = np.empty((len(ridges), weights.values.shape[1]))
    quadratic_count = min(quadratic_count, scores.shape[1])
    for first in range(0, len(ridges), _LANE_COUNT):
        chunk = slice(first, first + _LANE_COUNT)
        _fill_polynomial_weights(
            weights.lists.arrays,
            weights.values[0],
            scores,
            query_scores,
            quadratic_count,
            ridges[chunk],
            values[chunk],
        )
    return replace(weights, values=values)
