"""Seeded simulations whose true regression function is known."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd

from fdaknn._frames.fdatagrid import fdata
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.seeds import Seed, make_generator
from fdaknn._utils.validation import check_choice, check_integer, check_positive

# Regression functions by name. Each maps (n, 5) scores of mean 0 and variance 1, in descending
# order of their weight in the curves, to n responses. The coefficients define the simulations.
_LINK_FUNCTIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "linear": lambda s: s[:, 0] - 0.7 * s[:, 1] + 0.4 * s[:, 2],
    "additive": lambda s: np.sin(1.5 * s[:, 0]) + 0.5 * s[:, 1] ** 2 + 0.4 * s[:, 2],
    "interaction": lambda s: 0.7 * s[:, 0] * s[:, 1] + 0.6 * s[:, 0] + 0.4 * np.cos(2 * s[:, 2]),
    "index": lambda s: 1.5 * np.tanh(s @ np.array([0.8, -0.8, 0.5, 0.3, -0.3])),
    "norm": lambda s: np.sqrt(s**2 @ np.array([2.0, 1.5, 1.0, 0.5, 0.5])),
    "none": lambda s: np.zeros(len(s)),
}


def _simulate_curves(
    rng: np.random.Generator, n: int, kind: str, dimension: int, n_points: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return (values, grid, scores) of shapes (n, n_points), (n_points,) and (n, 5).

    The scores are standardised. For `kind="smooth"`, those beyond `dimension` are zero.
    """
    check_choice("curves", kind, ("smooth", "brownian", "white"))
    n, n_points = check_integer("n", n, 1), check_integer("n_points", n_points, 5)
    grid = np.linspace(0, 1, n_points)
    if kind == "smooth":
        orders = np.arange(1, check_integer("dimension", dimension, 1) + 1)
        scores = rng.uniform(-np.sqrt(3), np.sqrt(3), (n, len(orders)))
        values = (scores / np.sqrt(orders)) @ np.sin(np.pi * np.outer(orders, grid))
        return values, grid, np.pad(scores, [(0, 0), (0, 5)])[:, :5]
    increments = rng.standard_normal((n, n_points))
    scores = increments @ np.cos(np.pi * np.outer(grid, np.arange(5) + 0.5)) * np.sqrt(2 / n_points)
    values = increments if kind == "white" else increments.cumsum(axis=1) / np.sqrt(n_points)
    return values, grid, scores


def _compute_noise_sd(noise: float, uneven: bool, scores: FloatArray) -> FloatArray:
    """Return each row's noise standard deviation, which varies with its first score if `uneven`."""
    sd = np.full(len(scores), check_positive("noise", noise, allow_zero=True))
    return sd * (1 + 0.6 * np.tanh(scores[:, 0])) if uneven else sd


def simulate_regression(
    n: int = 200,
    *,
    curves: Literal["smooth", "brownian", "white"] = "smooth",
    dimension: int = 3,
    link: Literal["additive", "linear", "interaction", "index", "norm", "none"] = "additive",
    noise: float = 0.3,
    uneven: bool = False,
    heavy_tails: bool = False,
    curve_noise: float = 0.0,
    n_points: int = 100,
    rng: Seed = 0,
) -> pd.DataFrame:
    """Simulate curves and a scalar response that depends on them.

    Parameters
    ----------
    n : int, default=200
        Number of curves.
    curves : {"smooth", "brownian", "white"}, default="smooth"
        Sums of `dimension` sine waves with uniform coefficients, Brownian paths, or white noise.
    dimension : int, default=3
        Number of sine waves in each curve. Used only if `curves="smooth"`.
    link : {"additive", "linear", "interaction", "index", "norm", "none"}, default="additive"
        The regression function of the curves' leading scores. "index" is a single-index model,
        "norm" a weighted Euclidean norm, and "none" the constant 0.
    noise : float, default=0.3
        Standard deviation of the response's noise. That of the signal is about 1.
    uneven : bool, default=False
        Whether the noise is heteroscedastic: its standard deviation then varies with the curve,
        by a factor of up to four.
    heavy_tails : bool, default=False
        Whether to draw the noise from Student's t with 4 degrees of freedom, scaled to the same
        variance, instead of the normal distribution.
    curve_noise : float, default=0.0
        Standard deviation of the measurement noise added to each point of the curves.
    n_points : int, default=100
        Number of points on each curve, evenly spaced over [0, 1]; at least 5.
    rng : int, numpy.random.Generator or None, default=0
        Seed or random generator. None gives different data on each call.

    Returns
    -------
    DataFrame
        The response `y`, the true regression function at each curve, `truth`, the standard
        deviation of the noise there, `sd`, and the curves `x`.

    See Also
    --------
    simulate_classes : Simulate a categorical response.
    simulate_curve_response : Simulate a functional response.

    Examples
    --------
    >>> import fdaknn as fk
    >>> list(fk.datasets.simulate_regression(50, link="linear", rng=1))
    ['y', 'truth', 'sd', 'x']
    """
    check_choice("link", link, _LINK_FUNCTIONS)
    rng = make_generator(rng)
    values, grid, scores = _simulate_curves(rng, n, curves, dimension, n_points)
    n = len(values)
    truth, sd = _LINK_FUNCTIONS[link](scores), _compute_noise_sd(noise, uneven, scores)
    errors = rng.standard_t(4, n) / np.sqrt(2) if heavy_tails else rng.standard_normal(n)
    if check_positive("curve_noise", curve_noise, allow_zero=True):
        values = values + curve_noise * rng.standard_normal(values.shape)
    frame = pd.DataFrame({"y": truth + sd * errors, "truth": truth, "sd": sd})
    frame["x"] = fdata(values, grid)
    return frame


