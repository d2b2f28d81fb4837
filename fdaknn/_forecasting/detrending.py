"""Removal of the level, trend and scale of each curve, and the choice of what to remove.

An average of past values cannot leave their range. The regression is therefore fitted to
`(value - baseline) / scale`, where a row's baseline and scale depend only on its past values.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray

type ScaleSource = Literal["constant", "level", "spread"]

# Penalties on the deviance, like AIC's, for removing the level, and for a varying slope or scale.
# They are heuristics, checked on simulated series of 6 to 50 periods.
_LEVEL_PENALTY = 2.0
_GROWTH_PENALTY = 10.0
_SCALE_PENALTY = 4.0
# With exogenous variables, detrending must reduce the validation error to this fraction. On
# Victoria's demand, fractions of 0.89 and above made the model with temperatures 5% worse.
_MAX_EXOG_ERROR_RATIO = 0.85
# The minimum number of values in a weighted level. Their mean adds 4% to the error of white noise.
MIN_HISTORY_LENGTH = 12
# Candidate half-lives of the weights, as fractions of the history's length. The first gives nearly
# the last value, which suits a random walk.
_HALF_LIFE_FRACTIONS = (1e-3, 1 / 12, 1 / 4)
# Limits on the validation rows, their candidate neighbours and k, which bound the run time.
_MAX_VALIDATION_ROWS = 100
_MAX_TRAINING_ROWS = 1000
_MAX_NEIGHBORS = 48
# A slope or scale that varies is fitted only to at least this many rows. A heuristic.
_MIN_ROWS_FOR_GROWTH = 5
# Level shifts are this many times as large as all other changes of level, of which there are at
# least this many. They are few, and rare in units of a row's span. All four are heuristics.
_LEVEL_SHIFT_RATIO = 3.0
_MIN_OTHER_CHANGES = 6
_MAX_LEVEL_SHIFTS = 4
_MIN_SPANS_PER_SHIFT = 3
# A shift reaches half its height within a period divided by this (heuristic).
_EDGE_WIDTHS_PER_LAG = 4
# Errors below this fraction of the largest absolute value are rounding errors.
_ROUNDING_TOLERANCE = 1e-13


class PastValues(NamedTuple):
    """Each row's latest values `history` `[row, point]`, whose last `length` are its curve."""

    history: FloatArray
    length: int

    @property
    def curves(self) -> FloatArray:
        """The curves `[row, point]`."""
        return self.history[:, -self.length :]

    def take(self, rows: BoolArray | slice) -> Self:
        """Return the values of `rows`."""
        return self._replace(history=self.history[rows])


@dataclass(frozen=True)
class Detrender:
    """The rule that gives each curve a straight baseline and a scale.

    Attributes
    ----------
    half_life : float or None
        The half-life, in steps, of the weights in the level, counted back from the curve's last
        value. Infinity gives the curve's mean. None means a baseline of 0.
    slope_line : tuple of float
        The intercept and coefficient of the baseline's slope per step, as a linear function of the
        curve's mean. A coefficient other than 0 describes an exponential trend.
    scale_source : {"constant", "level", "spread"}
        Whether the scale is 1, or a linear function of the curve's mean or standard deviation.
    scale_line : tuple of float
        The intercept and coefficient of that function.
    min_scale : float
        The lower bound on the scale.
    """

    half_life: float | None = None
    slope_line: tuple[float, float] = (0.0, 0.0)
    scale_source: ScaleSource = "constant"
    scale_line: tuple[float, float] = (1.0, 0.0)
    min_scale: float = 1.0

    @classmethod
    def from_center(cls, center: bool) -> Self:
        """Return the detrender that subtracts each curve's mean if `center`, and else nothing."""
        return cls(np.inf if center else None)

    def compute_baselines(self, past: PastValues, offsets: IntArray) -> FloatArray:
        """Return the baselines `[row, offset]` at `offsets` steps after the last curve value."""
        if self.half_life is None:
            return np.zeros((len(past.curves), len(offsets)))
        values = past.curves if self.half_life == np.inf else past.history
        value_offsets = np.arange(1 - values.shape[1], 1)
        weights = np.exp2(value_offsets / self.half_life)
        levels = np.average(values, axis=1, weights=weights, keepdims=True)
        slopes = self.slope_line[0] + self.slope_line[1] * past.curves.mean(axis=1, keepdims=True)
        return np.asarray(levels + slopes * (offsets - np.average(value_offsets, weights=weights)))

    def compute_scales(self, curves: FloatArray) -> FloatArray:
        """Return the scales `[row, 1]` of `curves`."""
        statistics = curves.std(axis=1) if self.scale_source == "spread" else curves.mean(axis=1)
        scales = self.scale_line[0] + self.scale_line[1] * statistics
        return np.asarray(np.maximum(scales, self.min_scale)[:, None])

    def transform(self, values: FloatArray, offsets: IntArray, past: PastValues) -> FloatArray:
        """Return `values` `[row, offset]` relative to the baselines and scales of their rows."""
        return (values - self.compute_baselines(past, offsets)) / self.compute_scales(past.curves)

    def transform_curves(self, past: PastValues) -> FloatArray:
        """Return the curves of `past` relative to their baselines and scales."""
        return self.transform(past.curves, np.arange(1 - past.curves.shape[1], 1), past)

    def describe(self) -> str:
        """Return what is removed from each curve, for a summary."""
        if self.half_life is None:
            return "none"
        level = "mean" if self.half_life == np.inf else "latest level"
        growth = " and exponential trend" * bool(self.slope_line[1])
        scale = f", scaled by its {self.scale_source}" * (self.scale_source != "constant")
        return f"each curve's {level}{growth} removed{scale}"


