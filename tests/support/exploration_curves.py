"""Simulated curves whose outliers and clusters are known."""

import numpy as np

GRID = np.linspace(0, 1, 40)
WAVE = np.sin(2 * np.pi * GRID)


def simulate_ou_curves(curve_count, seed=0):
    """Simulate an Ornstein-Uhlenbeck process of unit variance on `GRID`."""
    cholesky_factor = np.linalg.cholesky(np.exp(-np.abs(GRID[:, None] - GRID) / 0.3))
    return np.random.default_rng(seed).normal(size=(curve_count, len(GRID))) @ cholesky_factor.T


def simulate_skewed_curves(curve_count, seed=0):
    """Simulate one shape with a lognormal amplitude and Gaussian noise."""
    rng = np.random.default_rng(seed)
    return rng.lognormal(0, 0.5, (curve_count, 1)) * (WAVE + 2) + rng.normal(
        0, 0.1, (curve_count, len(GRID))
    )


def simulate_clusters(sizes, seed=0):
    """Return curves in well-separated clusters of the given `sizes`, and their cluster labels."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return 3 * np.sin(2 * np.pi * np.outer(labels + 1, GRID)) + 0.4 * simulate_ou_curves(
        len(labels), seed
    ), labels
