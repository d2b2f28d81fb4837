"""fda.usc's metrics and semi-metrics that correspond to native distance terms."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fdaknn._frames.grid_vectors import align_grid_vector
from fdaknn._rcompat import terms
from fdaknn._rcompat.distances import (
    DistanceFunction,
    MetricLike,
    attach_distance_function,
    bind_term_distances,
    bind_user_metric,
)
from fdaknn._rcompat.inputs import CurveArgument, CurvesLike
from fdaknn._rcompat.options import resolve_r_choice
from fdaknn._rcompat.terms import MetricTerm
from fdaknn._rcompat.usc.bases import compute_default_basis_size
from fdaknn._rcompat.usc.pairwise_metrics import PAIRWISE_METRICS
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_integer, check_positive, is_number
from fdaknn.exceptions import InputError


def _compute_domain_length(curves: CurveArgument) -> float | None:
    """Return the length of the domain of `curves` if it exceeds that of the grid, else None."""
    domain = getattr(curves.curves, "domain_range", None)
    length = 0.0 if domain is None else float(np.ptp(domain[0]))
    return length if length > np.ptp(curves.values.grid) else None


def _build_lp_term(curves: CurveArgument, lp: float = 2, w: ArrayLike = 1) -> MetricTerm:
    """Return the term for R's `metric.lp`; `lp=0` is the maximum norm."""
    if not (is_number(lp) and (lp == 0 or lp >= 1)):
        raise InputError(f"lp must be at least 1, or 0 for the maximum; got {lp!r}.")
    weights = None if is_number(w) and w == 1 else align_grid_vector(w, curves.values, "w").copy()
    return MetricTerm("lp", {"p": float(lp or np.inf), "w": weights})


def _build_dtw_term(curves: CurveArgument, p: float = 2, w: int | None = None) -> MetricTerm:
    """Return the term for R's `metric.DTW`, with exponent `p` and window `w`, and no root."""
    window = curves.n_points if w is None else check_integer("w", w, 0)
    power = check_positive("p", p)
    return MetricTerm("dtw", {"window": window, "p": power, "root": False, "resample": False})


def _build_deriv_term(
    curves: CurveArgument, nderiv: int = 1, nknot: int | None = None
) -> MetricTerm:
    """Return the term for fda.usc's `semimetric.deriv`, with its default `nknot`."""
    nderiv = check_integer("nderiv", nderiv, 0, 10)
    nknot = compute_default_basis_size(curves.n_points, nderiv) if nknot is None else nknot
    return terms.build_derivative_term(nderiv, nknot, _compute_domain_length(curves))


def _build_fourier_term(
    curves: CurveArgument, nderiv: int = 0, nbasis: int | None = None, period: float | None = None
) -> MetricTerm:
    """Return the term for fda.usc's `semimetric.fourier`, with a default for `nbasis`."""
    if nbasis is None:
        nderiv = check_integer("nderiv", nderiv, 0, 10)
        nbasis = max(compute_default_basis_size(curves.n_points, nderiv), 3)
    return terms.build_fourier_term(nderiv, nbasis, period, _compute_domain_length(curves))


# Term builders by R name. Each takes the curves and then R's `...`, so its other parameter names
# are public.
_TERM_BUILDERS: dict[str, Callable[..., MetricTerm]] = {
    "metric.lp": _build_lp_term,
    "metric.dist": lambda _: MetricTerm("euclid", {"scale": False}),
    "metric.DTW": _build_dtw_term,
    "semimetric.deriv": _build_deriv_term,
    "semimetric.fourier": _build_fourier_term,
    "semimetric.pca": lambda _, q=1: terms.build_pca_term(q),
    "semimetric.hshift": lambda curves, t=None: terms.build_hshift_term(curves, t, "t"),
    "semimetric.mplsr": lambda _, q=2, class1=None: terms.build_pls_term(q),
}


def _compute_metric_matrix(
    metric_name: str,
    fdata1: CurvesLike,
    fdata2: CurvesLike | None,
    *arguments: object,
    classes: ArrayLike | None = None,
) -> FloatArray:
    """Return the distances (n_curves1, n_curves2) under `metric_name` with its `arguments`.

    `classes` is the response of `semimetric.mplsr`. The matrix records its metric, so that a fit
    on it can predict from new curves.
    """
    curves = CurveArgument.from_value(fdata1, "fdata1")
    target = None if classes is None else terms.parse_pls_target(curves, classes, "class1")
    distance_function = bind_term_distances(_TERM_BUILDERS[metric_name](curves, *arguments), target)
    return attach_distance_function(distance_function(curves, fdata2, "fdata2"), distance_function)


