"""Back-tests of the default forecast on statsmodels' bundled series, with and without detrending.

    python benchmarks/trend_forecasts.py

Each back-test covers the last quarter of its series.
"""

import warnings

import pandas as pd
from statsmodels import datasets
from tables import format_markdown_table

import fdaknn as fk


def main() -> None:
    """Print each series' root mean squared errors, and the coverage of 95% intervals."""
    warnings.simplefilter("ignore", fk.FdaknnWarning)
    economy = datasets.macrodata.load_pandas().data
    # The series, its period and the step between origins.
    cases = {
        "CO₂, monthly": (datasets.co2.load_pandas().data.co2.resample("MS").mean(), 12, None),
        "El Niño, monthly": (fk.datasets.load_elnino(), 12, None),
        "US real GDP, quarterly": (economy.realgdp, 4, 1),
        "US consumer prices, quarterly": (economy.cpi, 4, 1),
        "US unemployment, quarterly": (economy.unemp, 4, 1),
        "Sunspots, yearly": (datasets.sunspots.load_pandas().data.SUNACTIVITY, 11, 1),
        "Nile, yearly": (datasets.nile.load_pandas().data.volume, 2, 1),
    }
    rows = []
    for name, (series, period, step) in cases.items():
        backtest = fk.forecast_knn(series, period).backtest(step=step, interval="prediction")
        uncentered = fk.forecast_knn(series, period, center=False).backtest(step=step)
        default_error, *naive_errors = backtest.table.rmse
        errors = [default_error, uncentered.table.rmse["knn"], *naive_errors]
        rows.append([name, period, *errors, 100 * backtest.coverage])
    error_formats = dict.fromkeys(
        ["Default", "`center=False`", "Naive", "Seasonal naive"], "{:.3g}"
    )
    formats = {"`period`": "{}", **error_formats, "Coverage (%)": "{:.1f}"}
    print(format_markdown_table(pd.DataFrame(rows, columns=["Series", *formats]), formats))


if __name__ == "__main__":
    main()
