"""`forecast_knn` and its backtests, checked against explicit loops, for each type of time index."""

import brute_force
import numpy as np
import pandas as pd
import pytest
from numeric_helpers import EUCLIDEAN_TERM, assert_close, ignore_far_curve_warnings

import fdaknn as fk
from fdaknn._utils.formatting import format_label

pytestmark = ignore_far_curve_warnings


SERIES = np.sin(np.arange(125) * np.pi / 3) + np.random.default_rng(0).normal(size=125).cumsum() / 4


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize(
    ("window_options", "window_length", "step", "horizons"),
    [
        ({"period": 6}, 6, 6, range(1, 7)),
        ({"period": 6, "horizon": 8}, 6, 6, [8]),
        ({"window": 5, "horizon": 1}, 5, 1, [1]),
        ({"window": 5, "step": 3, "horizon": [7, 2]}, 5, 3, [2, 7]),
    ],
)
def test_forecast_matches_brute_force(window_options, window_length, step, horizons, center):
    def compute_level(end):
        return SERIES[end - window_length : end].mean() * center

    ends = [end for end in range(125, window_length - 1, -step) if end + horizons[-1] <= 125]
    curves = np.array(
        [SERIES[end - window_length : end] - compute_level(end) for end in [125, *ends]]
    )
    targets = np.array(
        [[SERIES[end - 1 + horizon] - compute_level(end) for horizon in horizons] for end in ends]
    )
    actual = fk.forecast_knn(
        SERIES, **window_options, center=center, term=EUCLIDEAN_TERM, k=4
    ).forecast
    assert_close(
        actual,
        (brute_force.compute_hat_matrix(curves[1:], curves[:1], k=4) @ targets)[0]
        + compute_level(125),
    )
    assert actual.index.tolist() == [124 + horizon for horizon in horizons]


@pytest.mark.parametrize(
    "options",
    [
        {"period": 6},
        {"period": 6, "window": 8, "horizon": [1, 4], "center": True, "term": "pls(x, [1, 2])"},
        {"window": 6, "horizon": 3, "degree": "cv", "term": "pca(x, [2, 3])"},
    ],
    ids=str,
)
def test_backtest_uses_no_future_values(options):
    forecasts = fk.forecast_knn(SERIES, **options).backtest(100, 9).forecasts
    for origin, origin_rows in forecasts.groupby("origin"):
        assert_close(origin_rows["knn"], fk.forecast_knn(SERIES[: origin + 1], **options).forecast)
        assert_close(origin_rows["observed"], SERIES[origin + origin_rows["horizon"]])
        assert_close(origin_rows["naive"], [SERIES[origin]] * len(origin_rows))
        if "period" in options:
            assert_close(origin_rows["seasonal naive"], SERIES[origin + origin_rows["horizon"] - 6])
    altered = np.where(np.arange(125) < 100, SERIES, 1e3 * SERIES[::-1])
    altered_forecasts = fk.forecast_knn(altered, **options).backtest(100, 50).forecasts
    assert altered_forecasts["knn"].equals(forecasts["knn"][: len(altered_forecasts)])


TIME_INDEXES = {
    **{
        freq: pd.date_range("2001-01-01", periods=66, freq=freq)
        for freq in ("MS", "ME", "QS", "YE", "W")
    },
    **{
        freq: pd.date_range("2001-01-01", periods=66, freq=freq)
        for freq in ("D", "B", "30min", "2MS")
    },
    "mid-month": pd.date_range("2001-01-01", periods=66, freq="MS") + pd.Timedelta(days=14),
    "hours across DST": pd.date_range("2021-03-27", periods=66, freq="h", tz="CET"),
    "days across DST": pd.date_range("2021-03-01", periods=66, freq="D", tz="CET"),
    "periods": pd.period_range("2001-01", periods=66, freq="M"),
    "double periods": pd.period_range("2001-01", periods=66, freq="2M"),
    "years": pd.Index(range(1900, 2032, 2)),
    "durations": pd.timedelta_range(0, periods=66, freq="15s"),
}


@pytest.mark.parametrize("index_name", TIME_INDEXES)
def test_forecast_extends_time_index_and_reports_gaps(index_name):
    times = TIME_INDEXES[index_name]
    series = pd.Series(SERIES[:60], times[:60]).sample(frac=1, random_state=0)
    model = fk.forecast_knn(series, 6, k=2)
    assert model.forecast.index.tolist() == times[60:].tolist()
    assert model.backtest(50).forecasts["time"].tolist() == times[50:56].tolist()
    with pytest.warns(fk.FdaknnWarning, match="^1 time with missing values") as caught:
        model_with_gap = fk.forecast_knn(series.drop(times[17]), 6, k=2)
    assert format_label(times[17]) in str(caught[0].message)
    assert model_with_gap.forecast.index.equals(model.forecast.index)


def test_forecast_extends_decimal_years_without_drift():
    times = np.round(1990 + np.arange(72) / 12, 3)
    forecast = fk.forecast_knn(pd.Series(SERIES[:60], times[:60]), 12, k=2).forecast
    np.testing.assert_allclose(forecast.index, times[60:], rtol=0, atol=1e-3)


def test_backtest_start_accepts_only_unambiguous_dates():
    model = fk.forecast_knn(pd.Series(SERIES, pd.date_range("2021-01-01", periods=125, tz="CET")))
    for start in ("2021-04-01", pd.Timestamp("2021-04-01"), pd.Timestamp("2021-04-01").date()):
        assert str(model.backtest(start).forecasts["time"][0]).startswith("2021-04-01")
    with pytest.raises(fk.InputError, match="year first"):
        model.backtest("01.04.2021")


def test_backtest_caps_k_at_training_curve_count():
    forecasts = (
        fk.forecast_knn(SERIES, 6, center=False, k=19, kernel="uniform").backtest(65, 100).forecasts
    )
    assert_close(forecasts["knn"], SERIES[11:65].reshape(-1, 6).mean(axis=0))
