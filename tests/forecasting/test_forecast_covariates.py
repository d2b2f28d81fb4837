"""Forecasts and backtests with exogenous variables, including missing and invalid values."""

import pickle

import numpy as np
import pandas as pd
import pytest
from electricity_data import ELECTRICITY, EXOG, FUTURE_EXOG, LOAD, PAST_LOAD
from numeric_helpers import assert_close, ignore_far_curve_warnings

import fdaknn as fk

pytestmark = ignore_far_curve_warnings
ignore_missing_value_warnings = pytest.mark.filterwarnings(
    "ignore:.*with missing values:fdaknn.FdaknnWarning"
)
FIXED_WEIGHT_TERMS = (
    "pls(x, 2) + pca(temperature, 2, share=1) + euclid(x.end, share=1)"
    " + euclid(temperature.before, holiday, holiday.before, share=1)"
)


@pytest.fixture(scope="module")
def model():
    return fk.forecast_knn(PAST_LOAD, exog=EXOG[:-24])


def test_design_variables_are_aligned_with_forecast_origin():
    model = fk.forecast_knn(PAST_LOAD, exog=EXOG[:-24], center=False)
    variables = model.fit.design.variables
    row_index = model.fit.design.rows.labels.get_loc("2022-04-05 23:00")
    for name, expected in {
        "x": LOAD["2022-04-05"],
        "y": LOAD["2022-04-06"],
        "x.lag7": LOAD["2022-03-30"],
        "temperature": ELECTRICITY.temperature["2022-04-06"],
        "temperature.before": ELECTRICITY.temperature["2022-04-05"],
    }.items():
        assert_close(variables[name].flat[row_index], expected)
    assert variables["holiday"][row_index - 1 : row_index + 2].tolist() == [0, 1, 0]
    assert variables["weekday"].values[row_index].tolist() == [0, 0, 1, 0, 0, 0, 0]


def test_calendar_and_exog_each_reduce_error():
    load = fk.datasets.simulate_load(250, rng=1)
    errors = [
        fk.forecast_knn(load.demand, **options).backtest(refit=99).table.mape["knn"]
        for options in ({}, {"calendar": True}, {"exog": load[["temperature", "holiday"]]})
    ]
    # The 2% random noise alone gives a mean absolute error of 1.6%.
    assert errors[0] > 1.2 * errors[1] > 1.2**2 * errors[2] and errors[2] < 2.6


def test_future_exog_is_accepted_by_fit_or_predict_in_any_format(model):
    expected = model.predict(exog=FUTURE_EXOG)
    assert expected.index.equals(FUTURE_EXOG.index)
    assert_close(fk.forecast_knn(PAST_LOAD, exog=EXOG).forecast, expected)
    for exog in (
        EXOG,
        FUTURE_EXOG[::-1][["holiday", "temperature"]].assign(other=1).tz_convert("UTC"),
        FUTURE_EXOG.to_numpy(),
        FUTURE_EXOG.to_dict("list"),
    ):
        assert_close(model.predict(exog=exog), expected)
    unpickled = pickle.loads(pickle.dumps(model))
    assert_close(
        unpickled.predict("prediction", exog=FUTURE_EXOG),
        model.predict("prediction", exog=FUTURE_EXOG),
    )
    assert "needs the exogenous variables" in repr(unpickled) + str(model.summary())
    assert_close(model.neighbors(FUTURE_EXOG).weight.sum(), 1)
    assert len(model.plot(exog=FUTURE_EXOG).axes[0].lines) == 2


@pytest.mark.parametrize(
    "holiday",
    [
        ELECTRICITY.holiday.astype(int),
        ELECTRICITY.holiday.astype("boolean"),
        ELECTRICITY.holiday.map({True: "yes", False: "no"}).astype("category"),
        pd.Series(ELECTRICITY.index.strftime("feast of %d %B"), ELECTRICITY.index).where(
            ELECTRICITY.holiday
        ),
    ],
    ids=["numbers", "booleans", "categories", "names"],
)
def test_forecast_is_invariant_to_holiday_encoding(holiday):
    expected, actual = (
        fk.forecast_knn(
            PAST_LOAD, exog=pd.DataFrame({"T": ELECTRICITY.temperature, "day off?": column})
        ).forecast
        for column in (ELECTRICITY.holiday, holiday)
    )
    assert_close(actual, expected, 1e-7)


def test_variable_named_in_term_gets_no_default_term():
    exog = EXOG.set_axis(["T", "day off"], axis=1)
    term = "x + deriv(T, 1) + euclid(`day off` == 1)"
    formula = fk.forecast_knn(PAST_LOAD, exog=exog, term=term, calendar=False).fit.formula
    default_terms = "euclid(x.end, scale=FALSE) + lp(T.before) + euclid(`day off.before`)"
    assert formula == f"y ~ {term} + {default_terms}"


def test_forecast_is_equivariant_to_units(model):
    exog = EXOG.assign(temperature=1e-6 * (EXOG.temperature + 273))
    rescaled = fk.forecast_knn(1e3 * PAST_LOAD + 1e6, exog=exog).predict("prediction")
    assert_close((rescaled - 1e6) / 1e3, model.predict("prediction", exog=FUTURE_EXOG), 1e-6)


