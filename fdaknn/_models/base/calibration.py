"""Calibration of a learner's class scores to probabilities, fitted on its held-out estimates."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import cached_property

import numpy as np
from scipy.special import log_softmax, softmax

from fdaknn._curves.predictors import Predictors
from fdaknn._models.base.learner import Estimates, Learner
from fdaknn._models.base.wrapper import LearnerWrapper
from fdaknn._training.problem import Problem
from fdaknn._training.responses import ClassResponse, TieBreakers
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.formatting import format_value

# The mean and the precision of a weak normal prior on the slope and the power. Heuristics.
_PRIOR_MEAN, _PRIOR_PRECISION = np.array([4.0, 0.0]), np.array([0.05, 0.5])
# Scores are clipped to this range, so that an extreme extrapolation counts little more than a
# unanimous neighbourhood. A heuristic.
_SCORE_RANGE = (-0.5, 1.5)
# The iteration limit of Newton's method, which normally stops on the size of its step.
_MAX_NEWTON_STEPS = 50


class _ClassScoreResponse(ClassResponse):
    """A class response whose estimates are scores: unclipped, unweighted averages of indicators."""

    def finalize_estimates(self, averages: FloatArray, is_signed: bool = True) -> FloatArray:
        return averages

    def recover_averages(self, estimates: FloatArray) -> FloatArray:
        return estimates

    def predict_classes(
        self, estimates: FloatArray, tie_breakers: TieBreakers | None = None
    ) -> IntArray:
        return super().predict_classes(super().finalize_estimates(estimates), tie_breakers)

    def compute_losses(
        self, estimates: FloatArray, rows: IntArray | slice, get_classes: Callable[[], IntArray]
    ) -> FloatArray:
        values = super().finalize_estimates(estimates) if self.criterion == "log" else estimates
        return super().compute_losses(values, rows, get_classes)


def build_score_problem(problem: Problem) -> Problem:
    """Return `problem` with a response whose learners give scores, for `CalibratedLearner`."""
    arguments = {
        field.name: getattr(problem.response, field.name) for field in fields(ClassResponse)
    }
    return replace(problem, response=_ClassScoreResponse(**arguments))


class CalibratedLearner(LearnerWrapper):
    """Probabilities proportional to exp(slope × score) × (class proportion) ** power.

    The scores are the `inner` learner's averages of indicators, which can lie outside [0, 1], can
    be exactly 0, and are usually underconfident. The slope and the power are fitted on first use,
    unless `stored_coefficients` gives them.
    """

    def __init__(
        self, problem: Problem, inner: Learner, stored_coefficients: FloatArray | None = None
    ) -> None:
        super().__init__(problem, inner)
        self._class_proportions = problem.response.average_rows(problem.y)
        self._is_present = self._class_proportions > 0
        self._stored_coefficients = stored_coefficients

    def _build_features(self, estimates: Estimates) -> FloatArray:
        """Return the score and the log proportion `[row, class, 2]` of the classes present."""
        scores = self.inner.problem.response.recover_averages(estimates.values).clip(*_SCORE_RANGE)
        features = np.broadcast_arrays(
            scores[:, self._is_present], np.log(self._class_proportions[self._is_present])
        )
        return np.stack(features, axis=2)

    @cached_property
    def _coefficients(self) -> FloatArray:
        """The slope and the power that maximise the held-out posterior, by Newton's method."""
        if self._stored_coefficients is not None:
            return self._stored_coefficients
        problem = self.problem
        features = self._build_features(self.inner.held_out)
        n, weights = problem.n_units, problem.response.weights
        weights = (np.ones(len(problem)) if weights is None else weights) * n / len(problem)
        # Label smoothing: even n error-free rows leave an uncertainty of the order of 1 / n.
        targets = ((n * problem.y + self._class_proportions) / (n + 1))[:, self._is_present]

        def compute_loss(coefficients: FloatArray) -> float:
            log_probabilities = log_softmax(features @ coefficients, axis=1)
            log_likelihood = weights @ np.sum(targets * log_probabilities, axis=1)
            return float(_PRIOR_PRECISION @ (coefficients - _PRIOR_MEAN) ** 2 / 2 - log_likelihood)

        coefficients = _PRIOR_MEAN
        for _ in range(_MAX_NEWTON_STEPS):
            probabilities = softmax(features @ coefficients, axis=1)
            centered = features - np.einsum("rc,rcf->rf", probabilities, features)[:, None]
            prior_gradient = _PRIOR_PRECISION * (coefficients - _PRIOR_MEAN)
            gradient = np.einsum("r,rc,rcf->f", weights, targets, centered) - prior_gradient
            root_weights = np.sqrt(weights[:, None] * probabilities)
            weighted = (centered * root_weights[..., None]).reshape(-1, 2)
            step = np.linalg.solve(weighted.T @ weighted + np.diag(_PRIOR_PRECISION), gradient)
            while np.abs(step).max() > 1e-5 and (
                compute_loss(coefficients + step) > compute_loss(coefficients)
            ):
                step /= 2
            coefficients = coefficients + step
            if np.abs(step).max() < 1e-10:
                break
        # If the slope is not positive, the scores are uninformative: use the class proportions.
        return coefficients if coefficients[0] > 0 else np.array([0.0, 1.0])

    def _calibrate(self, estimates: Estimates) -> Estimates:
        """Return `estimates` with probabilities in place of the scores."""
        probabilities = np.zeros_like(estimates.values)
        response = self.problem.response
        logits = np.sum(self._build_features(estimates) * self._coefficients, axis=2)
        probabilities[:, self._is_present] = softmax(logits, axis=1)
        values = response.finalize_estimates(probabilities, is_signed=False)
        # Keep the inner learner's class if it is among the most probable, since that breaks ties.
        inner_classes = estimates.predicted_classes
        is_still_best = values[np.arange(len(values)), inner_classes] >= values.max(axis=1) - 1e-9
        predicted_classes = np.where(is_still_best, inner_classes, values.argmax(axis=1))
        return estimates._replace(values=values, predicted_classes=predicted_classes)

    def predict(self, predictors: Predictors) -> Estimates:
        return self._calibrate(self.inner.predict(predictors))

    @cached_property
    def held_out(self) -> Estimates:
        return self._calibrate(self.inner.held_out)

    def serialize_state(self) -> dict[str, object]:
        return {
            "family": "calibrated",
            "coefficients": self._coefficients,
            "learner": self.inner.serialize_state(),
        }

    def build_summary_fields(self) -> dict[str, object]:
        text = f"calibrated on held-out estimates, with slope {format_value(self._coefficients[0])}"
        return self.inner.build_summary_fields() | {"Probabilities": text}
