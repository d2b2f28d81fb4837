"""The tiled neighbour search returns the same neighbours as a float64 brute-force search."""

import numpy as np
import pytest
from numeric_helpers import (
    EUCLIDEAN_TERM,
    assert_close,
    ignore_far_curve_warnings,
    make_random_walks,
)
from scipy.spatial.distance import cdist

import fdaknn as fk

pytestmark = ignore_far_curve_warnings


def add_outlier(x):
    x[7] += 1e12
    return x


def make_clusters(rng, column_count):
    centers = 1e7 * rng.standard_normal((5, column_count))
    return rng.standard_normal((2500, column_count)) + centers[rng.integers(5, size=2500)]


SAMPLE_BUILDERS = {
    "walks": lambda rng: make_random_walks(rng, 3000, 40),
    "one tile of integers": lambda rng: rng.integers(0, 3, (356, 8)),
    "integers": lambda rng: rng.integers(0, 4, (2500, 7)),
    "wide integers": lambda rng: rng.integers(0, 2, (1500, 40)),
    "integer walks": lambda rng: rng.integers(-1, 2, (2000, 24)).cumsum(axis=1) + 10**6,
    "duplicates": lambda rng: make_random_walks(rng, 900, 12)[rng.integers(900, size=3000)],
    "near duplicates": lambda rng: (
        rng.standard_normal((60, 30))[rng.integers(60, size=2000)]
        + 1e-5 * rng.standard_normal((2000, 30))
    ),
    "clusters": lambda rng: make_clusters(rng, 6),
    "wide clusters": lambda rng: make_clusters(rng, 48),
    "outlier": lambda rng: add_outlier(make_random_walks(rng, 2000, 30)),
    "outlier in noise": lambda rng: add_outlier(rng.standard_normal((2000, 40))),
    "white noise": lambda rng: rng.standard_normal((5400, 32)),
    "one coordinate": lambda rng: rng.standard_normal((3000, 1)),
    "lattice line": lambda rng: rng.permutation(2000)[:, None],
    "long curves": lambda rng: make_random_walks(rng, 700, 1500),
    "many scales": lambda rng: (
        make_random_walks(rng, 2000, 20) * 10 ** rng.uniform(-3, 3, (2000, 1))
    ),
    "tiny": lambda rng: 1e-30 * rng.standard_normal((1500, 30)),
    "huge": lambda rng: 1e30 * make_random_walks(rng, 1500, 30),
}


def compute_uniform_weights(distances, k):
    """Return weights of 1/k; rows tied at the k-th distance divide the remainder equally."""
    kth_distance = np.partition(distances, k - 1, axis=1)[:, [k - 1]]
    is_nearer, is_tied = distances < kth_distance, distances == kth_distance
    return (
        is_nearer + is_tied * (k - is_nearer.sum(1, keepdims=True)) / is_tied.sum(1, keepdims=True)
    ) / k


@pytest.fixture(params=SAMPLE_BUILDERS, scope="module")
def sample(request):
    """Training `x` and `y`, new rows, and the indices and distances of 150 training rows."""
    rng = np.random.default_rng(1)
    x = SAMPLE_BUILDERS[request.param](rng).astype(float)
    x, new_x = x[:-100], x[-100:]
    row_indices = rng.choice(np.arange(8, len(x)), 150, replace=False)
    return x, rng.standard_normal(len(x)), new_x, row_indices, cdist(x[row_indices], x)


@pytest.mark.parametrize("k", [1, 12, 300])
def test_nearest_neighbors_match_brute_force(sample, k):
    x, y, new_x, row_indices, distances = sample
    k = min(k, len(x) - 2)
    fit = fk.fregre_knn(f"y ~ {EUCLIDEAN_TERM}", {"x": x, "y": y}, k=k, kernel="uniform")
    assert_close(
        fit.hat_matrix({"x": new_x}).toarray(), compute_uniform_weights(cdist(new_x, x), k)
    )
    assert_close(fit.fitted_values[row_indices], compute_uniform_weights(distances, k) @ y)
    held_out_distances = np.where(row_indices[:, None] == np.arange(len(x)), np.inf, distances)
    assert_close(fit.loo_values[row_indices], compute_uniform_weights(held_out_distances, k) @ y)


