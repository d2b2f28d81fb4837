"""Plots of confidence and prediction intervals: a bar for each row, or a band around a curve."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fdaknn._plotting.drawing import (
    BLUE,
    RED,
    add_legend_above,
    escape_label,
    prepare_axes,
    subsample_evenly,
)
from fdaknn._utils.arrays import FloatArray

# The maximum number of rows whose intervals are drawn; more are subsampled. A heuristic.
_MAX_DRAWN_INTERVALS = 150
# The width and height of each panel of a new figure, in inches. A heuristic.
_PANEL_SIZE = (6.4, 4.0)


@dataclass(frozen=True)
class IntervalPanel:
    """The intervals of one response column over rows, or of one channel over grid points.

    The arrays are 1-D and of equal length. `observed` is None if the responses are unknown.
    """

    name: Hashable
    predicted: FloatArray
    lower: FloatArray
    upper: FloatArray
    observed: FloatArray | None


@dataclass(frozen=True)
class IntervalDescription:
    """The `kind` of an interval ("confidence" or "prediction"), its level and its scope."""

    kind: str
    level: float
    is_simultaneous: bool

    @property
    def label(self) -> str:
        """The text for titles and legends, such as "95% simultaneous prediction"."""
        scope = "simultaneous " if self.is_simultaneous else ""
        return f"{100 * self.level:g}% {scope}{self.kind}"


def plot_curve_bands(
    channels: Sequence[IntervalPanel],
    description: IntervalDescription,
    grid: FloatArray,
    grid_label: str,
    row_label: Hashable,
    ax: Axes | Sequence[Axes] | None,
) -> Figure:
    """Plot the band around one row's predicted curve on `grid`, with a panel for each channel."""
    figure, axes = prepare_axes(len(channels), ax, _PANEL_SIZE)
    band_style = {"color": BLUE, "alpha": 0.2, "lw": 0, "label": f"{description.label} band"}
    for channel, channel_ax in zip(channels, axes, strict=True):
        channel_ax.fill_between(grid, channel.lower, channel.upper, **band_style)
        channel_ax.plot(grid, channel.predicted, color=BLUE, label="Predicted")
        if channel.observed is not None:
            channel_ax.plot(grid, channel.observed, ".--", color=RED, lw=1, label="Observed")
        channel_ax.set_xlabel(escape_label(grid_label))
        channel_ax.set(ylabel=escape_label(channel.name), title=f"Row {escape_label(row_label)}")
        add_legend_above(channel_ax, columns=3)
    return figure


def plot_row_intervals(
    columns: Sequence[IntervalPanel],
    description: IntervalDescription,
    is_probability: bool,
    ax: Axes | Sequence[Axes] | None,
) -> Figure:
    """Plot the interval of each row, with a panel for each of `columns`.

    If `is_probability`, the columns are the probabilities of the classes that they name.
    """
    figure, axes = prepare_axes(len(columns), ax, _PANEL_SIZE)
    for column, column_ax in zip(columns, axes, strict=True):
        _draw_interval_bars(column_ax, column, description)
        name = escape_label(column.name)
        column_ax.set_ylabel(f"Probability of {name}" if is_probability else name)
    return figure


def _draw_interval_bars(ax: Axes, panel: IntervalPanel, description: IntervalDescription) -> None:
    """Draw a bar for each row of `panel` in order of prediction, with any observed values.

    For prediction intervals the title counts the covered responses among all rows, drawn or not.
    """
    predicted, observed = panel.predicted, panel.observed
    rows = subsample_evenly(np.argsort(predicted), _MAX_DRAWN_INTERVALS)
    ranks, title = np.arange(1, len(rows) + 1), f"{description.label} intervals"
    line_width = min(3, 160 / len(rows))
    ax.vlines(ranks, panel.lower[rows], panel.upper[rows], color=BLUE, alpha=0.45, lw=line_width)
    ax.plot(ranks, predicted[rows], "_", color=BLUE, ms=4, mew=1.5, label="Predicted")
    if observed is not None:
        # A confidence interval is for the mean, so a response outside it is not marked.
        is_prediction = description.kind == "prediction"
        outside = ((observed < panel.lower) | (observed > panel.upper)) & is_prediction
        inside = ~outside & ~np.isnan(observed + predicted)
        points = np.array([ranks, observed[rows]])
        ax.plot(*points[:, inside[rows]], ".", color="black", ms=4, label="Observed")
        if is_prediction:
            ax.plot(*points[:, outside[rows]], "x", c=RED, label="Observed, outside")
            title += f" hold {inside.sum():,} of {(inside | outside).sum():,}"
    subsample_note = f" ({len(rows)} of {len(predicted):,})" if len(rows) < len(predicted) else ""
    ax.set(xlabel=f"Rows, in order of prediction{subsample_note}", title=title)
    add_legend_above(ax, columns=3)
