# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Forecasting El Niño, with bands
#
# The sea off Peru warms sharply every few years. **Does one year's curve of monthly temperatures
# tell us anything about the next year's?** The data are NOAA's, for 1950 to 2010.

# %%
import matplotlib.pyplot as plt

import fdaknn as fk

sst = fk.datasets.load_elnino()

figure, ax = plt.subplots(figsize=(7, 3.7), layout="constrained")
for year, months in sst.groupby(sst.index.year):
    color = {1983: "#D55E00", 1997: "#0072B2"}.get(year)
    style = {"color": color, "label": year, "zorder": 3} if color else {"color": "0.75", "lw": 0.7}
    ax.plot(months.index.month, months, **style)
ax.set(xlabel="Month", ylabel="Sea surface temperature (°C)", title="A curve for each year")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# ## Forecast 2010 from the years before
#
# `forecast_knn` cuts the series into years, finds those that resemble 2009, and looks at what
# followed them. With `simultaneous=True` the band is meant to hold all twelve months at once.

# %%
history = sst[:"2009"]
model = fk.forecast_knn(history, period=12)
model.neighbors().head().round({"distance": 2, "weight": 2})

# %%
figure = model.plot(level=0.9, simultaneous=True)
figure.axes[0].plot(sst["2010"], "k.", ms=4)
figure.axes[0].set_ylabel("°C (dots: what happened)")
plt.show()

# %% [markdown]
# ## Would it have worked in other years?
#
# A back-test forecasts each year from 1981 on. Every forecast refits and retunes on the years
# before it. The seasonal naive forecast repeats last year.

# %%
backtest = fk.forecast_knn(sst, period=12).backtest(start="1981", interval="prediction", level=0.9)
backtest.summary()

# %% [markdown]
# A harder benchmark than either naive forecast is the mean of each calendar month so far.

# %%
monthly_means = sst.groupby(sst.index.month).transform(
    lambda month: month.expanding().mean().shift()
)
baseline_errors = (sst - monthly_means)["1981":]
print(f"Root mean squared error of the monthly means: {(baseline_errors**2).mean() ** 0.5:.3f}")

figure = backtest.plot()
rmse_by_month = (baseline_errors**2).groupby(baseline_errors.index.month).mean() ** 0.5
figure.axes[0].plot(rmse_by_month, "k--", lw=1, label="monthly means")
figure.axes[0].legend(frameon=False, fontsize="small")
plt.show()

# %% [markdown]
# ## One month ahead
#
# Sixty years make few curves. Sliding windows make twelve times as many, enough for a local
# linear fit. These are its forecasts for each January.

# %%
sliding_model = fk.forecast_knn(sst, window=12, horizon=1, degree=1)
sliding_model.backtest(start="1981", step=12).table.round(2)

# %%
print(f"Monthly means, in January: {rmse_by_month[1]:.2f}")

# %% [markdown]
# ## Conclusion
#
# Over a whole year, neighbours have a quarter less error than repeating last year, but no less
# than the monthly means: the past curve helps for two months, and then only the season does.
# One month ahead it helps a lot, and halves the error of the monthly means. The yearly bands are
# wide, as they should be, and in the back-test the 90% intervals held 91% of the values.
