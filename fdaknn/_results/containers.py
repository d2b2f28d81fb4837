"""Conversion of arrays of estimates to the pandas or scikit-fda container of the response."""

from dataclasses import replace

import numpy as np
import pandas as pd
from skfda import FDataGrid

from fdaknn._frames.fdatagrid import to_fdatagrid
from fdaknn._training.responses import ClassResponse, Response
from fdaknn._utils.arrays import FloatArray, IntArray

type LabeledEstimates = pd.Series | pd.DataFrame | FDataGrid


def label_estimates(response: Response, values: FloatArray, index: pd.Index) -> LabeledEstimates:
    """Return a copy of `values[row, column]` in the container that suits `response`.

    This is an FDataGrid for a curve, a Series on `index` for one number, and otherwise a DataFrame.
    """
    if response.template is not None:
        shape = (len(values), *response.template.values.shape[1:])
        return to_fdatagrid(replace(response.template, values=values.reshape(shape)), copy=True)
    if response.kind == "number":
        return pd.Series(values[:, 0], index=index, name=response.name, copy=True)
    return pd.DataFrame(values, index=index, columns=response.columns, copy=True)


def concat_estimates(
    response: Response, arrays: dict[str, FloatArray], index: pd.Index
) -> pd.DataFrame:
    """Return a DataFrame with a column for each of the named `arrays[row, column]`.

    For several responses or for classes, each array becomes a block under a second column level.
    """
    if response.kind in ("numbers", "class"):
        return pd.concat(
            {name: label_estimates(response, values, index) for name, values in arrays.items()},
            axis=1,
        )
    frame = pd.DataFrame(index=index)
    for name, values in arrays.items():
        frame[name] = (
            values[:, 0] if response.kind == "number" else label_estimates(response, values, index)
        )
    return frame


def decode_classes(response: ClassResponse, codes: IntArray, index: pd.Index) -> pd.Series:
    """Return the labels of the class `codes`, in the response's dtype. The code -1 gives NaN."""
    if response.dtype is not None:
        labels = pd.Categorical.from_codes(codes, dtype=response.dtype)
    elif (codes < 0).any():
        labels = np.where(codes < 0, np.nan, response.columns.to_numpy(dtype=object)[codes])
    else:
        labels = response.columns[codes]
    return pd.Series(labels, index=index, name=response.name)
