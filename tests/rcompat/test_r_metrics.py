"""Metrics of the R-compatible functions: built-in, user-defined and precomputed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from r_brute_force import (
    compute_kernel_weights,
    compute_l2_distances,
    compute_pairwise_distances,
    predict_knn,
)
from r_reference_data import load_split
from scipy.spatial.distance import cdist

import fdaknn as fk
from fdaknn import npfda, usc

waves = load_split("waves")
X, NEW, Y, GROUP = waves.train, waves.test, waves.y, waves.frame.group


@pytest.mark.parametrize("row_count", [90, 41])
def test_reused_mdist_supports_prediction_from_curves(row_count):
    x, new = X[:row_count] ** 2, NEW**2
    first_fit = usc.fregre_np_cv(x, Y[:row_count], metric="semimetric.deriv", nderiv=1)
    second_fit = usc.fregre_np_cv(x, Y[:row_count], metric=first_fit.mdist)
    third_fit = usc.fregre_np_cv(x, Y[:row_count], metric=second_fit.mdist)
    for new_data in (new, usc.semimetric_deriv(new, x)):
        assert_allclose(second_fit.predict(new_data), first_fit.predict(new))
        assert_allclose(third_fit.predict(new_data), first_fit.predict(new))


def test_predict_rejects_matrix_ambiguous_between_curves_and_distances():
    x, new = X[:41] ** 2, NEW**2
    fit = usc.fregre_np(x, Y[:41], 9, metric=compute_l2_distances(x, x))
    with pytest.raises(fk.InputError, match="'mdist': D"):
        fit.predict(new)
    assert_allclose(
        fit.predict({"mdist": compute_l2_distances(new, x)}),
        usc.fregre_np(x, Y[:41], 9).predict(new),
    )


def compute_prefix_distances(a, b, point_count):
    """Return the L2 distances over the first `point_count` grid points."""
    return compute_l2_distances(a[:, :point_count], b[:, :point_count])


def test_npfda_accepts_user_defined_semimetric():
    new_distances, all_curves = compute_prefix_distances(NEW, X, 20), np.vstack([X, NEW])
    for pred, args, semimetric in (
        (NEW, [20], compute_prefix_distances),
        (NEW, [], compute_prefix_distances(all_curves, all_curves, 20)),
        (new_distances, [], compute_prefix_distances(X, X, 20)),
    ):
        result = npfda.funopare_knn_gcv(Y, X, pred, *args, semimetric=semimetric)
        assert_allclose(result.predicted_values, predict_knn(new_distances, Y, result.knearest_opt))
    precomputed_result = npfda.funopadi_knn_lcv(
        GROUP, X, NEW, semimetric=npfda.semimetric_pca(X, X, 3)
    )
    named_result = npfda.funopadi_knn_lcv(GROUP, X, NEW, 3, semimetric="pca")
    assert_array_equal(precomputed_result.predicted_classnumber, named_result.predicted_classnumber)


def test_metric_lp_does_not_rescale_channels():
    two_channel_curves = np.stack([X[:5], 100 * X[5:10]], axis=2)
    expected = np.hypot(
        compute_l2_distances(X[:5], X[:5]), 100 * compute_l2_distances(X[5:10], X[5:10])
    )
    assert_allclose(usc.metric_lp(two_channel_curves), expected)
    assert_allclose(usc.fregre_np(two_channel_curves, Y[:5], 1e3).mdist, expected)


def test_hausdorff_matches_brute_force():
    def compute_hausdorff_distance(a, b):
        point_distances = cdist(np.column_stack([waves.grid, a]), np.column_stack([waves.grid, b]))
        return max(point_distances.min(axis=0).max(), point_distances.min(axis=1).max())

    expected = compute_pairwise_distances(
        compute_hausdorff_distance, waves.train[:6], waves.test[:6]
    )
    assert_allclose(usc.metric_hausdorff(waves.x[:6], waves.new_x[:6]), expected)


def test_kl_divergence_fit_predicts_from_curves():
    x, new = 1 + waves.train**2, 1 + waves.test**2
    expected = compute_kernel_weights(usc.metric_kl(new, x), 0.01, "AKer.norm") @ Y
    for metric in ("metric.kl", usc.metric_kl, usc.metric_kl(x)):
        assert_allclose(usc.fregre_np(x, Y, 0.01, metric=metric).predict(new), expected)
    with pytest.raises(fk.InputError, match="go below 0"):
        usc.metric_kl(waves.x)
