"""Lookup of named variables in a DataFrame or a mapping, and their conversion to columns.

Rows are matched by position.
"""

import reprlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from skfda.representation import FDataGrid, FDataIrregular

from fdaknn._curves.curves import Curves, build_curves
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.fdatagrid import (
    from_skfda,
    is_default_index,
    is_functional,
    stack_labeled_rows,
    to_float_array,
)
from fdaknn._frames.irregular import IrregularCurves
from fdaknn._frames.labels import extract_label_pattern, parse_curve_grid, parse_label_grid
from fdaknn._frames.lenient_labels import parse_lenient_grid
from fdaknn._frames.row_order import check_row_order, has_conflicting_order
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray
from fdaknn._utils.formatting import format_items
from fdaknn.exceptions import FdaknnError, InputError, InputTypeError

# The key in `DataFrame.attrs` that carries `MatrixColumn.lenient_labels` through a formula's code.
_LENIENT_LABELS_KEY = "fdaknn lenient labels"


@dataclass(frozen=True)
class MatrixColumn:
    """A variable with several numbers in each row and no explicit grid.

    `labels` are the column labels of the frame that it came from, which may encode a grid. If
    `lenient_labels`, they are parsed by `parse_lenient_grid`, and new curves off that grid are
    interpolated, not completed.
    """

    values: FloatArray
    labels: tuple[Any, ...] | None = None
    lenient_labels: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: IntArray) -> MatrixColumn:
        """Return the matrix with only `rows`."""
        return replace(self, values=self.values[rows])

    @property
    def grid(self) -> FloatArray | None:
        """The grid that the column labels encode, in their order, or None."""
        if self.labels is None:
            return None
        if self.lenient_labels:
            return parse_lenient_grid(self.labels)
        return None if (grid := parse_label_grid(self.labels)) is None else grid.points

    def select_labels(self, labels: tuple[Any, ...] | None) -> MatrixColumn | None:
        """Return the columns `labels`, in that order; None unless each has exactly one match."""
        own_labels = pd.Index(self.labels or ())
        if not (labels and own_labels.is_unique and set(self.labels or ()) >= set(labels)):
            return None
        indices = own_labels.get_indexer(pd.Index(labels))
        return replace(self, values=self.values[:, indices], labels=labels)

    def to_array_or_frame(self) -> FloatArray | pd.DataFrame:
        """Return the array or frame from which `convert_to_column` would build this matrix."""
        if self.labels is None:
            return self.values
        frame = pd.DataFrame(self.values, columns=self.labels)
        frame.attrs[_LENIENT_LABELS_KEY] = self.lenient_labels
        return frame


# Vectors are NumPy arrays or, where the order of levels matters, categoricals.
type Column = Curves | MatrixColumn | FloatArray | pd.Categorical
type ColumnDict = dict[str, Column]


