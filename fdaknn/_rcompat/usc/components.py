"""Linear projections of curves: principal scores, PLS scores and basis coefficients."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from skfda.representation.basis import Basis

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._curves.curves import compute_trapezoid_weights
from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._rcompat.fields import Result
from fdaknn._rcompat.inputs import CurveArgument, CurvesLike
from fdaknn._rcompat.usc.bases import (
    compute_basis_inner_products,
    compute_expansion_matrix,
    compute_roughness_factor,
    evaluate_basis,
)
from fdaknn._semimetrics.training_sample import compute_mean_row
from fdaknn._utils.arrays import EPS, FloatArray, IntArray
from fdaknn._utils.validation import check_integer, check_positive, ensure_list
from fdaknn.exceptions import InputError

# R's default `P`: the weights of the derivatives of order 0, 1 and 2 in a roughness penalty.
SECOND_DERIVATIVE_PENALTY = (0, 0, 1)
# Singular values up to this multiple of the curves' Frobenius norm are rounding error (heuristic).
_RANK_TOLERANCE = 4 * EPS


@dataclass(frozen=True)
class CurveProjection:
    """A linear map from curves to columns of a model matrix, `(values - mean) @ axes`.

    Attributes
    ----------
    names : list of str
        The name of each column.
    mean : ndarray of shape (n_points,)
        The mean training curve.
    axes : ndarray of shape (n_points, n_columns)
        The projection matrix.
    basis_functions : ndarray of shape (n_columns, n_points)
        The coefficient function is β = `coefficients @ basis_functions`.
    penalty_factor : ndarray of shape (n_penalty_rows, n_columns) or None
        If given, |`penalty_factor @ coefficients`|² is added to the residual sum of squares.
    prediction_axes : ndarray of shape (n_points, n_columns) or None
        If given, it replaces `axes` for new curves.
    """

    names: list[str]
    mean: FloatArray
    axes: FloatArray
    basis_functions: FloatArray
    penalty_factor: FloatArray | None = None
    prediction_axes: FloatArray | None = None

    def project_curves(self, values: FloatArray, for_prediction: bool = False) -> FloatArray:
        """Return the columns (n_curves, n_columns) for the curves `values` (n_curves, n_points)."""
        if for_prediction and self.prediction_axes is not None:
            return np.asarray((values - self.mean) @ self.prediction_axes)
        return np.asarray((values - self.mean) @ self.axes)

    def select_columns(self, indices: IntArray) -> CurveProjection:
        """Return the projection onto the zero-based columns `indices`.

        The result has no `penalty_factor` and no `prediction_axes`.
        """
        names, axes = [self.names[index] for index in indices], self.axes[:, indices]
        return CurveProjection(names, self.mean, axes, self.basis_functions[indices])

    def add_penalty(self, grid: FloatArray, lambda_: float, p: ArrayLike) -> CurveProjection:
        """Return the projection with the penalty on β that `lambda_` and `p` define on `grid`."""
        factor = compute_penalty_factor(grid, lambda_, p)
        if factor is None:
            return self
        return replace(self, penalty_factor=factor @ self.basis_functions.T)


def compute_penalty_factor(grid: FloatArray, lambda_: float, p: ArrayLike) -> FloatArray | None:
    """Return R such that |Rf|² is the penalty on values f on `grid`; None if `lambda_` is 0.

    The penalty is `lambda_` times the sum of `p[j]` ∫(j-th derivative)², by finite differences,
    or `lambda_` times f'Pf if `p` is a matrix P.
    """
    if not check_positive("lambda_", lambda_, allow_zero=True):
        return None
    penalty_weights, n_points = np.atleast_1d(to_float_array(p, "p")), len(grid)
    if penalty_weights.shape == (n_points, n_points):
        eigenvalues, eigenvectors = np.linalg.eigh(lambda_ * penalty_weights)
        return np.asarray((eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T)
    if (
        penalty_weights.ndim > 1
        or len(penalty_weights) >= n_points
        or not (penalty_weights >= 0).all()
    ):
        raise InputError(
            "p must be a weight for each derivative from order 0, as (0, 0, 1), or a "
            f"{n_points} × {n_points} matrix."
        )
    blocks, difference_matrix = [], np.eye(n_points)
    for weight in penalty_weights:
        row_scales = np.sqrt(lambda_ * weight * compute_trapezoid_weights(grid))
        blocks.append(difference_matrix * row_scales[:, None])
        difference_matrix = np.diff(difference_matrix, axis=0) / np.diff(grid)[:, None]
        grid = (grid[1:] + grid[:-1]) / 2
    return np.vstack(blocks)


def parse_component_indices(
    argument_name: str, components: ArrayLike, component_count: int
) -> IntArray:
    """Convert the one-based `components` to zero-based indices.

    Raise InputError if they are empty, repeated or above `component_count`.
    """
    bound_note = " (the components that these curves have)"
    indices = [
        check_integer(argument_name, component, 1, component_count, bound_note) - 1
        for component in ensure_list(components)
    ]
    if not indices or len(set(indices)) < len(indices):
        raise InputError(f"{argument_name} must list at least one component, and none twice.")
    return np.array(indices)


def _compute_numerical_rank(singular_values: FloatArray, values: FloatArray) -> int:
    """Return the number of `singular_values` that exceed the rounding error of `values`."""
    return int(np.sum(singular_values > _RANK_TOLERANCE * np.linalg.norm(values)))


def fit_principal_projection(
    values: FloatArray,
    grid: FloatArray,
    norm: bool = True,
    penalty_factor: FloatArray | None = None,
) -> tuple[CurveProjection, FloatArray]:
    """Return the projection on all principal components, and R's `d` (scaled singular values).

    The SVD of `values` (n_curves, n_points) is unweighted. With `norm`, the components have unit
    norm as functions. A `penalty_factor` smooths the centred curves first.
    """
    mean = compute_mean_row(values)
    centered = values - mean
    if penalty_factor is not None:
        system_matrix = np.eye(len(grid)) + penalty_factor.T @ penalty_factor
        centered = np.linalg.solve(system_matrix, centered.T).T.astype(float)
    _, singular_values, right_vectors = np.linalg.svd(centered, full_matrices=False)
    if not (rank := min(_compute_numerical_rank(singular_values, values), len(values) - 1)):
        raise InputError("The curves are identical, so they have no components.")
    scale = np.sqrt(np.ptp(grid) / (len(grid) - 1)) if norm else 1.0
    # Make each component's largest entry positive, so that signs do not depend on the row order.
    peaks = right_vectors[np.arange(rank), np.abs(right_vectors[:rank]).argmax(axis=1)]
    rotation = right_vectors[:rank] * np.sign(peaks)[:, None] / scale
    names = [f"PC{index + 1}" for index in range(rank)]
    axes = (rotation * compute_trapezoid_weights(grid)).T
    return CurveProjection(names, mean, axes, rotation), scale * singular_values


def fit_pls_projection(
    values: FloatArray, grid: FloatArray, y: FloatArray, max_components: int
) -> CurveProjection:
    """Return the projection on up to `max_components` PLS loadings, with fda.usc's deflation."""
    mean, quadrature_weights = compute_mean_row(values), compute_trapezoid_weights(grid)
    deflated, loadings = values - mean, []
    rank = _compute_numerical_rank(np.linalg.svdvals(deflated).astype(float), values)
    for _ in range(min(max_components, rank, len(y) - 1)):
        score = deflated @ (deflated.T @ (y - y.mean()))
        if not score.any():
            break
        score /= np.linalg.norm(score)
        loadings.append(deflated.T @ score)
        deflated = deflated - np.outer(score, loadings[-1])
    if not loadings:
        raise InputError("The curves or y are constant, so there is no PLS component.")
    directions = np.array(loadings) * np.sqrt(quadrature_weights)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    axes = np.linalg.pinv(directions) * np.sqrt(quadrature_weights)[:, None]
    names = [f"PLS{index + 1}" for index in range(len(loadings))]
    # With these basis functions, the integral of β times a centred curve reproduces the fit.
    return CurveProjection(names, mean, axes, axes.T / quadrature_weights)


