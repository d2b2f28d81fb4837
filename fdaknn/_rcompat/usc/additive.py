"""fda.usc's additive models, implemented with the native additive models."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from skfda.representation.basis import Basis, FourierBasis

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._api.option_types import FormulaData
from fdaknn._curves.curves import Curves
from fdaknn._formula.scope import get_caller_scope
from fdaknn._frames.table import MatrixColumn, VariableTable, convert_to_column
from fdaknn._rcompat import engine
from fdaknn._rcompat.distances import DistanceFunction, NewDataAdapter, prepare_metric_input
from fdaknn._rcompat.fields import LazyField, Result, build_attribute_fields
from fdaknn._rcompat.inputs import CurveArgument, to_positional_array
from fdaknn._rcompat.options import FamilyLike, OptionList, to_keyword_arguments
from fdaknn._rcompat.terms import MetricTerm
from fdaknn._rcompat.usc.linear_formulas import BasesLike, classif_glm, fregre_glm
from fdaknn._rcompat.usc.linear_model import LinearModelResult
from fdaknn._rcompat.usc.metrics import resolve_usc_metric
from fdaknn._rcompat.usc.results import (
    DecisionRuleResult,
    UscRegressionResult,
    convert_formula_newdata,
    to_variable_mapping,
)
from fdaknn._results.additive import AdditiveClassificationFit, AdditiveRegressionFit
from fdaknn._results.interval_options import check_level
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.validation import check_choice
from fdaknn.exceptions import InputError, emit_warning

# Maps a variable of curves to its distance term, distance function or distance matrix.
MetricResolver = Callable[[CurveArgument], MetricTerm | DistanceFunction | ArrayLike]
# Converts R-style new data to the variables that the native fit reads.
NewDataConverter = Callable[[FormulaData], Mapping[str, object]]

# Matches mgcv's smooth term `s(variable, ...)`; group 1 is the variable.
_SMOOTH_TERM_PATTERN = re.compile(
    r"(?<![\w.])s\(\s*(`[^`]+`|[\w.]+(?:\([^()]*\))?)\s*(?:,\s*\w+\s*=[^()]*)?\)"
)
# R's field names, mapped to attributes of the native fit.
_ADDITIVE_FIELDS = {"fitted.values": "fitted_values", "residuals": "residuals", "r2": "r2"}


def _get_curve_option(
    argument_name: str, option: object, data: FormulaData, curves: CurveArgument
) -> object:
    """Return the entry of `option` for `curves`, or `option` itself if it is not a mapping.

    Raise InputError if a key of `option` is not a variable of `data`.
    """
    if not isinstance(option, Mapping):
        return option
    if unknown_names := [name for name in option if name not in VariableTable(data)]:
        raise InputError(
            f"The keys of {argument_name} must be variable names; the data has no "
            f"{format_items(unknown_names)}."
        )
    return option.get(curves.name)


def _resolve_par_metric(
    par_metric: OptionList, data: FormulaData, curves: CurveArgument
) -> MetricTerm | DistanceFunction | ArrayLike:
    """Return the metric that `par_metric` specifies for `curves`; by default the L2 distance."""
    entry = _get_curve_option("par_metric", par_metric, data, curves)
    metric_kwargs: dict[str, Any] = (
        to_keyword_arguments(entry) if isinstance(entry, Mapping | None) else {"metric": entry}
    )
    return resolve_usc_metric(metric_kwargs.pop("metric", "metric.lp"), curves, metric_kwargs)


def _resolve_basis_metric(
    basis_x: BasesLike, data: FormulaData, curves: CurveArgument
) -> MetricTerm:
    """Return the L2 distance after projection on a basis of the type and size of `basis_x`."""
    basis = _get_curve_option("basis_x", basis_x, data, curves)
    if isinstance(basis, Result):
        return MetricTerm("pca", {"q": len(basis["basis"])})
    if isinstance(basis, FourierBasis):
        return MetricTerm("fourier", {"order": 0, "nbasis": basis.n_basis})
    if isinstance(basis, Basis):
        return MetricTerm("deriv", {"order": 0, "nknot": max(basis.n_basis - 3, 0)})
    return MetricTerm("lp")


def _translate_smooth_terms(formula: str, data: FormulaData) -> str:
    """Return `formula` with each `s(a)` replaced by `a` for curves, or `euclid(a)` for numbers."""
    table, scope = VariableTable(data), get_caller_scope()

    def translate_match(match: re.Match[str]) -> str:
        name = match[1].strip("`")
        variable = table.get_raw(name) if name in table else scope.get(name, ())
        is_curves = isinstance(convert_to_column(variable, name), Curves | MatrixColumn)
        return match[1] if is_curves else f"euclid({match[1]})"

    return _SMOOTH_TERM_PATTERN.sub(translate_match, formula)


def _fit_additive_model(
    is_classifier: bool,
    formula: str,
    data: FormulaData,
    metric_resolver: MetricResolver,
    offset: ArrayLike | None,
    **options: object,
) -> tuple[Any, NewDataConverter]:
    """Return the native additive fit, and the function that converts R-style new data for it."""
    user_formula, variables = engine.UserFormula(formula, data), dict(to_variable_mapping(data))
    terms: dict[str, tuple[MetricTerm, str]] = {}
    adapters: dict[str, NewDataAdapter] = {}
    for name, curves in user_formula.curves.items():
        metric, source, variable, adapter = prepare_metric_input(
            metric_resolver(curves), curves, None, name
        )
        source = source if source == name else f"{source} of {name}"
        terms[name], variables[source], adapters[source] = (metric, source), variable, adapter
    if offset is not None:
        variables["offset"] = offset
    fit = engine.fit_native_additive(
        is_classifier, user_formula, variables, terms, offset is not None, options
    )
    return fit, partial(convert_formula_newdata, adapters)


def _build_term_results(fit: AdditiveRegressionFit, term_names: list[str]) -> dict[str, Result]:
    """Return R's `result` field: the fitted values of each smoother, keyed by `term_names`."""
    return {
        name: Result("A term's smoother", {"fitted.values": to_positional_array(effect)})
        for name, (_, effect) in zip(term_names, fit.effects().items(), strict=False)
    }


