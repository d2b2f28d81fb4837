"""Completion of partially observed curves at the right step of a formula's evaluation.

Pointwise code, such as `log(x)` or `between(x, 0, 2)`, receives the measurements, and its result is
completed. Any other code receives completed variables, restricted to the range that it reads.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from fdaknn._curves.completion import Completion, fit_completion
from fdaknn._curves.completion_errors import CompletionErrors
from fdaknn._curves.curves import Curves
from fdaknn._curves.observations import IrregularObservations
from fdaknn._curves.sampling_density import is_dense
from fdaknn._formula.checks import MAX_MAGNITUDE
from fdaknn._formula.parsing import ParsedFormula
from fdaknn._formula.pointwise import find_range_codes, is_pointwise_code, selects_channels
from fdaknn._formula.trees import parse_code
from fdaknn._frames.table import (
    Column,
    ColumnDict,
    MatrixColumn,
    find_missing_rows,
    is_irregular_column,
    to_curves,
)
from fdaknn._utils.arrays import BoolArray, IntArray
from fdaknn._utils.formatting import format_count, format_items

# Observations beyond the training range by over this fraction of it cause a warning. A heuristic.
_MAX_OVERSHOOT_FRACTION = 0.25


def needs_completion(column: Column, fills_gaps: bool) -> bool:
    """Return True if `column` holds irregular curves, or has a NaN and `fills_gaps` is set."""
    return is_irregular_column(column) or (fills_gaps and bool(find_missing_rows(column).any()))


def is_completed(column: Column) -> bool:
    """Return True if `column` is the result of a completion."""
    return (
        isinstance(column, Curves) and column.observations is not None and not column.is_irregular
    )


def find_unobserved_rows(column: Column) -> BoolArray:
    """Return the mask of the rows of `column` that have no measurement at all."""
    if isinstance(column, Curves) and column.observations is not None:
        return np.asarray(column.observations.counts == 0)
    values = column.values if isinstance(column, Curves | MatrixColumn) else column
    return np.asarray(np.isnan(values).all(axis=tuple(range(1, values.ndim))))


def _find_oversized_rows(curves: Curves) -> BoolArray:
    """Return the mask of the curves that have a value above `MAX_MAGNITUDE` in size."""
    return np.asarray(np.fmax.reduce(np.abs(curves.flat), axis=1) > MAX_MAGNITUDE)


class Completer:
    """Completes the curves in a formula, with models fitted to the `training` columns.

    `completions` maps the text of an expression to its model. It starts as a copy of the argument
    of that name, and further models are fitted on demand.
    """

    def __init__(
        self,
        parsed_formula: ParsedFormula,
        training: ColumnDict,
        completions: Mapping[str, Completion],
    ) -> None:
        self._parsed_formula = parsed_formula
        self._training = training
        self.completions = dict(completions)
        # The code of each completion that has been used, and the errors of those that need them.
        self._codes: dict[str, str] = {}
        self._errors: dict[str, CompletionErrors | None] = {}

    @property
    def can_perturb(self) -> bool:
        """Whether some completion in use has donors, so that `donor_indices` has an effect."""
        return any(self._get_or_fit_errors(name) for name in list(self._codes))

    def __call__(
        self,
        codes: list[str],
        columns: ColumnDict,
        partial_variables: set[str],
        labels: pd.Index,
        donor_indices: IntArray | None = None,
    ) -> tuple[ColumnDict, ColumnDict, dict[str, list[Curves]], list[str]]:
        """Complete what `codes` and the linear terms read of `partial_variables`.

        Return the completed value of each pointwise code, `columns` with the variables of other
        code completed, the completed curves that each other code reads, and warning messages.
        `labels` are the row labels for those messages. With `donor_indices`, each row gets the
        completion error of that donor; see `CompletionErrors`.
        """
        parsed_formula, warnings = self._parsed_formula, list[str]()
        partial_inputs = {
            code: partial_variables.intersection(parsed_formula.find_row_variables([code]))
            for code in codes
        }
        pointwise_sources = {
            code: next(iter(inputs))
            for code, inputs in partial_inputs.items()
            if inputs and is_pointwise_code(code, columns)
        }
        other_codes = [
            code for code in [*codes, *parsed_formula.linear_codes] if code not in pointwise_sources
        ]
        range_codes = {
            name: self._find_range_code(name, other_codes)
            for name in parsed_formula.find_row_variables(other_codes)
            if name in partial_variables
        }
        range_sources = {range_code: name for name, range_code in range_codes.items()}
        values = {
            code: self._evaluate_and_complete(
                code, variable, columns, labels, warnings, donor_indices
            )
            for code, variable in (pointwise_sources | range_sources).items()
        }
        completed_columns = {
            name: _restore_matrix_form(self._training[name], values[name])
            if range_code == name
            else values[range_code]
            for name, range_code in range_codes.items()
        }
        pointwise_values: ColumnDict = {code: values[code] for code in pointwise_sources}
        sources = {
            code: [values[range_codes[name]] for name in sorted(inputs)]
            for code, inputs in partial_inputs.items()
            if code not in pointwise_sources
        }
        return pointwise_values, columns | completed_columns, sources, warnings

    def _find_range_code(self, variable: str, codes: list[str]) -> str:
        """Return the code for the part of `variable` that `codes` read: a `between` call, or all.

        Observations outside that range must not affect the completion, so reading irregular curves
        over several ranges raises FormulaError.
        """
        range_codes = {
            range_code
            for code in codes
            for range_code in find_range_codes(parse_code(code), variable)
        }
        if len(range_codes) > 1 and is_irregular_column(self._training[variable]):
            name = self._parsed_formula.scope.get_variable_name(variable)
            self._parsed_formula.translation.raise_error(
                f"The irregular curves {name!r} are transformed over several ranges. Put a copy of "
                "them in the data for each range, under a name of its own."
            )
        return range_codes.pop() if len(range_codes) == 1 else variable

    def _evaluate_and_complete(
        self,
        code: str,
        source: str,
        columns: ColumnDict,
        labels: pd.Index,
        warnings: list[str],
        donor_indices: IntArray | None,
    ) -> Curves:
        """Return the completed value of `code`, which reads the variable `source`.

        Missing curves stay NaN, and oversized ones become infinite, for later validation. Messages
        are appended to `warnings`.
        """
        name = self._parsed_formula.translation.format_code(code, quote=False)
        variable = columns[source]
        curves = to_curves(self._parsed_formula.scope.evaluate_column(code, columns), name)
        is_missing, is_oversized = find_unobserved_rows(curves), _find_oversized_rows(curves)
        if curves.observations is None:
            # An unmeasured channel does not make a curve missing, but an undefined value does.
            is_missing = find_unobserved_rows(variable) if selects_channels(code) else is_missing
            is_missing = is_missing | (curves.has_gaps & ~find_missing_rows(variable))
            if not (gap_rows := np.flatnonzero(curves.has_gaps & ~is_missing)).size:
                return curves
        if (completion := self._get_or_fit_completion(code, name)) is None:
            return curves
        if (observations := curves.observations) is not None:
            warnings += _build_overshoot_warnings(observations, completion, name, labels)
            # Warn about gaps only if the training curves were on a grid.
            has_training_grid = not is_irregular_column(self._training[source])
            times = (
                np.split(observations.times, observations.bounds[1:-1]) if has_training_grid else []
            )
            gap_rows = np.flatnonzero(
                [
                    curve_times.size and not is_dense(curve_times, completion.grid)
                    for curve_times in times
                ]
            )
        if len(gap_rows):
            remedy = " To leave such rows out, fit with na_action='omit'." * (observations is None)
            warnings.append(
                f"{format_count(len(gap_rows), 'curve')} with missing values in {name!r} "
                f"({format_items(labels[gap_rows])}); completed from the training curves.{remedy}"
            )
        with np.errstate(all="ignore"):
            curves = completion(curves)
            if donor_indices is not None and (errors := self._get_or_fit_errors(name)):
                curves = errors.perturb_curves(curves, donor_indices)
        curves.values[is_missing], curves.values[is_oversized] = np.nan, np.inf
        return curves

    def _get_or_fit_completion(self, code: str, name: str) -> Completion | None:
        """Return the completion of `code`, cached as `name`; None if no training curve is usable.

        It is fitted when first needed, which may be at prediction time.
        """
        if name not in self.completions:
            if not len(curves := self._evaluate_training_curves(code, name)):
                return None
            self.completions[name] = fit_completion(curves)
        self._codes[name] = code
        return self.completions[name]

    def _get_or_fit_errors(self, name: str) -> CompletionErrors | None:
        """Return the errors of the completion `name`; None if it has too few donors."""
        if name not in self._errors:
            curves = self._evaluate_training_curves(self._codes[name], name)
            self._errors[name] = CompletionErrors.fit(self.completions[name], curves)
        return self._errors[name]

    def _evaluate_training_curves(self, code: str, name: str) -> Curves:
        """Return the usable training curves of `code`, which is displayed as `name`."""
        curves = to_curves(self._parsed_formula.scope.evaluate_column(code, self._training), name)
        is_usable = ~find_unobserved_rows(curves) & ~_find_oversized_rows(curves)
        return curves.take(np.flatnonzero(is_usable))


def inherit_unexplained_fraction(column: Column, sources: list[Curves]) -> Column:
    """Return `column`, computed from the curves `sources`, with their mean unexplained fraction."""
    fractions = [
        curves.unexplained_fraction for curves in sources if curves.unexplained_fraction is not None
    ]
    if not (fractions and isinstance(column, Curves | MatrixColumn)):
        return column
    return replace(to_curves(column, ""), unexplained_fraction=np.mean(fractions, axis=0))


def _build_overshoot_warnings(
    observations: IrregularObservations, completion: Completion, name: str, labels: pd.Index
) -> list[str]:
    """Return a list of at most one warning about `observations` far outside the training range."""
    low, high = completion.grid[[0, -1]]
    overshoot = np.maximum(low - observations.times, observations.times - high)
    is_far = overshoot > _MAX_OVERSHOOT_FRACTION * (high - low)
    if completion.is_interpolating:
        # Longer curves are truncated, so warn only if nothing is in range.
        is_far &= (observations.filter_by_mask(~is_far).counts == 0)[observations.curve_indices]
    if not (rows := np.unique(observations.curve_indices[is_far])).size:
        return []
    return [
        f"{format_count(len(rows), 'new curve')} in {name!r} ({format_items(labels[rows])}) with "
        f"visits far outside the training range, {low:g} to {high:g}, which get little weight. "
        "Check the unit and the origin of time."
    ]


def _restore_matrix_form(training: Column, curves: Curves) -> Column:
    """Return completed `curves` as a matrix in the column order of `training`, if that is one."""
    if not isinstance(training, MatrixColumn):
        return curves
    order = slice(None) if training.grid is None else np.argsort(np.argsort(training.grid))
    values = curves.values[:, order].reshape(len(curves), *training.values.shape[1:])
    return replace(training, values=values)
