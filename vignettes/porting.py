# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Porting a whole R analysis
#
# An fda.usc script usually plots its curves, smooths them, looks for outliers, takes principal
# components, fits a linear baseline and only then tries neighbours. This is such a script, a step
# at a time, with R above and its translation below. **How well do spectra predict the fat in
# meat, and is a linear model enough?**
#
# The 215 spectra were recorded on a Tecator Infratec Food and Feed Analyzer. The first 160 train.
#
# ## Plot
#
# ```r
# x <- tecator$absorp.fdata; fat <- tecator$y$Fat
# learn <- 1:160; test <- 161:215
# plot(x); plot(fdata.deriv(x, nderiv = 2))
# ```

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fdaknn as fk
from fdaknn import usc

meat = fk.datasets.load_tecator()
x, fat = usc.fdata(meat.absorp), meat.fat.to_numpy()
learn, test = slice(0, 160), slice(160, 215)

figure, axes = plt.subplots(1, 2, figsize=(10, 3.7), layout="constrained")
for term, ax in zip(["absorp", "deriv(absorp, 2)"], axes, strict=True):
    fk.plot_curves(term, meat, by="fat", outliers=False, ax=ax)
plt.show()

# %% [markdown]
# The spectra differ mostly by a vertical shift, which says little about fat. The second derivative
# removes it, and shows fat's band near 930 nm.
#
# ## Smooth
#
# ```r
# smooth <- optim.basis(x, numbasis = c(10, 20, 30, 40), lambda = c(0, 1, 100))
# x2 <- fdata.deriv(smooth$fdata.est, nderiv = 2)
# ```

# %%
smooth = usc.optim_basis(x, numbasis=[10, 20, 30, 40], lambda_=[0, 1, 100])
smooth.summary()

# %%
x2 = usc.fdata_deriv(smooth.fdata_est, nderiv=2)

# %% [markdown]
# GCV takes the roughest fit on offer: these spectra have almost no noise.
#
# ## Depth and outliers
#
# ```r
# deep <- depth.mode(x2, trim = 0.1, draw = TRUE)
# fat[deep$lmed]
# out <- outliers.depth.trim(x2, nb = 200)
# out$outliers
# ```
#
# Positions in results count from 1, as in R, so take 1 off before using them as indices.

# %%
deep = usc.depth_mode(x2, trim=0.1, draw=True)
plt.show()

# %%
print(f"The deepest spectrum is number {deep.lmed}, with {fat[deep.lmed - 1]}% fat.")
out = usc.outliers_depth_trim(x2, nb=200)
print(f"{len(out.outliers)} outliers; the most isolated is number {out.dep.argmin() + 1}.")

# %% [markdown]
# No spectrum is far from all the others, so all stay. This step is the one that does not give R's
# numbers: it uses `fk.outliers`, which needs no bootstrap.
#
# ## Principal components
#
# ```r
# pc <- fdata2pc(x2[learn], ncomp = 3)
# plot(pc$rotation); plot(pc$x[, 1], fat[learn])
# dcor.xy(x2[learn], fat[learn])
# ```

# %%
pc = usc.fdata2pc(x2[learn], ncomp=3)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.7), layout="constrained")
labels = [f"PC{index + 1} ({proportion:.0%})" for index, proportion in enumerate(pc.explained[:3])]
left.plot(x2.grid_points[0], pc.rotation.data_matrix[..., 0].T, label=labels)
left.set(xlabel="Wavelength (nm)", title="Components of the second derivative")
left.legend(frameon=False)
right.scatter(pc.x[:, 0], fat[learn], s=14)
right.set(xlabel="First score", ylabel="Fat (%)", title="Fat against the first")
plt.show()

# %%
usc.dcor_xy(x2[learn], fat[learn])

# %% [markdown]
# The first score carries most of the fat, but the fatter samples fan out from its line.
#
# ## Linear and nonparametric fits
#
# ```r
# fits <- list(
#   pc = fregre.pc.cv(x2[learn], fat[learn]),
#   pls = fregre.pls.cv(x2[learn], fat[learn]),
#   basis = fregre.basis.cv(x2[learn], fat[learn]),
#   kernel = fregre.np.cv(x2[learn], fat[learn]))
# summary(fits$pc$fregre.pc)
# ```

# %%
fits = {
    "pc": usc.fregre_pc_cv(x2[learn], fat[learn]),
    "pls": usc.fregre_pls_cv(x2[learn], fat[learn]),
    "basis": usc.fregre_basis_cv(x2[learn], fat[learn]),
    "kernel": usc.fregre_np_cv(x2[learn], fat[learn]),
}
fits["pc"]["fregre.pc"].summary()

# %% [markdown]
# ## Comparison
#
# ```r
# sapply(fits, function(fit) mean((predict(fit, x2[test]) - fat[test])^2))
# ```
#
# The last row leaves R behind, for a local linear fit in the formula interface.

# %%
predictions = {name: fit.predict(x2[test]) for name, fit in fits.items()}
local_fit = fk.fregre_knn("fat ~ deriv(absorp, 2)", meat.iloc[learn], degree=1)
predictions["local linear"] = local_fit.predict(meat.iloc[test]).to_numpy()
errors = pd.DataFrame(predictions).sub(fat[test], axis=0)
r2 = {name: fit.r2 for name, fit in {**fits, "local linear": local_fit}.items()}
pd.DataFrame({"R² in training": r2, "test error": np.square(errors).mean()}).round(3)

# %%
figure, axes = plt.subplots(1, 3, figsize=(10, 3.3), sharey=True, layout="constrained")
for name, ax in zip(["pls", "kernel", "local linear"], axes, strict=True):
    ax.scatter(fat[test], errors[name], s=14)
    ax.axhline(0, color="0.5", linewidth=1)
    ax.set(title=name, xlabel="Fat (%)")
axes[0].set_ylabel("Prediction less truth")
plt.show()

# %% [markdown]
# ## Conclusion
#
# A linear model is not enough. All three explain about 95% or more of the training variance, and
# still have test errors of 8 to 11, with residuals that bend. R's kernel fit has 3.3, and the
# local linear one under 0.5. These are 55 test spectra, so small differences mean little
# ([another vignette](six_points.py) shows how little); `fk.compare` repeats such a comparison of
# formulas over many splits. The [porting guide](../docs/porting.md) lists every function, and
# every known difference from R.
