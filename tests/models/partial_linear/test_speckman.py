"""Speckman's estimator of the partial linear model, checked against brute force."""

import brute_force
import numpy as np
import pytest
from knn_cases import FORMULA, fit_model, make_sample, parametrize_options
from numeric_helpers import assert_close, ignore_far_curve_warnings, to_array
from sklearn.model_selection import KFold

import fdaknn as fk

pytestmark = ignore_far_curve_warnings


@parametrize_options
@pytest.mark.parametrize("has_curve_response", [False, True])
def test_speckman_fit_matches_brute_force(options, has_curve_response):
    x, y, new_x = make_sample("duplicates", 28)
    rng = np.random.default_rng(1)
    z, new_z = 5 + 3 * rng.standard_normal((28, 2)) + x[:, :2], rng.standard_normal((5, 2))
    y = y + z @ [2, -1]
    y = np.column_stack([y, y**2]) if has_curve_response else y
    data = {"x": x, "y": fk.fdata(y) if has_curve_response else y, "a": z[:, 0], "b": z[:, 1]}
    newdata, formula = {"x": new_x, "a": new_z[:, 0], "b": new_z[:, 1]}, FORMULA + " + a + b"
    speckman_options = {"linear": "speckman"}

    def compute_full_hat_matrix(train, query_x, query_z):
        new_hat_matrix = brute_force.compute_hat_matrix(x[train], query_x, **options)
        hat_matrix = brute_force.compute_hat_matrix(x[train], x[train], **options)
        influence = brute_force.compute_speckman_coefficients(
            hat_matrix, z[train], np.eye(len(hat_matrix))
        )
        return new_hat_matrix + (query_z - new_hat_matrix @ z[train]) @ influence

    fit = fit_model(options, data, formula, **speckman_options)
    train_hat_matrix = compute_full_hat_matrix(slice(None), x, z)
    smoother = brute_force.compute_hat_matrix(x, x, **options)
    assert_close(fit.params, brute_force.compute_speckman_coefficients(smoother, z, y))
    assert_close(fit.hat_matrix().toarray(), train_hat_matrix)
    assert_close(fit.fitted_values, train_hat_matrix @ y)
    assert_close(fit.df, np.trace(train_hat_matrix))
    assert_close(fit.predict(newdata), compute_full_hat_matrix(slice(None), new_x, new_z) @ y)
    assert_close(
        fit.hat_matrix(newdata).toarray(), compute_full_hat_matrix(slice(None), new_x, new_z)
    )
    if not has_curve_response:
        assert_close(fit.cv_error, np.mean((y - to_array(fit.loo_values)) ** 2))
        residuals = [
            y[test] - compute_full_hat_matrix(train, x[test], z[test]) @ y[train]
            for train, test in KFold(4).split(x)
        ]
        assert_close(
            fit_model(options, data, formula, cv=KFold(4), **speckman_options).cv_error,
            np.mean(np.square(residuals)),
        )


def test_partial_linear_gcv_counts_the_coefficients():
    x, y, _ = make_sample("continuous", 40)
    fit = fk.fregre_knn(
        FORMULA + " + a", {"x": x, "y": y, "a": x[::-1, 0]}, k=9, cv="gcv", linear="speckman"
    )
    degrees_of_freedom = np.trace(brute_force.compute_hat_matrix(x, x, k=9)) + 1
    assert_close(fit.cv_error, np.mean(fit.residuals**2) / (1 - degrees_of_freedom / 40) ** 2)
