"""The frequency of a time series is inferred from its dates."""

import numpy as np
import pandas as pd
import pytest
from small_dataset import ROW_COUNT, Y

from fdaknn._forecasting.series import build_time_series


@pytest.mark.parametrize("freq", ["MS", "QE", "B", "h"])
def test_series_frequency_is_inferred_without_warning(freq):
    dates = pd.date_range("2020", periods=ROW_COUNT + 2, freq=freq)
    series = pd.Series(Y, list(dates[:ROW_COUNT]))
    assert list(build_time_series(series).get_future_times(np.array([1, 2]))) == list(
        dates[ROW_COUNT:]
    )
    with_gap = build_time_series(series.drop(dates[11]))
    assert list(with_gap.index[np.isnan(with_gap.values)]) == [dates[11]]