def resolve_usc_metric(
    metric: MetricLike, curves: CurveArgument, metric_kwargs: Mapping[str, object]
) -> MetricTerm | DistanceFunction | ArrayLike:
    """Resolve R's `metric` and its `metric_kwargs` to a term, a distance function or a matrix.

    A function of this module is treated like its name, so that the fit uses a native term.
    """
    if callable(metric) and getattr(metric, "__module__", None) == __name__:
        metric = metric.__name__
    if not isinstance(metric, str):
        return bind_user_metric(metric, (), metric_kwargs, as_fdatagrid=True)
    builders: dict[str, Callable[..., Any]] = {**_TERM_BUILDERS, **PAIRWISE_METRICS}
    if (builder := resolve_r_choice("metric", metric, builders)) in PAIRWISE_METRICS.values():
        return bind_user_metric(builder, (), metric_kwargs, as_fdatagrid=True)
    return terms.call_metric_builder(builder, metric, curves, (), metric_kwargs)


def metric_lp(
    fdata1: CurvesLike, fdata2: CurvesLike | None = None, lp: float = 2, w: ArrayLike = 1
) -> FloatArray:
    """Compute Lp distances between curves, by the trapezoid rule.

    Parameters
    ----------
    fdata1 : FDataGrid, DataFrame or array-like of shape (n_curves1, n_points)
        The first set of curves. A vector is one curve.
    fdata2 : FDataGrid, DataFrame or array-like of shape (n_curves2, n_points), default=None
        The second set of curves. None means `fdata1`.
    lp : float, default=2
        The exponent, at least 1; 0 gives the maximum absolute difference.
    w : float or array-like of shape (n_points,), default=1
        The weight of each grid point.

    Returns
    -------
    ndarray of shape (n_curves1, n_curves2)
        The distance from each curve of `fdata1` to each curve of `fdata2`.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.metric_lp([0, 0, 0], [[1, 1, 1], [0, 5, 0]], lp=1)
    array([[2., 5.]])
    """
    return _compute_metric_matrix("metric.lp", fdata1, fdata2, lp, w)


def metric_dtw(
    fdata1: CurvesLike, fdata2: CurvesLike | None = None, p: float = 2, w: int | None = None
) -> FloatArray:
    """Compute dynamic time warping distances between curves.

    The distance is the minimum over warping paths of the sum of absolute differences to the power
    `p`. No root is taken.

    Parameters
    ----------
    fdata1 : FDataGrid, DataFrame or array-like of shape (n_curves1, n_points)
        The first set of curves. A vector is one curve.
    fdata2 : FDataGrid, DataFrame or array-like of shape (n_curves2, n_points), default=None
        The second set of curves. None means `fdata1`.
    p : float, default=2
        The exponent.
    w : int, default=None
        The maximum deviation of the path from the diagonal, in grid points. None means no limit.

    Returns
    -------
    ndarray of shape (n_curves1, n_curves2)
        The distance from each curve of `fdata1` to each curve of `fdata2`.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.metric_dtw([0, 3, 0, 0], [[0, 0, 3, 0], [0, 0, 1, 0]])
    array([[0., 4.]])
    """
    return _compute_metric_matrix("metric.DTW", fdata1, fdata2, p, w)


def semimetric_deriv(
    fdata1: CurvesLike, fdata2: CurvesLike | None = None, nderiv: int = 1, nknot: int | None = None
) -> FloatArray:
    """Compute L2 distances between derivatives of B-spline fits.

    Like R, this integrates with one six-point Gauss-Legendre rule over the whole domain.

    Parameters
    ----------
    fdata1 : FDataGrid, DataFrame or array-like of shape (n_curves1, n_points)
        The first set of curves. A vector is one curve.
    fdata2 : FDataGrid, DataFrame or array-like of shape (n_curves2, n_points), default=None
        The second set of curves. None means `fdata1`.
    nderiv : int, default=1
        The order of the derivative.
    nknot : int, default=None
        The number of interior knots. None means about a third of the number of grid points.

    Returns
    -------
    ndarray of shape (n_curves1, n_curves2)
        The distance from each curve of `fdata1` to each curve of `fdata2`.

    Examples
    --------
    >>> import numpy as np
    >>> from fdaknn import usc
    >>> t = np.linspace(0, 1, 30)
    >>> usc.semimetric_deriv(usc.fdata(t, t), usc.fdata(3 * t + 5, t)).round(6).tolist()
    [[2.0]]
    """
    return _compute_metric_matrix("semimetric.deriv", fdata1, fdata2, nderiv, nknot)


