"""Diagnostic plots of a regression: observed values and residuals against predictions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fdaknn._curves.curves import Curves
from fdaknn._plotting.curve_panels import CurvePanel
from fdaknn._plotting.drawing import (
    GRAY,
    MAX_DRAWN_CURVES,
    MAX_DRAWN_POINTS,
    PALETTE,
    add_legend_above,
    draw_points,
    escape_label,
    subsample_evenly,
)
from fdaknn._utils.arrays import FloatArray, IntArray

# How many of the largest residual curves, by each of two norms, are always drawn. A heuristic.
_LARGEST_RESIDUAL_COUNT = 50


@dataclass(frozen=True)
class LeaveOneOutValues:
    """The `observed` responses and their leave-one-out `predicted` values, both `[row, column]`.

    `column_names` is set only for several scalar responses, and `template` (the grid and the axis
    labels) only for a curve response.
    """

    observed: FloatArray
    predicted: FloatArray
    response_name: str
    column_names: pd.Index | None = None
    template: Curves | None = None

    def standardize(self) -> tuple[FloatArray, FloatArray]:
        """Return `observed` and `predicted`; several responses are standardised to share axes."""
        if self.column_names is None:
            return self.observed, self.predicted
        # The tiny addend avoids 0 / 0 for a constant response.
        mean, scale = self.observed.mean(axis=0), self.observed.std(axis=0) + 1e-300
        return (self.observed - mean) / scale, (self.predicted - mean) / scale


def draw_observed(ax: Axes, values: LeaveOneOutValues) -> None:
    """Draw the observed against the predicted values, with the identity line."""
    observed, predicted = values.standardize()
    _draw_by_response(ax, predicted, observed, values.column_names)
    limits = [predicted.min(), predicted.max()]
    ax.plot(limits, limits, color=GRAY, lw=1)
    is_standardized = values.column_names is not None
    name = "responses, standardised" if is_standardized else escape_label(values.response_name)
    ax.set(
        xlabel="Predicted, leave-one-out",
        ylabel=f"Observed {name}",
        title="Observed against predicted",
    )


def draw_residuals(ax: Axes, values: LeaveOneOutValues) -> None:
    """Draw the residuals against the predicted values, or for a curve response along its grid."""
    observed, predicted = values.standardize()
    if values.template is None:
        _draw_by_response(ax, predicted, observed - predicted, values.column_names)
        ax.set_xlabel("Predicted, leave-one-out")
    else:
        _draw_residual_curves(ax, observed - predicted, values.template)
    ax.axhline(0, color=GRAY, lw=1)
    ax.set(
        ylabel="Residual" if values.column_names is None else "Residual, standardised",
        title="Leave-one-out residuals",
    )


def _draw_by_response(
    ax: Axes, x: FloatArray, y: FloatArray, column_names: pd.Index | None
) -> None:
    """Scatter `y` against `x`, both `[row, column]`, with a colour for each named column.

    The columns are pooled if they have no names, or if there are too many columns or rows.
    """
    if column_names is None or x.shape[1] > len(PALETTE) or len(x) > MAX_DRAWN_POINTS:
        draw_points(ax, x.ravel(), y.ravel())
        return
    for column, name in enumerate(column_names):
        color, label = PALETTE[column], escape_label(name)
        ax.scatter(x[:, column], y[:, column], s=10, color=color, alpha=0.6, lw=0, label=label)
    add_legend_above(ax, columns=4)


def _draw_residual_curves(ax: Axes, residuals: FloatArray, template: Curves) -> None:
    """Draw `residuals[row, column]` on the grid of `template`, with a colour for each channel."""
    by_channel = residuals.reshape(len(residuals), *template.values.shape[1:])
    spreads = by_channel.std(axis=(0, 1))
    for channel, channel_residuals in enumerate(np.moveaxis(by_channel, 2, 0)):
        rows = _select_residual_rows(channel_residuals)
        panel = CurvePanel(channel_residuals, template.grid, template.grid_label or "t", "")
        label = escape_label(template.channel_labels[channel] or f"channel {channel + 1}")
        # Channels with a larger spread are drawn behind, or they would hide the others.
        zorder = 2 - np.mean(spreads < spreads[channel])
        panel.draw(ax, rows, PALETTE[channel % len(PALETTE)], label=label, zorder=zorder)
    if 1 < by_channel.shape[2] <= len(PALETTE):
        add_legend_above(ax, columns=4)


def _select_residual_rows(residuals: FloatArray) -> IntArray:
    """Return the rows of `residuals[row, point]` to draw.

    These are an even subsample, followed by the largest by peak and by sum of squares.
    """
    by_peak = np.argsort(-np.abs(residuals).max(axis=1))
    by_squares = np.argsort(-np.sum(residuals**2, axis=1))
    largest = np.union1d(by_peak[:_LARGEST_RESIDUAL_COUNT], by_squares[:_LARGEST_RESIDUAL_COUNT])
    remaining = by_peak[~np.isin(by_peak, largest)]
    return np.append(subsample_evenly(remaining, MAX_DRAWN_CURVES - len(largest)), largest)
