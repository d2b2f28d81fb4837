"""The support of a response, and conditional distributions that are confined to it."""

from typing import NamedTuple, Self

import numpy as np

from fdaknn._inference.distribution import KernelMixture
from fdaknn._models.base.learner import Learner
from fdaknn._utils.arrays import FloatArray

# The smallest or largest response is a limit if it is shared by this many units, and by this
# fraction of them, as 0 is among counts (heuristics). By exchangeability, a new response falls
# beyond it with a probability of at most 1 / (n + 1).
_MIN_TIE_COUNT, _MIN_TIE_FRACTION = 5, 0.02
# The families whose response is a count, if all training values are integers.
_COUNT_FAMILIES = ("poisson", "negative_binomial")
# The distance from a limit, in mean absolute residuals, within which smoothing is on the log scale.
# Set on gamma noise of shapes 0.2 to 5.
_LOG_SCALE_WIDTH = 1.0
# The number of times that the search for a mode halves its step, which starts at one bandwidth.
_MODE_HALVING_COUNT = 20


class Support(NamedTuple):
    """The possible values of a response.

    Attributes
    ----------
    limits
        The lower and upper limits `[side, column]`.
    offset
        The response's offset, which estimates exclude.
    is_attained
        Whether some training response equals a limit, which then has a probability of its own.
    is_integer
        Whether the response is a count.
    """

    limits: FloatArray
    offset: FloatArray | float
    is_attained: bool
    is_integer: bool

    @property
    def has_open_limit(self) -> bool:
        """Whether a limit is finite, but has no probability of its own."""
        return bool(np.isfinite(self.limits).any()) and not (self.is_attained or self.is_integer)

    @property
    def centered_limits(self) -> FloatArray:
        """`limits` minus `offset`, rounded so that adding it back excludes no response."""
        centered, directions = self.limits - self.offset, np.array([[-1], [1]])
        is_inward = directions * (centered + self.offset) < directions * self.limits
        return np.where(is_inward, np.nextafter(centered, directions * np.inf), centered)


def find_support(learner: Learner, uses_ties: bool) -> Support:
    """Return the support of the learner's family, or with `uses_ties` one set by tied extremes.

    Ties follow a shift of the response, which a limit at 0 for any positive response would not.
    """
    problem, family = learner.problem, learner.family
    y, offset = problem.response.observed, problem.response.offset
    limits = np.stack([np.broadcast_to(end + offset, y.shape[1]) for end in learner.response_range])
    min_count = max(_MIN_TIE_COUNT, _MIN_TIE_FRACTION * problem.n_units)
    uses_ties, is_attained = uses_ties and bool(np.isinf(limits).all()), False
    for side, extremes in enumerate([y.min(axis=0), y.max(axis=0)]):
        if uses_ties:
            tie_counts = np.count_nonzero(problem.sum_by_unit(1.0 * (y == extremes)), axis=0)
            limits[side] = np.where(tie_counts >= min_count, extremes, limits[side])
        is_attained |= bool((limits[side] == extremes).any())
    is_count = family is not None and family.name in _COUNT_FAMILIES
    return Support(limits, offset, is_attained, is_count and bool((y == y.round()).all()))


class _BoundaryTransform(NamedTuple):
    """A map of each query's interval from `low` to `high` onto the real line.

    It is logarithmic within about `width` of a limit, and the identity far from both. A kernel of
    constant bandwidth on its scale therefore narrows in proportion to the distance from a limit.
    Arguments and results have the queries on their last axis.
    """

    low: FloatArray
    high: FloatArray
    width: float

    @classmethod
    def from_support(
        cls, support: Support, means: FloatArray, scales: FloatArray, width: float
    ) -> Self:
        """Return the map of residuals about `means`; the identity if no limit is open."""
        limits = support.limits if support.has_open_limit else np.array([[-np.inf], [np.inf]])
        low, high = (limits - (means + support.offset)) / scales
        return cls(low, high, width)

    def _compute_damping(self, values: FloatArray) -> FloatArray:
        """Return `1 - exp(-distance / width)` for the distances `[side, ...]` to the limits."""
        with np.errstate(invalid="ignore"):  # An infinite value at an infinite limit gives NaN.
            distances = np.array([values - self.low, self.high - values]) / self.width
        return np.asarray(-np.expm1(-np.fmax(distances, np.finfo(float).eps)))

    def transform(self, values: FloatArray) -> FloatArray:
        """Return `values` on the unbounded scale."""
        lower, upper = self._compute_damping(values)
        return np.asarray(values + self.width * np.log(lower / upper))

    def compute_derivative(self, values: FloatArray) -> FloatArray:
        """Return the derivative of `transform` at `values`."""
        return np.asarray(np.sum(1 / self._compute_damping(values), axis=0) - 1)

    def inverse_transform(self, values: FloatArray) -> FloatArray:
        """Return the values that `transform` maps to `values`."""
        lower, upper = np.logaddexp(
            0, np.array([self.low - values, values - self.high]) / self.width
        )
        return np.asarray(values + self.width * (lower - upper))


