"""Intervals and distributions under families, skewed noise and outliers, against a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid
from scipy.special import expit

import fdaknn as fk

pytestmark = pytest.mark.filterwarnings("ignore:.*far from all")

GRID = np.linspace(0, 1, 12)
COSINE_BASIS = np.cos(np.pi * np.outer([1, 2], GRID))


def simulate_curves(row_count, seed=0):
    """Return a frame with curves `x`, their first score `a` and `log_exposure`, and a generator."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(row_count, 2))
    data = pd.DataFrame({"a": scores[:, 0], "log_exposure": rng.uniform(0, 5, row_count)})
    data["x"] = fk.fdata(scores @ COSINE_BASIS, GRID)
    return data, rng


def draw_overdispersed_counts(rng, means):
    return rng.poisson(rng.gamma(4, means / 4))


def fit_family(family, draw_response):
    """Return a fit with an offset, and new rows with their true `mean`."""
    data, rng = simulate_curves(1600)
    data["mean"] = np.exp(0.3 * data.a + data.log_exposure)
    data["y"] = draw_response(rng, data["mean"].to_numpy())
    fit = fk.fregre_glm("y ~ pca(x, 2) + offset(log_exposure)", data[:400], family=family)
    return fit, data[400:]


@pytest.mark.parametrize(
    ("family", "draw_response"),
    [
        ("poisson", lambda rng, means: rng.poisson(means)),
        ("poisson", draw_overdispersed_counts),
        ("negative_binomial(log, 0.25)", draw_overdispersed_counts),
        ("tweedie(log, 1.5)", lambda rng, means: rng.gamma(rng.poisson(means**0.5), means**0.5)),
        ("gamma(log)", lambda rng, means: rng.gamma(3, means / 3)),
        ("gamma(log)", lambda rng, means: rng.gamma(5 * means, 0.2)),
        ("gaussian(log)", lambda rng, means: means * rng.uniform(0.7, 1.3, len(means))),
        ("inverse_gaussian(log)", lambda rng, means: rng.wald(means, 400)),
        ("binomial", lambda rng, means: rng.binomial(30, means / (means + 20)) / 30),
    ],
)
def test_family_intervals_cover_at_low_and_high_means(family, draw_response):
    fit, new = fit_family(family, draw_response)
    band, quartile = fit.predict(new, "prediction"), pd.qcut(new["mean"], 4)
    is_covered = new.y.between(band.lwr, band.upr)
    assert 0.92 < is_covered.mean() < 0.98
    assert is_covered.groupby(quartile).mean().min() > 0.88
    quantiles = fit.quantile(new[:300], [0.01, 0.99])
    assert family == "gaussian(log)" or min(band.lwr.min(), quantiles[0.01].min()) >= 0
    assert family != "binomial" or max(band.upr.max(), quantiles[0.99].max()) <= 1


def test_count_distribution_matches_poisson():
    fit, new = fit_family("poisson", lambda rng, means: rng.poisson(means))
    new, counts = new[new["mean"] < 30][:20], np.arange(-1, 70)
    cdf, probabilities = fit.cdf(new, counts).to_numpy(), fit.density(new, counts).to_numpy()
    expected = stats.poisson.cdf(counts, new[["mean"]].to_numpy())
    assert np.abs(cdf - expected).max(axis=1).mean() < 0.07
    assert not cdf[:, 0].any()
    np.testing.assert_allclose(probabilities.cumsum(axis=1), cdf, atol=1e-12)
    np.testing.assert_array_equal(fit.mode(new), counts[probabilities.argmax(axis=1)])
    for level in (0.05, 0.5, 0.9):
        expected_quantiles = counts[(cdf >= level).argmax(axis=1)]
        np.testing.assert_array_equal(fit.quantile(new, level), expected_quantiles)


@pytest.mark.parametrize("family", ["gamma(log)", "binomial"])
def test_continuous_distribution_is_consistent_within_support(family):
    data, rng = simulate_curves(203)
    data["y"] = rng.beta(np.exp(0.2 * data.a), 2)
    fit, new = fk.fregre_glm("y ~ pca(x, 2)", data[:200], family=family), data[200:]
    # The grid is densest at the limits, where the kernels are narrowest.
    grid = expit(np.linspace(-24, 24, 2401)) * (1 if family == "binomial" else 3)
    density, cdf = fit.density(new, grid).to_numpy(), fit.cdf(new, grid).to_numpy()
    np.testing.assert_allclose(cumulative_trapezoid(density, grid, initial=0), cdf, atol=1e-3)
    np.testing.assert_allclose(cdf[:, -1], 1, atol=1e-6)
    np.testing.assert_allclose(fit.mode(new), grid[density.argmax(axis=1)], atol=0.01)
    assert not fit.density(new, -0.01).any()
    levels = [0.001, 0.5, 0.999]
    quantiles = fit.quantile(new[:1], levels).iloc[0]
    np.testing.assert_allclose(fit.cdf(new[:1], quantiles).iloc[0], levels, rtol=1e-7)


