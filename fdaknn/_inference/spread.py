"""Estimation of the residuals' local scale, as a function of the curve."""

import numpy as np

from fdaknn._curves.predictors import Predictors
from fdaknn._inference.auxiliary import adapt_predictors, rebind_response
from fdaknn._models.knn.candidate_grid import build_geometric_counts
from fdaknn._models.knn.cross_validation import NeighborsCV
from fdaknn._models.knn.learner import NeighborsLearner
from fdaknn._utils.arrays import FloatArray, find_first_minimum
from fdaknn._weights.local_fits import LocalFit, LocalLinear

# These constants are heuristics.
# Largest candidate number of neighbours.
_MAX_K = 320
# Smallest candidate k, and the ratio between consecutive candidates, for each of the two fits.
_LOCAL_LINEAR_MIN_K, _LOCAL_LINEAR_K_RATIO = 80, 2
_LOCAL_MEAN_MIN_K, _LOCAL_MEAN_K_RATIO = 15, 1.3
# Maximum number of rows on which candidates are scored, which bounds the cost.
_MAX_TUNING_ROWS = 400
# Candidate ridge penalties of the local linear fit.
_RIDGES = np.array([0.03, 0.2, 1.0])
# Lower bound on a curve's spread, as a fraction of the typical spread.
_MIN_SPREAD = 0.3


def compute_column_rms(residuals: FloatArray) -> FloatArray:
    """Return the root mean square of each column of `residuals`; 0 if all its residuals are 0."""
    scales: FloatArray = np.sqrt(np.mean(residuals**2, axis=0))
    return scales


def compute_row_rms(residuals: FloatArray) -> FloatArray:
    """Return the root mean square of each row, after scaling each column to root mean square 1."""
    scales = compute_column_rms(residuals)
    standardized = residuals / np.where(scales > 0, scales, 1)
    row_rms: FloatArray = np.sqrt(np.mean(standardized**2, axis=1))
    return row_rms


class LocalSpread:
    """The relative scale of the residuals at each curve, near 1 on average.

    It averages a local mean and a local linear fit of the square roots of the residuals'
    magnitudes, which are nearly symmetric and have lighter tails. The semi-metric is the one of
    `validations` with the lowest total error. `held_out`, with shape `[row, 1]`, is the training
    rows' leave-one-out spread.
    """

    def __init__(self, validations: list[NeighborsCV], residuals: FloatArray) -> None:
        roots = np.sqrt(compute_row_rms(residuals))
        roots = roots / roots.mean() if roots.any() else np.ones(len(roots))
        max_k = min(len(roots), _MAX_K)
        linear_k = build_geometric_counts(
            min(_LOCAL_LINEAR_MIN_K, max_k), max_k, _LOCAL_LINEAR_K_RATIO
        )
        mean_k = build_geometric_counts(min(_LOCAL_MEAN_MIN_K, max_k), max_k, _LOCAL_MEAN_K_RATIO)
        local_fits = [LocalLinear(linear_k, _RIDGES), LocalFit(mean_k)]
        subsampled = [
            rebind_response(validation, roots[:, None], _MAX_TUNING_ROWS)
            for validation in validations
        ]
        errors = [
            [validation.compute_errors(local_fit) for local_fit in local_fits]
            for validation in subsampled
        ]
        total_errors = np.array([sum(map(np.min, by_fit)) for by_fit in errors])
        best_index = int(find_first_minimum(total_errors))
        self._validation = validations[best_index]
        self._smoothers = [
            NeighborsLearner(
                rebind_response(self._validation, roots[:, None]),
                local_fit.select_candidate(int(find_first_minimum(fit_errors))),
            )
            for local_fit, fit_errors in zip(local_fits, errors[best_index], strict=True)
        ]
        self.held_out = self._combine_roots(
            [smoother.held_out.values for smoother in self._smoothers]
        )

    @staticmethod
    def _combine_roots(roots: list[FloatArray]) -> FloatArray:
        """Return the squared mean of the smoothers' `roots`, at least `_MIN_SPREAD`."""
        factors: FloatArray = np.maximum(np.mean(roots, axis=0), np.sqrt(_MIN_SPREAD)) ** 2
        return factors

    def predict(self, predictors: Predictors) -> FloatArray:
        """Return the spread at `predictors`, with shape `[row, 1]`."""
        predictors = adapt_predictors(self._validation, predictors)
        return self._combine_roots(
            [smoother.predict(predictors).values for smoother in self._smoothers]
        )
