"""Case weights multiply a curve's kernel weight and its loss, while `k` still counts curves."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numeric_helpers import ignore_far_curve_warnings
from numpy.testing import assert_allclose

import fdaknn as fk

pytestmark = ignore_far_curve_warnings

RNG = np.random.default_rng(0)
X, NEW_X = RNG.normal(size=(50, 9)).cumsum(axis=1), RNG.normal(size=(7, 9)).cumsum(axis=1)
X[40:] = X[:10]  # Duplicate curves, with different case weights.
Z, CASE_WEIGHTS = RNG.normal(size=50), RNG.uniform(0.1, 4, 50)
Y = np.sin(X[:, 4]) + Z + RNG.normal(size=50) / 3
DATA = {"y": Y, "x": X, "z": Z, "w": CASE_WEIGHTS}
FUNCTIONS_AND_OPTIONS = [
    (fk.fregre_knn, {"k": 7}),
    (fk.fregre_knn, {"k": 7, "kernel": "gaussian", "ties": "all"}),
    (fk.fregre_knn, {"k": 7, "kernel": lambda u: 1.5 - u}),
    (fk.fregre_knn, {"k": 7, "rank_weights": "samworth"}),
    (fk.fregre_knn, {"k": 12, "mutual": True}),
    (fk.fregre_np, {"h": 6.0}),
]


def apply_case_weights(hat_matrix):
    """Multiply the columns of `hat_matrix` by `CASE_WEIGHTS`, and scale each row to sum to 1."""
    return hat_matrix * CASE_WEIGHTS / (hat_matrix @ CASE_WEIGHTS)[:, None]


@pytest.mark.parametrize(("fit_function", "options"), FUNCTIONS_AND_OPTIONS)
def test_case_weights_multiply_unweighted_hat_matrix(fit_function, options):
    unweighted = fit_function("y ~ x", DATA, **options)
    fit = fit_function("y ~ x", DATA, weights="w", **options)
    expected = apply_case_weights(unweighted.hat_matrix(NEW_X).toarray())
    assert_allclose(fit.hat_matrix(NEW_X).toarray(), expected, atol=1e-12)
    assert_allclose(fit.predict(NEW_X), expected @ Y)
    assert_allclose(fit.neighbors(NEW_X).groupby("query").weight.sum(), 1)
    train_hat_matrix = apply_case_weights(unweighted.hat_matrix().toarray())
    assert fit.df == pytest.approx(np.trace(train_hat_matrix))
    assert fit.cv_error == pytest.approx(
        np.average((Y - fit.loo_values) ** 2, weights=CASE_WEIGHTS)
    )
    assert_allclose(pickle.loads(pickle.dumps(fit.update(kernel="epanechnikov"))).nobs, 50)


@pytest.mark.parametrize("row_index", [0, 20, 45])
def test_loo_value_matches_refit_without_row(row_index):
    other_rows = {name: np.delete(column, row_index, axis=0) for name, column in DATA.items()}
    for options in ({}, {"kernel": lambda u: 1.5 - u}):
        fit, refit = (
            fk.fregre_knn("y ~ x", data, k=6, weights="w", groups=False, **options)
            for data in (DATA, other_rows)
        )
        assert fit.loo_values[row_index] == pytest.approx(refit.predict(X[[row_index]])[0])


@pytest.mark.parametrize("options", [{}, {"degree": 1, "ridge": 0.01}])
def test_integer_weights_equal_repeated_rows_with_fixed_bandwidth(options):
    x, counts = X[:40], np.random.default_rng(1).integers(0, 4, 40)
    data = {"y": Y[:40], "x": x[:, :3]}
    repeated = {name: np.repeat(column, counts, axis=0) for name, column in data.items()}
    options |= {"h": 3.0, "kernel": "gaussian"}
    fit = fk.fregre_np("y ~ x", data, weights=counts, **options)
    assert fit.nobs == np.count_nonzero(counts)
    assert f"{40 - fit.nobs} rows of weight 0" in str(fit.summary())
    assert_allclose(
        fit.predict(x[:5, :3]), fk.fregre_np("y ~ x", repeated, **options).predict(x[:5, :3])
    )


def test_gcv_uses_the_weighted_trace():
    fit = fk.fregre_knn("y ~ x", DATA, k=[12], weights=CASE_WEIGHTS, cv="gcv")
    expected = np.average(fit.residuals**2, weights=CASE_WEIGHTS) / (1 - fit.df / 50) ** 2
    assert fit.cv_error == pytest.approx(expected)


def test_fit_is_invariant_to_scale_of_weights():
    fits = [
        fk.fregre_knn("y ~ x + z", DATA, weights=CASE_WEIGHTS * scale)
        for scale in (1e-200, 1, 1e200)
    ]
    for fit in (*fits, pickle.loads(pickle.dumps(fits[0])), fits[1].update()):
        assert_allclose(fit.params, fits[1].params)
        assert_allclose(fit.hat_matrix() @ Y, fits[1].fitted_values)
    equally_weighted, unweighted = (
        fk.fregre_knn("y ~ x + z", DATA, weights=weights) for weights in (np.full(50, 3), None)
    )
    assert equally_weighted.cv_error == pytest.approx(unweighted.cv_error)


def test_classifiers_and_estimators_accept_weights():
    labels = Y > 0
    unweighted = fk.classif_knn("label ~ x", {"label": labels, "x": X}, k=9)
    expected = apply_case_weights(unweighted.hat_matrix(NEW_X).toarray())
    assert_allclose(
        unweighted.update(weights=CASE_WEIGHTS).predict(NEW_X, type="prob")[True], expected @ labels
    )
    model = fk.KNNClassifier(k=9).fit(X, labels, sample_weight=CASE_WEIGHTS)
    assert_allclose(model.predict_proba(NEW_X)[:, 1], expected @ labels)
    assert_allclose(
        fk.KNNRegressor(k=9).fit(X, Y, sample_weight=CASE_WEIGHTS).predict(NEW_X), expected @ Y
    )


def test_dot_in_formula_excludes_weights_column():
    assert list(fk.fregre_knn("y ~ .", DATA, weights="w").params.index) == ["z"]


@pytest.mark.parametrize("invalid_weight", [-1.0, np.nan, np.inf])
def test_invalid_weight_error_names_row(invalid_weight):
    frame = pd.DataFrame({"y": Y, "w": CASE_WEIGHTS}, index=[f"s{index}" for index in range(50)])
    frame.loc["s7", "w"] = invalid_weight
    with pytest.raises(fk.InputError, match="weights is .* in row 's7'"):
        fk.fregre_knn("y ~ x", {"df": frame, "x": X}, weights="w")
