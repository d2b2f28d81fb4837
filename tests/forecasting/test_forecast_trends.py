"""The default forecast follows trends and level shifts, and leaves stationary series alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numeric_helpers import assert_close, ignore_far_curve_warnings

import fdaknn as fk

pytestmark = ignore_far_curve_warnings

MONTHS = np.arange(372)
SEASON = np.sin(MONTHS * np.pi / 6)
NOISE = np.random.default_rng(1).normal(size=len(MONTHS))
GROWTH = 100 * np.exp(MONTHS / 150)
# The mean and the standard deviation of each series.
TRENDS = {
    "linear": (MONTHS / 2 + 5 * SEASON, 1),
    "falling": (5 * SEASON - MONTHS / 20, 1),
    "exponential": (GROWTH + 5 * SEASON, 1),
    "multiplicative": (GROWTH * (1 + SEASON / 10), GROWTH / 50),
    "growing season": ((50 + MONTHS) * (1 + SEASON / 5), (50 + MONTHS) / 50),
    "level shift": (5 * SEASON + 30 * (MONTHS > 200), 1),
    "two level shifts": (5 * SEASON + 15 * (MONTHS > 75) + 20 * (MONTHS > 160), 1),
}


@pytest.mark.parametrize("name", TRENDS)
def test_backtest_error_is_near_noise_level_under_trend(name):
    mean, deviation = TRENDS[name]
    backtest = fk.forecast_knn(mean + deviation * NOISE, 12).backtest(interval="prediction")
    forecasts = backtest.forecasts
    deviations = np.broadcast_to(deviation, len(MONTHS))[forecasts.time]
    assert ((forecasts.knn - mean[forecasts.time]) / deviations).pow(2).mean() < 0.7**2
    assert backtest.table.rmse["knn"] < backtest.table.rmse["seasonal naive"]
    assert backtest.coverage >= 0.91
    assert ((forecasts.upr - forecasts.lwr) / deviations).median() < 7


@pytest.mark.parametrize("options", [{"period": 12}, {"window": 12}, {"window": 1}], ids=str)
def test_forecast_of_random_walk_starts_near_last_value(options):
    walks = np.random.default_rng(0).normal(size=(10, 360)).cumsum(axis=1)
    first_steps = [fk.forecast_knn(walk, **options).forecast.iloc[0] - walk[-1] for walk in walks]
    assert np.mean(np.square(first_steps)) < 0.8**2


def test_forecast_follows_level_shift_in_last_period():
    mean = 5 * SEASON + 30 * (MONTHS >= 348)
    assert np.abs(fk.forecast_knn((mean + NOISE)[:360], 12).forecast - mean[360:]).max() < 1.5


def test_stationary_series_is_not_detrended():
    for series in (pd.Series(5 * SEASON + NOISE), fk.datasets.load_elnino()):
        assert_close(
            fk.forecast_knn(series, 12).forecast, fk.forecast_knn(series, 12, center=False).forecast
        )


@pytest.mark.parametrize("values", [np.ones(60), np.arange(60.0), np.arange(60.0) % 4])
def test_noiseless_series_is_continued_exactly(values):
    assert_close(fk.forecast_knn(values[:56], 4).forecast, values[56:])


def test_detrending_is_equivariant_stored_and_free_of_future_values():
    mean, deviation = TRENDS["multiplicative"]
    series = mean + deviation * NOISE
    model = fk.forecast_knn(series[:300], 12)
    assert "scaled by its level" in str(model.summary())
    expected = model.predict("prediction")
    assert_close(pickle.loads(pickle.dumps(model)).predict("prediction"), expected)
    rescaled = fk.forecast_knn(1e-9 * (series[:300] - 1e4), 12).predict("prediction")
    assert_close(1e9 * rescaled + 1e4, expected, 1e-6)
    series[300:] = NOISE[300:]
    forecasts = fk.forecast_knn(series, 12).backtest(300, refit=9, interval="prediction").forecasts
    assert_close(forecasts[["knn", "lwr", "upr"]][:12], expected)


def test_trend_is_separated_from_exog_effects():
    flags = np.repeat(np.random.default_rng(2).integers(0, 2, 31), 12)
    mean = MONTHS / 4 + 5 * SEASON + 30 * flags
    forecast = fk.forecast_knn((mean + NOISE)[:360], 12, exog={"sale": flags}).forecast
    assert np.abs(forecast - mean[360:]).max() < 2
    # A shift that `exog` explains is reversed when `exog` returns to its earlier value.
    flags = (MONTHS >= 180) & (MONTHS < 360)
    mean = 5 * SEASON + 30 * flags
    forecast = fk.forecast_knn((mean + NOISE)[:360], 12, exog={"tariff": flags}).forecast
    assert np.abs(forecast - mean[360:]).mean() < 5


@pytest.mark.parametrize("options", [{"period": 12}, {"period": 12, "window": 12}], ids=str)
@pytest.mark.parametrize(("start", "duration"), [(348, 24), (336, 36), (300, 72), (150, 24)])
def test_partial_trend_is_not_a_level_shift(start, duration, options):
    mean = 5 * SEASON + np.clip(MONTHS - start, 0, duration)
    model = fk.forecast_knn((mean + NOISE)[:360], k=2, **options)
    assert "Level shifts" not in model.summary().facts
    assert duration < 72 or np.abs(model.forecast - mean[360:]).mean() < 2


@pytest.mark.parametrize(
    ("start", "expected"), [(192, "1 curve"), (200, "2 curves"), (355, "1 curve")]
)
def test_summary_counts_curves_with_level_shift(start, expected):
    series = (5 * SEASON - 30 * (start <= MONTHS) + MONTHS / 4 + NOISE)[:360]
    series[[50, 190]] = np.nan
    with pytest.warns(fk.FdaknnWarning, match="missing values"):
        model = fk.forecast_knn(series, 12)
    assert model.summary().facts["Level shifts"] == f"{expected} left out"
