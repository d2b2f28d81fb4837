"""Parsing of a grid from column labels: numbers, dates and times, in their common spellings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd

from fdaknn._frames.dates import convert_dates_to_grid
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.validation import is_number
from fdaknn.exceptions import InputError

# The names in each calendar cycle, in order.
_CALENDAR_CYCLES = (
    "january february march april may june july august september october november december",
    "monday tuesday wednesday thursday friday saturday sunday",
)
# Maps a full or abbreviated name to its 1-based position in its cycle and the cycle's length.
_CYCLE_POSITIONS = {
    name[:length]: (position, len(cycle.split()))
    for cycle in _CALENDAR_CYCLES
    for position, name in enumerate(cycle.split(), 1)
    for length in (3, None)
} | {"sept": (9, 12)}
# A month or weekday name, or a trailing "am" or "pm".
_CALENDAR_WORD = re.compile(rf"(?<![a-z])({'|'.join(_CYCLE_POSITIONS)})(?![a-z])|(?<=\d )[ap]m$")
# A number with an optional sign, point or comma separators, and exponent.
_NUMBER = re.compile(r"([-+]?\.?\d+(?:[.,]\d+)*(?:[eE][-+.]?\d+)?)")
# A number in the notation that `float` parses.
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")
# A number that may have a thousands separator. Groups: thousands, separator, last three digits.
_GROUPED_NUMBER = re.compile(r"(?<![\d.,])([1-9]\d{0,2})([.,\s])(\d{3})(?!\d)")
# A number (#) with at most R's prefix X and a spectral unit. Such labels may come in any order.
_BARE_NUMBER = re.compile(r"X?#[ ._(]*([nuμ]m|cm[-.]1|1/cm|ppm|[kM]?Hz|k?eV)?\)?")
# A label `<name>_<point>`. The group is the name with its underscore.
_NAMED_POINT = re.compile(r"([\d_.]*[^\d_.].*_)-?\d[-+\d.:eT]*")
# A time of day. Groups: prefix, hour, minute, second, and the first letter of AM or PM.
_TIME_OF_DAY = re.compile(r"(\D*)(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?(?: ?([AaPp])[Mm])?")
# A date that starts with the year. Groups: prefix, date, separator.
_YEAR_FIRST_DATE = re.compile(r"(\D*|.*_)(\d{4}(?:-\d\d|([-/.])\d\d\3\d\d(?:[ T]\d\d:.*)?))")
# A date that ends with the year, with either the day or the month first.
_YEAR_LAST_DATE = re.compile(r"\d\d?([-/.])\d\d?\1\d{4}")


class LabelGrid(NamedTuple):
    """The grid point of each label, in the labels' order, and the `unit` of dates or times."""

    points: FloatArray
    unit: str | None = None


def parse_label_grid(labels: Iterable[object], thousands: str | None = None) -> LabelGrid | None:
    """Return the grid that `labels` encode, or None if the default grid 1, 2, ..., P applies.

    Columns may always be sorted by the result. Only bare numbers and full dates may come in any
    order. Other labels give a grid only if it increases in their order, so `Nov`, `Dec`, `Jan`
    are 11, 12, 13. `thousands` is the thousands separator, if it is known.
    """
    return _parse_grid(list(labels), thousands, is_ordered=True)


def parse_unordered_grid(labels: Iterable[object]) -> LabelGrid | None:
    """Return the grid in `labels` whose order is arbitrary; None if a label is ambiguous."""
    return _parse_grid(list(labels), None, is_ordered=False)


def parse_curve_grid(labels: Iterable[object], name: str) -> LabelGrid | None:
    """Return `parse_label_grid(labels)` for columns that must all be points of one curve.

    Raise InputError, naming the variable `name`, if they give no grid and some do not match the
    others, or if `check_label_order` rejects them.
    """
    labels = list(labels)
    if (grid := parse_label_grid(labels)) is not None:
        return grid
    if mismatched := find_mismatched_labels(labels):
        raise InputError(
            f"Most columns of {name!r} are labelled as points of a curve, but not "
            f"{format_items(mismatched)}. Leave those out, as with frame.drop(columns=...), or "
            "give the grid with fdata(frame, argvals) if they are points too."
        )
    check_label_order([str(label) for label in labels], name)
    return None


