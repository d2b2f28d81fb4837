"""fda.usc's linear models, generalised linear models and logistic classifier on a formula."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from skfda.representation.basis import Basis
from statsmodels.genmod import families

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._api.option_types import FormulaData
from fdaknn._rcompat.fields import Result
from fdaknn._rcompat.inputs import CurveArgument, encode_class_labels
from fdaknn._rcompat.options import FamilyLike, resolve_r_family
from fdaknn._rcompat.usc.bases import create_named_basis
from fdaknn._rcompat.usc.components import (
    SECOND_DERIVATIVE_PENALTY,
    CurveProjection,
    build_basis_projection,
    build_pc_basis_projection,
)
from fdaknn._rcompat.usc.linear_model import (
    LinearModelDesign,
    LinearModelResult,
    apply_inverse_link,
    has_unit_dispersion,
    parse_case_weights,
    solve_linear_model,
)
from fdaknn._rcompat.usc.results import DecisionRuleResult
from fdaknn._rcompat.variables import FormulaVariables
from fdaknn._results.interval_options import check_level
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.validation import check_choice
from fdaknn.exceptions import InputError, emit_warning

# One basis for all variables of curves, or one for each by name. `create_pc_basis` gives a Result.
type BasesLike = Basis | Result | Mapping[str, Basis | Result] | None

# The number of B-splines in the default basis of R's fregre.lm.
_DEFAULT_BASIS_SIZE = 7


def _broadcast_curve_option[T](
    argument_name: str, option: Mapping[str, T] | T | None, variables: FormulaVariables
) -> dict[str, T]:
    """Return `option` keyed by variable name; a single value applies to every variable of curves.

    Raise InputError if a key of `option` is not a variable of the data.
    """
    if not isinstance(option, Mapping):
        return {} if option is None else dict.fromkeys(variables.curves, option)
    if unknown_names := [name for name in option if name not in variables.data_names]:
        raise InputError(
            f"{argument_name} names {format_items(unknown_names)}, but the formula's curves are "
            f"{format_items(variables.curves)}."
        )
    return dict(option)


def _build_term_projection(
    curves: CurveArgument, basis_x: Basis | Result | None, basis_b: Basis | None
) -> CurveProjection:
    """Return the unpenalised projection of `curves`; a single given basis serves as both bases."""
    if basis_x is None:
        basis_x = (
            create_named_basis("bspline", curves.rangeval, _DEFAULT_BASIS_SIZE)
            if basis_b is None
            else basis_b
        )
    if isinstance(basis_x, Result):
        return build_pc_basis_projection(curves.matrix, curves.grid, basis_x)
    projection = build_basis_projection(
        curves.matrix, curves.grid, basis_x, basis_x if basis_b is None else basis_b, 0
    )
    # R's formula models expand new curves without a penalty, like the training curves.
    return replace(projection, prediction_axes=None)


def _build_linear_design(
    variables: FormulaVariables, basis_x: BasesLike, basis_b: BasesLike
) -> LinearModelDesign:
    """Return the design of `variables`, with each variable of curves projected on its bases."""
    curve_bases = _broadcast_curve_option("basis_x", basis_x, variables)
    beta_bases = _broadcast_curve_option("basis_b", basis_b, variables)
    projections = {
        name: _build_term_projection(curves, curve_bases.get(name), beta_bases.get(name))
        for name, curves in variables.curves.items()
    }
    return LinearModelDesign(variables, projections)


def fregre_lm(
    formula: str,
    data: FormulaData,
    basis_x: BasesLike = None,
    basis_b: BasesLike = None,
    lambda_: float | Mapping[str, float] | None = None,
    p: ArrayLike | Mapping[str, ArrayLike] | None = None,
    weights: ArrayLike | None = None,
) -> LinearModelResult:
    """Fit a linear regression on numbers, factors and variables of curves.

    Parameters
    ----------
    formula : str
        The model, such as `"y ~ z1 + z2 + x"`, where `x` names a variable of curves.
    data : DataFrame or mapping
        The variables of `formula`, such as the result of `ldata`.
    basis_x : Basis, Result or mapping, default=None
        The basis of the curves, which may come from `create_pc_basis`, or a mapping from
        variable name to basis. None means `basis_b` if given, else 7 cubic B-splines.
    basis_b : Basis or mapping, default=None
        The basis of β, or a mapping from variable name to basis. None means `basis_x`. It is
        unused for a variable whose `basis_x` is principal components.
    lambda_ : float or mapping, default=None
        The weight of the roughness penalty on β, or a mapping from variable name to weight.
        None means no penalty.
    p : array-like or mapping, default=None
        The form of the penalty, or a mapping from variable name to form: `p[j]` weights the
        integral of the squared j-th derivative, and a matrix is a quadratic form in the values on
        the grid. None means (0, 0, 1).
    weights : array-like of shape (n_curves,), default=None
        The weight of each observation. None means equal weights.

    Returns
    -------
    LinearModelResult
        `coefficients`, their table `coefs`, the coefficient functions `beta_l` by variable name,
        `fitted_values`, `residuals`, `r2`, `sr2` and `df_residual`, and the methods `predict`
        and `summary`.

    See Also
    --------
    fregre_glm : The generalised linear model.

    Examples
    --------
    >>> import fdaknn as fk
    >>> round(fk.usc.fregre_lm("fat ~ water + absorp", fk.datasets.load_tecator()).r2, 2)
    0.99
    """
    variables = FormulaVariables(formula, data)
    lambdas: dict[str, float] = _broadcast_curve_option("lambda_", lambda_, variables)
    penalty_forms: dict[str, ArrayLike] = _broadcast_curve_option("p", p, variables)
    unpenalized_design = _build_linear_design(variables, basis_x, basis_b)
    projections = {
        name: projection.add_penalty(
            variables.curves[name].grid,
            lambdas.get(name) or 0,
            penalty_forms.get(name, SECOND_DERIVATIVE_PENALTY),
        )
        for name, projection in unpenalized_design.projections.items()
    }
    design = LinearModelDesign(variables, projections)
    return LinearModelResult(
        "fregre.lm", design, variables.numeric_response, parse_case_weights(weights, variables)
    )


@inherit_parameter_docs(fregre_lm)
def fregre_glm(
    formula: str,
    family: FamilyLike = "gaussian",
    data: FormulaData | None = None,
    basis_x: BasesLike = None,
    basis_b: BasesLike = None,
    subset: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> LinearModelResult:
    """Fit a generalised linear model on numbers, factors and variables of curves.

    Parameters
    ----------
    family : str or statsmodels family, default="gaussian"
        The distribution of the response: `"gaussian"`, `"binomial"`, `"poisson"`, `"Gamma"` or
        `"inverse.gaussian"`.
    data : DataFrame or mapping, default=None
        The variables of `formula`, such as the result of `ldata`.
    subset : array-like of bool, default=None
        A mask of the rows to fit. None means all rows.

    Returns
    -------
    LinearModelResult
        `coefficients`, their table `coefs`, the coefficient functions `beta_l` by variable name,
        `fitted_values`, `residuals`, `deviance` and `aic`, and the methods `predict` and
        `summary`.

    See Also
    --------
    classif_glm : Classification by logistic regression.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fit = fk.usc.fregre_glm("protein > 18 ~ absorp", "binomial", meat)
    >>> bool(((fit.predict(meat) > 0.5) == (meat.protein > 18)).mean() > 0.85)
    True
    """
    variables, glm_family = FormulaVariables(formula, data, subset), resolve_r_family(family)
    if isinstance(glm_family, families.Binomial) and variables.has_labels:
        y = np.asarray(encode_class_labels(variables.response)[1] > 0, dtype=float)
    else:
        y = variables.numeric_response
    out_of_support = (y < 0) if has_unit_dispersion(glm_family) else (y <= 0)
    out_of_support |= (y > 1) & isinstance(glm_family, families.Binomial)
    if out_of_support.any() and not isinstance(glm_family, families.Gaussian):
        index = np.flatnonzero(out_of_support)[0]
        raise InputError(
            f"The response is {y[index]:g} at position {variables.row_indices[index]}, which the "
            f"{type(glm_family).__name__} family does not allow. Recode it, or change family."
        )
    design = _build_linear_design(variables, basis_x, basis_b)
    model = LinearModelResult(
        "fregre.glm", design, y, parse_case_weights(weights, variables), glm_family
    )
    if not model.converged:
        emit_warning(
            "The fit did not converge, as when the curves separate the classes, so its "
            "coefficients and standard errors are unreliable. Use fewer components or basis "
            "functions."
        )
    return model


@dataclass(frozen=True)
class _BinaryLogisticModels:
    """Binary logistic models that together form a classifier, one per column of `coefficients`.

    `class_pairs` lists the two classes of each model, or is None for one-versus-rest models.
    With two classes, the second is predicted if its probability exceeds `threshold`.
    """

    family: families.Family
    coefficients: FloatArray
    class_pairs: list[tuple[int, int]] | None
    threshold: float

    def __call__(self, x: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return the class codes and probabilities (n_rows, n_classes) for the model matrix `x`."""
        # Like R's link functions, bound probabilities below by eps, so they can be normalised.
        binary_probabilities = np.maximum(
            apply_inverse_link(self.family, x @ self.coefficients), np.finfo(float).eps
        )
        if binary_probabilities.shape[1] == 1:
            codes = (binary_probabilities[:, 0] > self.threshold).astype(int)
            return codes, np.hstack([1 - binary_probabilities, binary_probabilities])
        if self.class_pairs is None:
            totals = binary_probabilities.sum(axis=1, keepdims=True)
            return binary_probabilities.argmax(axis=1), binary_probabilities / totals
        class_count = self.class_pairs[-1][1] + 1
        first_indicators, second_indicators = np.eye(class_count)[np.transpose(self.class_pairs)]
        win_counts = np.where(
            binary_probabilities[:, :, None] > 0.5, second_indicators, first_indicators
        ).sum(axis=1)
        probabilities = (
            binary_probabilities @ second_indicators + (1 - binary_probabilities) @ first_indicators
        ) / len(self.class_pairs)
        return (win_counts + probabilities).argmax(axis=1), probabilities


