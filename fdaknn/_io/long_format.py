"""Conversion of a long-format (tidy) table, with one row per measurement, to curves."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fdaknn._curves.curves import Curves
from fdaknn._curves.observations import IrregularObservations
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.dates import convert_dates_to_grid
from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._frames.labels import LabelGrid, parse_label_grid, parse_unordered_grid
from fdaknn._io.frames import add_curve_columns
from fdaknn._io.limits import check_value_count
from fdaknn._utils.arrays import EPS, FloatArray, IntArray
from fdaknn._utils.formatting import format_count, format_items, format_suggestion
from fdaknn._utils.validation import check_choice
from fdaknn.exceptions import InputError, InputTypeError, emit_warning

# Times this close, relative to the largest absolute time, are merged: a few rounding errors.
_TIME_RTOL = 4 * EPS
# Warn if the range common to all curves is below this fraction of the full range. Heuristic.
_MIN_COMMON_RANGE_FRACTION = 0.8


def from_long(
    frame: pd.DataFrame,
    id: Hashable | list[Hashable],
    t: Hashable,
    value: Hashable | list[Hashable],
    *,
    name: str = "x",
    repeats: Literal["fail", "mean", "median", "first", "last"] = "fail",
    gaps: Literal["keep", "interpolate", "fail"] = "keep",
    argvals: ArrayLike | Sequence[Hashable] | None = None,
) -> pd.DataFrame:
    """Convert a long-format (tidy) table, which has one row per measurement, to curves.

    Curves that share their times are stored on that grid, and irregular curves keep their own
    times. No value is aggregated or interpolated unless `repeats`, `gaps` or `argvals` requests
    it, and none is extrapolated beyond a curve's first and last measurement. Curves on a grid are
    limited to 250 million values.

    Parameters
    ----------
    frame : DataFrame
        The measurements, in any order. `id`, `t` and `value` may also name levels of its index.
        A polars or PyArrow frame is converted to pandas.
    id : label or list of labels
        The columns that identify a curve.
    t : label
        The column with the grid. Dates become days since the earliest; durations and times of
        day become hours. An ordered categorical keeps the order of its levels.
    value : label or list of labels
        The column with the measurements, or one column for each channel.
    name : str, default="x"
        The name of the column of curves in the result.
    repeats : {"fail", "mean", "median", "first", "last"}, default="fail"
        How to aggregate several measurements of one curve at one time. "fail" raises an error.
    gaps : {"keep", "interpolate", "fail"}, default="keep"
        How to handle a curve that lacks a time that others have: keep the gap for a fit to
        complete, interpolate linearly, or raise an error. For irregular curves, "interpolate"
        uses an evenly spaced grid over the range that all of them cover.
    argvals : array-like or None, default=None
        A grid to interpolate every curve to, as numbers or in the same form as `t`.

    Returns
    -------
    DataFrame
        One row per curve, in order of first appearance: the `id` columns, the other columns that
        are constant within each curve, and the curves. The curves are an `FDataGrid` if they are
        interpolated or fill at least half of the pooled times, and otherwise an `FDataIrregular`.

    See Also
    --------
    read_curves : Read a file with one curve per row or column.

    Examples
    --------
    >>> import pandas as pd
    >>> import fdaknn as fk
    >>> visits = pd.DataFrame({
    ...     "child": ["a", "a", "a", "b", "b"], "sex": ["f", "f", "f", "m", "m"],
    ...     "age": [1, 2, 3, 1, 3], "height": [74, 86, 95, 76, 96],
    ... })
    >>> children = fk.from_long(visits, id="child", t="age", value="height", gaps="interpolate")
    >>> children["sex"].tolist(), children["x"].array.data_matrix[1, :, 0]
    (['f', 'm'], array([76., 86., 96.]))
    """
    check_choice("repeats", repeats, ("fail", "mean", "median", "first", "last"))
    check_choice("gaps", gaps, ("keep", "interpolate", "fail"))
    id_columns = id if isinstance(id, list) else [id]
    channels = value if isinstance(value, list) else [value]
    frame = _check_long_table(convert_to_pandas(frame), id_columns, t, channels)
    groups = frame.groupby(id_columns, sort=False, observed=True)
    curve_indices = groups.ngroup().to_numpy()
    # Curves are numbered by first appearance, so the running maximum increases at each first row.
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(curve_indices), prepend=-1))
    id_table = frame[id_columns].iloc[first_rows].reset_index(drop=True)
    time_indices, times, grid, unit = _parse_time_column(frame[t], curve_indices, argvals)
    measurements = np.column_stack(
        [to_float_array(frame[column], str(column)) for column in channels]
    )

    # Index of each measurement in the flattened (n_curves, n_times) matrix.
    flat_indices = curve_indices * len(times) + time_indices
    order = np.argsort(flat_indices, kind="stable")
    flat_indices, measurements = flat_indices[order], measurements[order]
    if (duplicate_rows := order[1:][np.diff(flat_indices) == 0]).size:
        if repeats == "fail":
            raise InputError(
                f"Curve {_format_curve_ids(id_table, curve_indices[duplicate_rows[:1]])} "
                "is measured more than once at "
                f"{t} = {frame[t].iloc[duplicate_rows[0]]} "
                f"({format_count(len(duplicate_rows), 'repeat')} in all). Pass repeats='mean', "
                "'median', 'first' or 'last', or add a column to id that distinguishes the repeats."
            )
        aggregated = pd.DataFrame(measurements).groupby(flat_indices).agg(repeats)
        flat_indices, measurements = aggregated.index.to_numpy(), aggregated.to_numpy()
    observations = IrregularObservations.from_unsorted(
        len(id_table), flat_indices // len(times), times[flat_indices % len(times)], measurements
    )
    grid_label = str(t) if unit is None else f"{t} ({unit})"
    curves = Curves(np.empty(0), times, grid_label, tuple(map(str, channels)))

    interpolate = gaps == "interpolate" or grid is not None
    is_irregular = 2 * len(flat_indices) < len(id_table) * len(times)
    if is_irregular and not interpolate:
        if gaps == "fail":
            raise InputError(
                f"The curves are measured at irregular times, {len(times):,} in all. Leave "
                "gaps='fail' out to keep them as they are."
            )
        curves = replace(curves, observations=observations)
    else:
        if grid is None:
            grid = _build_common_grid(observations) if is_irregular else times
        value_count = len(id_table) * len(grid) * len(channels)
        check_value_count(value_count, "The curves", "Pass a coarser grid as argvals=.")
        values = (
            observations.interpolate_linearly(grid)
            if interpolate
            else observations.to_grid_values(grid)
        )
        curves = replace(curves, values=values, grid=grid)
        _report_gaps(curves, id_table, raise_error=gaps == "fail")
    covariates = _extract_constant_columns(
        frame.drop(columns=[*id_columns, t, *channels]), curve_indices
    )
    return add_curve_columns(pd.concat([id_table, covariates], axis=1), {name: curves})


def _check_long_table(
    frame: Any, id_columns: list[Any], t: Any, channels: list[Any]
) -> pd.DataFrame:
    """Validate the long table and return it, with any required index levels moved to columns.

    Raise InputError if it is empty, a column is absent or duplicated, or an id or time is missing.
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputTypeError(f"frame must be a DataFrame; got {type(frame).__name__}.")
    required_columns = [*id_columns, t, *channels]
    if not (id_columns and channels) or len(set(required_columns)) < len(required_columns):
        raise InputError(
            f"id, t and value must name distinct columns, at least one each; got "
            f"id={id_columns!r}, t={t!r}, value={channels!r}."
        )
    if levels := [
        level
        for level in frame.index.names
        if level in required_columns and level not in frame.columns
    ]:
        frame = frame.reset_index(levels)
    if frame.columns.has_duplicates:
        duplicates = frame.columns[frame.columns.duplicated()]
        raise InputError(
            f"The table has several columns named {format_items(duplicates)}; rename them."
        )
    for column in required_columns:
        if column not in frame.columns:
            hint = format_suggestion(str(column), map(str, frame.columns))
            raise InputError(f"The table has no column {column!r}.{hint}")
    if frame.empty:
        raise InputError("The table has no rows.")
    for column in (*id_columns, t):
        if (is_missing := frame[column].isna().to_numpy()).any():
            raise InputError(
                f"{column!r} is missing in rows {format_items(frame.index[is_missing])}; "
                f"fill them in, or drop them with frame.dropna(subset=[{column!r}])."
            )
    return frame


