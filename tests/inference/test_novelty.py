"""Novelty scores, and the widening of intervals for curves outside the training distribution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tecator_signal import FAT, SPECTRA, compute_interval_coverage

import fdaknn as fk

pytestmark = pytest.mark.filterwarnings("ignore:.*far from all")


@pytest.mark.parametrize(("term", "degree"), [("x", 0), ("deriv(x, 2)", 1), ("pls(x, 5)", 1)])
def test_interval_width_and_novelty_increase_with_curve_shift(term, degree):
    fit = fk.fregre_knn(f"y ~ {term}", {"x": SPECTRA[::2], "y": FAT[::2]}, degree=degree)
    shifted = [np.pad(SPECTRA[1::2], [(0, 0), (shift, 0)], "edge")[:, :100] for shift in (0, 2, 5)]
    bands = [fit.predict(new, "prediction") for new in shifted]
    widths = [(band.upr - band.lwr).median() for band in bands]
    assert widths == sorted(widths) and compute_interval_coverage(bands[2], FAT[1::2]) > 0.9
    assert (fit.novelty(shifted[0]) < 0.05).mean() < 0.12
    assert (fit.augment(shifted[2])[".novelty"] < 0.05).mean() > 0.9


def test_novelty_is_uniform_under_training_distribution():
    data = fk.datasets.simulate_regression(1500, curves="brownian", n_points=20)
    fit = fk.fregre_knn("y ~ x", data[:500])
    for p_values in (fit.novelty(data[500:]), fit.novelty()):
        assert_allclose(np.quantile(p_values, [0.05, 0.5, 0.9]), [0.05, 0.5, 0.9], atol=0.05)
