"""Held-out estimates do not leak the response, and reported errors match those on new data."""

import numpy as np
import pytest
from numeric_helpers import (
    assert_close,
    ignore_far_curve_warnings,
    make_random_walks,
    select_fit_function,
    to_array,
)

import fdaknn as fk
from fdaknn.datasets import simulate_classes, simulate_regression

pytestmark = ignore_far_curve_warnings


def make_noise_data(row_count, seed):
    """Return Brownian curves with an independent response of variance 1."""
    return simulate_regression(
        row_count, curves="brownian", link="none", noise=1, n_points=30, rng=seed
    )


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("term", "options"),
    [
        ("x", {"k": 5}),
        ("x", {"k": 5, "mutual": True}),
        ("x", {"k": 15, "degree": 1, "ridge": 0.01}),
        ("x", {"h": 8.0}),
        ("pls(x, 3)", {"k": 5}),
        ("pls(x, 3) + lp(x, share=1)", {"k": 15, "degree": 1, "ridge": 0.01}),
        ("x", {"k": [2, 5, 12], "local": 6}),
        ("pls(x, 2)", {"k": [2, 5, 12], "local": 6}),
        ("x + z", {"k": 5}),
        ("pls(x, 2) + z", {"k": 15, "degree": 1, "ridge": 0.01}),
    ],
    ids=str,
)
def test_held_out_estimate_is_independent_of_held_out_response(term, options, grouped):
    rng = np.random.default_rng(0)
    data = {
        "x": make_random_walks(rng, 40),
        "y": rng.standard_normal(40),
        "z": rng.standard_normal(40),
    }
    if "local" not in options and "pls" not in term:  # Else the folds of duplicates depend on `y`.
        data["x"][1] = data["x"][39]
    groups = np.arange(40) // (2 if grouped else 1)

    def compute_loo_values(y):
        fit = select_fit_function(options)(
            f"y ~ {term}", data | {"y": y}, groups=groups if grouped else None, **options
        )
        return to_array(fit.loo_values)

    expected = compute_loo_values(data["y"])
    for row_index in (1, 10, 25):
        in_group = groups == groups[row_index]
        assert_close(compute_loo_values(data["y"] + 50 * in_group)[in_group], expected[in_group])


def test_tie_break_is_independent_of_held_out_label():
    """The curves are identical and 4 other rows are in each class, so the vote for row 8 ties."""
    x, labels = np.ones((9, 5)), np.array([0, 0, 0, 0, 1, 1, 1, 1, 0])
    predicted_classes = []
    for labels[8] in (0, 1):
        fit = fk.classif_knn("y ~ x", {"x": x, "y": labels}, k=3)
        predicted_classes.append(fit.learner.held_out.predicted_classes[8])
    assert predicted_classes[0] == predicted_classes[1]


@pytest.mark.parametrize(("term", "local"), [("pls(x, [1, 2, 4, 8])", False), ("x", True)])
@pytest.mark.slow
def test_cv_error_is_not_optimistic_on_noise(term, local):
    errors, error_rates = [], []
    for seed in range(20):
        errors.append(
            fk.fregre_knn(f"y ~ {term}", make_noise_data(200, seed), local=local).cv_error
        )
        random_labels = simulate_classes(
            200, curves="brownian", separation=0, n_points=30, rng=seed
        )
        error_rates.append(fk.classif_knn(f"y ~ {term}", random_labels, local=local).error_rate)
    print(f"noise: {np.mean(errors):.3f}, random labels: {np.mean(error_rates):.3f}")
    assert np.mean(errors) >= 0.95
    assert np.mean(error_rates) >= 0.44


@pytest.mark.slow
def test_cv_error_with_many_linear_terms_matches_test_error():
    cv_errors, test_errors = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        data = {"x": make_random_walks(rng, 340), "y": rng.standard_normal(340)}
        data |= dict(zip("abcdefgh", rng.standard_normal((8, 340)), strict=True))
        train, test = (
            {name: values[rows] for name, values in data.items()}
            for rows in np.split(range(340), [40])
        )
        fit = fk.fregre_knn("y ~ x + a + b + c + d + e + f + g + h", train, k=3)
        cv_errors.append(fit.cv_error)
        test_errors.append(np.mean((fit.predict(test) - test["y"]) ** 2))
    print(f"linear terms: {np.mean(cv_errors):.3f} against {np.mean(test_errors):.3f}")
    assert 0.93 < np.mean(cv_errors) / np.mean(test_errors) < 1.15


def test_nested_error_matches_test_error_on_noise():
    nested_errors, test_errors, test = [], [], make_noise_data(400, 99)
    for seed in range(12):
        train = make_noise_data(26, seed)
        fit = fk.fregre_knn("y ~ pca(x, [1, 3, 8])", train, degree="cv")
        # Each error is divided by the variance of the responses that it is scored on.
        nested_errors.append(fit.nested_error / np.mean(train["y"] ** 2))
        test_errors.append(np.mean((fit.predict(test) - test["y"]) ** 2) / np.mean(test["y"] ** 2))
    print(f"nested: {np.mean(nested_errors):.3f}, test: {np.mean(test_errors):.3f}")
    assert np.mean(nested_errors) == pytest.approx(np.mean(test_errors), rel=0.15)


def test_compare_ranks_baseline_first_on_noise():
    models = ["y ~ x", "y ~ pls(x, [1, 3, 8])"]
    errors = sum(
        fk.compare(models, make_noise_data(26, seed), repeats=1, degree="cv").errors.mean()
        for seed in range(6)
    )
    print(errors / errors["baseline"])
    assert errors.idxmin() == "baseline"
