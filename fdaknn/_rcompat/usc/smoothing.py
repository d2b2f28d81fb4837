"""Cross-validated smoothing of each curve along its grid, with a kernel or in a basis."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from skfda import FDataGrid
from sklearn.base import BaseEstimator

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._curves.curves import compute_trapezoid_weights
from fdaknn._frames.grid_vectors import align_grid_vector
from fdaknn._persistence.records import StorableFunction
from fdaknn._rcompat.candidates import compute_kernel_bandwidth_factor, parse_positive_candidates
from fdaknn._rcompat.engine import find_first_minimum
from fdaknn._rcompat.fields import LazyField, Result
from fdaknn._rcompat.inputs import CurveArgument, CurvesLike
from fdaknn._rcompat.options import (
    CRITERIA,
    USC_KERNELS,
    KernelLike,
    OptionList,
    check_par_cv,
    resolve_r_choice,
    resolve_r_kernel,
    warn_unused_options,
)
from fdaknn._rcompat.usc.bases import (
    BasisTooLargeError,
    compute_expansion_matrix,
    create_named_basis,
    evaluate_basis,
)
from fdaknn._rcompat.usc.curves import replace_curve_values
from fdaknn._results.report import Report
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.memory import check_memory
from fdaknn._utils.parallel import limit_threads
from fdaknn._utils.validation import check_integer, check_positive, ensure_list
from fdaknn._weights.kernels import resolve_kernel
from fdaknn.exceptions import InputError

# R's smoothers, mapped to class names in `skfda.misc.hat_matrix`, which is imported lazily.
_HAT_MATRIX_CLASS_NAMES = {
    "S.NW": "NadarayaWatsonHatMatrix",
    "S.LLR": "LocalLinearRegressionHatMatrix",
    "S.KNN": "KNeighborsHatMatrix",
}
# R's ratio of the normal kernel's bandwidth to that of the bimodal kernel.
_BIMODAL_TO_NORMAL_RATIO = 1.3575
# A smoother with a leverage above this interpolates, and has no criterion (heuristic).
_MAX_LEVERAGE = 1 - 1e-9
# The memory estimate per pair of grid points: eight square float64 arrays.
_BYTES_PER_POINT_PAIR = 64
# The maximum number of default candidates with "S.KNN" (heuristic).
_MAX_NEIGHBOR_CANDIDATES = 51


class GridSmoothingResult(Result):
    """Curves smoothed along their grid. The field `s_opt` is the smoother matrix."""

    def predict(self, new_fdataobj: CurvesLike | None = None) -> FDataGrid:
        """Apply the selected smoother to new curves.

        Parameters
        ----------
        new_fdataobj : FDataGrid, DataFrame or array-like, default=None
            New curves on the same grid. None means the training curves.

        Returns
        -------
        FDataGrid
            The smoothed curves.
        """
        if new_fdataobj is None:
            return self.fdata_est
        training_curves = CurveArgument.from_value(self.fdata_est, "fdataobj")
        curves = training_curves.parse_on_same_grid(new_fdataobj, "new_fdataobj")
        return replace_curve_values(curves, self.s_opt @ curves.values.values)

    def summary(self) -> Report:
        """Summarise the smoother.

        Returns
        -------
        Report
            The selected parameters, their criterion and the degrees of freedom.
        """
        statistics = {name: self[name] for name in self._headline}
        statistics["Degrees of freedom"] = np.trace(self.s_opt)
        return Report(self._title, {"Curves": len(self.fdata_est), **statistics})


def _build_smoothing_result(
    curves: CurveArgument,
    smoother_matrix: FloatArray,
    gcv: FloatArray,
    optimum_fields: Mapping[str, object],
) -> GridSmoothingResult:
    """Apply `smoother_matrix` to `curves`, and return R's fields, including `optimum_fields`."""
    optimum_fields = {**optimum_fields, "gcv.opt": float(np.nanmin(gcv))}
    smoothed_curves = replace_curve_values(curves, smoother_matrix @ curves.values.values)
    fields = {
        "fdata.est": smoothed_curves,
        **optimum_fields,
        "gcv": gcv,
        "S.opt": smoother_matrix,
        "fdataobj": curves.curves,
    }
    return GridSmoothingResult("Smoothing along the grid", fields, list(optimum_fields))


