"""R's operators, applied to columns."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np
import pandas as pd

from fdaknn._formula.coercion import (
    FormulaValue,
    broadcast_by_row,
    coerce_logical_to_numeric,
    coerce_to_common_type,
    coerce_to_numeric,
    decode_logical,
    encode_logical,
    find_level_indices,
    is_factor,
    is_text,
    set_missing,
    to_formula_array,
)
from fdaknn._frames.fdatagrid import is_functional
from fdaknn._utils.formatting import format_items
from fdaknn._utils.validation import MAX_LIST_LENGTH, is_number
from fdaknn.exceptions import InputError


def _promote_to_float(value: FormulaValue) -> FormulaValue:
    """Return integers in `value` as floats, which cannot wrap round and can be divided by zero."""
    if isinstance(value, pd.Series | np.ndarray):
        return value.astype(float) if value.dtype.kind in "iu" else value
    return np.float64(value) if isinstance(value, int | float) else value


def apply_python_arithmetic(
    operation: str, left: FormulaValue, right: FormulaValue
) -> FormulaValue:
    """Apply `operator.<operation>`, with Python's rules for lists, text and broadcasting."""
    left, right = coerce_logical_to_numeric(left), coerce_logical_to_numeric(right)
    if any(isinstance(operand, list | tuple | str) for operand in (left, right)):
        return getattr(operator, operation)(left, right)
    if operation == "pow" and is_functional(left):
        return np.power(left, right)  # FDataGrid has no ** of its own.
    # Integers stay integers where that is exact, for use as labels, counts and indices.
    is_integer = isinstance(left, int) and isinstance(right, int) and operation != "truediv"
    is_integer_division = operation in ("mod", "floordiv")
    if operation in ("mul", "truediv", "pow") or (is_integer_division and not np.all(right)):
        left, right = _promote_to_float(left), _promote_to_float(right)
    value = getattr(operator, operation)(left, right)
    return int(value) if is_integer and abs(value) < 2**53 and value % 1 == 0 else value


def _apply_r_arithmetic(operation: str, left: FormulaValue, right: FormulaValue) -> FormulaValue:
    """Apply `operator.<operation>`, with R's rules for coercion and for matching rows."""
    if operation == "matmul":
        return left @ right
    return apply_python_arithmetic(
        operation, *broadcast_by_row(coerce_to_numeric(left), coerce_to_numeric(right))
    )


def _floor_divide(left: FormulaValue, right: FormulaValue) -> FormulaValue:
    """Return R's `left %/% right`. NumPy would give NaN for an infinity, and a signed zero."""
    ratio = _apply_r_arithmetic("truediv", left, right)
    floored = _apply_r_arithmetic("floordiv", left, right) + 0
    return np.where(np.isinf(ratio), ratio, floored) if np.any(np.isinf(ratio)) else floored


def _make_logical_operator(absorbing_value: int) -> Callable[..., FormulaValue]:
    """Return R's three-valued `&` if `absorbing_value` is 0, or `|` if it is 1.

    One operand of that value decides the result, even if the others are missing.
    """

    def combine(left: FormulaValue, right: FormulaValue) -> FormulaValue:
        is_absorbed = (left == absorbing_value) | (right == absorbing_value)
        return np.where(is_absorbed, absorbing_value, (left + right) / 2)

    return lambda *values: decode_logical(
        reduce(combine, broadcast_by_row(*map(encode_logical, values)))
    )


def _to_level_ranks(left: FormulaValue, right: FormulaValue) -> list[FormulaValue]:
    """Return `left` and `right` as positions in the levels of the ordered factor among them."""
    factors = [operand for operand in (left, right) if is_factor(operand)]
    if not all(operand.dtype.ordered and operand.dtype == factors[0].dtype for operand in factors):
        raise InputError("only factors with ordered levels compare by order; use == or %in%")
    ranks = [find_level_indices(operand, factors[0].dtype.categories) for operand in (left, right)]
    return [set_missing(rank, rank < 0) for rank in ranks]


def _compare_values(operation: str, left: FormulaValue, right: FormulaValue) -> FormulaValue:
    """Apply the comparison `operator.<operation>` with R's coercion, propagating missing values."""
    has_factor, is_ordering = is_factor(left) or is_factor(right), operation not in ("eq", "ne")
    level_sets = {
        frozenset(operand.dtype.categories) for operand in (left, right) if is_factor(operand)
    }
    if len(level_sets) > 1:
        raise InputError("two factors compare only if they have the same levels")
    if has_factor and is_ordering:
        left, right = _to_level_ranks(left, right)
    elif is_ordering and is_text(left) != is_text(right):
        raise InputError("R would order these numbers as text; convert the text with as.numeric")
    elif has_factor or is_text(left) or is_text(right):
        left, right = coerce_to_common_type(left, right)
    else:
        left, right = coerce_to_numeric(left), coerce_to_numeric(right)
    left, right = broadcast_by_row(left, right)
    is_missing = pd.isna(to_formula_array(left)) | pd.isna(to_formula_array(right))
    if is_text(left):  # None cannot be ordered.
        left, right = (np.where(is_missing, "", operand) for operand in (left, right))
    return set_missing(getattr(operator, operation)(left, right), is_missing)


def _test_membership(values: FormulaValue, candidates: FormulaValue) -> FormulaValue:
    """Return whether each of `values` is in `candidates`, without converting numbers to text."""
    values = to_formula_array(values)
    is_member = pd.Series(values.ravel()).isin(to_formula_array(candidates).ravel())
    return is_member.to_numpy().reshape(values.shape)


def build_sequence(
    from_: float, to: float, by: float | None = None, length_out: float | None = None
) -> FormulaValue:
    """Return R's `seq(from, to, by, length.out)`; with two arguments, R's `from:to`."""
    arguments = [
        coerce_logical_to_numeric(argument)
        for argument in (from_, to, by, length_out)
        if argument is not None
    ]
    if not all(is_number(argument) and np.isfinite(float(argument)) for argument in arguments):
        raise InputError("a sequence takes single finite numbers")
    if length_out is not None and by is not None:
        raise InputError("seq takes by or length.out, not both")
    step = (1 if to >= from_ else -1) if by is None else by
    if step == 0 or (to - from_) / step < 0:
        raise InputError(f"steps of {format_items([step])} do not lead from {from_} to {to}")
    # R's allowance for rounding, so that seq(0, 0.3, 0.1) reaches its end.
    count = np.floor((to - from_) / step + 1e-10) + 1 if length_out is None else np.ceil(length_out)
    if count > MAX_LIST_LENGTH:
        raise InputError(f"a sequence may have at most {MAX_LIST_LENGTH:,} values")
    if length_out is not None:
        return np.linspace(from_, to, int(count))
    values = from_ + step * np.arange(int(count))
    return np.clip(values, min(from_, to), max(from_, to)) if values.dtype.kind == "f" else values


# The functions that generated formula code calls in place of operators; see `vectorize_code`.
OPERATORS: dict[str, Callable[..., FormulaValue]] = {
    "__and": _make_logical_operator(0),
    "__or": _make_logical_operator(1),
    "__not": lambda value: decode_logical(1 - encode_logical(value)),
    "__compare": _compare_values,
    "__is_member": _test_membership,
    "__python_arithmetic": apply_python_arithmetic,
    "__r_arithmetic": _apply_r_arithmetic,
    "__to_numeric": coerce_to_numeric,
    "__in": lambda values, among: _test_membership(*coerce_to_common_type(values, among)),
    "__mod": lambda left, right: _apply_r_arithmetic("mod", left, right) + 0,
    "__div": _floor_divide,
    "__to": build_sequence,
}
