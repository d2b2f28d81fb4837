"""Conversion between scikit-fda's objects, wide tables and `Curves`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda import FDataGrid
from skfda.representation import FData, FDataBasis, FDataIrregular

from fdaknn._curves.completion import fit_completion
from fdaknn._curves.curves import Curves, build_curves
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.column_mixin import is_missing_scalar
from fdaknn._frames.gridded import FDataGridColumn
from fdaknn._frames.irregular import IrregularCurves
from fdaknn._frames.labels import parse_curve_grid, parse_label_grid
from fdaknn._frames.row_order import check_row_order
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.validation import check_choice, check_range_size
from fdaknn.exceptions import InputError, InputTypeError

# What the public functions accept as a sample of curves.
type CurveData = ArrayLike | pd.DataFrame | pd.Series | FData

# The types that count as one row of a nested sequence.
_ROW_TYPES = (list, tuple, np.ndarray, pd.Series)
# An FDataBasis is evaluated at this many points at least, and with this many steps for each basis
# function. Heuristics.
_MIN_BASIS_GRID_SIZE, _STEPS_PER_BASIS_FUNCTION = 101, 4


def fdata(
    values: CurveData | Mapping[str, CurveData],
    argvals: ArrayLike | None = None,
    *,
    gaps: Literal["keep", "interpolate", "complete"] = "keep",
) -> FDataGrid:
    """Make curves from a matrix or a wide frame with one curve in each row.

    Parameters
    ----------
    values : array-like, DataFrame, Series, FData, or a mapping of these
        The curves, of shape (curves, points) or (curves, points, channels). A vector is one
        curve. A mapping has a named channel in each entry. Frames and Series may be those of
        pandas, polars or PyArrow. A list of Series must share one index, which is the grid.
    argvals : array-like, default=None
        The grid, in any order. Dates become days since the earliest. If None, the grid is that of
        a scikit-fda object, the numbers in a frame's column labels (`850`, `"X850.5"`,
        `"850 nm"`), or else 1, 2, ..., P. An FDataBasis is evaluated at `argvals`, and irregular
        curves are interpolated linearly between their observations. For an FDataGrid, `argvals`
        relabels its sorted points.
    gaps : {"keep", "interpolate", "complete"}, default="keep"
        How to treat missing values. "keep" leaves them. "interpolate" fills them linearly, except
        at the ends of a curve. "complete" gives the conditional expectations that a fit on these
        curves would use.

    Returns
    -------
    FDataGrid
        A copy of the values on the sorted grid. Put it in a frame with `df["x"] = curves`.

    See Also
    --------
    from_long : Make curves from a table with one row for each measurement.
    read_curves : Read curves from a file.
    to_wide : Convert curves to one column for each grid point.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.fdata([[1, 2, 3], [4, 5, 6]], argvals=[30, 20, 10]).data_matrix[0, :, 0]
    array([3., 2., 1.])
    """
    check_choice("gaps", gaps, ("keep", "interpolate", "complete"))
    curves = _convert_to_curves(values, argvals)
    if gaps == "complete":
        curves = _complete_curves(curves, None if argvals is None else curves.grid)
    elif gaps == "interpolate" or curves.observations is not None:
        curves = curves.interpolate_linearly()
    sample = to_fdatagrid(curves, copy=True)
    source = values.array if isinstance(values, pd.Series) else values
    if isinstance(source, FDataGrid) and argvals is None:  # R's rangeval may exceed the grid.
        return sample.copy(domain_range=source.domain_range)
    return sample


def _complete_curves(curves: Curves, grid: FloatArray | None) -> Curves:
    """Return `curves` completed by a model fitted to them, and resampled to `grid` if it is given.

    A curve with no measurement stays NaN. Beyond the measured range, the end values are held.
    """
    if curves.observations is None and not curves.has_gaps.any():
        return curves
    if np.isinf(curves.values).any() or not (counts := curves.measurements.counts).any():
        raise InputError("Only curves with finite measurements can be completed.")
    curves = fit_completion(curves.take(np.flatnonzero(counts)))(curves)
    curves.values[counts == 0] = np.nan
    if grid is None or np.array_equal(grid, curves.grid):
        return curves
    return replace(curves.resample_to_grid(grid.clip(*curves.grid[[0, -1]]), "values"), grid=grid)


def _convert_to_curves(values: Any, argvals: Any, name: str = "values") -> Curves:
    """Return `Curves` from the `values` and `argvals` of `fdata`; `name` is for error messages."""
    if isinstance(values, Mapping):
        return _stack_channels(values, argvals)
    values = stack_labeled_rows(convert_to_pandas(values), name)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1 and has_curves(values.iloc[:, 0]):
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series) and is_functional(values.array):
        values = values.array
    grid, unit = (None, None) if argvals is None else _parse_argvals(argvals)
    if isinstance(values, FDataGrid) and grid is not None:
        is_permutation = np.array_equal(np.sort(grid, axis=None), values.grid_points[0])
        if _is_reordered(values) and is_permutation and (np.diff(grid) < 0).any():
            raise InputError(
                f"{name!r} is already sorted by the grid in argvals, which would now move its "
                "values to other points. Leave argvals out."
            )
        return build_curves(
            to_float_array(values.data_matrix, name),
            grid,
            name,
            grid_label=unit,
            channel_labels=tuple(values.coordinate_names),
            reordered=_is_reordered(values),
        )
    if is_functional(values):
        return from_skfda(values, name, None if grid is None else np.unique(grid))
    if not np.iterable(values) and not hasattr(values, "__array__"):
        raise InputTypeError(f"{name!r} must hold a curve in each row; got {values!r}.")
    matrix = np.atleast_2d(to_float_array(values, name))
    if grid is None and isinstance(values, pd.DataFrame) and values.shape[1]:
        grid, unit = parse_curve_grid(values.columns, name) or (None, None)
    elif grid is None and is_labeled_row(values):
        grid, unit = parse_curve_grid(values.index, name) or (None, None)
    return build_curves(matrix, grid, name, grid_label=unit)


def _parse_argvals(argvals: Any) -> tuple[FloatArray, str | None]:
    """Return the grid in `argvals` and its unit. Non-numeric values are parsed as column labels."""
    argvals = convert_to_pandas(argvals)
    check_range_size(argvals, "argvals")
    points = np.asarray(argvals, dtype=object)
    dtype: Any = getattr(argvals, "dtype", points.dtype)
    is_temporal = dtype.kind in "mM"
    try:
        return to_float_array(argvals, "argvals"), None
    except InputTypeError:
        if points.ndim == 1 and (
            grid := parse_label_grid(pd.Index(argvals) if is_temporal else points)
        ):
            return grid
        raise


def _stack_channels(channels: Mapping[Any, Any], argvals: Any) -> Curves:
    """Return multichannel curves from a mapping of channel names to single-channel samples."""
    parts = {}
    for key, values in channels.items():
        part = _convert_to_curves(values, argvals, str(key))
        parts[str(key)] = part if part.observations is None else part.interpolate_linearly()
        check_row_order(next(iter(channels.values())), values, next(iter(parts)), str(key))
        values = convert_to_pandas(values)
        if len(parts[str(key)]) == 1 and np.ndim(values) < 2 and not has_curves(values):
            raise InputError(
                f"A mapping holds a matrix of curves for each channel, but {key!r} is not one. "
                "If each entry is a point, pass DataFrame(values); if each is a curve, pass "
                "list(values.values())."
            )
    if not parts:
        raise InputError("values is an empty mapping; give a matrix of curves for each channel.")
    first = next(iter(parts.values()))
    for part in parts.values():
        shape = (len(first), len(first.grid), 1)
        if part.values.shape != shape or not np.array_equal(part.grid, first.grid):
            raise InputError(
                f"The channels {format_items(parts)} must be matrices with the same rows and grid. "
                "Otherwise make curves of each, and give each a term, as in 'y ~ a + b'."
            )
    return replace(
        first,
        values=np.concatenate([part.values for part in parts.values()], axis=2),
        channel_labels=tuple(parts),
        reordered=any(part.reordered for part in parts.values()),
    )


def has_curves(column: object) -> bool:
    """Return True for curves, a Series of curves, or a Series of number lists of one length."""
    if not isinstance(column, pd.Series):
        return is_functional(column)
    if is_functional(column.array) or column.dtype.kind != "O":
        return is_functional(column.array)
    rows = column.dropna().tolist()
    return (
        all(isinstance(row, list | np.ndarray) for row in rows)
        and len(set(map(len, rows))) == 1
        and len(rows[0]) > 0
        and all(part is None or np.asarray(part).dtype.kind in "fiu" for part in rows[0])
    )


def stack_labeled_rows(values: Any, name: str) -> Any:
    """Return a sequence of Series that share a labelled index as a wide frame; else `values`.

    A missing element becomes a row of NaN. `name` is for error messages.
    """
    if isinstance(values, _ROW_TYPES) and getattr(values, "ndim", 1) == 1:
        first = next((row for row in values if not is_missing_scalar(row)), None)
        if isinstance(first, pd.Series) and is_labeled_row(first):
            index = values.index if isinstance(values, pd.Series) else None
            return pd.DataFrame(to_float_array(values, name), index, first.index)
    return values


def is_labeled_row(value: object) -> bool:
    """Return True if `value` can be one row of a wide frame: a numeric Series with labels."""
    if not isinstance(value, pd.Series) or value.empty:
        return False
    # A row of a frame with a text column has the dtype object.
    kinds = ("floating", "integer", "mixed-integer-float", "boolean")
    return not is_default_index(value.index) and pd.api.types.infer_dtype(value) in kinds


def is_functional(value: object) -> bool:
    """Return True if `value` is a scikit-fda sample (`FData`)."""
    return isinstance(value, FData)


def is_default_index(labels: pd.Index) -> bool:
    """Return True if `labels` is pandas' default RangeIndex 0, 1, 2, ..."""
    return isinstance(labels, pd.RangeIndex) and (labels.start, labels.step) == (0, 1)


