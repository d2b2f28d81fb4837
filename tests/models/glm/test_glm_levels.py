"""Tests and intervals of linear and additive models on real spectra, and their families."""

from itertools import product

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numeric_helpers import assert_close, ignore_far_curve_warnings, make_random_walks
from scipy.special import expit
from tecator_signal import SIGNAL, SPECTRA, compute_interval_coverage

import fdaknn as fk

pytestmark = ignore_far_curve_warnings


def make_covariates(row_count=150, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"age": rng.normal(size=row_count), "sex": rng.choice(["F", "M"], row_count)}
    )
    frame["x"] = fk.fdata(make_random_walks(rng, row_count))
    return frame.assign(y=np.sin(frame.age) + 0.2 * rng.normal(size=row_count)), rng


@pytest.mark.parametrize("fit_function", [fk.fregre_glm, fk.fregre_gkam])
def test_proxy_of_the_curves_is_not_significant_and_leaves_intervals_valid(fit_function):
    rejections, coverages = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows = rng.permutation(len(SIGNAL))[:90]
        z, y = SIGNAL[rows] + 0.4 * rng.normal(size=(2, 90))
        fit = fit_function("y ~ x + z", {"x": SPECTRA[rows], "y": y, "z": z})
        rejections.append(fit.pvalues["z"] < 0.05)
        coverages.append(
            compute_interval_coverage(fit.predict(interval="confidence"), SIGNAL[rows])
        )
    assert np.sum(rejections) <= 2 and np.mean(coverages) > 0.91


@pytest.mark.parametrize(("family", "seed"), [("gamma", 0), ("poisson", 0), ("poisson", 2)])
def test_steep_effect_under_a_log_link_is_estimated(family, seed):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=len(SIGNAL))
    means = np.exp(2 * a + SIGNAL / 2)
    y = rng.gamma(10, means / 10) if family == "gamma" else rng.poisson(means)
    fit = fk.fregre_glm("y ~ x + a", {"x": SPECTRA, "y": y, "a": a}, family=family)
    assert abs(fit.params["a"] - 2) < 2 * fit.bse["a"] < 0.4


def test_proxy_of_a_second_smooth_term_is_not_significant():
    estimates = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        age = rng.uniform(-2, 2, 120)
        a, noise = np.sin(2 * age) + rng.normal(size=120) / 2, rng.normal(size=120) / 2
        data = {"x": SPECTRA[:120], "age": age, "a": a}
        data["y"] = 2 * np.sin(2 * age) + SIGNAL[:120] + noise
        estimates.append(fk.fregre_gkam("y ~ x + euclid(age) + a", data).params["a"])
    assert abs(np.mean(estimates)) < 0.08


def test_level_without_events_gets_a_wide_interval():
    data, rng = make_covariates(120)
    data = data.assign(rare=np.arange(120) < 6, y=(rng.random(120) < 0.3) & (np.arange(120) >= 6))
    assert fk.classif_glm("y ~ x + rare", data).pvalues.iloc[0] > 0.1


@pytest.mark.parametrize(
    ("fit_function", "formula", "max_width"),
    [
        (fk.classif_glm, "fat > 20 ~ absorp", 0.4),
        (fk.classif_glm, "cut(fat, c(0, 10, 25, 60)) ~ absorp", 0.4),
        (fk.classif_gkam, "fat > 20 ~ deriv(absorp, 2)", 0.5),
        (fk.fregre_gkam, "fat ~ deriv(absorp, 2)", 1.5),
    ],
)
def test_intervals_stay_informative_under_a_strong_signal(fit_function, formula, max_width):
    meat = fk.datasets.load_tecator()
    band = fit_function(formula, meat[:160]).predict(meat[160:], "confidence")
    assert np.median(band.upr - band.lwr) < max_width


def test_rare_level_is_not_significant():
    p_values = []
    for seed in range(60):
        data = {"y": np.random.default_rng(seed).normal(size=40), "rare": np.arange(40) < 2}
        p_values.append(fk.fregre_glm("y ~ rare", data).pvalues.iloc[0])
    assert np.mean(np.less(p_values, 0.05)) <= 0.09


def test_pls_band_excludes_zero_for_a_signal_but_not_for_noise():
    grid, rates = np.linspace(0, 1, 30), []
    expected = 10 * np.sin(2 * np.pi * grid)
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(150, 30)).cumsum(axis=1) / 5
        for y in rng.normal(size=150) / 3 + np.outer([0, 1], np.trapezoid(x * expected, grid)):
            band = fk.fregre_glm("y ~ pls(x, 1:3)", {"y": y, "x": fk.fdata(x, grid)}).beta()
            rates.append(1 - compute_interval_coverage(band, 0))
        assert compute_interval_coverage(band, expected) > 0.85
    assert np.mean(rates[::2]) < 0.09 and np.mean(rates[1::2]) > 0.5


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
def test_default_link_keeps_predictions_plausible(family):
    meat = fk.datasets.load_tecator()
    fit = fk.fregre_gkam("fat ~ deriv(absorp, 2)", meat[:160], family=family)
    assert np.sqrt(np.mean((fit.predict(meat[160:]) - meat.fat[160:]) ** 2)) < 5


