"""Ferraty and Vieu's npfda routines, under R's names and with R's conventions.

`funopare.knn.lcv` is `funopare_knn_lcv`, and `$Predicted.values` is `.predicted_values`.
Arguments keep R's order. Each result's `fit` is the native one, with its summary, plots and
intervals.
"""

from fdaknn._rcompat.npfda.fits import (
    ffunopare_knn,
    ffunopare_knn_gcv,
    funopadi_knn_lcv,
    funopare_kernel,
    funopare_kernel_cv,
    funopare_knn,
    funopare_knn_gcv,
    funopare_knn_lcv,
    funopare_mode_lcv,
    funopare_quantile_lcv,
)
from fdaknn._rcompat.npfda.semimetrics import (
    semimetric_deriv,
    semimetric_fourier,
    semimetric_hshift,
    semimetric_mplsr,
    semimetric_pca,
)
from fdaknn._rcompat.npfda.substitutes import classif_npfda, mpdp

__all__ = [
    "classif_npfda", "ffunopare_knn", "ffunopare_knn_gcv", "funopadi_knn_lcv", "funopare_kernel",
    "funopare_kernel_cv", "funopare_knn", "funopare_knn_gcv", "funopare_knn_lcv",
    "funopare_mode_lcv", "funopare_quantile_lcv", "mpdp", "semimetric_deriv",
    "semimetric_fourier", "semimetric_hshift", "semimetric_mplsr", "semimetric_pca",
]  # fmt: skip
