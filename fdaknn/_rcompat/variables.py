"""A user's formula evaluated to arrays, for R's models that use curves without a distance."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from patsy import INTERCEPT, ModelDesc

from fdaknn._api.option_types import FormulaData
from fdaknn._fitting.responses import is_label_column
from fdaknn._formula.coercion import to_formula_value
from fdaknn._formula.design import Design
from fdaknn._formula.scope import get_caller_scope
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.fdatagrid import to_fdatagrid
from fdaknn._frames.table import VariableTable, take_rows, to_float_matrix
from fdaknn._persistence.records import State, Storable
from fdaknn._rcompat.inputs import CurveArgument
from fdaknn._semimetrics.terms import DEFINITIONS
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray
from fdaknn.exceptions import InputError


def compute_r_column_order(design: Design, names: Sequence[str]) -> IntArray:
    """Return the indices that sort the linear columns `names` into R's order of coefficients.

    R follows the formula, with interactions last, whereas patsy puts factors first.
    """
    parsed_formula = design.parsed_formula
    terms = [
        ":".join(map(parsed_formula.translation.format_code, term))
        for term in parsed_formula.linear_terms
    ]
    term_ranks = {
        term: rank for rank, term in enumerate(sorted(terms, key=lambda label: label.count(":")))
    }
    sort_keys = [term_ranks.get(re.sub(r"\[[^]]*\]", "", name), len(terms)) for name in names]
    return np.argsort(sort_keys, kind="stable")


class FormulaVariables(Storable):
    """The variables of a formula with bare curves, on the complete rows within the mask `subset`.

    `response`, `z` (linear columns in their original units, named by `linear_names`) and `curves`
    have those rows. `row_indices` are their positions in the data, whose row labels are `index`.
    Incomplete rows get a warning only if `scope` is None, which selects the caller's scope.
    """

    def __init__(
        self,
        formula: str,
        data: FormulaData | None,
        subset: ArrayLike | None = None,
        scope: Mapping[str, object] | None = None,
    ) -> None:
        quiet = scope is not None
        scope = get_caller_scope() if scope is None else scope
        data = convert_to_pandas(data)
        design = Design(formula, data, scope, DEFINITIONS, na_action="quiet" if quiet else "omit")
        parsed_formula, table = design.parsed_formula, VariableTable(data)
        if len(parsed_formula.response_codes) != 1 or any(
            call.code != call.data_codes[0] for call in parsed_formula.distance_calls
        ):
            parsed_formula.translation.raise_error(
                "This function takes one response, and curves without a distance term. For a "
                "derivative, add fdata_deriv(x) to the data."
            )
        if INTERCEPT not in ModelDesc.from_formula(parsed_formula.translation.right).rhs_termlist:
            parsed_formula.translation.raise_error(
                "These models always have an intercept; leave out -1 or 0."
            )
        if any(code.startswith("offset(") for code in parsed_formula.linear_codes):
            parsed_formula.translation.raise_error(
                "This function takes no offset; fdaknn.fregre_glm does.", "offset"
            )
        # patsy's objects cannot be pickled, so unpickling evaluates the formula on `data` again.
        raw_columns = {name: table.get_raw(name) for name in design.variables if name in table}
        self.formula = parsed_formula.format_expanded()
        self.data = copy.deepcopy(design.variables | raw_columns)
        self._subset = copy.copy(subset)
        self._design = design
        self.data_names = table.names
        self.index = design.rows.index
        rows = np.arange(len(design.rows.complete_row_indices))
        if subset is not None:
            if (mask := np.asarray(subset)).dtype != bool or mask.shape != self.index.shape:
                raise InputError(
                    f"subset must be True or False for each of {len(self.index)} rows."
                )
            rows = rows[mask[design.rows.complete_row_indices]]
        self._column_order = compute_r_column_order(design, design.linear_names)
        self.linear_names = [design.linear_names[index] for index in self._column_order]
        self.row_indices = design.rows.complete_row_indices[rows]
        self.z = self._restore_linear_columns(design.rows.z[rows])
        ((self._response_name, response),) = design.responses.items()
        self.response, self.has_labels = take_rows(response, rows), is_label_column(response)
        self.curves: dict[str, CurveArgument] = {}
        for call, values in zip(parsed_formula.distance_calls, design.rows.inputs, strict=True):
            name = parsed_formula.translation.format_code(call.code, False)
            curves = to_fdatagrid(values := values.take(rows))
            column = raw_columns.get(name)
            domain = getattr(getattr(column, "array", column), "domain_range", None)
            self.curves[name] = CurveArgument(curves.copy(domain_range=domain), values, name)

    def _to_state(self) -> State:
        scope = self._design.parsed_formula.scope.constants
        return {"formula": self.formula, "data": self.data, "subset": self._subset, "scope": scope}

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self  # It is immutable, and patsy's objects in its design cannot be copied.

    def _restore_linear_columns(self, z: FloatArray) -> FloatArray:
        """Return the design's standardised columns `z` in their original units and in R's order."""
        scales = np.nan_to_num(self._design.z_scale, posinf=0.0)
        return np.asarray((z * scales + self._design.z_center)[:, self._column_order])

    @property
    def numeric_response(self) -> FloatArray:
        """The response as a vector of floats; raises InputError if it has several columns."""
        values = to_float_matrix(self.response, self._response_name)
        if values.shape[1] != 1:
            raise InputError(f"{self._response_name!r} must have one number in each row.")
        return values[:, 0]

    def evaluate_newdata(self, newdata: FormulaData) -> tuple[FloatArray, dict[str, FloatArray]]:
        """Return the linear columns of `newdata`, and its curves `[row, point]` by variable name.

        Incomplete rows are NaN.
        """
        rows = self._design.evaluate_predictors(newdata)
        curves = zip(self.curves, rows.inputs, strict=True)
        z = rows.pad_to_all_rows(self._restore_linear_columns(rows.z))
        return z, {name: rows.pad_to_all_rows(values.flat) for name, values in curves}

    def extract_data(self, mask: BoolArray) -> dict[str, object]:
        """Return the formula's variables, by name, at the complete rows that `mask` selects."""
        columns = self._design.variables.items()
        data = {
            name: to_formula_value(take_rows(column, self.row_indices[mask]))
            for name, column in columns
        }
        return data | {
            name: argument.curves[mask] for name, argument in self.curves.items() if name in data
        }

    def select_rows(self, mask: BoolArray) -> FormulaVariables:
        """Return the formula evaluated again on the complete rows that `mask` selects."""
        return FormulaVariables(
            self.formula, self.extract_data(mask), None, self._design.parsed_formula.scope.constants
        )
