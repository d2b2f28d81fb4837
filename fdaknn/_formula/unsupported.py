"""Detection of expressions that could be evaluated, but would give a different result from R."""

import ast
from collections.abc import Collection, Mapping

import pandas as pd

from fdaknn._curves.curves import Curves
from fdaknn._formula.functions import FORMULA_FUNCTIONS, StatefulFunction
from fdaknn._formula.linear import LINEAR_FUNCTIONS
from fdaknn._formula.scope import Scope
from fdaknn._formula.trees import PYTHON_SCOPE_NODES, get_callee_name
from fdaknn._frames.table import Column, MatrixColumn


def find_batch_summaries(node: ast.AST, scope: Scope, variables: Collection[str]) -> list[ast.Call]:
    """Return the summaries of row `variables` in `node` that R would recompute on each batch."""
    function = scope.namespace.get(get_callee_name(node))
    children = [] if isinstance(node, PYTHON_SCOPE_NODES) else list(ast.iter_child_nodes(node))
    if (
        isinstance(node, ast.Call)
        and isinstance(function, StatefulFunction)
        and function.is_summary
    ):
        return [node] * any(getattr(part, "id", None) in variables for part in ast.walk(node))
    if isinstance(node, ast.Call) and get_callee_name(node) in ("scale", *LINEAR_FUNCTIONS):
        children = list(node.args[:1])  # R too fixes the other arguments at the fit.
    return [
        summary for child in children for summary in find_batch_summaries(child, scope, variables)
    ]


def format_batch_dependence_error(name: str) -> str:
    """Return the error message for the predictor `name`, whose value depends on other rows."""
    return (
        f"The value of {name} in one row depends on the other rows, so predictions would depend "
        "on their batch. Compute it as a column beforehand, or use center() or scale()."
    )


def is_ambiguous_indexing(node: ast.AST, columns: Mapping[str, Column]) -> bool:
    """Return True if `node` indexes a vector in `columns`, or an R function's result, by position.

    R would count that position from 1, and Python from 0.
    """
    if not isinstance(node, ast.Subscript) or isinstance(node.slice, ast.Tuple):
        return False
    value, descendants = node.value, list(ast.walk(node.value))
    inputs = [
        columns[child.id]
        for child in descendants
        if isinstance(child, ast.Name) and child.id in columns
    ]
    if any(isinstance(column, Curves | MatrixColumn) for column in inputs):
        return False  # A channel or a column, by its label.
    if isinstance(value, ast.Call):
        return get_callee_name(value) in FORMULA_FUNCTIONS
    return bool(inputs) and not isinstance(value, ast.Attribute | ast.Subscript)


def is_random_effect(tree: ast.expr, columns: Mapping[str, Column]) -> bool:
    """Return True if `tree` is `a | b`, where `b` is one of `columns` and has over two values."""
    if not (isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.Or)):
        return False
    column = columns.get(getattr(tree.values[-1], "id", ""))
    is_vector = column is not None and not isinstance(column, Curves | MatrixColumn)
    return is_vector and pd.Series(column).nunique() > 2
