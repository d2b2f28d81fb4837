"""Assertions, data builders and warning filters for the numerical tests."""

import numpy as np
import pytest

import fdaknn as fk

# The unscaled Euclidean distance between the rows of a matrix.
EUCLIDEAN_TERM = "euclid(x, scale=False)"

ignore_far_curve_warnings = pytest.mark.filterwarnings(
    "ignore:.*(far from all|no training curve within):fdaknn.FdaknnWarning"
)


def select_fit_function(options, is_classification=False):
    """Return the bandwidth fitting function if `options` has "h", and otherwise the k-NN one."""
    if "h" in options:
        return fk.classif_np if is_classification else fk.fregre_np
    return fk.classif_knn if is_classification else fk.fregre_knn


def to_array(result):
    """Convert an array-like or a single-channel `FDataGrid` to a float array."""
    values = getattr(result, "data_matrix", None)
    return np.asarray(result, dtype=float) if values is None else values[..., 0]


def assert_close(actual, expected, tolerance=1e-9):
    """Assert that `actual` is finite and within `tolerance * max(abs(expected))` of `expected`."""
    actual, expected = to_array(actual), to_array(expected)
    assert np.isfinite(actual).all()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def make_random_walks(rng, row_count, point_count=16):
    """Return Gaussian random walks, one in each row."""
    return rng.standard_normal((row_count, point_count)).cumsum(axis=1)
