"""Kernel, rank, mutual and local linear weights, checked against brute force."""

import brute_force
import numpy as np
import pytest
from knn_cases import (
    FORMULA,
    WEIGHTING_OPTIONS,
    format_options,
    get_window_sizes,
    make_sample,
    parametrize_options,
)
from numeric_helpers import (
    EUCLIDEAN_TERM,
    assert_close,
    ignore_far_curve_warnings,
    select_fit_function,
)

import fdaknn as fk

pytestmark = ignore_far_curve_warnings


def assert_matches_brute_force(x, y, new_x, options, groups=None):
    """Check a single-candidate fit against the brute-force weights, and return its CV error."""
    degree = int("ridge" in options)
    fit = select_fit_function(options)(
        FORMULA, {"x": x, "y": y}, degree=degree, groups=groups, **options
    )
    hat_matrix = brute_force.compute_hat_matrix(x, x, **options)
    new_hat_matrix = brute_force.compute_hat_matrix(x, new_x, **options)
    assert_close(fit.hat_matrix().toarray(), hat_matrix)
    assert_close(fit.hat_matrix({"x": new_x}).toarray(), new_hat_matrix)
    assert_close(fit.predict({"x": new_x}), new_hat_matrix @ y)
    assert_close(fit.fitted_values, hat_matrix @ y)
    assert_close(fit.df, np.trace(hat_matrix))
    neighbors, neighbor_weights = fit.neighbors({"x": new_x}), np.zeros_like(new_hat_matrix)
    neighbor_weights[neighbors["query"], neighbors["neighbor"]] = neighbors["weight"]
    assert_close(neighbor_weights, new_hat_matrix)
    distances = brute_force.compute_euclidean_distances(new_x, x)
    assert_close(neighbors["distance"], distances[neighbors["query"], neighbors["neighbor"]])
    held_out = brute_force.compute_held_out_hat_matrix(x, groups, **options) @ y
    assert_close(fit.loo_values, held_out)
    assert_close(fit.cv_error, np.mean((y - held_out) ** 2))
    return fit.cv_error


@pytest.mark.parametrize("kind", ["continuous", "tied"])
@pytest.mark.parametrize("options", WEIGHTING_OPTIONS, ids=format_options)
def test_weights_match_brute_force_at_every_window_size(options, kind):
    (x, y, new_x), (size_name, sizes) = make_sample(kind), get_window_sizes(options)
    errors = [
        assert_matches_brute_force(x, y, new_x, options | {size_name: size}) for size in sizes
    ]
    tuned_fit = select_fit_function(options)(
        FORMULA, {"x": x, "y": y}, **options | {size_name: sizes}
    )
    assert_close(tuned_fit.cv["error"], errors)
    assert_close(tuned_fit.cv_error, min(errors))


def test_mutual_rank_weights_match_brute_force():
    for k in (1, 3, 5):
        assert_matches_brute_force(
            *make_sample("continuous"), {"k": k, "mutual": True, "rank_weights": [5, 3, 2, 1, 1]}
        )


@pytest.mark.parametrize("k", [1, 3, 5])
def test_tied_ranks_are_averaged_before_mutual_filter(k):
    (x, y, new_x), options = make_sample("tied"), {"k": k, "rank_weights": [5, 3, 2, 1, 1]}
    distances = brute_force.compute_euclidean_distances(new_x, x)
    radii = np.sort(brute_force.compute_euclidean_distances(x, x), axis=1)[:, k]
    mutual_weights = brute_force.compute_hat_matrix(x, new_x, **options) * (distances <= radii)
    fit = fk.fregre_knn(FORMULA, {"x": x, "y": y}, mutual=True, **options)
    assert_close(
        fit.hat_matrix({"x": new_x}).toarray(),
        list(map(brute_force.normalize_weights, mutual_weights, distances, strict=True)),
    )


@parametrize_options
@pytest.mark.parametrize("grouped", [False, True])
def test_duplicates_and_groups_match_brute_force(options, grouped):
    x, y, new_x = make_sample("duplicates", 28)
    groups = np.random.default_rng(0).integers(9, size=28) if grouped else None
    assert_matches_brute_force(x, y, new_x, options, groups)


def test_bagged_weights_with_unequal_groups_match_brute_force():
    x, y, new_x = make_sample("continuous", 28)
    groups = np.maximum(np.arange(28), 11)
    assert_matches_brute_force(x, y, new_x, {"k": 3, "rank_weights": "bagged"}, groups)


def test_samworth_weights_use_the_intrinsic_dimension():
    x, y, new_x = make_sample("continuous", 300)
    data = {"x": x, "y": y}
    dimension = fk.small_ball(EUCLIDEAN_TERM, data).dimension
    assert 2.3 < dimension < 3.5
    fit = fk.fregre_knn(FORMULA, data, k=9, rank_weights="samworth")
    expected = brute_force.compute_hat_matrix(
        x, new_x, rank_weights=brute_force.compute_samworth_weights(9, dimension)
    )
    assert_close(fit.hat_matrix({"x": new_x}).toarray(), expected)


@pytest.mark.parametrize("kernel", ["epanechnikov", "triweight", "cosine", "triangular"])
def test_nearly_equal_distances_cause_no_precision_loss(kernel):
    rng = np.random.default_rng(0)
    x, y = np.eye(30) + 1e-5 * rng.standard_normal((30, 30)), rng.standard_normal(30)
    fit = fk.fregre_knn(FORMULA, {"x": x, "y": y}, kernel=kernel)
    hat_matrices = [
        brute_force.compute_held_out_hat_matrix(x, k=k, kernel=kernel) for k in range(1, 16)
    ]
    assert_close(fit.cv["error"], [np.mean((y - matrix @ y) ** 2) for matrix in hat_matrices], 1e-8)
