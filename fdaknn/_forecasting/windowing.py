"""Splitting of a time series into curves, each paired with the values that follow it.

Times are addressed by `Timeline` slot. The `ends` of curves are exclusive: each is the slot after
a curve's last value. An origin is the end of the curve from which a forecast is made.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fdaknn._curves.curves import Curves, build_curves
from fdaknn._forecasting.detrending import (
    MIN_HISTORY_LENGTH,
    Detrender,
    PastValues,
    mark_level_shifts,
    select_detrender,
)
from fdaknn._forecasting.series import TimeSeries
from fdaknn._forecasting.timeline import Timeline, extract_windows
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray
from fdaknn._utils.memory import check_memory
from fdaknn._utils.validation import (
    MAX_CANDIDATE_COUNT,
    MAX_OPTION_LENGTH,
    check_choice,
    check_integer,
    ensure_list,
)
from fdaknn.exceptions import InputError

# The values of these constants are heuristics.
# The minimum number of training pairs.
MIN_TRAINING_PAIRS = 3
# A window with a larger fraction of missing values is excluded from training.
_MAX_MISSING_FRACTION = 1 / 4
# A series is sub-daily if its mean step is shorter than this number of days.
MAX_SUBDAILY_STEP = 0.9
# The default weekly lag requires this many weeks of data.
_MIN_WEEKS_FOR_LAG = 4
# The column `x.end` holds the last `1 / _TAIL_DIVISOR` of each curve.
_TAIL_DIVISOR = 12
# The estimated peak memory per window value: five float64 copies.
_BYTES_PER_VALUE = 40
# A cross-validation block is this many times the number of rows that one row overlaps, unless
# that would give fewer than `_MIN_BLOCKS` blocks.
_BLOCK_OVERLAP_FACTOR = 3
_MIN_BLOCKS = 5

type PredictorColumns = dict[str, Curves | FloatArray]


class WindowPairs(NamedTuple):
    """The predictor `columns` and the `future` values `[row, horizon]` of the curves at `ends`.

    Both are detrended. The series' future values are `baselines + scales * future`.
    """

    ends: IntArray
    columns: PredictorColumns
    future: FloatArray
    baselines: FloatArray
    scales: FloatArray


def windows_to_column(
    values: FloatArray, grid: IntArray, name: str, grid_label: str
) -> Curves | FloatArray:
    """Return the windows `values` `[row, point]` as curves; as a vector if `grid` has one point."""
    if len(grid) == 1:
        return values[:, 0]
    return build_curves(values, grid.astype(float), name, grid_label=grid_label)


def mark_observed_windows(values: FloatArray, slots: IntArray) -> BoolArray:
    """Return, for each row of `slots`, whether few enough of its `values` are missing to impute."""
    return np.asarray(np.isnan(values[slots]).mean(axis=1) <= _MAX_MISSING_FRACTION)


@dataclass(frozen=True)
class SeriesWindowing:
    """The rule that splits a series into curves, of which the last ends with the series.

    Attributes
    ----------
    length : int
        The number of values in a curve.
    step : int
        The number of values between the ends of consecutive curves.
    horizons : tuple of int
        The numbers of steps ahead to forecast, in ascending order.
    season : int or None
        The number of values in a seasonal period.
    center : bool or None
        Whether each curve's mean is subtracted from the curve and from its future values. None
        selects the detrending from the training rows.
    by_clock : bool
        Whether values are counted on the local clock, and not in elapsed time.
    lags : tuple of int
        The earlier periods that are predictors, counted back from the forecast period.
    """

    length: int
    step: int
    horizons: tuple[int, ...]
    season: int | None
    center: bool | None
    by_clock: bool = False
    lags: tuple[int, ...] = ()

    @classmethod
    def from_arguments(
        cls,
        series: TimeSeries,
        period: int | None,
        window: int | None,
        step: int | None,
        horizon: object,
        center: bool | None,
    ) -> Self:
        """Validate the arguments of `forecast_knn`, and return the windowing that they specify."""
        check_choice("center", center, (None, False, True))
        max_count, limit_note = len(series), " (the length of the series)"
        if period is None:
            season = series.default_season
        else:
            season = check_integer("period", period, 1, max_count, limit_note)
            if series.schedule:
                series.schedule.check_period(season)
        if season is None and window is None and series.step_days < MAX_SUBDAILY_STEP:
            season = series.count_steps_in(1)
        length = (
            season if window is None else check_integer("window", window, 1, max_count, limit_note)
        )
        if length is None:
            raise InputError(
                "The period cannot be inferred from the series; pass period= (one curve per "
                "period) or window= (sliding curves)."
            )
        if center and length == 1:
            raise InputError("center=True needs curves of at least two values.")
        stride = (1 if window else length) if step is None else check_integer("step", step, 1)
        requested = (
            range(1, (season or length) + 1)
            if horizon is None
            else ensure_list(horizon, "horizon", MAX_OPTION_LENGTH) or [None]
        )
        horizons = {
            check_integer("horizon", steps_ahead, 1, max_count, limit_note)
            for steps_ahead in requested
        }
        # A schedule whose days differ in length repeats only every week.
        cycle = series.count_steps_in(1) or (series.schedule.season if series.schedule else 1)
        by_clock = bool(getattr(series.index, "tz", None)) and cycle > 1 and stride % cycle == 0
        return cls(length, stride, tuple(sorted(horizons)), season, center, by_clock)

    @property
    def period(self) -> int:
        """The unit of `lags`: the season, or the curve length if there is no season."""
        return self.season or self.length

    def with_lags(self, lags: object, series: TimeSeries) -> Self:
        """Return a copy with `lags`, validated. None means one week, if the series allows it."""
        min_lag = -(-self.horizons[-1] // self.period)
        if lags is None:
            steps_per_week = series.count_steps_in(7) or 0
            lag, remainder = divmod(steps_per_week, self.period)
            is_long_enough = len(series) >= _MIN_WEEKS_FOR_LAG * steps_per_week
            lags = [lag] if not remainder and lag >= max(min_lag, 2) and is_long_enough else []
        limit_note = " (periods before the values to be forecast, within what is known by then)"
        max_lag = len(series) // self.period
        requested = {
            check_integer("lags", lag, min_lag, max_lag, limit_note)
            for lag in ensure_list(lags, "lags", MAX_CANDIDATE_COUNT)
        }
        return replace(self, lags=tuple(sorted(requested)))

    @property
    def _lookback(self) -> int:
        """The number of values before its end that a row's curve and lags may read."""
        return max(self.length, self.period * max(self.lags, default=0))

    @property
    def overlap(self) -> int:
        """The number of curve steps that a curve's future spans, rounded up."""
        return -(-self.horizons[-1] // self.step)

    @property
    def min_series_length(self) -> int:
        """The minimum number of values that a fit needs."""
        return self._lookback + (MIN_TRAINING_PAIRS - 1 + self.overlap) * self.step

    def compute_training_ends(self, origin: int) -> IntArray:
        """Return the ascending ends of the curves whose future is fully observed at `origin`."""
        if origin < self.min_series_length:
            raise InputError(
                f"The series has {origin} values; curves of {self.length} with a horizon of "
                f"{self.horizons[-1]}{' and these lags' * bool(self.lags)} need at least "
                f"{self.min_series_length}."
            )
        return np.arange(origin - self.overlap * self.step, self._lookback - 1, -self.step)[::-1]

    def compute_curve_slots(self, ends: IntArray) -> IntArray:
        """Return the slots `[row, point]` of the curves at `ends`."""
        return ends[:, None] + np.arange(-self.length, 0)

    def compute_period_slots(self, ends: IntArray) -> IntArray:
        """Return all slots `[row, step]` from `ends` up to the largest horizon."""
        return ends[:, None] + np.arange(self.horizons[-1])

    def _compute_horizon_slots(self, ends: IntArray) -> IntArray:
        """Return the slots `[row, horizon]` that are forecast from `ends`."""
        return np.asarray(ends[:, None] - 1 + np.array(self.horizons))

    def check_memory(self, row_count: int, variable_count: int) -> None:
        """Raise if `row_count` windows of `variable_count` variables would not fit in memory."""
        values_per_row = (self.length + self.horizons[-1]) * (variable_count + len(self.lags))
        required_bytes = _BYTES_PER_VALUE * row_count * values_per_row
        check_memory(
            required_bytes, f"{row_count:,} curves of {self.length:,} values", "Raise step=."
        )

    def mark_observed_pairs(self, timeline: Timeline, ends: IntArray) -> BoolArray:
        """Return, for each of `ends`, whether the curve and its future have enough observations."""
        values = timeline.values
        is_curve_observed = mark_observed_windows(values, self.compute_curve_slots(ends))
        is_future_observed = mark_observed_windows(values, self._compute_horizon_slots(ends))
        return is_curve_observed & is_future_observed

    def _extract_past(self, timeline: Timeline, ends: IntArray) -> PastValues:
        """Return the values before `ends`, with missing values imputed."""
        slots = ends[:, None] + np.arange(-max(self.length, MIN_HISTORY_LENGTH), 0)
        # The first observed value stands in for the values before the series.
        first_slots = np.minimum(np.isnan(timeline.values).argmin(), ends - self.length)
        slots = np.maximum(slots, first_slots[:, None])
        return PastValues(extract_windows(timeline.values, slots, ends, self.season), self.length)

    def _extract_future(self, timeline: Timeline, ends: IntArray) -> FloatArray:
        """Return the values `[row, horizon]` that follow `ends`, with missing values imputed."""
        slots = self._compute_horizon_slots(ends)
        return extract_windows(timeline.values, slots, ends + self.horizons[-1], self.season)

    def fit_detrender(self, timeline: Timeline, ends: IntArray) -> tuple[Detrender, IntArray]:
        """Return the detrender for the training rows at `ends`, and the ends of those to keep."""
        if self.center is not None:
            return Detrender.from_center(self.center), ends
        past, future = self._extract_past(timeline, ends), self._extract_future(timeline, ends)
        is_kept = ~mark_level_shifts(
            timeline.values, past.curves, future, ends, self.horizons[-1], self.period
        )
        rows = past.take(is_kept), future[is_kept], ends[is_kept]
        detrender = select_detrender(
            *rows, np.array(self.horizons), not is_kept.all(), not timeline.exog.empty
        )
        return detrender, ends[is_kept]

    def build_pairs(self, timeline: Timeline, ends: IntArray, detrender: Detrender) -> WindowPairs:
        """Return the pairs at `ends`, with the columns `x`, `x.end` and one `x.lag<n>` per lag.

        Missing values are imputed. No column depends on a value at or after its row's end.
        """
        values, horizons = timeline.values, np.array(self.horizons)
        past = self._extract_past(timeline, ends)
        curves = detrender.transform_curves(past)
        grid = np.arange(1.0, self.length + 1)
        columns: PredictorColumns = {"x": build_curves(curves, grid, "x", grid_label="Step")}
        columns["x.end"] = curves[:, -max(self.length // _TAIL_DIVISOR, 1) :]
        horizon_slots = self._compute_horizon_slots(ends)
        for lag in self.lags:
            lagged = extract_windows(values, horizon_slots - lag * self.period, ends, self.season)
            lagged = detrender.transform(lagged, horizons - lag * self.period, past)
            columns[f"x.lag{lag}"] = windows_to_column(lagged, horizons, "x", "Horizon")
        future = detrender.transform(self._extract_future(timeline, ends), horizons, past)
        baselines = detrender.compute_baselines(past, horizons)
        return WindowPairs(ends, columns, future, baselines, detrender.compute_scales(past.curves))

    def assign_cv_blocks(self, row_count: int) -> IntArray | None:
        """Return each row's block for cross-validation; None if consecutive rows do not overlap.

        Overlapping rows predict one another too well, so tuning holds out whole blocks.
        """
        if self.step >= max(self.length, self.horizons[-1] - self.horizons[0] + 1):
            return None
        overlap_count = (self.length + self.horizons[-1]) // self.step
        block_size = max(1, min(_BLOCK_OVERLAP_FACTOR * overlap_count, row_count // _MIN_BLOCKS))
        return np.arange(row_count) // block_size

    def compute_naive_forecasts(self, timeline: Timeline, ends: IntArray) -> dict[str, FloatArray]:
        """Return the naive forecasts `[row, horizon]` from `ends`, by name.

        "naive" repeats the last value. "seasonal naive" repeats the last season, and is present
        only if a full season precedes every end.
        """
        offsets = {"naive": np.full(len(self.horizons), -1)}
        if self.season is not None and self.season <= ends.min():
            offsets["seasonal naive"] = (np.array(self.horizons) - 1) % self.season - self.season
        return {
            name: extract_windows(timeline.values, ends[:, None] + offset, ends, self.season)
            for name, offset in offsets.items()
        }
