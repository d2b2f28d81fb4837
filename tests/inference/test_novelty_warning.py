"""The warnings about new curves, and whole batches, that are far from the training curves."""

import numpy as np
import pytest
from numeric_helpers import make_random_walks
from tecator_sample import SPECTRA, TECATOR_TRAIN

import fdaknn as fk


def test_training_outlier_does_not_suppress_novelty_warning():
    spectra = SPECTRA[:160].copy()
    spectra[0] *= 1000
    fit = fk.fregre_knn("y ~ x", {"y": TECATOR_TRAIN.fat.to_numpy(), "x": spectra})
    with pytest.warns(fk.FdaknnWarning, match="55 new curves .* far from all"):
        fit.predict(SPECTRA[160:] * 10)


# A slight ripple, as from another instrument, that leaves each curve close to training curves.
RIPPLE = 0.01 * np.sin(np.arange(100) / 3)


@pytest.mark.parametrize(
    ("fit_function", "formula"),
    [
        (fk.fregre_knn, "fat ~ absorp"),
        (fk.fregre_knn, "fat ~ pls(absorp, 5) + water"),
        (fk.fregre_glm, "fat ~ absorp"),
        (fk.classif_gkam, "fat > 20 ~ absorp"),
    ],
)
def test_batch_from_another_instrument_warns(fit_function, formula):
    fit, water = fit_function(formula, TECATOR_TRAIN), np.full(20, 60.0)
    fit.predict({"absorp": SPECTRA[:20], "water": water})
    with pytest.warns(fk.FdaknnWarning, match="As a batch, the 20 new curves"):
        estimates = fit.predict({"absorp": SPECTRA[:20] + 2 * RIPPLE, "water": water})
    first = fit.predict({"absorp": SPECTRA[:1] + 2 * RIPPLE, "water": water[:1]})
    assert first.iloc[0] == pytest.approx(estimates.iloc[0])


@pytest.mark.filterwarnings("ignore:.*far from all training curves")
def test_exchangeable_batches_do_not_warn():
    rng = np.random.default_rng(0)
    for train_count in (15, 50, 150):
        rows = rng.permutation(215)
        data = {"x": SPECTRA[rows[:train_count]], "y": rng.normal(size=train_count)}
        fit = fk.fregre_knn("y ~ x", data, k=3)
        for size in (4, 6, 10, 60) * 5:
            fit.predict(SPECTRA[rng.choice(rows[train_count:], size, replace=False)])


def test_scans_of_one_unusual_specimen_are_not_a_novel_batch():
    scans = SPECTRA[0] + 2 * RIPPLE + np.random.default_rng(1).normal(0, 1e-4, (10, 100))
    fk.fregre_knn("fat ~ absorp", TECATOR_TRAIN).predict(scans)


@pytest.mark.filterwarnings("ignore:.*far from all training curves")
def test_negligible_shift_of_a_large_batch_does_not_warn():
    curves = make_random_walks(np.random.default_rng(2), 20_000, 20)
    fit = fk.fregre_knn("y ~ x", {"x": curves[:200], "y": curves[:200, 5]}, k=3)
    fit.predict(curves[200:] + 0.2)
