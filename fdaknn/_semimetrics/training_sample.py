"""The training data of a distance term, with the decompositions that candidates share."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy.sparse.linalg import svds

from fdaknn._curves import transforms
from fdaknn._curves.curves import Curves, compute_trapezoid_weights
from fdaknn._semimetrics.fitted_metric import (
    RELATIVE_ROUNDING_ERROR,
    estimate_median_row,
    project_rows,
)
from fdaknn._utils.arrays import EPS, FloatArray, IntArray
from fdaknn.exceptions import InputError

# Transformations of curves, in the order of application: each is a name followed by its arguments.
TransformSteps = tuple[tuple[str, *tuple[int, ...]], ...]

# The transformations that a step can name. Pickles store these names.
_STEP_FUNCTIONS: dict[str, Callable[..., Curves]] = {
    "snv": transforms.snv,
    "msc": transforms.msc,
    "detrend": transforms.detrend,
    "savgol": transforms.savgol,
}

# Number of components at which decompositions are truncated, unless more are requested (heuristic).
DEFAULT_COMPONENT_COUNT = 20
# Largest matrix order for a dense eigendecomposition; above it, a truncated SVD is used if few
# components are requested (heuristic).
_MAX_DENSE_ORDER = 1200
# Number of rows that are centred at a time, to limit temporary memory (heuristic).
_ROW_BLOCK_SIZE = 2048


def compute_cross_products(
    values: FloatArray, center: FloatArray, right: FloatArray | None = None
) -> FloatArray:
    """Return `(values - center).T @ right`, in blocks of rows to limit memory.

    `right` defaults to `values - center`.
    """
    width = values.shape[1] if right is None else right.shape[1]
    total = np.zeros((values.shape[1], width))
    for start in range(0, len(values), _ROW_BLOCK_SIZE):
        block = values[start : start + _ROW_BLOCK_SIZE] - center
        total += block.T @ (block if right is None else right[start : start + _ROW_BLOCK_SIZE])
    return total


def compute_mean_row(values: FloatArray) -> FloatArray:
    """Return the column means of `values`, exact for a constant column of any magnitude."""
    median = estimate_median_row(values)
    offset_sums = compute_cross_products(values, median, np.ones((len(values), 1)))[:, 0]
    mean: FloatArray = median + offset_sums / len(values)
    return mean


def compute_principal_axes(
    values: FloatArray, center: FloatArray, scales: FloatArray, max_count: int
) -> FloatArray:
    """Return up to `max_count` leading principal axes of `(values - center) * scales`, as rows.

    Axes beyond the numerical rank are dropped. At rank 0, the result is one row of zeros.
    """
    n, width = values.shape
    if min(n, width) > max(_MAX_DENSE_ORDER, 4 * max_count):
        centered = (values - center) * scales
        magnitude = np.abs(centered).max()
        if magnitude == 0:
            return np.zeros((1, width))
        start_vector = np.random.default_rng(0).standard_normal(min(n, width))
        _, singular_values, right_vectors = svds(
            centered / magnitude, max_count, v0=start_vector, return_singular_vectors="vh"
        )
        variances, vectors = (singular_values * magnitude) ** 2, right_vectors.T
    elif n >= width:
        gram = compute_cross_products(values, center) * np.outer(scales, scales)
        variances, vectors = np.linalg.eigh(gram)
    else:
        centered = (values - center) * scales
        variances, left_vectors = np.linalg.eigh(centered @ centered.T)
        variances, vectors = variances[-max_count:], centered.T @ left_vectors[:, -max_count:]
    order = np.argsort(-variances)[:max_count]
    input_rounding = n * (EPS * np.linalg.norm(center * scales)) ** 2
    order = order[variances[order] > 1e-14 * variances.max() + input_rounding]
    if not order.size:
        return np.zeros((1, width))
    axes: FloatArray = np.linalg.qr(vectors[:, order])[0].T
    return axes


def fit_pls2(
    values: FloatArray, target: FloatArray, component_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return the rotations and response loadings of PLS2 without scaling, as rows.

    With q components, the centred predictions are `x @ rotations[:q].T @ loadings[:q]`. Rows are
    zero once the covariance with `target`, or the variance of `values`, is exhausted.
    """
    center = compute_mean_row(values)
    covariance = compute_cross_products(values, center, target - target.mean(axis=0))
    is_tall = len(values) > 2 * values.shape[1]
    operand = compute_cross_products(values, center) if is_tall else values - center
    total_squares = np.trace(operand) if is_tall else np.vdot(operand, operand)
    input_rounding = len(values) * (RELATIVE_ROUNDING_ERROR * np.linalg.norm(center)) ** 2
    noise_floor = 1e-14 * total_squares + input_rounding
    rotations, x_loadings = np.zeros((2, component_count, values.shape[1]))
    loadings = np.zeros((component_count, target.shape[1]))
    initial_covariance = np.abs(covariance).max()
    for component in range(component_count):
        if np.abs(covariance).max() <= 1e-12 * initial_covariance:
            break
        if target.shape[1] == 1:
            weight = covariance[:, 0] / np.linalg.norm(covariance)
        else:
            weight = np.linalg.svd(covariance, full_matrices=False)[0][:, 0]
        rotation = weight - (x_loadings @ weight) @ rotations
        moment = operand @ rotation if is_tall else (operand @ rotation) @ operand
        variance = rotation @ moment
        if variance <= noise_floor * (rotation @ rotation):
            break
        rotations[component], x_loadings[component] = rotation, moment / variance
        loadings[component] = rotation @ covariance / variance
        covariance = covariance - np.outer(moment, loadings[component])
    return rotations, loadings