def check_label_order(texts: list[str], name: str) -> None:
    """Raise InputError if numbered labels are out of order, and repeated or sorted as text."""
    if (grid := parse_unordered_grid(texts)) is None or is_strictly_monotonic(grid.points):
        return
    if len(set(texts)) < len(texts) or texts == sorted(texts):
        raise InputError(
            f"The labels of {name!r} ({format_items(texts)}) come more than once, or in "
            "alphabetical order. Put one curve's columns in order, or pass their grid as argvals=."
        )


def find_mismatched_labels(labels: Iterable[object]) -> list[object]:
    """Return the `labels` that lack the most common point pattern.

    The list is empty unless at least half of the labels, and at least three, have that pattern.
    """
    labels = list(labels)
    patterns = [extract_label_pattern(label) for label in labels]
    common_pattern, count = next(iter(Counter(filter(None, patterns)).most_common(1)), (None, 0))
    if count < max(3, len(labels) / 2):
        return []
    return [
        label for label, pattern in zip(labels, patterns, strict=True) if pattern != common_pattern
    ]


@lru_cache(2**14, typed=True)  # The readers parse each header several times.
def extract_label_pattern(label: object) -> str | None:
    """Return `label` with `#` for its grid point, as in `x_#`; None if it has none, like `fat`."""
    text = _normalize_label(label)
    if match := _NAMED_POINT.fullmatch(text):  # The 1 in x1_850 is in the name.
        return match[1] + "#"
    text = _CALENDAR_WORD.sub("0", _GROUPED_NUMBER.sub(r"\1\3", text).lower())
    pattern, number_count = _NUMBER.subn("#", text)
    return re.sub(r"#([-:/ t]?#)+", "##", pattern) if number_count else None


def is_strictly_monotonic(values: FloatArray) -> bool:
    """Return True if `values` are strictly increasing or strictly decreasing."""
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def _normalize_label(label: object) -> str:
    """Return `label` as stripped NFKC text with ASCII minus signs."""
    text = str(getattr(label, "start_time", label))  # A period is represented by its start.
    return unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")


def _parse_grid(labels: list[object], thousands: str | None, is_ordered: bool) -> LabelGrid | None:
    """Parse `labels` as numbers, durations, dates, cyclic times or numbered text, in that order.

    `is_ordered` says whether the order of `labels` may be used to resolve ambiguities.
    """
    if all(map(is_number, labels)):
        return LabelGrid(np.array(labels, dtype=float))
    if pd.api.types.infer_dtype(labels).startswith("timedelta"):
        return LabelGrid(np.asarray(pd.to_timedelta(labels) / pd.Timedelta(hours=1)), "hours")
    texts = [_normalize_label(label) for label in labels]
    if dates := _parse_date_labels(texts):  # No grid if the order of day and month is ambiguous.
        return LabelGrid(*convert_dates_to_grid(dates[0])) if len(dates) == 1 else None
    if cycle := _parse_cyclic_labels(texts):
        points, period, unit = cycle
        # Unwrap: a step back of over half a period is a step past midnight or the new year.
        points += is_ordered * period * np.cumsum(np.diff(points, prepend=points[0]) < -period / 2)
        return None if is_ordered and (np.diff(points) <= 0).any() else LabelGrid(points, unit)
    grid = _parse_numbered_labels(texts, is_ordered)
    # 1,002 and 1.002 are decimals, unless only thousands make the grid monotonic, as after 998.
    separators = {match[1] for match in _GROUPED_NUMBER.findall("|".join(texts))}
    if separators and (
        thousands in separators or not (grid and is_strictly_monotonic(grid.points))
    ):
        ungrouped_texts = [_GROUPED_NUMBER.sub(r"\1\3", text) for text in texts]
        ungrouped_grid = _parse_numbered_labels(ungrouped_texts, is_ordered)
        if ungrouped_grid and is_strictly_monotonic(ungrouped_grid.points):
            return ungrouped_grid
    return grid


