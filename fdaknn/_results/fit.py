"""The public methods that regressions and classifiers have in common."""

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import sparse

from fdaknn._fitting.problems import fit_formula
from fdaknn._formula.design import DesignRows
from fdaknn._formula.legacy_functions import LEGACY_KEY
from fdaknn._formula.scope import get_caller_scope
from fdaknn._formula.syntax import update_formula
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.table import to_float_matrix
from fdaknn._inference.requests import IntervalRequest
from fdaknn._results.argument_types import (
    IntervalKind,
    IntervalMethod,
    NewData,
    PlotName,
    SimultaneousScope,
)
from fdaknn._results.attributes import apply_thread_limit
from fdaknn._results.broom import (
    build_augmented_frame,
    build_glance_table,
    extract_interval_columns,
)
from fdaknn._results.coefficients import FitCoefficients
from fdaknn._results.containers import LabeledEstimates, concat_estimates
from fdaknn._results.group_notes import build_group_notes
from fdaknn._results.importance import build_importance_table, get_variable_curves
from fdaknn._results.interval_options import build_interval_request
from fdaknn._results.report import Report
from fdaknn._results.summary import (
    add_coefficient_table,
    add_cv_errors,
    add_member_table,
    add_ranking_table,
    build_model_report,
)
from fdaknn._results.tables import build_neighbor_table
from fdaknn._training.responses import LOSS_NAMES
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.seeds import Seed
from fdaknn._utils.validation import check_choice
from fdaknn.exceptions import InputError, deduplicate_warnings


