"""Checks that row labels do not contradict the matching of rows by position."""

import numpy as np
import pandas as pd

from fdaknn.exceptions import InputError


def has_conflicting_order(index: pd.Index, other: pd.Index) -> bool:
    """Return True if `index` and `other` have equal length and order shared labels differently."""
    if len(index) != len(other) or index.equals(other):
        return False
    labels = index.to_flat_index().astype(object).append(other.to_flat_index().astype(object))
    codes, other_codes = np.split(pd.factorize(labels, use_na_sentinel=False)[0], 2)
    if np.array_equal(np.sort(codes), np.sort(other_codes)):
        return not np.array_equal(codes, other_codes)
    # Row numbers are not comparable with the labels of a subset. A lag preserves the order.
    if is_row_numbering(index) or is_row_numbering(other):
        return False
    shared_codes = (
        pd.unique(codes[np.isin(codes, other_codes)]),
        pd.unique(other_codes[np.isin(other_codes, codes)]),
    )
    return not np.array_equal(*shared_codes)


def is_row_numbering(index: pd.Index) -> bool:
    """Return True if `index` holds consecutive integers that start at 0 or 1."""
    return any(index.equals(pd.RangeIndex(start, start + len(index))) for start in (0, 1))


def check_row_order(first: object, second: object, first_name: str, second_name: str) -> None:
    """Raise InputError if the row labels of `first` and `second` are in different orders.

    Only Series and frames are checked. `first_name` and `second_name` are for the message.
    """
    indexes = [
        variable.index
        for variable in (first, second)
        if isinstance(variable, pd.Series | pd.DataFrame)
    ]
    if len(indexes) == 2 and has_conflicting_order(*indexes):
        raise InputError(
            f"{second_name!r} and {first_name!r} have the same row labels in different orders. To "
            "pair rows by label, reorder one with .loc[other.index]; to pair them by position, "
            "give one the other's labels with .set_axis(other.index)."
        )