def compute_row_keys(curves: Curves) -> FloatArray:
    """Return a sort key for each curve, from a projection on a fixed random direction.

    The order of the keys is invariant to permuting the rows, and to shifting or scaling the data.
    """
    values = curves.flat
    direction = np.random.default_rng(0).standard_normal((1, values.shape[1]))
    if curves.ids is not None:  # The columns of a distance matrix are reordered with its rows.
        values = np.sort(values, axis=1)
    return project_rows(values, estimate_median_row(values), direction)[:, 0]


def select_canonical_rows(keys: list[FloatArray], max_count: int | None = None) -> IntArray:
    """Return the row indices sorted by `keys`, subsampled evenly to at most `max_count`.

    The first key is the primary one. Keys that depend only on the data give an order that is
    independent of the input order.
    """
    order = np.lexsort(keys[::-1])
    if max_count is None or len(order) <= max_count:
        return order
    return np.asarray(order[((np.arange(max_count) + 0.5) * len(order) / max_count).astype(int)])


def divide_channels(curves: Curves, channel_scales: FloatArray) -> Curves:
    """Return `curves` with each channel divided by its entry of `channel_scales`."""
    observations = curves.observations and replace(
        curves.observations, values=curves.observations.values / channel_scales
    )
    return replace(curves, values=curves.values / channel_scales, observations=observations)


def build_transformation(steps: TransformSteps, training: Curves) -> Callable[[Curves], Curves]:
    """Return a function that applies `steps` to curves; `msc` uses the mean of `training`.

    Missing results, such as the standardised values of a constant curve, become zero.
    """

    def transform_curves(curves: Curves) -> Curves:
        for name, *arguments in steps:
            curves = _STEP_FUNCTIONS[name](curves, *arguments, *fitted_arguments.get(name, ()))
            curves = replace(curves, values=np.nan_to_num(curves.values))
        return curves

    fitted_arguments = (
        {"msc": [transforms.compute_mean_curve(training)]} if ("msc",) in steps else {}
    )
    return transform_curves


