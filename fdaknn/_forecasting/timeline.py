"""A series and its exogenous variables in numbered time slots, and gap-filled windows of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from fdaknn._forecasting.exog import align_exog
from fdaknn._forecasting.local_time import HOUR, compute_utc_offsets, to_wall_times
from fdaknn._forecasting.series import TimeSeries
from fdaknn._utils.arrays import FloatArray, IntArray

# Gaps of up to this fraction of a season (three hours of a day) are interpolated. A heuristic.
_MAX_INTERPOLATED_FRACTION = 1 / 8


@dataclass(frozen=True)
class Timeline:
    """The `times` of a series and of its forecast period, with the slot number of each in `slots`.

    Slots count steps. If they follow the local clock, an hour that daylight saving skips leaves
    slots empty, and one that it repeats puts two times in a slot. That slot holds the first value,
    since a mean would use future data. `exog` has a row for each time.
    """

    series: TimeSeries
    times: pd.Index
    slots: IntArray
    exog: pd.DataFrame

    @classmethod
    def from_series(
        cls, series: TimeSeries, max_horizon: int, uses_local_clock: bool, exog: object = None
    ) -> Self:
        """Build the timeline that ends `max_horizon` slots after `series`."""
        schedule, extra_steps = series.schedule, 0
        if uses_local_clock:
            step = pd.Timedelta(days=series.step_days)
            extra_steps = len(schedule.offsets) if schedule else int(np.ceil(2 * HOUR / step))
        times = series.index.append(
            series.get_future_times(np.arange(1, max_horizon + extra_steps + 1))
        )
        slots = np.arange(len(times))
        if uses_local_clock and schedule:
            slots = schedule.compute_slots(to_wall_times(times))
            slots = slots - slots[0]
        elif uses_local_clock:
            utc_offsets = compute_utc_offsets(times)
            slots += np.round((utc_offsets - utc_offsets[0]) / step).to_numpy(int)
        time_count = np.flatnonzero(slots <= slots[: len(series)].max() + max_horizon)[-1] + 1
        times, slots = times[:time_count], slots[:time_count]
        frame = pd.DataFrame(index=range(time_count)) if exog is None else align_exog(exog, times)
        return cls(series, times, slots, frame)

    def replace_future_exog(self, exog: object, text_levels: bool) -> Self:
        """Return the timeline with `exog` as its only exogenous values after the series."""
        n = len(self.series)
        future = align_exog(exog, self.times[n:], self.exog, text_levels)
        return replace(self, exog=pd.concat([self.exog[:n], future], ignore_index=True))

    def count_slots(self, value_count: int) -> int:
        """Return the number of slots that the first `value_count` values of the series span."""
        return int(self.slots[:value_count].max(initial=-1)) + 1

    @cached_property
    def end_slot(self) -> int:
        """The first slot after the series."""
        return self.count_slots(len(self.series))

    @cached_property
    def _first_time_indices(self) -> IntArray:
        """The index of each slot's first time, or -1; padded for skipped slots after the last."""
        first_indices = np.full(2 * self.slots.max() + 2, -1)
        slots, indices = np.unique(self.slots, return_index=True)
        first_indices[slots[slots >= 0]] = indices[slots >= 0]
        return first_indices

    def arrange_by_slot(self, values: FloatArray) -> FloatArray:
        """Return `values`, given for the first `len(values)` times, by slot; NaN in other slots."""
        has_value = (self._first_time_indices >= 0) & (self._first_time_indices < len(values))
        return np.where(has_value, values[np.where(has_value, self._first_time_indices, 0)], np.nan)

    @cached_property
    def values(self) -> FloatArray:
        """The values of the series, by slot."""
        return self.arrange_by_slot(self.series.values)

    def find_preceding_indices(self, end_slots: IntArray) -> IntArray:
        """Return the index in `times` of the last time before each of `end_slots` begins."""
        return np.searchsorted(np.maximum.accumulate(self.slots), end_slots) - 1

    def find_forecast_indices(self, origin: int, horizons: IntArray) -> tuple[IntArray, IntArray]:
        """Return the indices of the times at `horizons`, and the index in `horizons` of each.

        `horizons` must be increasing. Horizon 1 is the slot `origin`. It includes the times of a
        repeated hour whose slots precede `origin`.
        """
        start, stop = self.find_preceding_indices(np.array([origin, origin + horizons[-1]])) + 1
        start = min(start, len(self.series))
        steps_ahead = np.maximum(self.slots[start:stop] - origin + 1, 1)
        requested = np.flatnonzero(np.isin(steps_ahead, horizons))
        return start + requested, np.searchsorted(horizons, steps_ahead[requested])


def extract_windows(
    values: FloatArray, indices: IntArray, cutoffs: IntArray, season: int | None
) -> FloatArray:
    """Return `values[indices]`, of shape `[row, point]`, with missing values imputed.

    Row i uses only the values before index `cutoffs[i]`. A short gap is interpolated linearly, or
    takes the last value if it reaches the cutoff. If `season` is given, a long gap takes the latest
    value at the same phase of the season.
    """
    windows, observed_indices = values[indices], np.flatnonzero(~np.isnan(values))
    rows, points = np.nonzero(np.isnan(windows))
    if not rows.size or not observed_indices.size:
        return windows
    gap_indices, gap_cutoffs = indices[rows, points], cutoffs[rows]
    boundaries = np.concatenate([[-1], observed_indices, [len(values)]])
    following = np.searchsorted(boundaries, gap_indices)
    previous_indices = boundaries[following - 1]
    next_indices = np.minimum(boundaries[following], gap_cutoffs)
    last_values = np.where(previous_indices >= 0, values[previous_indices], np.nan)
    imputed = np.where(
        next_indices < gap_cutoffs,
        np.interp(gap_indices, observed_indices, values[observed_indices]),
        last_values,
    )
    if season is not None:
        phases = np.arange(len(values)) % season
        seasonal_values = pd.Series(values).groupby(phases).ffill().to_numpy()[gap_indices]
        is_long = next_indices - previous_indices - 1 > max(_MAX_INTERPOLATED_FRACTION * season, 2)
        imputed = np.where(is_long & ~np.isnan(seasonal_values), seasonal_values, imputed)
    windows[rows, points] = imputed
    return windows
