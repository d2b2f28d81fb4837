"""The ensemble that `auto` fits: its members, their weights, and its prediction error."""

import pickle

import numpy as np
import pytest
from numeric_helpers import assert_close, ignore_far_curve_warnings
from scipy.optimize import minimize

import fdaknn as fk
from fdaknn._models.auto.ensemble import Penalties, optimize_ensemble_weights
from fdaknn.datasets import simulate_regression

pytestmark = ignore_far_curve_warnings

DATA = simulate_regression(360, n_points=20, rng=0)
TRAIN, TEST = DATA.iloc[:60], DATA.iloc[60:]


@pytest.fixture(scope="module")
def fit():
    return fk.fregre_knn("y ~ auto(x)", TRAIN)


def test_ensemble_is_weighted_mean_of_refitted_members(fit):
    members = fit.members
    assert len(members) > 1
    assert members.share.diff().max() < 1e-6
    assert (members.formula[0], members.options[0]["k"]) == (fit.formula_opt, fit.k_opt)
    member_fits = [fk.fregre_knn(row.formula, TRAIN, **row.options) for row in members.itertuples()]
    assert_close([member.cv_error for member in member_fits], members.error, 1e-6)
    assert_close(
        members.share @ np.array([member.predict(TEST) for member in member_fits]),
        fit.predict(TEST),
        1e-6,
    )
    assert_close(
        members.share @ np.array([member.loo_values for member in member_fits]),
        fit.loo_values,
        1e-6,
    )


def test_ensemble_has_hat_matrix_and_survives_pickling(fit):
    hat_matrix, neighbors = fit.hat_matrix(TEST[:5]), fit.neighbors(TEST[:5])
    assert_close(hat_matrix @ TRAIN.y, fit.predict(TEST[:5]), 1e-7)
    assert_close(
        neighbors.pivot(index="query", columns="neighbor", values="weight"), hat_matrix.toarray()
    )
    unpickled = pickle.loads(pickle.dumps(fit))
    assert unpickled.members.equals(fit.members)
    assert_close(unpickled.predict(TEST), fit.predict(TEST))


def test_ensemble_and_best_member_have_lower_error_than_l2_fit(fit):
    best_member, l2_fit = fit.update(average=False), fk.fregre_knn("y ~ x", TRAIN)
    assert best_member.members.share.tolist() == [1]
    errors = [
        np.mean((model.predict(TEST) - TEST.truth) ** 2) for model in (fit, best_member, l2_fit)
    ]
    assert max(errors[:2]) < 0.6 * errors[2]


@pytest.mark.parametrize(
    ("options", "expected_degrees"), [({"degree": 0}, {0}), ({"k": 7}, {0, 1})]
)
def test_options_restrict_candidate_degrees(options, expected_degrees):
    assert set(fk.fregre_knn("y ~ auto(x)", TRAIN, **options).cv.degree) == expected_degrees


def test_ensemble_weights_minimize_penalized_criterion():
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=50) + rng.normal(size=(4, 50)) * [[1], [1], [1.2], [3]]
    errors = (residuals**2).sum(axis=1)
    relative = np.array([0.1, 0, 0, 0])
    concentration = np.ones(4)

    def compute_criterion(weights):
        mixed_error = 0.4 * np.sum((weights @ residuals) ** 2) + 0.6 * errors @ weights
        return mixed_error / errors.min() + relative @ weights + concentration @ weights**2

    sum_constraint = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    optimum = minimize(
        compute_criterion,
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints=sum_constraint,
        tol=1e-12,
    )
    assert_close(
        optimize_ensemble_weights(
            residuals @ residuals.T, Penalties(relative, np.zeros(4), concentration)
        ),
        optimum.x,
        1e-5,
    )


def test_ensemble_has_lower_error_than_cv_minimizer_on_small_noisy_samples():
    errors = []
    for seed in range(6):
        data = simulate_regression(226, curves="brownian", link="none", n_points=11, rng=seed)
        fit = fk.fregre_knn("y ~ auto(x)", data[:26])
        best_candidate = fit.cv.loc[fit.cv.error.idxmin()].dropna()
        options = best_candidate.drop(["semimetric", "error"]).to_dict()
        minimizer_fit = fk.fregre_knn(f"y ~ {best_candidate.semimetric}", data[:26], **options)
        errors.append([np.mean(model.predict(data[26:]) ** 2) for model in (fit, minimizer_fit)])
    ensemble_error, minimizer_error = np.mean(errors, axis=0)
    assert ensemble_error < 0.7 * minimizer_error


def test_ensemble_fits_several_curve_variables_and_covariates():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 280, 6)).cumsum(axis=2)
    data = {"a": a, "b": b, "age": rng.normal(size=280), "irrelevant": rng.normal(size=280)}
    truth = a[:, 5] - a[:, 0] + b[:, 3] + 2 * np.sin(data["age"])
    train = {
        name: values[:80]
        for name, values in (data | {"y": truth + rng.normal(0, 0.1, 280)}).items()
    }
    fit = fk.fregre_knn("y ~ auto(a) + auto(b) + euclid(age) + euclid(irrelevant)", train)
    assert np.mean((fit.predict(data) - truth)[80:] ** 2) < 0.04 * truth.var()
