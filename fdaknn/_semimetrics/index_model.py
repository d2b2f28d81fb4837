"""The `index` term: a multiple-index model, in which the response depends on a few ∫θx."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fdaknn._curves.curves import compute_trapezoid_weights
from fdaknn._semimetrics.fitted_metric import FittedMetric, FittedParameters, build_linear_metric
from fdaknn._semimetrics.smooth_basis import build_smooth_basis
from fdaknn._semimetrics.supervised_data import prepare_supervised_data
from fdaknn._semimetrics.training_sample import TrainingSample, compute_principal_axes
from fdaknn._utils.arrays import FloatArray, find_first_minimum

# The values of these constants are heuristics.
# Maximum number of indices, `q`.
MAX_INDEX_COUNT = 3
# Number of principal components of the smoothed curves that span the directions.
_COMPONENT_COUNT = 30
# Maximum number of rows on which the directions are fitted.
_MAX_ROWS = 4000
# Number of Gaussian radial basis functions (RBFs) along each lattice axis, for 1, 2 and 3 indices.
_RBF_COUNTS = (9, 6, 4)
# The lattice of RBF centres extends this many standard deviations to either side of zero.
_LATTICE_HALF_WIDTH = 2.4
# Ridge penalty on the coefficients of the link function.
_LINK_PENALTY = 0.003
# Maximum number of Gauss-Newton iterations from each starting direction.
_INITIAL_ITERATIONS = 4
# Maximum number of further iterations from the best start.
_FINAL_ITERATIONS = 12
# Iteration stops when a step reduces the deviance by less than this.
_DEVIANCE_TOLERANCE = 0.05
# Candidate ridge penalties on the directions, relative to the Gram matrix's largest eigenvalue.
_RELATIVE_PENALTIES = 10.0 ** np.arange(1, -13.1, -0.5)


class _LinkRegression:
    """A ridge regression of `y` on `indices`: a linear function plus Gaussian RBFs on a lattice.

    `indices` is `[row, index]`, each with mean 0 and variance 1, and `y` is `[row, response]`.
    `penalized_rss` is the residual sum of squares plus the ridge penalty.
    """

    def __init__(self, indices: FloatArray, y: FloatArray) -> None:
        n, q = indices.shape
        lattice_axis = np.linspace(-_LATTICE_HALF_WIDTH, _LATTICE_HALF_WIDTH, _RBF_COUNTS[q - 1])
        centers = np.stack(np.meshgrid(*[lattice_axis] * q), -1).reshape(-1, q)
        width = lattice_axis[1] - lattice_axis[0]
        self._scaled_offsets = (centers - indices[:, None]) / width**2
        self._rbf_values = np.exp(-0.5 * width**2 * np.sum(self._scaled_offsets**2, axis=2))
        design = np.hstack([np.ones((n, 1)), indices, self._rbf_values])
        gram = design.T @ design + _LINK_PENALTY * np.eye(design.shape[1])
        self._inverse_cholesky = np.linalg.inv(np.linalg.cholesky(gram)).T
        self._whitened_design = design @ self._inverse_cholesky
        self._y, self._index_count = y, q
        self.residuals = self.compute_residuals(y)
        self.penalized_rss = float(np.vdot(y, self.residuals))

    def compute_residuals(self, values: FloatArray) -> FloatArray:
        """Return the residuals of the ridge regression of `values` on the link's design matrix."""
        return np.asarray(values - self._whitened_design @ (self._whitened_design.T @ values))

    def compute_gradients(self) -> FloatArray:
        """Return the gradient of the fitted link at each row, as `[row, response, index]`."""
        coefficients = self._inverse_cholesky @ (self._whitened_design.T @ self._y)
        q = self._index_count
        rbf_derivatives = self._rbf_values[:, :, None] * self._scaled_offsets
        rbf_gradients = coefficients[1 + q :].T @ rbf_derivatives
        return np.asarray(coefficients[1 : 1 + q].T + rbf_gradients)


