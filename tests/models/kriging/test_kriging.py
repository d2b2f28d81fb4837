"""Kriging, checked against a direct solution of the ordinary kriging equations."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numeric_helpers import (
    EUCLIDEAN_TERM,
    assert_close,
    ignore_far_curve_warnings,
    make_random_walks,
    to_array,
)
from scipy.spatial.distance import cdist, pdist

import fdaknn as fk
from fdaknn._models.kriging import search

pytestmark = ignore_far_curve_warnings

RNG = np.random.default_rng(0)
X, NEW_X = make_random_walks(RNG, 40, 8), make_random_walks(RNG, 6, 8)
X[-2:] = X[0]
Y = np.sin(X[:, 3]) + X[:, 6] / 3 + RNG.normal(0, 0.2, 40)
DATA = {"x": X, "y": Y, "w": RNG.uniform(0.2, 3, 40), "g": RNG.integers(14, size=40)}
PAIRWISE_DISTANCES = pdist(X)
DISTANCE_SCALE = np.sqrt(np.median(PAIRWISE_DISTANCES[PAIRWISE_DISTANCES > 0] ** 2))
COVARIANCES = {
    "linear": lambda d: -(d**2),
    "short matern": lambda d: (1 + 3**0.5 * d / 0.8) * np.exp(-(3**0.5) * d / 0.8),
    "matern": lambda d: (1 + 3**0.5 * d / 3.2) * np.exp(-(3**0.5) * d / 3.2),
    "gaussian": lambda d: np.exp(-(d**2) / 2 / 1.6**2),
    "long gaussian": lambda d: np.exp(-(d**2) / 2 / 4.8**2),
}


def compute_covariances(a, b, covariance):
    """Return the covariances of `a` and `b`, scaled to a semivariance of 1 at `DISTANCE_SCALE`."""
    covariance_function = COVARIANCES[covariance]
    return covariance_function(cdist(a, b) / DISTANCE_SCALE) / (
        covariance_function(0.0) - covariance_function(1.0)
    )


def solve_kriging_weights(query, row_indices, covariance="matern", nugget=0.01, case_weights=None):
    """Return the ordinary kriging weights of `query`, which are 0 outside `row_indices`."""
    noise_variances = nugget * (
        np.ones(40) if case_weights is None else case_weights.mean() / case_weights
    )
    system = np.ones((len(row_indices) + 1, len(row_indices) + 1))
    system[:-1, :-1] = compute_covariances(X[row_indices], X[row_indices], covariance) + np.diag(
        noise_variances[row_indices]
    )
    system[-1, -1], weights = 0, np.zeros(40)
    weights[row_indices] = np.linalg.solve(
        system, np.append(compute_covariances([query], X[row_indices], covariance), 1)
    )[:-1]
    return weights


def fit_kriging(term=EUCLIDEAN_TERM, response="y", data=DATA, **options):
    return fk.fregre_knn(f"{response} ~ {term}", data, degree="kriging", **options)


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("k", [40, 12])
def test_weights_solve_kriging_equations(covariance, weights, k):
    fit = fit_kriging(covariance=covariance, ridge=0.01, weights=weights, k=k)
    order = np.argsort(cdist(NEW_X, X), axis=1)
    untied_indices = [
        index for index in range(6) if np.isin([0, 38, 39], order[index, :k]).sum() in (0, 3)
    ]
    assert len(untied_indices) > 3
    expected = [
        solve_kriging_weights(NEW_X[index], order[index, :k], covariance, 0.01, DATA.get(weights))
        for index in untied_indices
    ]
    assert_close(fit.hat_matrix(NEW_X[untied_indices]).toarray(), expected)
    assert_close(fit.predict(NEW_X[untied_indices]), expected @ Y)


@pytest.mark.parametrize("groups", [None, "g"])
@pytest.mark.parametrize("k", [40, 39])
def test_held_out_estimates_match_refits(groups, k):
    fit = fit_kriging(covariance="matern", ridge=0.01, weights="w", groups=groups, k=k)
    units = DATA.get(groups, np.arange(40))
    train_indices = [np.flatnonzero(units != unit) for unit in units]
    expected = np.array(
        [
            solve_kriging_weights(query, row_indices, case_weights=DATA["w"])
            for query, row_indices in zip(X, train_indices, strict=True)
        ]
    )
    assert_close(fit.loo_values, expected @ Y)
    assert_close(fit.cv_error, np.average((expected @ Y - Y) ** 2, weights=DATA["w"]))


def test_nugget_maximizes_restricted_likelihood():
    contrasts = np.linalg.svd(np.ones((1, 40)))[2][1:]

    def compute_deviance(nugget):
        contrast_covariance = (
            contrasts @ (compute_covariances(X, X, "gaussian") + nugget * np.eye(40)) @ contrasts.T
        )
        quadratic_form = contrasts @ Y @ np.linalg.solve(contrast_covariance, contrasts @ Y)
        return 39 * np.log(quadratic_form) + np.linalg.slogdet(contrast_covariance)[1]

    assert_close(
        fit_kriging(covariance="gaussian").ridge_opt,
        min(10 ** np.arange(-8, 3.1, 0.5), key=compute_deviance),
    )


def test_kriging_recovers_linear_function():
    fit = fit_kriging(data={"x": X, "y": X @ np.arange(8)})
    assert fit.members.options[0]["covariance"] == "linear"
    assert_close(fit.predict(NEW_X), NEW_X @ np.arange(8), 1e-6)


def test_kriging_is_robust_to_one_outlying_curve():
    outlier_fit = fit_kriging(data={"x": np.vstack([X, 1e7 * X[1]]), "y": np.append(Y, 0)})
    assert np.mean((outlier_fit.loo_values[:40] - Y) ** 2) < 1.2 * fit_kriging().cv_error


def test_nearly_interpolating_fit_has_no_spuriously_low_cv_error():
    rng = np.random.default_rng(0)
    samples = ({"x": rng.normal(size=(20, 18)), "y": rng.normal(size=20)} for _ in range(200))
    assert (
        min(
            fit_kriging(data=data, covariance="linear").cv_error / data["y"].var()
            for data in samples
        )
        > 0.2
    )


def test_curve_response_uses_same_weights_at_all_points():
    fit = fit_kriging(response="c", data={"x": X, "c": fk.fdata(np.tanh(X))})
    assert_close(fit.predict(NEW_X), fit.hat_matrix(NEW_X) @ np.tanh(X))


@pytest.mark.parametrize("term", ["dtw(x, 3)", "lp(x, Inf)", "pls(x, 2)", "x + euclid(w)"])
@pytest.mark.parametrize("k", [None, 15])
def test_kriging_accepts_any_semimetric(term, k):
    fit = fit_kriging(term, k=k)
    assert fit.cv_error < 0.7 * Y.var()
    assert_close(fit.cv_error, np.mean((fit.loo_values - Y) ** 2))
    assert_close(fit.hat_matrix().sum(axis=1), np.ones(40))
    assert_close(pickle.loads(pickle.dumps(fit)).fitted_values, fit.fitted_values)


def test_supervised_semimetric_is_refitted_in_folds():
    rng = np.random.default_rng(1)
    data = {"x": rng.standard_normal((40, 200)), "y": rng.standard_normal(40)}
    assert fit_kriging("pls(x, 3)", data=data).r2_loo < 0.1


def test_large_sample_uses_local_kriging(monkeypatch):
    data = fk.datasets.simulate_regression(400, n_points=10, noise=0.1, rng=0)
    train, test = data.iloc[:300], data.iloc[300:]
    exact_fit = fit_kriging("x", data=train)
    monkeypatch.setattr(search, "KRIGING", replace(search.KRIGING, max_exact_rows=200))
    local_fit = fit_kriging("x", data=train, covariance="matern")
    assert (
        local_fit.k_opt == local_fit.hat_matrix(test).count_nonzero() / 100 < exact_fit.k_opt == 300
    )
    knn_fit = fk.fregre_knn("y ~ x", train)
    errors = [
        np.mean(to_array(fit.predict(test) - test.truth) ** 2)
        for fit in (exact_fit, local_fit, knn_fit)
    ]
    assert errors[1] < 2 * errors[0] < errors[2] / 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "uniform"}, "kernel has no meaning"),
        ({"local": True}, "local has no meaning"),
        ({"cv": "gcv"}, "GCV has no meaning"),
        ({"covariance": "cubic"}, "covariance must be"),
        ({"covariance": []}, "covariance must be"),
        ({"ridge": 1e-12}, "at least 1e-08"),
    ],
)
def test_kriging_rejects_invalid_options(options, message):
    with pytest.raises(fk.FdaknnError, match=message):
        fit_kriging(**options)
