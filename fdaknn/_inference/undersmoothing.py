"""A low-bias estimate, on which confidence intervals are centred.

A tuned kNN estimate has a bias about as large as its standard error. This one is a local
quadratic ridge fit, tuned by leave-one-out and then undersmoothed until variance dominates bias.
"""

from dataclasses import replace

import numpy as np

from fdaknn._inference.auxiliary import rebind_response
from fdaknn._models.base.learner import Learner
from fdaknn._models.knn.candidate_grid import (
    build_geometric_counts,
    search_with_early_stopping,
    split_into_stages,
)
from fdaknn._models.knn.cross_validation import NeighborsCV
from fdaknn._models.knn.learner import NeighborsLearner
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray, IntArray, find_first_minimum
from fdaknn._weights.local_fits import LocalFit, LocalLinear, LocalQuadratic
from fdaknn._weights.smoother import Smoother

# Undersmoothing multiplies the variance by the ratio in this range that brings it closest to
# VARIANCE_BUDGET times that of the user's estimate. All three were chosen by simulation, on
# the designs of benchmarks/intervals.py, to cover 93-98% within 1.5 times the width of the
# textbook interval: a lower ratio leaves too much bias, and a higher one only adds width.
VARIANCE_RATIOS = (1.7, 2.8)
VARIANCE_BUDGET = 1.15

# The remaining constants are heuristics.
# Candidate ridge penalties of the local fit.
_RIDGES = np.array([1e-7, 1e-5, 3e-4, 3e-3, 1e-2, 3e-2, 0.15, 1.0])
# Range of the candidate numbers of neighbours, and the ratio between consecutive candidates.
_MIN_K, _MAX_K = 18, 800
_K_RATIO = 1.75
# Largest k in the first stage of the search, and its growth factor in each further stage.
_FIRST_STAGE_MAX_K, _STAGE_GROWTH = 320, 4
# Numbers of neighbours of the local linear fits that select the semi-metric.
_SCREENING_K = (30.0, 120.0)
# Undersmoothing steps at which the variance ratio is measured, to be interpolated.
_UNDERSMOOTHING_STEPS = np.array([0.0, 0.5, 1.0, 1.5, 2.2])
# Undersmoothing does not reduce k below this value.
_MIN_UNDERSMOOTHED_K = 8
# Maximum numbers of rows used for tuning, for the residual pool and for the variance ratios.
# They keep the number of local fits independent of n.
_MAX_TUNING_ROWS, _MAX_RESIDUAL_ROWS, _MAX_VARIANCE_ROWS = 256, 400, 32


def _select_best_validation(validations: list[NeighborsCV]) -> NeighborsCV:
    """Return the validation under which a coarsely tuned local linear fit has the lowest error."""
    if len(validations) == 1:
        return validations[0]
    sizes = np.unique(np.minimum(_SCREENING_K, len(validations[0].problem)))
    local_fit = LocalLinear(sizes, _RIDGES[1::2])
    errors = np.array([validation.compute_errors(local_fit).min() for validation in validations])
    return validations[int(find_first_minimum(errors))]


def _compute_held_out_estimates(
    validation: NeighborsCV, local_fits: list[LocalFit], rows: IntArray
) -> tuple[FloatArray, ...]:
    """Return leave-one-out results at `rows`.

    They are the estimates `[row, column]` of the first of `local_fits`, and the sums of squared
    weights `[row, fit]` of all of them.
    """
    neighbor_index = validation.neighbor_index
    smoothers = [
        Smoother(neighbor_index, validation.weighting, local_fit) for local_fit in local_fits
    ]
    unique_curves = neighbor_index.unique_curves
    slot_means = unique_curves.compute_slot_means(validation.problem.y)

    def process_block(lists: NeighborLists) -> tuple[FloatArray, FloatArray]:
        weight_blocks = [smoother.compute_weights(lists) for smoother in smoothers]
        estimates = weight_blocks[0].apply_to(slot_means)
        squared_sums = [weights.sum_squared_weights(unique_curves) for weights in weight_blocks]
        return estimates, np.column_stack(squared_sums)

    return neighbor_index.collect_blocks(
        process_block, rows, smoothers[0].search_limit, slot_means.shape[1], "unit"
    )


