"""Kernel windows along neighbour lists, with the handling of ties.

A window consists of complete groups of tied curves; the last is its boundary group. If that group
extends past rank k, its curves divide the remaining ranks equally.

In the compiled loops, `lists` is `NeighborLists.arrays` and `counts` is the number of curves in
each slot.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fdaknn._neighbors.compiled_search import RELATIVE_TIE_TOLERANCE
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.compilation import compile_cached, compile_inline
from fdaknn._weights.kernels import Kernel
from fdaknn._weights.weight_block import WeightBlock

# Window modes. The bandwidth is halfway between the k-th distance and the next, equal to the k-th
# distance, or fixed.
MIDPOINT_WINDOW, KTH_WINDOW, FIXED_WINDOW = 0, 1, 2


@compile_inline
def scan_tie_group(
    distances: FloatArray, slots: IntArray, counts: FloatArray, start: int
) -> tuple[int, float]:
    """Return the end index of the group of tied entries at `start`, and its number of curves."""
    stop, curve_count = start + 1, counts[np.uint64(slots[np.uint64(start)])]
    while stop < len(distances) and distances[np.uint64(stop)] == distances[np.uint64(start)]:
        curve_count += counts[np.uint64(slots[np.uint64(stop)])]
        stop += 1
    return stop, curve_count


@compile_inline
def includes_next_group(
    distances: FloatArray, stop: int, curve_count: float, size: float, mode: int, tolerance: float
) -> bool:
    """Return True if a window of `size` (k or h) includes the tie group that starts at `stop`.

    `curve_count` is the number of curves before that group.
    """
    if stop == len(distances):
        return False
    if mode == FIXED_WINDOW:
        return distances[np.uint64(stop)] <= size * (1 + RELATIVE_TIE_TOLERANCE) + tolerance  # type: ignore[no-any-return]
    return curve_count < size


@compile_inline
def compute_window_bandwidth(
    distances: FloatArray, stop: int, curve_count: float, size: float, mode: int, tolerance: float
) -> float:
    """Return the bandwidth of a window of `size` that ends at `stop` with `curve_count` curves."""
    boundary_distance: float = distances[np.uint64(stop - 1)]
    if mode == FIXED_WINDOW:
        return (
            boundary_distance
            if abs(boundary_distance - size) <= size * RELATIVE_TIE_TOLERANCE + tolerance
            else size
        )
    if mode == KTH_WINDOW or curve_count > size:
        return boundary_distance
    if stop == len(distances):  # No further curve: extend by half the mean spacing.
        return boundary_distance * (1 + 0.5 / curve_count)
    return (boundary_distance + distances[np.uint64(stop)]) / 2  # type: ignore[no-any-return]


@compile_cached
def _locate_windows(
    lists: Any, counts: FloatArray, sizes: FloatArray, mode: int, out: FloatArray
) -> None:
    """Write to `out[:, query]` the window of each query at `sizes[query]`.

    The rows are the boundary group's start index, stop index and included fraction, and the
    bandwidth.
    """
    indptr, all_slots, all_distances, tolerances = lists
    for q in range(len(sizes)):
        slots, distances = (
            all_slots[indptr[q] : indptr[q + 1]],
            all_distances[indptr[q] : indptr[q + 1]],
        )
        start = np.int64(0)
        stop, tied_count = scan_tie_group(distances, slots, counts, start)  # type: ignore[arg-type]
        curve_count = tied_count
        while includes_next_group(distances, stop, curve_count, sizes[q], mode, tolerances[q]):
            start = np.int64(stop)
            stop, tied_count = scan_tie_group(distances, slots, counts, stop)
            curve_count += tied_count
        out[0, q], out[1, q] = start, stop
        out[2, q] = (
            1.0
            if mode == FIXED_WINDOW
            else min(1.0, (sizes[q] - curve_count + tied_count) / tied_count)
        )
        out[3, q] = compute_window_bandwidth(
            distances, stop, curve_count, sizes[q], mode, tolerances[q]
        )


@compile_cached
def _fill_truncated_lists(
    lists: Any, counts: FloatArray, windows: FloatArray, new_indptr: IntArray, out: Any
) -> None:
    """Copy the leading entries of each list to `out`, in the layout `new_indptr`.

    `windows` comes from `_locate_windows`. `out` is (slots, distances, u, effective counts), as
    `KernelWindows.truncate_lists` describes.
    """
    indptr, slots, distances, _ = lists
    new_slots, new_distances, u, effective_counts = out
    for q in range(len(indptr) - 1):
        boundary_start, boundary_fraction, h = windows[0, q], windows[2, q], windows[3, q]
        for entry in range(new_indptr[q + 1] - new_indptr[q]):
            source, target = np.uint64(indptr[q] + entry), np.uint64(new_indptr[q] + entry)
            new_slots[target], new_distances[target] = slots[source], distances[source]
            u[target] = distances[source] / h if h > 0 else 0.0
            effective_counts[target] = counts[np.uint64(slots[source])] * (
                boundary_fraction if entry >= boundary_start else 1.0
            )


@compile_cached
def normalize_list_weights(lists: Any, counts: FloatArray, weights: FloatArray) -> None:
    """Scale each query's `weights` in place to sum to 1.

    If all are zero, the nearest tied curves get equal weights.
    """
    indptr, slots, distances, _ = lists
    for q in range(len(indptr) - 1):
        query_weights, query_slots = (
            weights[indptr[q] : indptr[q + 1]],
            slots[indptr[q] : indptr[q + 1]],
        )
        total = 0.0
        for entry in range(len(query_weights)):
            total += query_weights[entry]
        if total == 0:
            query_distances = distances[indptr[q] : indptr[q + 1]]
            stop, total = scan_tie_group(query_distances, query_slots, counts, np.int64(0))  # type: ignore[arg-type]
            for entry in range(stop):
                query_weights[entry] = counts[query_slots[entry]]
        for entry in range(len(query_weights)):
            query_weights[entry] /= total


class KernelWindows:
    """The window of each query at `sizes[query]`: k curves, or a bandwidth for `FIXED_WINDOW`.

    Attributes
    ----------
    boundary_start, stop
        The range of the boundary group within each query's list, as floats.
    boundary_fraction
        The fraction of the boundary group that the window includes.
    bandwidth
        The bandwidth h of each query.
    """

    def __init__(
        self, full_lists: NeighborLists, counts: FloatArray, sizes: FloatArray, mode: int
    ) -> None:
        self._lists, self._counts = full_lists, counts
        self._has_fixed_bandwidth = mode == FIXED_WINDOW
        self._table = np.empty((4, len(full_lists)))
        _locate_windows(full_lists.arrays, counts, sizes, mode, self._table)
        self.boundary_start, self.stop, self.boundary_fraction, self.bandwidth = self._table

    def include_all_ties(self) -> None:
        """Give every curve of the boundary group its full weight, as R does."""
        self.boundary_fraction[:] = 1

    def truncate_lists(self, lengths: FloatArray) -> tuple[NeighborLists, FloatArray, FloatArray]:
        """Return the lists truncated to `lengths`, and each entry's u = d / h and effective count.

        That count is the slot's number of curves, times `boundary_fraction` from the boundary on.
        """
        indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
        slots = np.empty(indptr[-1], np.int32)
        distances = np.empty(indptr[-1])
        u = np.empty(indptr[-1])
        effective_counts = np.empty(indptr[-1])
        out = (slots, distances, u, effective_counts)
        _fill_truncated_lists(self._lists.arrays, self._counts, self._table, indptr, out)
        lists = replace(self._lists, indptr=indptr, slots=slots, distances=distances)
        return lists, u, effective_counts

    def compute_weights(self, kernel: Kernel, is_untruncated: bool) -> WeightBlock:
        """Return the normalised weights of `kernel` within each window.

        If `is_untruncated`, the kernel must be Gaussian, and it weights the whole of each list.
        """
        full_lists = self._lists
        if is_untruncated:
            lengths = np.where(self.bandwidth > 0, np.diff(full_lists.indptr), self.stop)
            lists, u, values = self.truncate_lists(lengths)
            # Weights are relative to the nearest curve's, so that they cannot all underflow.
            nearest = np.repeat(u[lists.indptr[:-1]], np.diff(lists.indptr))
            u = np.sqrt((u - nearest) * (u + nearest))
            is_empty = np.zeros(len(full_lists), dtype=bool)
        else:
            lists, u, values = self.truncate_lists(self.stop)
            nearest_distances = full_lists.get_nearest_distances()
            is_empty = self._has_fixed_bandwidth & (nearest_distances > self.bandwidth)
            np.minimum(u, 1.0, out=u)
        values *= kernel.function(u)
        normalize_list_weights(lists.arrays, self._counts, values)
        return WeightBlock(lists, values[None], is_empty)
