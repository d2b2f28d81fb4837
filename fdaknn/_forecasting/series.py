"""Validation of a time series, and its conversion to evenly spaced or scheduled times."""

import datetime
import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from fdaknn._forecasting.local_time import DAY, HOUR, localize_times, restore_times, to_wall_times
from fdaknn._forecasting.schedule import WeeklySchedule, build_ambiguity_error
from fdaknn._frames.arrow import convert_to_time_indexed
from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.formatting import format_items, format_label
from fdaknn.exceptions import InputError

# Maps a step in days to its conventional season length: half-hourly and hourly data have a day,
# daily and business-daily data a week, and weekly, monthly and quarterly data a year.
_SEASON_LENGTHS = {1 / 48: 48, 1 / 24: 24, 1.0: 7, 1.4: 5, 7.0: 52, 30.4: 12, 91.3: 4}
# Largest fraction of missing values. It is below 1/2, so that one stray time cannot halve the step.
MAX_MISSING_FRACTION = 1 / 3
# Largest deviation of a numeric time difference from a multiple of the step, in steps. A heuristic.
_SPACING_TOLERANCE = 0.02

# The difference between consecutive times: a number, a duration, a calendar offset or a schedule.
type TimeStep = float | pd.Timedelta | pd.DateOffset | WeeklySchedule


@dataclass(frozen=True)
class TimeSeries:
    """The `values` at the times in `index`, which are `step` apart; NaN marks a missing value."""

    values: FloatArray
    index: pd.Index
    step: TimeStep
    name: str

    def __len__(self) -> int:
        return len(self.values)

    @property
    def schedule(self) -> WeeklySchedule | None:
        """The weekly schedule of the times; None if they are evenly spaced."""
        return self.step if isinstance(self.step, WeeklySchedule) else None

    def get_future_times(self, horizons: IntArray) -> pd.Index:
        """Return the times that are `horizons` steps after the last time."""
        index, step = self.index, self.step
        if isinstance(step, WeeklySchedule):
            dates = step.get_next_times(to_datetime_index(index), int(horizons.max()))
            return _convert_dates(dates[horizons - 1], index)
        zone = None if isinstance(step, pd.offsets.Tick) else getattr(index, "tz", None)
        last_time = to_wall_times(index)[-1] if zone else index[-1]
        times = pd.Index([last_time + step * int(horizon) for horizon in horizons], name=index.name)
        return localize_times(times, zone) if zone else times

    def count_before(self, time: object) -> int:
        """Return the number of values before `time`, or raise InputError if it is invalid."""
        if isinstance(time, str) and not re.match(r"\d{4}(?!\d)", time):
            raise InputError(f"Write {time!r} with the year first, as in '2024-01-31'.")
        try:
            if isinstance(self.index, pd.DatetimeIndex) and isinstance(time, str | datetime.date):
                dates = pd.DatetimeIndex([time])
                dates = localize_times(dates, self.index.tz) if dates.tz is None else dates
                return int((self.index < dates[0]).sum())
            return int(self.index.slice_locs(time)[0])
        except (TypeError, ValueError, KeyError) as error:
            raise InputError(f"{time!r} is not a time of this series ({error}).") from None

    @property
    def step_days(self) -> float:
        """The mean step in days; NaN if the index has no dates."""
        if (dates := to_datetime_index(self.index)) is None:
            return np.nan
        if self.schedule:
            return 7 / len(self.schedule.offsets)
        return float((dates[-1] - dates[0]) / pd.Timedelta(days=1) / (len(dates) - 1))

    def count_steps_in(self, days: int) -> int | None:
        """Return the number of steps in `days` days, or None if that is not a positive integer."""
        if self.schedule and days == 1:
            return self.schedule.steps_per_day
        steps = days / self.step_days
        return round(steps) if steps >= 1 and abs(steps / round(steps) - 1) < 1e-3 else None

    @property
    def default_season(self) -> int | None:
        """The conventional season length for a step within 10% of a known one; otherwise None."""
        if self.schedule:
            return self.schedule.season
        days = self.step_days
        return next(
            (length for step, length in _SEASON_LENGTHS.items() if abs(days / step - 1) < 0.1), None
        )


def to_datetime_index(index: pd.Index) -> pd.DatetimeIndex | None:
    """Return `index` as a DatetimeIndex if it holds dates or periods, and otherwise None."""
    dates = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    return dates if isinstance(dates, pd.DatetimeIndex) else None


