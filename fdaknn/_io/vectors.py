"""Tests of whether a vector, one row or column of numbers, is a grid or unlike the others.

A `bool | None` result is None where the evidence is ambiguous.
"""

import numpy as np

from fdaknn._frames.labels import is_strictly_monotonic
from fdaknn._utils.arrays import FloatArray

# The highest value of `score_regularity`.
EVENLY_SPACED = 2

# All thresholds below are heuristics.
# Fewer values than this may be ordered, or show another pattern, by chance.
MIN_EVIDENCE_COUNT = 6
# Largest range of the steps of an evenly spaced vector, relative to its largest step.
_SPACING_RTOL = 0.05
# A vector is mostly monotonic if the mean sign of its steps exceeds this in absolute value.
_MONOTONICITY_THRESHOLD = 0.8
# Largest ratio between two steps of a grid that is in other units, or has irregular timing.
_MAX_STEP_RATIO = 2


def score_regularity(vector: FloatArray) -> int:
    """Return 2 if `vector` is evenly spaced, 1 if it is only strictly monotonic, and else 0."""
    if len(vector) < 2 or not is_strictly_monotonic(vector):
        return 0
    steps = np.abs(np.diff(vector))
    return EVENLY_SPACED if np.ptp(steps) <= _SPACING_RTOL * steps.max() else 1


def is_mostly_monotonic(vector: FloatArray) -> bool:
    """Return True if nearly all steps of `vector` have the same sign.

    A spectrum's grid may step backwards at the boundary between two detectors.
    """
    return len(vector) > 1 and bool(abs(np.sign(np.diff(vector)).mean()) > _MONOTONICITY_THRESHOLD)


def has_regular_steps(vector: FloatArray) -> bool:
    """Return True if nearly all steps of `vector` are like the median one and the previous one.

    This holds for a grid with a few gaps, restarts or reversals, and for few measured curves.
    """
    if len(steps := np.diff(vector[np.isfinite(vector)])) + 1 < MIN_EVIDENCE_COUNT:
        return False
    sizes = np.abs(steps)
    median = np.median(sizes)
    is_typical = (sizes < _MAX_STEP_RATIO * median) & (_MAX_STEP_RATIO * sizes > median)
    is_regular = is_typical[1:] & (np.sign(steps[1:]) == np.sign(steps[:-1]))
    return bool(is_regular.mean() > _MONOTONICITY_THRESHOLD)


def is_regular_grid(vector: FloatArray) -> bool:
    """Return True if `vector` is strictly monotonic, with steps of similar size."""
    if len(vector) < MIN_EVIDENCE_COUNT or not is_strictly_monotonic(vector):
        return False
    steps = np.abs(np.diff(vector))
    return bool(steps.max() <= _MAX_STEP_RATIO * steps.min())


def precedes_grid(value: float, points: FloatArray) -> bool:
    """Return True if `value` is one step before the first two of `points`."""
    return len(points) > 1 and score_regularity(np.r_[value, points[:2]]) == EVENLY_SPACED


def is_sole_integer_vector(vector: FloatArray, others: FloatArray) -> bool:
    """Return True if `vector` is all integers and every row of `others` has a non-integer."""
    return not (vector % 1).any() and bool((others % 1 > 0).any(axis=1).all())


def is_outlying_vector(vector: FloatArray, others: FloatArray) -> bool:
    """Return True if `vector` is an outlier among `others`, which has one vector per row.

    It is if most of its values lie outside their range by more than that range's width, or if it
    is the only vector of integers and has more than two distinct values.
    """
    if not vector.size * others.size:
        return False
    axis = 0 if len(others) >= MIN_EVIDENCE_COUNT else None
    low, high = np.fmin.reduce(others, axis), np.fmax.reduce(others, axis)
    is_far = np.mean((vector < 2 * low - high) | (vector > 2 * high - low)) > 0.5
    return bool(is_far) or (len(set(vector)) > 2 and is_sole_integer_vector(vector, others))


def is_grid_vector(vector: FloatArray, others: FloatArray) -> bool | None:
    """Return whether `vector` is the grid of the rows of `others`, or None if ambiguous."""
    if not (regularity := score_regularity(vector)):
        may_be_grid = is_mostly_monotonic(vector) and is_outlying_vector(vector, others)
        return None if may_be_grid else False
    # Ignore copies of the vector, and the next vector, which may be the grid in other units.
    others = others[(others != vector).any(axis=1)][int(len(others) > 3) :]
    is_most_regular = all(score_regularity(other) < regularity for other in others)
    is_outlying = is_outlying_vector(vector, others)
    if is_most_regular and (
        is_outlying or (len(vector) >= MIN_EVIDENCE_COUNT and regularity == EVENLY_SPACED)
    ):
        return True
    may_be_grid = is_outlying or (is_most_regular and len(vector) > 2 and len(others) > 0)
    return None if may_be_grid else False


def has_unit_steps(vector: FloatArray) -> bool:
    """Return True if each element of `vector` exceeds the previous one by exactly 1."""
    return bool((np.diff(vector) == 1).all())
