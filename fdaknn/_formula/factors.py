"""R's functions that create and convert factors."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd

from fdaknn._formula.coercion import (
    FormulaValue,
    coerce_to_numeric,
    find_level_indices,
    is_factor,
    is_text,
    to_formula_array,
)
from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import MAX_OPTION_LENGTH, check_integer, ensure_list
from fdaknn.exceptions import InputError


def _to_categorical(x: FormulaValue) -> pd.Categorical:
    """Return `x` as a Categorical, keeping its levels if it is a factor."""
    return pd.Categorical(x if is_factor(x) else to_formula_array(x))


def factor(
    x: FormulaValue, levels: FormulaValue = None, labels: FormulaValue = None
) -> pd.Categorical:
    """Return `x` as a factor with `levels`, renamed to `labels`, as R's `factor` does."""
    if levels is None and labels is not None:
        raise InputError("labels requires levels=, with the level that each label renames")
    if levels is None:
        return _to_categorical(x).remove_unused_categories()
    names = ensure_list(levels if labels is None else labels)
    if len(names) != len(ensure_list(levels)):
        raise InputError("labels must be as many as the levels")
    return pd.Categorical.from_codes(find_level_indices(x, ensure_list(levels)), names)


def fit_relevel(x: FormulaValue, ref: FormulaValue) -> Callable[[FormulaValue], pd.Categorical]:
    """Return R's `relevel` for the levels of `x`. `ref` is a level, or its 1-based position."""
    levels = _to_categorical(x).categories
    if isinstance(ref, str):
        index = find_level_indices(ref, levels)[0]
    elif is_factor(x) or is_text(x):
        index = check_integer("ref, if it is not a level in quotes,", ref, 1, len(levels)) - 1
    else:
        raise InputError(
            "relevel takes a factor; write relevel(factor(a), ref='2') for the level 2"
        )
    return lambda values: factor(values, [levels[index], *levels.delete(index)])


def fit_as_numeric(x: FormulaValue) -> Callable[[FormulaValue], FloatArray]:
    """Return R's `as.numeric`, which for a factor gives 1-based positions in the levels of `x`."""
    if not is_factor(x):
        return lambda values: to_float_array(to_formula_array(values), "the value")
    levels = x.dtype.categories

    def to_level_numbers(values: FormulaValue) -> FloatArray:
        indices = find_level_indices(values, levels)
        return np.where(indices < 0, np.nan, indices + 1.0)

    return to_level_numbers


def fit_as_integer(x: FormulaValue) -> Callable[[FormulaValue], FloatArray]:
    """Return R's `as.integer`: `as.numeric` for the levels of `x`, truncated towards zero."""
    as_numeric = fit_as_numeric(x)
    return lambda values: np.trunc(as_numeric(values))


def _format_interval_labels(breaks: FloatArray, right: bool, include_lowest: bool) -> list[str]:
    """Return R's interval labels, with enough digits (at least 3) to distinguish the `breaks`."""
    for digits in range(3, 18):
        texts = [f"{point + 0:.{digits}g}".replace("inf", "Inf") for point in breaks]
        if len(set(texts)) == len(texts):
            break
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(texts)]
    if include_lowest and right:
        labels[0] = f"[{labels[0][1:]}"
    elif include_lowest:
        labels[-1] = f"{labels[-1][:-1]}]"
    return labels


def cut(
    x: FormulaValue,
    breaks: FormulaValue,
    labels: FormulaValue = None,
    include_lowest: bool = False,
    right: bool = True,
) -> FormulaValue:
    """Return the interval of each `x` as an ordered factor, as R's `cut` does for listed `breaks`.

    With `labels=False`, return 1-based interval numbers. A value outside the breaks is missing.
    """
    x = to_formula_array(coerce_to_numeric(x))
    ensure_list(breaks, "breaks", MAX_OPTION_LENGTH)
    sorted_breaks = np.sort(to_float_array(coerce_to_numeric(breaks), "breaks"), axis=None)
    if len(sorted_breaks) < 2 or not (sorted_breaks[:-1] < sorted_breaks[1:]).all():
        raise InputError("cut needs distinct breaks listed, as in cut(a, c(0, 10, Inf))")
    indices = np.searchsorted(sorted_breaks, x, "left" if right else "right")
    if include_lowest:  # As in R, this closes whichever outer end is open.
        indices = indices + (x == sorted_breaks[0]) if right else indices - (x == sorted_breaks[-1])
    codes = np.where(indices < len(sorted_breaks), indices, 0) - 1
    if labels is False:
        return codes + 1 if (codes >= 0).all() else np.where(codes < 0, np.nan, codes + 1)
    names = (
        _format_interval_labels(sorted_breaks, right, include_lowest)
        if labels is None
        else ensure_list(labels)
    )
    if len(names) != len(sorted_breaks) - 1:
        raise InputError(f"cut needs a label for each of its {len(sorted_breaks) - 1} intervals")
    return pd.Categorical.from_codes(codes, names, ordered=True)
