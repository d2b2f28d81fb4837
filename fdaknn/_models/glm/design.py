"""The design matrix of a penalised fit, for its training rows and for queries."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from fdaknn._curves.predictors import Predictors, get_offsets
from fdaknn._models.glm.bases import FittedTerm, TermBasis
from fdaknn._models.glm.constants import GLM
from fdaknn._models.glm.outcomes import Outcome
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.memory import check_memory

# The ridge, as a fraction of the information in all rows, that keeps collinear columns solvable.
_JITTER = 1e-13


def compute_whitener(columns: FloatArray, penalties: FloatArray) -> FloatArray:
    """Return the triangular R for which R R' is the inverse of X'X + diag(`penalties`).

    X is `columns`.
    """
    products = columns.T @ columns
    products[np.diag_indices_from(products)] += penalties + _JITTER * np.diag(products)
    return np.asarray(lapack.dtrtri(np.linalg.cholesky(products).T)[0])


def stack_design_matrix(predictors: Predictors, blocks: Sequence[FloatArray]) -> FloatArray:
    """Return the design matrix: the intercept, the linear terms, then the terms' `blocks`."""
    return np.hstack([np.ones((len(predictors), 1)), predictors.z, *blocks])


class PenalizedDesign:
    """The columns of `outcome` on `bases`, whose `penalties` are in units of one row's information.

    A subclass maximises the penalised likelihood. Under separation that has no maximum, so
    `is_separated` is set and a weak prior penalises the unpenalised columns.

    Attributes
    ----------
    x, spans, is_unpenalized
        The design matrix, the slice of its columns for each basis, and a mask of its columns.
    coefficients, eta, deviance
        The solution, its linear predictor and its deviance.
    root_weights, whitener
        At the last linearisation: the square roots of the working weights, and R for which R R'
        is the inverse of the penalised information matrix.
    """

    coefficients: FloatArray
    eta: FloatArray
    deviance: float
    root_weights: FloatArray
    whitener: FloatArray

    def __init__(
        self, outcome: Outcome, bases: Sequence[TermBasis], penalties: Sequence[float]
    ) -> None:
        self.outcome = outcome
        self.bases = bases
        problem = outcome.problem
        blocks = [basis.columns for basis in bases]
        widths = [1 + problem.z.shape[1], *(block.shape[1] for block in blocks)]
        check_memory(32 * len(problem) * sum(widths), "This model", "Use fewer terms or rows.")
        edges = np.cumsum(widths)
        self.spans = [slice(*ends) for ends in zip(edges, edges[1:], strict=False)]
        self.x = stack_design_matrix(problem, blocks)
        self.offset = get_offsets(problem)
        term_penalties = (
            penalty * basis.is_penalized for basis, penalty in zip(bases, penalties, strict=True)
        )
        column_penalties = np.repeat([0.0, *term_penalties], widths)
        self.is_unpenalized = column_penalties == 0
        self.is_separated = False
        self.penalties = outcome.family.information * np.where(
            self.is_unpenalized, _JITTER * len(problem), column_penalties
        )
        self.penalties[0] = 0.0

    def _apply_weak_prior(self) -> None:
        """Penalise the unpenalised columns other than the intercept, and set `is_separated`."""
        self.is_separated = True
        prior_precision = self.outcome.family.information * GLM.weak_prior_precision
        self.penalties[1:][self.is_unpenalized[1:]] = prior_precision

    @cached_property
    def whitened(self) -> FloatArray:
        """The whitened design matrix A, for which A A' is the hat matrix of the working problem."""
        return np.asarray((self.x * self.root_weights[:, None]) @ self.whitener)

    @cached_property
    def leverage(self) -> FloatArray:
        """The diagonal of the hat matrix A A', capped just below 1."""
        return np.asarray(np.minimum(np.sum(self.whitened**2, axis=1), 1 - 1e-12))

    def compute_degrees_of_freedom(self, span: slice) -> float:
        """Return the effective degrees of freedom of the columns in `span`."""
        return float(np.sum(1 - self.penalties[span] * np.sum(self.whitener[span] ** 2, axis=1)))

    @cached_property
    def dispersion(self) -> float:
        """The variance of a row of weight 1, over the family's variance function."""
        return self.outcome.class_dispersion

    def compute_prior_variance(self, position: int) -> float:
        """Return the variance that the penalty implies for a coefficient of a term; else 0."""
        return self.dispersion / (self.penalties[self.spans[position]].max(initial=0) or np.inf)

    def compute_variances(self, columns: FloatArray, span: slice = slice(None)) -> FloatArray:
        """Return the variance of each element of `columns @ coefficients[span]`."""
        raise NotImplementedError


class QueryDesign:
    """The rows `predictors`, embedded by `fitted_terms`, with a cache of their basis columns."""

    def __init__(self, fitted_terms: Sequence[FittedTerm], predictors: Predictors) -> None:
        self.predictors = predictors
        self.offset = get_offsets(predictors)
        pairs = zip(fitted_terms, predictors.inputs, strict=True)
        self._coords = [term.metric.embed_curves(curves).coords for term, curves in pairs]
        self._columns: dict[TermBasis, FloatArray] = {}

    def get_columns(self, basis: TermBasis, position: int) -> FloatArray:
        """Return the rows' columns in `basis`, which belongs to the term at `position`."""
        if basis not in self._columns:
            self._columns[basis] = basis.evaluate(self._coords[position])
        return self._columns[basis]

    def build_matrix(self, fit: PenalizedDesign) -> FloatArray:
        """Return the rows' design matrix in the bases of `fit`."""
        blocks = [self.get_columns(basis, position) for position, basis in enumerate(fit.bases)]
        return stack_design_matrix(self.predictors, blocks)

    def compute_eta(self, fit: PenalizedDesign) -> FloatArray:
        """Return the linear predictor under `fit`, avoiding BLAS's batch-dependent rounding."""
        return np.asarray(self.offset + np.sum(self.build_matrix(fit) * fit.coefficients, 1))

    def _compute_unspanned_variance(self, fit: PenalizedDesign, position: int) -> FloatArray:
        """Return the variance of the term at `position` that its basis does not span."""
        basis = fit.bases[position]
        columns = self.get_columns(basis, position)
        unspanned = basis.compute_unspanned_variance(self._coords[position], columns)
        return np.asarray(unspanned * fit.compute_prior_variance(position))

    def sum_unspanned_variances(self, fit: PenalizedDesign) -> FloatArray:
        """Return the variance of the linear predictor under `fit` that its bases do not span."""
        variances = (self._compute_unspanned_variance(fit, i) for i in range(len(fit.bases)))
        return np.asarray(sum(variances, np.zeros(len(self.predictors))))

    def compute_eta_variance(self, fit: PenalizedDesign) -> FloatArray:
        """Return the variance of the error of the linear predictor under `fit`."""
        return fit.compute_variances(self.build_matrix(fit)) + self.sum_unspanned_variances(fit)

    def compute_effect(self, fit: PenalizedDesign, position: int) -> tuple[FloatArray, FloatArray]:
        """Return the effect of the term at `position`, and its standard error.

        The effect is centred to a mean of 0 over the training rows.
        """
        basis, span = fit.bases[position], fit.spans[position]
        columns = self.get_columns(basis, position) - basis.columns.mean(axis=0)
        variances = fit.compute_variances(columns, span)
        variances = variances + self._compute_unspanned_variance(fit, position)
        return np.sum(columns * fit.coefficients[span], axis=1), np.sqrt(variances)
