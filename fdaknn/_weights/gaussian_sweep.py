"""Estimates under the untruncated Gaussian kernel, which weights all curves at any bandwidth."""

import math
from typing import Any

import numpy as np

from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.compilation import compile_cached, compile_inline

# Weights below exp(-60) ≈ 1e-26 times the nearest curve's are skipped: they are far below the
# rounding error of the sums.
_MAX_EXPONENT = 60.0
# exp(-x) is computed as exp(-x / 2**7) squared 7 times, which keeps the series' argument below 0.5.
_SQUARING_COUNT = 7
# Taylor coefficients in x of exp(-x / 2**7), from degree 13 down to 0, for Horner's method.
_TAYLOR_COEFFICIENTS = tuple(
    (-(0.5**_SQUARING_COUNT)) ** j / math.factorial(j) for j in range(13, -1, -1)
)


@compile_inline
def _compute_negative_exp(x: float) -> float:
    """Return exp(-`x`) to 13 digits, for `x` up to `_MAX_EXPONENT`. Unlike `exp`, it vectorises."""
    value = 0.0
    for j in range(len(_TAYLOR_COEFFICIENTS)):
        value = value * x + _TAYLOR_COEFFICIENTS[j]
    for _ in range(_SQUARING_COUNT):
        value *= value
    return value


@compile_cached
def sweep_gaussian_kernel(
    lists: Any,
    counts: FloatArray,
    slot_values: FloatArray,
    bandwidths: FloatArray,
    out: FloatArray,
    self_weights: FloatArray,
) -> None:
    """Write to `out[query, size, column]` the estimates at `bandwidths[query, size]`.

    The other parameters are those of `sweep_series_kernel`. At a bandwidth of zero, the nearest
    tied curves have equal weights.
    """
    indptr, all_slots, all_distances, _ = lists
    capacity = len(counts)
    exponents, kernel_values, columns = (
        np.empty(capacity),
        np.empty(capacity),
        np.empty((slot_values.shape[1] + 1, capacity)),
    )
    for q in range(len(out)):
        slots, distances = (
            all_slots[indptr[q] : indptr[q + 1]],
            all_distances[indptr[q] : indptr[q + 1]],
        )
        for entry in range(len(slots)):
            # Weights are relative to the nearest curve's, so that they cannot all underflow.
            exponents[entry] = (
                (distances[entry] - distances[0]) * (distances[entry] + distances[0]) / 2
            )
            columns[0, entry] = counts[slots[entry]]
            for column in range(slot_values.shape[1]):
                columns[column + 1, entry] = (
                    counts[slots[entry]] * slot_values[slots[entry], column]
                )
        for size_index in range(bandwidths.shape[1]):
            squared_bandwidth = bandwidths[q, size_index] ** 2
            precision = 1 / squared_bandwidth if squared_bandwidth > 1e-300 else 0.0
            stop, total = len(slots), 0.0
            while exponents[stop - 1] > _MAX_EXPONENT * squared_bandwidth:
                stop -= 1
            for entry in range(stop):
                kernel_values[entry] = _compute_negative_exp(exponents[entry] * precision)
                total += kernel_values[entry] * columns[0, entry]
            self_weights[q, size_index] = 1 / total
            for column in range(slot_values.shape[1]):
                weighted_sum, values = 0.0, columns[column + 1]
                for entry in range(stop):
                    weighted_sum += kernel_values[entry] * values[entry]
                out[q, size_index, column] = weighted_sum / total
