"""Name resolution and evaluation for a formula: the data first, then the caller's scope."""

import ast
import builtins
import copy
import os
import re
import sys
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import FrameType, ModuleType
from typing import Any

import numpy as np

import fdaknn.exceptions
from fdaknn._curves.curves import Curves
from fdaknn._formula.coercion import FormulaValue, to_formula_value
from fdaknn._formula.functions import FORMULA_FUNCTIONS, StatefulFunction
from fdaknn._formula.legacy_functions import LEGACY_FUNCTIONS, LEGACY_KEY
from fdaknn._formula.linear import LINEAR_FUNCTIONS, format_error_cause
from fdaknn._formula.pointwise import is_pointwise_code
from fdaknn._formula.syntax import DOT, Translation
from fdaknn._formula.terms import parse_expression
from fdaknn._formula.trees import PYTHON_SCOPE_NODES, get_callee_name, unparse_tree, vectorize_code
from fdaknn._frames.fdatagrid import to_extension_array
from fdaknn._frames.table import (
    Column,
    VariableTable,
    convert_to_column,
    find_missing_rows,
    take_rows,
)
from fdaknn._utils.formatting import format_items, format_suggestion
from fdaknn._utils.validation import check_range_size, ensure_list

# Stack frames whose file starts with this prefix belong to the package.
_PACKAGE_DIRECTORY = os.path.dirname(fdaknn.exceptions.__file__) + os.sep
# The code names of frames that also see the locals of the frame that encloses them.
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
# Remedies for the R functions that formulas do not provide.
_UNSUPPORTED_FUNCTION_HINTS = {
    "ns": "For a natural spline, write cr(a, df=3, constraints='center').",
    "s": "For a smooth effect, write euclid(a), or a spline such as bs(a, df=4).",
    "ordered": "Write factor(a); for R's polynomial contrasts, C(a, Poly).",
    "is.na": "Rows with missing values are dropped; make such a column beforehand.",
}