def test_held_out_search_excludes_query_group(sample):
    x, y, _, row_indices, distances = sample
    # Groups are compact, so that some tiles contain only rows of the query's group.
    groups = np.argsort(np.argsort(x[:, -1])) // (400 if len(x) > 400 else 50)
    fit = fk.fregre_knn(
        f"y ~ {EUCLIDEAN_TERM}", {"x": x, "y": y}, k=5, kernel="uniform", groups=groups
    )
    held_out_distances = np.where(groups[row_indices, None] == groups, np.inf, distances)
    assert_close(fit.loo_values[row_indices], compute_uniform_weights(held_out_distances, 5) @ y)


@pytest.mark.parametrize("quantile", [0.002, 0.55])
def test_fixed_radius_search_matches_brute_force(sample, quantile):
    x, y, new_x, _, _ = sample
    distances = cdist(new_x, x)
    h = np.quantile(distances[distances > 0], quantile, method="lower")
    # On a lattice, keep the curves that lie exactly at the radius.
    h = h if (distances == h).sum() > 5 else h * 1.001
    fit = fk.fregre_np(f"y ~ {EUCLIDEAN_TERM}", {"x": x, "y": y}, h=h, kernel="uniform")
    in_window = distances <= np.maximum(h, distances.min(axis=1, keepdims=True))
    assert_close(fit.predict({"x": new_x}), in_window @ y / in_window.sum(axis=1))


@pytest.mark.parametrize("sample_name", ["walks", "white noise", "one coordinate"])
@pytest.mark.parametrize("query_scale", [1e2, 1e5])
def test_far_queries_match_brute_force(sample_name, query_scale):
    rng = np.random.default_rng(2)
    x = SAMPLE_BUILDERS[sample_name](rng)[:1500]
    new_x = query_scale * rng.standard_normal((40, x.shape[1]))
    fit = fk.fregre_knn(f"y ~ {EUCLIDEAN_TERM}", {"x": x, "y": x[:, 0]}, k=9, kernel="uniform")
    distances = cdist(new_x, x)
    assert_close(fit.hat_matrix({"x": new_x}).toarray(), compute_uniform_weights(distances, 9))
    neighbors = fit.neighbors({"x": new_x})
    assert_close(neighbors["distance"], distances[neighbors["query"], neighbors["neighbor"]], 1e-13)


@pytest.mark.parametrize("term", ["x", "deriv(x, 1)", "pca(x, 4)", "lp(x, 1)", "dtw(x, 2)"])
def test_search_agrees_with_the_distance_matrix(term):
    rng = np.random.default_rng(3)
    data = {"x": make_random_walks(rng, 900), "y": rng.standard_normal(900)}
    new_data = {"x": make_random_walks(rng, 80)}
    fit = fk.fregre_knn(f"y ~ {term}", data, k=7, kernel="uniform")
    assert_close(
        fit.hat_matrix(new_data).toarray(),
        compute_uniform_weights(fk.distances(term, data, new_data), 7),
    )


def test_small_sample_does_not_use_tiled_search(monkeypatch):
    """This keeps the compilation time of the first fit after installation short."""
    monkeypatch.delattr("fdaknn._neighbors.compiled_search.collect_candidates")
    monkeypatch.delattr("fdaknn._neighbors.compiled_search.build_sorted_lists")
    rng = np.random.default_rng(4)
    x, y, new_x = make_random_walks(rng, 256), rng.standard_normal(256), make_random_walks(rng, 300)
    fit = fk.fregre_knn(f"y ~ {EUCLIDEAN_TERM}", {"x": x, "y": y}, k=6, kernel="uniform")
    batch_predictions = fit.predict({"x": new_x})
    assert_close(batch_predictions, compute_uniform_weights(cdist(new_x, x), 6) @ y)
    assert fit.predict({"x": new_x[-1:]}).iloc[0] == batch_predictions.iloc[-1]
