"""polars and PyArrow objects give the same results as their pandas equivalents."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import fdaknn as fk
from fdaknn import npfda, usc

VALUES = np.random.default_rng(0).normal(size=(16, 6)).cumsum(axis=1)
Y, GRID = VALUES.mean(axis=1), [900, 700, 600, 550, 520, 510]
WIDE = {str(point): VALUES[:, index] for index, point in enumerate(GRID)}
NESTED = {"y": Y, "x": VALUES.tolist(), "batch": list("abcd") * 4}
FRAME_TYPES = {
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "table": pa.table,
    "batch": pa.record_batch,
}


@pytest.fixture(params=FRAME_TYPES.values(), ids=FRAME_TYPES)
def make_frame(request):
    return request.param


@pytest.fixture(scope="module")
def expected_fit():
    return fk.fregre_knn("y ~ x", {"y": Y, "x": VALUES}, k=3, n_jobs=1)


def test_column_labels_give_the_grid(make_frame):
    curves = fk.fdata(make_frame(WIDE))
    assert_array_equal(curves.grid_points[0], GRID[::-1])
    assert_array_equal(curves.data_matrix[..., 0], VALUES[:, ::-1])
    assert fk.msc(make_frame(WIDE)).equals(fk.msc(pd.DataFrame(WIDE)))
    fit = fk.fregre_knn("y ~ x", {"y": Y, "x": make_frame(WIDE)}, k=3, n_jobs=1)
    shuffled = make_frame(dict(sorted(WIDE.items())))
    assert_allclose(fit.predict(shuffled), fit.predict(pd.DataFrame(WIDE)))


def test_list_column_holds_curves(make_frame, expected_fit):
    frame = make_frame(NESTED)
    fit = fk.fregre_knn("y ~ x", frame, k=3, n_jobs=1)
    assert_allclose(fit.predict(frame), expected_fit.predict(VALUES))
    assert list(fit.augment(frame))[:3] == list(NESTED)
    assert_array_equal(fk.to_wide(frame).filter(like="x_"), VALUES)
    assert_allclose(usc.metric_lp(frame), usc.metric_lp(VALUES))
    assert_array_equal(usc.ldata(frame, z=VALUES)["df"]["y"], Y)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([[1, 2], None, [3, None]]),
        pl.Series([[1, 2], None, [3, None]], dtype=pl.Array(pl.Int32, 2)),
        pa.array([[1, 2], None, [3, None]], pa.list_(pa.float32(), 2)),
        pa.chunked_array([[[1, 2]], [None, [3, None]]]),
        pd.Series([[1, 2], None, [3, None]], dtype=pd.ArrowDtype(pa.list_(pa.int64()))),
    ],
)
def test_nulls_in_curves_become_nan(column):
    expected = [[1, 2], [np.nan, np.nan], [3, np.nan]]
    assert_array_equal(fk.fdata(column).data_matrix[..., 0], expected)
    assert_array_equal(fk.to_wide(column), expected)


def test_nested_arrays_keep_their_channels():
    values = VALUES.reshape(16, 3, 2)
    for column in (pl.Series(values), pa.FixedShapeTensorArray.from_numpy_ndarray(values)):
        assert_array_equal(fk.fdata(column).data_matrix, values)


def test_categories_keep_their_order():
    levels, codes = ["low", "medium", "high"], np.arange(16) % 3
    for grade in (
        pl.Series(np.take(levels, codes), dtype=pl.Enum(levels)),
        pa.DictionaryArray.from_arrays(codes, levels, ordered=True),
    ):
        fit = fk.classif_knn("grade ~ x", {"grade": grade, "x": VALUES}, k=3, n_jobs=1)
        assert list(fit.predict(VALUES, type="prob")) == levels


def test_from_long_keeps_dates_and_large_identifiers(make_frame):
    days = pd.date_range("2024-03-01", periods=3, tz="Asia/Tokyo").to_pydatetime().tolist()
    serials = [2**60 + 1, None, None, 2**60 + 2, None, None]
    columns = {"id": list("aaabbb"), "t": days * 2, "v": [1.0, 2, 3, 4, 5, 6], "serial": serials}
    actual = fk.from_long(make_frame(columns), "id", "t", "v")
    assert actual.x.equals(fk.from_long(pd.DataFrame(columns), "id", "t", "v").x)
    assert actual.serial.tolist() == [2**60 + 1, 2**60 + 2]


def test_rows_without_labels_match_by_position():
    frame, weights = pd.DataFrame(NESTED, index=range(15, -1, -1)), np.arange(1.0, 17)
    expected = fk.fregre_knn("y ~ x", frame, k=3, weights=weights, groups="batch", n_jobs=1)
    data = {"y": pl.Series(Y), "frame": frame[["x"]]}
    actual = fk.fregre_knn(
        "y ~ x", data, k=3, weights=pl.Series(weights), groups=pa.array(NESTED["batch"]), n_jobs=1
    )
    assert_series_equal(actual.loo_values, expected.loo_values)


def test_compare_collects_a_lazy_frame_once():
    shuffles = []

    def shuffle_rows(frame):
        shuffles.append(frame.sample(fraction=1, shuffle=True))
        return shuffles[-1]

    lazy = pl.LazyFrame(NESTED).map_batches(shuffle_rows)
    fk.compare(["y ~ x", "y ~ snv(x)"], lazy, cv=2, k=3, n_jobs=1)
    assert len(shuffles) == 1


def test_other_entry_points(expected_fit):
    frame, wide = pl.DataFrame(NESTED), pl.DataFrame(WIDE)
    assert_allclose(fk.depth("x", frame), fk.depth("x", {"x": VALUES}))
    model = fk.KNNRegressor(k=3, n_jobs=1)
    assert_allclose(model.fit(frame["x"], frame["y"]).predict(VALUES), expected_fit.predict(VALUES))
    expected = model.fit(pd.DataFrame(WIDE), Y).predict(pd.DataFrame(WIDE))
    assert_allclose(model.fit(wide, frame["y"]).predict(wide), expected)
    assert_allclose(npfda.semimetric_pca(wide, wide, 2), npfda.semimetric_pca(VALUES, VALUES, 2))


def test_forecast_matches_exog_by_date_column_or_position():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=63), "heat": rng.random(63)})
    series = table[:56].assign(load=table.heat + rng.random(63)).drop(columns="heat")
    options = {"k": 3, "calendar": False, "center": False, "n_jobs": 1}
    expected = fk.forecast_knn(series.set_index("day"), 7, exog=table.set_index("day"), **options)
    for exog in map(pl.from_pandas, (table[::-1], table[["heat"]])):
        actual = fk.forecast_knn(pl.from_pandas(series), 7, exog=exog, **options)
        assert_series_equal(actual.predict(), expected.predict())


def test_polars_needs_no_pyarrow(monkeypatch):
    expected = fk.to_wide(pd.DataFrame({"y": Y, "x": list(VALUES)}))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert_frame_equal(fk.to_wide(pl.DataFrame({"y": Y, "x": VALUES})), expected)