def _encode_times(
    column: pd.Series, curve_indices: IntArray, requested_times: list[Any]
) -> tuple[IntArray, LabelGrid | None]:
    """Return (each row's index into the distinct times, those times as a numeric grid).

    The non-numeric `requested_times` are converted on the same scale and appended to that grid.
    The grid is None if the times cannot be converted to numbers.
    """
    is_ordered_categorical = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
    codes, unique_times = pd.factorize(column, sort=is_ordered_categorical)
    if unique_times.dtype.kind in "fiu" and not requested_times:
        return codes, LabelGrid(unique_times.to_numpy(dtype=float))
    if isinstance(unique_times, pd.DatetimeIndex) and not requested_times:
        return codes, LabelGrid(*convert_dates_to_grid(unique_times))
    # Cyclic labels (Nov, Dec, Jan) are unwrapped if the levels or each curve's rows are in order.
    in_order = (
        is_ordered_categorical or not (pd.Series(codes).groupby(curve_indices).diff() < 0).any()
    )
    ordered_grid = parse_label_grid(unique_times) if in_order else None
    order_free_grid = parse_unordered_grid(unique_times)
    if is_ordered_categorical and ordered_grid is None:
        ordered_grid = LabelGrid(np.unique(column.cat.codes) + 1.0)
    if not requested_times:
        return codes, ordered_grid or order_free_grid
    if ordered_grid and not (
        order_free_grid and np.array_equal(order_free_grid.points, ordered_grid.points)
    ):
        span = f"{ordered_grid.points[0]:g} to {ordered_grid.points[-1]:g}"
        raise InputError(f"{column.name!r} runs from {span}; give argvals as numbers like those.")
    # Convert both in one call, so that dates share an origin.
    return codes, parse_unordered_grid([*unique_times, *requested_times])


