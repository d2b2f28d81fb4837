"""Brute-force implementations of the npfda and fda.usc conventions on full distance matrices."""

import numpy as np

KERNELS = {
    "quadratic": lambda u: np.maximum(1 - u**2, 0),
    "triangle": lambda u: np.maximum(1 - u, 0),
    "indicator": lambda u: 1.0 * (u <= 1),
    "AKer.norm": lambda u: np.exp(-(u**2) / 2),
    "AKer.epa": lambda u: np.maximum(1 - u**2, 0),
    "AKer.tri": lambda u: np.maximum(1 - u**2, 0) ** 3,
    "AKer.quar": lambda u: np.maximum(1 - u**2, 0) ** 2,
    "AKer.cos": lambda u: np.cos(np.pi / 2 * np.minimum(u, 1)),
    "AKer.unif": lambda u: 1.0 * (u <= 1),
}


def compute_l2_distances(a, b, grid=None):
    return np.sqrt(np.trapezoid((a[:, None] - b) ** 2, grid, axis=2))


def compute_pca_distances(train, new, component_count):
    """Return the PCA distances, with one row per `new` curve and one column per `train` curve."""
    axes = np.linalg.svd(train, full_matrices=False)[2][:component_count]
    return np.linalg.norm((new[:, None] - train) @ axes.T, axis=2)


def exclude_diagonal(distances):
    """Return `distances` plus 1e100 on the diagonal, so that no curve is its own neighbour."""
    return distances + np.diag(np.full(len(distances), 1e100))


def compute_knn_bandwidths(distances, k):
    """Return, for each row, the midpoint of the `k`-th and (`k` + 1)-th smallest distances."""
    sorted_distances, row_indices = np.sort(distances), np.arange(len(distances))
    return (sorted_distances[row_indices, k - 1] + sorted_distances[row_indices, k]) / 2


def compute_kernel_weights(distances, bandwidth, kernel):
    """Return row-normalized weights; `bandwidth` is a scalar or has one value per row."""
    kernel_values = KERNELS[kernel](distances / np.reshape(bandwidth, (-1, 1)))
    return kernel_values / kernel_values.sum(axis=1, keepdims=True)


def predict_knn(distances, y, k, kernel="quadratic"):
    return compute_kernel_weights(distances, compute_knn_bandwidths(distances, k), kernel) @ y


def compute_dtw_distance(a, b, p, window):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(len(a)):
        for j in range(max(i - window, 0), min(i + window + 1, len(b))):
            cost[i + 1, j + 1] = abs(a[i] - b[j]) ** p + min(
                cost[i, j : j + 2].min(), cost[i + 1, j]
            )
    return cost[-1, -1]


def compute_hshift_distance(a, b):
    step_count = len(a) - 1
    squared_distances = [
        np.trapezoid((u[shift:] - v[: len(v) - shift]) ** 2) / (step_count - 2 * shift)
        for shift in range(step_count // 5 + 1)
        for u, v in ((a, b), (b, a))
    ]
    return np.sqrt(min(squared_distances))


def compute_pairwise_distances(distance_function, first, second, *arguments):
    return np.array([[distance_function(a, b, *arguments) for b in second] for a in first])