def _build_additive_result(
    function_name: str, fit: AdditiveRegressionFit, convert_newdata: NewDataConverter
) -> UscRegressionResult:
    """Return the result of the R function `function_name` for the native additive `fit`."""
    term_names = [
        source.strip("`").removeprefix("mdist of ") for source in engine.list_term_sources(fit)
    ]
    fields: dict[str, object] = {**build_attribute_fields(fit, _ADDITIVE_FIELDS), "fit": fit}
    fields["effects"] = LazyField(to_positional_array, LazyField(fit.effects))
    fields |= {"result": LazyField(_build_term_results, fit, term_names), "deviance": fit.deviance}
    return UscRegressionResult(function_name, fields, ["r2", "deviance"], convert_newdata)


def _assign_classes(probabilities: FloatArray, threshold: float) -> tuple[IntArray, FloatArray]:
    """Return the predicted class codes, and `probabilities` (n_rows, n_classes) unchanged.

    With two classes, the second is predicted if its probability exceeds `threshold`.
    """
    predicted_classes = (
        probabilities[:, 1] > threshold
        if probabilities.shape[1] == 2
        else probabilities.argmax(axis=1)
    )
    return predicted_classes.astype(int), probabilities


def _predict_additive_classes(
    fit: AdditiveClassificationFit,
    convert_newdata: NewDataConverter,
    class_indices: IntArray,
    threshold: float,
    newdata: FormulaData,
) -> tuple[IntArray, FloatArray]:
    """Return the class codes and probabilities for `newdata`, among the classes `class_indices`."""
    probabilities = to_positional_array(fit.predict(convert_newdata(newdata), type="prob"))
    return _assign_classes(probabilities[:, class_indices], threshold)


def _fit_additive_classifier(
    function_name: str,
    formula: str,
    data: FormulaData,
    metric_resolver: MetricResolver,
    weights: str | ArrayLike,
    family: FamilyLike,
    offset: ArrayLike | None,
    prob: float,
    type: str,
) -> DecisionRuleResult:
    """Fit a native additive classifier, and return the result of the R function `function_name`."""
    check_choice("type", type, ("1vsall",))
    options: dict[str, object] = {"weights": weights}
    if isinstance(weights, str):
        check_choice("weights, if not one for each row,", weights, ("equal", "inverse"))
        options = {"class_weight": "balanced" if weights == "inverse" else None}
    prob = check_level(prob, "prob")
    fit, convert_newdata = _fit_additive_model(
        True, formula, data, metric_resolver, offset, family=family, **options
    )
    class_indices, codes = np.unique(
        engine.get_observed_response(fit).argmax(axis=1), return_inverse=True
    )
    predicted_classes, probabilities = _assign_classes(
        to_positional_array(fit.loo_values)[:, class_indices], prob
    )
    decision_rule = partial(_predict_additive_classes, fit, convert_newdata, class_indices, prob)
    result = DecisionRuleResult(
        function_name,
        to_positional_array(fit.classes[class_indices]),
        codes,
        predicted_classes,
        probabilities,
        decision_rule,
        out_of_sample=True,
    )
    return result.copy_with_fields({"fit": fit})


