"""Linear and generalised linear models on scalar terms and projected curves, via statsmodels."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg, stats
from skfda import FDataGrid
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import WLS

from fdaknn._api.option_types import FormulaData
from fdaknn._formula.design import check_case_weights
from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._persistence.records import State
from fdaknn._rcompat.fields import Result
from fdaknn._rcompat.inputs import CurvesLike, parse_new_curves
from fdaknn._rcompat.usc.components import CurveProjection
from fdaknn._rcompat.variables import FormulaVariables
from fdaknn._results.interval_options import check_level
from fdaknn._results.report import Report
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_choice
from fdaknn.exceptions import InputError

# The stopping rule of R's glm. The iteration limit keeps coefficients finite under separation.
_GLM_FIT_OPTIONS = {"maxiter": 25, "rtol": 1e-8, "atol": 1e-9}
# Columns of unit norm are collinear if a singular value is at most this (heuristic).
_COLLINEARITY_TOLERANCE = 1e-11
# A binomial fit is completely separated if every absolute residual is below this (heuristic).
_SEPARATION_TOLERANCE = 1e-4


class CollinearColumnsError(InputError):
    """A model matrix is rank deficient, or leaves no residual degrees of freedom."""


@dataclass(frozen=True)
class LinearModelDesign:
    """The columns of a model matrix: the intercept, the linear terms, then the projected curves.

    `projections` maps the name of each variable of curves in `variables` to its projection.
    """

    variables: FormulaVariables
    projections: Mapping[str, CurveProjection]

    @property
    def column_names(self) -> list[str]:
        """The name of each column."""
        curve_columns = [
            f"{variable_name}.{name}"
            for variable_name, projection in self.projections.items()
            for name in projection.names
        ]
        return ["(Intercept)", *self.variables.linear_names, *curve_columns]

    def _stack_columns(
        self, z: FloatArray, curve_values: Mapping[str, FloatArray], for_prediction: bool
    ) -> FloatArray:
        """Return the model matrix for the linear terms `z` and the `curve_values` by variable."""
        blocks = [
            projection.project_curves(curve_values[name], for_prediction)
            for name, projection in self.projections.items()
        ]
        return np.column_stack([np.ones(len(z)), z, *blocks])

    @cached_property
    def training_matrix(self) -> FloatArray:
        """The model matrix of the complete training rows."""
        curve_values = {name: argument.matrix for name, argument in self.variables.curves.items()}
        return self._stack_columns(self.variables.z, curve_values, False)

    def build_prediction_matrix(self, newdata: FormulaData) -> FloatArray:
        """Return the model matrix of `newdata`, with NaN in rows that have missing values."""
        return self._stack_columns(*self.variables.evaluate_newdata(newdata), True)

    @property
    def penalty_factor(self) -> FloatArray:
        """The matrix R such that |R @ coefficients|² is the penalty; it has no rows without one."""
        blocks = [
            np.zeros((0, len(projection.names)))
            if projection.penalty_factor is None
            else projection.penalty_factor
            for projection in self.projections.values()
        ]
        return np.asarray(linalg.block_diag(np.zeros((0, 1 + self.variables.z.shape[1])), *blocks))

    def compute_coefficient_functions(self, coefficients: FloatArray) -> dict[str, FDataGrid]:
        """Return the coefficient function β of each variable of curves, by name."""
        start, betas = 1 + self.variables.z.shape[1], {}
        for name, projection in self.projections.items():
            stop = start + len(projection.names)
            beta_values = coefficients[start:stop] @ projection.basis_functions
            betas[name] = self.variables.curves[name].wrap_values(beta_values)
            start = stop
        return betas


@dataclass(frozen=True)
class LinearModelSolution:
    """The estimates and diagnostics of one linear or generalised linear fit.

    `unscaled_covariance` is the covariance of `coefficients` for a dispersion of 1, and
    `leverages` is the diagonal of the hat matrix. `converged` is False if the iteration limit was
    reached or the classes are completely separated.
    """

    coefficients: FloatArray
    unscaled_covariance: FloatArray
    fitted_values: FloatArray
    deviance: float
    leverages: FloatArray
    aic: float
    converged: bool = True

    @property
    def df(self) -> float:
        """The trace of the hat matrix, which without a penalty is the number of coefficients."""
        return round(float(self.leverages.sum()), 9)


def solve_linear_model(
    x: FloatArray,
    y: FloatArray,
    weights: FloatArray,
    penalty_factor: FloatArray | None = None,
    family: families.Family | None = None,
) -> LinearModelSolution:
    """Fit `y` on the model matrix `x` by weighted least squares, or by maximum likelihood.

    Without `family`, |`penalty_factor` @ coefficients|² is added to the residual sum of squares.
    With `family`, there must be no penalty. Raise CollinearColumnsError if the coefficients are
    not identifiable, or if an unpenalised fit has no residual degrees of freedom.
    """
    penalty_factor = x[:0] if penalty_factor is None else penalty_factor
    augmented = np.vstack([x, penalty_factor])
    augmented_weights = np.append(weights, np.ones(len(penalty_factor)))
    # statsmodels does not rescale columns, so normalise them: the rank must not depend on units.
    column_norms = np.sqrt(augmented_weights @ augmented**2)
    augmented = augmented / np.where(column_norms > 0, column_norms, 1)
    rank = np.linalg.matrix_rank(
        augmented * np.sqrt(augmented_weights)[:, None], _COLLINEARITY_TOLERANCE
    )
    if rank < x.shape[1] or (np.count_nonzero(weights) <= rank and not len(penalty_factor)):
        raise CollinearColumnsError(
            "The design matrix is rank deficient or leaves no residual degrees of freedom: "
            f"{x.shape[1]} coefficients, {len(x)} rows. Use fewer components or basis functions "
            "(in basis_b no more than in basis_x), or remove a collinear term."
        )
    if family is None:
        fit = WLS(np.append(y, np.zeros(len(penalty_factor))), augmented, augmented_weights).fit()
        fitted_values, working_weights = fit.fittedvalues[: len(y)], weights
        deviance = float(weights @ (y - fitted_values) ** 2)
    else:
        with warnings.catch_warnings(action="ignore"):  # Callers report separation.
            fit = GLM(y, augmented, family, var_weights=weights).fit(**_GLM_FIT_OPTIONS)
            fitted_values = fit.mu
            deviance = float(fit.deviance)
            working_weights = weights * family.weights(fit.mu)
    with np.errstate(all="ignore"):
        aic = float(fit.aic) + 2 * (not has_unit_dispersion(family))  # R counts the dispersion too.
    scaled_x, covariance = augmented[: len(y)], np.asarray(fit.normalized_cov_params)
    leverages = working_weights * np.sum(scaled_x @ covariance * scaled_x, axis=1)
    if not len(penalty_factor):
        # Without a penalty the trace equals the rank; restore that despite ill-conditioning.
        leverages *= rank / leverages.sum()
    separated = (
        isinstance(family, families.Binomial)
        and np.abs(y - fitted_values).max() < _SEPARATION_TOLERANCE
    )
    converged = getattr(fit, "converged", True) and not separated
    unscaled_covariance = covariance / np.outer(column_norms, column_norms)
    return LinearModelSolution(
        fit.params / column_norms,
        unscaled_covariance,
        fitted_values,
        deviance,
        leverages,
        aic,
        converged,
    )


def has_unit_dispersion(family: families.Family | None) -> bool:
    """Return True if the dispersion of `family` is fixed at 1 (binomial or Poisson)."""
    return isinstance(family, families.Binomial | families.Poisson)


def parse_case_weights(weights: ArrayLike | None, variables: FormulaVariables) -> FloatArray:
    """Validate `weights`, and return those of the complete rows, unnormalised; None gives ones."""
    row_weights = (
        np.ones(len(variables.index))
        if weights is None
        else to_float_array(weights, "weights").ravel()
    )
    if len(row_weights) != len(variables.index):
        raise InputError(f"weights has {len(row_weights)} values, for {len(variables.index)} rows.")
    check_case_weights(row_weights, variables.index)
    return row_weights[variables.row_indices]


def apply_inverse_link(family: families.Family | None, linear_predictor: FloatArray) -> FloatArray:
    """Return the mean response for `linear_predictor`; a `family` of None is the identity link."""
    if family is None:
        return linear_predictor
    with np.errstate(over="ignore"):
        return np.asarray(family.link.inverse(linear_predictor))


class LinearModelResult(Result):
    """A fitted linear or generalised linear model, with fda.usc's fields."""

    def __init__(
        self,
        function_name: str,
        design: LinearModelDesign,
        y: FloatArray,
        weights: FloatArray,
        family: families.Family | None = None,
    ) -> None:
        """Fit `y` on `design`. `function_name` is the R function's name, such as "fregre.pc"."""
        solution = solve_linear_model(
            design.training_matrix, y, weights, design.penalty_factor, family
        )
        residual_df = np.count_nonzero(weights) - solution.df
        residuals = y - solution.fitted_values
        squared_pearson = (
            residuals**2
            if family is None
            else residuals**2 / family.variance(solution.fitted_values)
        )
        sr2 = weights @ squared_pearson / residual_df
        total_sum_squares = weights @ (y - np.average(y, weights=weights)) ** 2
        self._design, self._family, self._function_name = design, family, function_name
        dispersion = 1.0 if has_unit_dispersion(family) else sr2
        self._covariance = solution.unscaled_covariance * dispersion
        self._test_df = np.inf if has_unit_dispersion(family) else residual_df
        standard_errors = np.sqrt(np.diag(self._covariance))
        betas = design.compute_coefficient_functions(solution.coefficients)
        with np.errstate(all="ignore"):  # A perfect fit has standard errors of 0.
            test_statistics = solution.coefficients / standard_errors
            r2 = 1 - weights @ residuals**2 / (total_sum_squares or np.nan)
        statistic_name = "z" if has_unit_dispersion(family) else "t"
        table = {
            "Estimate": solution.coefficients,
            "Std. Error": standard_errors,
            f"{statistic_name} value": test_statistics,
        }
        table[f"Pr(>|{statistic_name}|)"] = 2 * stats.t.sf(np.abs(test_statistics), self._test_df)
        fields = {
            "coefficients": solution.coefficients,
            "coefs": pd.DataFrame(table, design.column_names),
            "fitted.values": solution.fitted_values,
            "residuals": residuals,
            "y": y,
            "r2": float(r2),
            "sr2": float(sr2),
            "df": solution.df,
            "df.residual": float(residual_df),
            "beta.l": betas,
            "deviance": solution.deviance,
            "converged": solution.converged,
        }
        if len(betas) == 1:
            (fields["beta.est"],) = betas.values()
        if not len(design.penalty_factor):
            fields["aic"] = solution.aic
        super().__init__(
            function_name, fields, ["r2", "sr2", "df"] if family is None else ["deviance"]
        )

    def _to_state(self) -> State:
        return super()._to_state() | {
            "design": self._design,
            "family": self._family,
            "function_name": self._function_name,
            "covariance": self._covariance,
            "test_df": self._test_df,
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        result = super()._from_state(state)
        result._design = state["design"]
        result._family = state["family"]
        result._function_name = state["function_name"]
        result._covariance = state["covariance"]
        result._test_df = state["test_df"]
        return result

    def summary(self) -> Report:
        """Summarise the fit.

        Returns
        -------
        Report
            The coefficient table and the in-sample goodness of fit.
        """
        statistics = {"Curves": len(self.y), "Residual degrees of freedom": self.df_residual}
        if self._family is None:
            statistics |= {"R² in training": self.r2, "Residual variance": self.sr2}
        else:
            statistics |= {"Deviance": self.deviance, "AIC": self.aic}
        notes = ["The components were chosen with this response, so the p-values are too small."]
        response_selected = self._function_name.endswith(("cv", "pls"))
        return Report(
            self._function_name, statistics, {"Coefficients": self.coefs}, notes * response_selected
        )

    def predict(
        self,
        new_fdataobj: CurvesLike | None = None,
        type: Literal["response", "link"] = "response",
        *,
        interval: Literal["none", "confidence", "prediction"] | None = "none",
        level: float = 0.95,
    ) -> FloatArray | pd.DataFrame:
        """Predict the response for new curves.

        Parameters
        ----------
        new_fdataobj : FDataGrid, DataFrame, array-like or mapping, default=None
            The new curves; for a model with a formula, new data with the formula's variables.
            None means the training rows.
        type : {"response", "link"}, default="response"
            The scale of the predictions.
        interval : {"none", "confidence", "prediction"} or None, default="none"
            The type of normal-theory interval. `fregre_glm` has no prediction intervals.
        level : float, default=0.95
            The coverage probability of the interval.

        Returns
        -------
        ndarray of shape (n_new,) or DataFrame
            The predictions; with an interval, a frame with the columns `fit`, `lwr` and `upr`.

        Examples
        --------
        >>> import fdaknn as fk
        >>> meat = fk.datasets.load_tecator()
        >>> fk.usc.fregre_pc(meat.absorp[2:], meat.fat[2:]).predict(meat.absorp[:2]).shape
        (2,)
        """
        check_choice("type", type, ("response", "link"))
        interval_choices = ("none", "confidence", *["prediction"] * (self._family is None))
        check_choice("interval", interval or "none", interval_choices)
        design = self._design
        family = self._family if type == "response" else None
        if new_fdataobj is not None and not self._function_name.endswith("lm"):
            n_points = design.variables.curves["x"].n_points
            new_fdataobj = {"x": parse_new_curves(new_fdataobj, "new_fdataobj", n_points)}
        model_matrix = (
            design.training_matrix
            if new_fdataobj is None
            else design.build_prediction_matrix(new_fdataobj)
        )
        linear_predictor = model_matrix @ self.coefficients
        if interval in (None, "none"):
            return apply_inverse_link(family, linear_predictor)
        mean_variance = np.sum(model_matrix @ self._covariance * model_matrix, axis=1)
        variance = mean_variance + self.sr2 * (interval == "prediction")
        critical_value = stats.t.isf((1 - check_level(level, "level")) / 2, self._test_df)
        half_width = critical_value * np.sqrt(variance)
        lower, upper = np.sort(
            [
                apply_inverse_link(family, linear_predictor - half_width),
                apply_inverse_link(family, linear_predictor + half_width),
            ],
            axis=0,
        )
        return pd.DataFrame(
            {"fit": apply_inverse_link(family, linear_predictor), "lwr": lower, "upr": upper}
        )
