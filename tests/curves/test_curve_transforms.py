"""Curve transforms match their definitions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose
from small_dataset import (
    GRID,
    NEW_X,
    K,
    X,
    Y,
    compute_knn_weights,
    compute_l2_distances,
    copy_with_value,
    make_frame,
)

import fdaknn as fk
from fdaknn import msc  # noqa: F401  (formulas must still fit the msc reference)

UNEVEN_GRID = 900 + 100 * GRID**2
CHANNELS = np.dstack([X, 50 * X[::-1] ** 2])


def compute_msc(values, reference):
    """Return the multiplicative scatter correction of each row against `reference`."""
    lines = [np.polyfit(reference, row, 1) for row in values]
    return np.array(
        [(row - intercept) / slope for row, (slope, intercept) in zip(values, lines, strict=True)]
    )


def compute_savgol(row, grid, window, order, deriv):
    """Return the Savitzky-Golay filter of `row`, with one polynomial fit per grid point."""
    starts = np.clip(np.arange(len(grid)) - window // 2, 0, len(grid) - window)
    fits = (
        Polynomial.fit(grid[start : start + window], row[start : start + window], order)
        for start in starts
    )
    return [fit.deriv(deriv)(point) for fit, point in zip(fits, grid, strict=True)]


@pytest.mark.parametrize("grid", [GRID, UNEVEN_GRID])
def test_transforms_match_definitions_per_channel(grid):
    curves, second_channel = fk.fdata(CHANNELS[:4], grid), CHANNELS[:4, :, 1]
    assert_allclose(
        fk.msc(curves).data_matrix[..., 1], compute_msc(second_channel, second_channel.mean(0))
    )
    for order in (0, 1, 2):
        expected = [row - Polynomial.fit(grid, row, order)(grid) for row in second_channel]
        assert_allclose(fk.detrend(curves, order).data_matrix[..., 1], expected, atol=1e-9)
    for arguments in ((5, 2, 0), (11, 2, 1), (29, 3, 2), (21, 6, 3)):
        expected = [compute_savgol(row, grid, *arguments) for row in second_channel]
        actual = fk.savgol(curves, *arguments).data_matrix[..., 1]
        assert_allclose(actual, expected, atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("grid", [GRID, UNEVEN_GRID])
def test_nested_deriv_returns_derivative_curves(grid):
    t, factors = grid - grid[0], np.arange(1.0, 5)[:, None]
    data = {"x": fk.fdata(factors * t**3, grid), "slopes": fk.fdata(3 * factors * t**2, grid)}
    assert_allclose(fk.distances("lp(deriv(x, 1))", data), fk.distances("slopes", data))


def test_msc_reference_uses_complete_training_rows_only():
    data = {
        "y": copy_with_value(Y, 0, np.nan),
        "x": fk.fdata(X, GRID),
        "t": fk.fdata(0 * X + GRID, GRID),
    }
    with pytest.warns(fk.FdaknnWarning, match="dropped"):
        fit = fk.fregre_knn("y ~ msc(x + 5 * t)", data, k=K)
    training, new = X[1:] + 5 * GRID, NEW_X + 5 * GRID
    corrected = [compute_msc(values, training.mean(axis=0)) for values in (new, training)]
    expected = compute_knn_weights(compute_l2_distances(*corrected)) @ Y[1:]
    for model in (fit, pickle.loads(pickle.dumps(fit))):
        for rows in (slice(None), slice(2, 3)):
            newdata = {"x": NEW_X[rows], "t": 0 * NEW_X[rows] + GRID}
            assert_allclose(model.predict(newdata), expected[rows])


def test_msc_reference_accepts_curves_or_values():
    expected = compute_msc(NEW_X, X.mean(axis=0))
    for reference in (X, X.mean(axis=0), fk.fdata(X, GRID), pd.DataFrame(X, columns=GRID)):
        assert_allclose(fk.msc(fk.fdata(NEW_X, GRID), reference).data_matrix[..., 0], expected)


def test_nested_transforms_match_preprocessing():
    def preprocess_curves(values):
        return fk.savgol(fk.detrend(fk.snv(fk.fdata(values, GRID))), 11, deriv=1)

    fit = fk.fregre_knn("y ~ pls(savgol(detrend(snv(x)), 11, deriv=1), 3)", make_frame(), k=K)
    preprocessed_fit = fk.fregre_knn("y ~ pls(x, 3)", make_frame(x=preprocess_curves(X)), k=K)
    assert_allclose(fit.predict(NEW_X), preprocessed_fit.predict(preprocess_curves(NEW_X)))
    assert_allclose(
        fk.fregre_knn(fit.formula_opt, make_frame(), k=K).predict(NEW_X), fit.predict(NEW_X)
    )


@pytest.mark.parametrize(
    "term",
    ["msc(x)", "detrend(x)", "savgol(x, 9, 3, 2)", "lp(deriv(x, 2))", "scale(between(x, 2, 8))"],
)
def test_distances_are_invariant_to_scale_and_offset(term):
    expected = fk.distances(term, {"x": X})
    assert_allclose(fk.distances(term, {"x": X + 1e6}), expected, rtol=1e-6)
    rescaled = np.asarray(fk.distances(term, {"x": X * 1e-12}))
    assert_allclose(rescaled / rescaled.max(), expected / np.max(expected))


def test_missing_point_or_constant_curve_does_not_affect_others():
    values = copy_with_value(copy_with_value(X, (0, 3), np.nan), 1, 0.1)
    for transform, needs_variation in (
        (fk.snv, True),
        (fk.msc, True),
        (fk.detrend, False),
        (lambda x: fk.savgol(x, 5), False),
    ):
        expected = copy_with_value(np.isnan(values), 1, needs_variation)
        assert (np.isnan(transform(values).data_matrix[..., 0]) == expected).all()


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("savgol(x, 10)", "window must be odd"),
        ("savgol(x, 31)", "from 3 to 30"),
        ("savgol(x, c(5, 7))", "window must be an integer"),
        ("savgol(x, 5, deriv=3)", "deriv must be"),
        ("lp(savgol(a, 5))", "a curve in each row"),
        ("scale(x)", "same value in every row"),
        ("detrend(x, 11)", "order must be"),
        ("msc(x, 1:5)", "reference has 5 points"),
        ("msc(x, 0 * 1:30)", "flat"),
        ("lp(deriv(x, nknot=29))", "cannot support"),
    ],
)
def test_invalid_transform_argument_message(term, message):
    with pytest.raises(fk.FormulaError, match=message):
        fk.fregre_knn(f"y ~ {term}", make_frame())


def test_snv_removes_offset_and_scale_per_curve():
    x = np.random.default_rng(0).normal(size=(6, 9))
    standardized = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, ddof=1, keepdims=True)
    scattered = {"x": x * np.arange(1, 7)[:, None] + np.arange(6)[:, None]}
    assert_allclose(fk.distances("snv(x)", scattered), fk.distances("x", {"x": standardized}))
