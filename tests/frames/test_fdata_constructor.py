"""`fdata` parses grids, copies values, interpolates gaps and rejects invalid input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skfda import FDataGrid
from small_dataset import GRID, X

import fdaknn as fk


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["X850.5", "X851", "X853"], [850.5, 851, 853]),
        (["850 nm", "860 nm", "900 nm"], [850, 860, 900]),
        (["low", "mid", "high"], [1, 2, 3]),
        (pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-10"]), [0, 1, 9]),
        (pd.period_range("2021-01", periods=3, freq="M"), [0, 31, 59]),
    ],
)
def test_fdata_parses_grid_from_column_labels(labels, expected):
    assert_array_equal(fk.fdata(pd.DataFrame(X[:, :3], columns=labels)).grid_points[0], expected)


def test_fdata_accepts_date_grid_and_copies_values():
    values = X[:, :3].copy()
    curves = fk.fdata(values, pd.date_range("2020", periods=3, freq="12h"))
    values[:] = 0
    assert_array_equal(curves.grid_points[0], [0, 0.5, 1])
    assert_array_equal(curves.data_matrix[:, :, 0], X[:, :3])


@pytest.mark.parametrize(
    "values", [{"a": [1, 2], "b": [3, 4]}, {}, {"a": 1}, {"a": X, "b": X[1:]}, {1, 2}, None, "ab"]
)
def test_fdata_rejects_invalid_values(values):
    with pytest.raises(fk.FdaknnError):
        fk.fdata(values)


def test_fdata_keeps_domain_range_wider_than_grid():
    assert fk.fdata(FDataGrid(X, GRID, domain_range=(0, 5))).domain_range == ((0, 5),)


def test_fdata_interpolates_interior_gaps_only():
    filled = fk.fdata([[np.nan, 1, np.nan, 7], [np.nan] * 4], [0, 1, 2, 4], gaps="interpolate")
    assert_allclose(filled.data_matrix[..., 0], [[np.nan, 1, 3, 7], [np.nan] * 4])
