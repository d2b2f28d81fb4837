"""Export of curves as a wide table with one column for each grid point, and its inverse."""

import operator
import re
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from numbers import Number

import numpy as np
import pandas as pd
from skfda.representation import FData

from fdaknn._curves.curves import Curves
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.dates import convert_grid_to_dates
from fdaknn._frames.fdatagrid import has_curves, is_functional
from fdaknn._frames.table import convert_to_column, to_curves
from fdaknn.exceptions import InputError, InputTypeError

# Matches text that a spreadsheet would evaluate as a formula, after any leading apostrophes. Bare
# signs and signed numbers are excluded.
_SPREADSHEET_FORMULA_PATTERN = re.compile(r"'*(?![-+]+$|[-+][\d.]+$)\s*[-+=@]")
# A column counts as sorted if the mean sign of its differences exceeds this in size. A heuristic.
_MIN_MONOTONICITY = 0.8


def to_wide(frame: pd.DataFrame | pd.Series | FData) -> pd.DataFrame:
    """Convert curves to a frame with one column for each grid point, for `to_csv` or `to_excel`.

    pandas itself would write each curve as one cell of shortened text. Text that a spreadsheet
    would run as a formula, such as `=1+1`, gets a leading apostrophe, which `read_curves` removes.

    Parameters
    ----------
    frame : DataFrame, Series or FData
        The data to convert. Columns that do not hold curves are kept. Curves without a name are
        called `x`. Irregular curves get a column for every time at which any was observed. A column
        of numeric arrays holds curves on the grid 1, 2, ..., P. polars and PyArrow objects are
        converted to pandas.

    Returns
    -------
    DataFrame
        Columns such as `absorp_850`, which `read_curves` reads back. Named channels give
        `x_left_0.5`, and unnamed ones `x_a_0.5`, `x_b_0.5`. Dates give `x_2024-01-31`.

    See Also
    --------
    read_curves : Read such a table back as curves.
    fdata : Make curves from a matrix or a wide frame.

    Examples
    --------
    >>> import fdaknn as fk
    >>> list(fk.to_wide(fk.fdata([[1, 2], [3, 4]], argvals=[850, 852.5])))
    ['x_850', 'x_852.5']
    """
    if is_functional(frame := convert_to_pandas(frame)):
        frame = pd.Series(frame)
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("x" if frame.name is None else frame.name)
    if not isinstance(frame, pd.DataFrame):
        raise InputTypeError(f"to_wide takes a DataFrame or curves; got {type(frame).__name__}.")
    curve_names = [str(name) for name, column in frame.items() if has_curves(column)]
    prefix_counts = Counter(name.partition("_")[0] for name in curve_names)
    parts = []
    for name, column in frame.items():
        if not has_curves(column):
            parts.append(_escape_column(column))
            continue
        curves = to_curves(convert_to_column(column, str(name)), str(name))
        if curves.observations is not None:  # A column for every time, so nothing is interpolated.
            times = np.unique(curves.observations.times)
            curves = replace(curves, values=curves.observations.to_grid_values(times), grid=times)
        points = _format_grid_points(curves)
        is_unambiguous = prefix_counts[str(name).partition("_")[0]] == 1
        # Beside a sorted column, well_1, well_2, ... would be read as one curve in each column.
        is_unambiguous &= not (
            name != "x" and _has_consecutive_grid(curves) and _has_grid_like_column(frame)
        )
        stems = _build_column_stems(str(name), curves.channel_labels, is_unambiguous)
        for channel, stem in enumerate(stems):
            labels = [f"{stem}_{point}" for point in points]
            parts.append(pd.DataFrame(curves.values[:, :, channel], frame.index, labels))
    wide = pd.concat(parts, axis=1)
    return wide.set_axis(_escape_index(wide.index)).set_axis(_escape_index(wide.columns), axis=1)


def _has_consecutive_grid(curves: Curves) -> bool:
    """Return True if the grid of `curves` has steps of 1 and does not represent dates."""
    return bool((np.diff(curves.grid) == 1).all()) and convert_grid_to_dates(curves) is None


def _has_grid_like_column(frame: pd.DataFrame) -> bool:
    """Return True if the first column, or an index other than a RangeIndex, is mostly sorted."""
    candidates = [] if isinstance(frame.index, pd.RangeIndex) else [frame.index.get_level_values(0)]
    candidates += [] if has_curves(frame.iloc[:, 0]) else [frame.iloc[:, 0]]
    rankings = (
        pd.Series(candidate).rank().to_numpy()
        for candidate in candidates
        if candidate.dtype.kind in "fiuM"
    )
    return any(
        len(ranks) > 1 and abs(np.sign(np.diff(ranks)).mean()) > _MIN_MONOTONICITY
        for ranks in rankings
    )


