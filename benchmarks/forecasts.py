"""Day-ahead electricity load forecasts, compared with ridge regression on temperature hinges.

    python benchmarks/forecasts.py victoria.csv.gz [--zone Australia/Melbourne]

The file has the columns `time`, `demand`, `temperature` and `holiday`. Times are either local, or
have UTC offsets and then require `--zone`. Models that use temperature get the actual values of
the forecast day.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import format_markdown_table

import fdaknn as fk

# A test period of 52 weeks, a refit every 13 weeks, and the level of the prediction intervals.
TEST_DAYS, REFIT_DAYS, LEVEL = 364, 91, 0.9
# Knots of the hinge features, in °C: cooling demand starts above, and heating demand below.
COOLING_KNOTS, HEATING_KNOTS = (18, 22, 26, 30), (10, 14, 18)


def read_load_table(path: str, zone: str | None) -> pd.DataFrame:
    """Return the CSV file at `path`, indexed by time and converted to `zone` if that is given."""
    data = pd.read_csv(path)
    times = pd.DatetimeIndex(pd.to_datetime(data.pop("time"), utc=bool(zone), format="ISO8601"))
    return data.set_axis(times.tz_convert(zone) if zone else times)


def pivot_by_day(column: pd.Series) -> pd.DataFrame:
    """Return `column` with one row per day and one column per local time, interpolating gaps."""
    local_times = column.index.tz_localize(None)
    days = local_times.normalize()
    table = column.groupby([days, local_times - days]).mean().unstack()
    return table.asfreq("D").interpolate(axis=1, limit_direction="both").ffill()


def forecast_ridge(data: pd.DataFrame, refit_days: int) -> pd.DataFrame:
    """Return ridge forecasts of the last `TEST_DAYS` days, refitting every `refit_days`."""
    load, temperature = pivot_by_day(data.demand), pivot_by_day(data.temperature)
    holiday = pivot_by_day(data.holiday.astype(float)).mean(axis=1)
    hinges = [(temperature - knot).clip(lower=0) for knot in COOLING_KNOTS]
    hinges += [(knot - temperature).clip(lower=0) for knot in HEATING_KNOTS]
    angles = 2 * np.pi * load.index.day_of_year.to_numpy() / 365.25
    calendar = [np.eye(7)[load.index.day_of_week], np.sin(angles), np.cos(angles)]
    lagged = [load.shift(1), load.shift(7), temperature.shift(1), holiday.shift(1)]
    x, y = np.column_stack([*lagged, *hinges, holiday, *calendar])[7:], load.to_numpy()[7:]
    model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 13)))
    starts = range(len(y) - TEST_DAYS, len(y), refit_days)
    forecasts = [
        model.fit(x[:start], y[:start]).predict(x[start : start + refit_days]) for start in starts
    ]
    return pd.DataFrame(np.vstack(forecasts), load.index[-TEST_DAYS:], load.columns)


def main() -> None:
    """Print the error of each forecast, and the interval coverage of fdaknn's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--zone", help="the time zone, for times with UTC offsets")
    arguments = parser.parse_args()
    data = read_load_table(arguments.file, arguments.zone)
    load = pivot_by_day(data.demand)
    baselines = {
        "the same day last week": load.shift(7)[-TEST_DAYS:],
        f"ridge, fitted every {REFIT_DAYS} days": forecast_ridge(data, REFIT_DAYS),
        "ridge, fitted every day": forecast_ridge(data, 1),
    }
    rows = [
        [name, 100 * (forecasts / load - 1).abs().mean(axis=None), None, None]
        for name, forecasts in baselines.items()
    ]
    exog = data[["temperature", "holiday"]]
    models = {
        "the series alone": {},
        "`calendar=True`": {"calendar": True},
        "`exog`": {"exog": exog},
        '`exog`, `term="auto(x)"`': {"exog": exog, "term": "auto(x)"},
    }
    for name, options in models.items():
        backtest = fk.forecast_knn(data.demand, **options).backtest(
            str(load.index[-TEST_DAYS].date()), refit=REFIT_DAYS, interval="prediction", level=LEVEL
        )
        low, high = 100 * backtest.coverage_by_horizon.agg(["min", "max"])
        error, coverage = backtest.table.mape["knn"], 100 * backtest.coverage
        rows.append([name, error, coverage, f"{low:.0f} to {high:.0f}"])
    formats = {"Error (%)": "{:.2f}", "Coverage (%)": "{:.1f}", "By horizon": "{}"}
    print(format_markdown_table(pd.DataFrame(rows, columns=["Forecast", *formats]), formats))


if __name__ == "__main__":
    main()