def _fit_line(x: FloatArray, y: FloatArray, scales: FloatArray) -> tuple[float, float]:
    """Return the intercept and coefficient of `y` on `x`, for errors proportional to `scales`."""
    x_mean, y_mean = (np.average(values, weights=scales**-2) for values in (x, y))
    centered = (x - x_mean) / scales
    coefficient = centered @ ((y - y_mean) / scales) / (centered @ centered or np.inf)
    return float(y_mean - coefficient * x_mean), float(coefficient)


def _fit_candidates(curves: FloatArray, ends: IntArray) -> dict[Detrender, float]:
    """Return the candidates that remove the mean of `curves`, each with its penalty."""
    centering = Detrender.from_center(True)
    candidates = {centering: _LEVEL_PENALTY}
    if len(curves) < _MIN_ROWS_FOR_GROWTH:
        return candidates
    means, spreads = curves.mean(axis=1), curves.std(axis=1)
    scalings = {centering: _LEVEL_PENALTY}
    if spreads.min() > _ROUNDING_TOLERANCE * np.abs(curves).max():
        spread_line = _fit_line(means, spreads, np.ones(len(means)))
        fitted_spreads = np.maximum(spread_line[0] + spread_line[1] * means, spreads.min())
        lines: dict[ScaleSource, tuple[float, float]] = {
            "level": _fit_line(means, spreads, fitted_spreads),
            "spread": (0.0, 1.0),
        }
        for source, line in lines.items():
            scaling = replace(
                centering, scale_source=source, scale_line=line, min_scale=float(spreads.min() / 2)
            )
            scalings[scaling] = _LEVEL_PENALTY + _SCALE_PENALTY
    steps = np.diff(ends)
    rows = np.flatnonzero(steps == steps.min())  # Excluded rows may span a level shift.
    slopes = (means[rows + 1] - means[rows]) / steps.min()
    for scaling, penalty in scalings.items():
        scales = scaling.compute_scales(curves)[rows, 0]
        if scaling is not centering:  # At a constant scale, the regression learns a constant slope.
            drift = float(np.average(slopes, weights=scales**-2))
            candidates[replace(scaling, slope_line=(drift, 0.0))] = penalty
        slope_line = _fit_line(means[rows], slopes, scales)
        candidates[replace(scaling, slope_line=slope_line)] = penalty + _GROWTH_PENALTY
    return candidates


