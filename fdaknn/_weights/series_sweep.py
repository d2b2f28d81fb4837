"""Estimates at all sizes in one pass along each list, for kernels that are power series.

The series is in the closeness c = 1 - (distance / h)**power. Running sums of the powers of c, the
moments, are updated as the bandwidth h grows.
"""

from typing import Any

import numpy as np

from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.compilation import compile_cached, compile_inline
from fdaknn._weights.windows import compute_window_bandwidth, includes_next_group, scan_tie_group


@compile_inline
def _compute_closeness(distance: float, h: float, power: int) -> float:
    """Return 1 - (`distance` / `h`)**`power`, without cancellation if `distance` is near `h`."""
    return (h - distance) / h if power == 1 else (h - distance) * (h + distance) / (h * h)


@compile_inline
def _rescale_moments(
    moments: FloatArray, shape: tuple[int, int], old_h: float, new_h: float, power: int
) -> None:
    """Convert `moments[degree, column]` in place from the bandwidth `old_h` to a larger `new_h`.

    The new closeness is offset + (1 - offset) × the old one. No coefficient is negative, so there
    is no cancellation even for nearly equal distances.
    """
    offset, factor = (
        _compute_closeness(old_h, new_h, power),
        (old_h / new_h if power == 1 else (old_h / new_h) ** 2),
    )
    for low in range(1, shape[0]):
        for j in range(shape[0] - 1, low - 1, -1):
            for column in range(shape[1]):
                moments[j, column] = factor * moments[j, column] + offset * moments[j - 1, column]


@compile_cached
def sweep_series_kernel(
    lists: Any,
    counts: FloatArray,
    slot_values: FloatArray,
    sizes: FloatArray,
    settings: Any,
    out: FloatArray,
    self_weights: FloatArray,
) -> None:
    """Write to `out[query, size, column]` the kernel-weighted means of `slot_values`.

    `lists` is `NeighborLists.arrays`, `counts` is the number of curves per slot, and `sizes` is
    ascending. `self_weights[query, size]` receives the weight of one curve at distance zero.

    `settings` is (window mode, whether the boundary group is weighted fractionally, the kernel's
    series, its power, `width_hint`). The series is a tuple, and `width_hint` is a tuple of one item
    for one column and otherwise two, so that the compiler knows the lengths and unrolls the loops.
    """
    indptr, all_slots, all_distances, tolerances = lists
    mode, split_boundary, series, power, width_hint = settings
    width = 1 if len(width_hint) == 1 else slot_values.shape[1]
    # Sums over the interior of the window, and over its boundary group. The last column of each
    # counts curves.
    shape = (len(series), width + 1)
    moments, boundary_sums = np.empty(shape), np.empty(width + 1)
    peak = 0.0
    for j in range(len(series)):
        peak += series[j]
    for q in range(len(out)):
        slots, distances = (
            all_slots[indptr[q] : indptr[q + 1]],
            all_distances[indptr[q] : indptr[q + 1]],
        )
        for j in range(len(series)):
            for column in range(width + 1):
                moments[j, column] = 0.0
        stop: int = np.int64(0)  # type: ignore[assignment]
        curve_count, h, boundary_distance = 0.0, 0.0, 0.0
        for size_index in range(len(sizes)):
            while stop == 0 or includes_next_group(
                distances, stop, curve_count, sizes[size_index], mode, tolerances[q]
            ):
                if boundary_distance > h:
                    _rescale_moments(moments, shape, h, boundary_distance, power)
                    h = boundary_distance
                closeness, factor = (
                    (_compute_closeness(boundary_distance, h, power) if h > 0 else 1.0),
                    1.0,
                )
                for j in range(len(series) if stop else 0):
                    for column in range(width + 1):
                        moments[j, column] += factor * boundary_sums[column]
                    factor *= closeness
                start, boundary_distance = stop, distances[np.uint64(stop)]
                stop, tied_count = scan_tie_group(distances, slots, counts, start)
                curve_count += tied_count
                for column in range(width):
                    boundary_sums[column] = 0.0
                boundary_sums[width] = tied_count
                for entry in range(start, stop):
                    slot = np.uint64(slots[np.uint64(entry)])
                    for column in range(width):
                        boundary_sums[column] += counts[slot] * slot_values[slot, column]
            if curve_count == boundary_sums[width]:
                self_weights[q, size_index] = 1 / curve_count
                for column in range(width):
                    out[q, size_index, column] = boundary_sums[column] / curve_count
                continue
            bandwidth = compute_window_bandwidth(
                distances, stop, curve_count, sizes[size_index], mode, tolerances[q]
            )
            if bandwidth > h:
                _rescale_moments(moments, shape, h, bandwidth, power)
                h = bandwidth
            closeness, kernel_value = _compute_closeness(boundary_distance, h, power), 0.0
            for j in range(len(series) - 1, -1, -1):
                kernel_value = kernel_value * closeness + series[j]
            if split_boundary and curve_count > sizes[size_index]:
                kernel_value *= (
                    sizes[size_index] - curve_count + boundary_sums[width]
                ) / boundary_sums[width]
            total = kernel_value * boundary_sums[width]
            for j in range(len(series)):
                total += series[j] * moments[j, width]
            self_weights[q, size_index] = peak / total
            for column in range(width):
                weighted_sum = kernel_value * boundary_sums[column]
                for j in range(len(series)):
                    weighted_sum += series[j] * moments[j, column]
                out[q, size_index, column] = weighted_sum * (1 / total)
