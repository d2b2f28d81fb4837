"""Finite-sample bounds on the error, under sub-Gaussian noise and a Lipschitz regression."""

import math

import numpy as np

from fdaknn._curves.predictors import Predictors
from fdaknn._inference.requests import IntervalRequest
from fdaknn._models.base.learner import Learner
from fdaknn._utils.arrays import FloatArray


def compute_concentration_half_widths(
    learner: Learner, predictors: Predictors, request: IntervalRequest
) -> FloatArray:
    """Return the bound σ √(2 Σw² log(2/δ)) + L Σ|w|d at `predictors`, with shape `[row, 1]`.

    σ and L are `request.sigma` and `request.lipschitz`. By the union bound, δ = 1 - level is
    divided among the simultaneous bounds, and among the weightings that tuning could have chosen.
    """
    bound_count = request.coverage.count_simultaneous_bounds(
        len(predictors), learner.problem.y.shape[1]
    )
    log_term = math.log(2 * bound_count / (1 - request.coverage.level))
    log_term += learner.compute_log_weighting_count(request.uniform_in_x)
    block_size = learner.compute_block_size(len(learner.problem) // 16)
    half_widths = []
    for start in range(0, len(predictors), block_size):
        block = predictors.take_predictors(slice(start, start + block_size))
        query_indices, _, distances, weights = learner.list_neighbors(block)
        noise_bound = request.sigma * np.sqrt(2 * np.bincount(query_indices, weights**2) * log_term)
        bias_bound = request.lipschitz * np.bincount(query_indices, np.abs(weights) * distances)
        half_widths.append(noise_bound + bias_bound)
    return np.concatenate(half_widths)[:, None]
