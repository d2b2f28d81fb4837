"""Samples and weighting options for the tests that compare k-NN fits with brute force."""

import brute_force
import numpy as np
import pytest
from numeric_helpers import EUCLIDEAN_TERM, select_fit_function

FORMULA = f"y ~ {EUCLIDEAN_TERM}"


def bump_kernel(u):
    """Evaluate a kernel that is 0 at distance 0."""
    return u * (1.2 - u)


WEIGHTING_OPTIONS = [
    *(
        {"kernel": name, "window": window}
        for name in brute_force.KERNELS
        for window in ("midpoint", "kth")
    ),
    {"kernel": bump_kernel},
    {"kernel": bump_kernel, "mutual": True},
    {"rank_weights": [5, 3, 0, 2, 1, 1, 0.5, 0.5]},
    {"rank_weights": "bagged"},
    {"mutual": True},
    {"mutual": True, "kernel": "uniform"},
    {"mutual": True, "kernel": "gaussian", "window": "kth"},
    *({"kernel": name, "h": None} for name in (*brute_force.KERNELS, bump_kernel)),
]


def format_options(options):
    return ",".join(f"{key}={getattr(value, '__name__', value)}" for key, value in options.items())


def make_sample(kind, row_count=8, seed=0):
    """Return `x`, `y` and new rows of `x`, for `kind` "continuous", "duplicates" or "tied"."""
    rng = np.random.default_rng(seed)
    if kind == "tied":
        x = np.array([[0, 0], [0, 0], [1, 0], [0, 1], [2, 0], [2, 2], [3, 2], [-1, 0.0]])
        return x, rng.standard_normal(8), np.array([[0, 0], [1, 1], [1, 0], [2.5, 2], [5, 5]])
    x = rng.standard_normal((row_count, 3))
    if kind == "duplicates":
        x[-4:] = x[[0, 0, 1, 2]]
    y = np.sin(x[:, 0]) + 0.3 * rng.standard_normal(row_count)
    return x, y, 0.7 * rng.standard_normal((5, 3))


def get_window_sizes(options):
    """Return the name of the option that sets the window size, "h" or "k", and values for it."""
    return ("h", [0.5, 1, 1.5, 2, 9]) if "h" in options else ("k", [1, 2, 3, 5, 7, 8])


REPRESENTATIVE_OPTIONS = [
    {"k": 6},
    {"k": 6, "kernel": "uniform"},
    {"k": 7, "kernel": "cosine", "window": "kth"},
    {"k": 6, "mutual": True},
    {"k": 4, "rank_weights": [4, 3, 2, 1]},
    {"h": 1.5},
    {"h": 0.7, "kernel": "gaussian"},
    {"k": 14, "ridge": 0.01},
    {"k": 20, "ridge": 0.1, "kernel": "uniform"},
    {"h": 1.2, "ridge": 0.01, "kernel": "gaussian"},
]
parametrize_options = pytest.mark.parametrize("options", REPRESENTATIVE_OPTIONS, ids=format_options)


def fit_model(options, data, formula=FORMULA, is_classification=False, **extra_options):
    """Fit `formula` with `options`; the fit is local linear if they include "ridge"."""
    return select_fit_function(options, is_classification)(
        formula, data, degree=int("ridge" in options), **options, **extra_options
    )
