"""Alignment of an argument that has one value for each grid point, such as weights."""

from typing import Any

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves, build_curves, find_point_indices, is_default_grid
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.dates import align_date_origin
from fdaknn._frames.fdatagrid import is_labeled_row, to_float_array
from fdaknn._frames.labels import parse_label_grid, parse_unordered_grid
from fdaknn._frames.row_order import is_row_numbering
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn.exceptions import InputError


def order_by_columns(vector: Any, column: object) -> Any:
    """Return the Series `vector` in the column order of the matrix `column`, if labelled alike.

    A frame of one row or column counts as a Series. Any other `vector` is returned unchanged.
    """
    vector, labels = convert_to_pandas(vector), getattr(column, "labels", None)
    if isinstance(vector, pd.DataFrame) and 1 in vector.shape:
        vector = vector.iloc[0] if len(vector) == 1 else vector.iloc[:, 0]
    if labels and is_labeled_row(vector) and vector.index.is_unique:
        indices = vector.index.get_indexer(list(labels))
        return vector.iloc[indices] if (indices >= 0).all() else vector
    return vector


def align_grid_vector(
    vector: Any, curves: Curves, name: str, column: object = None, *, interpolates: bool = False
) -> FloatArray:
    """Return the values of the argument `name` in the order of the sorted grid of `curves`.

    A Series is matched by its index, to the labels of the source `column` or else to the grid. It
    must have every grid point, unless it `interpolates`. Any other `vector` is read by position,
    and the caller checks its shape.
    """
    vector = order_by_columns(vector, column)
    values = to_float_array(vector, name)
    if is_labeled_row(vector) and (labeled := _read_labeled_vector(vector, curves, name)):
        if ((indices := find_point_indices(labeled.grid, curves.grid)) >= 0).all():
            return labeled.values.ravel()[indices]
        has_no_grid = is_default_grid(curves.grid) or is_row_numbering(pd.Index(labeled.grid))
        if not (has_no_grid and len(values) == len(curves.grid)):
            if interpolates:
                return labeled.resample_keeping_gaps(curves.grid, name).values[0, :, 0]
            raise InputError(
                f"The index of {name} lacks the grid points "
                f"{format_items(curves.grid[indices < 0])}. Index it by the grid of the curves."
            )
    check_point_order(values, curves, name)
    return values


def _read_labeled_vector(vector: pd.Series, curves: Curves, name: str) -> Curves | None:
    """Return `vector` as one curve on the grid in its index; None if the index encodes none."""
    grid = parse_label_grid(vector.index)
    if grid is None and not is_default_grid(curves.grid):
        grid = parse_unordered_grid(vector.index)
    if grid is None:
        return None
    values = to_float_array(vector, name)[None]
    labeled = build_curves(values, grid.points, name, grid_label=grid.unit)
    return labeled if curves.observations else align_date_origin(curves, labeled, name)


def check_point_order(values: FloatArray, curves: Curves, name: str) -> None:
    """Raise InputError if `values` differ between points, and the points of `curves` were sorted.

    The argument `name` might then follow either the original order or the sorted one.
    """
    if curves.reordered and np.unique(values).size > 1:
        raise InputError(
            f"The curves came with a descending or unsorted grid and were sorted, so the order of "
            f"the values in {name} is ambiguous. Give the grid point of each value, as in "
            "pd.Series(values, index=grid), or fdata(values, grid) for curves."
        )