def _build_smoothing_criterion(
    curves: CurveArgument, w: ArrayLike | None, type_cv: str
) -> Callable[[FloatArray], float]:
    """Return a function from a smoother matrix to its criterion, averaged over complete `curves`.

    The function returns NaN for a smoother that interpolates or has an empty window.
    """
    n_points, use_gcv = curves.n_points, resolve_r_choice("type_cv", type_cv, CRITERIA) == "gcv"
    check_memory(
        _BYTES_PER_POINT_PAIR * n_points**2, f"Smoothing {n_points:,} points", "Thin the grid."
    )
    weights = np.ones(n_points) if w is None else align_grid_vector(w, curves.values, "w")
    if weights.shape not in ((n_points,), (n_points, n_points)) or not np.isfinite(weights).all():
        raise InputError(
            f"w must be {n_points} finite weights, or a {n_points} × {n_points} matrix."
        )
    rows = curves.values.values.transpose(0, 2, 1).reshape(-1, n_points)
    rows = rows[~np.isnan(rows).any(axis=1)]
    if not len(rows) or np.isinf(rows).any():
        raise InputError("fdataobj must have finite values, and at least one complete curve.")
    # The triangular QR factor has the same residual sums of squares as the curves, in at most
    # n_points rows.
    rows = np.linalg.qr(rows - rows.mean(axis=1, keepdims=True), mode="r") / np.sqrt(len(rows))
    quadrature_roots = np.sqrt(
        compute_trapezoid_weights(curves.grid) / (n_points if use_gcv else 1)
    )

    def compute_criterion(smoother_matrix: FloatArray) -> float:
        leverage = np.diag(smoother_matrix).mean() if use_gcv else np.diag(smoother_matrix)
        if not (np.max(leverage) <= _MAX_LEVERAGE and np.allclose(smoother_matrix.sum(axis=1), 1)):
            return np.nan
        residuals = (rows - rows @ smoother_matrix.T) / (1 - leverage) * quadrature_roots
        weighted = residuals * weights if weights.ndim == 1 else residuals @ weights
        return float(np.vdot(weighted, residuals))

    return compute_criterion


def _evaluate_symmetric_kernel(ker: KernelLike, u: FloatArray) -> FloatArray:
    """Return the native kernel `ker` at |`u`|; a bounded kernel is 0 beyond 1."""
    kernel, abs_u = resolve_kernel(ker), np.abs(u).ravel()
    kernel_values = (
        kernel.function(abs_u) if kernel.unbounded else kernel.function(np.minimum(abs_u, 1))
    )
    return np.asarray(
        np.where(kernel.unbounded | (abs_u <= 1), kernel_values, 0.0).reshape(np.shape(u))
    )


def _evaluate_bimodal_kernel(u: FloatArray) -> FloatArray:
    """Return u² exp(-u²), which downweights nearby points to avoid fitting correlated noise."""
    return np.asarray(u**2 * np.exp(-(u**2)))


def _fit_grid_smoother(
    class_name: str, window_size: float, kernel: KernelLike, curves: CurveArgument
) -> BaseEstimator:
    """Return scikit-fda's smoother for the grid of `curves`, with the hat matrix `class_name`.

    `window_size` is the bandwidth, or the number of neighbours.
    """
    # Imported here because these modules take most of a second to import.
    from skfda.misc import hat_matrix
    from skfda.preprocessing.smoothing import KernelSmoother

    parameter_name = (
        "n_neighbors" if class_name == _HAT_MATRIX_CLASS_NAMES["S.KNN"] else "bandwidth"
    )
    estimator = getattr(hat_matrix, class_name)(**{parameter_name: window_size}, kernel=kernel)
    return KernelSmoother(estimator).fit(curves.wrap_values(curves.values.values[:1]))


def _score_smoother_matrices(
    score_matrix: Callable[[FloatArray], float],
    class_name: str,
    window_sizes: FloatArray,
    kernel: KernelLike,
    curves: CurveArgument,
) -> FloatArray:
    """Return `score_matrix` of the hat matrix for each of `window_sizes`; NaN if it is singular."""

    def score_window(window_size: float) -> float:
        try:
            smoother = _fit_grid_smoother(class_name, window_size, kernel, curves)
            return score_matrix(smoother.hat_matrix())
        except np.linalg.LinAlgError:  # The window has too few points for a local linear fit.
            return np.nan

    with limit_threads(None), np.errstate(all="ignore"):
        return np.array([score_window(window_size) for window_size in window_sizes])


