"""Completion of partially observed curves by their conditional expectations (PACE)."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from fdaknn._curves.covariance import (
    MIN_NOISE_VARIANCE,
    ComponentModel,
    build_interpolant,
    fit_component_model,
)
from fdaknn._curves.curves import Curves
from fdaknn._curves.observations import IrregularObservations
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray, find_first_minimum

# The values of these constants are heuristics.
# Limits on the subsample that a completion is fitted to: curves, and approximate observations.
_MAX_SUBSAMPLE_SIZE, _MAX_OBSERVATION_COUNT = 2000, 100_000
# The observation limit never reduces the subsample below this number of curves.
_MIN_SUBSAMPLE_SIZE = 300
# Number of principal components retained from complete curves.
_MAX_COMPONENT_COUNT = 40
# Only the complete curves are used if they number at least `_MIN_COMPLETE_COUNT` plus a tenth of
# the sample, or at least `_MIN_COMPLETE_FRACTION` of the sample.
_MIN_COMPLETE_COUNT, _MIN_COMPLETE_FRACTION = 30, 0.8
# Residuals whose lag-1 autocorrelation exceeds this value are treated as signal, not noise.
_MAX_NOISE_AUTOCORRELATION = 0.15
# An observation at distance d beyond the unit interval gets extra noise of deviation d times this.
_EXTRAPOLATION_NOISE_SLOPE = 3
# Distance, on the unit interval, over which a residual decays to 0 beyond a curve's ends.
_RESIDUAL_TAPER_LENGTH = 0.1
# Number of curves completed at a time, which bounds temporary memory.
_BLOCK_SIZE = 256


@dataclass(frozen=True, eq=False)
class Completion:
    """A Gaussian component model of the training curves, which predicts unobserved values.

    `mean[point, channel]`, `loadings[point, channel, component]` and `noise_variance[channel]`
    are those of a `ComponentModel` on `grid`, for values standardised by `center[channel]` and
    `scale[channel]`. If `is_interpolating`, a completed curve passes through its measurements;
    otherwise their noise is smoothed away.
    """

    grid: FloatArray
    center: FloatArray
    scale: FloatArray
    mean: FloatArray
    loadings: FloatArray
    noise_variance: FloatArray
    is_interpolating: bool

    def __call__(self, curves: Curves) -> Curves:
        """Return `curves` completed on `self.grid`, each from its own measurements only."""
        if curves.observations is None:
            rows, values = np.flatnonzero(curves.has_gaps), curves.values.copy()
        else:
            rows, values = np.arange(len(curves)), np.empty((len(curves), *self.mean.shape))
        observations, unexplained_fraction = curves.measurements, np.zeros(len(curves))
        for start in range(0, len(rows), _BLOCK_SIZE):
            block = rows[start : start + _BLOCK_SIZE]
            values[block], unexplained_fraction[block] = self.predict_curves(
                observations.take(block), self.is_interpolating
            )
        if curves.observations is None:
            values = np.where(np.isnan(curves.values), values, curves.values)
        annotated = replace(
            curves,
            observations=observations,
            unexplained_fraction=unexplained_fraction,
            was_gridded=curves.observations is None,
        )
        return replace(annotated, values=values, grid=self.grid)

    def _standardize(self, observations: IrregularObservations) -> IrregularObservations:
        """Return `observations` with times and values in the units of the component model."""
        return _standardize_observations(observations, self.grid, self.center, self.scale)

    def predict_curves(
        self, observations: IrregularObservations, is_interpolating: bool
    ) -> tuple[FloatArray, FloatArray]:
        """Return the conditional means `[curve, point, channel]` and the unexplained fractions.

        If `is_interpolating`, the interpolated residuals are added to the conditional means.
        """
        unit_grid = _normalize_times(self.grid, self.grid)
        scores, residuals, unexplained_fraction = self._predict_scores(observations)
        values = self.mean + (self.loadings @ scores[:, None, :, None])[..., 0]
        if is_interpolating:
            values += _interpolate_residuals(residuals, unit_grid)
        return self.center + self.scale * values, unexplained_fraction

    def _predict_scores(
        self, observations: IrregularObservations
    ) -> tuple[FloatArray, IrregularObservations, FloatArray]:
        """Return the posterior mean scores, the standardised residuals and unexplained fractions.

        The scores have shape `[curve, component]`. A curve's unexplained fraction is a weighted
        mean of the posterior variances of its scores, whose prior variances are 1.
        """
        unit_grid = _normalize_times(self.grid, self.grid)
        observations = self._standardize(observations)
        overshoot = np.maximum(-observations.times, observations.times - 1).clip(0)
        if self.is_interpolating:  # Truncate to the training range, as for any longer curve.
            is_near = overshoot <= np.diff(unit_grid).max(initial=0)
            observations, overshoot = observations.filter_by_mask(is_near), overshoot[is_near]
        evaluate_mean = build_interpolant(unit_grid, self.mean)
        residuals = observations.values - evaluate_mean(observations.times)
        evaluate_loadings = build_interpolant(unit_grid, self.loadings)
        # An observation beyond the training range counts as one at the nearer end, with a
        # precision that decreases with its distance.
        variance = self.noise_variance + (_EXTRAPOLATION_NOISE_SLOPE * overshoot[:, None]) ** 2
        precision = np.where(np.isnan(residuals), 0, 1 / variance)
        component_count = self.loadings.shape[2]
        # Weight small components by more than their variance, since derivatives amplify them.
        component_weights = (self.loadings**2).sum(axis=(0, 1)) ** 0.25
        scores = np.empty((len(observations), component_count))
        unexplained_fraction = np.empty(len(observations))
        segments = map(slice, observations.bounds[:-1], observations.bounds[1:], strict=True)
        known_residuals, previous_pattern = np.nan_to_num(residuals), None
        for row, segment in enumerate(segments):
            times = observations.times[segment]
            # Consecutive curves with the same gaps share their posterior covariance.
            if (pattern := times.tobytes() + precision[segment].tobytes()) != previous_pattern:
                previous_pattern, design = pattern, evaluate_loadings(times)
                weighted = (design * precision[segment, :, None]).reshape(-1, component_count).T
                covariance = np.linalg.inv(
                    weighted @ design.reshape(-1, component_count) + np.eye(component_count)
                )
                fraction = (
                    covariance.diagonal() @ component_weights / (component_weights.sum() or 1)
                )
            scores[row] = covariance @ (weighted @ known_residuals[segment].ravel())
            residuals[segment] -= design @ scores[row]
            unexplained_fraction[row] = fraction
        return scores, replace(observations, values=residuals), unexplained_fraction


def _interpolate_residuals(residuals: IrregularObservations, grid: FloatArray) -> FloatArray:
    """Return `residuals` linearly interpolated on `grid`, as `[curve, point, channel]`.

    They taper to 0 beyond a curve's first and last time, so the completed curve is continuous.
    """
    values = np.zeros((len(residuals), len(grid), residuals.values.shape[1]))
    for channel in range(values.shape[2]):
        for row, (times, curve_residuals) in enumerate(residuals.iterate_channel(channel)):
            if len(times):
                padded_times = np.concatenate(
                    [times[:1] - _RESIDUAL_TAPER_LENGTH, times, times[-1:] + _RESIDUAL_TAPER_LENGTH]
                )
                padded_residuals = np.concatenate([[0.0], curve_residuals, [0.0]])
                values[row, :, channel] = np.interp(grid, padded_times, padded_residuals)
    return values


def _normalize_times(times: FloatArray, grid: FloatArray) -> FloatArray:
    """Return `times` under the affine map that takes the range of `grid` to [0, 1]."""
    return np.asarray((times - grid[0]) / (np.ptp(grid) or 1.0))


def _standardize_observations(
    observations: IrregularObservations, grid: FloatArray, center: FloatArray, scale: FloatArray
) -> IrregularObservations:
    """Return `observations` with times normalised by `grid`, and values centred and scaled."""
    return IrregularObservations(
        observations.bounds,
        _normalize_times(observations.times, grid),
        (observations.values - center) / scale,
    )


def _select_subsample(curves: Curves, is_usable: BoolArray, max_count: int) -> IntArray:
    """Return the indices of at most `max_count` of the rows for which `is_usable` is true.

    The curves selected, and their order, do not depend on the order of the rows in `curves`.
    """
    rows = np.flatnonzero(is_usable)
    values = curves.values[rows]
    values = values - np.fmin.reduce(values, axis=(0, 1))
    ranges = np.fmax.reduce(values, axis=(0, 1))
    normalized = np.nan_to_num(values / np.where(ranges > 0, ranges, 1), nan=-1)
    normalized = normalized.reshape(len(rows), -1)
    sort_keys = [(normalized * np.cos(np.arange(normalized.shape[1]))).sum(axis=1)]
    if curves.observations is not None:  # Equal single observations differ only in their times.
        sort_keys.insert(0, curves.observations.times[curves.observations.bounds[rows]])
    indices = np.linspace(0, len(rows) - 1, min(max_count, len(rows))).astype(int)
    return np.asarray(rows[np.lexsort(sort_keys)][indices])


def compute_principal_components(values: FloatArray) -> ComponentModel:
    """Return the leading principal components of complete `values[curve, point, channel]`.

    The remaining components count as noise, whose variance is set to a placeholder of 1.
    """
    mean = values.mean(axis=0)
    centered = (values - mean).reshape(len(values), -1)
    component_count = min(_MAX_COMPONENT_COUNT, *centered.shape)
    _, singular_values, axes = randomized_svd(centered, component_count, random_state=0)
    loadings = axes.T * singular_values / np.sqrt(len(values))
    return ComponentModel(
        mean, loadings.reshape(*mean.shape, component_count), np.ones(mean.shape[1])
    )


def _fit_to_complete_curves(curves: Curves, center: FloatArray, scale: FloatArray) -> Completion:
    """Return an interpolating completion from the principal components of complete `curves`.

    The noise variance acts as a ridge penalty. It is chosen to minimise the squared error of
    predicting a masked third of each held-out curve.
    """
    values, grid = (curves.values - center) / scale, curves.grid
    test_rows = np.arange(len(values))[1 :: max(4, len(values) // 30)]
    trial_components = compute_principal_components(np.delete(values, test_rows, axis=0))
    trial_completion = Completion(grid, center, scale, *trial_components, is_interpolating=True)
    is_masked = np.arange(len(grid)) * 3 // len(grid) == np.arange(len(test_rows))[:, None] % 3
    test_values = curves.values[test_rows]
    observations = IrregularObservations.from_grid(
        np.where(is_masked[:, :, None], np.nan, test_values), grid
    )
    ridges = [np.full(len(scale), ridge) for ridge in np.geomspace(10, MIN_NOISE_VARIANCE, 11)]
    predictions = (
        replace(trial_completion, noise_variance=ridge).predict_curves(observations, True)[0]
        for ridge in ridges
    )
    errors = np.array(
        [np.sum(((prediction - test_values) / scale) ** 2) for prediction in predictions]
    )
    noise_variance = ridges[int(find_first_minimum(errors))]
    components = compute_principal_components(values)._replace(noise_variance=noise_variance)
    return Completion(grid, center, scale, *components, is_interpolating=True)


def has_enough_complete_curves(curves: Curves) -> bool:
    """Return True if the completion of `curves` is fitted to the complete ones only."""
    complete_count = np.count_nonzero(~curves.has_gaps) if curves.observations is None else 0
    return bool(
        complete_count
        >= min(_MIN_COMPLETE_COUNT + len(curves) / 10, max(_MIN_COMPLETE_FRACTION * len(curves), 3))
    )


def select_training_subsample(curves: Curves) -> Curves:
    """Return the `curves` to which a completion is fitted, in an order of their own."""
    mean_length = (
        len(curves.grid) if curves.observations is None else curves.observations.counts.mean()
    )
    max_count = int(
        np.clip(_MAX_OBSERVATION_COUNT / mean_length, _MIN_SUBSAMPLE_SIZE, _MAX_SUBSAMPLE_SIZE)
    )
    is_usable = ~curves.has_gaps | (not has_enough_complete_curves(curves))
    return curves.take(_select_subsample(curves, is_usable, max_count))


def fit_completion(curves: Curves, grid: FloatArray | None = None) -> Completion:
    """Fit a completion to the training `curves`, each of which must have a measurement.

    No response is used. `grid` is the output grid, by default that of `curves` or the common grid
    of their observations. It is ignored if enough curves are complete to use only those.
    """
    subsample = select_training_subsample(curves)
    observations = subsample.measurements
    masked_values = np.ma.masked_invalid(observations.values)
    center = masked_values.mean(axis=0).filled(0.0)
    scale = np.sqrt(((masked_values - center) ** 2).mean(axis=0)).filled(0.0)
    varies = np.fmax.reduce(observations.values) > np.fmin.reduce(observations.values)
    scale = np.where(varies, scale, np.where(center == 0, 1.0, np.abs(center)))
    if has_enough_complete_curves(curves):
        return _fit_to_complete_curves(subsample, center, scale)
    if grid is None:
        grid = (
            curves.grid if curves.observations is None else curves.observations.build_common_grid()
        )
    components = fit_component_model(
        _standardize_observations(observations, grid, center, scale), _normalize_times(grid, grid)
    )
    smoothing_completion = Completion(grid, center, scale, *components, is_interpolating=False)
    if curves.observations is None:
        return replace(smoothing_completion, is_interpolating=True)
    residuals = smoothing_completion._predict_scores(observations)[1]
    residual_values = np.nan_to_num(residuals.values)
    is_pair = np.diff(residuals.curve_indices) == 0
    lagged_product = np.vdot(residual_values[1:][is_pair], residual_values[:-1][is_pair])
    sum_of_squares = np.vdot(residual_values, residual_values)
    is_autocorrelated = lagged_product > _MAX_NOISE_AUTOCORRELATION * sum_of_squares
    return replace(smoothing_completion, is_interpolating=bool(is_autocorrelated))


def refit_and_complete(curves: Curves, training_rows: IntArray) -> Curves:
    """Return completed `curves`, completed again by a model fitted to `training_rows` only.

    Curves that store no observations are returned unchanged.
    """
    if curves.observations is None:
        return curves
    uncompleted = curves.replace_observations(curves.observations, curves.grid)
    if curves.was_gridded:
        uncompleted = replace(
            uncompleted, values=curves.observations.to_grid_values(curves.grid), observations=None
        )
    return fit_completion(uncompleted.take(training_rows), curves.grid)(uncompleted)