class TrainingSample:
    """The data on which a term is fitted: `curves` and, for supervised terms, the `target`.

    `target` is `[row, response column]`, a function that returns it, or None. Supervised terms
    ignore the rows at `held_out_rows`.
    """

    def __init__(
        self,
        curves: Curves,
        target: FloatArray | Callable[[], FloatArray] | None,
        held_out_rows: IntArray | None = None,
    ) -> None:
        self.curves = curves
        self._target = target
        self.held_out_rows = held_out_rows
        self._cache: dict[Hashable, Any] = {}

    @cached_property
    def target(self) -> FloatArray | None:
        """The response matrix, built on first use because it is large with many classes."""
        return self._target() if callable(self._target) else self._target

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value cached under `key`, calling `compute` on the first request."""
        if key not in self._cache:
            self._cache[key] = compute()
        return cast(T, self._cache[key])

    @property
    def n_points(self) -> int:
        """The number of grid points."""
        return len(self.curves.grid)

    @cached_property
    def channel_scales(self) -> FloatArray | None:
        """For each channel, the root of its variance between curves, averaged over the grid.

        A channel that is equal in all curves has an infinite scale, and so a weight of zero. The
        result is None if there is one channel, or if no channel varies.
        """
        values = self.curves.values
        if values.shape[2] == 1:
            return None
        center = compute_mean_row(self.curves.flat).reshape(values.shape[1:])
        quadrature_weights = compute_trapezoid_weights(self.curves.grid)
        variances = sum(
            np.sum((values[start : start + _ROW_BLOCK_SIZE] - center) ** 2, axis=0)
            for start in range(0, len(values), _ROW_BLOCK_SIZE)
        ) / max(len(values) - 1, 1)
        scales = np.sqrt(quadrature_weights @ variances / quadrature_weights.sum())
        varies = scales > RELATIVE_ROUNDING_ERROR * np.abs(center).max(axis=0)
        return np.where(varies, scales, np.inf) if varies.any() else None

    def rescale_channels(self, channel_scales: FloatArray | None) -> TrainingSample:
        """Return the sample with its channels divided by `channel_scales`, or itself for None.

        The result is cached, so that terms share its decompositions.
        """
        if channel_scales is None:
            return self
        return self.get_or_compute(
            channel_scales.tobytes(),
            lambda: self.replace_curves(divide_channels(self.curves, channel_scales)),
        )

    def replace_curves(self, curves: Curves) -> TrainingSample:
        """Return a sample of other `curves`, with the same target and held-out rows."""
        return TrainingSample(curves, self._target, self.held_out_rows)

    def repeat_over_channels(self, per_point: FloatArray) -> FloatArray:
        """Return `per_point` repeated for each channel, in the layout of flattened curves."""
        return np.repeat(per_point, self.curves.values.shape[2])

    def compute_l2_scales(self) -> FloatArray:
        """Return the factor per value that turns L2 distance into Euclidean distance."""
        return self.repeat_over_channels(np.sqrt(compute_trapezoid_weights(self.curves.grid)))

    def compute_pca_axes(self, q: int, center: bool = True, weighted: bool = True) -> FloatArray:
        """Return up to `q` axes, as rows, that map curves to their principal component scores.

        `center` subtracts the mean curve, and `weighted` uses the L2 inner product.
        """
        component_count = max(q, DEFAULT_COMPONENT_COUNT)

        def compute_axes() -> FloatArray:
            values = self.curves.flat
            scales = self.compute_l2_scales() if weighted else np.ones(values.shape[1])
            origin = compute_mean_row(values) if center else np.zeros(values.shape[1])
            axes = compute_principal_axes(values, origin, scales, component_count)
            return np.asarray(axes * scales)

        key = ("principal", component_count, center, weighted)
        return self.get_or_compute(key, compute_axes)[:q]

    def compute_pls_components(self, q: int) -> tuple[FloatArray, FloatArray]:
        """Return the rotations and response loadings of the first `q` PLS components."""
        if self.target is None:
            raise InputError("the term requires a response; write it as 'y ~ pls(x, q)'.")
        component_count = max(q, DEFAULT_COMPONENT_COUNT)
        arrays = (self.curves.flat, self.target)

        def compute_components() -> tuple[FloatArray, FloatArray]:
            values, target = (
                array if self.held_out_rows is None else np.delete(array, self.held_out_rows, 0)
                for array in arrays
            )
            return fit_pls2(values, target, component_count)

        rotations, loadings = self.get_or_compute(("pls", component_count), compute_components)
        return rotations[:q], loadings[:q]
