"""Classifiers accept labels of any dtype and predict labels of the same dtype."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_dataset import (
    COUNT,
    LOO_WEIGHTS,
    NEW_WEIGHTS,
    NEW_X,
    G,
    K,
    Y,
    copy_with_value,
    make_frame,
)

import fdaknn as fk

IS_POSITIVE = Y > 0
LABELS = {
    "text": np.where(IS_POSITIVE, "yes", "no"),
    "0 and 1": IS_POSITIVE.astype(int),
    "floats": IS_POSITIVE * 2.5,
    "booleans": IS_POSITIVE,
    "nullable": pd.array(IS_POSITIVE, dtype="boolean"),
    "dates": pd.to_datetime(np.where(IS_POSITIVE, "2021", "2020")),
    "categorical": pd.Categorical(np.where(IS_POSITIVE, "a", "z"), ["z", "a"], ordered=True),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_classifier_preserves_label_type(labels):
    fit = fk.classif_knn("kind ~ x", make_frame(kind=labels), k=K)
    negative_label = labels[IS_POSITIVE.argmin()]
    positive_label = labels[IS_POSITIVE.argmax()]
    probabilities = NEW_WEIGHTS @ IS_POSITIVE
    assert list(fit.classes) == [negative_label, positive_label]
    assert list(fit.predict(NEW_X)) == [
        positive_label if probability > 0.5 else negative_label for probability in probabilities
    ]
    assert_allclose(
        fit.predict(NEW_X, type="prob"),
        np.column_stack([1 - probabilities, probabilities]),
        atol=1e-12,
    )


@pytest.mark.parametrize(
    ("response", "indicator"),
    [
        ("g == 'u'", G == "u"),
        ("g != 'u'", G != "u"),
        ("count >= 2", COUNT >= 2),
        ("count<=1 & y>0", (COUNT <= 1) & IS_POSITIVE),
        ("y > median(y)", np.median(Y) < Y),
        ("ifelse(y > mean(y), 'up', 'down')", Y.mean() < Y),
        ("cut(y, quantile(y, c(0, 0.3, 1)), include.lowest=TRUE)", np.quantile(Y, 0.3) < Y),
    ],
)
def test_response_expression_defines_classes(response, indicator):
    fit = fk.classif_knn(f"{response} ~ x", make_frame(), k=K)
    assert_allclose(fit.loo_values.iloc[:, 1], LOO_WEIGHTS @ indicator, atol=1e-12)


def test_cut_class_labels_match_r():
    fit = fk.classif_knn("cut(y, c(-Inf, 0, 0.5, Inf)) ~ x", make_frame())
    assert list(fit.classes) == ["(-Inf,0]", "(0,0.5]", "(0.5,Inf]"]


@pytest.mark.parametrize("response", ["y > 0", "log(y + 9) > 2.2"])
def test_row_with_missing_response_is_dropped(response):
    value = np.nan if response == "y > 0" else -10
    with pytest.warns(fk.FdaknnWarning, match=r"1 row with missing values .* \(4\)"):
        fit = fk.classif_knn(f"{response} ~ x", make_frame(y=copy_with_value(Y, 4, value)))
    assert 4 not in fit.group_est.index


def test_confusion_matrix_keeps_unused_levels():
    labels = pd.Categorical(G, list("wzvu"))
    fit = fk.classif_knn("kind ~ x", make_frame(kind=labels), k=K)
    indicators = pd.get_dummies(labels).to_numpy(dtype=float)
    probabilities = LOO_WEIGHTS @ indicators
    confusion = indicators.T @ np.eye(4)[probabilities.argmax(axis=1)]
    assert_array_equal(fit.confusion, confusion)
    assert list(fit.confusion.index) == list(fit.confusion.columns) == list("wzvu")
    assert fit.predict(NEW_X).dtype == fit.group_est.dtype == labels.dtype
    assert fit.max_prob == pytest.approx(np.trace(confusion) / len(G))
    assert fit.brier == pytest.approx(((probabilities - indicators) ** 2).sum(axis=1).mean())
    assert np.isnan(fit.prob_classification["z"])
    assert fit.tidy().set_index("class").precision["u"] == confusion[3, 3] / confusion[:, 3].sum()


@pytest.mark.parametrize(
    ("class_weight", "factors"),
    [({"v": 3}, [1, 3, 1]), ("balanced", 1 / np.unique(G, return_counts=True)[1])],
)
def test_class_weight_rescales_probabilities(class_weight, factors):
    weighted = NEW_WEIGHTS @ pd.get_dummies(G).to_numpy(dtype=float) * factors
    fit = fk.classif_knn("g ~ x", make_frame(), k=K, class_weight=class_weight)
    expected = weighted / weighted.sum(axis=1, keepdims=True)
    assert_allclose(fit.predict(NEW_X, type="prob"), expected, atol=1e-12)


def test_missing_curve_predicts_missing_class():
    fit = fk.classif_knn("g ~ x", make_frame())
    with pytest.warns(fk.FdaknnWarning, match="NaN"):
        predicted = fit.predict(copy_with_value(NEW_X, 1, np.nan))
    assert predicted.isna().tolist() == [False, True, False, False, False, False]


def test_near_duplicate_class_labels_warn():
    data = {"g": ["ill", "well", "Well ", "ill"], "x": np.eye(4)}
    with pytest.warns(fk.FdaknnWarning, match="'Well ', 'well'"):
        fk.classif_knn("g ~ x", data)
