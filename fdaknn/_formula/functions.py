"""The functions and constants that every formula can use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves
from fdaknn._formula import factors, transformations
from fdaknn._formula.coercion import (
    FormulaValue,
    broadcast_by_row,
    coerce_to_common_type,
    coerce_to_numeric,
    coerce_to_text,
    decode_logical,
    encode_logical,
    is_factor,
    is_logical,
    is_text,
    set_missing,
    to_formula_array,
    to_formula_value,
)
from fdaknn._formula.operators import OPERATORS, build_sequence
from fdaknn._frames.fdatagrid import is_functional, to_float_array
from fdaknn._frames.grid_vectors import align_grid_vector, order_by_columns
from fdaknn._frames.table import MatrixColumn, convert_to_column
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_integer, ensure_list
from fdaknn.exceptions import InputError


@dataclass(frozen=True)
class StatefulFunction:
    """A formula function whose value in one row depends on the other rows.

    `fit` takes the call's arguments on the training rows, and returns a function of the first
    argument alone, which applies to any rows. `is_summary` marks statistics such as `mean`.
    """

    fit: Callable[..., Callable[[FormulaValue], FormulaValue]]
    is_summary: bool = False

    def __call__(
        self, x: FormulaValue, *arguments: FormulaValue, **keywords: FormulaValue
    ) -> FormulaValue:
        """Fit to `x`, and apply the result to `x`."""
        return self.fit(x, *arguments, **keywords)(x)


def _make_summary(
    statistic: Callable[..., FormulaValue], pools_arguments: bool = False
) -> StatefulFunction:
    """Return a formula function that computes `statistic` of the values that are not missing.

    If `pools_arguments`, all positional arguments are data; otherwise only the first is.
    """

    def fit(
        x: FormulaValue, *others: FormulaValue, na_rm: bool = True, **keywords: FormulaValue
    ) -> FormulaValue:
        if not na_rm:
            raise InputError("summaries always ignore missing values; leave na.rm out")
        if is_functional(x):
            raise InputError(
                "it summarises a column of numbers, not curves. For each curve's own mean, write "
                "x.data_matrix.mean(axis=(1, 2))"
            )
        pooled, others = ((x, *others), ()) if pools_arguments else ((x,), others)
        values = np.concatenate(
            [to_formula_array(coerce_to_numeric(vector)).ravel() for vector in pooled]
        )
        value = statistic(pd.Series(values).dropna(), *others, **keywords)
        return lambda _: value

    return StatefulFunction(fit, is_summary=True)


def _compute_quantiles(
    values: pd.Series, probs: FormulaValue = (0, 0.25, 0.5, 0.75, 1)
) -> FormulaValue:
    """Return the quantiles of `values` at `probs`, or NaN if `values` is empty."""
    return np.quantile(values if len(values) else [np.nan], probs)


def fit_scale(
    x: FormulaValue, center: FormulaValue = True, scale: FormulaValue = True, *, aligns: bool = True
) -> FormulaValue:
    """Return R's `scale`, fitted to a vector, the columns of a matrix, or the points of curves.

    If `aligns`, a Series as `center` or `scale` is matched to the columns or points by its index.
    """

    def resolve_argument(
        argument: FormulaValue, estimate: FloatArray, neutral: float
    ) -> FormulaValue:
        if isinstance(argument, bool | np.bool_):
            return estimate if argument else neutral
        if aligns and isinstance(column, Curves):
            argument = align_grid_vector(argument, column, "center or scale")
        elif aligns:
            argument = order_by_columns(argument, column)
        if np.size(argument) != estimate.size:
            raise InputError("center and scale take TRUE, FALSE, or a number for each column")
        numbers = to_float_array(coerce_to_numeric(argument), "center or scale")
        return numbers.reshape(estimate.shape)

    column = convert_to_column(coerce_to_numeric(x), "x")
    values = (
        column.values if isinstance(column, Curves | MatrixColumn) else to_float_array(column, "x")
    )
    counts = (~np.isnan(values)).sum(axis=0)
    location = resolve_argument(center, np.nansum(values, axis=0) / counts, 0.0)
    sum_of_squares = np.nansum((values - location) ** 2, axis=0)
    spread = resolve_argument(scale, np.sqrt(sum_of_squares / np.maximum(counts - 1, 1)), 1.0)
    if not np.all(spread):
        raise InputError("a column or point has the same value in every row, so it has no scale")

    def apply_scaling(new: FormulaValue) -> FormulaValue:
        column = convert_to_column(coerce_to_numeric(new), "x")
        if isinstance(column, Curves | MatrixColumn):
            return to_formula_value(replace(column, values=(column.values - location) / spread))
        return to_formula_value((to_float_array(column, "x") - location) / spread)

    return apply_scaling


def _check_no_factors(*values: FormulaValue) -> None:
    """Raise InputError if one of `values` is a factor, for which R would use the level numbers."""
    if any(map(is_factor, values)):
        raise InputError(
            "R would take a factor's positions here; for its labels, write np.asarray(f)"
        )


def _combine_values(*values: FormulaValue) -> list[FormulaValue]:
    """Return `values` as one list, all as text if any is text, as R's `c` does."""
    _check_no_factors(*values)
    elements = [element for value in values if value is not None for element in ensure_list(value)]
    has_text = any(isinstance(element, str) for element in elements)
    return [coerce_to_text(element).item() for element in elements] if has_text else elements


