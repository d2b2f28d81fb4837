"""Weights that depend only on a neighbour's rank."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.compilation import compile_cached
from fdaknn._weights.weight_block import WeightBlock
from fdaknn._weights.windows import (
    KTH_WINDOW,
    KernelWindows,
    normalize_list_weights,
    scan_tie_group,
)

# Bagged weights are truncated where the sum of the remaining ones falls below this (heuristic).
NEGLIGIBLE_TAIL_WEIGHT = 1e-12
# Bagged weights decay like exp(-rank / k), so the truncation occurs at about this multiple of k:
# -log(1e-12) = 27.6.
BAGGED_LENGTH_FACTOR = 28


def compute_bagged_weights(k: int, n: int, dimension: float) -> FloatArray:
    """Return the rank weights of 1-NN averaged over all subsamples of `n` / `k` curves.

    `dimension` is unused.
    """
    subsample_size = max(1, round(n / k))
    ranks = np.arange(1, min(n - subsample_size + 1, 2 * BAGGED_LENGTH_FACTOR * k) + 1)
    tail_weights = np.cumprod((n - ranks + 1 - subsample_size) / (n - ranks + 1))
    length = np.count_nonzero(tail_weights >= NEGLIGIBLE_TAIL_WEIGHT) + 1
    weights: FloatArray = -np.diff(tail_weights[:length], prepend=1.0)
    return weights


def compute_samworth_weights(k: int, n: int, dimension: float) -> FloatArray:
    """Return Samworth's `k` rank weights, which minimise the asymptotic risk in `dimension`.

    `n` is unused.
    """
    increments = np.diff((np.arange(k + 1) / k) ** (1 + 2 / dimension))
    weights: FloatArray = (1 + dimension / 2) / k - dimension / 2 * increments
    return weights


# The families that `rank_weights` can name. Each maps (k, n, dimension) to the weights by rank.
RANK_WEIGHT_FAMILIES: dict[str, Callable[[int, int, float], FloatArray]] = {
    "bagged": compute_bagged_weights,
    "samworth": compute_samworth_weights,
}


@compile_cached
def _fill_rank_weights(
    lists: Any,
    counts: FloatArray,
    cumulative: FloatArray,
    offsets: IntArray,
    lengths: IntArray,
    weights: FloatArray,
) -> None:
    """Write each entry's weight to `weights`. Tied curves get the mean weight of their ranks.

    Query q uses the `lengths[q]` weights whose cumulative sums start at `cumulative[offsets[q]]`.
    """
    indptr, all_slots, all_distances, _ = lists
    for q in range(len(offsets)):
        slots, distances = (
            all_slots[indptr[q] : indptr[q + 1]],
            all_distances[indptr[q] : indptr[q + 1]],
        )
        start, rank = np.int64(0), np.int64(0)
        while start < len(slots):
            stop, tied_count = scan_tie_group(distances, slots, counts, start)  # type: ignore[arg-type]
            end_rank = min(rank + np.int64(tied_count), lengths[q])
            curve_weight = (
                cumulative[offsets[q] + end_rank] - cumulative[offsets[q] + rank]
            ) / tied_count
            for entry in range(start, stop):
                weights[indptr[q] + entry] = curve_weight * counts[slots[entry]]
            start, rank = np.int64(stop), end_rank


class RankWeightTable:
    """The rank weights of each candidate size, stored as concatenated cumulative sums."""

    def __init__(self, sequences: list[FloatArray]) -> None:
        self.lengths = np.array([len(sequence) for sequence in sequences])
        self._offsets = np.cumsum(self.lengths + 1) - (self.lengths + 1)
        self._cumulative = np.concatenate(
            [np.append(0.0, np.cumsum(sequence)) for sequence in sequences]
        )

    def compute_weights(
        self, full_lists: NeighborLists, counts: FloatArray, size_indices: IntArray
    ) -> WeightBlock:
        """Return the normalised weights of each query, for its candidate in `size_indices`.

        `counts` holds the number of curves in each slot.
        """
        lengths = self.lengths[size_indices]
        windows = KernelWindows(full_lists, counts, lengths.astype(float), KTH_WINDOW)
        lists, _, values = windows.truncate_lists(windows.stop)
        _fill_rank_weights(
            lists.arrays, counts, self._cumulative, self._offsets[size_indices], lengths, values
        )
        normalize_list_weights(lists.arrays, counts, values)
        return WeightBlock(lists, values[None], np.zeros(len(full_lists), dtype=bool))
