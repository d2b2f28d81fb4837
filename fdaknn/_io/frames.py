"""Construction of the data frames that the readers return."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves
from fdaknn._frames.fdatagrid import to_extension_array
from fdaknn._utils.arrays import FloatArray
from fdaknn.exceptions import InputError


def is_row_numbering(values: FloatArray) -> bool:
    """Return True if `values` are consecutive integers that start at 0 or 1."""
    return any(np.array_equal(values, np.arange(len(values)) + start) for start in (0, 1))


def build_row_index(row_names: Any) -> pd.Index:
    """Return `row_names` as an index, or a RangeIndex if they only number the rows from 0 or 1."""
    index = pd.Index(row_names)
    numbers = np.asarray(pd.to_numeric(index, errors="coerce"), dtype=float)
    return pd.RangeIndex(len(index)) if is_row_numbering(numbers) else index


def add_curve_columns(frame: pd.DataFrame, curves_by_name: Mapping[str, Curves]) -> pd.DataFrame:
    """Return a copy of `frame` with added curve columns; raise InputError if a name is in use."""
    frame = frame.copy()  # Consolidates the blocks, which avoids pandas' fragmentation warning.
    for name, curves in curves_by_name.items():
        if name in frame.columns:
            raise InputError(f"The table has a column {name!r} already; pass another name=.")
        frame[name] = to_extension_array(curves)
    return frame
