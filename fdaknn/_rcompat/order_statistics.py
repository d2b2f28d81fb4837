"""Order statistics of all pairwise distances between curves, in bounded memory."""

from collections.abc import Callable, Iterator

import numpy as np

from fdaknn._rcompat.engine import NeighborIndex, compute_distance_block
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.parallel import limit_threads, map_parallel

# Maximum number of distances that are sorted in memory (32 MiB); more take two passes.
MAX_PAIRS_IN_MEMORY = 2**22
# Target number of distances in a block (2 MiB), and the range of its number of rows (heuristic).
_BLOCK_ENTRIES = 2**18
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 8, 128
# Low bits dropped from a float64 to get its histogram bin. Positive floats sort as their bit
# patterns do, and the 8 remaining mantissa bits give bins of relative width at most 0.4%.
_DROPPED_BITS = 44


def _map_pair_distances[R](
    neighbor_index: NeighborIndex, function: Callable[[FloatArray], R]
) -> Iterator[R]:
    """Return `function` applied to flat blocks of distances, in which each pair occurs once."""
    block_size = int(
        np.clip(_BLOCK_ENTRIES // len(neighbor_index), _MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS)
    )

    def process_block(start: int) -> R:
        distances = compute_distance_block(neighbor_index, start, block_size)
        is_above_diagonal = np.arange(len(distances))[:, None] < np.arange(distances.shape[1])
        return function(distances[is_above_diagonal])

    return map_parallel(
        process_block, range(0, len(neighbor_index), block_size), "Ranking distances"
    )


def _compute_bin_indices(distances: FloatArray) -> IntArray:
    """Return the histogram bin of each non-negative distance; bins increase with distance."""
    return distances.view(np.int64) >> _DROPPED_BITS


def compute_ranked_distances(neighbor_index: NeighborIndex, ranks: IntArray) -> FloatArray:
    """Return the distances with 0-based `ranks` in ascending order among the n(n - 1)/2 pairs."""
    with limit_threads(None):
        if len(neighbor_index) * (len(neighbor_index) - 1) // 2 <= MAX_PAIRS_IN_MEMORY:
            distances = np.concatenate(list(_map_pair_distances(neighbor_index, np.asarray)))
            distances.sort()
            return np.asarray(distances[ranks])
        return _select_ranks_by_histogram(neighbor_index, ranks)


def _select_ranks_by_histogram(neighbor_index: NeighborIndex, ranks: IntArray) -> FloatArray:
    """Return the distances with `ranks`, in two passes over the pairs.

    The first pass builds a histogram. The second collects only the bins that contain `ranks`.
    """
    counts = np.zeros(1 << (63 - _DROPPED_BITS), dtype=np.int64)
    for block_counts in _map_pair_distances(
        neighbor_index, lambda distances: np.bincount(_compute_bin_indices(distances))
    ):
        counts[: len(block_counts)] += block_counts
    rank_bins = np.searchsorted(counts.cumsum(), ranks, side="right")
    is_selected = np.zeros(len(counts), dtype=bool)
    is_selected[rank_bins] = True

    def count_selected_values(distances: FloatArray) -> tuple[FloatArray, IntArray]:
        return np.unique(
            distances[is_selected[_compute_bin_indices(distances)]], return_counts=True
        )

    blocks = _map_pair_distances(neighbor_index, count_selected_values)
    values, multiplicities = map(np.concatenate, zip(*blocks, strict=True))
    order = np.argsort(values)
    skipped_counts = np.where(is_selected, 0, counts).cumsum()[rank_bins]
    indices = np.searchsorted(multiplicities[order].cumsum(), ranks - skipped_counts, side="right")
    return np.asarray(values[order[indices]])
