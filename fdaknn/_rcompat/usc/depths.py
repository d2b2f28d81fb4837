"""fda.usc's functional depths."""

import itertools
from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
from skfda import FDataGrid

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._curves.curves import compute_trapezoid_weights
from fdaknn._exploration.depth_measures import (
    compute_fraiman_muniz_depth,
    compute_modal_depth,
    compute_modified_band_depth,
    compute_projection_depth,
    select_deepest_rows,
)
from fdaknn._rcompat.candidates import compute_distance_quantile
from fdaknn._rcompat.distances import MetricLike, iterate_distance_blocks
from fdaknn._rcompat.fields import Result
from fdaknn._rcompat.inputs import CurveArgument, CurvesLike
from fdaknn._rcompat.options import OptionList, resolve_r_choice, warn_unused_options
from fdaknn._rcompat.usc.metrics import resolve_usc_metric
from fdaknn._rcompat.usc.simulation import rproc2fdata
from fdaknn._rcompat.usc.tuning import build_metric_index
from fdaknn._semimetrics.fitted_metric import estimate_median_row, project_rows
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.seeds import Seed
from fdaknn._utils.validation import check_integer, check_positive, is_number
from fdaknn.exceptions import InputError

type UnivariateDepthName = Literal["FM1", "TD1", "Liu1"]

# The quantile of the distance matrix that R's depth.mode takes as its default bandwidth.
_MODAL_BANDWIDTH_LEVEL = 0.15
# R's univariate depths by name. Each takes (values, reference) and averages over the columns.
_UNIVARIATE_DEPTHS: dict[str, Callable[[FloatArray, FloatArray], FloatArray]] = {
    "FM1": compute_fraiman_muniz_depth,
    "TD1": lambda values, reference: compute_projection_depth(
        values, reference, np.eye(values.shape[1])
    ),
    "Liu1": lambda values, reference: compute_modified_band_depth(
        values, reference, np.ones(values.shape[1])
    ),
}


def _read_depth_samples(
    fdataobj: CurvesLike, fdataori: CurvesLike | None
) -> tuple[CurveArgument, CurveArgument]:
    """Return the curves to evaluate, and the reference sample without its incomplete curves."""
    if fdataori is None:
        curves = CurveArgument.from_value(fdataobj, "fdataobj")
        return curves, curves.drop_incomplete()
    reference = CurveArgument.from_value(fdataori, "fdataori").drop_incomplete()
    return reference.parse_on_same_grid(fdataobj, "fdataobj"), reference


def _build_depth_result(
    curves: CurveArgument,
    reference: CurveArgument,
    compute_depths: Callable[[CurveArgument], FloatArray],
    trim: float,
    scale: bool,
    draw: bool,
) -> Result:
    """Apply `compute_depths` to `curves`, and return R's fields; incomplete curves get NaN."""
    if not (is_number(trim) and 0 <= trim < 1):
        raise InputError(f"trim must be a proportion, at least 0 and below 1; got {trim!r}.")
    complete_indices, depths = np.flatnonzero(~curves.missing_mask), np.full(len(curves), np.nan)
    if not complete_indices.size:
        raise InputError("Every curve in fdataobj has missing values; impute or remove them.")
    depths[complete_indices] = compute_depths(
        curves if len(complete_indices) == len(curves) else curves.take(complete_indices)
    )
    if scale:
        depths /= (depths if reference is curves else compute_depths(reference)).max()
    complete_depths = depths[complete_indices]
    median_index = int(complete_indices[select_deepest_rows(complete_depths, 1)[0]])
    retained_indices = complete_indices[select_deepest_rows(complete_depths, trim)]
    values = curves.values.values
    centers = {
        "median": curves.wrap_values(values[median_index]),
        "mtrim": curves.wrap_values(values[retained_indices].mean(0)),
    }
    if draw:
        plot_center_curves(curves, centers)
    fields = {
        "dep": depths,
        "lmed": median_index + 1,
        "ltrim": retained_indices + 1,
        "trim": trim,
        **centers,
    }
    return Result("Depths", fields, {"lmed": "(counted from 1)"})


