"""Transformations of curves, applied to each channel separately.

Missing points stay missing, and the others are transformed without them, except that a spline
derivative needs a complete curve. The names `snv`, `msc`, `detrend` and `savgol` are those of the
public functions, and the preprocessing steps of a distance term refer to them.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.interpolate import BSpline
from scipy.signal import savgol_filter

from fdaknn._curves.curves import GRID_TOLERANCE, Curves
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray
from fdaknn._utils.memory import check_memory
from fdaknn._utils.validation import check_integer
from fdaknn.exceptions import InputError

# Largest polynomial degree. Higher ones fit noise and lose most significant digits. A heuristic.
MAX_POLYNOMIAL_DEGREE = 10
# Largest condition number of a basis. A float64 fit then keeps about 16 - 9 = 7 significant digits.
MAX_CONDITION_NUMBER = 1e9


def snv(curves: Curves) -> Curves:
    """Return each curve standardised by its own mean and deviation. A constant one becomes NaN."""
    return _transform_measured_points(
        curves, lambda values, _: _scale_to_unit_variance(_center_curves(values)), min_count=2
    )


def compute_mean_curve(curves: Curves) -> FloatArray:
    """Return the mean `[point, channel]` of the curves whose values are all finite.

    If they are a minority, return the mean of the finite values at each point, if it has any.
    """
    is_finite = np.isfinite(curves.values)
    if (is_complete := is_finite.all(axis=(1, 2))).mean() >= 0.5:
        return np.asarray(curves.values[is_complete].mean(axis=0))
    if not is_finite.any():
        raise InputError("Every value is missing, so there is no mean curve.")
    return _compute_masked_mean(curves.values, is_finite, axis=0).squeeze(0)


def msc(curves: Curves, reference: FloatArray) -> Curves:
    """Return (x - a) / b for each curve x, where a + b * `reference` is its least-squares fit.

    `reference` has shape `[point, channel]`, and the fit uses the points that both have. A curve
    that is constant or has b = 0 becomes NaN.
    """
    if not _is_varying(reference[None], ~np.isnan(reference[None])).all():
        raise InputError("msc needs a reference that varies along the grid, but this one is flat.")

    def correct_scatter(values: FloatArray) -> FloatArray:
        is_missing = np.isnan(values)
        # Without gaps, one row of the mask and of the reference serves all curves.
        is_shared = ~np.isnan(reference) & ~(is_missing if is_missing.any() else is_missing[:1])
        references = np.broadcast_to(reference, is_shared.shape)
        is_defined = _is_varying(values, is_shared) & _is_varying(references, is_shared)
        reference_means = _compute_masked_mean(references, is_shared)
        centered_references = references - reference_means
        centered = values - _compute_masked_mean(values, is_shared)
        covariances = _compute_masked_mean(centered * centered_references, is_shared)
        variances = _compute_masked_mean(centered_references**2, is_shared)
        slopes = np.where(is_defined & (covariances != 0), covariances, np.nan) / variances
        return np.asarray(reference_means + centered / slopes)

    return _transform_curves(curves, correct_scatter, ~np.isinf(curves.flat).any(axis=1))


def detrend(curves: Curves, order: int = 2) -> Curves:
    """Return each curve minus its least-squares polynomial of degree `order` in the grid."""
    max_order = min(MAX_POLYNOMIAL_DEGREE, len(curves.grid) - 2)
    order = check_integer("order", order, 0, max_order, " on this grid")

    def compute_residuals(values: FloatArray, points: IntArray) -> FloatArray:
        basis = np.linalg.qr(np.vander(2 * _normalize_grid(curves.grid[points]) - 1, order + 1))[0]
        values = values - values[:, :1]
        return np.asarray(values - _multiply_per_curve(basis, _multiply_per_curve(basis.T, values)))

    return _transform_measured_points(curves, compute_residuals, min_count=order + 2)


def savgol(curves: Curves, window: int, order: int = 2, deriv: int = 0) -> Curves:
    """Return the Savitzky-Golay filter of degree `order` on `window` points, or its derivative.

    Derivatives are in the grid's units. Each end takes the polynomial of its outermost window, and
    so does each side of a gap. Only a run of fewer than `window` points has windows that span gaps.
    """
    grid = curves.grid
    window = check_integer("window", window, 3, len(grid), " (the points of the grid)")
    if window % 2 == 0:
        raise InputError(f"window must be odd, so that it has a middle point; got {window}.")
    order = check_integer(
        "order", order, 0, min(MAX_POLYNOMIAL_DEGREE, window - 1), " with this window"
    )
    deriv = check_integer("deriv", deriv, 0, order, " (the order of the polynomials)")
    steps = np.diff(grid)
    # SciPy fits raw powers of the position, which lose digits beyond the cubic in wide windows.
    uses_scipy = np.ptp(steps) <= GRID_TOLERANCE * steps.min() and order <= 3

    def apply_filter(values: FloatArray, points: IntArray) -> FloatArray:
        level = values[:, :1]  # Subtracted, so that a large offset costs no precision.
        values, smoothed = values - level, np.empty_like(values)
        run_starts = np.flatnonzero(np.diff(points) > 1) + 1
        for start, stop in pairwise([0, *run_starts, len(points)]):
            run, is_long = slice(start, stop), stop - start >= window
            if is_long and uses_scipy:
                smoothed[:, run] = savgol_filter(
                    values[:, run], window, order, deriv, steps.mean(), axis=1
                )
            else:
                support = run if is_long else slice(0, len(points))
                targets = range(start - support.start, stop - support.start)
                smoothed[:, run] = _fit_local_polynomials(
                    values[:, support], grid[points[support]], targets, window, order, deriv
                )
        return np.asarray(smoothed if deriv else smoothed + level)

    return _transform_measured_points(curves, apply_filter, min_count=window)


def get_default_nknot(n_points: int, order: int) -> int:
    """Return the default number of interior knots for a derivative of `order` on `n_points`."""
    return max(0, min(20, n_points // 4, n_points - order - 3))


def compute_derivative(curves: Curves, order: int = 1, nknot: int | None = None) -> Curves:
    """Return the derivative of each curve's least-squares spline, evaluated on the grid.

    The spline has degree `order` + 2 and `nknot` interior knots, at quantiles of the grid.
    """
    order = check_integer("order", order, 0, MAX_POLYNOMIAL_DEGREE)
    points, degree = _normalize_grid(curves.grid), order + 2
    nknot = get_default_nknot(len(points), order) if nknot is None else nknot
    nknot = check_integer("nknot", nknot, 0, len(points))
    check_memory(40 * len(points) * nknot, f"nknot={nknot}", "Lower it.")
    # Equally spaced knots would leave some intervals of a strongly uneven grid without points.
    knots = np.pad(np.quantile(points, np.linspace(0, 1, nknot + 2)), degree, "edge")
    basis = BSpline(knots, np.eye(nknot + degree + 1), degree)
    design = basis(points)
    if design.shape[1] > len(points) or np.linalg.cond(design) > MAX_CONDITION_NUMBER:
        raise InputError(
            f"nknot={nknot} with order={order} asks for {design.shape[1]} basis functions, which "
            f"this grid of {len(points)} points cannot support. Lower it."
        )
    pseudoinverse = np.linalg.pinv(design)
    basis_derivatives = basis(points, order) / np.ptp(curves.grid) ** order

    def differentiate(values: FloatArray) -> FloatArray:
        level = values[:, :1]
        coefficients = _multiply_per_curve(pseudoinverse, values - level)
        derivatives = _multiply_per_curve(basis_derivatives, coefficients)
        return derivatives if order else derivatives + level

    return _transform_curves(curves, differentiate, np.isfinite(curves.flat).all(axis=1))


def _transform_curves(
    curves: Curves, transform: Callable[[FloatArray], FloatArray], row_mask: BoolArray
) -> Curves:
    """Return `curves` with `transform` applied to the values of those in `row_mask`.

    The others become NaN, except for their infinities, which a later check reports by row.
    """
    if len(curves.grid) < 2:
        raise InputError("Curves need at least two points to be transformed; these have one.")
    values = np.where(np.isinf(curves.values), curves.values, np.nan)
    if row_mask.any():
        values[row_mask] = transform(curves.values[row_mask])
    return replace(curves, values=values)


def _transform_measured_points(
    curves: Curves, transform: Callable[[FloatArray, IntArray], FloatArray], min_count: int
) -> Curves:
    """Return `curves` with `transform(values, point_indices)` applied to their measured points.

    A channel with fewer than `min_count` of those becomes NaN, as does a curve with an infinity.
    """
    is_complete, all_points = np.isfinite(curves.flat).all(axis=1), np.arange(len(curves.grid))
    result = _transform_curves(curves, lambda values: transform(values, all_points), is_complete)
    rows = np.flatnonzero(~is_complete & ~np.isinf(curves.flat).any(axis=1))
    for channel in range(curves.values.shape[2]):
        rows_by_mask = defaultdict(list)
        for row in rows:
            rows_by_mask[np.isnan(curves.values[row, :, channel]).tobytes()].append(row)
        for mask, mask_rows in rows_by_mask.items():
            if len(points := all_points[~np.frombuffer(mask, bool)]) >= min_count:
                block = np.ix_(mask_rows, points, [channel])
                result.values[block] = transform(curves.values[block], points)
    return result


def _compute_masked_mean(values: FloatArray, mask: BoolArray, axis: int = 1) -> FloatArray:
    """Return the mean along `axis` of the `values` in `mask`, or NaN if there is none."""
    counts = mask.sum(axis, keepdims=True)
    sums = np.where(mask, values, 0.0).sum(axis, keepdims=True)
    return np.asarray(sums / np.where(counts, counts, np.nan))


def _is_varying(values: FloatArray, mask: BoolArray) -> BoolArray:
    """Return whether the `values` in `mask` differ along the grid, as `[curve, 1, channel]`."""
    highs = values.max(axis=1, keepdims=True, where=mask, initial=-np.inf)
    return np.asarray(highs > values.min(axis=1, keepdims=True, where=mask, initial=np.inf))


def _center_curves(values: FloatArray) -> FloatArray:
    """Return each curve minus its mean. Constant ones become NaN, not rounding error."""
    means = values.mean(axis=1, keepdims=True)
    return np.asarray(values - np.where(np.ptp(values, axis=1, keepdims=True), means, np.nan))


def _scale_to_unit_variance(centered: FloatArray) -> FloatArray:
    """Return each curve of `centered` divided by its sample standard deviation."""
    return np.asarray(centered / centered.std(axis=1, ddof=1, keepdims=True))


def _normalize_grid(grid: FloatArray) -> FloatArray:
    """Return `grid` mapped affinely to [0, 1]."""
    return np.asarray((grid - grid[0]) / (np.ptp(grid) or 1.0))


def _multiply_per_curve(matrix: FloatArray, values: FloatArray) -> FloatArray:
    """Return `matrix @ curve` for each curve separately, so its batch cannot affect rounding."""
    return np.asarray(matrix @ np.ascontiguousarray(values))


def _fit_local_polynomials(
    values: FloatArray, grid: FloatArray, targets: range, window: int, order: int, deriv: int
) -> FloatArray:
    """Return the Savitzky-Golay filter of `values` on any `grid`, at the indices `targets`."""
    smoothed = np.empty_like(values[:, targets])
    for index, point in enumerate(targets):
        start = min(max(point - window // 2, 0), len(grid) - window)
        offsets = grid[start : start + window] - grid[point]
        max_offset = np.abs(offsets).max()
        pseudoinverse = np.linalg.pinv(np.vander(offsets / max_offset, order + 1, increasing=True))
        weights = pseudoinverse[[deriv]] * np.prod(np.arange(1.0, deriv + 1)) / max_offset**deriv
        smoothed[:, [index]] = _multiply_per_curve(weights, values[:, start : start + window])
    return smoothed
