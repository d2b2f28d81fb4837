"""Correlation of the residuals within groups, and the effective sample size."""

import numpy as np

from fdaknn._models.base.learner import Learner


def estimate_intraclass_correlation(learner: Learner) -> float:
    """Return the intraclass correlation of the held-out residuals, in [0, 1]; 0 without groups."""
    problem = learner.problem
    if problem.n_units == len(problem):
        return 0.0
    residuals = (problem.y - learner.held_out.values) * np.sqrt(problem.response.column_weights)
    group_sizes = problem.sum_by_unit(np.ones((len(problem), 1)))
    sum_of_squares = np.sum(residuals**2)
    pair_count = np.sum(group_sizes * (group_sizes - 1))
    covariance = (np.sum(problem.sum_by_unit(residuals) ** 2) - sum_of_squares) / pair_count
    return float(np.clip(covariance * len(problem) / (sum_of_squares or 1.0), 0, 1))


def compute_effective_sample_size(learner: Learner) -> int:
    """Return the number of rows divided by the design effect of their groups.

    It is the number of rows for uncorrelated residuals, and falls as the intraclass correlation
    rises: to the number of groups, if those have equal sizes.
    """
    n = len(learner.problem)
    mean_other_members = np.sum(learner.problem.sum_by_unit(np.ones((n, 1))) ** 2) / n - 1
    return int(round(n / (1 + mean_other_members * estimate_intraclass_correlation(learner))))
