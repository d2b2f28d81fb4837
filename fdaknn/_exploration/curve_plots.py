"""Exploratory plots of curves, their outliers and their clusters."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from fdaknn._api.option_types import FormulaData, PanelAxes
from fdaknn._curves.curves import Curves, compute_trapezoid_weights
from fdaknn._exploration.depth_measures import compute_modified_band_depth, select_deepest_rows
from fdaknn._exploration.metric_sample import MetricSample
from fdaknn._exploration.outlier_scores import MIN_OUTLIER_SAMPLE_SIZE, compute_outlier_scores
from fdaknn._exploration.term_views import build_view, describe_view
from fdaknn._fitting.responses import is_label_column
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.row_order import check_row_order
from fdaknn._frames.table import (
    Column,
    MatrixColumn,
    VariableTable,
    convert_to_column,
    take_rows,
    to_float_matrix,
)
from fdaknn._plotting.curve_panels import (
    CurvePanel,
    RowColoring,
    build_channel_panels,
    build_score_panel,
    prepare_axes_grid,
)
from fdaknn._plotting.drawing import (
    BLUE,
    GRAY,
    PALETTE,
    RED,
    adjust_limits_for_legends,
    escape_label,
)
from fdaknn._semimetrics.fitted_metric import project_rows
from fdaknn._semimetrics.training_sample import compute_mean_row, compute_principal_axes
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.formatting import format_count, format_suggestion
from fdaknn._utils.parallel import limit_threads
from fdaknn._utils.validation import check_choice
from fdaknn.exceptions import InputError

# The maximum number of outliers that are annotated with their label. A heuristic.
_MAX_ANNOTATIONS = 10
# The row indices to pass if there are no outliers to highlight.
_NO_ROWS = np.empty(0, dtype=int)


def _build_term_panels(sample: MetricSample) -> list[CurvePanel]:
    """Return a panel for each channel of each distinct term view.

    If no term takes curves, return one panel of the first two principal scores.
    """
    panels_by_view: dict[tuple[str, str], list[CurvePanel]] = {}
    for term, metric, curves in zip(
        sample.metric_spec, sample.term_metrics, sample.rows.inputs, strict=True
    ):
        if term.definition.data == "curves":
            view_label, view_curves = describe_view(term), build_view(term, metric, curves)(curves)
            key = term.source, view_label and term.to_formula()
            panels_by_view[key] = build_channel_panels(view_curves, term.source, view_label)
    if panels_by_view:
        return [panel for view_panels in panels_by_view.values() for panel in view_panels]
    coordinates = sample.euclidean_coordinates
    center = compute_mean_row(coordinates)
    principal_axes = compute_principal_axes(coordinates, center, np.ones(len(center)), 2)
    return [build_score_panel(project_rows(coordinates, center, principal_axes))]


def _rank_outliers(scores: FloatArray) -> IntArray:
    """Return the indices of the `scores` that exceed 1, in descending order of score."""
    return np.argsort(-scores, kind="stable")[: np.sum(scores > 1)]


def _draw_outliers(
    ax: Axes, panel: CurvePanel, coloring: RowColoring, rows: IntArray, labels: pd.Index
) -> None:
    """Draw the outlier `rows` in bold, and annotate the first few with their `labels`.

    Each label goes where its curve is farthest from the median, avoiding earlier labels.
    """
    if not len(rows):
        return
    colors = RED if coloring.name is None else coloring.compute_colors(rows)
    panel.draw(ax, rows, colors, linewidth=1.2, alpha=1, zorder=3)
    if panel.grid is None:
        _annotate_points(ax, panel.values[rows], labels[rows])
        return
    median, positions = np.median(panel.values, axis=0), np.empty((0, 2))
    label_size = np.array([np.ptp(panel.grid) / 8, np.ptp(panel.values) / 16])
    for row in rows[:_MAX_ANNOTATIONS]:
        curve_points = np.column_stack([panel.grid, panel.values[row]])
        is_unoccupied = np.all(
            np.any(np.abs(curve_points[:, None] - positions) > label_size, axis=2), axis=1
        )
        deviations = np.abs(panel.values[row] - median)
        point_index = np.argmax(deviations + is_unoccupied * deviations.max())
        positions = np.vstack([positions, curve_points[point_index]])
    _annotate_points(ax, positions, labels[rows])


def _annotate_points(ax: Axes, positions: FloatArray, labels: pd.Index) -> None:
    """Annotate the first few `positions` `[point, 2]` with their `labels`."""
    background = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.8}
    for position, name in zip(positions[:_MAX_ANNOTATIONS], labels, strict=False):
        side = "right" if position[0] > np.mean(ax.get_xlim()) else "left"
        ax.annotate(
            escape_label(name),
            position,
            (-3 if side == "right" else 3, 3),
            textcoords="offset points",
            ha=side,
            size="small",
            color="black",
            bbox=background,
            zorder=5,
        ).set_in_layout(False)


def _draw_sample(
    ax: Axes,
    panel: CurvePanel,
    coloring: RowColoring,
    outlier_rows: IntArray,
    labels: pd.Index,
    faint: bool = False,
) -> None:
    """Draw the curves of `panel`, subsampled if there are many; all `outlier_rows` are drawn."""
    inlier_rows = np.setdiff1d(np.arange(len(labels)), outlier_rows)
    max_inlier_count = max(panel.max_row_count - len(outlier_rows), panel.max_row_count // 2)
    rows = coloring.subsample_rows(inlier_rows, max_inlier_count)
    style = {"alpha": 0.3} if faint or len(outlier_rows) else {}
    panel.draw(ax, rows, coloring.compute_colors(rows), **style)
    _draw_outliers(ax, panel, coloring, outlier_rows, labels)
    ax.set_title(panel.format_title(coloring, len(rows) + len(outlier_rows)))


def _draw_functional_boxplots(
    ax: Axes, panel: CurvePanel, coloring: RowColoring, outlier_rows: IntArray, labels: pd.Index
) -> None:
    """Draw a functional box plot for each level of `coloring`, and then the outliers.

    It shows the median, the envelope of the deepest half, and the envelope of all non-outliers.
    """
    if panel.grid is None:
        raise InputError("A functional box plot needs curves; leave out box=True.")
    for code in np.unique(coloring.values[~np.isnan(coloring.values)]):
        members = np.setdiff1d(np.flatnonzero(coloring.values == code), outlier_rows)
        if not len(members):
            continue
        values, color = panel.values[members], coloring.compute_colors(members[:1])[0]
        depths = compute_modified_band_depth(values, values, compute_trapezoid_weights(panel.grid))
        deepest_half = values[select_deepest_rows(depths, 0.5)]
        median = values[select_deepest_rows(depths, 1)]
        lower, upper = deepest_half.min(axis=0), deepest_half.max(axis=0)
        ax.fill_between(panel.grid, lower, upper, color=color, alpha=0.3, lw=0)
        ax.plot(panel.grid, median.mean(axis=0), color=color, lw=2.6)
        for whisker in (values.min(axis=0), values.max(axis=0)):
            ax.plot(panel.grid, whisker, "--", color=color, lw=0.8)
    _draw_outliers(ax, panel, coloring, outlier_rows, labels)
    title_suffix = "" if coloring.name is None else f" by {escape_label(coloring.name)}"
    ax.set(
        xlabel=escape_label(panel.xlabel),
        ylabel=escape_label(panel.ylabel),
        title=f"Box plot{title_suffix}",
    )


def _resolve_by_column(by: object, data: object, sample: MetricSample) -> tuple[str, Column]:
    """Return the name of the colour variable `by`, and its values in the complete rows."""
    table, name = VariableTable(data), getattr(by, "name", None)
    if isinstance(by, str) and by not in table:
        raise InputError(f"by={by!r} is not in the data.{format_suggestion(by, table.names)}")
    name, values = (by, table.get_raw(by)) if isinstance(by, str) else (name, by)
    check_row_order(pd.Series(0, sample.index), values, "data", "by")
    column, n = convert_to_column(values, "by"), len(sample.index)
    if isinstance(column, Curves | MatrixColumn) or len(column) != n:
        raise InputError(
            f"by must have one label or number for each of the {format_count(n, 'row')}."
        )
    column_name = "group" if name is None else str(name)
    return column_name, take_rows(column, sample.rows.complete_row_indices)


def _build_coloring(name: str, column: Column, box: bool) -> RowColoring:
    """Return the colour mapping for `column`; for curves or matrices, for their row means.

    Labels, and numbers with few distinct values, are levels. Other numbers get a continuous scale
    or, if `box` is True, are binned into terciles.
    """
    if isinstance(column, Curves | MatrixColumn):
        name, column = f"mean {name}", to_float_matrix(column, name).mean(axis=1)
    if not is_label_column(column) and column.dtype.kind == "f":
        column = np.where(np.isfinite(column), column, np.nan)
    levels = pd.Categorical(column).remove_unused_categories()
    if not len(levels.categories):
        raise InputError(f"{name!r} has only missing values, so it cannot colour the curves.")
    if len(levels.categories) > len(PALETTE):
        if is_label_column(column) and box:
            raise InputError(
                f"{name!r} has {len(levels.categories)} levels, and at most {len(PALETTE)} box "
                "plots have distinct colours. Plot a subset of the levels, or omit box=True."
            )
        if box:
            levels = pd.qcut(column, 3, duplicates="drop")
        elif not is_label_column(column):
            return RowColoring(np.asarray(column, dtype=float), name)
    return RowColoring(np.where(levels.codes < 0, np.nan, levels.codes), name, levels.categories)


def plot_curves(
    term: str,
    data: FormulaData | None = None,
    by: str | ArrayLike | None = None,
    *,
    box: bool = False,
    outliers: bool = True,
    ax: PanelAxes | None = None,
    n_jobs: int | None = None,
) -> Figure:
    """Plot curves as a distance term compares them, such as their derivatives for `deriv`.

    Parameters
    ----------
    term : str
        A distance term, or several joined by `+`; each gets one panel per channel. A response, as
        in `"fat ~ deriv(absorp, 2)"`, is the default for `by`.
    data : DataFrame or mapping, default=None
        The curves. Names that are not in `data` are looked up in the caller's scope.
    by : str or array-like, default=None
        A column name, or one value per row, that colours the curves. Missing values are grey.
    box : bool, default=False
        Whether to draw a functional box plot for each group instead of the curves.
    outliers : bool, default=True
        Whether to highlight and label the curves that the function `outliers` detects.
    ax : Axes or sequence of Axes, default=None
        One axes per panel. None creates a figure.
    n_jobs : int, default=None
        The maximum number of threads; None uses one per core. Results do not depend on it.

    Returns
    -------
    Figure
        The figure that contains the plot.

    See Also
    --------
    outliers : Detection of outlying curves.

    Examples
    --------
    >>> import fdaknn as fk
    >>> figure = fk.plot_curves("deriv(absorp, 2)", fk.datasets.load_tecator(), by="fat")
    >>> figure.axes[0].get_title()
    'Curves by fat'
    """
    check_choice("box", box, (True, False))
    check_choice("outliers", outliers, (True, False))
    with limit_threads(n_jobs):
        sample = MetricSample(term, data := convert_to_pandas(data))
        coloring = RowColoring(np.zeros(len(sample)))
        if by is not None:
            coloring = _build_coloring(*_resolve_by_column(by, data, sample), box)
        elif sample.design.responses:
            coloring = _build_coloring(*next(iter(sample.design.responses.items())), box)
        outlier_rows = _NO_ROWS
        if outliers and len(sample) >= MIN_OUTLIER_SAMPLE_SIZE:
            outlier_rows = _rank_outliers(compute_outlier_scores(sample).max(axis=1))
        term_panels = _build_term_panels(sample)
    figure, axes = prepare_axes_grid(len(term_panels), ax)
    draw_panel = _draw_functional_boxplots if box else _draw_sample
    for panel, panel_ax in zip(term_panels, axes, strict=True):
        draw_panel(panel_ax, panel, coloring, outlier_rows, sample.labels)
        coloring.add_color_key(panel_ax)
    adjust_limits_for_legends(figure, axes)
    return figure


def plot_outliers(sample: MetricSample, scores: FloatArray, ax: PanelAxes | None) -> Figure:
    """Plot the curves with their outliers annotated, and `scores` against the row position."""
    term_panels = _build_term_panels(sample)
    outlier_rows, labels = _rank_outliers(scores), sample.labels
    figure, (*axes, score_ax) = prepare_axes_grid(len(term_panels) + 1, ax)
    for panel, panel_ax in zip(term_panels, axes, strict=True):
        _draw_sample(panel_ax, panel, RowColoring(np.zeros(len(scores))), outlier_rows, labels)
    points: FloatArray = np.column_stack([sample.rows.complete_row_indices, scores])
    scatter_panel = CurvePanel(points, None, "Position in the data", "Score")
    _draw_sample(score_ax, scatter_panel, RowColoring(scores), outlier_rows, labels)
    score_ax.axhline(1, color=GRAY, lw=1)
    score_ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    score_ax.set(
        ylim=(0, None), title=f"{format_count(len(outlier_rows), 'outlier')} in {len(scores):,}"
    )
    return figure


def plot_clusters(
    sample: MetricSample,
    codes: IntArray,
    center_rows: list[IntArray],
    silhouettes_by_count: dict[int, float],
    ax: PanelAxes | None,
) -> Figure:
    """Plot the curves coloured by `codes`, with the mean of each entry of `center_rows` on top.

    A last panel shows `silhouettes_by_count` if it has several entries.
    """
    term_panels = _build_term_panels(sample)
    coloring = RowColoring(codes.astype(float), "cluster", pd.RangeIndex(len(center_rows)))
    figure, axes = prepare_axes_grid(len(term_panels) + (len(silhouettes_by_count) > 1), ax)
    outline = [withStroke(linewidth=4, foreground="white")]
    for panel, panel_ax in zip(term_panels, axes, strict=False):
        _draw_sample(panel_ax, panel, coloring, _NO_ROWS, sample.labels, faint=True)
        for rows in center_rows if panel.grid is not None else ():
            center, color = panel.values[rows].mean(axis=0), coloring.compute_colors(rows[:1])[0]
            panel_ax.plot(panel.grid, center, color=color, lw=2.2, path_effects=outline)
        coloring.add_color_key(panel_ax)
    if len(silhouettes_by_count) > 1:
        silhouette_ax, n_clusters = axes[-1], len(center_rows)
        silhouette_ax.plot(
            list(silhouettes_by_count), list(silhouettes_by_count.values()), ".-", color=BLUE
        )
        silhouette_ax.plot(
            [n_clusters], [silhouettes_by_count[n_clusters]], "o", color="black", mfc="none", ms=9
        )
        silhouette_ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        silhouette_ax.set(
            xlabel="Clusters", ylabel="Mean silhouette width", title=f"Best: {n_clusters} clusters"
        )
    adjust_limits_for_legends(figure, axes)
    return figure
