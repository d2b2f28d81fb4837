"""Detection of the rows of a table that are not curves: grids, conditions and summaries.

`values` has shape (n_curves, n_points), and `names` has one label for each of its rows.
"""

from decimal import Decimal

import numpy as np

from fdaknn._frames.labels import extract_label_pattern, is_strictly_monotonic
from fdaknn._io.cells import LAYOUT_SAMPLE_SIZE
from fdaknn._io.label_kinds import (
    GRID_LABEL_RE,
    POSSIBLE_GRID_LABEL_RE,
    SUMMARY_LABEL_RE,
    TEMPERATURE_LABEL_RE,
    WELL_LABEL_RE,
)
from fdaknn._io.vectors import (
    MIN_EVIDENCE_COUNT,
    is_grid_vector,
    is_outlying_vector,
    is_regular_grid,
)
from fdaknn._utils.arrays import BoolArray, FloatArray

# All thresholds below are heuristics.
# Number of curves tested at each end of the table, and of points compared with a sum or mean.
_END_CURVE_COUNT = 5
_SUMMARY_POINT_COUNT = 16
# A summary may be this far from the exact value, relative to it, if it was computed as float32.
_SUMMARY_RTOL = 1e-6
# Values show a summary only if their rounding is below this multiple of the curves' spread.
_MAX_ROUNDING_RATIO = 0.25
# A condition such as a temperature is this many times its own range away from the curves.
_MIN_DISTANCE_RATIO = 10


def detect_repeated_header(grid: FloatArray, values: FloatArray) -> BoolArray:
    """Return a mask of the rows of `values` that repeat the numbers in the header, `grid`."""
    indices = np.flatnonzero(~np.isnan(grid))[-MIN_EVIDENCE_COUNT:]
    is_repeat: BoolArray = (values[:, indices] == grid[indices]).all(axis=1) & (len(indices) > 3)
    return is_repeat


def find_non_curves(names: list[str], values: FloatArray, in_columns: bool) -> list[int]:
    """Return the indices of the rows that are another grid, a temperature or a summary.

    `in_columns` is True if they were columns in the file, where instruments add such vectors at
    any position. Otherwise only the rows at both ends are tested.
    """
    if (count := len(values)) < 2:
        return []
    end_indices = sorted({*range(count)[:_END_CURVE_COUNT], *range(count)[-_END_CURVE_COUNT:]})
    indices = range(count) if in_columns and count <= 2 * LAYOUT_SAMPLE_SIZE else end_indices
    patterns = {index: extract_label_pattern(names[index]) for index in indices}
    # A name is serial if it is a well, or if it differs from another only in its numbers.
    serial_indices = {
        index
        for index, pattern in patterns.items()
        if WELL_LABEL_RE.match(names[index])
        or (pattern and [*patterns.values()].count(pattern) > 1)
    }
    has_serial_names = 2 * len(serial_indices) > len(indices)
    sample = values[:, :LAYOUT_SAMPLE_SIZE]
    vectors = {index: sample[index, np.isfinite(sample[index])] for index in indices}
    grids = {index for index in indices if is_regular_grid(vectors[index])}
    temperatures = {index for index in indices if TEMPERATURE_LABEL_RE.match(names[index])}

    def is_non_curve(index: int) -> bool:
        name, vector = names[index], vectors[index]
        if WELL_LABEL_RE.match(name):
            return False
        if index in temperatures and 2 * len(temperatures) <= len(indices):
            return True
        if index == 0 and _is_leading_non_curve(sample, in_columns):
            return True
        if index in grids and in_columns and 2 * len(grids) <= len(indices):
            return True
        if index in serial_indices or len(vector) < 2:
            return False
        has_grid_label = len(name) > 1 and (
            GRID_LABEL_RE.match(name) or POSSIBLE_GRID_LABEL_RE.match(name)
        )
        if has_grid_label and is_strictly_monotonic(vector):
            return True
        if index < _END_CURVE_COUNT and _is_remote_constant(vector, sample[index + 1 :]):
            return True
        return has_serial_names and index in grids and not grids & serial_indices

    non_curves = set(filter(is_non_curve, indices))
    non_curves |= {
        index
        for index in indices
        if SUMMARY_LABEL_RE.match(names[index]) and names.count(names[index]) == 1
    }
    # A sum or mean is detected by value, in any language. Other statistics may follow it.
    for index in range(max(_END_CURVE_COUNT, count - _END_CURVE_COUNT), count):
        if index not in serial_indices and _is_summary(values, index, non_curves):
            non_curves.update(range(index, count))
            break
    return sorted(non_curves)


def _is_leading_non_curve(sample: FloatArray, in_columns: bool) -> bool:
    """Return True if the first row of `sample` is a grid and, or for `in_columns` or, outlying."""
    is_finite = np.isfinite(sample[0])
    vector, others = sample[0, is_finite], sample[1:LAYOUT_SAMPLE_SIZE, is_finite]
    if len(vector) < MIN_EVIDENCE_COUNT or len(others) < 3:
        return False
    evidence = is_grid_vector(vector, others), is_outlying_vector(vector, others)
    return evidence != (False, False) if in_columns else all(evidence)


def _is_remote_constant(vector: FloatArray, others: FloatArray) -> bool:
    """Return True if `vector` is nearly constant, and above `others` by more than their range."""
    if len(vector) < MIN_EVIDENCE_COUNT or len(others) < 3:
        return False
    low, high = np.fmin.reduce(others, None), np.fmax.reduce(others, None)
    return bool(vector.min() - high > max(high - low, _MIN_DISTANCE_RATIO * np.ptp(vector)))


def _is_summary(values: FloatArray, index: int, excluded: set[int]) -> bool:
    """Return True if row `index` is the sum or mean of the preceding rows, up to rounding.

    The rows at the indices `excluded` do not count.
    """
    points = np.flatnonzero(np.isfinite(values[index]))
    points = points[:: len(points) // _SUMMARY_POINT_COUNT + 1]
    vector = values[index, points]
    curves = np.delete(values[:index, points], [i for i in excluded if i < index], axis=0)
    if len(points) < 4 or len(curves) < 2:
        return False
    counts, totals = np.isfinite(curves).sum(axis=0), np.nansum(curves, axis=0)
    spread = np.sqrt(np.nansum((curves - totals / counts) ** 2) / counts.sum())
    vector_unit, curve_unit = _estimate_rounding(vector), _estimate_rounding(curves[-1])
    for summary, unit_count in ((totals / counts, 1), (totals, np.sqrt(counts))):
        rounding = np.fmax(vector_unit, curve_unit * unit_count) + _SUMMARY_RTOL * np.abs(summary)
        if (np.abs(vector - summary) < np.minimum(rounding, _MAX_ROUNDING_RATIO * spread)).all():
            return True
    return False


def _estimate_rounding(vector: FloatArray) -> FloatArray:
    """Return the unit of the last digit of each value, written to fixed decimals or precision."""
    numbers = [Decimal(repr(value)).normalize() for value in np.nan_to_num(vector).tolist()]
    precision = max(len(number.as_tuple().digits) for number in numbers)
    exponent = min(int(number.as_tuple().exponent) for number in numbers)
    return 10.0 ** np.maximum(exponent, [number.adjusted() + 1 - precision for number in numbers])
