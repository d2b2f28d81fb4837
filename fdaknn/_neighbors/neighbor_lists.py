"""Neighbour lists for a block of queries."""

from dataclasses import dataclass, replace

import numpy as np

from fdaknn._neighbors.unique_curves import UniqueCurves
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.compilation import compile_cached


@dataclass(frozen=True)
class NeighborLists:
    """The neighbours of a block of queries, in compressed sparse row layout.

    Attributes
    ----------
    rows
        The index of each query within the whole batch of queries.
    coords, rounding_tolerance
        The embedding of the queries.
    indptr
        Query q has the entries `indptr[q]:indptr[q + 1]`, nearest first.
    slots
        The slot of each entry; see `UniqueCurves`.
    distances
        The distance of each entry. Tied distances are exactly equal.
    """

    rows: IntArray
    coords: FloatArray
    rounding_tolerance: FloatArray
    indptr: IntArray
    slots: IntArray
    distances: FloatArray

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def arrays(self) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
        """The tuple (indptr, slots, distances, rounding_tolerance) that compiled loops take."""
        return self.indptr, self.slots, self.distances, self.rounding_tolerance

    def get_nearest_distances(self) -> FloatArray:
        """Return each query's distance to its nearest neighbour."""
        return self.distances[self.indptr[:-1]]

    def find_nearest_nonzero_distances(self) -> FloatArray:
        """Return each query's smallest non-zero distance, or 0 if its list has none."""
        zero_counts = np.add.reduceat(self.distances == 0, self.indptr[:-1], dtype=int)
        entries = np.minimum(self.indptr[:-1] + zero_counts, self.indptr[1:] - 1)
        return np.asarray(self.distances[entries])

    def leave_out_rows(self, query_rows: IntArray, unique_curves: UniqueCurves) -> NeighborLists:
        """Return the leave-one-out lists of queries that are the training rows `query_rows`."""
        indptr, slots = np.empty_like(self.indptr), np.empty_like(self.slots)
        distances = np.empty_like(self.distances)
        query_slots = unique_curves.unique_index_of_row[query_rows]
        remainder_slots = unique_curves.remainder_slot_of_row[query_rows]
        _fill_leave_one_out_lists(
            self.indptr,
            self.slots,
            self.distances,
            query_slots,
            remainder_slots,
            indptr,
            slots,
            distances,
        )
        return replace(
            self, indptr=indptr, slots=slots[: indptr[-1]], distances=distances[: indptr[-1]]
        )


@compile_cached
def _fill_leave_one_out_lists(
    indptr: IntArray,
    slots: IntArray,
    distances: FloatArray,
    query_slots: IntArray,
    remainder_slots: IntArray,
    new_indptr: IntArray,
    new_slots: IntArray,
    new_distances: FloatArray,
) -> None:
    """Copy the lists to the `new_*` arrays, replacing `query_slots[q]` by `remainder_slots[q]`.

    The entry is dropped if its remainder slot is -1, which means that the query has no duplicates.
    """
    new_indptr[0] = 0
    target = np.uint64(0)
    for q in range(len(query_slots)):
        for entry in range(np.uint64(indptr[q]), np.uint64(indptr[q + 1])):
            slot = remainder_slots[q] if slots[entry] == query_slots[q] else slots[entry]
            if slot >= 0:
                new_slots[target], new_distances[target] = slot, distances[entry]
                target += np.uint64(1)
        new_indptr[q + 1] = target
