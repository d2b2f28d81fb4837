"""Dynamic time warping between series of unequal length.

The coordinates of a series are its length, its values padded with zeros, and its completed curve.
"""

from collections.abc import Callable

import numpy as np

from fdaknn._curves.curves import Curves
from fdaknn._curves.observations import IrregularObservations
from fdaknn._semimetrics.batched_distances import estimate_power_cost
from fdaknn._semimetrics.fitted_metric import (
    RELATIVE_ROUNDING_ERROR,
    Embedding,
    FittedMetric,
    ensure_writable_contiguous,
)
from fdaknn._semimetrics.training_sample import TrainingSample
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.compilation import compile_cached
from fdaknn._utils.parallel import iter_interruptible_blocks

# Median number of observations from which curves count as series, even without common observation
# times (heuristic).
_MIN_OBSERVATIONS = 20
# The padded length is this multiple of the longest training series; a longer series is downsampled
# (heuristic).
_CAPACITY_FACTOR = 2
# In sizing the padding, a resampled length counts for at most this multiple of the largest number
# of observations of a curve (heuristic).
_MAX_UPSAMPLING = 5
# Cost of one cell of the scalar DTW loop, relative to one of the vectorised loop (heuristic).
_SCALAR_CELL_COST = 8


def are_unequal_series(observations: IrregularObservations | None) -> bool:
    """Return True if the curves start or end at different times and are densely observed.

    Dense means that the median curve has several observations and skips none of the pooled times in
    its range, or that it has at least `_MIN_OBSERVATIONS`.
    """
    if observations is None:
        return False
    time_indices = np.unique(observations.times, return_inverse=True)[1]
    first, last = time_indices[observations.bounds[:-1]], time_indices[observations.bounds[1:] - 1]
    median_count = np.median(observations.counts)
    is_contiguous = np.median(last - first + 1 - observations.counts) == 0 and median_count > 1
    is_long = median_count >= _MIN_OBSERVATIONS
    return bool((np.ptp(first) or np.ptp(last)) and (is_contiguous or is_long))


def build_series_dtw_metric(
    sample: TrainingSample, window: int, p: float, root_exponent: float, resample: bool
) -> FittedMetric:
    """Return the DTW distance between series, each from its first observation to its last.

    With `resample`, series are interpolated linearly at the median time step. The sum of
    |difference|^`p` is raised to the power `root_exponent`.
    """
    observations, channel_count = sample.curves.measurements, sample.curves.values.shape[2]
    step = np.median(np.diff(observations.times)[np.diff(observations.curve_indices) == 0])

    def compute_series_length(times: FloatArray) -> int:
        return round((times[-1] - times[0]) / step) + 1 if resample else len(times)

    max_length = max(
        map(compute_series_length, np.split(observations.times, observations.bounds[1:-1]))
    )
    capacity = _CAPACITY_FACTOR * min(max_length, _MAX_UPSAMPLING * int(observations.counts.max()))
    scales = sample.compute_l2_scales()
    series_width = 1 + capacity * channel_count

    def embed_curves(curves: Curves) -> Embedding:
        curve_observations = curves.measurements
        series = np.zeros((len(curves), capacity, channel_count))
        lengths = np.empty(len(curves))
        for row in range(len(curves)):
            row_observations = curve_observations.take(slice(row, row + 1))
            times = row_observations.times
            lengths[row] = length = min(compute_series_length(times), capacity)
            if resample or length < len(times):
                times = np.linspace(times[0], times[-1], length)
            values = row_observations.interpolate_linearly(times, hold_ends=True)[0]
            series[row, :length] = np.where(np.isnan(values), curves.values[row].mean(0), values)
        padded = series.reshape(len(curves), series_width - 1)
        value_errors = RELATIVE_ROUNDING_ERROR * np.abs(padded).max(axis=1)
        rounding_tolerance = (series_width * value_errors**p) ** root_exponent
        return Embedding(np.column_stack([lengths, padded, curves.flat]), rounding_tolerance)

    def build_distance_function(training: FloatArray) -> Callable[[FloatArray], FloatArray]:
        training_coords = ensure_writable_contiguous(training)

        def compute_distances(queries: FloatArray) -> FloatArray:
            queries = ensure_writable_contiguous(queries)
            sums = np.empty((len(queries), len(training_coords)))
            cell_cost = channel_count * max(_SCALAR_CELL_COST, estimate_power_cost(p))
            # In the worst case, the band covers the whole cost matrix.
            pair_cost = capacity * max_length * cell_cost // _CAPACITY_FACTOR
            blocks = iter_interruptible_blocks(len(queries), len(training_coords), pair_cost)
            for rows, columns in blocks:
                out = sums[rows, columns]
                _fill_series_dtw_sums(
                    queries[rows], training_coords[columns], out, channel_count, window, p
                )
            return np.asarray(sums**root_exponent)

        return compute_distances

    return FittedMetric(
        embed_curves, build_distance_function, lambda coords: coords[:, series_width:] * scales
    )


@compile_cached
def _fill_series_dtw_sums(
    queries: FloatArray,
    training: FloatArray,
    out: FloatArray,
    channel_count: int,
    window: int,
    p: float,
) -> None:
    """Write to `out[query, series]` the minimum sum of |difference|^`p` over warping paths.

    The band of half-width `window` is widened by the difference in length, so that it contains both
    corners of the cost matrix.
    """
    previous, current = np.empty(training.shape[1] + 1), np.empty(training.shape[1] + 1)
    for q in range(len(queries)):
        for t in range(len(training)):
            query, series = queries[q], training[t]
            n, m = int(query[0]), int(series[0])
            for j in range(m + 1):
                previous[j] = current[j] = np.inf
            previous[0] = 0.0
            for i in range(n):
                start = max(0, i - window - max(0, n - m))
                current[start] = left = np.inf
                for j in range(start, min(m, i + window + max(0, m - n) + 1)):
                    cost = 0.0
                    for c in range(channel_count):
                        difference = abs(
                            query[1 + i * channel_count + c] - series[1 + j * channel_count + c]
                        )
                        cost += (
                            difference * difference
                            if p == 2
                            else difference
                            if p == 1
                            else difference**p
                        )
                    current[j + 1] = left = cost + min(left, min(previous[j], previous[j + 1]))
                previous, current = current, previous
            out[q, t] = previous[m]
