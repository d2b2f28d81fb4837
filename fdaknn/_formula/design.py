"""Evaluation of a formula on its training rows, and in the same way on new rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from fdaknn._curves.completion import Completion
from fdaknn._curves.completion_errors import DONOR_COUNT
from fdaknn._curves.curves import Curves, build_curves
from fdaknn._curves.predictors import Predictors
from fdaknn._formula.alignment import align_new_data
from fdaknn._formula.checks import check_distance_matrix, check_magnitude
from fdaknn._formula.coercion import to_formula_value
from fdaknn._formula.completer import (
    Completer,
    find_unobserved_rows,
    inherit_unexplained_fraction,
    is_completed,
    needs_completion,
)
from fdaknn._formula.linear import LinearTerms
from fdaknn._formula.parsing import ParsedFormula, check_equal_lengths
from fdaknn._formula.syntax import TermRegistry, Translation, check_formula_type
from fdaknn._formula.terms import DistanceTermCall
from fdaknn._formula.unsupported import format_batch_dependence_error
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.table import (
    Column,
    ColumnDict,
    MatrixColumn,
    VariableTable,
    convert_to_column,
    copy_column,
    find_missing_rows,
    take_rows,
    to_curves,
    to_float_matrix,
)
from fdaknn._utils.arrays import EPS, AnyArray, FloatArray, IntArray
from fdaknn._utils.formatting import format_count, format_items, format_suggestion
from fdaknn._utils.validation import check_range_size
from fdaknn.exceptions import InputError, emit_warning

# The key of the group labels among a design's columns. It cannot clash with a placeholder.
GROUPS_KEY = "(groups)"
# Number of rows evaluated singly to detect dependence on the batch, and the relative tolerance of
# that comparison. Heuristics.
_MAX_CHECKED_ROWS, _BATCH_TOLERANCE = 16, 1e-7
# A weight at most this fraction of the largest is set to 0, to keep its powers from underflowing.
_MIN_RELATIVE_WEIGHT = 1e-100
# Number of incomplete rows that are perturbed at a time, which bounds temporary memory.
_PERTURBED_BLOCK_SIZE = 64


@dataclass(frozen=True, eq=False)
class DesignRows(Predictors):
    """The predictors of the usable rows of a data set.

    `index` labels all rows, and `complete_row_indices` holds the positions of the usable ones. The
    others had missing values or a weight of 0.
    """

    index: pd.Index
    complete_row_indices: IntArray

    @property
    def labels(self) -> pd.Index:
        """The labels of the usable rows."""
        if len(self.complete_row_indices) == len(self.index):
            return self.index
        return self.index[self.complete_row_indices]

    def pad_to_all_rows(self, values: AnyArray, fill: float = np.nan) -> AnyArray:
        """Return `values` of the usable rows, expanded to all rows with `fill` in the others."""
        if len(self.complete_row_indices) == len(self.index):
            return values
        padded = np.full((len(self.index), *values.shape[1:]), fill)
        padded[self.complete_row_indices] = values
        return padded


class Design:
    """A formula evaluated on its training data. It holds copies, and no reference to `data`.

    Parameters
    ----------
    formula : str
    data : DataFrame, mapping or None
    caller_scope : mapping
        The variables to use for names that are not in `data`.
    terms : mapping
        The distance terms that the formula may call, by name.
    groups, weights : str, array-like or None
        A column's name, or a value for each row. Rows of weight 0 are dropped.
    na_action : str
        For rows with missing values, "fail" raises InputError, "quiet" drops them silently, and
        any other value drops them with a warning.
    index : Index or None
        Row labels to use instead of those of `data`.
    min_row_count : int
        The smallest number of complete rows that is accepted.
    fills_gaps : bool
        Whether gridded curves with some NaN are completed. Irregular curves always are.
    completions : mapping or None
        Fitted completions to reuse, as when a stored fit is restored.
    needs_distance_term : bool
        Whether a formula of linear terms alone is refused.

    Attributes
    ----------
    parsed_formula : ParsedFormula
    rows : DesignRows
        The predictors, with `z` standardised by `z_center` and `z_scale`.
    responses : dict
        Each response on the usable rows, by name.
    variables, unused_variables : dict
        All rows of the variables that the model reads, and of the others in `data`, by name.
    row_options : dict
        Maps "groups" and "weights", if they were given, to a key of `variables`.
    groups, weights : ndarray or None
        For the usable rows, integer group codes and weights of mean 1.
    mean_count : float or None
        The mean of those weights as they were given, if all are integers.
    n_missing : int
        The number of rows dropped for missing values.
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        caller_scope: Mapping[str, Any],
        terms: TermRegistry,
        *,
        groups: object = None,
        weights: object = None,
        na_action: str = "omit",
        index: pd.Index | None = None,
        min_row_count: int = 3,
        fills_gaps: bool = False,
        completions: Mapping[str, Completion] | None = None,
        needs_distance_term: bool = True,
    ) -> None:
        self.formula, self._terms, self._min_row_count = formula, terms, min_row_count
        check_formula_type(formula)
        table = VariableTable(data)
        groups = None if groups is False else groups
        option_values = {
            option: value
            for option, value in {"groups": groups, "weights": weights}.items()
            if value is not None
        }
        # An option that is given as an array gets a synthetic variable name.
        self.row_options = {
            option: value if isinstance(value, str) else f"({option})"
            for option, value in option_values.items()
        }
        translation = Translation(formula, table, terms)
        self.parsed_formula = parsed_formula = ParsedFormula(
            translation, table, caller_scope, self.row_options.values()
        )
        if needs_distance_term:
            parsed_formula.require_distance_term()
        parsed_formula.require_intercept()
        self._linear_terms: LinearTerms | None = None
        columns = dict(parsed_formula.columns)
        self._fills_gaps, self._stored_completions = fills_gaps, completions or {}
        self._completer: Completer | None = None
        self._is_quiet = na_action == "quiet"
        self.variables = {
            parsed_formula.scope.get_variable_name(code): column for code, column in columns.items()
        }
        for option, name in self.row_options.items():
            self.variables[name] = _read_row_option(option, option_values[option], table)
        check_equal_lengths(self.variables)
        self.unused_variables = table.copy_columns(
            [name for name in table.list_dot_names() if name not in self.variables]
        )
        row_count = len(next(iter(columns.values())))
        index = table.get_row_labels(row_count).copy() if index is None else index
        if groups is not None:
            columns[GROUPS_KEY] = self.variables[self.row_options["groups"]]
        row_weights = np.ones(row_count)
        if weights is not None:
            row_weights = check_case_weights(self.variables[self.row_options["weights"]], index)
        candidate_rows = np.flatnonzero(row_weights)
        rows, self.responses, incomplete_names = self._evaluate_rows(
            columns, index, candidate_rows, is_training=True
        )
        self.n_missing = len(candidate_rows) - len(rows)
        if incomplete_names and na_action != "quiet":
            report = _format_missing_report(
                index[np.setdiff1d(candidate_rows, rows.complete_row_indices)], incomplete_names
            )
            if na_action == "fail":
                raise InputError(f"{report}. Fill or drop them, or use na_action='omit'.")
            emit_warning(f"{report}; dropped from the fit.")
        z = rows.z if self._linear_terms is None else rows.z[:, ~self._linear_terms.is_offset]
        self.z_center, self.z_scale = z.mean(axis=0), z.std(axis=0)
        # A constant column becomes 0, and is then rejected as collinear.
        self.z_scale[self.z_scale <= 16 * EPS * np.abs(self.z_center)] = np.inf
        self.rows = self._standardize_rows(rows)
        usable_rows = rows.complete_row_indices
        self.groups = (
            None if groups is None else pd.factorize(take_rows(columns[GROUPS_KEY], usable_rows))[0]
        )
        self.weights, self.mean_count = None, None
        if weights is not None:
            self.weights = row_weights[usable_rows] / row_weights[usable_rows].mean()
            counts = to_float_matrix(self.variables[self.row_options["weights"]], "")[usable_rows]
            self.mean_count = None if (counts % 1).any() else float(counts.mean())

    @cached_property
    def _gap_filled_variables(self) -> set[str]:
        """The variables whose gaps are completed: those that no response or gridless term reads."""
        parsed_formula = self.parsed_formula
        curve_codes = [
            call.data_codes[0]
            for call in parsed_formula.distance_calls
            if self._terms[call.name].data == "curves"
        ]
        other_codes = [
            code
            for call in parsed_formula.distance_calls
            if self._terms[call.name].data != "curves"
            for code in call.data_codes
        ]
        variables = set(parsed_formula.find_row_variables(curve_codes))
        variables -= set(
            parsed_formula.find_row_variables([*other_codes, *parsed_formula.response_codes])
        )
        curve_variables = {
            code
            for code in variables
            if isinstance(parsed_formula.columns[code], Curves | MatrixColumn)
        }
        return curve_variables if self._fills_gaps else set()

    @property
    def completions(self) -> dict[str, Completion]:
        """The fitted completions, by the text of the expression that each completes."""
        return dict(
            self._stored_completions if self._completer is None else self._completer.completions
        )

    def _standardize_rows(self, rows: DesignRows) -> DesignRows:
        """Return `rows` with offset columns summed into `offset`, and the others standardised."""
        if self._linear_terms is not None and (is_offset := self._linear_terms.is_offset).any():
            rows = replace(rows, z=rows.z[:, ~is_offset], offset=rows.z[:, is_offset].sum(axis=1))
        return replace(rows, z=(rows.z - self.z_center) / self.z_scale)

    @property
    def linear_names(self) -> list[str]:
        """The name of each column of `z`, which excludes offsets."""
        linear = self._linear_terms
        return [] if linear is None else list(compress(linear.names, ~linear.is_offset))

    @property
    def linear_variables(self) -> list[list[str]]:
        """For each column of `z`, the placeholders of the row variables that it reads."""
        if (linear := self._linear_terms) is None:
            return []
        column_codes = compress(linear.factor_codes, ~linear.is_offset)
        return [self.parsed_formula.find_row_variables(codes) for codes in column_codes]

    @property
    def _column_names(self) -> list[str]:
        """The name of each column of the linear terms, including offsets."""
        return [] if self._linear_terms is None else self._linear_terms.names

    def evaluate_predictors(self, newdata: Any) -> DesignRows:
        """Return the predictors of `newdata`, with a warning if some rows have missing values."""
        columns, index = self._align_new_columns(newdata, self.parsed_formula.predictor_variables)
        rows, _, incomplete_names = self._evaluate_rows(
            columns, index, np.arange(len(index)), is_training=False
        )
        if incomplete_names:
            report = _format_missing_report(
                index.delete(rows.complete_row_indices), incomplete_names
            )
            emit_warning(f"{report}; the results there are NaN.")
        return self._standardize_rows(rows)

    def evaluate_responses(self, newdata: Any) -> ColumnDict | None:
        """Return the responses of `newdata` by name, or None if it lacks their variables."""
        parsed_formula = self.parsed_formula
        codes = parsed_formula.find_row_variables(parsed_formula.response_codes)
        newdata = convert_to_pandas(newdata)
        table = VariableTable(newdata if isinstance(newdata, pd.DataFrame | Mapping) else None)
        if not codes or any(
            parsed_formula.scope.get_variable_name(code) not in table for code in codes
        ):
            return None
        columns, index = self._align_new_columns(newdata, codes)
        values = self._evaluate_codes(parsed_formula.response_codes, columns, index)[0]
        return {
            self._get_display_name(code): values[code] for code in parsed_formula.response_codes
        }

    def _get_display_name(self, code: str) -> str:
        """Return the name of `code` for messages and labels."""
        if code == GROUPS_KEY:
            return self.row_options["groups"]
        response_name = self.parsed_formula.response_names.get(code)
        return response_name or self.parsed_formula.translation.format_code(code, quote=False)

    def _align_new_columns(self, newdata: Any, codes: list[str]) -> tuple[ColumnDict, pd.Index]:
        """Return the variables `codes` of `newdata`, aligned with training, and its row labels."""
        parsed_formula = self.parsed_formula
        training = {
            parsed_formula.scope.get_variable_name(code): parsed_formula.columns[code]
            for code in codes
        }
        gridless_kinds = {
            parsed_formula.scope.get_variable_name(code): self._terms[call.name].data
            for call in parsed_formula.distance_calls
            if self._terms[call.name].data != "curves"
            for code in call.data_codes
        }
        columns, index = align_new_data(newdata, training, gridless_kinds)
        return dict(zip(codes, columns.values(), strict=True)), index

    def _zero_missing_distances(self, columns: ColumnDict) -> ColumnDict:
        """Return `columns` with 0 for the distances to training rows whose distances are all NaN.

        Otherwise every row would have a missing value, and be dropped with those rows.
        """
        for code in (
            call.data_codes[0]
            for call in self.parsed_formula.distance_calls
            if self._terms[call.name].data == "distances"
        ):
            training, column = self.parsed_formula.columns.get(code), columns.get(code)
            if isinstance(training, MatrixColumn) and isinstance(column, MatrixColumn):
                is_missing = np.isnan(training.values).all(axis=0)
                if is_missing.any() and column.values.shape[1:] == is_missing.shape:
                    distances = MatrixColumn(np.where(is_missing, 0.0, column.values))
                    columns = {**columns, code: distances}
        return columns

    def _evaluate_rows(
        self,
        columns: ColumnDict,
        index: pd.Index,
        candidate_rows: IntArray,
        is_training: bool,
        is_perturbed: bool = False,
    ) -> tuple[DesignRows, ColumnDict, list[str]]:
        """Evaluate the formula on the complete rows among `candidate_rows`.

        Rows for which a term gives a missing value are dropped, and the evaluation is repeated.
        Return the predictors with `z` unstandardised, the responses by name (if `is_training`), and
        the names of the variables and terms that had missing values. If `is_perturbed`, the
        completed curves of row i get the error of donor `i % DONOR_COUNT`, without warnings.
        """
        parsed_formula = self.parsed_formula
        columns = self._zero_missing_distances(columns)
        response_codes = parsed_formula.response_codes if is_training else []
        data_codes = list(
            dict.fromkeys(
                code for call in parsed_formula.distance_calls for code in call.data_codes
            )
        )
        codes = [*data_codes, *response_codes]
        required = {*parsed_formula.find_required_variables(codes), GROUPS_KEY}
        required_columns = {
            code: take_rows(column, candidate_rows)
            for code, column in columns.items()
            if code in required
        }
        row_indices, incomplete_names = self._find_complete_rows(
            required_columns, candidate_rows, index, is_raw=True
        )
        while True:
            if is_training and len(row_indices) < self._min_row_count:
                cause = (
                    f" ({format_items(incomplete_names)} has missing values)"
                    if incomplete_names
                    else ""
                )
                raise InputError(
                    f"At least {self._min_row_count} complete rows are needed; "
                    f"the data has {len(row_indices)}{cause}."
                )
            if not len(row_indices):
                empty_inputs = tuple(curves.take(slice(0)) for curves in self.rows.inputs)
                empty_z = np.empty((0, len(self._column_names)))
                return DesignRows(empty_inputs, empty_z, index, row_indices), {}, incomplete_names
            complete_columns = {
                code: take_rows(column, row_indices) for code, column in columns.items()
            }
            donor_indices = row_indices % DONOR_COUNT if is_perturbed else None
            values, completed_columns, warnings = self._evaluate_codes(
                codes, complete_columns, index[row_indices], is_training, donor_indices
            )
            derived = {
                code: value for code, value in values.items() if code not in required_columns
            }
            named_values = {self._get_display_name(code): value for code, value in derived.items()}
            check_equal_lengths({"the data": row_indices, **named_values})
            z = (
                self._build_linear_matrix(completed_columns, is_training)
                if parsed_formula.linear_terms
                else np.empty((len(row_indices), 0))
            )
            derived |= dict(zip(self._column_names, z.T, strict=True))
            remaining_rows, more_incomplete_names = self._find_complete_rows(
                derived, row_indices, index
            )
            if not more_incomplete_names:
                break
            row_indices = remaining_rows
            incomplete_names = list(dict.fromkeys(incomplete_names + more_incomplete_names))
        if is_training:
            computed_codes = [
                code
                for code in data_codes
                if code not in complete_columns and not is_completed(values[code])
            ]
            self._check_batch_independence(
                completed_columns, {code: values[code] for code in computed_codes}, z
            )
        if not (is_perturbed or (is_training and self._is_quiet)):
            for message in warnings:
                emit_warning(message)
        inputs = tuple(
            self._build_term_input(call, values, row_indices if is_training else None, len(index))
            for call in parsed_formula.distance_calls
        )
        responses = {self._get_display_name(code): values[code] for code in response_codes}
        rows = DesignRows(inputs, z, index, row_indices)
        if (completed_rows := np.flatnonzero(rows.unexplained_fraction)).size:
            perturb = partial(self._perturb_completions, complete_columns, completed_rows)
            rows = replace(rows, perturb_completions=perturb)
        return rows, responses, incomplete_names

    def _perturb_completions(
        self, columns: ColumnDict, rows: IntArray
    ) -> Iterator[tuple[IntArray, Predictors]]:
        """Yield blocks of `rows` of `columns`, repeated for each donor, with their predictors."""
        if self._completer is None or not self._completer.can_perturb:
            return
        for start in range(0, len(rows), _PERTURBED_BLOCK_SIZE):
            repeated = rows[start : start + _PERTURBED_BLOCK_SIZE].repeat(DONOR_COUNT)
            block = {code: take_rows(column, repeated) for code, column in columns.items()}
            copies = self._evaluate_rows(
                block, pd.Index(repeated), np.arange(len(repeated)), False, is_perturbed=True
            )[0]
            if len(copies):
                yield repeated[copies.complete_row_indices], self._standardize_rows(copies)

    def _evaluate_codes(
        self,
        codes: list[str],
        columns: ColumnDict,
        labels: pd.Index,
        is_training: bool = False,
        donor_indices: IntArray | None = None,
    ) -> tuple[ColumnDict, ColumnDict, list[str]]:
        """Return the value of each of `codes`, `columns` with curves completed, and any warnings.

        If `is_training`, completions and stateful functions of curves are fitted first.
        """
        parsed_formula = self.parsed_formula
        values, sources, warnings = dict[str, Column](), dict[str, list[Curves]](), list[str]()
        partial_variables = {
            code
            for code, column in columns.items()
            if needs_completion(column, code in self._gap_filled_variables)
        }
        if is_training:
            self._completer = None
        if partial_variables:
            if self._completer is None:
                training_columns = (
                    columns
                    if is_training
                    else {
                        code: take_rows(column, self.rows.complete_row_indices)
                        for code, column in parsed_formula.columns.items()
                    }
                )
                self._completer = Completer(
                    parsed_formula, training_columns, self._stored_completions
                )
            values, columns, sources, warnings = self._completer(
                codes, columns, partial_variables, labels, donor_indices
            )
        if is_training:
            parsed_formula.refit_curve_functions(columns)
        other_values = {
            code: inherit_unexplained_fraction(
                parsed_formula.scope.evaluate_column(code, columns), sources.get(code, [])
            )
            for code in codes
            if code not in values
        }
        return values | other_values, columns, warnings

    def _find_complete_rows(
        self, columns: ColumnDict, rows: IntArray, index: pd.Index, is_raw: bool = False
    ) -> tuple[IntArray, list[str]]:
        """Return the `rows` that have no missing value, and the names of the columns that have one.

        Magnitudes are validated too. If `is_raw`, curves that will be completed may have gaps.
        """
        is_incomplete, incomplete_names = np.zeros(len(rows), dtype=bool), []
        for code, column in columns.items():
            check_magnitude(column, self._get_display_name(code), index, rows)
            may_have_gaps = is_raw and needs_completion(column, code in self._gap_filled_variables)
            find_rows = find_unobserved_rows if may_have_gaps else find_missing_rows
            if (is_missing := find_rows(column)).any():
                is_incomplete |= is_missing
                incomplete_names.append(self._get_display_name(code))
        return rows[~is_incomplete], incomplete_names

    def _build_linear_matrix(self, columns: ColumnDict, is_training: bool) -> FloatArray:
        """Return the linear terms' matrix for `columns`, fitting their coding if `is_training`."""
        parsed_formula = self.parsed_formula
        variables = {
            code: to_formula_value(columns[code])
            for code in parsed_formula.find_row_variables(parsed_formula.linear_codes)
        }
        with np.errstate(all="ignore"):
            if is_training or self._linear_terms is None:
                namespace = parsed_formula.scope.namespace
                self._linear_terms = LinearTerms(
                    parsed_formula.linear_terms, parsed_formula.translation, namespace, variables
                )
            return self._linear_terms.build_matrix(variables)

    def _check_batch_independence(
        self, columns: ColumnDict, values: ColumnDict, z: FloatArray
    ) -> None:
        """Raise FormulaError for code like `z - z.mean()`, whose value depends on the other rows.

        A few rows of `columns` are evaluated singly, and compared with `values` and `z`.
        """
        has_expressions = any(code not in columns for code in self.parsed_formula.linear_codes)
        z = z if has_expressions else z[:, :0]
        matrices = {
            code: to_float_matrix(value, self._get_display_name(code))
            for code, value in values.items()
        }
        for row in _select_extreme_rows(z, matrices.values()):
            single_row = {
                code: take_rows(column, np.array([row])) for code, column in columns.items()
            }
            evaluate_column = self.parsed_formula.scope.evaluate_column
            comparisons = [
                (self._get_display_name(code), batch_values, evaluate_column(code, single_row))
                for code, batch_values in matrices.items()
            ]
            if z.size:
                single_z = self._build_linear_matrix(single_row, is_training=False)
                comparisons += zip(self._column_names, z.T[:, :, None], single_z.T, strict=True)
            for name, batch_values, single_value in comparisons:
                single_values = to_float_matrix(single_value, name)
                tolerance = _BATCH_TOLERANCE * np.abs(batch_values[:100]).max()
                if single_values.shape[1:] != batch_values.shape[1:] or not np.allclose(
                    single_values, batch_values[row], _BATCH_TOLERANCE, tolerance
                ):
                    self.parsed_formula.translation.raise_error(format_batch_dependence_error(name))

    def _build_term_input(
        self,
        call: DistanceTermCall,
        values: ColumnDict,
        training_rows: IntArray | None,
        row_count: int,
    ) -> Curves:
        """Return the input of the distance term `call` as `Curves`, from the evaluated `values`.

        `training_rows` holds the positions of the usable rows among `row_count`; None for new data.
        """
        name, first_value = self._get_display_name(call.data_codes[0]), values[call.data_codes[0]]
        if self._terms[call.name].data == "columns":
            matrices = [
                to_float_matrix(values[code], self._get_display_name(code))
                for code in call.data_codes
            ]
            return build_curves(np.hstack(matrices), None, name)
        if self._terms[call.name].data == "curves":
            return to_curves(first_value, name)
        matrix = to_float_matrix(first_value, name)
        if training_rows is not None:
            check_distance_matrix(matrix, training_rows, row_count, name)
        return Curves(
            np.ascontiguousarray(matrix)[:, :, None],
            np.arange(matrix.shape[1], dtype=float),
            ids=training_rows,
        )


