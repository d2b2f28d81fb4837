"""Migration of formulas stored in format 1, so that they evaluate to the same values as then.

Only parts whose meaning has changed are rewritten, since their text names the coefficients.
"""

import ast
import copy
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from fdaknn._curves.curves import Curves
from fdaknn._formula.coercion import FormulaValue, is_factor, is_text
from fdaknn._formula.design import Design
from fdaknn._formula.linear import LINEAR_FUNCTIONS
from fdaknn._formula.scope import Scope
from fdaknn._formula.syntax import TermRegistry, Translation, quote_name, split_top_level
from fdaknn._formula.terms import format_term, parse_distance_call
from fdaknn._formula.trees import (
    OPERATOR_NAMES,
    PYTHON_SCOPE_NODES,
    get_callee_name,
    is_python_list,
    make_call_node,
    parse_code,
    unparse_tree,
)
from fdaknn._formula.unsupported import find_batch_summaries, is_ambiguous_indexing
from fdaknn._frames.fdatagrid import is_functional
from fdaknn._frames.table import (
    Column,
    MatrixColumn,
    VariableTable,
    convert_to_column,
    find_missing_rows,
)
from fdaknn.exceptions import FdaknnError

# Templates for the summaries as format 1 computed them, on each batch of rows.
_NUMPY_SUMMARIES = {
    "mean": "np.nanmean(A)", "median": "np.nanmedian(A)", "sd": "np.nanstd(A, ddof=1)",
    "quantile": "np.nanquantile(A, B)", "min": "np.min(A)", "max": "np.max(A)", "sum": "np.sum(A)",
}  # fmt: skip
# Functions that NumPy computes in half precision for boolean input.
_HALF_PRECISION_FUNCTIONS = (
    "log", "log2", "log10", "log1p", "exp", "sqrt", "sin", "cos", "tan", "tanh",
)  # fmt: skip
# The functions that may need rewriting, with the names of their positional parameters.
_PARAMETER_NAMES = {
    **dict.fromkeys(_NUMPY_SUMMARIES, ("x", "probs")),
    **dict.fromkeys(("c", "floor", "ceiling", "as_integer", *_HALF_PRECISION_FUNCTIONS), ("x",)),
    "round": ("x", "digits"),
    "cut": ("x", "breaks", "labels"), "relevel": ("x", "ref"), "scale": ("x", "center", "scale"),
    "ifelse": ("test", "yes", "no"), "seq": ("from_", "to", "by"),
}  # fmt: skip
# Functions that do not produce a missing value from complete input.
_NEVER_MISSING = ("c", "seq", "range", "abs", "__in", *_NUMPY_SUMMARIES)
# Matches quoted text, so that it can be skipped, or "<-", which format 1 read as "< -".
_QUOTES_OR_ARROW = re.compile(r"""([`'"])(?:\\.|(?!\1).)*\1|<-""")
# Matches a call whose value depends on which rows are present.
_SUMMARY_CALL = re.compile(rf"(?<![\w.])({'|'.join(_NUMPY_SUMMARIES)}|scale)\(")


def migrate_formula_v1(
    formula: str,
    data: dict[str, Column],
    caller_scope: Mapping[str, FormulaValue],
    terms: TermRegistry,
    groups: str | None = None,
) -> tuple[str, dict[str, Column]]:
    """Return `formula` and its variables `data`, changed to give the values of format 1.

    `caller_scope` holds the stored constants, and `groups` names the variable of group labels.
    """
    left, _, right = split_top_level(formula, ("~",))
    pieces = split_top_level(right, ("+", ":"))
    pieces[::2] = [
        _migrate_expression(piece, data, caller_scope, terms, is_term=True) for piece in pieces[::2]
    ]
    right = "".join(" + " if piece == "+" else piece for piece in pieces)
    formula = f"{_migrate_expression(left, data, caller_scope, terms, is_term=False)} ~ {right}"
    if not _SUMMARY_CALL.search(formula):
        return formula, data
    # In format 1, summaries used only the rows that the fit kept, so mask the others.
    required_names = [name for name in data if f"between({quote_name(name)}," not in formula]
    is_dropped = np.any([find_missing_rows(data[name]) for name in required_names], axis=0)
    while True:
        data = {name: _mask_rows(column, is_dropped) for name, column in data.items()}
        design = Design(formula, data, caller_scope, terms, groups=groups, na_action="quiet")
        complete_row_indices = design.rows.complete_row_indices
        if len(complete_row_indices) == (~is_dropped).sum():
            return formula, data
        is_dropped = ~np.isin(np.arange(len(is_dropped)), complete_row_indices)


