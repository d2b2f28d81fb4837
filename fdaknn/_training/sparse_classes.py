"""A response with many classes, of which each neighbourhood has few. Probabilities are sparse."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._neighbors.unique_curves import UniqueCurves
from fdaknn._training.responses import PROBABILITY_TIE_TOLERANCE, ClassResponse
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._weights.weight_block import WeightBlock

# A row for each query, slot or unit, and a column for each class.
type SparseClassMatrix = sparse.csr_array


def _list_entry_rows(matrix: SparseClassMatrix) -> IntArray:
    """Return the row index of each stored entry of `matrix`."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _reduce_rows(
    reduction: np.ufunc, matrix: SparseClassMatrix, by_entry: FloatArray
) -> FloatArray:
    """Apply `reduction` within each row to `by_entry`, which aligns with `matrix.data`."""
    return np.asarray(reduction.reduceat(by_entry, matrix.indptr[:-1]))


class SparseClassResponse(ClassResponse):
    """A class response whose dense indicators are built only for the models that need them."""

    def count_by_unit(self, unit_of_row: IntArray | None = None) -> SparseClassMatrix:
        """Return the row counts `[unit, class]`. By default each row is a unit."""
        unit_of_row = np.arange(len(self.codes)) if unit_of_row is None else unit_of_row
        shape = unit_of_row.max() + 1, len(self.column_weights)
        return sparse.csr_array((np.ones(len(unit_of_row)), (unit_of_row, self.codes)), shape=shape)

    def compute_slot_proportions(self, unique_curves: UniqueCurves) -> SparseClassMatrix:
        """Return the class proportions `[slot, class]`: the slot means of the indicators."""
        indicators = self.count_by_unit()
        duplicate_rows = np.flatnonzero(unique_curves.remainder_slot_of_row >= 0)
        weighted = sparse.diags_array(self.row_weights) @ indicators
        by_curve = (unique_curves.row_proportions != 0) @ weighted
        duplicated_curves = unique_curves.unique_index_of_row[duplicate_rows]
        remainders = by_curve[duplicated_curves] - weighted[duplicate_rows]
        by_slot = sparse.vstack([by_curve, remainders], format="csr")
        return sparse.diags_array(1 / unique_curves.total_weights) @ by_slot

    def compute_probabilities(
        self, weights: WeightBlock, slot_proportions: SparseClassMatrix
    ) -> SparseClassMatrix:
        """Return the probabilities `[query, class]` from non-negative `weights` on the slots."""
        lists = weights.lists
        entries = weights.values[0], lists.slots, lists.indptr
        slot_weights = sparse.csr_array(entries, shape=(len(lists), slot_proportions.shape[0]))
        probabilities = slot_weights @ slot_proportions
        if self._class_factors is not None:
            probabilities.data *= self._class_factors[probabilities.indices]
            row_sums = _reduce_rows(np.add, probabilities, probabilities.data)
            probabilities.data /= row_sums[_list_entry_rows(probabilities)]
        return probabilities

    def predict_sparse_classes(
        self,
        probabilities: SparseClassMatrix,
        lists: NeighborLists,
        slot_proportions: SparseClassMatrix,
        excluded_counts: SparseClassMatrix | None = None,
    ) -> IntArray:
        """Return the most probable class for each row of `probabilities`; see `predict_classes`.

        `probabilities` stacks the queries of `lists` once for each candidate. `excluded_counts`
        `[query, class]` are subtracted from the class counts that break ties.
        """
        rows, class_count = _list_entry_rows(probabilities), probabilities.shape[1]
        row_maxima = _reduce_rows(np.maximum, probabilities, probabilities.data)
        is_top = probabilities.data >= row_maxima[rows] - PROBABILITY_TIE_TOLERANCE
        rows = rows[is_top]
        labels = probabilities.indices[is_top].astype(np.int64)
        if len(rows) == probabilities.shape[0]:
            return np.asarray(labels)
        queries = rows % len(lists)
        query_of_entry = np.repeat(np.arange(len(lists)), np.diff(lists.indptr))
        is_tied = np.bincount(rows)[rows] > 1
        nearest_distances = np.zeros(len(rows))
        # In the sorted list of a query with a tie, a class's first entry is its nearest curve.
        entries = np.flatnonzero(np.isin(query_of_entry, queries[is_tied]))
        entry_classes = slot_proportions[lists.slots[entries]]
        entries = entries[_list_entry_rows(entry_classes)]
        pairs, first_entries = np.unique(
            query_of_entry[entries] * class_count + entry_classes.indices, return_index=True
        )
        positions = first_entries[np.searchsorted(pairs, (queries * class_count + labels)[is_tied])]
        nearest_distances[is_tied] = lists.distances[entries[positions]]
        class_counts = self.class_counts[labels] - (
            0 if excluded_counts is None else excluded_counts[queries, labels]
        )
        order = np.lexsort((labels, -class_counts, nearest_distances, rows))
        return np.asarray(labels[order[np.diff(rows, prepend=-1) > 0]])

    def compute_sparse_losses(
        self, probabilities: SparseClassMatrix, rows: IntArray, get_classes: Callable[[], IntArray]
    ) -> FloatArray:
        """Return the losses `[row, candidate]` of `rows`; see `compute_losses`.

        `probabilities` stacks the rows once for each candidate.
        """
        codes = np.resize(self.codes[rows], probabilities.shape[0])
        is_true_class = probabilities.indices == np.repeat(codes, np.diff(probabilities.indptr))
        true_entries = probabilities.data * is_true_class
        true_probabilities = (
            _reduce_rows(np.add, probabilities, true_entries).reshape(-1, len(rows)).T
        )

        def compute_brier_scores() -> FloatArray:
            other_entries = probabilities.data * ~is_true_class
            other_squares = _reduce_rows(np.add, probabilities, other_entries**2)
            other_squares = other_squares.reshape(-1, len(rows)).T
            return np.asarray((1 - true_probabilities) ** 2 + other_squares)

        return self._compute_class_losses(
            self.codes[rows], lambda: true_probabilities, compute_brier_scores, get_classes
        )


def compute_sparse_aucs(
    probabilities: SparseClassMatrix, codes: IntArray, weights: FloatArray
) -> Iterator[float]:
    """Yield the one-against-rest area under the ROC curve of each class that occurs in `codes`.

    `weights` are the case weights. The area is NaN if no other class occurs.
    """
    columns = probabilities.tocsc()
    class_totals = np.bincount(codes, weights)
    rest_totals = class_totals.sum() - class_totals[class_totals > 0]
    for code, rest_total in zip(np.flatnonzero(class_totals), rest_totals, strict=True):
        entries = slice(*columns.indptr[code : code + 2])
        rows, values = columns.indices[entries], columns.data[entries]
        # The total weight of the class and of the rest at each distinct probability, from 0 up.
        levels = np.unique(np.append(0.0, values), return_inverse=True)[1][1:]
        positives = np.bincount(levels, weights[rows] * (codes[rows] == code), 1).astype(float)
        negatives = np.bincount(levels, weights[rows], 1) - positives
        positives[0] = class_totals[code] - positives[1:].sum()
        negatives[0] = rest_total - negatives[1:].sum()
        concordant_weight = positives @ (np.cumsum(negatives) - negatives / 2)
        yield concordant_weight / (class_totals[code] * rest_total) if rest_total else np.nan
