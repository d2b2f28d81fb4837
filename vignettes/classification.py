# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Classifying curves
#
# A packer must sort meat into lean (at most 10% fat), medium, and fat (over 25%).
# **Can the spectrum alone do the sorting, and can it tell which pieces to send to the
# laboratory instead?** The spectra were recorded on a Tecator Infratec Food and Feed Analyzer.

# %%
import pandas as pd

import fdaknn as fk

meat = fk.datasets.load_tecator()
meat["grade"] = pd.cut(meat.fat, [0, 10, 25, 100], labels=["lean", "medium", "fat"])
train, test = meat.iloc[:160], meat.iloc[160:]

# %% [markdown]
# ## Which distance separates the grades?
#
# The comparison uses the training rows only. Its error is the Brier score, which rewards
# probabilities that are both sharp and right.

# %%
terms = ["absorp", "pca(absorp)", "deriv(absorp, 1)", "deriv(absorp, 2)"]
fk.compare([f"grade ~ {term}" for term in terms], train)

# %% [markdown]
# ## The classifier
#
# The second derivative wins. Every figure in the summary leaves each curve out of its own vote.

# %%
fit = fk.classif_knn("grade ~ deriv(absorp, 2)", train)
fit.summary()

# %%
fit.plot()

# %% [markdown]
# ## New pieces

# %%
predicted = fit.predict(test)
pd.crosstab(test.grade, predicted, rownames=["observed"], colnames=["predicted"])

# %%
misclassified = test.loc[predicted != test.grade, ["fat"]].join(
    fit.predict(test, type="prob").add_prefix("p_")
)
misclassified.round(2)

# %% [markdown]
# ## Which pieces need the laboratory?
#
# A conformal prediction set holds the true grade with the stated probability. A set of two
# grades marks a piece that the spectrum cannot settle.

# %%
sets = fit.predict(test, interval="prediction", level=0.98)["set"]
outcome = pd.DataFrame({"grades in the set": sets.map(len), "correct": predicted == test.grade})
outcome.groupby("grades in the set").correct.agg(pieces="size", correct="sum")

# %% [markdown]
# ## Conclusion
#
# On second derivatives, nearest neighbours grade about nine pieces in ten correctly, where the
# raw spectra manage six or seven. The mistakes are pieces near a boundary between two grades,
# and the prediction sets single out most of them.
