"""Monotone cubic interpolation of irregular curves, used when `Curves.interpolates_new` is set."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from fdaknn._curves.observations import IrregularObservations
from fdaknn._utils.arrays import FloatArray

# Largest fraction of the grid's range over which an end value is held constant. A heuristic, on
# which the predictions of fits with `interpolates_new` depend.
_MAX_EXTRAPOLATED_FRACTION = 0.3


def interpolate_monotone(
    observations: IrregularObservations, grid: FloatArray
) -> IrregularObservations:
    """Return `observations` interpolated on `grid` by monotone cubics (PCHIP), with constant ends.

    A curve is left unchanged if it has fewer than two observations or a value that is not finite,
    or if it stops too far from an end of `grid`.
    """

    def interpolate_curve(curve: IrregularObservations) -> IrregularObservations:
        times, values = curve.times, curve.values
        if len(times) < 2 or not np.isfinite(values).all():
            return curve
        extrapolated_length = max(times[0] - grid[0], grid[-1] - times[-1])
        if extrapolated_length > _MAX_EXTRAPOLATED_FRACTION * np.ptp(grid):
            return curve
        interpolated = PchipInterpolator(times, values)(grid.clip(times[0], times[-1]))
        return IrregularObservations.from_grid(interpolated[None], grid)

    parts = [
        interpolate_curve(observations.take(slice(row, row + 1)))
        for row in range(len(observations))
    ]
    return IrregularObservations.concatenate(parts) if parts else observations
