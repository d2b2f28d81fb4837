"""Labels, not positions, match the points, channels and dates of curves."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fdaknn as fk

GRID = np.arange(900.0, 908)
VALUES = np.random.default_rng(0).normal(size=(30, 8))


@pytest.mark.parametrize("dtype", [object, bool])
def test_series_of_any_numeric_dtype_is_matched_by_its_index(dtype):
    reference = (GRID < 903).astype(float)
    curves = fk.fdata(VALUES, GRID)
    result = fk.msc(curves, pd.Series(reference, GRID)[::-1].astype(dtype))
    assert_allclose(result.data_matrix, fk.msc(curves, reference).data_matrix)


def test_single_complete_curve_is_not_the_reference():
    values = VALUES.copy()
    values[1:, 2] = np.nan
    expected = fk.msc(values, np.nanmean(values, axis=0))
    assert_allclose(fk.msc(values).data_matrix, expected.data_matrix)


def test_arithmetic_matches_channels_by_name():
    first, second = fk.fdata({"a": VALUES, "b": -VALUES}), fk.fdata({"b": -VALUES, "a": VALUES})
    assert not (pd.Series(first) - pd.Series(second)).array.data_matrix.any()


@pytest.mark.parametrize(
    ("start", "expected"), [("2024-01-01", "t (days since 2024-01-01)"), ("2024-01-02", "days")]
)
def test_concatenation_keeps_only_a_shared_date(start, expected):
    visits = [
        pd.DataFrame({"id": 1, "t": pd.date_range(date, periods=3), "v": [1.0, 2, 3]})
        for date in ("2024-01-01", start)
    ]
    frames = [fk.from_long(table, "id", "t", "v") for table in visits]
    assert pd.concat(frames).iloc[:, -1].array.argument_names == (expected,)
    assert frames[0].iloc[:, -1].array.argument_names == ("t (days since 2024-01-01)",)


def test_group_sum_respects_min_count():
    sums = pd.Series(fk.fdata(VALUES[:3])).groupby([0, 0, 1]).sum(min_count=2)
    assert_allclose(sums.array.data_matrix[..., 0], [VALUES[:2].sum(axis=0), np.full(8, np.nan)])


def test_arrow_candidates_and_wide_integers_are_accepted():
    frame = pl.DataFrame({"y": VALUES[:, 0], "x": VALUES})
    fit = fk.fregre_knn("y ~ x", frame.with_columns(id=pl.lit(1, pl.Int128)), k=pa.array([3, 5]))
    assert fit.cv_error == fk.fregre_knn("y ~ x", frame, k=[3, 5]).cv_error


def test_estimator_accepts_a_column_of_curves_as_response():
    first, second = (
        fk.KNNRegressor(k=3).fit(VALUES, y).predict(VALUES[:2])
        for y in (fk.fdata(VALUES), pd.Series(fk.fdata(VALUES)))
    )
    assert_allclose(first.data_matrix, second.data_matrix)


HUGE_RANGE = range(10**13)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ lp(x, w=HUGE_RANGE)", {}),
        ("y ~ x", {"weights": HUGE_RANGE}),
        ("y ~ x", {"groups": HUGE_RANGE}),
        ("y ~ x", {"cv": [(HUGE_RANGE, HUGE_RANGE)]}),
    ],
)
def test_huge_range_as_a_vector_is_refused(formula, options):
    with pytest.raises(fk.InputError, match="may have at most"):
        fk.fregre_knn(formula, {"y": VALUES[:, 0], "x": VALUES}, **options)