def _convert_dates(dates: pd.DatetimeIndex, index: pd.Index) -> pd.Index:
    """Return `dates` as periods if `index` holds periods; the inverse of `to_datetime_index`."""
    return dates.to_period(index.freq) if isinstance(index, pd.PeriodIndex) else dates


def build_time_series(series: object) -> TimeSeries:
    """Return a validated copy of `series`, in time order, with NaN at each time that it skips."""
    series = convert_to_time_indexed(series)
    if isinstance(series, pd.DataFrame) and series.shape[1] == 1:
        series = series.iloc[:, 0]
    values = to_float_array(series, "series")
    if values.ndim != 1 or len(values) < 4:
        raise InputError(
            f"series must be one column of at least 4 values; its shape is {values.shape}."
        )
    labels = series.index if isinstance(series, pd.Series) else pd.RangeIndex(len(values))
    index, order = sort_times(labels, "The series")
    if (infinite_times := index[np.isinf(values[order])].astype(str)).size:
        raise InputError(
            f"The series is infinite at {format_items(infinite_times)}. Make those values NaN."
        )
    step, times = _regularize_times(index)
    padded_values = np.full(len(times), np.nan)
    padded_values[times.get_indexer(index)] = values[order]
    if np.isnan(padded_values).mean() > MAX_MISSING_FRACTION:
        raise InputError(
            f"The series has values at only {np.isfinite(padded_values).sum():,} of its "
            f"{len(times):,} times, and none at "
            f"{format_items(times[np.isnan(padded_values)].astype(str))}. "
            "At most a third may be missing: resample it, or start after its gaps. Drop the times "
            "at which it is always closed, with series.dropna()."
        )
    name = getattr(series, "name", None)
    return TimeSeries(padded_values, times, step, "value" if name is None else str(name))


def sort_times(index: pd.Index, subject: str) -> tuple[pd.Index, IntArray]:
    """Return the labels of `index` as increasing times, and the row position of each.

    Raise InputError, starting with `subject`, if a time is missing or repeated. An hour that is
    repeated at the end of daylight saving time is allowed, and its first rows are used.
    """
    index = _parse_times(index, subject)
    is_repeat = index.duplicated()
    if index.hasnans or (
        is_repeat.any() and not _is_daylight_saving_repeat(index[is_repeat], index[~is_repeat])
    ):
        invalid_times = index[is_repeat | index.isna()].astype(str)
        raise InputError(
            f"{subject} has repeated or missing times ({format_items(invalid_times)}); "
            "keep one value for each."
        )
    rows = np.flatnonzero(~is_repeat)
    rows = rows[index[rows].argsort()]
    return index[rows], rows


def _is_daylight_saving_repeat(repeats: pd.Index, times: pd.Index) -> bool:
    """Return True if `repeats` have no time zone and cover one night hour a year, once each.

    `times` are the distinct times, which must include one that is an hour from each repeat.
    """
    if not isinstance(repeats, pd.DatetimeIndex) or repeats.tz or repeats.has_duplicates:
        return False
    by_year = repeats.to_series().groupby(repeats.year)
    has_adjacent_hour = (repeats + HOUR).isin(times) | (repeats - HOUR).isin(times)
    is_night = (repeats + HOUR).hour <= 4
    return bool(
        (has_adjacent_hour & is_night).all() and (by_year.max() - by_year.min() < HOUR).all()
    )


def _parse_times(index: pd.Index, subject: str) -> pd.Index:
    """Return `index` as times, parsing text as ISO 8601; `subject` starts the error message."""
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) or index.dtype.kind in "iufm":
        return index
    try:
        return pd.to_datetime(index, format="ISO8601")
    except TypeError, ValueError:
        raise InputError(
            f"{subject} is indexed by {index[0]!r}, not by dates or numbers. Use pd.to_datetime; "
            "for times with several UTC offsets, with utc=True and then tz_convert."
        ) from None


