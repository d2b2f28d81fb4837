"""A simulated time series of a city's electricity demand."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.seeds import Seed, make_generator
from fdaknn._utils.validation import check_integer

# The simulated city's public holidays, as month-day; the same in every year.
_HOLIDAYS = ("01-01", "04-06", "05-01", "06-21", "08-15", "10-12", "11-01", "12-25", "12-26")


def _smooth_exponentially(values: FloatArray, time_constant: float) -> FloatArray:
    """Return the exponential moving average of hourly `values`; `time_constant` is in hours."""
    decay = np.exp(-1 / time_constant)
    return np.asarray(lfilter([1 - decay], [1, -decay], values - values[0]) + values[0])


def _simulate_ar1_noise(rng: np.random.Generator, n: int, time_constant: float) -> FloatArray:
    """Return `n` hourly AR(1) values of stationary variance 1; `time_constant` is in hours."""
    autocorrelation = np.exp(-1 / time_constant)
    return np.asarray(
        lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], rng.standard_normal(n))
    )


def simulate_load(days: int = 500, *, rng: Seed = 0) -> pd.DataFrame:
    """Simulate hourly electricity demand that depends on temperature, workdays and time of day.

    Parameters
    ----------
    days : int, default=500
        Number of days, from 1 to 50,000. The series starts on 1 January 2022, in Central European
        time with daylight saving.
    rng : int, numpy.random.Generator or None, default=0
        Seed or random generator. None gives different data on each call.

    Returns
    -------
    DataFrame
        Indexed by time, with the columns `demand` in MW, `temperature` in °C, the boolean
        `holiday`, and `truth`, which is the demand without its multiplicative noise of 2%.

    See Also
    --------
    fdaknn.forecast_knn : Forecast a time series from its past curves.

    Examples
    --------
    >>> import fdaknn as fk
    >>> list(fk.datasets.simulate_load(30))
    ['demand', 'temperature', 'holiday', 'truth']
    """
    generator = make_generator(rng)
    start = pd.Timestamp("2022-01-01")
    end = start + pd.Timedelta(days=check_integer("days", days, 1, 50_000))
    times = pd.date_range(start, end, freq="h", tz="CET", inclusive="left", name="time")
    hour = times.hour.to_numpy()
    annual_phase = 2 * np.pi * (times.day_of_year.to_numpy() - 20) / 365.25
    weather_noise = _simulate_ar1_noise(generator, len(times), 60)
    mean_temperature = 14 - 9 * np.cos(annual_phase) + 4 * np.cos(2 * np.pi * (hour - 15) / 24)
    temperature = mean_temperature + 5 * _smooth_exponentially(weather_noise, 8)
    holiday = times.strftime("%m-%d").isin(_HOLIDAYS)
    is_workday = (times.day_of_week < 5) & ~holiday

    def compute_peak(center: float | FloatArray, width: float) -> FloatArray:
        """Return a Gaussian bump of height 1 over the hour of the day."""
        return np.asarray(np.exp(-(((hour - center) / width) ** 2) / 2))

    evening_peak_hour = 19.5 - np.cos(annual_phase)
    daily_profile = 200 * compute_peak(evening_peak_hour, 1.8) + 120 * compute_peak(12, 4.5)
    daily_profile += is_workday * (140 * compute_peak(8, 1.3) + 170 * compute_peak(13, 3.5))
    building_temperature = _smooth_exponentially(temperature, 5)  # Buildings have thermal inertia.
    thermal_load = (
        16 * np.maximum(13 - building_temperature, 0)
        + 9 * np.maximum(building_temperature - 20, 0) ** 1.5
    )
    truth = 600 + daily_profile + thermal_load * (0.6 + 0.7 * compute_peak(14, 5))
    demand = truth * (1 + 0.02 * _simulate_ar1_noise(generator, len(times), 10))
    columns = {"demand": demand, "temperature": temperature, "holiday": holiday, "truth": truth}
    return pd.DataFrame(columns, times)
