"""Correct results for each of the R bugs that the porting guide lists."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from r_brute_force import (
    compute_dtw_distance,
    compute_hshift_distance,
    compute_kernel_weights,
    compute_knn_bandwidths,
    compute_l2_distances,
    compute_pairwise_distances,
    compute_pca_distances,
    exclude_diagonal,
    predict_knn,
)
from r_reference_data import load_split
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import PLSRegression

import fdaknn as fk
from fdaknn import npfda, usc

tecator, waves = load_split("tecator"), load_split("waves")
PCA_OPTIONS = {"semimetric": "pca", "q": 4}


def make_constant_curves(levels):
    """Return constant curves, whose distances are the differences between `levels`."""
    return np.outer(levels, np.ones(2))


@pytest.mark.parametrize("metric", [{}, {"metric": "semimetric.deriv", "nderiv": 2}])
def test_prediction_intervals_cover_test_responses(metric):
    band = usc.fregre_np_cv(tecator.x, tecator.y, **metric).predict(
        tecator.new_x, interval="prediction"
    )
    assert np.mean((band.lwr <= tecator.test_y) & (tecator.test_y <= band.upr)) >= 0.87


def test_predict_uses_pca_of_training_curves():
    result = usc.fregre_np(waves.x, waves.y, 2.0, metric=usc.semimetric_pca, q=2)
    expected = (
        compute_kernel_weights(compute_pca_distances(waves.train, waves.test, 2), 2.0, "AKer.norm")
        @ waves.y
    )
    assert_allclose(result.predict(waves.new_x), expected)
    assert_allclose(result.predict(waves.new_x[3]), expected[3:4])


def test_predict_returns_nan_at_index_of_incomplete_row():
    result, incomplete = usc.fregre_np(waves.x, waves.y), waves.test.copy()
    incomplete[2, 5] = np.nan
    with pytest.warns(fk.FdaknnWarning, match="missing values"):
        actual = result.predict(incomplete)
    assert_allclose(actual, np.where(np.arange(30) == 2, np.nan, result.predict(waves.test)))


@pytest.mark.parametrize("ker", ["AKer.norm", "AKer.epa"])
def test_predict_far_from_data_uses_nearest_curve(ker):
    distant_curve = waves.test[:1] + 1e4
    with pytest.warns(fk.FdaknnWarning, match="new curve"):
        actual = usc.fregre_np(waves.x, waves.y, 0.5, ker).predict(distant_curve)
    assert_allclose(actual, waves.y[compute_l2_distances(distant_curve, waves.train).argmin()])


def test_gcv_does_not_select_single_neighbor():
    result = usc.fregre_np_cv(tecator.x, tecator.y, range(1, 21), "AKer.unif", type_s="S.KNN")
    assert result.h_opt > 1 and result.r2 < 0.99 and result.df <= 80
    assert np.isnan(result.gcv[0])


def fit_partial_linear(h):
    """Return the coefficients, degrees of freedom and GCV error for bandwidth `h`."""
    z, n = waves.frame[["z1", "z2"]].to_numpy(), len(waves.y)
    smoother = compute_kernel_weights(
        compute_l2_distances(waves.train, waves.train, waves.grid), h, "AKer.norm"
    )
    residual_operator = np.eye(n) - smoother
    influence = np.linalg.pinv(residual_operator @ z) @ residual_operator
    hat = smoother + residual_operator @ z @ influence
    gcv = np.mean((waves.y - hat @ waves.y) ** 2) / (1 - np.trace(hat) / n) ** 2
    return influence @ waves.y, np.trace(hat), gcv


def test_plm_evaluates_every_bandwidth():
    h = [2.0, 0.3, 0.653]
    result = usc.fregre_plm("y ~ z1 + z2 + x", {"df": waves.frame, "x": waves.x}, h)
    assert (
        result.h_opt == h[np.argmin([fit_partial_linear(bandwidth)[2] for bandwidth in h])] != h[0]
    )
    assert_allclose(result.betah, fit_partial_linear(result.h_opt)[0])


def test_plm_p_values_use_residual_degrees_of_freedom():
    result = usc.fregre_plm("y ~ z1 + z2 + x", {"df": waves.frame, "x": waves.x}, 0.653)
    table, residual_df = result.coefficients, 90 - fit_partial_linear(0.653)[1]
    assert_allclose(table["Pr(>|t|)"], 2 * stats.t.sf(table["t value"].abs(), residual_df))


@pytest.mark.parametrize(("p", "w"), [(2, 0), (2, 3), (1, 7)])
def test_dtw_respects_window(p, w):
    a, b = waves.train[:3], waves.test[:2]
    assert_allclose(
        usc.metric_dtw(a, b, p, w), compute_pairwise_distances(compute_dtw_distance, a, b, p, w)
    )


def test_hshift_takes_square_root_once():
    a, b = waves.train[:4], waves.test[:3]
    assert_allclose(
        usc.semimetric_hshift(a, b), compute_pairwise_distances(compute_hshift_distance, a, b)
    )


def compute_pls_distances(target, component_count):
    pls = PLSRegression(component_count, scale=False, tol=1e-24, max_iter=5000).fit(
        waves.train, target
    )
    return cdist(pls.predict(waves.test), pls.predict(waves.train))


def test_usc_mplsr_matches_sklearn_pls():
    expected = compute_pls_distances(pd.get_dummies(waves.frame.group, dtype=float), 2)
    actual = usc.semimetric_mplsr(waves.x, waves.new_x, class1=waves.frame.group)
    assert_allclose(actual.T, expected, rtol=1e-6)


def test_mplsr_regression_treats_response_as_numeric():
    result = npfda.funopare_knn(waves.y, waves.train, waves.test, 7, 3, semimetric="mplsr")
    assert_allclose(
        result.predicted_values, predict_knn(compute_pls_distances(waves.y[:, None], 3), waves.y, 7)
    )


def test_class_tie_is_broken_by_nearest_curve():
    result = usc.classif_knn(list("aabb"), make_constant_curves([0, 1, 3, 4]), knn=2)
    prediction = result.predict(make_constant_curves([1.9, 2.1]), type="probs")
    assert_allclose(prediction.prob_group, 0.5)
    assert prediction.group_pred.tolist() == ["a", "b"]
    assert result.group_est.tolist() == list("aabb")


def test_tie_between_two_classes_never_predicts_third_class():
    # Classes 1 and 2 have identical curves, so their probabilities tie up to rounding error.
    levels = np.concatenate([np.repeat(np.arange(12.0) ** 1.1, 2), 100 + np.arange(12.0)])
    classes, pred = [1, 2] * 12 + [3] * 12, make_constant_curves(np.arange(12) + 0.3)
    result = npfda.funopadi_knn_lcv(
        classes, make_constant_curves(levels), pred, 1, semimetric="pca"
    )
    assert_allclose(result.fit.predict(pred, type="prob"), [[0.5, 0.5, 0]] * 12)
    assert set(result.predicted_classnumber) <= {1, 2}


def test_zero_based_and_one_based_class_labels_are_equivalent():
    labels = np.where(waves.frame.group == 1, 0, 1)
    zero_based, one_based = (
        npfda.funopadi_knn_lcv(labels + offset, waves.train, waves.test, **PCA_OPTIONS)
        for offset in (0, 1)
    )
    assert set(zero_based.predicted_classnumber) == {0, 1}
    assert_array_equal(zero_based.predicted_classnumber + 1, one_based.predicted_classnumber)


@pytest.mark.parametrize("row_count", [5, 12, 21])
def test_gcv_and_lcv_support_small_samples(row_count):
    x, y = waves.train[:row_count], waves.y[:row_count]
    loo_distances = exclude_diagonal(compute_pca_distances(x, x, 4))
    errors = np.array(
        [(predict_knn(loo_distances, y, k) - y) ** 2 for k in range(1, row_count // 2 + 1)]
    )
    assert_allclose(npfda.funopare_knn_gcv(y, x, x, **PCA_OPTIONS).mse, errors.mean(axis=1).min())
    assert_allclose(npfda.funopare_knn_lcv(y, x, x, **PCA_OPTIONS).mse, errors.min(axis=0).mean())


def test_duplicate_curve_does_not_leak_response_into_loo_estimate():
    x, y = np.vstack([waves.train, waves.train[:1]]), np.append(waves.y, 9.0)
    result = npfda.funopare_knn_gcv(y, x, waves.test, **PCA_OPTIONS)
    expected = predict_knn(exclude_diagonal(compute_pca_distances(x, x, 4)), y, result.knearest_opt)
    assert_allclose(result.estimated_values, expected)


@pytest.mark.parametrize("function", [npfda.funopare_knn_gcv, npfda.funopare_knn_lcv])
def test_training_curves_can_be_predicted(function):
    result = function(waves.y, waves.train, waves.train, **PCA_OPTIONS)
    expected = predict_knn(
        compute_pca_distances(waves.train, waves.train, 4), waves.y, result.knearest_opt
    )
    assert_allclose(result.predicted_values, expected)


def test_lcv_reported_bandwidths_reproduce_estimates():
    result = npfda.funopare_knn_lcv(waves.y, waves.train, waves.test, **PCA_OPTIONS)
    loo_distances = exclude_diagonal(compute_pca_distances(waves.train, waves.train, 4))
    assert_allclose(result.bandwidths, compute_knn_bandwidths(loo_distances, result.knearest_opt))
    weights = compute_kernel_weights(loo_distances, result.bandwidths, "quadratic")
    assert_allclose(result.estimated_values, weights @ waves.y)


def test_outlying_test_curve_does_not_affect_other_predictions():
    baseline = npfda.funopare_kernel_cv(waves.y, waves.train, waves.train[:9], **PCA_OPTIONS)
    pred = np.vstack([waves.train[:9], waves.test[0] + 50])
    with pytest.warns(fk.FdaknnWarning, match="new curve"):
        result = npfda.funopare_kernel_cv(waves.y, waves.train, pred, **PCA_OPTIONS)
    assert_array_equal(result.predicted_values[:-1], baseline.predicted_values)


CONDITIONAL_ESTIMATORS = {
    "quantile.lcv": lambda x, y: (
        npfda.funopare_quantile_lcv(y, x, waves.test, **PCA_OPTIONS).predicted_values
    ),
    "mode.lcv": lambda x, y: (
        npfda.funopare_mode_lcv(y, x, waves.test, **PCA_OPTIONS).predicted_values
    ),
    "cond.quantile": lambda x, y: usc.cond_quantile(0.8, waves.test, x, y),
    "cond.mode": lambda x, y: usc.cond_mode(usc.cond_f(waves.test, np.sort(y), x, y)),
}


@pytest.mark.parametrize("name", CONDITIONAL_ESTIMATORS)
def test_quantiles_and_modes_are_order_invariant_and_affine_equivariant(name):
    order, estimate = np.random.default_rng(0).permutation(90), CONDITIONAL_ESTIMATORS[name]
    transformed = estimate(waves.train[order], 1000 * waves.y[order] - 5e4)
    assert_allclose((transformed + 5e4) / 1000, estimate(waves.train, waves.y), atol=1e-7)
