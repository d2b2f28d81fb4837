"""The bases through which a distance term enters a linear predictor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fdaknn._curves.curves import compute_trapezoid_weights
from fdaknn._models.glm.constants import GLM
from fdaknn._models.kriging.covariances import (
    VARIOGRAMS,
    compute_covariances,
    compute_median_square,
    compute_squared_distances,
    multiply_batch_invariant,
)
from fdaknn._semimetrics.fitted_metric import FittedParameters
from fdaknn._semimetrics.smooth_basis import build_smooth_basis
from fdaknn._semimetrics.terms import Term
from fdaknn._semimetrics.training_sample import compute_mean_row, compute_principal_axes
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray
from fdaknn.exceptions import InputError

# An eigenvalue below this fraction of the largest has lost most of its digits, and is dropped.
_EIGENVALUE_TOLERANCE = 1e-12
# The number of training rows whose basis columns are evaluated at once, to bound the memory.
_ROWS_PER_BLOCK = 4800
# The approximate number of grid values that are perturbed at once, to bound the memory.
_PERTURBATIONS_PER_BLOCK = 500


class FittedTerm:
    """`term`, fitted to the input at `position` in `problem`, with a cache of its bases."""

    def __init__(
        self,
        problem: Problem,
        position: int,
        term: Term,
        fitted_parameters: FittedParameters | None = None,
    ) -> None:
        self.problem = problem
        self.term = term
        self.curves = problem.inputs[position]
        self.metric = term.fit(problem.samples[position], fitted_parameters)
        self.embedding = self.metric.embed_curves(self.curves)
        self._bases: dict[str, TermBasis] = {}

    def get_basis(self, name: str) -> TermBasis:
        """Return the basis `name`: a covariance, or a result of `select_linear_basis`."""
        if name not in self._bases:
            self._bases[name] = (CovarianceBasis if name in VARIOGRAMS else LinearBasis)(self, name)
        return self._bases[name]

    @cached_property
    def landmarks(self) -> tuple[FloatArray, FloatArray, float]:
        """The coordinates of a subsample, their squared distances, and the median of those."""
        embedding = self.embedding.take(self.problem.select_subsample(GLM.max_landmarks))
        squares = compute_squared_distances(self.metric, embedding.coords)
        return embedding.coords, squares, compute_median_square(squares, embedding)


def select_linear_basis(term: Term) -> str:
    """Return the name of the basis through which the coordinates of `term` enter linearly.

    Only a term that selects a few coordinates, or that reads scalar columns, needs no penalty.
    """
    if term.definition.discards_directions or term.definition.data == "columns":
        return "unpenalised"
    return "spline" if term.definition.data == "curves" and term.to_l2_term() is term else "ridge"


class TermBasis(ABC):
    """A map from a term's coordinates to columns of the design matrix.

    If `is_penalized`, the columns are scaled so that a row's squared norm is about 1.
    """

    is_penalized = True

    def __init__(self, fitted_term: FittedTerm) -> None:
        self._training_coords = fitted_term.embedding.coords
        self._metric = fitted_term.metric

    @abstractmethod
    def evaluate(self, coords: FloatArray) -> FloatArray:
        """Return the columns `[row, column]` at the coordinates `coords`."""

    def compute_unspanned_variance(self, coords: FloatArray, columns: FloatArray) -> FloatArray:
        """Return the prior variance of the effect at `coords` that their `columns` do not span."""
        return np.zeros(len(coords))

    @cached_property
    def weight_functions(self) -> FloatArray | None:
        """The functions `[grid value, column]` whose integrals with a curve give its columns.

        None unless the columns are linear in the curve.
        """
        return None

    @cached_property
    def columns(self) -> FloatArray:
        """The columns `[row, column]` of the training rows."""
        starts = range(0, len(self._training_coords), _ROWS_PER_BLOCK)
        blocks = (self._training_coords[start : start + _ROWS_PER_BLOCK] for start in starts)
        return np.vstack([self.evaluate(block) for block in blocks])


class LinearBasis(TermBasis):
    """Linear functions of the coordinates. `name` is "unpenalised", "ridge" or "spline"."""

    def __init__(self, fitted_term: FittedTerm, name: str) -> None:
        super().__init__(fitted_term)
        if not fitted_term.metric.is_euclidean:
            raise InputError(
                f"{fitted_term.term.to_formula()} has no coordinates, so it cannot enter linearly. "
                "Use another term, or fregre_gkam or classif_gkam."
            )
        self._curves = fitted_term.curves if fitted_term.term.definition.data == "curves" else None
        self._center = compute_mean_row(self._training_coords)
        self.is_penalized = name != "unpenalised"
        centered = self._training_coords - self._center
        deviations = centered.std(axis=0)
        rounding = fitted_term.embedding.rounding_tolerance.mean()
        if not self.is_penalized:
            self._axes = np.diag(1 / np.where(deviations > rounding, deviations, np.inf))
            return
        splines = build_smooth_basis(fitted_term.curves) if name == "spline" else None
        values = centered if splines is None else centered @ splines
        # Orthogonal columns keep the normal equations accurate under the smallest penalties.
        if (width := values.shape[1]) <= GLM.max_coordinates:
            axes = np.linalg.svd(np.linalg.qr(values, mode="r"))[2].T
        else:
            axes = compute_principal_axes(
                values, np.zeros(width), np.ones(width), GLM.max_coordinates
            ).T
        has_variance = np.linalg.norm(deviations) > rounding
        axes = axes / (np.linalg.norm(values.std(axis=0)) if has_variance else np.inf)
        self._axes = axes if splines is None else splines @ axes

    def evaluate(self, coords: FloatArray) -> FloatArray:
        return multiply_batch_invariant(coords - self._center, self._axes)

    @cached_property
    def weight_functions(self) -> FloatArray | None:
        if (curves := self._curves) is None:
            return None
        first_curve, shape = curves.flat[0], curves.values.shape[1:]
        steps = np.tile(np.ptp(curves.values, axis=0).max(axis=0), shape[0])
        steps = np.where(steps > 0, steps, 1.0)
        block_count = len(first_curve) // _PERTURBATIONS_PER_BLOCK + 1
        slopes = []
        for indices in np.array_split(np.arange(len(first_curve)), block_count):
            perturbed = first_curve + steps * (indices[:, None] == np.arange(len(first_curve)))
            perturbed_curves = replace(curves, values=perturbed.reshape(-1, *shape))
            coords = self._metric.embed_curves(perturbed_curves).coords
            slopes.append((self.evaluate(coords) - self.columns[0]) / steps[indices, None])
        changes = self.columns - self.columns[0]
        expected = (curves.flat - first_curve) @ np.vstack(slopes)
        if np.abs(changes - expected).max() > 1e-4 * np.abs(changes).max():
            return None
        quadrature_weights = compute_trapezoid_weights(curves.grid).repeat(shape[1])
        return np.asarray(np.vstack(slopes) / quadrature_weights[:, None])


class CovarianceBasis(TermBasis):
    """The eigenfunctions of the covariance `name`, estimated on the landmarks (Nyström's method).

    Ridge regression on them equals kriging if all rows are landmarks.
    """

    def __init__(self, fitted_term: FittedTerm, name: str) -> None:
        super().__init__(fitted_term)
        self._name = name
        self._landmarks, squares, self._median_square = fitted_term.landmarks
        matrix = compute_covariances(name, squares / self._median_square)
        self._mean_covariances = matrix.mean(axis=0)
        eigenvalues, eigenvectors = np.linalg.eigh(self._center_covariances(matrix))
        # A non-Euclidean distance can give negative eigenvalues, and equally large spurious ones.
        threshold = max(_EIGENVALUE_TOLERANCE * eigenvalues[-1], -eigenvalues[0], 0.0)
        is_retained = eigenvalues > threshold
        self._variance = eigenvalues[is_retained].sum() / len(eigenvalues) or 1.0
        scales = np.sqrt(eigenvalues[is_retained] * self._variance)
        self._axes = eigenvectors[:, is_retained] / scales

    def _compute_covariances(self, coords: FloatArray) -> FloatArray:
        """Return the covariances `[row, landmark]` at `coords`."""
        squares = compute_squared_distances(self._metric, self._landmarks, coords)
        return compute_covariances(self._name, squares / self._median_square)

    def _center_covariances(self, landmark_covariances: FloatArray) -> FloatArray:
        """Return `landmark_covariances` `[row, landmark]`, double-centred."""
        shifted = landmark_covariances - self._mean_covariances
        return np.asarray(shifted - shifted.mean(axis=1, keepdims=True))

    def evaluate(self, coords: FloatArray) -> FloatArray:
        covariances = self._center_covariances(self._compute_covariances(coords))
        return multiply_batch_invariant(covariances, self._axes)

    def compute_unspanned_variance(self, coords: FloatArray, columns: FloatArray) -> FloatArray:
        row_means = self._compute_covariances(coords).mean(axis=1)
        total_variance = self._mean_covariances.mean() - 2 * row_means
        unspanned = total_variance / self._variance - np.sum(columns**2, axis=1)
        return np.asarray(np.maximum(unspanned, 0))


class Smoothness(NamedTuple):
    """The name of a term's basis, and its penalty in units of one row's information."""

    basis: str
    penalty: float


# The smoothness, indexed by outcome and then by term.
type SmoothnessTable = Sequence[Sequence[Smoothness]]


def select_bases(
    fitted_terms: Sequence[FittedTerm], smoothness: Sequence[Smoothness]
) -> tuple[list[TermBasis], list[float]]:
    """Return the basis and the penalty of each of `fitted_terms` at its `smoothness`."""
    pairs = zip(fitted_terms, smoothness, strict=True)
    bases = [term.get_basis(setting.basis) for term, setting in pairs]
    return bases, [setting.penalty for setting in smoothness]
