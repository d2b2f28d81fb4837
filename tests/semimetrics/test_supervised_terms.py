"""The supervised terms `index` and `points`, on data with a known index and points of impact."""

import pickle

import numpy as np
import pytest
from numeric_helpers import assert_close, ignore_far_curve_warnings, make_random_walks

import fdaknn as fk

pytestmark = ignore_far_curve_warnings
RNG, GRID = np.random.default_rng(0), np.linspace(0, 2, 81)
X, NOISE = make_random_walks(RNG, 200, 81) / 9, RNG.normal(size=200)
THETA = np.sin(1.5 * np.pi * GRID)  # Its square integrates to 1.
TRUE_INDEX = np.trapezoid(X * THETA, GRID)
TRUE_INDEX = (TRUE_INDEX - TRUE_INDEX.mean()) / TRUE_INDEX.std()


def fit_term(term, y, x=X, fit_function=fk.fregre_knn, **options):
    return fit_function(f"y ~ {term}", {"x": fk.fdata(x, GRID), "y": y}, **options)


@pytest.mark.parametrize("link", [np.tanh, np.square, lambda u: np.cos(2 * u)])
def test_index_recovers_direction_for_any_link(link):
    fit = fit_term("index(x)", link(TRUE_INDEX) + NOISE / 10, degree="cv")
    theta = fit.directions.data_matrix[0, :, 0]
    assert np.trapezoid(theta**2, GRID) == pytest.approx(1)
    assert abs(np.trapezoid(theta * THETA, GRID)) > 0.97
    assert fit.cv_error < 0.01 + 0.03 * link(TRUE_INDEX).var() and fit.points is None


def test_two_indices_fit_product():
    second_index = X @ np.cos(np.pi * GRID)
    fit = fit_term(
        "index(x, 1:2)", TRUE_INDEX * second_index / second_index.std() + NOISE / 10, degree=1
    )
    assert len(fit.directions) == 2 and fit.r2_loo > 0.9


@pytest.mark.parametrize("regression_function", [lambda a, b: 2 * a - b, lambda a, b: a * b + a])
def test_points_selects_exactly_the_points_of_impact(regression_function):
    fit = fit_term("points(x)", regression_function(X[:, 23], X[:, 60]) + NOISE / 10, degree=1)
    assert fit.points.tolist() == GRID[[23, 60]].tolist() and fit.directions is None


def test_points_and_index_support_classification():
    assert fit_term("points(x)", X[:, 40] > 0, fit_function=fk.classif_knn).points.tolist() == [1.0]
    assert (
        fit_term("index(x)", np.abs(TRUE_INDEX) > 0.7, fit_function=fk.classif_knn).max_prob > 0.9
    )


@pytest.mark.parametrize("term", ["index(x)", "points(x)"])
def test_loo_r2_is_not_optimistic_on_noise(term):
    noise_responses = np.random.default_rng(1).normal(size=(5, 60))
    assert np.mean([fit_term(term, y, X[:60], k=10).r2_loo for y in noise_responses]) < 0


@pytest.mark.parametrize("term", ["index(x)", "points(x)"])
def test_fit_is_invariant_to_units_and_row_order(term):
    x, y, order = X[:80], (TRUE_INDEX**2 + NOISE / 5)[:80], np.random.default_rng(0).permutation(80)
    expected = fit_term(term, y, x, k=7).loo_values
    assert_close(fit_term(term, y[order], x[order], k=7).loo_values, expected[order], 1e-6)
    assert_close(fit_term(term, -1e9 * y, x + 1e6, k=7).loo_values / -1e9, expected, 1e-5)
    assert_close(fit_term(term, y + 1e6, x * 1e-12, k=7).loo_values - 1e6, expected, 1e-5)


@pytest.mark.parametrize("fit_function", [fk.fregre_knn, fk.fregre_gkam])
def test_directions_and_points_are_summarized_pickled_and_plotted(fit_function):
    terms = "index(x) + points(x, 1" + ", share=1" * (fit_function is fk.fregre_knn) + ")"
    fit = fit_term(terms, (TRUE_INDEX + X[:, 60])[:50], X[:50], fit_function)
    summary, unpickled = fit.summary(), pickle.loads(pickle.dumps(fit))
    assert "Directions of index(x)" in summary.tables
    assert summary.facts["Points of points(x, most=1)"] == f"{fit.points[0]:g}"
    assert unpickled.directions.equals(fit.directions) and unpickled.points == fit.points
    titles = [ax.get_title() for ax in fit.plot(["directions", "points"]).axes]
    assert titles[0] == "Learnt directions" and titles[1].startswith("Learnt points")