def test_gaussian_log_link_accepts_negative_responses():
    data, rng = make_covariates()
    data["y"] = np.exp(data.age) + rng.normal(size=150)
    family = sm.families.Gaussian(sm.families.links.Log())
    expected = smf.glm("y ~ age", data, family=family).fit(start_params=[0, 1], tol=1e-13)
    assert data.y.min() < 0
    assert_close(fk.fregre_glm("y ~ age", data, family=family).fitted_values, expected.mu, 1e-5)


@pytest.mark.parametrize("term", ["", " + pca(x, 1)"])
def test_counts_in_a_frequency_table_give_the_standard_error_of_repeated_rows(term):
    data, rng = make_covariates(40)
    events = rng.binomial(30, expit(data.age / 2))
    table = pd.concat([data.assign(y=1, n=events), data.assign(y=0, n=30 - events)])
    fit = fk.classif_glm("y ~ age" + term, table, weights="n")
    family = sm.families.Binomial()
    expected = smf.glm("y ~ age", table, family=family, freq_weights=table.n.to_numpy()).fit()
    assert fit.bse["age"] == pytest.approx(expected.bse["age"], rel=0.05 if term else 1e-5)


@pytest.mark.parametrize("class_count", [2, 3])
def test_contingency_table_is_tested_and_scored_like_repeated_rows(class_count):
    """The formula omits `b`, so each class has several rows at the same predictors."""
    table = pd.DataFrame(product([0, 1], [0, 1], range(class_count)), columns=["a", "b", "y"])
    table["n"] = 20 + 5 * table.b + 14 * (table.a == table.y)
    fit = fk.classif_glm("y ~ a", table, weights="n")
    expected = fk.classif_glm("y ~ a", table.loc[table.index.repeat(table.n)])
    assert_close(fit.bse, expected.bse, 1e-5)
    assert fit.summary().facts["Weights"] == f"frequencies of {table.n.sum()} observations"
    assert fit.brier == pytest.approx(expected.brier, abs=0.01) and fit.auc > 0.5
    p_values = [fk.anova(model).p_value.iloc[1] for model in (fit, expected)]
    assert np.log(p_values[0]) == pytest.approx(np.log(p_values[1]), rel=0.05)


def test_integer_weights_of_distinct_rows_are_sampling_weights():
    data, rng = make_covariates()
    data = data.assign(y=data.y > 0.3 * rng.normal(size=150), n=rng.integers(1, 4, 150))
    fit = fk.classif_glm("y ~ age", data, weights="n")
    assert_close(fit.update(data=data.assign(n=100 * data.n)).bse, fit.bse)


def test_odds_ratios_and_summary_name_the_classes():
    data, rng = make_covariates()
    data["status"] = np.where(data.age > rng.logistic(size=150), "ill", "well")
    fit = fk.classif_glm("status ~ age", data)
    assert fit.odds_ratios().upr["age"] < 1
    assert "odds of 'well' against 'ill'" in str(fit.odds_ratios())
    assert fit.summary().facts["Effects"] == "on the odds of 'well' against 'ill'"


def test_covariates_alone_match_least_squares():
    data = make_covariates()[0]
    fit, expected = fk.fregre_glm("y ~ age + sex", data), smf.ols("y ~ age + sex", data).fit("qr")
    assert_close(fit.predict(data), expected.fittedvalues)
    assert_close(fit.bse, expected.HC2_se[fit.bse.index])
    band = fit.predict(data, "prediction")
    assert 0.93 < compute_interval_coverage(band, data.y) < 0.99
    assert fit.summary().facts["Rows"] == "150" and fit.augment().shape[0] == 150
    assert_close(fk.fregre_glm("y ~ 1", data).predict(data[:2]), np.full(2, data.y.mean()))


@pytest.mark.parametrize("term", ["cr(age, df=5)", "cc(age, df=5)", "cr(age, df=4) * sex"])
def test_spline_that_spans_the_intercept_fits_as_in_statsmodels(term):
    data = make_covariates()[0]
    basis = np.asarray(patsy.dmatrix(term, data))
    expected = basis @ np.linalg.lstsq(basis, data.y, rcond=1e-10)[0]
    assert_close(fk.fregre_glm(f"y ~ {term}", data).predict(data[:9]), expected[:9], 1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + (1 | sex)", "groups='sex'"),
        ("y ~ x + (1 + age | ID)", "groups='ID'"),
        ("y ~ x + (age | ID)", "groups='ID'"),
        ("y ~ age - 1", "has an intercept"),
    ],
)
def test_unsupported_formula_names_the_remedy(formula, message):
    with pytest.raises(fk.FormulaError, match=message):
        fk.fregre_glm(formula, make_covariates()[0].assign(ID=np.arange(150) // 3))


def test_bootstrap_that_would_ignore_linear_terms_is_refused():
    with pytest.raises(fk.InputError, match="ignore this model's linear terms"):
        fk.fregre_glm("y ~ x + age", make_covariates()[0]).bootstrap()


@pytest.mark.parametrize("term", ["pls", "pca"])
def test_default_search_over_q_continues_while_the_error_falls(term):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(120, 14))
    data = {"x": scores * 0.5 ** np.arange(14), "y": scores.sum(1) + rng.normal(size=120) / 20}
    assert fk.fregre_glm(f"y ~ {term}(x)", data).cv_error < 0.005
    assert len(fk.fregre_glm(f"y ~ {term}(x, 1:10)", data).cv) == 10
