"""Training sets whose class composition does not reveal the classes of their test rows.

A training set lacks its test rows, so it has the fewest of the classes that they have the most of.
A classifier that mainly estimates the class proportions then scores below chance.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fdaknn._semimetrics.training_sample import select_canonical_rows
from fdaknn._training.problem import Problem
from fdaknn._training.splits import Split
from fdaknn._utils.arrays import FloatArray, IntArray

# Class counts are equalised only if each training set keeps this fraction of its rows. A heuristic
# that admits 4 groups left out in turn, and excludes expanding windows.
_MIN_KEPT_FRACTION = 2 / 3


class WeightedSplit(NamedTuple):
    """A split, with a factor for the case weights of each class in training; None means 1."""

    train: IntArray
    test: IntArray
    class_factors: FloatArray | None = None

    def reweight_problem(self, problem: Problem) -> Problem:
        """Return `problem` with its case weights multiplied by `class_factors`."""
        if self.class_factors is None:
            return problem
        response = problem.response
        weights = response.row_weights * self.class_factors[response.strata]
        return replace(problem, response=replace(response, weights=weights / weights.mean()))


def balance_splits(problem: Problem, splits: list[Split]) -> list[WeightedSplit]:
    """Return `splits` with the same class composition in every training set.

    Random training rows are dropped until all sets have equally many groups, and then rows, of each
    class. Each set is then weighted to the class proportions of the original sets taken together.
    Test rows, and the splits of a numeric response, are unchanged.
    """
    response = problem.response
    if (codes := response.strata) is None:
        return [WeightedSplit(*split) for split in splits]
    class_count = len(response.column_weights)

    def sum_class_weights(rows: IntArray) -> FloatArray:
        return np.bincount(codes[rows], response.row_weights[rows], class_count)

    pooled_totals = np.sum([sum_class_weights(train) for train, _ in splits], axis=0)
    balanced = []
    for train, (_, test) in zip(_equalize_counts(problem, codes, splits), splits, strict=True):
        totals = sum_class_weights(train)
        is_present = totals > 0
        factors = np.ones(class_count)
        factors[is_present] = pooled_totals[is_present] / totals[is_present]
        is_constant = np.allclose(factors[is_present], factors[is_present][0], rtol=1e-12, atol=0)
        balanced.append(WeightedSplit(train, test, None if is_constant else factors))
    return balanced


def _equalize_counts(problem: Problem, codes: IntArray, splits: list[Split]) -> list[IntArray]:
    """Return the training rows of each of `splits`, subsampled to the same class counts.

    Weights alone would not do: they leave a nearest neighbour's class unchanged, and they break
    ties between discrete probabilities in favour of the test rows' classes.
    """
    class_count, row_indices = len(problem.response.column_weights), np.arange(len(problem))
    unit_of_row = row_indices if problem.groups is None else problem.groups
    canonical_rows, rng = (
        select_canonical_rows(problem.sort_keys),
        np.random.default_rng(problem.seed),
    )
    train_sets = [
        rng.permutation(canonical_rows[np.isin(canonical_rows, rows)]) for rows, _ in splits
    ]
    # A cell is what is dropped at once: first a group's rows of one class, then a single row.
    group_cells = [] if problem.groups is None else [unit_of_row * class_count + codes]
    for cell_of_row in [*group_cells, row_indices]:
        subsamples = _drop_surplus_cells(train_sets, cell_of_row, codes, class_count)
        if all(
            len(rows) >= _MIN_KEPT_FRACTION * len(train) and np.ptp(unit_of_row[rows]) > 0
            for rows, (train, _) in zip(subsamples, splits, strict=True)
        ):
            train_sets = subsamples
    return [np.sort(rows) for rows in train_sets]


def _drop_surplus_cells(
    train_sets: list[IntArray], cell_of_row: IntArray, codes: IntArray, class_count: int
) -> list[IntArray]:
    """Drop the first cells of each of `train_sets`, until all have equally many of each class."""
    # Each cell is represented by its first row.
    first_rows = [
        rows[np.sort(np.unique(cell_of_row[rows], return_index=True)[1])] for rows in train_sets
    ]
    counts = np.array([np.bincount(codes[rows], minlength=class_count) for rows in first_rows])
    subsamples = []
    for train, rows, surplus in zip(
        train_sets, first_rows, counts - counts.min(axis=0), strict=True
    ):
        by_class = rows[np.argsort(codes[rows], kind="stable")]
        ranks = np.arange(len(rows)) - np.searchsorted(codes[by_class], codes[by_class])
        dropped_cells = cell_of_row[by_class[ranks < surplus[codes[by_class]]]]
        subsamples.append(train[~np.isin(cell_of_row[train], dropped_cells)])
    return subsamples