def _format_grid_points(curves: Curves) -> list[str]:
    """Return each grid point as an ISO date or a number, with 12 digits if those are enough."""
    if (dates := convert_grid_to_dates(curves)) is not None and dates.is_unique:
        are_days = (dates == dates.normalize()).all()
        return [str(date.date()) if are_days else date.isoformat() for date in dates]
    short_labels = [f"{point:.12g}" for point in curves.grid]
    error = np.abs(np.array(short_labels, dtype=float) - curves.grid).max()
    is_close = error <= 1e-9 * np.diff(curves.grid).min(initial=np.inf)
    return short_labels if is_close else list(map(str, curves.grid.tolist()))


def _build_column_stems(
    name: str, channels: tuple[str | None, ...], is_unambiguous: bool
) -> list[str]:
    """Return, for each channel, the part of its column labels that precedes `_<point>`.

    Two underscores end `name` where a reader could otherwise split the label elsewhere: when
    `is_unambiguous` is false, or a channel's name contains an underscore.
    """
    if len(channels) == 1:
        return [name if is_unambiguous else f"{name}_"]
    channel_names = [
        channel or _get_default_channel_name(index) for index, channel in enumerate(channels)
    ]
    separator = "_" if is_unambiguous and "_" not in "".join(channel_names) else "__"
    return [name + separator + channel for channel in channel_names]


def _get_default_channel_name(index: int) -> str:
    """Return the name of the unnamed channel at `index`: a, b, ..., z, aa, bb, ..."""
    return chr(ord("a") + index % 26) * (1 + index // 26)


def merge_channels(curves_by_stem: dict[str, Curves]) -> dict[str, Curves]:
    """Return curves by variable name, merging the stems that `to_wide` wrote for their channels."""
    name_counts = Counter(stem.rpartition("_")[0] for stem in curves_by_stem)
    groups: dict[str, dict[str, Curves]] = {}
    for stem, curves in curves_by_stem.items():
        name, separator, channel = stem.rpartition("__" if "__" in stem else "_")
        if not name or (separator == "_" and channel and name_counts[name] == 1):
            name, channel = stem, ""
        groups.setdefault(name, {})[channel] = curves
    merged = {}
    for name, channels in groups.items():
        first, *others = channels.values()
        if any(not np.array_equal(other.grid, first.grid) for other in others):
            raise InputError(f"The channels of {name!r} differ in grid; name each with columns=.")
        labels = [
            None if key in ("", _get_default_channel_name(index)) else key
            for index, key in enumerate(channels)
        ]
        values = np.concatenate([curves.values for curves in channels.values()], axis=2)
        merged[name] = replace(first, values=values, channel_labels=tuple(labels))
    return merged


def _escape_index(index: pd.Index) -> pd.Index:
    """Return `index` with its labels and names escaped, in every level."""
    if isinstance(index, pd.MultiIndex):
        levels = [_escape_index(level) for level in index.levels]
        return index.set_levels(levels).set_names([level.name for level in levels])
    return _escape_column(index).rename(_escape_cell(index.name))


def _escape_column(column: pd.Series | pd.Index) -> pd.Series | pd.Index:
    """Return `column` with each cell escaped that a spreadsheet would evaluate as a formula."""
    has_formula = column.dtype.kind not in "biufcmM" and any(
        _escape_cell(cell) is not cell for cell in column.tolist()
    )
    return column.map(_escape_cell) if has_formula else column


def _escape_cell(cell: object) -> object:
    """Return `cell`, with a leading apostrophe if a spreadsheet would evaluate it as a formula.

    Writers use `str(cell)` for objects such as paths. Each part of a tuple may get its own cell.
    """
    if isinstance(cell, tuple):
        parts = tuple(map(_escape_cell, cell))
        return cell if all(map(operator.is_, parts, cell, strict=True)) else parts
    if isinstance(cell, Number | timedelta):
        return cell
    return f"'{cell}" if _SPREADSHEET_FORMULA_PATTERN.match(str(cell)) else cell


def unescape_cell(text: str) -> str:
    """Return `text` without the apostrophe that `_escape_cell` added, if there is one."""
    return text[1:] if text.startswith("'") and _SPREADSHEET_FORMULA_PATTERN.match(text) else text
