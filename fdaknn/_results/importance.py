"""The table of `importance`: the grid intervals and variables that are withheld in turn."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fdaknn._curves.curves import Curves
from fdaknn._formula.design import Design
from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._frames.table import take_rows, to_float_matrix
from fdaknn._inference.importance import (
    CovariateColumns,
    CurveInputs,
    GridInterval,
    Variable,
    compute_importance,
)
from fdaknn._models.base.learner import Learner
from fdaknn._models.base.spec import ModelSpec
from fdaknn._utils.arrays import BoolArray, FloatArray
from fdaknn._utils.validation import check_integer, ensure_list, is_number
from fdaknn.exceptions import InputError

# The maximum count of `intervals`, or of their edges; each costs a prediction in every fold.
# A heuristic.
_MAX_INTERVAL_COUNT = 1000

# The `term`, `start` and `stop` of a row of the table. The last two are NaN for a whole variable.
type _ImportanceKey = tuple[str, float, float]
# For each functional variable's name, the inputs that are computed from it, by term index.
type _InputsByVariable = dict[str, dict[int, Curves]]


def build_importance_table(
    design: Design, spec: ModelSpec, learner: Learner, intervals: ArrayLike
) -> pd.DataFrame:
    """Return a row for each interval of each functional variable, then for each whole variable."""
    variables = _group_inputs_by_variable(design, learner)
    grid_intervals = dict(_iterate_grid_intervals(variables, intervals))
    whole_variables: list[tuple[_ImportanceKey, Variable]] = [
        *(((name, np.nan, np.nan), CurveInputs([*inputs])) for name, inputs in variables.items()),
        *_iterate_covariates(design, learner),
    ]
    if variables and not grid_intervals:
        raise InputError(
            f"No grid point lies within intervals={intervals!r}; use the grid's units."
        )
    keys = [*grid_intervals, *(key for key, _ in whole_variables)]
    if not keys:
        raise InputError("This fit has no predictor whose importance could be measured.")
    table = pd.DataFrame(keys, columns=["term", "start", "stop"])
    table[["importance", "se"]] = compute_importance(
        learner.problem,
        spec,
        [*grid_intervals.values()],
        [variable for _, variable in whole_variables],
    )
    return table


def get_variable_curves(design: Design, learner: Learner) -> dict[str, tuple[str, Curves]]:
    """Map each functional variable to the source text and curves of the first term that uses it."""
    variable_curves = {}
    for name, inputs in _group_inputs_by_variable(design, learner).items():
        term_index, curves = next(iter(inputs.items()))
        variable_curves[name] = learner.metric_spec[term_index].source, curves
    return variable_curves


def _group_inputs_by_variable(design: Design, learner: Learner) -> _InputsByVariable:
    """Group the inputs of the terms that take curves by the variables that they read."""
    parsed_formula = design.parsed_formula
    variables: _InputsByVariable = {}
    call_terms = zip(parsed_formula.distance_calls, learner.metric_spec, strict=True)
    for index, (call, term) in enumerate(call_terms):
        if term.definition.data == "curves":
            codes = parsed_formula.find_row_variables(list(call.data_codes))
            name = ", ".join(map(parsed_formula.scope.get_variable_name, codes))
            variables.setdefault(name, {})[index] = learner.problem.inputs[index]
    return variables


def _split_grid(grid: FloatArray, intervals: ArrayLike) -> list[FloatArray]:
    """Return the points of `grid` in each non-empty interval; `intervals` is a count or edges."""
    if is_number(intervals):
        count = check_integer("intervals", intervals, 1, _MAX_INTERVAL_COUNT)
        return np.array_split(grid, min(count, len(grid)))
    edges = to_float_array(ensure_list(intervals, "intervals", _MAX_INTERVAL_COUNT), "intervals")
    if edges.ndim != 1 or len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise InputError(f"intervals must be a count, or increasing edges; got {intervals!r}.")
    inside = grid[(edges[0] <= grid) & (grid <= edges[-1])]
    return [part for part in np.split(inside, np.searchsorted(inside, edges[1:-1])) if part.size]


def _iterate_grid_intervals(
    variables: _InputsByVariable, intervals: ArrayLike
) -> Iterator[tuple[_ImportanceKey, GridInterval]]:
    """Yield each interval of each variable, with a mask on the grid of each of its inputs."""
    for name, inputs in variables.items():
        grid = np.unique(np.concatenate([curves.grid for curves in inputs.values()]))
        for start, stop in (points[[0, -1]] for points in _split_grid(grid, intervals)):
            masks = {
                index: (start <= curves.grid) & (curves.grid <= stop)
                for index, curves in inputs.items()
            }
            yield (name, start, stop), GridInterval(masks)


def _iterate_covariates(
    design: Design, learner: Learner
) -> Iterator[tuple[_ImportanceKey, CovariateColumns]]:
    """Yield each covariate, with the columns of all distance and linear terms that read it."""
    parsed_formula, linear_variables = design.parsed_formula, design.linear_variables
    scope = parsed_formula.scope
    masks: dict[str, dict[int, BoolArray]] = {}
    call_terms = zip(parsed_formula.distance_calls, learner.metric_spec, strict=True)
    for index, (call, term) in enumerate(call_terms):
        if term.definition.data == "curves":
            continue
        # One row is enough to count the columns of each argument.
        first_row = {
            code: take_rows(column, design.rows.complete_row_indices[:1])
            for code, column in parsed_formula.columns.items()
        }
        widths = [
            to_float_matrix(scope.evaluate_column(code, first_row), code).shape[1]
            for code in call.data_codes
        ]
        for variable in parsed_formula.find_row_variables(list(call.data_codes)):
            uses_variable = [
                variable in parsed_formula.find_row_variables([code]) for code in call.data_codes
            ]
            masks.setdefault(variable, {})[index] = np.repeat(uses_variable, widths)
    all_variables = [*masks, *(variable for codes in linear_variables for variable in codes)]
    for variable in dict.fromkeys(all_variables):
        linear_columns = [i for i, codes in enumerate(linear_variables) if variable in codes]
        covariate = CovariateColumns(masks.get(variable, {}), linear_columns)
        yield (scope.get_variable_name(variable), np.nan, np.nan), covariate
