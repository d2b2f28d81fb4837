"""Kriging on all training rows, in closed form."""

import copy
from functools import cached_property
from typing import Self

import numpy as np

from fdaknn._models.kriging.constants import KRIGING
from fdaknn._models.kriging.covariances import compute_nugget_shift, multiply_batch_invariant
from fdaknn._utils.arrays import FloatArray, IntArray


class KrigingSystem:
    """The covariance matrix of the training rows, eigendecomposed once for all nuggets.

    A row's noise variance is the nugget divided by its case weight. With the constant mean
    projected out, the inverse covariance is G = basis @ diag(1 / (eigenvalues + nugget)) @ basis.T.
    """

    def __init__(self, covariances: FloatArray, weights: FloatArray | None, y: FloatArray) -> None:
        weights = np.ones(len(y)) if weights is None else weights
        roots = np.sqrt(weights)
        self._mean_weights = weights / weights.sum()
        self._mean_covariances = self._mean_weights @ covariances
        self._response_mean = self._mean_weights @ y
        centered = self._center_covariances(covariances) * roots * roots[:, None]
        # Give the constant vector the largest eigenvalue, so that it can be identified and dropped.
        constant = np.sqrt(self._mean_weights)
        centered += (2 * np.linalg.norm(centered) + 1) * constant * constant[:, None]
        eigenvalues, vectors = np.linalg.eigh(centered)
        self._eigenvalues = eigenvalues[:-1] + compute_nugget_shift(eigenvalues[0])
        self._basis = vectors[:, :-1] * roots[:, None]
        self._scores = self._basis.T @ (y - self._response_mean)

    def with_response(self, y: FloatArray) -> Self:
        """Return a system for the response `y` that shares this decomposition."""
        system = copy.copy(self)
        system._response_mean = self._mean_weights @ y
        system._squared_basis = self._squared_basis
        system._scores = self._basis.T @ (y - system._response_mean)
        return system

    def _center_covariances(self, covariances: FloatArray) -> FloatArray:
        """Return `covariances` `[query, row]`, double-centred with the weighted means."""
        shifted = covariances - self._mean_covariances
        return np.asarray(shifted - np.sum(shifted * self._mean_weights, axis=1, keepdims=True))

    def _compute_dual_coefficients(self, nugget: float) -> FloatArray:
        """Return G times the response."""
        return np.asarray(self._basis @ (self._scores / (self._eigenvalues + nugget)[:, None]))

    def filter_nuggets(self, nuggets: FloatArray) -> FloatArray:
        """Return those of the increasing `nuggets` that leave enough residual degrees of freedom.

        Near interpolation the residuals span few directions, and so can be tiny by chance.
        """
        precisions = 1 / (self._eigenvalues + nuggets[:, None])
        residual_df = precisions.sum(axis=1) ** 2 / np.sum(precisions**2, axis=1)
        min_df = min(KRIGING.min_residual_df, len(self._eigenvalues) / 3, residual_df.max())
        return np.asarray(nuggets[residual_df >= min_df])

    def select_reml_nugget(self, nuggets: FloatArray, column_weights: FloatArray) -> float:
        """Return the largest of the filtered `nuggets` that maximises the restricted likelihood."""
        nuggets = self.filter_nuggets(nuggets)
        variances = self._eigenvalues + nuggets[:, None]
        squares = (1 / variances) @ (self._scores**2 @ column_weights)
        if not squares.any():
            return float(nuggets[-1])
        deviances = len(self._scores) * np.log(squares) + np.log(variances).sum(axis=1)
        return float(nuggets[deviances <= deviances.min() + 1e-4][-1])

    def predict(self, covariances: FloatArray, nugget: float) -> FloatArray:
        """Return the estimates `[query, column]` of queries with `covariances` `[query, row]`."""
        deviations = multiply_batch_invariant(
            self._center_covariances(covariances), self._compute_dual_coefficients(nugget)
        )
        return np.asarray(self._response_mean + deviations)

    def compute_weights(self, covariances: FloatArray, nugget: float) -> FloatArray:
        """Return the weights `[query, row]` behind `predict`."""
        scores = multiply_batch_invariant(self._center_covariances(covariances), self._basis)
        weights = multiply_batch_invariant(scores / (self._eigenvalues + nugget), self._basis.T)
        return np.asarray(weights + (1 - weights.sum(axis=1, keepdims=True)) * self._mean_weights)

    @cached_property
    def _squared_basis(self) -> FloatArray:
        """The elementwise square of the basis, from which the diagonal of G is computed."""
        return np.asarray(self._basis**2)

    def _solve_diagonal_blocks(
        self, products: FloatArray, nugget: float, groups: IntArray | None
    ) -> FloatArray:
        """Return `products`, multiplied by the inverse of each unit's diagonal block of G.

        If `products` is G times some columns, the result is their leave-one-unit-out residuals.
        With `groups`, `products` is overwritten.
        """
        precisions = 1 / (self._eigenvalues + nugget)
        if groups is None:
            return np.asarray(products / (self._squared_basis @ precisions)[:, None])
        order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
        for size in np.unique(sizes):
            rows = order[sizes[groups[order]] == size].reshape(-1, size)
            blocks = (self._basis[rows] * precisions) @ self._basis[rows].mT
            products[rows] = np.linalg.solve(blocks, products[rows])
        return products

    def compute_held_out_residuals(self, nugget: float, groups: IntArray | None) -> FloatArray:
        """Return the residuals `[row, column]` of the fits that leave out each row's unit."""
        return self._solve_diagonal_blocks(self._compute_dual_coefficients(nugget), nugget, groups)

    def compute_held_out_weights(self, nugget: float, groups: IntArray | None) -> FloatArray:
        """Return the weights `[row, row]` of the fits that leave out each row's unit."""
        inverse = (self._basis / (self._eigenvalues + nugget)) @ self._basis.T
        unit_of_row = np.arange(len(inverse)) if groups is None else groups
        is_same_unit = unit_of_row[:, None] == unit_of_row
        return np.where(is_same_unit, 0.0, -self._solve_diagonal_blocks(inverse, nugget, groups))
