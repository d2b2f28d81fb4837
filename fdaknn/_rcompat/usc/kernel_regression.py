"""fda.usc's kernel regression and partial linear model."""

from typing import Literal

from numpy.typing import ArrayLike

from fdaknn._api.option_types import FormulaData
from fdaknn._rcompat.distances import MetricLike, prepare_metric_input
from fdaknn._rcompat.engine import NativeCall, UserFormula
from fdaknn._rcompat.inputs import CurvesLike
from fdaknn._rcompat.options import KernelLike, OptionList, check_par_cv
from fdaknn._rcompat.usc.metrics import resolve_usc_metric
from fdaknn._rcompat.usc.results import (
    UscRegressionResult,
    build_kernel_regression_result,
    to_variable_mapping,
)
from fdaknn._rcompat.usc.tuning import (
    build_native_call,
    resolve_kernel_candidates,
    translate_kernel_options,
    tune_kernel_fit,
)
from fdaknn.exceptions import InputError


def fregre_np(
    fdataobj: CurvesLike,
    y: ArrayLike,
    h: float | None = None,
    ker: KernelLike = "AKer.norm",
    metric: MetricLike = "metric.lp",
    type_s: Literal["S.NW", "S.KNN"] = "S.NW",
    par_s: OptionList = None,
    **kwargs: object,
) -> UscRegressionResult:
    """Fit a kernel regression with a given bandwidth, or number of neighbours.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    y : array-like of shape (n_curves,)
        The numeric response.
    h : float, default=None
        The bandwidth, or with `"S.KNN"` the number of neighbours. None means the 10% quantile of
        the distances, scaled for the kernel, or n/10 neighbours (at least 3).
    ker : str or callable, default="AKer.norm"
        The kernel: `"AKer.norm"`, `"AKer.epa"`, `"AKer.tri"`, `"AKer.quar"`, `"AKer.cos"`,
        `"AKer.unif"`, the same names with the prefix `Ker.`, or a function on [0, 1].
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    type_s : {"S.NW", "S.KNN"}, default="S.NW"
        The smoother: one bandwidth for all curves, or for each curve the distance to its
        `h`-th nearest neighbour.
    par_s : mapping, default=None
        R's `par.S`. Its entry `w` multiplies the kernel weight of each training curve. Other
        entries have no effect.
    **kwargs
        Arguments of the metric, such as `nderiv`.

    Returns
    -------
    UscRegressionResult
        `fitted_values`, `residuals`, `r2`, `sr2`, `df`, `h_opt`, the hat matrix `H`, the distance
        matrix `mdist`, the native `fit`, and the methods `predict` and `summary`.

    See Also
    --------
    fregre_np_cv : Selection of `h` by cross-validation.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()[:160]
    >>> round(fk.usc.fregre_np(meat.absorp, meat.fat, h=3.78).r2, 4)
    0.2536
    """
    function_and_options = translate_kernel_options("fregre", ker, type_s, "GCV.S", par_s)
    call, adapter = build_native_call(*function_and_options, y, fdataobj, metric, kwargs)
    candidates = resolve_kernel_candidates(call, h, search=False)
    if len(candidates) > 1:
        raise InputError(f"h has {len(candidates)} values; to choose among them, use fregre_np_cv.")
    return build_kernel_regression_result(tune_kernel_fit(call, candidates), adapter)


def fregre_np_cv(
    fdataobj: CurvesLike,
    y: ArrayLike,
    h: ArrayLike | None = None,
    ker: KernelLike = "AKer.norm",
    metric: MetricLike = "metric.lp",
    type_cv: Literal["GCV.S", "CV.S"] = "GCV.S",
    type_s: Literal["S.NW", "S.KNN"] = "S.NW",
    par_cv: OptionList = None,
    par_s: OptionList = None,
    **kwargs: object,
) -> UscRegressionResult:
    """Fit a kernel regression with a cross-validated bandwidth, or number of neighbours.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    y : array-like of shape (n_curves,)
        The numeric response.
    h : float or array-like, default=None
        The candidate bandwidths, or with `"S.KNN"` numbers of neighbours. None means 51
        bandwidths between the scaled 2.5% and 25% quantiles of the distances, or up to 51
        numbers of neighbours from 2 to n/4.
    ker : str or callable, default="AKer.norm"
        The kernel: `"AKer.norm"`, `"AKer.epa"`, `"AKer.tri"`, `"AKer.quar"`, `"AKer.cos"`,
        `"AKer.unif"`, the same names with the prefix `Ker.`, or a function on [0, 1].
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    type_cv : {"GCV.S", "CV.S"}, default="GCV.S"
        The criterion: generalised cross-validation, which skips candidates with more than n/2
        degrees of freedom, or leave-one-out cross-validation.
    type_s : {"S.NW", "S.KNN"}, default="S.NW"
        The smoother: one bandwidth for all curves, or for each curve the distance to its
        `h`-th nearest neighbour.
    par_cv : mapping, default=None
        R's `par.CV`. It has no effect; entries that differ from R's defaults cause a warning.
    par_s : mapping, default=None
        R's `par.S`. Its entry `w` multiplies the kernel weight of each training curve. Other
        entries have no effect.
    **kwargs
        Arguments of the metric, such as `nderiv`.

    Returns
    -------
    UscRegressionResult
        The candidates `h`, their criteria `gcv` and the selected `h_opt`; `fitted_values`,
        `residuals`, `r2`, `sr2`, `df`, `H`, `mdist`, the native `fit`, and the methods `predict`
        and `summary`.

    See Also
    --------
    fregre_np : The fit with a given `h`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()[:160]
    >>> result = fk.usc.fregre_np_cv(meat.absorp, meat.fat, metric="semimetric.deriv", nderiv=2)
    >>> round(result.r2, 4)
    0.9922
    """
    check_par_cv(par_cv)
    function_and_options = translate_kernel_options("fregre", ker, type_s, type_cv, par_s)
    call, adapter = build_native_call(*function_and_options, y, fdataobj, metric, kwargs)
    candidates = resolve_kernel_candidates(call, h)
    return build_kernel_regression_result(tune_kernel_fit(call, candidates), adapter)


