"""Text for labels, numbers and lists in messages and summaries."""

import datetime
import difflib
import numbers
from collections.abc import Iterable
from typing import SupportsInt


def format_label(row_label: object) -> str:
    """Return a row or class label as text, omitting the time of a datetime at midnight."""
    if isinstance(row_label, tuple):
        return f"({', '.join(map(format_label, row_label))})"
    if isinstance(row_label, datetime.datetime):
        return str(row_label).removesuffix(" 00:00:00")
    return str(row_label)


def format_value(value: object) -> str:
    """Return `value` as one line of text, with NaN as "NA".

    Floats keep four significant digits, except that those with a magnitude from 1e4 to 1e9 are
    rounded to an integer.
    """
    if isinstance(value, numbers.Integral) or not isinstance(value, numbers.Real):
        return " ".join(format_label(value).splitlines())
    number = float(value)
    if number != number:
        return "NA"
    return f"{number:.0f}" if 1e4 <= abs(number) < 1e9 else f"{number:.4g}"


def format_items(items: Iterable[object], max_count: int = 5) -> str:
    """Join the first `max_count` items with commas, quoting strings, and count the remainder."""
    all_items = list(items)
    text = ", ".join(
        repr(str(item)) if isinstance(item, str) else format_label(item)
        for item in all_items[:max_count]
    )
    return text if len(all_items) <= max_count else f"{text} and {len(all_items) - max_count} more"


def format_count(count: SupportsInt, noun: str) -> str:
    """Return `count` followed by `noun`, pluralised if necessary: "1 row", "2 rows"."""
    return f"{int(count):,} {noun}" + ("" if count == 1 else "s")


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the closest of `valid_names` to `name`, or "" if none."""
    matches = difflib.get_close_matches(name, list(valid_names), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""