def build_basis_projection(
    values: FloatArray,
    grid: FloatArray,
    basis_x: Basis,
    basis_b: Basis,
    lambda_: float,
    lfdobj: int = 2,
) -> CurveProjection:
    """Return the projection to inner products of `basis_b` with curves expanded in `basis_x`.

    `lambda_` penalises derivative `lfdobj` of β. As in R, new curves are expanded with the default
    roughness penalty, and training curves with none.
    """
    expansion_matrix = compute_expansion_matrix(basis_x, grid)
    basis_functions = evaluate_basis(basis_b, grid).T
    penalty_factor = None
    if check_positive("lambda_", lambda_, allow_zero=True):
        penalty_factor = np.sqrt(lambda_) * compute_roughness_factor(basis_b, lfdobj)
    names = [f"b{index + 1}" for index in range(len(basis_functions))]
    cross_gram = compute_basis_inner_products(basis_x, basis_b)
    prediction_axes = compute_expansion_matrix(basis_x, grid, None).T @ cross_gram
    return CurveProjection(
        names,
        compute_mean_row(values),
        expansion_matrix.T @ cross_gram,
        basis_functions,
        penalty_factor,
        prediction_axes,
    )


def _build_components_result(
    curves: CurveArgument, projection: CurveProjection, singular_values: FloatArray
) -> Result:
    """Return R's fields for the principal components of `curves` that `projection` holds."""
    rotation = curves.wrap_values(projection.basis_functions)
    scores = projection.project_curves(curves.matrix)
    variance_ratios = singular_values**2 / np.sum(singular_values**2)
    fields = {
        "d": singular_values,
        "rotation": rotation,
        "basis": rotation,
        "x": scores,
        "coefs": scores,
        "mean": curves.wrap_values(projection.mean),
        "explained": variance_ratios,
        "names": projection.names,
    }
    return Result("Principal components", fields)


