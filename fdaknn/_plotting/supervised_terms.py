"""Plots of the directions and grid points that supervised terms estimate from the response."""

import textwrap
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from fdaknn._curves.curves import Curves
from fdaknn._plotting.curve_panels import draw_background_curves, format_grid_label
from fdaknn._plotting.drawing import PALETTE, RED, decorate_signed_axes, escape_label
from fdaknn._utils.arrays import FloatArray


def draw_directions(ax: Axes, directions_by_term: Mapping[str, tuple[Curves, FloatArray]]) -> None:
    """Draw a line for each channel of each direction θ(t).

    `directions_by_term` maps a term's text to its input curves and its `[direction, value]` array.
    """
    line_count = 0
    for term_text, (curves, directions) in directions_by_term.items():
        values = directions.reshape(-1, *curves.values.shape[1:])
        prefix = f"{term_text} " if len(directions_by_term) > 1 else ""
        for index, channel in np.ndindex(len(values), values.shape[2]):
            label = f"{prefix}θ{index + 1}"
            if values.shape[2] > 1:
                label += f", {curves.channel_labels[channel] or channel + 1}"
            color = PALETTE[line_count % len(PALETTE)]
            ax.plot(curves.grid, values[index, :, channel], color=color, label=escape_label(label))
            line_count += 1
    xlabel = format_grid_label(curves)
    decorate_signed_axes(ax, line_count, xlabel=xlabel, ylabel="θ(t)", title="Learnt directions")


def draw_selected_points(ax: Axes, points_by_term: Mapping[str, tuple[Curves, FloatArray]]) -> None:
    """Draw the first term's selected grid points as vertical lines over its curves.

    `points_by_term` maps a term's text to its input curves and the selected grid values.
    """
    term_text, (curves, points) = next(iter(points_by_term.items()))
    draw_background_curves(ax, curves, "Curves")
    for point in points:
        ax.axvline(point, color=RED, lw=1.5)
    heading = term_text if len(points_by_term) > 1 else "Learnt points"
    title = f"{heading}: {', '.join(f'{point:.4g}' for point in points)}"
    ax.set(xlabel=format_grid_label(curves), title=escape_label(textwrap.fill(title, 50)))