def _fit_marginal_likelihood_ridge(
    gram: FloatArray, moments: FloatArray, total_squares: float, n: int
) -> tuple[FloatArray, float]:
    """Return the ridge coefficients and deviance at the penalty of maximum marginal likelihood.

    `gram` is X'X, `moments` is X'y and `total_squares` is y'y, for `n` observations.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    penalties = _RELATIVE_PENALTIES * max(eigenvalues[-1], 1e-300)
    rotated_moments = moments @ eigenvectors
    inverse_eigenvalues = 1 / (np.maximum(eigenvalues, 0)[:, None] + penalties)
    penalized_rss = np.maximum(
        total_squares - rotated_moments**2 @ inverse_eigenvalues, 1e-12 * total_squares
    )
    log_determinants = -np.log(inverse_eigenvalues * penalties).sum(axis=0)
    # The factor 1e30 keeps the deviances positive, as `find_first_minimum` requires.
    deviances = n * np.log(penalized_rss * 1e30) + log_determinants
    best_index = int(find_first_minimum(deviances))
    coefficients = eigenvectors @ (rotated_moments * inverse_eigenvalues[:, best_index])
    return coefficients, float(deviances[best_index])


class _DirectionEstimate(NamedTuple):
    """Index directions `[component, index]` and their deviance."""

    deviance: float
    directions: FloatArray


def _standardize_directions(directions: FloatArray, x: FloatArray) -> FloatArray:
    """Return directions with the same span whose indices on `x` are uncorrelated, of variance 1."""
    r = np.linalg.qr(x @ directions / np.sqrt(len(x)), mode="r")
    return np.asarray(directions @ np.linalg.pinv(r * np.sign(np.diag(r))[:, None], 1e-10))


def _refine_directions(
    directions: FloatArray, x: FloatArray, y: FloatArray, max_iterations: int
) -> _DirectionEstimate:
    """Return the best estimate in up to `max_iterations` Gauss-Newton steps from `directions`.

    Each step is a ridge regression on the link's gradients times the curve scores `x`. The step
    size is halved whenever the deviance does not decrease.
    """
    n = len(x)
    best = _DirectionEstimate(np.inf, directions)
    step_size = 1.0
    for _ in range(max_iterations):
        directions = _standardize_directions(directions, x)
        link = _LinkRegression(x @ directions, y)
        jacobian = (x[:, None, :, None] * link.compute_gradients()[:, :, None]).reshape(n, -1)
        projected_jacobian = link.compute_residuals(jacobian).reshape(y.size, -1)
        # The link can absorb any rescaling of the indices, so in an unconstrained step the penalty
        # would shrink them to zero. A soft constraint fixes their component in the current span.
        constraints = np.kron(x.T @ (x @ directions) / n, np.eye(directions.shape[1])).T
        constraint_weight = np.sum(link.compute_gradients() ** 2) / directions.shape[1]
        current = directions.ravel()
        design = np.vstack([projected_jacobian, np.sqrt(constraint_weight) * constraints])
        target = design @ current + np.append(link.residuals, np.zeros(len(constraints)))
        total_squares = float(target @ target) or 1.0
        proposal, deviance = _fit_marginal_likelihood_ridge(
            design.T @ design, target @ design, total_squares, y.size
        )
        # Score the current directions by their actual residuals, not by those that the linearised
        # model predicts for the proposal.
        deviance += y.size * np.log(
            max(link.penalized_rss, 1e-12) / _compute_residual_squares(design, target, proposal)
        )
        if deviance < best.deviance:
            improvement = best.deviance - deviance
            best, best_proposal = _DirectionEstimate(deviance, directions), proposal
            if improvement < _DEVIANCE_TOLERANCE:
                break
        else:
            step_size /= 2
        step = best_proposal.reshape(directions.shape) - best.directions
        directions = best.directions + step_size * step
    return best


def _compute_residual_squares(
    design: FloatArray, target: FloatArray, coefficients: FloatArray
) -> float:
    """Return the residual sum of squares of `target` on `design`, with a floor of 1e-12."""
    return max(float(np.sum((target - design @ coefficients) ** 2)), 1e-12)


def _generate_start_directions(x: FloatArray, y: FloatArray) -> Iterator[FloatArray]:
    """Yield the direction of the linear fit, then the principal Hessian directions.

    The latter, of greatest curvature, detect symmetric links. Each is estimated within a few
    leading columns of `x`.
    """
    n = len(x)
    standard_deviations = x.std(axis=0)
    leading_response = y[:, 0]
    total_squares = float(leading_response @ leading_response) or 1.0
    linear_direction, _ = _fit_marginal_likelihood_ridge(
        x.T @ x, leading_response @ x, total_squares, n
    )
    yield linear_direction
    for component_count in sorted({min(size, x.shape[1]) for size in (2, 4, 7, 12)}):
        whitened = x[:, :component_count] / standard_deviations[:component_count]
        residuals = y - whitened @ (whitened.T @ y) / n
        hessians = [(whitened * column[:, None]).T @ whitened for column in residuals.T]
        eigenvectors = np.linalg.eigh(sum(hessian @ hessian for hessian in hessians))[1]
        for eigenvector in eigenvectors.T[::-1][: 1 + (component_count in (4, 7))]:
            direction = eigenvector / standard_deviations[:component_count]
            yield np.pad(direction, (0, x.shape[1] - component_count))


def _fit_directions(x: FloatArray, y: FloatArray, q: int) -> FloatArray:
    """Return up to `q` directions `[component, index]` for the regression of `y` on `x`.

    They are added one at a time, and all are refined jointly after each addition.
    """
    directions = np.empty((x.shape[1], 0))
    for _ in range(min(q, x.shape[1])):
        residuals = _LinkRegression(x @ directions, y).residuals if directions.size else y
        starts = (
            np.column_stack([directions, start])
            for start in _generate_start_directions(x, residuals)
        )
        estimates = [_refine_directions(start, x, y, _INITIAL_ITERATIONS) for start in starts]
        deviances = np.array([estimate.deviance for estimate in estimates])
        best = estimates[int(find_first_minimum(deviances))]
        directions = _refine_directions(best.directions, x, y, _FINAL_ITERATIONS).directions
    return directions


def fit_index_parameters(sample: TrainingSample, q: int) -> FittedParameters:
    """Return the `axes` of `q` indices of variance 1, and their `directions` θ with ∫θ² = 1.

    Both are `[index, value]`.
    """
    values, y = prepare_supervised_data(sample, "index", _MAX_ROWS)
    splines = build_smooth_basis(sample.curves) * sample.compute_l2_scales()[:, None]
    spline_scores = values @ splines
    spline_count = spline_scores.shape[1]
    components = compute_principal_axes(
        spline_scores, np.zeros(spline_count), np.ones(spline_count), _COMPONENT_COUNT
    )
    x = spline_scores @ components.T
    axes = np.zeros((1, values.shape[1]))
    if leading_scale := x[:, 0].std():
        directions = _fit_directions(x / leading_scale, y, q) if y.any() else np.eye(x.shape[1], 1)
        axes = (splines @ components.T @ directions).T / leading_scale
    axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    quadrature_weights = sample.repeat_over_channels(compute_trapezoid_weights(sample.curves.grid))
    norms = np.sqrt(axes**2 @ (1 / quadrature_weights))[:, None]
    return {"axes": axes, "directions": axes / quadrature_weights / np.where(norms > 0, norms, 1)}


def build_fitted_axes_metric(
    sample: TrainingSample, axes: FloatArray, **_: FloatArray
) -> FittedMetric:
    """Return the Euclidean distance along `axes`; other fitted parameters are only reported."""
    return build_linear_metric(sample.curves, axes)
