"""The values that a formula's code operates on, and R's rules for coercing their types."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fdaknn._curves.curves import Curves
from fdaknn._frames.fdatagrid import is_functional, to_fdatagrid, to_float_array
from fdaknn._frames.table import Column, MatrixColumn
from fdaknn._utils.formatting import format_items
from fdaknn.exceptions import InputError

# Whatever a formula's code may yield: a number, text, a list, an array, a Series, curves, ...
type FormulaValue = Any
# The array form of such a value, of any dtype.
type FormulaArray = NDArray[Any]

# The results of pandas' `infer_dtype` that count as numbers, and as text.
_NUMERIC_TYPES = ("boolean", "integer", "floating", "mixed-integer-float", "empty")
_TEXT_TYPES = ("string", "mixed", "mixed-integer")


def to_formula_value(column: Column) -> FormulaValue:
    """Return `column` as a formula's code receives it: an FDataGrid, array, frame or Series."""
    if isinstance(column, Curves):
        return to_fdatagrid(column)
    if isinstance(column, MatrixColumn):
        return column.to_array_or_frame()
    if column.dtype.kind in "iuf":
        # Narrow types would overflow in sums, and unsigned ones wrap round in differences.
        fits_int64 = column.dtype.kind != "f" and column.max(initial=0) < 2**63
        column = column.astype(np.int64 if fits_int64 else float, copy=False)
    return pd.Series(column, dtype=object if column.dtype == object else None)


def is_factor(value: FormulaValue) -> bool:
    """Return True if `value` is a Categorical, or a Series of categorical dtype."""
    return isinstance(getattr(value, "dtype", None), pd.CategoricalDtype)


def to_formula_array(value: FormulaValue) -> FormulaArray:
    """Return `value` as an array; a factor gives its labels. NULL and curves raise InputError."""
    if value is None:
        raise InputError("NULL has no value to compute with; a missing value is written NA")
    if is_functional(value):
        raise InputError("it takes a number in each row, not a curve")
    if isinstance(value, list | tuple | set | frozenset):
        value = list(value)
        has_text = any(isinstance(element, str) for element in value)
        return np.array(value, object if has_text else None)
    return np.asarray(value, object if is_factor(value) or isinstance(value, str) else None)


def _infer_value_type(value: FormulaValue) -> str:
    """Return pandas' inferred type of the elements of `value`."""
    return str(pd.api.types.infer_dtype(to_formula_array(value).ravel()))


def is_text(value: FormulaValue) -> bool:
    """Return True if `value` holds text, or is a factor whose labels are text."""
    return not is_functional(value) and _infer_value_type(value) in _TEXT_TYPES


def is_logical(value: FormulaValue) -> bool:
    """Return True if every element of `value` is a boolean or is missing."""
    return _infer_value_type(value) == "boolean" or bool(np.all(pd.isna(to_formula_array(value))))


def coerce_logical_to_numeric(value: FormulaValue) -> FormulaValue:
    """Return `value` with booleans as 0 and 1, and missing numbers as NaN.

    NumPy would otherwise add booleans as a logical or.
    """
    if isinstance(value, bool | np.bool_):
        return int(value)
    if not isinstance(value, pd.Series | np.ndarray):
        return value
    if value.dtype == object and _infer_value_type(value) in _NUMERIC_TYPES:
        return to_float_array(value, "a condition")
    return value.astype(int) if value.dtype == bool else value


def coerce_to_numeric(value: FormulaValue) -> FormulaValue:
    """Return `value` as an operand for arithmetic, or raise InputError if it is a factor or text.

    Series, frames and curves keep their type.
    """
    if is_factor(value):
        raise InputError("a factor has labels, not numbers; as.integer gives their positions")
    if is_text(value):
        raise InputError("it takes numbers, not text; as.numeric converts text such as '10'")
    return coerce_logical_to_numeric(
        to_formula_array(value) if isinstance(value, list | tuple | range) else value
    )


def encode_logical(value: FormulaValue) -> FormulaArray:
    """Return `value` as floats: 0 for false, 1 for true or any nonzero number, NaN for missing."""
    return np.asarray(np.sign(np.abs(to_formula_array(coerce_to_numeric(value)).astype(float))))


