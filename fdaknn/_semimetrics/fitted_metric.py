"""A fitted semi-metric: a map from curves to coordinates, and a distance between coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.distance import cdist

from fdaknn._curves.curves import Curves
from fdaknn._utils.arrays import EPS, FloatArray, IntArray
from fdaknn._utils.compilation import compile_cached

# Takes the training coordinates, and returns a function from query coordinates to the distances
# `[query, training curve]`.
DistanceFactory = Callable[[FloatArray], Callable[[FloatArray], FloatArray]]

# The arrays that a term fitted on its training curves. Pickles store them under these keys.
FittedParameters = dict[str, FloatArray]

# Relative rounding error allowed for in values and coordinates (heuristic multiple of epsilon).
RELATIVE_ROUNDING_ERROR = 16 * EPS
# Maximum number of rows from which `estimate_median_row` takes its medians (heuristic).
_MEDIAN_SAMPLE_SIZE = 32


@dataclass(frozen=True)
class Embedding:
    """The coordinates of curves under a semi-metric.

    `coords` is `[curve, axis]`. `rounding_tolerance` bounds, for each curve, the rounding error of
    its distances.
    """

    coords: FloatArray
    rounding_tolerance: FloatArray

    def __len__(self) -> int:
        return len(self.coords)

    def take(self, rows: IntArray | slice) -> Embedding:
        """Return the embedding of the curves at `rows`."""
        return Embedding(self.coords[rows], self.rounding_tolerance[rows])


def bind_euclidean_distances(training: FloatArray) -> Callable[[FloatArray], FloatArray]:
    """Return a function from query coordinates to their Euclidean distances to `training`.

    A metric with this `distance_factory` is recognised as Euclidean, so the search can use tiles.
    """
    return lambda queries: cdist(queries, training)


@dataclass(frozen=True)
class FittedMetric:
    """A semi-metric fitted on training curves.

    Attributes
    ----------
    embed_curves
        Maps curves, one positional argument per term, to their `Embedding`.
    distance_factory
        Defines the distance between coordinates, by default Euclidean.
    compute_features
        Maps the coordinates of a non-Euclidean distance to features suitable for regression.
    fitted_parameters
        The arrays from which the metric can be rebuilt without fitting it again.
    """

    embed_curves: Callable[..., Embedding]
    distance_factory: DistanceFactory = bind_euclidean_distances
    compute_features: Callable[[FloatArray], FloatArray] = np.asarray
    fitted_parameters: FittedParameters = field(default_factory=dict)

    @property
    def is_euclidean(self) -> bool:
        """Whether the distance is the Euclidean distance between the coordinates."""
        return self.distance_factory is bind_euclidean_distances


@compile_cached
def _fill_projections(
    values: FloatArray, center: FloatArray, axes: FloatArray, out: FloatArray
) -> None:
    """Write `(values - center) @ axes.T` to `out`.

    Unlike with BLAS, the rounding of a row does not depend on the other rows in the batch.
    """
    centered = np.empty(values.shape[1])
    for row in range(len(values)):
        for column in range(len(centered)):
            centered[column] = values[row, column] - center[column]
        for axis in range(len(axes)):
            total = 0.0
            for column in range(len(centered)):
                total += centered[column] * axes[axis, column]
            out[row, axis] = total


@compile_cached
def _fill_weighted_norms(values: FloatArray, sensitivities: FloatArray, out: FloatArray) -> None:
    """Write to `out` the Euclidean norm of each row of `values * sensitivities`."""
    for row in range(len(values)):
        total = 0.0
        for column in range(len(sensitivities)):
            total += (values[row, column] * sensitivities[column]) ** 2
        out[row] = np.sqrt(total)


def project_rows(values: FloatArray, center: FloatArray, axes: FloatArray) -> FloatArray:
    """Return `(values - center) @ axes.T`, with rounding that is independent of the batch."""
    coords = np.empty((len(values), len(axes)))
    _fill_projections(
        ensure_writable_contiguous(values), center, ensure_writable_contiguous(axes), coords
    )
    return coords


def ensure_writable_contiguous(array: FloatArray) -> FloatArray:
    """Return `array` as a writable C-contiguous array, copying it only if necessary.

    Numba compiles a loop once per layout, so all loops receive this one.
    """
    has_layout = array.flags.c_contiguous and array.flags.writeable
    return array if has_layout else np.array(array, order="C")


def estimate_median_row(values: FloatArray) -> FloatArray:
    """Return the column medians of an evenly spaced subsample of the rows of `values`.

    It is robust to outlying curves, so centring on it loses no precision.
    """
    sorted_subsample = np.sort(values[:: len(values) // _MEDIAN_SAMPLE_SIZE + 1], axis=0)
    median: FloatArray = sorted_subsample[len(sorted_subsample) // 2].copy()
    return median


def build_tolerance_function(
    training: FloatArray, sensitivities: FloatArray
) -> Callable[[FloatArray], FloatArray]:
    """Return a function from values `[curve, column]` to each curve's rounding tolerance.

    A unit change in column j changes a distance by `sensitivities[j]`. The tolerance also covers
    the rounding error of a typical row of `training`.
    """
    magnitudes = np.abs(training[:: len(training) // _MEDIAN_SAMPLE_SIZE + 1])
    typical_norm = float(np.linalg.norm(estimate_median_row(magnitudes) * sensitivities))

    def compute_tolerance(values: FloatArray) -> FloatArray:
        norms = np.empty(len(values))
        _fill_weighted_norms(ensure_writable_contiguous(values), sensitivities, norms)
        return RELATIVE_ROUNDING_ERROR * (norms + typical_norm)

    return compute_tolerance


def build_linear_metric(
    training: Curves, axes: FloatArray, distance_factory: DistanceFactory | None = None
) -> FittedMetric:
    """Return the metric whose coordinates are the centred curves projected on the rows of `axes`.

    A one-dimensional `axes` scales each value instead. The distance between coordinates is
    Euclidean unless `distance_factory` is given.
    """
    center = estimate_median_row(training.flat)
    sensitivities = np.abs(axes) if axes.ndim == 1 else np.linalg.norm(axes, axis=0)
    compute_tolerance = build_tolerance_function(training.flat, sensitivities)

    def embed_curves(curves: Curves) -> Embedding:
        if axes.ndim == 2:
            coords = project_rows(curves.flat, center, axes)
        else:
            coords = curves.flat - center
            coords *= axes
        return Embedding(coords, compute_tolerance(curves.flat))

    return FittedMetric(embed_curves, distance_factory or bind_euclidean_distances)
