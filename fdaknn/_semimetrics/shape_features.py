"""Shape-based terms, which compare features of curves instead of their values point by point.

The parameters after `sample` in the public functions are passed by name: they are the term's
arguments in a formula, or the keys of its fitted parameters.
"""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import convolve1d

from fdaknn._curves.curves import Curves
from fdaknn._semimetrics import minirocket
from fdaknn._semimetrics.fitted_metric import (
    RELATIVE_ROUNDING_ERROR,
    Embedding,
    FittedMetric,
    FittedParameters,
    estimate_median_row,
)
from fdaknn._semimetrics.training_sample import (
    TrainingSample,
    compute_row_keys,
    select_canonical_rows,
)
from fdaknn._utils.arrays import AnyArray, FloatArray, IntArray
from fdaknn._utils.memory import check_memory
from fdaknn._utils.parallel import map_parallel
from fdaknn._utils.validation import check_integer
from fdaknn.exceptions import InputError

# Maps a channel's index and its values `[curve, point]` to features `[curve, feature]`.
FeatureExtractor = Callable[[int, FloatArray], FloatArray]

# The values of these constants are heuristics.
# Minimum number of grid points for a shape-based term.
MIN_SHAPE_POINTS = 12
# This fraction of the features' mean standard deviation is added to each one's, so that a feature
# that hardly varies among the training curves cannot dominate the distance to a new curve.
SCALE_FLOOR = 0.1
# This fraction of the mean power is added to a periodogram, since the logarithm of smaller powers
# would be mostly noise.
POWER_FLOOR = 1e-3
# Maximum number of quantiles per interval in `segments`.
MAX_QUANTILES = 32
# Default number of levels of dyadic intervals in `segments`.
DEFAULT_SEGMENT_DEPTH = 5
# Number of curves per parallel task of feature extraction.
_EXTRACTION_BLOCK_SIZE = 256
# Maximum number of query curves whose embedding is cached.
_MAX_CACHED_CURVES = 1000
# Maximum number of training curves on which the thresholds of `patterns` are fitted.
_MAX_THRESHOLD_CURVES = 64


class _SignalNormalizer:
    """Resamples curves on a uniform grid, and shifts and scales them like the training curves.

    A channel's scale is its root mean variance within the training curves.
    """

    def __init__(self, sample: TrainingSample) -> None:
        if sample.n_points < MIN_SHAPE_POINTS:
            raise InputError(
                f"the term requires curves of at least {MIN_SHAPE_POINTS} points; got "
                f"{sample.n_points}. Use lp(...)."
            )
        values = sample.curves.values
        self._offsets = estimate_median_row(values[:, 0])
        within_scale = np.sqrt(np.mean([curve.var(axis=0) for curve in values], axis=0))
        # The second scale is a fallback for constant curves, which may differ in level.
        candidate_scales = [within_scale, values[:, 0].std(axis=0)]
        varies = [
            scale > RELATIVE_ROUNDING_ERROR * np.abs(self._offsets) for scale in candidate_scales
        ]
        self._scales = np.select(varies, candidate_scales, np.inf)

    def __call__(self, curves: Curves) -> FloatArray:
        """Return the normalised values of `curves`, as `[channel, curve, point]`."""
        grid = np.linspace(curves.grid[0], curves.grid[-1], len(curves.grid))
        values = (curves.resample_to_grid(grid, "curves").values - self._offsets) / self._scales
        return np.ascontiguousarray(values.transpose(2, 0, 1))

    def compute_tolerance(self, curves: Curves) -> FloatArray:
        """Return a bound on the rounding error of each curve's normalised values."""
        magnitudes = np.abs(curves.values).max(axis=1) + np.abs(self._offsets)
        return np.asarray(RELATIVE_ROUNDING_ERROR * (1 + (magnitudes / self._scales).max(axis=1)))


