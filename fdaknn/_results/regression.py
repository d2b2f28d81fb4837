"""The result class of regressions."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._inference.support import ResponseDistribution
from fdaknn._results.argument_types import (
    IntervalKind,
    IntervalMethod,
    NewData,
    SimultaneousScope,
)
from fdaknn._results.attributes import apply_thread_limit
from fdaknn._results.containers import LabeledEstimates, label_estimates
from fdaknn._results.fit import Fit
from fdaknn._results.interval_options import build_interval_request, check_level
from fdaknn._results.prediction import predict_with_warnings
from fdaknn._results.report import Report
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.formatting import format_items, format_value
from fdaknn._utils.seeds import Seed
from fdaknn.exceptions import InputError

# A summary lists the rows whose residual norm exceeds this multiple of the root mean square, and
# those whose leverage exceeds this multiple of the mean. A heuristic.
_OUTLIER_RATIO = 3.0
# Residual degrees of freedom up to this value count as 0: the fit interpolates. A heuristic.
_MIN_RESIDUAL_DF = 1e-9


class RegressionFit(Fit):
    """A fitted regression on curves, as returned by `fregre_knn` and `fregre_np`.

    It predicts with intervals (`predict`), estimates conditional distributions (`quantile`, `cdf`,
    `density`, `mode`) and reports on itself (`summary`, `plot`, `tidy`, `glance`, `augment`). Its
    attributes hold the selected hyperparameters, the errors and any linear coefficients. A fit owns
    a copy of its data and can be pickled; `update` returns a new one.

    Estimates are a Series for one response, a DataFrame for several, and an FDataGrid for a
    curve response. With several responses, measures such as `r2` are a Series.

    See Also
    --------
    ClassificationFit : The result for a categorical response.
    AdditiveRegressionFit : The result of `fregre_glm` and `fregre_gkam`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fit = fk.fregre_knn("fat ~ deriv(absorp, 2)", fk.datasets.load_tecator(), k=7)
    >>> fit.r2 > fit.r2_loo > 0.95
    True
    """

    _task_name = "regression"
    _plot_names: ClassVar[tuple[str, ...]] = ("cv", "observed", "residuals", "curves")
    _glance_attributes = ("r2", "r2_loo", "sr2", "rmse")

    @apply_thread_limit
    def predict(
        self,
        newdata: NewData | None = None,
        interval: IntervalKind | None = None,
        level: float = 0.95,
        method: IntervalMethod | None = None,
        simultaneous: SimultaneousScope = False,
        n_boot: int = 999,
        rng: Seed = None,
        sigma: float | None = None,
        bounds: ArrayLike | None = None,
        lipschitz: float | None = None,
    ) -> LabeledEstimates:
        """Predict the response for new curves, optionally with an interval.

        Parameters
        ----------
        newdata : DataFrame, mapping or curves, default=None
            The formula's predictors, or bare curves if it has only one. If None, the training rows
            are used. Rows with missing values give NaN.
        interval : {"confidence", "prediction"}, default=None
            Add an interval for the regression function, or for a new response.
        level : float, default=0.95
            The nominal coverage, strictly between 0 and 1.
        method : {"bootstrap", "normal", "pilot", "concentration", "conformal"}, default=None
            How the interval is computed. Confidence intervals take the first four, by default the
            bias-corrected `"bootstrap"`. Prediction intervals are always `"conformal"`.
        simultaneous : bool or {"curve", "rows", "all"}, default=False
            Make the coverage simultaneous over the columns of each row (`"curve"`), over all rows
            of `newdata` (`"rows"`), or for concentration bounds over every x (`"all"`). True means
            `"curve"` for a curve response, and otherwise `"rows"`.
        n_boot : int, default=999
            The number of bootstrap replicates.
        rng : int or numpy.random.Generator, default=None
            The seed of the bootstrap. If None, the replicates differ between calls.
        sigma : float, default=None
            For `method="concentration"`, the sub-Gaussian parameter of the noise. Give either this
            or `bounds`.
        bounds : tuple of (float, float), default=None
            For `method="concentration"`, the range (low, high) of the response, which sets `sigma`
            to half its width.
        lipschitz : float, default=None
            The Lipschitz constant of the regression function, which `method="concentration"`
            requires. With 0, only the noise is bounded.

        Returns
        -------
        Series, DataFrame or FDataGrid
            The estimates. With `interval`, a DataFrame with the columns `fit`, `lwr` and `upr`.

        See Also
        --------
        quantile : Conditional quantiles of the response.
        bootstrap : The replicates of a confidence interval.
        plot_intervals : A plot of the intervals.

        References
        ----------
        Guyader and Ben-Hamou (2021), *Concentration de l'estimateur des plus proches voisins*.

        Examples
        --------
        >>> import fdaknn as fk
        >>> meat = fk.datasets.load_tecator()
        >>> fit = fk.fregre_knn("fat ~ deriv(absorp, 2)", meat.iloc[:160])
        >>> band = fit.predict(meat.iloc[160:], interval="prediction")
        >>> bool(meat.fat[160:].between(band.lwr, band.upr).mean() > 0.9)
        True
        """
        response = self._response
        request = build_interval_request(
            response, interval, level, method, simultaneous, n_boot, rng, sigma, bounds, lipschitz
        )
        rows = self._build_rows(newdata)
        values = predict_with_warnings(self.learner, self.inference, rows).values
        if interval is None:
            padded_values = rows.pad_to_all_rows(values + response.offset)
            return label_estimates(response, padded_values, rows.index)
        return self._build_interval_table(rows, values, request)

    def _aggregate_columns(self, per_column: FloatArray) -> float | pd.Series:
        """Return `per_column` as a Series for several responses, or else as one weighted sum.

        For a curve response, the sum is the integral over the grid.
        """
        if self._response.kind == "numbers":
            return pd.Series(per_column, index=self._response.columns)
        return float(per_column @ self._response.column_weights)

    def _compute_mse(
        self, estimates: FloatArray, rows: IntArray | slice = slice(None)
    ) -> float | pd.Series:
        """Return the mean squared error of the `estimates` (without offset) of training `rows`."""
        squared_errors = (self._problem.y[rows] - estimates) ** 2
        return self._aggregate_columns(self._response.average_rows(squared_errors, rows))

    def _compute_r2(
        self, estimates: FloatArray, rows: IntArray | slice = slice(None)
    ) -> float | pd.Series:
        """Return the R² of the `estimates` of training `rows`; NaN if the response is constant."""
        variance = self._compute_mse(self._response.average_rows(self._problem.y[rows], rows), rows)
        if not np.any(variance):
            return variance * np.nan
        return 1 - self._compute_mse(estimates, rows) / variance

    @property
    def rmse(self) -> float | pd.Series:
        """The out-of-sample root mean squared error, in the response's units.

        It uses the leave-one-out estimates, or the nested ones after a wide search. For a curve
        response, the squared error is averaged over the domain.
        """
        estimates = self._out_of_sample_estimates
        mse = self._compute_mse(estimates.values, estimates.scored_rows)
        domain_length = self._response.column_weights.sum() if self._response.kind == "curve" else 1
        return (mse / domain_length) ** 0.5

    @property
    @apply_thread_limit
    def r2(self) -> float | pd.Series:
        """The R² of the fitted values. It is in-sample, and so optimistic; see `r2_loo`."""
        return self._compute_r2(self.learner.fitted)

    @property
    def r2_loo(self) -> float | pd.Series:
        """The R² of the leave-one-out estimates."""
        return self._compute_r2(self._held_out_estimates.values)

    @property
    def r2_nested(self) -> float | pd.Series:
        """The R² of the nested cross-validation estimates; see `nested_error`."""
        return self._compute_r2(self._nested_estimates.values, self._nested_estimates.scored_rows)

    @property
    @apply_thread_limit
    def sr2(self) -> float | pd.Series:
        """The residual variance: the residual sum of squares divided by `df_resid`."""
        factor = self.nobs / self.df_resid if self.df_resid > _MIN_RESIDUAL_DF else np.nan
        return self._compute_mse(self.learner.fitted) * factor

    def _format_outlying_rows(self, scores: FloatArray, baseline: float) -> str:
        """List the rows whose `scores` exceed `_OUTLIER_RATIO * baseline`, largest first."""
        rows = np.flatnonzero(scores > _OUTLIER_RATIO * baseline)
        labels = self._row_labels[rows[np.argsort(-scores[rows], kind="stable")]]
        # Without a prefix, an integer label could be mistaken for a count.
        prefix = ("rows " if len(rows) > 1 else "row ") * (labels.dtype.kind in "iu")
        return prefix + format_items(labels, 10) if len(rows) else "none"

    def _add_performance(self, report: Report) -> None:
        response, facts = self._response, report.facts
        estimates, validation_name = self._out_of_sample_estimates, self._validation_name
        r2 = self._compute_r2(estimates.values, estimates.scored_rows)
        facts[f"R², {validation_name}"] = _format_measure(r2)
        facts["Root mean squared error"] = f"{_format_measure(self.rmse)} ({validation_name})"
        self._add_cv_errors(report)
        facts["R², fitted values"] = _format_measure(self.r2)
        residuals, leverages = self.inference.residuals, self.learner.leverage.diagonal
        residual_norms = np.sqrt(residuals**2 @ response.column_weights)
        if self.learner.is_linear:
            facts["Residual variance"] = (
                f"{_format_measure(self.sr2)} on {format_value(self.df_resid)} degrees of freedom"
            )
        rms_norm = np.sqrt(np.mean(residual_norms**2))
        facts["Atypical curves"] = self._format_outlying_rows(residual_norms, rms_norm)
        if self.learner.is_linear:
            facts["Influential curves"] = self._format_outlying_rows(leverages, leverages.mean())
        caption = f"{validation_name.capitalize()} residuals"
        if response.kind == "curve":
            residuals = residual_norms[:, None]
            caption = f"L2 norms of the {validation_name} residuals"
        quantiles = np.quantile(residuals, [0, 0.25, 0.5, 0.75, 1], axis=0).T
        report.tables[caption] = pd.DataFrame(
            quantiles, response.columns, ["Min", "1Q", "Median", "3Q", "Max"]
        )

    def _build_augment_columns(self, newdata: NewData | None) -> dict[str, object]:
        if newdata is not None:
            return {".fitted": self.predict(newdata)}
        columns = {".fitted": self.fitted_values, ".resid": self.residuals, ".loo": self.loo_values}
        return columns | {".hat": self.learner.leverage.diagonal}

    @apply_thread_limit
    def _evaluate_distribution(
        self,
        newdata: NewData | None,
        values: ArrayLike,
        method_name: str,
        evaluate: Callable[[ResponseDistribution, float], FloatArray],
    ) -> pd.Series | pd.DataFrame:
        """Return `evaluate(distribution, value)` for each of `values`.

        The result has a column for each value, and is a Series if `values` is a scalar.
        `method_name` is the public method to name in error messages.
        """
        if self._response.kind != "number":
            raise InputError(f"{method_name} needs a single numeric response; fit one at a time.")
        arguments = to_float_array(values, method_name)
        if arguments.ndim > 1 or not arguments.size or np.isnan(arguments).any():
            raise InputError(
                f"{method_name} takes a number or a flat list of numbers; got {values!r}."
            )
        rows = self._build_rows(newdata)
        estimates = predict_with_warnings(self.learner, self.inference, rows)

        def evaluate_block(distribution: ResponseDistribution) -> FloatArray:
            return np.column_stack([evaluate(distribution, value) for value in arguments.ravel()])

        results = (
            self.inference.evaluate_distributions(rows, estimates.values, evaluate_block)
            if len(rows)
            else np.empty((0, arguments.size))
        )
        table = pd.DataFrame(
            rows.pad_to_all_rows(results), index=rows.index, columns=arguments.ravel()
        )
        return table if arguments.ndim else table.iloc[:, 0].rename(self._response.name)

    def quantile(
        self, newdata: NewData | None = None, q: float | ArrayLike = 0.5
    ) -> pd.Series | pd.DataFrame:
        """Return conditional quantiles of a single numeric response. They never cross.

        Parameters
        ----------
        newdata : DataFrame, mapping or curves, default=None
            The predictors of the new rows. If None, the training rows are used.
        q : float or sequence of float, default=0.5
            The quantile levels, strictly between 0 and 1.

        Returns
        -------
        Series or DataFrame
            A column for each level; a Series if `q` is a scalar.

        See Also
        --------
        cdf : The conditional distribution function.
        predict : Conformal intervals, with `interval="prediction"`.

        Examples
        --------
        >>> import fdaknn as fk
        >>> meat = fk.datasets.load_tecator()
        >>> fit = fk.fregre_knn("fat ~ deriv(absorp, 2)", meat.iloc[:160])
        >>> fit.quantile(meat.iloc[160:], [0.05, 0.5, 0.95]).shape
        (55, 3)
        """
        for level in to_float_array(q, "q").ravel():
            check_level(level, "q")
        return self._evaluate_distribution(
            newdata, q, "quantile", ResponseDistribution.compute_quantile
        )

    def cdf(self, newdata: NewData | None, y: float | ArrayLike) -> pd.Series | pd.DataFrame:
        """Return the conditional distribution function of a single numeric response.

        Parameters
        ----------
        newdata : DataFrame, mapping, curves or None
            The predictors of the new rows. If None, the training rows are used.
        y : float or sequence of float
            The values of the response at which the function is evaluated.

        Returns
        -------
        Series or DataFrame
            P(Y ≤ y) for each row, with a column for each value; a Series if `y` is a scalar.

        See Also
        --------
        quantile : Conditional quantiles.
        density : The conditional density.
        """
        return self._evaluate_distribution(newdata, y, "cdf", ResponseDistribution.compute_cdf)

    def density(self, newdata: NewData | None, y: float | ArrayLike) -> pd.Series | pd.DataFrame:
        """Return a kernel estimate of the conditional density of a single numeric response.

        For counts under a Poisson or negative binomial family, it is the probability of `floor(y)`.

        Parameters
        ----------
        newdata : DataFrame, mapping, curves or None
            The predictors of the new rows. If None, the training rows are used.
        y : float or sequence of float
            The values of the response at which the density is evaluated.

        Returns
        -------
        Series or DataFrame
            The density for each row, with a column for each value; a Series if `y` is a scalar.

        See Also
        --------
        cdf : The conditional distribution function.
        mode : The maximiser of the density.
        """
        return self._evaluate_distribution(
            newdata, y, "density", ResponseDistribution.compute_density
        )

    def mode(self, newdata: NewData | None = None) -> pd.Series:
        """Return the conditional mode of a single numeric response.

        Parameters
        ----------
        newdata : DataFrame, mapping or curves, default=None
            The predictors of the new rows. If None, the training rows are used.

        Returns
        -------
        Series
            For each row, the value of the response that maximises `density`.
        """
        return self._evaluate_distribution(
            newdata, 0.0, "mode", lambda distribution, _: distribution.find_mode()
        )


def _format_measure(value: float | pd.Series) -> str:
    """Format a number, or a Series as a comma-separated list of labels and numbers."""
    if isinstance(value, pd.Series):
        return ", ".join(f"{name} {format_value(number)}" for name, number in value.items())
    return format_value(value)
