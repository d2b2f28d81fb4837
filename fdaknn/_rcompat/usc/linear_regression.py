"""fda.usc's linear regressions of a scalar response on one variable of curves."""

import itertools
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from skfda.representation.basis import Basis

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._rcompat.inputs import CurveArgument, CurvesLike
from fdaknn._rcompat.options import CRITERIA, OptionList, check_par_cv, resolve_r_choice
from fdaknn._rcompat.usc.bases import create_named_basis
from fdaknn._rcompat.usc.components import (
    SECOND_DERIVATIVE_PENALTY,
    CurveProjection,
    build_basis_projection,
    fit_pls_projection,
    fit_principal_projection,
    parse_component_indices,
)
from fdaknn._rcompat.usc.linear_model import (
    CollinearColumnsError,
    LinearModelDesign,
    LinearModelResult,
    LinearModelSolution,
    parse_case_weights,
    solve_linear_model,
)
from fdaknn._rcompat.variables import FormulaVariables
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_choice, check_integer, ensure_list
from fdaknn.exceptions import InputError

type BasisType = Literal["bspline", "fourier"]


class _CurveRegressionData:
    """The complete rows of a regression: response `y`, curve `values` on `grid`, and `weights`."""

    def __init__(self, fdataobj: CurvesLike, y: ArrayLike, weights: ArrayLike | None) -> None:
        curves = CurveArgument.from_value(fdataobj, "fdataobj")
        self.variables = FormulaVariables(
            "y ~ x", {"y": curves.parse_response(y, "y"), "x": curves.curves}
        )
        self.y = self.variables.numeric_response
        self.weights = parse_case_weights(weights, self.variables)
        self.values, self.grid = self.variables.curves["x"].matrix, curves.grid
        self.rangeval = curves.rangeval

    def fit_model(self, function_name: str, projection: CurveProjection) -> LinearModelResult:
        """Return the result of the R function `function_name`, fitted on `projection`."""
        design = LinearModelDesign(self.variables, {"x": projection})
        return LinearModelResult(function_name, design, self.y, self.weights)

    def score_projection(
        self, projection: CurveProjection, criterion: Callable[[LinearModelSolution], float]
    ) -> float:
        """Return `criterion` of the fit on `projection`, or NaN if its columns are collinear."""
        design = LinearModelDesign(self.variables, {"x": projection})
        with suppress(CollinearColumnsError), np.errstate(all="ignore"):
            solution = solve_linear_model(
                design.training_matrix, self.y, self.weights, design.penalty_factor
            )
            return criterion(solution)
        return np.nan

    def compute_loo_error(self, solution: LinearModelSolution) -> float:
        """Return the mean of weight × squared leave-one-out residual for `solution`."""
        loo_residuals = (self.y - solution.fitted_values) / (1 - solution.leverages)
        return float(np.mean(self.weights * loo_residuals**2))

    def compute_gcv(self, solution: LinearModelSolution) -> float:
        """Return the generalised cross-validation criterion of `solution`."""
        n = len(self.y)
        # R does not count the intercept in the degrees of freedom.
        return solution.deviance / n / (1 - (solution.df - 1) / n) ** 2

    def build_criterion(self, criteria: str) -> Callable[[LinearModelSolution], float]:
        """Return the function that scores a solution by `criteria`: "SIC", "AIC" or "CV"."""
        check_choice("criteria", criteria, ("SIC", "AIC", "CV"))
        n = len(self.y)
        df_penalty = np.log(n) if criteria == "SIC" else 2
        if criteria == "CV":
            return self.compute_loo_error
        return lambda solution: float(np.log(solution.deviance / n) + df_penalty * solution.df / n)


def _find_best_candidate(scores: ArrayLike) -> int:
    """Return the index of the minimum of `scores`; raise InputError if all are NaN."""
    if np.isnan(scores).all():
        raise InputError("Every candidate has a rank-deficient design matrix, or too few rows.")
    return int(np.nanargmin(scores))


