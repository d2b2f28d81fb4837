"""The learner for three or more classes: a multinomial logit with additive terms."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from fdaknn._curves.predictors import Predictors
from fdaknn._models.glm.bases import select_bases
from fdaknn._models.glm.design import PenalizedDesign, QueryDesign
from fdaknn._models.glm.learner import AdditiveLearner
from fdaknn._models.glm.multinomial import ClassContrast, MultinomialFit
from fdaknn._training.splits import SUPERVISED_FOLDS
from fdaknn._utils.arrays import FloatArray

# The margin between a probability and 0 or 1, which keeps its logit finite.
_MIN_PROBABILITY = 1e-15


class MultinomialLearner(AdditiveLearner):
    """One joint fit of all classes. `fits` are the log odds of each against the first."""

    def _fit_outcomes(self) -> Sequence[PenalizedDesign]:
        (outcome,), (smoothness,) = self.outcomes.by_column, self.smoothness
        self._joint_fit = MultinomialFit(outcome, *select_bases(self.fitted_terms, smoothness))
        return [
            ClassContrast(self._joint_fit, class_index, lambda: self._covariance)
            for class_index in range(1, outcome.y.shape[1])
        ]

    @property
    def held_out_fold_count(self) -> int | None:
        is_table = not self.fitted_terms and self.problem.row_counts.max() > 1
        return None if is_table else SUPERVISED_FOLDS

    def _compute_held_out_etas(self) -> FloatArray:
        """Return the log odds without one observation of each row of a table, by one step."""
        fit = self._joint_fit
        scores = np.einsum("rc,rj->rcj", fit.outcome.y - fit.probabilities, fit.x)
        changes = np.einsum("rcj,rj->rc", np.tensordot(scores, self._covariance), fit.x)
        etas = fit.eta - changes
        return np.asarray(etas[:, 1:] - etas[:, :1])

    @cached_property
    def _covariance(self) -> FloatArray:
        """The covariance `[class, column, class, column]` of the coefficients."""
        response, columns = self.problem.response, self.outcomes.present_columns
        return self._joint_fit.compute_covariance(
            lambda: response.recover_averages(self.held_out.values)[:, columns]
        )

    def _compute_model_bounds(
        self, predictors: Predictors, level: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the bounds from the delta method on the logit of each class's probability."""
        columns, covariance = self.outcomes.present_columns, self._covariance
        critical_value = self.compute_critical_value(level)

        def compute_block(queries: QueryDesign) -> FloatArray:
            x = queries.build_matrix(self._joint_fit)
            # The covariance `[row, class, class]` of each row's linear predictors.
            eta_covariance = np.stack(
                [np.einsum("rcj,rj->rc", np.tensordot(x, block, 1), x) for block in covariance], 1
            )
            identity = np.eye(len(columns))
            unspanned = queries.sum_unspanned_variances(self._joint_fit)
            eta_covariance += unspanned[:, None, None] * identity
            estimates = self.outcomes.compute_estimates(self._compute_etas(queries)).values
            probabilities = estimates[:, columns].clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
            others = probabilities[:, None] * (1 - identity)
            gradients = identity - others / others.sum(axis=2, keepdims=True)
            variances = np.sum(gradients @ eta_covariance * gradients, axis=2)
            half_widths = critical_value * np.sqrt(np.maximum(variances, 0))
            bounds = np.stack([estimates, estimates], axis=1)
            for end, sign in enumerate((-1, 1)):
                bounds[:, end, columns] = expit(logit(probabilities) + sign * half_widths)
            return bounds

        lower, upper = np.moveaxis(self.map_queries(predictors, compute_block), 1, 0)
        return lower, upper
