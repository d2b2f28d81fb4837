"""Out-of-sample errors for rows in time order, by forward validation."""

from dataclasses import dataclass

import numpy as np

from fdaknn._models.base.learner import Estimates
from fdaknn._models.neighbors_spec import FregreKnnSpec
from fdaknn._training.problem import Problem

# The minimum number of units for forward validation. Half of them, which are scored, is about
# twice the number of residuals that a 95% interval needs.
_MIN_UNITS = 80
# The number of batches in which the later half joins the training rows. A heuristic.
_BATCH_COUNT = 16


@dataclass(frozen=True, kw_only=True)
class TimeOrderedKnnSpec(FregreKnnSpec):
    """The spec of `fregre_knn`, with nested errors measured on rows later than the tuning rows."""

    def predict_nested(self, problem: Problem) -> Estimates:
        """Tune on the earlier half of the units, and estimate the later half from preceding rows.

        With few units or with linear terms, use ordinary nested cross-validation.
        """
        if problem.n_units < _MIN_UNITS or problem.z.size:
            return super().predict_nested(problem)
        unit_of_row = np.arange(len(problem)) if problem.groups is None else problem.groups
        later_rows = np.flatnonzero(unit_of_row >= problem.n_units // 2)
        learner = self.fit(problem.take(np.flatnonzero(unit_of_row < problem.n_units // 2)))
        later_rows = later_rows[np.argsort(unit_of_row[later_rows], kind="stable")]
        batches = unit_of_row[later_rows] * 2 * _BATCH_COUNT // problem.n_units
        predictors = problem.take_predictors(later_rows)
        available_counts = np.searchsorted(batches, batches)
        values = learner.predict_sequentially(
            predictors, np.arange(len(later_rows)), problem.y[later_rows], available_counts
        )
        order = np.argsort(later_rows)
        return Estimates(
            values[order], problem.response.predict_classes(values), row_indices=later_rows[order]
        )
