"""The conditional distribution: the prediction plus the neighbours' out-of-sample residuals."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from fdaknn._curves.predictors import Predictors
from fdaknn._inference.auxiliary import adapt_predictors
from fdaknn._models.knn.candidate_grid import build_geometric_counts
from fdaknn._models.knn.cross_validation import NeighborsCV
from fdaknn._neighbors.neighbor_index import Queries
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._utils.arrays import FloatArray, IntArray, find_first_minimum
from fdaknn._weights.local_fits import LocalFit
from fdaknn._weights.smoother import Smoother

# Range of the candidate numbers of neighbours, and the ratio between consecutive candidates
# (heuristics).
_MIN_K, _MAX_K = 20, 1000
_K_RATIO = 1.6
# Maximum number of rows on which candidates are scored, which bounds the cost (heuristic).
_MAX_TUNING_ROWS = 400
# Replaces the 0.9 in Silverman's rule for the bandwidth, which would widen the quantiles
# (heuristic).
_BANDWIDTH_FACTOR = 0.8
# Standard deviation over mean absolute deviation for a normal distribution: √(π/2), rounded.
_SD_PER_ABSOLUTE_DEVIATION = 1.25
# Iteration limits of the searches for a quantile and for the mode (heuristics).
_MAX_QUANTILE_ITERATIONS, _MAX_MODE_ITERATIONS = 100, 60
# The search for the mode starts at the best of these quantiles. Its Newton steps are safeguarded
# by a minimum curvature, and by a maximum length in bandwidths (heuristics).
_MODE_START_LEVELS = np.linspace(0.02, 0.98, 25)
_MIN_MODE_CURVATURE, _MAX_MODE_STEP = 0.05, 0.3


class KernelMixture:
    """A weighted Gaussian kernel density estimate for each query.

    `values` and `weights` have shape `[query, component]`; shorter rows are padded with zero
    weights. Bandwidths follow Silverman's rule, within `min_bandwidth` and `max_bandwidth`.
    """

    def __init__(
        self,
        values: FloatArray,
        weights: FloatArray,
        min_bandwidth: FloatArray | float,
        max_bandwidth: FloatArray | float = np.inf,
    ) -> None:
        order = np.argsort(values, axis=1)
        self.values = np.take_along_axis(values, order, axis=1)
        self.weights = np.take_along_axis(weights, order, axis=1)
        self._midpoint_cdf = np.cumsum(self.weights, axis=1) - self.weights / 2
        self._mean = self._average_components(self.values)
        self._sd = np.sqrt(self._average_components((self.values - self._mean[:, None]) ** 2))
        # Silverman's rule, with 1 / Σw² as the sample size. The mean absolute deviation is robust
        # to outliers, and is continuous in the weights.
        absolute_deviations = np.abs(self.values - self._mean[:, None])
        robust_sd = _SD_PER_ABSOLUTE_DEVIATION * self._average_components(absolute_deviations)
        size_factor = self._average_components(self.weights) ** 0.2
        bandwidth = _BANDWIDTH_FACTOR * np.minimum(self._sd, robust_sd) * size_factor
        self.bandwidth = np.clip(bandwidth, min_bandwidth, max_bandwidth)

    def add_noise(self, sds: FloatArray) -> KernelMixture:
        """Return the mixture convolved with normal noise of each query's standard deviation."""
        bandwidth = np.hypot(self.bandwidth, sds)
        return KernelMixture(self.values, self.weights, bandwidth, bandwidth) if sds.any() else self

    def _average_components(self, component_values: FloatArray) -> FloatArray:
        """Return each query's weighted mean of `component_values[query, component]`."""
        means: FloatArray = np.einsum("ij,ij->i", self.weights, component_values)
        return means

    def _standardize_values(self, y: FloatArray) -> FloatArray:
        """Return `(y - values) / bandwidth` for each query and component, clipped to ±40."""
        u: FloatArray = np.clip((y[:, None] - self.values) / self.bandwidth[:, None], -40, 40)
        return u

    def compute_crps(self, y: FloatArray) -> FloatArray:
        """Return each query's continuous ranked probability score at `y`, without smoothing."""
        half_mean_difference = self._average_components(self.values * (2 * self._midpoint_cdf - 1))
        mean_error = self._average_components(np.abs(self.values - y[:, None]))
        score: FloatArray = mean_error - half_mean_difference
        return score

    def compute_cdf(self, y: FloatArray) -> FloatArray:
        """Return each query's distribution function at its entry of `y`."""
        return np.minimum(self._average_components(ndtr(self._standardize_values(y))), 1.0)

    def compute_density(self, y: FloatArray) -> FloatArray:
        """Return each query's density at its entry of `y`."""
        kernel_means = self._average_components(np.exp(-(self._standardize_values(y) ** 2) / 2))
        density: FloatArray = kernel_means / (self.bandwidth * np.sqrt(2 * np.pi))
        return density

    def _compute_empirical_quantile(self, level: float) -> FloatArray:
        """Return each query's quantile at `level`, without smoothing."""
        counts = (self._midpoint_cdf < level).sum(axis=1)
        indices = np.minimum(counts, self.values.shape[1] - 1)
        return np.asarray(self.values[np.arange(len(indices)), indices])

    def compute_quantile(self, level: float) -> FloatArray:
        """Return each query's quantile at `level`, by Newton's method safeguarded by bisection."""
        low, high = (self.values[:, end] + self.bandwidth * ndtri(level) for end in (0, -1))
        y = np.clip(self._compute_empirical_quantile(level), low, high)
        for _ in range(_MAX_QUANTILE_ITERATIONS):
            excess = self.compute_cdf(y) - level
            converged = (np.abs(excess) < 1e-12 * level) | (high - low <= 1e-10 * self.bandwidth)
            if converged.all():
                break
            low, high = np.where(excess < 0, y, low), np.where(excess > 0, y, high)
            with np.errstate(all="ignore"):
                newton_iterate = y - excess / self.compute_density(y)
            is_bracketed = (newton_iterate > low) & (newton_iterate < high)
            y = np.where(converged, y, np.where(is_bracketed, newton_iterate, (low + high) / 2))
        return y

    def list_mode_starts(self) -> FloatArray:
        """Return the values `[start, query]` from which a search for the mode may start."""
        return np.array([self._compute_empirical_quantile(level) for level in _MODE_START_LEVELS])

    def find_mode(
        self, low: FloatArray | float = -np.inf, high: FloatArray | float = np.inf
    ) -> FloatArray:
        """Return each query's mode in [`low`, `high`], by Newton's method from the best start."""
        starts = np.clip(self.list_mode_starts(), low, high)
        best_indices = np.argmax([self.compute_density(start) for start in starts], axis=0)
        y: FloatArray = starts[best_indices, np.arange(starts.shape[1])]
        for _ in range(_MAX_MODE_ITERATIONS):
            u = self._standardize_values(y)
            kernel_values = np.exp(-(u**2) / 2)
            kernel_means = self._average_components(kernel_values) + 1e-300
            curvature = 1 - self._average_components(kernel_values * u**2) / kernel_means
            gradient = -self._average_components(kernel_values * u) / kernel_means
            step = gradient / np.maximum(curvature, _MIN_MODE_CURVATURE)
            step = np.clip(step, -_MAX_MODE_STEP, _MAX_MODE_STEP)
            y = np.clip(y + self.bandwidth * step, low, high)
            if np.abs(step).max() < 1e-11:
                break
        return y