def _parse_date_labels(texts: list[str]) -> list[pd.DatetimeIndex]:
    """Return one DatetimeIndex for each date format that parses all of `texts`."""
    timestamps, formats = [], []
    if all(map(_YEAR_LAST_DATE.fullmatch, texts)):
        timestamps = [re.sub(r"\D", " ", text) for text in texts]
        formats = ["%d %m %Y", "%m %d %Y"]
    elif matches := match_all(_YEAR_FIRST_DATE, texts):
        timestamps = [match[2].replace(match[3] or "-", "-", 2) for match in matches]
        formats = ["ISO8601"]
    has_time_zone = any(re.search(r":.*[-+Z]", timestamp) for timestamp in timestamps)
    candidates = (
        pd.to_datetime(timestamps, format=date_format, errors="coerce", utc=has_time_zone)
        for date_format in formats
    )
    return [dates for dates in candidates if not dates.hasnans]


def match_all(pattern: re.Pattern[str], texts: list[str]) -> list[re.Match[str]]:
    """Return the match of `pattern` for each text; [] unless all match with the same group 1."""
    if not (texts and pattern.fullmatch(texts[0])):  # Fast path.
        return []
    matches = [match for text in texts if (match := pattern.fullmatch(text))]
    prefixes = {match[1] for match in matches}
    return matches if len(matches) == len(texts) and len(prefixes) == 1 else []


def _parse_cyclic_labels(texts: list[str]) -> tuple[FloatArray, int, str | None] | None:
    """Parse `texts` as times of day, months or weekdays; return None if they are not.

    Return the position of each in its cycle, the length of the cycle, and the unit.
    """
    if matches := match_all(_TIME_OF_DAY, texts):
        hours = [
            (int(hour) % 12 + 12 * (meridiem in "pP") if meridiem else int(hour))
            + (60 * int(minute) + float(second or 0)) / 3600
            for _, hour, minute, second, meridiem in (match.groups() for match in matches)
        ]
        return np.array(hours), 24, "hours"
    if not all(text.lower() in _CYCLE_POSITIONS for text in texts):
        return None
    points, periods = np.array([_CYCLE_POSITIONS[text.lower()] for text in texts], dtype=float).T
    return points, int(periods[0]), None


def _parse_numbered_labels(texts: list[str], is_ordered: bool) -> LabelGrid | None:
    """Return the grid in `texts` that differ in exactly one number, or None."""
    if all(map(_PLAIN_NUMBER.fullmatch, texts)):  # Fast path.
        return LabelGrid(np.array(texts, dtype=float))
    pieces = [_NUMBER.split(text) for text in texts]  # Numbers are at the odd positions.
    varying = [
        index for index, variants in enumerate(zip_longest(*pieces)) if len(set(variants)) > 1
    ] or [1]
    if len(varying) > 1 or (index := varying[0]) % 2 == 0 or len(pieces[0]) == 1:
        return None
    prefix, suffix = "".join(pieces[0][:index]), "".join(pieces[0][index + 1 :])
    # R's make.names writes -0.5 as X.0.5, and 1e-04 as X1e.04.
    numbers = [piece[index].replace(",", ".").replace("e.", "e-") for piece in pieces]
    if follows_letter := prefix[-1:].isalpha():
        numbers = [re.sub(r"^\.", "-", number) for number in numbers]
    if any(number.count(".") > 1 for number in numbers):
        return None
    points = np.array(numbers, dtype=float)
    if follows_letter and np.signbit(points).all() and not texts[0].lower().startswith("t-"):
        # Read the "." of x.10 or "-" of day-3 as a separator or a sign, so that the grid increases.
        is_unambiguous = is_ordered and is_strictly_monotonic(points)
        return LabelGrid(points if points[0] < points[-1] else -points) if is_unambiguous else None
    allows_any_order = not is_ordered or _BARE_NUMBER.fullmatch(f"{prefix}#{suffix}")
    return LabelGrid(points) if allows_any_order or (np.diff(points) > 0).all() else None
