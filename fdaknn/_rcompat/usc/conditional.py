"""fda.usc's conditional distribution, quantile and mode, computed by the native estimator."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._rcompat.distances import MetricLike
from fdaknn._rcompat.fields import LazyField, Result
from fdaknn._rcompat.inputs import CurvesLike, to_positional_array
from fdaknn._rcompat.usc.tuning import build_native_call
from fdaknn._results.interval_options import check_level
from fdaknn._results.regression import RegressionFit
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn.exceptions import InputTypeError, emit_warning

# R's smoothing arguments, which are ignored with a warning.
_SMOOTHING_ARGUMENTS = ("h", "g", "ker")
# The arguments of R's search for a quantile, which are ignored silently.
_ROOT_FINDING_ARGUMENTS = ("a", "b", "tol", "iter_max", "fn")


def _squeeze_single_curve(estimates: ArrayLike) -> FloatArray:
    """Return `estimates` as an array with a row per curve; for one curve, return only its row."""
    values = to_positional_array(estimates)
    return values[0] if len(values) == 1 else values


def _fit_conditional_model(
    fdata0: CurvesLike,
    fdataobj: CurvesLike,
    y: ArrayLike,
    metric: MetricLike,
    metric_kwargs: Mapping[str, object],
) -> tuple[RegressionFit, Mapping[str, object]]:
    """Return the native kNN regression of `y` on `fdataobj`, and `fdata0` as its new data."""
    if ignored_names := [name for name in metric_kwargs if name in _SMOOTHING_ARGUMENTS]:
        emit_warning(
            f"Not used: {format_items(ignored_names)}. The smoothing is chosen by cross-validation."
        )
    metric_kwargs = {
        name: value for name, value in metric_kwargs.items() if name not in _SMOOTHING_ARGUMENTS
    }
    call, adapter = build_native_call("fregre_knn", {}, y, fdataobj, metric, metric_kwargs)
    return call.fit(None), adapter.build_newdata(fdata0, "fdata0")


def build_distribution_result(
    fit: RegressionFit, newdata: Mapping[str, object], y0: FloatArray
) -> Result:
    """Return the result of R's `cond.F`: the distribution function at `y0`, given `newdata`."""
    cdf_values = _squeeze_single_curve(fit.cdf(newdata, y0)).T
    mode = LazyField(_squeeze_single_curve, LazyField(fit.mode, newdata))
    fields = {"Fc": np.atleast_1d(cdf_values), "y0": y0, "mode": mode, "fit": fit}
    return Result("Conditional distribution", fields)


def cond_f(
    fdata0: CurvesLike,
    y0: ArrayLike,
    fdataobj: CurvesLike,
    y: ArrayLike,
    *,
    metric: MetricLike = "metric.lp",
    **kwargs: object,
) -> Result:
    """Estimate the conditional distribution function of the response, given a curve.

    The native estimator is used, so the numbers are not R's.

    Parameters
    ----------
    fdata0 : FDataGrid, DataFrame or array-like
        The curve to condition on, or several curves.
    y0 : float or array-like
        The response values at which to evaluate the distribution function.
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    y : array-like of shape (n_curves,)
        The numeric response.
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    **kwargs
        Arguments of the metric, such as `nderiv`.
        R's `h`, `g` and `ker` are ignored with a warning: cross-validation selects the smoothing.

    Returns
    -------
    Result
        The values `fc`, with a column for each curve if `fdata0` has several; `y0`; and the
        native `fit`.

    See Also
    --------
    cond_quantile : Quantiles of this distribution.
    cond_mode : Its mode.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fk.usc.cond_f(meat.absorp[:1], [-100, 100], meat.absorp[1:], meat.fat[1:]).fc.round(6)
    array([0., 1.])
    """
    fit, newdata = _fit_conditional_model(fdata0, fdataobj, y, metric, kwargs)
    return build_distribution_result(fit, newdata, to_float_array(y0, "y0").flatten())


def cond_quantile(
    qua: ArrayLike,
    fdata0: CurvesLike,
    fdataobj: CurvesLike,
    y: ArrayLike,
    *,
    metric: MetricLike = "metric.lp",
    **kwargs: object,
) -> FloatArray:
    """Estimate conditional quantiles of the response, given a curve.

    The native estimator is used, so the numbers are not R's.

    Parameters
    ----------
    qua : float or array-like
        The quantile level, or several, between 0 and 1.
    fdata0 : FDataGrid, DataFrame or array-like
        The curve to condition on, or several curves.
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    y : array-like of shape (n_curves,)
        The numeric response.
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    **kwargs
        Arguments of the metric, such as `nderiv`.
        R's `a`, `b`, `tol`, `iter_max` and `fn` are ignored; `h`, `g` and `ker` are ignored with
        a warning.

    Returns
    -------
    float or ndarray
        The quantiles, with a row for each curve if `fdata0` has several.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fk.usc.cond_quantile([0.1, 0.5, 0.9], meat.absorp[:1], meat.absorp[1:], meat.fat[1:]).shape
    (3,)
    """
    for level in to_float_array(qua, "qua").ravel():
        check_level(level, "qua")
    metric_kwargs = {
        name: value for name, value in kwargs.items() if name not in _ROOT_FINDING_ARGUMENTS
    }
    fit, newdata = _fit_conditional_model(fdata0, fdataobj, y, metric, metric_kwargs)
    return _squeeze_single_curve(fit.quantile(newdata, qua))


def cond_mode(fc: Result) -> FloatArray:
    """Estimate the conditional mode of the response.

    The native estimator is used, so the number is not R's, and does not depend on `y0`.

    Parameters
    ----------
    fc : Result
        The result of `cond_f`.

    Returns
    -------
    float or ndarray
        The mode, or one for each curve if `cond_f` was given several.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fc = fk.usc.cond_f(meat.absorp[:3], range(50), meat.absorp[3:], meat.fat[3:])
    >>> fk.usc.cond_mode(fc).shape
    (3,)
    """
    if not isinstance(fc, Result):
        raise InputTypeError(
            f"cond_mode takes the whole result of cond_f; got {type(fc).__name__}."
        )
    return np.asarray(fc["mode"])[()]