def simulate_classes(
    n: int = 200,
    *,
    n_classes: int = 2,
    curves: Literal["smooth", "brownian", "white"] = "smooth",
    dimension: int = 3,
    separation: float = 3.0,
    n_points: int = 100,
    rng: Seed = 0,
) -> pd.DataFrame:
    """Simulate curves and a class label whose probabilities depend on them.

    Parameters
    ----------
    n : int, default=200
        Number of curves.
    n_classes : int, default=2
        Number of classes, labelled 0, 1, ...; at least 2.
    curves : {"smooth", "brownian", "white"}, default="smooth"
        Sums of `dimension` sine waves with uniform coefficients, Brownian paths, or white noise.
    dimension : int, default=3
        Number of sine waves in each curve. Used only if `curves="smooth"`.
    separation : float, default=3.0
        Scale of the log odds. With 0, all classes are equally probable for every curve.
    n_points : int, default=100
        Number of points on each curve, evenly spaced over [0, 1]; at least 5.
    rng : int, numpy.random.Generator or None, default=0
        Seed or random generator. None gives different data on each call.

    Returns
    -------
    DataFrame
        The class `y`, the true probabilities `p0`, `p1`, ..., and the curves `x`.

    See Also
    --------
    simulate_regression : Simulate a scalar response.

    Examples
    --------
    >>> import fdaknn as fk
    >>> list(fk.datasets.simulate_classes(50))
    ['y', 'p0', 'p1', 'x']
    """
    rng = make_generator(rng)
    values, grid, scores = _simulate_curves(rng, n, curves, dimension, n_points)
    angles = 2 * np.pi * np.arange(check_integer("n_classes", n_classes, 2)) / n_classes
    features = np.column_stack([scores[:, 0] + 0.5 * (scores[:, 1] ** 2 - 1), scores[:, 1]])
    separation = check_positive("separation", separation, allow_zero=True)
    log_odds = separation / 2 * features @ np.array([np.cos(angles), np.sin(angles)])
    odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
    frame = pd.DataFrame(odds / odds.sum(axis=1, keepdims=True)).add_prefix("p")
    frame.insert(0, "y", (log_odds + rng.gumbel(size=odds.shape)).argmax(axis=1))
    frame["x"] = fdata(values, grid)
    return frame


def simulate_curve_response(
    n: int = 200,
    *,
    curves: Literal["smooth", "brownian", "white"] = "smooth",
    dimension: int = 3,
    noise: float = 0.3,
    uneven: bool = False,
    heavy_tails: bool = False,
    n_points: int = 100,
    n_response_points: int = 25,
    rng: Seed = 0,
) -> pd.DataFrame:
    """Simulate curves and a response curve that depends on them, with autocorrelated noise.

    Parameters
    ----------
    n : int, default=200
        Number of curves.
    curves : {"smooth", "brownian", "white"}, default="smooth"
        The predictor: sums of `dimension` sine waves with uniform coefficients, Brownian paths,
        or white noise.
    dimension : int, default=3
        Number of sine waves in each predictor curve. Used only if `curves="smooth"`.
    noise : float, default=0.3
        Standard deviation of the noise at each point of the response.
    uneven : bool, default=False
        Whether the noise is heteroscedastic: its standard deviation then varies with the
        predictor, by a factor of up to four.
    heavy_tails : bool, default=False
        Whether to draw the noise from a multivariate t with 4 degrees of freedom, scaled to the
        same variance, instead of the normal distribution.
    n_points : int, default=100
        Number of points on each predictor curve, evenly spaced over [0, 1]; at least 5.
    n_response_points : int, default=25
        Number of points on each response curve, evenly spaced over [0, 1]; at least 2.
    rng : int, numpy.random.Generator or None, default=0
        Seed or random generator. None gives different data on each call.

    Returns
    -------
    DataFrame
        Three columns of curves: the response `y`, its true mean `truth`, and the predictor `x`.

    See Also
    --------
    simulate_regression : Simulate a scalar response.

    Examples
    --------
    >>> import fdaknn as fk
    >>> list(fk.datasets.simulate_curve_response(50))
    ['y', 'truth', 'x']
    """
    rng = make_generator(rng)
    values, grid, scores = _simulate_curves(rng, n, curves, dimension, n_points)
    response_grid = np.linspace(0, 1, check_integer("n_response_points", n_response_points, 2))
    truth = np.outer(_LINK_FUNCTIONS["additive"](scores), np.sin(np.pi * response_grid))
    truth += np.outer(_LINK_FUNCTIONS["interaction"](scores), response_grid - 0.5)
    correlation = np.exp(-np.abs(response_grid[:, None] - response_grid) / 0.3)
    errors = rng.standard_normal(truth.shape) @ np.linalg.cholesky(correlation).T
    if heavy_tails:
        errors *= np.sqrt(2 / rng.chisquare(4, (len(values), 1)))
    sd = _compute_noise_sd(noise, uneven, scores)
    frame = pd.DataFrame(index=range(len(values)))
    frame["y"] = fdata(truth + sd[:, None] * errors, response_grid)
    frame["truth"] = fdata(truth, response_grid)
    frame["x"] = fdata(values, grid)
    return frame
