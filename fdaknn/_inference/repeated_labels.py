"""Evidence that the rows which share a label, such as a subject's ID, are dependent.

Rows that share a value of a measurement are alike too, but no more so than rows with adjacent
values. So each test compares rows of equal labels with rows of consecutive labels.
"""

from functools import cached_property

import numpy as np
from scipy.special import bdtrc, fdtrc

from fdaknn._models.base.learner import Learner
from fdaknn._neighbors.row_graph import find_nearest_rows
from fdaknn._neighbors.unique_curves import find_first_equal_rows
from fdaknn._utils.arrays import AnyArray, FloatArray, IntArray

# The constants are heuristics, checked on DTI scans, real classes and rounded measurements.
# The level of a test, which is low because every unused column is tested, and of a second test that
# must also reject.
_SIGNIFICANCE_LEVEL, _SUPPORTING_LEVEL = 1e-4, 0.01
# The maximum number of rows whose neighbours are found, and the number of neighbours.
_MAX_TESTED_ROWS, _NEIGHBOR_COUNT = 1000, 3
# Neighbours must have equal labels this many times as often as the next or the previous label, and
# for at least this fraction of the rows.
_MIN_NEIGHBOR_RATIO, _MIN_NEIGHBOR_FRACTION = 4, 0.1
# The minimum correlation between rows with equal labels.
_MIN_CORRELATION = 0.2
# Labels coincide with groups if they divide the rows alike, up to this fraction of the sets.
_MAX_MISMATCH_FRACTION = 0.1


class LabelDependence:
    """Tests of label codes, one for each training row of `learner`.

    Codes are consecutive from 0 in the labels' order. Dependence within a unit is not counted:
    a unit is a group of the learner, or without groups a set of identical curves.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    @cached_property
    def _units(self) -> IntArray:
        """The code of each row's unit, which is less than the number of rows."""
        problem = self._learner.problem
        if problem.groups is not None:
            return problem.groups
        if not any(term.definition.data == "curves" for term in self._learner.metric_spec):
            return np.arange(len(problem))
        return find_first_equal_rows(np.hstack([curves.flat for curves in problem.inputs]))

    def is_dependent(self, codes: IntArray) -> bool:
        """Return whether rows of equal `codes` have correlated residuals, or predict one another.

        They do the latter if they are neighbours, and their responses are correlated.
        """
        return self._is_correlated(self._residual_ranks, codes, _SIGNIFICANCE_LEVEL) or (
            self._is_correlated(self._response_ranks, codes, _SUPPORTING_LEVEL)
            and self._has_matching_neighbors(codes)
        )

    def matches_groups(self, codes: IntArray) -> bool:
        """Return whether the learner has groups, and `codes` divide the rows nearly as they do."""
        if self._learner.problem.groups is None:
            return False
        cell_count = self._number_cells(codes).max() + 1
        set_count = min(codes.max(), self._units.max()) + 1
        return bool(set_count >= (1 - _MAX_MISMATCH_FRACTION) * cell_count)

    def _number_cells(self, codes: IntArray) -> IntArray:
        """Return a consecutive code for each row's combination of `codes` and unit."""
        return np.asarray(np.unique(codes * len(codes) + self._units, return_inverse=True)[1])

    @cached_property
    def _neighbor_pairs(self) -> IntArray:
        """The rows `[2, pair]` of the distinct pairs of near neighbours in different units."""
        problem = self._learner.problem
        if not problem.inputs:
            return np.empty((2, 0), dtype=int)
        rows = problem.select_subsample(_MAX_TESTED_ROWS)
        k = min(_NEIGHBOR_COUNT, len(problem) - 1)
        neighbors = find_nearest_rows(self._learner.neighbor_index, rows, k)[0]
        pairs = np.array([np.repeat(rows, k), neighbors.ravel()])
        pairs = pairs[:, self._units[pairs[0]] != self._units[pairs[1]]]
        return np.unique(np.sort(pairs, axis=0), axis=1)

    def _has_matching_neighbors(self, codes: IntArray) -> bool:
        """Return whether neighbours have equal `codes` far more often than consecutive ones."""
        sizes = np.bincount(codes)
        first, second = codes[self._neighbor_pairs]
        equal_count, adjacent_count = np.sum(first == second), np.sum(abs(first - second) == 1)
        # The numbers of such pairs among all rows.
        equal_total, adjacent_total = sizes @ (sizes - 1) / 2, sizes[1:] @ sizes[:-1]
        chance = equal_total / (equal_total + adjacent_total)
        return bool(
            equal_count >= _MIN_NEIGHBOR_FRACTION * min(len(codes), _MAX_TESTED_ROWS)
            and equal_count * adjacent_total > _MIN_NEIGHBOR_RATIO * adjacent_count * equal_total
            and bdtrc(equal_count - 1, equal_count + adjacent_count, chance) < _SIGNIFICANCE_LEVEL
        )

    @cached_property
    def _response_ranks(self) -> FloatArray:
        """The ranks of the response's sum over its columns, or of the class codes."""
        response = self._learner.problem.response
        if response.strata is not None:
            return _rank_values(response.strata)
        return _rank_values(response.values @ np.sqrt(response.column_weights))

    @cached_property
    def _residual_ranks(self) -> FloatArray | None:
        """The ranks of the held-out residuals' sum over the columns, if every row has numeric ones.

        The residuals of a classifier are too nearly discrete for the F test.
        """
        response = self._learner.problem.response
        if response.strata is not None or self._learner.held_out.row_indices is not None:
            return None
        residuals = response.values - self._learner.held_out.values
        return _rank_values(residuals @ np.sqrt(response.column_weights))

    def _is_correlated(self, values: FloatArray | None, codes: IntArray, level: float) -> bool:
        """Return whether `values` differ less within `codes` than between consecutive codes."""
        cells = self._number_cells(codes)
        codes = codes[np.unique(cells, return_index=True)[1]]
        sizes = np.bincount(codes)
        if values is None or not (within_df := len(codes) - len(sizes)):
            return False
        values = np.bincount(cells, values) / np.bincount(cells)
        means = np.bincount(codes, values) / sizes
        # Ranks have a resolution of 1, whose variance keeps the ratio finite.
        within_variance = np.sum((values - means[codes]) ** 2) / within_df + 1 / 12
        ratio = np.mean(np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])) / within_variance
        correlation = (ratio - 1) / (ratio - 1 + sizes.mean())
        # Successive differences have two thirds of the degrees of freedom of a variance.
        p_value = fdtrc(2 / 3 * (len(sizes) - 1), within_df, ratio)
        return bool(correlation >= _MIN_CORRELATION and p_value < level)


def _rank_values(values: AnyArray) -> FloatArray:
    """Return the rank of each of `values`, averaged over ties."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2
