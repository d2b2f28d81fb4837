"""Forecasts of series with opening hours or closed weekdays, and across clock changes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numeric_helpers import assert_close, ignore_far_curve_warnings

import fdaknn as fk

pytestmark = ignore_far_curve_warnings

# Each schedule has a frequency, the condition for an open time, and the expected period.
SCHEDULES = {
    "opening hours": ("h", lambda t: t.hour >= 6, 18),
    "business days": ("D", lambda t: t.day_of_week < 5, 5),
    "no Fridays": ("D", lambda t: t.day_of_week != 4, 6),
    "hours on weekdays": ("h", lambda t: t.day_of_week < 5, 24),
    "office hours": ("h", lambda t: (t.day_of_week < 5) & t.hour.isin(range(10, 18)), 8),
    "lunch break": ("30min", lambda t: t.hour.isin([9, 10, 11, 14, 15]), 10),
    "short Saturdays": (
        "h",
        lambda t: (t.hour >= 9) & (t.hour < np.array([15] * 5 + [12, 0])[t.day_of_week]),
        33,
    ),
    "meals": ("h", lambda t: t.hour.isin([8, 12, 19]), 3),
    "nights": ("h", lambda t: (t.hour >= 22) | (t.hour < 2), 4),
}


def build_scheduled_series(name, zone=None, end="2023-03-26"):
    """Return 12 weeks of a function of the local time that end before `end`, and the next week."""
    freq, is_open, _ = SCHEDULES[name]
    end = pd.Timestamp(end)
    bounds = end - pd.Timedelta(weeks=12), end + pd.Timedelta(weeks=1)
    times = pd.date_range(*bounds, freq=freq, tz=zone, inclusive="left")
    times = pd.DatetimeIndex(times[is_open(times)], freq=None)
    pattern = times.day_of_week if freq == "D" else times.hour
    series = pd.Series(2 + np.sin(pattern.to_numpy()), times)
    is_past = times.tz_localize(None) < end
    return series[is_past], series[~is_past]


@pytest.mark.parametrize("zone", [None, "CET"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_forecast_continues_schedule(name, zone):
    past, future = build_scheduled_series(name, zone)
    model = pickle.loads(pickle.dumps(fk.forecast_knn(past, k=2)))
    expected = future[: SCHEDULES[name][2]]
    assert model.forecast.index.tolist() == expected.index.tolist()
    assert_close(model.forecast, expected)


@pytest.mark.parametrize("name", ["business days", "office hours", "short Saturdays"])
def test_holidays_and_gaps_are_missing_values_of_schedule(name):
    past, future = build_scheduled_series(name, "America/New_York")
    is_holiday = past.index.strftime("%m-%d").isin(["01-16", "02-20"])
    is_dropped = is_holiday | (np.arange(len(past)) % 29 == 17)
    with pytest.warns(fk.FdaknnWarning, match=f"^{is_dropped.sum()} times with missing values"):
        forecast = fk.forecast_knn(past[~is_dropped]).forecast
    assert forecast.index.tolist() == future.index[: SCHEDULES[name][2]].tolist()


def test_schedule_supports_covariates_and_backtests():
    past, future = build_scheduled_series("office hours", "CET", end="2023-04-17")
    series = pd.concat([past, future])
    exog = pd.DataFrame({"price": np.random.default_rng(0).normal(size=len(series))}, series.index)
    series += exog.price + 3 * (series.index.day_of_week == 0)
    model = fk.forecast_knn(series[past.index], exog=exog)
    assert "x.lag5" in model.fit.formula and "weekday" in model.fit.formula
    assert (model.forecast - series[future.index[:8]]).abs().max() < 0.5
    backtest = model.backtest("2023-03-18", refit=99)
    assert backtest.forecasts.time.tolist() == past["2023-03-18":].index.tolist()
    assert backtest.table.rmse["knn"] < backtest.table.rmse["seasonal naive"] / 3
    assert len(model.plot().axes[0].lines) == 2


@pytest.mark.parametrize(("day", "expected_length"), [("2024-04-26", 23), ("2024-10-31", 25)])
def test_clock_change_may_fall_in_open_hours(day, expected_length):
    past, future = build_scheduled_series("hours on weekdays", "Africa/Cairo", end=day)
    forecast = fk.forecast_knn(past, k=2).forecast
    assert forecast.index.tolist() == future.index[:expected_length].tolist()
    assert_close(forecast, future[:expected_length])
    forecasts = fk.forecast_knn(pd.concat([past, future]), k=2).backtest(day, refit=9).forecasts
    assert forecasts.time.tolist() == future.index.tolist()


def test_periods_may_skip_weekends():
    past, future = (part.to_period("D") for part in build_scheduled_series("business days"))
    assert fk.forecast_knn(past, k=2).forecast.index.tolist() == future.index.tolist()


def test_ambiguous_schedule_is_rejected():
    series = build_scheduled_series("opening hours")[0]
    times = series.index
    with pytest.raises(fk.InputError, match="ambiguous: '06:00:00'"):
        fk.forecast_knn(series[(times.hour > 6) | (times.month == 3)])
    with pytest.raises(fk.InputError, match="ambiguous: 'Sunday'"):
        fk.forecast_knn(series[(times.day_of_week < 6) | (times.day < 8)])
    with pytest.raises(fk.InputError, match="period=24 .* period=18"):
        fk.forecast_knn(series, period=24)


@pytest.mark.parametrize("steps_after_change", [-3, 0, 12])
@pytest.mark.parametrize(
    ("zone", "change", "step"),
    [
        ("America/Santiago", "2024-09-08", pd.DateOffset(days=1)),
        ("America/Santiago", "2024-09-08", pd.DateOffset(weeks=1)),
        ("America/Havana", "2023-11-05", pd.DateOffset(days=1)),
        ("America/Asuncion", "2023-10-01", pd.DateOffset(months=1)),
        ("CET", "2023-03-26 02:30", pd.DateOffset(days=1)),
        ("CET", "2023-10-29 02:30", pd.DateOffset(weeks=1)),
    ],
)
def test_dates_follow_wall_clock_across_clock_change(zone, change, step, steps_after_change):
    counts = range(steps_after_change - 39, steps_after_change + 5)
    wall_times = pd.DatetimeIndex([pd.Timestamp(change) + step * count for count in counts])
    times = wall_times.tz_localize(zone, np.ones(44, bool), "shift_forward")
    series = pd.Series(np.arange(44.0) % 4, times)
    model = pickle.loads(pickle.dumps(fk.forecast_knn(series[:40], 4, k=2)))
    assert model.forecast.index.tolist() == times[40:].tolist()
    assert_close(model.forecast, series[40:])
    forecasts = model.backtest(str(wall_times[27]), refit=9).forecasts
    assert forecasts.time.tolist() == times[27:39].tolist()
