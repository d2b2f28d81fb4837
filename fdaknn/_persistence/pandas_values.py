"""pandas objects as NumPy arrays and built-in values, which any later pandas can load."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.tseries.frequencies import to_offset

_MISSING_VALUES = {"NA": pd.NA, "NaT": pd.NaT}
_SCALAR_TYPES = (pd.Timestamp, pd.Timedelta, pd.Period, pd.Interval)
_NULLABLE_ARRAYS = (pd.arrays.BooleanArray, pd.arrays.FloatingArray, pd.arrays.IntegerArray)


def decompose_pandas(value: Any) -> tuple[Any, ...] | None:
    """Return `(kind, *parts)` such that `PANDAS_BUILDERS[kind](*parts)` equals `value`.

    The parts may be pandas objects themselves. Return None for a value of any other type.
    """
    if value is pd.NA or value is pd.NaT:
        return "missing", "NA" if value is pd.NA else "NaT"
    if isinstance(value, _SCALAR_TYPES):
        return "scalar", pd.array([value])
    if type(value) is pd.DataFrame:
        arrays = [_get_array(column) for _, column in value.items()]
        return "DataFrame", arrays, value.index, value.columns, value.attrs
    if type(value) is pd.Series:
        return "Series", _get_array(value), value.index, value.name, value.attrs
    if isinstance(value, pd.RangeIndex):
        return "RangeIndex", value.start, value.stop, value.step, value.name
    if isinstance(value, pd.MultiIndex):
        return "MultiIndex", list(value.levels), list(map(np.array, value.codes)), list(value.names)
    if isinstance(value, pd.Index):
        return "Index", _get_array(value), value.name, _get_frequency_name(value)
    return _decompose_array(value) if isinstance(value, ExtensionArray) else None


def _decompose_array(array: ExtensionArray) -> tuple[Any, ...] | None:
    """Return `(kind, *parts)` for one of pandas' own array types, and None for any other."""
    if isinstance(array, pd.Categorical):
        return "Categorical", np.array(array.codes), array.categories, array.ordered
    if isinstance(array, pd.arrays.DatetimeArray) and array.tz is not None:
        return "zoned", array.tz_convert(None).to_numpy(), array.tz
    if isinstance(array, pd.arrays.DatetimeArray | pd.arrays.TimedeltaArray):
        return "array", array.to_numpy(), str(array.dtype)
    if isinstance(array, pd.arrays.PeriodArray):
        return "periods", array.asi8, array.freqstr
    if isinstance(array, pd.arrays.IntervalArray):
        return "intervals", array.left, array.right, array.closed
    if isinstance(array, _NULLABLE_ARRAYS) or isinstance(array.dtype, pd.StringDtype):
        return "array", array.to_numpy(object, na_value=None), str(array.dtype)
    return None


def _get_array(labelled: pd.Series | pd.Index) -> Any:
    """Return the values of `labelled`, as a NumPy array if its dtype is NumPy's."""
    return labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array


def _get_frequency_name(index: pd.Index) -> str | None:
    """Return the name of a time index's frequency, if the name determines it."""
    if not isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) or index.freq is None:
        return None
    try:
        return str(index.freqstr) if to_offset(index.freqstr) == index.freq else None
    except ValueError:  # A generic DateOffset has no name.
        return None


def _build_index(array: Any, name: object, frequency: str | None) -> pd.Index:
    """Return an index of `array`, without inferring another dtype."""
    index = pd.Index(array, dtype=array.dtype, name=name, tupleize_cols=False)
    return index if frequency is None else type(index)(index, freq=frequency)


def _build_series(array: Any, index: pd.Index, name: object, attrs: dict[Any, Any]) -> pd.Series:
    """Return a Series of `array`, without inferring another dtype."""
    series = pd.Series(array, index, dtype=object if array.dtype == object else None, name=name)
    series.attrs = attrs
    return series


def _build_frame(
    arrays: list[Any], index: pd.Index, columns: pd.Index, attrs: dict[Any, Any]
) -> pd.DataFrame:
    """Return a frame with one of `arrays` in each column. Labels may repeat."""
    series = [_build_series(array, index, None, {}) for array in arrays]
    frame = pd.DataFrame(dict(enumerate(series)), index).set_axis(columns, axis=1)
    frame.attrs = attrs
    return frame


PANDAS_BUILDERS: dict[str, Callable[..., object]] = {
    "missing": _MISSING_VALUES.__getitem__,
    "scalar": lambda array: array[0],
    "DataFrame": _build_frame,
    "Series": _build_series,
    "RangeIndex": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "MultiIndex": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "Index": _build_index,
    "Categorical": pd.Categorical.from_codes,
    "zoned": lambda utc_times, zone: pd.DatetimeIndex(utc_times, tz="UTC").tz_convert(zone).array,
    "periods": lambda ordinals, name: pd.PeriodIndex.from_ordinals(ordinals, freq=name).array,
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "array": pd.array,
}
