"""Replicates that the curves reveal: small sets that are far closer together than to the rest.

A row's gap is the largest ratio of two consecutive distances in its list of neighbours, and the
neighbours before the gap are its candidate replicates. A few rows are tested for gaps in several
embeddings of the curves. Only if that test rejects are the neighbours of all rows searched.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from fdaknn._curves.curves import build_curves
from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._neighbors.row_graph import find_components, find_nearest_rows, is_lattice
from fdaknn._semimetrics.fitted_metric import build_linear_metric
from fdaknn._semimetrics.metric_spec import fit_metric
from fdaknn._semimetrics.training_sample import TrainingSample
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray

# The thresholds were set on 45 real sets of curves, as they are and with simulated scans;
# docs/methods.md describes the test.
# The largest set that a gap can delimit. Twice as many neighbours give the intrinsic dimension.
_MAX_SET_SIZE = 12
# The minimum numbers of sets with several rows, and of sets and single rows together.
_MIN_SET_COUNT, _MIN_UNIT_COUNT = 4, 8
# The number of tested rows, and the level of each test.
_TESTED_ROW_COUNT, _SIGNIFICANCE_LEVEL = 64, 1e-4
# The gaps that are counted, and the fraction of rows by which a count must exceed chance.
_GAP_RATIOS, _MIN_EXCESS_FRACTIONS = np.array([1.5, 2, 4, 16]), np.array([0.3, 0.2, 0.12, 0.12])
# Gaps are counted separately for sets of at least these sizes. Chance gaps mostly follow the first
# neighbour, and in a low intrinsic dimension they would mask the gaps of larger sets.
_MIN_SET_SIZES = np.array([2, 3, 4])
# Once replicates are detected, no larger gap than this is required of a set.
_SUFFICIENT_GAP = 2.0
# Exact copies count only from this fraction of rows. Fewer hardly affect the selection of a model,
# and `find_tied_sets` finds them where the response is continuous.
_MIN_COPY_FRACTION = 0.4
# The gap that suffices if the response jumps there too. The squared difference from the nearest
# row's response, over that from the first row beyond the gap, must then be below the second value.
_MIN_GAP, _MAX_LOSS_RATIO = 1.2, 0.25
# The number of polynomials that span a baseline, and of all basis functions.
_BASELINE_SIZE, _BASIS_SIZE = 3, 32
# Weights of the basis functions after the baseline. The first suppress white noise, and the second
# grow with the frequency, as for a derivative.
_SMOOTH_WEIGHTS, _DERIVATIVE_WEIGHTS = np.ones(12), np.arange(_BASELINE_SIZE, _BASIS_SIZE, 1.0)
# Differences below this fraction of the spread of the coordinates are rounding errors.
_RELATIVE_TOLERANCE = 1e-8


class _Evidence(NamedTuple):
    """The result of a test in one embedding. Results are ordered by their strength.

    `excess_fraction` is the fraction of rows with a gap, beyond chance; 0 if only the response
    shows the gaps. `min_gap` is the gap at which rows are to be linked.
    """

    excess_fraction: float
    median_gap: float
    min_gap: float


def find_isolated_sets(problem: Problem) -> IntArray | None:
    """Return a code for each row that its replicates share, or None if none are detected."""
    terms = problem.build_metric_spec()
    input_indices = [i for i, term in enumerate(terms) if term.definition.data == "curves"]
    if not input_indices or len(problem) < _MIN_UNIT_COUNT + _MIN_SET_COUNT:
        return None
    # The coefficients `[row, basis function]` of each channel of each input.
    coefficients = [
        channel @ _build_basis(channel.shape[1])
        for index in input_indices
        for channel in np.moveaxis(problem.inputs[index].values, 2, 0)
    ]

    def iterate_embeddings(rows: IntArray | slice) -> Iterator[FloatArray]:
        """Yield coordinates of `rows` for L2, without baseline and scatter, and for the formula."""
        blocks = [block[rows] for block in coefficients]
        yield np.hstack([_standardize_block(block) for block in blocks])
        if max(block.shape[1] for block in blocks) > 2 * _BASELINE_SIZE:
            yield _remove_scatter(blocks, _SMOOTH_WEIGHTS)
            yield _remove_scatter(blocks, _DERIVATIVE_WEIGHTS)
        curve_terms = tuple(terms[index] for index in input_indices)
        if any(term.arguments.get("order") for term in curve_terms) and not any(
            term.definition.fit_parameters for term in curve_terms
        ):
            inputs = [problem.inputs[index].take(rows) for index in input_indices]
            metric = fit_metric(curve_terms, [TrainingSample(curves, None) for curves in inputs])
            yield metric.compute_features(metric.embed_curves(*inputs).coords)

    tested_rows = problem.select_subsample(_TESTED_ROW_COUNT)
    rows = _select_nearby_rows(coefficients, tested_rows)
    k = min(2 * _MAX_SET_SIZE, len(problem) - 1)
    queries = np.searchsorted(rows, tested_rows)
    searches = [_search_exhaustively(coords, queries, k) for coords in iterate_embeddings(rows)]
    results = [
        (evidence, index)
        for index, (neighbors, distances) in enumerate(searches)
        if (evidence := _test_gaps(problem, tested_rows, rows[neighbors], distances))
    ]
    l2_distances = searches[0][1]
    if not results or is_lattice(np.where(_find_copies(l2_distances), 0.0, l2_distances)):
        return None
    evidence, index = max(results)
    coords = next(islice(iterate_embeddings(slice(None)), index, None))
    return _link_sets(problem, coords, evidence.min_gap)


@lru_cache(maxsize=16)
def _build_basis(point_count: int) -> FloatArray:
    """Return orthonormal columns `[point, function]`: low-order polynomials, then cosines."""
    positions = (np.arange(point_count) + 0.5) / point_count
    columns = np.cos(np.pi * np.outer(positions, np.arange(min(point_count, _BASIS_SIZE))))
    columns[:, :_BASELINE_SIZE] = positions[:, None] ** np.arange(min(point_count, _BASELINE_SIZE))
    return np.asarray(np.linalg.qr(columns)[0])


def _standardize_block(block: FloatArray) -> FloatArray:
    """Return `block` with centred columns, scaled to a norm of 1 unless they are constant."""
    centered = block - block.mean(axis=0)
    return np.asarray(centered / (np.linalg.norm(centered) or 1.0))


def _remove_scatter(blocks: list[FloatArray], weights: FloatArray) -> FloatArray:
    """Return coordinates that neither a baseline nor a factor changes, from `weights` by function.

    They are rounded, so that curves of one shape are equal instead of differing at random.
    """
    shapes = []
    for block in blocks:
        shape = block[:, _BASELINE_SIZE:][:, : len(weights)]
        shape = shape * weights[: shape.shape[1]]
        norms = np.sqrt(np.einsum("ij,ij->i", shape, shape))
        shape /= np.where(norms > 0, norms, 1.0)[:, None]
        shapes.append(shape)
    return np.rint(np.hstack(shapes) / _RELATIVE_TOLERANCE)


def _compute_tolerance(coords: FloatArray) -> float:
    """Return the positive distance up to which two rows of `coords` are exact copies."""
    return _RELATIVE_TOLERANCE * float(np.ptp(coords, axis=0).max() or 1.0)


def _rank_candidates(coords: FloatArray, queries: IntArray, k: int) -> IntArray:
    """Return the `k` nearest other rows of each of `queries`, unordered and up to rounding."""
    coords = coords - coords[queries].mean(axis=0)
    scores = (-2 * coords[queries]) @ coords.T
    scores += np.einsum("ij,ij->i", coords, coords)
    scores[np.arange(len(queries)), queries] = np.inf
    return np.argpartition(scores, k - 1, axis=1)[:, :k]


def _select_nearby_rows(coefficients: list[FloatArray], tested_rows: IntArray) -> IntArray:
    """Return the sorted rows among which to search: those near `tested_rows`, or all if few."""
    k, row_count = 2 * _MAX_SET_SIZE, len(coefficients[0])
    if row_count <= 2 * k * len(tested_rows):
        return np.arange(row_count)
    if max(block.shape[1] for block in coefficients) > 2 * _BASELINE_SIZE:
        coords = _remove_scatter(coefficients, _SMOOTH_WEIGHTS)
    else:
        coords = np.hstack([_standardize_block(block) for block in coefficients])
    return np.union1d(tested_rows, _rank_candidates(coords, tested_rows, k))


def _search_exhaustively(
    coords: FloatArray, queries: IntArray, k: int
) -> tuple[IntArray, FloatArray]:
    """Return the `k` nearest other rows `[query, rank]` of a few `queries`, and their distances.

    For so few queries, this is several times as fast as building a `NeighborIndex`.
    """
    neighbors = _rank_candidates(coords, queries, k)
    differences = coords.take(neighbors, axis=0)
    differences -= coords[queries, None]
    distances = np.sqrt(np.einsum("ijk,ijk->ij", differences, differences))
    neighbors = np.take_along_axis(neighbors, np.argsort(distances), axis=1)
    return neighbors, np.maximum(np.sort(distances), _compute_tolerance(coords[queries]))


def _compute_max_set_sizes(problem: Problem, rows: IntArray) -> IntArray:
    """Return the size of the largest set to which each of `rows` may belong.

    A set that held most of a class would be that class, which could then never be predicted.
    """
    max_sizes = np.full(len(rows), min(2 * _MAX_SET_SIZE, len(problem) // _MIN_SET_COUNT))
    if (strata := problem.response.strata) is None:
        return max_sizes
    return np.asarray(np.minimum(max_sizes, np.bincount(strata)[strata[rows]] // 2))


def _find_gaps(distances: FloatArray, max_set_sizes: IntArray) -> tuple[FloatArray, IntArray]:
    """Return each row's gap, or 1 for an oversized set, and the number of neighbours before it."""
    ratios = (distances[:, 1:] / distances[:, :-1])[:, : _MAX_SET_SIZE - 1]
    counts = ratios.argmax(axis=1) + 1
    return np.where(counts < max_set_sizes, ratios.max(axis=1), 1.0), counts


