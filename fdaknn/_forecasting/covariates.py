"""Exogenous and calendar variables, encoded as additional distance terms of a forecast."""

import keyword
import re
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves
from fdaknn._forecasting.exog import Level
from fdaknn._forecasting.series import to_datetime_index
from fdaknn._forecasting.timeline import Timeline, extract_windows
from fdaknn._forecasting.windowing import (
    MAX_SUBDAILY_STEP,
    PredictorColumns,
    SeriesWindowing,
    mark_observed_windows,
    windows_to_column,
)
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray
from fdaknn._utils.formatting import format_items
from fdaknn.exceptions import InputError, emit_warning

# Factor levels that occur in fewer periods, such as the name of each holiday, are pooled into one
# level. So are all but the `_MAX_LEVELS` most frequent. Both values are heuristics.
_MIN_LEVEL_PERIODS = 5
_MAX_LEVELS = 30
# The weekday is a predictor if the series' step is shorter than this number of days, and the time
# of year if the step between curves is. Both are heuristics, a little under the cycle's length.
_MAX_WEEKDAY_STEP = 6
_MAX_TIME_OF_YEAR_STEP = 300
# Column names that the generated formula uses itself or cannot quote, including the empty name.
_RESERVED_NAME_PATTERN = r"x|y|block|x\.end|x\.lag\d+|.*\.before|.*`.*|"


def check_exog_names(exog: pd.DataFrame) -> None:
    """Raise InputError if a column of `exog` has a name that the generated formula cannot use."""
    for name in (name for name in exog if re.fullmatch(_RESERVED_NAME_PATTERN, name, re.DOTALL)):
        raise InputError(f"A forecast's formula cannot use the name {name!r}; rename that column.")


def mark_observed_exog(timeline: Timeline, windowing: SeriesWindowing, ends: IntArray) -> BoolArray:
    """Return, for each of `ends`, whether the next period has enough of every exogenous value."""
    is_observed = np.ones(len(ends), dtype=bool)
    for _, column in timeline.exog.items():
        missing_marker = timeline.arrange_by_slot(np.where(column.isna(), np.nan, 0.0))
        is_observed &= mark_observed_windows(missing_marker, windowing.compute_period_slots(ends))
    return is_observed


def _compute_window_slots(
    name: str, windowing: SeriesWindowing, ends: IntArray
) -> dict[str, IntArray]:
    """Return the slots of the columns `name` (forecast period) and `name.before` (curve period)."""
    return {
        name: windowing.compute_period_slots(ends),
        f"{name}.before": windowing.compute_curve_slots(ends),
    }


