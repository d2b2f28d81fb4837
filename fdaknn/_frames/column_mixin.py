"""The methods of pandas' extension arrays that gridded and irregular curves share."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from skfda.representation import FData

from fdaknn._utils.arrays import AnyArray, BoolArray, IntArray


def is_missing_scalar(value: object) -> bool:
    """Return True if `value` is a scalar that pandas treats as missing."""
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def is_single_curve(value: object) -> bool:
    """Return True if `value` is a sample of one curve, which is an element of a column."""
    return isinstance(value, FData) and len(value) == 1


class CurveColumnMixin(ExtensionArray):  # type: ignore[misc]
    """A column whose elements are samples of one curve, which pandas would take for sequences.

    A subclass provides `_values_for_factorize`, `_values_for_argsort` and `format_sparklines`.
    """

    def __call__(self, points: Any, **options: Any) -> Any:
        """Evaluate the curves at `points`.

        Given a frame of the same length or a Series of curves, return `self`, since pandas'
        `assign`, `where` and `mask` call their arguments.
        """
        if isinstance(points, pd.DataFrame) and len(points) == len(self):
            return self
        if isinstance(points, pd.Series) and isinstance(points.array, FData):
            return self
        return FData.__call__(self, points, **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> AnyArray:
        if copy is False:
            raise ValueError("Curves cannot become a NumPy array of objects without a copy.")
        return np.asarray(FData.__array__(self))

    def __contains__(self, item: object) -> bool:
        if is_single_curve(item) and pd.isna(item).all():
            item = pd.NA
        return bool(ExtensionArray.__contains__(self, item))

    def __hash__(self) -> int:
        """Return the hash of a single curve, for pandas to sort, group or merge by curves."""
        if len(self) != 1:
            raise TypeError(f"unhashable type: '{type(self).__name__}' of {len(self)} curves")
        return hash(self._values_for_factorize()[0][0])

    def _check_writable(self) -> None:
        """Raise ValueError if pandas has marked the column as read-only."""
        if self._readonly:
            raise ValueError("Cannot modify read-only array")

    def _parse_row_key(self, key: Any) -> Any:
        """Return the row indexer `key` as an integer, a slice, or an integer or boolean array."""
        if isinstance(key, tuple):  # pandas writes [..., rows] and [rows, ...].
            (key,) = (part for part in key if part is not Ellipsis)
        if not (pd.api.types.is_list_like(key) or isinstance(key, slice | int | np.integer)):
            raise IndexError(f"Curves are selected by integers, slices or masks; got {key!r}.")
        return pd.api.indexers.check_array_indexer(self, key)

    def _cast_pointwise_result(self, values: Any) -> Any:
        """Return the results of a function of each curve or group as an array of their own type."""
        values = pd.Series(list(values), dtype=object).to_numpy()
        is_curve = np.array([is_single_curve(value) for value in values], dtype=bool)
        if all(map(is_missing_scalar, values[~is_curve])) and (is_curve.any() or not len(values)):
            dtypes = [curve.dtype for curve in values[is_curve]] or [self.dtype]
            if all(dtype == dtypes[0] for dtype in dtypes):
                return dtypes[0].construct_array_type()._from_sequence(values, dtype=dtypes[0])
        return pd.Series(values, dtype=object).infer_objects().values

    def _putmask(self, mask: BoolArray, value: Any) -> None:
        is_aligned = pd.api.types.is_list_like(value) and len(value) != 1
        self[mask] = self._from_sequence(value, dtype=self.dtype)[mask] if is_aligned else value

    def _where(self, mask: BoolArray, value: Any) -> Any:
        result = self.copy()
        result._putmask(~mask, value)
        return result

    def fillna(self, value: Any, limit: int | None = None, copy: bool = True) -> Any:
        """Return the curves with up to `limit` missing ones replaced by `value`.

        `value` is one curve, or a curve for each row.
        """
        if is_single_curve(value):
            value = value[np.zeros(len(self), dtype=int)]
        return ExtensionArray.fillna(self, value, limit, copy)

    def factorize(self, use_na_sentinel: bool = True) -> tuple[IntArray, Any]:
        """Return an integer code for each curve, and the distinct curves."""
        keys, _ = self._values_for_factorize()
        codes, _ = pd.factorize(keys, use_na_sentinel=use_na_sentinel)
        distinct_codes, first_indices = np.unique(codes, return_index=True)
        return codes, self[first_indices[distinct_codes >= 0]]

    def unique(self) -> Any:
        """Return the distinct curves, in order of appearance."""
        return self.factorize(use_na_sentinel=False)[1]

    def duplicated(self, keep: str | bool = "first") -> BoolArray:
        """Return the mask of duplicate curves. `keep` says which occurrence is left unmarked."""
        return np.asarray(pd.Index(self.factorize()[0]).duplicated(keep))

    def value_counts(self, dropna: bool = True) -> pd.Series:
        """Return the number of occurrences of each distinct curve, indexed by its sparkline."""
        codes, distinct = self.factorize(use_na_sentinel=dropna)
        counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
        return pd.Series(counts, distinct.format_sparklines(), dtype="Int64", name="count")