def plot_center_curves(curves: CurveArgument, centers: Mapping[str, FDataGrid]) -> None:
    """Plot `curves` in grey, with the summary curves `centers` on top, labelled by their keys."""
    from fdaknn._plotting import drawing  # matplotlib is slow to import.

    _, (ax,) = drawing.prepare_axes(1, None)
    row_indices = drawing.subsample_evenly(
        np.argsort(curves.matrix.mean(axis=1)), drawing.MAX_DRAWN_CURVES
    )
    drawing.draw_curves(ax, curves.grid, curves.matrix[row_indices], color="0.75")
    for (name, center), color in zip(centers.items(), itertools.cycle(drawing.PALETTE)):
        ax.plot(curves.grid, center.data_matrix[0], color=color, label=drawing.escape_label(name))
    ax.set_xlabel(drawing.escape_label(curves.values.grid_label or ""))
    ax.set_ylabel(drawing.escape_label(curves.values.channel_labels[0] or ""))
    drawing.add_legend_above(ax, columns=3)


def depth_fm(
    fdataobj: CurvesLike,
    fdataori: CurvesLike | None = None,
    trim: float = 0.25,
    scale: bool = False,
    dfunc: UnivariateDepthName = "FM1",
    par_dfunc: OptionList = None,
    draw: bool = False,
) -> Result:
    """Compute Fraiman and Muniz's depth: the mean over the grid of a univariate depth.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    fdataori : FDataGrid, DataFrame or array-like, default=None
        The reference sample. None means `fdataobj`.
    trim : float, default=0.25
        The proportion of least deep curves that the trimmed mean excludes, in [0, 1).
    scale : bool, default=False
        Whether to divide the depths by the maximum depth in the reference sample.
    dfunc : {"FM1", "TD1", "Liu1"}, default="FM1"
        The univariate depth: 1 - abs(1 - 2F) for the empirical distribution function F,
        Tukey's halfspace depth, or the simplicial depth.
    par_dfunc : mapping, default=None
        R's `par.dfunc`. It has no effect; entries that differ from R's defaults cause a warning.
    draw : bool, default=False
        Whether to plot the curves with their median and trimmed mean.

    Returns
    -------
    Result
        The depths `dep`, the deepest curve `median`, the trimmed mean `mtrim`, and the indices
        of their curves, `lmed` and `ltrim`, **counted from 1**.

    See Also
    --------
    depth_mode : The modal depth.
    depth_rp : The random projection depth.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.depth_fm([[0, 0], [1, 1], [2, 2], [9, 9]]).dep
    array([0.5, 1. , 0.5, 0. ])
    """
    warn_unused_options("par_dfunc", par_dfunc, scale=True)
    curves, reference = _read_depth_samples(fdataobj, fdataori)

    def compute_depths(sample: CurveArgument) -> FloatArray:
        return resolve_r_choice("dfunc", dfunc, _UNIVARIATE_DEPTHS)(sample.matrix, reference.matrix)

    return _build_depth_result(curves, reference, compute_depths, trim, scale, draw)


