"""The distinct Tecator spectra, with a synthetic signal that is an exact function of them."""

import numpy as np

import fdaknn as fk

_TECATOR = fk.datasets.load_tecator().drop_duplicates(["fat", "water", "protein"])
SPECTRA, FAT = _TECATOR.absorp.array.data_matrix[..., 0], _TECATOR.fat.to_numpy()
# A standardized second difference, which nearest neighbours under the L2 distance predict poorly.
SIGNAL = SPECTRA[:, 40] - (SPECTRA[:, 30] + SPECTRA[:, 50]) / 2
SIGNAL = (SIGNAL - SIGNAL.mean()) / SIGNAL.std()


def compute_interval_coverage(band, y):
    """Return the proportion of `y` that lies between `band.lwr` and `band.upr`."""
    return np.mean((band.lwr <= y) & (y <= band.upr))