def to_float_array(values: Any, name: str) -> FloatArray:
    """Return `values` as a float array with NaN for missing values, without copying if possible.

    Raise InputTypeError, naming the variable `name`, if a value is not a real number.
    """
    check_range_size(values, name)
    if isinstance(values := convert_to_pandas(values), pd.DataFrame):
        for label, dtype in values.dtypes.items():
            if dtype.kind not in "fiub":
                to_float_array(values[label], f"{name}, column {label}")
    if isinstance(values, pd.DataFrame | pd.Series | pd.arrays.NumpyExtensionArray):
        values = values.to_numpy()
    try:
        array = np.asanyarray(_fill_missing_rows(values))
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds values of type {array.dtype}")
        if array.dtype.kind == "O":
            array = np.where(pd.isna(array), np.nan, array)
        return np.asarray(np.ma.filled(array.astype(float, copy=False), np.nan))
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"{name!r} must hold real numbers: {error}.") from None


def _fill_missing_rows(values: Any) -> Any:
    """Return a sequence of rows as a list in which each missing row is all NaN.

    Raise ValueError if the rows differ in shape or index. Any other `values` is returned unchanged.
    """
    is_object_vector = (
        isinstance(values, np.ndarray) and values.dtype.kind == "O" and values.ndim == 1
    )
    if not (is_object_vector or isinstance(values, list | tuple)):
        return values
    rows = {index: row for index, row in enumerate(values) if isinstance(row, _ROW_TYPES)}
    if not rows:
        return values
    indexes = [row.index for row in rows.values() if isinstance(row, pd.Series)]
    if any(map(is_labeled_row, rows.values())) and not all(i.equals(indexes[0]) for i in indexes):
        raise ValueError(
            "its rows are Series that differ in their index. If the index is the grid, use "
            "from_long(pd.concat(dict(enumerate(rows)), names=['id', 't']).to_frame('value'), "
            "'id', 't', 'value'). To ignore the index, pass [row.to_numpy() for row in rows]"
        )
    first_index, shape = next((index, np.shape(row)) for index, row in rows.items())
    for index, row in enumerate(values):
        if np.shape(row) != shape and (index in rows or not pd.isna(row)):
            raise ValueError(
                f"its rows differ in length, with {np.size(row)} values at position {index} and "
                f"{np.prod(shape)} at position {first_index}. For curves on grids of their own, "
                "use from_long, or a list such as [fdata(row) for row in rows]"
            )
    return [
        rows[index] if index in rows else np.full(shape, np.nan) for index in range(len(values))
    ]


