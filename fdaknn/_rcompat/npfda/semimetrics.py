"""npfda's semi-metrics."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fdaknn._rcompat import terms
from fdaknn._rcompat.distances import (
    DistanceFunction,
    attach_distance_function,
    bind_term_distances,
    bind_user_metric,
)
from fdaknn._rcompat.inputs import CurveArgument, CurvesLike, parse_range
from fdaknn._rcompat.options import resolve_r_choice
from fdaknn._rcompat.terms import MetricTerm
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_integer

# One of npfda's semi-metric names, a function of two matrices of curves, or a distance matrix.
type NpfdaSemimetric = (
    Literal["deriv", "pca", "fourier", "hshift", "mplsr"] | Callable[..., ArrayLike] | ArrayLike
)


def _compute_range_length(range_grid: ArrayLike | None) -> float | None:
    """Return the length of the interval `range_grid`, or None if it is None."""
    return None if range_grid is None else float(np.ptp(parse_range("range_grid", range_grid)))


def _build_npfda_deriv(
    _: CurveArgument, q: int, nknot: int, range_grid: ArrayLike | None = None
) -> MetricTerm:
    """Return the term for the arguments of npfda's `semimetric.deriv`."""
    return terms.build_derivative_term(
        check_integer("q", q, 0, 10), nknot, _compute_range_length(range_grid)
    )


def _build_npfda_fourier(
    _: CurveArgument,
    nderiv: int,
    nbasis: int,
    range_grid: ArrayLike | None = None,
    period: float | None = None,
) -> MetricTerm:
    """Return the term for the arguments of npfda's `semimetric.fourier`."""
    return terms.build_fourier_term(nderiv, nbasis, period, _compute_range_length(range_grid))


def _build_npfda_hshift(curves: CurveArgument, grid: ArrayLike | None = None) -> MetricTerm:
    """Return the term for the arguments of npfda's `semimetric.hshift`."""
    return terms.build_hshift_term(curves, grid, "grid")


# The term builder for each semi-metric. It takes the training curves, then R's `...`; users pass
# those by name, so the builders' parameter names are public.
_TERM_BUILDERS: dict[str, Callable[..., MetricTerm]] = {
    "deriv": _build_npfda_deriv,
    "pca": lambda _, q: terms.build_pca_term(q),
    "fourier": _build_npfda_fourier,
    "hshift": _build_npfda_hshift,
    "mplsr": lambda _, q: terms.build_pls_term(q),
}


