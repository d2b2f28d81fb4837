# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Tomorrow's demand for electricity
#
# A grid operator has the hourly demand so far, a weather forecast and a calendar. **How well can
# tomorrow's curve be foretold, and can its interval be trusted?** The city here is simulated, so
# we know about how well one can do: the true mean demand misses by 1.6% on average.

# %%
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.dates import MonthLocator

import fdaknn as fk

city = fk.datasets.simulate_load(days=500)
city["day_off"] = city.holiday | (city.index.day_of_week > 4)
load, weather = city.demand, city[["temperature", "day_off"]]

figure, (left, right) = plt.subplots(1, 2, figsize=(9.5, 3.6), layout="constrained")
two_weeks = load["2022-04-04":"2022-04-17"]
left.plot(two_weeks.index.day + two_weeks.index.hour / 24, two_weeks, color="#0072B2", lw=1)
left.set(xlabel="Day in April", ylabel="Demand (MW)", title="Two weeks; the 6th is a holiday")
days = city.resample("D").mean()
is_day_off = days.day_off > 0
for name, color, rows in (
    ("Working days", "#0072B2", ~is_day_off),
    ("Days off", "#D55E00", is_day_off),
):
    right.plot(days.temperature[rows], days.demand[rows], ".", color=color, ms=4, label=name)
right.set(xlabel="Temperature (°C)", title="Daily means")
right.legend(frameon=False)
plt.show()

# %% [markdown]
# ## Forecast a holiday
#
# `exog` is a frame on the series' clock. The temperature varies within a day, so it becomes a
# curve; `day_off` becomes a number; the weekday and the time of year come from the dates. Holidays
# are few, so marking them together with weekends lets them learn from those. The clocks change
# three times in these data, and days follow them.

# %%
model = fk.forecast_knn(load[:"2023-04-05"], period=24, exog=weather[:"2023-04-05"])
tomorrow = weather.loc["2023-04-06"]
model.predict(exog=tomorrow, interval="prediction", level=0.9).iloc[7:11].round()

# %%
figure = model.plot(exog=tomorrow, level=0.9)
figure.axes[0].plot(load["2023-04-06"], "k.", ms=4)
figure.axes[0].set_ylabel("MW (dots: what happened)")
plt.show()

# %% [markdown]
# It is a Thursday, yet the forecast has no morning peak. The distance behind it has a term for
# each thing that was known, and each term's share was learnt from the past.

# %%
print(model.fit.formula_opt.replace(" + ", "\n  + "))

# %% [markdown]
# The model is a function of the weather, so it also answers "what if".

# %%
colder = tomorrow.assign(temperature=tomorrow.temperature - 4)
increase = model.predict(exog=colder) - model.predict(exog=tomorrow)
print(f"Four degrees colder would add {increase.mean():.0f} MW on average.")

# %% [markdown]
# ## What do the weather and the calendar add?
#
# A back-test forecasts each day of 2023 from the days before it. With `refit=91` the model is
# tuned once a quarter, and in between still draws on every day so far.

# %%
models = {
    "the demand alone": fk.forecast_knn(load, period=24),
    "with the calendar": fk.forecast_knn(load, period=24, calendar=True),
    "with the weather too": fk.forecast_knn(load, period=24, exog=weather),
}
errors = {name: model.backtest("2023", refit=91).table.loc["knn"] for name, model in models.items()}
pd.DataFrame(errors).T.round(1)

# %% [markdown]
# The back-test is given each day's true temperatures. In use they are forecasts, so test with the
# forecasts that were made at the time, if you have them.
#
# ## Intervals, when the errors change
#
# Suppose that from March a large customer comes and goes at random, which triples the noise.
# Nobody tells the model, and it is tuned only once, on 2022.

# %%
noise = city.demand - city.truth
noisy_load = load + 2 * noise * (load.index >= "2023-03")
backtest = fk.forecast_knn(noisy_load, period=24, exog=weather).backtest(
    "2023", refit=365, interval="prediction", level=0.9
)
backtest.summary()

# %%
backtest.plot()

# %%
rows = backtest.forecasts.set_index("time")
figure, ax = plt.subplots(figsize=(8, 3.4), layout="constrained")
ax.plot(rows.observed - rows.knn, color="#0072B2", lw=0.5, label="Error")
half_width = (rows.upr - rows.knn).resample("D").transform("mean")
ax.fill_between(
    rows.index, -half_width, half_width, color="#D55E00", alpha=0.25, lw=0, label="90% interval"
)
ax.set(ylabel="MW", title="The interval, as a daily mean, follows the errors")
ax.xaxis.set_major_locator(MonthLocator(tz=rows.index.tz))
ax.legend(frameon=False, loc="upper left")
plt.show()

# %% [markdown]
# ## Conclusion
#
# The calendar nearly halves the error of the demand alone, and the weather halves it again, to
# 1.5%. That is a little below the true mean's, because the evening's noise lingers into the next
# day. When the noise tripled, the intervals caught up in about ten days, and over the whole test
# they held 89% of the values.
