"""Irregularly observed curves, each with its own observation times, as NumPy arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fdaknn._utils.arrays import EPS, BoolArray, FloatArray, IntArray
from fdaknn._utils.memory import check_memory

# Smallest size of the equally spaced grid for curves that share few times. A heuristic.
_MIN_GRID_SIZE = 51
# In sizing that grid, a curve counts as at most this multiple of the mean length, so that one very
# long curve does not set the size of all the others. A heuristic.
_MAX_LENGTH_RATIO = 10


@dataclass(frozen=True, eq=False)
class IrregularObservations:
    """The `times[observation]` and `values[observation, channel]` of several curves, concatenated.

    Curve i has the observations `bounds[i] : bounds[i + 1]`, in increasing order of time. NaN
    marks a channel that was not measured at that time. A curve with no observation is missing.
    """

    bounds: IntArray
    times: FloatArray
    values: FloatArray

    @classmethod
    def from_unsorted(
        cls, curve_count: int, curve_indices: IntArray, times: FloatArray, values: FloatArray
    ) -> IrregularObservations:
        """Build `curve_count` curves from observations in any order, dropping the all-NaN ones.

        Observation i belongs to curve `curve_indices[i]`.
        """
        order = np.lexsort([times, curve_indices])
        order = order[~np.isnan(values[order]).all(axis=1)]
        return cls(
            np.searchsorted(curve_indices[order], np.arange(curve_count + 1)),
            times[order],
            values[order],
        )

    @classmethod
    def from_grid(cls, values: FloatArray, grid: FloatArray) -> IrregularObservations:
        """Build from `values[curve, point, channel]`, dropping points that are entirely NaN."""
        curve_indices, point_indices = np.nonzero(~np.isnan(values).all(axis=2))
        bounds = np.searchsorted(curve_indices, np.arange(len(values) + 1))
        return cls(bounds, grid[point_indices], values[curve_indices, point_indices])

    @classmethod
    def concatenate(cls, parts: Sequence[IrregularObservations]) -> IrregularObservations:
        """Return the curves of all `parts`, in order."""
        bounds = np.cumsum(np.concatenate([[0], *(part.counts for part in parts)]))
        times = np.concatenate([part.times for part in parts])
        return cls(bounds, times, np.concatenate([part.values for part in parts]))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def counts(self) -> IntArray:
        """The number of observations of each curve."""
        return np.diff(self.bounds)

    @property
    def curve_indices(self) -> IntArray:
        """The index of the curve that each observation belongs to."""
        return np.repeat(np.arange(len(self)), self.counts)

    def take(self, rows: IntArray | slice) -> IrregularObservations:
        """Return a copy of the curves at `rows`."""
        starts = self.bounds[:-1][rows]
        counts = self.bounds[1:][rows] - starts
        bounds = np.append(0, np.cumsum(counts))
        indices = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], counts)
        return IrregularObservations(bounds, self.times[indices], self.values[indices])

    def filter_by_mask(self, mask: BoolArray) -> IrregularObservations:
        """Return every curve, with only the observations for which `mask` is true."""
        bounds = np.append(0, np.cumsum(mask))[self.bounds]
        return IrregularObservations(bounds, self.times[mask], self.values[mask])

    def take_channels(self, indices: Sequence[int]) -> IrregularObservations:
        """Return the channels at `indices`.

        All observation times remain, so a curve that lacks these channels does not become missing.
        """
        return replace(self, values=self.values[:, indices])

    def iterate_channel(self, channel: int) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield `(times, values)` for each curve in `channel`, omitting NaN values."""
        measured = self.filter_by_mask(~np.isnan(self.values[:, channel]))
        for start, stop in zip(measured.bounds, measured.bounds[1:], strict=False):
            yield measured.times[start:stop], measured.values[start:stop, channel]

    def build_common_grid(self) -> FloatArray:
        """Return the distinct times if they are few, else an even grid over their range."""
        distinct_times: FloatArray = np.unique(self.times)
        if not distinct_times.size:
            return np.zeros(1)
        length_limit = _MAX_LENGTH_RATIO * len(self.times) // np.count_nonzero(self.counts)
        max_length = min(self.counts.max(), length_limit)
        size = max(2 * int(max_length), _MIN_GRID_SIZE)
        if len(distinct_times) <= size:
            return distinct_times
        return np.linspace(distinct_times[0], distinct_times[-1], size)

    def _allocate_values(self, grid: FloatArray) -> FloatArray:
        """Return a NaN array `[curve, point, channel]` for `grid`, if it fits in memory."""
        shape = (len(self), len(grid), self.values.shape[1])
        remedy = "Put them on a coarser grid, with fdata(curves, argvals)."
        check_memory(16.0 * np.prod(shape), f"Curves on {len(grid):,} points", remedy)
        return np.full(shape, np.nan)

    def to_grid_values(self, grid: FloatArray) -> FloatArray:
        """Return the measurements as `[curve, point, channel]`, with NaN where there is none.

        `grid` must contain every observation time.
        """
        values = self._allocate_values(grid)
        values[self.curve_indices, np.searchsorted(grid, self.times)] = self.values
        return values

    def interpolate_linearly(self, grid: FloatArray, hold_ends: bool = False) -> FloatArray:
        """Return the linear interpolation on `grid`, as `[curve, point, channel]`.

        Beyond a curve's first and last observation it is NaN, or constant if `hold_ends`.
        """
        values = self._allocate_values(grid)
        rounding_tolerance = 4 * EPS * np.abs(grid).max()
        for channel in range(values.shape[2]):
            for curve, (times, measurements) in zip(
                values[:, :, channel], self.iterate_channel(channel), strict=True
            ):
                if len(times):
                    curve[:] = np.interp(grid, times, measurements)
                    if not hold_ends:
                        low, high = times[0] - rounding_tolerance, times[-1] + rounding_tolerance
                        curve[(grid < low) | (grid > high)] = np.nan
        # Spread an infinity over its channel, so that validation finds it on any grid.
        observation_indices, channels = np.nonzero(np.isinf(self.values))
        infinities = self.values[observation_indices, channels]
        values[self.curve_indices[observation_indices], :, channels] = infinities[:, None]
        return values