@dataclass(frozen=True)
class CovariateEncoder:
    """The encoding of exogenous and calendar variables as predictor columns.

    Attributes
    ----------
    calendar : bool
        Whether calendar variables are included.
    levels : dict
        For each factor, the frequent levels, which get an indicator each.
    varying : tuple of str
        The columns that vary within a training window, and so keep all their points. Any other is
        reduced to one number or level.
    text_levels : bool
        Whether levels are compared as text, and an unseen level is never an error, as in
        forecasters stored by 0.2.0.
    """

    calendar: bool = False
    levels: dict[str, list[Level]] = field(default_factory=dict)
    varying: tuple[str, ...] = ()
    text_levels: bool = False

    def fit(self, timeline: Timeline, windowing: SeriesWindowing, ends: IntArray) -> Self:
        """Return a copy fitted to the rows at `ends`. No value after their futures is used."""
        time_count = timeline.find_preceding_indices(ends[-1:] + windowing.horizons[-1])[0] + 1
        levels, varying = {}, []
        for name, column in timeline.exog.items():
            if column.dtype.kind != "f":
                periods = pd.Series(timeline.slots[:time_count] // windowing.step)
                periods_by_level = periods.groupby(column[:time_count])
                period_counts = periods_by_level.nunique().nlargest(_MAX_LEVELS)
                is_frequent = period_counts >= _MIN_LEVEL_PERIODS
                levels[name] = sorted(period_counts.index[is_frequent], key=str)
            values = _encode_by_slot(timeline, column, levels.get(name))
            for column_name, slots in _compute_window_slots(name, windowing, ends).items():
                if (np.fmax.reduce(values[slots], 1) > np.fmin.reduce(values[slots], 1)).any():
                    varying.append(column_name)
        return replace(self, levels=levels, varying=tuple(varying))

    def remove_exog_effects(self, timeline: Timeline, origin: int, lag: int) -> Timeline:
        """Return `timeline` with the effects of `exog`, as estimated before `origin`, subtracted.

        Numbers have quadratic effects, and levels constant ones. They are fitted to differences
        over `lag` steps, so that a trend or a season is not attributed to `exog`.
        """
        if timeline.exog.empty:
            return timeline
        series, count = timeline.series, timeline.find_preceding_indices(np.array([origin]))[0] + 1
        values, features = series.values[:count], []
        for name, column in timeline.exog[: len(values)].items():
            if name in self.levels:
                features += [(column == level).where(column.notna()) for level in self.levels[name]]
            else:
                scores = (column - column.mean()) / (column.std() or 1)
                features += [scores, scores**2]
        x = np.array([np.arange(len(values)) / len(values), *features], float).T
        x_changes, changes = x[lag:] - x[:-lag], values[lag:] - values[:-lag]
        is_complete = ~np.isnan(x_changes.sum(axis=1) + changes)
        coefficients = np.linalg.lstsq(x_changes[is_complete], changes[is_complete])[0]
        effects = x[:, 1:] @ coefficients[1:]
        effects = pd.Series(effects).ffill().bfill().fillna(0).to_numpy()
        return replace(timeline, series=replace(series, values=values - effects + effects.mean()))

    def mark_known_levels(
        self, timeline: Timeline, windowing: SeriesWindowing, ends: IntArray
    ) -> BoolArray:
        """Return, for each of `ends`, whether the past has data for all levels of the next period.

        A new level counts as a rare one, so it has data only if a rare level precedes the end.
        """
        is_known = np.ones(len(ends), dtype=bool)
        for name, levels in () if self.text_levels else self.levels.items():
            rare_slots = np.flatnonzero(_encode_by_slot(timeline, timeline.exog[name], levels) < 0)
            if rare_slots.size:
                is_known &= (rare_slots[0] < ends) | (
                    rare_slots[0] >= ends + windowing.horizons[-1]
                )
        return is_known

    def check_future_values(self, timeline: Timeline) -> None:
        """Report the exogenous values of the forecast period whose effect the past cannot show.

        Raise InputError for a new level, unless it can count as a rare level of the same type.
        Warn about one that can, and about a new value of a number that was constant.
        """
        n = len(timeline.series)
        for name, column in timeline.exog.items():
            past, future = column[:n].dropna().unique().tolist(), column[n:].dropna()
            new_values = future[~future.isin(past)].unique().tolist()
            if not new_values or (name not in self.levels and len(past) > 1):
                continue
            description = (
                f"exog's column {name!r} has {format_items(new_values)} in the forecast period, "
                f"but only {format_items(past)} before it"
            )
            if name not in self.levels:
                emit_warning(f"{description}; the forecast ignores that column.")
                continue
            past_types = {isinstance(level, str) for level in past if level != ""}
            has_new_type = any(
                isinstance(level, str) not in past_types for level in new_values if level != ""
            )
            if not self.text_levels and (has_new_type or len(past) == len(self.levels[name])):
                raise InputError(f"{description}. Use one of those; text never matches a number.")
            emit_warning(f"{description}; a new level is treated like the rare levels.")

    def build_columns(
        self, timeline: Timeline, windowing: SeriesWindowing, ends: IntArray
    ) -> PredictorColumns:
        """Return the exogenous and calendar columns of the rows at `ends`.

        Each exogenous variable gives one column for the forecast period and one for the curve's
        period. A calendar column is omitted if an exogenous column has its name.
        """
        columns: PredictorColumns = {}
        future_ends = ends + windowing.horizons[-1]
        for name, column in timeline.exog.items():
            values = _encode_by_slot(timeline, column, levels := self.levels.get(name))
            if levels is not None:
                values = pd.Series(values).ffill().to_numpy()
            for column_name, slots in _compute_window_slots(name, windowing, ends).items():
                windows = extract_windows(values, slots, future_ends, windowing.season)
                if column_name not in self.varying:
                    windows = np.sort(windows, axis=1)[:, [windows.shape[1] // 2]]
                if levels is None:
                    grid = np.arange(windows.shape[1]) + 1
                    columns[column_name] = windows_to_column(windows, grid, name, "Step")
                elif levels:
                    columns[column_name] = _encode_indicators(windows, len(levels))
        calendar = _build_calendar_columns(timeline, windowing, ends) if self.calendar else {}
        return columns | {name: column for name, column in calendar.items() if name not in columns}


def _encode_by_slot(
    timeline: Timeline, column: pd.Series, levels: list[Level] | None
) -> FloatArray:
    """Return `column` by slot: its numbers, or its indices in `levels` with -1 for other labels."""
    if levels is None:
        return timeline.arrange_by_slot(column.to_numpy())
    codes = pd.Index(levels, dtype=object).get_indexer(column)
    return timeline.arrange_by_slot(np.where(column.isna(), np.nan, codes))


def _encode_indicators(codes: FloatArray, level_count: int) -> FloatArray:
    """Return the one-hot encoding `[row, point * level]` of `codes` `[row, point]`."""
    return np.asarray(codes[:, :, None] == np.arange(level_count), float).reshape(len(codes), -1)


def _encode_cyclic(cycle_fractions: pd.Index) -> FloatArray:
    """Return the cosine and sine `[row, 2]` of positions given as fractions of a cycle."""
    angles = 2 * np.pi * np.asarray(cycle_fractions, float)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _build_calendar_columns(
    timeline: Timeline, windowing: SeriesWindowing, ends: IntArray
) -> PredictorColumns:
    """Return the time of day, weekday and time of year of the first forecast time of each row.

    A cycle is omitted if the sampling step or the step between curves makes it uninformative.
    """
    first_indices = np.minimum(timeline.find_preceding_indices(ends) + 1, len(timeline.times) - 1)
    dates, step_days = to_datetime_index(timeline.times[first_indices]), timeline.series.step_days
    if dates is None:
        raise InputError("calendar=True needs a series that is indexed by dates.")
    columns: PredictorColumns = {}
    steps_per_day = timeline.series.count_steps_in(1)
    if step_days < MAX_SUBDAILY_STEP and (steps_per_day is None or windowing.step % steps_per_day):
        columns["time.of.day"] = _encode_cyclic((dates.hour + dates.minute / 60) / 24)
    if step_days < _MAX_WEEKDAY_STEP:
        columns["weekday"] = _encode_indicators(dates.day_of_week.to_numpy()[:, None], 7)
    if step_days * windowing.step < _MAX_TIME_OF_YEAR_STEP:
        columns["time.of.year"] = _encode_cyclic(dates.day_of_year / 365.25)
    return columns


def build_forecast_formula(term: str, columns: PredictorColumns) -> str:
    """Return the formula of `term`, plus a term for each non-constant column that it omits."""
    extra_terms = {}
    for name, column in columns.items():
        is_identifier = re.fullmatch(r"[A-Za-z][\w.]*", name) and not keyword.iskeyword(name)
        quoted_name = name if is_identifier else f"`{name}`"
        is_in_term = re.search(
            rf"(?<![\w.`]){re.escape(quoted_name)}(?![\w.(]|\s*=[^=])|`{re.escape(name)}`", term
        )
        values = column.flat if isinstance(column, Curves) else column
        if name == "x" or is_in_term or not np.ptp(values, axis=0).any():
            continue
        if isinstance(column, Curves):
            extra_terms[name] = f"lp({quoted_name})"
        else:
            scale = ", scale=FALSE" * (values.ndim > 1)
            extra_terms[name] = f"euclid({quoted_name}{scale})"
    # `x.end` is added only together with other extra terms.
    if list(extra_terms) == ["x.end"]:
        extra_terms.clear()
    return " + ".join([f"y ~ {term}", *extra_terms.values()])
