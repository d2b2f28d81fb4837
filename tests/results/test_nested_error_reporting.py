"""The nested cross-validation error that a fit reports, and the splitter that it uses."""

import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit
from tecator_signal import SPECTRA

import fdaknn as fk

pytestmark = pytest.mark.filterwarnings("ignore:.*far from all")


def test_cv_splitter_determines_nested_error_and_calibration():
    rng = np.random.default_rng(0)
    time = np.linspace(0, 1, 120)
    data = {"x": np.outer(time, np.ones(5)) + rng.normal(0, 1e-3, (120, 5))}
    data["y"] = rng.normal(size=120).cumsum()
    splitter = TimeSeriesSplit(4)
    fit, errors = fk.fregre_knn("y ~ x", data, k=3, cv=splitter), []
    for train, test in splitter.split(time):
        fold_fit = fk.fregre_knn(
            "y ~ x", {name: values[train] for name, values in data.items()}, k=3
        )
        errors += list(fold_fit.predict(data["x"][test]) - data["y"][test])
    assert fit.nested_error == pytest.approx(np.mean(np.square(errors)))
    assert fit.rmse == pytest.approx(fit.nested_error**0.5)
    splitter_band, loo_band = (
        model.predict(interval="prediction") for model in (fit, fit.update(cv="loo"))
    )
    loo_width = (loo_band.upr - loo_band.lwr).median()
    assert (splitter_band.upr - splitter_band.lwr).median() > 2 * loo_width


def test_multi_term_search_reports_nested_accuracy():
    random_label_data = {"x": SPECTRA[:40], "y": np.random.default_rng(0).permutation(40) % 2}
    fit = fk.classif_knn("y ~ x + deriv(x)", random_label_data)
    reported, _ = fit.summary().facts["Correctly classified"].split(" (nested")
    assert float(reported) == pytest.approx(1 - fit.nested_error_rate, abs=1e-3)