def from_skfda(curves: Any, name: str, grid: FloatArray | None = None) -> Curves:
    """Return the scikit-fda sample `curves` as `Curves`; `name` is for error messages.

    `grid` applies only to a sample that has no grid: an FDataBasis or FDataIrregular.
    """
    if curves.dim_domain != 1:
        raise InputError(f"{name!r} holds surfaces; only curves of one argument can be used.")
    if isinstance(curves, FDataIrregular):
        converted = IrregularCurves.from_sample(curves, name).to_curves(grid)
        # An FDataIrregular whose curves all share their points is treated as gridded. A slice
        # of an IrregularCurves shares them only by chance, and stays irregular.
        if grid is None and not isinstance(curves, IrregularCurves):
            distinct_time_count = len(np.unique(curves.points))
            measured_count = np.count_nonzero(~np.isnan(curves.values))
            if measured_count == distinct_time_count * converted.values[:, 0].size:
                return replace(converted, observations=None)
        return converted
    if isinstance(curves, FDataBasis):
        values, points = _evaluate_fdatabasis(curves, grid, name)
    else:
        values, points = curves.data_matrix, curves.grid_points[0]
    return build_curves(
        to_float_array(values, name),
        to_float_array(points, name).copy(),
        name,
        grid_label=curves.argument_names[0],
        channel_labels=tuple(curves.coordinate_names),
        reordered=_is_reordered(curves),
    )


