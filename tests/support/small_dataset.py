"""A dataset of 40 curves, and a brute-force implementation of the default kNN estimator."""

import numpy as np
import pandas as pd

import fdaknn as fk

ROW_COUNT = 40
K = 5  # Number of neighbors.
GRID = np.linspace(0, 1, 30)
_rng = np.random.default_rng(0)
SCORES = _rng.normal(size=(ROW_COUNT, 3))


def evaluate_curves(grid):
    """Return the values of the `ROW_COUNT` training curves on `grid`."""
    return SCORES @ np.sin(np.pi * np.outer([1, 2, 3], grid))


# X, Y, A, B, G and COUNT are the columns of `make_frame()`.
X = evaluate_curves(GRID)
Y = SCORES[:, 0] + 0.1 * _rng.normal(size=ROW_COUNT)
A, B = _rng.uniform(1, 3, ROW_COUNT), _rng.normal(size=ROW_COUNT)
G, COUNT = _rng.choice(list("uvw"), ROW_COUNT), _rng.integers(0, 4, ROW_COUNT)
NEW_X = 0.6 * X[:6] + 0.4 * X[6:12]


def make_frame(**columns):
    """Return a frame of y, a, b, g, count and the curves x, with `columns` replaced or added."""
    data = pd.DataFrame({"y": Y, "a": A, "b": B, "g": G, "count": COUNT})
    for name, column in {"x": fk.fdata(X, GRID), **columns}.items():
        data[name] = column
    return data


def copy_with_value(values, index, value):
    """Return a float copy of `values` with `value` assigned at `index`."""
    result = np.array(values, dtype=float)
    result[index] = value
    return result


def compute_l2_distances(queries, training=X, grid=GRID, weight=1.0):
    """Return the L2 distances from `queries` to `training`, by the trapezoid rule."""
    return np.sqrt(np.trapezoid(weight * (queries[:, None] - training) ** 2, grid, axis=2))


def compute_knn_weights(distances, k=K):
    """Return Epanechnikov weights with the midpoint bandwidth, for `distances` without ties."""
    bandwidths = np.sort(distances, axis=1)[:, k - 1 : k + 1].mean(axis=1, keepdims=True)
    weights = np.clip(1 - (distances / bandwidths) ** 2, 0, None)
    return weights / weights.sum(axis=1, keepdims=True)


HAT_MATRIX = compute_knn_weights(compute_l2_distances(X))
LOO_WEIGHTS = compute_knn_weights(compute_l2_distances(X) + np.diag(np.full(ROW_COUNT, np.inf)))
NEW_WEIGHTS = compute_knn_weights(compute_l2_distances(NEW_X))


def fit_linear_coefficients(columns, rows=slice(None)):
    """Return the partial linear coefficients of the precomputed `columns`, fitted on `rows`."""
    linear_columns = {
        f"z{index}": column
        for index, column in enumerate(np.column_stack(columns).astype(float)[rows].T)
    }
    data = {"y": Y[rows], "x": fk.fdata(X[rows], GRID), **linear_columns}
    return fk.fregre_knn(f"y ~ x + {' + '.join(linear_columns)}", data, k=K).params.to_numpy()
