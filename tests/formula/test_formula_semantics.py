"""Formulas follow R's semantics for terms, names, factors and missing values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_dataset import (
    COUNT,
    GRID,
    HAT_MATRIX,
    NEW_WEIGHTS,
    NEW_X,
    ROW_COUNT,
    A,
    B,
    G,
    K,
    X,
    Y,
    compute_knn_weights,
    compute_l2_distances,
    copy_with_value,
    fit_linear_coefficients,
    make_frame,
)

import fdaknn as fk
from fdaknn._formula.design import Design
from fdaknn._semimetrics.terms import DEFINITIONS

IS_V, IS_W = G == "v", G == "w"
EXPECTED_COLUMNS = {
    ".": [IS_V, IS_W, A, B, COUNT],
    ". - g - count": [A, B],
    "a + b - b": [A],
    "a - 1": [A],
    "0 + g": [IS_V, IS_W],
    "(a + b)^2": [A, B, A * B],
    "a * g": [IS_V, IS_W, A, A * IS_V, A * IS_W],
    "a^2": [A],
    "I(a^2) + log(a) + sqrt(a)": [A**2, np.log(A), np.sqrt(A)],
    "I(-a^2) + I(2^-b) + I(a - b)": [-(A**2), 2**-B, A - B],
    "log(a, 10) + I(count %% 2)": [np.log10(A), COUNT % 2],
    "factor(count)": [COUNT == 1, COUNT == 2, COUNT == 3],
    "as.factor(count > 1)": [COUNT > 1],
    "factor(g, levels=c('w', 'v', 'u'), labels=c('p', 'q', 'r'))": [IS_V, G == "u"],
    "relevel(factor(g), ref='v')": [G == "u", IS_W],
    "I(a > 2 & b < 0 | !(count >= 1))": [(A > 2) & (B < 0) | (COUNT < 1)],
    "I(1.5 < a <= 2.5)": [(A > 1.5) & (A <= 2.5)],
    "I((a > 2) + (b > 0))": [1 * (A > 2) + (B > 0)],
    "I(g %in% c('v', 'w'))": [IS_V | IS_W],
    "ifelse(b > 0, a, 0) + pmin(a, 2)": [A * (B > 0), np.minimum(A, 2)],
    "cut(count, c(0, 1, Inf), include.lowest=TRUE)": [COUNT > 1],
    "cut(count, c(0, 1, 3), right=FALSE, include.lowest=TRUE)": [COUNT >= 1],
    "scale(a)": [(A - A.mean()) / A.std(ddof=1)],
    "poly(a, 2, raw=TRUE)": [A, A**2],
}


def compute_cityblock(u, v):
    return np.abs(u - v).sum()


@pytest.mark.parametrize("terms", EXPECTED_COLUMNS)
def test_linear_terms_match_explicit_columns(terms):
    fit = fk.fregre_knn(f"y ~ x + {terms}", make_frame(), k=K)
    z = np.column_stack(EXPECTED_COLUMNS[terms])
    beta = fit_linear_coefficients(EXPECTED_COLUMNS[terms])
    assert_allclose(fit.params, beta)
    expected = z @ beta + HAT_MATRIX @ (Y - z @ beta)
    assert_allclose(fit.predict(make_frame().iloc[[9]]), expected[[9]])


@pytest.mark.parametrize(
    "name",
    ["a.b", ".a", "a b", "2", "in", "lambda", "log", "deriv", "T", "__0__", "y ~ x", "a`b", "é", "",
     "__import__('sys').exit()"],
)  # fmt: skip
def test_column_name_is_not_evaluated_as_code(name):
    data = make_frame()[["y", "a", "x"]].rename(columns={"a": name})
    fit = fk.fregre_knn("y ~ .", data, k=K)
    for model in (fit, fk.fregre_knn(fit.formula_opt, data, k=K)):
        assert model.params.to_dict() == {name: pytest.approx(fit_linear_coefficients([A])[0])}


def test_dotted_and_backquoted_names_resolve():
    data = make_frame().rename(columns={"y": "fat %", "x": "wave.height", "a": "Sepal.Length"})
    fit = fk.fregre_knn("`fat %` ~ lp(wave.height) + log(Sepal.Length)", data, k=K)
    assert_allclose(fit.params["log(Sepal.Length)"], fit_linear_coefficients([np.log(A)]))
    assert fit.predict(data).name == "fat %"


def test_names_resolve_in_data_before_caller_and_are_copied():
    a, powers, extra = B, [2], B.copy()  # noqa: F841  (visible to the formula)
    fit = fk.fregre_knn("y ~ x + I(a^powers[0]) + extra", make_frame(), k=K)
    powers[0], extra[:] = 5, 0
    assert_allclose(fit.params, fit_linear_coefficients([A**2, B]))
    assert_allclose(fit.predict(make_frame(extra=B)), fit.fitted_values)
    assert_allclose(fit.update().params, fit.params)
    assert_allclose(fk.fregre_knn("Y ~ X", k=K).fitted_values, HAT_MATRIX @ Y)


@pytest.mark.parametrize(
    "candidates",
    ["1:3", "c(1, 2, 3)", "[1, 2, 3]", "range(1, 4)", "seq(3, 1)", "seq(from=1, to=3)",
     "seq(1, 3, length.out=3)"],
)  # fmt: skip
def test_vector_arguments_are_cross_validated(candidates):
    fit = fk.fregre_knn(f"b ~ pca(x, q={candidates})", make_frame())
    errors = [fk.fregre_knn(f"b ~ pca(x, {q})", make_frame()).cv_error for q in (1, 2, 3)]
    assert_allclose(fit.cv.groupby("semimetric").error.min(), errors)
    assert fit.formula_opt == f"b ~ pca(x, q={np.argmin(errors) + 1})"


IN_RANGE = (GRID >= 0.2) & (GRID <= 0.7)
EXPECTED_DISTANCES = {
    "lp(x, w=GRID^2)": compute_l2_distances(NEW_X, weight=GRID**2),
    "lp(x, w=lambda t: 1 + t)": compute_l2_distances(NEW_X, weight=1 + GRID),
    "lp(x, p=Inf)": np.abs(NEW_X[:, None] - X).max(axis=2),
    "between(x, 0.2, 0.7)": compute_l2_distances(
        NEW_X[:, IN_RANGE], X[:, IN_RANGE], GRID[IN_RANGE]
    ),
    "I(x^2)": compute_l2_distances(NEW_X**2, X**2),
    "log(x + 10)": compute_l2_distances(np.log(NEW_X + 10), np.log(X + 10)),
    "metric(x, compute_cityblock)": np.abs(NEW_X[:, None] - X).sum(axis=2),
    "lp(x, share=1) + lp(abs(x), share=3)": np.sqrt(
        compute_l2_distances(NEW_X) ** 2 / np.mean(compute_l2_distances(X) ** 2)
        + 3
        * compute_l2_distances(abs(NEW_X), abs(X)) ** 2
        / np.mean(compute_l2_distances(abs(X), abs(X)) ** 2)
    ),
}


@pytest.mark.parametrize("term", EXPECTED_DISTANCES)
def test_distance_terms_match_brute_force(term):
    fit = fk.fregre_knn(f"y ~ {term}", make_frame(), k=K)
    assert_allclose(fit.predict(NEW_X), compute_knn_weights(EXPECTED_DISTANCES[term]) @ Y)


def test_euclid_dot_expands_to_numeric_columns():
    scaled = np.column_stack([A / A.std(), B / B.std()])
    expected = compute_knn_weights(np.linalg.norm(scaled[:, None] - scaled, axis=2)) @ Y
    fit = fk.fregre_knn("y ~ euclid(. - count)", make_frame(), k=K)
    assert fit.formula_opt == "y ~ euclid(a, b)"
    assert_allclose(fit.fitted_values, expected)


def test_precomputed_distances_exclude_dropped_row():
    with pytest.warns(fk.FdaknnWarning, match="dropped"):
        fit = fk.fregre_knn(
            "y ~ precomputed(D)",
            {"y": copy_with_value(Y, 0, np.nan), "D": compute_l2_distances(X)},
            k=K,
        )
    assert_allclose(
        fit.predict({"D": compute_l2_distances(NEW_X)}),
        compute_knn_weights(compute_l2_distances(NEW_X, X[1:])) @ Y[1:],
    )


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ auto(x)",
        "log(a) ~ deriv(between(x, 0.1, 0.9), 0:2) + . - count",
        "y ~ pca(x, 1:2) + euclid(a, b, scale=FALSE)",
        "y ~ lp(x, c(1, Inf), w=GRID) + I(a > 2 & !(g %in% c('u')))",
        "cbind(y, b) ~ fourier(x, nbasis=c(3, 5), quadrature='gauss6')",
    ],
)
def test_formula_opt_reproduces_fit(formula):
    fit = fk.fregre_knn(formula, make_frame(), degree=0, average=False)
    refit = fk.fregre_knn(fit.formula_opt, make_frame(), k=fit.k_opt)
    assert len(refit.cv) == 1
    assert_allclose(refit.fitted_values, fit.fitted_values)


@pytest.mark.parametrize("response", ["cbind(y, a)", "y + a"])
def test_multiple_responses_are_predicted_as_columns(response):
    actual = fk.fregre_knn(f"{response} ~ x", make_frame(), k=K).predict(NEW_X)
    assert list(actual) == ["y", "a"]
    assert_allclose(actual, NEW_WEIGHTS @ np.column_stack([Y, A]))


def test_sum_inside_identity_is_single_response():
    assert_allclose(
        fk.fregre_knn("I(y + a) ~ x", make_frame(), k=K).predict(NEW_X), NEW_WEIGHTS @ (Y + A)
    )


def test_curve_response_keeps_its_grid():
    response = np.column_stack([Y, A, B])
    actual = fk.fregre_knn("z ~ x", make_frame(z=fk.fdata(response, [0, 1, 5])), k=K).predict(NEW_X)
    assert_array_equal(actual.grid_points[0], [0, 1, 5])
    assert_allclose(actual.data_matrix[:, :, 0], NEW_WEIGHTS @ response)


@pytest.mark.parametrize(
    ("term", "column", "is_complete"),
    [
        ("cut(a, c(1.3, 2, 3))", A > 2, A > 1.3),
        ("I(sqrt(a - 1.3) > 1)", A > 2.3, A > 1.3),
        ("I(!(sqrt(a - 1.3) > 1) & b < 9)", A <= 2.3, A > 1.3),
        ("ifelse(sqrt(a - 1.3) > 1, b, 0)", B * (A > 2.3), A > 1.3),
        ("I(b * (sqrt(a - 1.3) > 1))", B * (A > 2.3), A > 1.3),
    ],
)
def test_missing_values_propagate_through_terms(term, column, is_complete):
    with pytest.warns(fk.FdaknnWarning, match=f"{ROW_COUNT - is_complete.sum()} rows with missing"):
        fit = fk.fregre_knn(f"y ~ x + {term}", make_frame(), k=K)
    assert_allclose(fit.params, fit_linear_coefficients([column], is_complete))
    with pytest.warns(fk.FdaknnWarning, match="NaN"):
        assert_array_equal(fit.predict(make_frame()).notna(), is_complete)


@pytest.mark.parametrize("term", ["I(g > 'u')", "euclid(g > 'u', share=1)"])
def test_ordered_levels_keep_order_in_newdata(term):
    fit = fk.fregre_knn(f"y ~ x + {term}", make_frame(g=pd.Categorical(G, list("wuv"), True)), k=K)
    equivalent = fk.fregre_knn(
        f"y ~ x + {term.replace('> ', '!= ')}", make_frame(g=np.where(IS_V, G, "u")), k=K
    )
    assert_allclose(fit.predict(make_frame()), equivalent.fitted_values)


def test_newdata_may_differ_in_dtype_and_levels():
    fit = fk.fregre_knn("y ~ x + g + count", make_frame(g=pd.Categorical(G, list("zwvu"))), k=K)
    assert list(fit.params.index) == ["g[T.v]", "g[T.u]", "count"]
    z, beta = np.column_stack([IS_V, G == "u", COUNT]), fit.params.to_numpy()
    expected = NEW_WEIGHTS @ (Y - z @ beta) + beta[0] + beta[2]
    for g, count in (("v", 1), (pd.Categorical(["v"] * 6), np.ones(6, bool))):
        assert_allclose(fit.predict({"x": NEW_X, "g": g, "count": count}), expected)


def test_aggregate_is_computed_once_on_all_rows():
    data = make_frame(x=fk.fdata(copy_with_value(X, Y.argmax(), np.nan), GRID))
    with pytest.warns(fk.FdaknnWarning, match="5 rows with missing"):
        fit = fk.classif_knn("cut(y, c(quantile(y, 0.1), median(y), Inf)) ~ x", data, k=K)
    assert f"({np.median(Y):.3g},Inf]" in set(fit.fitted_values)


def test_new_responses_use_training_aggregate():
    design = Design("I(y - median(y)) ~ x", make_frame(), {}, DEFINITIONS)
    (values,) = design.evaluate_responses(make_frame().iloc[:3]).values()
    assert_allclose(values, Y[:3] - np.median(Y))


def test_factor_codes_use_training_levels():
    fit = fk.fregre_knn("y ~ x + as.integer(g)", make_frame(g=pd.Categorical(G, list("wuv"))), k=K)
    assert_allclose(fit.params, fit_linear_coefficients([1 + (G == "u") + 2 * IS_V]))
    assert_allclose(fit.predict(make_frame()[IS_V]), fit.fitted_values[IS_V])
    with pytest.raises(fk.FormulaError, match="lack 'z'"):
        fit.predict(make_frame(g="z"))


@pytest.mark.parametrize("curves", [X, fk.fdata(X), pd.DataFrame(X).add_prefix("t")])
def test_scalar_column_broadcasts_per_curve(curves):
    distances = fk.distances("I(x / a)", {"x": curves, "a": A})
    assert_allclose(distances, fk.distances("x", {"x": X / A[:, None]}))


def test_list_literals_stay_lists_and_caller_lists_are_vectors():
    halves = [0.5, 1]  # noqa: F841  (read by the formula)
    fit = fk.fregre_knn(
        "y ~ lp(x, w=[1] * 10 + [2] * 20) + I(count %in% (2 * halves))", make_frame()
    )
    equivalent_formula = "y ~ lp(x, w=1 + (1:30 > 10)) + I(count == 1 | count == 2)"
    assert_allclose(
        fit.fitted_values, fk.fregre_knn(equivalent_formula, make_frame()).fitted_values
    )


def test_caller_function_is_called_or_named_in_error():
    from sklearn.preprocessing import scale  # noqa: F401  (read by the formula)

    def snv(x):
        return x - x.mean(axis=1, keepdims=True)

    assert_allclose(fk.distances("snv(x)", {"x": X}), fk.distances("x", {"x": snv(X)}))
    for formula, message in {
        "y ~ snv(x)": "formula's own snv",
        "y ~ x + scale(a)": "sklearn",
    }.items():
        with pytest.raises(fk.FormulaError, match=message):
            fk.fregre_knn(formula, make_frame())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + mean(x)", "not curves"),
        ("mean(x) ~ x", "not curves"),
        ("y ~ x + a + b > 2", r"inside I\(\)"),
        ("y ~ x + (a + b > 2)", r"inside I\(\)"),
        ("y ~ x + a +", "cannot be read"),
        ("y ~ x + I(a + max(b) * 0)", "depends on the other rows"),
        ("y ~ x + I(count %in% 1:1e9)", "at most 1,000,000"),
        ("y ~ I(x.data_matrix[:, :, 0] - GRID)", "atleast_2d"),
        (f"y ~ x + I({' + '.join('a' * 2000)})", "too long a chain"),
    ],
    ids=lambda text: text[:30],
)
def test_unsupported_formula_raises_formula_error(formula, message):
    with pytest.raises(fk.FormulaError, match=message):
        fk.fregre_knn(formula, make_frame())


def test_formula_with_too_many_columns_is_rejected():
    wide = (
        pd.DataFrame(np.random.default_rng(0).normal(size=(ROW_COUNT, 600)))
        .add_prefix("v")
        .assign(y=Y)
    )
    with pytest.raises(fk.FormulaError, match=r"euclid\(\.\)"):
        fk.fregre_knn("y ~ .", wide)
    with pytest.raises(fk.FormulaError, match="at most 10,000 terms"):
        fk.fregre_knn("y ~ .^2", wide)
    with pytest.raises(fk.InputError, match="599 linear columns cannot be estimated"):
        fk.fregre_knn(f"y ~ euclid(v0) + {' + '.join(wide.columns[1:-1])}", wide)
