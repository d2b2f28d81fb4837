"""The tables of `glance` and `augment`, which follow R's broom package."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from skfda import FDataGrid

from fdaknn._curves.curves import Curves
from fdaknn._formula.design import Design
from fdaknn._frames.fdatagrid import to_extension_array
from fdaknn._frames.table import MatrixColumn, take_rows, to_curves
from fdaknn.exceptions import InputError

# broom's name for each column of an interval table that `augment` includes.
_BROOM_INTERVAL_NAMES = {"lwr": ".lower", "upr": ".upper", "set": ".set"}


def build_glance_table(statistics: Mapping[str, object]) -> pd.DataFrame:
    """Return `statistics` as one row. A Series becomes a column `<name>_<label>` per element."""
    row: dict[str, object] = {}
    for name, value in statistics.items():
        if isinstance(value, pd.Series):
            row |= value.add_prefix(f"{name}_").to_dict()
        else:
            row[name] = value
    return pd.DataFrame([row])


def extract_interval_columns(table: pd.DataFrame) -> dict[str, object]:
    """Return the bounds or the prediction sets of an interval `table`, under broom's names."""
    names = [name for name in table.columns.unique(0) if name in _BROOM_INTERVAL_NAMES]
    return {_BROOM_INTERVAL_NAMES[name]: table[name] for name in names}


def build_augmented_frame(
    design: Design, newdata: object, columns: Mapping[str, Any]
) -> pd.DataFrame:
    """Return a copy of `newdata`, or of the training data if it is None, with `columns` appended.

    If `newdata` is not a DataFrame, the result has only `columns`. A DataFrame among `columns`
    becomes a column `<name>_<label>` for each of its own.
    """
    if newdata is None:
        frame = _build_training_frame(design)
    elif isinstance(newdata, pd.DataFrame):
        frame = newdata.copy()
    else:
        first_column = next(iter(columns.values()))
        frame = pd.DataFrame(index=getattr(first_column, "index", range(len(first_column))))
    for name, values in columns.items():
        if isinstance(values, pd.DataFrame):
            for column_label, column in values.items():
                frame[f"{name}_{column_label}"] = column.array
        else:
            frame[name] = values.array if isinstance(values, pd.Series) else values
    return frame


def _build_training_frame(design: Design) -> pd.DataFrame:
    """Return the stored variables at the rows that the fit used.

    Groups and weights that were passed as arrays are omitted.
    """
    frame = pd.DataFrame(index=design.rows.labels)
    for name, column in {**design.unused_variables, **design.variables}.items():
        if name not in ("(groups)", "(weights)") and len(column) == len(design.rows.index):
            subset = take_rows(column, design.rows.complete_row_indices)
            if isinstance(subset, Curves | MatrixColumn):
                subset = _to_curve_column(subset, name)
            frame[name] = subset
    return frame


def _to_curve_column(column: Curves | MatrixColumn, name: str) -> FDataGrid:
    """Return a copy of `column` as curves that a DataFrame can hold."""
    try:
        curves = to_curves(column, name)
    except InputError:  # The fit never read this matrix as curves, and its labels are not a grid.
        curves = to_curves(MatrixColumn(column.values), name)
    return to_extension_array(curves, copy=True)
