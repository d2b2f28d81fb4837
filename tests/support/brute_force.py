"""Brute-force reference implementations of the weights, estimators and semi-metrics."""

import itertools
from math import comb

import numpy as np
from scipy.interpolate import make_lsq_spline

KERNELS = {
    "uniform": lambda u: np.ones_like(u),
    "triangular": lambda u: 1 - u,
    "epanechnikov": lambda u: 1 - u**2,
    "quartic": lambda u: (1 - u**2) ** 2,
    "triweight": lambda u: (1 - u**2) ** 3,
    "cosine": lambda u: np.cos(np.pi * u / 2) * (u < 1),
    "gaussian": lambda u: np.exp(-(u**2) / 2),
}


def enumerate_orderings(distances, rank_count):
    """Return every ascending order of `distances` that differs in the first `rank_count` ranks."""
    order = np.argsort(distances)
    if len(np.unique(distances)) == len(distances):
        return [order]
    cutoff = distances[order[min(rank_count, len(distances)) - 1]]
    tie_permutations = [
        itertools.permutations(np.flatnonzero(distances == value))
        for value in np.unique(distances[distances <= cutoff])
    ]
    return [
        np.concatenate([*prefix, order[distances[order] > cutoff]])
        for prefix in itertools.product(*tie_permutations)
    ]


def normalize_weights(weights, distances):
    """Scale `weights` to sum to 1. If all are 0, weight the nearest tied curves equally."""
    weights = weights if weights.sum() > 0 else (distances == distances.min()) * 1.0
    return weights / weights.sum()


def compute_bagged_weights(k, row_count):
    subsample_size = max(1, round(row_count / k))
    return [
        comb(row_count - rank, subsample_size - 1) / comb(row_count, subsample_size)
        for rank in range(1, row_count + 1)
    ]


def compute_samworth_weights(k, dimension):
    ranks, exponent = np.arange(1, k + 1), 1 + 2 / dimension
    increments = (
        (ranks**exponent - (ranks - 1) ** exponent) * dimension / (2 * k ** (2 / dimension))
    )
    return (1 + dimension / 2 - increments) / k


def compute_query_weights(
    distances, train_distances, k=None, h=None, kernel="epanechnikov", window="midpoint",
    rank_weights=None, mutual=False,
):  # fmt: skip
    """Return the weights of one query, averaged over all orders of tied `distances`."""
    kernel_function, row_count = KERNELS.get(kernel, kernel), len(distances)
    if h is not None:
        if kernel == "gaussian":
            return normalize_weights(
                np.exp(-(distances**2 - distances.min() ** 2) / h**2 / 2), distances
            )
        return normalize_weights(
            kernel_function(np.minimum(distances / h, 1)) * (distances <= h), distances
        )
    k = min(k or len(rank_weights), row_count)
    weight_by_rank = rank_weights
    if weight_by_rank is not None:
        weight_by_rank = (
            compute_bagged_weights(k, row_count)
            if isinstance(weight_by_rank, str)
            else weight_by_rank[:k]
        )
    is_mutual = (
        distances <= np.sort(train_distances, axis=1)[:, k] if mutual and k < row_count else True
    )
    weights_by_order = []
    rank_count = k if weight_by_rank is None else len(weight_by_rank)
    for order in enumerate_orderings(distances, rank_count):
        weights, sorted_distances = np.zeros(row_count), distances[order]
        if weight_by_rank is not None:
            weights[order[: len(weight_by_rank)]] = weight_by_rank
        else:
            next_distance = (
                sorted_distances[k] if k < row_count else sorted_distances[-1] * (1 + 1 / row_count)
            )
            kth_distance = sorted_distances[k - 1]
            bandwidth = kth_distance if window == "kth" else (kth_distance + next_distance) / 2
            weights[order[:k]] = (
                kernel_function(sorted_distances[:k] / bandwidth) if bandwidth > 0 else 0
            )
        if not weights.any():
            weights[order[:k]] = sorted_distances[:k] == sorted_distances[0]
        weights_by_order.append(normalize_weights(weights * is_mutual, distances))
    return np.mean(weights_by_order, axis=0)


def compute_local_linear_weights(weights, coords, query, ridge):
    """Convert kernel `weights` to those of a ridge-penalised local linear fit at `query`."""
    mean = weights @ coords
    centered = coords - mean
    covariance = centered.T @ (centered * weights[:, None])
    if np.ptp(coords[weights > 0], axis=0).max() == 0:
        return weights
    penalized = covariance + ridge * np.trace(covariance) * np.eye(len(query))
    return weights * (1 + centered @ np.linalg.solve(penalized, query - mean))


def compute_euclidean_distances(a, b):
    return np.array([np.sqrt(((row - b) ** 2).sum(axis=1)) for row in a])


