"""Errors and warnings name the invalid column, row or value, and suggest a correction."""

import numpy as np
import pandas as pd
import pytest
from small_dataset import (
    GRID,
    NEW_X,
    ROW_COUNT,
    A,
    G,
    X,
    Y,
    compute_l2_distances,
    copy_with_value,
    make_frame,
)

import fdaknn as fk

DATA = make_frame().set_axis([f"r{row}" for row in range(ROW_COUNT)])


def assert_raises_with(call, fragments, error_type=fk.InputError):
    """Assert that `call` raises `error_type` with all `fragments` in its message."""
    with pytest.raises(error_type) as caught:
        call()
    assert [fragment for fragment in fragments if fragment not in str(caught.value)] == [], (
        caught.value
    )


def test_errors_subclass_builtin_exceptions():
    assert {fk.FdaknnError, ValueError} <= set(fk.FormulaError.__mro__)
    assert {fk.FdaknnError, TypeError} <= set(fk.InputTypeError.__mro__)


INVALID_FORMULAS = {
    "y ~ deriv(xx)": ["'xx' is not in the data", "Did you mean 'x'?", "\n              ^^"],
    "y ~ x + no.such": ["'no.such' is not in the data", "The data has 'y', 'a'"],
    "y ~ . - cuont": ["'cuont'", "Did you mean 'count'?"],
    "y ~ deriv(x) + x - deriv(x, 1)": ["deriv(x, 1) is not among the terms", "Spell it"],
    "y ~ derive(x)": ["Unknown function 'derive'", "Did you mean 'deriv'?"],
    "y ~ a + b": ["no distance term", "euclid(a, b)"],
    "y ~ deriv(a)": ["'a' has one value in each row", "euclid(a)"],
    "y ~ deriv(x, nderiv=2)": ["unknown argument 'nderiv'", "'order'"],
    "y ~ deriv(x, nknot=99)": ["nknot", "from 0 to 30", "99"],
    "y ~ pca(x, q=0:2)": ["q must be an integer from 1", "got 0"],
    "y ~ lp(x, w=c(1, 2))": ["w has 2 values", "30 points"],
    "y ~ between(x, 2, 3)": ["from 2 to 3", "from 0 to 1"],
    "y ~ pca(fourier(x))": ["fourier(...)", "inside another"],
    "y ~ x:a": ["x:a is an interaction", "by +"],
    "y ~ x + y": ["y is the response"],
    "y ~ x + offset(a)": ["'offset'", "Subtract it"],
    "y ~ x + DATA$a": ["by its own name"],
    "y ~ x # note": ["comment"],
    "y ~ x + (a + b)^a": ["'^' requires a positive integer"],
    "y ~ deriv(x": ["never closed"],
    "y = x": ["Write '~'"],
    "~ x": ["needs a response"],
    "y ~ x + log(count)": ["'log(count)' holds -inf in row 'r5'", "NaN"],
    "y ~ x + a + b + I(a - b)": ["'I(a - b)' is collinear with 'a', 'b'", "Remove it"],
    "y ~ x + cut(a, c(0, 2, 3, 4))": ["(3,4]", "same value in every training row"],
    "y ~ x + factor(a)": ["factor(a) has 40 levels in 40 rows", "Convert it"],
    "y ~ x + I(a - mean(a))": ["I(a - mean(a))", "depends on the other rows", "center()"],
    "y ~ x + I(b / sd(b))": ["depends on the other rows"],
    "y ~ x + I(b > quantile(b, 0.9))": ["depends on the other rows"],
    "y ~ euclid(a, b > quantile(b, 0.9))": ["depends on the other rows"],
    "y ~ lp(x - x.mean())": ["depends on the other rows"],
}


@pytest.mark.parametrize("formula", INVALID_FORMULAS)
def test_invalid_formula_message(formula):
    assert_raises_with(lambda: fk.fregre_knn(formula, DATA), INVALID_FORMULAS[formula])


