"""Linear and additive models, checked against statsmodels, brute-force refits and simulations."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numeric_helpers import assert_close, ignore_far_curve_warnings, make_random_walks
from scipy.special import expit
from sklearn.model_selection import TimeSeriesSplit

import fdaknn as fk
from fdaknn._models.glm.bases import Smoothness
from fdaknn._models.glm.learner import AdditiveLearner

pytestmark = ignore_far_curve_warnings
FAMILIES, LINKS = sm.families, sm.families.links


def make_data(row_count=120, seed=0):
    """Return predictors, case weights, groups, and a response for each family."""
    rng = np.random.default_rng(seed)
    x = make_random_walks(rng, row_count) / 4
    a = rng.normal(size=row_count)
    u = rng.uniform(-2, 2, row_count)
    days, eta = rng.uniform(1, 3, row_count), 0.4 * x.mean(axis=1) + 0.3 * a
    return {
        "x": x,
        "a": a,
        "u": u,
        "days": days,
        "w": rng.integers(1, 4, row_count),
        "g": np.arange(row_count) // 3,
        "y": eta + np.sin(2 * u) + rng.normal(size=row_count) / 4,
        "count": rng.poisson(days * np.exp(eta)),
        "size": rng.gamma(8, 1 / (8 * (3 + eta))),
        "sick": rng.random(row_count) < expit(2 * eta),
        "label": np.array(list("abc"))[
            np.digitize(eta + rng.normal(size=row_count) / 4, [-0.2, 0.2])
        ],
    }


DATA = make_data()


def select_rows(data, row_indices):
    return {name: values[row_indices] for name, values in data.items()}


def compute_pca_scores(x, q):
    """Return the first `q` principal component scores of `x`, each scaled to unit norm."""
    sqrt_weights = np.sqrt(np.r_[0.5, np.ones(x.shape[1] - 2), 0.5])
    return np.linalg.svd((x - x.mean(axis=0)) * sqrt_weights, full_matrices=False)[0][:, :q]


DESIGN_MATRIX = np.column_stack([np.ones(120), DATA["a"], compute_pca_scores(DATA["x"], 3)])


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.parametrize(
    ("response", "family_name", "family"),
    [
        ("y", "gaussian", FAMILIES.Gaussian()),
        ("sick", "binomial", FAMILIES.Binomial()),
        ("sick", "binomial(probit)", FAMILIES.Binomial(LINKS.Probit())),
        ("count", "poisson", FAMILIES.Poisson()),
        ("size", "gamma(inverse)", FAMILIES.Gamma()),
        ("size", "Gamma", FAMILIES.Gamma(LINKS.Log())),
        ("size", "inverse_gaussian", FAMILIES.InverseGaussian(LINKS.Log())),
        ("size", None, FAMILIES.Gamma(LINKS.Log())),
        ("count", None, FAMILIES.NegativeBinomial(alpha=0.5)),
    ],
)
def test_glm_matches_statsmodels(response, family_name, family):
    fit = fk.fregre_glm(
        f"{response} ~ pca(x, 3) + a", DATA, family=family_name or family, weights="w"
    )
    reference = sm.GLM(DATA[response] * 1.0, DESIGN_MATRIX, family, var_weights=DATA["w"]).fit(
        tol=1e-13
    )
    assert_close(fit.fitted_values, reference.fittedvalues, 1e-6)
    assert_close(fit.params, reference.params[1:2], 1e-6)
    assert fit.deviance * DATA["w"].mean() == pytest.approx(reference.deviance)
    assert_close(pickle.loads(pickle.dumps(fit)).predict(DATA), fit.fitted_values)


def test_odds_ratios_and_intervals_match_logistic_regression():
    fit = fk.classif_glm("sick ~ pca(x, 3) + a", DATA)
    reference = sm.GLM(DATA["sick"], DESIGN_MATRIX, FAMILIES.Binomial()).fit(tol=1e-13)
    assert_close(
        fit.odds_ratios().loc["a"], np.exp([reference.params[1], *reference.conf_int()[1]]), 1e-6
    )
    assert_close(fit.tidy().p_value, reference.pvalues[1:2], 1e-5)
    intervals, expected = fit.predict(interval="confidence"), reference.get_prediction().conf_int()
    assert_close(np.column_stack([intervals.lwr[True], intervals.upr[True]]), expected, 1e-6)
    assert "Odds ratios" in fit.summary().tables


def test_standard_errors_match_hc2():
    reference = sm.OLS(DATA["y"], DESIGN_MATRIX).fit(cov_type="HC2")
    assert_close(fk.fregre_glm("y ~ pca(x, 3) + a", DATA).bse, reference.bse[1:2], 1e-6)


def test_offset_has_unit_coefficient_and_is_read_from_new_data():
    fit = fk.fregre_glm("count ~ pca(x, 3) + a + offset(log(days))", DATA, family="poisson")
    reference = sm.GLM(
        DATA["count"], DESIGN_MATRIX, FAMILIES.Poisson(), exposure=DATA["days"]
    ).fit()
    assert_close(fit.predict(), reference.fittedvalues, 1e-6)
    assert list(fit.params.index) == ["a"]
    refit = pickle.loads(pickle.dumps(fit)).update()
    assert_close(refit.predict(DATA | {"days": 5 * DATA["days"]}), 5 * reference.fittedvalues, 1e-6)
    assert fit.predict(interval="prediction").lwr.min() == 0


@pytest.mark.parametrize("groups", [None, "g", np.arange(120) // 40])
def test_held_out_values_match_refits(groups):
    fit = fk.fregre_glm("y ~ euclid(u, days) + a", DATA, groups=groups, weights="w")
    units = DATA["g"] if isinstance(groups, str) else np.arange(120) if groups is None else groups
    design_matrix = sm.add_constant(
        pd.DataFrame(select_rows(DATA, ...) | {"x": 0})[["u", "days", "a"]]
    )
    expected = []
    for unit in np.unique(units):
        is_train = units != unit
        reference = sm.WLS(DATA["y"][is_train], design_matrix[is_train], DATA["w"][is_train]).fit()
        expected += list(reference.predict(design_matrix[~is_train]))
    assert_close(fit.loo_values, expected, 1e-8)


@pytest.mark.parametrize("groups", [None, "g"])
def test_row_with_unit_leverage_is_held_out(groups):
    data = DATA | {"singleton": np.arange(120) == 7}
    fit = fk.fregre_glm("y ~ euclid(u) + singleton", data, groups=groups)
    other_rows = select_rows(data, DATA["g"] != 2 if groups else ~data["singleton"])
    assert_close(
        fit.loo_values[7],
        fk.fregre_glm("y ~ euclid(u)", other_rows).predict(select_rows(data, [7])),
        0.01,
    )
    assert fit.bse.item() > 0.5


@pytest.mark.parametrize("groups", [None, "g"])
def test_penalty_minimizes_held_out_error(groups):
    learner = fk.fregre_glm("y ~ x + euclid(u) + a", DATA, groups=groups, weights="w").learner
    ((basis, penalty), other_smoothness) = learner.smoothness[0]
    for factor in (0.1, 0.56, 1.78, 10):
        smoothness = [[Smoothness(basis, penalty * factor), other_smoothness]]
        assert (
            AdditiveLearner(learner.outcomes, learner.fitted_terms, smoothness).cv_error
            > learner.cv_error
        )


def test_single_smooth_term_matches_kriging():
    fit = fk.fregre_gkam("y ~ euclid(u)", DATA)
    covariance = fit.terms.basis.iloc[0].removesuffix(" covariance")
    nugget = fit.terms.penalty.iloc[0] * fit.learner.fits[0].bases[0]._variance
    kriging_fit = fk.fregre_knn(
        "y ~ euclid(u)", DATA, degree="kriging", covariance=covariance, ridge=nugget
    )
    assert_close(fit.loo_values, kriging_fit.loo_values, 1e-6)
    assert_close(fit.hat_matrix() @ DATA["y"], fit.fitted_values, 1e-7)


def test_additive_effects_are_recovered_and_covered_by_intervals():
    new_data, errors, covered = make_data(200, 9), [], []
    for data in (make_data(seed=seed) for seed in range(6)):
        fit = fk.fregre_gkam("y ~ x + euclid(u) + a", data)
        effects = fit.effects(new_data, "confidence")
        u_effect = effects.xs("euclid(u)", axis=1, level=1)
        truth = np.sin(2 * new_data["u"]) - np.sin(2 * data["u"]).mean()
        errors.append((u_effect.fit - truth) ** 2)
        covered.append((u_effect.lwr < truth) & (truth < u_effect.upr))
    assert np.mean(errors) < 0.01 and 0.9 < np.mean(covered) < 0.995
    assert_close(fit.intercept + effects.fit.sum(axis=1), fit.predict(new_data))
    assert fit.conf_int().lwr["a"] < 0.3 < fit.conf_int().upr["a"]
    assert len(fit.plot_effects().axes) == 3


def test_beta_is_recovered_in_grid_units():
    rng, grid = np.random.default_rng(0), np.linspace(0, 10, 60) ** 1.2
    x, beta = make_random_walks(rng, 300, 60), np.sin(grid / 3)
    y = np.trapezoid(x * beta, grid) + rng.normal(size=300)
    fit = fk.fregre_glm("y ~ x", {"x": fk.fdata(x, grid), "y": y})
    table = fit.beta()
    assert np.mean((table.beta - beta) ** 2) < 0.01
    assert np.mean((table.lwr < beta) & (beta < table.upr)) > 0.9
    assert_close(
        np.trapezoid((x - x.mean(axis=0)) * table.beta.to_numpy(), grid),
        fit.effects().iloc[:, 0],
        1e-7,
    )
    assert fit.plot_effects().axes[0].get_ylabel() == "β(t)"


def test_each_channel_has_beta_in_channel_units_and_separate_panel():
    x = fk.fdata({"left": DATA["x"], "right": 1e3 * DATA["x"][::-1]}, np.arange(16))
    fit = fk.fregre_glm("y ~ pca(x, 3)", DATA | {"x": x})
    beta = fit.beta().beta.to_numpy().reshape(16, 2)
    centered = x.data_matrix - x.data_matrix.mean(axis=0)
    assert_close(np.trapezoid(centered * beta, axis=1).sum(axis=1), fit.effects().iloc[:, 0])
    assert [ax.get_ylabel() for ax in fit.plot_effects().axes] == ["β(t), left", "β(t), right"]


@pytest.mark.parametrize("response", ["a > 0", "sick | (u > 1.8)"])
def test_separated_classes_have_finite_coefficients(response):
    fit = fk.classif_glm(f"I({response}) ~ pca(x, 2) + a + I(u > 1.8)", DATA)
    assert np.abs(fit.conf_int()).max(axis=None) < 60
    assert "no maximum" in fit.summary().notes[0]
    assert response != "a > 0" or fit.max_prob > 0.95


def test_error_rate_is_accurate_under_high_dimensional_separation():
    def make_pattern_data(seed):
        x = np.random.default_rng(seed).normal(size=(60, 40))
        x[::2] += 1.5 * np.sin(2 * np.arange(40) + 10 * x[::2, :1])
        return {"x": x, "y": np.arange(60) % 2}

    fit = fk.classif_glm("y ~ patterns(x, size=1000)", make_pattern_data(0))
    new_data = make_pattern_data(1)
    assert fit.error_rate < 0.1 and np.mean(fit.predict(new_data) != new_data["y"]) < 0.1


@pytest.mark.parametrize("fit_function", [fk.classif_glm, fk.classif_gkam])
def test_multiclass_fit_has_consistent_probabilities_and_coefficients(fit_function):
    data = DATA | {"label": pd.Categorical(DATA["label"], list("abcd"))}
    fit = fit_function("label ~ x + a", data)
    intervals = fit.predict(interval="confidence")
    assert_close(intervals.fit.sum(axis=1), np.ones(120))
    assert ((intervals.lwr <= intervals.fit) & (intervals.fit <= intervals.upr)).all(axis=None)
    assert fit.max_prob > 0.55 and not intervals.upr["d"].any()
    assert 0 < fit.params.loc["a", "b"] < fit.params.loc["a", "c"]
    assert "c: a" in str(fit.summary()) and len(fit.tidy()) == 2


@pytest.mark.parametrize("fit_function", [fk.fregre_glm, fk.fregre_gkam])
def test_fit_is_invariant_to_units_row_order_and_batch(fit_function):
    formula, order = "y ~ x + euclid(u) + a", np.random.default_rng(0).permutation(120)
    fit = fit_function(formula, DATA)
    expected = fit.predict(DATA)
    assert fit.predict(select_rows(DATA, [7])).item() == expected[7]
    assert_close(fit_function(formula, select_rows(DATA, order)).predict(DATA), expected, 1e-7)
    for x in (DATA["x"] + 1e6, DATA["x"] * 1e-12):
        transformed = DATA | {"x": x, "y": 1e-9 * (DATA["y"] + 1e5)}
        assert_close(
            fit_function(formula, transformed).predict(transformed) * 1e9 - 1e5, expected, 1e-6
        )


@pytest.mark.parametrize("groups", [False, np.r_[:120, :30]])
def test_duplicate_rows_do_not_deflate_residual_variance(groups):
    duplicated = select_rows(DATA, np.r_[:120, :30])
    fit = fk.fregre_gkam("y ~ x + euclid(u) + a", duplicated, groups=groups)
    assert 0.03 < fit.sr2 < 0.1


@pytest.mark.parametrize(
    ("fit_function", "terms"),
    [
        (fk.fregre_glm, "pls(x, 8)"),
        (fk.fregre_glm, "patterns(x, size=500)"),
        (fk.fregre_gkam, "x + euclid(u)"),
    ],
)
def test_loo_r2_is_not_optimistic_on_noise(fit_function, terms):
    noise_responses = np.random.default_rng(0).normal(size=(6, 120))
    assert (
        np.mean([fit_function(f"y ~ {terms}", DATA | {"y": y}).r2_loo for y in noise_responses])
        < 0.01
    )


def test_models_support_compare_and_cv_splitter():
    formula = "y ~ pca(x) + euclid(u) + a"
    linear_fit = fk.fregre_glm(formula, DATA, cv=TimeSeriesSplit(3))
    additive_fit = fk.fregre_gkam("y ~ x + euclid(u) + a", DATA)
    assert fk.compare({"glm": linear_fit, "gkam": additive_fit}, DATA, 3, repeats=1).best == "gkam"
    assert "share" not in str(linear_fit.summary()) + linear_fit.formula_opt


def test_landmark_approximation_is_accurate_on_large_sample():
    data = make_data(2500)
    fit = fk.fregre_gkam("y ~ euclid(u) + pca(x, 2) + a", data)
    assert fit.cv_error < 1.1 / 16


@pytest.mark.parametrize(
    ("fit_function", "formula", "options", "message"),
    [
        (fk.fregre_glm, "y ~ x", {"family": "poisson"}, "not negative"),
        (fk.fregre_glm, "count ~ x", {"family": "gamma"}, "positive"),
        (fk.fregre_glm, "count ~ x", {"family": "binomial"}, "trials as weights"),
        (fk.fregre_glm, "y ~ x", {"family": "poison"}, "poisson"),
        (fk.fregre_glm, "count ~ x", {"family": "poisson(logit)"}, "link of poisson"),
        (fk.fregre_glm, "y ~ dtw(x)", {}, "no coordinates"),
        (fk.fregre_glm, "y ~ euclid(a) + a", {}, "collinear"),
        (fk.fregre_glm, "y ~ x + a:offset(u)", {}, "interaction"),
        (fk.fregre_gkam, "y ~ x + euclid(u, share=2)", {}, "share"),
        (fk.fregre_gkam, "y ~ x", {"cv": "gcv"}, "loo"),
        (fk.fregre_gkam, "x ~ euclid(u)", {}, "no curve"),
        (fk.classif_gkam, "sick ~ x", {"family": "poisson"}, "binomial"),
    ],
)
def test_invalid_model_error_names_cause(fit_function, formula, options, message):
    with pytest.raises(fk.FdaknnError, match=message):
        fit_function(formula, DATA, **options)