@ignore_missing_value_warnings
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"center": True, "horizon": 30, "step": 48},
        {"term": FIXED_WEIGHT_TERMS, "k": 9, "lags": [], "calendar": False},
    ],
    ids=str,
)
def test_backtest_with_exog_uses_no_future_values(options):
    start, origin = "2022-03-24", pd.Timestamp("2022-03-30", tz="CET")
    load = LOAD.drop(LOAD["2022-03-29 21:00":"2022-03-30 01:00"].index)  # The gap spans `origin`.
    exog = EXOG.assign(tariff="flat", price=1.0)
    exog.loc[np.isin(exog.index.hour, (23, 0, 5, 6)), "temperature"] = np.nan
    is_future = exog.index >= origin + pd.Timedelta(hours=options.get("horizon", 24))
    altered = exog.copy()
    altered.loc[is_future, ["temperature", "price"]] = np.arange(2 * is_future.sum()).reshape(-1, 2)
    altered.loc[is_future, "tariff"] = "peak"
    backtests = [
        fk.forecast_knn(series, exog=frame, **options)
        .backtest(start, refit=50, interval="prediction", level=0.8)
        .forecasts.drop(columns="observed")
        for series, frame in ((load, exog), (load.where(load.index < origin, 9 * load), altered))
    ]
    is_before_origin = backtests[0].origin < origin
    assert backtests[0].time[is_before_origin].max() > origin
    columns = ["knn", "lwr", "upr", "naive", "seasonal naive"]
    assert_close(backtests[1][is_before_origin][columns], backtests[0][is_before_origin][columns])
    assert (backtests[1].knn[~is_before_origin] != backtests[0].knn[~is_before_origin]).all()


def test_backtest_at_refit_matches_forecast_from_truncated_series(model):
    forecasts = model.backtest("2022-04-01", refit=4, interval="prediction").forecasts.set_index(
        "time"
    )
    expected = fk.forecast_knn(LOAD[:"2022-04-04"], exog=EXOG).predict("prediction")
    assert_close(forecasts.loc["2022-04-05", ["knn", "lwr", "upr"]], expected)


def test_few_missing_values_change_forecast_only_slightly(model):
    rng = np.random.default_rng(0)
    load = PAST_LOAD.mask(rng.random(len(PAST_LOAD)) < 0.02).drop(PAST_LOAD["2022-02-10"].index)
    exog = EXOG[:-24].mask(rng.random((len(PAST_LOAD), 2)) < 0.02)
    with pytest.warns(fk.FdaknnWarning, match="'holiday'.* 2 curves left out") as caught:
        model_with_gaps = fk.forecast_knn(load, exog=exog)
    assert len(caught) == 1 and "2 curves left out" in str(model_with_gaps.summary())
    assert_close(model_with_gaps.predict(exog=FUTURE_EXOG), model.predict(exog=FUTURE_EXOG), 0.02)
    with pytest.warns(fk.FdaknnWarning, match="at 1 of the 24 times"):
        assert_close(
            model.predict(exog=FUTURE_EXOG.drop(FUTURE_EXOG.index[5])),
            model_with_gaps.predict(exog=EXOG),
            0.02,
        )
    with pytest.raises(fk.InputError, match="na_action='omit'"):
        fk.forecast_knn(load, na_action="fail")


@ignore_missing_value_warnings
def test_backtest_scores_only_complete_rows():
    load, exog = LOAD.drop(LOAD.index[-30]), EXOG.drop(EXOG.loc["2022-04-02"].index)
    backtest = fk.forecast_knn(load, exog=exog).backtest("2022-04", refit=9, interval="prediction")
    assert (
        backtest.forecasts.knn.isna().sum() == 24 and backtest.forecasts.observed.isna().sum() == 1
    )
    complete_rows = backtest.forecasts.dropna()
    assert_close(
        backtest.table.mape["naive"],
        100 * abs(complete_rows.naive / complete_rows.observed - 1).mean(),
    )
    is_covered = (complete_rows.lwr <= complete_rows.observed) & (
        complete_rows.observed <= complete_rows.upr
    )
    assert_close(backtest.coverage, is_covered.mean())
    assert_close(
        backtest.coverage_by_horizon, is_covered.groupby(complete_rows.time.dt.hour).mean()
    )
    assert len(backtest.plot().axes) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exog": ELECTRICITY}, "'demand' is the series itself"),
        ({"exog": EXOG.tz_localize(None)}, "without a time zone, and the series by dates with"),
        ({"exog": EXOG.reset_index(drop=True)}, "indexed by numbers"),
        ({"exog": EXOG[::24]}, "no 'temperature' at .*ffill"),
        ({"exog": EXOG.assign(y=1)}, "name 'y'"),
        ({"exog": EXOG.assign(wind=np.inf)}, "'wind' is infinite"),
        ({"exog": EXOG.assign(at=ELECTRICITY.index.tz_localize(None))}, "column at"),
        ({"exog": ELECTRICITY.temperature.astype(str).mask(ELECTRICITY.holiday, "n/a")}, "n/a"),
        ({"exog": 3}, "a row for each time"),
        ({"lags": 1, "horizon": 30}, "lags must be an integer from 2"),
        ({"series": LOAD.to_numpy(), "period": 24, "calendar": True}, "indexed by dates"),
        (
            {"series": LOAD.mask(LOAD.index >= FUTURE_EXOG.index[0])},
            "no values after 2022-04-09 23",
        ),
        ({"series": LOAD.mask(LOAD.index.hour > 8)}, "At most a third"),
    ],
)
def test_forecast_rejects_invalid_input(options, message):
    with pytest.raises(fk.FdaknnError, match=message):
        fk.forecast_knn(**{"series": LOAD} | options)


def test_predict_rejects_missing_or_unexpected_exog(model):
    for exog in (None, EXOG[:-24], FUTURE_EXOG[:12]):
        with pytest.raises(fk.InputError, match="'temperature', 'holiday' .* from 2022-04-10"):
            model.predict(exog=exog)
    with pytest.raises(fk.InputError, match="no column 'holiday'"):
        model.predict(exog=FUTURE_EXOG.temperature)
    with pytest.raises(fk.InputError, match="no exogenous variables"):
        fk.forecast_knn(PAST_LOAD, k=3).predict(exog=FUTURE_EXOG)
