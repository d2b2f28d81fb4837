"""Panels of curves coloured by group or by value, for diagnostic and exploratory plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fdaknn._curves.curves import Curves
from fdaknn._plotting.drawing import (
    BLUE,
    GRAY,
    MAX_DRAWN_CURVES,
    MAX_DRAWN_POINTS,
    PALETTE,
    add_legend_above,
    draw_curves,
    escape_label,
    prepare_axes,
    subsample_evenly,
)
from fdaknn._utils.arrays import AnyArray, FloatArray, IntArray

# The maximum number of levels or classes that are labelled on an axis or colour bar. A heuristic.
MAX_LABELED_LEVELS = 15
# The maximum number of channels of a variable that get a panel. A heuristic.
_MAX_CHANNEL_PANELS = 6
# The number of segments in the envelope of a long curve. At two points each, this gives the 1,000
# points that `draw_curves` draws without subsampling.
_ENVELOPE_SEGMENT_COUNT = 500
# The maximum number of grey curves behind another plot. A heuristic.
_MAX_BACKGROUND_CURVES = 40


@dataclass(frozen=True)
class RowColoring:
    """The variable `name` that colours the rows: `values[row]` are numbers, or codes of `levels`.

    Rows whose value is NaN are grey. If `name` is None, all rows are blue.
    """

    values: AnyArray
    name: str | None = None
    levels: pd.Index | None = None

    @property
    def has_legend(self) -> bool:
        """Whether the values are levels, and few enough for a palette colour each."""
        return self.levels is not None and len(self.levels) <= len(PALETTE)

    @property
    def _color_scale(self) -> matplotlib.cm.ScalarMappable:
        """The continuous colour map over the range of `values`."""
        norm = matplotlib.colors.Normalize(np.nanmin(self.values), np.nanmax(self.values))
        return matplotlib.cm.ScalarMappable(norm, "viridis")

    def compute_colors(self, rows: IntArray) -> FloatArray:
        """Return the RGBA colours of `rows`, with shape `[row, 4]`."""
        values, to_rgba = self.values[rows], matplotlib.colors.to_rgba_array
        if self.name is None:
            return np.asarray(to_rgba([BLUE] * len(rows)))
        if self.has_legend:
            colors = to_rgba(PALETTE)[np.nan_to_num(values).astype(int)]
        else:
            colors = self._color_scale.to_rgba(values)
        return np.asarray(np.where(np.isnan(values)[:, None], to_rgba(GRAY), colors))

    def subsample_rows(self, rows: IntArray, max_count: int) -> IntArray:
        """Return at most `max_count` of `rows`, evenly spread over their values, in random order.

        Every level is represented, provided that there are fewer than `max_count // 4` levels.
        """
        order = rows[np.argsort(self.values[rows], kind="stable")]
        selected = subsample_evenly(order, max_count)
        if self.levels is not None and len(rows) > max_count and len(self.levels) < max_count // 4:
            level_starts = np.unique(self.values[order], return_index=True)[1]
            other_rows = np.delete(order, level_starts)
            remaining = subsample_evenly(other_rows, max_count - len(level_starts))
            selected = np.append(order[level_starts], remaining)
        # In sorted order, the last level would be drawn over the others.
        return np.random.default_rng(0).permutation(selected)

    def add_color_key(self, ax: Axes) -> None:
        """Add a legend or a colour bar to `ax`, unless `name` is None."""
        if self.name is None:
            return
        if self.levels is None:
            ax.figure.colorbar(self._color_scale, ax=ax, label=escape_label(self.name))
            return
        codes = np.unique(self.values[~np.isnan(self.values)]).astype(int)
        codes = subsample_evenly(codes, MAX_LABELED_LEVELS)
        labels = list(map(escape_label, self.levels[codes]))
        if self.has_legend:
            handles = [Line2D([], [], color=PALETTE[code]) for code in codes]
            add_legend_above(ax, handles, labels, columns=max(1, 36 // (max(map(len, labels)) + 6)))
        else:
            colorbar = ax.figure.colorbar(self._color_scale, ax=ax, label=escape_label(self.name))
            colorbar.set_ticks(codes, labels=labels)


@dataclass(frozen=True)
class CurvePanel:
    """The data of one panel: one channel's `values[row, point]` on `grid`.

    If `grid` is None, `values[row, 2]` holds the coordinates of a scatter plot.
    """

    values: FloatArray
    grid: FloatArray | None
    xlabel: str
    ylabel: str

    def draw(self, ax: Axes, rows: IntArray, colors: Any, **style: Any) -> None:
        """Draw `rows` in `colors`, and label the axes. `style` applies only to curves."""
        if self.grid is None:
            ax.scatter(*self.values[rows].T, color=colors, s=14, linewidths=0)
        else:
            grid, values = _compute_envelope(self.grid, self.values[rows])
            draw_curves(ax, grid, values, colors=colors).set(**style)
        ax.set(xlabel=escape_label(self.xlabel), ylabel=escape_label(self.ylabel))

    @property
    def max_row_count(self) -> int:
        """The maximum number of rows that should be drawn."""
        return MAX_DRAWN_POINTS if self.grid is None else MAX_DRAWN_CURVES

    def format_title(self, coloring: RowColoring, drawn_count: int) -> str:
        """Return a title that names the colouring variable, and `drawn_count` if it is not all."""
        row_count = len(self.values)
        coloring_note = "" if coloring.name is None else f" by {escape_label(coloring.name)}"
        subsample_note = f" ({drawn_count:,} of {row_count:,})" if drawn_count < row_count else ""
        return f"{'Rows' if self.grid is None else 'Curves'}{coloring_note}{subsample_note}"


def build_channel_panels(curves: Curves, source: str, remark: str = "") -> list[CurvePanel]:
    """Return a panel for each of the first `_MAX_CHANNEL_PANELS` channels of `curves`.

    `source` is the variable's text in the formula, and `remark` is appended to each y label.
    """
    channel_count, curve_panels = curves.values.shape[2], []
    for index, name in enumerate(curves.channel_labels[:_MAX_CHANNEL_PANELS]):
        needs_number = channel_count > _MAX_CHANNEL_PANELS or (channel_count > 1 and not name)
        number_note = f" (channel {index + 1} of {channel_count})" if needs_number else ""
        # A channel keeps its name under a transformation such as `log(x)`, so show the source too.
        label = f"{source}: {name}" if name and "(" in source else name or source
        ylabel = f"{label}{number_note}{', ' * bool(remark)}{remark}"
        curve_panels.append(
            CurvePanel(curves.values[:, :, index], curves.grid, curves.grid_label or "t", ylabel)
        )
    return curve_panels


def build_score_panel(scores: FloatArray) -> CurvePanel:
    """Return a scatter panel of the first two columns of `scores`; a missing second one is 0."""
    coordinates = np.pad(scores, [(0, 0), (0, 1)])[:, :2]
    return CurvePanel(coordinates, None, "First principal score", "Second principal score")


def draw_colored_panels(
    axes: Sequence[Axes], curve_panels: Sequence[CurvePanel], coloring: RowColoring
) -> None:
    """Draw a subsample of rows in each of `curve_panels`, with a colour key and a title.

    `axes` has one element for each panel, or a single one, within which the panels are stacked.
    """
    rows = coloring.subsample_rows(np.arange(len(coloring.values)), curve_panels[0].max_row_count)
    panel_axes = (
        axes if len(axes) == len(curve_panels) else _create_stacked_axes(axes[0], len(curve_panels))
    )
    for panel, ax in zip(curve_panels, panel_axes, strict=True):
        panel.draw(ax, rows, coloring.compute_colors(rows))
    for outer_ax, panel_ax in zip(axes, panel_axes, strict=False):
        coloring.add_color_key(panel_ax if coloring.has_legend else outer_ax)
        outer_ax.set_title(curve_panels[0].format_title(coloring, len(rows)))


def draw_background_curves(ax: Axes, curves: Curves, name: str) -> None:
    """Draw the first channel of a subsample of `curves` in grey, with `name` on the y axis."""
    rows = subsample_evenly(np.argsort(curves.values[:, :, 0].mean(axis=1)), _MAX_BACKGROUND_CURVES)
    draw_curves(ax, curves.grid, curves.values[rows, :, 0], colors=GRAY)
    if curves.values.shape[2] > 1:
        name += f" ({curves.channel_labels[0] or 'channel 1'})"
    ax.set_ylabel(escape_label(name))


def format_grid_label(curves: Curves) -> str:
    """Return the escaped label of the grid of `curves`, or "t" if it has none."""
    return escape_label(curves.grid_label or "t")


def prepare_axes_grid(count: int, ax: object) -> tuple[Figure, list[Axes]]:
    """Like `prepare_axes`, but arrange more than four new axes in three columns."""
    if ax is None and count > 4:
        row_count = -(-count // 3)
        figure = plt.figure(figsize=(14.4, 3.7 * row_count), layout="constrained")
        axes = [figure.add_subplot(row_count, 3, index + 1) for index in range(count)]
        for panel_ax in axes:
            panel_ax.spines[["top", "right"]].set_visible(False)
        return prepare_axes(count, axes)
    return prepare_axes(count, ax)


def _create_stacked_axes(ax: Axes, count: int) -> Sequence[Axes]:
    """Hide `ax`, and return `count` inset axes that are stacked within it from top to bottom."""
    ax.set_axis_off()
    return [ax.inset_axes((0, 1 - (index + 0.7) / count, 1, 0.7 / count)) for index in range(count)]


def _compute_envelope(grid: FloatArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return a grid and `values[row, point]` reduced to each segment's minimum and maximum.

    Unlike subsampling, this preserves spikes. Short curves are returned unchanged.
    """
    if len(grid) <= 2 * _ENVELOPE_SEGMENT_COUNT:
        return grid, values
    edges = np.linspace(0, len(grid), _ENVELOPE_SEGMENT_COUNT + 1).astype(int)
    starts, ends = edges[:-1], edges[1:] - 1
    low, high = (extremum.reduceat(values, starts, axis=1) for extremum in (np.minimum, np.maximum))
    is_rising = values[:, ends] >= values[:, starts]
    pairs = np.stack([np.where(is_rising, low, high), np.where(is_rising, high, low)], axis=2)
    envelope_grid = grid[np.column_stack([starts, ends]).ravel()]
    return envelope_grid, pairs.reshape(len(values), 2 * _ENVELOPE_SEGMENT_COUNT)
