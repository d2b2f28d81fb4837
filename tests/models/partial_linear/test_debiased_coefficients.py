"""Bias, standard errors and invariances of the debiased coefficients of linear terms."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tecator_signal import SIGNAL, SPECTRA

import fdaknn as fk

pytestmark = pytest.mark.filterwarnings("ignore:.*far from all")


def sample_spectra(seed, row_count=100):
    """Return `row_count` random spectra, their signal, and the generator that drew them."""
    rng = np.random.default_rng(seed)
    row_indices = rng.permutation(len(SPECTRA))[:row_count]
    return SPECTRA[row_indices], SIGNAL[row_indices], rng


def test_null_covariate_correlated_with_curves_is_not_significant():
    debiased_rows, speckman_estimates = [], []
    for seed in range(40):
        x, signal, rng = sample_spectra(seed)
        data = {
            "x": x,
            "y": signal + rng.normal(0, 0.3, 100),
            "z": signal + rng.normal(0, 0.5, 100),
        }
        debiased_rows.append(fk.fregre_knn("y ~ x + z", data, k=5).tidy().iloc[0])
        speckman_estimates.append(
            fk.fregre_knn("y ~ x + z", data, k=5, linear="speckman").params["z"]
        )
    assert np.mean([row.p_value < 0.05 for row in debiased_rows]) <= 0.1
    assert (
        abs(np.mean([row.estimate for row in debiased_rows]))
        < 0.04
        < 0.4
        < np.mean(speckman_estimates)
    )


@pytest.mark.parametrize("options", [{}, {"degree": 1}, {"degree": "kriging"}])
def test_coefficient_is_independent_of_smoother_and_pickles(options):
    x, signal, rng = sample_spectra(0)
    z = signal + rng.normal(size=100)
    data = {"x": x, "y": signal + 2 * z + rng.normal(0, 0.3, 100), "z": z}
    fit = fk.fregre_knn("y ~ x + z", data, **options)
    assert fit.params["z"] == pytest.approx(fk.fregre_knn("y ~ x + z", data, k=3).params["z"])
    assert abs(fit.params["z"] - 2) < 3 * fit.bse["z"] < 0.2
    assert_allclose(fit.hat_matrix() @ data["y"], fit.fitted_values, atol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(fit)).tidy().p_value, fit.tidy().p_value)


def test_coefficient_from_partitioned_sample_is_accurate_and_order_invariant():
    data = fk.datasets.simulate_regression(1500, n_points=12, rng=0)
    data["z"] = data.truth + np.random.default_rng(0).normal(0, 0.5, 1500)
    fit = fk.fregre_knn("I(y + z) ~ x + z", data, k=20)
    assert abs(fit.params["z"] - 1) < 3 * fit.bse["z"] < 0.1
    assert_allclose(fit.update(data=data[::-1]).params, fit.params, rtol=1e-6)
