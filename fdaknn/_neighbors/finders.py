"""Two search strategies: a tiled k-d tree for Euclidean metrics, and rows of distances."""

from functools import partial

import numpy as np

from fdaknn._neighbors import compiled_search
from fdaknn._neighbors.pruning import Pruner
from fdaknn._semimetrics.batched_distances import BatchedDistances
from fdaknn._semimetrics.fitted_metric import (
    Embedding,
    FittedMetric,
    ensure_writable_contiguous,
    estimate_median_row,
)
from fdaknn._utils.arrays import FloatArray, IntArray

# The values of these constants are heuristics. They affect speed, not which curves are found.
# Maximum number of curves in a tile, a leaf of the k-d tree; doubled if few tiles can be skipped.
TILE_SIZE = 256
# Number of leading filter axes used for the tree's splits and bounding boxes.
_BOX_AXIS_COUNT = 8
# Maximum number of filter axes.
_MAX_FILTER_AXES = 64
# Filter axes are used only if they capture this fraction of the squared distances to neighbours.
_MIN_CAPTURED_FRACTION = 0.8
# Filter axes are added until they capture this fraction.
_TARGET_CAPTURED_FRACTION = 0.96

# Neighbour lists in compressed sparse row layout: (indptr, unique-curve indices, distances).
ListArrays = tuple[IntArray, IntArray, FloatArray]