class VariableTable:
    """The variables in `data`, a DataFrame, a mapping or None; `argument` names it in errors.

    The columns of a frame inside a mapping are variables too. polars and PyArrow objects are
    converted to pandas.
    """

    def __init__(self, data: Any, argument: str = "data") -> None:
        self._entries: dict[str, Any] = {}
        self._frame_columns: dict[str, list[tuple[pd.DataFrame, int]]] = {}
        self._row_indexes: list[pd.Index] = []
        self._used_variables: dict[int, tuple[str, Any]] = {}
        self._unlabeled_ids: set[int] = set()
        if isinstance(data := self._convert_entry(data), pd.DataFrame):
            self._add_frame(data)
        elif isinstance(data, Mapping):
            self._entries = {str(name): self._convert_entry(value) for name, value in data.items()}
            for value in self._entries.values():
                if isinstance(value, pd.DataFrame):
                    self._add_frame(value)
            self._row_indexes += [
                entry.index
                for entry in self._entries.values()
                if isinstance(entry, pd.Series) and self._has_row_labels(entry)
            ]
        elif data is not None:
            raise InputTypeError(
                f"{argument} must be a DataFrame or a mapping such as "
                f"{{'y': response, 'x': curves}}; got {type(data).__name__}."
            )

    def _convert_entry(self, value: Any) -> Any:
        """Return `convert_to_pandas(value)`, and record whether its index is synthetic."""
        converted = convert_to_pandas(value)
        if converted is not value and is_default_index(converted.index):
            self._unlabeled_ids.add(id(converted))
        return converted

    def _has_row_labels(self, value: object) -> bool:
        """Return True if `value` has an index that the user supplied."""
        return isinstance(value, pd.Series | pd.DataFrame) and id(value) not in self._unlabeled_ids

    def _add_frame(self, frame: pd.DataFrame) -> None:
        """Register the index of `frame`, and each of its columns as a variable."""
        if self._has_row_labels(frame):
            self._row_indexes.append(frame.index)
        for position, name in enumerate(frame.columns):
            self._frame_columns.setdefault(str(name), []).append((frame, position))

    def __contains__(self, name: object) -> bool:
        return name in self._entries or name in self._frame_columns

    @property
    def names(self) -> list[str]:
        """The names of all variables."""
        return list({**self._frame_columns, **self._entries})

    def list_dot_names(self) -> list[str]:
        """Return the names that `.` expands to. A wide frame of curves is one variable."""
        wide_frame_ids = {
            id(value) for value in self._entries.values() if _is_wide_curve_frame(value)
        }
        names = [
            name
            for name, locations in self._frame_columns.items()
            if id(locations[0][0]) not in wide_frame_ids
        ]
        for name, value in self._entries.items():
            if id(value) in wide_frame_ids or (
                has_rows(value) and not isinstance(value, pd.DataFrame)
            ):
                names.append(name)
        return list(dict.fromkeys(names))

    def get_raw(self, name: str) -> Any:
        """Return the variable `name` unconverted, after checking that it is unique and in order."""
        if name in self._entries:
            return self.register_variable(self._entries[name], name)
        (frame, position), *others = self._frame_columns[name]
        column = frame[frame.columns[position]]
        if isinstance(column, pd.DataFrame) or any(
            not other.iloc[:, other_position].equals(column) for other, other_position in others
        ):
            raise InputError(f"The data has several columns named {name!r}; rename all but one.")
        self.register_variable(frame, name)
        return column

    def register_variable(self, value: Any, name: str) -> Any:
        """Record that `value` is in use under `name`, and return it. It need not be in the table.

        Raise InputError if its row labels contradict those of a variable that is already in use.
        """
        if self._has_row_labels(value) and id(value) not in self._used_variables:
            for other_name, other in self._used_variables.values():
                check_row_order(other, value, other_name, name)
            self._used_variables[id(value)] = name, value
        return value

    def get_row_labels(self, row_count: int) -> pd.Index:
        """Return the first index of length `row_count` that agrees with the variables in use.

        If there is none, return 0, 1, 2, ...
        """
        for index in self._row_indexes:
            used_indexes = (value.index for _, value in self._used_variables.values())
            if len(index) == row_count and not any(
                has_conflicting_order(index, used_index) for used_index in used_indexes
            ):
                return index
        return pd.RangeIndex(row_count)

    def copy_columns(self, names: list[str]) -> dict[str, Column]:
        """Return a converted copy of each variable in `names`, skipping those that are invalid."""
        columns = {}
        for name in names:
            with suppress(FdaknnError):
                columns[name] = copy_column(convert_to_column(self.get_raw(name), name))
        return columns


def _is_wide_curve_frame(value: object) -> bool:
    """Return True if `value` is a frame of over 3 columns, labelled as points of one curve."""
    if not isinstance(value, pd.DataFrame) or value.shape[1] <= 3:
        return False
    patterns = set(map(extract_label_pattern, value.columns))
    has_one_pattern = len(patterns) == 1 and None not in patterns
    return has_one_pattern or parse_label_grid(value.columns) is not None


def has_rows(value: object) -> bool:
    """Return True if `value` is a sized collection that can have an entry for each row."""
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    if sparse.issparse(value):
        return False
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping | set | type)


