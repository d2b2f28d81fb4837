"""The conditional distribution of the response: `quantile`, `cdf`, `density` and `mode`."""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

import fdaknn as fk

DATA = fk.datasets.simulate_regression(220, uneven=True, heavy_tails=True, n_points=20)
TRAIN, TEST = DATA[:200], DATA[200:]


def test_tecator_median_and_mode_have_lower_mse_than_npfda():
    tecator = fk.datasets.load_tecator()
    fit = fk.fregre_knn("fat ~ deriv(absorp, 2, nknot=20, quadrature='gauss6')", tecator[:160])
    for predicted in (fit.quantile(tecator[160:], 0.5), fit.mode(tecator[160:])):
        assert np.mean((predicted - tecator.fat[160:]) ** 2) < 2.4


@pytest.mark.parametrize("degree", [0, 1])
def test_5_to_95_percent_quantile_range_covers_90_percent(degree):
    coverages = []
    for seed in range(10):
        data = fk.datasets.simulate_regression(500, uneven=True, n_points=20, rng=seed)
        quantiles = fk.fregre_knn("y ~ x", data[:200], degree=degree).quantile(
            data[200:], [0.05, 0.95]
        )
        coverages.append(data.y[200:].between(quantiles[0.05], quantiles[0.95]).mean())
    assert 0.87 <= np.mean(coverages) <= 0.93


def test_quantile_cdf_density_and_mode_are_consistent():
    fit, grid = fk.fregre_knn("y ~ x", TRAIN, degree=1), np.linspace(-8, 10, 3601)
    density, cdf = fit.density(TEST, grid).to_numpy(), fit.cdf(TEST, grid).to_numpy()
    np.testing.assert_allclose(cumulative_trapezoid(density, grid, initial=0), cdf, atol=1e-3)
    np.testing.assert_allclose(fit.mode(TEST), grid[density.argmax(axis=1)], atol=0.005)
    levels = [0.001, 0.1, 0.5, 0.51, 0.999]
    quantiles = fit.quantile(TEST, levels)
    assert (np.diff(quantiles) > 0).all()
    np.testing.assert_allclose(fit.cdf(TEST[:1], quantiles.iloc[0]).iloc[0], levels, rtol=1e-8)


def test_distribution_is_affine_equivariant_and_order_invariant():
    baseline_fit = fk.fregre_knn("y ~ x", TRAIN)
    transformed_fit = fk.fregre_knn("I(1e-8 * y + 1e-5) ~ x", TRAIN.sample(frac=1, random_state=1))
    for estimate in (lambda fit: fit.quantile(TEST, [0.1, 0.7]), lambda fit: fit.mode(TEST)):
        np.testing.assert_allclose(
            (estimate(transformed_fit) - 1e-5) * 1e8, estimate(baseline_fit), atol=1e-7
        )


def test_identical_curves_give_marginal_response_distribution():
    y = np.random.default_rng(0).exponential(size=3000)
    fit = fk.fregre_knn("y ~ x", {"y": y, "x": np.ones((3000, 5))})
    actual = fit.quantile({"x": np.ones((1, 5))}, [0.5, 0.9]).iloc[0]
    np.testing.assert_allclose(actual, np.quantile(y, [0.5, 0.9]), atol=0.05)