def _mask_rows(column: Column, mask: FormulaValue) -> Column:
    """Return a vector `column` with missing values at `mask`. Curves and matrices are unchanged."""
    if isinstance(column, Curves | MatrixColumn) or not mask.any():
        return column
    series = pd.Series(column, dtype=None if is_factor(column) else object)
    return convert_to_column(series.mask(mask), "")


def _fill_template(template: str, *operands: ast.expr) -> ast.expr:
    """Return the syntax tree of `template`, with `operands` substituted for A and B."""
    codes = dict(zip("AB", map(unparse_tree, operands), strict=False))
    code = re.sub(r"\b[AB]\b", lambda match: f"({codes[match[0]]})", template)
    return copy.deepcopy(parse_code(code))


def _migrate_expression(
    text: str,
    data: Mapping[str, Column],
    caller_scope: Mapping[str, FormulaValue],
    terms: TermRegistry,
    is_term: bool,
) -> str:
    """Return the migrated `text` of one factor of a term if `is_term`, else of the response."""
    text = _QUOTES_OR_ARROW.sub(lambda match: "< -" if match[0] == "<-" else match[0], text)
    translation = Translation(f"{text} ~", data, terms)
    current_code = translation.left
    # In format 1, %in% has the precedence of Python's `in`.
    code = re.sub(r"\s*% __in %\s*", " in ", current_code)
    scope = Scope(translation, VariableTable(data), caller_scope)
    columns = {
        placeholder: data[name]
        for placeholder, name in translation.variables.items()
        if name in data
    }
    scope.capture_constants(code, columns, [*LINEAR_FUNCTIONS, *terms, "cbind"])
    tree = copy.deepcopy(parse_code(code))
    predictor_nodes = [tree] if is_term else []
    if is_term and (term := parse_distance_call(code, translation)) and isinstance(tree, ast.Call):
        predictor_nodes = tree.args[: len(term.data_codes)]
    summaries = [
        node
        for predictor in predictor_nodes
        for node in find_batch_summaries(predictor, scope, columns)
    ]
    tree = _Format1Rewriter(scope, columns, summaries).visit(tree)
    is_unchanged = ast.dump(tree) == ast.dump(parse_code(current_code))
    code = current_code if is_unchanged else unparse_tree(tree)
    return format_term(code, translation) if is_term else translation.format_code(code)


