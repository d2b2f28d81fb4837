"""The candidate terms to which the `auto` term expands.

The grids of arguments are heuristics; `benchmarks/accuracy.py` measures `auto` as a whole.
"""

import numpy as np

from fdaknn._semimetrics.shape_features import MIN_SHAPE_POINTS
from fdaknn._semimetrics.training_sample import TrainingSample, TransformSteps, compute_mean_row

# A term's name, its arguments, and the transformations applied to its curves first.
TermTemplate = tuple[str, dict[str, object], TransformSteps]

# The standard normal variate transformation, as a sequence of one step.
_SNV_STEPS: TransformSteps = (("snv",),)
# Maximum sample size for shape-based terms (heuristic). They have thousands of coordinates per
# curve, and no spatial index accelerates their search.
_MAX_CURVES_FOR_SHAPES = 10_000
# Scatter corrections are omitted if a curve's standard deviation is at most this fraction of the
# largest one, since they would divide by nearly zero (heuristic).
_MIN_RELATIVE_SCALE = 1e-4
# They are also omitted if the ranges of the curves' means and standard deviations are both below
# this fraction of the largest standard deviation (heuristic).
_MIN_RELATIVE_SCATTER = 1e-3
# `msc` is a candidate only if every curve's correlation with the mean curve exceeds this
# (heuristic). It divides by the curve's slope on the mean curve, which must be far from zero.
_MIN_MSC_CORRELATION = 0.9


def _list_derivative_templates(
    n_points: int, orders: tuple[int, ...], steps: TransformSteps = ()
) -> list[TermTemplate]:
    """Return the L2 term, and derivative terms of the `orders` at several levels of smoothing.

    All of them apply `steps` first. Derivatives come from splines and Savitzky-Golay filters.
    """
    templates: list[TermTemplate] = [("lp", {}, steps)]
    for order in orders:
        knot_counts = [nknot for nknot in (2, 6, 12, 20) if nknot + order + 3 <= 0.75 * n_points]
        if order:  # Long spectra can have peaks that 20 knots would oversmooth.
            knot_counts += [nknot for nknot in (40, 80) if nknot <= n_points / 4]
            windows = [window for window in (5, 11, 21, 41) if window < n_points / 3]
            templates += [("lp", {}, (*steps, ("savgol", window, 2, order))) for window in windows]
        templates += [("deriv", {"order": order, "nknot": nknot}, steps) for nknot in knot_counts]
    return templates


def _list_scatter_templates(sample: TrainingSample) -> list[TermTemplate]:
    """Return terms with scatter corrections, if single-channel curves differ in level or scale.

    Spectra differ in this way through light scattering.
    """
    values = sample.curves.values[:, :, 0]
    if sample.n_points < MIN_SHAPE_POINTS or sample.curves.values.shape[2] > 1:
        return []
    means, scales = values.mean(axis=1), values.std(axis=1)
    if (
        scales.min() <= _MIN_RELATIVE_SCALE * scales.max()
        or max(np.ptp(means), np.ptp(scales)) < _MIN_RELATIVE_SCATTER * scales.max()
    ):
        return []
    templates = [
        *_list_derivative_templates(sample.n_points, (0, 1, 2), _SNV_STEPS),
        ("lp", {}, (*_SNV_STEPS, ("detrend", 2))),
    ]
    centered_mean_curve = compute_mean_row(values) - means.mean()
    min_products = (
        _MIN_MSC_CORRELATION * scales * centered_mean_curve.std() * len(centered_mean_curve)
    )
    is_correlated = (values - means[:, None]) @ centered_mean_curve > min_products
    return [*templates, ("lp", {}, (("msc",),))] if is_correlated.all() else templates


def _list_shape_templates(sample: TrainingSample) -> list[TermTemplate]:
    """Return the shape-based terms, unless the grid is too short or the sample too large."""
    n = len(sample.curves)
    if sample.n_points < MIN_SHAPE_POINTS or n > _MAX_CURVES_FOR_SHAPES:
        return []
    feature_count = 10_000 if n <= 1000 else 2000
    return [
        ("shapes", {"size": feature_count}, ()),
        ("patterns", {"size": feature_count}, ()),
        ("patterns", {"order": 1, "size": feature_count // 2}, ()),
        ("segments", {}, ()),
        ("spectrum", {}, ()),
    ]


def list_auto_templates(sample: TrainingSample) -> list[TermTemplate]:
    """Return the derivative, PCA, PLS, scatter-corrected and shape terms that suit `sample`."""
    rank = len(sample.compute_pca_axes(20))
    templates = _list_derivative_templates(sample.n_points, (0, 1, 2))
    templates += [("pca", {"q": q}, ()) for q in (1, 2, 3, 5, 8) if q < rank]
    templates += [("pls", {"q": q}, ()) for q in (1, 2, 3, 5, 8, 12) if q <= rank]
    return templates + _list_scatter_templates(sample) + _list_shape_templates(sample)


def list_quick_templates(sample: TrainingSample) -> list[TermTemplate]:
    """Return the L2 term, and `deriv` of orders 0 to 2 with 6 and 20 knots if the grid allows."""
    spline_templates = [
        (name, arguments, steps)
        for name, arguments, steps in _list_derivative_templates(sample.n_points, (0, 1, 2))
        if name == "deriv" and arguments["nknot"] in (6, 20)
    ]
    return [("lp", {}, ()), *spline_templates]
