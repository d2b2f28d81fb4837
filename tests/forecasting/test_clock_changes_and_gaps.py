"""Forecasts across daylight saving time transitions, and the imputation of gaps."""

import numpy as np
import pandas as pd
import pytest
from numeric_helpers import assert_close, ignore_far_curve_warnings

import fdaknn as fk
from fdaknn._forecasting.timeline import extract_windows

pytestmark = ignore_far_curve_warnings


@pytest.mark.parametrize(
    ("zone", "freq", "day", "expected_length"),
    [
        ("CET", "h", "2021-03-28", 23),
        ("CET", "15min", "2021-10-31", 100),
        ("Australia/Lord_Howe", "30min", "2021-04-04", 49),
        ("America/Sao_Paulo", "h", "2017-10-15", 23),
        ("America/Sao_Paulo", "h", "2018-02-17", 25),
    ],
)
def test_daily_periods_follow_local_time(zone, freq, day, expected_length):
    margin = pd.Timedelta(days=12)
    bounds = pd.Timestamp(day) - margin, pd.Timestamp(day) + margin
    times = pd.date_range(*bounds, freq=freq, tz=zone, inclusive="left")
    series = pd.Series(1 + np.maximum(3 - abs(times.hour.to_numpy() - 18.0), 0), times)
    history = series[times.date < pd.Timestamp(day).date()]
    forecast = fk.forecast_knn(history, k=2).forecast
    assert len(forecast) == expected_length and set(forecast.index.date) == {
        pd.Timestamp(day).date()
    }
    assert_close(forecast, series[forecast.index])
    forecasts = fk.forecast_knn(series, k=2).backtest(len(history), refit=5).forecasts
    assert forecasts.time.tolist() == times[len(history) :].tolist()
    assert_close(forecasts.knn, forecasts.observed)


def test_naive_times_may_skip_and_repeat_dst_hour():
    electricity = fk.datasets.simulate_load(310)[1800:]
    expected = fk.forecast_knn(electricity.demand[:-24], exog=electricity.temperature).forecast
    naive = electricity.tz_localize(None)
    with pytest.warns(fk.FdaknnWarning, match="^1 time .*2022-03-27 02:00"):
        assert_close(fk.forecast_knn(naive.demand[:-24], exog=naive.temperature).forecast, expected)
    for repeated in (naive.demand.iloc[[12]], naive.demand[:48]):
        with pytest.raises(fk.InputError, match="repeated"):
            fk.forecast_knn(pd.concat([naive.demand, repeated]))


def test_gaps_are_imputed_from_past_values():
    values = np.arange(40.0) ** 2
    values[[0, 11, 12, 20, 21, 22, 23, 29]] = np.nan
    window = extract_windows(values, np.arange(30)[None], np.array([30]), 8)[0]
    assert window[[0, 11, 12, 29]].tolist() == [1, 123, 146, 784]
    assert window[20:24].tolist() == [16, 169, 196, 225]


def test_forecast_includes_rest_of_repeated_hour():
    times = pd.date_range("2024-03-25", "2024-04-09", freq="30min", tz="America/Santiago")
    count = times.get_loc(pd.Timestamp("2024-04-06 23:30-03:00")) + 1
    forecast = fk.forecast_knn(pd.Series(times.hour, times)[:count], k=2).forecast
    assert forecast.index.tolist() == times[count : count + 50].tolist()
