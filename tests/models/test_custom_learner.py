"""A learner and a semi-metric defined outside the package support the methods of a fit."""

import pickle
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fdaknn as fk
from fdaknn._fitting.problems import fit_formula
from fdaknn._models.base.learner import Estimates, Learner
from fdaknn._models.base.spec import ModelSpec
from fdaknn._semimetrics.fitted_metric import build_linear_metric
from fdaknn._semimetrics.terms import DEFINITIONS, TermDefinition


def build_endpoint_metric(sample):
    """Return the Euclidean metric on the first and last values of the curves."""
    return build_linear_metric(sample.curves, np.eye(sample.n_points)[[0, -1]])


class MedianLearner(Learner):
    """The median response of the five nearest curves, which is not linear in the response."""

    def _predict_medians(self, inputs, skipped_count):
        metric = self.neighbor_index.metric
        distances = metric.distance_factory(self.neighbor_index.embedding.coords)(
            metric.embed_curves(*inputs).coords
        )
        neighbor_indices = np.argsort(distances, axis=1)[:, skipped_count : skipped_count + 5]
        values = np.median(self.problem.y[neighbor_indices], axis=1)
        return Estimates(values, self.problem.response.predict_classes(values))

    def predict(self, predictors):
        return self._predict_medians(predictors.inputs, 0)

    @cached_property
    def held_out(self):
        return self._predict_medians(self.problem.inputs, 1)


@dataclass(frozen=True, kw_only=True)
class MedianSpec(ModelSpec):
    function = "fregre_median"

    def fit(self, problem):
        return MedianLearner(problem)


RNG = np.random.default_rng(0)
X = RNG.normal(size=(700, 12))
Y = X[:, 0] - X[:, -1] + RNG.normal(size=700) / 4
TRAIN, TEST = {"y": Y[:300], "x": X[:300]}, {"x": X[300:]}


@pytest.fixture
def fit(monkeypatch):
    monkeypatch.setitem(
        DEFINITIONS, "ends", TermDefinition(build_endpoint_metric, "first and last values")
    )
    return fk.RegressionFit(*fit_formula("y ~ ends(x)", TRAIN, MedianSpec(), {}))


def test_custom_learner_has_summary_tables_and_plot(fit):
    summary = str(fit.summary())
    assert "fregre_median('y ~ ends(x)')" in summary and "first and last values" in summary
    assert fit.r2_loo > 0.9 and fit.glance().cv_error[0] == pytest.approx(fit.cv_error)
    assert_allclose(fit.augment()[".loo"], fit.loo_values)
    assert len(fit.plot().axes) >= 3


@pytest.mark.filterwarnings("ignore:.*far from all")
def test_custom_learner_prediction_intervals_have_nominal_coverage(fit):
    intervals = fit.predict(TEST, interval="prediction", level=0.9)
    assert 0.85 < np.mean((intervals.lwr <= Y[300:]) & (Y[300:] <= intervals.upr)) < 0.95
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(TEST), intervals.fit)


def test_compare_accepts_custom_learner(fit):
    errors = fk.compare({"median": fit, "ends": "y ~ ends(x)", "L2": "y ~ x"}, TRAIN).table.error
    assert errors["median"] < errors["L2"] / 3 and errors["ends"] < errors["L2"] / 3


def test_hat_matrix_rejects_nonlinear_learner(fit):
    with pytest.raises(fk.InputError, match="not linear in the response"):
        fit.hat_matrix()
