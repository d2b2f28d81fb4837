"""Bundled datasets match their sources, and simulators match their reported parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fdaknn as fk

SIMULATORS = [getattr(fk.datasets, name) for name in fk.datasets.__all__ if "simulate" in name]
SIMULATORS.remove(fk.datasets.simulate_load)  # Returns a time series, not curves.


def test_tecator_matches_published_data():
    tecator = fk.datasets.load_tecator()
    spectra = tecator.absorp.array
    assert list(tecator) == ["fat", "water", "protein", "absorp"]
    assert spectra.data_matrix.shape == (215, 100, 1)
    assert list(tecator.iloc[0, :3]) == [22.5, 60.5, 16.7]
    assert list(spectra.grid_points[0][[0, -1]]) == [850, 1050]
    assert len(np.unique(spectra.data_matrix, axis=0)) == 215 - 22
    assert "Tecator" in tecator.attrs["notice"]


def test_elnino_is_monthly_series():
    temperatures = fk.datasets.load_elnino()
    assert len(temperatures) == 61 * 12
    assert temperatures["1950-01-01"] == 23.11
    assert temperatures.groupby(temperatures.index.month).mean().idxmax() == 3


@pytest.mark.parametrize("simulate", SIMULATORS)
def test_simulators_are_deterministic_for_seed(simulate):
    first, same_seed, other_seed = (
        simulate(20, rng=seed).x.array.data_matrix for seed in (1, 1, 2)
    )
    assert (first == same_seed).all()
    assert (first != other_seed).any()


def test_simulate_load_is_deterministic_for_seed():
    first, same_seed, other_seed = (fk.datasets.simulate_load(20, rng=seed) for seed in (1, 1, 2))
    assert first.equals(same_seed)
    assert not first.equals(other_seed)


@pytest.mark.parametrize("curves", ["smooth", "brownian", "white"])
@pytest.mark.parametrize("options", [{}, {"uneven": True}, {"heavy_tails": True}])
def test_regression_noise_matches_reported_sd(curves, options):
    data = fk.datasets.simulate_regression(10_000, curves=curves, n_points=10, **options)
    noise = (data.y - data.truth) / data.sd
    assert_allclose([noise.mean(), noise.std(), noise.corr(data.truth)], [0, 1, 0], atol=0.06)


def test_class_frequencies_match_reported_probabilities():
    data = fk.datasets.simulate_classes(20_000, n_classes=3, n_points=10)
    for _, group in data.groupby(data.p1 > 0.4):
        assert_allclose((group.y == 1).mean(), group.p1.mean(), atol=0.015)


def test_curve_response_noise_matches_requested_sd():
    data = fk.datasets.simulate_curve_response(4000, noise=0.5, n_points=10)
    noise = data.y.array.data_matrix - data.truth.array.data_matrix
    assert_allclose(noise.mean(axis=0), 0, atol=0.03)
    assert_allclose(noise.std(axis=0), 0.5, atol=0.03)
