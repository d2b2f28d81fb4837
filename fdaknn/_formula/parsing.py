"""Parsing of a formula into its responses, distance terms and linear terms."""

import ast
import re
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any

from fdaknn._curves.curves import Curves
from fdaknn._formula.checks import check_no_response_leak
from fdaknn._formula.linear import LINEAR_FUNCTIONS
from fdaknn._formula.scope import Scope, find_free_names
from fdaknn._formula.syntax import (
    DOT,
    TIGHT_OPERATORS,
    Translation,
    build_columns_call_pattern,
    split_top_level,
)
from fdaknn._formula.terms import (
    DistanceTermCall,
    format_term,
    parse_distance_call,
    parse_expression,
    split_terms,
)
from fdaknn._formula.trees import compute_tree_depth, get_callee_name, unparse_tree
from fdaknn._formula.unsupported import (
    find_batch_summaries,
    format_batch_dependence_error,
    is_ambiguous_indexing,
    is_random_effect,
)
from fdaknn._frames.table import (
    Column,
    MatrixColumn,
    VariableTable,
    convert_to_column,
    copy_column,
    has_rows,
)
from fdaknn.exceptions import FdaknnError, InputError

# The maximum depth of an expression, which docs/speed.md states. Each operation becomes a call, and
# Python's parser accepts 200 levels of brackets.
_MAX_EXPRESSION_DEPTH = 150


