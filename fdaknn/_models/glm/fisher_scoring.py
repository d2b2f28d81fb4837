"""Maximisation of one outcome's penalised likelihood by Fisher scoring."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fdaknn._models.glm.bases import TermBasis
from fdaknn._models.glm.constants import GLM
from fdaknn._models.glm.design import PenalizedDesign, compute_whitener
from fdaknn._models.glm.outcomes import Outcome
from fdaknn._utils.arrays import FloatArray, IntArray

# A leverage within this of 1 has too few digits left for the leave-one-out formulas.
INTERPOLATION_TOLERANCE = 1e-7
# The limits on scoring steps and on halvings of one step, and the gain at which scoring stops, as
# a fraction of the initial objective. Heuristics.
_MAX_STEPS, _MAX_HALVINGS, _TOLERANCE = 60, 20, 1e-13
# The leverages of a group sum to at least the largest eigenvalue of its block of the hat matrix.
# So only a group whose sum exceeds this value, safely below 1, is tested for interpolation.
_HIGH_GROUP_LEVERAGE = 0.9
# The factor on the jitter of unpenalised columns when interpolated rows are left out. A heuristic.
_REFIT_JITTER_FACTOR = 1e4


class PenalizedFit(PenalizedDesign):
    """The fit of one column, `outcome`, by Fisher scoring from the linear predictor `initial_eta`.

    `working_response` is that of the last linearisation.
    """

    def __init__(
        self,
        outcome: Outcome,
        bases: Sequence[TermBasis],
        penalties: Sequence[float],
        initial_eta: FloatArray | None = None,
    ) -> None:
        super().__init__(outcome, bases, penalties)
        self._maximize(initial_eta)
        if not outcome.family.is_gaussian_identity and self._detect_separation():
            self._apply_weak_prior()
            self._maximize(None)

    def _evaluate_objective(self, coefficients: FloatArray) -> tuple[float, FloatArray]:
        """Return the penalised deviance and the linear predictor at `coefficients`."""
        outcome = self.outcome
        eta = self.offset + self.x @ coefficients
        deviance = outcome.weights @ outcome.family.compute_deviances(outcome.y, eta)
        return float(deviance + self.penalties @ coefficients**2), eta

    def _linearize(self, eta: FloatArray) -> None:
        """Set `working_response`, `root_weights` and `whitener` at the linear predictor `eta`."""
        residuals, weights = self.outcome.family.compute_working_values(self.outcome.y, eta)
        self.working_response = eta + residuals
        self.root_weights = np.sqrt(weights * self.outcome.weights)
        self.whitener = compute_whitener(self.x * self.root_weights[:, None], self.penalties)

    def _maximize(self, initial_eta: FloatArray | None) -> None:
        """Run Fisher scoring with step halving, and set `coefficients`, `eta` and `deviance`."""
        family = self.outcome.family
        coefficients = np.zeros(self.x.shape[1])
        coefficients[0] = family.null_eta - self.offset.mean()
        best_objective, eta = self._evaluate_objective(coefficients)
        tolerance = _TOLERANCE * best_objective
        trial_eta = eta if initial_eta is None else initial_eta
        for step in range(1 if family.is_gaussian_identity else _MAX_STEPS):
            self._linearize(trial_eta)
            right_side = (self.root_weights**2 * (self.working_response - self.offset)) @ self.x
            change = self.whitener @ (right_side @ self.whitener) - coefficients
            gain = 0.0
            for halving in range(_MAX_HALVINGS):
                trial = coefficients + change / 2**halving
                objective, trial_eta = self._evaluate_objective(trial)
                if objective <= best_objective + tolerance:
                    gain = best_objective - objective
                    coefficients, eta, best_objective = trial, trial_eta, objective
                    break
            trial_eta = eta
            if gain <= tolerance and (step or initial_eta is None):
                break
        self.coefficients, self.eta = coefficients, eta
        self.deviance = float(best_objective - self.penalties @ coefficients**2)

    def _detect_separation(self) -> bool:
        """Return whether the unpenalised part of a linear predictor has a diverging variance."""
        unpenalized = self.x[:, self.is_unpenalized]
        inverse_root = compute_whitener(
            unpenalized * self.root_weights[:, None], self.penalties[self.is_unpenalized]
        )
        variances = np.sum((unpenalized @ inverse_root) ** 2, axis=1)
        # A steep but finite fit also has rows of little weight, but the other rows determine them.
        variance_ratio = variances.max() * self.outcome.family.information
        return bool(variance_ratio > GLM.separation_variance_ratio)

    @property
    def _residuals(self) -> FloatArray:
        """The weighted working residuals, as a new array."""
        return np.asarray((self.working_response - self.eta) * self.root_weights)

    def _compute_refitted_residuals(self, rows: IntArray) -> FloatArray:
        """Return the residuals of `rows` by solving the working problem without them."""
        weighted = self.x * self.root_weights[:, None]
        target = (self.working_response - self.offset) * self.root_weights
        other_rows = np.delete(weighted, rows, axis=0)
        # A column that the other rows do not determine gets 0, and does not shift the intercept.
        penalties = self.penalties * np.where(self.is_unpenalized, _REFIT_JITTER_FACTOR, 1)
        inverse_root = compute_whitener(other_rows, penalties)
        scores = np.delete(target, rows) @ other_rows @ inverse_root
        return np.asarray(target[rows] - weighted[rows] @ inverse_root @ scores)

    @cached_property
    def _held_out_residuals(self) -> FloatArray:
        """The leave-one-unit-out working residuals: (I - A A')⁻¹ r within each unit.

        If only one unit determines a column, that formula is 0 / 0, and the unit is refitted.
        """
        groups, residuals = self.outcome.problem.groups, self._residuals
        if groups is None:
            # A row of a frequency table leaves out one of its observations.
            leverage = self.leverage / self.outcome.problem.row_counts
            residuals /= 1 - leverage
            for row in np.flatnonzero(leverage > 1 - INTERPOLATION_TOLERANCE)[:, None]:
                residuals[row] = self._compute_refitted_residuals(row)
            return residuals
        for rows in np.split(np.argsort(groups), np.cumsum(np.bincount(groups))[:-1]):
            block = self.whitened[rows]
            is_tall = len(rows) > block.shape[1]  # If so, Woodbury's form is the smaller system.
            system = np.eye(min(block.shape)) - (block.T @ block if is_tall else block @ block.T)
            if (
                self.leverage[rows].sum() > _HIGH_GROUP_LEVERAGE
                and np.linalg.eigvalsh(system)[0] < INTERPOLATION_TOLERANCE
            ):
                residuals[rows] = self._compute_refitted_residuals(rows)
            elif is_tall:
                residuals[rows] += block @ np.linalg.solve(system, residuals[rows] @ block)
            else:
                residuals[rows] = np.linalg.solve(system, residuals[rows])
        return residuals

    @property
    def held_out_eta(self) -> FloatArray:
        """Each row's linear predictor without its unit: exact if Gaussian, else by one step."""
        return np.asarray(self.working_response - self._held_out_residuals / self.root_weights)

    @property
    def n_contrasts(self) -> int:
        """The number of error contrasts: distinct rows minus unpenalised columns, at least 1."""
        return max(self.outcome.n_distinct - int(self.is_unpenalized.sum()), 1)

    @cached_property
    def dispersion(self) -> float:
        """The restricted maximum-likelihood estimate of the dispersion, unless it is known."""
        if self.outcome.family.is_binary:
            return self.outcome.class_dispersion
        squares = np.sum(self._residuals**2) + self.penalties @ self.coefficients**2
        return float(squares / self.n_contrasts)

    @cached_property
    def _whitened_covariance(self) -> FloatArray:
        """The matrix M for which the coefficients' covariance is `whitener @ M @ whitener.T`.

        It is the sandwich estimate for the noise, plus the expected squared bias of the penalties.
        """
        problem = self.outcome.problem
        if (noise_weights := self.outcome.model_noise_weights) is not None:
            scores = self.whitened * np.sqrt(noise_weights)[:, None]
        elif problem.groups is not None:
            scores = problem.sum_by_unit(self.whitened * self._held_out_residuals[:, None])
            # A direction that only one group determines has no residual, so use the dispersion.
            group_leverages = np.bincount(problem.groups, self.leverage)
            for group in np.flatnonzero(group_leverages > _HIGH_GROUP_LEVERAGE):
                block = self.whitened[problem.groups == group]
                _, singular_values, axes = np.linalg.svd(block, full_matrices=False)
                if (is_interpolated := singular_values**2 > 1 - INTERPOLATION_TOLERANCE).any():
                    scale = np.sqrt(self.dispersion * len(block))
                    scores = np.vstack([scores, axes[is_interpolated] * scale])
        else:
            # HC2, except that an interpolated row has no residual and uses the dispersion.
            noise = self._residuals / np.sqrt(1 - self.leverage)
            noise[self.leverage > 1 - INTERPOLATION_TOLERANCE] = np.sqrt(self.dispersion)
            scores = self.whitened * noise[:, None]
        bias = self.whitener * np.sqrt(self.dispersion * self.penalties)[:, None]
        return np.asarray(scores.T @ scores + bias.T @ bias)

    def compute_variances(self, columns: FloatArray, span: slice = slice(None)) -> FloatArray:
        whitened = columns @ self.whitener[span]
        variances = np.sum(whitened @ self._whitened_covariance * whitened, axis=1)
        return np.asarray(np.maximum(variances, 0))
