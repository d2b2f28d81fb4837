"""Deduplication of identical training curves into unique curves with counts."""

from functools import cached_property

import numpy as np
from scipy import sparse

from fdaknn._semimetrics.fitted_metric import ensure_writable_contiguous
from fdaknn._utils.arrays import EPS, AnyArray, FloatArray, IntArray
from fdaknn._utils.compilation import compile_cached


@compile_cached
def _hash_rows(words: AnyArray, hashes: AnyArray) -> None:
    """Add a 64-bit hash of each row of `words` to `hashes`."""
    for row in range(len(words)):
        total = hashes[row]
        for column in range(words.shape[1]):
            word = (words[row, column] + np.uint64(column + 1)) * np.uint64(0x9E3779B97F4A7C15)
            word = (word ^ (word >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            total += word ^ (word >> np.uint64(29))
        hashes[row] = total


def find_first_equal_rows(values: FloatArray, groups: IntArray | None = None) -> IntArray:
    """Return, for each row of `values`, the index of the first row of its group that equals it.

    Rows are matched by hash. A row whose hash collides with a different earlier row maps to itself.
    """
    rows = np.arange(len(values))
    hashes = np.zeros(len(values), np.uint64) if groups is None else groups.astype(np.uint64)
    _hash_rows(ensure_writable_contiguous(values).view(np.uint64), hashes)
    if np.diff(np.sort(hashes)).all():
        return rows
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    first_rows: IntArray = first[inverse]
    duplicates = np.flatnonzero(first_rows != rows)
    collided = duplicates[(values[duplicates] != values[first_rows[duplicates]]).any(axis=1)]
    first_rows[collided] = collided
    return first_rows


class UniqueCurves:
    """The sets of training rows, called slots, to which a neighbour list can refer.

    The first `len(self)` slots are the unique curves: rows with equal `coords` and group. Then each
    row with duplicates has a remainder slot, for the other rows of its unique curve, which is used
    when that row is left out. Lists thus stay short however many curves are identical.

    Attributes
    ----------
    first_rows
        The first training row of each unique curve.
    unique_index_of_row, unique_index_of_slot
        The unique curve of each training row, and of each slot.
    remainder_slot_of_row
        The remainder slot of each training row, or -1 if it has no duplicates.
    case_weights
        The weight of each training row, or None.
    counts
        The number of rows in each slot, which count towards k.
    total_weights
        The sum of the case weights in each slot; `counts` if there are none.
    """

    def __init__(
        self, coords: FloatArray, groups: IntArray | None, case_weights: FloatArray | None
    ) -> None:
        first_rows = find_first_equal_rows(coords, groups)
        is_first = first_rows == np.arange(len(coords))
        self.first_rows = np.flatnonzero(is_first)
        self.unique_index_of_row = (np.cumsum(is_first) - 1)[first_rows]
        sizes = np.bincount(self.unique_index_of_row)
        self._duplicated_rows = np.flatnonzero(sizes[self.unique_index_of_row] > 1)
        remainder_slots = len(sizes) + np.arange(len(self._duplicated_rows))
        self.remainder_slot_of_row = np.full(len(coords), -1)
        self.remainder_slot_of_row[self._duplicated_rows] = remainder_slots
        self.unique_index_of_slot = np.concatenate(
            [np.arange(len(sizes)), self.unique_index_of_row[self._duplicated_rows]]
        )
        self.case_weights = case_weights
        self._row_weights = np.ones(len(coords)) if case_weights is None else case_weights
        self.counts = self._sum_by_slot(np.ones(len(coords)))
        self.total_weights = (
            self.counts if case_weights is None else self._sum_by_slot(case_weights)
        )

    def __len__(self) -> int:
        return len(self.first_rows)

    def _sum_by_slot(self, row_values: FloatArray) -> FloatArray:
        """Return the sum in each slot of `row_values`, which are positive."""
        sums = np.bincount(self.unique_index_of_row, row_values)[self.unique_index_of_slot]
        # Keep a remainder positive under rounding, even if the omitted row dominates the sum.
        totals = sums[len(self) :]
        sums[len(self) :] = np.maximum(totals - row_values[self._duplicated_rows], EPS * totals)
        return np.asarray(sums)

    @cached_property
    def row_proportions(self) -> sparse.csr_array:
        """The matrix `[unique curve, row]` of each row's proportion of its curve's total weight."""
        starts = np.append(0, np.cumsum(self.counts[: len(self)])).astype(int)
        rows = np.argsort(self.unique_index_of_row, kind="stable")
        proportions = (self._row_weights / self.total_weights[self.unique_index_of_row])[rows]
        return sparse.csr_array((proportions, rows, starts), shape=(len(self), len(rows)))

    @cached_property
    def squared_proportion_sums(self) -> FloatArray:
        """Each slot's sum of squared row proportions; 1 / `counts` without case weights."""
        return np.asarray(self._sum_by_slot(self._row_weights**2) / self.total_weights**2)

    def compute_proportions(self, rows: IntArray) -> FloatArray:
        """Return, for each of `rows`, its proportion of its unique curve's total weight."""
        return np.asarray(
            self._row_weights[rows] / self.total_weights[self.unique_index_of_row[rows]]
        )

    def compute_slot_means(self, values: FloatArray) -> FloatArray:
        """Return the weighted means `[slot, column]` of `values[row, column]`."""
        duplicated_rows = self._duplicated_rows
        if not duplicated_rows.size:
            return ensure_writable_contiguous(values)
        means = self.row_proportions @ values
        curve_means = means[self.unique_index_of_row[duplicated_rows]]
        odds = (self._row_weights[duplicated_rows] / self.total_weights[len(self) :])[:, None]
        remainder_means = curve_means + odds * (curve_means - values[duplicated_rows])
        return np.vstack([means, remainder_means])