class ParsedFormula:
    """The parts of a formula as Python code, with copies of the row variables that they read.

    A row variable has a value for each row. Names are looked up in `table`, then in
    `caller_scope`. `reserved_names` are the columns that a dot excludes, such as the groups.

    Attributes
    ----------
    translation : Translation
    scope : Scope
    columns : dict
        The row variables, by the name that the code uses: a placeholder, for those in `table`.
    response_codes : list of str
    response_names : dict
        The names given by `cbind(name=code)`, by code.
    distance_calls : list of DistanceTermCall
    linear_terms : list of tuple of str
        The code of each factor of each linear term.
    """

    def __init__(
        self,
        translation: Translation,
        table: VariableTable,
        caller_scope: Mapping[str, Any],
        reserved_names: Collection[str],
    ) -> None:
        self.translation = translation
        self.scope = Scope(translation, table, caller_scope)
        self.columns: dict[str, Column] = {}
        try:
            self.response_codes, self.response_names = _split_responses(translation)
            self._classify_terms(table, reserved_names)
            self._validate_terms()
            self._fit_stateful_calls(self.columns, is_refit=False)
        except RecursionError:
            translation.raise_error(
                "The formula has too long a chain of operations inside brackets. Compute that part "
                "as a column beforehand, or write a dot for many columns."
            )
        self.scope.release_caller_objects()

    def _classify_terms(self, table: VariableTable, reserved_names: Collection[str]) -> None:
        """Split the right-hand side into distance and linear terms, and capture what they read."""
        translation = self.translation
        terms = split_terms(self._expand_dot(table, reserved_names), translation)
        calls = _parse_factors(terms, translation)
        for code in [*self.response_codes, *calls]:
            if compute_tree_depth(parse_expression(code, translation)) > _MAX_EXPRESSION_DEPTH:
                raise RecursionError
        self._collect_row_variables(table, [*self.response_codes, *_list_data_codes(calls)])
        calls = {code: call or self._parse_bare_curves(code) for code, call in calls.items()}
        self.distance_calls: list[DistanceTermCall] = []
        self.linear_terms: list[tuple[str, ...]] = []
        for term in terms:
            factor_calls = [calls[code] for code in term]
            if not any(factor_calls):
                self.linear_terms.append(term)
            elif factor_calls[0] and len(factor_calls) == 1:
                self.distance_calls.append(factor_calls[0])
            else:
                part = ":".join(map(translation.format_code, term))
                translation.raise_error(
                    f"{part} is an interaction with a distance term; join terms by +.", part
                )
        data_codes = [code for call in self.distance_calls for code in call.data_codes]
        for code in [*self.response_codes, *data_codes]:
            self.scope.capture_constants(code, self.columns)
        for call in self.distance_calls:
            for code in (*call.positional_codes, *dict(call.keyword_codes).values()):
                self.scope.capture_constants(code, ())
        for code in self.linear_codes:
            self.scope.capture_constants(code, self.columns, LINEAR_FUNCTIONS)

    def refit_curve_functions(self, columns: Mapping[str, Column]) -> None:
        """Refit the stateful functions of curves to `columns`, the rows that the fit keeps."""
        self._fit_stateful_calls(columns, is_refit=True)

    def _fit_stateful_calls(self, columns: Mapping[str, Column], is_refit: bool) -> None:
        """Fit the calls of stateful functions to `columns`.

        As in R, summaries and levels come from all rows, before any is dropped. So if `is_refit`,
        only the transformations of curves and matrices are fitted.
        """
        for code in [*self.response_codes, *self.predictor_codes]:
            for node, function in self.scope.find_stateful_calls(code):
                inputs = {
                    name: columns[name] for name in self.find_row_variables([unparse_tree(node)])
                }
                has_curves = any(
                    isinstance(column, Curves | MatrixColumn) for column in inputs.values()
                )
                if inputs and (not is_refit or (has_curves and not function.is_summary)):
                    self.scope.fit_call(node, function, inputs)

    @property
    def predictor_codes(self) -> list[str]:
        """The code of the distance terms' data, and of each factor in the linear terms."""
        return [
            *(code for call in self.distance_calls for code in call.data_codes),
            *self.linear_codes,
        ]

    @property
    def linear_codes(self) -> list[str]:
        """The code of each distinct factor in the linear terms."""
        return list(dict.fromkeys(code for term in self.linear_terms for code in term))

    def find_row_variables(self, codes: list[str]) -> list[str]:
        """Return the keys of `columns` that `codes` read, without repeats."""
        names = (name for code in codes for name in find_free_names(code, self.translation))
        return [name for name in dict.fromkeys(names) if name in self.columns]

    @property
    def predictor_variables(self) -> list[str]:
        """The row variables that the right-hand side reads."""
        return self.find_row_variables(self.predictor_codes)

    def find_required_variables(self, codes: list[str]) -> set[str]:
        """Return the row variables that must be complete for `codes` and the linear terms.

        Curves of which only a range or a channel is selected may have gaps elsewhere.
        """
        full_codes = [
            code for code in codes if not _selects_subset(parse_expression(code, self.translation))
        ]
        vectors = [
            name
            for name in self.find_row_variables(codes)
            if not isinstance(self.columns[name], Curves | MatrixColumn)
        ]
        return {*vectors, *self.find_row_variables([*full_codes, *self.linear_codes])}

    def find_term_using(self, name: str) -> str:
        """Return the text of the first term that reads `name`, or `name` if none does."""
        codes = [
            *(call.code for call in self.distance_calls),
            *self.linear_codes,
            *self.response_codes,
        ]
        for code in codes:
            if name in map(self.scope.get_variable_name, find_free_names(code, self.translation)):
                return self.translation.format_code(code)
        return name

    def format_expanded(self, distance_terms: str | None = None) -> str:
        """Return the formula with `.` and `-` expanded. `distance_terms` replaces those terms."""
        format_code = self.translation.format_code
        distance_terms = distance_terms or " + ".join(
            format_term(call.code, self.translation) for call in self.distance_calls
        )
        linear = [
            ":".join(format_term(code, self.translation) for code in term)
            for term in self.linear_terms
        ]
        right = " + ".join(filter(None, [distance_terms, *linear])) or "1"
        return f"{format_code(self.translation.left)} ~ {right}"

    def _expand_dot(self, table: VariableTable, reserved_names: Collection[str]) -> str:
        """Return the code of the right-hand side with `.` expanded.

        `.` is every column that is not a response, reserved, removed, or in a distance term. Inside
        a term of columns, such as `euclid(.)`, it is the numeric ones among those.
        """
        translation, code = self.translation, self.translation.right
        if not code:
            translation.raise_error("The formula has no terms after '~'.")
        factor_calls = _parse_factors(split_terms(code, translation), translation)
        removed = self._find_removed_factors(code, factor_calls)
        if DOT not in code:
            return code
        excluded_codes = [
            *self.response_codes,
            *(data for call in factor_calls.values() if call for data in call.data_codes),
            *(factor for factor in removed if factor in translation.variables),
        ]
        excluded_names = {
            self.scope.get_variable_name(name)
            for factor in excluded_codes
            for name in find_free_names(factor, translation)
        }
        bare_names = {
            self.scope.get_variable_name(factor)
            for factor in factor_calls
            if factor in translation.variables
        }
        columns = table.copy_columns(
            [name for name in table.list_dot_names() if name in bare_names]
        )
        excluded_names |= {
            name for name, column in columns.items() if isinstance(column, Curves | MatrixColumn)
        }
        names = [
            name
            for name in table.list_dot_names()
            if name not in excluded_names and name not in reserved_names
        ]
        call_pattern = build_columns_call_pattern(translation.terms)
        if inner_dot := re.search(rf"{call_pattern}({DOT}(?:\s*-\s*\w+)*)\s*[,)]", code):
            columns = table.copy_columns([name for name in names if name not in bare_names])
            numeric_names = [name for name, column in columns.items() if _is_numeric_vector(column)]
            if not numeric_names:
                term = inner_dot[1]
                translation.raise_error(
                    f"No numeric column is left for the dot in {term}(...).", term
                )
            names = [name for name in names if name not in numeric_names]
            arguments = ", ".join(map(translation.register_placeholder, numeric_names))
            code = code[: inner_dot.start(2)] + arguments + code[inner_dot.end(2) :]
        if any(
            DOT in factor and factor != DOT
            for term in split_terms(code, translation)
            for factor in term
        ):
            translation.raise_error("A dot stands for terms, or for the columns in euclid(.).", ".")
        return code.replace(
            DOT, _format_balanced_sum([translation.register_placeholder(name) for name in names])
        )

    def _find_removed_factors(self, code: str, remaining: Collection[str]) -> set[str]:
        """Return the factors of `code` that are not in `remaining`, having been subtracted.

        Raise FormulaError for a misspelt one, which would otherwise silently remove nothing.
        """
        translation = self.translation
        all_terms = split_terms(code.replace("-", "+"), translation)
        remaining_keys = {_normalize_code(factor) for factor in remaining}
        removed = {
            factor
            for term in all_terms
            for factor in term
            if _normalize_code(factor) not in remaining_keys
        }
        for factor in sorted(removed):
            self.scope.check_names_defined(factor)
            if (
                parse_distance_call(factor, translation)
                and _normalize_code(code).count(_normalize_code(factor)) < 2
            ):
                part = translation.format_code(factor)
                translation.raise_error(
                    f"{part} is not among the terms, so it cannot be removed. Spell it exactly "
                    "as it was added.",
                    part,
                )
        return removed

    def _collect_row_variables(self, table: VariableTable, codes: list[str]) -> None:
        """Copy the row variables that `codes` read into `columns`.

        A value from the caller's scope counts if its name alone is one of `codes`, or if it has
        as many rows as the data.
        """
        scope, outer_candidates = self.scope, {}
        for code in codes:
            for name, is_called in find_free_names(code, self.translation).items():
                is_defined, value = scope.resolve_name(name, is_called)
                if name in self.columns or is_called or not is_defined:
                    continue
                variable_name = scope.get_variable_name(name)
                if name == code or (variable_name in table and has_rows(value)):
                    if variable_name not in table:  # The table checks its own variables.
                        table.register_variable(value, variable_name)
                    self.columns[name] = copy_column(convert_to_column(value, variable_name))
                elif has_rows(value):
                    outer_candidates[name] = value
        lengths = [len(column) for column in self.columns.values()]
        row_count = lengths[0] if lengths else max(map(len, outer_candidates.values()), default=0)
        for name, value in outer_candidates.items():
            if len(value) == row_count:
                table.register_variable(value, scope.get_variable_name(name))
                try:
                    self.columns[name] = copy_column(convert_to_column(value, name))
                except FdaknnError:
                    continue  # For example a frame that the expression indexes into.
        check_equal_lengths(
            {scope.get_variable_name(name): column for name, column in self.columns.items()}
        )

    def _parse_bare_curves(self, code: str) -> DistanceTermCall | None:
        """Return the default (L2) distance term if `code` evaluates to curves, as in `y ~ x`."""
        inputs = [self.columns[name] for name in self.find_row_variables([code])]
        if not any(isinstance(column, Curves | MatrixColumn) for column in inputs):
            return None
        self.scope.capture_constants(code, self.columns)
        if isinstance(self.scope.evaluate_column(code, self.columns), Curves | MatrixColumn):
            return DistanceTermCall(code, next(iter(self.translation.terms)), (code,))
        return None

    def require_distance_term(self) -> None:
        """Raise FormulaError if the formula has no distance term."""
        if not self.distance_calls:
            codes = self.find_row_variables(self.linear_codes)
            names = list(map(self.translation.format_code, codes))
            example = "." if len(names) > 5 else ", ".join(names) or "a, b"
            self.translation.raise_error(
                "The formula has no distance term. For neighbours on ordinary numeric columns, "
                f"write euclid({example}); for curves, the column must hold an FDataGrid (see "
                "fdata). fregre_glm and classif_glm take covariates alone."
            )

    def require_intercept(self) -> None:
        """Raise FormulaError if a formula without distance terms removes the intercept."""
        pieces = ["+", *map(str.strip, split_top_level(self.translation.right, ("+", "-")))]
        if not self.distance_calls and {("-", "1"), ("+", "0")} & set(pairwise(pieces)):
            self.translation.raise_error("Every model has an intercept; remove '- 1' or '0 +'.")

    def _validate_terms(self) -> None:
        """Raise an error if the formula has an invalid predictor.

        A predictor must read a row variable, must not be or contain a response, and must not depend
        on its batch. No expression may index by position, where R and Python differ.
        """
        raise_error, format_code = self.translation.raise_error, self.translation.format_code
        for code in self.predictor_codes:
            if not self.find_row_variables([code]):
                raise_error(
                    f"{format_code(code)} uses no variable with a value for each row. Put its "
                    "values in the data, as a column.",
                    format_code(code),
                )
            if code in self.response_codes:
                raise_error(
                    f"{format_code(code)} is the response, so it cannot be a predictor too."
                )
            tree = parse_expression(code, self.translation)
            if is_random_effect(tree, self.columns):
                self.translation.reject_random_effect(format_code(code))
            if find_batch_summaries(tree, self.scope, self.columns):
                raise_error(format_batch_dependence_error(format_code(code)))
        response_variables = [
            inputs[0]
            for code in self.response_codes
            if len(inputs := self.find_row_variables([code])) == 1
        ]
        predictor_variables = [
            code for call in self.distance_calls for code in call.data_codes if code in self.columns
        ]
        check_no_response_leak(
            {format_code(code): self.columns[code] for code in response_variables},
            {format_code(code): self.columns[code] for code in predictor_variables},
        )
        call_codes = [call.code for call in self.distance_calls]
        for code in [*self.response_codes, *self.predictor_codes, *call_codes]:
            for node in ast.walk(parse_expression(code, self.translation)):
                if is_ambiguous_indexing(node, self.columns):
                    raise_error(
                        f"In {format_code(code)}, R would count positions from 1, and Python "
                        "from 0. Pick the values beforehand, or write np.asarray(...)[0] for the "
                        "first.",
                        "[",
                    )


