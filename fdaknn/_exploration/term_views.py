"""Views of curves: the derivatives or low-rank reconstructions that a distance term compares."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from skfda.representation.basis import FourierBasis

from fdaknn._curves.curves import Curves
from fdaknn._curves.transforms import compute_derivative
from fdaknn._semimetrics.fitted_metric import FittedMetric, project_rows
from fdaknn._semimetrics.terms import Term
from fdaknn._semimetrics.training_sample import compute_mean_row

type CurveView = Callable[[Curves], Curves]


def _build_spline_derivative_view(term: Term, metric: FittedMetric, training: Curves) -> CurveView:
    """Return the view of a `deriv` term: the derivative of a spline fit."""
    order, knot_count = term.arguments["order"], term.arguments["nknot"]
    return lambda curves: compute_derivative(curves, order, knot_count)


def _build_fourier_derivative_view(term: Term, metric: FittedMetric, training: Curves) -> CurveView:
    """Return the view of a `fourier` term: the derivative of a least-squares Fourier fit."""
    order, span = term.arguments["order"], np.ptp(training.grid)
    length = term.arguments["span"] or span
    period = (term.arguments["period"] or length) / length
    basis = FourierBasis((0, 1), term.arguments["nbasis"] | 1, period)
    unit_grid = (training.grid - training.grid[0]) / span
    basis_derivatives = basis.derivative(order=order)(unit_grid)[:, :, 0] / span**order
    smoother = basis_derivatives.T @ np.linalg.pinv(basis(unit_grid)[:, :, 0].T)

    def differentiate(curves: Curves) -> Curves:
        offset = curves.values[:, :1]  # Subtracted to avoid loss of precision.
        return replace(curves, values=smoother @ (curves.values - offset) + offset * (order == 0))

    return differentiate


def _build_reconstruction_view(term: Term, metric: FittedMetric, training: Curves) -> CurveView:
    """Return the view of a `pca` or `pls` term: the least-squares reconstruction from scores."""
    scores, center = metric.embed_curves(training).coords, compute_mean_row(training.flat)
    mean_scores = scores.mean(axis=0)
    loadings = np.linalg.lstsq(scores - mean_scores, training.flat - center)[0].T

    def reconstruct(curves: Curves) -> Curves:
        flat = center + project_rows(metric.embed_curves(curves).coords, mean_scores, loadings)
        return replace(curves, values=flat.reshape(curves.values.shape))

    return reconstruct


def _build_identity_view(term: Term, metric: FittedMetric, training: Curves) -> CurveView:
    """Return the view that leaves curves unchanged."""
    return lambda curves: curves


# The view builder of each pointwise term, with the arguments (term, metric, training curves).
_VIEW_BUILDERS = {
    "lp": _build_identity_view,
    "euclid": _build_identity_view,
    "deriv": _build_spline_derivative_view,
    "fourier": _build_fourier_derivative_view,
    "pca": _build_reconstruction_view,
    "pls": _build_reconstruction_view,
}


def is_pointwise_term(term: Term) -> bool:
    """Return True if `term` compares its view of the curves pointwise, with equal weights."""
    return term.name in _VIEW_BUILDERS and term.arguments.get("w") is None


def build_view(term: Term, metric: FittedMetric, training: Curves) -> CurveView:
    """Return the view of `term`; the identity if its kind of term is not pointwise."""
    return _VIEW_BUILDERS.get(term.name, _build_identity_view)(term, metric, training)


def describe_view(term: Term) -> str:
    """Return a short label for the view of `term`; an empty string for the identity."""
    if _VIEW_BUILDERS.get(term.name, _build_identity_view) is _build_identity_view:
        return ""
    order = term.arguments.get("order")
    return f"derivative {order}" if order else f"by {term.name}"
