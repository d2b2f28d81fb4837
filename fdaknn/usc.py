"""fda.usc's functions, under R's names and with R's conventions.

`fregre.np.cv` is `fregre_np_cv`, `type.S` is `type_s` and `$fitted.values` is `.fitted_values`.
Arguments keep R's order. Kernels, smoothers and criteria go by their R names, as `"AKer.epa"`,
`"S.KNN"` and `"CV.S"`. A result's `fit`, where it has one, is the native one.
"""

from typing import NoReturn

from fdaknn._rcompat.usc.additive import classif_gkam, classif_gsam, fregre_gkam, fregre_gsam
from fdaknn._rcompat.usc.bases import create_bspline_basis, create_fourier_basis, fdata2fd
from fdaknn._rcompat.usc.components import create_pc_basis, fdata2pc
from fdaknn._rcompat.usc.conditional import cond_f, cond_mode, cond_quantile
from fdaknn._rcompat.usc.curves import fdata, fdata_deriv, ldata
from fdaknn._rcompat.usc.depth_centers import (
    func_med_fm,
    func_med_mode,
    func_med_rp,
    func_trim_fm,
    func_trim_mode,
    func_trim_rp,
)
from fdaknn._rcompat.usc.depth_classifiers import classif_dd, classif_depth
from fdaknn._rcompat.usc.depths import depth_fm, depth_mode, depth_rp
from fdaknn._rcompat.usc.exploration import kmeans_fd, outliers_depth_pond, outliers_depth_trim
from fdaknn._rcompat.usc.kernel_classification import classif_kernel, classif_knn, classif_np
from fdaknn._rcompat.usc.kernel_regression import fregre_np, fregre_np_cv, fregre_plm
from fdaknn._rcompat.usc.kfold import classif_kfold
from fdaknn._rcompat.usc.linear_formulas import classif_glm, fregre_glm, fregre_lm
from fdaknn._rcompat.usc.linear_regression import (
    fregre_basis,
    fregre_basis_cv,
    fregre_pc,
    fregre_pc_cv,
    fregre_pls,
    fregre_pls_cv,
)
from fdaknn._rcompat.usc.metrics import (
    metric_dtw,
    metric_lp,
    semimetric_deriv,
    semimetric_fourier,
    semimetric_hshift,
    semimetric_mplsr,
    semimetric_pca,
)
from fdaknn._rcompat.usc.pairwise_metrics import metric_hausdorff, metric_kl, semimetric_basis
from fdaknn._rcompat.usc.simulation import rproc2fdata
from fdaknn._rcompat.usc.smoothing import optim_basis, optim_np
from fdaknn._rcompat.usc.statistics import (
    dcor_xy,
    fanova_onefactor,
    fdata_bootstrap,
    func_mean,
    func_var,
    inprod_fdata,
    norm_fdata,
)
from fdaknn._rcompat.usc.tuning import h_default
from fdaknn._rcompat.usc.unported import build_not_ported_error

__all__ = [
    "classif_dd", "classif_depth", "classif_gkam", "classif_glm", "classif_gsam", "classif_kernel",
    "classif_kfold", "classif_knn", "classif_np", "cond_f", "cond_mode", "cond_quantile",
    "create_bspline_basis", "create_fourier_basis", "create_pc_basis", "dcor_xy", "depth_fm",
    "depth_mode", "depth_rp", "fanova_onefactor", "fdata", "fdata2fd", "fdata2pc",
    "fdata_bootstrap", "fdata_deriv", "fregre_basis", "fregre_basis_cv", "fregre_gkam",
    "fregre_glm", "fregre_gsam", "fregre_lm", "fregre_np", "fregre_np_cv", "fregre_pc",
    "fregre_pc_cv", "fregre_plm", "fregre_pls", "fregre_pls_cv", "func_mean", "func_med_fm",
    "func_med_mode", "func_med_rp", "func_trim_fm", "func_trim_mode", "func_trim_rp", "func_var",
    "h_default", "inprod_fdata", "kmeans_fd", "ldata", "metric_dtw", "metric_hausdorff",
    "metric_kl", "metric_lp", "norm_fdata", "optim_basis", "optim_np", "outliers_depth_pond",
    "outliers_depth_trim", "rproc2fdata", "semimetric_basis", "semimetric_deriv",
    "semimetric_fourier", "semimetric_hshift", "semimetric_mplsr", "semimetric_pca",
]  # fmt: skip


def __getattr__(name: str) -> NoReturn:
    raise build_not_ported_error(name, __all__)
