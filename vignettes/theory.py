# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # The theory in pictures
#
# Curves live in a space of infinite dimension, where every ball is nearly empty. **Why should
# nearest neighbours work there at all, and how far can an estimate be from the truth?**
# Simulations with a known regression function illustrate two texts: Burba, Ferraty and Vieu
# (2008) on kernel kNN for curves, and Guyader and Ben-Hamou (2021) on weighted and mutual
# neighbours.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fdaknn as fk

simulate = fk.datasets.simulate_regression
plt.style.use("tableau-colorblind10")

# %% [markdown]
# ## Small-ball probabilities
#
# What matters is how fast the share of curves within $\varepsilon$ of a curve shrinks with
# $\varepsilon$. If it behaves as $\varepsilon^D$, the problem is as hard as one in $D$
# dimensions, however many points the curves have. A semi-metric can lower $D$.

# %%
brownian = simulate(2000, curves="brownian")
cases = {
    "Two sine waves": fk.small_ball("x", simulate(2000, dimension=2)),
    "Brownian paths": fk.small_ball("x", brownian),
    "Brownian paths, pca(x, 3)": fk.small_ball("pca(x, 3)", brownian),
}
figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained", sharey=True)
for ax, (title, balls) in zip(axes, cases.items(), strict=True):
    balls.plot(ax)
    ax.set_title(title)
plt.show()

# %% [markdown]
# ## Convergence
#
# The estimates converge when $k \to \infty$ and $k/n \to 0$. Cross-validation does both without
# being told. In dimension $D$, the squared error of a smooth function falls at best as
# $n^{-4/(4+D)}$.

# %%
estimators = {
    "kernel": {},
    "bagged": {"rank_weights": "bagged"},
    "Samworth": {"rank_weights": "samworth"},
    "mutual": {"mutual": True},
    "local linear": {"degree": 1},
}
test = simulate(1000, n_points=20, rng=1)
rows = []
for n in (100, 400, 1600, 6400):
    train = simulate(n, n_points=20, rng=n)
    for name, options in estimators.items():
        fit = fk.fregre_knn("y ~ x", train, **options)
        error = ((fit.predict(test) - test.truth) ** 2).mean()
        rows.append({"n": n, "estimator": name, "error": error, "k": fit.k_opt})
study = pd.DataFrame(rows).pivot(index="n", columns="estimator")
study["k"]

# %%
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
study["error"].plot(ax=ax, loglog=True, marker="o", ylabel="Squared error against the truth")
ax.plot(study.index, 0.6 * study.index ** (-4 / 7), "k:", label="slope −4/7")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# ## Rank weights and mutual neighbours
#
# By Stone's theorem, weights by rank are consistent if the largest tends to zero and the mass
# beyond rank $k$ does too. A mutual neighbour must also count the query among its own $k$
# nearest, which drops the crowd that merely happens to be the closest one.

# %%
rng = np.random.default_rng(2)
points = pd.DataFrame(
    np.vstack([rng.normal(0, 0.25, (120, 2)), rng.uniform([0.5, -2], [4, 2], (40, 2))]),
    columns=["a", "b"],
).assign(y=lambda frame: frame.a)
query, formula = pd.DataFrame({"a": [1.1], "b": [0.0]}), "y ~ euclid(a, b, scale=False)"

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for name in ("kernel", "bagged", "Samworth"):
    weights = fk.fregre_knn(formula, points, k=12, **estimators[name]).neighbors(query).weight[:30]
    left.plot(weights.index + 1, weights, ".-", label=name)
left.set(xlabel="Rank", ylabel="Weight", title="Weights at k = 12")
left.legend(frameon=False)

right.plot(points.a, points.b, ".", color="0.75")
for label, mutual, marker in (("12 nearest", False, "o"), ("mutual", True, "x")):
    fit = fk.fregre_knn(formula, points, k=12, kernel="uniform", mutual=mutual)
    neighbors = points.loc[fit.neighbors(query).neighbor]
    right.plot(neighbors.a, neighbors.b, marker, mfc="none", ms=8, label=label)
right.plot(query.a, query.b, "k*", ms=12, label="query")
right.set(xlabel="a", ylabel="b", title="Mutual neighbours", aspect="equal", ylim=(-1.5, 1.5))
right.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

# %% [markdown]
# ## Concentration bounds
#
# For noise that is sub-Gaussian with parameter $\sigma$ and an $L$-Lipschitz regression
# function, at every sample size and with probability $1 - \delta$,
#
# $$|\hat r(x) - r(x)| \le \sigma \sqrt{2 \sum_i w_i^2 \log(2/\delta)} + L \sum_i |w_i| d_i.$$
#
# Dividing $\delta$ among all possible sets of neighbours makes it hold at every $x$ at once.

# %%
line = pd.DataFrame({"a": rng.uniform(0, 6, 1500)})
line["y"] = np.sin(line.a) + 0.3 * rng.standard_normal(len(line))
grid = pd.DataFrame({"a": np.linspace(0, 6, 200)})
fit = fk.fregre_knn("y ~ euclid(a, scale=False)", line, k=80, kernel="uniform")
bound = {"method": "concentration", "sigma": 0.3, "lipschitz": 1}
bands = {
    "bound, at every x": fit.predict(grid, "confidence", simultaneous="all", **bound),
    "bound, pointwise": fit.predict(grid, "confidence", **bound),
    "bootstrap, pointwise": fit.predict(grid, "confidence", rng=0),
}
figure, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
for (name, band), color in zip(bands.items(), ("#DEEBF7", "#9ECAE1", "#4292C6"), strict=True):
    ax.fill_between(grid.a, band.lwr, band.upr, color=color, label=name)
ax.plot(grid.a, np.sin(grid.a), "k", lw=1, label="truth")
ax.set(xlabel="x", ylabel="r(x)", title="95% bands")
ax.legend(frameon=False)
plt.show()

# %%
widths = {name: (band.upr - band.lwr).mean() for name, band in bands.items()}
pd.Series(widths).to_frame("mean width").round(2)

# %% [markdown]
# ## Conclusion
#
# Neighbours work on curves because real samples have a low intrinsic dimension, or a semi-metric
# gives them one. All the estimators converge at about the rate that this dimension allows, and
# the local linear one has the smallest error throughout. The finite-sample bounds hold with
# room to spare; their price is a band a few times wider than the bootstrap's.
