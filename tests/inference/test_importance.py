"""`importance`, on data whose relevant intervals and covariates are known."""

import numpy as np
import pytest
from numeric_helpers import assert_close, ignore_far_curve_warnings, make_random_walks
from tecator_signal import SPECTRA

import fdaknn as fk
from fdaknn._curves.curves import build_curves
from fdaknn._inference.importance import IntervalImputer

pytestmark = ignore_far_curve_warnings
RNG = np.random.default_rng(0)
X, (A, B, U, NOISE) = make_random_walks(RNG, 200, 40), RNG.normal(size=(4, 200))
SITE = RNG.choice(list("pqr"), 200)
Y = X[:, 25] - X[:, 20] / 2 - X[:, 29] / 2 + A + 2 * (SITE == "q") + NOISE / 4
DATA = {"x": X, "a": A, "b": B, "u": U, "site": SITE, "y": Y}


def test_imputed_interval_of_random_walk_is_linear_interpolation():
    curves = build_curves(make_random_walks(np.random.default_rng(1), 20_000, 9), None, "x")
    imputer = IntervalImputer(curves)
    values = imputer.impute_interval(curves.take(slice(5)), np.isin(range(9), [3, 4, 5])).flat
    assert_close(values[:, 3:6], np.linspace(values[:, 1], values[:, 7], 7).T[:, 2:5], 0.03)
    assert_close(values[:, :3], curves.flat[:5, :3], 0.01)


def test_importance_matches_true_variance_contributions():
    fit = fk.fregre_glm("y ~ x + euclid(a, b) + site + u + I(u^2)", DATA)
    table = fit.importance(4)
    assert list(table) == ["term", "start", "stop", "importance", "se"]
    assert list(table.term) == ["x"] * 5 + ["a", "b", "site", "u"]
    assert list(table.start[:4]) == [1, 11, 21, 31]
    # Interval 3 contains a contrast of variance 9/4, nearly independent of the other intervals.
    expected = np.array([0, 0, 2.25, 0, 2.25, 1, 0, 8 / 9, 0])
    assert (np.abs(table.importance - expected) < 3 * table.se + 0.03).all()
    assert len(fit.plot_importance(table).axes) == 3


def test_importance_is_insignificant_on_noise():
    table = fk.fregre_knn("y ~ x + deriv(x) + a", DATA | {"y": NOISE}, k=20).importance([1, 20, 40])
    assert len(table) == 4 and (table.importance < 3 * table.se).all()


@pytest.mark.parametrize(
    ("fit_function", "formula"),
    [
        (fk.fregre_knn, "fat ~ deriv(absorp, 2)"),
        (fk.classif_knn, "fat > 20 ~ deriv(absorp, 2)"),
        (fk.fregre_gkam, "fat ~ deriv(absorp, 2)"),
        (fk.fregre_knn, "fat ~ absorp"),
        (fk.fregre_knn, "fat ~ pls(absorp, 5)"),
        (fk.fregre_glm, "fat ~ absorp"),
    ],
)
def test_tecator_importance_peaks_at_fat_absorption_band(fit_function, formula):
    table = fit_function(formula, fk.datasets.load_tecator()).importance().dropna()
    top_interval = table.loc[table.importance.idxmax()]
    assert top_interval.start - 5 < 930 < top_interval.stop + 5


@pytest.mark.parametrize("center", [4.5, 64.5, 94.5])
def test_linear_model_importance_finds_planted_band(center):
    concentration = np.random.default_rng(2).normal(size=len(SPECTRA))
    band = 0.02 * np.exp(-(((np.arange(100) - center) / 3) ** 2))
    data = {"x": SPECTRA + np.outer(concentration, band), "y": concentration}
    table = fk.fregre_glm("y ~ x", data).importance().dropna()
    assert table.importance.idxmax() == center // 10


@pytest.mark.parametrize("fit_function", [fk.fregre_glm, fk.fregre_knn])
def test_whole_curve_importance_is_the_variance_of_a_broad_effect(fit_function):
    effect = 3 * X.mean(axis=1) / X.mean(axis=1).std()
    fit = fit_function("y ~ x + a", DATA | {"y": effect + A / 2 + NOISE / 10})
    table = fit.importance(3).iloc[3:].set_index("term")
    assert table.start.isna().all() and list(table.index) == ["x", "a"]
    assert 8 < table.importance["x"] < 10 and 0.1 < table.importance["a"] < 0.5


@pytest.mark.parametrize("intervals", [0, [3, 2], [100, 200], "ten"])
def test_importance_rejects_invalid_intervals(intervals):
    with pytest.raises(fk.FdaknnError, match="intervals"):
        fk.fregre_knn("y ~ x", DATA, k=5).importance(intervals)


def test_curve_with_a_default_search_over_q_can_be_withheld():
    table = fk.fregre_glm("fat ~ pca(absorp)", fk.datasets.load_tecator()[:50]).importance(2)
    assert table.importance.iloc[-1] > 50