def _check_par_np(par_np: OptionList) -> None:
    """Warn that a non-empty `par_np` is ignored."""
    if par_np:
        emit_warning("Not used: par_np. Each term has a kriging smoother, which tunes itself.")


def fregre_gkam(
    formula: str,
    family: FamilyLike = "gaussian",
    data: FormulaData | None = None,
    weights: ArrayLike | None = None,
    par_metric: OptionList = None,
    par_np: OptionList = None,
    offset: ArrayLike | None = None,
    control: OptionList = None,
) -> UscRegressionResult:
    """Fit a generalised additive model with a smoother for each variable of curves.

    The model is that of `fdaknn.fregre_gkam`, so the numbers are not R's.

    Parameters
    ----------
    formula : str
        The model, such as `"y ~ z1 + z2 + x"`, where `x` names a variable of curves.
        Numbers and factors enter linearly.
    family : str or statsmodels family, default="gaussian"
        The distribution of the response, such as `"binomial"` or `"poisson"`.
    data : DataFrame or mapping, default=None
        The variables of `formula`, such as the result of `ldata`.
    weights : array-like of shape (n_curves,), default=None
        The weight of each observation. None means equal weights.
    par_metric : mapping, default=None
        The metric and its arguments for each variable of curves, by name, such as
        `{"x": {"metric": "semimetric.deriv", "nderiv": 2}}`. The default is the L2 distance.
    par_np : mapping, default=None
        Ignored, with a warning: each term has a kriging smoother that is tuned automatically.
    offset : array-like of shape (n_curves,), default=None
        Added to the linear predictor. New data then needs a variable `offset`.
    control : mapping, default=None
        Ignored; accepted for compatibility with R.

    Returns
    -------
    UscRegressionResult
        `fitted_values`, `residuals`, `r2`, `deviance`, `effects` (a column for each smoother,
        then for each linear term), `result` (each smoother's `fitted_values`, by name) and the
        native `fit`.

    See Also
    --------
    fregre_gsam : The same model, specified with `s()` terms.

    Examples
    --------
    >>> import fdaknn as fk
    >>> second_derivative = {"absorp": {"metric": "semimetric.deriv", "nderiv": 2}}
    >>> meat = fk.datasets.load_tecator()[:80]
    >>> fk.usc.fregre_gkam("fat ~ absorp", data=meat, par_metric=second_derivative).r2 > 0.98
    True
    """
    _check_par_np(par_np)
    metric_resolver = partial(_resolve_par_metric, par_metric, data)
    options = {"family": family, "weights": weights}
    fit, convert_newdata = _fit_additive_model(
        False, formula, data, metric_resolver, offset, **options
    )
    return _build_additive_result("fregre.gkam", fit, convert_newdata)


def fregre_gsam(
    formula: str,
    family: FamilyLike = "gaussian",
    data: FormulaData | None = None,
    weights: ArrayLike | None = None,
    basis_x: BasesLike = None,
    basis_b: BasesLike = None,
) -> UscRegressionResult | LinearModelResult:
    """Fit a generalised additive model whose formula has `s()` terms.

    Each variable of curves, and each number in `s()`, has a smoother. The numbers are not R's.
    A formula without any `s()` is passed to `fregre_glm`.

    Parameters
    ----------
    formula : str
        The model, such as `"y ~ s(x) + s(age) + sex"`.
    family : str or statsmodels family, default="gaussian"
        The distribution of the response, such as `"binomial"` or `"poisson"`.
    data : DataFrame or mapping, default=None
        The variables of `formula`, such as the result of `ldata`.
    weights : array-like of shape (n_curves,), default=None
        The weight of each observation. None means equal weights.
    basis_x : Basis, Result or mapping, default=None
        The basis of the curves, or a mapping from variable name to basis. Distances are taken
        after projection on a basis of the same type and size. None means no projection.
    basis_b : Basis or mapping, default=None
        The basis of β. Used only if the formula has no `s()`.

    Returns
    -------
    UscRegressionResult or LinearModelResult
        `fitted_values`, `residuals`, `r2`, `deviance`, `effects`, `result` and the native `fit`;
        without any `s()`, the result of `fregre_glm`.

    See Also
    --------
    fregre_gkam : The same model, with a choice of metric.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()[:80]
    >>> list(fk.usc.fregre_gsam("fat ~ s(absorp) + s(water)", data=meat).result)
    ['absorp', 'water']
    """
    if not _SMOOTH_TERM_PATTERN.search(formula):
        return fregre_glm(formula, family, data, basis_x, basis_b, None, weights)
    metric_resolver = partial(_resolve_basis_metric, basis_x, data)
    options = {"family": family, "weights": weights}
    fit, convert_newdata = _fit_additive_model(
        False, _translate_smooth_terms(formula, data), data, metric_resolver, None, **options
    )
    return _build_additive_result("fregre.gsam", fit, convert_newdata)


