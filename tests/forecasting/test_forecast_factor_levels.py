"""Levels of a categorical `exog` column match by value, and new levels are reported."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numeric_helpers import assert_close, ignore_far_curve_warnings

import fdaknn as fk

pytestmark = ignore_far_curve_warnings

FLAGS = np.repeat(np.random.default_rng(3).integers(0, 2, 40), 4)
SERIES = 20 * FLAGS + np.random.default_rng(4).normal(size=len(FLAGS))


def fit_with_factor(values):
    return fk.forecast_knn(SERIES, 4, exog={"sale": values})


@pytest.mark.parametrize(
    "column",
    [
        *(pd.Categorical(FLAGS.astype(dtype)) for dtype in (int, float, bool)),
        pd.array(FLAGS, "Int64"),
        np.array([flag or "none" for flag in FLAGS.tolist()], object),
    ],
    ids=["int levels", "float levels", "bool levels", "nullable", "mixed"],
)
def test_level_matches_across_dtypes(column):
    model = pickle.loads(pickle.dumps(fit_with_factor(column)))
    expected = model.predict(exog={"sale": [1] * 4})
    assert abs(expected.mean() - 20) < 2
    for dtype in (float, "float32", bool, "boolean", "Int8", "Float64", object):
        values = pd.Series([1] * 4).astype(dtype)
        for future in (values, values.astype("category")):
            assert_close(model.predict(exog={"sale": future.array}), expected)


@pytest.mark.parametrize(
    ("column", "value"),
    [(pd.Categorical(FLAGS), "1"), (pd.Categorical(FLAGS), 2), (FLAGS.astype(str), 1)],
)
def test_unknown_level_is_rejected(column, value):
    with pytest.raises(fk.InputError, match=f"'sale' has {value!r} in the forecast period"):
        fit_with_factor(column).predict(exog={"sale": [value] * 4})


def test_new_level_counts_as_rare_level_with_warning():
    labels = np.where(FLAGS, [f"event {index // 4}" for index in range(len(FLAGS))], "")
    with pytest.warns(fk.FdaknnWarning, match="'fair' in the forecast period"):
        assert abs(fit_with_factor(labels).predict(exog={"sale": ["fair"] * 4}).mean() - 20) < 2


def test_new_value_of_constant_flag_gives_warning():
    with pytest.warns(fk.FdaknnWarning, match="ignores that column"):
        fit_with_factor(np.zeros(len(FLAGS), bool)).predict(exog={"sale": [True] * 4})


def test_unknown_level_is_not_scored_or_displayed():
    labels = np.append(FLAGS, [3] * 4)
    assert "'sale' has 3" in repr(fit_with_factor(pd.Categorical(labels)))
    labels[140:144] = 2
    forecasts = fit_with_factor(pd.Categorical(labels)).backtest(refit=99).forecasts
    assert forecasts.time[forecasts.knn.isna()].tolist() == [140, 141, 142, 143]