def _build_search_result(
    refit: LinearModelResult, refit_name: str, search_fields: Mapping[str, object]
) -> LinearModelResult:
    """Return `refit` extended with `search_fields`, and with itself as the field `refit_name`."""
    return refit.copy_with_fields(
        {**search_fields, refit_name: refit}, [key for key in search_fields if key.endswith("opt")]
    )


def fregre_pc(
    fdataobj: CurvesLike,
    y: ArrayLike,
    l: ArrayLike | None = None,  # noqa: E741
    lambda_: float = 0,
    p: ArrayLike = SECOND_DERIVATIVE_PENALTY,
    weights: ArrayLike | None = None,
) -> LinearModelResult:
    """Fit a linear regression on principal component scores.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    y : array-like of shape (n_curves,)
        The numeric response.
    l : int or array-like of int, default=None
        The components, counted from 1. None means the first three.
    lambda_ : float, default=0
        The weight of the roughness penalty on the coefficient function β.
    p : array-like, default=(0, 0, 1)
        The form of the penalty: `p[j]` weights the integral of the squared j-th derivative. A
        matrix of shape (n_points, n_points) is a quadratic form in the values on the grid.
    weights : array-like of shape (n_curves,), default=None
        The weight of each observation. None means equal weights.

    Returns
    -------
    LinearModelResult
        `coefficients`, their table `coefs`, the coefficient function `beta_est`,
        `fitted_values`, `residuals`, `r2`, `sr2` and `df_residual`, and the methods `predict`
        and `summary`.

    See Also
    --------
    fregre_pc_cv : Selection of the components.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> round(fk.usc.fregre_pc(meat.absorp, meat.fat, range(1, 7)).r2, 2)
    0.95
    """
    problem = _CurveRegressionData(fdataobj, y, weights)
    full_projection = fit_principal_projection(problem.values, problem.grid)[0]
    indices = parse_component_indices(
        "l", (1, 2, 3) if l is None else l, len(full_projection.names)
    )
    return problem.fit_model(
        "fregre.pc", full_projection.select_columns(indices).add_penalty(problem.grid, lambda_, p)
    )


@inherit_parameter_docs(fregre_pc)
def fregre_pc_cv(
    fdataobj: CurvesLike,
    y: ArrayLike,
    kmax: ArrayLike = 8,
    lambda_: float = 0,
    p: ArrayLike = SECOND_DERIVATIVE_PENALTY,
    criteria: Literal["SIC", "AIC", "CV"] = "SIC",
    weights: ArrayLike | None = None,
) -> LinearModelResult:
    """Fit a linear regression on principal components chosen by forward selection.

    Parameters
    ----------
    kmax : int or array-like of int, default=8
        A number adds the first `kmax` components greedily. A sequence adds those components,
        counted from 1, in its order.
    criteria : {"SIC", "AIC", "CV"}, default="SIC"
        The criterion: Schwarz's, Akaike's, or the leave-one-out squared error.

    Returns
    -------
    LinearModelResult
        The order of entry `pc_order`, the criterion after each entry `msc_order`, the best
        prefix `pc_opt`, and the refit `fregre_pc`, whose fields are also available directly.

    See Also
    --------
    fregre_pc : The fit on given components.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> len(fk.usc.fregre_pc_cv(meat.absorp, meat.fat, 6).pc_order)
    6
    """
    problem = _CurveRegressionData(fdataobj, y, weights)
    full_projection = fit_principal_projection(problem.values, problem.grid)[0]
    criterion = problem.build_criterion(criteria)
    kmax_values = ensure_list(kmax)
    greedy = len(kmax_values) == 1
    component_count = min(check_integer("kmax", kmax_values[0], 1), len(full_projection.names))
    remaining = list(
        range(component_count)
        if greedy
        else parse_component_indices("kmax", kmax_values, len(full_projection.names))
    )

    def build_projection(indices: list[int]) -> CurveProjection:
        projection = full_projection.select_columns(np.array(indices))
        return projection.add_penalty(problem.grid, lambda_, p)

    entry_order: list[int] = []
    scores = []
    while remaining:
        candidates = remaining if greedy else remaining[:1]
        candidate_scores = np.array(
            [
                problem.score_projection(build_projection([*entry_order, candidate]), criterion)
                for candidate in candidates
            ]
        )
        best_index = (
            0 if np.isnan(candidate_scores).all() else _find_best_candidate(candidate_scores)
        )
        entry_order.append(remaining.pop(best_index))
        scores.append(candidate_scores[best_index])
    selected = entry_order[: _find_best_candidate(scores) + 1]
    fields = {"pc.opt": np.add(selected, 1), "PC.order": np.add(entry_order, 1)}
    fields["MSC.order"] = np.array(scores)
    return _build_search_result(
        problem.fit_model("fregre.pc.cv", build_projection(selected)), "fregre.pc", fields
    )


