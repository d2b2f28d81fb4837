"""Cross-validation of a sparse class response."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from scipy import sparse

from fdaknn._models.knn.cross_validation import (
    BlockEstimator,
    EstimateAssembler,
    NeighborsCV,
    NeighborsFold,
)
from fdaknn._neighbors.neighbor_index import LeaveOutMode, NeighborIndex
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._training.problem import Problem
from fdaknn._training.sparse_classes import SparseClassMatrix, SparseClassResponse
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._weights.local_fits import LocalFit
from fdaknn._weights.smoother import Smoother


class SparseNeighborsCV(NeighborsCV):
    """Cross-validation of a `SparseClassResponse`.

    A block's estimates are a sparse matrix that stacks its rows once for each candidate.
    """

    supports_sweep = False

    def _prepare_columns(
        self, fit: LocalFit, fold: NeighborsFold, neighbor_index: NeighborIndex
    ) -> tuple[Any, EstimateAssembler]:
        response = _get_sparse_response(fold[1])
        slot_table = response.compute_slot_proportions(neighbor_index.unique_curves)
        return slot_table, lambda rows, smoothed: smoothed

    def _build_block_estimator(
        self,
        smoother: Smoother,
        train_problem: Problem,
        columns: SparseClassMatrix,
        assemble: EstimateAssembler,
        exclusion: LeaveOutMode,
    ) -> tuple[BlockEstimator, int]:
        neighbor_index = smoother.neighbor_index
        candidate_count = len(smoother.local_fit)
        response = _get_sparse_response(train_problem)
        groups = train_problem.groups
        counts_by_unit = response.count_by_unit(groups)

        def estimate_block(
            lists: NeighborLists, rows: IntArray
        ) -> tuple[Any, Callable[[], IntArray], FloatArray]:
            by_candidate = []
            self_weights = np.zeros((len(lists), candidate_count))
            for candidate in range(candidate_count):
                weights = smoother.compute_weights(lists, candidate)
                by_candidate.append(response.compute_probabilities(weights, columns))
                if self.is_gcv:
                    self_weights[:, candidate] = weights.compute_self_weights(
                        rows, neighbor_index.unique_curves
                    )[:, 0]
            probabilities = sparse.vstack(by_candidate, format="csr")

            def get_classes() -> IntArray:
                excluded_counts = None
                if exclusion == "unit":
                    excluded_counts = counts_by_unit[rows if groups is None else groups[rows]]
                classes = response.predict_sparse_classes(
                    probabilities, lists, columns, excluded_counts
                )
                return classes.reshape(candidate_count, -1).T

            return probabilities, get_classes, self_weights

        list_length = neighbor_index.estimate_list_length(smoother.search_limit)
        return estimate_block, candidate_count * list_length // 2

    def _compute_losses(
        self, estimates: SparseClassMatrix, rows: IntArray, get_classes: Callable[[], IntArray]
    ) -> FloatArray:
        response = _get_sparse_response(self.problem)
        return response.compute_sparse_losses(estimates, rows, get_classes)

    def predict_held_out(
        self, fit: LocalFit, candidates: IntArray | int = 0
    ) -> tuple[SparseClassMatrix, IntArray]:
        candidate_of_row = np.full(len(self.problem), candidates)

        def select_estimates(
            rows: IntArray,
            estimates: SparseClassMatrix,
            get_classes: Callable[[], IntArray],
            _: FloatArray,
        ) -> tuple[Any, ...]:
            positions, selected = np.arange(len(rows)), candidate_of_row[rows]
            return estimates[selected * len(rows) + positions], get_classes()[positions, selected]

        return concatenate_sparse_blocks(self._map_blocks(fit, select_estimates))


def concatenate_sparse_blocks(
    blocks: Iterator[tuple[IntArray, tuple[Any, ...]]],
) -> tuple[Any, ...]:
    """Concatenate the outputs of `blocks`, which are `(rows, outputs)`, in the order of the rows.

    The first of each block's outputs is a sparse matrix, and the others are arrays.
    """
    rows, outputs = zip(*blocks, strict=True)
    order = np.argsort(np.concatenate(rows))
    matrices, *dense_outputs = zip(*outputs, strict=True)
    arrays = (np.concatenate(parts)[order] for parts in dense_outputs)
    return sparse.vstack(matrices, format="csr")[order], *arrays


def _get_sparse_response(problem: Problem) -> SparseClassResponse:
    """Return the response of `problem`, typed as a `SparseClassResponse`."""
    return cast(SparseClassResponse, problem.response)