def get_caller_scope() -> Mapping[str, Any]:
    """Return the local and global variables of the nearest caller outside the package."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_DIRECTORY):
        frame = frame.f_back
    scopes = [dict(frame.f_locals)]
    while frame.f_back and frame.f_code.co_name in _COMPREHENSIONS:
        frame = frame.f_back
        scopes.append(dict(frame.f_locals))
    return ChainMap(*scopes, frame.f_globals)


def find_free_names(code: str, translation: Translation) -> dict[str, bool]:
    """Return the free names in `code`, each mapped to whether it is called."""
    nodes = list(ast.walk(parse_expression(code, translation)))
    callee_ids = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return {node.id: id(node) in callee_ids for node in names if node.id not in bound}


def _iterate_calls(node: ast.AST) -> Iterator[ast.Call]:
    """Yield the calls in `node` in post-order, without entering lambdas or comprehensions."""
    if not isinstance(node, PYTHON_SCOPE_NODES):
        for child in ast.iter_child_nodes(node):
            yield from _iterate_calls(child)
    if isinstance(node, ast.Call):
        yield node


class Scope:
    """Resolves the names in a formula's code, and evaluates that code.

    `constants` holds the values captured from `table` and `caller_scope`, by the user's name.
    `namespace` holds them by their name in the code, with the built-in formula functions.
    """

    def __init__(
        self, translation: Translation, table: VariableTable, caller_scope: Mapping[str, Any]
    ) -> None:
        self.translation = translation
        self._table, self._caller_scope = table, caller_scope
        self.constants: dict[str, Any] = {}
        self.namespace: dict[str, Any] = FORMULA_FUNCTIONS | LINEAR_FUNCTIONS
        if LEGACY_KEY in caller_scope or LEGACY_KEY in table:
            self.constants[LEGACY_KEY] = True
            self.namespace |= LEGACY_FUNCTIONS
        self._fitted_calls: dict[str, Callable[..., FormulaValue]] = {}
        self.namespace["__get_fitted"] = self._fitted_calls.get

    def get_variable_name(self, code: str) -> str:
        """Return the user's name for `code`, which is a placeholder or an ordinary identifier."""
        return self.translation.variables.get(code, code)

    def resolve_name(self, code: str, is_called: bool = False) -> tuple[bool, Any]:
        """Return whether the user defines the name `code`, and its value.

        If `is_called`, a value in the caller's scope counts only if it is callable.
        """
        name = self.get_variable_name(code)
        if code in self.translation.variables and name in self._table:
            return True, self._table.get_raw(name)
        value = self._caller_scope.get(name)
        # Prefer the formula's version to a function from `math`, which takes no columns, or to
        # the package's public function of the same name.
        module_name = getattr(value, "__module__", None)
        prefers_builtin = module_name in ("math", "fdaknn._formula.transformations") and (
            name in FORMULA_FUNCTIONS and getattr(value, "__name__", None) == name
        )
        is_usable = not is_called or (callable(value) and not prefers_builtin)
        return name in self._caller_scope and is_usable, value

    def capture_constants(
        self, code: str, row_variables: Iterable[str], extra_names: Iterable[str] = ()
    ) -> None:
        """Store a copy of every value that `code` reads, other than `row_variables`.

        Modules and callables are stored by reference. Raise FormulaError for an undefined name that
        is not a formula function, a builtin, or in `extra_names`.
        """
        for name, is_called in find_free_names(code, self.translation).items():
            if name in row_variables:
                continue
            is_defined, value = self.resolve_name(name, is_called)
            if is_defined:
                if not isinstance(value, ModuleType) and not callable(value):
                    if hasattr(value, "__next__"):
                        value = ensure_list(value, self.get_variable_name(name))
                    check_range_size(value, self.get_variable_name(name))
                    value = copy.deepcopy(value)
                self.constants[self.get_variable_name(name)] = self.namespace[name] = value
                if is_called and (name in FORMULA_FUNCTIONS or name in LINEAR_FUNCTIONS):
                    self.translation.error_notes[f"{name}("] = _format_shadowing_note(name, value)
            elif not (
                name in FORMULA_FUNCTIONS
                or name in extra_names
                or (is_called and hasattr(builtins, name))
            ):
                self._reject_undefined_name(name, is_called, code)

    def check_names_defined(self, code: str) -> None:
        """Raise FormulaError if `code` reads an undefined variable, without capturing anything."""
        for name, is_called in find_free_names(code, self.translation).items():
            if not (
                is_called or name in FORMULA_FUNCTIONS or name == DOT or self.resolve_name(name)[0]
            ):
                self._reject_undefined_name(name, is_called, code)

    def _reject_undefined_name(self, code: str, is_called: bool, enclosing_code: str) -> None:
        """Raise FormulaError for the undefined name `code`, with a suggestion if there is one.

        Return instead if it is a Python builtin that is only a part of `enclosing_code`.
        """
        name = self.get_variable_name(code)
        if is_called and name in LINEAR_FUNCTIONS:
            message = f"{name}() works in linear terms only; euclid(...) standardises by itself."
        elif is_called:
            function_names = [
                candidate
                for candidate in (*FORMULA_FUNCTIONS, *LINEAR_FUNCTIONS, *self.translation.terms)
                if not candidate.startswith("__")
            ]
            hint = (
                f" {_UNSUPPORTED_FUNCTION_HINTS[name]}"
                if name in _UNSUPPORTED_FUNCTION_HINTS
                else format_suggestion(name, function_names)
            )
            message = f"Unknown function {name!r}.{hint}"
            if name in self.translation.terms:
                message = f"{name}(...) is a distance term, so it cannot stand inside another."
        elif hasattr(builtins, name) and name != enclosing_code:
            return
        else:
            names = self._table.names
            dotted_pattern = rf"(?<![\w.]){re.escape(code)}\.[\w.]+(?![\w.(])"
            if dotted_match := re.search(dotted_pattern, enclosing_code):
                name = dotted_match[0]
            message = f"{name!r} is not in the data, nor defined where the formula was written."
            message += format_suggestion(name, names) or (
                f" The data has {format_items(names, 8)}." * bool(names)
            )
        self.translation.raise_error(message, name)

    def find_stateful_calls(self, code: str) -> list[tuple[ast.Call, StatefulFunction]]:
        """Return `(call, function)` for each stateful call in `code`, innermost first."""
        calls = _iterate_calls(parse_expression(code, self.translation))
        functions = [(node, self.namespace.get(get_callee_name(node))) for node in calls]
        return [
            (node, function)
            for node, function in functions
            if isinstance(function, StatefulFunction)
        ]

    def fit_call(
        self, node: ast.Call, function: StatefulFunction, columns: Mapping[str, Column]
    ) -> None:
        """Fit the call `node` of `function` to `columns`, and fix it for all later evaluations."""
        callee_names = [get_callee_name(call) for call in _iterate_calls(node)]
        if not all(
            name in FORMULA_FUNCTIONS and name not in self.constants for name in callee_names
        ):
            # User-defined and third-party functions never receive a missing value.
            is_incomplete = np.any([*map(find_missing_rows, columns.values())], axis=0)
            complete_rows = np.flatnonzero(~is_incomplete)
            columns = {name: take_rows(column, complete_rows) for name, column in columns.items()}
        code = unparse_tree(node)
        self._fitted_calls[code] = function.fit  # The call now evaluates to the fitted transform.
        transform = self.evaluate_code(code, columns)
        self._fitted_calls[code] = lambda x, *_, **__: transform(x)

    def evaluate_code(self, code: str, columns: Mapping[str, Column]) -> FormulaValue:
        """Return the value of `code` on the row variables `columns`, or raise FormulaError."""
        variables = {
            name: to_formula_value(columns[name])
            for name in find_free_names(code, self.translation)
            if name in columns
        }
        for name in variables:
            column = columns[name]
            if (
                isinstance(column, Curves)
                and column.is_irregular
                and is_pointwise_code(code, columns)
            ):
                variables[name] = to_extension_array(column)
        try:
            with np.errstate(all="ignore"):
                return eval(vectorize_code(code), {**self.namespace, **variables})
        except Exception as error:
            part = self.translation.format_code(code)
            self.translation.raise_error(
                f"{part} cannot be evaluated: {format_error_cause(error)}.", part
            )

    def evaluate_column(self, code: str, columns: Mapping[str, Column]) -> Column:
        """Return the value of `code` on the row variables `columns`, converted to a `Column`."""
        if code in columns:
            return columns[code]
        return convert_to_column(
            self.evaluate_code(code, columns), self.translation.format_code(code, quote=False)
        )

    def release_caller_objects(self) -> None:
        """Drop the references to the user's data and to the caller's scope."""
        self._table, self._caller_scope = VariableTable(None), {}


def _format_shadowing_note(name: str, function: object) -> str:
    """Return the error note that the user's `function` shadows the formula function `name`."""
    module_name = getattr(function, "__module__", None) or "your code"
    return (
        f" Here {name} is the function from {module_name} that is defined where the formula was "
        f"written. It hides the formula's own {name}, and is given curves as they are in the data, "
        "such as an FDataGrid. Rename or delete it to use the formula's own."
    )
