"""The default estimator of linear terms: double machine learning."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fdaknn._models.base.learner import Learner, LinearCoefficients, compute_mean_loss
from fdaknn._models.base.sandwich import compute_sandwich_errors
from fdaknn._models.base.spec import ModelSpec
from fdaknn._models.partial_linear.constants import PARTIAL_LINEAR
from fdaknn._models.partial_linear.learner import (
    PartialLinearLearner,
    solve_normal_equations,
    subtract_linear_terms,
)
from fdaknn._models.partial_linear.residuals import compute_curve_residuals
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray


class DebiasedEstimate(NamedTuple):
    """The estimate β = `influence @ Y`, by double machine learning.

    `linear_residuals` are the held-out residuals of Z, and `noise` `[row, column]` is A (Y - Zβ).
    `bias` `[term, column]` estimates the remaining bias from the change that undersmoothing made.
    """

    influence: FloatArray
    linear_residuals: FloatArray
    noise: FloatArray
    bias: FloatArray | float

    def compute_coefficients(self, problem: Problem) -> LinearCoefficients:
        """Return β on `problem`, with standard errors that allow for noise and bias."""
        noise_errors = compute_sandwich_errors(problem, self.influence, self.noise)
        return LinearCoefficients(self.influence @ problem.y, np.hypot(noise_errors, self.bias))


def estimate_debiased(problem: Problem) -> DebiasedEstimate:
    """Estimate β on `problem`, which must have curves and linear terms.

    The held-out residuals of Z are the instruments for A Y = A Z β + noise; see `CurveResiduals`.
    """
    residuals = compute_curve_residuals(problem)
    influence, smoothed_influence = (
        solve_normal_equations(contrasts.T @ problem.z, contrasts.T, len(problem))
        for contrasts in (residuals.contrasts, residuals.smoothed_contrasts)
    )
    noise = residuals.y - residuals.z @ (influence @ problem.y)
    bias = PARTIAL_LINEAR.remaining_bias_ratio * (smoothed_influence - influence) @ problem.y
    return DebiasedEstimate(influence, residuals.instruments, noise, bias)


class DebiasedLearner(PartialLinearLearner):
    """A partial linear model whose β is `estimate`. `spec` refits the model in each fold."""

    is_held_out_nested = True

    def __init__(
        self, problem: Problem, spec: ModelSpec, inner: Learner, estimate: DebiasedEstimate
    ) -> None:
        # Every response affects β and the tuning behind it, so only nested folds are out of sample.
        super().__init__(problem, inner, *estimate[:2], lambda: spec.predict_nested(problem))
        self._spec, self._estimate = spec, estimate

    @cached_property
    def coefficients(self) -> LinearCoefficients:
        return self._estimate.compute_coefficients(self.problem)

    @cached_property
    def cv_error(self) -> float:
        problem, cv = self.problem, self._spec.cv
        if cv == "gcv":
            return self.inner.cv_error
        if isinstance(cv, str):
            return compute_mean_loss(problem.response, self.held_out)
        estimates = self._spec.predict_splits(problem, problem.build_splits(cv))
        return compute_mean_loss(problem.response, estimates)

    def serialize_state(self) -> dict[str, object]:
        return {
            "family": "debiased_linear",
            **self._estimate._asdict(),
            "learner": self.inner.serialize_state(),
        }


def fit_debiased(problem: Problem, spec: ModelSpec) -> DebiasedLearner:
    """Estimate β, then tune a learner of `spec` on Y - Zβ."""
    estimate = estimate_debiased(problem)
    inner = spec.fit(subtract_linear_terms(problem, estimate.influence))
    return DebiasedLearner(problem, spec, inner, estimate)


def restore_debiased(
    problem: Problem, spec: ModelSpec, state: Mapping[str, Any]
) -> DebiasedLearner:
    """Rebuild a learner of `spec` on `problem` from its "debiased_linear" `state`."""
    estimate = DebiasedEstimate(*(state[name] for name in DebiasedEstimate._fields))
    inner_problem = subtract_linear_terms(problem, estimate.influence)
    inner = spec.restore_learner(inner_problem, state["learner"])
    return DebiasedLearner(problem, spec, inner, estimate)
