"""Validation of the values that a formula reads."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves
from fdaknn._frames.table import Column, MatrixColumn
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.formatting import format_items
from fdaknn.exceptions import InputError

# Limits on the magnitude of data, so that sums of squares stay well within the range of float64.
MAX_MAGNITUDE, MIN_MAGNITUDE = 1e100, 1e-100
# Asymmetry and diagonal allowed in a distance matrix, relative to its largest entry. A heuristic.
_DISTANCE_TOLERANCE = 1e-6


def check_magnitude(column: Column, name: str, index: pd.Index, rows: IntArray) -> None:
    """Raise InputError if `column` has a value above `MAX_MAGNITUDE`, or all below `MIN_MAGNITUDE`.

    The message names the variable `name`. Row i of `column` has the label `index[rows[i]]`.
    """
    values = column.values if isinstance(column, Curves | MatrixColumn) else column
    if values.dtype.kind != "f" or not values.size:
        return
    magnitude = float(max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None)))
    if magnitude > MAX_MAGNITUDE:
        position = tuple(np.argwhere(np.abs(values, dtype=float) > MAX_MAGNITUDE)[0])
        raise InputError(
            f"{name!r} holds {values[position]} in row {format_items([index[rows[position[0]]]])}; "
            f"values must be finite, and at most {MAX_MAGNITUDE:g} in size. Correct it, or set it "
            "to NaN to leave the row out."
        )
    if 0 < magnitude < MIN_MAGNITUDE and len(values) > 2:
        raise InputError(f"All of {name!r} is below {MIN_MAGNITUDE:g} in size; change its units.")


def check_no_response_leak(
    responses: Mapping[str, Column], predictors: Mapping[str, Column]
) -> None:
    """Raise InputError if a labelled matrix in `predictors` has a column equal to a response."""
    for name, matrix in predictors.items():
        if not isinstance(matrix, MatrixColumn) or not matrix.labels or matrix.lenient_labels:
            continue
        for response, values in responses.items():
            if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiub":
                continue
            is_match = (matrix.values == values[:, None]) | np.isnan(values)[:, None]
            equals_response = is_match.all(axis=0)
            # A curve's value at one of its grid points is a valid response.
            if equals_response.any() and matrix.grid is None:
                label = matrix.labels[equals_response.argmax()]
                raise InputError(
                    f"The column {format_items([label])} of {name!r} is the response {response!r}. "
                    "Leave it out, as with frame.drop(columns=...)."
                )


def check_distance_matrix(
    matrix: FloatArray, complete_row_indices: IntArray, n: int, name: str
) -> None:
    """Raise InputError unless `matrix` has `n` columns, is symmetric and has a zero diagonal.

    `matrix` holds only the rows `complete_row_indices` of the n × n matrix `name`.
    """
    if matrix.shape[1] != n:
        raise InputError(
            f"precomputed({name}) needs a {n} × {n} matrix; it has {matrix.shape[1]} columns."
        )
    square = matrix if len(complete_row_indices) == n else matrix[:, complete_row_indices]
    tolerance = _DISTANCE_TOLERANCE * np.abs(square).max()
    if np.abs(np.diag(square)).max() > tolerance or np.abs(square - square.T).max() > tolerance:
        raise InputError(
            f"precomputed({name}) needs distances: a symmetric matrix with zeros on its diagonal, "
            "whose rows and columns are in the order of the data."
        )
