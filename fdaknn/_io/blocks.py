"""Detection of several blocks of readings in one table, and of notes beside its readings."""

from itertools import pairwise

import numpy as np
import pandas as pd

from fdaknn._frames.labels import is_strictly_monotonic
from fdaknn._io.vectors import MIN_EVIDENCE_COUNT, is_regular_grid
from fdaknn._utils.arrays import BoolArray, FloatArray

# All thresholds below are heuristics.
# A sweep covers more than this fraction of the grid's range.
_MIN_SWEEP_COVERAGE = 0.75
# A stray point is further than this many median steps from its neighbour.
_MIN_STRAY_STEPS = 5
# Number of points at each end of a grid that may be stray.
_MAX_STRAY_COUNT = 3


def find_first_sweep(points: FloatArray) -> int | None:
    """Return the number of `points` before the grid restarts or reverses, or None if it does not.

    Sorting such a grid would interleave separate readings. The ranges of two detectors, which
    overlap a little, are one sweep.
    """
    if len(points) < 2 * MIN_EVIDENCE_COUNT or is_strictly_monotonic(points):
        return None
    turns = np.flatnonzero(np.diff(np.sign(np.diff(points)))) + 1
    sweep_ends = [
        end
        for start, end in pairwise([0, *turns.tolist(), len(points) - 1])
        if end - start + 1 >= MIN_EVIDENCE_COUNT
        and abs(points[end] - points[start]) > _MIN_SWEEP_COVERAGE * np.ptp(points)
    ]
    return sweep_ends[0] + 1 if len(sweep_ends) > 1 else None


def find_stray_points(points: FloatArray, is_empty: BoolArray) -> list[int]:
    """Return the indices of the points at the ends of a grid that break its order.

    They are few and far from the grid, like a count of the points in a preamble; or they are
    `is_empty` of values, like the cycles after an aborted run.
    """
    if len(filled := np.flatnonzero(~is_empty)) < 2:
        return []
    indices = range(len(points))
    filled_points = points[filled[0] : filled[-1] + 1]
    if is_strictly_monotonic(filled_points):
        max_step, max_filled_step = (np.abs(np.diff(p)).max() for p in (points, filled_points))
        is_grid = is_strictly_monotonic(points) and max_step <= _MIN_STRAY_STEPS * max_filled_step
        return [] if is_grid else [*indices[: filled[0]], *indices[filled[-1] + 1 :]]
    steps = np.diff(points)
    typical_step = np.median(steps)
    breaks = np.flatnonzero(steps * typical_step <= 0)
    if len(points) < 2 * MIN_EVIDENCE_COUNT or not len(breaks):
        return []
    is_far = np.abs(steps) > _MIN_STRAY_STEPS * abs(typical_step)
    start = max((i + 1 for i in breaks if i < _MAX_STRAY_COUNT and is_far[i]), default=0)
    stop = min(
        (i + 1 for i in breaks if i >= len(steps) - _MAX_STRAY_COUNT and is_far[i]),
        default=len(points),
    )
    is_ordered = is_strictly_monotonic(points[start:stop])
    return [*indices[:start], *indices[stop:]] if is_ordered else []


def find_preamble_points(points: FloatArray) -> list[int]:
    """Return the indices of the few `points` that precede a regular grid from far away."""
    for count in range(1, _MAX_STRAY_COUNT + 1):
        if len(grid := points[count:]) >= 2 * MIN_EVIDENCE_COUNT and is_regular_grid(grid):
            gap, step = np.abs(np.diff(points[count - 1 : count + 2]))
            return [*range(count)] if gap > _MIN_STRAY_STEPS * step else []
    return []


def find_second_block(keys: pd.Series, is_curve: BoolArray, follows_gap: BoolArray) -> int | None:
    """Return the index at which the first block of curves ends, if the next repeats its `keys`.

    `keys` identifies each row by its cells other than the curve's. A block ends at a row that is
    not `is_curve`, or before one that `follows_gap` of blank rows. Otherwise return None.
    """
    block_numbers = np.cumsum(follows_gap | ~is_curve)[is_curve]
    curve_keys = keys[is_curve].reset_index(drop=True)
    if not len(repeats := np.flatnonzero(curve_keys.duplicated())):
        return None
    first = repeats[0]
    is_repeat = curve_keys[first : 2 * first].isin(curve_keys[:first])
    if first < 2 or block_numbers[first] == block_numbers[first - 1] or is_repeat.sum() < 2:
        return None
    return int(np.flatnonzero(is_curve)[first - 1]) + 1


def detect_notes(values: FloatArray, follows_gap: BoolArray) -> BoolArray:
    """Return a mask of the rows of `values` that are titles or notes after blank rows.

    They have no values, or few if they end the table. Blank rows that are frequent show nothing.
    """
    is_note = np.zeros(len(values), bool)
    if 0 < len(gaps := np.flatnonzero(follows_gap)) <= len(values) / 3:
        filled_fractions = np.isfinite(values).mean(axis=1)
        is_note = follows_gap & (filled_fractions == 0)
        is_sparse = filled_fractions < np.median(filled_fractions[: gaps[0] + 1]) / 2
        for start in gaps:
            is_note[start:] |= is_sparse[start:].all()
    return is_note