def _choose_filter_axes(coords: FloatArray, center: FloatArray) -> FloatArray | None:
    """Return orthonormal axes, as columns, that capture most of the distance between neighbours.

    Return None if a few axes do not suffice, or `coords` has at most 4 columns. Any orthonormal
    axes give a lower bound, so a poor choice costs time but never accuracy. The sizes of the
    subsamples and the other literals are heuristics.
    """
    n, width = coords.shape
    if width <= 4:
        return None
    subsample = coords[:: n // 256 + 1] - center
    subsample /= np.abs(subsample).max() or 1.0
    axis_count = min(
        _MAX_FILTER_AXES, width // 2 if width > 2 * _BOX_AXIS_COUNT else width, len(subsample)
    )
    if width > 128:
        basis = np.linalg.qr(subsample.T @ (subsample @ subsample[:axis_count].T))[0]
    else:
        basis = np.eye(width)
    scores = subsample @ basis
    axes: FloatArray = (basis @ np.linalg.eigh(scores.T @ scores)[1])[:, ::-1][:, :axis_count]
    # Evaluate the axes on differences between nearby curves, in a different subsample.
    validation = coords[1 :: max(2, n // 4096)] - center
    norms = np.einsum("ij,ij->i", validation, validation)
    neighbors = np.argpartition(norms - 2 * validation[:16] @ validation.T, 3, axis=1)[:, 3]
    differences = validation[neighbors] - validation[:16]
    squared_distances = np.einsum("ij,ij->i", differences, differences)
    captured_squares = np.cumsum((differences @ axes) ** 2, axis=1)
    captured = np.median(captured_squares / (squared_distances[:, None] + 1e-300), axis=0)
    if captured[-1] < _MIN_CAPTURED_FRACTION:
        return None
    target = min(_TARGET_CAPTURED_FRACTION, 0.999 * captured[-1])
    return axes[:, : int(np.argmax(captured >= target)) + 2].copy()


class TileFinder:
    """Euclidean search in a k-d tree, split at medians, that skips distant tiles.

    `coords` and `groups` are those of the unique curves.
    """

    def __init__(self, coords: FloatArray, groups: IntArray) -> None:
        self._center = estimate_median_row(coords)
        self._filter_axes = _choose_filter_axes(coords, self._center)
        filter_coords = self._to_filter_coords(coords)
        allows_approximation = self._filter_axes is None and coords.shape[1] > 2 * _BOX_AXIS_COUNT
        # In high dimensions few tiles can be skipped, and larger tiles have less overhead.
        self._tile_size = (
            2 * TILE_SIZE if allows_approximation and len(coords) > 16 * TILE_SIZE else TILE_SIZE
        )
        self._depth = int(np.ceil(np.log2(len(coords) / self._tile_size)))
        tile_count = 2**self._depth
        starts = np.arange(tile_count + 1) * len(coords) // tile_count
        order = self._build_tree(np.ascontiguousarray(filter_coords[:, :_BOX_AXIS_COUNT].T), starts)
        self._order = order.astype(np.int32)
        self.tile_of_unique_curve = np.empty(len(coords), dtype=int)
        self.tile_of_unique_curve[order] = np.repeat(np.arange(tile_count), np.diff(starts))
        sorted_coords = coords[order]
        filter_coords = sorted_coords if self._filter_axes is None else filter_coords[order]
        self._tiles = compiled_search.Tiles(
            sorted_coords,
            groups[order],
            starts,
            *_compute_bounding_boxes(filter_coords, starts),
            *_build_filter_matrices(filter_coords, starts),
            allows_approximation,
        )

    def _to_filter_coords(self, coords: FloatArray) -> FloatArray:
        """Return `coords` projected on the filter axes, or unchanged if there are none."""
        return coords if self._filter_axes is None else (coords - self._center) @ self._filter_axes

    def _build_tree(self, columns: FloatArray, starts: IntArray) -> IntArray:
        """Store each node's split, and return the permutation that sorts the curves by tile.

        `columns` is `[axis, curve]`, and `starts` holds the tile boundaries. Each node is split at
        the median of the axis with the largest variance in a subsample.
        """
        tile_count = len(starts) - 1
        order = np.arange(columns.shape[1])
        self._split_axes, self._split_values = np.zeros(tile_count, dtype=int), np.zeros(tile_count)
        for node in range(1, tile_count):
            span = tile_count >> (node.bit_length() - 1)
            first_tile = node * span - tile_count
            rows = order[starts[first_tile] : starts[first_tile + span]]
            half = starts[first_tile + span // 2] - starts[first_tile]
            axis = columns[:, rows[:: len(rows) // 64]].var(axis=1).argmax()
            rows[:] = rows[np.argpartition(columns[axis, rows], half)]
            self._split_axes[node], self._split_values[node] = axis, columns[axis, rows[half]]
        return order

    def locate_tiles(self, coords: FloatArray) -> IntArray:
        """Return the index of the tile that contains each row of `coords`."""
        nodes = np.ones(len(coords), dtype=int)
        filter_coords, rows = self._to_filter_coords(coords), np.arange(len(coords))
        for _ in range(self._depth):
            is_right = filter_coords[rows, self._split_axes[nodes]] >= self._split_values[nodes]
            nodes = 2 * nodes + is_right
        query_tiles: IntArray = nodes - 2**self._depth
        return query_tiles

    def find_neighbors(
        self, queries: Embedding, query_tiles: IntArray, groups: IntArray, k: int, radius: float
    ) -> ListArrays:
        """Return the lists of the `k` nearest curves, those within `radius`, and their ties.

        `queries` must be sorted by `query_tiles`. Query q excludes the group `groups[q]`, unless
        that is -1.
        """
        coords = ensure_writable_contiguous(queries.coords)
        query_count = len(queries)
        curve_count = len(self._order)
        filter_coords = self._to_filter_coords(coords)
        rotation_errors = np.zeros(query_count)
        if self._filter_axes is not None:  # Bound the rounding error of the projection.
            rotation_errors = 1e-12 * np.linalg.norm(coords - self._center, axis=1)
        tile_changes = np.flatnonzero(query_tiles[1:] != query_tiles[:-1]) + 1
        run_starts = np.concatenate([[0], tile_changes, [query_count]])
        search = (coords, queries.rounding_tolerance, rotation_errors, groups, k, radius)
        capacity = curve_count
        if radius != np.inf:
            capacity = min(curve_count, 2 * k + self._tile_size + 8 + (1024 if radius else 0))
        while True:
            squared_distances = np.empty((query_count, capacity))
            ids = np.empty((query_count, capacity), np.int32)
            lengths = np.empty(query_count, np.int64)
            if compiled_search.collect_candidates(
                self._tiles, search, filter_coords, run_starts, squared_distances, ids, lengths
            ):
                break
            capacity = min(curve_count, 4 * capacity)
        return compiled_search.build_sorted_lists(
            squared_distances, ids, lengths, self._order, queries.rounding_tolerance, k, radius
        )


def _compute_bounding_boxes(
    filter_coords: FloatArray, starts: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the lower and upper corners `[node, axis]` of each tree node; row 0 is unused.

    The boxes span the first `_BOX_AXIS_COUNT` axes only.
    """
    boxes = []
    for extremum in (np.minimum, np.maximum):
        levels = [extremum.reduceat(filter_coords[:, :_BOX_AXIS_COUNT], starts[:-1])]
        while len(levels[0]) > 1:
            levels.insert(0, extremum(levels[0][::2], levels[0][1::2]))
        boxes.append(np.concatenate([levels[0], *levels]))
    return boxes[0], boxes[1]


def _build_filter_matrices(
    filter_coords: FloatArray, starts: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each tile's centre, scale, and float32 matrix with the rows -2x and |x|².

    One product with that matrix gives a query's squared distances to the tile's curves x, less a
    constant. Tiles are centred and scaled separately, so that float32 resolves them anywhere.
    """
    sizes = np.diff(starts)
    width = -(-int(sizes.max()) // compiled_search.MASK_WIDTH) * compiled_search.MASK_WIDTH
    centers = np.add.reduceat(filter_coords, starts[:-1]) / sizes[:, None]
    scales = np.empty(len(sizes))
    matrices = np.zeros((len(sizes), filter_coords.shape[1] + 1, width), np.float32)
    for tile, size in enumerate(sizes):
        centered = filter_coords[starts[tile] : starts[tile + 1]] - centers[tile]
        norms = np.einsum("ij,ij->i", centered, centered)
        scales[tile] = 1 / (np.sqrt(norms.max()) or 1.0)
        np.multiply(centered.T, -2 * scales[tile], out=matrices[tile, :-1, :size], casting="unsafe")
        matrices[tile, -1, :size] = norms * scales[tile] ** 2
    return centers, scales, matrices


def _compute_euclidean_rows(coords: FloatArray, queries: FloatArray) -> FloatArray:
    """Return the Euclidean distances `[query, curve]` from `queries` to `coords`."""
    distances = np.empty((len(queries), len(coords)))
    compiled_search.fill_euclidean_distances(ensure_writable_contiguous(queries), coords, distances)
    return distances


class RowFinder:
    """Search in rows of distances, for any non-Euclidean metric or a sample of one tile.

    `coords` and `groups` are those of the unique curves. Rows are pruned by lower bounds if the
    metric has them and that is cheaper.
    """

    def __init__(self, metric: FittedMetric, coords: FloatArray, groups: IntArray) -> None:
        self._distances = (
            partial(_compute_euclidean_rows, ensure_writable_contiguous(coords))
            if metric.is_euclidean
            else metric.distance_factory(coords)
        )
        self._pruner = None
        if isinstance(self._distances, BatchedDistances) and len(coords) > TILE_SIZE:
            self._pruner = Pruner(self._distances, coords, groups)
        self._groups = groups
        self._unique_indices = np.arange(len(groups), dtype=np.int32)
        self.tile_of_unique_curve = np.zeros(len(groups), dtype=int)

    def locate_tiles(self, coords: FloatArray) -> IntArray:
        """Return tile 0 for each row of `coords`, since there is only one tile."""
        return np.zeros(len(coords), dtype=int)

    def find_neighbors(
        self, queries: Embedding, query_tiles: IntArray, groups: IntArray, k: int, radius: float
    ) -> ListArrays:
        """Return the same lists as `TileFinder.find_neighbors`; `query_tiles` is unused.

        `groups` must be all -1 or all non-negative.
        """
        tolerances = queries.rounding_tolerance
        if self._pruner is not None and self._pruner.is_cheaper(k, radius):
            candidates = self._pruner.find_candidates(queries, groups, k, radius)
            return compiled_search.build_sorted_lists(
                *candidates, self._unique_indices, tolerances, k, radius
            )
        rows = ensure_writable_contiguous(self._distances(queries.coords))
        if groups[0] >= 0:
            rows[groups[:, None] == self._groups] = np.inf
        if len(self._unique_indices) <= TILE_SIZE:
            indptr = np.zeros(len(rows) + 1, np.int64)
            indices, distances = np.empty(rows.size, np.int32), np.empty(rows.size)
            out = (indptr, indices, distances)
            compiled_search.fill_lists_from_rows(rows, rows.argsort(), tolerances, k, radius, out)
            return indptr, indices[: indptr[-1]], distances[: indptr[-1]]
        squared_distances = np.square(rows, out=rows)
        ids = np.tile(self._unique_indices, (len(queries), 1))
        lengths = np.full(len(queries), len(self._unique_indices))
        return compiled_search.build_sorted_lists(
            squared_distances, ids, lengths, self._unique_indices, tolerances, k, radius
        )
