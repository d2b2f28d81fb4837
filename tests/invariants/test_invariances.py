"""Results are invariant to the batch, the row order, the origin, the units and the thread count."""

from itertools import product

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

pytestmark = ignore_far_curve_warnings

MODELS = {
    "default": ("y ~ x", {}),
    "uniform": ("y ~ x", {"kernel": "uniform"}),
    "kth": ("y ~ x", {"kernel": "gaussian", "window": "kth"}),
    "all ties": ("y ~ x", {"kernel": "uniform", "ties": "all"}),
    "deriv": ("y ~ deriv(x, [1, 2])", {"kernel": "uniform"}),
    "fourier": ("y ~ fourier(x, 1, 5)", {"kernel": "uniform"}),
    "pca": ("y ~ pca(x, [2, 4])", {}),
    "pls": ("y ~ pls(x, [1, 3])", {}),
    "l1": ("y ~ lp(x, 1)", {"kernel": "uniform"}),
    "hshift": ("y ~ hshift(x)", {"kernel": "uniform"}),
    "dtw": ("y ~ dtw(x)", {"kernel": "uniform", "degree": 1}),
    "two terms": ("y ~ deriv(x) + euclid(z)", {}),
    "mixed terms": ("y ~ dtw(x) + euclid(z)", {"degree": "cv"}),
    "bagged": ("y ~ x", {"rank_weights": "bagged"}),
    "samworth": ("y ~ x", {"rank_weights": "samworth"}),
    "mutual": ("y ~ x", {"mutual": True, "kernel": "uniform"}),
    "local": ("y ~ x", {"local": True}),
    "local m": ("y ~ pls(x, 2)", {"local": 5, "cv": 3}),
    "degree 1": ("y ~ x", {"degree": 1}),
    "gcv": ("y ~ x", {"cv": "gcv"}),
    "folds": ("y ~ x", {"cv": 4}),
    "groups": ("y ~ x", {"cv": 4, "groups": "g"}),
    "mutual groups": ("y ~ x", {"mutual": True, "groups": "g", "k": [3, 6]}),
    "linear": ("y ~ x + z", {}),
    "bandwidth": ("y ~ x", {"h": None}),
    "uniform bandwidth": ("y ~ x", {"h": None, "kernel": "uniform"}),
    "gaussian bandwidth": ("y ~ x", {"h": None, "kernel": "gaussian", "degree": "cv"}),
    "two responses": ("y + z ~ pls(x, 2)", {}),
    "auto": ("y ~ auto(x)", {"degree": "cv", "k": [4, 15], "ridge": [1e-3, 1]}),
    "kriging": ("y ~ deriv(x, [0, 1])", {"degree": "kriging"}),
    "kriging folds": ("y ~ dtw(x)", {"degree": "kriging", "cv": 3, "groups": "g"}),
    "local kriging": ("y ~ x", {"degree": "kriging", "k": 9, "covariance": "matern"}),
    "ensemble": ("y ~ auto(x)", {}),
    "class ensemble": ("c ~ auto(x)", {}),
    "classes": ("c ~ x", {"kernel": "uniform", "loss": "misclassification"}),
    "class pls": ("c ~ pls(x, 2)", {"degree": "cv", "class_weight": "balanced"}),
    "class bandwidth": ("c ~ x", {"h": None, "cv": 3}),
}
NESTED_CV_MODELS = ("default", "pls", "folds", "groups", "linear", "degree 1", "classes")


def make_data(kind, row_count):
    """Return data with "real" or "integer" curves, of which the last 3 are duplicates."""
    rng = np.random.default_rng(row_count)
    x = (
        make_random_walks(rng, row_count, 12)
        if kind == "real"
        else rng.integers(-1, 2, (row_count, 12)).cumsum(axis=1) * 1.0
    )
    x[-3:] = x[[0, 0, 1]]
    y = np.sin(x[:, 4]) + 0.3 * x[:, 9] + 0.3 * rng.standard_normal(row_count)
    z, g = rng.standard_normal(row_count), rng.integers(12, size=row_count)
    return {"x": x, "y": y, "z": z, "g": g, "c": np.digitize(y, [-0.5, 0.5])}


