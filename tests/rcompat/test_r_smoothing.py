"""The R-compatible smoothing functions `optim_np` and `optim_basis`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from r_brute_force import compute_kernel_weights
from r_reference_data import get_curve_values, load_split

from fdaknn import usc

waves = load_split("waves")


def test_optim_np_corrects_for_correlated_noise():
    t = np.linspace(0, 1, 100)
    noise = usc.rproc2fdata(20, t, 0, "vexponential", {"theta": 0.015, "scale": 0.2}, rng=0)
    noisy = usc.fdata(np.sin(6 * t) + get_curve_values(noise), t)
    uncorrected, corrected = usc.optim_np(noisy, correl=False), usc.optim_np(noisy)
    errors = [
        np.mean((get_curve_values(result.fdata_est) - np.sin(6 * t)) ** 2)
        for result in (uncorrected, corrected)
    ]
    assert errors[1] < 0.9 * errors[0]
    assert corrected.h_opt == pytest.approx(1.3575 * corrected.h[corrected.gcv.argmin()])
    assert_allclose(
        corrected.s_opt, compute_kernel_weights(abs(t - t[:, None]), corrected.h_opt, "AKer.norm")
    )


def test_optim_basis_default_sizes_and_loo_error():
    assert usc.optim_basis(waves.x).numbasis.min() == 4
    design = usc.create_fourier_basis((0, 1), 5)(waves.grid)[..., 0].T
    squared_errors = [
        (row[j] - design[j] @ np.linalg.lstsq(np.delete(design, j, 0), np.delete(row, j))[0]) ** 2
        for row in waves.test[:2]
        for j in range(41)
    ]
    expected = np.trapezoid(np.reshape(squared_errors, (2, 41)), waves.grid).mean()
    assert_allclose(
        usc.optim_basis(waves.new_x[:2], "CV.S", numbasis=5, type_basis="fourier").gcv, expected
    )
