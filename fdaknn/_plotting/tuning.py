"""Plots of the cross-validation error of the candidates that tuning evaluated."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fdaknn._plotting.drawing import (
    BLUE,
    GRAY,
    PALETTE,
    add_legend_above,
    escape_label,
    set_log_scale,
)
from fdaknn._utils.arrays import FloatArray

# An axis is logarithmic if its largest value exceeds its smallest by this factor. A heuristic.
_LOG_SCALE_RATIO = 10
# A path with fewer candidates than this has a marker at each of them. A heuristic.
_MARKER_COUNT_LIMIT = 30


@dataclass(frozen=True)
class ErrorPath:
    """The cross-validation `errors` of one semi-metric at increasing `sizes` (k or h)."""

    label: str
    sizes: FloatArray
    errors: FloatArray


@dataclass(frozen=True)
class SelectedSize:
    """The value `size` of `parameter` ("k" or "h") that tuning selected, and its `error`.

    `candidates` holds the distinct values that it was selected from, in increasing order.
    """

    parameter: str
    size: float
    error: float
    candidates: FloatArray


def draw_error_paths(
    ax: Axes, paths: Sequence[ErrorPath], selected: SelectedSize, loss_name: str
) -> None:
    """Draw the error against k or h for each of `paths` (best first), and circle `selected`."""
    labels = _drop_common_terms([path.label for path in paths])
    for rank, (path, label) in enumerate(zip(paths, labels, strict=True)):
        ax.plot(
            path.sizes,
            path.errors,
            color=PALETTE[rank],
            marker="." if len(path.errors) < _MARKER_COUNT_LIMIT else None,
            lw=1 if rank else 1.8,
            zorder=2 if rank else 3,
            label=escape_label(textwrap.fill(label, 60)),
        )
    ax.plot([selected.size], [selected.error], "o", color="black", mfc="none", ms=9, zorder=4)
    finite_errors = np.concatenate([path.errors[np.isfinite(path.errors)] for path in paths])
    for axis, values in ((ax.xaxis, selected.candidates), (ax.yaxis, finite_errors)):
        low, high = values.min(), values.max()
        if 0 < _LOG_SCALE_RATIO * low < high:
            set_log_scale(ax, axis.axis_name, high / low)
        elif axis is ax.xaxis and selected.parameter == "k":
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if len(paths) > 1:
        add_legend_above(ax, fontsize="x-small")
    qualifier = "best " if len(selected.candidates) > 1 else ""
    ax.set(
        xlabel=selected.parameter,
        ylabel=_capitalize_first(loss_name),
        title=f"Cross-validation: {qualifier}{selected.parameter} = {selected.size:.4g}",
    )


def draw_model_errors(
    ax: Axes, errors: Mapping[str, float], loss_name: str, ensemble_error: float | None = None
) -> None:
    """Draw a dot for each model in `errors`, which maps a model's label to its error.

    The models are the members of an ensemble if `ensemble_error` is given, which is then drawn as
    a vertical line. Otherwise they are kriging candidates.
    """
    if ensemble_error is not None:
        ax.axvline(ensemble_error, color=GRAY, ls="--")
    ax.plot(list(errors.values()), range(len(errors)), "o", color=BLUE)
    labels = [escape_label(textwrap.fill(label, 50)) for label in errors]
    ax.set_yticks(range(len(errors)), labels, fontsize="x-small")
    is_ensemble = ensemble_error is not None
    ax.set(
        xlabel=_capitalize_first(loss_name),
        ylim=(len(errors) - 0.5, -0.5),
        title="Members, and their average" if is_ensemble else "Cross-validation of kriging",
    )


def _drop_common_terms(labels: Sequence[str]) -> list[str]:
    """Return `labels`, sums of terms such as "a + b", without the terms that all of them have."""
    term_lists = [label.split(" + ") for label in labels]
    common_terms = set.intersection(*map(set, term_lists))
    return [" + ".join(term for term in terms if term not in common_terms) for terms in term_lists]


def _capitalize_first(text: str) -> str:
    """Return `text` with its first letter in upper case and the rest unchanged."""
    return text[0].upper() + text[1:]