def convert_to_column(value: Any, name: str, reference: Curves | None = None) -> Column:
    """Convert the variable `value` to a `Column`; `name` is for error messages.

    Curves are aligned to the grid and channels of `reference`. The result may share memory with
    `value`.
    """
    if isinstance(value, Curves):
        return value if reference is None else value.align_to(reference, name)
    if isinstance(value, MatrixColumn):
        return value
    value = stack_labeled_rows(convert_to_pandas(value), name)
    if isinstance(value, pd.DataFrame):
        if value.shape[1] == 1:
            return convert_to_column(value.iloc[:, 0], name, reference)
        labels = None if is_default_index(value.columns) else tuple(value.columns)
        return MatrixColumn(
            to_float_array(value, name), labels, value.attrs.get(_LENIENT_LABELS_KEY, False)
        )
    if isinstance(value, pd.Series | pd.Index):
        value = value.to_numpy() if isinstance(value.dtype, np.dtype) else value.array
    if isinstance(getattr(value, "dtype", None), pd.ArrowDtype) and value.dtype.kind == "O":
        # Lists become arrays, and a dictionary becomes a categorical.
        value = convert_to_pandas(value.__arrow_array__()).array
    if is_functional(value):
        if reference is None:
            return from_skfda(value, name)
        return from_skfda(value, name, reference.grid).align_to(reference, name)
    if isinstance(value, pd.Categorical):
        return value
    if sparse.issparse(value):
        raise InputTypeError(f"{name!r} is a sparse matrix; give it densely, with .toarray().")
    if not has_rows(value):
        raise InputTypeError(f"{name!r} must have a value for each row; got {reprlib.repr(value)}.")
    first = next((element for element in value if not _is_missing_element(element)), None)
    if is_functional(first):
        return _stack_curves(list(value), name, reference)
    if isinstance(first, Mapping):
        raise InputTypeError(
            f"{name!r} holds records with the fields {format_items(first)}. If they are curves, "
            "make a table with a row for each measurement, and convert it with from_long."
        )
    is_label = isinstance(first, tuple) and any(isinstance(part, str) for part in first)
    if has_rows(first) and not is_label:
        return MatrixColumn(to_float_array(value, name))
    if getattr(value, "ndim", 1) > 1:
        return MatrixColumn(to_float_array(value, name))
    return _to_typed_vector(value, name)


def _is_missing_element(element: object) -> bool:
    """Return True if `element` is None, `pd.NA` or a float NaN."""
    return element is None or element is pd.NA or (isinstance(element, float) and np.isnan(element))


def _stack_curves(elements: list[Any], name: str, reference: Curves | None) -> Curves:
    """Combine single curves and missing values into one sample.

    The sample is irregular, or on the grid of `reference` or else of the first curve.
    scikit-fda's own concatenation would not compare the grids.
    """
    non_missing = [element for element in elements if not _is_missing_element(element)]
    if reference is None and _are_irregular(non_missing):
        return IrregularCurves._concat_same_type(elements).to_curves()
    parts: dict[int, Curves] = {}
    for index, element in enumerate(elements):
        if _is_missing_element(element):
            continue
        if not is_functional(element):
            raise InputTypeError(
                f"{name!r} holds curves, but {element!r} at position {index}; drop it."
            )
        location = f"{name}, position {index}"
        parts[index] = to_curves(convert_to_column(element, location, reference), location)
        reference = parts[index] if reference is None else reference
        first = next(iter(parts.values()))
        if parts[index].values.shape[2] != first.values.shape[2]:
            raise InputError(f"The curves in {name!r} change their channels at position {index}.")
    if any(part.observations is not None for part in parts.values()):
        samples = [parts.get(index) for index in range(len(elements))]
        return IrregularCurves._concat_same_type(samples).to_curves(first.grid)
    missing_curve = np.full((1, *first.values.shape[1:]), np.nan)
    values = [
        parts[index].values if index in parts else missing_curve for index in range(len(elements))
    ]
    reordered = any(part.reordered for part in parts.values())
    return replace(first, values=np.concatenate(values), reordered=reordered)


def _are_irregular(samples: list[Any]) -> bool:
    """Return True if any of `samples` is irregular, or all are gridded with different ranges."""
    if all(isinstance(sample, FDataGrid) for sample in samples):
        grids = (sample.grid_points[0] for sample in samples)
        return len({(grid.min(), grid.max()) for grid in grids}) > 1
    return any(isinstance(sample, FDataIrregular) for sample in samples)


