"""Intervals of curves with gaps, under transformations that act on the completed curves."""

import numpy as np
import pytest

import fdaknn as fk

pytestmark = pytest.mark.filterwarnings("ignore:.*(far from all|completed from the training)")

TECATOR = fk.datasets.load_tecator().sample(frac=1, random_state=2)
TRAIN, TEST = TECATOR[:150], TECATOR[150:]


def mask_spectra(data, start, stop):
    """Return `data` with the grid points from `start` to `stop` missing in every spectrum."""
    values = data.absorp.array.data_matrix[..., 0].copy()
    values[:, start:stop] = np.nan
    masked = data.copy()
    masked["absorp"] = fk.fdata(values, data.absorp.array.grid_points[0])
    return masked


@pytest.mark.parametrize(
    ("term", "gaps"),
    [
        ("deriv(snv(absorp), 1)", [(20, 100), (45, 55)]),
        ("savgol(msc(detrend(absorp)), 7, 2, 1)", [(0, 70)]),
    ],
)
def test_prediction_intervals_follow_completion_error(term, gaps):
    fit = fk.fregre_knn(f"fat ~ {term}", TRAIN, degree="kriging")
    for start, stop in gaps:
        band = fit.predict(mask_spectra(TEST, start, stop), "prediction")
        assert TEST.fat.between(band.lwr, band.upr).mean() > 0.88
        assert (band.upr - band.lwr).median() / 2 < 2 * (band.fit - TEST.fat).abs().quantile(0.95)


def test_confidence_intervals_and_quantiles_allow_for_gaps():
    fit = fk.fregre_glm("fat ~ pca(snv(absorp), 8)", TRAIN)
    masked = mask_spectra(TEST, 20, 100)
    band, quantiles = fit.predict(masked, "confidence"), fit.quantile(masked, [0.05, 0.95])
    assert fit.predict(TEST).between(band.lwr, band.upr).mean() > 0.88
    assert TEST.fat.between(quantiles[0.05], quantiles[0.95]).mean() > 0.8


def test_incomplete_curve_intervals_are_invariant_to_batch_and_row_order():
    train, new = TRAIN[:60].copy(), TEST[:6].copy()
    train.iloc[:5], new.iloc[:2] = mask_spectra(train[:5], 0, 30), mask_spectra(new[:2], 50, 100)
    new.iloc[3:] = mask_spectra(new[3:], 10, 40)
    fit, reversed_fit = (fk.fregre_knn("fat ~ snv(absorp)", rows) for rows in (train, train[::-1]))
    expected = fit.predict(new, "prediction")
    for row in (1, 2, 4):
        actual = reversed_fit.predict(new[row : row + 1], "prediction")
        np.testing.assert_allclose(actual, expected[row : row + 1], rtol=1e-6)
    np.testing.assert_allclose(fit.predict(None, "prediction"), fit.predict(train, "prediction"))


def test_intervals_widen_under_transformation_without_complete_curves():
    rng = np.random.default_rng(0)
    scores, grid = rng.normal(size=(100, 3)), np.linspace(0, 1, 20)
    values = scores @ np.cos(np.pi * np.outer([2, 3, 4], grid))
    values[np.arange(100), rng.integers(0, 20, 100)] = np.nan
    y = scores[:, 0] + 0.1 * rng.normal(size=100)
    fit = fk.fregre_glm("y ~ pca(detrend(x, 1), 3)", {"y": y, "x": values})
    sparse = np.where(np.arange(20) == 5, np.nan_to_num(values), np.nan)
    dense_band, sparse_band = (fit.predict({"x": x}, "confidence") for x in (values, sparse))
    assert (sparse_band.upr - sparse_band.lwr).min() > 3 * (
        dense_band.upr - dense_band.lwr
    ).median()
