"""Rolling-origin back-tests, with their error tables, summary and plot."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fdaknn._forecasting.rolling import RollingModel
from fdaknn._forecasting.timeline import Timeline
from fdaknn._forecasting.windowing import SeriesWindowing
from fdaknn._models.neighbors_spec import FregreKnnSpec
from fdaknn._persistence.records import Storable
from fdaknn._results.report import Report
from fdaknn._utils.arrays import IntArray
from fdaknn._utils.formatting import format_label
from fdaknn._utils.parallel import map_parallel
from fdaknn._utils.validation import check_integer, is_number
from fdaknn.exceptions import InputError, deduplicate_warnings

# The default step between origins allows at most this many tunings. A heuristic limit on run time.
_MAX_TUNINGS = 100


def to_plottable_times(index: pd.Index) -> pd.Index:
    """Return `index` with periods converted to timestamps, which matplotlib can plot."""
    return index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index


def format_date_axis(ax: Axes, times: pd.Index) -> None:
    """Give the x-axis concise date labels in the time zone of `times`, if those are dates."""
    from matplotlib import dates

    if isinstance(times, pd.DatetimeIndex):
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(times.tz))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, times.tz))


@dataclass(frozen=True, repr=False)
class Backtest(Storable):
    """Forecasts from a rolling origin, as returned by `Forecaster.backtest`.

    Attributes
    ----------
    forecasts : DataFrame
        One row per `origin` (the last observed time) and `horizon`, with the forecast `time`, the
        `observed` value, the forecasts `knn`, `naive` and `seasonal naive`, and any interval
        bounds. Rows with a missing observed value or forecast are not scored.
    """

    forecasts: pd.DataFrame

    @property
    def _scored_rows(self) -> pd.DataFrame:
        """The rows of `forecasts` that have both an observed value and a forecast."""
        return self.forecasts.dropna(subset=["observed", "knn"])

    @property
    def _errors(self) -> pd.DataFrame:
        """Each method's forecast minus the observed value, in the scored rows."""
        scored = self._scored_rows
        return scored.filter(["knn", "naive", "seasonal naive"]).sub(scored["observed"], axis=0)

    @property
    def table(self) -> pd.DataFrame:
        """Each method's root mean squared, mean absolute and mean absolute percentage error.

        Observed values of 0 have no percentage error, and are excluded from `mape`.
        """
        absolute_errors, observed = self._errors.abs(), self._scored_rows["observed"].abs()
        percentages = 100 * absolute_errors.div(observed.where(observed > 0), axis=0)
        means = {
            "rmse": (absolute_errors**2).mean() ** 0.5,
            "mae": absolute_errors.mean(),
            "mape": percentages.mean(),
        }
        return pd.DataFrame(means)

    @property
    def by_horizon(self) -> pd.DataFrame:
        """Each method's root mean squared error at each horizon."""
        return (self._errors**2).groupby(self.forecasts["horizon"]).mean() ** 0.5

    @property
    def _is_covered(self) -> pd.Series:
        """Whether each scored value is inside its interval; NaN if there are no intervals."""
        scored = self._scored_rows
        if "lwr" not in scored:
            return pd.Series(np.nan, scored.index)
        return scored["observed"].between(scored["lwr"], scored["upr"])

    @property
    def coverage(self) -> float:
        """The proportion of observed values inside their interval; NaN without intervals."""
        return float(self._is_covered.mean())

    @property
    def coverage_by_horizon(self) -> pd.Series:
        """The proportion of observed values inside their interval, at each horizon."""
        return self._is_covered.groupby(self.forecasts["horizon"]).mean().rename("coverage")

    def summary(self) -> Report:
        """Summarise the back-test.

        Returns
        -------
        Report
            The origins, the error table and the coverage of any intervals.
        """
        origins = pd.Index(self.forecasts["origin"].unique()).astype(str)
        unscored_count = len(self.forecasts) - len(self._scored_rows)
        facts: dict[str, object] = {
            "Origins": f"{len(origins)}, {origins[0]} to {origins[-1]}",
            "Forecasts": len(self.forecasts),
        }
        if unscored_count:
            facts["Not scored, for missing values"] = unscored_count
        if "lwr" in self.forecasts:
            coverages = self.coverage_by_horizon
            coverage_text = f"{self.coverage:.1%}"
            if len(coverages) > 1:
                coverage_text += f" ({coverages.min():.1%} to {coverages.max():.1%} by horizon)"
            facts["Inside the interval"] = coverage_text
        return Report("Back-test on a rolling origin", facts, {"Errors": self.table})

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def plot(self, ax: Axes | None = None) -> Figure:
        """Plot the error against the horizon or, for one horizon, the forecasts over time.

        Parameters
        ----------
        ax : Axes, default=None
            The axes to draw on. None creates a figure, which also shows the coverage by horizon if
            there are intervals and several horizons.

        Returns
        -------
        Figure
            The figure that contains the plot.
        """
        from fdaknn._plotting.drawing import PALETTE, prepare_axes

        has_many_horizons = self.forecasts["horizon"].nunique() > 1
        shows_coverage = has_many_horizons and ax is None and "lwr" in self.forecasts
        panel_size = (4.8, 3.8) if shows_coverage else (6.4, 4.0)
        figure, (ax, *coverage_axes) = prepare_axes(1 + shows_coverage, ax, panel_size)
        if has_many_horizons:
            lines = self.by_horizon
        else:
            lines = self.forecasts.set_index("time")[["knn", "observed"]]
        for color, (name, line) in zip(PALETTE, lines.items(), strict=False):
            ax.plot(to_plottable_times(line.index), line, ".-", color=color, lw=1.2, label=name)
        format_date_axis(ax, to_plottable_times(lines.index))
        ax.set(
            xlabel="Horizon" if has_many_horizons else "Time",
            ylabel="Root mean squared error" if has_many_horizons else "Value",
        )
        ax.set_title("Back-test on a rolling origin")
        ax.legend(frameon=False, fontsize="small")
        for coverage_ax in coverage_axes:
            coverage_ax.plot(100 * self.coverage_by_horizon, ".-", color=PALETTE[0], lw=1.2)
            coverage_ax.set(xlabel="Horizon", ylabel="Inside the interval (%)", title="Coverage")
            coverage_ax.set_ylim(min(coverage_ax.get_ylim()[0], 70), 101)
        return figure


