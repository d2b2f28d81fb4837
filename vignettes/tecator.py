# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Tecator: from first look to intervals
#
# Measuring the fat in a piece of meat takes a slow chemical analysis; recording its
# near-infrared spectrum takes seconds. **How well does the spectrum predict the fat, and how
# sure can we be of each prediction?**
#
# The 215 spectra were recorded on a Tecator Infratec Food and Feed Analyzer. As is usual, the
# first 160 train and the other 55 test.

# %%
import pandas as pd

import fdaknn as fk

meat = fk.datasets.load_tecator()
train, test = meat.iloc[:160], meat.iloc[160:]
meat.head()

# %% [markdown]
# ## A first look
#
# The spectra differ mostly by a vertical shift, which says little about fat. Their second
# derivatives remove it, and near 930 nm they line up by fat content.

# %%
fk.plot_curves("fat ~ absorp + deriv(absorp, 2)", train)

# %% [markdown]
# ## Nearest neighbours on the second derivative
#
# `deriv` smooths each curve with splines before it compares derivatives. The number of
# neighbours is chosen by leave-one-out.

# %%
fit = fk.fregre_knn("fat ~ deriv(absorp, 2)", train)
fit.summary()

# %%
fit.plot()

# %% [markdown]
# ## Letting the data choose
#
# A mean of neighbours cannot follow a trend within the neighbourhood; a local linear fit and
# kriging can. `auto` tries all three under many semi-metrics, and averages the good models. Its
# summary gives an error with all that tuning redone in outer folds.

# %%
auto_fit = fk.fregre_knn("fat ~ auto(absorp)", train)
auto_fit.summary()

# %%
npfda_formula = "fat ~ deriv(absorp, 2, nknot=20, quadrature='gauss6')"
models = {
    "raw spectra": fk.fregre_knn("fat ~ absorp", train),
    "second derivative": fit,
    "as in R's npfda": fk.fregre_knn(npfda_formula, train, k=range(10, 81, 2)),
    "linear, on PLS scores": fk.fregre_glm("fat ~ pls(absorp)", train),
    "auto": auto_fit,
}
errors = {name: ((model.predict(test) - test.fat) ** 2).mean() for name, model in models.items()}
pd.Series(errors).to_frame("test mean squared error").round(3)

# %% [markdown]
# ## How sure is each prediction?
#
# A prediction interval is for the fat of a new piece of meat. A confidence interval is for the
# mean fat of all pieces with that spectrum, so it is narrower.

# %%
band = auto_fit.predict(test, interval="prediction")
mean = auto_fit.predict(test, interval="confidence", rng=0)
pd.concat({"prediction": band, "confidence": mean}, axis=1).head().round(2)

# %%
print(f"{test.fat.between(band.lwr, band.upr).sum()} of {len(test)} lie in their interval,")
print(f"whose median width is {(band.upr - band.lwr).median():.1f} points of fat.")
auto_fit.plot_intervals(test)

# %% [markdown]
# ## Conclusion
#
# The choice of distance matters most: the second derivative cuts the test error of the raw
# spectra about twentyfold. `auto` then cuts it to under a quarter of npfda's. The spectrum gives
# the fat content to within about one point, and the 95% intervals hold about as many test values
# as they promise.
