"""All interval methods for one learner, with their shared intermediate results cached."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from fdaknn._curves.completion_errors import DONOR_COUNT
from fdaknn._curves.predictors import Predictors
from fdaknn._inference import bootstrap, concentration, conformal
from fdaknn._inference.auxiliary import build_mean_validations, build_noise_validations
from fdaknn._inference.completion_variance import (
    add_relative_variance,
    estimate_variance_slope,
    measure_completion_variance,
)
from fdaknn._inference.dependence import compute_effective_sample_size
from fdaknn._inference.distribution import KernelMixture, ResidualDistribution
from fdaknn._inference.novelty import NoveltyDetector
from fdaknn._inference.outliers import refit_without_outliers
from fdaknn._inference.requests import Coverage, IntervalRequest
from fdaknn._inference.spread import LocalSpread, compute_column_rms
from fdaknn._inference.support import (
    ResponseDistribution,
    Support,
    find_support,
    transform_residuals,
)
from fdaknn._inference.undersmoothing import UndersmoothedFit
from fdaknn._inference.variance_function import VarianceFunction
from fdaknn._models.base.auc import WEAK_CLASSIFIER_FOLDS, is_informative
from fdaknn._models.base.learner import Estimates, Learner
from fdaknn._models.base.spec import ModelSpec
from fdaknn._models.knn.cross_validation import NeighborsCV
from fdaknn._models.time_ordered_spec import TimeOrderedKnnSpec
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.memory import check_memory

# The memory estimate for each bootstrap replicate: bytes for one value, and the number of values
# that are needed whatever the number of rows (heuristics).
_BYTES_PER_REPLICATE_VALUE, _BASE_VALUES_PER_REPLICATE = 12, 4096


def _widen_offsets(offsets: FloatArray, variances: FloatArray, coverage: Coverage) -> FloatArray:
    """Return the distances to bounds, with independent errors of `variances[row, column]` added."""
    level = coverage.compute_pointwise_level(*variances.shape)
    return np.asarray(np.hypot(offsets, stdtrit(DONOR_COUNT, (1 + level) / 2) * np.sqrt(variances)))


class Inference:
    """Out-of-sample errors, intervals and novelty of a learner, computed on first use.

    `spec` produced `learner`, and repeats its tuning in nested cross-validation.
    `requires_nested_cv` is True if the learner's held-out error would be optimistic.
    `outlier_count` is the number of units that were removed from the learner's rows as outliers.
    """

    def __init__(self, learner: Learner, spec: ModelSpec, outlier_count: int = 0) -> None:
        self._outlier_count = outlier_count
        # A forecaster rescales symmetric half widths by the recent errors of all its rows, so it
        # gets no separate tails, no removal of outliers and no limits from ties.
        self._is_exchangeable = not isinstance(spec, TimeOrderedKnnSpec)
        self._learner = learner
        self._spec = spec
        self._problem = learner.problem
        self.requires_nested_cv = spec.requires_nested_cv(learner.problem)
        # None until first use. A pickled fit stores them, since they cost five to ten fits.
        self.cached_nested_estimates: Estimates | None = None

    @property
    def nested_estimates(self) -> Estimates:
        """The estimates of nested cross-validation, in which all tuning is redone in each fold."""
        if self.cached_nested_estimates is None:
            self.cached_nested_estimates = self._compute_nested_estimates()
        return self.cached_nested_estimates

    def _compute_nested_estimates(self) -> Estimates:
        """Run nested cross-validation, on the folds of the splitter in `cv` if it is one."""
        spec, problem = self._spec, self._problem
        if not isinstance(spec.cv, str | int):
            return spec.predict_splits(problem, problem.build_splits(spec.cv))
        if self._learner.is_held_out_nested:
            return self._learner.held_out
        is_classifier = problem.response.strata is not None
        if is_classifier and not is_informative(problem, self._learner.predict_compact()):
            return spec.predict_outer_folds(problem, WEAK_CLASSIFIER_FOLDS)
        return spec.predict_nested(problem)

    @property
    def out_of_sample_estimates(self) -> Estimates:
        """The out-of-sample estimates on which summaries and conformal intervals are based."""
        return self.nested_estimates if self.requires_nested_cv else self._learner.held_out

    @cached_property
    def residuals(self) -> FloatArray:
        """Out-of-sample residuals `[row, column]` of all training rows.

        A row that no split scores gets its held-out residual, rescaled to match the rest.
        """
        y, out_of_sample = self._problem.y, self.out_of_sample_estimates
        scored_residuals = y[out_of_sample.scored_rows] - out_of_sample.values
        residuals = np.empty_like(y)
        if len(np.unique(out_of_sample.scored_rows)) < len(y):
            residuals = y - self._learner.held_out.values
            held_out_scales = compute_column_rms(residuals[out_of_sample.scored_rows])
            divisors = np.where(held_out_scales > 0, held_out_scales, 1)
            residuals *= compute_column_rms(scored_residuals) / divisors
        residuals[out_of_sample.scored_rows] = scored_residuals
        return residuals

    @cached_property
    def novelty(self) -> NoveltyDetector:
        """The detector of curves that are far from the training curves."""
        return NoveltyDetector(self._learner)

    @cached_property
    def _noise_validations(self) -> list[NeighborsCV]:
        """The candidate validations for modelling the residuals."""
        return build_noise_validations(self._learner)

    @cached_property
    def _support(self) -> Support:
        """The possible values of the response."""
        return find_support(self._learner, uses_ties=self._is_exchangeable)

    @cached_property
    def _without_outliers(self) -> Inference | None:
        """The inference of the model refitted without outliers, or None if it has none."""
        if self._outlier_count or not self._is_exchangeable:
            return None
        learner = refit_without_outliers(self._learner, self._spec)
        outlier_count = self._problem.n_units - learner.problem.n_units
        return Inference(learner, self._spec, outlier_count) if outlier_count else None

    @cached_property
    def _variance_function(self) -> VarianceFunction:
        """The scale of the residuals as a function of the estimate."""
        return VarianceFunction(self._learner, self._problem.y - self.residuals, self.residuals)

    def _compute_pearson_residuals(self, residuals: FloatArray, y: FloatArray) -> FloatArray:
        """Return the `residuals` of the responses `y`, over the scales at their estimates."""
        return residuals / self._variance_function.compute_scales(y - residuals)

    @cached_property
    def _variance_slope(self) -> float:
        """The relative variance of a residual for each unit of a row's unexplained fraction."""
        return estimate_variance_slope(self._problem, self.residuals)

    def _adjust_for_completion(self, fractions: FloatArray, spread: FloatArray) -> FloatArray:
        """Return `spread`, adjusted for rows whose unexplained fractions are `fractions`."""
        excess_fractions = fractions - self._problem.unexplained_fraction.mean()
        return add_relative_variance(spread, self._variance_slope * excess_fractions)

    def _compute_residual_scales(self, means: FloatArray, fractions: FloatArray) -> FloatArray:
        """Return the scales `[row, column]` at `means`, for the unexplained `fractions`."""
        factors = self._adjust_for_completion(fractions, np.ones((1, 1)))
        return self._variance_function.compute_scales(means) * factors

    @cached_property
    def _standardized_residuals(self) -> FloatArray:
        """The Pearson residuals, after removing the effect of curve completion."""
        means, fractions = self._problem.y - self.residuals, self._problem.unexplained_fraction
        return self.residuals / self._compute_residual_scales(means, fractions)

    @cached_property
    def _local_spread(self) -> LocalSpread:
        """The local spread of the standardised residuals."""
        return LocalSpread(self._noise_validations, self._standardized_residuals)

    def _compute_extrapolation_spread(self, predictors: Predictors | None) -> FloatArray:
        """Return the spread `[row, column]` that is added for rows far from the training curves.

        None stands for the training rows. For each unit of remoteness, the regression function may
        change by as much as neighbours' responses differ. Growth becomes logarithmic once an
        interval of ±2 spreads would cover the range of the responses.
        """
        scales = compute_column_rms(self.residuals)
        scales = np.where(scales > 0, scales, np.inf)
        rate = np.maximum(self.novelty.neighbor_response_difference / scales, 1)
        if self._problem.offset is not None:  # Neighbours' responses then differ by their offsets.
            rate = np.ones_like(rate)
        saturation = np.maximum(np.ptp(self._problem.y, axis=0) / scales / 4, 1)
        remoteness = self.novelty.compute_remoteness(predictors)[:, None]
        return np.asarray(saturation * np.log1p(remoteness * rate / saturation))

    @cached_property
    def _training_spread(self) -> FloatArray:
        """The total held-out spread `[row, column]` of the training rows."""
        fractions = self._problem.unexplained_fraction
        spread = self._adjust_for_completion(fractions, self._local_spread.held_out)
        return np.asarray(spread + self._compute_extrapolation_spread(None))

    def _calibrate_half_widths(
        self, coverage: Coverage, n_new: int, quiet: bool
    ) -> tuple[FloatArray, bool]:
        """Return the result of `conformal.calibrate_half_widths` on the Pearson residuals."""
        estimates = self.out_of_sample_estimates
        y = self._problem.y[estimates.scored_rows]
        return conformal.calibrate_half_widths(
            self._learner,
            self._compute_pearson_residuals(y - estimates.values, y),
            estimates.scored_rows,
            self._training_spread,
            coverage,
            n_new,
            quiet=quiet,
            allows_skew=self._is_exchangeable,
            outlier_count=self._outlier_count,
        )

    def _compute_prediction_offsets(
        self,
        predictors: Predictors,
        predictions: FloatArray,
        coverage: Coverage,
        quiet: bool = False,
    ) -> tuple[FloatArray, FloatArray]:
        """Return the distances `[side, row, column]` from `predictions` to the conformal bounds.

        Also return their part due to extrapolation, which is finite even if the training rows are
        too few for `coverage.level`.
        """
        if (inference := self._without_outliers) is not None:
            centers = inference._learner.predict(predictors).values
            offsets, extrapolation_offsets = inference._compute_prediction_offsets(
                predictors, centers, coverage, quiet
            )
            shifts = np.stack([predictions - centers, centers - predictions])
            return np.maximum(offsets + shifts, 0), extrapolation_offsets
        unit_widths, is_finite = self._calibrate_half_widths(coverage, len(predictors), quiet)
        unit_widths = unit_widths * self._variance_function.compute_scales(predictions)
        variances, fractions = measure_completion_variance(self._learner, predictors, predictions)
        spread = self._adjust_for_completion(fractions, self._local_spread.predict(predictors))
        extrapolation_spread = self._compute_extrapolation_spread(predictors)
        offsets = unit_widths * (spread + extrapolation_spread)
        offsets = _widen_offsets(offsets, variances, coverage)
        return np.where(is_finite, offsets, np.inf), unit_widths * extrapolation_spread

    def compute_relative_errors(self, coverage: Coverage) -> FloatArray:
        """Return the absolute out-of-sample training errors `[row, column]` in half widths."""
        (lower, upper), is_finite = self._calibrate_half_widths(coverage, n_new=1, quiet=True)
        residuals = self._compute_pearson_residuals(self.residuals, self._problem.y)
        unit_widths = np.where(residuals < 0, lower, upper)
        unit_widths = np.where(is_finite & (unit_widths > 0), unit_widths, np.inf)
        return np.asarray(np.abs(residuals) / unit_widths / self._training_spread)

    @cached_property
    def _bias_corrected_model(self) -> bootstrap.BootstrapModel:
        """The bootstrap model around the undersmoothed estimate."""
        undersmoothed = UndersmoothedFit(self._learner, build_mean_validations(self._learner))
        local_spread = self._local_spread if self._problem.response.has_dispersion else None
        return bootstrap.build_bias_corrected_model(self._learner, undersmoothed, local_spread)

    @cached_property
    def _pilot_model(self) -> bootstrap.BootstrapModel:
        """The textbook bootstrap model, with an oversmoothed pilot."""
        return bootstrap.build_pilot_model(self._learner)

    @cached_property
    def _distribution(self) -> tuple[ResidualDistribution, float]:
        """The conditional distribution of the transformed residuals, and the transform's width."""
        means = self._problem.y - self.residuals
        scales = self._compute_residual_scales(means, self._problem.unexplained_fraction)
        residuals, width = transform_residuals(
            self._standardized_residuals[:, 0], means[:, 0], scales[:, 0], self._support
        )
        return ResidualDistribution(self._noise_validations, residuals[:, None]), width

    def evaluate_distributions(
        self,
        predictors: Predictors,
        predictions: FloatArray,
        function: Callable[[ResponseDistribution], FloatArray],
    ) -> FloatArray:
        """Apply `function` to a scalar response's distributions, for blocks of `predictors`."""
        if (inference := self._without_outliers) is not None:
            centers = inference._learner.predict(predictors).values
            return inference.evaluate_distributions(predictors, centers, function)
        variances, fractions = measure_completion_variance(self._learner, predictors, predictions)
        scales = self._compute_residual_scales(predictions, fractions)
        completion_sds = np.sqrt(variances) / scales
        distribution, width = self._distribution

        def evaluate_block(mixture: KernelMixture, rows: IntArray) -> FloatArray:
            mixture, means = mixture.add_noise(completion_sds[rows, 0]), predictions[rows, 0]
            return function(
                ResponseDistribution(mixture, means, scales[rows, 0], self._support, width)
            )

        return distribution.evaluate_mixtures(predictors, evaluate_block)

    def _build_resampler(
        self, request: IntervalRequest, values_per_replicate: int
    ) -> bootstrap.BootstrapResampler:
        """Return a resampler, after checking that `values_per_replicate` numbers fit in memory."""
        value_count = request.n_boot * (values_per_replicate + _BASE_VALUES_PER_REPLICATE)
        required_bytes = _BYTES_PER_REPLICATE_VALUE * value_count
        remedy = "Reduce n_boot, or pass fewer rows."
        check_memory(required_bytes, f"n_boot={request.n_boot}", remedy)
        model = self._pilot_model if request.method == "pilot" else self._bias_corrected_model
        return bootstrap.BootstrapResampler(self._learner, model, request.n_boot, request.rng)

    def compute_bounds(
        self, predictors: Predictors, predictions: FloatArray, request: IntervalRequest
    ) -> tuple[FloatArray, FloatArray]:
        """Return lower and upper bounds `[row, column]` around `predictions` at `predictors`."""
        if not len(predictions):
            return predictions, predictions
        response, coverage = self._problem.response, request.coverage
        if request.method == "conformal":
            below, above = self._compute_prediction_offsets(predictors, predictions, coverage)[0]
            # Infinite bounds, which report too few rows, are confined only by a family.
            limits = (
                self._support.centered_limits
                if np.isfinite(above).all()
                else self._learner.response_range
            )
            lower, upper = np.clip([predictions - below, predictions + above], *limits)
            return np.minimum(lower, predictions), np.maximum(upper, predictions)
        if request.method == "concentration":
            half_widths = concentration.compute_concentration_half_widths(
                self._learner, predictors, request
            )
            return response.compute_bounds(predictions, half_widths)
        level = coverage.compute_pointwise_level(*predictions.shape)
        if request.method != "pilot" and (
            model_bounds := self._learner.compute_confidence_bounds(predictors, level)
        ):
            return self._widen_for_completion(predictors, predictions, model_bounds, coverage)
        averages = response.recover_averages(predictions)
        center, half_widths = self._compute_confidence_interval(predictors, averages, request)
        bounds = response.compute_bounds(center, half_widths)
        lower, upper = self._widen_for_completion(predictors, predictions, bounds, coverage)
        if response.has_dispersion and np.isfinite(upper).all():
            # A response is the regression function plus noise, so the prediction interval's width
            # is an upper limit. Its extrapolation part is entirely uncertainty about the regression
            # function, so that is a lower limit.
            max_offsets, min_offsets = self._compute_prediction_offsets(
                predictors, predictions, coverage, quiet=True
            )
            lower = np.minimum(lower, predictions - min_offsets[0])
            upper = np.maximum(upper, predictions + min_offsets[1])
            max_offsets = np.where(upper - lower > max_offsets.sum(axis=0), max_offsets, np.inf)
            lower = np.maximum(lower, predictions - max_offsets[0])
            upper = np.minimum(upper, predictions + max_offsets[1])
            lower, upper = np.clip([lower, upper], *self._support.centered_limits)
        return np.minimum(lower, predictions), np.maximum(upper, predictions)

    def _widen_for_completion(
        self,
        predictors: Predictors,
        predictions: FloatArray,
        bounds: tuple[FloatArray, FloatArray],
        coverage: Coverage,
    ) -> tuple[FloatArray, FloatArray]:
        """Return confidence `bounds` that allow for the unobserved parts of completed curves."""
        if not (is_completed := predictors.unexplained_fraction[:, None] > 0).any():
            return bounds
        variances, fractions = measure_completion_variance(self._learner, predictors, predictions)
        if fractions.any():
            scales = self._variance_function.compute_scales(predictions)
            scales *= compute_column_rms(self._standardized_residuals)
            variances += self._variance_slope * fractions[:, None] * scales**2
        offsets = np.maximum([predictions - bounds[0], bounds[1] - predictions], 0)
        below, above = _widen_offsets(offsets, variances, coverage)
        limits = self._learner.response_range if self._problem.response.has_dispersion else (0, 1)
        widened = np.clip([predictions - below, predictions + above], *limits)
        lower, upper = np.where(is_completed, widened, bounds)
        return lower, upper

    def _compute_confidence_interval(
        self, predictors: Predictors, predictions: FloatArray, request: IntervalRequest
    ) -> tuple[FloatArray, FloatArray]:
        """Return the centres and half widths `[row, column]` of the confidence intervals."""
        n = compute_effective_sample_size(self._learner)
        coverage = request.coverage
        resampler = self._build_resampler(request, len(predictions) * coverage.over_rows)
        if request.method == "normal":
            half_widths = bootstrap.compute_normal_half_widths(
                resampler, predictors, predictions, coverage, n
            )
            return predictions, half_widths
        return bootstrap.compute_bootstrap_interval(resampler, predictors, coverage, n)

    def draw_replicates(self, predictors: Predictors, request: IntervalRequest) -> FloatArray:
        """Return the bias-corrected estimate plus resampled errors `[row, replicate, column]`."""
        column_count = self._problem.y.shape[1]
        if not len(predictors):
            return np.empty((0, request.n_boot, column_count))
        resampler = self._build_resampler(request, 2 * len(predictors) * column_count)

        def replicate_block(block: bootstrap.BootstrapBlock) -> tuple[FloatArray]:
            errors = resampler.compute_standardized_errors(block)
            return (block.center[:, None] + block.standard_error[:, None] * errors,)

        return resampler.collect_blocks(predictors, replicate_block)[0]
