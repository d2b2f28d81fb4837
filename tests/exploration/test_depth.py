"""`depth`, `median_curve` and `trimmed_mean` on formula terms."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from exploration_curves import GRID, WAVE, simulate_ou_curves

import fdaknn as fk

DEPTH_KINDS = ["modal", "fraiman_muniz", "band", "projection"]
X = simulate_ou_curves(60)
CASES = [
    (term, kind)
    for term in ("x", "deriv(x, 1) + pca(x, 3)", "fourier(x, 1)")
    for kind in DEPTH_KINDS
]
CASES += [("dtw(x)", "modal"), ("dtw(x)", "projection")]


def test_modal_depth_equals_mean_kernel_of_term_distances():
    distances = fk.distances("hshift(x)", {"x": X})
    expected = np.exp(-0.5 * (distances / np.quantile(distances, 0.15)) ** 2).mean(axis=1)
    assert fk.depth("hshift(x)", {"x": X}).to_numpy() == pytest.approx(expected)
    assert fk.depth("precomputed(d)", {"d": distances}).to_numpy() == pytest.approx(expected)


def test_band_depth_integrates_derivatives_on_uneven_grid():
    grid, (a, b) = GRID**2, X[:12, [0, -1]].T
    slopes = a[:, None] + 2 * np.outer(b, grid)
    in_band = [(slopes - u) * (slopes - v) <= 0 for u, v in combinations(slopes, 2)]
    curves = fk.fdata(X[:12, [20]] + np.outer(a, grid) + np.outer(b, grid**2), grid)
    depth = fk.depth("deriv(x, 1)", {"x": curves}, kind="band")
    assert depth.to_numpy() == pytest.approx(np.trapezoid(np.mean(in_band, axis=0), grid))


@pytest.mark.parametrize("kind", DEPTH_KINDS)
def test_median_of_parallel_curves_is_central_curve(kind):
    levels = np.array([-3, -1.2, -0.5, -0.1, 0, 0.1, 0.5, 1.2, 3])
    data = {"x": WAVE + levels[:, None]}
    assert fk.median_curve("x", data, kind=kind).data_matrix.ravel() == pytest.approx(WAVE)


@pytest.mark.parametrize(("term", "kind"), CASES)
def test_depth_is_invariant_to_row_order_offset_scale_and_batch(term, kind):
    depth, order = fk.depth(term, {"x": X}, kind=kind).to_numpy(), np.arange(60)[::-1]
    for transformed in (X[order] + 1e6, X[order] * 1e-12):
        assert fk.depth(term, {"x": transformed}, kind=kind)[order].to_numpy() == pytest.approx(
            depth
        )
    assert fk.depth(term, {"x": X}, {"x": X[7:8]}, kind=kind)[0] == pytest.approx(depth[7])


def test_trimmed_mean_excludes_outliers():
    contaminated = np.vstack([X[:45], X[45:] * 5 + 100])
    trimmed = fk.trimmed_mean("x", {"x": contaminated}).data_matrix.ravel()
    assert trimmed == pytest.approx(X[:45].mean(axis=0))
    means = fk.trimmed_mean("x + euclid(z)", {"x": X, "z": X[:, 0]}, 0)
    assert means["z"].loc[0, "z"] == pytest.approx(X[:, 0].mean())


def test_missing_rows_have_nan_depth_at_their_index():
    incomplete = X.copy()
    incomplete[2] = np.nan
    data = pd.DataFrame({"x": fk.fdata(incomplete, GRID)}, index=range(100, 160))
    with pytest.warns(fk.FdaknnWarning):
        depth = fk.depth("x", data)
    assert depth.index[depth.isna()].tolist() == [102]
    with pytest.warns(fk.FdaknnWarning):
        assert fk.depth("x", data.dropna(), data.loc[[102]]).isna().all()


def test_invalid_kind_and_trim_are_rejected():
    with pytest.raises(fk.InputError, match="kind='modal'"):
        fk.depth("dtw(x)", {"x": X}, kind="band")
    with pytest.raises(fk.InputError, match="trim"):
        fk.trimmed_mean("x", {"x": X}, 25)
