"""Out-of-sample accuracy metrics match their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import recall_score
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score

import fdaknn as fk

DATA = fk.datasets.simulate_regression(120, n_points=10, noise=1.0)
DATA["high"] = np.where(DATA.y > DATA.y.quantile(0.7), "yes", "no")
FIT = fk.classif_knn("high ~ x", DATA, k=15)
PROBABILITIES, IS_POSITIVE = FIT.prob_group["yes"].to_numpy(), (DATA.high == "yes").to_numpy()


def test_auc_is_proportion_of_concordant_pairs():
    assert FIT.auc == pytest.approx(
        np.mean(np.sign(PROBABILITIES[IS_POSITIVE, None] - PROBABILITIES[~IS_POSITIVE]) + 1) / 2
    )
    assert FIT.balanced_accuracy == pytest.approx(FIT.prob_classification.mean())


def test_threshold_sets_sensitivity_and_specificity():
    row = FIT.roc().iloc[20]
    assert row.sensitivity == pytest.approx(np.mean(PROBABILITIES[IS_POSITIVE] >= row.threshold))
    assert row.specificity == pytest.approx(np.mean(PROBABILITIES[~IS_POSITIVE] < row.threshold))
    predicted_positive = FIT.predict(DATA, threshold=0.2) == "yes"
    assert predicted_positive.equals((FIT.predict(DATA, type="prob")["yes"] >= 0.2).rename("high"))
    assert predicted_positive.sum() > (FIT.predict(DATA) == "yes").sum()


def test_roc_and_threshold_require_two_classes():
    fit = fk.classif_knn("cut(y, c(-Inf, 0, 1, Inf)) ~ x", DATA)
    for call in (fit.roc, lambda: fit.predict(threshold=0.3)):
        with pytest.raises(fk.InputError, match="needs two classes"):
            call()
    for model in (FIT, fit):
        roc_ax, calibration_ax = model.plot(["roc", "calibration"]).axes
        assert (
            f"AUC {model.auc:.3f}" in roc_ax.get_title()
            and calibration_ax.get_title() == "Calibration"
        )


def test_rmse_is_in_response_units():
    fit = fk.fregre_knn("y ~ x", DATA, k=9)
    assert fit.rmse == pytest.approx(fit.cv_error**0.5)
    constant_curves = fk.fdata(np.outer(DATA.y, np.ones(5)), [0, 10, 20, 50, 100])
    assert fk.fregre_knn("c ~ x", {"df": DATA, "c": constant_curves}, k=9).rmse == pytest.approx(
        fit.rmse
    )


@pytest.mark.parametrize(
    "scoring", ["roc_auc", "f1_weighted", "neg_log_loss", "r2", "neg_mean_absolute_error"]
)
def test_compare_scoring_matches_sklearn(scoring):
    is_regression = scoring in ("r2", "neg_mean_absolute_error")
    model, response = (
        (fk.KNNRegressor(k=15), "y") if is_regression else (fk.KNNClassifier(k=15), "high")
    )
    scores = cross_val_score(model, DATA.x.array, DATA[response], cv=KFold(3), scoring=scoring)
    errors = fk.compare(
        {"knn": f"{response} ~ x"}, DATA, KFold(3), scoring=scoring, k=15
    ).errors.knn
    assert_allclose(errors, -scores if scoring.startswith("neg_") else 1 - scores)


@pytest.mark.parametrize(
    ("scoring", "message"), [("roc_acu", "roc_auc"), ("roc_auc", "does not suit")]
)
def test_compare_rejects_invalid_scoring(scoring, message):
    with pytest.raises(fk.InputError, match=message):
        fk.compare(["y ~ x"], DATA, scoring=scoring)


@pytest.mark.parametrize(
    ("scoring", "average"),
    [("balanced_accuracy", "macro"), ("recall_macro", "macro"), ("recall", "binary")],
)
def test_compare_recall_matches_pooled_score(scoring, average):
    labels, folds = (DATA.high == "yes").to_numpy(), KFold(3)
    predicted = cross_val_predict(fk.KNNClassifier(k=15), DATA.x.array, labels, cv=folds)
    errors = fk.compare({"knn": "high ~ x"}, DATA, folds, scoring=scoring, k=15).errors.knn
    assert errors.mean() == pytest.approx(1 - recall_score(labels, predicted, average=average))


@pytest.mark.parametrize("weights", [None, 1.0 + np.arange(120) % 4])
def test_compare_balanced_accuracy_of_rare_noise_class_is_chance(weights):
    data = DATA.assign(rare=np.arange(120) < 3)
    comparison = fk.compare(
        "rare ~ x", data, repeats=1, scoring="balanced_accuracy", k=15, weights=weights
    )
    assert_allclose(comparison.table.error, 0.5, atol=0.02)


@pytest.mark.parametrize(
    "scoring", ["roc_auc", "f1_macro", "average_precision", "matthews_corrcoef"]
)
def test_compare_rejects_test_set_without_a_class(scoring):
    with pytest.raises(fk.InputError, match="class is missing from 2 of 5"):
        fk.compare("rare ~ x", DATA.assign(rare=np.arange(120) < 3), repeats=1, scoring=scoring)
