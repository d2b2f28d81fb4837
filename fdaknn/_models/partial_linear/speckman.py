"""Speckman's estimator of linear terms, as in fda.usc: the same smoother for Y and for Z."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fdaknn._models.base.weight_matrix import WeightMatrix
from fdaknn._models.knn.cross_validation import EstimateAssembler, NeighborsCV, NeighborsFold
from fdaknn._models.knn.learner import NeighborsLearner
from fdaknn._models.knn.tuning import NeighborsTuner
from fdaknn._models.partial_linear.constants import PARTIAL_LINEAR
from fdaknn._models.partial_linear.learner import (
    PartialLinearLearner,
    solve_normal_equations,
    subtract_linear_terms,
)
from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._weights.local_fits import LocalFit
from fdaknn._weights.smoother import Smoother
from fdaknn.exceptions import InputError


def check_speckman(problem: Problem, tuner: NeighborsTuner) -> None:
    """Raise InputError unless `tuner` gives one knn smoother for `problem`, with a k above 1."""
    if problem.is_automatic or tuner.degree == "kriging":
        raise InputError("linear='speckman' needs one smoother of degree 0 or 1; omit it.")
    sizes = tuner.weighting.resolve_sizes(len(problem))
    if sizes is not None and not tuner.weighting.has_fixed_bandwidth and sizes[-1] < 2:
        raise InputError(
            "With linear='speckman', k starts at 2, because k=1 interpolates; got k=1."
        )


def fit_speckman(problem: Problem, tuner: NeighborsTuner) -> PartialLinearLearner:
    """Tune the smoother of Speckman's estimator on `problem` with `tuner`, then estimate β."""
    return _build_speckman_learner(replace(tuner, validation_class=SpeckmanCV).fit(problem))


def restore_speckman(
    problem: Problem, tuner: NeighborsTuner, state: Mapping[str, Any]
) -> PartialLinearLearner:
    """Rebuild the smoother from its "knn" `state`, then estimate β, which is not stored."""
    tuner = replace(tuner, validation_class=SpeckmanCV)
    return _build_speckman_learner(tuner.restore_learner(problem, state))


def _build_speckman_learner(learner: NeighborsLearner) -> PartialLinearLearner:
    """Return the model whose β regresses (I - S)Y on (I - S)Z, where S is `learner`'s smoother."""
    problem = learner.problem
    z, weights = problem.z, problem.response.row_weights[:, None]

    def process_block(rows: IntArray, hat_matrix: WeightMatrix) -> tuple[FloatArray, FloatArray]:
        z_residuals = z[rows] - hat_matrix @ z
        return z_residuals, hat_matrix.multiply_transposed(z_residuals * weights[rows])

    z_residuals, back_projected = np.empty_like(z), np.zeros_like(z)
    blocks = learner.map_weight_blocks(problem, process_block, z.shape[1])
    for rows, (block_residuals, block_projection) in blocks:
        z_residuals[rows] = block_residuals
        back_projected += block_projection
    influence = solve_normal_equations(
        z_residuals.T @ (z_residuals * weights), (z_residuals * weights - back_projected).T, len(z)
    )
    inner = learner.with_response(subtract_linear_terms(problem, influence))
    return PartialLinearLearner(problem, inner, influence, z_residuals, lambda: learner.held_out)


class SpeckmanCV(NeighborsCV):
    """Cross-validation in which each candidate has its own β, estimated without the scored row."""

    # At k = 1 the smoother interpolates, so (I - S)Z is 0.
    min_k = 2

    def _estimate_beta(
        self, fit: LocalFit, neighbor_index: NeighborIndex, train_problem: Problem
    ) -> FloatArray:
        """Return β `[candidate, term, column]`, from the regression of (I - S)Y on (I - S)Z."""
        smoother = Smoother(neighbor_index, self.weighting, fit)
        p = train_problem.z.shape[1]
        values = np.hstack([train_problem.z, train_problem.y])
        roots = np.sqrt(train_problem.response.row_weights[:, None])
        slot_means = smoother.build_slot_values(values)

        def compute_products(lists: NeighborLists) -> FloatArray:
            residuals = values[lists.rows, None] - smoother.compute_estimates(lists, slot_means)[0]
            residuals = (residuals * roots[lists.rows, None]).transpose(1, 2, 0)
            return np.asarray(residuals[:, :p] @ residuals.transpose(0, 2, 1))

        blocks = neighbor_index.map_blocks(
            compute_products, neighbor_index.rows, smoother.search_limit, len(fit) * values.shape[1]
        )
        products = np.asarray(sum(block for _, block in blocks))
        return solve_normal_equations(products[..., :p], products[..., p:], len(train_problem))

    def _prepare_columns(
        self, fit: LocalFit, fold: NeighborsFold, neighbor_index: NeighborIndex
    ) -> tuple[FloatArray, EstimateAssembler]:
        test, train_problem, _ = fold
        z = self.problem.z
        p = z.shape[1]
        fold_of_row = np.zeros(len(z), dtype=int)

        def estimate_without(rows: IntArray) -> FloatArray:
            # Remove the rows from the smoother too, or they enter their neighbours' residuals.
            remaining = train_problem.take(np.delete(np.arange(len(train_problem)), rows))
            remaining_index = NeighborIndex(
                neighbor_index.metric, remaining.inputs, None, remaining.response.weights
            )
            return self._estimate_beta(fit, remaining_index, remaining)

        if self.splits is not None or self.is_gcv:
            beta_by_fold = self._estimate_beta(fit, neighbor_index, train_problem)[None]
        elif len(test) < len(train_problem):
            beta_by_fold = estimate_without(test)[None]
        else:
            fold_count = 1 + np.ceil(PARTIAL_LINEAR.speckman_fold_scale * p / train_problem.n_units)
            fold_count = np.clip(fold_count, *PARTIAL_LINEAR.speckman_fold_bounds)
            fold_of_row = train_problem.assign_folds(int(fold_count))
            folds = range(fold_of_row.max() + 1)
            beta_by_fold = np.stack(
                [estimate_without(np.flatnonzero(fold_of_row == number)) for number in folds]
            )

        def assemble_estimates(rows: IntArray, smoothed: FloatArray) -> FloatArray:
            z_residuals = z[rows, None] - smoothed[..., :p]
            betas = beta_by_fold if len(beta_by_fold) == 1 else beta_by_fold[fold_of_row[rows]]
            return np.asarray(smoothed[..., p:] + np.einsum("...p,...pr->...r", z_residuals, betas))

        return np.hstack([train_problem.z, train_problem.y]), assemble_estimates
