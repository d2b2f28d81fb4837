"""The covariance functions of kriging, which depend on distance alone, and distance helpers."""

from collections.abc import Callable

import numpy as np

from fdaknn._models.kriging.constants import KRIGING
from fdaknn._semimetrics.fitted_metric import Embedding, FittedMetric
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_value


def _build_matern_variogram(length: float) -> Callable[[FloatArray], FloatArray]:
    """Return the Matérn 3/2 variogram of scale `length`, as a function of squared distance."""

    def evaluate_variogram(squares: FloatArray) -> FloatArray:
        r = np.sqrt(3 * squares) / length
        return np.asarray(1 - (1 + r) * np.exp(-r))

    return evaluate_variogram


def _build_gaussian_variogram(length: float) -> Callable[[FloatArray], FloatArray]:
    """Return the Gaussian variogram of scale `length`, as a function of squared distance."""
    return lambda squares: -np.expm1(-squares / (2 * length**2))


# The variogram of each covariance, as a function of the squared distance over its median. Weights
# that sum to 1 depend only on the variogram, so the linear covariance needs no coordinates. The
# length scales are heuristics, and docs/methods.md lists them.
VARIOGRAMS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "linear": np.asarray,
    "short matern": _build_matern_variogram(0.8),
    "matern": _build_matern_variogram(3.2),
    "gaussian": _build_gaussian_variogram(1.6),
    "long gaussian": _build_gaussian_variogram(4.8),
}
# The default candidates for the noise variance, relative to a variogram of 1 at the median
# distance. Below 1e-8 a solution would lose over half of its digits; 1e3 gives about the mean.
NUGGETS = 10.0 ** np.arange(-8, 3.1, 0.5)
# A multiple of the tile heights of BLAS kernels, so that no row falls in a partial tile.
_ROWS_PER_PRODUCT = 48


def compute_covariances(name: str, squares: FloatArray) -> FloatArray:
    """Return the covariance `name`, up to an additive constant, at the squared distances `squares`.

    `squares` is in units of the median squared distance, at which the result is -1.
    """
    variogram = VARIOGRAMS[name]
    return np.asarray(variogram(squares) / -variogram(np.ones(1)))


def describe_kriging(covariance: str, nugget: float) -> str:
    """Return the description of a kriging model for a summary."""
    return f"kriging, {covariance} covariance with nugget {format_value(nugget)}"


def compute_nugget_shift(min_eigenvalue: float) -> float:
    """Return the increase in the nugget that makes up for a negative `min_eigenvalue`.

    A non-Euclidean distance can give a covariance matrix that is not positive semi-definite.
    """
    return KRIGING.indefinite_shift_factor * max(-min_eigenvalue, 0.0)


def multiply_batch_invariant(rows: FloatArray, matrix: FloatArray) -> FloatArray:
    """Return `rows @ matrix`, in blocks of fixed height.

    A row's rounding error is then independent of the other rows.
    """
    padded = np.zeros((len(rows) + -len(rows) % _ROWS_PER_PRODUCT, rows.shape[1]))
    padded[: len(rows)] = rows
    product = padded.reshape(-1, _ROWS_PER_PRODUCT, rows.shape[1]) @ matrix
    return np.asarray(product.reshape(len(padded), matrix.shape[1])[: len(rows)])


def compute_squared_distances(
    metric: FittedMetric, training: FloatArray, queries: FloatArray | None = None
) -> FloatArray:
    """Return the squared distances `[query, training row]` between coordinates under `metric`.

    Without `queries`, return the symmetric matrix among the `training` rows.
    """
    if not metric.is_euclidean:
        squares = metric.distance_factory(training)(training if queries is None else queries) ** 2
        return (squares + squares.T) / 2 if queries is None else squares
    norms = np.einsum("ij,ij->i", training, training)
    if queries is not None:
        norm_sums = np.sum(queries**2, axis=1)[:, None] + norms
        squares = norm_sums - 2 * multiply_batch_invariant(queries, training.T)
        return np.asarray(np.maximum(squares, 0))
    norm_sums = norms[:, None] + norms
    squares = norm_sums - 2 * (training @ training.T)
    # Remove the cancellation error, so that equal curves have a distance of exactly 0.
    return np.where(squares > 1e-14 * norm_sums, squares, 0.0)


def compute_median_square(squares: FloatArray, embedding: Embedding) -> float:
    """Return the median of the `squares` above the rounding error of `embedding`, or inf."""
    distinct_squares = squares[squares > np.median(embedding.rounding_tolerance) ** 2]
    return float(np.median(distinct_squares)) if distinct_squares.size else np.inf
