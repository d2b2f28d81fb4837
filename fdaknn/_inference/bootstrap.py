"""Confidence intervals from a wild bootstrap of the residuals.

Estimates are linear in the response, so all replicates are one product of the weight matrix
with a matrix of resampled errors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chndtrix, ndtri, stdtrit

from fdaknn._curves.predictors import Predictors
from fdaknn._inference.dependence import estimate_intraclass_correlation
from fdaknn._inference.requests import Coverage, compute_conformal_rank
from fdaknn._inference.spread import LocalSpread, compute_column_rms, compute_row_rms
from fdaknn._inference.undersmoothing import UndersmoothedFit
from fdaknn._models.base.learner import Learner
from fdaknn._models.base.weight_matrix import WeightMatrix
from fdaknn._utils.arrays import FloatArray, IntArray

# Factor on the standard error that absorbs the remaining bias of the undersmoothed estimate: a
# bias of 0.46 standard errors raises the root mean squared error by a tenth.
BIAS_MARGIN = 1.1
# Maximum number of independent streams of resampled errors. Rows share them with random signs,
# so the cost of a replicate does not grow with n. The value is a heuristic.
_MAX_ERROR_STREAMS = 2048
# Maximum rank of the correlation matrix between response columns (heuristic).
_MAX_CORRELATION_RANK = 64
# Ratio of bias to standard error at which the noncentral chi-square quantile is capped. Beyond
# it, the far tail of the folded normal distribution is negligible.
_MAX_BIAS_RATIO = 10


class BootstrapModel(NamedTuple):
    """A linear estimator and the error distribution that the bootstrap resamples.

    The estimate is the weights of `smoother` times `values`, plus the prediction of any `pilot`.
    A training row's error is a draw from `residual_pool[draw, column]` times its `row_scales`
    entry. `bias_margin` multiplies the standard error.
    """

    smoother: Learner
    values: FloatArray
    residual_pool: FloatArray
    row_scales: FloatArray
    bias_margin: float = 1.0
    pilot: Learner | None = None


def build_bias_corrected_model(
    learner: Learner, undersmoothed: UndersmoothedFit, local_spread: LocalSpread | None
) -> BootstrapModel:
    """Return the bootstrap model of the bias-corrected estimate `undersmoothed`.

    If `local_spread` is None, all rows have the same noise scale.
    """
    problem = learner.problem
    row_scales = np.ones(len(problem)) if local_spread is None else local_spread.held_out[:, 0]
    pool_scales = row_scales[undersmoothed.noise_rows, None]
    residual_pool = undersmoothed.noise / pool_scales
    # Dividing by noisy scales inflates the pool, so restore each column's root mean square.
    pool_rms = np.maximum(compute_column_rms(residual_pool), 1e-300)
    residual_pool *= compute_column_rms(undersmoothed.noise) / pool_rms
    row_scales = row_scales / np.sqrt(np.mean(pool_scales**2))
    return BootstrapModel(undersmoothed.learner, problem.y, residual_pool, row_scales, BIAS_MARGIN)


def build_pilot_model(learner: Learner) -> BootstrapModel:
    """Return the textbook bootstrap model: residuals are added to an oversmoothed pilot fit.

    Its estimate is the learner's, minus the bias that the pilot predicts.
    """
    y = learner.problem.y
    pilot = learner.build_pilot()
    residuals = y - learner.held_out.values
    residual_pool = residuals / np.sqrt(1 + learner.leverage.sum_of_squares[:, None])
    residual_pool = residual_pool - residual_pool.mean(axis=0)
    return BootstrapModel(learner, y - pilot.fitted, residual_pool, np.ones(len(y)), pilot=pilot)


class BootstrapBlock(NamedTuple):
    """The estimates of a block of queries, and what is needed to replicate their errors.

    `center` and `standard_error` have shape `[query, column]`. `loadings[query, stream]` are the
    weights on the error streams, scaled to unit norm for each query. `unit_error[query, 1]` is the
    standard error under noise of unit variance.
    """

    center: FloatArray
    standard_error: FloatArray
    loadings: FloatArray
    unit_error: FloatArray


def _build_mixing_matrix(
    learner: Learner, row_scales: FloatArray, rng: np.random.Generator
) -> sparse.csr_array:
    """Return the matrix `[row, stream]` that maps error streams to training rows' errors.

    A row's error is an individual component plus a component common to its group, in proportions
    that reproduce the within-group correlation. Each component is a stream with a random sign.
    """
    n = len(row_scales)
    groups = learner.problem.groups
    correlation = estimate_intraclass_correlation(learner)
    sources, scales = np.arange(n), row_scales * np.sqrt(1 - correlation)
    if correlation and groups is not None:
        sources = np.append(sources, n + groups)
        scales = np.append(scales, row_scales * np.sqrt(correlation))
    source_count = sources.max() + 1
    streams = rng.permutation(source_count) % _MAX_ERROR_STREAMS
    signs = rng.choice([-1.0, 1.0], source_count)
    entries = (scales * signs[sources], (np.arange(len(sources)) % n, streams[sources]))
    return sparse.csr_array(entries, shape=(n, min(source_count, _MAX_ERROR_STREAMS)))


class BootstrapResampler:
    """Generator of `n_boot` replicates of an estimate's error, divided by its standard error."""

    def __init__(
        self, learner: Learner, model: BootstrapModel, n_boot: int, rng: np.random.Generator
    ) -> None:
        self.response = learner.problem.response
        self._model = model
        self.n_boot = n_boot
        self._mixing_matrix = _build_mixing_matrix(learner, model.row_scales, rng)
        self._column_scales = compute_column_rms(model.residual_pool)
        has_one_column = model.residual_pool.shape[1] == 1
        magnitudes = compute_row_rms(model.residual_pool) if has_one_column else np.ones(1)
        magnitudes = (
            magnitudes / np.sqrt(np.mean(magnitudes**2)) if magnitudes.any() else np.ones(1)
        )
        self._draws = rng.choice(
            np.append(magnitudes, -magnitudes).astype(np.float32),
            (self._mixing_matrix.shape[1], n_boot),
        )
        # Permuting the replicates gives an independent coefficient for each correlation factor.
        self._correlation_factors = _compute_correlation_factors(model.residual_pool)
        permutations = [rng.permutation(n_boot) for _ in self._correlation_factors]
        self._permutations = np.array(permutations).T

    def collect_blocks(
        self, predictors: Predictors, function: Callable[[BootstrapBlock], tuple[FloatArray, ...]]
    ) -> tuple[FloatArray, ...]:
        """Apply `function` to each block of `predictors`, and concatenate its outputs by row."""
        model = self._model
        pilot_values = None if model.pilot is None else model.pilot.predict(predictors).values

        def process_block(rows: IntArray, weights: WeightMatrix) -> tuple[FloatArray, ...]:
            center = weights @ model.values + (0.0 if pilot_values is None else pilot_values[rows])
            loadings = weights @ self._mixing_matrix
            norms = np.sqrt(np.einsum("ij,ij->i", loadings, loadings))[:, None]
            noise_scale = self.response.compute_noise_scale(self._column_scales, center, norms)
            unit_error = model.bias_margin * norms
            unit_loadings = loadings / np.maximum(norms, 1e-300)
            return function(
                BootstrapBlock(center, unit_error * noise_scale, unit_loadings, unit_error)
            )

        values_per_row = max(self._mixing_matrix.shape[1], self.n_boot * len(self._column_scales))
        return model.smoother.gather_weight_blocks(predictors, process_block, values_per_row)

    def compute_standardized_errors(self, block: BootstrapBlock) -> FloatArray:
        """Return the replicated errors `[query, replicate, column]` in units of standard error."""
        scalar_errors = block.loadings.astype(np.float32) @ self._draws
        if len(self._column_scales) == 1:
            return np.asarray(scalar_errors[:, :, None])
        factors = self._correlation_factors
        joint_errors: FloatArray = (
            scalar_errors[:, self._permutations].reshape(-1, len(factors)) @ factors
        )
        return joint_errors.reshape(len(scalar_errors), self.n_boot, -1)


