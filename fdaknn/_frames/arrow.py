"""Conversion of polars and PyArrow objects to pandas, at the boundary of the package.

Neither library is imported here: an object of one can exist only if the user has imported it.
"""

import sys
from typing import Any

import numpy as np
import pandas as pd


def convert_to_pandas(value: Any) -> Any:
    """Return a polars or PyArrow frame as a DataFrame, and a column as a Series.

    Any other `value` is returned unchanged. A list column gets an array in each row. A LazyFrame
    is collected, possibly in another row order each time, so convert an argument once for all uses.
    """
    if polars := sys.modules.get("polars"):
        if isinstance(value, polars.DataFrame | polars.LazyFrame):
            columns = value.lazy().collect().iter_columns()
            return pd.DataFrame({column.name: _convert_polars_column(column) for column in columns})
        if isinstance(value, polars.Series):
            return _convert_polars_column(value).rename(value.name or None)
    if pyarrow := sys.modules.get("pyarrow"):
        if isinstance(value, pyarrow.Table | pyarrow.RecordBatch):
            return _convert_arrow_table(value)
        if isinstance(value, pyarrow.Array | pyarrow.ChunkedArray):
            return _convert_arrow_table(pyarrow.table({"": value}))[""].rename(None)
    return value


def convert_to_time_indexed(value: Any) -> Any:
    """Return `convert_to_pandas(value)`, with a converted frame's only date column as its index."""
    converted = convert_to_pandas(value)
    if converted is value or not isinstance(converted, pd.DataFrame):
        return converted
    date_names = [name for name, dtype in converted.dtypes.items() if dtype.kind == "M"]
    return converted.set_index(date_names) if len(date_names) == 1 else converted


def _convert_polars_column(column: Any) -> pd.Series:
    """Return the polars Series `column` as a pandas Series. Its `to_pandas` would need PyArrow."""
    polars, dtype = sys.modules["polars"], column.dtype
    if dtype == polars.Enum:
        return pd.Series(pd.Categorical(column.to_numpy(), list(dtype.categories), ordered=True))
    if dtype == polars.Categorical:
        return pd.Series(column.to_numpy(), dtype="category")
    if dtype in (polars.Struct, polars.Int128):  # NumPy has no such dtypes.
        return pd.Series(column.to_list(), dtype=object)
    if dtype.is_integer() and column.has_nulls():  # Floats would round large identifiers.
        return pd.Series(pd.array(column.to_list()))
    values = column.to_numpy(writable=True)
    series = pd.Series(list(values), dtype=object) if values.ndim > 1 else pd.Series(values)
    if time_zone := getattr(dtype, "time_zone", None):
        return series.dt.tz_localize("UTC").dt.tz_convert(time_zone)
    return series


def _convert_arrow_table(table: Any) -> pd.DataFrame:
    """Return the PyArrow `table` as a DataFrame, with any index that pandas stored in it."""
    is_integer = sys.modules["pyarrow"].types.is_integer
    nullable_dtypes = {  # Floats would round large identifiers.
        column.type: pd.ArrowDtype(column.type)
        for column in table.columns
        if column.null_count and is_integer(column.type)
    }
    frame = table.to_pandas(date_as_object=False, types_mapper=nullable_dtypes.get)
    for field in table.schema:
        if hasattr(field.type, "shape"):  # `to_pandas` flattens each tensor.
            frame[field.name] = frame[field.name].apply(
                lambda row, shape: row if row is None else np.reshape(row, shape),
                args=(field.type.shape,),
            )
    return frame