def _build_feature_metric(
    sample: TrainingSample, extract_features: FeatureExtractor, standardize: bool = True
) -> FittedMetric:
    """Return the Euclidean distance between the features that `extract_features` computes.

    With `standardize`, each feature is divided by its standard deviation in `sample` plus a floor.
    """
    normalizer, training = _SignalNormalizer(sample), sample.curves

    def extract_block(curves: Curves) -> FloatArray:
        return np.hstack([extract_features(*channel) for channel in enumerate(normalizer(curves))])

    width = extract_block(training.take(slice(1))).shape[1]

    def extract_all(curves: Curves) -> FloatArray:
        description = f"{width:,} coordinates for each of {len(curves):,} curves"
        check_memory(24 * width * len(curves), description, "Use fewer curves, or a smaller term.")
        coords = np.empty((len(curves), width))
        blocks = [
            slice(start, start + _EXTRACTION_BLOCK_SIZE)
            for start in range(0, len(curves), _EXTRACTION_BLOCK_SIZE)
        ]
        block_features = map_parallel(
            lambda rows: extract_block(curves.take(rows)), blocks, "Extracting features"
        )
        for rows, block in zip(blocks, block_features, strict=True):
            coords[rows] = block
        return coords

    training_features, feature_scales = extract_all(training), np.ones(width)
    if standardize:
        deviations = training_features.std(axis=0)
        varies = deviations.mean() > normalizer.compute_tolerance(training).mean()
        feature_scales /= deviations + SCALE_FLOOR * deviations.mean() if varies else np.inf
    center = estimate_median_row(training_features)

    def standardize_in_place(coords: FloatArray, curves: Curves) -> Embedding:
        coords -= center
        coords *= feature_scales
        tolerances = normalizer.compute_tolerance(curves) * np.linalg.norm(feature_scales)
        return Embedding(coords, tolerances)

    cached = [(training, standardize_in_place(training_features, training))]

    def embed_curves(curves: Curves) -> Embedding:
        """Return the embedding of `curves`, cached for the training set and last small batch.

        Several members of an ensemble embed the same curves.
        """
        for cached_curves, embedding in tuple(cached):
            if cached_curves is curves:
                return embedding
        embedding = standardize_in_place(extract_all(curves), curves)
        cached[1:] = [(curves, embedding)] if len(curves) <= _MAX_CACHED_CURVES else []
        return embedding

    return FittedMetric(embed_curves)


def _compute_centered_differences(values: FloatArray, order: int) -> FloatArray:
    """Return the differences of `order` along the last axis, minus each curve's mean of them.

    The filters of `patterns` sum to zero, so the centring does not change their outputs.
    """
    differences = np.diff(values, order)
    return np.asarray(differences - differences.mean(axis=-1, keepdims=True))


