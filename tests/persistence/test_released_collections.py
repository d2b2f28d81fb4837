"""Pickles that hold many objects of a release at once load whole, and give their stored answers."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fdaknn as fk

DATA_DIRECTORY = Path(__file__).parent / "data"


def load_fixture(name):
    return pickle.loads((DATA_DIRECTORY / f"{name}.pickle").read_bytes())


@pytest.fixture(params=["format-1", "format-2"])
def stored(request):
    return load_fixture(request.param)


@pytest.mark.filterwarnings("ignore:.*no training curve within")
def test_stored_fits_give_stored_predictions_and_tuning(stored):
    for name, (fit, expected) in stored["fits"].items():
        options = {"type": "prob"} if isinstance(fit, fk.ClassificationFit) else {}
        estimates = fit.predict(stored["new rows"], **options)
        actual = {
            "estimates": np.array(getattr(estimates, "data_matrix", estimates), dtype=float),
            "errors": fit.cv["error"].to_numpy(),
        }
        tuning = (fit.formula_opt, fit.k_opt, fit.h_opt, fit.degree_opt, fit.ridge_opt, fit.m_opt)
        assert tuning == expected["tuning"], name
        for key, values in actual.items():
            assert_allclose(values, expected[key], rtol=1e-7, atol=1e-9, err_msg=name)
        assert str(fit.nobs) in str(fit.summary())


def test_stored_forecaster_gives_stored_forecast(stored):
    forecaster, expected = stored["forecaster"]
    actual = {str(time): value for time, value in forecaster.forecast.items()}
    assert actual == pytest.approx(expected)


def test_stored_ported_results_give_stored_fields_after_a_round_trip():
    curves = np.random.default_rng(0).standard_normal((28, 9)).cumsum(axis=1)
    training_curves, new_curves = curves[:24], curves[24:]
    newdata = {
        "plm": {"x": new_curves, "z": new_curves[:, 0]},
        "matrix": np.array(fk.usc.metric_lp(new_curves, training_curves)),
    }
    for name, (result, expected_fields) in load_fixture("results-0.1.0").items():
        reloaded = pickle.loads(pickle.dumps(result))
        for field, expected in expected_fields.items():
            is_prediction = field == "predict"
            actual = (
                reloaded.predict(newdata.get(name, new_curves))
                if is_prediction
                else reloaded[field]
            )
            assert_allclose(actual, expected, rtol=1e-7, atol=1e-9, err_msg=f"{name}: {field}")
