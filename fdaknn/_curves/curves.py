"""The `Curves` container: a sample of curves on a common grid, as NumPy arrays."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.interpolate import CubicSpline

from fdaknn._curves.monotone_interpolation import interpolate_monotone
from fdaknn._curves.observations import IrregularObservations
from fdaknn._curves.sampling_density import is_dense
from fdaknn._utils.arrays import EPS, BoolArray, FloatArray, IntArray
from fdaknn._utils.formatting import format_count, format_items
from fdaknn.exceptions import InputError

# Grids that differ by at most this fraction of a step are equal, as when one was written to a file
# with fewer digits. A heuristic.
GRID_TOLERANCE = 1e-4
# Multiple of that tolerance by which a spline may extrapolate beyond a grid. A heuristic.
_EXTRAPOLATION_FACTOR = 100


@dataclass(frozen=True)
class Curves:
    """A sample of curves on a common grid.

    Attributes
    ----------
    values : ndarray of shape (curve, point, channel)
        For irregular curves that are not yet completed, the linear interpolation of `observations`.
    grid : ndarray of shape (point,)
        Strictly increasing.
    grid_label, channel_labels
        The names of the argument and of each channel.
    ids : ndarray of shape (curve,), or None
        The index of each row in the training data. None for new rows.
    reordered : bool
        Whether the input had its grid points in another order.
    interpolates_new : bool
        If True, `align_to` interpolates new curves that are off this grid. Otherwise sparse or
        partial ones are left for completion.
    observations : IrregularObservations or None
        The original measurements of irregular or completed curves.
    unexplained_fraction : ndarray of shape (curve,), or None
        For completed curves, the fraction of each that its measurements leave undetermined.
    was_gridded : bool
        For completed curves, whether the input was on a grid, with NaN for gaps.
    """

    values: FloatArray
    grid: FloatArray
    grid_label: str | None = None
    channel_labels: tuple[str | None, ...] = (None,)
    ids: IntArray | None = None
    reordered: bool = False
    interpolates_new: bool = False
    observations: IrregularObservations | None = None
    unexplained_fraction: FloatArray | None = None
    was_gridded: bool = False

    def __post_init__(self) -> None:
        fractions = self.unexplained_fraction
        if fractions is not None and len(fractions) != len(self.values):
            # `values` was replaced by other curves, so the completion's metadata is stale.
            vars(self).update(vars(replace(self, observations=None, unexplained_fraction=None)))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def flat(self) -> FloatArray:
        """The values as a matrix `[curve, point * channel]`, with the channel varying fastest."""
        return self.values.reshape(len(self), self.values.shape[1] * self.values.shape[2])

    @property
    def has_gaps(self) -> BoolArray:
        """Mask of the curves that contain a NaN."""
        return np.asarray(np.isnan(self.flat.max(axis=1, initial=0.0)))

    @property
    def is_irregular(self) -> bool:
        """Whether the curves have individual observation times and are not yet completed."""
        return self.observations is not None and self.unexplained_fraction is None

    @property
    def measurements(self) -> IrregularObservations:
        """The original observations, or else the values on the grid that are not NaN."""
        if self.observations is None:
            return IrregularObservations.from_grid(self.values, self.grid)
        return self.observations

    def replace_observations(
        self, observations: IrregularObservations, grid: FloatArray | None = None
    ) -> Curves:
        """Return irregular curves with these labels, holding `observations`.

        `grid` defaults to the common grid of `observations`.
        """
        grid = observations.build_common_grid() if grid is None else grid
        values = observations.interpolate_linearly(grid, hold_ends=True)
        return replace(
            self, values=values, grid=grid, observations=observations, unexplained_fraction=None
        )

    def take(self, rows: IntArray | slice) -> Curves:
        """Return the curves at `rows`."""
        ids = None if self.ids is None else self.ids[rows]
        observations = None if self.observations is None else self.observations.take(rows)
        unexplained_fraction = (
            None if self.unexplained_fraction is None else self.unexplained_fraction[rows]
        )
        return replace(
            self,
            values=self.values[rows],
            ids=ids,
            observations=observations,
            unexplained_fraction=unexplained_fraction,
        )

    def restrict_range(self, low: float, high: float) -> Curves:
        """Return the curves with only the observations or grid points in [`low`, `high`]."""
        if (observations := self.observations) is not None:
            times = observations.times
            rounding_tolerance = 4 * EPS * np.abs(times)
            is_inside = (times >= low - rounding_tolerance) & (times <= high + rounding_tolerance)
            return self.replace_observations(observations.filter_by_mask(is_inside))
        tolerance = _compute_grid_tolerance(self.grid)
        is_inside = (self.grid >= low - tolerance) & (self.grid <= high + tolerance)
        if is_inside.sum() < 2:
            raise InputError(
                f"the range from {low} to {high} holds fewer than two points of the grid, "
                f"which runs from {self.grid[0]:g} to {self.grid[-1]:g}."
            )
        values = np.ascontiguousarray(self.values[:, is_inside])
        return replace(self, values=values, grid=self.grid[is_inside])

    def interpolate_linearly(self, grid: FloatArray | None = None) -> Curves:
        """Return the measurements linearly interpolated on `grid`, by default `self.grid`.

        Points before a curve's first measurement or after its last are NaN.
        """
        grid = self.grid if grid is None else grid
        return replace(
            self,
            values=self.measurements.interpolate_linearly(grid),
            grid=grid,
            observations=None,
            unexplained_fraction=None,
        )

    def resample_to_grid(self, grid: FloatArray, name: str) -> Curves:
        """Return the curves interpolated on `grid` by cubic splines.

        Unless the grids are equal, a curve with a NaN becomes all NaN, and one with an infinity all
        infinite. Raise InputError, naming the variable `name`, if the curves do not span `grid` or
        have too few points within it.
        """
        tolerance = _compute_grid_tolerance(grid)
        if _is_same_grid(self.grid, grid):
            return replace(self, grid=grid)
        max_extrapolation = _EXTRAPOLATION_FACTOR * tolerance
        if (
            self.grid[0] > grid[0] + max_extrapolation
            or self.grid[-1] < grid[-1] - max_extrapolation
        ):
            raise InputError(
                f"The new curves in {name!r} run from {self.grid[0]:g} to {self.grid[-1]:g}, and "
                f"do not span the training grid, {grid[0]:g} to {grid[-1]:g}. Give them their "
                "grid with fdata(values, argvals), or fit on the range that both cover."
            )
        overlap_count = int(np.sum((self.grid >= grid[0]) & (self.grid <= grid[-1])))
        if np.ptp(self.grid) > 2 * np.ptp(grid) > 0 and overlap_count < min(len(grid) / 4, 10):
            raise InputError(
                f"The new curves in {name!r} run from {self.grid[0]:g} to {self.grid[-1]:g}, with "
                f"only {format_count(overlap_count, 'point')} on the training grid's range, "
                f"{grid[0]:g} to {grid[-1]:g}. Give them a grid in the same units with "
                "fdata(values, argvals)."
            )
        is_complete = np.isfinite(self.flat).all(axis=1)
        values = np.full((len(self), len(grid), self.values.shape[2]), np.nan)
        values[np.isinf(self.flat).any(axis=1)] = np.inf
        if is_complete.any():
            values[is_complete] = CubicSpline(self.grid, self.values[is_complete], axis=1)(grid)
        return replace(self, values=values, grid=grid)

    def align_to(self, reference: Curves, name: str) -> Curves:
        """Return the curves with the channels and grid of `reference`; `name` is for errors.

        Sparse or partial curves become irregular, to be completed later, unless
        `reference.interpolates_new` has them interpolated.
        """
        curves, grid = self.select_channels(reference.channel_labels, name), reference.grid
        if self.observations is None and reference.observations is None:
            if _is_same_grid(self.grid, grid):
                return replace(curves, grid=grid)
            if reference.interpolates_new or not self._is_partial_sample_of(reference):
                if reference.interpolates_new:
                    return curves.resample_to_grid(grid, name)
                resampled = curves.resample_keeping_gaps(grid, name)
                if is_dense(self.grid, grid):
                    return resampled
        observations = (
            interpolate_monotone(curves.measurements, grid)
            if reference.interpolates_new
            else curves.measurements
        )
        return curves.replace_observations(observations, grid)

    def resample_keeping_gaps(self, grid: FloatArray, name: str) -> Curves:
        """Return `resample_to_grid`, but with linear interpolation of the curves that have gaps.

        A spline makes the whole of such a curve NaN; linear interpolation loses only the gap.
        """
        resampled = self.resample_to_grid(grid, name)
        if _is_same_grid(self.grid, grid):
            return resampled
        rows = np.flatnonzero(self.has_gaps & ~np.isinf(resampled.flat[:, 0]))
        for row, channel in product(rows, range(self.values.shape[2])):
            resampled.values[row, :, channel] = np.interp(
                resampled.grid, self.grid, self.values[row, :, channel]
            )
        return resampled

    def _is_partial_sample_of(self, reference: Curves) -> bool:
        """Return True if the curves appear to be partial observations on the range of `reference`.

        Return False if the ranges are equal, or if their difference is more likely an input error.
        """
        grid, tolerance = reference.grid, _compute_grid_tolerance(reference.grid)
        if np.abs(self.grid[[0, -1]] - grid[[0, -1]]).max() <= tolerance:
            return False
        is_subset = (find_point_indices(grid, self.grid) >= 0).all() and not is_default_grid(grid)
        # A single subject's few times form a grid. Complete curves in other units have more points.
        is_inside = grid[0] <= self.grid[0] and self.grid[-1] <= grid[-1]
        is_sparse = is_inside and 4 * len(self.grid) <= len(grid)
        return bool(is_subset or is_sparse or reference.has_gaps.any())

    def select_channels(self, channel_names: tuple[str | None, ...], name: str) -> Curves:
        """Return the curves with the channels `channel_names`, in that order.

        They are unchanged if they have one channel, or if either side lacks unique names. Raise
        InputError, naming the variable `name`, if a channel is absent.
        """
        available = self.channel_labels
        # The label of a single channel is only a title for plots.
        if (
            available == channel_names
            or len(available) == 1
            or not (_are_unique_names(available) and _are_unique_names(channel_names))
        ):
            return self
        if not set(channel_names) <= set(available):
            raise InputError(
                f"{name!r} has the channels {format_items(available)}, where "
                f"{format_items(channel_names)} are needed. "
                f"Name them alike, as with fdata({{{channel_names[0]!r}: values, ...}}, argvals)."
            )
        indices = [available.index(channel_name) for channel_name in channel_names]
        observations = (
            None if self.observations is None else self.observations.take_channels(indices)
        )
        return replace(
            self,
            values=self.values[:, :, indices],
            channel_labels=channel_names,
            observations=observations,
        )


def _are_unique_names(labels: tuple[str | None, ...]) -> bool:
    """Return True if `labels` are distinct and none is None."""
    return None not in labels and len(set(labels)) == len(labels)


def find_channel_indices(names: Iterable[str], channel_labels: tuple[str | None, ...]) -> list[int]:
    """Return the index in `channel_labels` of each of `names`, which must occur exactly once."""
    for name in names:
        if channel_labels.count(name) != 1:
            raise InputError(
                f"There is no unique channel named {str(name)!r}; the curves have "
                f"{format_items(channel_labels)}. Name channels with fdata({{name: values}})."
            )
    return [channel_labels.index(name) for name in names]


def find_point_indices(grid: FloatArray, points: FloatArray) -> IntArray:
    """Return the index in `grid` of each of `points`, within the grid tolerance, or else -1."""
    tolerance = _compute_grid_tolerance(grid)
    indices = np.searchsorted(grid, points - tolerance).clip(max=len(grid) - 1)
    return np.where(np.abs(grid[indices] - points) <= tolerance, indices, -1)


def is_default_grid(grid: FloatArray) -> bool:
    """Return True if `grid` is 1, 2, ..., P, as for curves that were given no grid."""
    return np.array_equal(grid, np.arange(1, len(grid) + 1))


def _is_same_grid(grid: FloatArray, other: FloatArray) -> bool:
    """Return True if `grid` equals `other` within the grid tolerance."""
    return len(grid) == len(other) and bool(
        np.abs(grid - other).max() <= _compute_grid_tolerance(other)
    )


def _compute_grid_tolerance(grid: FloatArray) -> float:
    """Return the distance within which a point counts as equal to a point of `grid`."""
    return GRID_TOLERANCE * float(np.diff(grid).min()) if len(grid) > 1 else 0.0


def build_curves(
    values: FloatArray,
    grid: FloatArray | None,
    name: str,
    *,
    grid_label: str | None = None,
    channel_labels: tuple[str | None, ...] | None = None,
    reordered: bool = False,
) -> Curves:
    """Return `Curves` from `values[curve, point]` or `values[curve, point, channel]`.

    The points are sorted by `grid`, which defaults to 1, 2, ..., P. Raise InputError, naming the
    variable `name`, if the shapes disagree or a grid point is repeated or not finite. The keyword
    arguments set the fields of the same names; `reordered` becomes True if sorting was needed.
    """
    if values.ndim == 2:
        values = values[:, :, None]
    if values.ndim != 3 or 0 in values.shape[1:]:
        raise InputError(f"{name!r} must have a curve in each row; its shape is {values.shape}.")
    grid = np.arange(1.0, values.shape[1] + 1) if grid is None else grid
    if grid.shape != (values.shape[1],):
        raise InputError(
            f"{name!r} has {values.shape[1]} values in each row, but its grid has {grid.size} "
            "points. Put a curve in each row (transpose it if need be)."
        )
    if not np.isfinite(grid).all():
        raise InputError(f"The grid of {name!r} has missing or infinite points; remove them.")
    if (np.diff(grid) <= 0).any():
        order = np.argsort(grid)
        grid, values = grid[order], values[:, order]
        reordered = True
        if (repeated := grid[1:][np.diff(grid) == 0]).size:
            raise InputError(
                f"The grid of {name!r} repeats the point {repeated[0]:g}; average or drop "
                "the repeated columns."
            )
    if channel_labels is None:
        channel_labels = (None,) * values.shape[2]
    return Curves(
        np.ascontiguousarray(values), grid, grid_label, channel_labels, reordered=reordered
    )


def compute_trapezoid_weights(grid: FloatArray) -> FloatArray:
    """Return the trapezoidal weights, which unlike Simpson's are positive on any `grid`."""
    if len(grid) == 1:
        return np.ones(1)
    half_steps = np.diff(grid) / 2
    if np.ptp(half_steps) <= 4 * EPS * np.abs(grid).max():
        half_steps[:] = half_steps.mean()  # Rounding in the steps would break exact ties.
    return np.asarray(np.append(half_steps, 0.0) + np.append(0.0, half_steps))