@inherit_parameter_docs(depth_fm)
def depth_rp(
    fdataobj: CurvesLike,
    fdataori: CurvesLike | None = None,
    trim: float = 0.25,
    nproj: int = 50,
    proj: str | CurvesLike = "vexponential",
    dfunc: UnivariateDepthName = "TD1",
    par_dfunc: OptionList = None,
    scale: bool = False,
    draw: bool = False,
    rng: Seed = 0,
) -> Result:
    """Compute the random projection depth: the mean over projections of a univariate depth.

    Parameters
    ----------
    nproj : int, default=50
        The number of random projections. Ignored if `proj` holds curves.
    proj : str or curves, default="vexponential"
        The projection directions, or the name of the process from which `rproc2fdata` draws them.
    dfunc : {"FM1", "TD1", "Liu1"}, default="TD1"
        The univariate depth: 1 - abs(1 - 2F) for the empirical distribution function F,
        Tukey's halfspace depth, or the simplicial depth.
    rng : int, Generator or None, default=0
        The seed of the random directions.

    Returns
    -------
    Result
        The depths `dep`, the deepest curve `median`, the trimmed mean `mtrim`, and the indices
        of their curves, `lmed` and `ltrim`, **counted from 1**.
        `proj` holds the directions.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.depth_rp([[0, 0], [1, 1], [9, 9]]).lmed
    2
    """
    warn_unused_options("par_dfunc", par_dfunc, scale=True)
    curves, reference = _read_depth_samples(fdataobj, fdataori)
    if isinstance(proj, str):
        proj = rproc2fdata(check_integer("nproj", nproj, 1), curves.grid, sigma=proj, rng=rng)
    quadrature_weights = compute_trapezoid_weights(curves.grid)
    directions = reference.parse_on_same_grid(proj, "proj").matrix * quadrature_weights
    center = estimate_median_row(reference.matrix)

    def compute_depths(sample: CurveArgument) -> FloatArray:
        scores = (
            project_rows(curve_set.matrix, center, directions) for curve_set in (sample, reference)
        )
        return resolve_r_choice("dfunc", dfunc, _UNIVARIATE_DEPTHS)(*scores)

    result = _build_depth_result(curves, reference, compute_depths, trim, scale, draw)
    return result.copy_with_fields({"proj": proj})


def depth_mode(
    fdataobj: CurvesLike,
    fdataori: CurvesLike | None = None,
    trim: float = 0.25,
    metric: MetricLike = "metric.lp",
    h: float | None = None,
    scale: bool = False,
    draw: bool = False,
    **kwargs: object,
) -> Result:
    """Compute the modal depth: a sum of normal densities of distance divided by bandwidth.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    fdataori : FDataGrid, DataFrame or array-like, default=None
        The reference sample. None means `fdataobj`.
    trim : float, default=0.25
        The proportion of least deep curves that the trimmed mean excludes, in [0, 1).
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    h : float, default=None
        The bandwidth. None means the 15% quantile of the reference sample's distance matrix.
    scale : bool, default=False
        Whether to divide the depths by the maximum depth in the reference sample.
    draw : bool, default=False
        Whether to plot the curves with their median and trimmed mean.
    **kwargs
        Arguments of the metric, such as `nderiv`.

    Returns
    -------
    Result
        The depths `dep`, the deepest curve `median`, the trimmed mean `mtrim`, and the indices
        of their curves, `lmed` and `ltrim`, **counted from 1**.
        `hq` is the bandwidth.

    Examples
    --------
    >>> from fdaknn import usc
    >>> usc.depth_mode([[0, 0], [0, 0], [9, 9]], h=1).dep.round(3)
    array([0.798, 0.798, 0.399])
    """
    curves, reference = _read_depth_samples(fdataobj, fdataori)
    if h is None:
        h = compute_distance_quantile(
            build_metric_index(reference, metric, kwargs), _MODAL_BANDWIDTH_LEVEL
        )
    bandwidth = check_positive("h", h)
    resolved_metric = resolve_usc_metric(metric, reference, kwargs)

    def compute_depths(sample: CurveArgument) -> FloatArray:
        blocks = iterate_distance_blocks(resolved_metric, reference, sample)
        return np.concatenate([compute_modal_depth(block, bandwidth) for block in blocks])

    result = _build_depth_result(curves, reference, compute_depths, trim, scale, draw)
    return result.copy_with_fields({"hq": bandwidth})


# The depth functions, by R's names for them in a classifier's `depth` argument.
DEPTH_FUNCTIONS: dict[str, Callable[..., Result]] = {
    "FM": depth_fm,
    "mode": depth_mode,
    "RP": depth_rp,
}