def _estimate_values_per_query(smoother: Smoother) -> int:
    """Return roughly how many numbers one query's mixture needs, which sets the block size."""
    return 16 * (smoother.search_limit[0] + int(smoother.neighbor_index.unique_curves.counts.max()))


class ResidualDistribution:
    """The conditional distribution of a scalar residual, estimated from a query's neighbours.

    The semi-metric (one of `validations`) and k minimise the leave-one-out continuous ranked
    probability score (CRPS) of `residuals[row, 0]`.
    """

    def __init__(self, validations: list[NeighborsCV], residuals: FloatArray) -> None:
        problem = validations[0].problem
        y = problem.y[:, 0]
        subsample_indices = problem.select_subsample(_MAX_TUNING_ROWS)
        self._residuals = residuals[:, 0]
        self._min_bandwidth = 1e-9 * y.std() or 1e-100
        # The rows of a group say little more about a tail than one of them does.
        max_k = min(_MAX_K, len(y))
        min_k = min(round(_MIN_K * (len(y) / problem.n_units) ** 2), max_k)
        sizes = build_geometric_counts(min_k, max_k, _K_RATIO)
        local_fit = LocalFit(sizes)
        crps = [
            self._compute_mean_crps(
                Smoother(validation.neighbor_index, validation.weighting, local_fit),
                subsample_indices,
            )
            for validation in validations
        ]
        best_index = int(find_first_minimum(np.concatenate(crps)))
        validation_index, candidate = divmod(best_index, len(local_fit))
        self._validation = validations[validation_index]
        self._smoother = Smoother(
            self._validation.neighbor_index,
            self._validation.weighting,
            local_fit.select_candidate(candidate),
        )

    def _compute_mean_crps(self, smoother: Smoother, subsample_indices: IntArray) -> FloatArray:
        """Return the mean leave-one-out CRPS over `subsample_indices`, for each candidate k."""

        def score_block(lists: NeighborLists) -> tuple[FloatArray]:
            training_rows = subsample_indices[lists.rows]
            mixtures = (
                self._build_mixture(smoother, lists, candidate, training_rows)
                for candidate in range(len(smoother.local_fit))
            )
            residuals = self._residuals[training_rows]
            return (np.column_stack([mixture.compute_crps(residuals) for mixture in mixtures]),)

        neighbor_index = smoother.neighbor_index
        (row_scores,) = neighbor_index.collect_blocks(
            score_block,
            subsample_indices,
            smoother.search_limit,
            _estimate_values_per_query(smoother),
            "unit",
        )
        return np.asarray(row_scores.mean(axis=0))

    def _build_mixture(
        self,
        smoother: Smoother,
        lists: NeighborLists,
        candidate: int,
        excluded_rows: IntArray | None,
    ) -> KernelMixture:
        """Return the mixture of the neighbours' residuals, at the k with index `candidate`.

        `excluded_rows`, if not None, has one training row for each query, which gets zero weight.
        """
        weight_block = smoother.compute_weights(lists, candidate)
        unique_curves = smoother.neighbor_index.unique_curves
        query_indices, row_indices, _, pair_weights = weight_block.expand_to_rows(unique_curves)
        first_pairs = np.searchsorted(query_indices, np.arange(len(lists)))
        component_indices = np.arange(len(query_indices)) - first_pairs[query_indices]
        values = np.repeat(
            self._residuals[row_indices[first_pairs], None], component_indices.max() + 1, axis=1
        )
        weights = np.zeros_like(values)
        values[query_indices, component_indices] = self._residuals[row_indices]
        if excluded_rows is not None:
            pair_weights = pair_weights * (row_indices != excluded_rows[query_indices])
        weights[query_indices, component_indices] = pair_weights
        return KernelMixture(values, weights, self._min_bandwidth)

    def evaluate_mixtures(
        self,
        predictors: Predictors | None,
        function: Callable[[KernelMixture, IntArray], FloatArray],
    ) -> FloatArray:
        """Apply `function(mixture, row_indices)` to each block of `predictors`, and concatenate.

        If `predictors` is None, the queries are the training rows, each with its unit left out.
        """
        smoother, neighbor_index = self._smoother, self._validation.neighbor_index
        queries: Queries = neighbor_index.rows
        if predictors is not None:
            inputs = adapt_predictors(self._validation, predictors).inputs
            queries = neighbor_index.metric.embed_curves(*inputs)

        def process_block(lists: NeighborLists) -> tuple[FloatArray]:
            excluded_rows = lists.rows if predictors is None else None
            return (function(self._build_mixture(smoother, lists, 0, excluded_rows), lists.rows),)

        return neighbor_index.collect_blocks(
            process_block,
            queries,
            smoother.search_limit,
            _estimate_values_per_query(smoother),
            "unit" if predictors is None else "nothing",
        )[0]
