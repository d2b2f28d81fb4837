"""Validation of exogenous variables, and their alignment with the times of a series."""

from decimal import Decimal

import numpy as np
import pandas as pd

from fdaknn._forecasting.local_time import to_wall_times
from fdaknn._forecasting.series import sort_times
from fdaknn._frames.arrow import convert_to_time_indexed
from fdaknn._frames.fdatagrid import is_default_index, to_float_array
from fdaknn._utils.formatting import format_items, format_label, format_suggestion
from fdaknn.exceptions import InputError, InputTypeError

# A text column with more distinct numeric values than this is treated as numeric data with an
# invalid cell, not as categorical. A heuristic.
_MAX_NUMERIC_LEVELS = 30

# A level of a factor. The numbers 1 and 1.0 are one level, and the text "1" is another.
type Level = str | int | float


def align_exog(
    exog: object, times: pd.Index, reference: pd.DataFrame | None = None, text_levels: bool = False
) -> pd.DataFrame:
    """Return `exog` as a frame of float and factor columns, with one row for each of `times`.

    The frame has a RangeIndex, and NaN at the times that `exog` lacks. Data without an index
    starts at the first time. `reference`, the training frame, fixes the columns and their types.
    If `text_levels`, all levels are converted to text.
    """
    frame, has_index = _convert_exog_to_frame(exog, reference)
    if reference is not None:
        for name in reference.columns.difference(frame.columns):
            hint = format_suggestion(name, frame.columns)
            raise InputError(f"exog has no column {name!r}, which the model was fitted on.{hint}")
        frame = frame[reference.columns]
    columns = {
        name: _convert_exog_to_labels(column, text_levels)
        if _is_categorical_exog(column, reference)
        else _convert_exog_to_floats(column)
        for name, column in frame.items()
    }
    rows = _find_exog_rows(frame.index, times) if has_index else np.arange(len(times))
    return pd.DataFrame(columns).reindex(rows).reset_index(drop=True)


def _convert_exog_to_frame(
    exog: object, reference: pd.DataFrame | None
) -> tuple[pd.DataFrame, bool]:
    """Return `exog` as a frame with string column names, and whether `exog` had its own index.

    Unnamed columns take the names of `reference` if it has as many, else `exog0`, `exog1`, ...
    """
    parts = list(exog.values()) if isinstance(exog, dict) else [exog]
    converted = [convert_to_time_indexed(part) for part in parts]
    has_index = any(
        isinstance(part, pd.DataFrame | pd.Series)
        and (part is original or not is_default_index(part.index))
        for part, original in zip(converted, parts, strict=True)
    )
    if isinstance(exog, dict):  # polars and PyArrow columns match by position.
        exog = {
            name: part if part is original else part.to_numpy()
            for name, part, original in zip(exog, converted, parts, strict=True)
        }
    try:
        frame = pd.DataFrame(exog if isinstance(exog, dict) else converted[0])
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"exog must be a frame with a row for each time ({error}).") from None
    if isinstance(frame.columns, pd.RangeIndex):
        if reference is not None and reference.shape[1] == frame.shape[1]:
            names = reference.columns
        else:
            names = frame.add_prefix("exog").columns
        frame = frame.set_axis(names, axis=1)
    frame = frame.set_axis(list(map(format_label, frame.columns)), axis=1)
    if frame.empty or frame.columns.has_duplicates:
        raise InputError(
            f"exog needs rows, and columns with different names; it has {len(frame):,} rows of "
            f"{format_items(frame.columns) or 'no columns'}."
        )
    return frame, has_index


def _is_categorical_exog(column: pd.Series, reference: pd.DataFrame | None) -> bool:
    """Return True if `column` is categorical: as in `reference`, or else judged by its values."""
    if reference is not None:
        return bool(reference[column.name].dtype.kind != "f")
    inferred_type = pd.api.types.infer_dtype(column)
    if inferred_type not in ("string", "mixed", "mixed-integer", "empty"):
        return bool(inferred_type == "categorical")
    numeric_level_count = pd.to_numeric(column.drop_duplicates(), errors="coerce").count()
    return bool(numeric_level_count <= _MAX_NUMERIC_LEVELS)


def _convert_exog_to_labels(column: pd.Series, as_text: bool) -> pd.Series:
    """Return `column` as levels. A missing cell is the level "", as on a day with no holiday."""
    codes, values = pd.factorize(column)
    levels = [*(str(value) if as_text else _normalize_level(value) for value in values), ""]
    return pd.Series(np.array(levels, dtype=object)[codes], dtype=object)


def _normalize_level(value: object) -> Level:
    """Return a number or boolean as an int or float, which match by value; else return its text."""
    if not isinstance(value, int | float | Decimal | np.integer | np.floating | np.bool_):
        return str(value)
    # The text of a float32 has no digits beyond its precision.
    return int(value) if float(value).is_integer() else float(str(value))


def _convert_exog_to_floats(column: pd.Series) -> pd.Series:
    """Return a float copy of `column`, or raise InputError if a value is infinite."""
    values = to_float_array(column, f"exog, column {column.name}")
    if (infinite_times := column.index[np.isinf(values)]).size:
        raise InputError(
            f"{column.name!r} is infinite at {format_items(infinite_times)}. Make those values NaN."
        )
    return pd.Series(values.copy())


def _describe_index_type(times: pd.Index) -> str:
    """Return the type of `times` in words. Indexes can be aligned only if these are equal."""
    if isinstance(times, pd.DatetimeIndex):
        return f"dates with{'' if times.tz else 'out'} a time zone"
    if isinstance(times, pd.PeriodIndex):
        return f"periods of {times.freqstr}"
    return "durations" if times.dtype.kind == "m" else "numbers"


def _find_exog_rows(index: pd.Index, times: pd.Index) -> pd.Index:
    """Return the position in `index` of each of `times`, or -1 where it is absent."""
    exog_times, rows = sort_times(index, "exog")
    exog_type, series_type = _describe_index_type(exog_times), _describe_index_type(times)
    if exog_type != series_type:
        raise InputError(
            f"exog is indexed by {exog_type}, and the series by {series_type}. "
            "Give both the same kind of index, with set_index or tz_localize."
        )
    if times.dtype.kind == "f" and len(times) > 1:  # Such as decimal years, which are rounded.
        indices = exog_times.get_indexer(times, "nearest", tolerance=(times[1] - times[0]) / 10)
    else:
        indices = exog_times.get_indexer(times)
    if getattr(times, "tz", None) and (indices < 0).any():
        # Daily data may resolve a nonexistent or ambiguous time differently from `times`.
        exog_wall_times = to_wall_times(exog_times.tz_convert(times.tz))
        if exog_wall_times.is_unique:
            indices = np.where(
                indices < 0, exog_wall_times.get_indexer(to_wall_times(times)), indices
            )
    return pd.Index(np.where(indices < 0, -1, rows[indices]))