@inherit_parameter_docs(fregre_gkam)
def classif_gkam(
    formula: str,
    data: FormulaData,
    weights: str | ArrayLike = "equal",
    family: FamilyLike = "binomial",
    par_metric: OptionList = None,
    par_np: OptionList = None,
    offset: ArrayLike | None = None,
    prob: float = 0.5,
    type: Literal["1vsall"] = "1vsall",
    control: OptionList = None,
) -> DecisionRuleResult:
    """Fit an additive classifier with a smoother for each variable of curves.

    The model is that of `fdaknn.classif_gkam`, so the numbers are not R's.

    Parameters
    ----------
    formula : str
        The model, such as `"group ~ z + x"`, where `x` names a variable of curves.
    data : DataFrame or mapping
        The variables of `formula`, such as the result of `ldata`.
    weights : {"equal", "inverse"} or array-like of shape (n_curves,), default="equal"
        The weight of each observation. `"inverse"` gives all classes the same total weight.
    family : str or statsmodels family, default="binomial"
        The binomial family; a statsmodels object can set its link.
    prob : float, default=0.5
        With two classes, the probability above which the second one is predicted.
    type : {"1vsall"}, default="1vsall"
        The multiclass strategy. R's `"majority"` is not ported.

    Returns
    -------
    DecisionRuleResult
        The native `fit`, the leave-one-out fields `group_est`, `prob_group`, `max_prob` (the
        accuracy) and `prob_classification` (the accuracy by class), and the methods `predict` and
        `summary`.

    See Also
    --------
    fregre_gkam : Regression with the same terms.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.usc.classif_gkam("fat > 20 ~ absorp", fk.datasets.load_tecator()).max_prob > 0.9
    True
    """
    _check_par_np(par_np)
    metric_resolver = partial(_resolve_par_metric, par_metric, data)
    return _fit_additive_classifier(
        "classif.gkam", formula, data, metric_resolver, weights, family, offset, prob, type
    )


@inherit_parameter_docs(classif_gkam)
def classif_gsam(
    formula: str,
    data: FormulaData,
    family: FamilyLike = "binomial",
    weights: str | ArrayLike = "equal",
    basis_x: BasesLike = None,
    cv: bool = False,
    prob: float = 0.5,
    type: Literal["1vsall", "majority"] = "1vsall",
) -> DecisionRuleResult:
    """Fit an additive classifier whose formula has `s()` terms.

    Each variable of curves, and each number in `s()`, has a smoother. The numbers are not R's.
    A formula without any `s()` is passed to `classif_glm`.

    Parameters
    ----------
    formula : str
        The model, such as `"group ~ s(x) + s(age) + sex"`.
    basis_x : Basis, Result or mapping, default=None
        The basis of the curves, or a mapping from variable name to basis. Distances are taken
        after projection on a basis of the same type and size. None means no projection.
    cv : bool, default=False
        Whether the fields are leave-one-out if the formula has no `s()`. Otherwise they always
        are.
    type : {"1vsall", "majority"}, default="1vsall"
        The multiclass strategy. `"majority"` requires a formula without `s()`.

    Returns
    -------
    DecisionRuleResult
        `group_est`, `prob_group`, `max_prob` (the accuracy) and `prob_classification` (the
        accuracy by class), and the methods `predict` and `summary`.

    See Also
    --------
    classif_gkam : The same model, with a choice of metric.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.usc.classif_gsam("fat > 20 ~ s(absorp)", fk.datasets.load_tecator()).max_prob > 0.9
    True
    """
    if not _SMOOTH_TERM_PATTERN.search(formula):
        return classif_glm(formula, data, family, weights, basis_x, None, type, prob, cv)
    formula = _translate_smooth_terms(formula, data)
    metric_resolver = partial(_resolve_basis_metric, basis_x, data)
    return _fit_additive_classifier(
        "classif.gsam", formula, data, metric_resolver, weights, family, None, prob, type
    )