def _fit_logistic_models(
    x: FloatArray,
    codes: IntArray,
    weights: FloatArray,
    family: families.Family,
    pairwise: bool = False,
    threshold: float = 0.5,
) -> _BinaryLogisticModels:
    """Fit a binary model for each pair of classes if `pairwise`, else each class against the rest.

    Two classes need only one model. In a one-versus-rest model, the `weights` of each side are
    normalised to sum to 1.
    """
    class_count = codes.max() + 1
    class_pairs = None
    if pairwise or class_count == 2:
        class_pairs = list(itertools.combinations(range(class_count), 2))
        binary_problems = [(codes == b, weights * np.isin(codes, (a, b))) for a, b in class_pairs]
    else:
        binary_problems = [
            (in_class, weights / np.where(in_class, weights @ in_class, weights @ ~in_class))
            for in_class in (codes == code for code in range(class_count))
        ]
    solutions = [
        solve_linear_model(x[w > 0], 1.0 * y[w > 0], w[w > 0], None, family)
        for y, w in binary_problems
    ]
    coefficients = np.column_stack([solution.coefficients for solution in solutions])
    return _BinaryLogisticModels(family, coefficients, class_pairs, threshold)


def _predict_logistic_classes(
    design: LinearModelDesign, model: _BinaryLogisticModels, newdata: FormulaData
) -> tuple[IntArray, FloatArray]:
    """Return the class codes and probabilities that `model` gives for `newdata`."""
    return model(design.build_prediction_matrix(newdata))