def _compute_correlation_factors(residual_pool: FloatArray) -> FloatArray:
    """Return `F[factor, column]` such that F'F approximates the correlation of `residual_pool`.

    Combining the rows of F with independent unit-variance coefficients reproduces that correlation.
    """
    scales = compute_column_rms(residual_pool)
    standardized = residual_pool / np.where(scales > 0, scales, 1)
    _, singular_values, right_vectors = np.linalg.svd(standardized, full_matrices=False)
    factors = (singular_values[:, None] * right_vectors)[:_MAX_CORRELATION_RANK]
    factors *= np.sign(factors.sum(axis=1, keepdims=True) + 1e-9)
    norms = np.maximum(np.linalg.norm(factors, axis=0), 1e-300)
    return np.asarray(factors / norms, dtype=np.float32)


def _compute_student_factor(n: int, coverage: Coverage) -> float:
    """Return the ratio of Student's quantile to the normal one, which allows for estimated noise.

    It is infinite, with a warning, if `n` independent rows are too few for `coverage.level`.
    """
    if compute_conformal_rank(n, coverage.level) is None:
        return np.inf
    probability = (1 + coverage.level) / 2
    return float(stdtrit(max(n / 2, 2), probability) / ndtri(probability))


def compute_bootstrap_interval(
    resampler: BootstrapResampler, predictors: Predictors, coverage: Coverage, n: int
) -> tuple[FloatArray, FloatArray]:
    """Return the centres and half widths `[row, column]` of the intervals at `predictors`.

    `n` is the effective number of training rows. Half widths are infinite if `n` or the number of
    replicates is too small for `coverage.level`.
    """
    student_factor = _compute_student_factor(n, coverage)
    rank = (
        compute_conformal_rank(resampler.n_boot, coverage.level, sample_label="replicates (n_boot)")
        if student_factor < np.inf
        else None
    )

    def summarize_block(block: BootstrapBlock) -> tuple[FloatArray, ...]:
        absolute_errors = np.abs(resampler.compute_standardized_errors(block))
        if coverage.over_columns or coverage.over_rows:
            absolute_errors = absolute_errors.max(axis=2, keepdims=True)
        estimates = block.center, block.standard_error, block.unit_error
        if coverage.over_rows:
            return *estimates, absolute_errors[:, :, 0]
        rank_index = (rank or 1) - 1
        quantiles = np.partition(absolute_errors, rank_index, axis=1)[:, rank_index]
        return *estimates, quantiles

    center, standard_error, unit_error, critical_values = resampler.collect_blocks(
        predictors, summarize_block
    )
    if rank is None:
        return center, np.full_like(center, np.inf)
    if not coverage.over_rows:
        return center, student_factor * critical_values * standard_error
    critical_value = student_factor * np.sort(critical_values.max(axis=0))[rank - 1]
    return resampler.response.extend_joint_interval(
        center, critical_value * standard_error, critical_value * unit_error
    )


def compute_normal_half_widths(
    resampler: BootstrapResampler,
    predictors: Predictors,
    predictions: FloatArray,
    coverage: Coverage,
    n: int,
) -> FloatArray:
    """Return half widths `[row, column]` around `predictions`: quantiles of |N(bias, se²)|.

    Simultaneous intervals use Bonferroni's correction. `n` is the effective number of training
    rows; half widths are infinite if it is too small for `coverage.level`.
    """
    center, standard_error = resampler.collect_blocks(
        predictors, lambda block: (block.center, block.standard_error)
    )
    if (student_factor := _compute_student_factor(n, coverage)) == np.inf:
        return np.full_like(predictions, np.inf)
    level = coverage.compute_pointwise_level(*predictions.shape)
    bias = np.abs(predictions - center)
    standard_error = student_factor * standard_error
    capped_bias = np.minimum(bias, _MAX_BIAS_RATIO * standard_error)
    bias_ratio = capped_bias / np.maximum(standard_error, 1e-300)
    critical_values = np.sqrt(chndtrix(level, 1, bias_ratio**2)) - bias_ratio
    half_widths: FloatArray = bias + standard_error * critical_values
    return half_widths
