"""Adaptation of a user-defined distance function to `Curves`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fdaknn._curves.curves import Curves
from fdaknn._frames.fdatagrid import to_fdatagrid
from fdaknn._utils.arrays import FloatArray
from fdaknn.exceptions import InputError

# Takes two samples of equal length, and returns the distance between their curves row by row.
type PairedMetric = Callable[[Curves, Curves], FloatArray]


def adapt_user_metric(function: Any, sample: Curves) -> PairedMetric:
    """Wrap the user's `function` as a `PairedMetric`.

    scikit-fda's metrics take two samples at once. Other functions may take two single FDataGrids,
    or two arrays of values. Trial calls on the first two curves of `sample` determine which.
    """
    if not callable(function):
        raise InputError(f"f must be a function of two curves; got {function!r}.")

    def call_on_samples(a: Curves, b: Curves) -> FloatArray:
        distances = function(to_fdatagrid(a), to_fdatagrid(b))
        return np.array(distances, dtype=float).reshape(len(a))

    def call_on_single_curves(a: Curves, b: Curves) -> FloatArray:
        row_slices = (slice(row, row + 1) for row in range(len(a)))
        return np.concatenate([call_on_samples(a.take(row), b.take(row)) for row in row_slices])

    def call_on_arrays(a: Curves, b: Curves) -> FloatArray:
        left, right = (
            curves.flat if curves.values.shape[2] == 1 else curves.values for curves in (a, b)
        )
        distances = [function(u, v) for u, v in zip(left, right, strict=True)]
        return np.array(distances, dtype=float).reshape(len(a))

    first = replace(sample, values=sample.values[:2].copy(), ids=None)
    second = replace(first, values=first.values[::-1].copy())
    for adapter in (call_on_samples, call_on_single_curves):
        with suppress(Exception):
            adapter(first, second)
            return adapter
    try:
        call_on_arrays(first, second)
    except Exception as error:
        raise InputError(
            f"f must take two curves, as FDataGrids or as arrays, and return a number: {error}"
        ) from error
    return call_on_arrays
