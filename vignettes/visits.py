# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # A few irregular visits
#
# Patients come to a clinic between one and eight times in three years, whenever it suits them,
# and a noisy marker is measured. **How well do those visits foretell a later score?** The data
# are simulated, so each patient's true curve is known.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fdaknn as fk

rng = np.random.default_rng(1)
level, decline = rng.standard_normal((2, 600))
score = 50 + 4 * level - 8 * decline + rng.normal(0, 2, 600)


def compute_true_marker(patient, year):
    return 60 + 5 * level[patient] - (10 + 8 * decline[patient]) * (year / 3) ** 0.7


patient = np.repeat(np.arange(600), rng.integers(1, 9, 600))
year = rng.uniform(0, 3, len(patient))
marker = compute_true_marker(patient, year) + rng.normal(0, 3, len(patient))
table = pd.DataFrame({"id": patient, "year": year, "marker": marker, "score": score[patient]})
table.head()

# %% [markdown]
# ## A curve for each patient
#
# `from_long` keeps the visits as they are. Columns that are constant within a patient come along.

# %%
patients = fk.from_long(table, id="id", t="year", value="marker")
patients.head()

# %%
patients.x.array[:60].plot()

# %% [markdown]
# ## What a fit sees
#
# All patients together show how curves vary and how noisy the marker is. Each patient's curve is
# then the one to expect, given their own visits. With few visits it leans on the others.

# %%
completed = fk.fdata(patients.x, gaps="complete")
grid, counts = completed.grid_points[0], table.groupby("id").size()
figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
for ax, count in zip(axes, (1, 3, 8), strict=True):
    patient_id = counts.index[counts == count][0]
    ax.plot(grid, compute_true_marker(patient_id, grid), "--", color="grey", label="true")
    ax.plot(grid, completed.data_matrix[patient_id], color="#0072B2", label="completed")
    ax.plot(
        "year", "marker", "o", data=table[table.id == patient_id], color="#D55E00", label="measured"
    )
    ax.set(xlabel="year", title=f"Visits: {count}")
axes[0].set_ylabel("marker")
axes[0].legend(frameon=False)
plt.show()

# %% [markdown]
# ## The model
#
# The formula is the usual one. The fit learns to complete curves from its training rows alone.

# %%
train, test = patients[:300], patients[300:]
fit = fk.fregre_knn("score ~ x", train, degree="cv")
fit.summary()

# %% [markdown]
# The usual shortcut joins each patient's visits by straight lines. It takes the noise for shape,
# and has nothing to say before the first visit or after the last.

# %%
visits = table.sort_values("year").groupby("id")
interpolated = np.array([np.interp(grid, rows.year, rows.marker) for _, rows in visits])
interpolated_fit = fk.fregre_knn(
    "score ~ x", {"score": train.score, "x": interpolated[:300]}, degree="cv"
)
predictions = {
    "completed": fit.predict(test),
    "straight lines": interpolated_fit.predict(interpolated[300:]).array,
}
pd.DataFrame(predictions).sub(test.score, axis=0).pow(2).mean().to_frame("test error").round(1)

# %% [markdown]
# ## Intervals know how much was seen
#
# Every test patient gets a prediction, and those with few visits get wider 95% intervals.

# %%
band = fit.predict(test, interval="prediction")
results = pd.DataFrame(
    {"width": band.upr - band.lwr, "covered": test.score.between(band.lwr, band.upr)}
)
results.groupby(pd.cut(counts[300:], [0, 2, 4, 8]).rename("visits"), observed=True).mean().round(2)