@pytest.mark.parametrize("shift", [0, 0.1])
def test_tied_minimum_limits_neighbor_fit(shift):
    data, rng = simulate_curves(400)
    data["y"] = 3 * rng.poisson(np.exp(data.a)) + shift
    fit, new = fk.fregre_knn("y ~ x", data[:200]), data[200:]
    lower = fit.predict(new, "prediction").lwr
    assert shift - 1e-12 <= lower.min() <= shift
    assert fit.quantile(new, 0.01).min() == shift


@pytest.mark.parametrize("sign", [1, -1])
def test_skewed_noise_misses_on_both_sides(sign):
    data, rng = simulate_curves(2500)
    data["y"] = data.a + sign * rng.exponential(size=2500)
    band = fk.fregre_glm("y ~ pca(x, 2)", data[:500]).predict(data[500:], "prediction")
    for is_missed in (data.y[500:] < band.lwr, data.y[500:] > band.upr):
        assert 0.01 < is_missed.mean() < 0.045
    assert (band.upr - band.lwr).median() < 1.15 * np.ptp(stats.expon.ppf([0.025, 0.975]))


def test_normal_noise_keeps_symmetric_intervals():
    data, rng = simulate_curves(120)
    data["y"] = data.a + rng.normal(size=120)
    band = fk.fregre_glm("y ~ pca(x, 2)", data[:100]).predict(data[100:], "prediction")
    np.testing.assert_allclose(band.upr - band.fit, band.fit - band.lwr)


def test_skewed_responses_have_simultaneous_coverage():
    data, rng = simulate_curves(1400)
    data["u"], data["v"] = rng.exponential(size=(2, 1400))
    fit, new = fk.fregre_knn("u + v ~ x", data[:400], k=100), data[400:]
    band = fit.predict(new, "prediction", simultaneous="curve")
    responses = new[["u", "v"]]
    assert 0.92 < ((band.lwr <= responses) & (responses <= band.upr)).all(axis=1).mean() < 0.98


@pytest.mark.parametrize(
    ("fit_model", "options", "outlier_rows"),
    [
        (fk.fregre_knn, {}, [5]),
        (fk.fregre_knn, {}, [5, 6]),
        (fk.fregre_knn, {"degree": 1}, [5]),
        (fk.fregre_knn, {"degree": "kriging"}, [5]),
        (fk.fregre_knn, {"groups": np.arange(36).clip(1)}, [0, 1]),
        (fk.fregre_glm, {}, [5]),
    ],
)
def test_gross_outliers_hardly_widen_intervals(fit_model, options, outlier_rows):
    data, rng = simulate_curves(236, seed=1)
    data["y"] = data.a + 0.3 * rng.normal(size=236)
    train, new = data[:36].copy(), data[36:]
    clean_band = fit_model("y ~ x", train, **options).predict(new, "prediction")
    train.loc[outlier_rows, "y"] -= 15
    band = fit_model("y ~ x", train, **options).predict(new, "prediction")
    assert (band.upr - band.lwr).median() < 2 * (clean_band.upr - clean_band.lwr).median()
    assert new.y.between(band.lwr, band.upr).mean() > 0.9
    assert band.fit.between(band.lwr, band.upr).all()


def test_heavy_tails_keep_coverage_in_small_samples():
    coverages = []
    for seed in range(20):
        data, rng = simulate_curves(135, seed)
        data["y"] = data.a + rng.standard_t(2, 135)
        band = fk.fregre_glm("y ~ pca(x, 2)", data[:35]).predict(data[35:], "prediction")
        coverages.append(data.y[35:].between(band.lwr, band.upr).mean())
    assert np.mean(coverages) > 0.92


@pytest.mark.parametrize(
    ("family", "build_distribution"),
    [
        ("gamma(log)", lambda means: stats.gamma(0.5, scale=2 * means)),
        ("gamma(log)", lambda means: stats.gamma(2, scale=means / 2)),
        ("binomial", lambda means: stats.beta(0.5, 0.5 + 0 * means)),
    ],
)
def test_quantiles_hold_level_near_unattained_limit(family, build_distribution):
    data, rng = simulate_curves(1100)
    means = np.exp(0.5 * data.a.to_numpy())
    data["y"] = build_distribution(means).rvs(random_state=rng)
    fit = fk.fregre_glm("y ~ pca(x, 2)", data[:1000], family=family)
    levels = build_distribution(means[1000:, None]).cdf(fit.quantile(data[1000:], [0.05, 0.95]))
    np.testing.assert_allclose(levels.mean(axis=0), [0.05, 0.95], atol=0.025)


def test_lower_quantile_of_skewed_gamma_holds_level_in_small_samples():
    levels = []
    for seed in range(8):
        data, rng = simulate_curves(100, seed)
        scales = np.exp(0.2 * data.a.to_numpy())
        data["y"] = rng.gamma(0.5, scales)
        fit = fk.fregre_glm("y ~ pca(x, 2)", data[:60], family="gamma(log)")
        levels.append(stats.gamma.cdf(fit.quantile(data[60:], 0.05), 0.5, scale=scales[60:]))
    assert 0.02 < np.mean(levels) < 0.08