@inherit_parameter_docs(fregre_pc)
def fregre_pls(
    fdataobj: CurvesLike,
    y: ArrayLike,
    l: ArrayLike | None = None,  # noqa: E741
    lambda_: float = 0,
    p: ArrayLike = SECOND_DERIVATIVE_PENALTY,
) -> LinearModelResult:
    """Fit a linear regression on partial least squares (PLS) components.

    Parameters
    ----------
    l : int or array-like of int, default=None
        The components, counted from 1; a single number means the first `l`. None means 3.

    Returns
    -------
    LinearModelResult
        `coefficients`, their table `coefs`, the coefficient function `beta_est`,
        `fitted_values`, `residuals`, `r2`, `sr2` and `df_residual`, and the methods `predict`
        and `summary`.

    See Also
    --------
    fregre_pls_cv : Selection of the number of components.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fk.usc.fregre_pls(meat.absorp, meat.fat, 5).df_residual
    209.0
    """
    problem = _CurveRegressionData(fdataobj, y, None)
    components = [
        check_integer("l", component, 1) for component in ensure_list(3 if l is None else l)
    ]
    full_projection = fit_pls_projection(
        problem.values, problem.grid, problem.y, max(components, default=1)
    )
    indices = parse_component_indices("l", components, len(full_projection.names))
    projection = full_projection.select_columns(
        np.arange(indices[0] + 1) if len(indices) == 1 else indices
    )
    return problem.fit_model("fregre.pls", projection.add_penalty(problem.grid, lambda_, p))


def _compute_pls_loo_errors(
    problem: _CurveRegressionData, max_components: int, lambda_: float, p: ArrayLike
) -> FloatArray:
    """Return the leave-one-out mean squared error for 1 to `max_components` PLS components.

    The components are refitted without each row.
    """
    residuals = np.full((len(problem.y), max_components), np.nan)
    for row, (test_values, test_y) in enumerate(zip(problem.values, problem.y, strict=True)):
        train_values, train_y = np.delete(problem.values, row, 0), np.delete(problem.y, row)
        for k in range(1, min(max_components, len(train_values) - 2) + 1):
            projection = fit_pls_projection(train_values, problem.grid, train_y, k)
            projection = projection.add_penalty(problem.grid, lambda_, p)
            x = np.column_stack(
                [np.ones(len(train_values)), projection.project_curves(train_values)]
            )
            penalty_factor = (
                None
                if projection.penalty_factor is None
                else np.pad(projection.penalty_factor, [(0, 0), (1, 0)])
            )
            solution = solve_linear_model(x, train_y, np.ones(len(x)), penalty_factor)
            intercept, slopes = solution.coefficients[0], solution.coefficients[1:]
            test_scores = projection.project_curves(test_values)
            residuals[row, k - 1] = test_y - intercept - test_scores @ slopes
    return np.asarray(np.mean(residuals**2, axis=0))