def _parse_time_column(
    column: pd.Series, curve_indices: IntArray, argvals: Any
) -> tuple[IntArray, FloatArray, FloatArray | None, str | None]:
    """Convert the time `column` and `argvals` to numbers on a common scale.

    Return (each row's index into the times, the sorted distinct times, the sorted `argvals` or
    None, the unit or None).
    """
    requested = pd.Index([] if argvals is None else convert_to_pandas(argvals))
    argvals_are_labels = len(requested) > 0 and requested.dtype.kind not in "fiu"
    codes, time_grid = _encode_times(
        column, curve_indices, list(requested) if argvals_are_labels else []
    )
    if time_grid is None or not np.isfinite(time_grid.points).all():
        raise InputError(
            f"{column.name!r}{' and argvals' * argvals_are_labels} "
            "must hold finite numbers, dates or times; "
            f"got {format_items(column.unique(), 3)}. Convert other text first, as with "
            "pd.to_datetime(column, format='%d/%m/%Y') or pd.Categorical(column, levels, "
            "ordered=True)."
        )
    numeric_times, grid = np.split(time_grid.points, [codes.max() + 1])
    times, sorted_indices = np.unique(numeric_times, return_inverse=True)
    # Times that differ only by rounding, as 0.3 and 0.1 * 3 do, are one point.
    tolerance = _TIME_RTOL * np.abs(times).max()
    is_distinct = np.append(True, np.diff(times) > tolerance)
    time_indices, times = (np.cumsum(is_distinct) - 1)[sorted_indices][codes], times[is_distinct]
    if argvals is None:
        return time_indices, times, None, time_grid.unit
    grid = np.unique(grid if argvals_are_labels else to_float_array(requested, "argvals"))
    if not (grid.size and np.isfinite(grid).all()):
        raise InputError("argvals must hold at least one point, and none missing or infinite.")
    return time_indices, times, grid, time_grid.unit


def _build_common_grid(observations: IrregularObservations) -> FloatArray:
    """Return an evenly spaced grid over the range that all curves cover.

    Its size is the median number of observations per curve. Raise InputError if there is no such
    range, and warn if it is much shorter than the full range.
    """
    times, bounds = observations.times, np.unique(observations.bounds)
    low, high = times[bounds[:-1]].max(initial=-np.inf), times[bounds[1:] - 1].min(initial=np.inf)
    remedy = "Leave gaps='interpolate' out to keep the curves as they are."
    if not -np.inf < low < high:
        raise InputError(f"No range of times is covered by all curves. {remedy}")
    excluded_fraction = np.mean((times < low) | (times > high))
    if excluded_fraction and high - low < _MIN_COMMON_RANGE_FRACTION * np.ptp(times):
        emit_warning(
            f"All curves cover only {low:g} to {high:g} of {times.min():g} to {times.max():g}, "
            f"which leaves out {excluded_fraction:.0%} of the measurements. {remedy}"
        )
    return np.linspace(low, high, int(np.median(observations.counts)))


def _report_gaps(curves: Curves, id_table: pd.DataFrame, raise_error: bool) -> None:
    """Warn if any curve has missing points, or raise InputError if `raise_error` is True."""
    if (rows := np.flatnonzero(curves.has_gaps)).size:
        curve_ids = _format_curve_ids(id_table, rows)
        message = f"Points are missing from {format_count(len(rows), 'curve')} ({curve_ids})"
        if raise_error:
            raise InputError(f"{message}. Leave gaps='fail' out, and a fit will complete them.")
        emit_warning(f"{message}. They hold NaN there, which a fit will complete.")


def _format_curve_ids(id_table: pd.DataFrame, rows: IntArray) -> str:
    """Return the identifiers in `rows` of `id_table` as text for a message."""
    keys = id_table.iloc[rows].itertuples(index=False, name=None)
    return format_items(key[0] if len(key) == 1 else key for key in keys)


def _extract_constant_columns(frame: pd.DataFrame, curve_indices: IntArray) -> pd.DataFrame:
    """Return one row per curve of the columns that are constant within every curve.

    Missing values are ignored. The other columns are dropped with a warning.
    """
    constant, varying = {}, []
    for label, column in frame.items():
        observed_rows = np.flatnonzero(column.notna())
        source_rows = np.full(curve_indices.max() + 1, -1)
        source_rows[curve_indices[observed_rows]] = observed_rows
        observed = column.iloc[observed_rows]
        expected = column.iloc[source_rows[curve_indices[observed_rows]]]
        if observed.reset_index(drop=True).equals(expected.reset_index(drop=True)):
            constant[label] = column.reset_index(drop=True).reindex(source_rows).array
        else:
            varying.append(label)
    if varying:
        emit_warning(
            f"Columns that vary within a curve were left out: {format_items(varying)}. List them "
            "in value= to make channels of them, or drop them first."
        )
    return pd.DataFrame(constant)