def fdata2pc(
    fdataobj: CurvesLike,
    ncomp: int = 2,
    norm: bool = True,
    lambda_: float = 0,
    p: ArrayLike = SECOND_DERIVATIVE_PENALTY,
) -> Result:
    """Compute the leading functional principal components.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    ncomp : int, default=2
        The number of components.
    norm : bool, default=True
        If True, the components have unit norm as functions; otherwise, as vectors.
    lambda_ : float, default=0
        The weight of a roughness penalty that smooths the curves before the decomposition.
    p : array-like, default=(0, 0, 1)
        The form of the penalty: `p[j]` weights the integral of the squared j-th derivative. A
        matrix of shape (n_points, n_points) is a quadratic form in the values on the grid.

    Returns
    -------
    Result
        The components `rotation`, the scores `x` and the `mean` curve; for all components, the
        singular values `d` and the proportions of variance `explained`.

    See Also
    --------
    create_pc_basis : Any subset of the components.

    Examples
    --------
    >>> import fdaknn as fk
    >>> pc = fk.usc.fdata2pc(fk.datasets.load_tecator().absorp, 3)
    >>> pc.x.shape, pc.explained[:2].round(3)
    ((215, 3), array([0.987, 0.009]))
    """
    curves = CurveArgument.from_value(fdataobj, "fdataobj")
    penalty_factor = compute_penalty_factor(curves.grid, lambda_, p)
    full_projection, singular_values = fit_principal_projection(
        curves.drop_incomplete().matrix, curves.grid, norm, penalty_factor
    )
    ncomp = check_integer("ncomp", ncomp, 1)
    last_index = parse_component_indices("ncomp", ncomp, len(full_projection.names))[0]
    projection = full_projection.select_columns(np.arange(last_index + 1))
    return _build_components_result(curves, projection, singular_values)


@inherit_parameter_docs(fdata2pc)
def create_pc_basis(
    fdataobj: CurvesLike,
    l: ArrayLike = (1, 2, 3, 4, 5),  # noqa: E741
    norm: bool = True,
    lambda_: float = 0,
    p: ArrayLike = SECOND_DERIVATIVE_PENALTY,
) -> Result:
    """Create a basis of principal components, for use as the `basis_x` of a formula model.

    Parameters
    ----------
    l : int or array-like of int, default=(1, 2, 3, 4, 5)
        The components, counted from 1.

    Returns
    -------
    Result
        The components `basis` (also `rotation`), the scores `x` and the `mean` curve; for all
        components, the singular values `d` and the proportions of variance `explained`.

    See Also
    --------
    fregre_lm : A model that accepts this basis.

    Examples
    --------
    >>> import fdaknn as fk
    >>> len(fk.usc.create_pc_basis(fk.datasets.load_tecator().absorp, [1, 3]).basis)
    2
    """
    curves = CurveArgument.from_value(fdataobj, "fdataobj")
    penalty_factor = compute_penalty_factor(curves.grid, lambda_, p)
    full_projection, singular_values = fit_principal_projection(
        curves.drop_incomplete().matrix, curves.grid, norm, penalty_factor
    )
    indices = parse_component_indices("l", l, len(full_projection.names))
    return _build_components_result(
        curves, full_projection.select_columns(indices), singular_values
    )


def build_pc_basis_projection(
    values: FloatArray, grid: FloatArray, pc_basis: Result
) -> CurveProjection:
    """Return the unweighted least-squares projection on `pc_basis`, from `create_pc_basis`."""
    components = CurveArgument.from_value(pc_basis["basis"], "basis_x").values
    basis_functions = components.resample_to_grid(grid, "basis_x").flat
    return CurveProjection(
        pc_basis["names"],
        compute_mean_row(values),
        np.linalg.pinv(basis_functions).astype(float),
        basis_functions,
    )