def _select_origins(
    timeline: Timeline, windowing: SeriesWindowing, start: object, step: int | None, refit: int
) -> IntArray:
    """Return the slots of the origins, for `start`, `step` and `refit` of `Forecaster.backtest`."""
    series, end = timeline.series, timeline.end_slot
    last_origin = end - windowing.horizons[-1]
    if start is None:
        first_origin = max(windowing.min_series_length, min(3 * end // 4, last_origin))
    else:
        training_length = (
            check_integer("start", start, 1) if is_number(start) else series.count_before(start)
        )
        first_origin = timeline.count_slots(training_length) + max(training_length - len(series), 0)
    if not windowing.min_series_length <= first_origin <= last_origin:
        raise InputError(
            f"A back-test here must start after {windowing.min_series_length} to {last_origin} "
            "values, so that there is enough data to fit and to test; it would start after "
            f"{first_origin}. The series runs from {format_label(series.index[0])} to "
            f"{format_label(series.index[-1])}."
        )
    if step is None:
        slot_count = last_origin - first_origin + 1
        step = windowing.step * -(-slot_count // (windowing.step * _MAX_TUNINGS * refit))
    if start is None:  # Align the origins with the end of the series, like the training curves.
        aligned = first_origin + (end - first_origin) % windowing.step
        first_origin = aligned if aligned <= last_origin else first_origin
    return np.arange(first_origin, last_origin + 1, check_integer("step", step, 1))


def run_backtest(
    timeline: Timeline,
    model: RollingModel,
    start: object,
    step: int | None,
    refit: int,
    interval: str | None,
    options: Mapping[str, object],
) -> Backtest:
    """Back-test `model`'s specification on `timeline`, tuning again at every `refit`-th origin.

    `options` holds the interval options. `Forecaster.backtest` documents the other parameters.
    """
    refit, windowing, term = check_integer("refit", refit, 1), model.windowing, model.term
    spec = cast(FregreKnnSpec, model.fit.spec)
    constants = model.fit.design.parsed_formula.scope.constants
    encoder, horizons = model.encoder, np.array(windowing.horizons)
    all_origins = _select_origins(timeline, windowing, start, step, refit)
    # Curves are counted back from the origin, so origins share training curves, and hence a
    # tuning, only if they are a multiple of the curve step apart.
    origin_groups = pd.Series(all_origins).groupby(
        [np.arange(len(all_origins)) // refit, all_origins % windowing.step]
    )

    def forecast_from_origins(origins: IntArray) -> pd.DataFrame:
        """Tune at the first of `origins`, and return the table of forecasts from all of them."""
        refitted = RollingModel.fit_at_origin(
            int(origins[0]), timeline, windowing, encoder, term, spec, constants
        )
        request = refitted.build_interval_request(interval, options)
        forecasts = refitted.compute_forecasts(timeline, origins, request)
        forecasts = {
            "knn": forecasts.pop("fit"),
            **forecasts,
            **windowing.compute_naive_forecasts(timeline, origins),
        }
        time_indices, horizon_indices = zip(
            *(timeline.find_forecast_indices(origin, horizons) for origin in origins), strict=True
        )
        rows = np.repeat(np.arange(len(origins)), list(map(len, time_indices)))
        times, cells = np.concatenate(time_indices), (rows, np.concatenate(horizon_indices))
        table_columns = {
            "origin": timeline.times[timeline.find_preceding_indices(origins)[rows]],
            "horizon": horizons[cells[1]],
            "time": timeline.times[times],
            "observed": np.append(timeline.series.values, np.nan).take(times, mode="clip"),
        }
        return pd.DataFrame(
            table_columns | {name: forecast[cells] for name, forecast in forecasts.items()}
        )

    tasks = [group.to_numpy() for _, group in origin_groups]
    with deduplicate_warnings():
        tables = list(map_parallel(forecast_from_origins, tasks, "Back-test"))
    return Backtest(pd.concat(tables).sort_values(["origin", "time"], ignore_index=True))
