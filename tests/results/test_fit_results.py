"""Attributes, tables and summaries of a fit."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from small_dataset import (
    GRID,
    HAT_MATRIX,
    LOO_WEIGHTS,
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
from tecator_sample import TECATOR_TRAIN

import fdaknn as fk

MARKUP_LABEL = r"<b>50% & $x_1$ \end{tabular}"


@pytest.fixture(scope="module")
def fit():
    return fk.fregre_knn("y ~ x", make_frame(), k=K)


def test_attributes_match_fda_usc_definitions(fit):
    residuals, df = Y - HAT_MATRIX @ Y, np.trace(HAT_MATRIX)
    assert_allclose(fit.residuals, residuals)
    assert_allclose(fit.loo_values, LOO_WEIGHTS @ Y)
    assert_allclose([fit.df, fit.sr2], [df, residuals @ residuals / (ROW_COUNT - df)])
    assert_allclose(fit.r2, 1 - np.mean(residuals**2) / Y.var())
    assert_allclose(fit.r2_loo, 1 - np.mean((Y - LOO_WEIGHTS @ Y) ** 2) / Y.var())
    assert (fit.k_opt, fit.h_opt, fit.degree_opt, fit.ridge_opt) == (K, None, 0, None)


def test_cv_table_matches_brute_force():
    fit = fk.fregre_knn("y ~ x", make_frame(), k=[9, 2, 4])
    loo_distances = compute_l2_distances(X) + np.diag([np.inf] * ROW_COUNT)
    errors = {k: np.mean((Y - compute_knn_weights(loo_distances, k) @ Y) ** 2) for k in (2, 4, 9)}
    assert fit.cv.set_index("k").error.to_dict() == pytest.approx(errors)
    assert fit.k_opt == min(errors, key=errors.get)


def test_neighbors_and_hat_matrix_match_brute_force(fit):
    table = fit.neighbors(pd.DataFrame(NEW_X, list("pqrstu"), GRID))
    neighbor_indices = np.argsort(compute_l2_distances(NEW_X))[:, :K]
    assert list(table["query"]) == list(np.repeat(list("pqrstu"), K))
    assert list(table.neighbor) == list(neighbor_indices.ravel())
    assert_allclose(
        table.distance, np.take_along_axis(compute_l2_distances(NEW_X), neighbor_indices, 1).ravel()
    )
    assert_allclose(table.weight, np.take_along_axis(NEW_WEIGHTS, neighbor_indices, 1).ravel())
    assert_allclose(fit.hat_matrix().toarray(), HAT_MATRIX)
    assert_allclose(fit.hat_matrix(NEW_X).toarray(), NEW_WEIGHTS)


def test_coefficient_table_uses_t_distribution():
    fit = fk.fregre_knn("y ~ x + a + b", make_frame(), k=K)
    table, hat_matrix = fit.tidy(level=0.9), fit.hat_matrix().toarray()
    t_distribution = stats.t(ROW_COUNT - np.trace(hat_matrix))
    assert_allclose(hat_matrix @ Y, fit.fitted_values)
    assert list(table.term) == ["a", "b"]
    assert_allclose(table.estimate, fit_linear_coefficients([A, B]))
    assert_allclose(table.p_value, 2 * t_distribution.sf(abs(table.estimate / table.std_error)))
    assert_allclose(table.conf_high, table.estimate + t_distribution.ppf(0.95) * table.std_error)
    assert_allclose(fit.conf_int(0.1), table[["conf_low", "conf_high"]])


def test_update_changes_formula_options_and_data(fit):
    extended = fit.update(". ~ . + a + b")
    assert_allclose(extended.params, fit_linear_coefficients([A, B]))
    assert_allclose(extended.update("~ . - b").params, fit_linear_coefficients([A]))
    assert_allclose(fit.update("exp(.) ~ .").predict(NEW_X), NEW_WEIGHTS @ np.exp(Y))
    assert_allclose(
        fit.update(k=3).predict(NEW_X), compute_knn_weights(compute_l2_distances(NEW_X), 3) @ Y
    )
    assert_allclose(
        fit.update(data=make_frame()[9:]).predict(NEW_X),
        compute_knn_weights(compute_l2_distances(NEW_X, X[9:])) @ Y[9:],
    )
    assert fit.update(". ~ . - x + pca(x, 2)").formula_opt == "y ~ pca(x, q=2)"


def test_update_excludes_caller_variables_from_dot():
    fit = fk.fregre_knn("y ~ . + I(B^2)", make_frame()[["y", "x", "a"]])
    assert_allclose(fit.update(k=K).params, fit_linear_coefficients([A, B**2]))


def test_glance_and_augment_match_fit(fit):
    row = fit.glance().iloc[0]
    assert (row.formula, row.nobs, row.k, row.r2) == ("y ~ lp(x)", ROW_COUNT, K, fit.r2)
    table = fit.augment()
    assert set(make_frame()) < set(table)
    expected = [HAT_MATRIX @ Y, Y - HAT_MATRIX @ Y, LOO_WEIGHTS @ Y, np.diag(HAT_MATRIX)]
    assert_allclose(table[[".fitted", ".resid", ".loo", ".hat"]].T, expected)
    newdata = make_frame().iloc[[5, 2]]
    table = fit.augment(newdata, interval="prediction")
    assert list(table) == [*make_frame(), ".fitted", ".lower", ".upper", ".novelty"]
    assert_allclose(table.iloc[:, -4:-1], fit.predict(newdata, interval="prediction"))


def test_augment_supports_class_and_curve_responses():
    table = fk.classif_knn("g ~ x", make_frame(), k=K).augment()
    assert_allclose(table[".prob_v"], LOO_WEIGHTS @ (G == "v"), atol=1e-12)
    table = fk.fregre_knn("z ~ x", make_frame(z=fk.fdata(X**2)), k=K).augment()
    assert_allclose(table[".fitted"].array.data_matrix[:, :, 0], HAT_MATRIX @ X**2, atol=1e-12)


def test_summary_counts_duplicates_and_names_outliers():
    rows = [*range(ROW_COUNT), 0, 0, 1]
    data = (
        make_frame(y=copy_with_value(Y, 20, 30))
        .iloc[rows]
        .set_axis(pd.date_range("2020", periods=ROW_COUNT + 3))
    )
    summary = fk.fregre_knn("y ~ x", data, k=10).summary()
    assert summary.facts["Curves"] == "43; 3 duplicates"
    assert summary.facts["Atypical curves"] == "2020-01-21"
    assert summary.facts["Call"] == "fregre_knn('y ~ x', k=10)"


@pytest.mark.parametrize(
    ("formula", "k", "advice"),
    [("y ~ x", [15, 20], "try smaller"), ("b ~ x", [1, 2], "try larger"), ("y ~ x", None, None)],
)
def test_summary_notes_k_at_grid_boundary(formula, k, advice):
    notes = fk.fregre_knn(formula, make_frame(), k=k).summary().notes
    assert [advice in note and "edge" in note for note in notes] == [True] * bool(advice)


def test_summary_keeps_significant_digits_of_small_values():
    fit = fk.fregre_knn("y ~ x + a", make_frame(y=Y * 1e-9), k=K)
    for text in (str(fit.summary()), fit.summary().as_html(), fit.summary().as_latex()):
        assert f"{fit_linear_coefficients([A])[0] * 1e-9:.4g}" in text


def test_degree_search_reports_nested_error():
    fit = fk.fregre_knn("y ~ x", make_frame(), degree="cv")
    assert fit.summary().facts["Nested error"].startswith(f"{fit.nested_error:.4g}")
    assert fit.glance().nested_error[0] == fit.nested_error


@pytest.fixture(params=["regression", "classification"])
def markup_summary(request):
    data = make_frame(g=np.where(G == "u", MARKUP_LABEL, G)).rename(columns={"y": MARKUP_LABEL})
    if request.param == "classification":
        return fk.classif_knn("g ~ x", data).summary()
    return fk.fregre_knn(f"Q('{MARKUP_LABEL}') ~ x + g", data).summary()


def test_html_summary_escapes_labels(markup_summary):
    tree = ElementTree.fromstring(markup_summary._repr_html_())
    assert MARKUP_LABEL in ["".join(cell.itertext()) for cell in tree.iter("th")]
    assert not any(cell.findall("b") for cell in tree.iter("th"))


def test_latex_summary_escapes_labels(markup_summary):
    text = markup_summary.as_latex()
    assert text.count(r"\begin{tabular}") == text.count(r"\end{tabular}")
    assert r"50\% \& \$x\_1\$ \textbackslash{}end\{tabular\}" in text
    assert not re.search(r"(?<!\\)[%$_#]|[<>~^]", text)
    assert text.isascii()


def test_augment_keeps_matrix_with_non_grid_labels():
    other = pd.DataFrame(X[:, :4], columns=["a1", "a1", "a2", "a3"])
    table = fk.fregre_knn("y ~ x", {"y": Y, "x": X, "other": other}).augment()
    assert_allclose(table.other.array.data_matrix[:, :, 0], other)


@pytest.mark.parametrize("encoding", ["ascii", "cp1251"])
def test_summary_encodes_in_non_unicode_encodings(encoding):
    fits = (
        fk.fregre_knn("fat ~ absorp + water", TECATOR_TRAIN),
        fk.classif_knn("fat > 20 ~ absorp", TECATOR_TRAIN),
    )
    for fit in fits:
        assert b"Cross-validated error" in str(fit.summary()).encode(encoding)
