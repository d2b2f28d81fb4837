"""The convolution filters of the `patterns` term, their thresholds and compiled loops.

The filters are those of MiniRocket (Dempster, Schmidt and Webb, 2021): nine taps, three of weight
2 and six of weight -1. Each output is therefore three times a sum of three taps, minus the sum of
all nine. Padding is circular, so that, unlike with zero padding, the outputs do not depend on a
curve's level.
"""

from itertools import combinations

import numpy as np

from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.compilation import compile_cached, compile_helper

# Length of a filter, as in MiniRocket.
TAP_COUNT = 9
# For each of MiniRocket's 84 filters, the indices of its three taps of weight 2.
FILTERS = np.array(list(combinations(range(TAP_COUNT), 3)))
# Maximum number of distinct dilations (heuristic).
MAX_DILATIONS = 32
# Number of outputs per filter and dilation whose quantiles are the thresholds (heuristic).
_SAMPLED_OUTPUT_COUNT = 1024
# Width of the linear ramp that replaces the step at a threshold, in standard deviations of the
# outputs (heuristic). It keeps proportions continuous under rounding, even with many tied outputs.
_RAMP_WIDTH = 0.05
# The fractional part of the golden ratio. Its multiples modulo 1 are a low-discrepancy sequence.
_GOLDEN_FRACTION = (np.sqrt(5) - 1) / 2


def choose_dilations(n_points: int, feature_count: int) -> IntArray:
    """Return the dilation of each threshold of a filter, in ascending order.

    They grow geometrically from 1 to the dilation that spans `n_points`. There are enough for
    about `feature_count` features over all filters, and at least 4.
    """
    threshold_count = max(feature_count // len(FILTERS), 4)
    max_dilation = (n_points - 1) / (TAP_COUNT - 1)
    geometric_grid = np.geomspace(1, max_dilation, min(threshold_count, MAX_DILATIONS)) + 1e-9
    indices = np.arange(threshold_count) * len(geometric_grid) // threshold_count
    return geometric_grid.astype(int)[indices]


def fit_thresholds(values: FloatArray, dilations: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the thresholds and their ramp widths, both `[filter, len(dilations)]`.

    `values` `[curve, point]` must be scaled to about unit size.
    """
    weights = np.full((len(FILTERS), TAP_COUNT), -1.0)
    np.put_along_axis(weights, FILTERS, 2.0, axis=1)

    output_indices = np.arange(_SAMPLED_OUTPUT_COUNT)[:, None]
    rows = output_indices * len(values) // _SAMPLED_OUTPUT_COUNT
    positions = (output_indices * _GOLDEN_FRACTION % 1 * values.shape[1]).astype(int)
    quantile_levels = np.arange(1, len(FILTERS) * len(dilations) + 1) * _GOLDEN_FRACTION % 1
    ranks = (quantile_levels * _SAMPLED_OUTPUT_COUNT).astype(int).reshape(len(FILTERS), -1)
    thresholds, widths = np.empty((2, *ranks.shape))
    for dilation in np.unique(dilations):
        tap_offsets = (np.arange(TAP_COUNT) - TAP_COUNT // 2) * dilation
        tap_values = values[rows, (positions + tap_offsets) % values.shape[1]]
        outputs = np.sort(weights @ tap_values.T)
        has_dilation = dilations == dilation
        thresholds[:, has_dilation] = np.take_along_axis(outputs, ranks[:, has_dilation], axis=1)
        widths[:, has_dilation] = _RAMP_WIDTH * outputs.std(axis=1, keepdims=True) + 1e-6
    return thresholds, widths


def compute_proportions(
    values: FloatArray, dilations: IntArray, thresholds: FloatArray, widths: FloatArray
) -> FloatArray:
    """Return the proportion of each filter's outputs above each of its `thresholds`.

    `values` is `[curve, point]`. The result is `[curve, feature]`, ordered by dilation, then
    filter, then threshold.
    """
    blocks = []
    for dilation_index, dilation in enumerate(np.unique(dilations).tolist()):
        has_dilation = dilations == dilation
        padding = TAP_COUNT // 2 * dilation
        padded = np.hstack([values[:, -padding:], values, values[:, :padding]])
        ramp_widths = widths[:, has_dilation.argmax()].copy()
        ramp_starts = np.ascontiguousarray(thresholds[:, has_dilation] - ramp_widths[:, None] / 2)
        proportions = np.empty((len(values), *ramp_starts.shape))
        _fill_proportions(
            padded, dilation, dilation_index % 2, ramp_starts, ramp_widths, proportions
        )
        blocks.append(proportions.reshape(len(values), -1))
    return np.hstack(blocks)


@compile_helper
def _sum_taps(padded: FloatArray, dilation: int, out: FloatArray) -> None:
    """Write to `out` the sum of all taps at each position of the `padded` curve."""
    for i in range(len(out)):
        out[i] = 0.0
    for tap in range(TAP_COUNT):
        shifted = padded[tap * dilation :]
        for i in range(len(out)):
            out[i] += shifted[i]


@compile_helper
def _apply_filter(
    padded: FloatArray,
    dilation: int,
    positive_taps: IntArray,
    tap_sums: FloatArray,
    out: FloatArray,
) -> None:
    """Write to `out` the outputs of the filter with weight 2 at `positive_taps`.

    `tap_sums` is the output of `_sum_taps`.
    """
    a, b, c = (
        padded[positive_taps[0] * dilation :],
        padded[positive_taps[1] * dilation :],
        padded[positive_taps[2] * dilation :],
    )
    for i in range(len(out)):
        out[i] = 3 * (a[i] + b[i] + c[i]) - tap_sums[i]


@compile_cached
def _fill_proportions(
    padded: FloatArray,
    dilation: int,
    trimmed_parity: int,
    ramp_starts: FloatArray,
    widths: FloatArray,
    out: FloatArray,
) -> None:
    """Write to `out[curve, filter, threshold]` the proportion of outputs above a threshold.

    The curves have `4 * dilation` points of padding at each end. Filters whose index has the
    parity `trimmed_parity` omit the outputs that use the padding. An output's contribution rises
    linearly from 0 at `ramp_starts[filter, threshold]` to 1 at `widths[filter]` above that.
    """
    length = padded.shape[1] - (TAP_COUNT - 1) * dilation
    tap_sums, outputs = np.empty(length), np.empty(length)
    for row in range(len(padded)):
        _sum_taps(padded[row], dilation, tap_sums)
        for filter_index in range(len(FILTERS)):
            trim = TAP_COUNT // 2 * dilation if filter_index % 2 == trimmed_parity else 0
            used_outputs, width = outputs[: length - 2 * trim], widths[filter_index]
            _apply_filter(
                padded[row, trim:], dilation, FILTERS[filter_index], tap_sums[trim:], used_outputs
            )
            for t in range(ramp_starts.shape[1]):
                ramp_start, excess = ramp_starts[filter_index, t], 0.0
                for i in range(len(used_outputs)):
                    excess += min(max(used_outputs[i] - ramp_start, 0.0), width)
                out[row, filter_index, t] = excess / width / len(used_outputs)
