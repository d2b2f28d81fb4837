"""Decoding of the columns, indexes and other values in states of formats 1 and 2."""

from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves
from fdaknn._curves.observations import IrregularObservations
from fdaknn._frames.fdatagrid import to_fdatagrid
from fdaknn._frames.table import Column, MatrixColumn
from fdaknn._persistence.records import State

_TAG = "fdaknn kind"


def decode_value(encoded: Any) -> Any:
    """Return `encoded` with each tagged dictionary replaced by the object that it describes."""
    if type(encoded) in (list, tuple):
        return type(encoded)(map(decode_value, encoded))
    if not (isinstance(encoded, dict) and _TAG in encoded):
        return encoded
    parts = decode_value(encoded["parts"])
    match encoded[_TAG]:
        case "scalar":
            return decode_index(parts)[0]
        case "index":
            return decode_index(parts)
        case "column" | "curves":
            column = decode_column(parts)
            return to_fdatagrid(column) if isinstance(column, Curves) else column
        case "series":
            return pd.Series(parts[0], parts[1], name=parts[2])
        case "frame":
            return pd.DataFrame(dict(enumerate(parts[0]))).set_axis(parts[1], axis=1)
        case "dict":
            return dict(parts)
    return np.fromiter(parts, dtype=object, count=len(parts))


def decode_index(encoded: State) -> pd.Index:
    """Return the index that `encoded` describes."""
    values = decode_value(encoded["values"])
    match encoded["kind"]:
        case "multi":
            return pd.MultiIndex.from_arrays(list(map(decode_index, values)))
        case "range":
            values = range(*values)
        case "categorical":
            values = decode_column(values)
        case "period":
            values = pd.PeriodIndex.from_ordinals(values, freq=encoded["freq"])
        case "interval":
            values = pd.IntervalIndex.from_arrays(*map(decode_index, values), encoded["closed"])
        case "zoned":
            values = pd.DatetimeIndex(values, tz="UTC").tz_convert(encoded["tz"])
    return pd.Index(values, name=encoded["name"], tupleize_cols=False)


def decode_column(encoded: State) -> Column:
    """Return the column that `encoded` describes.

    Format 1 stored no flag "format 1". Its columns get the settings that keep its way of aligning
    new data: `interpolates_new` and `lenient_labels`.
    """
    values = encoded["values"]
    match encoded["kind"]:
        case "curves":
            history = encoded.get("history", {"format_1": True, "reordered": False})
            grid_label, channel_labels = encoded["labels"]
            curves = Curves(
                values,
                encoded["grid"],
                grid_label,
                channel_labels,
                reordered=history["reordered"],
                interpolates_new=history["format_1"],
            )
            if not isinstance(values, dict):
                return curves
            observations = IrregularObservations(
                values["bounds"], values["times"], values["values"]
            )
            return curves.replace_observations(observations)
        case "matrix":
            return MatrixColumn(
                values, decode_value(encoded["labels"]), encoded.get("format 1", True)
            )
        case "categorical":
            levels = decode_index(encoded["levels"])
            return pd.Categorical.from_codes(values, levels, encoded["ordered"])
    return np.asarray(decode_value(values))


def decode_variables(state: State) -> dict[str, Column]:
    """Return the formula's columns in the `state` of a fit or of an exploration result."""
    return {name: decode_column(column) for name, column in state["variables"].items()}


def import_modules(state: State) -> State:
    """Return the modules that the formula in `state` uses, by their names in the formula."""
    return {name: import_module(path) for name, path in state["modules"].items()}
