"""Distance terms that compute pairwise distances directly, because they are not Euclidean.

The exception is `lp` with p = 2. The parameters after `sample` in the `build_*_metric` functions
are the term's arguments in a formula, and are passed by name.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from fdaknn._curves.curves import Curves, compute_trapezoid_weights
from fdaknn._semimetrics import batched_distances, lower_bounds, unequal_series
from fdaknn._semimetrics.batched_distances import BatchedDistances, estimate_power_cost
from fdaknn._semimetrics.fitted_metric import (
    DistanceFactory,
    Embedding,
    FittedMetric,
    build_linear_metric,
    build_tolerance_function,
)
from fdaknn._semimetrics.training_sample import (
    DEFAULT_COMPONENT_COUNT,
    TrainingSample,
    compute_row_keys,
    select_canonical_rows,
)
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.validation import check_choice, check_integer, check_positive, is_number
from fdaknn.exceptions import InputError

# Approximate number of values per argument in one call of a user's metric: 2 MiB of float64.
_USER_METRIC_CHUNK_VALUES = 2**18
# Maximum number of landmarks for the multidimensional scaling of precomputed distances (heuristic).
_MAX_LANDMARKS = 400


def build_lp_metric(sample: TrainingSample, p: float, w: Any) -> FittedMetric:
    """Return the Lp distance by the trapezoid rule, with the optional weight function `w`."""
    if not (is_number(p) and p >= 1):
        raise InputError(f"p must be at least 1, or inf; got {p}.")
    grid = sample.curves.grid
    point_weights = np.ones(len(grid)) if w is None else _evaluate_weight_function(w, grid)
    scales = point_weights
    if p != np.inf:
        scales = (point_weights * compute_trapezoid_weights(grid)) ** (1 / p)
    if p == 2:
        return build_linear_metric(sample.curves, sample.repeat_over_channels(scales))
    pair_cost = sample.curves.flat.shape[1] * estimate_power_cost(p)
    bound = lower_bounds.build_minkowski_bound(len(grid), float(p))
    distance_factory = partial(
        BatchedDistances, batched_distances.fill_minkowski_distances, (float(p),), pair_cost, bound
    )
    return build_linear_metric(sample.curves, sample.repeat_over_channels(scales), distance_factory)


def _evaluate_weight_function(w: Any, grid: FloatArray) -> FloatArray:
    """Return the weight at each point of `grid`, from a scalar, an array or a function `w`.

    Raise InputError unless the weights are finite, non-negative and not all zero.
    """
    try:
        point_weights = np.array(w(grid.copy()) if callable(w) else w, dtype=float).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"w must be numbers, or a function of the grid ({error}).") from error
    if point_weights.size not in (1, len(grid)):
        raise InputError(f"w has {point_weights.size} values, but the grid has {len(grid)} points.")
    if not (
        np.isfinite(point_weights).all() and point_weights.min() >= 0 and point_weights.max() > 0
    ):
        raise InputError("w must be finite, not negative, and not zero everywhere.")
    return np.asarray(point_weights * np.ones(len(grid)))


def _build_pointwise_metric(
    sample: TrainingSample, grid: FloatArray, distance_factory: DistanceFactory, sensitivity: float
) -> FittedMetric:
    """Return the metric whose coordinates are the curves' values on `grid`.

    `sensitivity` is the change in a distance when all values change by one; it scales the rounding
    tolerance. The features for regression are the L2 coordinates.
    """
    values = sample.curves.flat
    sensitivities = np.full(values.shape[1], sensitivity / np.sqrt(values.shape[1]))
    compute_tolerance = build_tolerance_function(values, sensitivities)
    scales = sample.repeat_over_channels(np.sqrt(compute_trapezoid_weights(grid)))

    def embed_curves(curves: Curves) -> Embedding:
        coords = curves.resample_to_grid(grid, "curves").flat
        return Embedding(coords, compute_tolerance(curves.flat))

    return FittedMetric(embed_curves, distance_factory, lambda coords: coords * scales)


def _build_uniform_grid(sample: TrainingSample) -> FloatArray:
    """Return an equally spaced grid with the range and length of the grid of `sample`."""
    return np.linspace(sample.curves.grid[0], sample.curves.grid[-1], sample.n_points)


def _estimate_sensitivity(sample: TrainingSample, distance_factory: DistanceFactory) -> float:
    """Return the ratio of a distance of unknown units to the root mean square difference.

    It is estimated on up to 4 curves, and is 0 if they are identical.
    """
    subsample = sample.curves.flat[:: len(sample.curves) // 4 + 1]
    total_rms = np.sqrt(np.mean((subsample[:, None] - subsample) ** 2, axis=2)).sum()
    return float(distance_factory(subsample)(subsample).sum() / total_rms) if total_rms > 0 else 0.0


def build_hshift_metric(sample: TrainingSample, max_shift: int, convention: str) -> FittedMetric:
    """Return the minimum root mean square difference over shifts of up to `max_shift` points.

    With `convention="npfda"`, the grid is not resampled, and the trapezoid sum over the overlap is
    divided as in npfda.
    """
    check_choice("convention", convention, ("mean", "npfda"))
    step_count = sample.n_points - 1
    shift_limit = max(step_count - 1, 0) if convention == "mean" else (step_count - 1) // 2
    shifts = np.arange(check_integer("max_shift", max_shift, 0, shift_limit, " grid points") + 1.0)
    if convention == "mean":
        divisors, end_discount = step_count + 1 - shifts, 0.0
    else:
        divisors, end_discount = step_count - 2 * shifts, 0.5
    channel_count = sample.curves.values.shape[2]
    # Both signs double the number of shifts, but each costs half as much.
    pair_cost = sample.n_points * channel_count * len(shifts)
    bound = lower_bounds.build_shift_bound(sample.n_points, divisors, end_discount > 0)
    loop_arguments = (channel_count, divisors, end_discount)
    distance_factory = partial(
        BatchedDistances, batched_distances.fill_shift_distances, loop_arguments, pair_cost, bound
    )
    grid = _build_uniform_grid(sample) if convention == "mean" else sample.curves.grid
    return _build_pointwise_metric(sample, grid, distance_factory, np.sqrt(channel_count))


def build_dtw_metric(
    sample: TrainingSample, window: int, p: float, root: bool, resample: bool
) -> FittedMetric:
    """Return the dynamic time warping distance within `window` points of the diagonal.

    With `root`, the sum of |difference|^`p` is raised to the power 1 / `p`. Without `resample`,
    values on a non-uniform grid are used without interpolation.
    """
    check_choice("resample", resample, (True, False))
    check_choice("root", root, (True, False))
    window, p = check_integer("window", window, 0), check_positive("p", p)
    exponent = 1 / p if root else 1.0
    if unequal_series.are_unequal_series(sample.curves.observations):
        return unequal_series.build_series_dtw_metric(
            sample, min(window, 2**31), p, exponent, resample
        )
    window = min(window, sample.n_points - 1)
    channel_count = sample.curves.values.shape[2]
    pair_cost = sample.n_points * channel_count * (2 * window + 1) * estimate_power_cost(p)
    loop_arguments = (channel_count, window, p, exponent)
    bound = lower_bounds.build_dtw_bound(sample.n_points, window, p, exponent)
    distance_factory = partial(
        BatchedDistances, batched_distances.fill_dtw_distances, loop_arguments, pair_cost, bound
    )
    if root:
        sensitivity = (sample.n_points * channel_count) ** (1 / p)
    else:
        sensitivity = _estimate_sensitivity(sample, distance_factory)
    grid = _build_uniform_grid(sample) if resample else sample.curves.grid
    return _build_pointwise_metric(sample, grid, distance_factory, sensitivity)


def build_user_metric(
    sample: TrainingSample, f: Callable[[Curves, Curves], FloatArray]
) -> FittedMetric:
    """Return the metric of the user's function `f`, which pairs two sets of curves row by row.

    Computing distances raises InputError if `f` returns a negative or non-finite value.
    """
    template = replace(sample.curves.take(slice(0)), ids=None)

    def to_curves(flat: FloatArray) -> Curves:
        return replace(template, values=flat.reshape(len(flat), *template.values.shape[1:]))

    def bind_training(training: FloatArray) -> Callable[[FloatArray], FloatArray]:
        def compute_distances(queries: FloatArray) -> FloatArray:
            distances = np.empty(len(queries) * len(training))
            chunk_size = _USER_METRIC_CHUNK_VALUES // training.shape[1] + 1
            for start in range(0, len(distances), chunk_size):
                stop = min(start + chunk_size, len(distances))
                rows, columns = np.divmod(np.arange(start, stop), len(training))
                distances[start:stop] = f(to_curves(queries[rows]), to_curves(training[columns]))
            if (invalid := distances[~(np.isfinite(distances) & (distances >= 0))]).size:
                raise InputError(
                    f"The function in metric(...) returned {invalid[0]}; distances must be finite "
                    "and not negative. On an uneven grid, use lp(x) in place of scikit-fda's "
                    "Lp metrics, whose weights can be negative there."
                )
            return distances.reshape(len(queries), len(training))

        return compute_distances

    sensitivity = _estimate_sensitivity(sample, bind_training)
    return _build_pointwise_metric(sample, sample.curves.grid, bind_training, sensitivity)


def build_precomputed_metric(sample: TrainingSample) -> FittedMetric:
    """Return the metric of a precomputed distance matrix.

    A row's coordinates are its distances to the training rows, followed by its own column index in
    the matrix, or -1 for a new row. The features come from classical multidimensional scaling.
    """

    def embed_rows(rows: Curves) -> Embedding:
        if rows.flat.min(initial=0) < 0:
            raise InputError(f"Precomputed distances must not be negative; got {rows.flat.min()}.")
        ids = np.full(len(rows), -1) if rows.ids is None else rows.ids
        return Embedding(np.column_stack([rows.flat, ids]), np.zeros(len(rows)))

    def bind_training(training: FloatArray) -> Callable[[FloatArray], FloatArray]:
        columns = training[:, -1].astype(int)
        return lambda queries: queries[:, columns]

    @cache
    def fit_scaling() -> tuple[IntArray, FloatArray]:
        """Return the landmarks' columns, and the axes that map squared distances to scores."""
        rows = select_canonical_rows([compute_row_keys(sample.curves)], _MAX_LANDMARKS)
        landmarks = embed_rows(sample.curves.take(rows)).coords
        columns = landmarks[:, -1].astype(int)
        centering = np.eye(len(columns)) - 1 / len(columns)
        gram = -centering @ landmarks[:, columns] ** 2 @ centering / 2
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        is_positive = eigenvalues > 1e-10 * eigenvalues[-1]
        components = np.flatnonzero(is_positive)[-DEFAULT_COMPONENT_COUNT:]
        if not components.size:
            return columns, np.zeros((len(columns), 1))
        axes = -centering @ eigenvectors[:, components] / np.sqrt(eigenvalues[components]) / 2
        return columns, axes

    def compute_features(coords: FloatArray) -> FloatArray:
        columns, axes = fit_scaling()
        scores: FloatArray = coords[:, columns] ** 2 @ axes
        return scores

    return FittedMetric(embed_rows, bind_training, compute_features)
