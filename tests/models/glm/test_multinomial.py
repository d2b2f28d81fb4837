"""The multinomial model, checked against statsmodels, scikit-learn and a known truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numeric_helpers import assert_close, ignore_far_curve_warnings, make_random_walks
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import fdaknn as fk

pytestmark = ignore_far_curve_warnings


def make_data(row_count, seed=0, slope=1.0):
    """Return rows with four ordered classes, and their true probabilities."""
    rng = np.random.default_rng(seed)
    x, (a, b) = make_random_walks(rng, row_count), rng.normal(size=(2, row_count))
    score = slope * (x.mean(axis=1) / 3 + a / 2)
    probabilities = softmax(np.outer(score, range(4)) + slope * np.array([0, 0.8, 0.8, -0.2]), 1)
    y = np.sum(rng.random((row_count, 1)) > probabilities.cumsum(axis=1), axis=1)
    frame = pd.DataFrame({"y": y, "a": a, "b": b, "level": x.mean(axis=1)})
    return frame.assign(x=fk.fdata(x)), probabilities


def test_unpenalized_fit_matches_statsmodels():
    data = make_data(300)[0]
    fit = fk.classif_glm("y ~ a + b + level", data)
    expected = sm.MNLogit(data.y, sm.add_constant(data[["a", "b", "level"]])).fit(disp=0)
    assert_close(fit.params, expected.params[1:].to_numpy(), 1e-5)
    assert_close(fit.bse, expected.bse[1:].to_numpy(), 1e-5)
    assert_close(fit.predict(data, type="prob"), expected.predict(), 1e-6)
    assert fit.deviance == pytest.approx(-2 * expected.llf)
    assert fit.odds_ratios().columns.name == "odds of each class against 0"


def test_penalized_fit_matches_scikit_learn():
    data = make_data(200)[0]
    fit = fk.classif_glm("y ~ deriv(x, 0)", data)
    design = fit.learner.fits[0]
    columns = design.x[:, 1:]
    expected = LogisticRegression(alpha=design.penalties[-1], solver="newton-cg", tol=1e-10)
    expected.fit(columns, data.y)
    assert_close(fit.predict(data, type="prob"), expected.predict_proba(columns), 1e-5)


@pytest.mark.parametrize("fit_function", [fk.classif_glm, fk.classif_gkam])
def test_inner_classes_reach_the_bayes_accuracy(fit_function):
    data, probabilities = make_data(1300, slope=6)
    predicted = fit_function("y ~ x + a", data[:300]).predict(data[300:])
    bayes_accuracy = np.mean(probabilities[300:].argmax(axis=1) == data.y[300:])
    assert np.mean(predicted == data.y[300:]) > bayes_accuracy - 0.04


def test_confidence_intervals_cover_the_probabilities():
    coverages, widths = [], []
    for seed in range(8):
        data, expected = make_data(500, seed)
        band = fk.classif_glm("y ~ level + a", data[:400]).predict(data[400:], "confidence")
        coverages.append(np.mean((band.lwr <= expected[400:]) & (expected[400:] <= band.upr)))
        widths.append(np.mean(band.upr - band.lwr))
    assert np.mean(coverages) > 0.91 and np.mean(widths) < 0.15


def test_probabilities_ignore_reference_class_and_row_order_and_survive_pickling():
    data = make_data(120)[0]
    fit = fk.classif_glm("y ~ pca(x, 3) + a", data)
    expected = fit.predict(data, type="prob")
    reordered = data.assign(y=pd.Categorical(data.y, [2, 0, 3, 1]))[::-1]
    assert_close(
        fit.update(data=reordered).predict(data, type="prob")[[0, 1, 2, 3]], expected, 1e-6
    )
    assert pickle.loads(pickle.dumps(fit)).predict(data, type="prob").equals(expected)


def test_debiased_contrasts_of_classes_that_do_not_overlap_the_first_are_precise():
    data = make_data(400, slope=6)[0]
    fit = fk.classif_glm("y ~ x + a", data)
    assert (abs(fit.params - [3, 6, 9]) < 2.5 * fit.bse).all(axis=None)
    assert (fit.pvalues < 0.001).all(axis=None)


def test_level_that_only_a_third_class_has_gets_a_wide_interval():
    data = make_data(150)[0]
    fit = fk.classif_glm("y ~ x + f", data.assign(f=(data.y == 3) & (data.b > 0)))
    assert (fit.bse > 1).all(axis=None)


def test_separated_classes_get_finite_coefficients_and_a_note():
    data = make_data(90)[0]
    fit = fk.classif_glm("y ~ a", data.assign(y=np.where(data.a > 0.5, 2, data.b > 0)))
    assert np.abs(fit.params).max(axis=None) < 30 and "separate" in str(fit.summary())
    assert "separate" not in str(fk.classif_glm("y ~ a", data).summary())


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ a", "binomial(probit)", "multinomial logit"),
        ("y ~ a + offset(b)", "binomial", "offset"),
    ],
)
def test_options_without_multinomial_meaning_are_refused(formula, family, message):
    with pytest.raises(fk.InputError, match=message):
        fk.classif_glm(formula, make_data(60)[0], family=family)