def _parse_classifier_weights(
    weights: str | ArrayLike, variables: FormulaVariables, codes: IntArray
) -> FloatArray:
    """Return the weight of each complete row; "inverse" gives 1 / the size of its class."""
    if not isinstance(weights, str):
        return parse_case_weights(weights, variables)
    check_choice("weights, if not one for each row,", weights, ("equal", "inverse"))
    return np.ones(len(codes)) if weights == "equal" else 1 / np.bincount(codes)[codes]


@inherit_parameter_docs(fregre_lm)
def classif_glm(
    formula: str,
    data: FormulaData,
    family: FamilyLike = "binomial",
    weights: str | ArrayLike = "equal",
    basis_x: BasesLike = None,
    basis_b: BasesLike = None,
    type: Literal["1vsall", "majority"] = "1vsall",
    prob: float = 0.5,
    cv: bool = False,
) -> DecisionRuleResult:
    """Classify by logistic regression on numbers, factors and variables of curves.

    Parameters
    ----------
    formula : str
        The model, such as `"group ~ z + x"`, where `x` names a variable of curves.
    family : str or statsmodels family, default="binomial"
        The binomial family; a statsmodels object can set its link.
    weights : {"equal", "inverse"} or array-like of shape (n_curves,), default="equal"
        The weight of each observation. `"inverse"` gives all classes the same total weight.
    type : {"1vsall", "majority"}, default="1vsall"
        The strategy for three or more classes: each class against the rest, or a majority vote
        of all pairs.
    prob : float, default=0.5
        With two classes, the probability above which the second one is predicted.
    cv : bool, default=False
        If True, the fields are leave-one-out estimates; otherwise they are in-sample.

    Returns
    -------
    DecisionRuleResult
        `group_est`, `prob_group`, `max_prob` (the accuracy) and `prob_classification` (the
        accuracy by class), and the methods `predict` and `summary`.

    See Also
    --------
    fregre_glm : The binary model, with its coefficients.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.usc.classif_glm("fat > 20 ~ absorp", fk.datasets.load_tecator()).max_prob > 0.95
    True
    """
    check_choice("type", type, ("1vsall", "majority"))
    variables, glm_family = FormulaVariables(formula, data), resolve_r_family(family)
    if not isinstance(glm_family, families.Binomial):
        raise InputError("A classifier's family must be binomial; for others, use fregre_glm.")
    levels, codes = encode_class_labels(variables.response)
    design = _build_linear_design(variables, basis_x, basis_b)
    x, row_weights = design.training_matrix, _parse_classifier_weights(weights, variables, codes)
    options = glm_family, type == "majority", check_level(prob, "prob")
    if np.count_nonzero(row_weights) and (np.bincount(codes, row_weights > 0) <= cv).any():
        raise InputError(
            "Each class needs a row with a positive weight, or two such rows if cv=True."
        )
    model = _fit_logistic_models(x, codes, row_weights, *options)
    predicted_classes, probabilities = model(x)
    for row in range(len(x) if cv else 0):
        loo_model = _fit_logistic_models(
            x, codes, row_weights * (np.arange(len(x)) != row), *options
        )
        (predicted_classes[row],), (probabilities[row],) = loo_model(x[[row]])
    decision_rule = partial(_predict_logistic_classes, design, model)
    return DecisionRuleResult(
        "classif.glm",
        levels,
        codes,
        predicted_classes,
        probabilities,
        decision_rule,
        out_of_sample=cv,
    )
