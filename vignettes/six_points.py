# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Questioning one of R's results
#
# With npfda, nearest neighbours on the second derivative predict the fat in Tecator's 55 test
# spectra with a mean squared error of 1.885. The same model in the formula interface gets 3.42.
# **Is R's version the better method?**
#
# The 215 spectra were recorded on a Tecator Infratec Food and Feed Analyzer.
#
# ## The script, line by line
#
# ```r
# res <- funopare.knn.gcv(fat[1:160], X[1:160, ], X[161:215, ], 2, nknot = 20, c(0, 1))
# mean((res$Predicted.values - fat[161:215])^2)
# ```

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fdaknn as fk
from fdaknn import npfda, usc

meat = fk.datasets.load_tecator()
train, test = meat.iloc[:160], meat.iloc[160:]

res = npfda.funopare_knn_gcv(train.fat, train.absorp, test.absorp, 2, 20, (0, 1))
print(f"k = {res.knearest_opt}, test error {np.mean((res.predicted_values - test.fat) ** 2):.3f}")
print(res.fit.formula)

# %% [markdown]
# ## One difference
#
# That formula is the script's model. Its `quadrature='gauss6'` integrates the squared difference
# between two derivatives as R does, from their values at six wavelengths. By default the
# integral is exact, and nothing else differs.


# %%
def compute_errors(quadrature, train_rows, test_rows, start=850):
    """The leave-one-out and test errors of the script's model, on the spectra from `start`."""
    term = f"deriv(between(absorp, {start}, 1050), 2, nknot=20, quadrature='{quadrature}')"
    fit = fk.fregre_knn(f"fat ~ {term}", train_rows, k=range(10, 81, 2))
    squared_errors = (fit.predict(test_rows) - test_rows.fat) ** 2
    return pd.Series({"leave-one-out": fit.cv_error, "test": squared_errors.mean()})


RULES = {"six points": "gauss6", "exact": "exact"}
pd.DataFrame({name: compute_errors(rule, train, test) for name, rule in RULES.items()}).round(3)

# %% [markdown]
# Leave-one-out, on three times as many spectra as the test set, already sees no gain.
#
# ## Where the six points fall
#
# They are fixed shares of the range, whatever the data. On Tecator the third falls at 926 nm, on
# the side of the band where fat absorbs. Trimming a few wavelengths off the spectra's low end
# loses almost nothing, but it moves the points (and the knots).

# %%
starts = range(850, 892, 4)
trimmed = pd.DataFrame(
    {
        name: [compute_errors(rule, train, test, start).test for start in starts]
        for name, rule in RULES.items()
    },
    index=pd.Index(starts, name="First wavelength kept (nm)"),
)
trimmed.round(1)

# %%
second_derivative = usc.fdata_deriv(train.absorp, nderiv=2)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.7), layout="constrained")
fk.fregre_knn("fat ~ second_derivative", train, k=10).plot("curves", ax=left)
for node in 950 + 100 * np.polynomial.legendre.leggauss(6)[0]:
    left.axvline(node, color="0.2", linestyle=":")
left.set(title="The six wavelengths that R looks at", ylabel="Second derivative")
trimmed.plot(ax=right, marker="o", ylim=(0, None), ylabel="Test error", title="Moving them")
plt.show()

# %% [markdown]
# ## Other splits
#
# A test set of 55 is small. Here are 60 other splits of the same sizes, on the whole range.

# %%
rng = np.random.default_rng(0)
permutations = [rng.permutation(len(meat)) for _ in range(60)]
splits = [(meat.iloc[rows[:160]], meat.iloc[rows[160:]]) for rows in permutations]
split_errors = pd.DataFrame(
    {name: [compute_errors(rule, *split).test for split in splits] for name, rule in RULES.items()}
)
split_errors.agg(["mean", "std"]).round(2)

# %%
gain = split_errors["exact"] - split_errors["six points"]
standard = trimmed.loc[850]
print(f"Six points win {(gain > 0).sum()} of {len(gain)} splits, by {gain.mean():.2f} on average.")
print(f"{(gain >= standard['exact'] - standard['six points']).sum()} show the usual split's gain.")

figure, ax = plt.subplots(figsize=(5, 4.4), layout="constrained")
ax.scatter(split_errors["exact"], split_errors["six points"], s=18, label="Random splits")
ax.scatter(standard["exact"], standard["six points"], s=140, marker="*", label="The usual split")
ax.axline((3, 3), slope=1, color="0.5", linewidth=1, label="Equal errors")
ax.set(xlabel="Test error, exact integral", ylabel="Test error, six points")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# ## Conclusion
#
# The port gives R's 1.885, but that number is mostly the luck of one split.
# Over other splits the two integrals have nearly the same error, about 3.2 and 3.3, and only 3
# splits in 60 favour six points as much as the usual one does. Six points also keep up only
# because one of them happens to fall on the fat band: trim 40 nm and their error passes 14, while
# the exact integral's stays near 3.5. Use `npfda` to reproduce a published result, and the exact
# integral for new work.