def _parse_factors(
    terms: tuple[tuple[str, ...], ...], translation: Translation
) -> dict[str, DistanceTermCall | None]:
    """Return the result of `parse_distance_call` for each distinct factor of `terms`, by code."""
    codes = dict.fromkeys(code for term in terms for code in term)
    return {code: parse_distance_call(code, translation) for code in codes}


def _selects_subset(tree: ast.expr) -> bool:
    """Return True if `tree` contains a subscript or a call of `between`."""
    return any(
        isinstance(node, ast.Subscript) or get_callee_name(node) == "between"
        for node in ast.walk(tree)
    )


def _format_balanced_sum(codes: list[str]) -> str:
    """Return the sum of `codes` in balanced brackets, since patsy recurses once for each level."""
    if len(codes) < 2:
        return f"({''.join(codes) or 1})"
    middle = len(codes) // 2
    return f"({_format_balanced_sum(codes[:middle])} + {_format_balanced_sum(codes[middle:])})"


def check_equal_lengths(columns: Mapping[str, Column]) -> None:
    """Raise InputError if `columns` differ in their number of rows."""
    first = next(iter(columns), "")
    for name, column in columns.items():
        if len(column) != len(columns[first]):
            raise InputError(
                f"{name!r} has {len(column)} rows, but {first!r} has {len(columns[first])}. "
                "Rows match by position, with a curve in each row; "
                "give every variable the same rows."
            )


