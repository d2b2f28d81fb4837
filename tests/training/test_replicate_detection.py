"""Detection of undeclared replicates, which cross-validation must hold out together."""

import pickle

import numpy as np
import pytest
from sklearn.model_selection import KFold
from tecator_signal import FAT, SIGNAL, SPECTRA, compute_interval_coverage

import fdaknn as fk

pytestmark = pytest.mark.filterwarnings("ignore:.*far from all")


@pytest.mark.parametrize("noise", [0, 1e-4])
@pytest.mark.parametrize("cv", ["loo", 5, KFold(4, shuffle=True, random_state=0)], ids=str)
def test_undeclared_replicates_are_held_out_together(noise, cv):
    rows = np.arange(180) // 3
    data = {
        "x": SPECTRA[rows] + np.random.default_rng(0).normal(0, noise, (180, 100)),
        "y": FAT[rows],
    }
    fit = fk.fregre_knn("y ~ deriv(x)", data, cv=cv)
    assert 0.6 < fit.cv_error / fit.update(groups=rows, cv="loo").cv_error < 2
    assert compute_interval_coverage(fit.predict(SPECTRA[60:], "prediction", 0.9), FAT[60:]) > 0.8
    assert "180 rows look like replicates" in str(pickle.loads(pickle.dumps(fit)).summary())
    assert fit.update(groups=False, cv="loo").cv_error < 1e-20


def simulate_lattice(rng):
    """Return points on an integer lattice, with a noise-free response."""
    points = rng.integers(0, 6, (150, 2)).astype(float)
    return points, np.exp(points[:, 0] / 3) + np.sin(points[:, 1])


@pytest.mark.parametrize(
    "make_data",
    [
        lambda rng: (SPECTRA, np.round(FAT)),
        lambda rng: (SPECTRA, np.round(FAT / 5)),
        lambda rng: (SPECTRA, rng.poisson(np.exp(SIGNAL)) * 1.0),
        lambda rng: (SPECTRA, np.maximum(FAT - 15, 0)),
        lambda rng: (line := rng.uniform(0, 1, (200, 1)) * [1, 2], np.round(line[:, 0], 2)),
        simulate_lattice,
    ],
)
def test_discrete_responses_and_lattices_are_not_replicates(make_data):
    x, y = make_data(np.random.default_rng(0))
    assert "replicates" not in str(
        fk.fregre_knn("y ~ deriv(x)" if x is SPECTRA else "y ~ x", {"x": x, "y": y}).summary()
    )