@inherit_parameter_docs(fregre_pc)
def fregre_pls_cv(
    fdataobj: CurvesLike,
    y: ArrayLike,
    kmax: int = 8,
    lambda_: float = 0,
    p: ArrayLike = SECOND_DERIVATIVE_PENALTY,
    criteria: Literal["SIC", "AIC", "CV"] = "SIC",
) -> LinearModelResult:
    """Fit a linear regression on the best number of partial least squares (PLS) components.

    Parameters
    ----------
    kmax : int, default=8
        The maximum number of components.
    criteria : {"SIC", "AIC", "CV"}, default="SIC"
        The criterion: Schwarz's, Akaike's, or the leave-one-out squared error.
        `"CV"` refits the components without each curve.

    Returns
    -------
    LinearModelResult
        The criterion for each number of components `msc`, the selected components `pls_opt`,
        and the refit `fregre_pls`, whose fields are also available directly.

    See Also
    --------
    fregre_pls : The fit on given components.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> len(fk.usc.fregre_pls_cv(meat.absorp, meat.fat).msc)
    8
    """
    problem = _CurveRegressionData(fdataobj, y, None)
    values, grid, criterion = problem.values, problem.grid, problem.build_criterion(criteria)
    full_projection = fit_pls_projection(values, grid, problem.y, check_integer("kmax", kmax, 1))
    if criteria == "CV":
        scores = _compute_pls_loo_errors(problem, len(full_projection.names), lambda_, p)
    else:
        projections = [
            full_projection.select_columns(np.arange(k + 1))
            for k in range(len(full_projection.names))
        ]
        scores = np.array(
            [
                problem.score_projection(projection.add_penalty(grid, lambda_, p), criterion)
                for projection in projections
            ]
        )
    best_projection = fit_pls_projection(values, grid, problem.y, _find_best_candidate(scores) + 1)
    refit = problem.fit_model("fregre.pls.cv", best_projection.add_penalty(grid, lambda_, p))
    fields = {"pls.opt": np.arange(len(best_projection.names)) + 1, "MSC": scores}
    return _build_search_result(refit, "fregre.pls", fields)


