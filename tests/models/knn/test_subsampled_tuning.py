"""On large samples, large values of `k` are scored on a subsample of the rows."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import fdaknn as fk
from fdaknn._models.knn import cross_validation


def make_noisy_data(row_count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((row_count, 3))
    return {"x": x, "y": x[:, 0] + 3 * rng.standard_normal(row_count)}


def test_subsampled_search_reports_exact_error_of_near_optimal_k(monkeypatch):
    data = make_noisy_data(6000)
    fit = fk.fregre_knn("y ~ x", data)
    assert fit.k_opt > 100
    assert fit.cv_error != pytest.approx(fit.cv.error.min(), rel=1e-9)
    assert fit.cv_error == pytest.approx(np.mean((data["y"] - fit.loo_values) ** 2), rel=1e-10)
    assert pickle.loads(pickle.dumps(fit)).cv_error == pytest.approx(fit.cv_error, rel=1e-10)
    reversed_fit = fk.fregre_knn("y ~ x", {name: values[::-1] for name, values in data.items()})
    np.testing.assert_allclose(reversed_fit.cv.error, fit.cv.error, rtol=1e-9)
    explicit_k_fit = fk.fregre_knn("y ~ x", data, k=[10, fit.k_opt])
    assert explicit_k_fit.cv.error.iloc[1] == pytest.approx(fit.cv_error, rel=1e-10)
    constants = replace(cross_validation.KNN, max_fully_scored_rows=np.inf)
    monkeypatch.setattr(cross_validation, "KNN", constants)
    assert fit.cv_error < 1.003 * fk.fregre_knn("y ~ x", data).cv_error


def test_rare_class_is_tuned_on_all_rows():
    data = make_noisy_data(5000)
    fit = fk.classif_knn("y > 7 ~ x", data)
    assert fit.k_opt > 100
    assert fit.cv_error == pytest.approx(fit.cv.error.min(), rel=1e-10)
