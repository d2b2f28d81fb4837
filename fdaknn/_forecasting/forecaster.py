"""`forecast_knn` and its result, which forecast a series from its most similar past curves."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._api.fitting import fregre_knn
from fdaknn._api.option_types import (
    CovarianceOption,
    CVOption,
    DegreeOption,
    FloatCandidates,
    IntCandidates,
    KernelOption,
    LinearOption,
    LocalOption,
    NAActionOption,
    RankWeightsOption,
    TiesOption,
)
from fdaknn._api.options import UNSET, Unset, check_keywords, select_options
from fdaknn._forecasting.backtest import (
    Backtest,
    format_date_axis,
    run_backtest,
    to_plottable_times,
)
from fdaknn._forecasting.covariates import CovariateEncoder, check_exog_names, mark_observed_exog
from fdaknn._forecasting.rolling import INTERVAL_OPTIONS, RollingModel, mark_trainable_rows
from fdaknn._forecasting.series import MAX_MISSING_FRACTION, build_time_series
from fdaknn._forecasting.timeline import Timeline
from fdaknn._forecasting.windowing import SeriesWindowing
from fdaknn._formula.scope import get_caller_scope
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._models.base.spec import ModelSpec
from fdaknn._models.time_ordered_spec import TimeOrderedKnnSpec
from fdaknn._persistence.records import State, Storable
from fdaknn._results.prediction import predict_with_warnings
from fdaknn._results.regression import RegressionFit
from fdaknn._results.report import Report
from fdaknn._results.tables import build_neighbor_table
from fdaknn._utils.formatting import format_count, format_items, format_label
from fdaknn._utils.parallel import limit_threads
from fdaknn._utils.seeds import Seed
from fdaknn._utils.validation import check_choice, check_integer, is_number
from fdaknn.exceptions import InputError, InputTypeError, emit_warning

type ExogData = pd.DataFrame | pd.Series | dict[str, ArrayLike] | ArrayLike
type ForecastInterval = Literal["prediction", "confidence"] | None
type ForecastIntervalMethod = Literal["conformal", "bootstrap", "normal", "pilot"] | None

# Replaces the forecast in `repr` and `summary` if the future exogenous variables are missing.
_MISSING_EXOG_NOTE = "predict(exog=...) needs the exogenous variables of the next period"
# The error message for a horizon that is passed after fitting.
_FIXED_HORIZON_MESSAGE = "Each horizon is fitted in advance: pass horizon= to forecast_knn."


class Forecaster(Storable):
    """A tuned forecasting model for one series, as returned by `forecast_knn`."""

    def __init__(self, timeline: Timeline, model: RollingModel) -> None:
        self._timeline, self._model = timeline, model

    def _to_state(self) -> State:
        series, model = self._timeline.series, self._model
        return {
            "series": pd.Series(series.values, series.index, name=series.name),
            "exog": {name: column.to_numpy() for name, column in self._timeline.exog.items()},
            "windowing": model.windowing,
            "detrender": model.detrender,
            "encoder": model.encoder,
            "term": model.term,
            "fit": model.fit,
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        series, windowing = build_time_series(state["series"]), state["windowing"]
        timeline = Timeline.from_series(series, windowing.horizons[-1], windowing.by_clock)
        exog = pd.DataFrame(state["exog"], timeline.exog.index)
        model = RollingModel(
            windowing,
            state["detrender"],
            state["encoder"],
            state["term"],
            timeline.end_slot,
            state["fit"],
        )
        return cls(replace(timeline, exog=exog), model)

    def __repr__(self) -> str:
        return f"Forecast by nearest neighbours, k = {self.fit.k_opt}:\n{self._describe_forecast()}"

    def _describe_forecast(self) -> pd.Series | str:
        """Return the point forecasts, or the reason why the stored `exog` gives none."""
        if not self._can_forecast(self._timeline):
            return _MISSING_EXOG_NOTE
        try:
            return self.forecast
        except InputError as error:
            return str(error)

    @property
    def fit(self) -> RegressionFit:
        """The regression of the future `y` on the curves `x`, which are labelled by end time."""
        return self._model.fit

    @property
    def forecast(self) -> pd.Series:
        """The point forecasts, indexed by time."""
        return self.predict()

    def _can_forecast(self, timeline: Timeline) -> bool:
        """Return True if `timeline` has enough exogenous values for the forecast period."""
        origin = np.array([timeline.end_slot])
        return bool(mark_observed_exog(timeline, self._model.windowing, origin)[0])

    def _build_forecast_timeline(self, exog: object) -> Timeline:
        """Return the timeline, with `exog` for the forecast period unless it is None.

        Missing future values give a warning, or InputError if there are too many to impute or
        `na_action` is "fail".
        """
        timeline, n = self._timeline, len(self._timeline.series)
        if exog is not None:
            if timeline.exog.empty:
                raise InputError(
                    "This model has no exogenous variables; give forecast_knn exog= too."
                )
            timeline = timeline.replace_future_exog(exog, self._model.encoder.text_levels)
        times, missing = timeline.times[n:], timeline.exog[n:].isna()
        if missing.any(axis=None):
            missing_description = (
                f"{format_items(missing.columns[missing.any()])} at {missing.any(axis=1).sum()} "
                f"of the {format_count(len(times), 'time')} from {format_label(times[0])} to "
                f"{format_label(times[-1])}"
            )
            if not self._can_forecast(timeline) or self.fit.spec.na_action == "fail":
                raise InputError(
                    f"The forecast lacks {missing_description}. Pass a frame with those as exog=."
                )
            emit_warning(f"The forecast lacks {missing_description}; they are filled in.")
        self._model.encoder.check_future_values(timeline)
        return timeline

    @check_keywords(steps=_FIXED_HORIZON_MESSAGE, horizon=_FIXED_HORIZON_MESSAGE)
    def predict(
        self,
        interval: ForecastInterval = None,
        *,
        exog: ExogData | None = None,
        level: float = 0.95,
        method: ForecastIntervalMethod = None,
        simultaneous: bool = False,
        n_boot: int = 999,
        rng: Seed = None,
    ) -> pd.Series | pd.DataFrame:
        """Forecast the next period, optionally with an interval.

        Parameters
        ----------
        interval : {"prediction", "confidence"}, default=None
            The kind of interval, or None for point forecasts. Prediction intervals are rescaled
            to follow the size of the latest errors.
        exog : DataFrame or array-like, default=None
            The exogenous variables at the forecast times; other rows are ignored. None uses those
            that were passed to `forecast_knn`.
        level : float, default=0.95
            The nominal coverage of the interval.
        method : {"conformal", "bootstrap", "normal", "pilot"}, default=None
            The interval method. Prediction intervals are conformal. Confidence intervals use one
            of the others; None means the bias-corrected bootstrap.
        simultaneous : bool, default=False
            Whether the interval covers all horizons jointly.
        n_boot : int, default=999
            The number of bootstrap replicates.
        rng : int or Generator, default=None
            The seed of the bootstrap.

        Returns
        -------
        Series or DataFrame
            The forecasts, indexed by time. With `interval`, a DataFrame with the columns `fit`,
            `lwr` and `upr`.
        """
        options = select_options(locals(), INTERVAL_OPTIONS)
        if is_number(interval):
            raise InputError(_FIXED_HORIZON_MESSAGE)
        if isinstance(convert_to_pandas(interval), pd.DataFrame | pd.Series):
            raise InputTypeError("Pass the exogenous variables by name, as predict(exog=...).")
        model, request = self._model, self._model.build_interval_request(interval, options)
        timeline = self._build_forecast_timeline(exog)
        origin = np.array([timeline.end_slot])
        with limit_threads(self.fit.spec.n_jobs):
            rows = model.build_rows(timeline, origin)[0]
            # Called only for its warning about extrapolation.
            predict_with_warnings(self.fit.learner, self.fit.inference, rows)
            forecasts = model.compute_forecasts(timeline, origin, request)
        time_indices, horizon_indices = timeline.find_forecast_indices(
            timeline.end_slot, np.array(model.windowing.horizons)
        )
        table = pd.DataFrame(
            {name: values[0, horizon_indices] for name, values in forecasts.items()},
            timeline.times[time_indices],
        )
        return table if interval else table["fit"].rename(timeline.series.name)

    def neighbors(self, exog: ExogData | None = None) -> pd.DataFrame:
        """List the past curves that contribute to the forecast.

        Parameters
        ----------
        exog : DataFrame or array-like, default=None
            The exogenous variables at the forecast times; other rows are ignored. None uses those
            that were passed to `forecast_knn`.

        Returns
        -------
        DataFrame
            One row per curve, nearest first, with its end time (`neighbor`), `distance` and
            `weight`.
        """
        timeline = self._build_forecast_timeline(exog)
        rows = self._model.build_rows(timeline, np.array([self._timeline.end_slot]))[0]
        table = build_neighbor_table(self.fit.learner, rows, self.fit.design.rows.labels)
        return table.drop(columns="query")

    def summary(self) -> Report:
        """Summarise the model.

        Returns
        -------
        Report
            The regression's summary, with the windowing of the series and the forecasts.
        """
        report, windowing, timeline = self.fit.summary(), self._model.windowing, self._timeline
        report.title = "Forecast by nearest neighbours"
        series_description = (
            f"{len(timeline.series):,} values, in curves of {windowing.length} "
            f"that end {windowing.step} apart"
        )
        series_description += " on the local clock" * windowing.by_clock
        facts = {"Series": series_description, "Detrending": self._model.detrender.describe()}
        ends = windowing.compute_training_ends(self._model.origin)
        trainable_count = int(mark_trainable_rows(timeline, windowing, ends).sum())
        if shifted_count := trainable_count - len(self.fit.learner.problem):
            facts["Level shifts"] = f"{format_count(shifted_count, 'curve')} left out"
        if missing_description := _describe_missing_values(timeline, self._model):
            facts["Missing"] = missing_description
        if isinstance(forecast := self._describe_forecast(), str):
            facts["Forecast"] = forecast
        else:
            report.tables["Forecast"] = forecast.set_axis(forecast.index.astype(str)).to_frame()
        report.facts = {**facts, **report.facts}
        return report

    @inherit_parameter_docs(predict)
    @check_keywords()
    def backtest(
        self,
        start: int | str | datetime.date | pd.Period | None = None,
        step: int | None = None,
        *,
        refit: int = 1,
        interval: ForecastInterval = None,
        n_jobs: int | None = None,
        level: float = 0.95,
        method: ForecastIntervalMethod = None,
        simultaneous: bool = False,
        n_boot: int = 999,
        rng: Seed = None,
    ) -> Backtest:
        """Forecast from a rolling origin. Each fit and its tuning use only earlier values.

        The only future data that a forecast uses are the exogenous variables of its own period.

        Parameters
        ----------
        start : int, str or date, default=None
            The number of values in the first training set, or the first time after it. None means
            three quarters of the series.
        step : int, default=None
            The number of values between origins. None uses the step between curves, multiplied so
            that at most 100 models are tuned.
        refit : int, default=1
            Tune at every `refit`-th origin. The origins in between keep the semi-metric and the
            hyperparameters, and still use all the curves before them.
        n_jobs : int, default=None
            The maximum number of threads; None uses the value passed to `forecast_knn`.

        Returns
        -------
        Backtest
            The forecasts from every origin, and their errors.
        """
        options = select_options(locals(), INTERVAL_OPTIONS)
        self._model.build_interval_request(interval, options)
        with limit_threads(self.fit.spec.n_jobs if n_jobs is None else n_jobs):
            return run_backtest(self._timeline, self._model, start, step, refit, interval, options)

    @inherit_parameter_docs(predict)
    @check_keywords(steps=_FIXED_HORIZON_MESSAGE, horizon=_FIXED_HORIZON_MESSAGE)
    def plot(
        self,
        interval: ForecastInterval = "prediction",
        *,
        history: int | None = None,
        ax: Axes | None = None,
        exog: ExogData | None = None,
        level: float = 0.95,
        method: ForecastIntervalMethod = None,
        simultaneous: bool = False,
        n_boot: int = 999,
        rng: Seed = None,
    ) -> Figure:
        """Plot the end of the series and the forecast.

        Parameters
        ----------
        interval : {"prediction", "confidence"} or None, default="prediction"
            The kind of interval to draw, or None for no interval.
        history : int, default=None
            The number of past values to draw. None means four times the curve length or the
            largest horizon, whichever is greater.
        ax : Axes, default=None
            The axes to draw on; None creates a figure.

        Returns
        -------
        Figure
            The figure that contains the plot.
        """
        options = select_options(locals(), INTERVAL_OPTIONS)
        from fdaknn._plotting.drawing import BLUE, RED, escape_label, prepare_axes

        series, windowing = self._timeline.series, self._model.windowing
        forecast = self.predict(interval, exog=exog, **options)
        if history is None:
            history_length = 4 * max(windowing.length, windowing.horizons[-1])
        else:
            history_length = check_integer("history", history, 1)
        figure, (ax,) = prepare_axes(1, ax, (8.0, 3.8))
        past_times = to_plottable_times(series.index[-history_length:])
        ax.plot(past_times, series.values[-history_length:], color=BLUE, label="Observed")
        times = to_plottable_times(forecast.index)
        point_forecasts = forecast if interval is None else forecast["fit"]
        ax.plot(times, point_forecasts, ".-", color=RED, label="Forecast")
        if interval is not None:
            draw_interval = ax.fill_between if len(forecast) > 1 else ax.vlines
            interval_label = f"{100 * level:g}% {interval} interval"
            draw_interval(
                times,
                forecast["lwr"],
                forecast["upr"],
                color=RED,
                alpha=0.25,
                lw=0 if len(forecast) > 1 else 5,
                label=interval_label,
            )
        ax.set(xlabel=escape_label(series.index.name or "Time"), ylabel=escape_label(series.name))
        format_date_axis(ax, times)
        ax.legend(
            frameon=False, fontsize="small", ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1)
        )
        return figure


def _build_missing_mask(timeline: Timeline) -> pd.DataFrame:
    """Return a boolean frame, by observed time, of missing values in the series and in `exog`."""
    series = timeline.series
    missing = timeline.exog[: len(series)].isna().set_axis(series.index)
    missing.insert(0, series.name, np.isnan(series.values), allow_duplicates=True)
    return missing


def _describe_missing_values(timeline: Timeline, model: RollingModel | None = None) -> str:
    """Return a description of the missing values; an empty string if there are none.

    With `model`, it also gives the number of curves that were excluded from training.
    """
    missing = _build_missing_mask(timeline)
    if not (times := missing.index[missing.any(axis=1)]).size:
        return ""
    names = format_items(missing.columns[missing.any()])
    text = (
        f"{format_count(len(times), 'time')} with missing values in {names} ({format_items(times)})"
    )
    if model is None:
        return text
    ends = model.windowing.compute_training_ends(timeline.end_slot)
    dropped_count = int((~mark_trainable_rows(timeline, model.windowing, ends)).sum())
    dropped_note = f", and {format_count(dropped_count, 'curve')} left out" if dropped_count else ""
    return f"{text}; filled in{dropped_note}"


def _check_forecast_data(timeline: Timeline, windowing: SeriesWindowing, spec: ModelSpec) -> None:
    """Raise InputError for too many missing values, or for an invalid exogenous column.

    A column is invalid if its name is reserved, or if it duplicates the series, which would leak
    the values to be forecast.
    """
    series, past_exog = timeline.series, timeline.exog[: len(timeline.series)]
    check_exog_names(past_exog)
    for name, column in past_exog.items():
        if column.isna().mean() > MAX_MISSING_FRACTION:
            raise InputError(
                f"exog has no {name!r} at {column.isna().sum():,} of the series' {len(series):,} "
                f"times ({format_items(series.index[column.isna()])}). Start the series where exog "
                "does, or upsample coarser data to its times: exog.reindex(times, method='ffill')."
            )
        if column.dtype.kind == "f" and np.array_equal(column, series.values, equal_nan=True):
            raise InputError(f"exog's column {name!r} is the series itself; drop it.")
    if np.isnan(series.values[-max(windowing.length, windowing.horizons[-1]) :]).all():
        last_observed_time = series.index[~np.isnan(series.values)][-1]
        raise InputError(
            f"The series has no values after {format_label(last_observed_time)}, and a forecast "
            "starts at its end. Truncate it with series.loc[:series.last_valid_index()]; exog may "
            "extend further."
        )
    if spec.na_action == "fail" and (missing_description := _describe_missing_values(timeline)):
        raise InputError(f"{missing_description}. Fill them, or use na_action='omit'.")


@inherit_parameter_docs(fregre_knn)
@check_keywords(
    weights="forecast_knn takes no weights=: it builds the training rows from the series.",
    groups="forecast_knn sets the groups itself, from the overlap of the curves.",
)
def forecast_knn(
    series: pd.Series | ArrayLike,
    period: int | None = None,
    *,
    window: int | None = None,
    step: int | None = None,
    horizon: int | Iterable[int] | None = None,
    center: bool | None = None,
    term: str = "x",
    exog: ExogData | None = None,
    calendar: bool | None = None,
    lags: int | Iterable[int] | None = None,
    k: IntCandidates | Unset = UNSET,
    kernel: KernelOption | Unset = UNSET,
    rank_weights: RankWeightsOption | Unset = UNSET,
    mutual: bool | Unset = UNSET,
    ties: TiesOption | Unset = UNSET,
    cv: CVOption = "loo",
    na_action: NAActionOption = "complete",
    rng: Seed = 0,
    n_jobs: int | None = None,
    local: LocalOption | Unset = UNSET,
    degree: DegreeOption | Unset = UNSET,
    ridge: FloatCandidates | Unset = UNSET,
    covariance: CovarianceOption | Unset = UNSET,
    average: bool | Unset = UNSET,
    linear: LinearOption | Unset = UNSET,
) -> Forecaster:
    """Forecast a series from the continuations of the past curves nearest to its last curve.

    The parameters from `k` onwards are options of `fregre_knn`. Those that the signature shows as
    unset control the weighting of the curves; passing any of them, even at its default value,
    disables the automatic choice of kriging that is described under `degree`.

    Parameters
    ----------
    series : Series or array-like
        Values that are evenly spaced, or on a weekly schedule such as opening hours or business
        days. Gaps and missing values are imputed, with a warning. If the index has a time zone,
        days follow the local clock.
    period : int, default=None
        The number of values in a season; None infers it from the dates (12 for months). Without
        `window`, the series is split into whole periods, counted back from its end.
    window : int, default=None
        The length of sliding windows to use as curves, instead of whole periods.
    step : int, default=None
        The number of values between the ends of consecutive curves. None means the period, or 1
        with `window`.
    horizon : int or sequence of int, default=None
        The numbers of steps ahead to forecast. None means the whole next period or, if there is no
        period, the next window.
    center : bool, default=None
        Whether to subtract each curve's mean from the curve and from its future values, so that
        curves at different levels can be neighbours. None selects by forward validation whether
        to remove each curve's level, an exponential trend and a changing scale.
    term : str, default="x"
        The distance term on the curves `x`, such as `"deriv(x, 1)"` or `"auto(x)"`.
    exog : DataFrame or array-like, default=None
        Exogenous variables at the series' times, which are known for the forecast period. Columns
        that vary within a period become curves, and the others become numbers or factors.
    calendar : bool, default=None
        Whether the time of day, the weekday and the time of year enter the distance. None means
        True if the series has dates and there is `exog` or an `auto` term.
    lags : int or sequence of int, default=None
        Earlier periods that enter the distance, counted back from the forecast period. With the
        calendar, None means the same day one week earlier. `[]` means no lags.
    na_action : {"complete", "omit", "fail"}, default="complete"
        `"fail"` raises InputError for missing values. The other two impute them, with a warning.
    degree : {0, 1, "cv", "kriging"}, default=None
        The local model: the neighbours' weighted mean (0), a local linear fit (1), whichever of
        those cross-validates better, or the best linear unbiased predictor. None means 0, or
        `"cv"` with an `auto` term. It is `"kriging"` if `exog`, `calendar` or `lags` add terms,
        `term` has no `auto`, and no weighting option is passed.

    Returns
    -------
    Forecaster
        The tuned model.

    See Also
    --------
    fregre_knn : The regression of the future values on the curves.

    Examples
    --------
    >>> import fdaknn as fk
    >>> model = fk.forecast_knn(fk.datasets.load_elnino(), period=12)
    >>> model.predict(interval="prediction").shape
    (12, 3)
    >>> list(model.backtest().table.index)
    ['knn', 'naive', 'seasonal naive']
    """
    # `window` is the curve length here, and not the spec's option of the same name.
    options = select_options(
        locals(), TimeOrderedKnnSpec.get_defaults(), exclude=("window", "groups", "weights")
    )
    check_choice("calendar", calendar, (None, False, True))
    spec = TimeOrderedKnnSpec().replace_options(options)
    validated_series = build_time_series(series)
    windowing = SeriesWindowing.from_arguments(
        validated_series, period, window, step, horizon, center
    )
    if not isinstance(term, str):
        raise InputTypeError(f"term must be text, such as 'deriv(x, 1)'; got {term!r}.")
    has_auto_term = bool(re.search(r"\bauto\(", term))
    if calendar is None:
        calendar = (has_auto_term or exog is not None) and validated_series.step_days > 0
    if calendar or lags is not None:
        windowing = windowing.with_lags(lags, validated_series)
    timeline = Timeline.from_series(
        validated_series, windowing.horizons[-1], windowing.by_clock, exog
    )
    _check_forecast_data(timeline, windowing, spec)
    # With many distance terms, the neighbours' mean has about twice the error of kriging.
    has_extra_terms = calendar or windowing.lags or exog is not None
    if has_extra_terms and not has_auto_term and options.keys() <= ModelSpec.get_defaults().keys():
        spec = replace(spec, degree="kriging")
    encoder = CovariateEncoder(bool(calendar))
    model = RollingModel.fit_at_origin(
        timeline.end_slot, timeline, windowing, encoder, term, spec, get_caller_scope()
    )
    if missing_description := _describe_missing_values(timeline, model):
        emit_warning(f"{missing_description}.")
    return Forecaster(timeline, model)