class Fit(FitCoefficients, ABC):
    """The abstract base of all fitted models: predictions, summaries, plots and tables."""

    # "regression" or "classification", for the summary's title.
    _task_name: ClassVar[str]
    # The values of `which` that `plot` accepts; the first four that apply are its default.
    _plot_names: ClassVar[tuple[str, ...]]
    # The attributes that `glance` reports, in addition to those of every fit.
    _glance_attributes: ClassVar[tuple[str, ...]]

    @abstractmethod
    def predict(
        self, newdata: NewData | None = None, interval: IntervalKind | None = None
    ) -> LabeledEstimates:
        """Return the predictions for `newdata`. Subclasses add the options of `interval`."""

    @abstractmethod
    def _add_performance(self, report: Report) -> None:
        """Add the measures and tables of predictive performance to `report`."""

    @abstractmethod
    def _build_augment_columns(self, newdata: NewData | None) -> dict[str, object]:
        """Return the columns that `augment` adds, other than intervals and `.novelty`."""

    def _build_rows(self, newdata: NewData | None) -> DesignRows:
        """Return the predictors of `newdata`, or if it is None of the training rows used."""
        if newdata is not None:
            return self.design.evaluate_predictors(newdata)
        rows = self.design.rows
        return replace(rows, index=rows.labels, complete_row_indices=np.arange(len(rows)))

    @apply_thread_limit
    def novelty(self, newdata: NewData | None = None) -> pd.Series:
        """Return a p-value for each curve that is small if it is unlike the training curves.

        It is the proportion of training curves that lie at least as far from their neighbours,
        under the fit's distance.

        Parameters
        ----------
        newdata : DataFrame, mapping or curves, default=None
            The predictors of the new rows. If None, each training row is scored without itself or
            its group.

        Returns
        -------
        Series
            A p-value for each row; NaN for a row with missing values.

        Examples
        --------
        >>> import fdaknn as fk
        >>> meat = fk.datasets.load_tecator()
        >>> fit = fk.fregre_knn("fat ~ deriv(absorp, 2)", meat.iloc[:160])
        >>> bool((fit.novelty(meat.absorp.array[160:] * 10) < 0.01).all())
        True
        """
        rows, novelty = self._build_rows(newdata), self.inference.novelty
        queries = None if newdata is None else rows
        p_values = novelty.compute_p_values(queries) if len(rows) else np.empty(0)
        return pd.Series(rows.pad_to_all_rows(p_values), rows.index, name="novelty")

    @apply_thread_limit
    def neighbors(self, newdata: NewData | None = None) -> pd.DataFrame:
        """Return the training rows that contribute to each prediction, with their weights.

        Parameters
        ----------
        newdata : DataFrame, mapping or curves, default=None
            The predictors of the new rows. If None, the training rows are used.

        Returns
        -------
        DataFrame
            A row for each pair, by query and then nearest first. The columns are `query` and
            `neighbor` (row labels), `distance` and `weight`.

        See Also
        --------
        hat_matrix : The weights as a sparse matrix.

        Examples
        --------
        >>> import fdaknn as fk
        >>> meat = fk.datasets.load_tecator()
        >>> fit = fk.fregre_knn("fat ~ deriv(absorp, 2)", meat.iloc[:160], k=3)
        >>> fit.neighbors(meat.iloc[[160]]).shape
        (3, 4)
        """
        return build_neighbor_table(self.learner, self._build_rows(newdata), self._row_labels)

    @apply_thread_limit
    def hat_matrix(self, newdata: NewData | None = None) -> sparse.csr_array:
        """Return the sparse matrix that maps the training responses to the estimates.

        With linear terms it includes their contribution, and is then effectively dense.

        Parameters
        ----------
        newdata : DataFrame, mapping or curves, default=None
            The predictors of the new rows. If None, the training rows are used, which gives the
            smoother matrix S.

        Returns
        -------
        scipy.sparse.csr_array of shape (n_rows, nobs)
            The weights. A row of `newdata` with missing values has NaN in its first column.

        Raises
        ------
        InputError
            If the estimates are not linear in the response.

        See Also
        --------
        neighbors : The weights as a table, with distances.

        Examples
        --------
        >>> import fdaknn as fk
        >>> meat = fk.datasets.load_tecator()
        >>> fit = fk.fregre_knn("fat ~ deriv(absorp, 2)", meat)
        >>> bool(abs(fit.hat_matrix() @ meat.fat.to_numpy() - fit.fitted_values).max() < 1e-9)
        True
        """
        rows = self._build_rows(newdata)
        shape = (len(rows.index), self.nobs)
        missing_indices = np.delete(np.arange(len(rows.index)), rows.complete_row_indices)
        entries = [
            (np.full(len(missing_indices), np.nan), missing_indices, np.zeros_like(missing_indices))
        ]
        if len(rows):
            matrix = self.learner.compute_weights(rows).tocsr().tocoo()
            entries.append((matrix.data, rows.complete_row_indices[matrix.row], matrix.col))
        weights, query_indices, training_indices = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((weights, (query_indices, training_indices)), shape=shape)

    def _build_interval_table(
        self, rows: DesignRows, estimates: FloatArray, request: IntervalRequest
    ) -> pd.DataFrame:
        """Return the table of `fit`, `lwr` and `upr` for `rows`.

        `estimates[row, column]` excludes the response's offset, which is added here.
        """
        bounds = self.inference.compute_bounds(rows, estimates, request)
        parts = [
            rows.pad_to_all_rows(values + self._response.offset) for values in (estimates, *bounds)
        ]
        columns = dict(zip(("fit", "lwr", "upr"), parts, strict=True))
        return concat_estimates(self._response, columns, rows.index)

    @apply_thread_limit
    def bootstrap(
        self,
        newdata: NewData | None = None,
        *,
        method: Literal["bootstrap", "pilot"] = "bootstrap",
        n_boot: int = 999,
        rng: Seed = None,
    ) -> pd.DataFrame | FloatArray:
        """Return the bootstrap replicates from which a confidence interval is computed.

        Each is the bias-corrected estimate plus one resampled error. With the same `rng`, they
        are the replicates that `predict` uses.

        Parameters
        ----------
        newdata : DataFrame, mapping or curves, default=None
            The predictors of the new rows. If None, the training rows are used.
        method : {"bootstrap", "pilot"}, default="bootstrap"
            A wild bootstrap around an estimate with little bias, or the textbook bootstrap around
            an oversmoothed pilot fit.
        n_boot : int, default=999
            The number of replicates.
        rng : int or numpy.random.Generator, default=None
            The seed of the bootstrap. If None, the replicates differ between calls.

        Returns
        -------
        DataFrame or ndarray
            A column for each replicate. If the response has several columns (responses, a curve's
            points, or classes), an array of shape (n_rows, n_boot, n_columns).

        See Also
        --------
        predict : Confidence intervals, with `interval="confidence"`.

        Examples
        --------
        >>> import fdaknn as fk
        >>> meat = fk.datasets.load_tecator()
        >>> fit = fk.fregre_knn("fat ~ deriv(absorp, 2)", meat.iloc[:160])
        >>> fit.bootstrap(meat.iloc[160:], n_boot=200, rng=0).shape
        (55, 200)
        """
        check_choice("method", method, ("bootstrap", "pilot"))
        request = build_interval_request(
            self._response, "confidence", 0.95, method, False, n_boot, rng
        )
        rows = self._build_rows(newdata)
        replicates = rows.pad_to_all_rows(
            self.inference.draw_replicates(rows, request) + self._response.offset
        )
        if replicates.shape[2] > 1:
            return replicates
        return pd.DataFrame(replicates[:, :, 0], index=rows.index).rename_axis(columns="replicate")

    def update(
        self,
        formula: str | None = None,
        data: pd.DataFrame | Mapping[str, object] | None = None,
        **options: object,
    ) -> Self:
        """Refit the model with another formula, other data or other options.

        Parameters
        ----------
        formula : str, default=None
            The new formula. As in R, a dot stands for the same side of the old formula:
            `". ~ . + protein"`. If None, the formula is unchanged.
        data : DataFrame or mapping, default=None
            The new training data. If None, the fit's own copy of its data is used.
        **options
            Any keyword argument of the function that created this fit. The others keep their
            values, but `groups` and `weights` that were arrays must be passed again with `data`.

        Returns
        -------
        Self
            A new fit of the same class. This fit is unchanged.

        Examples
        --------
        >>> import fdaknn as fk
        >>> fit = fk.fregre_knn("fat ~ deriv(absorp, 2)", fk.datasets.load_tecator())
        >>> fit.update(". ~ . + protein", k=8).params.index.tolist()
        ['protein']
        """
        design, parsed_formula = self.design, self.design.parsed_formula
        for option, variable_name in design.row_options.items():
            if data is not None and option not in options and variable_name == f"({option})":
                raise InputError(
                    f"This fit's {option} came as an array; give the new data's with {option}=."
                )
        namespace = ChainMap(dict(parsed_formula.scope.constants), dict(get_caller_scope()))
        namespace.pop(LEGACY_KEY, None)
        if formula is not None:
            namespace.maps.reverse()
            formula = update_formula(
                parsed_formula.format_expanded(), formula, parsed_formula.translation.terms
            )
        elif data is None and not options.keys() & {"groups", "weights"}:
            # Use the expanded formula: `.` could match other columns in the stored data.
            formula = parsed_formula.format_expanded()
        training_data = {**design.unused_variables, **design.variables} if data is None else data
        index = design.rows.index if data is None else None
        spec = self.spec.replace_options(options)
        formula = formula or design.formula
        return type(self)(*fit_formula(formula, training_data, spec, namespace, index))

    @apply_thread_limit
    def summary(self) -> Report:
        """Return a report of the call, the tuning, the errors and the diagnostics.

        Returns
        -------
        Report
            It prints as text, displays as HTML in a notebook, and has `as_latex()`. Its `facts`,
            `tables` and `notes` hold the contents.

        See Also
        --------
        glance : The tuning and the errors as one row of a DataFrame.

        Examples
        --------
        >>> import fdaknn as fk
        >>> print(fk.fregre_knn("fat ~ deriv(absorp, 2)", fk.datasets.load_tecator()).summary())
        Functional regression by nearest neighbours
        ...
        Curves:                 215; 22 duplicates
        ...
        """
        report = build_model_report(
            self._task_name, self.formula, self.design, self.spec, self.learner
        )
        self._add_performance(report)
        if self.design.linear_names and self._response.kind == "curve":
            report.notes.append(
                "The linear terms have a coefficient at each grid point; see tidy()."
            )
        elif self.design.linear_names:
            add_coefficient_table(report, self._build_coefficient_table(0.95))
        if len(self.learner.members) > 1:
            add_member_table(report, self.learner)
        else:
            add_ranking_table(report, self.ranking)
        if self.spec.groups is None:
            report.notes += build_group_notes(self.design, self.learner)
        report.notes += self.learner.build_summary_notes()
        return report

    def _add_cv_errors(self, report: Report) -> None:
        """Add `cv_error` to `report`, after `nested_error` if model selection biases the former."""
        nested_error = self.nested_error if self.inference.requires_nested_cv else None
        add_cv_errors(report, self.learner, self.spec.cv, nested_error)

    @apply_thread_limit
    def plot(
        self,
        which: PlotName | Sequence[PlotName] | None = None,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Figure:
        """Draw diagnostic plots, from out-of-sample predictions.

        Parameters
        ----------
        which : str or sequence of str, default=None
            The plots to draw. If None, all that apply except `"roc"` and `"calibration"`; a linear
            or additive classifier, which lacks `"cv"`, also draws `"roc"`.

            - `"cv"`: the cross-validation error against k or h, or of each leading model for
              kriging and averages. Linear and additive models do not have it.
            - `"curves"`: the training curves, coloured by the response.
            - `"observed"`, `"residuals"`: for a regression, these against leave-one-out values.
            - `"confusion"`, `"probabilities"`, `"roc"`, `"calibration"`: for a classifier.
            - `"directions"`, `"points"`: what an `index` or a `points` term estimated.
        ax : Axes or sequence of Axes, default=None
            The axes to draw on, one for each plot. If None, a new figure is created.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that contains the plots.

        See Also
        --------
        plot_intervals : Confidence or prediction intervals.
        plot_importance : The importance of grid intervals and whole variables.
        """
        from fdaknn._results.diagnostics import plot_diagnostics

        return plot_diagnostics(self.learner, self.inference, self._plot_names, which, ax)

    @apply_thread_limit
    def plot_intervals(
        self,
        newdata: NewData | None = None,
        interval: IntervalKind = "prediction",
        *,
        row: int = 0,
        ax: Axes | Sequence[Axes] | None = None,
        level: float = 0.95,
        method: IntervalMethod | None = None,
        simultaneous: SimultaneousScope = False,
        n_boot: int = 999,
        rng: Seed = None,
        sigma: float | None = None,
        bounds: ArrayLike | None = None,
        lipschitz: float | None = None,
        type: Literal["class", "prob"] | None = None,
        threshold: float | None = None,
        by_class: bool | None = None,
    ) -> Figure:
        """Draw the intervals of `predict`, with the observed responses if `newdata` has them.

        Parameters
        ----------
        newdata : DataFrame, mapping or curves, default=None
            The predictors of the new rows. If None, the training rows are used.
        interval : {"prediction", "confidence"}, default="prediction"
            The kind of interval. A classifier always draws confidence intervals: for its last
            class's probability, or in a new figure for each of three or four classes.
        row : int, default=0
            For a curve response, the position of the row whose band is drawn.
        ax : Axes or sequence of Axes, default=None
            The axes to draw on, one for each response or channel. If None, a new figure is created.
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
        type : {"class", "prob"}, default=None
            For classifiers only. It is passed to `predict`, and does not change the plot.
        threshold : float, default=None
            For classifiers only. It is passed to `predict`, and does not change the plot.
        by_class : bool, default=None
            For classifiers only. It is passed to `predict`, and does not change the plot.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that contains the plots.

        See Also
        --------
        predict : The intervals as a table.
        """
        from fdaknn._plotting.intervals import IntervalDescription
        from fdaknn._results.interval_plot_data import plot_interval_table

        kind: IntervalKind = "confidence" if self._response.kind == "class" else interval
        options: dict[str, Any] = {
            "level": level,
            "method": method,
            "simultaneous": simultaneous,
            "n_boot": n_boot,
            "rng": rng,
            "sigma": sigma,
            "bounds": bounds,
            "lipschitz": lipschitz,
            **_omit_none(type=type, threshold=threshold, by_class=by_class),
        }
        newdata = convert_to_pandas(newdata)
        table = self.predict(newdata, kind, **options)
        observed = self._evaluate_response(newdata)
        description = IntervalDescription(kind, level, bool(simultaneous))
        return plot_interval_table(table, observed, self._response, description, row, ax)

    def _evaluate_response(self, newdata: NewData | None) -> FloatArray | None:
        """Return the numeric response `[row, column]` of `newdata`, or of the training rows.

        Return None for a classifier, and if `newdata` lacks the response's variables.
        """
        if self._response.kind == "class":
            return None
        if newdata is None:
            return self._response.observed
        if (columns := self.design.evaluate_responses(newdata)) is None:
            return None
        return np.hstack([to_float_matrix(column, name) for name, column in columns.items()])

    @apply_thread_limit
    def importance(self, intervals: int | ArrayLike = 10) -> pd.DataFrame:
        """Return the increase in held-out error when a grid interval or a variable is withheld.

        All tuning is repeated in each of five folds, or in the folds of `cv`. In the held-out
        curves, an interval is replaced by its regression on a value at either side. A whole
        curve or a covariate is removed from the model, which is then refitted.

        Parameters
        ----------
        intervals : int or sequence of float, default=10
            The number of intervals into which each grid is divided, or their increasing edges in
            the units of the grid.

        Returns
        -------
        DataFrame
            The columns are `term`, the `start` and `stop` of an interval (NaN for a whole curve or
            a covariate), `importance` and its standard error `se`. The intervals come first.

        See Also
        --------
        plot_importance : A plot of this table.

        Examples
        --------
        >>> import fdaknn as fk
        >>> fit = fk.fregre_knn("fat ~ deriv(absorp, 2)", fk.datasets.load_tecator())
        >>> top = fit.importance().dropna().nlargest(1, "importance")
        >>> top[["start", "stop"]].round().to_numpy().tolist()
        [[931.0, 949.0]]
        """
        return build_importance_table(self.design, self.spec, self.learner, intervals)

    def plot_importance(self, table: pd.DataFrame | None = None) -> Figure:
        """Draw the importance of each grid interval below the curves, and of each whole variable.

        Parameters
        ----------
        table : DataFrame, default=None
            A result of `importance`. If None, `importance()` is computed, which refits the model
            in each fold.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that contains the plots.
        """
        from fdaknn._plotting.importance import plot_importance_table

        table = self.importance() if table is None else table
        variables = get_variable_curves(self.design, self.learner)
        return plot_importance_table(table, variables, LOSS_NAMES[self._response.loss])

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """Return a row for each linear coefficient, with its test and confidence interval.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, strictly between 0 and 1.

        Returns
        -------
        DataFrame
            The columns are `term`, `estimate`, `std_error`, `statistic`, `p_value`, `conf_low` and
            `conf_high`, after `response` for several responses or `t` for a curve response.

        Examples
        --------
        >>> import fdaknn as fk
        >>> fit = fk.fregre_knn("fat ~ deriv(absorp, 2) + protein", fk.datasets.load_tecator())
        >>> list(fit.tidy())
        ['term', 'estimate', 'std_error', 'statistic', 'p_value', 'conf_low', 'conf_high']
        """
        return self._build_coefficient_table(level)

    def glance(self) -> pd.DataFrame:
        """Return one row with the selected hyperparameters and the errors.

        Concatenate the rows of several fits to compare them.

        Returns
        -------
        DataFrame
            The columns are `formula`, `nobs`, the hyperparameters, `df`, `cv_error`, after a wide
            search `nested_error`, and the measures of a regression or a classifier.
        """
        settings = {
            name: value for name, value in self.learner.hyperparameters.items() if name != "m"
        }
        error_names = (
            ["cv_error", "nested_error"] if self.inference.requires_nested_cv else ["cv_error"]
        )
        statistics = {
            name: getattr(self, name) for name in ("df", *error_names, *self._glance_attributes)
        }
        return build_glance_table(
            {"formula": self.formula_opt, "nobs": self.nobs, **settings, **statistics}
        )

    def augment(
        self,
        newdata: NewData | None = None,
        *,
        interval: IntervalKind | None = None,
        level: float | None = None,
        method: IntervalMethod | None = None,
        simultaneous: SimultaneousScope | None = None,
        n_boot: int | None = None,
        rng: Seed = None,
        sigma: float | None = None,
        bounds: ArrayLike | None = None,
        lipschitz: float | None = None,
        type: Literal["class", "prob"] | None = None,
        threshold: float | None = None,
        by_class: bool | None = None,
    ) -> pd.DataFrame:
        """Return the data with the fit's predictions and diagnostics as additional columns.

        The parameters after `interval` are passed to `predict`, and require `interval`.

        Parameters
        ----------
        newdata : DataFrame, mapping or curves, default=None
            The predictors of the new rows. If None, the training rows are used.
        interval : {"confidence", "prediction"}, default=None
            Add the bounds `.lower` and `.upper`, or a classifier's prediction sets `.set`.
        level : float, default=None
            The nominal coverage, strictly between 0 and 1. None means 0.95.
        method : {"bootstrap", "normal", "pilot", "concentration", "conformal"}, default=None
            How the interval is computed. Confidence intervals take the first four, by default the
            bias-corrected `"bootstrap"`. Prediction intervals are always `"conformal"`.
        simultaneous : bool or {"curve", "rows", "all"}, default=None
            Make the coverage simultaneous over the columns of each row (`"curve"`), over all rows
            of `newdata` (`"rows"`), or for concentration bounds over every x (`"all"`). True means
            `"curve"` for a curve response, and otherwise `"rows"`. None means False.
        n_boot : int, default=None
            The number of bootstrap replicates. None means 999.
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
        type : {"class", "prob"}, default=None
            For classifiers only. It does not change the added columns.
        threshold : float, default=None
            For classifiers only. It does not change the added columns.
        by_class : bool, default=None
            For classifiers only: whether prediction sets attain `level` within each class, or only
            over all rows. None means True.

        Returns
        -------
        DataFrame
            A copy of the data, or only the added columns if `newdata` is not a DataFrame. A
            regression adds `.fitted`, and for the training rows `.resid`, `.loo` and `.hat`. A
            classifier adds `.class` and `.prob_<class>`. Both add `.novelty`.
        """
        options = _omit_none(
            level=level,
            method=method,
            simultaneous=simultaneous,
            n_boot=n_boot,
            rng=rng,
            sigma=sigma,
            bounds=bounds,
            lipschitz=lipschitz,
            type=type,
            threshold=threshold,
            by_class=by_class,
        )
        if options and interval is None:
            raise InputError(
                f"{format_items(options)} needs interval='confidence' or 'prediction'."
            )
        newdata = convert_to_pandas(newdata)
        with deduplicate_warnings():
            columns = self._build_augment_columns(newdata)
            if interval is not None:
                columns |= extract_interval_columns(self.predict(newdata, interval, **options))
            columns[".novelty"] = self.novelty(newdata)
        return build_augmented_frame(self.design, newdata, columns)


def _omit_none(**arguments: object) -> dict[str, Any]:
    """Return the keyword `arguments` that are not None."""
    return {name: value for name, value in arguments.items() if value is not None}
