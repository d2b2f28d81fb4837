"""The parameters that supervised terms estimate from the response, for attributes and summaries.

Any term may store fitted parameters under two names: "directions" are functions
`[direction, value]` on the term's grid, and "points" are selected values of that grid.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from skfda import FDataGrid

from fdaknn._curves.curves import Curves
from fdaknn._frames.fdatagrid import to_fdatagrid
from fdaknn._models.base.learner import Learner
from fdaknn._results.report import Report
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_value

# The number of grid points at which a summary tabulates each direction. A heuristic.
_SUMMARY_POINT_COUNT = 7


def get_term_parameters(learner: Learner, name: str) -> dict[str, tuple[Curves, FloatArray]]:
    """Map a term's text to its input curves and a copy of its fitted parameter `name`, if any."""
    by_term, has_several_terms = {}, len(learner.metric_spec) > 1
    for index, term in enumerate(learner.metric_spec):
        if not term.definition.supervised:
            continue
        key = f"{index}.{name}" if has_several_terms else name
        fitted_parameters = learner.neighbor_index.metric.fitted_parameters
        if key in fitted_parameters:
            curves = learner.problem.inputs[index]
            by_term[term.to_formula()] = curves, fitted_parameters[key].copy()
    return by_term


def _to_direction_curves(curves: Curves, directions: FloatArray) -> Curves:
    """Return `directions[direction, value]` as curves with the grid and channels of `curves`."""
    return replace(curves, values=directions.reshape(-1, *curves.values.shape[1:]), ids=None)


def get_fitted_directions(learner: Learner) -> FDataGrid | dict[str, FDataGrid] | None:
    """Return the directions of the only term with any; a dict by term for several; else None."""
    parameters = get_term_parameters(learner, "directions")
    by_term = {text: to_fdatagrid(_to_direction_curves(*pair)) for text, pair in parameters.items()}
    return by_term if len(by_term) > 1 else next(iter(by_term.values()), None)


def get_selected_points(learner: Learner) -> FloatArray | dict[str, FloatArray] | None:
    """Return the grid points of the only term with any; a dict by term for several; else None."""
    by_term = {text: values for text, (_, values) in get_term_parameters(learner, "points").items()}
    return by_term if len(by_term) > 1 else next(iter(by_term.values()), None)


def add_term_parameters(report: Report, learner: Learner) -> None:
    """Add the selected points, and a table of each term's directions, to `report`."""
    for text, (_, values) in get_term_parameters(learner, "points").items():
        label = "Points" if len(learner.metric_spec) == 1 else f"Points of {text}"
        report.facts[label] = ", ".join(f"{value:.6g}" for value in values)
    for text, pair in get_term_parameters(learner, "directions").items():
        curves = _to_direction_curves(*pair)
        positions = np.linspace(0, len(curves.grid) - 1, _SUMMARY_POINT_COUNT)
        indices = np.unique(positions.round().astype(int))
        values = curves.values[:, :, 0]
        table = pd.DataFrame(values[:, indices], columns=map(format_value, curves.grid[indices]))
        table["peak at"] = curves.grid[np.abs(values).argmax(axis=1)]
        caption = f"Directions of {text}" + ", first channel" * (curves.values.shape[2] > 1)
        report.tables[caption] = table.set_axis(range(1, len(table) + 1))
