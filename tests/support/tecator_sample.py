"""The Tecator data as a frame, a training subset and a matrix of spectra."""

import numpy as np

import fdaknn as fk

TECATOR = fk.datasets.load_tecator()
TECATOR_TRAIN = TECATOR.iloc[:160]
SPECTRA = TECATOR.absorp.array.data_matrix[..., 0]
WAVELENGTHS = np.linspace(850, 1050, 100)
