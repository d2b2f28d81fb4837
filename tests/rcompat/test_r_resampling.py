"""The R-compatible process simulation, bootstrap and functional ANOVA."""

import numpy as np
import pytest
from r_reference_data import get_curve_values

from fdaknn import usc


@pytest.mark.parametrize(
    ("sigma", "variance"),
    [
        (4, 4),
        ("brownian", 2),
        ("fbrownian", 2),
        ("vexponential", 1),
        ("OU", (1 - np.exp(-1.6)) / 0.8),
    ],
)
def test_simulated_processes_have_expected_variance(sigma, variance):
    final_values = get_curve_values(usc.rproc2fdata(4000, [0, 1, 2], 7, sigma, rng=0))[:, -1]
    assert (final_values.mean(), final_values.var()) == pytest.approx((7, variance), rel=0.06)


def test_bootstrap_band_of_mean_matches_normal_approximation():
    levels = np.random.default_rng(0).standard_normal(100)
    constant_curves = np.column_stack([levels, levels])
    for smo in (0, 1):
        band = usc.fdata_bootstrap(constant_curves, nb=500, smo=smo).dband
        assert band == pytest.approx(0.196 * levels.std() * np.sqrt(1 + smo), rel=0.12)


def test_fanova_has_nominal_size_and_detects_mean_difference():
    group = np.repeat([0, 1, 2], [10, 20, 30])
    samples = [usc.rproc2fdata(60, range(8), 0, "vexponential", rng=seed) for seed in range(20)]
    assert sum(usc.fanova_onefactor(x, group, 39).pvalue <= 0.05 for x in samples) <= 3
    assert (
        usc.fanova_onefactor(get_curve_values(samples[0]) + group[:, None], group, 39).pvalue
        <= 0.05
    )
