"""Helpers that all plots share: axes, colours, legends, escaped labels and subsampling."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.formatting import format_label
from fdaknn._utils.notebook import prevent_double_display
from fdaknn.exceptions import InputError, InputTypeError

# Okabe and Ito's palette, which colour-blind readers can distinguish.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
# The primary colour, the highlight colour, and the colour of reference lines and missing values.
BLUE, RED = PALETTE[:2]
GRAY = "#888888"
# The maximum number of curves in a panel; more are subsampled. A heuristic.
MAX_DRAWN_CURVES = 300
# The maximum number of points in a scatter plot; more are subsampled or binned. A heuristic.
MAX_DRAWN_POINTS = 3000
# The maximum number of grid points at which a curve is drawn. A heuristic.
_MAX_DRAWN_GRID_POINTS = 1000
# A log axis whose limits have a smaller ratio than this also has ticks at 2 and 5. A heuristic.
_DENSE_LOG_TICKS_RATIO = 300
# The maximum fraction of the axes' height that is reserved for a legend. A heuristic.
_MAX_LEGEND_FRACTION = 0.7


def escape_label(text: object) -> str:
    """Return `text` as a string that matplotlib shows verbatim.

    Unescaped, `$` would start mathtext, and a leading underscore would hide a legend entry.
    """
    escaped = format_label(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def prepare_axes(
    count: int, ax: Any, panel_size: tuple[float, float] = (4.8, 3.7)
) -> tuple[Figure, list[Axes]]:
    """Return a figure and `count` axes: those in `ax`, or new ones if `ax` is None.

    `panel_size` is the width and height of each new panel, in inches. Raise InputTypeError if `ax`
    holds anything but Axes, and InputError if it does not hold `count` of them.
    """
    if ax is None:
        column_count = 2 if count == 4 else count
        row_count = count // column_count
        figure, ax = plt.subplots(
            row_count,
            column_count,
            figsize=(panel_size[0] * column_count, panel_size[1] * row_count),
            layout="constrained",
        )
        for panel_ax in np.ravel(ax):
            panel_ax.spines[["top", "right"]].set_visible(False)
    axes = list(np.ravel(ax))
    if not all(isinstance(panel_ax, Axes) for panel_ax in axes):
        raise InputTypeError(f"ax must be matplotlib Axes, as from plt.subplots; got {ax!r}.")
    if len(axes) != count:
        raise InputError(
            f"There are {count} plots to draw, but ax holds {len(axes)}; pick with which=."
        )
    figure = axes[0].figure.figure
    prevent_double_display(figure)
    return figure, axes


def set_log_scale(ax: Axes, axis_name: str, ratio: float) -> None:
    """Make the axis "x" or "y" logarithmic, with plain tick labels; `ratio` is its max / min."""
    ax.set(**{f"{axis_name}scale": "log"})
    axis = getattr(ax, f"{axis_name}axis")
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < _DENSE_LOG_TICKS_RATIO else (1,)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def add_legend_above(ax: Axes, *entries: Any, columns: int = 1, **style: Any) -> None:
    """Add a legend at the top of `ax`, and extend the y axis so that it covers no data.

    `entries` (handles and labels) and `style` are passed to `Axes.legend`.
    """
    legend = ax.legend(
        *entries, loc="upper left", ncols=columns, frameon=False, **{"fontsize": "small", **style}
    )
    legend.set_in_layout(False)  # Otherwise long labels would shrink the axes.
    _extend_ylim_for_legend(ax)


def decorate_signed_axes(ax: Axes, line_count: int, **labels: str) -> None:
    """Add a line at y = 0 and the axis `labels`, and a legend if several lines differ in colour."""
    ax.axhline(0, color=GRAY, lw=1, zorder=0)
    ax.set(**labels)
    if 1 < line_count <= len(PALETTE):
        add_legend_above(ax, columns=3)


def _extend_ylim_for_legend(ax: Axes) -> None:
    """Raise the upper y limit of `ax`, if necessary, until the data lie below its legend."""
    axes_box, transform = ax.get_window_extent(), ax.yaxis.get_transform()
    legend_fraction = min(
        (axes_box.y1 - ax.get_legend().get_window_extent().y0) / axes_box.height + 0.02,
        _MAX_LEGEND_FRACTION,
    )
    low, high, data_max = transform.transform(np.array([*ax.get_ylim(), ax.dataLim.y1]))
    if (required_top := low + (data_max - low) / (1 - legend_fraction)) > high:
        ax.set_ylim(top=transform.inverted().transform(np.array([required_top]))[0])


def adjust_limits_for_legends(figure: Figure, axes: list[Axes]) -> None:
    """Run the layout engine, then extend the y limits of `axes` for their legends again.

    Long tick labels shrink the axes, which is known only after the layout.
    """
    legend_axes = [ax for ax in axes if ax.get_legend()]
    if legend_axes and (engine := figure.get_layout_engine()):
        engine.execute(figure)
        for ax in legend_axes:
            _extend_ylim_for_legend(ax)


def subsample_evenly(order: IntArray, max_count: int) -> IntArray:
    """Return at most `max_count` elements of the indices `order`, at evenly spaced positions."""
    positions = np.linspace(0, len(order) - 1, min(max_count, len(order)))
    return np.asarray(order[np.unique(positions.round().astype(int))])


def draw_curves(ax: Axes, grid: FloatArray, values: FloatArray, **style: Any) -> LineCollection:
    """Draw each row of `values[row, point]` against `grid`, more transparent if there are many."""
    point_indices = subsample_evenly(np.arange(len(grid)), _MAX_DRAWN_GRID_POINTS)
    lines = np.stack(np.broadcast_arrays(grid[point_indices], values[:, point_indices]), axis=2)
    collection = LineCollection(
        lines, linewidths=0.8, alpha=0.9 if len(values) < 60 else 0.6, **style
    )
    ax.add_collection(collection)
    ax.autoscale_view()
    return collection


def draw_points(ax: Axes, x: FloatArray, y: FloatArray) -> None:
    """Draw a scatter plot of `y` against `x`, or hexagonal bins if there are too many points."""
    if len(x) > MAX_DRAWN_POINTS:
        cells = ax.hexbin(x, y, gridsize=60, mincnt=1, bins="log", cmap="viridis", linewidths=0)
        ax.figure.colorbar(cells, ax=ax, label="Count")
    else:
        ax.scatter(x, y, s=14, color=BLUE, alpha=0.7 if len(x) < 500 else 0.3, linewidths=0)