def _is_abrupt_change(values: FloatArray, lag: int, slots: slice, change: float) -> bool:
    """Return whether a step of `values` within `slots` explains a `change` of level.

    A step changes the differences at `lag` at once, and for `lag` slots. A trend changes them
    gradually, and also changes those before or after, with the same sign.
    """
    differences = values[lag:] - values[:-lag]
    if np.isnan(differences).all():
        return False
    differences = np.sign(change) * np.nan_to_num(differences - np.nanmedian(differences))
    # With this padding, `sums[slot + lag]` is the sum of the differences before `slot`.
    sums = np.pad(differences, (2 * lag + 1, 2 * lag)).cumsum()
    starts = np.arange(slots.start, slots.stop) + lag

    def average_differences(offset: int, width: int) -> FloatArray:
        """Return the means of `width` differences, from `offset` slots after each of `slots`."""
        return np.asarray(sums[starts + offset + width] - sums[starts + offset]) / width

    before, heights, after = (average_differences(offset, lag) for offset in (-lag, 0, lag))
    peak, width = heights.argmax(), -(-lag // _EDGE_WIDTHS_PER_LAG)
    min_height = max(_LEVEL_SHIFT_RATIO * max(before[peak], after[peak]), abs(change) / 2)
    levels = average_differences(0, width)
    edges = levels - average_differences(-width, width)
    return bool(heights[peak] > min_height and edges.max() > levels.max() / 2)


def mark_level_shifts(
    values: FloatArray,
    curves: FloatArray,
    future: FloatArray,
    ends: IntArray,
    horizon: int,
    period: int,
) -> BoolArray:
    """Return the mask of the rows that contain one of a few large, lasting shifts of the level.

    The rows are windows of the series `values`: `curves` end at `ends`, and `future` at most
    `horizon` slots later. Averaging such rows would add a part of each shift to every forecast.
    Frequent shifts, spikes that revert, and changes that are gradual within `period` are not
    marked.
    """
    length = curves.shape[1]
    span, known_values = length + horizon, values[: ends[-1] + horizon]
    changes = future.mean(axis=1) - curves.mean(axis=1)
    changes -= np.median(changes)
    sizes, rounding_error = np.abs(changes), _ROUNDING_TOLERANCE * np.abs(curves).max()
    is_shift, is_other = np.zeros(len(ends), bool), np.ones(len(ends), bool)
    events = []
    for _ in range(min(_MAX_LEVEL_SHIFTS, int(np.ptp(ends)) // (_MIN_SPANS_PER_SHIFT * span))):
        peak = np.where(is_other, sizes, -1).argmax()
        slots = slice(ends[peak] - length, ends[peak] + horizon)
        if not _is_abrupt_change(known_values, min(length, period), slots, changes[peak]):
            break
        events.append(is_other & (np.abs(ends - ends[peak]) < span))
        is_other &= ~events[-1]
        if is_other.sum() < _MIN_OTHER_CHANGES:
            break
        max_other = max(sizes[is_other].max(), rounding_error)
        if sizes[peak] > _LEVEL_SHIFT_RATIO * max_other:
            for rows in (is_near & (sizes > max_other) for is_near in events):
                is_shift |= rows & (abs(changes[rows].sum()) > sizes[rows].sum() / 2)
    return is_shift


def select_detrender(
    past: PastValues,
    future: FloatArray,
    ends: IntArray,
    horizons: IntArray,
    has_level_shift: bool,
    has_exog: bool,
) -> Detrender:
    """Return the detrender with the lowest penalised error in forward validation.

    The rows of `past` end at the ascending slots `ends`, and are followed by `future`
    `[row, horizon]`. Each validation row is forecast by the mean of its Euclidean nearest
    neighbours among the rows that were complete by its end, at the best k. Leave-one-out errors
    would hide a trend, because later rows would be neighbours too. If `has_level_shift`, the
    level is always removed. If `has_exog`, only a clearly lower error removes it.
    """
    rows = slice((len(ends) - 1) % (stride := -(-len(ends) // _MAX_TRAINING_ROWS)), None, stride)
    past, future, ends = past.take(rows), future[rows], ends[rows]
    curves = past.curves
    known_counts = np.searchsorted(ends + horizons[-1], ends, "right")
    queries = np.flatnonzero(known_counts >= max(known_counts[-1] // 4, 1))
    if not queries.size:
        return Detrender.from_center(has_level_shift)
    queries = queries[np.linspace(0, len(queries) - 1, _MAX_VALIDATION_ROWS).round().astype(int)]
    queries = np.unique(queries)
    independent_count = min(len(queries), 1 + np.ptp(ends[queries]) / horizons[-1])
    is_unknown = np.arange(len(ends)) >= known_counts[queries, None]
    max_k = min(_MAX_NEIGHBORS, known_counts[-1])
    k_values = np.unique(np.geomspace(1, max_k, 8).round().astype(int))
    neighbor_counts = np.minimum(k_values, known_counts[queries, None])
    min_error = _ROUNDING_TOLERANCE * np.abs(curves).max() + np.finfo(float).tiny

    def compute_deviance(detrender: Detrender) -> float:
        """Return the deviance of the rows' root mean squared errors, under a Laplace model."""
        x = detrender.transform_curves(past)
        y = detrender.transform(future, horizons, past)
        distances = np.where(is_unknown, np.inf, cdist(x[queries], x, "sqeuclidean"))
        neighbors = np.argpartition(distances, max_k - 1, axis=1)[:, :max_k]
        order = np.take_along_axis(distances, neighbors, 1).argsort(axis=1)
        neighbors = np.take_along_axis(neighbors, order, 1)
        sums = np.take_along_axis(y[neighbors].cumsum(axis=1), neighbor_counts[..., None] - 1, 1)
        residuals = sums / neighbor_counts[..., None] - y[queries, None]
        errors = np.sqrt((residuals**2).mean(axis=2))
        scales = detrender.compute_scales(curves[queries])
        # The noise is either proportional to the scale or constant, whichever fits better.
        error = min(
            (errors * unit).mean(axis=0).min() for unit in (np.exp(np.log(scales).mean()), scales)
        )
        return float(2 * independent_count * np.log(max(error, min_error)))

    penalties = _fit_candidates(curves, ends)
    scores = {
        candidate: compute_deviance(candidate) + penalty for candidate, penalty in penalties.items()
    }
    best = min(scores, key=scores.__getitem__)
    for fraction in _HALF_LIFE_FRACTIONS:
        candidate = replace(best, half_life=fraction * past.history.shape[1])
        scores[candidate] = compute_deviance(candidate) + penalties[best]
    if not has_level_shift:
        margin = 2 * independent_count * np.log(_MAX_EXOG_ERROR_RATIO) * has_exog
        scores[Detrender()] = compute_deviance(Detrender()) + margin
    return min(scores, key=scores.__getitem__)