def transform_residuals(
    residuals: FloatArray, means: FloatArray, scales: FloatArray, support: Support
) -> tuple[FloatArray, float]:
    """Return standardised `residuals[row]` on an unbounded scale, and the transform's width.

    Each row is transformed by its own distance to the limits, so that a response near a limit
    stays near it for a query with another mean.
    """
    width = _LOG_SCALE_WIDTH * float(np.abs(residuals).mean()) or 1.0
    return _BoundaryTransform.from_support(support, means, scales, width).transform(
        residuals
    ), width


class ResponseDistribution:
    """The distribution of `means + scales * residual` for each query, confined to `support`.

    `mixture` and `width` describe residuals from `transform_residuals`, which keeps them within an
    open limit. Probability beyond any other limit is moved to it. Counts are rounded. `means`
    exclude the offset, which the arguments and results of all methods include.
    """

    def __init__(
        self,
        mixture: KernelMixture,
        means: FloatArray,
        scales: FloatArray,
        support: Support,
        width: float,
    ) -> None:
        self._mixture, self._means, self._scales = mixture, means + support.offset, scales
        self._is_integer, self._has_open_limit = support.is_integer, support.has_open_limit
        self._low, self._high = support.limits[:, 0]
        self._boundary = _BoundaryTransform.from_support(support, means, scales, width)

    def _standardize(self, y: FloatArray | float) -> FloatArray:
        """Return each query's residual at which the response is `y`."""
        return np.asarray((y - self._means) / self._scales)

    def _to_responses(self, values: FloatArray) -> FloatArray:
        """Return the responses in the support that are nearest to the mixture's `values`."""
        residuals = self._boundary.inverse_transform(values)
        y = np.clip(self._means + self._scales * residuals, self._low, self._high)
        return np.asarray(np.round(y) if self._is_integer else y)

    def compute_cdf(self, y: FloatArray | float) -> FloatArray:
        """Return each query's probability of a response of at most `y`."""
        residuals = self._standardize(np.floor(y) + 0.5 if self._is_integer else y)
        probabilities = self._mixture.compute_cdf(self._boundary.transform(residuals))
        return np.select([y < self._low, y >= self._high], [0, 1], probabilities)

    def compute_density(self, y: FloatArray | float) -> FloatArray:
        """Return each query's density at `y`; for counts, the probability of `floor(y)`."""
        if self._is_integer:
            return self.compute_cdf(y) - self.compute_cdf(y - 1)
        residuals = self._standardize(y)
        density = self._mixture.compute_density(self._boundary.transform(residuals))
        density *= self._boundary.compute_derivative(residuals) / self._scales
        return np.where((self._low <= y) & (y <= self._high), density, 0.0)

    def compute_quantile(self, level: float) -> FloatArray:
        """Return each query's smallest response at which the distribution function is `level`."""
        return self._to_responses(self._mixture.compute_quantile(level))

    def _select_densest(self, values: FloatArray) -> FloatArray:
        """Return each query's entry of the mixture's `values[candidate, query]` of top density."""
        best_indices = np.argmax(
            [self.compute_density(y) for y in self._to_responses(values)], axis=0
        )
        return np.asarray(values[best_indices, np.arange(values.shape[1])])

    def find_mode(self) -> FloatArray:
        """Return each query's response with the highest density."""
        mixture = self._mixture
        if self._has_open_limit:  # The transform's derivative moves the mode from the mixture's.
            values = self._select_densest(mixture.list_mode_starts())
            for step in 0.5 ** np.arange(_MODE_HALVING_COUNT):
                values = self._select_densest(
                    values + np.outer([0, -step, step], mixture.bandwidth)
                )
            return self._to_responses(values)
        values = mixture.find_mode(self._standardize(self._low), self._standardize(self._high))
        if self._is_integer:
            mode = self._to_responses(values)
            counts = np.array([np.zeros_like(mode), mode - 1, mode, mode + 1])
            values = self._select_densest(
                np.vstack([self._standardize(counts), mixture.list_mode_starts()])
            )
        return self._to_responses(values)