def select_rows(data, row_indices):
    return {name: values[row_indices] for name, values in data.items()}


def fit_model(model_name, data, **extra_options):
    formula, options = MODELS[model_name]
    return select_fit_function(options, formula[0] == "c")(
        formula, data, **options, **extra_options
    )


def predict_array(fit, new_data):
    """Return the predictions of `fit` as an array; for a classifier, its probabilities."""
    options = {"type": "prob"} if isinstance(fit, fk.ClassificationFit) else {}
    return to_array(fit.predict(new_data, **options))


@pytest.fixture(params=list(product(MODELS, ("real", "integer"))), ids="-".join, scope="module")
def case(request):
    """The name of a model, its training data, new data, and the fit."""
    model_name, kind = request.param
    data = make_data(kind, 36)
    new_data = {key: np.concatenate([make_data(kind, 9)[key], data[key][:2]]) for key in "xz"}
    return model_name, data, new_data, fit_model(model_name, data)


def test_prediction_is_invariant_to_batch(case):
    _, _, new_data, fit = case
    expected = predict_array(fit, new_data)
    assert_close(predict_array(fit, select_rows(new_data, [4])), expected[[4]], 1e-12)
    batch_with_outlier = select_rows(new_data, [0, *range(10, -1, -1)])
    batch_with_outlier["x"][0] = 1e9 * np.arange(12)
    assert_close(predict_array(fit, batch_with_outlier)[:0:-1], expected, 1e-12)


def test_fit_is_invariant_to_row_order(case):
    model_name, data, new_data, fit = case
    order = np.random.default_rng(0).permutation(36)
    permuted_fit = fit_model(model_name, select_rows(data, order))
    assert_close(permuted_fit.cv["error"].dropna(), fit.cv["error"].dropna(), 1e-8)
    assert_close(predict_array(permuted_fit, new_data), predict_array(fit, new_data), 1e-8)
    # Identical rows may swap folds, so the values of duplicate curves are compared by their sum.
    is_duplicate = (data["x"][:, None] == data["x"]).all(axis=2)
    assert_close(
        is_duplicate[:, order] @ to_array(permuted_fit.loo_values),
        is_duplicate @ to_array(fit.loo_values),
        1e-8,
    )
    if model_name in NESTED_CV_MODELS:
        assert_close(permuted_fit.nested_error, fit.nested_error, 1e-8)


@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1.0), (0.0, 1e-12)], ids=["shift", "scale"])
def test_fit_is_invariant_to_origin_and_units_of_curves(case, shift, scale):
    model_name, data, new_data, fit = case
    transformed_fit = fit_model(model_name, data | {"x": data["x"] * scale + shift})
    tolerance = 1e-6 if shift else 1e-8
    assert_close(transformed_fit.cv["error"].dropna(), fit.cv["error"].dropna(), tolerance)
    assert_close(
        predict_array(transformed_fit, new_data | {"x": new_data["x"] * scale + shift}),
        predict_array(fit, new_data),
        tolerance,
    )
    if model_name in NESTED_CV_MODELS:
        assert_close(transformed_fit.nested_error, fit.nested_error, tolerance)


@pytest.mark.parametrize(
    "model_name", [model_name for model_name in MODELS if MODELS[model_name][0].startswith("y ~")]
)
def test_estimates_are_affine_equivariant_in_response(model_name):
    data, new_data = make_data("integer", 36), make_data("integer", 9)
    fit = fit_model(model_name, data)
    for shift, scale in [(1e6, 1.0), (0.0, 1e-12), (3.0, -1e9)]:
        transformed_fit = fit_model(model_name, data | {"y": data["y"] * scale + shift})
        assert_close(transformed_fit.cv_error / scale**2, fit.cv_error, 1e-7)
        assert_close(
            (predict_array(transformed_fit, new_data) - shift) / scale,
            predict_array(fit, new_data),
            1e-7,
        )