def fit_patterns_parameters(sample: TrainingSample, order: int, size: int) -> FittedParameters:
    """Return the dilations, thresholds and ramp widths for about `size` features of `patterns`.

    They are fitted on the differences of `order` of a subsample of the curves. `thresholds` and
    `widths` are `[channel, filter, len(dilations)]`.
    """
    order, size = check_integer("order", order, 0, 2), check_integer("size", size, 100, 100_000)
    rows = select_canonical_rows([compute_row_keys(sample.curves)], _MAX_THRESHOLD_CURVES)
    subsample = sample.curves.take(rows)
    values = _compute_centered_differences(_SignalNormalizer(sample)(subsample), order)
    dilations = minirocket.choose_dilations(values.shape[2], size // len(values))
    thresholds, widths = zip(
        *(minirocket.fit_thresholds(channel, dilations) for channel in values), strict=True
    )
    return {
        "order": np.array(order),
        "dilations": dilations,
        "thresholds": np.array(thresholds),
        "widths": np.array(widths),
    }


def build_patterns_metric(
    sample: TrainingSample,
    order: IntArray,
    dilations: IntArray,
    thresholds: FloatArray,
    widths: FloatArray,
) -> FittedMetric:
    """Return the distance between the proportions of filter outputs above `thresholds`.

    Each comparison is a ramp of the matching entry of `widths`. The metric is cached in `sample`.
    """

    def extract_features(channel: int, values: FloatArray) -> FloatArray:
        differences = _compute_centered_differences(values, int(order))
        return minirocket.compute_proportions(
            differences, dilations, thresholds[channel], widths[channel]
        )

    key = ("patterns", int(order), thresholds.tobytes())
    return sample.get_or_compute(key, lambda: _build_feature_metric(sample, extract_features))


def _compute_interval_quantiles(values: FloatArray, depth: int) -> FloatArray:
    """Return quantiles `[curve, feature]` of `values` within dyadic intervals at `depth` levels.

    Each level also has the intervals shifted by half their length. Every second quantile has its
    interval's mean subtracted.
    """
    length, blocks = values.shape[1], []
    for level in range(min(depth, length.bit_length())):
        edges = np.arange(2 ** (level + 1) + 1) * length // 2 ** (level + 1)
        for start, stop in zip(edges[:-2], edges[2:], strict=True):
            sorted_values, last = np.sort(values[:, start:stop]), stop - start - 1
            quantile_count = min(1 + last // 4, MAX_QUANTILES)
            positions = (
                np.arange(quantile_count) * last / (quantile_count - 1)
                if quantile_count > 1
                else np.array([last / 2])
            )
            below = sorted_values[:, positions.astype(int)]
            above = sorted_values[:, np.ceil(positions).astype(int)]
            quantiles = below + positions % 1 * (above - below)
            quantiles[:, 1::2] -= sorted_values.mean(axis=1, keepdims=True)
            blocks.append(quantiles)
    return np.hstack(blocks)


def build_segments_metric(sample: TrainingSample, depth: int) -> FittedMetric:
    """Return the distance between interval quantiles of four representations of the curves.

    They are the values, the smoothed first differences, the second differences and the amplitude
    spectrum. This follows QUANT (Dempster, Schmidt and Webb, 2024). The metric is cached in
    `sample`.
    """
    depth = check_integer("depth", depth, 1, 10)
    return sample.get_or_compute(
        ("segments", depth), lambda: _build_uncached_segments_metric(sample, depth)
    )


def _build_uncached_segments_metric(sample: TrainingSample, depth: int) -> FittedMetric:
    """Return the metric of `build_segments_metric`, for a validated `depth`."""
    normalizer = _SignalNormalizer(sample)

    def compute_representations(values: FloatArray) -> list[FloatArray]:
        slopes = convolve1d(np.diff(values), np.full(5, 0.2), mode="nearest")
        centered = _compute_centered_differences(values, 0)
        amplitudes = np.abs(np.fft.rfft(centered, norm="ortho"))[:, 1:]
        return [values, slopes, np.diff(values, 2), amplitudes]

    # Each representation is scaled separately: differences are far smaller than values, and would
    # otherwise be dominated by `SCALE_FLOOR`.
    scales = [
        [
            np.sqrt(representation.var(axis=0).mean()) + 1e-6
            for representation in compute_representations(values)
        ]
        for values in normalizer(sample.curves)
    ]

    def extract_features(channel: int, values: FloatArray) -> FloatArray:
        pairs = zip(compute_representations(values), scales[channel], strict=True)
        quantiles = [
            _compute_interval_quantiles(representation / scale, depth)
            for representation, scale in pairs
        ]
        return np.hstack(quantiles)

    return _build_feature_metric(sample, extract_features)


def fit_shapes_parameters(sample: TrainingSample, size: int) -> FittedParameters:
    """Return the `patterns` parameters of the curves and, at half the `size`, their differences.

    Each key has the order of differencing, 0 or 1, as a suffix.
    """
    sizes = [check_integer("size", size, 200, 100_000), size // 2]
    parameter_sets = [
        fit_patterns_parameters(sample, order, feature_count)
        for order, feature_count in enumerate(sizes)
    ]
    return {
        f"{key}{order}": array
        for order, parameters in enumerate(parameter_sets)
        for key, array in parameters.items()
    }


def build_shapes_metric(sample: TrainingSample, **fitted_parameters: AnyArray) -> FittedMetric:
    """Return the combination of two `patterns` metrics and `segments`.

    Each contributes a third of the mean squared distance.
    """
    parameter_sets = (
        {key[:-1]: array for key, array in fitted_parameters.items() if key[-1] == suffix}
        for suffix in "01"
    )
    metrics = [
        *(build_patterns_metric(sample, **arrays) for arrays in parameter_sets),
        build_segments_metric(sample, DEFAULT_SEGMENT_DEPTH),
    ]
    scales = [
        np.sqrt(metric.embed_curves(sample.curves).coords.var(axis=0).sum()) for metric in metrics
    ]

    def embed_curves(curves: Curves) -> Embedding:
        scaled = [
            (metric.embed_curves(curves), scale or np.inf)
            for metric, scale in zip(metrics, scales, strict=True)
        ]
        coords = np.hstack([embedding.coords / scale for embedding, scale in scaled])
        tolerances = [embedding.rounding_tolerance / scale for embedding, scale in scaled]
        return Embedding(coords, np.sum(tolerances, axis=0))

    return FittedMetric(embed_curves)


def build_spectrum_metric(sample: TrainingSample, smooth: int) -> FittedMetric:
    """Return the distance between log periodograms.

    Each power is averaged over `smooth` frequencies on either side.
    """
    smooth = check_integer("smooth", smooth, 0, sample.n_points // 2, " on this grid")
    # The taper reduces the spectral leakage from the discontinuity between the two ends.
    taper = np.sqrt(2) * np.sin(np.pi * (np.arange(sample.n_points) + 0.5) / sample.n_points)
    window = np.full(2 * smooth + 1, 1 / (2 * smooth + 1))

    def extract_features(_: int, values: FloatArray) -> FloatArray:
        tapered = _compute_centered_differences(values, 0) * taper
        power = np.abs(np.fft.rfft(tapered, norm="ortho"))[:, 1:] ** 2
        return np.asarray(np.log(convolve1d(power, window) + POWER_FLOOR))

    return _build_feature_metric(sample, extract_features, standardize=False)