def _ifelse(test: FormulaValue, yes: FormulaValue, no: FormulaValue) -> FormulaValue:
    """Return `yes` where `test` is true, `no` where it is false, and otherwise a missing value."""
    _check_no_factors(yes, no)
    if is_text(yes) or is_text(no):
        branches = coerce_to_common_type(yes, no)
    elif is_logical(yes) and is_logical(no):
        branches = [decode_logical(encode_logical(branch)) for branch in (yes, no)]
    else:
        branches = [to_formula_array(coerce_to_numeric(branch)) for branch in (yes, no)]
    condition = encode_logical(test)
    test, yes, no = broadcast_by_row(condition, *branches)
    chosen: FormulaValue = np.where(test == 1, yes, no)
    if chosen.size != condition.size:
        raise InputError("ifelse needs a condition for each of its values")
    return set_missing(chosen, np.isnan(test))


def _log(x: FormulaValue, base: FormulaValue = None) -> FormulaValue:
    """Return the logarithm of `x` to `base`, by default e."""
    if base is None:
        return np.log(coerce_to_numeric(x))
    x, base = broadcast_by_row(coerce_to_numeric(x), coerce_to_numeric(base))
    if np.ndim(base) == 0 and base in (2, 10):  # As in R, so that log(1000, 10) is exactly 3.
        return np.log2(x) if base == 2 else np.log10(x)
    return np.log(x) / np.log(base)


def _round(x: FormulaValue, digits: int = 0) -> FormulaValue:
    """Round `x` by R's rule: to the candidate that is nearer as a float, with ties to even."""
    scale = 10.0 ** check_integer("digits", digits, -15, 15)
    if is_functional(x):
        return x.round(digits)
    x = coerce_to_numeric(x)
    floored = np.floor(x * scale)
    error_down, error_up = x - floored / scale, np.ceil(x * scale) / scale - x
    is_tie = (error_up == error_down) & (error_up > 0)
    rounds_up = (error_up < error_down) | (is_tie & (floored % 2 == 1))
    rounded = (floored + rounds_up) / scale
    if digits <= 0 and np.ndim(x) == 0 and np.isfinite(x):
        return round(rounded)
    return rounded


def _make_parallel_extreme(
    nan_propagating: np.ufunc, nan_ignoring: np.ufunc
) -> Callable[..., FormulaValue]:
    """Return R's `pmin` or `pmax`, whose `na_rm` selects between the two ufuncs."""

    def compute_extreme(*values: FormulaValue, na_rm: bool = False) -> FormulaValue:
        ufunc = nan_ignoring if na_rm else nan_propagating
        return reduce(ufunc, broadcast_by_row(*map(coerce_to_numeric, values)))

    return compute_extreme


def _wrap_ufunc(function: np.ufunc) -> Callable[[FormulaValue], FormulaValue]:
    """Return `function` restricted to one numeric argument; NumPy would take a second as `out`."""
    return lambda x: function(coerce_to_numeric(x))


# The functions that are NumPy's ufunc of the same name.
_UFUNC_NAMES = (
    "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "tan", "tanh", "floor", "sign",
)  # fmt: skip

# The namespace of every formula. The keys, and the functions' parameter names, are public.
FORMULA_FUNCTIONS: dict[str, FormulaValue] = {
    **OPERATORS,
    **{name: _wrap_ufunc(getattr(np, name)) for name in _UFUNC_NAMES},
    "ceiling": _wrap_ufunc(np.ceil),
    "log": _log,
    "round": _round,
    "I": lambda x: x,
    "ifelse": _ifelse,
    "pmin": _make_parallel_extreme(np.minimum, np.fmin),
    "pmax": _make_parallel_extreme(np.maximum, np.fmax),
    "c": _combine_values,
    "seq": build_sequence,
    "scale": StatefulFunction(fit_scale),
    "mean": _make_summary(lambda values: values.mean()),
    "median": _make_summary(lambda values: values.median()),
    "sd": _make_summary(lambda values: values.std()),
    "quantile": _make_summary(_compute_quantiles),
    "min": _make_summary(lambda values: values.min(), pools_arguments=True),
    "max": _make_summary(lambda values: values.max(), pools_arguments=True),
    "sum": _make_summary(lambda values: values.sum(), pools_arguments=True),
    "factor": factors.factor,
    "as_factor": lambda x: x if is_factor(x) else factors.factor(x),
    "cut": factors.cut,
    "relevel": StatefulFunction(factors.fit_relevel),
    "as_numeric": StatefulFunction(factors.fit_as_numeric),
    "as_integer": StatefulFunction(factors.fit_as_integer),
    "between": transformations.between,
    "snv": transformations.snv,
    "msc": StatefulFunction(transformations.fit_msc),
    "detrend": transformations.detrend,
    "savgol": transformations.savgol,
    "deriv": transformations.deriv,
    "np": np,
    "pi": np.pi,
    **dict.fromkeys(("Inf", "inf"), np.inf),
    **dict.fromkeys(("TRUE", "T"), True),
    **dict.fromkeys(("FALSE", "F"), False),
    "NULL": None,
    "NA": np.nan,
}
