"""A response with many classes is stored sparsely, with the same results as dense indicators."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fdaknn as fk
from fdaknn._fitting import responses


def make_class_data(row_count, class_count, rounded=False):
    rng = np.random.default_rng(1)
    labels = (
        rng.integers(class_count, size=row_count)
        if rounded
        else rng.permutation(row_count) % class_count
    )
    x = rng.standard_normal((class_count, 4))[labels] + 0.2 * rng.standard_normal((row_count, 4))
    return {"x": x.round() if rounded else x, "label": labels}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "uniform", "loss": "misclassification"},
        {"kernel": "uniform", "groups": np.arange(300) // 3, "loss": "misclassification"},
        {"class_weight": "balanced", "weights": 1 + np.arange(300) % 3, "loss": "log"},
        {"mutual": True, "cv": 3},
        {"rank_weights": "bagged", "cv": "gcv"},
        {"local": 20},
    ],
    ids=lambda options: " ".join(options),
)
def test_sparse_classes_match_dense_indicators(options, monkeypatch):
    data, new_data = make_class_data(300, 60, rounded=True), make_class_data(40, 60, rounded=True)
    dense_fit = fk.classif_knn("label ~ x", data, k=[1, 4, 9], **options)
    monkeypatch.setattr(responses, "SMALL_SAMPLE", 0)
    sparse_fit = fk.classif_knn("label ~ x", data, k=[1, 4, 9], **options)
    assert type(sparse_fit.learner.problem.response) is not type(dense_fit.learner.problem.response)
    for attribute in ("cv", "prob_group", "fitted_values", "confusion"):
        pd.testing.assert_frame_equal(
            getattr(sparse_fit, attribute), getattr(dense_fit, attribute), atol=1e-10
        )
    assert sparse_fit.predict(new_data).equals(dense_fit.predict(new_data))
    np.testing.assert_allclose(
        *(fit.predict(new_data, type="prob") for fit in (sparse_fit, dense_fit)), atol=1e-10
    )
    assert sparse_fit.brier == pytest.approx(dense_fit.brier)
    class_aucs = [
        roc_auc_score(data["label"] == label, probabilities, sample_weight=options.get("weights"))
        for label, probabilities in sparse_fit.prob_group.items()
    ]
    assert sparse_fit.auc == pytest.approx(np.mean(class_aucs))


def test_many_classes_allocate_no_dense_indicator_matrix():
    data = make_class_data(6000, 2000)
    fk.classif_knn("label ~ x", make_class_data(1200, 60)).summary()  # Warm up before tracing.
    tracemalloc.start()
    fit = pickle.loads(pickle.dumps(fk.classif_knn("label ~ x", data, n_jobs=1)))
    accuracy = np.mean(fit.predict(data) == data["label"])
    _reports = fit.summary(), fit.tidy(), str(fit)  # These count towards the peak.
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy > fit.max_prob > 0.2
    assert peak_bytes < 6000 * 2000 * 8 / 2
