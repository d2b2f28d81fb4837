"""Interval coverage under replicates, and under noise that the fit's distance does not capture."""

import numpy as np
import pandas as pd
import pytest

import fdaknn as fk

pytestmark = pytest.mark.filterwarnings("ignore:.*far from all")

GRID = np.linspace(0, 1, 30)
SINE_BASIS = np.sin(np.pi * np.outer([1, 2, 3], GRID))


def simulate_specimens(seed, specimen_count, scan_count=1, curve_noise=0.01):
    """Simulate `scan_count` curves per specimen, which share one response, `truth + 0.3 * e`."""
    rng, specimen_ids = np.random.default_rng(seed), np.arange(specimen_count).repeat(scan_count)
    values = rng.uniform(-1, 1, (specimen_count, 3))[specimen_ids] @ SINE_BASIS
    values += curve_noise * rng.standard_normal(values.shape)
    a, b, _ = np.linalg.lstsq(SINE_BASIS.T, values.T, rcond=None)[0]
    data = pd.DataFrame({"id": specimen_ids, "a": a, "b": b, "truth": np.sin(2 * a) + b**2})
    data["z"], data["e"] = (
        1.0 * (rng.random(specimen_count) < 1 / 3)[specimen_ids],
        rng.standard_normal(specimen_count)[specimen_ids],
    )
    data["y"], data["x"] = data.truth + 0.3 * data.e, fk.fdata(values, GRID)
    return data


def compute_coverage(band, values):
    """Return the proportion of `values` between the last two columns of `band`."""
    return values.between(band.iloc[:, -2], band.iloc[:, -1]).mean()


def test_confidence_intervals_account_for_replicates():
    new = simulate_specimens(99, 200)
    fits = (
        fk.fregre_knn("y ~ x", simulate_specimens(seed, 70, 3), groups="id") for seed in range(12)
    )
    coverages = [compute_coverage(fit.predict(new, "confidence", rng=0), new.truth) for fit in fits]
    assert 0.92 < np.mean(coverages) < 0.99


@pytest.mark.slow
def test_standard_errors_account_for_replicates():
    fits = [
        fk.fregre_knn("y ~ x + z", simulate_specimens(seed, 50, 3), groups="id", k=15)
        for seed in range(60)
    ]
    empirical_sd = np.std([fit.params["z"] for fit in fits])
    assert 0.85 < np.mean([fit.bse["z"] for fit in fits]) / empirical_sd < 1.4


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_too_few_independent_groups_give_infinite_bounds(interval):
    fit = fk.fregre_knn("y ~ x", simulate_specimens(0, 8, 5), groups="id")
    with pytest.warns(fk.FdaknnWarning, match="8 independent training rows are too few"):
        assert np.isinf(fit.predict(simulate_specimens(1, 5), interval).upr).all()


def test_groups_of_independent_rows_give_finite_bounds():
    data = simulate_specimens(0, 200).assign(id=np.arange(200) % 5)
    band = fk.fregre_knn("y ~ x", data, groups="id").predict(
        new := simulate_specimens(1, 500), "prediction"
    )
    assert 0.91 < compute_coverage(band, new.y) < 0.99


def test_confidence_intervals_cover_with_derivative_of_noisy_curves():
    new, coverages = simulate_specimens(99, 300, curve_noise=0.2), []
    for seed in range(4):
        fit = fk.fregre_knn("y ~ deriv(x, 1)", simulate_specimens(seed, 400, curve_noise=0.2))
        coverages.append(compute_coverage(fit.predict(new, "confidence", rng=0), new.truth))
    assert np.mean(coverages) > 0.92


@pytest.mark.parametrize(
    ("formula", "high_noise_query"),
    [
        ("I(truth + e * (0.25 + 0.75 * z)) ~ x + z", "z > 0"),
        ("I(a + e * exp(b) / 4) ~ pls(x, 3)", "b > 1 / 3"),
    ],
)
@pytest.mark.slow
def test_intervals_and_quantiles_cover_under_heteroscedasticity_outside_metric(
    formula, high_noise_query
):
    new, coverages = simulate_specimens(99, 1500).query(high_noise_query), []
    y = new.truth + new.e if "z" in formula else new.a + new.e * np.exp(new.b) / 4
    for seed in range(4):
        fit = fk.fregre_knn(formula, simulate_specimens(seed, 400))
        bands = fit.predict(new, "prediction"), fit.quantile(new, [0.05, 0.95])
        coverages.append([compute_coverage(band, y) for band in bands])
    assert (np.mean(coverages, axis=0) > [0.9, 0.84]).all()
