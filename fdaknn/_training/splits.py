"""Splits of rows into a training set and a test set, and the checks of the `cv` option."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np

from fdaknn._utils.arrays import AnyArray, IntArray
from fdaknn._utils.formatting import format_count
from fdaknn._utils.validation import check_choice, check_integer, check_range_size, is_number
from fdaknn.exceptions import InputError, InputTypeError

# The indices of the training rows, and of the test rows.
type Split = tuple[IntArray, IntArray]

# The number of folds that replaces leave-one-out when a step that uses the response, such as PLS,
# must be refitted without the scored rows. Ten is the conventional choice.
SUPERVISED_FOLDS = 10
# The limits on the splits in `cv`, which docs/speed.md states: their number, and their total number
# of indices. Heuristics that admit leave-one-out on 10,000 rows.
_MAX_SPLIT_COUNT = 10_000
_MAX_INDEX_COUNT = 100_000_000


class Splitter(Protocol):
    """The interface of scikit-learn's cross-validation splitters."""

    def split(self, X: AnyArray, y: AnyArray, groups: AnyArray | None, /) -> Iterable[Split]: ...


@dataclass(frozen=True, eq=False, repr=False)
class SplitList:
    """A splitter with fixed `splits`, whose indices refer to all rows of the user's data."""

    splits: list[Split]

    def __repr__(self) -> str:
        return f"<list of {format_count(len(self.splits), 'split')}>"

    def split(self, X: AnyArray, y: AnyArray, groups: AnyArray | None, /) -> list[Split]:
        """Return the splits, regardless of the arguments."""
        return self.splits


def collect_splits(pairs: Iterable[Any]) -> list[Split]:
    """Return copies of the (train, test) `pairs` as arrays of indices.

    Raise InputError for an invalid pair, and as soon as the splits exceed a limit.
    """
    splits: list[Split] = []
    index_count = 0
    for pair in pairs:
        for rows in pair if isinstance(pair, tuple | list) else ():
            check_range_size(rows, "cv")
        try:
            train, test = map(np.array, pair)
            is_valid = all(
                rows.ndim == 1 and (not rows.size or (rows.dtype.kind in "iu" and rows.min() >= 0))
                for rows in (train, test)
            )
        except TypeError, ValueError:
            is_valid = False
        if not is_valid:
            raise InputError(
                "Each split in cv must be a pair (train, test) of sequences of row positions, "
                f"which are integers from 0; split {len(splits)} is not."
            )
        splits.append((train.astype(int, copy=False), test.astype(int, copy=False)))
        index_count += len(train) + len(test)
        if len(splits) > _MAX_SPLIT_COUNT or index_count > _MAX_INDEX_COUNT:
            raise InputError(
                f"cv may have at most {_MAX_SPLIT_COUNT:,} splits, with {_MAX_INDEX_COUNT:,} row "
                "indices in total."
            )
    return splits


def normalize_cv(cv: Any) -> Any:
    """Return `cv` as an int if it is an integer, and as a `SplitList` if it iterates over splits.

    Any other value is copied, so that the user cannot alter it; `check_cv` validates it.
    """
    if is_number(cv) and abs(cv) < np.inf and cv == int(cv):
        return int(cv)
    if hasattr(cv, "split") or not np.iterable(cv):
        return copy.copy(cv)
    if not (splits := collect_splits(cv)):
        raise InputError("cv has no splits. A generator can be used only once; pass a list.")
    return SplitList(splits)


def check_cv(cv: object, n_units: int, criteria: tuple[str, ...]) -> str | int | Splitter:
    """Return `cv` if it is one of `criteria`, a number of folds up to `n_units`, or a splitter."""
    if isinstance(cv, str):
        check_choice("cv, if not a number of folds or a splitter,", cv, criteria)
        return cv
    if is_number(cv):
        return check_integer("cv", cv, 2, n_units, " (the number of rows or groups)")
    if not hasattr(cv, "split"):
        raise InputTypeError(
            f"cv must be a name, a number of folds, a splitter or a list of splits; got {cv!r}."
        )
    return cast(Splitter, cv)


def reindex_splits(splits: list[Split], data_indices: IntArray, n_data_rows: int) -> list[Split]:
    """Convert `splits` of all `n_data_rows` rows into splits of the rows at `data_indices`.

    Other rows are dropped, and so is a split that is left with no test row.
    """
    positions = np.full(n_data_rows, -1)
    positions[data_indices] = np.arange(len(data_indices))
    reindexed = [
        [rows[rows >= 0] for rows in (positions[train], positions[test])] for train, test in splits
    ]
    return [(train, test) for train, test in reindexed if len(test)]


def check_splits(splits: list[Split], unit_of_row: IntArray, cv: Splitter) -> None:
    """Raise InputError if `splits` or a side of one is empty, or if a unit is on both sides."""
    for train, test in splits:
        if not len(train) or not len(test):
            raise InputError(f"cv={cv!r} gave a split with no training rows or no test rows.")
        if np.intersect1d(unit_of_row[train], unit_of_row[test]).size:
            raise InputError(
                f"cv={cv!r} puts a row or a group on both sides of a split. With groups, "
                "use a number of folds or a splitter such as GroupKFold."
            )
    if not splits:
        raise InputError(f"cv={cv!r} gave no splits.")
