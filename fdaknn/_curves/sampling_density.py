"""The test of whether a curve is sampled densely enough for spline interpolation to another grid.

Curves that fail it are completed instead.
"""

import numpy as np

from fdaknn._utils.arrays import FloatArray

# Limits on any one gap and on the mean gap, as (grid steps, fraction of the grid's range). A gap
# is too wide if it exceeds both elements of a pair. The values are where interpolation errors on
# the Tecator spectra began to rise steeply.
_GAP_LIMITS = ((5, 0.09), (1.5, 0.2))
_MEAN_GAP_LIMIT = (5, 0.055)


def is_dense(points: FloatArray, grid: FloatArray) -> bool:
    """Return True if the gaps that `points` leave in the range of `grid` are within the limits."""
    edges = np.union1d(np.clip(points, grid[0], grid[-1]), grid[[0, -1]])
    widths, steps = np.diff(edges), np.diff(np.interp(edges, grid, np.arange(len(grid))))

    def exceeds_limit(
        steps: FloatArray | float, widths: FloatArray | float, limit: tuple[float, float]
    ) -> bool:
        # The tolerance keeps rounding from deciding a gap that is exactly at a limit.
        max_steps, max_fraction = np.multiply(limit, 1 + 1e-6)
        return bool(np.any((steps > max_steps) & (widths > max_fraction * np.ptp(grid))))

    if any(exceeds_limit(steps, widths, limit) for limit in _GAP_LIMITS):
        return False
    return not (widths.size and exceeds_limit(steps.mean(), widths.mean(), _MEAN_GAP_LIMIT))