def _to_typed_vector(value: Any, name: str) -> FloatArray:
    """Return `value` as a 1-D array of numbers, booleans, or objects with None for missing."""
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value
    series = pd.Series(value).infer_objects()
    is_missing = series.isna().to_numpy()
    inferred_type = pd.api.types.infer_dtype(series, skipna=True)
    vector: FloatArray
    if inferred_type == "complex":
        return to_float_array(series, name)
    if inferred_type == "boolean" and not is_missing.any():
        vector = series.to_numpy(dtype=bool)
    elif inferred_type == "integer" and not is_missing.any() and series.abs().max() < 2**63:
        vector = series.to_numpy(dtype=np.int64)
    elif inferred_type in ("floating", "mixed-integer-float", "decimal"):
        vector = to_float_array(series, name)
    else:
        # Use objects, so that integers and booleans keep their type beside missing values.
        vector = np.where(is_missing, np.array(None), series.to_numpy(dtype=object))
    return vector


def copy_column(column: Column) -> Column:
    """Return a copy of `column` whose values share no memory with it."""
    if isinstance(column, Curves) and column.observations is not None:
        return column.take(np.arange(len(column)))
    if isinstance(column, Curves | MatrixColumn):
        return replace(column, values=column.values.copy())
    return column.copy()


def take_rows(column: Column, rows: IntArray) -> Column:
    """Return `rows` of `column`. An object vector with no missing value left regains its dtype.

    Curves or a matrix are returned unchanged if `rows` has their length, so `rows` must not be a
    permutation.
    """
    if isinstance(column, Curves | MatrixColumn):
        return column if len(rows) == len(column) else column.take(rows)
    if isinstance(column, pd.Categorical):
        return column[rows]
    return _to_typed_vector(column[rows], "")


def find_missing_rows(column: Column) -> BoolArray:
    """Return the mask of the rows of `column` that contain a missing value."""
    if isinstance(column, Curves | MatrixColumn):
        if not np.isnan(column.values.max(initial=0.0)):
            return np.zeros(len(column), dtype=bool)
        return np.asarray(np.isnan(to_float_matrix(column, "")).any(axis=1))
    return np.asarray(pd.isna(column))


def is_irregular_column(column: Column) -> bool:
    """Return True if `column` holds irregular curves that are not yet completed."""
    return isinstance(column, Curves) and column.is_irregular


def to_curves(column: Column, name: str) -> Curves:
    """Return `column` as `Curves`, or raise InputError naming `name` if it is a vector."""
    if isinstance(column, MatrixColumn):
        if column.lenient_labels or not column.labels:
            return build_curves(column.values, column.grid, name)
        grid, unit = parse_curve_grid(column.labels, name) or (None, None)
        return build_curves(column.values, grid, name, grid_label=unit)
    if not isinstance(column, Curves):
        raise InputError(
            f"{name!r} has one value in each row, not a curve. For ordinary numeric columns, "
            f"write euclid({name})."
        )
    return column


def find_example_label(column: Column) -> Any:
    """Return a category, string or date in `column` for an error message; None if there is none.

    A string that cannot be parsed as a number is preferred.
    """
    if isinstance(column, pd.Categorical):
        return next(iter(column.dropna()), None)
    if isinstance(column, Curves | MatrixColumn) or column.dtype.kind != "O":
        return None
    labels = [value for value in column if not isinstance(value, Number | np.bool_ | None)]
    texts = pd.Series([value for value in labels if isinstance(value, str)], dtype=object)
    numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
    return next(iter([*texts[numbers.isna()][:1], *labels[:1]]), None)


def to_float_matrix(column: Column, name: str) -> FloatArray:
    """Return `column` as a float matrix with one row for each of its rows.

    Raise InputTypeError, naming the variable `name`, if it holds labels.
    """
    if isinstance(column, Curves | MatrixColumn):
        values = column.values
    elif (example := find_example_label(column)) is not None:
        label = format_items([example])
        raise InputTypeError(
            f"{name!r} holds labels such as {label}, where numbers are needed. "
            f"For a factor, give a condition for each level, as in {name} == {label}. "
            "If it should hold numbers, convert it, as with pandas.to_numeric, or have "
            "read_curves take such cells for missing with na_values=."
        )
    else:
        values = to_float_array(column, name)
    return values.reshape(len(values), int(np.prod(values.shape[1:])))
