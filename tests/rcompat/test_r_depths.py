"""The R-compatible depths, depth-based classifiers and k-fold classification."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from r_reference_data import get_curve_values, load_split

import fdaknn as fk
from fdaknn import usc

waves = load_split("waves")
X, NEW, GROUP = waves.x, waves.new_x, waves.frame.group


@pytest.mark.parametrize("depth", [usc.depth_fm, usc.depth_mode, usc.depth_rp])
def test_scaled_depth_depends_on_reference_sample_not_batch(depth):
    batch_depths, reference_depths = depth(NEW, X, scale=True).dep, depth(X).dep
    assert_allclose(depth(waves.test[3], X, scale=True).dep, batch_depths[3:4])
    assert_allclose(batch_depths * reference_depths.max(), depth(NEW, X).dep)
    assert_allclose(depth(X * 1e-12).dep, reference_depths)
    with_outlier = depth(usc.fdata(np.vstack([waves.train, waves.train[0] + 9]), waves.grid))
    assert (
        with_outlier.dep[-1] == pytest.approx(with_outlier.dep.min())
        and 91 not in with_outlier.ltrim
    )


def test_incomplete_curve_has_nan_depth_and_keeps_its_index():
    incomplete = np.insert(waves.train, 0, np.nan, axis=0)
    with pytest.warns(fk.FdaknnWarning, match="1 curve with missing"):
        result = usc.depth_mode(incomplete)
    complete_result = usc.depth_mode(waves.train)
    assert_allclose(result.dep, np.insert(complete_result.dep, 0, np.nan))
    assert result.lmed == complete_result.lmed + 1


def test_modal_depth_accepts_metric_name_or_matrix():
    distances = usc.semimetric_deriv(X)
    expected = np.exp(-((distances / np.quantile(distances, 0.15)) ** 2) / 2).sum(1) / 2.5066283
    for metric in ("semimetric.deriv", distances, np.array(distances)):
        assert_allclose(usc.depth_mode(X, metric=metric).dep, expected, rtol=1e-6)


def test_depth_classifiers_match_refit_and_max_depth_rule():
    loo_fit = usc.classif_depth(GROUP[:30], X[:30], depth="FM", cv=True)
    refit = usc.classif_depth(GROUP[1:30], X[1:30], X[0], "FM")
    assert_allclose(loo_fit.dep[:1], refit.dep)
    with pytest.warns(fk.FdaknnWarning, match="1 new curve with missing"):
        assert pd.isna(refit.predict(np.full(41, np.nan))).all()
    assert_array_equal(
        usc.classif_dd(GROUP, X, "mode", "MaxD").group_est,
        usc.classif_depth(GROUP, X, depth="mode").group_est,
    )


@pytest.mark.parametrize("classif", ["glm", "gam", "lda", "qda", "knn"])
def test_dd_classifier_separates_classes_by_variance(classif):
    group = np.arange(160) % 2
    x = get_curve_values(usc.rproc2fdata(160, sigma="vexponential", rng=0)) * (
        1 + 3 * group[:, None]
    )
    fit = pickle.loads(pickle.dumps(usc.classif_dd(group[:80], x[:80], "FM", classif)))
    assert np.mean(fit.predict(x[80:]) == group[80:]) > 0.85


def test_dd_classifier_accepts_inverse_penalty():
    def compute_probabilities(**parameters):
        return usc.classif_dd(GROUP, X, "FM", "glm", par_classif=parameters).prob_group

    assert_allclose(compute_probabilities(C=0.25), compute_probabilities(alpha=4))
    assert not np.allclose(compute_probabilities(C=0.25), compute_probabilities())


def test_kfold_with_one_row_per_fold_matches_loo():
    labels, curves = np.where(GROUP == 1, "a", "b")[:20], X[:20]
    options = {"classif": "classif.knn", "kfold": 20, "param_kfold": {"x": {"knn": [1, 5]}}}
    result = usc.classif_kfold("label ~ x", {"label": labels, "x": curves}, **options)
    loo_fit = usc.classif_knn(labels, curves, [1, 5])
    assert_allclose(result.params_error, loo_fit.gcv)
    assert result.param_min == {"knn": loo_fit.h_opt}
    assert_array_equal(result.pred_kfold, loo_fit.group_est)
