"""A basis of smooth coefficient functions θ, for the integrals ∫θx of linear and index models."""

from functools import lru_cache

import numpy as np

from fdaknn._curves.curves import Curves, compute_trapezoid_weights
from fdaknn._semimetrics.bases import build_gauss_rule, build_spline_basis
from fdaknn._utils.arrays import FloatArray

# Maximum number of B-splines in the basis (heuristic).
_MAX_SPLINES = 100
# Weight of ∫θ² relative to ∫θ''² in the penalty on [0, 1], so that linear functions are shrunk too
# (heuristic). For comparison, the smoothest non-linear eigenfunction has ∫θ''² / ∫θ² of about 500.
_NORM_PENALTY_WEIGHT = 50.0


@lru_cache(maxsize=16)
def _compute_whitened_splines(grid_bytes: bytes) -> FloatArray:
    """Return cubic splines `[point, function]` whose roughness penalty matrix is the identity.

    Rows are scaled by the square roots of the trapezoid weights. A grid of fewer than 4 points
    gets the identity matrix.
    """
    grid = np.frombuffer(grid_bytes)
    if len(grid) < 4:
        return np.eye(len(grid))
    points = (grid - grid[0]) / (grid[-1] - grid[0])
    edges = np.quantile(points, np.linspace(0, 1, min(len(grid), _MAX_SPLINES) - 2))
    basis = build_spline_basis(edges, 3)
    nodes, weights = build_gauss_rule(edges, 4)
    sqrt_weights = np.sqrt(weights)[:, None]
    roughness_factor = basis(nodes, 2) * sqrt_weights
    norm_factor = basis(nodes) * sqrt_weights * np.sqrt(_NORM_PENALTY_WEIGHT)
    penalty_factor = np.vstack([roughness_factor, norm_factor])
    functions = basis(points) @ np.linalg.inv(np.linalg.qr(penalty_factor, mode="r"))
    return np.asarray(functions * np.sqrt(compute_trapezoid_weights(grid))[:, None])


def build_smooth_basis(curves: Curves) -> FloatArray:
    """Return cubic splines `[value, function]` in L2 coordinates, for each channel of `curves`.

    A ridge penalty on their coefficients is a roughness penalty on the function.
    """
    splines = _compute_whitened_splines(curves.grid.tobytes())
    return np.asarray(np.kron(splines, np.eye(curves.values.shape[2])), float)