def fregre_plm(
    formula: str,
    data: FormulaData,
    h: ArrayLike | None = None,
    ker: KernelLike = "AKer.norm",
    metric: MetricLike = "metric.lp",
    type_cv: Literal["GCV.S", "CV.S"] = "GCV.S",
    type_s: Literal["S.NW", "S.KNN"] = "S.NW",
    par_cv: OptionList = None,
    par_s: OptionList = None,
    **kwargs: object,
) -> UscRegressionResult:
    """Fit a partial linear model: linear in scalar terms, and nonparametric in the curves.

    Parameters
    ----------
    formula : str
        The model, such as `"y ~ z1 + z2 + x"`, where `x` names the only variable of curves.
    data : DataFrame or mapping
        The variables of `formula`, such as the result of `ldata`.
    h : float or array-like, default=None
        The candidate bandwidths, or with `"S.KNN"` numbers of neighbours. None means 51
        bandwidths between the scaled 2.5% and 25% quantiles of the distances, or up to 51
        numbers of neighbours from 2 to n/4. All candidates are scored, whereas R uses only the
        first.
    ker : str or callable, default="AKer.norm"
        The kernel: `"AKer.norm"`, `"AKer.epa"`, `"AKer.tri"`, `"AKer.quar"`, `"AKer.cos"`,
        `"AKer.unif"`, the same names with the prefix `Ker.`, or a function on [0, 1].
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    type_cv : {"GCV.S", "CV.S"}, default="GCV.S"
        The criterion: generalised cross-validation, which skips candidates with more than n/2
        degrees of freedom, or leave-one-out cross-validation.
    type_s : {"S.NW", "S.KNN"}, default="S.NW"
        The smoother: one bandwidth for all curves, or for each curve the distance to its
        `h`-th nearest neighbour.
    par_cv : mapping, default=None
        R's `par.CV`. It has no effect; entries that differ from R's defaults cause a warning.
    par_s : mapping, default=None
        R's `par.S`. Its entry `w` multiplies the kernel weight of each training curve. Other
        entries have no effect.
    **kwargs
        Arguments of the metric, such as `nderiv`.

    Returns
    -------
    UscRegressionResult
        The linear coefficients `betah` and their table `coefficients`; `h`, `gcv`, `h_opt`,
        `fitted_values`, `residuals`, `r2`, `sr2`, the native `fit`, and the methods `predict` and
        `summary`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> data = {"df": meat[["fat", "water"]], "x": meat.absorp}
    >>> fk.usc.fregre_plm("fat ~ water + x", data).betah.round(1)
    array([-1.3])
    """
    check_par_cv(par_cv)
    function_name, options = translate_kernel_options("fregre", ker, type_s, type_cv, par_s)
    user_formula = UserFormula(formula, data)
    curves = user_formula.get_single_curve_argument()
    resolved_metric = resolve_usc_metric(metric, curves, kwargs)
    term, source, variable, adapter = prepare_metric_input(
        resolved_metric, curves, None, curves.name
    )
    variables = {**to_variable_mapping(data), source: variable}
    call = NativeCall(function_name, term, source, variables, options, user_formula)
    candidates = resolve_kernel_candidates(call, h, symmetric_kernel=call.options["kernel"])
    return build_kernel_regression_result(
        tune_kernel_fit(call, candidates), adapter, has_formula=True
    )
