"""Distance terms that are Euclidean after a linear map.

The parameters after `sample` are passed by name: they are the term's arguments in a formula, or
the keys of its fitted parameters.
"""

import numpy as np

from fdaknn._semimetrics.bases import QUADRATURES, compute_fourier_axes, compute_spline_axes
from fdaknn._semimetrics.fitted_metric import (
    RELATIVE_ROUNDING_ERROR,
    FittedMetric,
    FittedParameters,
    build_linear_metric,
)
from fdaknn._semimetrics.training_sample import TrainingSample, compute_mean_row
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_choice, check_integer, check_positive
from fdaknn.exceptions import InputError


def _build_channelwise_metric(sample: TrainingSample, axes: FloatArray) -> FittedMetric:
    """Return the linear metric that applies `axes` `[axis, point]` to each channel."""
    channel_count = sample.curves.values.shape[2]
    if channel_count != 1:
        axes = np.kron(axes, np.eye(channel_count)).astype(float)
    return build_linear_metric(sample.curves, axes)


def _build_grid_key(sample: TrainingSample, quadrature: str, span: float | None) -> bytes:
    """Return the grid as a cache key, rescaled to the length `span` unless that is None.

    Raise InputError if `quadrature` or `span` is invalid, or the grid has fewer than 2 points.
    """
    check_choice("quadrature", quadrature, QUADRATURES)
    if sample.n_points < 2:
        raise InputError(
            f"the term requires curves of at least 2 grid points; got {sample.n_points}. "
            "For scalar columns, use euclid(...)."
        )
    grid = sample.curves.grid
    if span is not None:
        grid = (grid - grid[0]) / (grid[-1] - grid[0]) * check_positive("span", span)
    return grid.tobytes()


def build_deriv_metric(
    sample: TrainingSample, order: int, nknot: int, quadrature: str, span: float | None
) -> FittedMetric:
    """Return the L2 distance between derivatives of least-squares B-spline fits."""
    nknot = check_integer("nknot", nknot, 0, sample.n_points, " on this grid")
    order = check_integer("order", order, 0, 10)
    axes = compute_spline_axes(_build_grid_key(sample, quadrature, span), order, nknot, quadrature)
    return _build_channelwise_metric(sample, axes)


def build_fourier_metric(
    sample: TrainingSample,
    order: int,
    nbasis: int,
    quadrature: str,
    period: float | None,
    span: float | None,
) -> FittedMetric:
    """Return the L2 distance between derivatives of least-squares Fourier fits.

    An even `nbasis` is increased by one.
    """
    order = check_integer("order", order, 0, 10)
    nbasis = check_integer("nbasis", nbasis, 3 if order else 1, sample.n_points, " on this grid")
    period = None if period is None else check_positive("period", period)
    grid_key = _build_grid_key(sample, quadrature, span)
    axes = compute_fourier_axes(grid_key, order, nbasis | 1, quadrature, period)
    return _build_channelwise_metric(sample, axes)


def build_projection_metric(sample: TrainingSample, axes: FloatArray) -> FittedMetric:
    """Return the Euclidean distance between projections on the fitted `axes`."""
    return build_linear_metric(sample.curves, axes)


def fit_pca_axes(sample: TrainingSample, q: int, center: bool, weighted: bool) -> FittedParameters:
    """Return the `axes` that map curves to their first `q` principal component scores."""
    check_choice("center", center, (True, False))
    check_choice("weighted", weighted, (True, False))
    return {"axes": sample.compute_pca_axes(int(q), center, weighted)}


def fit_pls_axes(sample: TrainingSample, q: int, scores: bool, relearn: bool) -> FittedParameters:
    """Return the `axes` of the `q`-component PLS predictions, or with `scores` the PLS scores.

    `relearn` is only validated here. If it is False, cross-validation keeps the directions fitted
    on all rows, as R does.
    """
    check_choice("relearn", relearn, (True, False))
    check_choice("scores", scores, (True, False))
    rotations, loadings = sample.compute_pls_components(int(q))
    if scores:
        return {"axes": rotations}
    # The predictions span at most q dimensions, whatever the number of response columns.
    return {"axes": np.linalg.qr(loadings.T, mode="r") @ rotations}


def build_euclid_metric(sample: TrainingSample, scale: bool) -> FittedMetric:
    """Return the Euclidean distance between numeric columns.

    With `scale`, each column is standardised and constant columns get a weight of zero.
    """
    check_choice("scale", scale, (True, False))
    values = sample.curves.flat
    factors = np.ones(values.shape[1])
    if scale:
        center = compute_mean_row(values)
        variances = np.sum((values - center) ** 2, axis=0) / max(len(values) - 1, 1)
        standard_deviations = np.sqrt(variances)
        varies = standard_deviations > RELATIVE_ROUNDING_ERROR * np.abs(center)
        factors /= np.where(varies, standard_deviations, np.inf)
    return build_linear_metric(sample.curves, factors)
