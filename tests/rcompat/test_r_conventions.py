"""R's conventions, on data and options that the reference results do not cover."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from r_brute_force import (
    KERNELS,
    compute_kernel_weights,
    compute_l2_distances,
    compute_pca_distances,
    exclude_diagonal,
    predict_knn,
)
from scipy.integrate import quad
from scipy.interpolate import make_lsq_spline
from scipy.spatial.distance import pdist

import fdaknn as fk
from fdaknn import npfda, usc
from fdaknn._rcompat import order_statistics

rng = np.random.default_rng(7)
GRID = np.linspace(2, 5, 25)
UNEVEN_GRID = 2 + 3 * np.linspace(0, 1, 25) ** 1.5
SCORES = rng.uniform(-1, 1, (270, 3))
ALL_CURVES = SCORES @ np.sin(np.outer([1, 2, 3], GRID)) + rng.normal(0, 0.02, (270, 25))
X, NEW = ALL_CURVES[:230], ALL_CURVES[230:]
Y = np.sin(2 * SCORES[:230, 0]) + SCORES[:230, 1] + rng.normal(0, 0.4, 230)
PCA_OPTIONS = {"semimetric": "pca", "q": 3}
LOO_DISTANCES, NEW_DISTANCES = (
    exclude_diagonal(compute_pca_distances(X, X, 3)),
    compute_pca_distances(X, NEW, 3),
)
K_CANDIDATES = np.arange(10, 116, 3)
USC_KERNELS = [name for name in KERNELS if name.startswith("AKer")]


@pytest.mark.parametrize("kernel", ["quadratic", "triangle", "indicator"])
def test_gcv_and_lcv_match_brute_force(kernel):
    errors = np.array([(predict_knn(LOO_DISTANCES, Y, k, kernel) - Y) ** 2 for k in K_CANDIDATES])
    global_result = npfda.funopare_knn_gcv(Y, X, NEW, kind_of_kernel=kernel, **PCA_OPTIONS)
    assert global_result.knearest_opt == K_CANDIDATES[errors.mean(axis=1).argmin()]
    assert_allclose(
        global_result.predicted_values,
        predict_knn(NEW_DISTANCES, Y, global_result.knearest_opt, kernel),
    )
    local_result = npfda.funopare_knn_lcv(Y, X, NEW, kind_of_kernel=kernel, **PCA_OPTIONS)
    local_k = K_CANDIDATES[errors.argmin(axis=0)]
    assert_array_equal(local_result.knearest_opt, local_k)
    assert_allclose(
        local_result.predicted_values,
        predict_knn(NEW_DISTANCES, Y, local_k[NEW_DISTANCES.argmin(axis=1)], kernel),
    )


def test_lcv_matches_native_local_fit_and_prints_out_of_sample_error():
    result = npfda.funopare_knn_lcv(Y, X, NEW, **PCA_OPTIONS)
    native_fit = fk.fregre_knn(
        result.fit.formula, {"y": Y, "x": X}, k=K_CANDIDATES, local=1, ties="all"
    )
    assert result.honest_mse == native_fit.cv_error
    assert result.honest_mse > npfda.funopare_knn_gcv(Y, X, NEW, **PCA_OPTIONS).mse > result.mse
    assert_allclose(result.fit.predict(NEW), result.predicted_values)
    assert "a training error" in repr(result) and f"{result.honest_mse:.4g}" in repr(result)


def test_out_of_sample_error_reveals_mplsr_overfitting():
    noise = np.random.default_rng(0).normal(size=(60, 80))
    result = npfda.funopadi_knn_lcv([1, 2] * 30, noise, noise, 4, semimetric="mplsr")
    assert result.misclas < 0.05 and result.honest_misclas > 0.3


def test_curve_response_points_have_equal_weight():
    responses = np.column_stack([10 * SCORES[:230, 2], Y, 3 * Y, SCORES[:230, 0]])
    k_candidates = np.arange(5, 116, 3)
    errors = [
        np.mean((predict_knn(LOO_DISTANCES, responses, k) - responses) ** 2) for k in k_candidates
    ]
    result = npfda.ffunopare_knn_gcv(responses, X, NEW, **PCA_OPTIONS)
    assert (result.knearest_opt, result.cv) == pytest.approx(
        (k_candidates[np.argmin(errors)], min(errors))
    )
    fixed_k_result = npfda.ffunopare_knn(responses, X, NEW, 6, **PCA_OPTIONS)
    assert_allclose(fixed_k_result.estimated_values, predict_knn(LOO_DISTANCES, responses, 5))
    assert_allclose(fixed_k_result.predicted_values, predict_knn(NEW_DISTANCES, responses, 6))
    assert (
        npfda.ffunopare_knn_gcv(responses, X, NEW, knearest=[40, 30], **PCA_OPTIONS).knearest_opt
        == 30
    )


@pytest.mark.parametrize("outlier_scale", [0, 3])
def test_npfda_bandwidth_candidates_match_definition(outlier_scale):
    x = np.vstack([X[0] + outlier_scale * X[1], X[1:]])
    distances = compute_pca_distances(x, x, 3)
    h = 1.1 * np.quantile(distances[np.triu_indices(230, 1)], 0.05)
    while h <= exclude_diagonal(distances).min(axis=1).max():
        h *= 1.1
    assert_allclose(npfda.funopare_kernel_cv(Y, x, x, **PCA_OPTIONS).hseq, h * 1.1 ** np.arange(20))
    assert_allclose(
        npfda.funopare_kernel_cv(Y, x, x, h_range=(1, 20), **PCA_OPTIONS).hseq, range(1, 21)
    )


@pytest.mark.parametrize("ker", USC_KERNELS)
def test_usc_bandwidths_and_gcv_match_brute_force(ker):
    kernel, distances = KERNELS[ker], compute_l2_distances(X, X)
    squared_integral, second_moment = (
        quad(f, 0, 4, points=[1])[0]
        for f in (lambda u: kernel(u) ** 2, lambda u: u * u * kernel(u))
    )
    quantiles = np.quantile(
        exclude_diagonal(distances), [0.025, 0.25, 0.1], method="interpolated_inverted_cdf"
    )
    min_bandwidth, max_bandwidth, default_bandwidth = (
        quantiles * (squared_integral / second_moment**2) ** 0.2 / 1.351
    )
    assert_allclose(usc.fregre_np(X, Y, ker=ker).h_opt, default_bandwidth)
    result = usc.fregre_np_cv(X, Y, ker=ker)
    assert_allclose(result.h, np.linspace(min_bandwidth, max_bandwidth, 51))
    hat_matrices = [compute_kernel_weights(distances, h, ker) for h in result.h]
    gcv = [np.mean((Y - hat @ Y) ** 2) / (1 - np.trace(hat) / 230) ** 2 for hat in hat_matrices]
    assert_allclose(result.gcv, gcv, rtol=1e-10)
    assert_allclose(result.H, hat_matrices[np.argmin(gcv)], atol=1e-12)
    assert_allclose(result.mdist, distances, atol=1e-12)


@pytest.mark.parametrize("ker", ["AKer.norm", "AKer.unif", "AKer.tri"])
def test_s_knn_on_tied_curves_preserves_candidate_order(ker):
    x, k_candidates = np.random.default_rng(1).integers(0, 4, (230, 5)), [30, 9, 17]
    loo_distances = exclude_diagonal(compute_l2_distances(x, x))
    errors = [
        np.mean(
            (Y - compute_kernel_weights(loo_distances, np.sort(loo_distances)[:, k - 1], ker) @ Y)
            ** 2
        )
        for k in k_candidates
    ]
    result = usc.fregre_np_cv(x, Y, k_candidates, ker, usc.metric_lp, "CV.S", "S.KNN")
    assert_allclose(result.gcv, errors)
    assert result.h_opt == k_candidates[np.argmin(errors)]


def test_zero_bandwidth_gaussian_kernel_averages_identical_curves():
    x, y = np.repeat(X[:10], 4, axis=0), Y[:40].reshape(10, 4)
    loo_means = (y.sum(axis=1, keepdims=True) - y) / 3
    result = usc.fregre_np_cv(x, y.ravel(), [2, 3], type_cv="CV.S", type_s="S.KNN")
    assert_allclose(result.gcv, np.mean((y - loo_means) ** 2))


def test_first_of_tied_candidates_is_selected():
    assert (
        usc.classif_knn(
            np.arange(40) < 20, X[:40] + 9 * (np.arange(40) < 20)[:, None], [7, 3]
        ).h_opt
        == 7
    )


def test_classifier_default_candidates_and_error_rates():
    group = Y > 0
    assert usc.classif_knn(group, X).h.tolist() == [3, 5, 7, 9, 11, 13, 15]
    assert usc.classif_knn(group[:6], X[:6]).h.tolist() == [3, 5]
    result, loo_distances = usc.classif_np(group, X), exclude_diagonal(compute_l2_distances(X, X))
    assert_allclose(result.h, usc.h_default(X))
    misclassified = [
        (compute_kernel_weights(loo_distances, h, "AKer.norm") @ group > 0.5) != group
        for h in result.h
    ]
    assert_allclose(result.gcv, np.mean(misclassified, axis=1))
    best_misclassified = misclassified[np.argmin(result.gcv)]
    assert_allclose(
        result.prob_classification, [1 - best_misclassified[group == c].mean() for c in (0, 1)]
    )


@pytest.mark.parametrize("digits", [0, 12])
def test_two_pass_order_statistics_are_exact(digits, monkeypatch):
    monkeypatch.setattr(order_statistics, "MAX_PAIRS_IN_MEMORY", 0)
    x = X.round(digits)
    neighbor_index = fk.fregre_knn(
        "y ~ euclid(x, scale=False)", {"y": Y, "x": x}, k=1
    ).learner.neighbor_index
    ranks = np.array([0, 26334, 5, 1316, 1317, 13000])
    assert_allclose(
        order_statistics.compute_ranked_distances(neighbor_index, ranks),
        np.sort(pdist(x))[ranks],
        atol=1e-12,
    )


def compute_quadrature_distances(values):
    """Return L2 distances on [2, 5] from `values` at the six Gauss-Legendre nodes."""
    _, weights = np.polynomial.legendre.leggauss(6)
    return np.sqrt(1.5 * (values[:, None] - values) ** 2 @ weights)


QUADRATURE_NODES = 3.5 + 1.5 * np.polynomial.legendre.leggauss(6)[0]


@pytest.mark.parametrize("grid", [GRID, UNEVEN_GRID])
def test_deriv_semimetric_uses_grid_or_explicit_range(grid):
    knots = np.r_[[2] * 3, np.quantile(grid, np.linspace(0, 1, 10)), [5] * 3]
    expected = compute_quadrature_distances(
        make_lsq_spline(grid, X[:5].T, knots)(QUADRATURE_NODES, 1).T
    )
    curves = usc.fdata(X[:5], grid)
    assert_allclose(usc.semimetric_deriv(curves), expected, atol=1e-10)
    assert_allclose(npfda.semimetric_deriv(curves, curves, 1, 8, (0, 12)), expected / 2, atol=1e-10)


@pytest.mark.parametrize(("nbasis", "period"), [(7, None), (6, 4.5)])
def test_fourier_semimetric_matches_least_squares(nbasis, period):
    def evaluate_basis(t):
        angles = np.outer(t, [1, 2, 3]) * 2 * np.pi / (period or 3)
        return np.column_stack([np.ones(len(t)), np.sin(angles), np.cos(angles)])

    expected = compute_quadrature_distances(
        (evaluate_basis(QUADRATURE_NODES) @ np.linalg.lstsq(evaluate_basis(GRID), X[:5].T)[0]).T
    )
    assert_allclose(npfda.semimetric_fourier(X[:5], X[:5], 0, nbasis, (2, 5), period), expected)
    curves = usc.fdata(X[:5], rangeval=(2, 5))
    assert_allclose(usc.semimetric_fourier(curves, curves, 0, nbasis, period), expected)


def test_metric_lp_supports_weights_and_supremum_norm():
    curves, differences = usc.fdata(X[:5], UNEVEN_GRID), np.abs(X[:5, None] - X[:5])
    assert_allclose(usc.metric_lp(curves, lp=0), differences.max(axis=2))
    expected = np.trapezoid(differences**3 * GRID, UNEVEN_GRID) ** (1 / 3)
    assert_allclose(usc.metric_lp(curves, lp=3, w=GRID), expected)
    assert_allclose(usc.fregre_np(curves, Y[:5], lp=3, w=GRID).mdist, expected)


@pytest.mark.parametrize("metric", [usc.metric_dtw, usc.semimetric_hshift])
def test_dtw_and_hshift_ignore_grid_spacing(metric):
    assert_array_equal(metric(usc.fdata(X[:5], UNEVEN_GRID)), metric(X[:5]))


def test_fdata_deriv_by_splines_and_finite_differences():
    curves = usc.fdata(UNEVEN_GRID**3 + 1e6, UNEVEN_GRID, names={"xlab": "time"})
    actual = usc.fdata_deriv(curves, 2, nbasis=6)
    assert_allclose(actual.data_matrix.ravel(), 6 * UNEVEN_GRID, rtol=1e-4)
    assert actual.argument_names == ("time",)
    assert_allclose(usc.fdata_deriv([1, 4, 9, 16], method="diff").data_matrix.ravel(), [3, 4, 6, 7])


@pytest.mark.parametrize("type_cv", ["GCV.S", "CV.S"])
def test_optim_np_criteria_match_brute_force(type_cv):
    h, grid_distances = [0.15, 0.3], np.abs(GRID[:, None] - GRID)
    hat_matrices = [
        compute_kernel_weights(grid_distances, bandwidth, "AKer.norm") for bandwidth in h
    ]
    if type_cv == "GCV.S":
        squared_errors = [
            (X - X @ hat.T) ** 2 / 25 / (1 - np.trace(hat) / 25) ** 2 for hat in hat_matrices
        ]
    else:
        loo_matrices = (
            compute_kernel_weights(exclude_diagonal(grid_distances), bandwidth, "AKer.norm")
            for bandwidth in h
        )
        squared_errors = [(X - X @ hat.T) ** 2 for hat in loo_matrices]
    errors = np.trapezoid(squared_errors, GRID).mean(axis=1)
    result = usc.optim_np(usc.fdata(X, GRID), h, type_cv=type_cv, correl=False)
    assert_allclose(result.gcv, errors)
    assert_allclose(
        result.predict(NEW).data_matrix[..., 0], NEW @ hat_matrices[np.argmin(errors)].T
    )


@pytest.mark.parametrize("type_s", ["S.NW", "S.LLR", "S.KNN"])
@pytest.mark.parametrize("ker", ["Ker.norm", "Ker.epa"])
def test_optim_np_removes_noise(type_s, ker):
    t = np.linspace(0, 6, 80)
    noisy = np.sin(t) + np.random.default_rng(0).normal(0, 0.3, (10, 80))
    result = usc.optim_np(usc.fdata(noisy, t), ker=ker, type_s=type_s)
    assert np.std(result.fdata_est.data_matrix[..., 0] - np.sin(t)) < 0.15


def test_conditional_quantiles_cover_and_match_cdf_and_mode():
    result = npfda.funopare_quantile_lcv(Y, X, NEW, **PCA_OPTIONS)
    lower, median, upper = result.estimated_values.T
    assert 0.85 < np.mean((lower < Y) & (upper > Y)) < 0.95
    assert_allclose(result.mse, np.mean((median - Y) ** 2))
    quantile = usc.cond_quantile(0.3, NEW[0], X, Y, a=-5, b=5)
    assert_allclose(usc.cond_f(NEW[0], quantile, X, Y).fc, [0.3])
    y0 = np.linspace(-4, 4, 801)
    fc = usc.cond_f(NEW[0], y0, X, Y)
    assert usc.cond_mode(fc) == pytest.approx(y0[np.gradient(fc.fc).argmax()], abs=0.01)
