"""Calibration of the class probabilities of local linear, kriging and ensemble fits."""

import pickle

import numpy as np
import pytest
from numeric_helpers import assert_close, ignore_far_curve_warnings

import fdaknn as fk

pytestmark = ignore_far_curve_warnings


@pytest.mark.parametrize(("term", "degree"), [("x", 1), ("x", "kriging"), ("auto(x)", None)])
def test_probabilities_are_calibrated(term, degree):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1300, 4))
    risk = 1 / (1 + np.exp(2 - 2.5 * x[:, 0]))
    data = {"x": x[:300], "died": (rng.random(1300) < risk)[:300]}
    fit = fk.classif_knn(f"died ~ {term}", data, degree=degree)
    probabilities = fit.predict(x[300:], type="prob")[True].to_numpy()
    assert 0 < probabilities.min() < probabilities.max() < 1
    for lower, upper in [(0, 0.05), (0.05, 0.3), (0.3, 0.7), (0.7, 1)]:
        in_bin = (lower <= probabilities) & (probabilities < upper)
        assert abs(np.mean(probabilities[in_bin] - risk[300:][in_bin])) < 0.02 + 0.2 * (
            upper - lower
        )
    assert_close(pickle.loads(pickle.dumps(fit)).predict(x[300:], type="prob")[True], probabilities)