def resolve_npfda_semimetric(
    semimetric: NpfdaSemimetric,
    curves: CurveArgument,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> MetricTerm | DistanceFunction | ArrayLike:
    """Return a fit's `semimetric`, with R's `...` bound, as a term, a function or a matrix.

    This module's `semimetric_*` functions are treated as their names.
    """
    if callable(semimetric) and getattr(semimetric, "__module__", None) == __name__:
        semimetric = semimetric.__name__
    if not isinstance(semimetric, str):
        return bind_user_metric(semimetric, args, kwargs, as_fdatagrid=False)
    name = semimetric.removeprefix("semimetric_").removeprefix("semimetric.")
    return terms.call_metric_builder(
        resolve_r_choice("semimetric", name, _TERM_BUILDERS), name, curves, args, kwargs
    )


def _compute_npfda_distances(
    name: str,
    data1: CurvesLike,
    data2: CurvesLike,
    *arguments: object,
    classes: ArrayLike | None = None,
) -> FloatArray:
    """Return the distances from `data1` to `data2` under the semi-metric `name`.

    `arguments` go to its term builder. `classes` is the response that "mplsr" is fitted on.
    """
    curves = CurveArgument.from_value(data1, "data1")
    target = None if classes is None else terms.parse_pls_target(curves, classes, "classes1")
    distance_function = bind_term_distances(_TERM_BUILDERS[name](curves, *arguments), target)
    return attach_distance_function(distance_function(curves, data2, "data2"), distance_function)


def semimetric_deriv(
    data1: CurvesLike, data2: CurvesLike, q: int, nknot: int, range_grid: ArrayLike | None = None
) -> FloatArray:
    """Compute L2 distances between derivatives of B-spline fits (R's `semimetric.deriv`).

    The integral uses R's six-point Gauss–Legendre rule over the whole range.

    Parameters
    ----------
    data1, data2 : array-like, DataFrame or FDataGrid
        Two sets of curves on the same grid, one curve in each row. A vector is one curve.
    q : int
        The order of the derivative, from 0 to 10.
    nknot : int
        The number of interior knots.
    range_grid : pair of float, default=None
        The ends of the grid. None uses an FDataGrid's grid, or else 1 and the number of points.

    Returns
    -------
    ndarray of shape (n1, n2)
        The distances from the curves of `data1` (rows) to those of `data2` (columns).

    See Also
    --------
    semimetric_fourier : The same distance with a Fourier basis.

    Examples
    --------
    >>> import numpy as np
    >>> from fdaknn import npfda
    >>> t = np.linspace(0, 1, 30)
    >>> npfda.semimetric_deriv([t, 3 * t], t + 5, 1, 4, (0, 1)).round(6)
    array([[0.],
           [2.]])
    """
    return _compute_npfda_distances("deriv", data1, data2, q, nknot, range_grid)


def semimetric_pca(data1: CurvesLike, data2: CurvesLike, q: int) -> FloatArray:
    """Compute Euclidean distances between principal component scores (R's `semimetric.pca`).

    The components are uncentred and unweighted, and are estimated from `data1`.

    Parameters
    ----------
    data1, data2 : array-like, DataFrame or FDataGrid
        Two sets of curves on the same grid, one curve in each row. A vector is one curve.
    q : int
        The number of components.

    Returns
    -------
    ndarray of shape (n1, n2)
        The distances from the curves of `data1` (rows) to those of `data2` (columns).

    See Also
    --------
    semimetric_mplsr : Components that are estimated from a response.

    Examples
    --------
    >>> from fdaknn import npfda
    >>> npfda.semimetric_pca([[3, 4], [6, 8]], [0, 0], 1).ravel().round(6)
    array([ 5., 10.])
    """
    return _compute_npfda_distances("pca", data1, data2, q)


def semimetric_fourier(
    data1: CurvesLike,
    data2: CurvesLike,
    nderiv: int,
    nbasis: int,
    range_grid: ArrayLike | None = None,
    period: float | None = None,
) -> FloatArray:
    """Compute L2 distances between derivatives of Fourier fits (R's `semimetric.fourier`).

    The integral uses R's six-point Gauss–Legendre rule over the whole range.

    Parameters
    ----------
    data1, data2 : array-like, DataFrame or FDataGrid
        Two sets of curves on the same grid, one curve in each row. A vector is one curve.
    nderiv : int
        The order of the derivative, from 0 to 10.
    nbasis : int
        The number of basis functions; an even number is raised by one.
    range_grid : pair of float, default=None
        The ends of the grid. None uses an FDataGrid's grid, or else 1 and the number of points.
    period : float, default=None
        The period of the basis. None uses the length of the range.

    Returns
    -------
    ndarray of shape (n1, n2)
        The distances from the curves of `data1` (rows) to those of `data2` (columns).

    See Also
    --------
    semimetric_deriv : The same distance with a B-spline basis.

    Examples
    --------
    >>> import numpy as np
    >>> from fdaknn import npfda
    >>> npfda.semimetric_fourier(np.zeros(20), np.ones(20), 0, 5, (0, 4)).round(6)
    array([[2.]])
    """
    return _compute_npfda_distances("fourier", data1, data2, nderiv, nbasis, range_grid, period)


def semimetric_hshift(
    data1: CurvesLike, data2: CurvesLike, grid: ArrayLike | None = None
) -> FloatArray:
    """Compute the minimum L2 distances over horizontal shifts (R's `semimetric.hshift`).

    Shifts run in both directions, up to a fifth of the grid.

    Parameters
    ----------
    data1, data2 : array-like, DataFrame or FDataGrid
        Two sets of curves on the same grid, one curve in each row. A vector is one curve.
    grid : sequence of float, default=None
        The grid. Only its length is checked: shifts count grid points, like R's on the grid `1:p`.

    Returns
    -------
    ndarray of shape (n1, n2)
        The distances from the curves of `data1` (rows) to those of `data2` (columns).

    Examples
    --------
    >>> import numpy as np
    >>> from fdaknn import npfda
    >>> peaks = np.eye(21)
    >>> npfda.semimetric_hshift(peaks[8], peaks[11])
    array([[0.]])
    """
    return _compute_npfda_distances("hshift", data1, data2, grid)


def semimetric_mplsr(
    classes1: ArrayLike, data1: CurvesLike, data2: CurvesLike, q: int
) -> FloatArray:
    """Compute Euclidean distances between PLS predictions of the classes (R's `semimetric.mplsr`).

    The partial least squares regression is fitted on `data1`.

    Parameters
    ----------
    classes1 : array-like of shape (n1,)
        The class of each curve in `data1`. Non-integer numbers are a continuous response.
    data1, data2 : array-like, DataFrame or FDataGrid
        Two sets of curves on the same grid, one curve in each row. A vector is one curve.
    q : int
        The number of components.

    Returns
    -------
    ndarray of shape (n1, n2)
        The distances from the curves of `data1` (rows) to those of `data2` (columns).

    See Also
    --------
    semimetric_pca : Components that need no response.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fk.npfda.semimetric_mplsr(meat.fat > 20, meat.absorp, meat.absorp[:2], 3).shape
    (215, 2)
    """
    return _compute_npfda_distances("mplsr", data1, data2, q, classes=classes1)
