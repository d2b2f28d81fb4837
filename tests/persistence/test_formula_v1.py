"""Formulas stored in format 1 (release 0.1.0) evaluate to the same values after migration."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fdaknn._formula.design import Design
from fdaknn._frames.table import MatrixColumn
from fdaknn._migrations.formula_v1 import migrate_formula_v1
from fdaknn._semimetrics.terms import DEFINITIONS

A, J = np.array([3, 9, 14, 25, 31, 2, 4, 6]), np.array([1, 2, 3, 1, 2, 3, 1, 2])
F = pd.Categorical.from_codes(J - 1, ["10", "20", "50"])
DATA = {"y": A / 7, "x": MatrixColumn(np.eye(8)[:, :3]), "a": A, "j": J, "f": F}
CALLER_VARIABLES = {"v": [1, 2, 3]}


def build_migrated_design(formula, data=DATA):
    """Migrate `formula`, then rebuild its design from the expanded text, as a reload does."""
    formula, data = migrate_formula_v1(formula, data, CALLER_VARIABLES, DEFINITIONS)
    design = Design(formula, data, CALLER_VARIABLES, DEFINITIONS, na_action="quiet")
    return Design(
        design.parsed_formula.format_expanded(),
        design.variables,
        CALLER_VARIABLES,
        DEFINITIONS,
        na_action="quiet",
    )


EXPECTED_COLUMNS = {
    "I(10 * a // 10)": [A],
    "I(a * j %in% c(2, 3, 4, 6))": [np.isin(A * J, [2, 3, 4, 6])],
    "I(a %in% (2 * c(1, 2, 3)))": [A <= 3],
    "I(a %in% (2 * v))": [A <= 3],
    "I(a %in% c(range(4, 3), 9))": [A == 9],
    "ifelse(f == 10, 0, a)": [A],
    "ifelse(f %in% c(10), 0, a)": [A],
    "ifelse(TRUE, a, 0)": [A],
    "as.numeric(ifelse(a > 0, f, '1'))": [[10, 20, 50] * 2 + [10, 20]],
    "as.integer(f)": [[10, 20, 50] * 2 + [10, 20]],
    "cut(a, c(0, 5, 20, Inf), labels=FALSE)": [np.digitize(A, [5, 20])],
    "I(a > 10 & log(a - 5) > 1)": [A[A > 5] > 10],
    "relevel(f, ref=2)": [J == 1, J == 2],
    "relevel(factor(j), ref=1)": [J == 2, J == 3],
    "scale(a, center=2, scale=3)": [(A - A.mean()) / A.std(ddof=1)],
    "round(a * 0.05, 1)": [np.round(A * 0.05, 1)],
    "I(a * c(1, 2)[1])": [2 * A],
    "exp(a > 5)": [np.exp(A > 5)],
    "I(a %in% c(seq(1, 9, by=-1), 4))": [A == 4],
    "a > 5 + j": [A > 5, J],
    "I(5 - a<-1)": [A > 6],
}


@pytest.mark.parametrize("terms", EXPECTED_COLUMNS)
def test_migrated_linear_terms_keep_values(terms):
    design = build_migrated_design(f"y ~ x + {terms}")
    z = design.rows.z * design.z_scale + design.z_center
    assert_allclose(z.T, np.array(EXPECTED_COLUMNS[terms], float), atol=1e-12)


def test_vector_broadcasts_along_matrix_rows():
    (curves,) = build_migrated_design("y ~ lp(x - v)").rows.inputs
    assert_allclose(curves.flat, DATA["x"].values - [1, 2, 3])


def test_aggregates_use_complete_rows_only():
    data = DATA | {"y": np.where(A == 31, np.nan, A)}
    design = build_migrated_design("I(y - mean(a)) ~ x + sqrt(a - 3)", data)
    complete_values = A[(A >= 3) & (A != 31)]
    assert_allclose(design.responses["I(y - mean(a))"], complete_values - complete_values.mean())


def test_migration_preserves_text_of_unaffected_formula():
    formula = "log(y) ~ pca(x, range(1, 3)) + I(a > 2 & !(f %in% c('10'))):j + relevel(f, '20')"
    assert migrate_formula_v1(formula, DATA, CALLER_VARIABLES, DEFINITIONS)[0] == formula
