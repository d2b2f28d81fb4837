"""Conversion between times with a time zone and wall-clock times, across clock changes."""

import datetime

import numpy as np
import pandas as pd

from fdaknn._utils.arrays import BoolArray

# The shift of the clocks for daylight saving time.
HOUR = pd.Timedelta(hours=1)
DAY = pd.Timedelta(days=1)


def localize_times(wall_times: pd.DatetimeIndex, zone: datetime.tzinfo | None) -> pd.DatetimeIndex:
    """Return `wall_times` in `zone`.

    An ambiguous time is its first occurrence, and a nonexistent one the time after the change.
    """
    is_first = np.ones(len(wall_times), bool)
    return wall_times.tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward")


def mark_nonexistent_times(wall_times: pd.DatetimeIndex, zone: datetime.tzinfo | None) -> BoolArray:
    """Return the mask of the `wall_times` that a clock change in `zone` skips."""
    return np.asarray(localize_times(wall_times, zone).tz_localize(None) != wall_times)


def get_times_of_day(wall_times: pd.DatetimeIndex) -> pd.TimedeltaIndex:
    """Return the durations from midnight to `wall_times`."""
    return wall_times - wall_times.normalize()


def compute_utc_offsets(times: pd.DatetimeIndex) -> pd.TimedeltaIndex:
    """Return the UTC offsets of `times`, which have a time zone."""
    return times.tz_localize(None) - times.tz_convert(None)


def to_wall_times(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Return the wall-clock times for which `times` stand, without a time zone.

    A time at an unusual time of day stands for a usual one within an hour of it that a clock change
    skipped. In a series of midnights, 01:00 on a day that has no midnight gives 00:00.
    """
    wall_times = times.tz_localize(None)
    if times.tz is None:
        return wall_times
    is_near_change = compute_utc_offsets(times + HOUR) > compute_utc_offsets(times - HOUR)
    times_of_day = get_times_of_day(wall_times)
    usual_times = times_of_day[~is_near_change].unique()
    values = wall_times.to_numpy(copy=True)
    for index in np.flatnonzero(is_near_change & ~times_of_day.isin(usual_times)):
        shifts = (usual_times - times_of_day[index] + DAY / 2) % DAY - DAY / 2
        nearby = wall_times[index] + shifts[abs(shifts) <= HOUR]
        if (skipped := nearby[mark_nonexistent_times(nearby, times.tz)]).size:
            values[index] = skipped[0].to_datetime64()
    return pd.DatetimeIndex(values, name=times.name)


def restore_times(wall_times: pd.DatetimeIndex, observed: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Return `observed`, plus those of `wall_times` that it lacks, in its time zone."""
    absent = localize_times(wall_times.difference(to_wall_times(observed)), observed.tz)
    return observed.union(absent.as_unit(observed.unit)).rename(observed.name)
