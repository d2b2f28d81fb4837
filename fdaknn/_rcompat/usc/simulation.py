"""Simulation of Gaussian processes on a grid."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike
from skfda import FDataGrid

from fdaknn._curves.curves import compute_trapezoid_weights
from fdaknn._frames.fdatagrid import fdata, is_functional, to_float_array
from fdaknn._rcompat.inputs import CurvesLike, to_positional_array
from fdaknn._rcompat.options import resolve_r_choice
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.seeds import Seed, make_generator
from fdaknn._utils.validation import check_integer, check_positive
from fdaknn.exceptions import InputError

# The number of grid points if neither `t` nor `mu` determines it (heuristic).
_DEFAULT_POINT_COUNT = 51
# Negative eigenvalues up to this fraction of the largest one are rounding error (heuristic).
_EIGENVALUE_TOLERANCE = 1e-8
# Covariance functions by R name. s and t are times since the start of the grid, theta is R's
# `theta`, and h is the Hurst exponent `H`.
_COVARIANCE_FUNCTIONS: dict[str, Callable[[FloatArray, FloatArray, float, float], FloatArray]] = {
    "brownian": lambda s, t, theta, h: np.minimum(s, t),
    "fbrownian": lambda s, t, theta, h: (s ** (2 * h) + t ** (2 * h) - abs(s - t) ** (2 * h)) / 2,
    "OU": lambda s, t, theta, h: (
        (np.exp(-theta * abs(s - t)) - np.exp(-theta * (s + t))) / (2 * theta)
    ),
    "vexponential": lambda s, t, theta, h: np.exp(-abs(s - t) / theta),
}
_COVARIANCE_FUNCTIONS |= {
    "wiener": _COVARIANCE_FUNCTIONS["brownian"],
    "OrnsteinUhlenbeck": _COVARIANCE_FUNCTIONS["OU"],
}


def _build_process_covariance(
    sigma: str | ArrayLike, grid: FloatArray, parameters: Mapping[str, float]
) -> FloatArray:
    """Return the (n_points, n_points) covariance on `grid` for R's `sigma` and `par.list`."""
    if isinstance(sigma, str):
        defaults = {"scale": 1.0, "theta": 0.2 * np.ptp(grid), "H": 0.5}
        if unknown_names := set(parameters) - set(defaults):
            raise InputError(
                f"par_list takes {format_items(defaults)}; got {format_items(unknown_names)}."
            )
        scale, theta, h = (
            check_positive(name, value) for name, value in {**defaults, **parameters}.items()
        )
        times = grid - grid[0]
        covariance_function = resolve_r_choice("sigma", sigma, _COVARIANCE_FUNCTIONS)
        return scale * covariance_function(times[:, None], times, theta, h)
    covariance, n_points = to_float_array(sigma, "sigma"), len(grid)
    if (
        covariance.shape not in ((), (n_points,), (n_points, n_points))
        or not np.isfinite(covariance).all()
    ):
        raise InputError(f"sigma must be a name, 1 or {n_points} variances, or their covariances.")
    return covariance if covariance.ndim == 2 else np.eye(n_points) * covariance


def rproc2fdata(
    n: int,
    t: ArrayLike | None = None,
    mu: CurvesLike = 0,
    sigma: str | ArrayLike = 1,
    par_list: Mapping[str, float] | None = None,
    norm: bool = False,
    verbose: bool = False,
    rng: Seed = None,
) -> FDataGrid:
    """Draw curves from a Gaussian process.

    Parameters
    ----------
    n : int
        The number of curves.
    t : array-like of shape (n_points,), default=None
        The grid. None means the grid of `mu`, or else equally spaced points on [0, 1] (51 if `mu`
        is a number).
    mu : float, array-like or FDataGrid, default=0
        The mean function.
    sigma : str, float or array-like, default=1
        The process, `"brownian"` (or `"wiener"`), `"fbrownian"`, `"OU"` (or
        `"OrnsteinUhlenbeck"`) or `"vexponential"`; the variance of white noise, overall or at
        each grid point; or a covariance matrix.
    par_list : mapping, default=None
        The parameters of a named process: the covariance multiplier `scale` (by default 1),
        `theta` (a fifth of the grid's range) and the Hurst exponent `H` (0.5).
    norm : bool, default=False
        Whether to scale each draw to unit L2 norm, before `mu` is added.
    verbose : bool, default=False
        Ignored; accepted for compatibility with R.
    rng : int, Generator or None, default=None
        The seed. None gives different curves on each call.

    Returns
    -------
    FDataGrid
        The `n` curves.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.rproc2fdata(5, sigma="brownian", rng=0).data_matrix.shape
    (5, 51, 1)
    """
    mean = to_float_array(to_positional_array(mu), "mu").ravel()
    if t is None and is_functional(mu):
        t = fdata(mu).grid_points[0]
    elif t is None:
        t = np.linspace(0, 1, len(mean) if len(mean) > 1 else _DEFAULT_POINT_COUNT)
    positions = fdata(np.arange(np.size(t)), t)  # Their values give the order that sorts `t`.
    grid, order = positions.grid_points[0], positions.data_matrix.ravel().astype(int)
    if len(mean) not in (1, len(grid)):
        raise InputError(f"mu has {len(mean)} values, but t has {len(grid)} points.")
    if len(mean) > 1 and not is_functional(mu):
        mean = mean[order]
    covariance = _build_process_covariance(sigma, grid, par_list or {})
    if not isinstance(sigma, str):
        covariance = covariance[np.ix_(order, order)]
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    if eigenvalues[0] < -_EIGENVALUE_TOLERANCE * abs(eigenvalues[-1]):
        raise InputError("sigma gives a negative variance; check its values, or that H is below 1.")
    noise = make_generator(rng).standard_normal((check_integer("n", n, 1), len(grid)))
    # The symmetric square root does not depend on the arbitrary signs of the eigenvectors.
    draws = noise @ (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
    if norm:
        draws /= np.sqrt(draws**2 @ compute_trapezoid_weights(grid))[:, None]
    return fdata(draws + mean, grid)
