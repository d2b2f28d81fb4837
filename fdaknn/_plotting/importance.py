"""The plot of variable importance."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fdaknn._curves.curves import Curves
from fdaknn._plotting.curve_panels import draw_background_curves, format_grid_label
from fdaknn._plotting.drawing import BLUE, GRAY, decorate_signed_axes, escape_label, prepare_axes

# Only this many of the most important whole variables are drawn. A heuristic.
_MAX_DRAWN_VARIABLES = 25
# The colours of the importance bars and of their error bars.
_BAR_STYLE: dict[str, Any] = {"color": BLUE, "alpha": 0.75, "ecolor": "black"}


def plot_importance_table(
    table: pd.DataFrame, variables: Mapping[str, tuple[str, Curves]], loss_name: str
) -> Figure:
    """Plot each functional variable above the importance of its intervals, then whole variables.

    `table` has the columns `term`, `start`, `stop`, `importance` and `se`; `start` is NaN for a
    whole variable. `variables` maps the `term` of a functional variable to its label and curves.
    """
    whole_variables = table[table["start"].isna()]
    all_intervals = table[table["start"].notna()]
    names = [name for name in variables if (all_intervals["term"] == name).any()]
    figure, axes = prepare_axes(len(names) + (not whole_variables.empty), None, (6.0, 5.2))
    max_importance = all_intervals["importance"].to_numpy().max(initial=0.0) or 1.0
    bar_axes = []
    for name, ax in zip(names, axes, strict=False):
        curve_label, curves = variables[name]
        curve_ax, bar_ax = ax.get_subplotspec().subgridspec(2, 1).subplots(sharex=True)
        ax.remove()
        bar_axes.append(bar_ax)
        bar_ax.sharey(bar_axes[0])
        draw_background_curves(curve_ax, curves, curve_label)
        intervals = all_intervals[all_intervals["term"] == name]
        _draw_interval_importance(curve_ax, bar_ax, intervals, curves, max_importance)
        ylabel = f"Rise in {loss_name},\n± 2 s.e."
        decorate_signed_axes(bar_ax, 1, xlabel=format_grid_label(curves), ylabel=ylabel)
        for stacked_ax in (curve_ax, bar_ax):
            stacked_ax.spines[["top", "right"]].set_visible(False)
    if not whole_variables.empty:
        xlabel = f"Rise in {loss_name}\nwithout the whole variable, ± 2 s.e."
        _draw_variable_importance(axes[-1], whole_variables, xlabel)
    return figure


def _draw_interval_importance(
    curve_ax: Axes, bar_ax: Axes, intervals: pd.DataFrame, curves: Curves, max_importance: float
) -> None:
    """Draw a bar for each of `intervals`, and shade its span in `curve_ax` by its importance."""
    grid_step = np.diff(curves.grid).min(initial=np.ptp(curves.grid) or 1.0)
    midpoints = (intervals["start"] + intervals["stop"]) / 2
    widths = intervals["stop"] - intervals["start"] + grid_step
    heights, errors = intervals["importance"], 2 * intervals["se"]
    bar_ax.bar(midpoints, heights, 0.94 * widths, yerr=errors, error_kw={"lw": 1}, **_BAR_STYLE)
    for midpoint, width, height in zip(midpoints, widths, heights, strict=True):
        style = {"color": BLUE, "alpha": 0.35 * max(height, 0) / max_importance, "lw": 0}
        curve_ax.axvspan(midpoint - width / 2, midpoint + width / 2, zorder=0, **style)


def _draw_variable_importance(ax: Axes, whole_variables: pd.DataFrame, xlabel: str) -> None:
    """Draw horizontal bars for the most important `whole_variables`, the largest at the top."""
    rows = whole_variables.nlargest(_MAX_DRAWN_VARIABLES, "importance")[::-1]
    positions, errors = range(len(rows)), 2 * rows["se"]
    ax.barh(positions, rows["importance"], 0.6, xerr=errors, error_kw={"lw": 1}, **_BAR_STYLE)
    ax.axvline(0, color=GRAY, lw=1)
    ax.set(xlabel=xlabel, yticks=positions, yticklabels=list(map(escape_label, rows["term"])))
    # The axis spans at least five positions, so that a few bars do not fill the panel.
    ax.set_ylim(len(rows) - max(len(rows), 5) - 0.6, len(rows) - 0.4)
