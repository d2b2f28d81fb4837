"""Weekly schedules of a series, such as opening hours and business days."""

import datetime
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from fdaknn._forecasting.local_time import (
    DAY,
    HOUR,
    get_times_of_day,
    localize_times,
    mark_nonexistent_times,
    restore_times,
    to_wall_times,
)
from fdaknn._utils.arrays import BoolArray, IntArray
from fdaknn._utils.formatting import format_items
from fdaknn.exceptions import InputError

_WEEK = 7 * DAY
_FIRST_MONDAY = pd.Timestamp("1970-01-05")
# The largest mean step, in days: two values a week, of which a third are missing.
_MAX_MEAN_STEP = 5.25
# The probability that values missing at random close any time of a schedule, and that they make it
# ambiguous. The second is smaller because it raises an error. Both are heuristics.
_CLOSED_SIGNIFICANCE = 0.01
_AMBIGUOUS_SIGNIFICANCE = 1e-4
# A time that is absent more often than this, but not always, is neither open nor closed. Public
# holidays close up to a fifth of Mondays.
_MAX_ABSENT_FRACTION = 1 / 3


@dataclass(frozen=True)
class WeeklySchedule:
    """The wall-clock times that recur every week, as ascending `offsets` from Monday 00:00."""

    offsets: pd.TimedeltaIndex

    @classmethod
    def infer(
        cls, times: pd.DatetimeIndex, even_times: pd.DatetimeIndex, max_count: int
    ) -> tuple[Self, list[str]] | None:
        """Return the schedule of `times`, and the names of its ambiguous times of the week.

        It starts with each time of day of `even_times`, a superset of `times`, on every weekday.
        A weekday, a time of day or a time of the week is then closed if it is always absent, and
        too often to be missing at random. Return None if `times` span less than a day, are too
        sparse, or would need a grid of more than `max_count` times.
        """
        wall_times = to_wall_times(times)
        times_of_day = get_times_of_day(to_wall_times(even_times)).unique().sort_values()
        day_count = (wall_times[-1] - wall_times[0]).days
        if not 0 < day_count < min(max_count / len(times_of_day), _MAX_MEAN_STEP * len(times)):
            return None
        offsets = pd.TimedeltaIndex(np.concatenate([times_of_day + day * DAY for day in range(7)]))
        first, last = cls(offsets).compute_slots(wall_times[[0, -1]])
        slots = np.arange(first, last + 1)
        grid = cls(offsets).compute_wall_times(slots)
        exists = ~mark_nonexistent_times(grid, times.tz)
        is_absent, cells = ~grid.isin(wall_times), slots % len(offsets)
        is_workday = grid.normalize().isin(wall_times.normalize())
        is_open = np.ones(len(offsets), bool)
        weekdays, day_cells = np.divmod(np.arange(len(offsets)), len(times_of_day))
        ambiguous_names: list[str] = []
        groupings = {"%A": weekdays, "%H:%M:%S": day_cells, "%A %H:%M:%S": np.arange(len(offsets))}
        for name_format, groups in groupings.items():
            # A holiday is one absence of its weekday, and no evidence about the times of day.
            rows = np.flatnonzero(is_open[cells] & exists & (is_workday | (groups is weekdays)))
            keys = [groups[cells[rows]], slots[rows] // len(times_of_day)]
            absences = pd.Series(is_absent[rows]).groupby(keys).all().groupby(level=0)
            absent_counts, day_counts = absences.sum(), absences.size()
            is_closed, is_ambiguous = _classify_groups(absent_counts.values, day_counts.values)
            is_open &= ~np.isin(groups, day_counts.index[is_closed])
            first_cells = np.unique(groups, return_index=True)[1]
            ambiguous_cells = first_cells[day_counts.index[is_ambiguous]]
            names = (_FIRST_MONDAY + offsets[ambiguous_cells]).strftime(name_format)
            ambiguous_names = ambiguous_names or list(names)
        return cls(offsets[is_open]), ambiguous_names

    @property
    def _daily_counts(self) -> IntArray:
        """The number of times on each weekday that has any."""
        return np.unique(self.offsets.days, return_counts=True)[1]

    @property
    def steps_per_day(self) -> int | None:
        """The number of times on an open day; None if it differs between weekdays."""
        return None if np.ptp(self._daily_counts) else int(self._daily_counts[0])

    @property
    def season(self) -> int:
        """The number of times in a day if that is constant and above 1; otherwise in a week."""
        daily_count = self.steps_per_day or 1
        return daily_count if daily_count > 1 else len(self.offsets)

    @property
    def _gaps(self) -> pd.TimedeltaIndex:
        """The duration from each time of the week to the next."""
        return self.offsets[1:].append(self.offsets[:1] + _WEEK) - self.offsets

    @property
    def has_closed_times(self) -> bool:
        """Whether the times are unevenly spaced on the wall clock."""
        return bool(self._gaps.nunique() > 1)

    def check_period(self, period: int) -> None:
        """Raise InputError if `period` is a day or week that counts the closed times too."""
        calendar_periods = DAY / self._gaps.min(), _WEEK / self._gaps.min()
        if period > 1 and period in calendar_periods and period % self.season:
            raise InputError(
                f"period={period} counts times at which the series is always closed. Use "
                f"period={self.season}, or insert those times with series.asfreq(...)."
            )

    def compute_slots(self, wall_times: pd.DatetimeIndex) -> IntArray:
        """Return the number of scheduled times from a fixed Monday to each of `wall_times`."""
        weeks, offsets = divmod(wall_times - _FIRST_MONDAY, _WEEK)
        return np.asarray(weeks * len(self.offsets) + self.offsets.searchsorted(offsets))

    def compute_wall_times(self, slots: IntArray) -> pd.DatetimeIndex:
        """Return the wall-clock times of `slots`; the inverse of `compute_slots`."""
        weeks, cells = np.divmod(slots, len(self.offsets))
        return _FIRST_MONDAY + self.offsets[cells] + weeks * _WEEK.to_timedelta64()

    def _list_wall_times(
        self, first: int, last: int, zone: datetime.tzinfo | None
    ) -> pd.DatetimeIndex:
        """Return the wall-clock times of the slots from `first` to `last`.

        Those that do not exist in `zone` are omitted, unless the schedule has one time a day.
        """
        wall_times = self.compute_wall_times(np.arange(first, last + 1))
        if self.steps_per_day == 1:
            return wall_times
        return wall_times[~mark_nonexistent_times(wall_times, zone)]

    def _add_repeated_times(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """Return `times` with both occurrences of each ambiguous time, for steps up to an hour."""
        if times.tz is None or self._gaps.min() > HOUR:
            return times
        wall_times = times.tz_localize(None)
        for is_first in (True, False):
            times = times.union(
                wall_times.tz_localize(times.tz, np.full(len(wall_times), is_first))
            )
        return times.unique()

    def fill_times(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """Return `times` with the scheduled times that they skip."""
        slots = self.compute_slots(to_wall_times(times))
        wall_times = self._list_wall_times(int(slots.min()), int(slots.max()), times.tz)
        filled = self._add_repeated_times(restore_times(wall_times, times))
        return filled[(filled >= times[0]) & (filled <= times[-1])]

    def get_next_times(self, times: pd.DatetimeIndex, count: int) -> pd.DatetimeIndex:
        """Return the `count` scheduled times that follow `times`."""
        last = int(self.compute_slots(to_wall_times(times)[-1:])[0])
        margin = len(self.offsets)  # For the times that a clock change skips or repeats.
        wall_times = self._list_wall_times(last - margin, last + count + margin, times.tz)
        is_later = self.compute_slots(wall_times) > last
        candidates = localize_times(wall_times[is_later | (self._gaps.min() <= HOUR)], times.tz)
        candidates = self._add_repeated_times(candidates).as_unit(times.unit)
        return candidates[candidates > times[-1]][:count].rename(times.name)


def _classify_groups(absent_counts: IntArray, day_counts: IntArray) -> tuple[BoolArray, BoolArray]:
    """Return the masks of the closed and of the ambiguous groups of times.

    A group is absent on `absent_counts` of its `day_counts` days. Each is tested against the
    absence rate of the groups that are not always absent.
    """
    fractions, is_empty = absent_counts / day_counts, absent_counts == day_counts
    mean_rate = absent_counts[~is_empty].sum() / day_counts[~is_empty].sum()
    p_values = len(day_counts) * bdtrc(absent_counts - 1, day_counts, mean_rate)
    is_closed = is_empty & (day_counts > 1) & (p_values < _CLOSED_SIGNIFICANCE)
    is_ambiguous = ~is_empty & (fractions > _MAX_ABSENT_FRACTION)
    return is_closed, is_ambiguous & (p_values < _AMBIGUOUS_SIGNIFICANCE)


def build_ambiguity_error(names: list[str]) -> InputError:
    """Return the error for a series that has the times of the week `names` only in some weeks."""
    return InputError(
        f"The series' schedule is ambiguous: {format_items(names)} occur in it, but are absent "
        "more than a third of the time. Drop those times, start the series after a change of "
        "schedule, or mark them as missing with series.asfreq(...). If the schedule follows "
        "another clock, use series.tz_convert(...)."
    )
