"""Columns of curves support the standard pandas operations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skfda import FDataGrid
from small_dataset import GRID, X
from tecator_sample import SPECTRA, TECATOR, WAVELENGTHS

import fdaknn as fk


def test_curve_column_prints_one_line_per_row():
    fdaknn_curves, skfda_curves = (
        constructor(X[:3] - 1, GRID) for constructor in (fk.fdata, FDataGrid)
    )
    value_range = f"{X[0].min() - 1:.3g} to {X[0].max() - 1:.3g}"
    for table in (pd.DataFrame({"x": fdaknn_curves}), fk.show(pd.DataFrame({"x": skfda_curves}))):
        lines = str(table).splitlines()
        assert len(lines) == 4
        assert lines[1].endswith(value_range)


def test_assign_accepts_curves():
    frame = TECATOR.assign(twice=fk.fdata(2 * SPECTRA, WAVELENGTHS))
    assert_allclose(frame.twice.array.data_matrix[..., 0], 2 * SPECTRA)


def append_overwritten_copy(data):
    """Return `data` followed by a copy in which row 3 is assigned to row 0."""
    copy = data.copy()
    copy.iloc[0] = copy.iloc[3]
    return pd.concat([data, copy])


OPERATIONS = {
    "shift": lambda data: data.shift(),
    "diff": lambda data: data.diff(),
    "diff back": lambda data: data.diff(np.int64(-2)),
    "cumsum": lambda data: data.cumsum(),
    "cummax in groups": lambda data: data.groupby("g").cummax(),
    "shift back": lambda data: data.shift(-2),
    "shift in groups": lambda data: data.groupby("g").shift(),
    "drop_duplicates": lambda data: data.drop(columns="g").drop_duplicates(),
    "duplicated": lambda data: data[data.duplicated(keep=False)],
    "outer merge": lambda data: data.merge(pd.DataFrame({"g": [9, 1]}), how="outer"),
    "merge on all": lambda data: data.merge(data),
    "reindex": lambda data: data.reindex([3, 9]),
    "dropna": lambda data: data.dropna(),
    "ffill": lambda data: data.ffill(),
    "where": lambda data: data.where(data.g > 1),
    "replace": lambda data: data.replace("a", "b"),
    "sort": lambda data: data.sort_values(data.columns[1], kind="stable"),
    "assignment": append_overwritten_copy,
    **{
        aggregation: lambda data, aggregation=aggregation: data.groupby("g").agg(aggregation)
        for aggregation in ("mean", "sum", "median", "std", "var", "max", "first")
    },
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_operation_on_curves_matches_wide_columns(operation):
    values = np.array([[4, 0.0], [4, -0.0], [np.nan, np.nan], [1, 5], [4, 0], [7, 9]])
    wide = pd.DataFrame({"g": [1, 1, 2, 2, 3, 3], "u": values[:, 0], "v": values[:, 1]})
    data = wide[["g"]].copy()
    data["x"] = fk.fdata(values)
    assert_array_equal(operation(data).x.array.data_matrix[..., 0], operation(wide)[["u", "v"]])
    assert data.equals(data.copy()) and not data.equals(data[::-1].set_axis(data.index))
    assert data.describe(include="all").x["unique"] == 3


def test_group_mean_skips_missing_values():
    data = pd.DataFrame({"id": [1, 1, 1]})
    data["x"] = fk.fdata([[1, 2, np.nan], [2, np.nan, np.nan], [6, 4, np.nan]])
    assert_allclose(data.groupby("id").x.mean().array.data_matrix.ravel(), [3, 3, np.nan])
    assert_allclose(data.x.array.mean().data_matrix.ravel(), [3, np.nan, np.nan])


def make_irregular_column():
    table = pd.DataFrame({"id": np.repeat(range(4), 2), "t": range(8), "v": np.arange(8.0)[::-1]})
    return fk.from_long(table, "id", "t", "v").x


@pytest.fixture(params=["gridded", "irregular"])
def column(request):
    if request.param == "irregular":
        return make_irregular_column()
    return pd.Series(fk.fdata(np.arange(8.0)[::-1].reshape(4, 2)), name="x")


@pytest.mark.parametrize("amount", [1, 1.0])
def test_shift_of_curves_moves_along_the_grid(amount):
    curves = fk.fdata([[0, 1, 2, 3.0]])
    assert_allclose(curves.shift(amount).data_matrix[0, :3, 0], [1, 2, 3])


def test_deep_copy_shares_no_values():
    frame = pd.DataFrame({"x": fk.fdata(X)})
    assert not np.shares_memory(frame.copy().x.array.data_matrix, frame.x.array.data_matrix)


def test_apply_and_agg_return_scalars_or_curves(column):
    assert column.apply(len).tolist() == [1] * 4
    assert column.groupby([0, 0, 0, 1]).agg(len).tolist() == [3, 1]
    assert column.apply(lambda curve: curve * 2).equals(column * 2)


def test_assign_sort_and_fill(column):
    frame = pd.DataFrame({"g": [1, 1, 0, 0]}).assign(x=column.array)
    assert frame.x.equals(column)
    assert frame.sort_values("x").index.tolist() == [3, 2, 1, 0]
    assert frame.sort_values(["g", "x"]).index.tolist() == [3, 2, 1, 0]
    gappy, expected = column.reindex([0, 8, 9]), column.array[[0, 3, 3]]
    assert gappy.mask(gappy.isna(), column[3]).array.equals(expected)
    assert gappy.array.fillna(column[3]).equals(expected)


def test_irregular_curves_refuse_pointwise_statistics():
    for method in ("cumsum", "mean", "diff"):
        with pytest.raises(fk.FdaknnError, match="gaps='complete'"):
            getattr(make_irregular_column(), method)()
