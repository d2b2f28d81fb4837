"""The fits under all penalties of one term at once, with the other terms' penalties fixed."""

import numpy as np

from fdaknn._models.glm.design import compute_whitener
from fdaknn._models.glm.fisher_scoring import INTERPOLATION_TOLERANCE, PenalizedFit
from fdaknn._utils.arrays import FloatArray

# The candidate penalties in units of one row's information, in decreasing order. The largest
# practically removes a term, and the smallest equals the solver's jitter.
PENALTIES = 10.0 ** np.arange(6, -13.1, -0.25)
# The minimum fraction of the residual degrees of freedom that a penalty must leave. A heuristic.
_MIN_RESIDUAL_DF_FRACTION = 1e-3


class ReducedFit:
    """The weighted working problem of `fit`, solved without the term at `position`.

    `column_indices` are the remaining columns of the design, and `residuals` the partial residuals.
    """

    def __init__(self, fit: PenalizedFit, position: int) -> None:
        self.fit = fit
        self.column_indices = np.delete(np.arange(fit.x.shape[1]), fit.spans[position])
        weighted = fit.x[:, self.column_indices] * fit.root_weights[:, None]
        self.whitener = compute_whitener(weighted, fit.penalties[self.column_indices])
        self.whitened = weighted @ self.whitener
        self.target = (fit.working_response - fit.offset) * fit.root_weights
        self.scores = self.target @ self.whitened
        self.residuals = self.target - self.whitened @ self.scores


class PenaltyPath:
    """The fits that add `columns` to the `reduced` fit, under each of `PENALTIES`.

    One eigendecomposition gives all of them. They are exact for a Gaussian identity model, and
    otherwise one step of scoring. `is_interpolating` marks the penalties that cannot be scored.
    """

    def __init__(self, reduced: ReducedFit, columns: FloatArray) -> None:
        self._reduced, self._fit = reduced, reduced.fit
        weighted = columns * self._fit.root_weights[:, None]
        self._projection = reduced.whitened.T @ weighted
        orthogonal = weighted - reduced.whitened @ self._projection
        eigenvalues, self._axes = np.linalg.eigh(weighted.T @ orthogonal)
        self._columns = orthogonal @ self._axes
        self._penalties = PENALTIES * self._fit.outcome.family.information
        self._inverse_eigenvalues = 1 / (np.maximum(eigenvalues, 0)[:, None] + self._penalties)
        # A penalty that leaves almost no residual degrees of freedom cannot be scored.
        available_df = len(columns) - np.sum(reduced.whitened**2)
        self.degrees_of_freedom = used_df = (
            np.sum(self._columns**2, axis=0) @ self._inverse_eigenvalues
        )
        self.is_interpolating = available_df - used_df < _MIN_RESIDUAL_DF_FRACTION * available_df
        self._scores = reduced.residuals @ weighted @ self._axes

    def compute_reml_deviances(self, dispersion: float | None) -> FloatArray:
        """Return -2 × the restricted log-likelihood by penalty, shifted to stay positive.

        If `dispersion` is None, it is estimated.
        """
        fit, total = self._fit, self._reduced.target @ self._reduced.residuals
        squares = np.maximum(total - self._scores**2 @ self._inverse_eigenvalues, 1e-14 * total)
        if dispersion is not None:
            squares /= dispersion
        elif total > 0:
            squares = fit.n_contrasts * np.log(squares / total * 1e15)
        return np.asarray(squares - np.log(self._inverse_eigenvalues * self._penalties).sum(axis=0))

    def compute_held_out_etas(self) -> FloatArray:
        """Return the leave-one-group-out linear predictors `[row, penalty]`.

        Without groups, each row is its own group. The cost is cubic in the size of a group.
        """
        reduced, fit = self._reduced, self._fit
        coefficients = self._scores[:, None] * self._inverse_eigenvalues
        residuals = reduced.residuals[:, None] - self._columns @ coefficients
        columns, groups = self._columns, fit.outcome.problem.groups
        groups = np.arange(len(columns)) if groups is None else groups
        order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
        for size in np.unique(sizes):
            rows = order[sizes[groups[order]] == size].reshape(-1, size)
            reduced_systems = np.eye(size) - reduced.whitened[rows] @ reduced.whitened[rows].mT
            hat_columns = [
                (columns[rows] * columns[rows[:, [i]]]) @ self._inverse_eigenvalues
                for i in range(size)
            ]
            systems = reduced_systems[:, None] - np.stack(hat_columns, axis=-1).swapaxes(1, 2)
            held_out = _solve_symmetric(systems, residuals[rows].mT)
            # Rows that the other terms already interpolate do not affect the choice of penalty.
            held_out[np.linalg.eigvalsh(reduced_systems)[:, 0] < 10 * INTERPOLATION_TOLERANCE] = 0
            residuals[rows] = held_out.mT
        return np.asarray(fit.working_response[:, None] - residuals / fit.root_weights[:, None])

    def predict_etas(self, x: FloatArray, columns: FloatArray) -> FloatArray:
        """Return the linear predictors `[row, penalty]` of query rows, without their offset.

        `x` is their design matrix in the full fit, and `columns` their values of the added columns.
        """
        whitened = x[:, self._reduced.column_indices] @ self._reduced.whitener
        orthogonal = columns - whitened @ self._projection
        added = (orthogonal @ self._axes * self._scores) @ self._inverse_eigenvalues
        return np.asarray((whitened @ self._reduced.scores)[:, None] + added)


def _solve_symmetric(systems: FloatArray, right_sides: FloatArray) -> FloatArray:
    """Solve stacked symmetric `systems`, giving NaN for those that are nearly singular."""
    if systems.shape[-1] == 1:
        divisors = np.where(systems[..., 0] < INTERPOLATION_TOLERANCE, np.nan, systems[..., 0])
        return np.asarray(right_sides / divisors)
    eigenvalues, eigenvectors = np.linalg.eigh(systems)
    scores = (right_sides[..., None, :] @ eigenvectors).mT
    divisors = np.where(eigenvalues < INTERPOLATION_TOLERANCE, np.nan, eigenvalues)
    return np.asarray(eigenvectors @ (scores / divisors[..., None]))[..., 0]
