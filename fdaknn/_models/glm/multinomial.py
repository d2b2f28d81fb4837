"""Maximisation of the penalised multinomial likelihood, and the covariance of its solution.

Every class has its own coefficients, which sum to 0 over the classes. So the penalty, and hence
the probabilities, do not depend on which class is the reference.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import log_softmax, softmax

from fdaknn._models.glm.bases import TermBasis
from fdaknn._models.glm.constants import GLM
from fdaknn._models.glm.design import PenalizedDesign, compute_whitener
from fdaknn._models.glm.outcomes import Outcome
from fdaknn._utils.arrays import FloatArray
from fdaknn.exceptions import InputError

# The limits on Newton steps, on halvings of one step and on conjugate gradient iterations within
# it. Heuristics.
_MAX_STEPS, _MAX_HALVINGS, _MAX_CG_ITERATIONS = 100, 20, 200
# The gain at which Newton's method stops, as a fraction of the null deviance, and the relative
# residual at which conjugate gradients stop: for a fit that is reported, and for one that only
# scores a candidate. Heuristics.
_TOLERANCES, _TUNING_TOLERANCES = (1e-13, 0.02), (1e-3, 0.2)
# At a finite maximum the step vanishes with the gain. So separation is detected if a step with a
# relative gain below the first value moves a standardised coefficient by more than the second.
_SEPARATION_GAIN, _SEPARATION_STEP = 1e-8, 0.1
# The penalty on the intercepts, in units of one row's information. It is negligible, except that it
# gives a finite intercept to a class that has no row in a fold.
_INTERCEPT_PENALTY = 1e-6
# The relative increase of the diagonal that keeps the information matrix positive definite.
_JITTER = 1e-12


class MultinomialFit(PenalizedDesign):
    """The multinomial logit fit of `outcome`, whose `y` has an indicator for each class.

    Newton's method starts at `initial_coefficients`. Its steps are found by conjugate gradients, so
    their cost is linear in the number of classes. If `is_for_tuning`, it stops early, and the weak
    prior is applied without a test for separation.

    `coefficients` is `[column, class]`; `eta` and `probabilities` are `[row, class]`. The working
    weights are each row's information, averaged over the contrasts between classes.
    """

    def __init__(
        self,
        outcome: Outcome,
        bases: Sequence[TermBasis],
        penalties: Sequence[float],
        initial_coefficients: FloatArray | None = None,
        is_for_tuning: bool = False,
    ) -> None:
        super().__init__(outcome, bases, penalties)
        self.penalties[0] = _INTERCEPT_PENALTY * outcome.family.information
        self._tolerance, self._cg_tolerance = _TUNING_TOLERANCES if is_for_tuning else _TOLERANCES
        if is_for_tuning:
            self._apply_weak_prior()
        self._maximize(initial_coefficients)

    def _evaluate_objective(self, coefficients: FloatArray) -> float:
        """Return the penalised deviance at `coefficients`."""
        log_likelihoods = np.sum(self.outcome.y * log_softmax(self.x @ coefficients, axis=1), 1)
        penalty = self.penalties @ np.sum(coefficients**2, axis=1)
        return float(penalty - 2 * self.outcome.weights @ log_likelihoods)

    def _compute_newton_step(self, coefficients: FloatArray) -> FloatArray:
        """Return the Newton step from `coefficients`, preconditioned by a new `whitener`."""
        x, weights, penalties = self.x, self.outcome.weights[:, None], self.penalties[:, None]
        probabilities = softmax(x @ coefficients, axis=1)
        weighted_probabilities = weights * probabilities
        variances = np.sum(probabilities * (1 - probabilities), axis=1)
        self.root_weights = np.sqrt(self.outcome.weights * variances / (coefficients.shape[1] - 1))
        self.whitener = whitener = compute_whitener(x * self.root_weights[:, None], self.penalties)

        def unwhiten(whitened: FloatArray) -> FloatArray:
            direction = whitener @ whitened.reshape(coefficients.shape)
            return np.asarray(direction - direction.mean(axis=1, keepdims=True))

        def multiply_information(whitened: FloatArray) -> FloatArray:
            direction = unwhiten(whitened)
            changes = x @ direction
            changes -= np.einsum("rc,rc->r", probabilities, changes)[:, None]
            products = x.T @ (weighted_probabilities * changes) + penalties * direction
            return np.asarray(whitener.T @ products)

        scores = x.T @ (weights * self.outcome.y - weighted_probabilities)
        gradient = whitener.T @ (scores - penalties * coefficients)
        gradient -= gradient.mean(axis=1, keepdims=True)
        information = LinearOperator((gradient.size,) * 2, multiply_information, dtype=float)
        solution = cg(
            information, gradient.ravel(), rtol=self._cg_tolerance, maxiter=_MAX_CG_ITERATIONS
        )
        return unwhiten(solution[0])

    def _maximize(self, initial_coefficients: FloatArray | None) -> None:
        """Run Newton's method with step halving, and set the attributes of the solution."""
        y, weights = self.outcome.y, self.outcome.weights
        coefficients = np.zeros((self.x.shape[1], y.shape[1]))
        log_counts = np.log(weights @ y + _INTERCEPT_PENALTY)
        coefficients[0] = log_counts - log_counts.mean()
        objective = null_objective = self._evaluate_objective(coefficients)
        tolerance = self._tolerance * null_objective
        if initial_coefficients is not None:
            initial_objective = self._evaluate_objective(initial_coefficients)
            if initial_objective < objective:
                coefficients, objective = initial_coefficients, initial_objective
        for _ in range(_MAX_STEPS):
            step, previous_objective = self._compute_newton_step(coefficients), objective
            for halving in range(_MAX_HALVINGS):
                trial = coefficients + step / 2**halving
                if (trial_objective := self._evaluate_objective(trial)) <= objective + tolerance:
                    coefficients, objective = trial, trial_objective
                    break
            gain = previous_objective - objective
            is_diverging = np.abs(step[self.is_unpenalized][1:]).max(initial=0) > _SEPARATION_STEP
            if is_diverging and gain < _SEPARATION_GAIN * null_objective and not self.is_separated:
                self._apply_weak_prior()
                self._maximize(None)
                return
            if gain <= tolerance:
                break
        self.coefficients, self.eta = coefficients, self.x @ coefficients
        self.probabilities = softmax(self.eta, axis=1)
        self.deviance = float(objective - self.penalties @ np.sum(coefficients**2, axis=1))

    def _build_information(self, row_weights: FloatArray) -> FloatArray:
        """Return the information matrix `[class, column, class, column]` under `row_weights`."""
        x, probabilities = self.x, self.probabilities
        class_count = probabilities.shape[1]
        information = np.empty((class_count, x.shape[1]) * 2)
        for first in range(class_count):
            for second in range(first + 1):
                residuals = (first == second) - probabilities[:, second]
                covariances = probabilities[:, first] * residuals
                block = x.T @ (x * (row_weights * covariances)[:, None])
                information[first, :, second] = information[second, :, first] = block
        return information

    def compute_covariance(self, get_held_out: Callable[[], FloatArray]) -> FloatArray:
        """Return the coefficients' covariance `[class, column, class, column]`.

        It is the noise's, plus the expected squared bias of the penalties, and is defined only for
        contrasts between classes. With groups, the noise is a sandwich estimate from the held-out
        probabilities that `get_held_out` returns.
        """
        outcome, (width, class_count) = self.outcome, self.coefficients.shape
        if (size := self.coefficients.size) > GLM.max_multinomial_coefficients:
            raise InputError(
                f"Standard errors of {class_count} classes on {width} columns need a covariance of "
                f"{size:,} coefficients; the limit is {GLM.max_multinomial_coefficients:,}. Use "
                "fewer columns, as in pca(x, 10), or classif_knn."
            )
        penalties = np.tile(self.penalties, class_count)
        information = self._build_information(outcome.weights)
        # A change that is common to all classes has no information, and cancels in any contrast.
        weighted = self.x * self.root_weights[:, None]
        regular = (information + (weighted.T @ weighted)[:, None] / class_count).reshape(size, size)
        regular[np.diag_indices(size)] += penalties + _JITTER * np.diag(regular)
        root = lapack.dtrtri(np.linalg.cholesky(regular).T)[0]
        inverse = root @ root.T
        if (noise_weights := outcome.model_noise_weights) is None:
            residuals = (outcome.y - get_held_out()) * outcome.weights[:, None]
            scores = np.hstack(
                [outcome.problem.sum_by_unit(self.x * column[:, None]) for column in residuals.T]
            )
            noise = scores.T @ scores
        elif np.ptp(noise_weights):
            noise = self._build_information(outcome.weights * noise_weights).reshape(size, size)
        else:
            return np.asarray(noise_weights[0] * inverse.reshape(information.shape))
        noise[np.diag_indices(size)] += self.dispersion * penalties
        return np.asarray((inverse @ noise @ inverse).reshape(information.shape))


class ClassContrast(PenalizedDesign):
    """The log odds of the class `class_index` of `fit` against its first class.

    `get_covariance` returns the covariance of all coefficients of `fit`.
    """

    def __init__(
        self, fit: MultinomialFit, class_index: int, get_covariance: Callable[[], FloatArray]
    ) -> None:
        vars(self).update(vars(fit))
        self.coefficients = fit.coefficients[:, class_index] - fit.coefficients[:, 0]
        self.eta = fit.eta[:, class_index] - fit.eta[:, 0]
        self._class_index, self._get_covariance = class_index, get_covariance

    def compute_prior_variance(self, position: int) -> float:
        return 2 * super().compute_prior_variance(position)

    def compute_variances(self, columns: FloatArray, span: slice = slice(None)) -> FloatArray:
        covariance, k = self._get_covariance()[:, span, :, span], self._class_index
        contrasted = covariance[k, :, k] - covariance[k, :, 0] - covariance[0, :, k]
        contrasted += covariance[0, :, 0]
        return np.asarray(np.maximum(np.sum(columns @ contrasted * columns, axis=1), 0))
