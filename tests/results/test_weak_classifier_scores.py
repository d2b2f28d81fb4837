"""The scores of classifiers on random labels, and on labels with a known signal."""

from dataclasses import dataclass
from functools import cached_property

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit

import fdaknn as fk
from fdaknn._fitting.problems import fit_formula
from fdaknn._models.base.learner import Learner, build_estimates
from fdaknn._models.base.spec import ClassifierSpec
from fdaknn._results.classification import ClassificationFit

SPECTRA = fk.datasets.load_tecator().absorp.array.data_matrix[:, ::5, 0]
ROWS = np.arange(36)


def sample_noise(labels, seed=0):
    """Return `labels` with spectra that are drawn independently of them."""
    return {"x": np.random.default_rng(seed).permutation(SPECTRA)[: len(labels)], "y": labels}


class ProportionLearner(Learner):
    """Estimates the class proportions, so its leave-one-out AUC is 0."""

    def predict(self, predictors):
        proportions = self.problem.response.average_rows(self.problem.y)
        return build_estimates(self.problem, np.tile(proportions.round(9), (len(predictors), 1)))

    @cached_property
    def held_out(self):
        y = self.problem.y
        return build_estimates(self.problem, (y.sum(axis=0) - y) / (len(y) - 1))


@dataclass(frozen=True, kw_only=True)
class ProportionSpec(ClassifierSpec):
    def fit(self, problem):
        return ProportionLearner(problem)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (ROWS % 2, {}),
        (ROWS % 3, {}),
        (ROWS < 7, {}),
        (ROWS < 7, {"class_weight": "balanced"}),
        (ROWS < 18, {"groups": ROWS // 3}),
        (ROWS % 4 == 0, {"groups": ROWS // 3}),
        (ROWS % 2, {"weights": 1.0 + ROWS**2}),
        (ROWS % 2, {"cv": LeaveOneOut()}),
        (ROWS % 2, {"cv": KFold(5, shuffle=True, random_state=0)}),
    ],
)
def test_learner_of_class_proportions_scores_chance(labels, options):
    spec = ProportionSpec(**{"groups": False} | options)
    fit = ClassificationFit(*fit_formula("y ~ x", sample_noise(labels), spec, {}))
    assert fit.auc == pytest.approx(0.5)
    assert fit.balanced_accuracy == pytest.approx(1 / len(fit.classes))


@pytest.mark.parametrize(
    ("fit_classifier", "options", "sample_count"),
    [
        (fk.classif_knn, {"k": 25}, 20),
        (fk.classif_knn, {"k": 4, "kernel": "uniform"}, 30),
        (fk.classif_knn, {"degree": "kriging"}, 12),
        (fk.classif_np, {}, 20),
        (fk.classif_glm, {}, 12),
        (fk.classif_gkam, {}, 12),
    ],
)
def test_random_labels_score_chance(fit_classifier, options, sample_count):
    fits = [
        fit_classifier("y ~ x", sample_noise(ROWS % 2, seed), groups=False, **options)
        for seed in range(sample_count)
    ]
    scores = np.array([(fit.auc, fit.balanced_accuracy, fit.max_prob) for fit in fits])
    standard_errors = scores.std(axis=0) / np.sqrt(sample_count)
    assert (np.abs(scores.mean(axis=0) - 0.5) < 0.05 + standard_errors).all()


@pytest.mark.parametrize("slope", [0.5, 1.5, 5])
def test_scores_match_large_test_sample(slope):
    differences = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(1060, 1)) + 0.2 * rng.normal(size=(1060, 6))
        y = slope * x.mean(axis=1) + rng.logistic(size=1060) > 0
        fit = fk.classif_knn("y ~ x", {"x": x[:60], "y": y[:60]}, groups=False)
        probabilities = fit.learner.predict(fit._build_rows({"x": x[60:]})).values[:, 1]
        accuracy = np.mean((probabilities > 0.5) == y[60:])
        differences.append(
            (fit.auc - roc_auc_score(y[60:], probabilities), fit.max_prob - accuracy)
        )
    assert np.abs(np.mean(differences, axis=0)).max() < 0.05


def test_all_outputs_of_weak_classifier_share_nested_estimates():
    labels = ROWS % 2
    fit = fk.classif_knn("y ~ x", sample_noise(labels), groups=False)
    probabilities = fit.prob_group.to_numpy()
    assert not np.allclose(probabilities, fit.loo_values)
    assert_array_equal(fit.group_est, probabilities.argmax(axis=1))
    assert_array_equal(fit.confusion, pd.crosstab(labels, fit.group_est))
    assert_allclose(fit.tidy().accuracy, np.diag(fit.confusion) / 18)
    roc = fit.roc()
    expected_auc = roc_auc_score(labels, probabilities[:, 1])
    assert_allclose([fit.auc, np.trapezoid(roc.sensitivity, 1 - roc.specificity)], expected_auc)
    assert_allclose([fit.error_rate, fit.nested_error_rate], np.mean(fit.group_est != labels))
    assert fit.brier == pytest.approx(2 * np.mean((probabilities[:, 1] - labels) ** 2))
    assert "(nested)" in str(fit.summary())
    figure = fit.plot("roc")
    assert figure.axes[0].get_title() == f"ROC, nested: AUC {fit.auc:.3f}"
    plt.close(figure)


def test_unbiased_leave_one_out_scores_need_no_nested_folds():
    informative = fk.classif_knn("y ~ x", {"x": SPECTRA, "y": SPECTRA[:, 0] > 2.8})
    untuned = fk.classif_knn("y ~ x", sample_noise(np.arange(100) % 2), k=3, groups=False)
    for fit in (informative, untuned):
        assert_array_equal(fit.prob_group, fit.loo_values)
        assert fit.inference.cached_nested_estimates is None


def test_sample_too_small_for_folds_keeps_leave_one_out():
    fit = fk.classif_knn("y ~ x", sample_noise(ROWS % 2), groups=ROWS // 18)
    assert_array_equal(fit.prob_group, fit.loo_values)


def test_summary_of_many_classes_matches_confusion():
    fit = fk.classif_knn("y ~ pca(x, 1:5)", sample_noise(np.arange(52) % 13), groups=False)
    table = fit.summary().tables["The least accurate classes"]
    assert_allclose(table.accuracy, np.diag(fit.confusion)[table.index] / 4)
    assert np.trace(fit.confusion) / 52 == pytest.approx(1 - fit.nested_error_rate)


def test_group_est_has_each_row_when_splitter_does_not():
    cv = ShuffleSplit(3, test_size=5, random_state=0)
    fit = fk.classif_knn("y ~ x", sample_noise(ROWS % 2), cv=cv, groups=False)
    assert fit.confusion.to_numpy().sum() == 15
    assert len(fit.group_est) == len(fit.prob_group) == 36


@pytest.mark.parametrize(
    "options", [{"cv": "loo", "groups": False}, {"cv": "loo", "groups": ROWS // 3}]
)
def test_compare_scores_uninformative_models_at_chance(options):
    # With k above the size of a training set, the model estimates the class proportions.
    data = sample_noise(np.where(ROWS < 18, "a", "b"))
    comparison = fk.compare("y ~ x", data, k=35, kernel="uniform", **options)
    assert_allclose(comparison.errors.mean(), 0.5)
    assert comparison.error_rates.baseline.mean() == pytest.approx(0.5)


def test_usc_fields_of_weak_classifier_stay_leave_one_out():
    data = sample_noise(ROWS % 2)
    result = fk.usc.classif_knn(data["y"], data["x"], knn=15)
    assert_array_equal(result.prob_group, result.fit.loo_values)
    assert result.max_prob == pytest.approx(np.mean(result.group_est == data["y"]))