def fregre_basis(
    fdataobj: CurvesLike,
    y: ArrayLike,
    basis_x: Basis | None = None,
    basis_b: Basis | None = None,
    lambda_: float = 0,
    lfdobj: int = 2,
    weights: ArrayLike | None = None,
) -> LinearModelResult:
    """Fit a linear regression with the curves in one basis and β in another.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    y : array-like of shape (n_curves,)
        The numeric response.
    basis_x : Basis, default=None
        The basis of the curves, from `create_bspline_basis` or `create_fourier_basis`. None
        means max(⌊p/6⌋, 7) cubic B-splines, for p grid points.
    basis_b : Basis, default=None
        The basis of the coefficient function β. None means max(⌊p/10⌋, 5) cubic B-splines,
        limited to the size of `basis_x` but at least 4.
    lambda_ : float, default=0
        The penalty on the integral of the squared derivative of β.
    lfdobj : int, default=2
        The order of the penalised derivative.
    weights : array-like of shape (n_curves,), default=None
        The weight of each observation. None means equal weights.

    Returns
    -------
    LinearModelResult
        `coefficients`, their table `coefs`, the coefficient function `beta_est`,
        `fitted_values`, `residuals`, `r2`, `sr2` and `df_residual`, and the methods `predict`
        and `summary`.

    See Also
    --------
    fregre_basis_cv : Selection of the basis sizes and the penalty.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> len(fk.usc.fregre_basis(meat.absorp, meat.fat).coefficients)
    11
    """
    problem = _CurveRegressionData(fdataobj, y, weights)
    n_points = len(problem.grid)
    if basis_x is None:
        basis_x = create_named_basis("bspline", problem.rangeval, max(n_points // 6, 7))
    if basis_b is None:
        basis_size = min(getattr(basis_x, "n_basis", n_points), max(n_points // 10, 5))
        basis_b = create_named_basis("bspline", problem.rangeval, max(basis_size, 4))
    projection = build_basis_projection(
        problem.values, problem.grid, basis_x, basis_b, lambda_, lfdobj
    )
    return problem.fit_model("fregre.basis", projection)


@inherit_parameter_docs(fregre_basis)
def fregre_basis_cv(
    fdataobj: CurvesLike,
    y: ArrayLike,
    basis_x: ArrayLike | Basis | None = None,
    basis_b: ArrayLike | Basis | None = None,
    type_basis: BasisType | tuple[BasisType, BasisType] | None = None,
    lambda_: ArrayLike = 0,
    lfdobj: int = 2,
    type_cv: Literal["GCV.S", "CV.S"] = "GCV.S",
    par_cv: OptionList = None,
    weights: ArrayLike | None = None,
    verbose: bool = False,
) -> LinearModelResult:
    """Fit a linear regression in bases whose sizes and penalty are chosen by cross-validation.

    Parameters
    ----------
    basis_x : int, array-like of int or Basis, default=None
        The candidate sizes of the basis of the curves, or one fixed basis. None means
        5, 7, ..., max(⌊p/5⌋, 11), for p grid points.
    basis_b : int, array-like of int or Basis, default=None
        The candidate sizes of the basis of β, or one fixed basis. None means the size of each
        candidate in `basis_x`.
    type_basis : {"bspline", "fourier"} or pair of these, default=None
        The type of both bases, or of each. None means cubic B-splines.
    lambda_ : float or array-like, default=0
        The candidate penalties on the integral of the squared derivative of β.
    type_cv : {"GCV.S", "CV.S"}, default="GCV.S"
        The criterion: generalised or leave-one-out cross-validation.
    par_cv : mapping, default=None
        R's `par.CV`. It has no effect; entries that differ from R's defaults cause a warning.
    verbose : bool, default=False
        Ignored; accepted for compatibility with R.

    Returns
    -------
    LinearModelResult
        The selected sizes `basis_x_opt` and `basis_b_opt` and penalty `lambda_opt`; the criterion
        `gcv`, with an axis for each argument that has several values; and the refit
        `fregre_basis`, whose fields are also available directly.

    See Also
    --------
    fregre_basis : The fit in given bases.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fk.usc.fregre_basis_cv(meat.absorp, meat.fat, [9, 15, 21], [5, 9]).gcv.shape
    (3, 2)
    """
    check_par_cv(par_cv)
    problem = _CurveRegressionData(fdataobj, y, weights)
    basis_types = ensure_list(type_basis or "bspline")
    criterion = (
        problem.compute_gcv
        if resolve_r_choice("type_cv", type_cv, CRITERIA) == "gcv"
        else problem.compute_loo_error
    )

    def create_bases(basis_or_sizes: ArrayLike | Basis, basis_type: str) -> list[Basis]:
        if isinstance(basis_or_sizes, Basis):
            return [basis_or_sizes]
        return [
            create_named_basis(basis_type, problem.rangeval, size)
            for size in ensure_list(basis_or_sizes)
        ]

    default_sizes = range(5, max(len(problem.grid) // 5, 11) + 1, 2)
    curve_bases = create_bases(default_sizes if basis_x is None else basis_x, basis_types[0])
    beta_bases = [None] if basis_b is None else create_bases(basis_b, basis_types[-1])
    candidates = []
    for curve_basis, beta_basis, penalty in itertools.product(
        curve_bases, beta_bases, ensure_list(lambda_)
    ):
        if beta_basis is None:
            beta_basis = create_named_basis(basis_types[-1], problem.rangeval, curve_basis.n_basis)
        candidates.append((curve_basis, beta_basis, penalty))
    projections = [
        build_basis_projection(problem.values, problem.grid, *candidate, lfdobj)
        for candidate in candidates
    ]
    scores = np.array(
        [problem.score_projection(projection, criterion) for projection in projections]
    )
    best_index = _find_best_candidate(scores)
    curve_basis, beta_basis, penalty = candidates[best_index]
    fields = {
        "basis.x.opt": curve_basis.n_basis,
        "basis.b.opt": beta_basis.n_basis,
        "lambda.opt": penalty,
    }
    fields["gcv"] = np.atleast_1d(scores.reshape(len(curve_bases), len(beta_bases), -1).squeeze())
    return _build_search_result(
        problem.fit_model("fregre.basis.cv", projections[best_index]), "fregre.basis", fields
    )
