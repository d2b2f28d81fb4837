"""Simulated hourly electricity demand and its exogenous variables, for the forecasting tests."""

import fdaknn as fk

ELECTRICITY = fk.datasets.simulate_load(100)  # Daylight saving time starts on 27 March.
LOAD, EXOG = ELECTRICITY.demand, ELECTRICITY[["temperature", "holiday"]]
PAST_LOAD, FUTURE_EXOG = LOAD[:-24], EXOG[-24:]
