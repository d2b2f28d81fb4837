"""Mutual neighbours: a curve gets a weight only if the query is among that curve's k nearest."""

import math
from typing import Any

import numpy as np

from fdaknn._neighbors.compiled_search import RELATIVE_TIE_TOLERANCE
from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._neighbors.unique_curves import UniqueCurves
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray
from fdaknn._utils.compilation import compile_cached, compile_helper
from fdaknn._weights.weight_block import WeightBlock
from fdaknn._weights.windows import scan_tie_group


def compute_kth_distances(neighbor_index: NeighborIndex, sizes: FloatArray) -> FloatArray:
    """Return the distances `[size, unique curve]` to the k-th nearest other training curve.

    k takes the values in `sizes`. The distance is infinite if there are fewer than k other curves.
    """
    if len(neighbor_index) == 1:
        return np.full((len(sizes), 1), np.inf)
    unique_curves = neighbor_index.unique_curves

    def find_kth_distances(lists: NeighborLists) -> tuple[FloatArray]:
        cumulative_counts = np.append(0.0, np.cumsum(unique_curves.counts[lists.slots]))
        target_counts = cumulative_counts[lists.indptr[:-1], None] + sizes
        entries = np.searchsorted(cumulative_counts, target_counts) - 1
        is_missing = entries >= lists.indptr[1:, None]
        return (np.where(is_missing, np.inf, lists.distances[np.where(is_missing, 0, entries)]),)

    search_limit = int(sizes.max()) + 1, 0.0
    (kth_distances,) = neighbor_index.collect_blocks(
        find_kth_distances, unique_curves.first_rows, search_limit, leave_out="row"
    )
    return kth_distances.T.copy()


@compile_helper
def _compute_log_binomial(n: float, k: float) -> float:
    """Return the logarithm of the binomial coefficient of `n` and `k`."""
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@compile_helper
def _average_over_tie_orders(
    inner_weight: float,
    curve_weight: float,
    tied_count: float,
    mutual_count: float,
    admitted_count: float,
) -> tuple[float, float]:
    """Return the boundary group's expected weight proportion, and the probability of no weight.

    `admitted_count` of its `tied_count` curves, each of `curve_weight`, enter the window. Of the
    tied curves `mutual_count` are mutual, so the number of those admitted is hypergeometric.
    `inner_weight` is the weight of the mutual neighbours before the boundary group.
    """
    expected_proportion = empty_probability = 0.0
    for admitted_mutual_count in range(
        int(max(0.0, admitted_count + mutual_count - tied_count)),
        int(min(admitted_count, mutual_count)) + 1,
    ):
        probability = 1.0
        if admitted_count < tied_count and 0 < mutual_count < tied_count:
            log_combinations = _compute_log_binomial(
                mutual_count, admitted_mutual_count
            ) + _compute_log_binomial(
                tied_count - mutual_count, admitted_count - admitted_mutual_count
            )
            probability = math.exp(
                log_combinations - _compute_log_binomial(tied_count, admitted_count)
            )
        if inner_weight + admitted_mutual_count * curve_weight > 0:
            expected_proportion += (
                probability
                * admitted_mutual_count
                * curve_weight
                / (inner_weight + admitted_mutual_count * curve_weight)
            )
        else:
            empty_probability += probability
    return expected_proportion, empty_probability


@compile_cached
def _mask_non_mutual(
    lists: Any,
    slot_arrays: Any,
    kth_radii: FloatArray,
    size_indices: IntArray,
    boundaries: Any,
    weights: FloatArray,
    is_empty: BoolArray,
) -> None:
    """Set the `weights` of non-mutual neighbours to zero and renormalise, in place.

    Weights are averaged over all orders of the boundary group; an order with no mutual neighbour
    uses the nearest curves. `is_empty` is set where that has a probability above 0.5.
    """
    indptr, all_slots, all_distances, tolerances = lists
    counts, unique_index_of_slot = slot_arrays
    for q in range(len(size_indices)):
        slots, distances = (
            all_slots[indptr[q] : indptr[q + 1]],
            all_distances[indptr[q] : indptr[q + 1]],
        )
        query_weights, boundary_start = weights[indptr[q] : indptr[q + 1]], int(boundaries[0][q])
        inner_weight = boundary_weight = tied_count = mutual_count = 0.0
        for entry in range(len(query_weights)):
            radius = kth_radii[size_indices[q], unique_index_of_slot[slots[entry]]]
            is_mutual = distances[entry] <= radius * (1 + RELATIVE_TIE_TOLERANCE) + tolerances[q]
            if entry < boundary_start:
                query_weights[entry] *= is_mutual
                inner_weight += query_weights[entry]
            else:
                boundary_weight += query_weights[entry]
                tied_count += counts[slots[entry]]
                query_weights[entry] = counts[slots[entry]] * is_mutual
                mutual_count += query_weights[entry]
        admitted_count = np.rint(boundaries[1][q] * tied_count)
        boundary_proportion, empty_probability = _average_over_tie_orders(
            inner_weight,
            boundary_weight / max(admitted_count, 1.0),
            tied_count,
            mutual_count,
            admitted_count,
        )
        for entry in range(len(query_weights)):
            if query_weights[entry] > 0:
                query_weights[entry] *= (
                    (1 - boundary_proportion) / inner_weight
                    if entry < boundary_start
                    else boundary_proportion / mutual_count
                )
        if empty_probability > 0:
            stop, nearest_count = scan_tie_group(distances, slots, counts, np.int64(0))  # type: ignore[arg-type]
            for entry in range(stop):
                query_weights[entry] += empty_probability * counts[slots[entry]] / nearest_count
        is_empty[q] = empty_probability > 0.5


def keep_mutual_neighbors(
    weights: WeightBlock,
    unique_curves: UniqueCurves,
    kth_radii: FloatArray,
    size_indices: IntArray,
    boundaries: tuple[FloatArray, FloatArray],
) -> WeightBlock:
    """Return `weights` restricted to mutual neighbours and renormalised.

    `kth_radii` comes from `compute_kth_distances`, and `size_indices` selects its row for each
    query. `boundaries` is (`boundary_start`, `boundary_fraction`) of the queries' `KernelWindows`.
    """
    values, is_empty = weights.values.copy(), np.empty(len(size_indices), dtype=bool)
    slot_arrays = (unique_curves.counts, unique_curves.unique_index_of_slot)
    _mask_non_mutual(
        weights.lists.arrays, slot_arrays, kth_radii, size_indices, boundaries, values[0], is_empty
    )
    return WeightBlock(weights.lists, values, is_empty)
