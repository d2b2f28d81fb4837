"""Plots of the effects of the distance terms in a linear or additive model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fdaknn._curves.curves import Curves
from fdaknn._plotting.curve_panels import format_grid_label
from fdaknn._plotting.drawing import (
    GRAY,
    MAX_DRAWN_CURVES,
    MAX_DRAWN_POINTS,
    PALETTE,
    adjust_limits_for_legends,
    decorate_signed_axes,
    draw_curves,
    escape_label,
    prepare_axes,
    subsample_evenly,
)
from fdaknn._utils.arrays import FloatArray

# In a new figure, a β(t) with up to this many channels has axes for each channel. A heuristic.
_MAX_STACKED_CHANNELS = 4


@dataclass(frozen=True)
class BetaEffect:
    """A term that is linear in `curves`, with its coefficient function β(t).

    `table` has the columns `term`, `t`, `beta`, `lwr` and `upr`, and may have `response` and
    `channel`.
    """

    title: str
    curves: Curves
    table: pd.DataFrame


@dataclass(frozen=True)
class ScalarEffect:
    """A term with one coordinate `x[row]`.

    `bands[3, row, outcome]` holds the effect, its lower bound and its upper bound.
    """

    title: str
    x: FloatArray
    xlabel: str
    bands: FloatArray
    outcomes: pd.Index


@dataclass(frozen=True)
class RowEffect:
    """Any other term, shown by colouring the rows of `curves` by `effects[row]`.

    `source` names the variable, which holds plain columns unless `is_functional`. The colour scale
    runs from `-color_limit` to `color_limit`. The effects are those on the last of `outcomes`.
    """

    title: str
    curves: Curves
    source: str
    is_functional: bool
    effects: FloatArray
    color_limit: float
    outcomes: pd.Index


type TermEffect = BetaEffect | ScalarEffect | RowEffect


def plot_term_effects(
    effects: Sequence[TermEffect], link: str, ax: Axes | Sequence[Axes] | None
) -> Figure:
    """Plot each of `effects` in its own panel, on the scale of the `link` function."""
    figure, axes = prepare_axes(len(effects), ax)
    effect_label = "Effect" if link == "identity" else f"Effect on the {link} scale"
    for index, effect in enumerate(effects):
        if isinstance(effect, ScalarEffect):
            _draw_scalar_effect(axes[index], effect, effect_label)
        elif isinstance(effect, RowEffect):
            _draw_row_effect(axes[index], effect, effect_label)
        elif ax is None and 1 < effect.curves.values.shape[2] <= _MAX_STACKED_CHANNELS:
            axes[index] = _draw_beta_by_channel(axes[index], effect)
        else:
            _draw_beta(axes[index], effect.table, effect.curves)
        axes[index].set_title(escape_label(effect.title))
    adjust_limits_for_legends(figure, axes)
    return figure


def _draw_band(
    ax: Axes, x: FloatArray, band: FloatArray, color_index: int, label: Hashable
) -> None:
    """Draw a line with a shaded band. The rows of `band` are the estimate, lower and upper."""
    color = PALETTE[color_index % len(PALETTE)]
    ax.fill_between(x, band[1], band[2], color=color, alpha=0.2, lw=0)
    ax.plot(x, band[0], color=color, label=escape_label(label))


def _draw_beta(ax: Axes, table: pd.DataFrame, curves: Curves) -> None:
    """Draw β(t) with its band, for each response and channel in `table`."""
    key_columns = [name for name in ("response", "channel") if name in table]
    groups = table.groupby(key_columns or ["term"], sort=False, observed=True)
    for index, (key, group) in enumerate(groups):
        band = group[["beta", "lwr", "upr"]].to_numpy().T
        _draw_band(ax, group["t"].to_numpy(), band, index, ", ".join(map(str, key)))
    decorate_signed_axes(ax, len(groups), xlabel=format_grid_label(curves), ylabel="β(t)")


def _draw_beta_by_channel(ax: Axes, effect: BetaEffect) -> Axes:
    """Replace `ax` by stacked axes, one for each channel of β(t), and return the top one.

    Channels do not share a y axis, because their units may differ.
    """
    channel_count = effect.curves.values.shape[2]
    stacked_axes = ax.get_subplotspec().subgridspec(channel_count, 1).subplots(sharex=True)
    ax.remove()
    groups = effect.table.groupby("channel", sort=False)
    for channel_ax, (channel, group) in zip(stacked_axes, groups, strict=True):
        _draw_beta(channel_ax, group.drop(columns="channel"), effect.curves)
        channel_ax.set_ylabel(f"β(t), {escape_label(channel)}")
        channel_ax.label_outer()
    return stacked_axes[0]


def _draw_scalar_effect(ax: Axes, effect: ScalarEffect, effect_label: str) -> None:
    """Draw the effect on each outcome against the coordinate, with its band and a rug plot."""
    rows = subsample_evenly(np.argsort(effect.x), MAX_DRAWN_POINTS)
    for index, outcome in enumerate(effect.outcomes):
        _draw_band(ax, effect.x[rows], effect.bands[:, rows, index], index, outcome)
    rug_style = {"color": GRAY, "alpha": 0.5, "transform": ax.get_xaxis_transform()}
    ax.plot(effect.x[rows], np.full(len(rows), 0.015), "|", **rug_style)
    xlabel = escape_label(effect.xlabel)
    decorate_signed_axes(ax, len(effect.outcomes), xlabel=xlabel, ylabel=effect_label)


def _draw_row_effect(ax: Axes, effect: RowEffect, effect_label: str) -> None:
    """Draw the curves (first channel) or the first two columns, coloured by their effect."""
    curves, effects, limit = effect.curves, effect.effects, effect.color_limit
    max_row_count = MAX_DRAWN_CURVES if effect.is_functional else MAX_DRAWN_POINTS
    rows = subsample_evenly(np.argsort(effects), max_row_count)
    rows = rows[np.argsort(np.abs(effects[rows]), kind="stable")]  # The largest are drawn on top.
    scale = matplotlib.cm.ScalarMappable(matplotlib.colors.Normalize(-limit, limit), "coolwarm")
    colors = scale.to_rgba(effects[rows])
    if effect.is_functional:
        draw_curves(ax, curves.grid, curves.values[rows, :, 0], colors=colors)
        ax.set(xlabel=format_grid_label(curves), ylabel=escape_label(effect.source))
    else:
        ax.scatter(*curves.flat[rows, :2].T, c=colors, s=16, linewidths=0)
        ax.set(xlabel="First column", ylabel="Second column")
    if len(effect.outcomes) > 1:
        effect_label += f", for {escape_label(effect.outcomes[-1])}"
    ax.figure.colorbar(scale, ax=ax, label=effect_label)
