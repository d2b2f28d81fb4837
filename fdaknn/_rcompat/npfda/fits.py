"""npfda's regression and classification functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._rcompat.candidates import (
    build_npfda_bandwidths,
    build_npfda_neighbor_counts,
    parse_neighbor_counts,
)
from fdaknn._rcompat.distances import DISTANCE_VARIABLE, prepare_metric_input
from fdaknn._rcompat.engine import NativeCall, enable_local_k
from fdaknn._rcompat.fields import Result
from fdaknn._rcompat.inputs import CurveArgument, CurvesLike, extract_curves, to_positional_array
from fdaknn._rcompat.npfda import results
from fdaknn._rcompat.npfda.semimetrics import NpfdaSemimetric, resolve_npfda_semimetric
from fdaknn._rcompat.options import NPFDA_KERNELS, resolve_r_kernel
from fdaknn._results.interval_options import check_level
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_integer, check_positive

# The variables that a native fit predicts at; None stands for the training curves.
NativeNewData = Mapping[str, object] | None
# One of npfda's kernel names, or a function on [0, 1].
type NpfdaKernel = (
    Literal["quadratic", "triangle", "indicator"] | Callable[[FloatArray], FloatArray]
)

# The smallest default k of npfda's `ffunopare.knn.gcv`.
_CURVE_RESPONSE_MIN_K = 5


def _translate_npfda_call(
    function_name: str,
    response_name: str,
    response: CurvesLike,
    curves: CurvesLike,
    pred: CurvesLike | None,
    kind_of_kernel: NpfdaKernel,
    semimetric: NpfdaSemimetric,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> tuple[NativeCall, NativeNewData]:
    """Return the call of the native function `function_name`, and its `newdata` for `pred`.

    `response_name` is the name of the response's argument; "responses" means that it holds curves.
    `args` and `kwargs` are the semi-metric's arguments.
    """
    training_curves = CurveArgument.from_value(curves, "curves")
    if response_name == "responses":
        response_curves = CurveArgument.from_value(response, response_name)
        training_curves.check_row_count(len(response_curves), response_name)
        y = response_curves.curves
    else:
        y = training_curves.parse_response(response, response_name)
    metric = resolve_npfda_semimetric(semimetric, training_curves, args, kwargs)
    n = len(training_curves)
    metric_shape = getattr(metric, "shape", ())
    if pred is not None and metric_shape == (n + len(extract_curves(pred, "pred")),) * 2:
        # The matrix covers the training curves followed by those of `pred`.
        joint_distances = to_float_array(metric, "semimetric")
        metric, pred = joint_distances[:n, :n], {DISTANCE_VARIABLE: joint_distances[n:, :n]}
    term, source, variable, adapter = prepare_metric_input(metric, training_curves, y)
    kernel = resolve_r_kernel("kind_of_kernel", kind_of_kernel, NPFDA_KERNELS)
    options = {"kernel": kernel, "ties": "all"}
    call = NativeCall(function_name, term, source, {"y": y, source: variable}, options)
    return call, None if pred is None else adapter.build_newdata(pred, "pred")


def _fit_with_given_k(call: NativeCall, newdata: NativeNewData, neighbour: int) -> Result:
    """Return the result of `call` with k = `neighbour`, with predictions at `newdata`."""
    k = check_integer("neighbour", neighbour, 1, call.n_rows, " (the number of complete curves)")
    fit = call.fit(k)
    # R counts a training curve among its k neighbours and then removes it, which leaves k - 1.
    return results.build_global_k_result(
        fit, to_positional_array(fit.predict(newdata)), [max(k - 1, 1)]
    )


def _fit_with_local_k(call: NativeCall, newdata: NativeNewData) -> Result:
    """Return the result of `call` with a k for each curve, with predictions at `newdata`."""
    counts = build_npfda_neighbor_counts(call.n_rows)
    fit = enable_local_k(call.fit(counts))
    return results.build_local_k_result(fit, to_positional_array(fit.predict(newdata)), counts)


def _parse_knearest(call: NativeCall, knearest: ArrayLike | None) -> list[int] | None:
    """Return the candidates `knearest` as validated integers, or None if it is None."""
    return None if knearest is None else parse_neighbor_counts("knearest", knearest, call.n_rows)


def funopare_knn(
    response: ArrayLike,
    curves: CurvesLike,
    pred: CurvesLike | None,
    neighbour: int,
    *args: object,
    kind_of_kernel: NpfdaKernel = "quadratic",
    semimetric: NpfdaSemimetric = "deriv",
    **kwargs: object,
) -> Result:
    """Fit a kernel regression on a given number of nearest curves (R's `funopare.knn`).

    Parameters
    ----------
    response : array-like of shape (n,)
        The numeric response of each training curve.
    curves : array-like, DataFrame or FDataGrid
        The n training curves, one in each row.
    pred : array-like, DataFrame, FDataGrid or None
        The curves to predict at. A vector is one curve; None means the training curves.
    neighbour : int
        The number of neighbours. Following R, `estimated_values` use one fewer (at least 1).
    *args
        The semi-metric's arguments after its curves, such as `q`, `nknot` and `range_grid`.
    kind_of_kernel : {"quadratic", "triangle", "indicator"} or callable, default="quadratic"
        The kernel on [0, 1]: 1 - u², 1 - u, 1, or a function of u.
    semimetric : str, callable or array-like, default="deriv"
        One of "deriv", "pca", "fourier", "hshift" and "mplsr"; a function of two matrices of curves
        that returns their distances; or a distance matrix. The matrix covers `curves` followed by
        `pred`, or covers `curves` alone, and then `pred` holds the distances to those.
    **kwargs
        The semi-metric's arguments, by name.

    Returns
    -------
    Result
        The leave-one-out `estimated_values` and their `mse`; `predicted_values` at `pred`;
        k as `knearest_opt`; the leave-one-out `bandwidths`; and the native `fit`.

    See Also
    --------
    funopare_knn_gcv : Select one k by leave-one-out.
    funopare_knn_lcv : Select a k for each curve.
    fdaknn.fregre_knn : The formula interface.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> learn, test = meat.iloc[:160], meat.iloc[160:]
    >>> round(fk.npfda.funopare_knn(learn.fat, learn.absorp, test.absorp, 7, 2, 20).mse, 4)
    2.9841
    """
    call, newdata = _translate_npfda_call(
        "fregre_knn", "response", response, curves, pred, kind_of_kernel, semimetric, args, kwargs
    )
    return _fit_with_given_k(call, newdata, neighbour)


def funopare_knn_gcv(
    response: ArrayLike,
    curves: CurvesLike,
    pred: CurvesLike | None,
    *args: object,
    kind_of_kernel: NpfdaKernel = "quadratic",
    semimetric: NpfdaSemimetric = "deriv",
    **kwargs: object,
) -> Result:
    """Fit a kNN kernel regression with one k chosen by leave-one-out (R's `funopare.knn.gcv`).

    The candidates run from 10 to n/2 in steps of n/100, rounded up; below 22 curves, from 1.

    Parameters
    ----------
    response : array-like of shape (n,)
        The numeric response of each training curve.
    curves : array-like, DataFrame or FDataGrid
        The n training curves, one in each row.
    pred : array-like, DataFrame, FDataGrid or None
        The curves to predict at. A vector is one curve; None means the training curves.
    *args
        The semi-metric's arguments after its curves, such as `q`, `nknot` and `range_grid`.
    kind_of_kernel : {"quadratic", "triangle", "indicator"} or callable, default="quadratic"
        The kernel on [0, 1]: 1 - u², 1 - u, 1, or a function of u.
    semimetric : str, callable or array-like, default="deriv"
        One of "deriv", "pca", "fourier", "hshift" and "mplsr"; a function of two matrices of curves
        that returns their distances; or a distance matrix. The matrix covers `curves` followed by
        `pred`, or covers `curves` alone, and then `pred` holds the distances to those.
    **kwargs
        The semi-metric's arguments, by name.

    Returns
    -------
    Result
        The leave-one-out `estimated_values` and their `mse`; `predicted_values` at `pred`;
        the selected k as `knearest_opt`; the leave-one-out `bandwidths`; and the native `fit`.

    See Also
    --------
    funopare_knn : Regression with a given k.
    funopare_knn_lcv : Select a k for each curve.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> learn, test = meat.iloc[:160], meat.iloc[160:]
    >>> result = fk.npfda.funopare_knn_gcv(learn.fat, learn.absorp, test.absorp, 2, 20, (0, 1))
    >>> result.knearest_opt, round(float(((result.predicted_values - test.fat) ** 2).mean()), 3)
    (10, 1.885)
    """
    call, newdata = _translate_npfda_call(
        "fregre_knn", "response", response, curves, pred, kind_of_kernel, semimetric, args, kwargs
    )
    fit = call.fit(build_npfda_neighbor_counts(call.n_rows))
    return results.build_global_k_result(
        fit, to_positional_array(fit.predict(newdata)), [fit.k_opt]
    )


def funopare_knn_lcv(
    response: ArrayLike,
    curves: CurvesLike,
    pred: CurvesLike | None,
    *args: object,
    kind_of_kernel: NpfdaKernel = "quadratic",
    semimetric: NpfdaSemimetric = "deriv",
    **kwargs: object,
) -> Result:
    """Fit a kNN kernel regression with a k for each curve (R's `funopare.knn.lcv`).

    Each training curve gets the k that minimises its leave-one-out error, and a new curve uses the
    k of its nearest training curve. So `mse` is a training error; report `honest_mse`. The
    candidates run from 10 to n/2 in steps of n/100, rounded up; below 22 curves, from 1.

    Parameters
    ----------
    response : array-like of shape (n,)
        The numeric response of each training curve.
    curves : array-like, DataFrame or FDataGrid
        The n training curves, one in each row.
    pred : array-like, DataFrame, FDataGrid or None
        The curves to predict at. A vector is one curve; None means the training curves.
    *args
        The semi-metric's arguments after its curves, such as `q`, `nknot` and `range_grid`.
    kind_of_kernel : {"quadratic", "triangle", "indicator"} or callable, default="quadratic"
        The kernel on [0, 1]: 1 - u², 1 - u, 1, or a function of u.
    semimetric : str, callable or array-like, default="deriv"
        One of "deriv", "pca", "fourier", "hshift" and "mplsr"; a function of two matrices of curves
        that returns their distances; or a distance matrix. The matrix covers `curves` followed by
        `pred`, or covers `curves` alone, and then `pred` holds the distances to those.
    **kwargs
        The semi-metric's arguments, by name.

    Returns
    -------
    Result
        The leave-one-out `estimated_values` and their `mse`; `predicted_values` at `pred`;
        the out-of-sample `honest_mse`; each training curve's `knearest_opt` and `bandwidths`; and
        the native `fit`.

    See Also
    --------
    funopare_knn_gcv : Select one k for all curves.
    funopadi_knn_lcv : The same method for classes.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> learn, test = meat.iloc[:160], meat.iloc[160:]
    >>> result = fk.npfda.funopare_knn_lcv(learn.fat, learn.absorp, test.absorp, 2, 20, (0, 1))
    >>> round(result.mse, 3), result.honest_mse > 3
    (2.286, True)
    """
    call, newdata = _translate_npfda_call(
        "fregre_knn", "response", response, curves, pred, kind_of_kernel, semimetric, args, kwargs
    )
    return _fit_with_local_k(call, newdata)


def funopare_kernel(
    response: ArrayLike,
    curves: CurvesLike,
    pred: CurvesLike | None,
    bandwidth: float,
    *args: object,
    kind_of_kernel: NpfdaKernel = "quadratic",
    semimetric: NpfdaSemimetric = "deriv",
    **kwargs: object,
) -> Result:
    """Fit a kernel regression with a given bandwidth (R's `funopare.kernel`).

    A curve whose window is empty is estimated from its nearest training curve.

    Parameters
    ----------
    response : array-like of shape (n,)
        The numeric response of each training curve.
    curves : array-like, DataFrame or FDataGrid
        The n training curves, one in each row.
    pred : array-like, DataFrame, FDataGrid or None
        The curves to predict at. A vector is one curve; None means the training curves.
    bandwidth : float
        The positive bandwidth, in the units of the semi-metric.
    *args
        The semi-metric's arguments after its curves, such as `q`, `nknot` and `range_grid`.
    kind_of_kernel : {"quadratic", "triangle", "indicator"} or callable, default="quadratic"
        The kernel on [0, 1]: 1 - u², 1 - u, 1, or a function of u.
    semimetric : str, callable or array-like, default="deriv"
        One of "deriv", "pca", "fourier", "hshift" and "mplsr"; a function of two matrices of curves
        that returns their distances; or a distance matrix. The matrix covers `curves` followed by
        `pred`, or covers `curves` alone, and then `pred` holds the distances to those.
    **kwargs
        The semi-metric's arguments, by name.

    Returns
    -------
    Result
        The leave-one-out `estimated_values` and their `mse`; `predicted_values` at `pred`;
        the bandwidth as `hopt` and `hseq`; and the native `fit`.

    See Also
    --------
    funopare_kernel_cv : Select the bandwidth by leave-one-out.
    fdaknn.fregre_np : The formula interface.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> learn, test = meat.iloc[:160], meat.iloc[160:]
    >>> fk.npfda.funopare_kernel(learn.fat, learn.absorp, test.absorp, 9, 2, 20, (0, 1)).hopt
    9.0
    """
    call, newdata = _translate_npfda_call(
        "fregre_np", "response", response, curves, pred, kind_of_kernel, semimetric, args, kwargs
    )
    fit = call.fit(check_positive("bandwidth", bandwidth))
    return results.build_bandwidth_result(
        fit, to_positional_array(fit.predict(newdata)), np.array([fit.h_opt])
    )


def funopare_kernel_cv(
    response: ArrayLike,
    curves: CurvesLike,
    pred: CurvesLike | None,
    *args: object,
    h_range: ArrayLike | None = None,
    kind_of_kernel: NpfdaKernel = "quadratic",
    semimetric: NpfdaSemimetric = "deriv",
    **kwargs: object,
) -> Result:
    """Fit a kernel regression with a bandwidth chosen by leave-one-out (R's `funopare.kernel.cv`).

    Parameters
    ----------
    response : array-like of shape (n,)
        The numeric response of each training curve.
    curves : array-like, DataFrame or FDataGrid
        The n training curves, one in each row.
    pred : array-like, DataFrame, FDataGrid or None
        The curves to predict at. A vector is one curve; None means the training curves.
    *args
        The semi-metric's arguments after its curves, such as `q`, `nknot` and `range_grid`.
    h_range : pair of float, default=None
        The ends of 20 evenly spaced candidates. With None, each of the 20 is 1.1 times the last,
        from the first above the 5% quantile of the distances that leaves no window empty.
    kind_of_kernel : {"quadratic", "triangle", "indicator"} or callable, default="quadratic"
        The kernel on [0, 1]: 1 - u², 1 - u, 1, or a function of u.
    semimetric : str, callable or array-like, default="deriv"
        One of "deriv", "pca", "fourier", "hshift" and "mplsr"; a function of two matrices of curves
        that returns their distances; or a distance matrix. The matrix covers `curves` followed by
        `pred`, or covers `curves` alone, and then `pred` holds the distances to those.
    **kwargs
        The semi-metric's arguments, by name.

    Returns
    -------
    Result
        The leave-one-out `estimated_values` and their `mse`; `predicted_values` at `pred`;
        the candidates `hseq`; the selected bandwidth `hopt`; and the native `fit`.

    See Also
    --------
    funopare_kernel : Regression with a given bandwidth.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> learn, test = meat.iloc[:160], meat.iloc[160:]
    >>> result = fk.npfda.funopare_kernel_cv(learn.fat, learn.absorp, test.absorp, 2, 20, (0, 1))
    >>> bool(result.hopt == result.hseq[0])
    True
    """
    call, newdata = _translate_npfda_call(
        "fregre_np", "response", response, curves, pred, kind_of_kernel, semimetric, args, kwargs
    )
    hseq = build_npfda_bandwidths(call.build_neighbor_index(), call.options["kernel"], h_range)
    fit = call.fit(hseq)
    return results.build_bandwidth_result(fit, to_positional_array(fit.predict(newdata)), hseq)


def funopadi_knn_lcv(
    classes: ArrayLike,
    curves: CurvesLike,
    pred: CurvesLike | None,
    *args: object,
    kind_of_kernel: NpfdaKernel = "quadratic",
    semimetric: NpfdaSemimetric = "deriv",
    **kwargs: object,
) -> Result:
    """Fit a kNN kernel classifier with a k for each curve (R's `funopadi.knn.lcv`).

    Each training curve gets the k that minimises its leave-one-out Brier score, and a new curve
    uses the k of its nearest training curve. So `misclas` is a training error; report
    `honest_misclas`. The candidates run from 10 to n/2 in steps of n/100, rounded up; below 22
    curves, from 1.

    Parameters
    ----------
    classes : array-like of shape (n,)
        The class label of each training curve, of any type.
    curves : array-like, DataFrame or FDataGrid
        The n training curves, one in each row.
    pred : array-like, DataFrame, FDataGrid or None
        The curves to predict at. A vector is one curve; None means the training curves.
    *args
        The semi-metric's arguments after its curves, such as `q`, `nknot` and `range_grid`.
    kind_of_kernel : {"quadratic", "triangle", "indicator"} or callable, default="quadratic"
        The kernel on [0, 1]: 1 - u², 1 - u, 1, or a function of u.
    semimetric : str, callable or array-like, default="deriv"
        One of "deriv", "pca", "fourier", "hshift" and "mplsr"; a function of two matrices of curves
        that returns their distances; or a distance matrix. The matrix covers `curves` followed by
        `pred`, or covers `curves` alone, and then `pred` holds the distances to those.
    **kwargs
        The semi-metric's arguments, by name.

    Returns
    -------
    Result
        The leave-one-out labels `estimated_classnumber` and their error rate `misclas`; the labels
        `predicted_classnumber` at `pred`; the out-of-sample `honest_misclas`; each training curve's
        `knearest_opt` and `bandwidths`; and the native `fit`.

    See Also
    --------
    funopare_knn_lcv : The same method for a numeric response.
    fdaknn.classif_knn : The formula interface.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> learn, test = meat.iloc[:160], meat.iloc[160:]
    >>> result = fk.npfda.funopadi_knn_lcv(learn.fat > 20, learn.absorp, test.absorp, 2, 20)
    >>> bool((result.predicted_classnumber == (test.fat > 20)).mean() > 0.9)
    True
    """
    call, newdata = _translate_npfda_call(
        "classif_knn", "classes", classes, curves, pred, kind_of_kernel, semimetric, args, kwargs
    )
    return _fit_with_local_k(call, newdata)


def ffunopare_knn(
    responses: CurvesLike,
    curves: CurvesLike,
    pred: CurvesLike | None,
    neighbour: int,
    *args: object,
    kind_of_kernel: NpfdaKernel = "quadratic",
    semimetric: NpfdaSemimetric = "deriv",
    **kwargs: object,
) -> Result:
    """Fit a kNN kernel regression of curves on curves with a given k (R's `ffunopare.knn`).

    Parameters
    ----------
    responses : array-like, DataFrame or FDataGrid
        The response curve of each training curve, one in each row.
    curves : array-like, DataFrame or FDataGrid
        The n training curves, one in each row.
    pred : array-like, DataFrame, FDataGrid or None
        The curves to predict at. A vector is one curve; None means the training curves.
    neighbour : int
        The number of neighbours. Following R, `estimated_values` use one fewer (at least 1).
    *args
        The semi-metric's arguments after its curves, such as `q`, `nknot` and `range_grid`.
    kind_of_kernel : {"quadratic", "triangle", "indicator"} or callable, default="quadratic"
        The kernel on [0, 1]: 1 - u², 1 - u, 1, or a function of u.
    semimetric : str, callable or array-like, default="deriv"
        One of "deriv", "pca", "fourier", "hshift" and "mplsr"; a function of two matrices of curves
        that returns their distances; or a distance matrix. The matrix covers `curves` followed by
        `pred`, or covers `curves` alone, and then `pred` holds the distances to those.
    **kwargs
        The semi-metric's arguments, by name.

    Returns
    -------
    Result
        The leave-one-out `estimated_values`, and `predicted_values` at `pred`, a curve in each row;
        `cv` (also `mse`), the mean squared error over curves and points; k as `knearest_opt`; the
        leave-one-out `bandwidths`; and the native `fit`.

    See Also
    --------
    ffunopare_knn_gcv : Select k by leave-one-out.
    funopare_knn : The same method for a numeric response.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> learn, test = meat.iloc[:160], meat.iloc[160:]
    >>> result = fk.npfda.ffunopare_knn(learn.absorp, learn.absorp, test.absorp, 5, 0, 20)
    >>> result.predicted_values.shape
    (55, 100)
    """
    call, newdata = _translate_npfda_call(
        "fregre_knn", "responses", responses, curves, pred, kind_of_kernel, semimetric, args, kwargs
    )
    return _fit_with_given_k(call, newdata, neighbour)


def ffunopare_knn_gcv(
    responses: CurvesLike,
    curves: CurvesLike,
    pred: CurvesLike | None,
    *args: object,
    knearest: ArrayLike | None = None,
    kind_of_kernel: NpfdaKernel = "quadratic",
    semimetric: NpfdaSemimetric = "deriv",
    **kwargs: object,
) -> Result:
    """Fit a kNN regression of curves on curves, with k by leave-one-out (R's `ffunopare.knn.gcv`).

    Parameters
    ----------
    responses : array-like, DataFrame or FDataGrid
        The response curve of each training curve, one in each row.
    curves : array-like, DataFrame or FDataGrid
        The n training curves, one in each row.
    pred : array-like, DataFrame, FDataGrid or None
        The curves to predict at. A vector is one curve; None means the training curves.
    *args
        The semi-metric's arguments after its curves, such as `q`, `nknot` and `range_grid`.
    knearest : int or sequence of int, default=None
        The candidates for k. With None they run from 5 to n/2 in steps of n/100, rounded up; below
        12 curves, from 1.
    kind_of_kernel : {"quadratic", "triangle", "indicator"} or callable, default="quadratic"
        The kernel on [0, 1]: 1 - u², 1 - u, 1, or a function of u.
    semimetric : str, callable or array-like, default="deriv"
        One of "deriv", "pca", "fourier", "hshift" and "mplsr"; a function of two matrices of curves
        that returns their distances; or a distance matrix. The matrix covers `curves` followed by
        `pred`, or covers `curves` alone, and then `pred` holds the distances to those.
    **kwargs
        The semi-metric's arguments, by name.

    Returns
    -------
    Result
        The leave-one-out `estimated_values`, and `predicted_values` at `pred`, a curve in each row;
        `cv` (also `mse`), the mean squared error over curves and points; the selected k as
        `knearest_opt`; the leave-one-out `bandwidths`; and the native `fit`.

    See Also
    --------
    ffunopare_knn : Regression of curves on curves with a given k.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> learn, test = meat.iloc[:160], meat.iloc[160:]
    >>> fk.npfda.ffunopare_knn_gcv(learn.absorp, learn.absorp, test.absorp, 0, 20).knearest_opt
    5
    """
    call, newdata = _translate_npfda_call(
        "fregre_knn", "responses", responses, curves, pred, kind_of_kernel, semimetric, args, kwargs
    )
    k = call.select_pointwise_k(
        _parse_knearest(call, knearest)
        or build_npfda_neighbor_counts(call.n_rows, min_count=_CURVE_RESPONSE_MIN_K)
    )
    fit = call.fit(k)
    return results.build_global_k_result(fit, to_positional_array(fit.predict(newdata)), [k])


def funopare_quantile_lcv(
    response: ArrayLike,
    curves: CurvesLike,
    pred: CurvesLike | None,
    *args: object,
    alpha: ArrayLike = (0.05, 0.5, 0.95),
    knearest: ArrayLike | None = None,
    kind_of_kernel: NpfdaKernel = "quadratic",
    semimetric: NpfdaSemimetric = "deriv",
    **kwargs: object,
) -> Result:
    """Estimate conditional quantiles of the response (R's `funopare.quantile.lcv`).

    They are those of a kNN regression plus its neighbours' residuals, with k chosen by
    leave-one-out. The numbers differ from R's, which depend on the order of the rows and on the
    response's units.

    Parameters
    ----------
    response : array-like of shape (n,)
        The numeric response of each training curve.
    curves : array-like, DataFrame or FDataGrid
        The n training curves, one in each row.
    pred : array-like, DataFrame, FDataGrid or None
        The curves to predict at. A vector is one curve; None means the training curves.
    *args
        The semi-metric's arguments after its curves, such as `q`, `nknot` and `range_grid`.
    alpha : float or sequence of float, default=(0.05, 0.5, 0.95)
        The quantile levels, strictly between 0 and 1.
    knearest : int or sequence of int, default=None
        The candidates for k. None selects them automatically, up to n/2.
    kind_of_kernel : {"quadratic", "triangle", "indicator"} or callable, default="quadratic"
        The kernel on [0, 1]: 1 - u², 1 - u, 1, or a function of u.
    semimetric : str, callable or array-like, default="deriv"
        One of "deriv", "pca", "fourier", "hshift" and "mplsr"; a function of two matrices of curves
        that returns their distances; or a distance matrix. The matrix covers `curves` followed by
        `pred`, or covers `curves` alone, and then `pred` holds the distances to those.
    **kwargs
        The semi-metric's arguments, by name.

    Returns
    -------
    Result
        The leave-one-out `estimated_values`, and `predicted_values` at `pred`, with a column for
        each level (vectors for one level); `mse`, the error of the leave-one-out median; `alpha`;
        the selected k as `knearest_opt`; and the native `fit`.

    See Also
    --------
    funopare_mode_lcv : The mode of the same distribution.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> learn, test = meat.iloc[:160], meat.iloc[160:]
    >>> result = fk.npfda.funopare_quantile_lcv(learn.fat, learn.absorp, test.absorp, 2, 20)
    >>> result.predicted_values.shape
    (55, 3)
    """
    levels = np.array(
        [check_level(level, "alpha") for level in to_float_array(alpha, "alpha").ravel()]
    )
    call, newdata = _translate_npfda_call(
        "fregre_knn", "response", response, curves, pred, kind_of_kernel, semimetric, args, kwargs
    )
    fit = call.fit(_parse_knearest(call, knearest))
    return results.build_conditional_result(
        fit, to_positional_array(fit.quantile(newdata, levels)), levels
    )


def funopare_mode_lcv(
    response: ArrayLike,
    curves: CurvesLike,
    pred: CurvesLike | None,
    *args: object,
    knearest: ArrayLike | None = None,
    kind_of_kernel: NpfdaKernel = "quadratic",
    semimetric: NpfdaSemimetric = "deriv",
    **kwargs: object,
) -> Result:
    """Estimate the conditional mode of the response (R's `funopare.mode.lcv`).

    It is the mode of a kNN regression plus its neighbours' residuals, with k chosen by
    leave-one-out. The numbers differ from R's, which depend on the order of the rows and on the
    response's units.

    Parameters
    ----------
    response : array-like of shape (n,)
        The numeric response of each training curve.
    curves : array-like, DataFrame or FDataGrid
        The n training curves, one in each row.
    pred : array-like, DataFrame, FDataGrid or None
        The curves to predict at. A vector is one curve; None means the training curves.
    *args
        The semi-metric's arguments after its curves, such as `q`, `nknot` and `range_grid`.
    knearest : int or sequence of int, default=None
        The candidates for k. None selects them automatically, up to n/2.
    kind_of_kernel : {"quadratic", "triangle", "indicator"} or callable, default="quadratic"
        The kernel on [0, 1]: 1 - u², 1 - u, 1, or a function of u.
    semimetric : str, callable or array-like, default="deriv"
        One of "deriv", "pca", "fourier", "hshift" and "mplsr"; a function of two matrices of curves
        that returns their distances; or a distance matrix. The matrix covers `curves` followed by
        `pred`, or covers `curves` alone, and then `pred` holds the distances to those.
    **kwargs
        The semi-metric's arguments, by name.

    Returns
    -------
    Result
        The leave-one-out `estimated_values` and their `mse`; `predicted_values` at `pred`;
        the selected k as `knearest_opt`; and the native `fit`.

    See Also
    --------
    funopare_quantile_lcv : Quantiles of the same distribution.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> learn, test = meat.iloc[:160], meat.iloc[160:]
    >>> fk.npfda.funopare_mode_lcv(learn.fat, learn.absorp, test.absorp, 2, 20).mse < 5
    True
    """
    call, newdata = _translate_npfda_call(
        "fregre_knn", "response", response, curves, pred, kind_of_kernel, semimetric, args, kwargs
    )
    fit = call.fit(_parse_knearest(call, knearest))
    return results.build_conditional_result(fit, to_positional_array(fit.mode(newdata)), None)