def _normalize_code(code: str) -> str:
    """Return `code` without white space and with `-` replaced by `+`, for comparing terms."""
    return "".join(code.split()).replace("-", "+")


def _is_numeric_vector(column: Column) -> bool:
    """Return True if `column` is a vector of numbers or booleans."""
    return not isinstance(column, Curves | MatrixColumn) and column.dtype.kind in "fiub"


def _list_data_codes(calls: dict[str, DistanceTermCall | None]) -> list[str]:
    """Return the data arguments of each distance term in `calls`, and the code of other factors."""
    return [
        data_code
        for code, call in calls.items()
        for data_code in (call.data_codes if call else [code])
    ]


def _split_responses(translation: Translation) -> tuple[list[str], dict[str, str]]:
    """Return the code of each response, and the names that `cbind(name=code)` gives, by code.

    `cbind(a, b)` and `a + b` are several responses; any other code is one.
    """
    if not translation.left:
        return [], {}
    tree = parse_expression(translation.left, translation)
    if isinstance(tree, ast.Call) and get_callee_name(tree) == "cbind":
        names_by_code = {unparse_tree(keyword.value): str(keyword.arg) for keyword in tree.keywords}
        return [*map(unparse_tree, tree.args), *names_by_code], names_by_code
    parts: list[ast.expr] = []
    while isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add):
        parts, tree = [tree.right, *parts], tree.left
    parts = [tree, *parts]
    if all(
        isinstance(part, ast.Name | ast.Call) and get_callee_name(part) not in TIGHT_OPERATORS
        for part in parts
    ):
        return list(map(unparse_tree, parts)), {}
    return [translation.left], {}