def semimetric_fourier(
    fdata1: CurvesLike,
    fdata2: CurvesLike | None = None,
    nderiv: int = 0,
    nbasis: int | None = None,
    period: float | None = None,
) -> FloatArray:
    """Compute L2 distances between derivatives of Fourier fits.

    Like R, this integrates with one six-point Gauss-Legendre rule over the whole domain.

    Parameters
    ----------
    fdata1 : FDataGrid, DataFrame or array-like of shape (n_curves1, n_points)
        The first set of curves. A vector is one curve.
    fdata2 : FDataGrid, DataFrame or array-like of shape (n_curves2, n_points), default=None
        The second set of curves. None means `fdata1`.
    nderiv : int, default=0
        The order of the derivative.
    nbasis : int, default=None
        The number of basis functions; an even number is increased by 1. None means about a third
        of the number of grid points.
    period : float, default=None
        The period of the first harmonic. None means the length of the domain.

    Returns
    -------
    ndarray of shape (n_curves1, n_curves2)
        The distance from each curve of `fdata1` to each curve of `fdata2`.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.semimetric_fourier([0] * 17, [[1] * 17, [2] * 17]).round(6)
    array([[4., 8.]])
    """
    return _compute_metric_matrix("semimetric.fourier", fdata1, fdata2, nderiv, nbasis, period)


def semimetric_pca(fdata1: CurvesLike, fdata2: CurvesLike | None = None, q: int = 1) -> FloatArray:
    """Compute Euclidean distances between uncentred principal component scores.

    Parameters
    ----------
    fdata1 : FDataGrid, DataFrame or array-like of shape (n_curves1, n_points)
        The first set of curves. A vector is one curve.
    fdata2 : FDataGrid, DataFrame or array-like of shape (n_curves2, n_points), default=None
        The second set of curves. None means `fdata1`.
    q : int, default=1
        The number of components, which are fitted to `fdata1`.

    Returns
    -------
    ndarray of shape (n_curves1, n_curves2)
        The distance from each curve of `fdata1` to each curve of `fdata2`.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.semimetric_pca([[3, 4], [6, 8]]).round(6).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    return _compute_metric_matrix("semimetric.pca", fdata1, fdata2, q)


def semimetric_hshift(
    fdata1: CurvesLike, fdata2: CurvesLike | None = None, t: ArrayLike | None = None
) -> FloatArray:
    """Compute the minimum L2 distances over horizontal shifts of up to a fifth of the grid.

    Parameters
    ----------
    fdata1 : FDataGrid, DataFrame or array-like of shape (n_curves1, n_points)
        The first set of curves. A vector is one curve.
    fdata2 : FDataGrid, DataFrame or array-like of shape (n_curves2, n_points), default=None
        The second set of curves. None means `fdata1`.
    t : array-like of shape (n_points,), default=None
        The grid. Only its length is checked: shifts count grid points, like R's on the grid `1:p`.

    Returns
    -------
    ndarray of shape (n_curves1, n_curves2)
        The distance from each curve of `fdata1` to each curve of `fdata2`.

    Examples
    --------
    >>> import numpy as np
    >>> from fdaknn import usc
    >>> usc.semimetric_hshift(np.eye(21)[8], np.eye(21)[10:12])
    array([[0., 0.]])
    """
    return _compute_metric_matrix("semimetric.hshift", fdata1, fdata2, t)


def semimetric_mplsr(
    fdata1: CurvesLike,
    fdata2: CurvesLike | None = None,
    q: int = 2,
    class1: ArrayLike | None = None,
) -> FloatArray:
    """Compute Euclidean distances between partial least squares (PLS) predictions of the classes.

    Parameters
    ----------
    fdata1 : FDataGrid, DataFrame or array-like of shape (n_curves1, n_points)
        The first set of curves. A vector is one curve.
    fdata2 : FDataGrid, DataFrame or array-like of shape (n_curves2, n_points), default=None
        The second set of curves. None means `fdata1`.
    q : int, default=2
        The number of components, which are fitted to `fdata1`.
    class1 : array-like of shape (n_curves1,), default=None
        The class of each curve in `fdata1`; non-integer numbers are a continuous response. It is
        required in a direct call. As the `metric` of a fit, this function uses the fit's response.

    Returns
    -------
    ndarray of shape (n_curves1, n_curves2)
        The distance from each curve of `fdata1` to each curve of `fdata2`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fk.usc.semimetric_mplsr(meat.absorp, class1=meat.fat > 20).shape
    (215, 215)
    """
    if class1 is None:
        raise InputError("semimetric_mplsr needs class1, the class of each curve in fdata1.")
    return _compute_metric_matrix("semimetric.mplsr", fdata1, fdata2, q, classes=class1)
