"""The compiled loops of the search: collect candidates from tiles, then sort them.

A float32 matrix product is used only to exclude curves, with a margin for its error. Every
distance that is returned is computed from float64 differences. Indices are cast to `np.uint64`
so that Numba omits its handling of negative indices.

Two tuples are passed between the loops of the tiled search. `search` holds the inputs:

- `queries`, the coordinates `[query, axis]`, and their rounding `tolerances`;
- `rotation_errors`, a bound on each query's rounding error in the filter coordinates;
- `groups`, the group that each query excludes, or -1;
- `k` and `radius`.

`workspace` holds the state:

- `squared_distances` and `ids`, the candidates `[query, entry]`, and their `lengths`;
- `triggers`, the length at which each query's limit is next tightened;
- `limits`, the squared distance beyond which a query's candidates are dropped;
- `filter_limits`, the same with a margin for the errors of the filter coordinates;
- `active`, the queries that visit the current tile, with a row each in `norms` (squared norm and
  error bound) and in `products`;
- `matches`, the indices within the tile that pass the filter for one query.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.compilation import compile_cached, compile_helper, compile_inline

# Distances tie if they differ by at most the query's rounding tolerance plus this fraction of their
# size (heuristic).
RELATIVE_TIE_TOLERANCE = 1e-12
# Number of float32 values in one vector comparison; each yields one bit of a mask.
MASK_WIDTH = 32
# The machine epsilon of float32, 2**-23, rounded up.
_FLOAT32_EPS = 1.2e-7
# A float32 product serves as a provisional squared distance if its relative error is at most this
# (heuristic).
_MAX_APPROXIMATION_ERROR = 2e-4


class Tiles(NamedTuple):
    """The unique curves in tile order, with the arrays that skip and filter tiles.

    Tiles are the leaves of a k-d tree whose root is node 1. Filter coordinates are projections on a
    few orthonormal axes, or the coordinates themselves; distances in them are lower bounds.

    Attributes
    ----------
    coords, groups
        The coordinates and group of each curve.
    starts
        The index of each tile's first curve, followed by the number of curves.
    box_lower, box_upper
        The bounding box `[node, axis]` of each node, in the leading filter coordinates.
    centers, scales
        Each tile's normalisation: x = (filter coordinates - center) × scale.
    filter_matrices
        For each tile, a float32 matrix with the column (-2x, |x|²) for each curve.
    allows_approximation
        Whether the filter uses all of many coordinates. Its products then replace exact squared
        distances until the candidates are final.
    """

    coords: FloatArray
    groups: IntArray
    starts: IntArray
    box_lower: FloatArray
    box_upper: FloatArray
    centers: FloatArray
    scales: FloatArray
    filter_matrices: FloatArray
    allows_approximation: bool


@intrinsic  # type: ignore[untyped-decorator]
def _compare_to_mask(_: Any, row: Any, start: Any, threshold: Any) -> Any:
    """Return a bit mask of the `MASK_WIDTH` values from `row[start]` not above `threshold`.

    It compiles to one float32 vector comparison. NaN sets its bit.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = ir.VectorType(ir.FloatType(), MASK_WIDTH)
        pointer = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        values = builder.load(
            builder.bitcast(builder.gep(pointer, [arguments[1]]), vector_type.as_pointer()), align=4
        )
        first_lane = builder.insert_element(
            vector_type(ir.Undefined), arguments[2], ir.IntType(32)(0)
        )
        thresholds = builder.shuffle_vector(
            first_lane, first_lane, ir.VectorType(ir.IntType(32), MASK_WIDTH)([0] * MASK_WIDTH)
        )
        bits = builder.bitcast(
            builder.fcmp_unordered("<=", values, thresholds), ir.IntType(MASK_WIDTH)
        )
        return builder.zext(bits, ir.IntType(64))

    return types.int64(row, types.intp, types.float32), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def _count_trailing_zeros(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of `bits`, which must not be zero."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate_code


@compile_helper
def _compact_candidates(
    squared_distances: FloatArray, ids: IntArray, count: int, limit: float
) -> int:
    """Drop in place those of the first `count` candidates above `limit`; return the new count."""
    new_count = np.uint64(0)
    for entry in range(count):
        squared_distance, curve_id = squared_distances[entry], ids[entry]
        squared_distances[new_count], ids[new_count] = squared_distance, curve_id
        new_count += np.uint64(squared_distance <= limit)
    return np.int64(new_count)  # type: ignore[return-value]


@compile_helper
def _find_min_max(values: FloatArray, count: int) -> tuple[float, float]:
    """Return the minimum and maximum of the first `count` of the non-negative `values`."""
    # Non-negative floats have the same order as their bit patterns, and integer minima vectorise.
    bits = values[:count].view(np.int64)
    low = high = bits[0]
    for i in range(count):
        low, high = min(low, bits[i]), max(high, bits[i])
    return np.int64(low).view(np.float64), np.int64(high).view(np.float64)


@compile_helper
def _compute_squared_limit(
    squared_distances: FloatArray, count: int, k: int, radius: float, tolerance: float
) -> float:
    """Return a squared distance just beyond the `k`-th smallest, the `radius`, and their ties.

    The `k`-th smallest of the first `count` values is bracketed by bisection. The result is
    infinite if `count` < `k`.
    """
    if count < k:
        return np.inf
    low, high = _find_min_max(squared_distances, count)
    for _ in range(40):
        if high - low <= 1e-4 * high or high <= radius * radius:
            break
        middle = (low + high) / 2
        count_below = 0
        for entry in range(count):
            count_below += squared_distances[entry] <= middle
        if count_below < k:
            low = middle
            continue
        high = middle
        if count_below <= k + k // 16:
            break
    return (max(high**0.5, radius) * (1 + 3 * RELATIVE_TIE_TOLERANCE) + 2 * tolerance) ** 2


@compile_inline
def _compute_box_distance(
    low: FloatArray, high: FloatArray, box_low: FloatArray, box_high: FloatArray
) -> float:
    """Return the squared distance between the boxes [`low`, `high`] and [`box_low`, `box_high`]."""
    total = 0.0
    for axis in range(len(box_low)):
        total += max(0.0, max(box_low[axis] - high[axis], low[axis] - box_high[axis])) ** 2
    return total


@compile_inline
def _pack_query(
    filter_coords: FloatArray, center: FloatArray, scale: float, packed: FloatArray
) -> tuple[float, float]:
    """Write to `packed` the query normalised by a tile's `center` and `scale`, followed by 1.

    Return its squared norm, and an error bound on its float32 products with the tile's matrix.
    """
    norm = 0.0
    for axis in range(len(center)):
        value = (filter_coords[axis] - center[axis]) * scale
        packed[axis] = value
        norm += value * value
    packed[len(center)] = 1.0
    return norm, (len(center) + 8) * _FLOAT32_EPS * (2 * np.sqrt(norm) + 1) + 1e-11 * norm


@compile_inline
def _select_below_threshold(
    products: FloatArray, threshold: float, size: int, matches: IntArray
) -> int:
    """Write to `matches` the indices of `products[:size]` not above `threshold`.

    Return their number.
    """
    count = 0
    for start in range(0, size, MASK_WIDTH):
        bits = _compare_to_mask(products, start, np.float32(threshold))
        bits &= (1 << min(size - start, MASK_WIDTH)) - 1
        while bits:
            matches[np.uint64(count)] = start + _count_trailing_zeros(bits)
            bits &= bits - 1
            count += 1
    return count


@compile_inline
def _compute_squared_distance(query: FloatArray, point: FloatArray) -> float:
    """Return the squared Euclidean distance between `query` and `point`."""
    total = 0.0
    for axis in range(len(query)):
        total += (query[axis] - point[axis]) ** 2
    return total


@compile_helper
def _visit_tile(tile: int, tiles: Tiles, search: Any, workspace: Any, active_count: int) -> int:
    """Append the nearby curves of `tile` to the candidates of the active queries.

    Return the length of the longest of their lists.
    """
    queries, _, rotation_errors, groups, _, _ = search
    (
        squared_distances,
        ids,
        lengths,
        triggers,
        limits,
        filter_limits,
        active,
        norms,
        products,
        matches,
    ) = workspace
    first, squared_scale = tiles.starts[tile], tiles.scales[tile] ** 2
    max_length = 0
    for a in range(active_count):
        q, norm, error = active[a], norms[a, 0], norms[a, 1]
        threshold = filter_limits[q] * squared_scale - norm + error
        match_count = _select_below_threshold(
            products[a], threshold, tiles.starts[tile + 1] - first, matches
        )
        length, limit = np.uint64(lengths[q]), min(limits[q], 1e308)
        for i in range(match_count):
            curve_id = np.uint64(first + matches[i])
            approximation = products[a, np.uint64(matches[i])] + norm
            if (
                tiles.allows_approximation
                and error <= _MAX_APPROXIMATION_ERROR * approximation < 1e20
            ):
                squared_distance = approximation / squared_scale
            else:
                squared_distance = _compute_squared_distance(queries[q], tiles.coords[curve_id])
            squared_distances[q, length], ids[q, length] = squared_distance, curve_id
            length += np.uint64(
                squared_distance <= limit and (groups[q] < 0 or tiles.groups[curve_id] != groups[q])
            )
        lengths[q] = length
        if lengths[q] >= triggers[q]:
            _tighten_limit(
                q, tiles.allows_approximation, search, squared_distances, ids, lengths, limits
            )
            filter_limits[q] = (np.sqrt(limits[q]) * (1 + 1e-11) + rotation_errors[q]) ** 2
            triggers[q] = lengths[q] + lengths[q] // 2 + 2
        max_length = max(max_length, lengths[q])
    return max_length


@compile_helper
def _tighten_limit(
    q: int,
    is_approximate: bool,
    search: Any,
    squared_distances: FloatArray,
    ids: IntArray,
    lengths: IntArray,
    limits: FloatArray,
) -> None:
    """Lower `limits[q]` to what the candidates of query `q` allow, and drop those beyond it.

    If the distances are approximate, the limit has a margin for their error.
    """
    _, tolerances, _, _, k, radius = search
    limit = _compute_squared_limit(squared_distances[q], lengths[q], k, radius, tolerances[q]) * (
        1 + 3 * _MAX_APPROXIMATION_ERROR * is_approximate
    )
    limits[q] = min(limits[q], limit)
    lengths[q] = _compact_candidates(squared_distances[q], ids[q], lengths[q], limits[q])


@compile_helper
def _pop_nearest_tile(
    tiles: Tiles, box: FloatArray, limit: float, nodes: IntArray, keys: FloatArray, size: int
) -> tuple[int, int]:
    """Return (the next tile within the squared distance `limit` of `box`, or -1; the new `size`).

    `box` holds the queries' minimum, maximum and mean. `nodes[:size]` is the frontier of a
    best-first traversal, with the squared distances to that mean in `keys`. Node i has the children
    2i and 2i + 1.
    """
    tile_count = len(tiles.scales)
    while size > 0:
        nearest = 0
        for i in range(size):
            if keys[i] < keys[nearest]:
                nearest = i
        node = nodes[nearest]
        size -= 1
        nodes[nearest], keys[nearest] = nodes[size], keys[size]
        if (
            _compute_box_distance(box[0], box[1], tiles.box_lower[node], tiles.box_upper[node])
            > limit
        ):
            continue
        if node >= tile_count:
            return node - tile_count, size
        for child in range(2 * node, 2 * node + 2):
            nodes[size] = child
            keys[size] = _compute_box_distance(
                box[2], box[2], tiles.box_lower[child], tiles.box_upper[child]
            )
            size += 1
    return -1, size


@compile_cached
def collect_candidates(
    tiles: Tiles,
    search: Any,
    filter_coords: FloatArray,
    run_starts: IntArray,
    squared_distances: FloatArray,
    ids: IntArray,
    lengths: IntArray,
) -> bool:
    """Fill `squared_distances`, `ids` and `lengths` with a superset of each query's neighbours.

    The queries between consecutive `run_starts` lie in one tile, and traverse the tree together.
    Return False if the rows of `squared_distances` may be too short for the candidates.
    """
    query_count, (tile_count, packed_width, tile_capacity) = (
        len(filter_coords),
        tiles.filter_matrices.shape,
    )
    triggers, active = np.empty(query_count, np.int64), np.empty(query_count, np.int64)
    matches, nodes = np.empty(tile_capacity, np.int64), np.empty(tile_count + 1, np.int64)
    limits, filter_limits, norms, keys = (
        np.empty(query_count),
        np.empty(query_count),
        np.empty((query_count, 2)),
        np.empty(tile_count + 1),
    )
    packed, products = (
        np.empty((query_count, packed_width), np.float32),
        np.empty((query_count, tile_capacity), np.float32),
    )
    box, columns = (
        np.empty((3, tiles.box_lower.shape[1])),
        np.empty((tiles.box_lower.shape[1], query_count)),
    )
    box_distances = np.empty(query_count)
    workspace = (
        squared_distances,
        ids,
        lengths,
        triggers,
        limits,
        filter_limits,
        active,
        norms,
        products,
        matches,
    )
    for q in range(query_count):
        lengths[q], triggers[q], limits[q], filter_limits[q] = 0, search[4], np.inf, np.inf
    for run in range(len(run_starts) - 1):
        start, stop = run_starts[run], run_starts[run + 1]
        _fill_bounding_box(filter_coords[start:stop], box, columns)
        nodes[0], keys[0], size = 1, 0.0, np.int64(1)
        while True:
            max_limit = _find_min_max(filter_limits[start:], stop - start)[1]
            tile, size = _pop_nearest_tile(tiles, box, max_limit, nodes, keys, size)  # type: ignore[assignment, arg-type]
            if tile < 0:
                break
            active_count = _select_active_queries(
                tile, tiles, filter_coords, start, stop, workspace, (columns, box_distances, packed)
            )
            if active_count:
                np.dot(packed[:active_count], tiles.filter_matrices[tile], products[:active_count])
                max_length = _visit_tile(tile, tiles, search, workspace, active_count)
                if min(max_length + tile_capacity, len(tiles.coords)) > squared_distances.shape[1]:
                    return False
        for q in range(start, stop if tiles.allows_approximation else start):
            _tighten_limit(
                q, tiles.allows_approximation, search, squared_distances, ids, lengths, limits
            )
            for entry in range(lengths[q]):
                squared_distances[q, entry] = _compute_squared_distance(
                    search[0][q], tiles.coords[ids[q, entry]]
                )
    return True


@compile_helper
def _fill_bounding_box(points: FloatArray, box: FloatArray, columns: FloatArray) -> None:
    """Write the minimum, maximum and mean of `points` to `box`, and their transpose to `columns`.

    Only the leading `box.shape[1]` axes are used.
    """
    for axis in range(box.shape[1]):
        low, high, total = np.inf, -np.inf, 0.0
        for q in range(len(points)):
            value = columns[axis, q] = points[q, axis]
            low, high, total = min(low, value), max(high, value), total + value
        box[0, axis], box[1, axis], box[2, axis] = low, high, total / len(points)


@compile_helper
def _select_active_queries(
    tile: int,
    tiles: Tiles,
    filter_coords: FloatArray,
    start: int,
    stop: int,
    workspace: Any,
    scratch: Any,
) -> int:
    """Mark as active and pack the queries `start:stop` that are within their limit of `tile`.

    Return their number. `scratch` holds the transposed queries, a buffer for their squared
    distances to the tile's box, and the packed queries.
    """
    filter_limits, active, norms = workspace[5], workspace[6], workspace[7]
    columns, box_distances, packed = scratch
    node = tile + len(tiles.scales)
    for q in range(stop - start):
        box_distances[q] = 0.0
    for axis in range(len(columns)):
        low, high, values = tiles.box_lower[node, axis], tiles.box_upper[node, axis], columns[axis]
        for q in range(stop - start):
            box_distances[q] += (values[q] - min(max(values[q], low), high)) ** 2
    count = np.uint64(0)
    for q in range(stop - start):
        active[count] = start + q
        count += np.uint64(box_distances[q] <= filter_limits[np.uint64(start + q)])
    for a in range(count):
        point = filter_coords[active[a]]
        norms[a, 0], norms[a, 1] = _pack_query(
            point, tiles.centers[tile], tiles.scales[tile], packed[a]
        )
    return np.int64(count)  # type: ignore[return-value]


@compile_helper
def _sort_candidates(
    squared_distances: FloatArray,
    ids: IntArray,
    bucket_starts: IntArray,
    out: FloatArray,
    out_ids: IntArray,
) -> None:
    """Write `squared_distances` in ascending order to `out`, and their `ids` to `out_ids`.

    A bucket sort with one bucket per value is finished by Shell sort, typically in linear time.
    `bucket_starts` is scratch space.
    """
    count = len(squared_distances)
    low, high = _find_min_max(squared_distances, count)
    scale = (count - 1) / (high - low) if high - low > 1e-300 else 0.0
    for bucket in range(count + 1):
        bucket_starts[bucket] = 0
    for i in range(count):
        bucket_starts[np.uint64(np.int64((squared_distances[i] - low) * scale) + 1)] += 1
    max_bucket_size = total = 0
    for bucket in range(count + 1):
        max_bucket_size = max(max_bucket_size, bucket_starts[bucket])
        total += bucket_starts[bucket]
        bucket_starts[bucket] = total
    for i in range(count):
        bucket_index = np.uint64(np.int64((squared_distances[i] - low) * scale))
        destination = np.uint64(bucket_starts[bucket_index])
        out[destination], out_ids[destination] = squared_distances[i], ids[i]
        bucket_starts[bucket_index] += 1
    gap = max_bucket_size // 16 + 1
    while gap > 0:
        for i in range(gap, count):
            squared_distance, curve_id, hole = out[np.uint64(i)], out_ids[np.uint64(i)], i
            while hole >= gap and out[np.uint64(hole - gap)] > squared_distance:
                source, target = np.uint64(hole - gap), np.uint64(hole)
                out[target], out_ids[target] = out[source], out_ids[source]
                hole -= gap
            out[np.uint64(hole)], out_ids[np.uint64(hole)] = squared_distance, curve_id
        gap = (gap * 2 // 5) | 1 if gap > 1 else 0


@compile_cached
def build_sorted_lists(
    squared_distances: FloatArray,
    ids: IntArray,
    lengths: IntArray,
    unique_index_of_id: IntArray,
    tolerances: FloatArray,
    k: int,
    radius: float,
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the neighbour lists (indptr, unique-curve indices, distances) of the candidates.

    Each list has the `k` nearest, those within `radius`, and their ties, in ascending order. Tied
    distances are made equal, so that later steps can compare them exactly. Infinite ones are
    dropped. `squared_distances`, `ids` and `lengths` are overwritten.
    """
    total = 0
    for q in range(len(lengths)):
        lengths[q] = _compact_candidates(squared_distances[q], ids[q], lengths[q], 1e308)
        limit = _compute_squared_limit(squared_distances[q], lengths[q], k, radius, tolerances[q])
        lengths[q] = _compact_candidates(squared_distances[q], ids[q], lengths[q], limit)
        total += lengths[q]
    indptr, bucket_starts = (
        np.empty(len(lengths) + 1, np.int64),
        np.empty(squared_distances.shape[1] + 2, np.int64),
    )
    indices, distances = np.empty(total, np.int32), np.empty(total)
    indptr[0] = 0
    for q in range(len(lengths)):
        query_distances, query_indices = distances[indptr[q] :], indices[indptr[q] :]
        if lengths[q]:
            _sort_candidates(
                squared_distances[q, : lengths[q]],
                ids[q],
                bucket_starts,
                query_distances,
                query_indices,
            )
        for entry in range(lengths[q]):
            query_distances[entry], query_indices[entry] = (
                np.sqrt(query_distances[entry]),
                unique_index_of_id[np.uint64(query_indices[entry])],
            )
        indptr[q + 1] = indptr[q] + _equalize_ties(
            query_distances[: lengths[q]], tolerances[q], k, radius
        )
    return indptr, indices[: indptr[-1]], distances[: indptr[-1]]


@compile_helper
def _equalize_ties(distances: FloatArray, tolerance: float, k: int, radius: float) -> int:
    """Make ties among the sorted `distances` equal, and return the length of the neighbour list.

    The list ends at the first tie group that is infinite, or beyond both `k` and `radius`.
    """
    group_distance = 0.0
    for entry in range(len(distances)):
        if distances[entry] > group_distance * (1 + RELATIVE_TIE_TOLERANCE) + tolerance:
            group_distance = distances[entry]
            if group_distance == np.inf or (
                entry >= k and group_distance > radius * (1 + RELATIVE_TIE_TOLERANCE) + tolerance
            ):
                return entry
        distances[entry] = group_distance
    return len(distances)


# A small sample needs only the two loops below, which compile ten times faster than those above.
@compile_cached
def fill_euclidean_distances(queries: FloatArray, coords: FloatArray, out: FloatArray) -> None:
    """Write to `out[query, curve]` the Euclidean distances from `queries` to `coords`."""
    for q in range(len(queries)):
        for curve in range(len(coords)):
            total = 0.0
            for axis in range(coords.shape[1]):
                total += (queries[q, axis] - coords[curve, axis]) ** 2
            out[q, curve] = np.sqrt(total)


@compile_cached
def fill_lists_from_rows(
    distance_rows: FloatArray,
    order: IntArray,
    tolerances: FloatArray,
    k: int,
    radius: float,
    out: tuple[IntArray, IntArray, FloatArray],
) -> None:
    """Write to `out` the lists that `build_sorted_lists` would return, from full `distance_rows`.

    `order` is the argsort of each row. `out` is (indptr, indices, distances), with `indptr[0]` = 0.
    """
    indptr, indices, distances = out
    for q in range(len(distance_rows)):
        query_distances, query_indices = (
            distances[indptr[q] : indptr[q] + distance_rows.shape[1]],
            indices[indptr[q] :],
        )
        for entry in range(len(query_distances)):
            query_distances[entry], query_indices[entry] = (
                distance_rows[q, np.uint64(order[q, entry])],
                order[q, entry],
            )
        indptr[q + 1] = indptr[q] + _equalize_ties(query_distances, tolerances[q], k, radius)