def _undersmooth_fit(local_fit: LocalFit, steps: float) -> LocalFit:
    """Return `local_fit` with k halved, and the ridge divided by four, for each of `steps`."""
    sizes = np.maximum(
        np.round(local_fit.sizes / 2**steps), np.minimum(local_fit.sizes, _MIN_UNDERSMOOTHED_K)
    )
    return replace(local_fit, sizes=sizes, ridges=local_fit.ridges / 4**steps)


def _estimate_typical_variance(
    residuals: FloatArray, squared_weight_sums: FloatArray, problem: Problem
) -> float:
    """Return an estimate's typical variance, from each row's held-out residual and Σw²."""
    noise_variance = np.mean(
        residuals**2 @ problem.response.column_weights / (1 + squared_weight_sums)
    )
    return float(noise_variance * np.mean(np.sqrt(squared_weight_sums)) ** 2)


class UndersmoothedFit:
    """A learner with its smoother replaced by the undersmoothed local quadratic fit.

    `learner` is the resulting model. `noise[i, column]` estimates the error of training row
    `noise_rows[i]`. The semi-metric is the best of `validations`.
    """

    def __init__(self, original: Learner, validations: list[NeighborsCV]) -> None:
        self._original, self._validations = original, validations
        self.noise_rows = original.problem.select_subsample(_MAX_RESIDUAL_ROWS)
        self.learner = original.replace_smoother(self._fit_smoother)

    def _fit_smoother(self, problem: Problem) -> Learner:
        """Return the tuned and undersmoothed learner for `problem`, and set `self.noise`."""
        original, n = self._original, len(problem)
        subsampled = [
            rebind_response(candidate, problem.y, _MAX_TUNING_ROWS)
            for candidate in self._validations
        ]
        validation = _select_best_validation(subsampled)
        sizes = build_geometric_counts(min(_MIN_K, n), min(_MAX_K, n), _K_RATIO)
        stages = split_into_stages(sizes, _FIRST_STAGE_MAX_K, _STAGE_GROWTH)
        quadratic_fit = LocalQuadratic(sizes, _RIDGES)
        scored_fit, errors = search_with_early_stopping(validation, quadratic_fit, stages)
        best_fit = scored_fit.select_candidate(int(find_first_minimum(errors)))
        estimates, squared_weight_sums = _compute_held_out_estimates(
            validation, [best_fit], self.noise_rows
        )
        residuals = problem.y[self.noise_rows] - estimates
        # A held-out residual has 1 + Σw² times the noise variance: the row's plus the estimate's.
        self.noise = residuals / np.sqrt(1 + squared_weight_sums)
        undersmoothed_fits = [_undersmooth_fit(best_fit, steps) for steps in _UNDERSMOOTHING_STEPS]
        variance_rows = original.problem.select_subsample(_MAX_VARIANCE_ROWS)
        variances = _compute_held_out_estimates(validation, undersmoothed_fits, variance_rows)[1]
        log_ratios = np.maximum.accumulate(np.log(variances / variances[:, :1]).mean(axis=0))
        original_weight_sums = np.nan_to_num(original.leverage.sum_of_squares)
        original_variance = _estimate_typical_variance(
            original.problem.y - original.held_out.values, original_weight_sums, problem
        )
        tuned_variance = _estimate_typical_variance(residuals, squared_weight_sums[:, 0], problem)
        target_ratio = np.clip(
            VARIANCE_BUDGET * original_variance / (tuned_variance or 1.0), *VARIANCE_RATIOS
        )
        selected_steps = float(np.interp(np.log(target_ratio), log_ratios, _UNDERSMOOTHING_STEPS))
        return NeighborsLearner(
            rebind_response(validation, problem.y), _undersmooth_fit(best_fit, selected_steps)
        )
