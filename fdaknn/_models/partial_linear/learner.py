"""The partial linear learner, which adds linear terms to a smoother of the curves."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fdaknn._curves.predictors import Predictors
from fdaknn._models.base.learner import Estimates, Learner, LinearCoefficients
from fdaknn._models.base.sandwich import compute_sandwich_errors
from fdaknn._models.base.weight_matrix import WeightMatrix
from fdaknn._models.base.wrapper import LearnerWrapper
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray
from fdaknn.exceptions import InputError

# The ridge per row on the standardised linear terms. It is negligible, except that it gives a
# coefficient of 0 to a term that does not vary within a fold.
_JITTER = 1e-12


def solve_normal_equations(products: FloatArray, right_sides: FloatArray, n: int) -> FloatArray:
    """Return the solution of `products @ x = right_sides`, which are cross-products of `n` rows."""
    regularized = products + _JITTER * n * np.eye(products.shape[-1])
    return np.asarray(np.linalg.solve(regularized, right_sides), float)


def subtract_linear_terms(problem: Problem, influence: FloatArray) -> Problem:
    """Return `problem` with the response Y - Zβ and no linear terms, where β is `influence @ Y`."""
    return problem.with_numeric_response(problem.y - problem.z @ (influence @ problem.y))


class PartialLinearLearner(LearnerWrapper):
    """The model Y = Zβ + r(X), where β is `influence @ Y` and `inner` smooths Y - Zβ.

    `influence` is `[term, row]`. `predict_held_out` computes `held_out` on first use.
    """

    def __init__(
        self,
        problem: Problem,
        inner: Learner,
        influence: FloatArray,
        linear_residuals: FloatArray,
        predict_held_out: Callable[[], Estimates],
    ) -> None:
        super().__init__(problem, inner)
        self._influence = influence
        self.linear_residuals = linear_residuals
        self._predict_held_out = predict_held_out
        self._beta = influence @ problem.y

    def predict(self, predictors: Predictors) -> Estimates:
        estimates = self.inner.predict(predictors)
        return estimates._replace(values=estimates.values + predictors.z @ self._beta)

    @cached_property
    def held_out(self) -> Estimates:
        return self._predict_held_out()

    def compute_weights(self, predictors: Predictors) -> WeightMatrix:
        weights = self.inner.compute_weights(predictors)
        z_residuals = predictors.z - weights @ self.problem.z
        return weights + WeightMatrix(((z_residuals, self._influence),))

    @cached_property
    def coefficients(self) -> LinearCoefficients:
        # Held-out residuals correspond to those of HC3, and also include the smoother's bias.
        noise = self.problem.y - self.held_out.values
        standard_errors = compute_sandwich_errors(self.problem, self._influence, noise)
        return LinearCoefficients(self._beta, standard_errors)

    @cached_property
    def fitted(self) -> FloatArray:
        return np.asarray(self.inner.fitted + self.problem.z @ self._beta)

    @cached_property
    def degrees_of_freedom(self) -> float:
        z = self.problem.z
        (z_residuals,) = self.inner.gather_weight_blocks(
            self.problem, lambda rows, weights: (z[rows] - weights @ z,), z.shape[1]
        )
        return self.inner.degrees_of_freedom + float(np.vdot(z_residuals, self._influence.T))

    def _with_inner(self, inner: Learner) -> Learner:
        """Return the model with the same β and held-out estimates, and the smoother `inner`."""
        return PartialLinearLearner(
            self.problem, inner, self._influence, self.linear_residuals, self._predict_held_out
        )

    def replace_smoother(self, fit_smoother: Callable[[Problem], Learner]) -> Learner:
        return self._with_inner(self.inner.replace_smoother(fit_smoother))

    def build_pilot(self) -> Learner:
        return self._with_inner(self.inner.build_pilot())

    def compute_log_weighting_count(self, over_all_queries: bool) -> float:
        self.inner.compute_log_weighting_count(over_all_queries)
        raise InputError("The concentration bound does not hold with linear terms; leave them out.")
