"""Conversion of the intervals that `predict` returns to the panels of an interval plot."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fdaknn._plotting.intervals import (
    IntervalDescription,
    IntervalPanel,
    plot_curve_bands,
    plot_row_intervals,
)
from fdaknn._training.responses import Response
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_integer
from fdaknn.exceptions import InputError

# The columns of an interval table, in the order of the fields of `IntervalPanel`.
_INTERVAL_COLUMNS = ("fit", "lwr", "upr")
# A new figure has a panel for each class if there are from three up to this many. A heuristic.
_MAX_CLASS_PANELS = 4


def plot_interval_table(
    table: pd.DataFrame,
    observed: FloatArray | None,
    response: Response,
    description: IntervalDescription,
    row: int,
    ax: Axes | Sequence[Axes] | None,
) -> Figure:
    """Plot the `fit`, `lwr` and `upr` columns of `table`, with any `observed[row, column]`.

    For a curve response, only the row at position `row` is plotted.
    """
    if not len(table):
        raise InputError("newdata has no rows, so there are no intervals to draw.")
    if (template := response.template) is not None:
        row = check_integer("row", row, 0, len(table) - 1)
        channel_count = template.values.shape[2]
        predicted, lower, upper = (table[name].array.data_matrix[row] for name in _INTERVAL_COLUMNS)
        channels = [
            IntervalPanel(
                template.channel_labels[channel] or response.name,
                predicted[:, channel],
                lower[:, channel],
                upper[:, channel],
                None if observed is None else observed[row, channel::channel_count],
            )
            for channel in range(channel_count)
        ]
        grid, grid_label = template.grid, template.grid_label or "t"
        return plot_curve_bands(channels, description, grid, grid_label, table.index[row], ax)
    predicted, lower, upper = (
        table[name].to_numpy().reshape(len(table), -1) for name in _INTERVAL_COLUMNS
    )
    columns = [
        IntervalPanel(
            response.columns[column],
            predicted[:, column],
            lower[:, column],
            upper[:, column],
            None if observed is None else observed[:, column],
        )
        for column in _select_response_columns(response, is_new_figure=ax is None)
    ]
    return plot_row_intervals(columns, description, response.kind == "class", ax)


def _select_response_columns(response: Response, is_new_figure: bool) -> list[int]:
    """Return the response columns to plot: all of a regression's, or the last observed class.

    A new figure shows every observed class if there are three or four.
    """
    if response.kind != "class":
        return list(range(len(response.columns)))
    codes: list[int] = np.flatnonzero(response.observed.any(axis=0)).tolist()
    return codes if is_new_figure and 2 < len(codes) <= _MAX_CLASS_PANELS else codes[-1:]
