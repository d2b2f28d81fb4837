"""Convergence, coverage, adaptivity and stability of the estimators, on simulated data."""

import numpy as np
import pytest
from numeric_helpers import (
    assert_close,
    ignore_far_curve_warnings,
    make_random_walks,
    select_fit_function,
    to_array,
)

import fdaknn as fk
from fdaknn.datasets import simulate_regression

pytestmark = ignore_far_curve_warnings


def test_local_k_has_lower_error_when_smoothness_and_noise_vary():
    errors = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        t = rng.uniform(-1, 1, 900)
        truth = np.where(t < 0, np.sin(25 * t), 0)
        data = {"t": t[:600], "y": (truth + np.where(t < 0, 0.05, 1) * rng.normal(size=900))[:600]}
        fits = (fk.fregre_knn("y ~ euclid(t)", data, local=local) for local in (True, False))
        errors.append([np.mean((fit.predict({"t": t[600:]}) - truth[600:]) ** 2) for fit in fits])
    local_error, global_error = np.mean(errors, axis=0)
    print(f"local: {local_error:.4f}, global: {global_error:.4f}")
    assert local_error < 0.8 * global_error


@pytest.mark.slow
def test_coefficient_interval_has_nominal_coverage():
    covered = []
    for seed in range(300):
        data = simulate_regression(150, n_points=12, uneven=True, rng=seed)
        independent_noise = np.random.default_rng([seed, 1]).standard_normal(150)
        data["z"] = to_array(data["x"].array)[:, 3] + independent_noise
        data["y"] += 2 * data["z"]
        lower, upper = fk.fregre_knn("y ~ x + z", data, k=range(2, 21)).conf_int().loc["z"]
        covered.append(lower <= 2 <= upper)
    print(f"coverage: {np.mean(covered):.3f}")
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize(
    "options",
    [{}, {"rank_weights": "bagged"}, {"rank_weights": "samworth"}, {"mutual": True}, {"h": None}],
    ids=str,
)
def test_error_decreases_with_sample_size(options):
    test, errors = simulate_regression(500, n_points=12, rng=99), []
    for row_count in (50, 250, 1250):
        fit = select_fit_function(options)(
            "y ~ x", simulate_regression(row_count, n_points=12, rng=row_count), **options
        )
        errors.append(np.mean((fit.predict(test) - test["truth"]) ** 2))
    print(options, np.round(errors, 3))
    assert errors[2] < 0.6 * errors[1] < 0.36 * errors[0]


@pytest.mark.parametrize("ridge", [None, 1e-7])
@pytest.mark.parametrize("kind", ["duplicates", "wide", "collinear"])
def test_local_linear_estimates_are_bounded_on_degenerate_data(kind, ridge):
    rng = np.random.default_rng(0)
    x = {
        "duplicates": make_random_walks(rng, 5, 40)[rng.integers(5, size=60)],
        "wide": make_random_walks(rng, 15, 500),
        "collinear": np.outer(rng.normal(size=60), np.arange(40))
        + 1e-6 * make_random_walks(rng, 60, 40),
    }[kind]
    y = np.tanh(x[:, 30] / x[:, 30].std()) + 0.1 * rng.standard_normal(len(x))
    fit = fk.fregre_knn("y ~ x", {"x": x, "y": y}, degree=1, ridge=ridge)
    perturbation_scales = 10.0 ** np.arange(-8, 13).repeat(5)[:, None]
    new_x = x[rng.integers(len(x), size=105)] + perturbation_scales * make_random_walks(
        rng, 105, x.shape[1]
    )
    for estimates in (fit.predict({"x": new_x}), fit.loo_values):
        assert np.abs(estimates - y.mean()).max() < 4 * np.ptp(y)
    assert_close(fit.hat_matrix({"x": new_x}).sum(axis=1), np.ones(105), 1e-7)


def test_local_linear_fit_recovers_linear_function():
    data = simulate_regression(120, link="linear", noise=0)
    fit = fk.fregre_knn("y ~ x", data.iloc[:100], degree="cv")
    assert fit.degree_opt == 1
    assert_close(fit.predict(data.iloc[100:]), data["y"][100:], 1e-4)