class _Format1Rewriter(ast.NodeTransformer):
    """Makes format 1's operators and functions explicit, wherever R's semantics differ.

    `columns` holds the training rows, and `summaries` the calls that were computed on each batch.
    """

    def __init__(self, scope: Scope, columns: dict[str, Column], summaries: list[ast.Call]) -> None:
        self._scope, self._columns, self._summaries = scope, columns, summaries
        self._in_python_scope = False

    def _evaluate_node(self, node: ast.expr) -> FormulaValue:
        """Return the value of `node` on the training rows, or 0 if it cannot be evaluated alone."""
        try:
            return self._scope.evaluate_code(unparse_tree(node), self._columns)
        except FdaknnError:
            return 0

    def visit(self, node: ast.AST) -> ast.expr:
        """Visit `node`, tracking whether it lies inside a lambda or a comprehension."""
        was_in_python_scope = self._in_python_scope
        self._in_python_scope = was_in_python_scope or isinstance(node, PYTHON_SCOPE_NODES)
        transformed: ast.expr = super().visit(node)
        self._in_python_scope = was_in_python_scope
        return transformed

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        """Keep 0-based indexing, by converting the indexed value with `np.asarray`."""
        self.generic_visit(node)
        if is_ambiguous_indexing(node, self._columns):
            node.value = _fill_template("np.asarray(A)", node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        """Keep Python's arithmetic on lists and text, and NumPy's broadcasting of a vector."""
        self.generic_visit(node)
        if self._in_python_scope or is_python_list(node) or type(node.op) not in OPERATOR_NAMES:
            return node
        values = [self._evaluate_node(node.left), self._evaluate_node(node.right)]
        dimensions = sorted(
            getattr(value, "ndim", 0) for value in values if not is_functional(value)
        )
        is_list_operation = isinstance(node.op, ast.Add | ast.Mult) and not any(dimensions)
        is_list_operation &= any(isinstance(value, list | tuple) for value in values)
        is_vector = [np.ndim(value) == 1 for value in values if not is_functional(value)]
        if (
            is_list_operation
            or any(map(is_text, values))
            or (any(is_vector) and max(dimensions) > 1)
        ):
            operation = f"__import__('operator').{OPERATOR_NAMES[type(node.op)]}(A, B)"
            return _fill_template(operation, node.left, node.right)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        """Keep the rule that text never equals a number, and otherwise restore `%in%`."""
        self.generic_visit(node)
        (operation, *chained_operations), left, right = node.ops, node.left, node.comparators[0]
        if chained_operations:
            return node
        is_mixed = is_text(self._evaluate_node(left)) != is_text(self._evaluate_node(right))
        if isinstance(operation, ast.In) and not is_mixed and not self._in_python_scope:
            return make_call_node("__in", left, right)
        if isinstance(operation, ast.Eq | ast.NotEq) and is_mixed and not self._in_python_scope:
            name = "equal" if isinstance(operation, ast.Eq) else "not_equal"
            return _fill_template(f"np.{name}(np.asarray(A, 'O'), np.asarray(B, 'O'))", left, right)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        """Keep the rule that a missing operand always makes `&` and `|` missing."""
        self.generic_visit(node)
        descendants = [descendant for operand in node.values for descendant in ast.walk(operand)]
        can_be_missing = any(
            isinstance(descendant, ast.Div | ast.Pow | ast.Mod | ast.FloorDiv)
            or (
                isinstance(descendant, ast.Call)
                and get_callee_name(descendant) not in _NEVER_MISSING
            )
            for descendant in descendants
        )
        if not can_be_missing:
            return node
        extreme = make_call_node("pmin" if isinstance(node.op, ast.And) else "pmax", *node.values)
        return _fill_template("A > 0", extreme)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """Replace a call to a built-in formula function whose result differs from format 1's."""
        name, is_batch_summary = get_callee_name(node), node in self._summaries
        self.generic_visit(node)
        if name in self._scope.constants or name not in _PARAMETER_NAMES:
            return node
        arguments = dict(zip(_PARAMETER_NAMES[name], node.args, strict=False))
        arguments |= {str(keyword.arg): keyword.value for keyword in node.keywords}
        uses_builtin = len(arguments) > 1 or isinstance(
            arguments.get("x"), (ast.List, *PYTHON_SCOPE_NODES)
        )
        if name in ("min", "max", "sum", "round") and uses_builtin:  # These were Python's builtins.
            node.func = _fill_template(f"__import__('builtins').{name}")
            return node
        if is_batch_summary:
            return _fill_template(_NUMPY_SUMMARIES[name], *arguments.values())
        values = {key: self._evaluate_node(argument) for key, argument in arguments.items()}
        return _migrate_call(node, arguments, values) or node


def _migrate_call(
    node: ast.Call, arguments: dict[str, ast.expr], values: dict[str, FormulaValue]
) -> ast.expr | None:
    """Return an expression with format 1's result for the call `node`; None if it is unchanged.

    `arguments` and `values` hold the syntax tree and the value of each argument, by name.
    """
    match get_callee_name(node):
        case "cut" if values.get("labels") is False:
            return _fill_template("I(A - 1)", node)
        case "relevel" if not isinstance(values["ref"], str):
            return _fill_template("C(A, Treatment(B))", arguments["x"], arguments["ref"])
        case "as_integer" | "c" as name if is_factor(values.get("x")):
            return make_call_node(
                name, *(_fill_template("np.asarray(A)", argument) for argument in node.args)
            )
        case name if name in _HALF_PRECISION_FUNCTIONS and _has_boolean_dtype(values.get("x")):
            return _fill_template(f"np.{name}(A)", arguments["x"]) if len(node.args) == 1 else None
        case "scale" if not all(isinstance(values[key], bool) for key in {*values} - {"x"}):
            settings = ", ".join(f"{key}={bool(values[key])}" for key in values if key != "x")
            return _fill_template(f"scale(A, {settings})", arguments["x"])
        case "ifelse":
            yes, no = values["yes"], values["no"]
            parts = [
                arguments["test"],
                *(_fill_template("np.asarray(A)", arguments[key]) for key in ("yes", "no")),
            ]
            if not np.ndim(values["test"]) or is_text(yes) != is_text(no):
                return ast.Call(_fill_template("np.where"), parts, [])
            return make_call_node("ifelse", *parts) if is_factor(yes) or is_factor(no) else None
        case "seq" if by := values.get("by"):  # It could overshoot by rounding, or be empty.
            count = int(np.floor((values["to"] - values["from_"]) / by + 1e-10)) + 1
            if count < 1 or (values["from_"] + by * (count - 1) - values["to"]) * by > 0:
                return _fill_template(
                    f"A + B * np.arange({count})", arguments["from_"], arguments["by"]
                )
        case "floor" | "ceiling" | "as_integer" if (
            get_callee_name(inner := arguments.get("x", node)) == "log"
        ):
            assert isinstance(inner, ast.Call)
            operands = [*inner.args, *(keyword.value for keyword in inner.keywords)]
            if len(operands) == 2:
                log_ratio = _fill_template("log(A) / log(B)", *operands)
                return make_call_node(get_callee_name(node), log_ratio)
    return None


def _has_boolean_dtype(value: FormulaValue) -> bool:
    """Return True if `value` has NumPy's boolean dtype."""
    return bool(getattr(value, "dtype", None) == np.dtype(bool))
