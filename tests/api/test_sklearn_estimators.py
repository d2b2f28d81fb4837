"""`KNNRegressor` and `KNNClassifier` follow the scikit-learn estimator protocol."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from skfda.preprocessing.smoothing import KernelSmoother
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from tecator_sample import SPECTRA, TECATOR, WAVELENGTHS

import fdaknn as fk

CURVES = TECATOR.absorp.array
EXPECTED_FAILED_CHECKS = {
    "check_sample_weight_equivalence_on_dense_data": "k counts curves, not weights"
}


@pytest.mark.filterwarnings("ignore:.*far from all")
@parametrize_with_checks(
    [fk.KNNRegressor(), fk.KNNClassifier()], expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("curves", [CURVES, CURVES.data_matrix[..., 0]], ids=["grid", "array"])
def test_regressor_test_error_matches_npfda(curves):
    model = fk.KNNRegressor("deriv(x, 2, nknot=20, quadrature='gauss6')", k=range(10, 81, 2))
    predicted = model.fit(curves[:160], TECATOR.fat[:160]).predict(curves[160:])
    assert model.k_ == 10
    assert np.mean((predicted - TECATOR.fat[160:]) ** 2) == pytest.approx(1.885016, rel=1e-6)


def test_grid_search_over_pipeline_selects_derivative():
    pipeline = make_pipeline(KernelSmoother(), fk.KNNClassifier())
    search = GridSearchCV(pipeline, {"knnclassifier__term": ["x", "deriv(x, 2)"]}, cv=3)
    search.fit(CURVES, np.where(TECATOR.fat > 20, "fat", "lean"))
    assert search.best_params_ == {"knnclassifier__term": "deriv(x, 2)"}
    assert search.best_score_ > 0.9


def test_cross_val_score_matches_formula_fits():
    folds = KFold(3, shuffle=True, random_state=0)
    model = fk.KNNRegressor("deriv(x, 2)")
    scores = cross_val_score(model, CURVES, TECATOR.fat, cv=folds, scoring="neg_mean_squared_error")
    for score, (train, test) in zip(scores, folds.split(TECATOR.fat), strict=True):
        fit = fk.fregre_knn("fat ~ deriv(absorp, 2)", TECATOR.iloc[train])
        errors = fit.predict(TECATOR.iloc[test]) - TECATOR.fat.iloc[test]
        assert -score == pytest.approx(np.mean(errors**2))


def test_regressor_supports_multioutput_and_curve_responses():
    y = TECATOR[["fat", "protein"]].to_numpy() * [1, 1000]
    multioutput = fk.KNNRegressor("deriv(x, 2)").fit(CURVES, y)
    assert multioutput.k_ == fk.fregre_knn("fat + protein ~ deriv(absorp, 2)", TECATOR).k_opt
    data = fk.datasets.simulate_curve_response(100)
    assert fk.KNNRegressor().fit(data.x.array, data.y.array).score(data.x.array, data.y.array) > 0.7


def test_sklearn_slices_precomputed_distances_on_both_axes():
    matrix = fk.distances("deriv(absorp, 2)", TECATOR)
    assert_allclose(
        cross_val_predict(fk.KNNRegressor("precomputed(x)", k=5), matrix, TECATOR.fat),
        cross_val_predict(fk.KNNRegressor("deriv(x, 2)", k=5), TECATOR.absorp.array, TECATOR.fat),
    )


def test_estimator_parses_grid_from_column_labels():
    column_indices = np.r_[:20, 70:100]
    wide = pd.DataFrame(SPECTRA, columns=WAVELENGTHS).iloc[:, column_indices]
    curves = fk.fdata(SPECTRA[:, column_indices], WAVELENGTHS[column_indices])
    by_labels, by_grid = (
        fk.KNNRegressor("deriv(x, 2)").fit(x, TECATOR.fat) for x in (wide, curves)
    )
    assert_allclose(by_labels.predict(wide), by_grid.predict(curves))
    with pytest.raises(fk.InputError, match="fat"):
        fk.KNNRegressor().fit(wide.rename(columns=str).assign(fat=TECATOR.fat), TECATOR.fat)


def test_estimator_accepts_frame_with_one_curve_column():
    model = fk.KNNRegressor(k=5).fit(TECATOR[["absorp"]], TECATOR.fat)
    expected = fk.fregre_knn("fat ~ absorp", TECATOR, k=5).predict()
    assert_allclose(model.predict(TECATOR[["absorp"]]), expected)


@pytest.mark.parametrize("classes", [["u", "v", "w"], [3, 5, 9], [0.0, 1.0, 2.0]])
def test_class_of_zero_weight_keeps_its_probability_column(classes):
    codes = np.arange(18) % 3
    values = 9 * codes[:, None] + np.random.default_rng(0).normal(size=(18, 4))
    is_used = codes != 1
    model = fk.KNNClassifier(k=2).fit(values, np.array(classes)[codes], sample_weight=1.0 * is_used)
    assert list(model.classes_) == classes
    np.testing.assert_allclose(model.predict_proba(values[is_used]), np.eye(3)[codes[is_used]])
