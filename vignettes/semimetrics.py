# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Choosing a semi-metric honestly
#
# Try enough distances and one will look good by luck. **How much does a search flatter its
# winner, and how can we report an error that holds up?**

# %%
import warnings

import matplotlib.pyplot as plt
import pandas as pd

import fdaknn as fk

# %% [markdown]
# ## A search on pure noise
#
# Here the response has nothing to do with the curves, so nothing can predict it better than its
# mean, 0. Each of 8 small samples goes through the full automatic search. Errors are divided by
# that of predicting 0 on the same rows, so none can truly lie below 1.

# %%
rows = []
for seed in range(8):
    data = fk.datasets.simulate_regression(
        26 + 500, curves="brownian", link="none", noise=1, n_points=12, rng=seed
    )
    train, test = data.iloc[:26], data.iloc[26:]
    fit = fk.fregre_knn("y ~ auto(x)", train)
    # A few of 500 new curves lie well outside 26 training curves, as `predict` would point out.
    with warnings.catch_warnings(action="ignore", category=fk.FdaknnWarning):
        test_error = ((fit.predict(test) - test.y) ** 2).mean() / (test.y**2).mean()
    scale = (train.y**2).mean()
    rows.append([fit.cv_error / scale, fit.nested_error / scale, test_error])
errors = pd.DataFrame(rows, columns=["cv_error", "nested_error", "test"])
errors.agg(["mean", "sem"]).round(2)

# %%
figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.boxplot(errors, tick_labels=list(errors), showmeans=True)
ax.axhline(1, color="0.5", ls=":")
ax.set(ylabel="Relative squared error", title="Pure noise: no true error lies below 1")
plt.show()

# %% [markdown]
# `cv_error` was minimised over thousands of candidates, and claims the impossible.
# `nested_error` redoes the whole search inside outer folds, and agrees with the test error. That
# is why the summary of a wide search reports it.
#
# ## A comparison on real spectra
#
# Which distance best predicts protein in the Tecator data? `compare` gives every model the same
# splits, tunes each inside them, and adds a baseline that ignores the curves.

# %%
meat = fk.datasets.load_tecator()
models = {
    "L2": "protein ~ absorp",
    "PCA": "protein ~ pca(absorp)",
    "PLS": "protein ~ pls(absorp)",
    "derivatives": "protein ~ deriv(absorp, order=[1, 2])",
    "derivatives, local linear": fk.fregre_knn(
        "protein ~ deriv(absorp, order=[1, 2])", meat, degree=1
    ),
    "auto": fk.fregre_knn("protein ~ auto(absorp)", meat),
}
comparison = fk.compare(models, meat, cv=5, repeats=2)
comparison.summary()

# %%
comparison.plot()

# %%
models["auto"].members[["formula", "share"]].head().round(2)

# %% [markdown]
# ## Conclusion
#
# On 26 curves of noise, the search's own cross-validated error is a third too low, and the nested
# error is about right. On the spectra, `auto` leads, though by under two standard errors over the
# local linear fit: either will do, and the plain L2 distance will not.
# Report `nested_error` or `compare`, and never choose on the test set.