@pytest.mark.parametrize(
    ("formula", "data", "fragments"),
    [
        ("y ~ x", {"y": copy_with_value(Y, 3, np.inf), "x": X}, ["'y' holds inf in row 3", "NaN"]),
        ("y ~ x", {"y": DATA.y, "x": copy_with_value(X, (7, 2), -np.inf)}, ["'x'", "-inf", "'r7'"]),
        ("y ~ x", {"y": Y * 1e200, "x": X}, ["'y'", "at most 1e+100"]),
        ("y ~ x", {"y": Y[1:], "x": X}, ["'x' has 40 rows", "'y' has 39", "same rows"]),
        ("y ~ x", {"y": Y, "x": X.T}, ["'x' has 30 rows", "a curve in each row"]),
        ("y ~ x", DATA.head(2), ["At least 3", "has 2"]),
        ("y ~ x", make_frame(y=np.nan), ["At least 3", "'y' has missing values"]),
        ("y ~ x + a", DATA.rename(columns={"b": "a"}), ["several columns named 'a'", "rename"]),
        (
            "y ~ x + t",
            make_frame(t=pd.date_range("2020", periods=ROW_COUNT)),
            ["t holds dates", "Convert"],
        ),
        ("y ~ x + g", make_frame(g="u"), ["g has one level", "Remove it"]),
        (
            "y ~ precomputed(D)",
            {"y": Y, "D": compute_l2_distances(X)[:, 1:]},
            ["40 × 40", "39 columns"],
        ),
        (
            "y ~ precomputed(D)",
            {"y": Y, "D": compute_l2_distances(X)[::-1]},
            ["symmetric", "order of the data"],
        ),
    ],
)
def test_invalid_data_value_message(formula, data, fragments):
    assert_raises_with(lambda: fk.fregre_knn(formula, data), fragments)


@pytest.mark.parametrize(
    ("formula", "data", "fragments"),
    [
        (DATA, "y ~ x", ["formula comes first", "DataFrame"]),
        ("y ~ x", X, ["DataFrame or a mapping", "ndarray"]),
        ("g ~ x", DATA, ["'g' holds labels", "classif_knn"]),
        (
            "y ~ euclid(a)",
            make_frame(a=["n.d.", *A[1:].astype(str)]),
            ["'a'", "'n.d.'", "to_numeric"],
        ),
        ("y ~ x", {"y": Y, "x": X + 1j}, ["'x' must hold real numbers"]),
        ("y ~ x", {"y": Y, "x": [*X[:-1], X[-1, 1:]]}, ["'x'", "position 39", "from_long"]),
    ],
)
def test_invalid_data_type_message(formula, data, fragments):
    assert_raises_with(lambda: fk.fregre_knn(formula, data), fragments, fk.InputTypeError)


def test_factor_in_distance_term_suggests_valid_expression():
    suggestion = f"g == '{G[0]}'"
    assert_raises_with(
        lambda: fk.fregre_knn("y ~ euclid(a, g)", DATA), [suggestion], fk.InputTypeError
    )
    assert fk.fregre_knn(f"y ~ euclid(a, {suggestion})", DATA).nobs == ROW_COUNT


def test_na_action_fail_rejects_missing_values():
    data = {"y": DATA.y.mask(DATA.index == "r4"), "x": X}
    assert_raises_with(
        lambda: fk.fregre_knn("y ~ x", data, na_action="fail"), ["'y'", "'r4'", "'omit'"]
    )


@pytest.mark.parametrize(
    ("options", "fragments"),
    [
        ({"k": 0}, ["k must be", "from 1 to 40", "got 0"]),
        ({"k": [5, 41]}, ["from 1 to 40", "got 41"]),
        ({"k": 2.5}, ["an integer", "got 2.5"]),
        ({"k": []}, ["k has no candidates", "None"]),
        ({"kernel": "epa"}, ["'epanechnikov'", "got 'epa'"]),
        ({"degree": 2}, ["0, 1, 'kriging', 'cv'", "got 2"]),
        ({"cv": 5, "groups": "g"}, ["from 2 to 3", "got 5"]),
        ({"groups": "gg"}, ["'gg'", "Did you mean 'g'?"]),
        ({"groups": G[1:]}, ["39 rows"]),
        ({"rng": "seed"}, ["rng must be", "'seed'"]),
        ({"ridge": 0.1}, ["ridge", "degree=1"]),
        ({"local": True, "k": 5}, ["local", "several candidates"]),
        ({"rank_weights": "bagged", "kernel": "uniform"}, ["rank_weights", "omit those"]),
        ({"cv": "gcv", "groups": "g"}, ["GCV", "groups", "cv='loo'"]),
        ({"cv": "gcv", "local": True}, ["GCV", "local=True"]),
    ],
)
def test_invalid_option_message(options, fragments):
    assert_raises_with(lambda: fk.fregre_knn("y ~ x", DATA, **options), fragments)