def _find_copies(distances: FloatArray) -> BoolArray:
    """Return the mask of the `distances[row, rank]` that are negligible beside the last rank's."""
    return np.asarray(distances <= _RELATIVE_TOLERANCE**0.5 * distances[:, -1:])


def _test_gaps(
    problem: Problem, rows: IntArray, neighbors: IntArray, distances: FloatArray
) -> _Evidence | None:
    """Return the evidence that `rows` have replicates, or None if it is not significant."""
    gaps, counts = _find_gaps(distances, _compute_max_set_sizes(problem, rows))
    is_copy = _find_copies(distances)[:, 0]
    if is_copy.mean() < _MIN_COPY_FRACTION:
        gaps[is_copy] = 1.0
    is_counted = (gaps >= _GAP_RATIOS[:, None]) & (counts + 1 >= _MIN_SET_SIZES[:, None, None])
    observed = is_counted.mean(axis=2)
    # In a small sample, several tested rows may be in one set, and so be a single trial.
    trial_counts = np.minimum(len(rows), len(problem) // _MIN_SET_SIZES[:, None])
    chance = _compute_gap_probabilities(distances)
    p_values = bdtrc(np.floor(observed * trial_counts) - 1, trial_counts, chance)
    excess = observed - chance
    excess[(p_values >= _SIGNIFICANCE_LEVEL) | (excess < _MIN_EXCESS_FRACTIONS)] = 0.0
    if excess.any():
        min_gap = min(_GAP_RATIOS[excess.max(axis=0).argmax()], _SUFFICIENT_GAP)
    elif _has_response_jump(problem, rows, neighbors, distances, counts * (gaps >= _MIN_GAP)):
        min_gap = _MIN_GAP
    else:
        return None
    return _Evidence(excess.max(), np.median(gaps), min_gap)


def _compute_gap_probabilities(distances: FloatArray) -> FloatArray:
    """Return the probabilities `[minimum set size, ratio]` of a gap among independent curves.

    In intrinsic dimension D, the ratio of the distances of ranks j + 1 and j exceeds r with
    probability r^(-jD), independently for each j. D is estimated from the later half of the ranks.
    """
    k = distances.shape[1]
    log_ratio = np.log(distances[:, -1] / distances[:, k // 2 - 1]).mean()
    dimension = np.sum(1 / np.arange(k // 2, k)) / max(log_ratio, _RELATIVE_TOLERANCE)
    exponents = dimension * np.arange(1, _MAX_SET_SIZE)
    # Row j is the probability of no gap after rank j + 1 or any later one.
    no_gap_probabilities = np.cumprod(1 - _GAP_RATIOS ** -exponents[::-1, None], axis=0)[::-1]
    return np.asarray(1 - no_gap_probabilities[_MIN_SET_SIZES - 2])


def _has_response_jump(
    problem: Problem, rows: IntArray, neighbors: IntArray, distances: FloatArray, counts: IntArray
) -> bool:
    """Return whether the response changes across the gaps of `rows` more than a smooth one could.

    `counts` is the number of neighbours before each row's gap, or 0 if it has none.
    """
    if np.mean(counts > 0) < _MIN_EXCESS_FRACTIONS[0]:
        return False
    # For each row with a gap, its nearest neighbour and the first beyond the gap.
    indices = np.flatnonzero(counts)[:, None]
    ranks = counts[indices] * np.arange(2)
    first, second = rows[indices], neighbors[indices, ranks]
    if (strata := problem.response.strata) is not None:
        losses = 1.0 * (strata[first] != strata[second])
    else:
        losses = (problem.y[first] - problem.y[second]) ** 2 @ problem.response.column_weights
    inner_loss, outer_loss = losses.sum(axis=0)
    inner_square, outer_square = np.sum(distances[indices, ranks] ** 2, axis=0)
    if inner_loss >= min(_MAX_LOSS_RATIO, inner_square / outer_square / 2) * outer_loss:
        return False
    trials_per_row = min(1, len(problem) / 2 / len(rows))
    rise_count, fall_count = (
        int(trials_per_row * np.sum(sign * np.diff(losses) > 0)) for sign in (1, -1)
    )
    return bool(bdtrc(rise_count - 1, rise_count + fall_count, 0.5) < _SIGNIFICANCE_LEVEL)


def _link_sets(problem: Problem, coords: FloatArray, min_gap: float) -> IntArray | None:
    """Return the code of each row's set, or None if there are too few sets.

    Rows are linked if each precedes the other's gap, which must reach `min_gap`. Where specimens
    are dense there is no gap, so links no longer than the typical one are then added.
    """
    curves, rows = build_curves(coords, None, "coordinates"), np.arange(len(problem))
    neighbor_index = NeighborIndex(build_linear_metric(curves, np.ones(coords.shape[1])), [curves])
    neighbors, distances = find_nearest_rows(neighbor_index, rows, min(_MAX_SET_SIZE, rows[-1]))
    distances = np.maximum(distances, _compute_tolerance(coords))
    max_sizes = _compute_max_set_sizes(problem, rows)
    gaps, counts = _find_gaps(distances, max_sizes)
    radii = np.where(gaps >= min_gap, distances[rows, counts - 1], 0.0)
    is_mutual = distances <= np.minimum(radii[:, None], radii[neighbors]) * (
        1 + _RELATIVE_TOLERANCE
    )
    if not is_mutual.any():
        return None
    is_short = distances <= _MIN_GAP * np.median(radii[is_mutual.any(axis=1)])
    codes = rows
    for is_linked in (is_mutual, is_mutual | is_short):
        components = find_components(neighbors, is_linked)
        is_oversized = np.bincount(components, np.bincount(components)[components] > max_sizes) > 0
        codes = np.where(is_oversized[components], codes, codes.max() + 1 + components)
    _, codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    has_enough_sets = np.sum(sizes > 1) >= _MIN_SET_COUNT and len(sizes) >= _MIN_UNIT_COUNT
    return codes if has_enough_sets else None
