"""fda.usc's distances that have no native distance term, computed as full matrices."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from fdaknn._curves.curves import compute_trapezoid_weights
from fdaknn._rcompat.distances import (
    attach_distance_function,
    bind_term_distances,
    call_user_metric,
)
from fdaknn._rcompat.inputs import CurveArgument, CurvesLike
from fdaknn._rcompat.terms import MetricTerm
from fdaknn._rcompat.usc.curves import fdata_deriv
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.compilation import compile_cached, compile_helper
from fdaknn._utils.formatting import format_items
from fdaknn._utils.memory import check_memory
from fdaknn._utils.validation import check_positive
from fdaknn.exceptions import InputError, emit_warning


def _read_curve_pair(
    fdata1: CurvesLike, fdata2: CurvesLike | None
) -> tuple[CurveArgument, CurveArgument]:
    """Return both sets of curves on one grid; raise InputError if their matrix exceeds memory."""
    first = CurveArgument.from_value(fdata1, "fdata1")
    second = first.parse_on_same_grid(fdata2, "fdata2")
    check_memory(8 * len(first) * len(second), "These distances", "Ask for fewer curves at once.")
    return first, second


def _attach_metric_function(
    distances: FloatArray, function: Callable[..., FloatArray], *arguments: object
) -> FloatArray:
    """Return `distances` tagged with `function` and its `arguments`, for use on new curves."""
    return attach_distance_function(
        np.asarray(distances), partial(call_user_metric, function, arguments, {}, True)
    )


def semimetric_basis(
    fdata1: CurvesLike,
    fdata2: CurvesLike | None = None,
    nderiv: int = 0,
    type_basis1: Literal["bspline", "fourier"] | None = None,
    nbasis1: int | None = None,
    type_basis2: Literal["bspline", "fourier"] | None = None,
    nbasis2: int | None = None,
) -> FloatArray:
    """Compute L2 distances between the basis fits, or derivatives, that `fdata_deriv` returns.

    Parameters
    ----------
    fdata1 : FDataGrid, DataFrame or array-like of shape (n_curves1, n_points)
        The first set of curves. A vector is one curve.
    fdata2 : FDataGrid, DataFrame or array-like of shape (n_curves2, n_points), default=None
        The second set of curves. None means `fdata1`.
    nderiv : int, default=0
        The order of the derivative.
    type_basis1 : {"bspline", "fourier"}, default=None
        The type of basis, for both sets. None means cubic B-splines.
    nbasis1 : int, default=None
        The number of basis functions, for both sets. None means about a third of the number of
        grid points.
    type_basis2 : {"bspline", "fourier"}, default=None
        Ignored; a value other than `type_basis1` causes a warning.
    nbasis2 : int, default=None
        Ignored; a value other than `nbasis1` causes a warning.

    Returns
    -------
    ndarray of shape (n_curves1, n_curves2)
        The distance from each curve of `fdata1` to each curve of `fdata2`.

    Examples
    --------
    >>> import numpy as np
    >>> from fdaknn import usc
    >>> t = np.linspace(0, 1, 30)
    >>> usc.semimetric_basis(usc.fdata(t, t), usc.fdata(3 * t + 5, t), 1).round(6).tolist()
    [[2.0]]
    """
    deriv_arguments = nderiv, type_basis1 or "bspline", nbasis1
    if type_basis2 not in (None, deriv_arguments[1]) or nbasis2 not in (None, nbasis1):
        emit_warning("Not used: type_basis2 and nbasis2. Both sets of curves take the first basis.")
    first, second = (
        fdata_deriv(argument.curves, *deriv_arguments)
        for argument in _read_curve_pair(fdata1, fdata2)
    )
    compute_l2_distances = bind_term_distances(MetricTerm("lp"))
    distances = compute_l2_distances(CurveArgument.from_value(first, "fdata1"), second, "fdata2")
    return _attach_metric_function(distances, semimetric_basis, *deriv_arguments)


@compile_helper
def _compute_directed_hausdorff(
    source: FloatArray, target: FloatArray, grid: FloatArray, running_max: float
) -> float:
    """Return the squared directed Hausdorff distance from `source` to `target`, both on `grid`.

    If `running_max` is larger, return it instead. The search for a point's nearest neighbour
    stops once it cannot raise `running_max`, or the gap along `grid` exceeds the best distance.
    """
    for i in range(len(grid)):
        min_squared = (source[i] - target[i]) ** 2
        for step in (-1, 1):
            j = i + step
            while 0 <= j < len(grid) and min_squared > max(running_max, (grid[i] - grid[j]) ** 2):
                min_squared = min(
                    min_squared, (grid[i] - grid[j]) ** 2 + (source[i] - target[j]) ** 2
                )
                j += step
        running_max = max(running_max, min_squared)
    return running_max


@compile_cached
def _fill_hausdorff_distances(
    first: FloatArray, second: FloatArray, grid: FloatArray, out: FloatArray
) -> None:
    """Set `out[i, j]` to the Hausdorff distance between the curves `first[i]` and `second[j]`."""
    for i in range(len(first)):
        for j in range(len(second)):
            forward_squared = _compute_directed_hausdorff(first[i], second[j], grid, 0.0)
            out[i, j] = np.sqrt(
                _compute_directed_hausdorff(second[j], first[i], grid, forward_squared)
            )


def metric_hausdorff(fdata1: CurvesLike, fdata2: CurvesLike | None = None) -> FloatArray:
    """Compute Hausdorff distances between the planar point sets (t, f(t)) of curves.

    Parameters
    ----------
    fdata1 : FDataGrid, DataFrame or array-like of shape (n_curves1, n_points)
        The first set of curves. A vector is one curve.
    fdata2 : FDataGrid, DataFrame or array-like of shape (n_curves2, n_points), default=None
        The second set of curves. None means `fdata1`.

    Returns
    -------
    ndarray of shape (n_curves1, n_curves2)
        The distance from each curve of `fdata1` to each curve of `fdata2`.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.metric_hausdorff([0, 9, 0, 0], [0, 0, 9, 0])
    array([[1.]])
    """
    first, second = _read_curve_pair(fdata1, fdata2)
    distances = np.empty((len(first), len(second)))
    _fill_hausdorff_distances(
        np.nan_to_num(first.matrix), np.nan_to_num(second.matrix), first.grid.copy(), distances
    )
    distances[first.missing_mask[:, None] | second.missing_mask] = np.nan
    return _attach_metric_function(distances, metric_hausdorff)


def _normalize_densities(curves: CurveArgument, eps: float) -> FloatArray:
    """Return each curve divided by its sum, and bounded below by `eps`.

    Raise InputError if a curve has a negative value, or is 0 everywhere.
    """
    values = curves.matrix
    if (invalid_indices := np.flatnonzero((values < 0).any(axis=1) | ~values.any(axis=1))).size:
        raise InputError(
            "metric_kl compares densities, but the curves at position "
            f"{format_items(invalid_indices)} of {curves.name} go below 0, or are 0 throughout. "
            "Use metric_lp for such curves."
        )
    return np.asarray(np.maximum(values / values.sum(axis=1, keepdims=True), eps))


def metric_kl(
    fdata1: CurvesLike,
    fdata2: CurvesLike | None = None,
    symm: bool = True,
    base: float = np.e,
    eps: float = 1e-10,
) -> FloatArray:
    """Compute Kullback-Leibler divergences between non-negative curves scaled to sum to 1.

    Parameters
    ----------
    fdata1 : FDataGrid, DataFrame or array-like of shape (n_curves1, n_points)
        The first set of curves. A vector is one curve.
    fdata2 : FDataGrid, DataFrame or array-like of shape (n_curves2, n_points), default=None
        The second set of curves. None means `fdata1`.
    symm : bool, default=True
        Whether to average the divergences in both directions.
    base : float, default=numpy.e
        The base of the logarithm, above 1.
    eps : float, default=1e-10
        The lower bound of the normalised values.

    Returns
    -------
    ndarray of shape (n_curves1, n_curves2)
        The divergence between each curve of `fdata1` and each curve of `fdata2`.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.metric_kl([1, 2, 1], [[2, 4, 2], [1, 1, 2]], base=2).round(4)
    array([[0.    , 0.1875]])
    """
    first, second = _read_curve_pair(fdata1, fdata2)
    if check_positive("base", base) <= 1:
        raise InputError(f"base must be above 1; got {base!r}.")
    first_densities, second_densities = (
        _normalize_densities(argument, check_positive("eps", eps)) for argument in (first, second)
    )
    first_logs = np.log(first_densities)
    weights = compute_trapezoid_weights(first.grid) / np.log(base)
    columns = [
        ((first_densities - density) / 2 if symm else first_densities)
        * (first_logs - np.log(density))
        @ weights
        for density in second_densities
    ]
    return _attach_metric_function(np.column_stack(columns), metric_kl, symm, base, eps)


# This module's distance functions, by R name.
PAIRWISE_METRICS: dict[str, Callable[..., FloatArray]] = {
    "semimetric.basis": semimetric_basis,
    "metric.hausdorff": metric_hausdorff,
    "metric.kl": metric_kl,
}