def _is_reordered(curves: object) -> bool:
    """Return True if fdaknn made `curves` from data whose grid points were not in order."""
    return isinstance(curves, FDataGridColumn) and curves.reordered


def to_fdatagrid(curves: Curves, *, copy: bool = False) -> FDataGrid:
    """Return `curves` as an FDataGrid with the same labels. It shares the values unless `copy`."""
    sample = FDataGridColumn(
        curves.values.copy() if copy else curves.values,
        curves.grid.copy(),
        argument_names=(curves.grid_label,),
        coordinate_names=curves.channel_labels,
    )
    sample.reordered = curves.reordered
    return sample


def to_extension_array(curves: Curves, *, copy: bool = False) -> FData:
    """Return `curves` as a column for a frame. Uncompleted irregular curves stay irregular."""
    if curves.is_irregular:
        return IrregularCurves.from_sample(curves).copy()
    return to_fdatagrid(curves, copy=copy)


def _evaluate_fdatabasis(
    curves: Any, grid: FloatArray | None, name: str
) -> tuple[FloatArray, FloatArray]:
    """Return the values of the FDataBasis `curves` on `grid`, and that grid.

    If `grid` is None, an equally spaced grid over the domain is used.
    """
    low, high = curves.domain_range[0]
    if grid is not None and low <= grid[0] and grid[-1] <= high:
        return curves(grid), grid
    size = max(_MIN_BASIS_GRID_SIZE, _STEPS_PER_BASIS_FUNCTION * curves.n_basis + 1)
    default_grid = np.linspace(low, high, size)
    if grid is None:
        return curves(default_grid), default_grid
    return Curves(curves(default_grid), default_grid).resample_to_grid(grid, name).values, grid
