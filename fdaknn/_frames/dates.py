"""Dates as a grid of days since the earliest date, with that origin stored in the grid's label."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_label
from fdaknn.exceptions import emit_warning

# The unit of a date grid.
_DAY = pd.Timedelta(days=1)
# Captures the origin in a grid label written by `convert_dates_to_grid`.
_ORIGIN_PATTERN = re.compile(r"days since (\d{4}-\d\d-\d\d[-+\d :.]*)")


def convert_dates_to_grid(dates: pd.DatetimeIndex) -> tuple[FloatArray, str]:
    """Return the days from the earliest of `dates` to each, and a label that names that origin."""
    origin = dates.min()
    text = origin.date() if origin == origin.normalize() else origin
    return np.asarray((dates - origin) / _DAY), f"days since {text}"


def _parse_origin(grid_label: str | None) -> pd.Timestamp | None:
    """Return the origin that `grid_label` names, without a time zone; None if it names none."""
    match = _ORIGIN_PATTERN.search(grid_label or "")
    return pd.Timestamp(match[1]).tz_localize(None) if match else None


def compute_origin_shift(first_label: str | None, second_label: str | None) -> float:
    """Return the days from the origin in `first_label` to that in `second_label`.

    Return 0 unless both labels name an origin.
    """
    first_origin, second_origin = _parse_origin(first_label), _parse_origin(second_label)
    if first_origin is None or second_origin is None:
        return 0.0
    return float((second_origin - first_origin) / _DAY)


def has_date_grid(curves: Curves) -> bool:
    """Return True if the grid of `curves` counts days from a known origin."""
    return _parse_origin(curves.grid_label) is not None


def convert_grid_to_dates(curves: Curves) -> pd.DatetimeIndex | None:
    """Return the grid of `curves` as dates, or None if it has no known origin."""
    if (origin := _parse_origin(curves.grid_label)) is None:
        return None
    return origin + pd.to_timedelta(curves.grid, unit="D").round("us")


def align_date_origin(training: Curves, new: Curves, name: str) -> Curves:
    """Return `new` with its days counted from the origin of `training`, if they match by date.

    They match by date if `new` covers the training dates, or holds partially observed curves.
    Curves of another period, such as the next year, keep their own origin, with a warning that
    names the variable `name` if the two periods overlap.
    """
    training_origin, new_origin = _parse_origin(training.grid_label), _parse_origin(new.grid_label)
    if training_origin is None or new_origin is None or training_origin == new_origin:
        return new
    shift = (new_origin - training_origin) / _DAY
    days = new.grid + shift
    first, last = training.grid[[0, -1]]
    is_within = days[0] >= first and days[-1] <= last
    if training.observations is not None or (
        is_within and (new.observations or training.has_gaps.any())
    ):
        # Partially observed curves need not start on the same day as the others.
        observations = new.measurements
        return new.replace_observations(replace(observations, times=observations.times + shift))
    if days[0] <= first + 1e-9 and days[-1] >= last - 1e-9:
        return replace(new, grid=days)
    if days[0] < last and days[-1] > first:
        emit_warning(
            f"The new curves in {name!r} cover only some of the training curves' dates, so they "
            f"are matched by days since their start, {format_label(new_origin)} against "
            f"{format_label(training_origin)}. If that is meant, give both a numeric grid."
        )
    return new
