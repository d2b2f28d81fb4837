"""Diagnostic plots of a classifier's out-of-sample predictions.

`validation_name` says how the predictions were made, such as "nested", in the labels.
"""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from fdaknn._plotting.curve_panels import MAX_LABELED_LEVELS
from fdaknn._plotting.drawing import (
    BLUE,
    GRAY,
    PALETTE,
    add_legend_above,
    draw_points,
    escape_label,
)
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray

# Tick labels of an x axis are rotated if together they have more characters. A heuristic.
_MAX_UNROTATED_LENGTH = 36
# The calibration plot has a bin for every 20 rows, but from 3 to 10 bins. Heuristics.
_ROWS_PER_BIN, _MIN_BIN_COUNT, _MAX_BIN_COUNT = 20, 3, 10


def set_class_ticks(axis: Axis, classes: pd.Index) -> None:
    """Label the ticks of `axis` with `classes`, unless they are too many to be legible."""
    if len(classes) <= MAX_LABELED_LEVELS:
        labels = list(map(escape_label, classes))
        is_rotated = axis.axis_name == "x" and sum(map(len, labels)) > _MAX_UNROTATED_LENGTH
        style = {"rotation": 40, "ha": "right"} if is_rotated else {}
        axis.set_ticks(range(len(labels)), labels, **style)


def draw_confusion(ax: Axes, table: pd.DataFrame, accuracy: float, validation_name: str) -> None:
    """Draw a confusion `table` (observed by predicted), shading each count by row proportion."""
    counts = table.to_numpy()
    proportions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = ax.imshow(proportions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(counts) > MAX_LABELED_LEVELS:
        ax.figure.colorbar(image, ax=ax, label="Share of the observed class")
    else:
        font_size = min(10, 70 / len(counts))
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if proportions[row, column] > 0.55 else "black"
            ax.text(column, row, count, ha="center", va="center", color=color, size=font_size)
    set_class_ticks(ax.xaxis, table.columns)
    set_class_ticks(ax.yaxis, table.index)
    ax.set(
        xlabel=f"Predicted, {validation_name}", ylabel="Observed", title=f"Accuracy {accuracy:.1%}"
    )


def draw_probabilities(
    ax: Axes, codes: IntArray, probabilities: FloatArray, classes: pd.Index, validation_name: str
) -> None:
    """Draw the probability of each row's observed class, against that class with jitter.

    `codes[row]` indexes `classes` and the columns of `probabilities[row, class]`.
    """
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(codes))
    draw_points(ax, codes + jitter, probabilities[np.arange(len(codes)), codes])
    set_class_ticks(ax.xaxis, classes)
    ax.set(xlabel="Observed class", ylabel=f"Probability, {validation_name}", ylim=(-0.04, 1.04))
    ax.set_title("Probability given to the observed class")


def draw_roc(
    ax: Axes, roc_tables: Mapping[Hashable, pd.DataFrame], auc: float, validation_name: str
) -> None:
    """Draw the ROC curve of each positive class in `roc_tables`.

    Each table has the columns `sensitivity` and `specificity`. With several tables, the title
    presents `auc` as a mean over classes.
    """
    for color, (positive, table) in zip(PALETTE, roc_tables.items(), strict=False):
        ax.plot(1 - table.specificity, table.sensitivity, color=color, label=escape_label(positive))
    ax.plot([0, 1], [0, 1], color=GRAY, lw=1)
    ax.set_yticks(np.linspace(0, 1, 6))
    add_legend_above(ax, columns=4)
    statistic = "mean AUC" if len(roc_tables) > 1 else "AUC"
    title = f"ROC, {validation_name}: {statistic} {auc:.3f}"
    ax.set(xlabel="1 - specificity", ylabel="Sensitivity", title=title)


def draw_calibration(
    ax: Axes,
    probabilities: FloatArray,
    occurred: BoolArray,
    event_name: Hashable,
    validation_name: str,
) -> None:
    """Draw how often an event `occurred`, in quantile bins of its predicted `probabilities`.

    Both arrays have a value for each row. The bars are 95% Wilson intervals.
    """
    from statsmodels.stats.proportion import proportion_confint

    bin_count = int(np.clip(len(occurred) // _ROWS_PER_BIN, _MIN_BIN_COUNT, _MAX_BIN_COUNT))
    edges = np.quantile(probabilities, np.linspace(0, 1, bin_count + 1))
    bins = np.unique(np.searchsorted(edges[1:-1], probabilities), return_inverse=True)[1]
    row_counts, event_counts = np.bincount(bins), np.bincount(bins, occurred)
    mean_probabilities = np.bincount(bins, probabilities) / row_counts
    lower, upper = proportion_confint(event_counts, row_counts, method="wilson")
    ax.plot([0, 1], [0, 1], color=GRAY, lw=1)
    ax.vlines(mean_probabilities, lower, upper, color=BLUE, alpha=0.5)
    ax.plot(mean_probabilities, event_counts / row_counts, "o-", color=BLUE, ms=4)
    ax.set(
        xlabel=f"Probability of {escape_label(event_name)}, {validation_name}", title="Calibration"
    )
    ax.set_ylabel("Observed share, with 95% interval")
