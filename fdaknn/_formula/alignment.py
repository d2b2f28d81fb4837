"""Conversion of new data to the types, grids and column order of the training data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves
from fdaknn._curves.observations import IrregularObservations
from fdaknn._formula.parsing import check_equal_lengths
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.dates import align_date_origin, has_date_grid
from fdaknn._frames.fdatagrid import is_labeled_row, to_float_array
from fdaknn._frames.labels import find_mismatched_labels, parse_label_grid
from fdaknn._frames.table import (
    Column,
    MatrixColumn,
    VariableTable,
    convert_to_column,
    find_example_label,
    find_missing_rows,
    is_irregular_column,
    take_rows,
    to_curves,
)
from fdaknn._utils.formatting import format_items, format_suggestion
from fdaknn.exceptions import InputError, InputTypeError

# Number of leading labels or values that are inspected to infer a type. A heuristic, for speed.
_MAX_INSPECTED_COUNT = 1000


def align_new_data(
    newdata: Any, training: Mapping[str, Column], gridless_kinds: Mapping[str, str]
) -> tuple[dict[str, Column], pd.Index]:
    """Return the columns of `newdata` aligned with those in `training`, and its row labels.

    `gridless_kinds` maps each variable whose columns are not points of a curve to the kind of data
    that its term takes: "columns" or "distances".
    """
    newdata = convert_to_pandas(newdata)
    if not training:  # A model with only an intercept needs only the rows' labels.
        return {}, pd.DataFrame(newdata).index
    table = VariableTable(_wrap_new_data(newdata, training), "newdata")
    columns = {}
    scalar_names: list[str] = []
    for name, training_column in training.items():
        if name not in table:
            hint = format_suggestion(name, table.names) or " Add it under that name."
            raise InputError(f"newdata has no {name!r}, which the formula needs.{hint}")
        value = table.get_raw(name)
        if not isinstance(training_column, Curves | MatrixColumn) and pd.api.types.is_scalar(value):
            value = [value]
            scalar_names.append(name)
        columns[name] = _align_variable(value, training_column, name, gridless_kinds.get(name))
    row_count = next(
        (len(column) for name, column in columns.items() if name not in scalar_names), 1
    )
    for name in scalar_names:  # A scalar is broadcast to every row, as in R's data.frame().
        columns[name] = take_rows(columns[name], np.zeros(row_count, dtype=int))
    check_equal_lengths(columns)
    return columns, table.get_row_labels(row_count)


def _wrap_new_data(newdata: Any, training: Mapping[str, Column]) -> Any:
    """Return `newdata` as a frame or mapping. It may also be one row of a frame, or bare curves."""
    name, first_column = next(iter(training.items()))
    if isinstance(newdata, pd.Series):
        labels = pd.Series([0], index=pd.Index([newdata.name or 0], tupleize_cols=False))
        if set(training) <= set(newdata.index[:_MAX_INSPECTED_COUNT]):
            return {"": labels, **{name: [newdata[name]] for name in training}}
        newdata = _convert_row_to_frame(newdata, first_column)
    if isinstance(newdata, Mapping) or (
        isinstance(newdata, pd.DataFrame)
        and not (len(training) == 1 and _is_wide_variable(newdata, name, first_column))
    ):
        return newdata
    if len(training) > 1:
        raise InputError(f"newdata must be a DataFrame or a mapping with {format_items(training)}.")
    return {name: newdata}


def _convert_row_to_frame(value: Any, training: Column) -> Any:
    """Return a labelled Series as a frame of one row if `training` is wide; else `value`."""
    is_wide = isinstance(training, Curves | MatrixColumn) and training.values.shape[1] > 1
    return value.to_frame().T if is_wide and is_labeled_row(value) else value


def _is_wide_variable(frame: pd.DataFrame, name: str, training: Column) -> bool:
    """Return True if `frame` is itself the variable `name`, with a column for each grid point."""
    if name in map(str, frame.columns) or not isinstance(training, Curves | MatrixColumn):
        return False
    is_numeric = frame.shape[1] > 0 and all(dtype.kind in "fiu" for dtype in frame.dtypes)
    if not is_numeric or frame.shape[1] == training.values.shape[1]:
        return is_numeric
    return parse_label_grid(frame.columns) is not None or bool(
        find_mismatched_labels(frame.columns)
    )


def _align_variable(value: Any, training: Column, name: str, gridless_kind: str | None) -> Column:
    """Return `value` as a column with the grid, channels or columns of `training`.

    `gridless_kind` is None unless the variable's columns are not points of a curve. Raise
    InputError, naming the variable `name`, if the two cannot be matched.
    """
    value = _convert_row_to_frame(value, training)
    reference = _get_reference_curves(training, name, gridless_kind)
    if reference is not None and has_date_grid(reference):
        value = convert_to_column(value, name)
        value = align_date_origin(reference, value, name) if isinstance(value, Curves) else value
    new = convert_to_column(value, name, reference)
    if not isinstance(training, Curves | MatrixColumn):
        return _align_vector(new, training, name)
    shape = training.values.shape[1:]
    if not isinstance(new, Curves | MatrixColumn):
        new = _reshape_vector_to_matrix(new, training, name)
    elif isinstance(new, MatrixColumn) and new.values.shape == shape and shape[1:] > (1,):
        new = MatrixColumn(new.values[None])
    if isinstance(training, MatrixColumn):
        new = _align_matrix(new, training, reference, name, gridless_kind)
    elif isinstance(new, MatrixColumn):
        curves = to_curves(new, name) if new.labels else None
        if (
            curves is not None
            and new.grid is not None
            and not _has_positional_labels(new, shape[0])
        ):
            new = align_date_origin(training, curves, name).align_to(training, name)
        elif training.reordered and len(new) and new.values.shape[1] == shape[0]:
            raise InputError(
                f"The training curves in {name!r} came with their points out of increasing order "
                "and were sorted, so the order of a plain matrix's columns is unclear. Give the "
                "new curves their grid, with fdata(values, argvals)."
            )
    if np.prod(new.values.shape[1:]) != np.prod(shape) or new.values.shape[1] != shape[0]:
        remedy = _suggest_shape_remedy(new, training, gridless_kind)
        raise InputError(
            f"Each training row of {name!r} had {_format_row_shape(shape)}, but the new ones have "
            f"{_format_row_shape(new.values.shape[1:])}. {remedy}"
        )
    if reference is not None and is_irregular_column(new):
        return new
    values = np.ascontiguousarray(new.values).reshape(len(new), *shape)
    if reference is not None and reference.observations is not None:
        return reference.replace_observations(
            IrregularObservations.from_grid(values, reference.grid)
        )
    return replace(training, values=values)


def _get_reference_curves(training: Column, name: str, gridless_kind: str | None) -> Curves | None:
    """Return curves on the grid of `training` to align new curves to; None if it has no grid."""
    if isinstance(training, MatrixColumn) and gridless_kind is None and training.grid is not None:
        # Keep one row with a gap, if any, since alignment depends on whether gaps occur.
        example = training.take(np.flatnonzero(find_missing_rows(training))[:1])
        return replace(to_curves(example, name), interpolates_new=training.lenient_labels)
    return training if isinstance(training, Curves) else None


def _has_positional_labels(matrix: MatrixColumn, width: int) -> bool:
    """Return True if the labels of `matrix` only number its `width` columns, as V1, V2, ... do."""
    grid = matrix.grid
    starts_like_index = grid is not None and len(grid) == width and grid[0] in (0, 1)
    return starts_like_index and bool((np.diff(np.asarray(grid)) == 1).all())


def _suggest_shape_remedy(
    new: Curves | MatrixColumn, training: Curves | MatrixColumn, gridless_kind: str | None
) -> str:
    """Return the sentence that says how to fix a shape mismatch between `new` and `training`."""
    if gridless_kind == "distances":
        return "Give the distances from each new row to every training row."
    if gridless_kind == "columns" or new.values.shape[1] == training.values.shape[1]:
        return "Give the same columns and channels."
    if isinstance(training, MatrixColumn) and training.grid is None:
        return "To interpolate, both need their grids: fit and predict on fdata(values, argvals)."
    return "Curves on another grid need it: fdata(values, argvals)."


def _format_row_shape(shape: tuple[int, ...]) -> str:
    """Return `shape`, which is (points,) or (points, channels), in words."""
    channels = f" in {shape[1]} channels" if len(shape) > 1 and shape[1] > 1 else ""
    return f"{shape[0]} values{channels}"


def _align_vector(new: Column, training: Any, name: str) -> Column:
    """Return `new` as a vector of the same kind as the vector `training`, or raise an error."""
    if isinstance(new, MatrixColumn) and new.values.shape[1:] == (1,):
        return new.values[:, 0]
    if isinstance(new, Curves | MatrixColumn):
        raise InputError(f"{name!r} had one value in each training row, but now has several.")
    # The levels of a new categorical may differ from those of the training data.
    vector = convert_to_column(np.asarray(new), name) if isinstance(new, pd.Categorical) else new
    example = find_example_label(vector)
    if example is not None and find_example_label(training[:_MAX_INSPECTED_COUNT]) is None:
        raise InputTypeError(
            f"{name!r} held numbers in the training data, but now holds {format_items([example])}; "
            "convert it, as with pandas.to_numeric."
        )
    if isinstance(training, pd.Categorical) and training.ordered:
        return _to_training_levels(np.asarray(vector), training, name)
    if training.dtype.kind in "fiu" and pd.api.types.infer_dtype(vector) == "boolean":
        return to_float_array(vector, name)
    return vector


def _to_training_levels(vector: Any, training: pd.Categorical, name: str) -> pd.Categorical:
    """Return `vector` with the ordered levels of `training`; text would compare alphabetically."""
    codes = training.categories.get_indexer(vector)
    if (unseen := vector[(codes < 0) & ~pd.isna(vector)]).size:
        raise InputError(
            f"{name!r} has the level {format_items(unseen[:1])}, which is not among its levels in "
            f"the fit ({format_items(training.categories, 10)}). Recode or drop those rows."
        )
    return pd.Categorical.from_codes(codes, dtype=training.dtype)


def _reshape_vector_to_matrix(
    vector: Any, training: Curves | MatrixColumn, name: str
) -> MatrixColumn:
    """Interpret `vector` as zero rows or one row of `training`, or as its single column."""
    if not len(vector):
        return MatrixColumn(training.values[:0])
    width = training.values.shape[1]
    if np.asarray(vector).dtype.kind not in "fiu" or (len(vector) != width and width > 1):
        raise InputError(
            f"{name!r} held curves of {width} points, but now has one value in each of "
            f"{len(vector)} rows. Give a curve in each row, or use fdata(values, argvals)."
        )
    return MatrixColumn(np.asarray(vector, dtype=float).reshape(-1, width))


def _align_matrix(
    new: Curves | MatrixColumn,
    training: MatrixColumn,
    reference: Curves | None,
    name: str,
    gridless_kind: str | None,
) -> Curves | MatrixColumn:
    """Return `new` with its columns in the order of the matrix `training`.

    Columns are matched by label if possible, and otherwise through the grid of `reference`.
    """
    if isinstance(new, MatrixColumn):
        labels = new.labels
        if labels is None or labels == training.labels:
            return new
        if training.labels is None:
            if gridless_kind is None:
                to_curves(new, name)  # Raises if a column is not a point of the curve.
            return new
        if (selected := new.select_labels(training.labels)) is not None:
            return selected
        new = replace(new, lenient_labels=training.lenient_labels)
        if reference is None or new.grid is None:
            raise InputError(
                f"The columns of {name!r} are {format_items(labels)}, but in the training data "
                f"they were {format_items(training.labels)}. "
                "Give the same columns, or a plain matrix."
            )
        new = align_date_origin(reference, to_curves(new, name), name).align_to(reference, name)
    if reference is not None and is_irregular_column(new):
        return new
    if reference is not None and (grid := training.grid) is not None:
        return MatrixColumn(new.values[:, np.argsort(np.argsort(grid))])
    if new.reordered:
        raise InputError(
            f"The new curves in {name!r} were sorted by their grid, but the training matrix had "
            "no grid. Give a plain matrix with its columns in the training order, or fit on "
            "fdata(values, argvals)."
        )
    return new