def _regularize_times(index: pd.Index) -> tuple[TimeStep, pd.Index]:
    """Return the step that skips the fewest times, and `index` with the skipped times inserted."""
    if isinstance(index, pd.DatetimeIndex):
        return _regularize_dates(index)
    is_period = isinstance(index, pd.PeriodIndex)
    if is_period and isinstance(index.freq, pd.offsets.Tick | pd.offsets.Day):
        schedule, dates = _regularize_dates(index.to_timestamp())
        if isinstance(schedule, WeeklySchedule):
            return schedule, _convert_dates(dates, index)
    times = index.asi8 / index.freq.n if is_period else index.to_numpy()
    step = 1 if is_period else np.diff(times).min()
    step_counts = np.diff(times) / step
    spacing_error = np.abs(step_counts - np.round(step_counts)).max()
    if spacing_error > _SPACING_TOLERANCE or step_counts.sum() > _get_max_time_count(index):
        raise _build_spacing_error(index)
    positions = np.append(0, np.cumsum(np.round(step_counts).astype(int)))
    if index.dtype.kind == "f":  # Rounded times, such as decimal years, would drift.
        step = (times[-1] - times[0]) / positions[-1]
    skipped = [
        index[0] + step * int(position)
        for position in np.setdiff1d(np.arange(positions[-1]), positions)
    ]
    return step, index.union(pd.Index(skipped, name=index.name)) if skipped else index


def _get_max_time_count(index: pd.Index) -> int:
    """Return the largest number of evenly spaced times to generate for `index`; a heuristic."""
    return 10 * len(index) + 10_000


def _infer_frequency(index: pd.DatetimeIndex) -> pd.DateOffset | None:
    """Return the calendar offset between the dates in `index`, or None if they are irregular."""
    frequency = pd.DatetimeIndex(index, freq="infer").freq
    # pandas infers business hours from 09:00 for any eight hours a day, on any weekdays.
    return None if isinstance(frequency, pd.offsets.BusinessHour) else frequency


def _regularize_dates(index: pd.DatetimeIndex) -> tuple[TimeStep, pd.Index]:
    """Return the even step or weekly schedule that skips the fewest dates, and all its dates."""
    best = min(_list_even_steps(index), key=lambda pair: len(pair[1]), default=None)
    is_exact = (
        best and len(best[1]) == len(index) and not isinstance(best[0], pd.offsets.BusinessDay)
    )
    even_times, max_grid_size = best[1] if best else index, 2 * _get_max_time_count(index)
    if not is_exact and (inferred := WeeklySchedule.infer(index, even_times, max_grid_size)):
        schedule, ambiguous_names = inferred
        times = schedule.fill_times(index)
        if ambiguous_names and (best is None or len(times) <= len(best[1])):
            raise build_ambiguity_error(ambiguous_names)
        max_count = len(best[1]) if best else len(index) / (1 - MAX_MISSING_FRACTION)
        if len(times) < max_count or (len(times) == max_count and schedule.has_closed_times):
            return schedule, times
    if best is None:
        raise _build_spacing_error(index)
    return best


def _list_even_steps(index: pd.DatetimeIndex) -> list[tuple[pd.DateOffset, pd.Index]]:
    """Return the steps whose ranges contain `index`, each with that range.

    The candidates are the frequencies of short windows of `index`, its smallest difference, and
    that difference in days and months. Days and longer steps follow the wall clock.
    """
    if frequency := _infer_frequency(index):
        return [(frequency, index)]
    wall_times = to_wall_times(index)
    starts = np.linspace(0, len(index) - 3, 20).astype(int)
    local_steps = {
        _infer_frequency(wall_times[start : start + length])
        for start in starts
        for length in (3, 8)
    }
    min_step = (index[1:] - index[:-1]).min()
    if (index[-1] - index[0]) / min_step >= _get_max_time_count(index):
        return []
    steps = sorted(filter(None, local_steps), key=lambda step: step.freqstr)
    if days := round(min_step / DAY):
        steps.append(pd.offsets.Day(days))
    steps.append(to_offset(min_step))
    if days >= 28:
        steps.append(pd.DateOffset(months=round(days / 30.4)))
    candidates = []
    for step in steps:
        is_elapsed = isinstance(step, pd.offsets.Tick)
        times = index if is_elapsed else wall_times
        with suppress(ValueError):
            grid = pd.date_range(times[0], times[-1], freq=step, name=index.name, unit=index.unit)
            if times.is_unique and times.isin(grid).all():
                candidates.append((step, grid if is_elapsed else restore_times(grid, index)))
    return candidates


def _build_spacing_error(index: pd.Index) -> InputError:
    """Return an InputError that names the step in `index` farthest from the median step."""
    steps = np.diff(index.to_numpy())
    position = int(np.argmax(np.abs(steps - np.sort(steps)[len(steps) // 2])))
    return InputError(
        f"The series' times are not evenly spaced: {format_label(index[position])} is followed by "
        f"{format_label(index[position + 1])}. Resample it first."
    )