def _build_window_candidates(h: ArrayLike | None, grid: FloatArray, is_knn: bool) -> FloatArray:
    """Return the validated `h`, or the default bandwidths or numbers of neighbours for `grid`."""
    if is_knn and h is None:
        return np.unique(
            np.geomspace(2, max(len(grid) // 2, 3), _MAX_NEIGHBOR_CANDIDATES).round().astype(int)
        )
    if h is None:  # The default of R's optim.np.
        return np.linspace(np.ptp(grid) / 80, np.ptp(grid) / 6, 101)
    if is_knn:
        return np.array(
            [check_integer("h", k, 1, len(grid)) for k in parse_positive_candidates("h", h)]
        )
    return np.array(parse_positive_candidates("h", h))


def optim_np(
    fdataobj: CurvesLike,
    h: ArrayLike | None = None,
    w: ArrayLike | None = None,
    ker: KernelLike = "Ker.norm",
    type_cv: Literal["GCV.S", "CV.S"] = "GCV.S",
    type_s: Literal["S.NW", "S.LLR", "S.KNN"] = "S.NW",
    par_cv: OptionList = None,
    par_s: OptionList = None,
    correl: bool = True,
    verbose: bool = False,
) -> GridSmoothingResult:
    """Smooth each curve along its grid, with one cross-validated bandwidth for all curves.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    h : float or array-like, default=None
        The candidate bandwidths in the grid's units, or with `"S.KNN"` numbers of grid points.
        None means 101 bandwidths from 1/80 to 1/6 of the grid's range, or up to 51 numbers from 2
        to half the number of points.
    w : array-like of shape (n_points,) or (n_points, n_points), default=None
        The weights of the residuals along the grid. None means equal weights.
    ker : str or callable, default="Ker.norm"
        The kernel: `"Ker.norm"`, `"Ker.epa"`, `"Ker.tri"`, `"Ker.quar"`, `"Ker.cos"`,
        `"Ker.unif"`, the same names with the prefix `AKer.`, or a function on [0, 1].
    type_cv : {"GCV.S", "CV.S"}, default="GCV.S"
        The criterion: generalised or leave-one-out cross-validation.
    type_s : {"S.NW", "S.LLR", "S.KNN"}, default="S.NW"
        The smoother: Nadaraya-Watson, local linear, or nearest neighbours on the grid.
    par_cv : mapping, default=None
        R's `par.CV`. It has no effect; entries that differ from R's defaults cause a warning.
    par_s : mapping, default=None
        R's `par.S`. It has no effect; entries other than `draw` and `verbose` cause a warning.
    correl : bool, default=True
        Whether to select the bandwidth with a bimodal kernel that is robust to correlated noise;
        `h_opt` is then the best of `h`, rescaled for `ker`. It has no effect with `"S.KNN"` or a
        single `h`.
    verbose : bool, default=False
        Ignored; accepted for compatibility with R.

    Returns
    -------
    GridSmoothingResult
        The smoothed curves `fdata_est`, `h_opt` and the smoother matrix `s_opt`; the candidates
        `h` with their `gcv` and `df`; scikit-fda's smoother `fit`; and the methods `predict` and
        `summary`.

    See Also
    --------
    optim_basis : Smoothing in a basis.

    Examples
    --------
    >>> import numpy as np
    >>> from fdaknn import usc
    >>> t = np.linspace(0, 6, 80)
    >>> noisy = np.sin(t) + np.random.default_rng(0).normal(0, 0.3, (10, 80))
    >>> smooth = usc.optim_np(usc.fdata(noisy, t)).fdata_est
    >>> bool(np.std(smooth.data_matrix[..., 0] - np.sin(t)) < 0.15)
    True
    """
    check_par_cv(par_cv)
    warn_unused_options("par_s", par_s)
    curves = CurveArgument.from_value(fdataobj, "fdataobj")
    class_name = resolve_r_choice("type_s", type_s, _HAT_MATRIX_CLASS_NAMES)
    ker = resolve_r_kernel("ker", ker, USC_KERNELS)
    is_knn = class_name == _HAT_MATRIX_CLASS_NAMES["S.KNN"]
    window_sizes = _build_window_candidates(h, curves.grid, is_knn)
    kernel = partial(StorableFunction(_evaluate_symmetric_kernel), ker)
    correl = correl and not is_knn and len(window_sizes) > 1
    criterion = _build_smoothing_criterion(curves, w, type_cv)
    errors = _score_smoother_matrices(
        criterion, class_name, window_sizes, _evaluate_bimodal_kernel if correl else kernel, curves
    )
    if np.isnan(errors).all():
        raise InputError("Every value of h is too small to smooth on this grid; add larger ones.")
    bandwidth_ratio: float = 1
    if correl:
        bandwidth_ratio = (
            _BIMODAL_TO_NORMAL_RATIO
            * compute_kernel_bandwidth_factor(ker)
            / compute_kernel_bandwidth_factor("gaussian")
        )
    scaled_sizes = window_sizes * bandwidth_ratio
    best_size = scaled_sizes[find_first_minimum(errors)].item()
    smoother = _fit_grid_smoother(class_name, best_size, kernel, curves)
    df = LazyField(_score_smoother_matrices, np.trace, class_name, scaled_sizes, kernel, curves)
    result = _build_smoothing_result(curves, smoother.hat_matrix(), errors, {"h.opt": best_size})
    return result.copy_with_fields({"h": window_sizes, "df": df, "fit": smoother})


@inherit_parameter_docs(optim_np)
def optim_basis(
    fdataobj: CurvesLike,
    type_cv: Literal["GCV.S", "CV.S"] = "GCV.S",
    w: ArrayLike | None = None,
    lambda_: ArrayLike = 0,
    numbasis: ArrayLike | None = None,
    type_basis: Literal["bspline", "fourier"] = "bspline",
    par_cv: OptionList = None,
    verbose: bool = False,
) -> GridSmoothingResult:
    """Smooth each curve in a basis, with one cross-validated size and penalty for all curves.

    Parameters
    ----------
    lambda_ : float or array-like, default=0
        The candidate penalties on the integral of the squared second derivative.
    numbasis : int or array-like of int, default=None
        The candidate basis sizes. None means ten sizes from p/16 to p/2, for p grid points,
        without those that are too small for the basis.
    type_basis : {"bspline", "fourier"}, default="bspline"
        The type of basis.

    Returns
    -------
    GridSmoothingResult
        The smoothed curves `fdata_est`, `numbasis_opt`, `lambda_opt`, the basis `base_opt` and
        the smoother matrix `s_opt`; `gcv`, with a row for each size and, if there are several
        penalties, a column for each; and the methods `predict` and `summary`.

    See Also
    --------
    optim_np : Kernel smoothing.

    Examples
    --------
    >>> import numpy as np
    >>> from fdaknn import usc
    >>> wave = np.sin(np.linspace(0, 2 * np.pi, 80))
    >>> noisy = wave + np.random.default_rng(0).normal(size=(9, 80))
    >>> usc.optim_basis(noisy, numbasis=[3, 9, 27], type_basis="fourier").numbasis_opt
    3
    """
    check_par_cv(par_cv)
    curves = CurveArgument.from_value(fdataobj, "fdataobj")
    criterion, grid = _build_smoothing_criterion(curves, w, type_cv), curves.grid
    if numbasis is None:
        default_sizes = np.floor(np.linspace(len(grid) / 16, len(grid) / 2, 10)).astype(int)
        min_size = 1 if type_basis == "fourier" else 4
        numbasis = default_sizes[default_sizes >= min_size].tolist() or [4]
    sizes = [
        check_integer("numbasis", size, 1)
        for size in parse_positive_candidates("numbasis", numbasis)
    ]
    penalties = [
        check_positive("lambda_", value, allow_zero=True) for value in ensure_list(lambda_)
    ] or [0.0]

    def build_smoother_matrix(size: int, penalty: float) -> FloatArray:
        basis = create_named_basis(type_basis, curves.rangeval, size)
        return np.asarray(
            evaluate_basis(basis, grid) @ compute_expansion_matrix(basis, grid, penalty)
        )

    def score_candidate(size: int, penalty: float) -> float:
        try:
            return criterion(build_smoother_matrix(size, penalty))
        except BasisTooLargeError:
            return np.nan

    candidates = list(itertools.product(sizes, penalties))
    errors = np.array([score_candidate(*candidate) for candidate in candidates])
    if np.isnan(errors).all():
        raise InputError(f"Every numbasis is too large for {len(grid)} points; add smaller ones.")
    size, penalty = candidates[find_first_minimum(errors)]
    gcv = errors.reshape(len(sizes), -1) if len(penalties) > 1 else errors
    result = _build_smoothing_result(
        curves,
        build_smoother_matrix(size, penalty),
        gcv,
        {"numbasis.opt": size, "lambda.opt": penalty},
    )
    basis = create_named_basis(type_basis, curves.rangeval, size)
    return result.copy_with_fields(
        {"numbasis": np.array(sizes), "lambda": np.array(penalties), "base.opt": basis}
    )
