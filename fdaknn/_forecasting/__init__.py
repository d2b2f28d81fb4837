"""Forecasting of time series by nearest neighbours, with rolling-origin back-tests."""