@pytest.mark.parametrize("groups", [None, "g"])
def test_folds_are_invariant_to_row_order_with_many_duplicates(groups):
    rng = np.random.default_rng(0)
    data = {"x": rng.integers(2, size=(60, 2)), "g": rng.integers(20, size=60)}
    data["y"] = np.column_stack([np.zeros(60), rng.integers(3, size=60), np.full(60, 5)])
    fits = [
        fk.fregre_knn(
            "y ~ x", ordered_data | {"y": fk.fdata(ordered_data["y"])}, cv=4, groups=groups
        )
        for ordered_data in (data, select_rows(data, rng.permutation(60)))
    ]
    assert_close(fits[0].cv["error"], fits[1].cv["error"])


@pytest.mark.slow
def test_auto_nested_error_is_invariant_to_order_origin_and_units():
    data = make_data("real", 20)
    transformed = select_rows(data, slice(None, None, -1))
    transformed |= {"x": (transformed["x"] + 1e3) * 1e-12, "y": 10 * transformed["y"] + 5}
    assert_close(
        fit_model("auto", transformed).nested_error,
        100 * fit_model("auto", data).nested_error,
        1e-6,
    )


@pytest.mark.parametrize(
    "model_name", ["default", "pls", "local", "degree 1", "linear", "bandwidth"]
)
def test_tiled_fit_is_invariant_to_thread_count_and_row_order(model_name):
    data, new_data = make_data("integer", 1100), make_data("integer", 300)
    serial_fit, threaded_fit = (fit_model(model_name, data, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert serial_fit.cv.equals(threaded_fit.cv)
    assert np.array_equal(
        predict_array(serial_fit, new_data), predict_array(threaded_fit, new_data)
    )
    reversed_fit = fit_model(model_name, select_rows(data, slice(None, None, -1)), n_jobs=1)
    assert_close(reversed_fit.cv["error"], serial_fit.cv["error"], 1e-8)
    assert_close(predict_array(reversed_fit, new_data), predict_array(serial_fit, new_data), 1e-8)


@pytest.mark.parametrize(
    "model_name", [model_name for model_name in MODELS if MODELS[model_name][0][0] == "y"]
)
def test_constant_response_is_predicted_exactly(model_name):
    data = make_data("real", 20) | {"y": np.full(20, 0.1)}
    fit = fit_model(model_name, data)
    assert_close(
        predict_array(fit, make_data("real", 9)).reshape(9, -1)[:, 0], np.full(9, 0.1), 1e-14
    )
    assert fit.cv_error == 0 or model_name == "two responses"


@pytest.mark.parametrize(
    "model_name", [model_name for model_name in MODELS if "z" not in MODELS[model_name][0]]
)
def test_identical_curves_predict_mean_response(model_name):
    data = make_data("real", 20)
    data["x"] = np.tile(data["x"][0] + 0.1, (20, 1))
    fit = fit_model(model_name, data)
    expected = np.bincount(data["c"]) / 20 if MODELS[model_name][0][0] == "c" else data["y"].mean()
    expected = np.full(3, 1 / 3) if model_name == "class pls" else expected
    assert_close(predict_array(fit, make_data("real", 9)), np.array([expected] * 9))


@pytest.mark.parametrize(
    ("term", "options"),
    [
        *((term, {}) for term in ("x", "deriv(x)", "pca(x)", "pls(x)", "dtw(x)", "x + z")),
        ("auto(x)", {"degree": "cv"}),
        *(("x", {"rank_weights": family}) for family in ("bagged", "samworth")),
        *(("x", {option: True}) for option in ("mutual", "local")),
        ("x", {"degree": 1}),
        ("x", {"cv": 3}),
        ("x", {"cv": 2, "mutual": True}),
        ("pls(x)", {"cv": 2, "degree": 1, "local": True}),
        ("x", {"h": None}),
    ],
    ids=str,
)
def test_fit_succeeds_with_three_curves(term, options):
    data = select_rows(make_data("real", 20), [3, 4, 5])
    fit = select_fit_function(options)(f"y ~ {term}", data, **options)
    new_data = make_data("real", 9)
    assert_close(fit.hat_matrix(new_data) @ data["y"], fit.predict(new_data))
    assert np.isfinite([fit.cv_error, fit.nested_error, *fit.loo_values]).all()
