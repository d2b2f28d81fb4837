"""Standard errors of estimates that are linear in the response, robust to uneven noise."""

import numpy as np

from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray

# An estimate that rests on fewer units than the second value gets a share of the pooled variance,
# which reaches 1 at the first. For a factor level of 1 to 10 rows, a 5% test then rejects 3-7%.
_SUPPORT_RANGE = (2.0, 10.0)


def compute_pooled_factors(problem: Problem, influence: FloatArray) -> FloatArray:
    """Return the multiple of the pooled noise variance to add to each sandwich variance.

    `influence` `[estimate, row]` applies to noise of equal variance. An estimate that rests on few
    units, such as that of a rare level, fits them closely, so their residuals understate its error.
    """
    squares = problem.sum_by_unit(influence.T**2)
    totals = squares.sum(axis=0)
    concentrations = np.sum((squares / np.where(totals > 0, totals, 1)) ** 2, axis=0)
    shares = np.interp(concentrations, 1 / np.array(_SUPPORT_RANGE[::-1]), (0, 1))
    return np.asarray(shares * totals)


def compute_sandwich_errors(
    problem: Problem, influence: FloatArray, noise: FloatArray
) -> FloatArray:
    """Return the standard errors `[estimate, column]` of `influence @ Y`, for residuals `noise`."""
    sums = (problem.sum_by_unit(row[:, None] * noise) for row in influence)
    variances = np.array([np.sum(unit_sums**2, axis=0) for unit_sums in sums])
    factors = compute_pooled_factors(problem, influence / np.sqrt(problem.response.row_weights))
    variances += np.outer(factors, problem.response.average_rows(noise**2))
    return np.asarray(np.sqrt(variances))