def decode_logical(values: FormulaArray) -> FormulaValue:
    """Return the output of `encode_logical` as booleans, with None for NaN."""
    return set_missing(values == 1, np.isnan(values))


def set_missing(values: FormulaValue, mask: FormulaValue) -> FormulaValue:
    """Return `values` made missing at `mask`: NaN among numbers, and None among other types."""
    if not np.any(mask):
        return values
    values = np.asarray(values)
    if values.dtype.kind in "fiu":
        return np.where(mask, np.nan, values)
    return np.where(mask, np.array(None), values.astype(object))


def _format_r_character(element: object) -> str:
    """Return the scalar `element` as R's `as.character` writes it."""
    if isinstance(element, bool | np.bool_):
        return str(element).upper()
    if not isinstance(element, str | Real):
        raise InputError(
            f"{format_items([element])} cannot be matched with text; convert one of the two"
        )
    if isinstance(element, str | int | np.integer):
        return str(element)
    # R keeps 15 digits, and writes an exponent where that is shorter.
    rounded = float(f"{float(element):.15g}") + 0.0
    fixed = np.format_float_positional(rounded, trim="-")
    return min(fixed, np.format_float_scientific(rounded, trim="-"), key=len).replace("inf", "Inf")


def coerce_to_text(value: FormulaValue) -> FormulaArray:
    """Return R's `as.character(value)`, with None for missing elements."""
    values = to_formula_array(value)
    codes, distinct = pd.factorize(values.ravel())
    labels = np.array([*map(_format_r_character, distinct), None], object)
    return np.asarray(labels[codes]).reshape(values.shape)


def coerce_to_common_type(*values: FormulaValue) -> list[FormulaArray]:
    """Return `values` as arrays that can be matched: all as text if any of them is text."""
    if any(map(is_text, values)):
        return [coerce_to_text(value) for value in values]
    return [coerce_logical_to_numeric(to_formula_array(value)) for value in values]


def find_level_indices(values: FormulaValue, levels: FormulaValue) -> FormulaArray:
    """Return the 0-based index in `levels` of each of `values`, or -1 for a missing value.

    Raise InputError if a level is repeated, or if a value is not among the levels.
    """
    coerced_values, coerced_levels = (
        np.atleast_1d(array) for array in coerce_to_common_type(values, levels)
    )
    if not (index := pd.Index(coerced_levels)).is_unique:
        raise InputError(f"the levels repeat {format_items(index[index.duplicated()])}")
    indices = np.where(pd.isna(coerced_values), -1, index.get_indexer(coerced_values))
    is_unmatched = (indices < 0) & ~pd.isna(coerced_values)
    if (unmatched := np.atleast_1d(to_formula_array(values))[is_unmatched]).size:
        raise InputError(
            f"the levels ({format_items(np.atleast_1d(to_formula_array(levels)), 10)}) lack "
            f"{format_items(pd.unique(unmatched))}; correct that, or drop those rows"
        )
    return indices


def broadcast_by_row(*values: FormulaValue) -> list[FormulaValue]:
    """Return `values` shaped to broadcast as in R: beside a matrix, a vector has one value a row.

    R would also recycle a shorter vector, making the result depend on the order of rows. That
    raises InputError, unless its length is 1.
    """
    wide_flags = [is_functional(value) or np.ndim(value) > 1 for value in values]
    lengths = {
        len(value)
        for value, is_wide in zip(values, wide_flags, strict=True)
        if is_wide or np.ndim(value)
    }
    if len(lengths - {1}) > 1:
        remedy = "; for a value in each column, write np.atleast_2d(v)" * any(wide_flags)
        raise InputError(f"its parts differ in length ({format_items(sorted(lengths))}){remedy}")
    if not any(wide_flags):
        return list(values)
    # scikit-fda itself matches a vector with the rows of its curves.
    dimension_count = max(1 if is_functional(value) else np.ndim(value) for value in values)
    return [
        value
        if is_wide or not np.ndim(value)
        else to_formula_array(value).reshape(-1, *[1] * (dimension_count - 1))
        for value, is_wide in zip(values, wide_flags, strict=True)
    ]
