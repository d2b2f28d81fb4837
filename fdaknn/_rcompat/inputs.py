"""Parsing and validation of curves and responses in the forms that R scripts pass."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda import FDataGrid

from fdaknn._curves.curves import Curves
from fdaknn._fitting.responses import build_class_response
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.fdatagrid import has_curves, is_functional, to_fdatagrid, to_float_array
from fdaknn._frames.grid_vectors import check_point_order
from fdaknn._frames.labels import find_mismatched_labels
from fdaknn._frames.table import (
    Column,
    MatrixColumn,
    convert_to_column,
    find_missing_rows,
    has_rows,
    take_rows,
    to_curves,
)
from fdaknn._utils.arrays import AnyArray, BoolArray, FloatArray, IntArray
from fdaknn._utils.formatting import format_count, format_items
from fdaknn.exceptions import InputError, InputTypeError, emit_warning

# A curve in each row, or a frame or mapping with one variable of curves.
type CurvesLike = FDataGrid | pd.DataFrame | ArrayLike | Mapping[str, object]

# Minimum number of curves in a class, for methods that model each class separately (heuristic).
_MIN_CLASS_SIZE = 3


def _is_curve_variable(value: object) -> bool:
    """Return True if `value` is a scikit-fda object, or a Series that wraps one."""
    return is_functional(value.array if isinstance(value, pd.Series) else value)


def extract_curves(value: CurvesLike, name: str) -> Any:
    """Return the argument `name` as a scikit-fda object or a matrix with a curve in each row.

    Column names are not used as a grid, as in R. A vector is one curve. A frame or mapping with
    exactly one variable of curves gives that variable.
    """
    if isinstance(value := convert_to_pandas(value), pd.DataFrame | Mapping):
        keys = [key for key, column in value.items() if has_curves(column)]
        if len(keys) == 1:
            value = value[keys[0]]
        elif keys or isinstance(value, Mapping):
            raise InputError(
                f"{name} must be one set of curves; pick it from {format_items(keys or value, 8)}."
            )
    if _is_curve_variable(value):
        return value.array if isinstance(value, pd.Series) else value
    if not has_rows(value):
        raise InputTypeError(
            f"{name} must be a matrix with a curve in each row, or an FDataGrid; got {value!r}."
        )
    if isinstance(value, pd.DataFrame) and (
        non_grid_labels := find_mismatched_labels(value.columns)
    ):
        raise InputError(
            f"Most columns of {name} are labelled as points of a curve, but not "
            f"{format_items(non_grid_labels)}. Drop those, or pass frame.to_numpy() if they are "
            "points too."
        )
    matrix = to_float_array(value, name)
    return matrix[None] if matrix.ndim == 1 else matrix


@dataclass(frozen=True)
class CurveArgument:
    """A parsed argument that holds curves.

    `curves` is the form that native functions accept, `values` holds the same curves on a grid, and
    `name` is the argument's name, for error messages.
    """

    curves: FDataGrid | FloatArray
    values: Curves
    name: str

    @classmethod
    def from_value(cls, value: CurvesLike, name: str) -> CurveArgument:
        """Parse `value`, the argument `name`, as one or more curves of at least 2 points."""
        curves = extract_curves(value, name)
        values = to_curves(convert_to_column(curves, name), name)
        if not len(values) or len(values.grid) < 2:
            raise InputError(
                f"{name} must hold curves of at least 2 points, one in each row; it has "
                f"{format_count(len(values), 'row')} of {format_count(len(values.grid), 'point')}."
            )
        return cls(curves, values, name)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_points(self) -> int:
        """The number of grid points."""
        return len(self.values.grid)

    @property
    def grid(self) -> FloatArray:
        """The grid points."""
        return self.values.grid

    @property
    def rangeval(self) -> tuple[float, float]:
        """The ends of the domain, which may be wider than the grid."""
        low, high = getattr(self.curves, "domain_range", [self.grid[[0, -1]]])[0]
        return float(low), float(high)

    @property
    def matrix(self) -> FloatArray:
        """The values `[curve, point]`; several channels or infinities raise InputError."""
        if self.values.values.shape[2] > 1:
            raise InputError(
                f"{self.name} has several channels; pick one, as with x.coordinates[0]."
            )
        if (infinite_rows := np.flatnonzero(np.isinf(self.values.flat).any(axis=1))).size:
            raise InputError(
                f"{self.name} is infinite at position {format_items(infinite_rows)}; correct it, "
                "or set it to NaN to leave the curve out."
            )
        return self.values.flat

    @property
    def missing_mask(self) -> BoolArray:
        """A mask of the curves that have missing values."""
        return np.asarray(np.isnan(self.values.flat).any(axis=1))

    def take(self, rows: IntArray) -> CurveArgument:
        """Return the curves at the indices `rows`."""
        return CurveArgument(self.curves[rows], self.values.take(rows), self.name)

    def drop_incomplete(self) -> CurveArgument:
        """Return the curves without missing values, with a warning if any are dropped."""
        if not (dropped_rows := np.flatnonzero(self.missing_mask)).size:
            return self
        if len(dropped_rows) == len(self):
            raise InputError(f"Every curve in {self.name} has missing values; fill or cut them.")
        emit_warning(
            f"{format_count(len(dropped_rows), 'curve')} with missing values in {self.name} "
            f"(at position {format_items(dropped_rows)}); left out."
        )
        return self.take(np.flatnonzero(~self.missing_mask))

    def parse_on_same_grid(self, value: CurvesLike | None, name: str) -> CurveArgument:
        """Parse `value`, the argument `name`, as curves on this grid; return `self` for None."""
        if value is None:
            return self
        other = CurveArgument.from_value(parse_new_curves(value, name, self.n_points), name).values
        if not is_functional(extract_curves(value, name)):
            check_point_order(other.values, self.values, name)
            other = replace(other, grid=self.grid)
        other = other.resample_to_grid(self.grid, name)
        return CurveArgument(self.wrap_values(other.values), other, name)

    def wrap_values(self, values: FloatArray) -> FDataGrid:
        """Return `values`, for one or more curves, as an FDataGrid with this grid and labels."""
        reshaped = np.reshape(values, (-1, *self.values.values.shape[1:]))
        return to_fdatagrid(replace(self.values, values=reshaped)).copy(domain_range=self.rangeval)

    def parse_response(self, value: object, name: str) -> Column:
        """Parse `value`, the argument `name`, as one number or label for each curve."""
        column = convert_to_column(value, name)
        if isinstance(column, MatrixColumn) and 1 in column.values.shape:
            column = column.values.ravel()
        if isinstance(column, Curves | MatrixColumn):
            raise InputError(
                f"{name} must have one value for each curve, but has {column.values.shape[1]} in "
                "each row. Check the arguments' order; for curves as responses, use "
                "npfda.ffunopare_knn."
            )
        self.check_row_count(len(column), name)
        return column.remove_unused_categories() if isinstance(column, pd.Categorical) else column

    def check_row_count(self, row_count: int, name: str) -> None:
        """Raise InputError unless the argument `name`, with `row_count` rows, has one per curve."""
        if row_count != len(self):
            hint = " Transpose it: a curve goes in each row." if row_count == self.n_points else ""
            raise InputError(
                f"{name} has {format_count(row_count, 'row')}, but {self.name} has "
                f"{format_count(len(self), 'curve')}.{hint}"
            )


def parse_new_curves(value: CurvesLike, name: str, n_points: int) -> FDataGrid | FloatArray:
    """Return the argument `name` as curves to predict at.

    A matrix has no grid, so it must have `n_points` columns, or be one column of that length.
    """
    curves = extract_curves(value, name)
    if isinstance(curves, np.ndarray) and curves.shape[1] != n_points:
        if curves.shape == (n_points, 1):
            return curves.T
        raise InputError(
            f"{name} has {format_count(curves.shape[1], 'value')} in each row, but the training "
            f"curves have {n_points}. Put a curve in each row."
        )
    return curves


def mask_incomplete_curves(curves: FDataGrid | FloatArray) -> FDataGrid | FloatArray:
    """Return `curves` with every curve that has a missing value set entirely to NaN.

    This prevents the native functions from completing such curves, which R does not do.
    """
    values = curves.data_matrix if isinstance(curves, FDataGrid) else curves
    if not (isinstance(values, np.ndarray) and np.isnan(values).any()):
        return curves
    masked = values.copy()
    masked[np.isnan(values).reshape(len(values), -1).any(axis=1)] = np.nan
    return curves.copy(data_matrix=masked) if isinstance(curves, FDataGrid) else masked


def to_positional_array(result: FDataGrid | ArrayLike) -> AnyArray:
    """Return a copy of `result` as an unlabelled array, which aligns by position as R's vectors do.

    An FDataGrid gives `[curve, point]`, with a third axis only if it has several channels.
    """
    if not isinstance(result, FDataGrid):
        return np.array(result)
    values = np.array(result.data_matrix)
    return values[:, :, 0] if values.shape[2] == 1 else values


def parse_range(argument_name: str, ends: ArrayLike) -> tuple[float, float]:
    """Return `ends` as a pair of finite, strictly increasing floats, or raise InputError."""
    pair = to_float_array(ends, argument_name).ravel()
    if pair.size != 2 or not np.isfinite(pair).all() or pair[0] >= pair[1]:
        raise InputError(
            f"{argument_name} must be two increasing numbers, as (0, 1); got {ends!r}."
        )
    return float(pair[0]), float(pair[1])


def encode_class_labels(labels: Column) -> tuple[FloatArray, IntArray]:
    """Return the classes that occur in `labels` (none missing), and each label's index in them."""
    response = build_class_response({"group": labels})
    used_codes, codes = np.unique(response.observed.argmax(axis=1), return_inverse=True)
    return np.array(response.columns[used_codes]), codes


def parse_labeled_curves(
    group: ArrayLike, curves: CurveArgument
) -> tuple[CurveArgument, FloatArray, IntArray]:
    """Return the curves, the class levels and the class codes of the complete rows.

    Incomplete rows are dropped with a warning. This serves methods that model each class
    separately, so a class with fewer than `_MIN_CLASS_SIZE` curves raises InputError.
    """
    labels = curves.parse_response(group, "group")
    missing = curves.missing_mask | find_missing_rows(labels)
    if (dropped_rows := np.flatnonzero(missing)).size:
        emit_warning(
            f"{format_count(len(dropped_rows), 'row')} with missing values "
            f"(at position {format_items(dropped_rows)}); left out."
        )
    complete_rows = np.flatnonzero(~missing)
    levels, codes = encode_class_labels(take_rows(labels, complete_rows))
    if (rare_levels := levels[np.bincount(codes) < _MIN_CLASS_SIZE]).size:
        raise InputError(
            f"Each class needs {_MIN_CLASS_SIZE} curves, but {format_items(rare_levels)} has "
            "fewer; drop or merge it."
        )
    return curves.take(complete_rows), levels, codes
