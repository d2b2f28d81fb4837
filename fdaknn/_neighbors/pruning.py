"""Search that computes only the distances that a cheap lower bound cannot exclude."""

from functools import cached_property

import numpy as np

from fdaknn._neighbors.compiled_search import RELATIVE_TIE_TOLERANCE
from fdaknn._semimetrics.batched_distances import LANE_COUNT, BatchedDistances
from fdaknn._semimetrics.fitted_metric import Embedding
from fdaknn._utils.arrays import FloatArray, IntArray

# Maximum number of training curves used as trial queries to estimate the pruning rate (heuristic).
_TRIAL_QUERY_COUNT = 8
# Overhead of pruning per query, in the units of `BatchedDistances.pair_cost` (heuristic).
_QUERY_OVERHEAD = 2**18
# Minimum number of distances computed between two updates of the distance limit (heuristic).
_MIN_ROUND_SIZE = 4 * LANE_COUNT


class Pruner:
    """Finds neighbour candidates under a distance with lower bounds.

    `coords` and `groups` are those of the unique curves. Each distance is identical to its value in
    a full row of distances, so pruning does not change any neighbour list.
    """

    def __init__(self, distances: BatchedDistances, coords: FloatArray, groups: IntArray) -> None:
        self._distances, self._groups = distances, groups
        self._trial_queries = coords[:: len(coords) // _TRIAL_QUERY_COUNT + 1]

    @cached_property
    def _trial_rows(self) -> tuple[FloatArray, FloatArray]:
        """The distances and the lower bounds from the trial queries, each sorted within rows."""
        distances = self._distances(self._trial_queries)
        bounds = self._distances.compute_lower_bounds(self._trial_queries)
        return np.sort(distances), np.sort(bounds)

    def is_cheaper(self, k: int, radius: float) -> bool:
        """Return True if pruning for `k` and `radius` is estimated to cost less than full rows.

        On pure noise, for example, the bounds exclude nothing.
        """
        n = len(self._groups)
        budget = self._distances.pair_cost - _QUERY_OVERHEAD / n
        first_round_size = _compute_first_round_size(k)
        if radius == np.inf or first_round_size >= n:
            return False
        if self._distances.estimate_pruned_cost(first_round_size / n) >= budget:
            return False
        distances, bounds = self._trial_rows
        limits = np.maximum(distances[:, k], radius)
        unpruned_count = np.mean(list(map(np.searchsorted, bounds, limits, strict=True)))
        computed_fraction = float(unpruned_count + first_round_size) / n
        return self._distances.estimate_pruned_cost(computed_fraction) < budget

    def find_candidates(
        self, queries: Embedding, groups: IntArray, k: int, radius: float
    ) -> tuple[FloatArray, IntArray, IntArray]:
        """Return a superset of each query's neighbours, excluding its group if `groups[q]` >= 0.

        The tuple holds the squared distances and unique-curve indices, both `[query, entry]`, and
        the number of valid entries per query.
        """
        bounds = self._distances.compute_lower_bounds(queries.coords)
        squared_distances, ids = np.empty(bounds.shape), np.empty(bounds.shape, np.int32)
        lengths = np.zeros(len(queries), np.int64)
        for q, query_bounds in enumerate(bounds):
            if groups[q] >= 0:
                query_bounds[self._groups == groups[q]] = np.inf
            indices, distances = self._search_query(
                queries.coords[q], queries.rounding_tolerance[q], query_bounds, k, radius
            )
            lengths[q] = len(indices)
            squared_distances[q, : len(indices)], ids[q, : len(indices)] = distances**2, indices
        return squared_distances, ids, lengths

    def _search_query(
        self, query: FloatArray, tolerance: float, bounds: FloatArray, k: int, radius: float
    ) -> tuple[IntArray, FloatArray]:
        """Return the indices and distances of the candidates for one `query`. Overwrites `bounds`.

        Distances are computed in ascending order of `bounds`, until the bounds exceed the `k`-th
        distance, the `radius` and their ties.
        """

        def compute_limit(distances: FloatArray) -> float:
            kth = np.partition(distances, k - 1)[k - 1] if len(distances) >= k else np.inf
            limit = max(kth, radius) * (1 + 3 * RELATIVE_TIE_TOLERANCE) + 2 * tolerance
            return float(min(limit, 1e308))

        first_round_size = _compute_first_round_size(k)
        indices = np.argpartition(bounds, first_round_size)[:first_round_size]
        indices = indices[bounds[indices] < np.inf]
        distances = self._distances.compute_to_rows(query, indices)
        bounds[indices] = np.inf
        limit = compute_limit(distances)
        pending = np.flatnonzero(bounds <= limit)
        pending = pending[bounds[pending].argsort()]
        while len(pending):
            round_size = max(_MIN_ROUND_SIZE, len(indices) // _MIN_ROUND_SIZE * LANE_COUNT)
            batch, pending = pending[:round_size], pending[round_size:]
            indices = np.concatenate([indices, batch])
            distances = np.concatenate([distances, self._distances.compute_to_rows(query, batch)])
            limit = compute_limit(distances)
            pending = pending[: bounds[pending].searchsorted(limit, "right")]
        return indices, distances


def _compute_first_round_size(k: int) -> int:
    """Return the smallest multiple of `LANE_COUNT` above 1.5 × `k`."""
    return (3 * k // 2 // LANE_COUNT + 1) * LANE_COUNT