def compute_hat_matrix(train, new, ridge=None, **options):
    """Return the weights `[new row, training row]`; they are local linear if `ridge` is given."""
    train_distances = compute_euclidean_distances(train, train) if options.get("mutual") else None
    rows = [
        compute_query_weights(query_distances, train_distances, **options)
        for query_distances in compute_euclidean_distances(new, train)
    ]
    if ridge is not None:
        rows = [
            compute_local_linear_weights(weights, train, query, ridge)
            for weights, query in zip(rows, new, strict=True)
        ]
    return np.array(rows)


def compute_held_out_hat_matrix(x, groups=None, **options):
    """Return the matrix whose row i has the weights at `x[i]` of a fit without that row's group."""
    groups = np.arange(len(x)) if groups is None else groups
    matrix = np.zeros((len(x), len(x)))
    for group in np.unique(groups):
        is_held_out = groups == group
        matrix[np.ix_(is_held_out, ~is_held_out)] = compute_hat_matrix(
            x[~is_held_out], x[is_held_out], **options
        )
    return matrix


def predict_classes(probabilities, distances, labels):
    """Return the most probable classes. A tie goes to the tied class with the nearest curve."""
    nearest_distances = np.column_stack(
        [distances[:, labels == label].min(axis=1) for label in range(labels.max() + 1)]
    )
    is_tied = probabilities >= probabilities.max(axis=1, keepdims=True) - 1e-12
    return np.where(is_tied, nearest_distances, np.inf).argmin(axis=1)


def compute_speckman_coefficients(smoother, z, y):
    return np.linalg.lstsq(z - smoother @ z, y - smoother @ y, rcond=None)[0]


def compute_trapezoid_weights(grid):
    return np.trapezoid(np.eye(len(grid)), grid)


def compute_pairwise_distances(compute_distance, a, b):
    return np.array([[compute_distance(f, g) for g in b] for f in a])


def compute_lp_distance(f, g, grid, p=2, w=1.0):
    if p == np.inf:
        return np.max(w * np.abs(f - g))
    return np.trapezoid(w * np.abs(f - g) ** p, grid) ** (1 / p)


def _compute_l2_norm(function, edges, node_count):
    """Return the L2 norm of `function`, by Gauss-Legendre quadrature between adjacent `edges`."""
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    integrals = []
    for lower, upper in itertools.pairwise(edges):
        center, half_width = (lower + upper) / 2, (upper - lower) / 2
        integrals.append(half_width * weights @ function(center + half_width * nodes) ** 2)
    return np.sqrt(np.sum(integrals))


def compute_deriv_distance(f, g, grid, order, nknot, gauss6=False):
    edges, degree = np.quantile(grid, np.linspace(0, 1, nknot + 2)), order + 2
    spline = make_lsq_spline(grid, f - g, np.pad(edges, degree, mode="edge"), degree)
    return _compute_l2_norm(lambda t: spline(t, order), edges[[0, -1]] if gauss6 else edges, 6)


def compute_fourier_distance(f, g, grid, order, nbasis):
    """Return the L2 distance between derivatives of Fourier expansions, by Parseval's identity."""
    span = grid[-1] - grid[0]
    frequencies = 2 * np.pi / span * np.arange(1, nbasis // 2 + 1)
    angles = np.outer(grid, frequencies)
    basis = np.column_stack([np.ones(len(grid)), np.sin(angles), np.cos(angles)])
    coefficients = np.linalg.lstsq(basis, f - g, rcond=None)[0]
    harmonic_power = np.sum((coefficients[1:] * np.tile(frequencies, 2) ** order) ** 2) / 2
    return np.sqrt(span * (harmonic_power + (order == 0) * coefficients[0] ** 2))


def compute_pca_scores(train, new, grid, q):
    sqrt_weights, mean = np.sqrt(compute_trapezoid_weights(grid)), train.mean(axis=0)
    return (new - mean) * sqrt_weights @ np.linalg.svd((train - mean) * sqrt_weights)[2][:q].T


def compute_hshift_distance(f, g, max_shift):
    overlaps = [
        (a[shift:], b[: len(b) - shift])
        for a, b in ((f, g), (g, f))
        for shift in range(max_shift + 1)
    ]
    return min(np.sqrt(np.sum((a - b) ** 2) / len(a)) for a, b in overlaps)


def compute_dtw_distance(f, g, window):
    cost = np.full((len(f) + 1, len(f) + 1), np.inf)
    cost[0, 0] = 0
    for i, j in itertools.product(range(len(f)), repeat=2):
        if abs(i - j) <= window:
            previous_cost = min(cost[i, j], cost[i + 1, j], cost[i, j + 1])
            cost[i + 1, j + 1] = previous_cost + np.sum((f[i] - g[j]) ** 2)
    return np.sqrt(cost[-1, -1])
