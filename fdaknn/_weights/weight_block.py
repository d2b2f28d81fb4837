"""A block of rows of the sparse weight matrix."""

from dataclasses import dataclass

import numpy as np

from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._neighbors.unique_curves import UniqueCurves
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray
from fdaknn._utils.compilation import compile_cached


@compile_cached
def _multiply_sparse(
    indptr: IntArray, slots: IntArray, weights: FloatArray, slot_values: FloatArray, out: FloatArray
) -> None:
    """Write to `out[query, variant, column]` the product of `weights` and `slot_values`.

    `weights` is `[variant, entry]`, and `out` must be initialised to zero.
    """
    for q in range(len(out)):
        entries = range(np.uint64(indptr[q]), np.uint64(indptr[q + 1]))
        for variant in range(len(weights)):
            row = out[q, variant]
            if len(row) == 1:
                total = 0.0
                for entry in entries:
                    total += weights[variant, entry] * slot_values[np.uint64(slots[entry]), 0]
                row[0] = total
                continue
            for entry in entries:
                weight, values = weights[variant, entry], slot_values[np.uint64(slots[entry])]
                for column in range(len(row)):
                    row[column] += weight * values[column]


@dataclass(frozen=True)
class WeightBlock:
    """The weights of a block of queries on the slots in their neighbour `lists`.

    `values` is `[variant, entry]`, with one variant per ridge penalty and usually one in all. The
    rows of a slot divide its weight in proportion to their case weights. `is_empty` marks the
    queries whose window contained no curve, and which use their nearest curve instead.
    """

    lists: NeighborLists
    values: FloatArray
    is_empty: BoolArray

    @property
    def entry_queries(self) -> IntArray:
        """The index of each entry's query within the block."""
        return np.repeat(np.arange(len(self.lists)), np.diff(self.lists.indptr))

    def apply_variants(self, slot_values: FloatArray) -> FloatArray:
        """Return the estimates `[query, variant, column]` from `slot_values[slot, column]`."""
        estimates = np.zeros((len(self.lists), len(self.values), slot_values.shape[1]))
        _multiply_sparse(self.lists.indptr, self.lists.slots, self.values, slot_values, estimates)
        return estimates

    def apply_to(self, slot_values: FloatArray) -> FloatArray:
        """Return the first variant's estimates `[query, column]` from `slot_values`."""
        return self.apply_variants(slot_values)[:, 0]

    def sum_by_query(self, entry_values: FloatArray) -> FloatArray:
        """Return each query's sum of `entry_values`, whose last axis runs over entries."""
        sums: FloatArray = np.add.reduceat(entry_values, self.lists.indptr[:-1], axis=-1)
        return sums

    def sum_squared_weights(self, unique_curves: UniqueCurves) -> FloatArray:
        """Return each query's sum of squared weights over training rows, in the first variant."""
        return self.sum_by_query(
            self.values[0] ** 2 * unique_curves.squared_proportion_sums[self.lists.slots]
        )

    def compute_self_weights(self, query_rows: IntArray, unique_curves: UniqueCurves) -> FloatArray:
        """Return the weights `[query, variant]` of the training rows `query_rows` on themselves."""
        query_slots = unique_curves.unique_index_of_row[query_rows]
        is_self = self.lists.slots == query_slots[self.entry_queries]
        slot_weights = self.sum_by_query(self.values * is_self).T
        return slot_weights * unique_curves.compute_proportions(query_rows)[:, None]

    def expand_to_rows(
        self, unique_curves: UniqueCurves
    ) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
        """Return (query, training row, distance, weight) for the first variant's non-zero weights.

        A remainder slot is expanded to all rows of its unique curve, including the left-out row.
        """
        entries = np.flatnonzero(self.values[0])
        slots = self.lists.slots[entries]
        unique_indices = unique_curves.unique_index_of_slot[slots]
        members = unique_curves.row_proportions[unique_indices]
        rescale = unique_curves.total_weights[unique_indices] / unique_curves.total_weights[slots]
        lengths = np.diff(members.indptr)
        weights = np.repeat(self.values[0, entries] * rescale, lengths) * members.data
        entries = np.repeat(entries, lengths)
        return self.entry_queries[entries], members.indices, self.lists.distances[entries], weights
