"""Coverage and width of intervals, including a seeded subset of benchmarks/intervals.py."""

import intervals as study
import numpy as np
import pandas as pd
import pytest
from tecator_signal import FAT, SPECTRA

import fdaknn as fk

pytestmark = pytest.mark.filterwarnings("ignore:.*far from all")


def average_repeats(run_repeat, design, repeat_count, **options):
    """Return the mean of each statistic of `run_repeat` over `repeat_count` seeds."""
    return pd.DataFrame(
        [run_repeat(design, 200, seed, **options) for seed in range(repeat_count)]
    ).mean()


@pytest.mark.parametrize(
    "name", ["2-D, heavy tails", "3-D, uneven noise", "5-D single index", "Brownian"]
)
@pytest.mark.slow
def test_scalar_intervals_have_nominal_coverage(name):
    statistics = average_repeats(study.run_scalar_repeat, study.SCALAR_DESIGNS[name], 20)
    assert 92 <= statistics["confidence"] <= 99
    assert statistics["normal"] >= 92
    assert statistics["width"] <= 1.5 * statistics["pilot width"]
    assert 93 <= statistics["prediction"] <= 97
    assert statistics["noisiest third"] >= 90


def test_curve_bands_have_simultaneous_coverage():
    statistics = average_repeats(
        study.run_curve_repeat, study.CURVE_DESIGNS["3-D, uneven noise"], 10
    )
    assert statistics["whole true curve"] >= 91
    assert 93 <= statistics["whole new curve"] <= 98


def test_class_probability_intervals_and_sets_have_nominal_coverage():
    statistics = average_repeats(study.run_class_repeat, {"n_classes": 3}, 10)
    assert statistics["probabilities"] >= 92
    assert 93 <= statistics["sets"] <= 97.5


@pytest.mark.parametrize("design", [{"slope": 0, "k": 10}, {"slope": 1, "k": None}])
def test_concentration_bounds_have_nominal_coverage(design):
    assert (average_repeats(study.run_concentration_repeat, design, 20) >= 95).all()


@pytest.mark.parametrize(
    ("formula", "degree"),
    [("deriv(absorp, 2)", 0), ("deriv(absorp, 2)", 1), ("auto(absorp)", "cv")],
)
@pytest.mark.slow
def test_prediction_intervals_cover_50_of_55_tecator_test_rows(formula, degree):
    tecator = fk.datasets.load_tecator()
    band = fk.fregre_knn(f"fat ~ {formula}", tecator[:160], degree=degree).predict(
        tecator[160:], "prediction"
    )
    assert tecator.fat[160:].between(band.lwr, band.upr).sum() >= 50


def test_prediction_interval_width_correlates_with_noise():
    data = fk.datasets.simulate_regression(1100, dimension=2, uneven=True, noise=1)
    band = fk.fregre_knn("y ~ x", data[:800]).predict(data[800:], "prediction")
    assert np.corrcoef(band.upr - band.lwr, data.sd[800:])[0, 1] > 0.85


@pytest.mark.parametrize("method", ["bootstrap", "normal"])
def test_confidence_interval_is_no_wider_than_prediction_interval(method):
    fit = fk.fregre_knn("y ~ x", {"x": SPECTRA[:40], "y": FAT[:40]}, degree=1)
    confidence, prediction = (
        fit.predict(SPECTRA[40:], "confidence", method=method),
        fit.predict(SPECTRA[40:], "prediction"),
    )
    assert (
        confidence.upr - confidence.lwr <= (prediction.upr - prediction.lwr) * (1 + 1e-12)
    ).all()


def test_class_conditional_prediction_sets_cover_rare_class():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2400, 4))
    is_rare = x[:, 0] + 2 * rng.normal(size=2400) > 2.75
    fit = fk.classif_knn("y ~ x", {"x": x[:400], "y": is_rare[:400]})
    conditional_covered, marginal_covered = (
        np.array([y in label_set for y, label_set in zip(is_rare[400:], sets, strict=True)])
        for sets in (
            fit.predict(x[400:], "prediction", 0.9, by_class=is_conditional)["set"]
            for is_conditional in (True, False)
        )
    )
    assert (
        min(conditional_covered[is_rare[400:]].mean(), conditional_covered[~is_rare[400:]].mean())
        > 0.84
    )
    assert marginal_covered.mean() > 0.87 and marginal_covered[is_rare[400:]].mean() < 0.5