def _select_extreme_rows(z: FloatArray, inputs: Iterable[FloatArray]) -> list[int]:
    """Return the rows at which a column of `z`, or the row mean of one of `inputs`, is extreme.

    In other rows, batch-dependent code such as `a > median(a)` can agree with a single evaluation.
    """
    table = np.column_stack([z, *(values.mean(axis=1) for values in inputs)])
    extremes = np.column_stack([table.argmax(axis=0), table.argmin(axis=0)]).ravel().tolist()
    return list(dict.fromkeys(extremes))[:_MAX_CHECKED_ROWS]


def _read_row_option(option: str, argument: object, table: VariableTable) -> Column:
    """Return a copy of the vector for `option`; `argument` is a name in `table`, or the values."""
    if isinstance(argument, str) and argument not in table:
        raise InputError(
            f"{option}={argument!r} is not in the data.{format_suggestion(argument, table.names)}"
        )
    if (
        isinstance(argument, list | tuple)
        and 0 < len(argument) < 3
        and all(name in table for name in argument)
    ):
        raise InputError(f"{option} takes one column; combine several into one beforehand.")
    check_range_size(argument, option)
    if isinstance(argument, str):
        value = table.get_raw(argument)
    else:
        value = table.register_variable(argument, option)
    column = convert_to_column(value, option)
    if isinstance(column, Curves | MatrixColumn):
        raise InputError(
            f"{option} must have one {'label' if option == 'groups' else 'number'} for each row."
        )
    return copy_column(column)


def check_case_weights(column: Column, index: pd.Index) -> FloatArray:
    """Return the case weights in `column`, scaled to a maximum of 1.

    Raise InputError if all are 0, or if one is missing, negative or infinite. `index` labels rows.
    """
    weights = to_float_matrix(column, "weights")[:, 0]
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise InputError(
            f"weights is {'missing' if np.isnan(weights[row]) else weights[row]} in row "
            f"{format_items([index[row]])}; each must be finite and not negative. "
            "0 leaves a row out."
        )
    if not weights.any():
        raise InputError("All weights are zero; at least three rows need a positive one.")
    return np.where(weights > _MIN_RELATIVE_WEIGHT * weights.max(), weights / weights.max(), 0.0)


def _format_missing_report(labels: pd.Index, names: list[str]) -> str:
    """Return a phrase listing the rows `labels` and variables `names` that have missing values."""
    return (
        f"{format_count(len(labels), 'row')} with missing values in {format_items(names)} "
        f"({format_items(labels)})"
    )
