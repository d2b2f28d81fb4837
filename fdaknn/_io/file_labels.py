"""The grid in a file's labels, which may have lost a colon, a date's separators or a sign.

A frame's labels are not read in these ways, because stored fits parse theirs again when loaded.
"""

import re

import numpy as np
import pandas as pd

from fdaknn._frames.dates import convert_dates_to_grid
from fdaknn._frames.labels import LabelGrid, match_all, parse_label_grid, parse_unordered_grid
from fdaknn._io.cells import NumberFormat
from fdaknn._io.suggestions import LayoutError
from fdaknn._utils.formatting import format_items

# A time of day without a colon, as in 0030, 130 or R's X00.30. Groups: prefix, hour, minute.
_COMPACT_TIME_RE = re.compile(r"(\D*)(?:([01]?\d|2[0-4])[.h_]?)?([0-5]\d)")
# A date without separators, as in 20240131. Groups: prefix, date.
_COMPACT_DATE_RE = re.compile(r"(\D*)((?:19|20)\d\d[01]\d[0-3]\d)")
# The sign of an exponent in R's names, which have X1e.05 for both 1e-05 and 1e+05.
_EXPONENT_SIGN_RE = re.compile(r"(?<=\d[eE])\.(?=\d)")
# One part of a duration such as 1 h 15 min. Groups: the number and its unit.
_DURATION_PART_RE = re.compile(r"(\d+(?:\.\d+)?) ?(d|h|min|s)\b ?")
_HOURS_PER_UNIT = {"d": 24, "h": 1, "min": 1 / 60, "s": 1 / 3600}
# Fewer labels, or labels over fewer minutes, may be doses such as 20, 40, 100. The span is shorter
# if leading zeros show that they are times. Heuristics.
_MIN_TIME_COUNT = 5
_MIN_TIME_SPAN, _MIN_PADDED_TIME_SPAN = 12 * 60, 120


def unify_durations(labels: list[str]) -> list[str]:
    """Return `labels` with increasing durations in mixed units, like 30 min, 1 h, in hours."""
    parts = {
        index: _DURATION_PART_RE.findall(label)
        for index, label in enumerate(labels)
        if label[-1:].isalpha() and not _DURATION_PART_RE.sub("", label)
    }
    hours = {
        index: sum(float(number) * _HOURS_PER_UNIT[unit] for number, unit in label_parts)
        for index, label_parts in parts.items()
    }
    units = {unit for label_parts in parts.values() for _, unit in label_parts}
    if len(units) < 2 or len(hours) < _MIN_TIME_COUNT or min(np.diff([*hours.values()])) <= 0:
        return labels
    return [f"{hours[i]:.12f} h" if i in hours else label for i, label in enumerate(labels)]


def parse_file_grid(labels: list[str], number_format: NumberFormat) -> LabelGrid | None:
    """Return the grid in `labels`, whose numbers are written like the table's."""
    separator = r"[\s,]" if number_format.decimal == "." else r"\s"
    grouped_re = re.compile(rf"^([1-9]\d{{0,2}}){separator}(?=\d{{3}}(?!\d))")
    if all(grouped_re.match(label) for label in labels if "," in label):  # Unlike 0,125.
        labels = [grouped_re.sub(r"\1", label) for label in labels]
    if any(map(_EXPONENT_SIGN_RE.search, labels)):
        return _parse_unsigned_exponents(labels)
    return (
        _parse_compact_times(labels)
        or _parse_compact_dates(labels)
        or _parse_elapsed_times(labels)
        or parse_label_grid(labels, number_format.thousands)
    )


def _parse_compact_times(labels: list[str]) -> LabelGrid | None:
    """Return hours if `labels` are evenly spaced as times, like 0030, 0100, but not as numbers."""
    matches = match_all(_COMPACT_TIME_RE, [label.zfill(2) for label in labels])
    if len(matches) < _MIN_TIME_COUNT:
        return None
    clock = np.array([(match[2] or 0, match[3]) for match in matches], dtype=int)
    minutes, numbers = clock @ [60, 1], clock @ [100, 1]
    steps = np.diff(minutes) % (24 * 60)
    is_padded = any(re.match(r"\D*0\d", label) for label in labels)
    min_span = _MIN_PADDED_TIME_SPAN if is_padded else _MIN_TIME_SPAN
    if np.ptp(steps) or not np.ptp(np.diff(numbers)) or steps.sum() < min_span:
        return None
    # A step of over half a day is a step back.
    step = steps[0] if steps[0] <= 12 * 60 else steps[0] - 24 * 60
    return LabelGrid((minutes[0] + step * np.arange(len(labels))) / 60, "hours")


def _parse_elapsed_times(labels: list[str]) -> LabelGrid | None:
    """Return hours if `labels` gain a field after the first hour, like 55:00, 1:00:00."""
    first_long_label = next((label for label in labels if label.count(":") == 2), "")
    if not (re.match("0?1:", first_long_label) and labels[0].count(":") == 1):
        return None
    return parse_label_grid(
        f"0:{label:0>5}" if label.count(":") == 1 else label for label in labels
    )


def _parse_compact_dates(labels: list[str]) -> LabelGrid | None:
    """Return days since the earliest date if all `labels` are dates like 20240131."""
    if not (matches := match_all(_COMPACT_DATE_RE, labels)):
        return None
    dates = pd.to_datetime([match[2] for match in matches], format="%Y%m%d", errors="coerce")
    return None if dates.hasnans else LabelGrid(*convert_dates_to_grid(dates))


def _parse_unsigned_exponents(labels: list[str]) -> LabelGrid | None:
    """Return the grid with those signs of the exponents that make it monotonic.

    An increasing grid is preferred, then all signs negative, then all positive. Raise LayoutError
    if no signs fit.
    """
    small, large = (
        parse_unordered_grid([_EXPONENT_SIGN_RE.sub(sign, label) for label in labels])
        for sign in "-+"
    )
    if not (small and large):
        return None
    # Small numbers precede large ones in an increasing grid, and follow them in a decreasing one.
    for order in (1, -1):
        low, high = small.points[::order], large.points[::order]
        for split in [len(labels), 0, *np.flatnonzero(low != high)]:
            points = np.r_[low[:split], high[split:]]
            if (np.diff(points) > 0).all():
                return LabelGrid(points[::order])
    unsigned_labels = [label for label in labels if _EXPONENT_SIGN_RE.search(label)]
    raise LayoutError(
        f"The exponents in {format_items(unsigned_labels)} may have either sign, and the labels' "
        "order does not show which. Give the grid with argvals=."
    )
