"""Preparation of the training data for the supervised terms `index` and `points`."""

import numpy as np

from fdaknn._semimetrics.fitted_metric import RELATIVE_ROUNDING_ERROR
from fdaknn._semimetrics.training_sample import (
    TrainingSample,
    compute_mean_row,
    compute_principal_axes,
    compute_row_keys,
    select_canonical_rows,
)
from fdaknn._utils.arrays import FloatArray
from fdaknn.exceptions import InputError

# Maximum number of principal components kept of a response with several columns (heuristic).
_MAX_RESPONSE_COMPONENTS = 8


def prepare_supervised_data(
    sample: TrainingSample, term_name: str, max_rows: int
) -> tuple[FloatArray, FloatArray]:
    """Return the centred curve values, and the response's leading principal component scores.

    The scores have a total variance of 1. Both arrays have at most `max_rows` of the rows that are
    not held out, in canonical order. Raise InputError, naming `term_name`, if there is no response.
    """
    if sample.target is None:
        raise InputError(f"the term requires a response; write it as 'y ~ {term_name}(x)'.")
    training_rows = np.arange(len(sample.target))
    if sample.held_out_rows is not None:
        training_rows = np.delete(training_rows, sample.held_out_rows)
    sort_keys = [compute_row_keys(sample.curves)[training_rows], *sample.target[training_rows].T]
    rows = training_rows[select_canonical_rows(sort_keys, max_rows)]
    values, y = sample.curves.flat[rows], sample.target[rows]
    center, y_mean = compute_mean_row(values), compute_mean_row(y)
    values = values - center
    values[:, values.std(axis=0) <= RELATIVE_ROUNDING_ERROR * np.abs(center)] = 0
    response_axes = compute_principal_axes(
        y, y_mean, np.ones(len(y_mean)), _MAX_RESPONSE_COMPONENTS
    )
    y = (y - y_mean) @ response_axes.T
    return values, y / (np.linalg.norm(y.std(axis=0)) or 1.0)
