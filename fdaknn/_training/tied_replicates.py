"""Replicates that the response reveals: nearby curves that have exactly the same response."""

import numpy as np
from scipy.special import bdtrc

from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._neighbors.row_graph import find_components, find_nearest_rows, is_lattice
from fdaknn._neighbors.unique_curves import find_first_equal_rows
from fdaknn._semimetrics.metric_spec import fit_metric
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray, IntArray

# The thresholds in this module are heuristics; docs/methods.md describes the test.
# A response with fewer distinct values than the first, or more rows per value than the second, is
# treated as discrete.
_MIN_DISTINCT_VALUES, _MAX_REPLICATES = 8, 25
# The count of ties must exceed this multiple of its expectation, with a p-value below this level.
_MIN_TIE_RATIO, _SIGNIFICANCE_LEVEL = 3.0, 1e-4
# The maximum number of rows on which the test is run.
_MAX_TESTED_ROWS = 1000
# The number of farther neighbours from which the local rate of chance ties is estimated.
_CONTROL_NEIGHBORS = 4


def find_tied_sets(problem: Problem) -> IntArray | None:
    """Return a code for each row that its replicates share, or None if none are detected."""
    if problem.response.strata is not None:
        return None
    codes = find_first_equal_rows(problem.y + 0.0)  # The sum turns -0.0 into 0.0.
    code_counts = np.bincount(codes)
    distinct_count = np.count_nonzero(code_counts)
    min_distinct_count = max(_MIN_DISTINCT_VALUES, len(codes) / _MAX_REPLICATES)
    if not min_distinct_count <= distinct_count < len(codes) - 2:
        return None
    k = min(int(code_counts.max()), 2 * _MAX_REPLICATES) + _CONTROL_NEIGHBORS
    # Scans of one specimen may be close under L2, or only under the formula's semi-metric.
    formula_spec = problem.build_metric_spec()
    l2_spec = tuple(term.to_l2_term() for term in formula_spec)
    for metric_spec in dict.fromkeys([l2_spec, formula_spec]):
        if any(term.definition.fit_parameters for term in metric_spec):
            continue
        neighbor_index = NeighborIndex(fit_metric(metric_spec, problem.samples), problem.inputs)
        n = len(neighbor_index)
        is_expensive = not neighbor_index.metric.is_euclidean and n > _MAX_TESTED_ROWS
        if is_expensive and metric_spec == formula_spec:
            continue
        tested_rows = problem.select_subsample(_MAX_TESTED_ROWS)
        neighbors, distances = find_nearest_rows(neighbor_index, tested_rows, min(k, n - 1))
        if not _has_excess_ties(problem.y, codes, tested_rows, neighbors) or is_lattice(distances):
            continue
        if len(tested_rows) < n:
            neighbors, distances = find_nearest_rows(
                neighbor_index, neighbor_index.rows, neighbors.shape[1]
            )
        return _link_replicates(codes, neighbors, distances)
    return None


def _has_excess_ties(
    y: FloatArray, codes: IntArray, tested_rows: IntArray, neighbors: IntArray
) -> bool:
    """Return whether `tested_rows` tie with their nearest neighbour far more often than by chance.

    `codes` identifies equal rows of `y`, and `neighbors` is `[tested row, rank]`.
    """
    is_tied = codes[neighbors] == codes[tested_rows, None]
    leading_ties = np.cumprod(is_tied, axis=1).sum(axis=1)
    rank = np.arange(neighbors.shape[1]) - leading_ties[:, None]
    is_control = (rank > 0) & (rank <= _CONTROL_NEIGHBORS)
    # The chance rate is the maximum of three rates: ties between any two rows; ties with farther
    # neighbours; and half the misses by one step of the response's resolution, which rounding
    # could equally have made ties.
    overall_rate = np.mean(np.bincount(codes)[codes] - 1) / (len(codes) - 1)
    control_rate = (np.sum(is_tied & is_control) + 1) / (is_control.sum() + 1)
    resolution = np.diff(np.unique(y[:, 0])).min(initial=np.inf) if y.shape[1] == 1 else 0.0
    untied_ranks = np.minimum(leading_ties, neighbors.shape[1] - 1)
    first_untied = neighbors[np.arange(len(neighbors)), untied_ranks]
    differences = np.abs(y[first_untied] - y[tested_rows]).max(axis=1)
    near_miss_rate = np.mean(differences <= 1.5 * resolution) / 2
    chance_rate = max(overall_rate, control_rate, near_miss_rate)
    tie_count = np.count_nonzero(leading_ties)
    # Both rows of a tied pair are counted, so the counts are halved.
    p_value = bdtrc(tie_count // 2 - 1, len(neighbors) // 2, chance_rate)
    is_significant = p_value < _SIGNIFICANCE_LEVEL
    return bool(is_significant and tie_count > _MIN_TIE_RATIO * chance_rate * len(neighbors))


def _link_replicates(codes: IntArray, neighbors: IntArray, distances: FloatArray) -> IntArray:
    """Return a group code for each row: its connected component in a graph of replicates.

    A row is linked to those of its `neighbors` with an equal response that precede all others,
    and to any other with an equal response within three times the median distance of such links.
    """
    is_tied = codes[neighbors] == codes[:, None]
    is_leading = np.cumprod(is_tied, axis=1) > 0
    is_linked = is_leading | (is_tied & (distances <= 3 * np.median(distances[is_leading])))
    return find_components(neighbors, is_linked)