@pytest.mark.parametrize(
    ("formula", "options", "fragments"),
    [
        ("y ~ x", {}, ["'y' takes 40 values", "fregre_knn"]),
        ("a > 0 ~ x", {}, ["'a > 0' has one class only"]),
        ("g ~ x + a", {}, ["Linear terms ('a')", "euclid"]),
        ("g ~ x", {"class_weight": {"z": 2}}, ["'z'", "'u', 'v', 'w'"]),
        ("g ~ x", {"loss": "log", "cv": "gcv"}, ["GCV", "loss='log'"]),
    ],
)
def test_invalid_classifier_input_message(formula, options, fragments):
    assert_raises_with(lambda: fk.classif_knn(formula, DATA, **options), fragments)


@pytest.fixture(scope="module")
def fit():
    return fk.fregre_knn("y ~ x + a + g", DATA)


@pytest.mark.parametrize(
    ("overrides", "fragments"),
    [
        (
            {"x": fk.fdata(NEW_X[:, :20], GRID[:20] + 0.01)},
            ["'x'", "do not span", "0 to 1", "fdata("],
        ),
        ({"x": fk.fdata(NEW_X)}, ["'x' run from 1 to 30", "fdata(values, argvals)"]),
        ({"x": fk.fdata(NEW_X, 100 * GRID)}, ["'x'", "same units"]),
        ({"x": NEW_X[:, :20]}, ["'x' had 30 values", "have 20", "fdata(values, argvals)"]),
        ({"x": np.dstack([NEW_X, NEW_X])}, ["'x'", "2 channels"]),
        ({"x": copy_with_value(NEW_X, (4, 0), np.inf)}, ["'x' holds inf in row 4"]),
        ({"a": A[:5]}, ["'a' has 5 rows", "'x' has 6"]),
        ({"g": "z"}, ["g has the level 'z'", "'u', 'v', 'w'", "Recode"]),
        ({"a": "two"}, ["'a' held numbers", "'two'"]),
    ],
)
def test_invalid_newdata_message(fit, overrides, fragments):
    assert_raises_with(
        lambda: fit.predict({"x": NEW_X, "a": 2, "g": "u"} | overrides), fragments, fk.FdaknnError
    )


def test_predict_rejects_unseen_ordered_level():
    fit = fk.fregre_knn("y ~ x + g", make_frame(g=pd.Categorical(G, ordered=True)))
    assert_raises_with(lambda: fit.predict(make_frame(g="z")), ["'g' has the level 'z'", "Recode"])


def test_invalid_method_argument_messages(fit):
    assert_raises_with(lambda: fit.predict(DATA[["x", "g"]]), ["newdata has no 'a'", "Add it"])
    assert_raises_with(lambda: fit.predict(DATA, "confidence", 95), ["level", "0.95", "got 95"])
    assert_raises_with(
        lambda: fit.predict(DATA, simultaneous=True), ["simultaneous needs interval="]
    )
    assert_raises_with(lambda: fit.conf_int(0.95), ["alpha", "level=0.95"])
    assert_raises_with(lambda: fit.plot("qq"), ["'residuals'", "got 'qq'"])
    assert_raises_with(
        lambda: fit.update(kernal="uniform"), ["Did you mean 'kernel'?"], fk.InputTypeError
    )


def test_invalid_fdata_and_simulator_argument_messages():
    assert_raises_with(
        lambda: fk.fdata(X.T, GRID), ["40 values in each row", "30 points", "transpose"]
    )
    assert_raises_with(lambda: fk.fdata(X[:, :3], [1, 2, 2]), ["repeats the point 2", "average"])
    assert_raises_with(lambda: fk.fdata(X[:, :3], [1, 2, np.nan]), ["missing or infinite points"])
    assert_raises_with(
        lambda: fk.datasets.simulate_classes(separation=np.nan), ["separation", "nan"]
    )
    assert_raises_with(lambda: fk.datasets.simulate_regression(rng="a"), ["rng must be"])


def test_distant_curve_is_named_in_single_warning():
    newdata = pd.DataFrame(NEW_X[:3] + [[0], [100], [0]], list("pqr"), GRID)
    for method in (fk.fregre_knn("y ~ x", DATA).predict, fk.classif_knn("g ~ x", DATA).augment):
        with pytest.warns(fk.FdaknnWarning, match=r"1 new curve \('q'\) far from all") as caught:
            method(newdata)
        assert [warning.filename for warning in caught] == [__file__]


def test_empty_window_falls_back_to_nearest_neighbor():
    with pytest.warns(fk.FdaknnWarning, match="no training curve within h"):
        actual = fk.fregre_np("y ~ x", DATA, h=1e-6).predict(NEW_X)
    np.testing.assert_allclose(actual, Y[compute_l2_distances(NEW_X).argmin(axis=1)])
