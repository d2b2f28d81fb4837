"""Estimation of the mean, principal components and noise of partially observed curves.

They are fitted by maximum likelihood (EM), which unlike smoothed cross-products always gives a
valid covariance. Times run from 0 to 1, and each channel has unit variance.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline, CubicSpline
from scipy.linalg import block_diag

from fdaknn._curves.observations import IrregularObservations
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray

# The values of these constants are heuristics, unless a comment gives another source.
# Candidate length scales of the Matérn process that is added to a curve's level and slope.
_LENGTH_SCALES = (0.8, 0.4, 0.2, 0.1, 0.05)
# Limits on the number of Matérn basis functions for one channel.
_MIN_BASIS_SIZE, _MAX_BASIS_SIZE = 12, 40
# Budgets over all channels: components retained, and components correlated between channels.
_MAX_RETAINED_COMPONENTS, _MAX_JOINT_COMPONENTS = 160, 48
# The mean's spline has one knot interval for this many observations, within the limits below.
_OBSERVATIONS_PER_INTERVAL = 20
_MIN_INTERVAL_COUNT, _MAX_INTERVAL_COUNT = 6, 200
# Backfitting iterations between the mean and the levels of the individual curves.
_BACKFITTING_ITERATIONS = 4
# Prior weight of the stationary covariance, in fully observed curves; tuned on simulations.
_PRIOR_SAMPLE_SIZE = 3.0
# Fixed-point iterations for the variances of the stationary model.
_STATIONARY_ITERATIONS = 15
# Candidate iteration counts for early stopping of EM, and the folds that choose among them.
_EM_ITERATION_COUNTS = (0, 2, 6, 20, 60)
_FOLD_COUNT = 3
# Lower bound on a noise variance, in standardised units, which keeps its inverse finite.
MIN_NOISE_VARIANCE = 1e-9


class ComponentModel(NamedTuple):
    """A measurement is `mean[point, channel] + loadings[point, channel] @ scores`, plus noise.

    The scores are independent and standard normal. The noise has `noise_variance[channel]`.
    """

    mean: FloatArray
    loadings: FloatArray
    noise_variance: FloatArray


class _SufficientStatistics(NamedTuple):
    """Each curve's B'B, B'r, r'r and observation count, for design matrix B and residuals r."""

    gram: FloatArray
    moment: FloatArray
    sum_of_squares: FloatArray
    counts: FloatArray

    def take(self, rows: BoolArray) -> _SufficientStatistics:
        """Return the statistics of the curves that the mask `rows` selects."""
        return _SufficientStatistics(*(statistic[rows] for statistic in self))


class _ScoreModel(NamedTuple):
    """The mean and covariance of the basis coefficients (scores), and the noise variance."""

    mean: FloatArray
    covariance: FloatArray
    noise_variance: float


def build_interpolant(grid: FloatArray, values: FloatArray) -> Callable[[FloatArray], FloatArray]:
    """Return a cubic spline through `values[point, ...]`, held constant beyond `grid`."""
    if len(grid) == 1:
        return lambda times: np.repeat(values, len(times), axis=0)
    cubic = CubicSpline(grid, values)
    return lambda times: np.asarray(cubic(times.clip(grid[0], grid[-1])))


def _fit_pooled_mean(times: FloatArray, values: FloatArray, grid: FloatArray) -> FloatArray:
    """Return on `grid` a penalised spline fitted to all `values`; BIC selects the penalty."""
    interval_count = int(
        np.clip(len(times) // _OBSERVATIONS_PER_INTERVAL, _MIN_INTERVAL_COUNT, _MAX_INTERVAL_COUNT)
    )
    knots = np.arange(-3, interval_count + 4) / interval_count
    design = BSpline.design_matrix(times.clip(0, 1), knots, 3)
    gram, moment = (design.T @ design).toarray(), design.T @ values
    second_differences = np.diff(np.eye(interval_count + 3), 2, axis=0)
    coefficients, bic_values = [], []
    for penalty in 10.0 ** np.arange(4, -4, -1):
        inverse = np.linalg.inv(
            gram
            + penalty * second_differences.T @ second_differences
            + 1e-6 * np.eye(interval_count + 3)
        )
        coefficients.append(inverse @ moment)
        variance = np.mean((values - design @ coefficients[-1]) ** 2) + MIN_NOISE_VARIANCE
        bic_values.append(
            len(times) * np.log(variance) + np.log(len(times)) * np.vdot(inverse, gram)
        )
    return np.asarray(BSpline(knots, coefficients[int(np.argmin(bic_values))], 3)(grid))


def _build_stationary_basis(grid: FloatArray, length_scale: float, basis_size: int) -> FloatArray:
    """Return a constant, a slope and the leading eigenfunctions of a Matérn 5/2 process.

    The shape is `[point, 2 + basis_size]`.
    """
    nodes = np.linspace(0, 1, 4 * basis_size)

    def evaluate_kernel(points: FloatArray) -> FloatArray:
        distances = np.sqrt(5) * np.abs(points[:, None] - nodes) / length_scale
        return np.asarray((1 + distances + distances**2 / 3) * np.exp(-distances))

    eigenvalues, eigenvectors = (
        array[..., ::-1][..., :basis_size] for array in np.linalg.eigh(evaluate_kernel(nodes))
    )
    eigenfunctions = evaluate_kernel(grid) @ eigenvectors / np.sqrt(eigenvalues)
    return np.column_stack([np.ones(len(grid)), np.sqrt(12) * (grid - 0.5), eigenfunctions])


def _compute_sufficient_statistics(
    curve_count: int, curve_indices: IntArray, design: FloatArray, residuals: FloatArray
) -> _SufficientStatistics:
    """Return the statistics of each curve; observation i belongs to curve `curve_indices[i]`."""
    indicator = sparse.csr_array(
        (np.ones(len(curve_indices)), (curve_indices, np.arange(len(curve_indices)))),
        (curve_count, len(curve_indices)),
    )
    gram = np.stack([indicator @ (design * column[:, None]) for column in design.T], axis=1)
    moment = indicator @ (design * residuals[:, None])
    return _SufficientStatistics(gram, moment, indicator @ residuals**2, indicator.sum(axis=1))


def _compute_posterior(
    statistics: _SufficientStatistics, model: _ScoreModel
) -> tuple[FloatArray, FloatArray]:
    """Return the posterior means `[curve, score]` and covariances `[curve, score, score]`."""
    precision = np.linalg.inv(model.covariance)
    covariances = np.linalg.inv(statistics.gram / model.noise_variance + precision)
    moment = statistics.moment / model.noise_variance + precision @ model.mean
    return (covariances @ moment[:, :, None])[:, :, 0], covariances


def _sum_squared_residuals(statistics: _SufficientStatistics, scores: FloatArray) -> float:
    """Return the total squared residual about the curves that have these `scores`."""
    fitted = (statistics.gram @ scores[:, :, None])[:, :, 0]
    return float(statistics.sum_of_squares.sum() + np.vdot(scores, fitted - 2 * statistics.moment))


def _compute_marginal_deviance(statistics: _SufficientStatistics, model: _ScoreModel) -> float:
    """Return minus twice the marginal log-likelihood of `model`, up to an additive constant."""
    scores, covariances = _compute_posterior(statistics, model)
    deviations = scores - model.mean
    mahalanobis_term = np.vdot(deviations @ np.linalg.inv(model.covariance), deviations)
    log_determinants = np.linalg.slogdet(model.covariance)[1] - np.linalg.slogdet(covariances)[1]
    noise_term = statistics.counts.sum() * np.log(model.noise_variance)
    residual_term = _sum_squared_residuals(statistics, scores) / model.noise_variance
    return float(log_determinants.sum() + noise_term + mahalanobis_term + residual_term)


def _fit_stationary_model(statistics: _SufficientStatistics) -> _ScoreModel:
    """Fit independent scores with three variances: for the level, the slope, and all the others."""
    n, score_count = statistics.moment.shape
    variance_groups = np.minimum(np.arange(score_count), 2)
    model = _ScoreModel(np.zeros(score_count), 0.3 * np.eye(score_count), 0.1)
    for _ in range(_STATIONARY_ITERATIONS):
        scores, covariances = _compute_posterior(statistics, model)
        # MacKay's fixed-point updates, which converge much faster than EM.
        effective_df = n - np.einsum("ijj->j", covariances) / model.covariance.diagonal()
        sum_of_squares = np.bincount(variance_groups, (scores**2).sum(axis=0))
        variances = (sum_of_squares + 0.01) / (np.bincount(variance_groups, effective_df) + 0.1)
        residual_df = max(statistics.counts.sum() - effective_df.sum(), 1)
        noise_variance = _sum_squared_residuals(statistics, scores) / residual_df
        model = _ScoreModel(
            model.mean, np.diag(variances[variance_groups]), max(noise_variance, MIN_NOISE_VARIANCE)
        )
    return model


def _run_em(
    statistics: _SufficientStatistics, initial_model: _ScoreModel, iteration_count: int
) -> list[_ScoreModel]:
    """Return `initial_model` and the model after each of `iteration_count` EM iterations.

    The covariance is unstructured, and is shrunk towards that of `initial_model`.
    """
    n, models = len(statistics.moment), [initial_model]
    for _ in range(iteration_count):
        scores, covariances = _compute_posterior(statistics, models[-1])
        mean = scores.sum(axis=0) / (n + 1)
        scatter = (scores - mean).T @ (scores - mean) + covariances.sum(axis=0)
        prior_scatter = _PRIOR_SAMPLE_SIZE * initial_model.covariance
        covariance = (scatter + prior_scatter) / (n + _PRIOR_SAMPLE_SIZE)
        sum_of_squares = _sum_squared_residuals(statistics, scores)
        expected_sum_of_squares = sum_of_squares + np.vdot(covariances, statistics.gram)
        noise_variance = expected_sum_of_squares / max(statistics.counts.sum(), 1)
        models.append(_ScoreModel(mean, covariance, max(noise_variance, MIN_NOISE_VARIANCE)))
    return models


def _fit_with_early_stopping(
    statistics: _SufficientStatistics, initial_model: _ScoreModel
) -> _ScoreModel:
    """Run EM from `initial_model` for the number of iterations that cross-validation chooses.

    Running to convergence would overfit single curves, above all those with outliers.
    """
    deviances = np.zeros(len(_EM_ITERATION_COUNTS))
    for fold in range(_FOLD_COUNT):
        is_held_out = np.arange(len(statistics.moment)) % _FOLD_COUNT == fold
        models = _run_em(statistics.take(~is_held_out), initial_model, _EM_ITERATION_COUNTS[-1])
        deviances += [
            _compute_marginal_deviance(statistics.take(is_held_out), models[count])
            for count in _EM_ITERATION_COUNTS
        ]
    iteration_count = _EM_ITERATION_COUNTS[_select_simplest_model(deviances)]
    return _run_em(statistics, initial_model, iteration_count)[-1]


def _select_simplest_model(deviances: FloatArray) -> int:
    """Return the first index within 1 of the minimum deviance, so rounding never breaks a tie."""
    return int(np.argmax(deviances <= deviances.min() + 1))


def _fit_channel(
    observations: IrregularObservations, grid: FloatArray, component_count: int
) -> tuple[FloatArray, FloatArray, float]:
    """Return the mean `[point]`, loadings `[point, component]` and noise variance of one channel.

    At most `component_count` components are retained. The others are added to the noise.
    """
    if not len(observations.times):
        return np.zeros(len(grid)), np.zeros((len(grid), 1)), 1.0
    observations = observations.take(np.flatnonzero(observations.counts))
    times, values, n = observations.times, observations.values[:, 0], len(observations)
    levels, curve_indices = np.zeros(n), observations.curve_indices
    # Remove each curve's level, or the mean would be discontinuous where a curve ends.
    for _ in range(_BACKFITTING_ITERATIONS):
        mean = _fit_pooled_mean(times, values - levels[curve_indices], grid)
        residuals = values - build_interpolant(grid, mean)(times)
        levels = np.bincount(curve_indices, residuals) / (observations.counts + 1)
    basis_size = int(np.clip(2 * len(times) // n, _MIN_BASIS_SIZE, _MAX_BASIS_SIZE))

    def compute_statistics(basis: FloatArray) -> _SufficientStatistics:
        return _compute_sufficient_statistics(
            n, curve_indices, build_interpolant(grid, basis)(times), residuals
        )

    # Variation on a scale below the spacing of the observations is indistinguishable from noise.
    spacings = np.diff(times)[np.diff(observations.curve_indices) == 0]
    min_length_scale = min(np.median(spacings) if spacings.size else 1.0, _LENGTH_SCALES[0])
    bases = [
        _build_stationary_basis(grid, length_scale, basis_size)
        for length_scale in _LENGTH_SCALES
        if length_scale >= min_length_scale
    ]
    initial_models = [_fit_stationary_model(compute_statistics(basis)) for basis in bases]
    deviances = np.array(
        [
            _compute_marginal_deviance(compute_statistics(candidate), stationary_model)
            for candidate, stationary_model in zip(bases, initial_models, strict=True)
        ]
    )
    best_index = _select_simplest_model(deviances)
    basis, initial_model = bases[best_index], initial_models[best_index]
    model = _fit_with_early_stopping(compute_statistics(basis), initial_model)
    singular_vectors, singular_values, _ = np.linalg.svd(
        basis @ np.linalg.cholesky(model.covariance), full_matrices=False
    )
    discarded_variance = np.sum(singular_values[component_count:] ** 2) / len(grid)
    loadings = (singular_vectors * singular_values)[:, :component_count]
    return mean + basis @ model.mean, loadings, model.noise_variance + discarded_variance


def fit_component_model(observations: IrregularObservations, grid: FloatArray) -> ComponentModel:
    """Fit each channel separately, then the covariance between the channels' leading components."""
    channels = [
        observations.take_channels([index]) for index in range(observations.values.shape[1])
    ]
    channels = [channel.filter_by_mask(~np.isnan(channel.values[:, 0])) for channel in channels]
    component_count = max(_MAX_RETAINED_COMPONENTS // len(channels), 3)
    means, bases, noise_variances = zip(
        *(_fit_channel(channel, grid, component_count) for channel in channels), strict=True
    )
    loadings = block_diag(*bases).reshape(len(channels), len(grid), -1).transpose(1, 0, 2)
    if len(channels) > 1:
        leading_count = int(np.clip(_MAX_JOINT_COMPONENTS // len(channels), 1, 4))
        is_leading = np.concatenate([np.arange(basis.shape[1]) < leading_count for basis in bases])
        joint_count = int(is_leading.sum())
        gram = np.zeros((len(observations), joint_count, joint_count))
        moment = np.zeros((len(observations), joint_count))
        start, totals = 0, np.zeros((2, len(observations)))
        for channel, mean, basis, variance in zip(
            channels, means, bases, noise_variances, strict=True
        ):
            residuals = channel.values[:, 0] - build_interpolant(grid, mean)(channel.times)
            design = build_interpolant(grid, basis[:, :leading_count])(channel.times)
            statistics = _compute_sufficient_statistics(
                len(channel), channel.curve_indices, design, residuals
            )
            variance += (basis[:, leading_count:] ** 2).sum() / len(grid)
            block = slice(start, start + design.shape[1])
            start = block.stop
            gram[:, block, block] = statistics.gram / variance
            moment[:, block] = statistics.moment / variance
            totals += [statistics.sum_of_squares / variance, statistics.counts]
        joint_model = _fit_with_early_stopping(
            _SufficientStatistics(gram, moment, *totals),
            _ScoreModel(np.zeros(joint_count), np.eye(joint_count), 1.0),
        )
        cholesky_factor = np.linalg.cholesky(joint_model.covariance)
        loadings[:, :, is_leading] = loadings[:, :, is_leading] @ cholesky_factor
    return ComponentModel(np.column_stack(means), loadings, np.array(noise_variances))
