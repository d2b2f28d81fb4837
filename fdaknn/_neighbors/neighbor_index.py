"""The search index over the training curves, queried in blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from fdaknn._curves.curves import Curves
from fdaknn._neighbors.finders import TILE_SIZE, RowFinder, TileFinder
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._neighbors.unique_curves import UniqueCurves
from fdaknn._semimetrics.fitted_metric import Embedding, FittedMetric
from fdaknn._semimetrics.metric_spec import fit_score_map
from fdaknn._utils.arrays import AnyArray, FloatArray, IntArray
from fdaknn._utils.parallel import map_parallel

# Target number of list entries per block of queries: 3 MiB at 12 bytes per entry.
_BLOCK_ENTRIES = 2**18
# Maximum estimated number of list entries to cache: 48 MiB at 12 bytes per entry.
_MAX_CACHED_ENTRIES = 2**22
# Limits on a block under a non-Euclidean metric (heuristics): its number of queries, and the
# product of its queries, the unique curves and the coordinates.
_MAX_PAIRWISE_BLOCK_SIZE = 64
_MAX_PAIRWISE_BLOCK_VALUES = 2**26
# Number of list entries above which a small batch is still split among threads (heuristic).
_MIN_PARALLEL_ENTRIES = 2**16


# The embedding of new curves, or the row indices of training curves.
type Queries = Embedding | IntArray
# A pair (k, radius): lists must include the k nearest curves, and all curves within the radius.
type SearchLimit = tuple[int, float]
# What a training curve's list excludes. A unit is its group if there are groups, else its row.
type LeaveOutMode = Literal["nothing", "row", "unit"]


class NeighborIndex:
    """An exact nearest-neighbour index of training curves under `metric`.

    `inputs` holds the curves of each term. `groups` are codes of rows that are left out together,
    and `case_weights` are the weights of the rows.
    """

    def __init__(
        self,
        metric: FittedMetric,
        inputs: Sequence[Curves],
        groups: IntArray | None = None,
        case_weights: FloatArray | None = None,
    ) -> None:
        self.metric = metric
        self.embedding = metric.embed_curves(*inputs)
        self.rows = np.arange(len(self.embedding))
        self.groups = groups
        self.unique_curves = UniqueCurves(self.embedding.coords, groups, case_weights)
        first_rows = self.unique_curves.first_rows
        coords = self.embedding.coords
        if len(first_rows) != len(self):
            coords = coords[first_rows]
        unique_groups = (
            np.zeros(len(first_rows), dtype=int) if groups is None else groups[first_rows]
        )
        self._finder = (
            TileFinder(coords, unique_groups)
            if metric.is_euclidean and len(coords) > TILE_SIZE
            else RowFinder(metric, coords, unique_groups)
        )
        self._cached_lists: tuple[SearchLimit, list[NeighborLists]] | None = None

    def __len__(self) -> int:
        return len(self.embedding)

    @cached_property
    def score_map(self) -> Callable[[FloatArray], FloatArray]:
        """The function from coordinates to the principal scores on which local fits regress."""
        return fit_score_map(self.metric, self.embedding.coords)

    @cached_property
    def slot_scores(self) -> FloatArray:
        """The principal component scores `[slot, component]`."""
        rows = self.unique_curves.first_rows[self.unique_curves.unique_index_of_slot]
        return np.asarray(self.score_map(self.embedding.coords)[rows])

    def compute_distances_from(self, rows: IntArray) -> FloatArray:
        """Return the distances `[row, training curve]` from a few training `rows` to all."""
        return self.metric.distance_factory(self.embedding.coords)(self.embedding.coords[rows])

    @cached_property
    def _sampled_distances(self) -> FloatArray:
        """The distances from up to 8 evenly spaced training rows to all training curves."""
        return self.compute_distances_from(np.arange(0, len(self), len(self) // 8 + 1))

    def estimate_list_length(self, search_limit: SearchLimit) -> int:
        """Return the approximate length of the longest list at `search_limit`, to size blocks."""
        k, radius = search_limit
        if radius == np.inf or (radius and len(self) <= 4 * TILE_SIZE):
            k = len(self)
        elif radius:
            k = max(k, int((self._sampled_distances <= radius).sum(axis=1).max()))
        return min(k, len(self.unique_curves))

    def map_blocks[R](
        self,
        function: Callable[[NeighborLists], R],
        queries: Queries,
        search_limit: SearchLimit,
        values_per_query: int = 0,
        leave_out: LeaveOutMode = "nothing",
    ) -> Iterator[tuple[IntArray, R]]:
        """Apply `function` to the neighbour lists of each block of `queries`, in parallel.

        Yield (indices of the block within `queries`, result). Lists may extend beyond
        `search_limit`. `values_per_query` is the number of values that `function` holds per query,
        for sizing blocks. `leave_out` applies only to queries that are training rows.
        """
        leave_out = "row" if leave_out == "unit" and self.groups is None else leave_out
        # A left-out row is found and then removed, so k grows by one; the search skips a group.
        k, radius = search_limit
        search_limit = min(k + (leave_out == "row"), len(self)), float(radius)
        list_length = self.estimate_list_length(search_limit)
        block_size = self._choose_block_size(list_length, values_per_query, len(queries))
        # Lists of the whole training set are cached: tuning, fitted values and residuals use them.
        is_training_set = (
            leave_out != "unit"
            and isinstance(queries, np.ndarray)
            and len(queries) == len(self)
            and bool(np.all(queries == self.rows))
        )
        should_cache = is_training_set and len(self) * list_length <= _MAX_CACHED_ENTRIES

        def apply_function(lists: NeighborLists) -> tuple[IntArray, R]:
            if leave_out == "row" and not isinstance(queries, Embedding):
                lists = lists.leave_out_rows(queries[lists.rows], self.unique_curves)
            return lists.rows, function(lists)

        def search_block(
            block: tuple[IntArray, IntArray],
        ) -> tuple[NeighborLists | None, tuple[IntArray, R]]:
            lists = self._find_neighbors(queries, *block, search_limit, leave_out == "unit")
            return (lists if should_cache else None), apply_function(lists)

        if is_training_set and (blocks := self._get_cached_blocks(search_limit, block_size)):
            yield from map_parallel(apply_function, blocks, "Computing neighbour weights")
            return
        block_lists = []
        for lists, result in map_parallel(
            search_block, self._split_queries(queries, block_size), "Finding neighbours"
        ):
            if lists is not None:
                block_lists.append(lists)
            yield result
        if should_cache:
            self._cached_lists = search_limit, block_lists

    def collect_blocks(
        self,
        function: Callable[[NeighborLists], tuple[AnyArray, ...]],
        queries: Queries,
        search_limit: SearchLimit,
        values_per_query: int = 0,
        leave_out: LeaveOutMode = "nothing",
    ) -> tuple[AnyArray, ...]:
        """Call `map_blocks` and assemble the results in the order of `queries`.

        `function` must return a tuple of arrays, each with one row per query of its block.
        """
        blocks = self.map_blocks(function, queries, search_limit, values_per_query, leave_out)
        return assemble_blocks(blocks, len(queries))

    def _get_cached_blocks(self, search_limit: SearchLimit, block_size: int) -> list[NeighborLists]:
        """Return the cached blocks if they cover `search_limit`, else an empty list.

        Blocks of more than 4 × `block_size` queries are not reused.
        """
        if self._cached_lists is None:
            return []
        (k, radius), blocks = self._cached_lists
        covers_limit = k >= search_limit[0] and radius >= search_limit[1]
        return blocks if covers_limit and max(map(len, blocks)) <= 4 * block_size else []

    def _choose_block_size(self, list_length: int, values_per_query: int, query_count: int) -> int:
        """Return the number of queries per block, balancing memory against parallelism."""
        size = _BLOCK_ENTRIES // max(list_length, values_per_query // 4, 1)
        if not self.metric.is_euclidean:
            training_values = len(self.unique_curves) * self.embedding.coords.shape[1]
            size = min(
                size, _MAX_PAIRWISE_BLOCK_SIZE, _MAX_PAIRWISE_BLOCK_VALUES // training_values
            )
        if 2 * query_count < len(self) and query_count * list_length > _MIN_PARALLEL_ENTRIES:
            size = min(size, -(-query_count // 4))
        return int(np.clip(size, 4, max(TILE_SIZE, min(4 * TILE_SIZE, query_count // 32))))

    def _split_queries(self, queries: Queries, block_size: int) -> list[tuple[IntArray, IntArray]]:
        """Return (query indices, their tiles) for blocks of at most `block_size` nearby queries.

        Blocks end at tile boundaries where possible.
        """
        if isinstance(queries, Embedding):
            query_tiles = self._finder.locate_tiles(queries.coords)
        else:
            unique_indices = self.unique_curves.unique_index_of_row[queries]
            query_tiles = self._finder.tile_of_unique_curve[unique_indices]
        order = np.argsort(query_tiles.astype(np.min_scalar_type(query_tiles.max())), kind="stable")
        query_tiles = query_tiles[order]
        blocks, start = [], 0
        while start < len(order):
            stop = start + block_size
            if stop < len(order) and query_tiles[stop] != query_tiles[start]:
                stop = int(np.searchsorted(query_tiles, query_tiles[stop]))
            blocks.append((order[start:stop], query_tiles[start:stop]))
            start = stop
        return blocks

    def _find_neighbors(
        self,
        queries: Queries,
        query_indices: IntArray,
        query_tiles: IntArray,
        search_limit: SearchLimit,
        exclude_group: bool,
    ) -> NeighborLists:
        """Return the neighbour lists of the block of `queries` at `query_indices`.

        With `exclude_group`, the list of a training row omits the row's group.
        """
        groups: IntArray = np.full(len(query_indices), -1)
        if isinstance(queries, Embedding):
            embedding = queries.take(query_indices)
        else:
            embedding = self.embedding.take(queries[query_indices])
            if exclude_group and self.groups is not None:
                groups = self.groups[queries[query_indices]]
        lists = self._finder.find_neighbors(embedding, query_tiles, groups, *search_limit)
        return NeighborLists(query_indices, embedding.coords, embedding.rounding_tolerance, *lists)


def assemble_blocks(
    blocks: Iterable[tuple[IntArray, tuple[AnyArray, ...]]], query_count: int
) -> tuple[AnyArray, ...]:
    """Return arrays of `query_count` rows from `blocks` of (row indices, tuple of arrays)."""
    arrays: tuple[AnyArray, ...] = ()
    for rows, parts in blocks:
        arrays = arrays or tuple(
            np.empty((query_count, *part.shape[1:]), part.dtype) for part in parts
        )
        for array, part in zip(arrays, parts, strict=True):
            array[rows] = part
    return arrays
