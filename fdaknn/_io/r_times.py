"""Conversion of R's `POSIXlt`, which stores a clock time as calendar fields, to datetimes."""

from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

# Days from a clock time at which a zone is sampled for its offsets in the other season.
_SEASON_SHIFTS = (-91, 91, -182, 182)


def convert_posixlt(components: dict[str, Any], zone_name: str | None) -> Any:
    """Return the `components` of a POSIXlt as datetimes in `zone_name`; naive if that is unknown.

    As in R, short fields are recycled, and a field out of its range carries into the next.
    """
    count = max(map(len, components.values()))

    def recycle_field(name: str, dtype: type = float) -> Any:
        return np.resize(np.asarray(components.get(name, [None]), dtype), count)

    year, month, day, hour, minute, second = map(
        recycle_field, ("year", "mon", "mday", "hour", "min", "sec")
    )
    months = (12 * (year - 70) + month).astype("datetime64[M]")  # R counts years from 1900.
    seconds = 60 * (60 * (24 * (day - 1) + hour) + minute) + second
    elapsed = pd.to_timedelta(np.where(np.isinf(seconds), np.nan, seconds).round(6), unit="s")
    clock_times = pd.DatetimeIndex(months.astype("datetime64[us]")) + elapsed.as_unit("us")
    try:
        zone = ZoneInfo(zone_name or "")
    except LookupError, OSError, ValueError:
        return clock_times.array
    records = zip(
        clock_times.to_pydatetime(),
        recycle_field("isdst"),
        recycle_field("zone", object),
        recycle_field("gmtoff"),
        strict=True,
    )
    offsets = [
        None if time is pd.NaT else _select_utc_offset(time.replace(tzinfo=zone), *fields)
        for time, *fields in records
    ]
    utc_times = clock_times - pd.TimedeltaIndex(offsets).as_unit("us")
    return utc_times.tz_localize("UTC").tz_convert(zone_name).array


def _select_utc_offset(
    time: datetime, isdst: float, abbreviation: str | None, gmtoff: float
) -> timedelta | None:
    """Return the offset of the zone of `time` that best matches the other fields of a POSIXlt.

    A negative or NaN `isdst` leaves the choice to the zone's rules. Otherwise, as in R, the offset
    may be that of the other season: a winter time whose month was edited stays in winter time.
    """
    if not isdst >= 0:
        return time.utcoffset()
    candidates = [time, time.replace(fold=1)]
    has_season = time.tzname() == abbreviation and bool(time.dst()) == (isdst > 0)
    if not has_season and datetime.min.year < time.year < datetime.max.year:
        candidates += [time + timedelta(days) for days in _SEASON_SHIFTS]
    # Where winter is the "saving" time, as in Dublin, databases disagree on the value of `isdst`.
    is_flag_portable = all((other.dst() or timedelta()).days >= 0 for other in candidates)

    def rank_candidate(candidate: datetime) -> tuple[bool, ...]:
        has_name = candidate.tzname() == abbreviation
        has_offset = (candidate.utcoffset() or timedelta()).total_seconds() == gmtoff
        has_flag = is_flag_portable and bool(candidate.dst()) == (isdst > 0)
        # `gmtoff` alone ranks last, since `strptime` may store there the offset that it parsed.
        return has_name and has_offset, has_flag, has_name, has_offset

    return max(candidates, key=rank_candidate).utcoffset()
