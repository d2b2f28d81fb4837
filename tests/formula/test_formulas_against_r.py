"""Expressions match the R results written by data/r_formulas.R, or raise an error."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fdaknn as fk
from fdaknn._formula.design import Design
from fdaknn._formula.parsing import ParsedFormula
from fdaknn._formula.syntax import Translation
from fdaknn._frames.table import VariableTable
from fdaknn._semimetrics.terms import DEFINITIONS

DATA_DIRECTORY = Path(__file__).parent / "data"
ROWS = pd.read_csv(DATA_DIRECTORY / "r_rows.csv", dtype={"s": str, "f": str})
ROWS["f"] = pd.Categorical(ROWS.f, ["50", "5", "10", "20"])
ROWS["o"] = pd.Categorical(ROWS.o, ["lo", "mid", "hi"], ordered=True)
DATA = {"rows": ROWS, "x": np.eye(len(ROWS))}
EXPRESSIONS = pd.read_csv(DATA_DIRECTORY / "r_expressions.csv", keep_default_na=False)
LINEAR_TERMS = pd.read_csv(DATA_DIRECTORY / "r_linear_terms.csv")

# Error messages for the unsupported expressions that R evaluates without a warning.
UNSUPPORTED_PATTERN = re.compile(
    r"the levels \(.*\) lack|order these numbers as text|a factor's positions|differ in length"
    r"|TypeError: .* argument|breaks listed|labels requires levels=|count positions from 1"
    r"|\* !p\) cannot be read"
)


def parse_floats(text):
    """Parse semicolon-separated numbers, with NA as NaN."""
    return np.array(text.replace("NA", "nan").split(";"), float)


def evaluate_response(formula):
    """Return the response of `formula` on all rows, and the parsed formula."""
    table = VariableTable(DATA)
    parsed_formula = ParsedFormula(Translation(formula, table, DEFINITIONS), table, {}, ())
    return parsed_formula.scope.evaluate_column(
        parsed_formula.response_codes[0], parsed_formula.columns
    ), parsed_formula


def format_as_r(values):
    """Return `values` as the strings that R's `as.character` gives."""
    return [
        "NA" if pd.isna(value) else str(value).upper() if isinstance(value, bool) else
        value if isinstance(value, str) else f"{value:.15g}"
        for value in pd.Series(values).tolist()
    ]  # fmt: skip


def matches_reference(values, reference):
    # R's ifelse returns a logical vector if all the selected values are logical.
    if reference.kind == "numeric" or (reference.kind == "logical" and values.dtype.kind in "fi"):
        expected = parse_floats(reference.values.replace("TRUE", "1").replace("FALSE", "0"))
        values = pd.Series(values).astype(float)
        return np.allclose(values, expected, rtol=1e-10, atol=1e-12, equal_nan=True)
    levels, labels = (text.replace(" Inf", "Inf").split(";") for text in reference[-2:])
    return format_as_r(values) == labels and (
        reference.kind != "factor" or format_as_r(values.categories) == levels
    )


def describe_mismatch(reference):
    """Return how the expression's result differs from R's, or None if that is acceptable."""
    try:
        values, parsed_formula = evaluate_response(f"I({reference.expression}) ~ x")
    except fk.FdaknnError as error:
        return None if reference.doubtful or UNSUPPORTED_PATTERN.search(str(error)) else str(error)
    if reference.kind == "error" or not matches_reference(values, reference):
        return f"{format_as_r(values)} for {reference.values}"
    if not matches_reference(evaluate_response(parsed_formula.format_expanded())[0], reference):
        return f"stored as {parsed_formula.format_expanded()}"
    return None


def test_expressions_match_r():
    mismatches = {row.expression: describe_mismatch(row) for row in EXPRESSIONS.itertuples()}
    assert {expression: mismatch for expression, mismatch in mismatches.items() if mismatch} == {}


@pytest.mark.parametrize("reference", list(LINEAR_TERMS.itertuples()), ids=LINEAR_TERMS.terms)
def test_linear_terms_match_r(reference):
    complete_row_indices = parse_floats(reference.rows).astype(int) - 1
    expected = parse_floats(reference.values).reshape(-1, len(complete_row_indices))
    formula = f"x + {reference.terms}"
    for _ in ("as written", "as stored"):
        design = Design(formula, DATA, {}, DEFINITIONS, na_action="quiet")
        formula = design.parsed_formula.format_expanded()
        z = design.rows.z * design.z_scale + design.z_center
        assert design.rows.complete_row_indices.tolist() == complete_row_indices.tolist()
        # patsy orders the columns differently from R.
        order = [np.abs(z.T - column).sum(axis=1).argmin() for column in expected]
        assert sorted(order) == list(range(z.shape[1]))
        assert_allclose(z.T[order], expected, rtol=1e-9, atol=1e-10)
    single_row = {**ROWS.iloc[complete_row_indices[-1]], "x": DATA["x"][:1]}
    assert_allclose(design.evaluate_predictors(single_row).z, design.rows.z[-1:], atol=1e-12)
