"""The nearest-neighbour graph of the training rows, as arrays `[row, rank]`."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._utils.arrays import AnyArray, BoolArray, FloatArray, IntArray


def find_nearest_rows(
    neighbor_index: NeighborIndex, queries: IntArray, k: int
) -> tuple[AnyArray, ...]:
    """Return the `k` nearest other rows `[query, rank]` of `queries`, and their distances."""
    unique_curves = neighbor_index.unique_curves
    members, starts = unique_curves.row_proportions.indices, unique_curves.row_proportions.indptr

    def expand_lists(lists: NeighborLists) -> tuple[AnyArray, ...]:
        # At most k + 1 rows of one unique curve are needed, one of which may be the query.
        counts = np.minimum(unique_curves.counts[lists.slots], k + 1).astype(int)
        ends = np.cumsum(counts)
        entries = np.repeat(np.arange(len(counts)), counts)
        offsets = ends - counts
        rows = members[starts[lists.slots[entries]] + np.arange(ends[-1]) - offsets[entries]]
        positions = offsets[lists.indptr[:-1], None] + np.arange(k + 1)
        is_self = rows[positions] == queries[lists.rows, None]
        positions = np.take_along_axis(positions, np.argsort(is_self, kind="stable")[:, :k], axis=1)
        return rows[positions], lists.distances[entries[positions]]

    return neighbor_index.collect_blocks(expand_lists, queries, (k + 1, 0.0), k)


def is_lattice(distances: FloatArray) -> bool:
    """Return whether the distances to the nearest distinct curve take few values, as on a grid."""
    gaps = np.where(distances > 0, distances, np.inf).min(axis=1)
    distinct_gaps = np.unique(np.round(np.log(gaps[np.isfinite(gaps)]), 6))
    rows_per_curve = 1 + np.mean(np.sum(distances == 0, axis=1))
    return bool(len(distinct_gaps) <= len(distances) / rows_per_curve / 4)


def find_components(neighbors: IntArray, is_linked: BoolArray) -> IntArray:
    """Return each row's connected component, if it is joined to its `neighbors[is_linked]`."""
    starts = np.append(0, np.cumsum(is_linked.sum(axis=1)))
    links = sparse.csr_array(
        (np.ones(starts[-1]), neighbors[is_linked], starts), shape=(len(neighbors),) * 2
    )
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.int64)
