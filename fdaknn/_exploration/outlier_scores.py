"""Outlier scores: each curve's distance to its k-th neighbour, divided by a threshold.

That distance is the curve's radius. The spread is the upper quartile of the pairwise distances.
"""

import numpy as np
from scipy.stats import median_abs_deviation, norm

from fdaknn._api.distance_matrix import split_row_blocks
from fdaknn._exploration.metric_sample import MetricSample, build_block_distance_function
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.parallel import map_parallel

# The minimum sample size for outlier detection, at which k is 2. A heuristic.
MIN_OUTLIER_SAMPLE_SIZE = 8
# The maximum numbers of curves among which neighbours are searched, and from which the spread is
# estimated. Heuristics that keep the time linear in n.
_MAX_NEIGHBOR_CANDIDATES = 1000
_SPREAD_SAMPLE_SIZE = 100
# k is the number of reference curves over `_CURVES_PER_NEIGHBOR`, and at least `_MIN_NEIGHBORS`
# if the sample is large enough. Both are heuristics.
_CURVES_PER_NEIGHBOR = 20
_MIN_NEIGHBORS = 10

# The remaining constants define the threshold. They were chosen to balance false positives on
# skewed curves against missed outliers, on simulations and real data sets like those of
# benchmarks/outliers.py (see docs/exploring.md).

# Radii are raised to at least the spread divided by this, so that duplicates have a finite log.
_RADIUS_FLOOR_DIVISOR = 100
# The standard deviation of the log radii's upper tail is estimated from the median and this
# quantile, and is at least `_MIN_TAIL_DEVIATION`.
_TAIL_QUANTILE = 0.8
_MIN_TAIL_DEVIATION = 0.01
# The top `_TOP_FRACTION` of the radii are outliers if they exceed the inner fence, which is this
# many tail deviations above the median and at least the spread.
_INNER_FENCE_DEVIATIONS = 4
_TOP_FRACTION = 0.004
# Multiplies the quantile of the radii, so that the curve at that quantile scores clearly below 1.
_QUANTILE_MARGIN = 1.01
# Any radius is an outlier if it exceeds both of these, which form the outer fence.
_OUTER_FENCE_DEVIATIONS = 8
_OUTER_FENCE_SPREADS = 4
# A radius above a gap is an outlier only if it exceeds both of these: robust standard deviations
# above the median, and a multiple of the spread.
_MIN_GAP_DEVIATIONS = 3
_MIN_GAP_SPREADS = 0.85
# The gap below the i largest radii of clean data is falsely significant with probability this
# rate times n / i², so the expected proportion flagged is this rate times a harmonic sum.
_FALSE_GAP_RATE = 1e-3
# Beyond the inner fence that probability is multiplied by this factor. It is capped in any case.
_FENCE_RATE_FACTOR = 5
_MAX_GAP_SIGNIFICANCE = 0.05
# A larger proportion of the curves above a gap is a cluster, and not a set of outliers.
_MAX_OUTLIER_FRACTION = 0.15
# The bounds on the number of spacings below a gap that are requested to estimate the tail's scale,
# and the minimum number that must be available.
_SPACING_COUNT_RANGE = (8, 25)
_MIN_SPACINGS = 4


def compute_neighbor_rank(n: int) -> int:
    """Return k for `n` curves: 5% of the reference curves, at least 10 and at most `n` / 4.

    A group of up to k similar outliers cannot mask one another.
    """
    reference_count = min(n, _MAX_NEIGHBOR_CANDIDATES)
    return min(max(_MIN_NEIGHBORS, reference_count // _CURVES_PER_NEIGHBOR), n // 4)


def compute_outlier_scores(sample: MetricSample) -> FloatArray:
    """Return the scores `[row, metric]`: radii divided by their threshold, so outliers exceed 1.

    There is one column per term and, if there are several terms, a last for their joint distance.
    """
    reference = sample.select_reference_rows(_MAX_NEIGHBOR_CANDIDATES)
    subsample = sample.select_reference_rows(_SPREAD_SAMPLE_SIZE)
    n, k, distance_functions = len(sample), compute_neighbor_rank(len(sample)), []
    for metric, curves in zip(sample.term_metrics, sample.rows.inputs, strict=True):
        embedding = metric.embed_curves(curves)
        distance_functions.append(
            build_block_distance_function(metric, embedding, embedding.take(reference))
        )
    sampled_distances = [compute_block(subsample) for compute_block in distance_functions]
    # Terms are scaled by their median distance, which unlike a mean square is robust to outliers.
    scales = [
        np.median(matrix[matrix > 0]) if matrix.any() else np.inf for matrix in sampled_distances
    ]
    factors = np.sqrt([term.weight for term in sample.metric_spec]) / scales

    def append_joint_distances(matrices: list[FloatArray]) -> list[FloatArray]:
        """Return the terms' distance `matrices` and, if there are several, their joint distance."""
        if len(matrices) == 1:
            return matrices
        squares = ((matrix * factor) ** 2 for matrix, factor in zip(matrices, factors, strict=True))
        return [*matrices, np.sqrt(sum(squares))]

    def compute_radii(rows: slice) -> FloatArray:
        """Return the radii `[row, metric]` of `rows`, excluding each curve itself."""
        is_self = np.arange(*rows.indices(n))[:, None] == reference
        term_distances = [compute_block(rows) for compute_block in distance_functions]
        matrices = (
            np.where(is_self, np.inf, matrix) for matrix in append_joint_distances(term_distances)
        )
        return np.column_stack([np.partition(matrix, k - 1)[:, k - 1] for matrix in matrices])

    blocks = split_row_blocks(n, len(reference))
    radii_by_metric = np.vstack(list(map_parallel(compute_radii, blocks, "Outliers"))).T
    spreads = [np.quantile(matrix, 0.75) for matrix in append_joint_distances(sampled_distances)]
    scores = [
        radii / _compute_outlier_threshold(radii, spread, len(distance_functions))
        for radii, spread in zip(radii_by_metric, spreads, strict=True)
    ]
    return np.column_stack(scores)


def _compute_outlier_threshold(radii: FloatArray, spread: float, n_terms: int) -> float:
    """Return the radius above which a curve is an outlier; infinity if all `radii` are zero.

    A fixed number of standard deviations would flag the long tail of skewed data. So only the top
    few radii of a large sample are flagged for exceeding the inner fence; any other must be above
    a significant gap, or exceed the outer fence.
    """
    if not radii.any():
        return np.inf
    radius_floor = (spread or radii[radii > 0].min()) / _RADIUS_FLOOR_DIVISOR
    log_radii = np.log(np.maximum(radii, radius_floor))
    median, upper = np.quantile(log_radii, [0.5, _TAIL_QUANTILE])
    deviation = max((upper - median) / norm.ppf(_TAIL_QUANTILE), _MIN_TAIL_DEVIATION)
    # At a low intrinsic dimension, neighbours are so close that a moderate radius is many
    # deviations above the median. Each bound therefore also has a minimum relative to `spread`.
    inner_fence = max(np.exp(median + _INNER_FENCE_DEVIATIONS * deviation), spread)
    outer_fence = max(
        np.exp(median + _OUTER_FENCE_DEVIATIONS * deviation), _OUTER_FENCE_SPREADS * spread
    )
    robust_deviation = median_abs_deviation(log_radii, scale="normal")
    min_gap_radius = max(
        np.exp(median + _MIN_GAP_DEVIATIONS * robust_deviation), _MIN_GAP_SPREADS * spread
    )
    top_radius = np.quantile(radii, 1 - _TOP_FRACTION, method="higher")
    fence_threshold = np.clip(top_radius * _QUANTILE_MARGIN, inner_fence, outer_fence)
    log_gap_threshold = _find_gap_threshold(
        log_radii, np.log(min_gap_radius), np.log(inner_fence), spread, n_terms
    )
    return float(min(fence_threshold, np.exp(log_gap_threshold)))


def _find_gap_threshold(
    log_radii: FloatArray, min_log_radius: float, log_fence: float, spread: float, n_terms: int
) -> float:
    """Return a log radius inside the lowest significant gap in `log_radii`; infinity if none.

    The result is at least `min_log_radius`. Gaps below a value that exceeds `log_fence` are
    tested at a higher significance level, and every level is divided by `n_terms` (Bonferroni).

    In an exponential tail, the gap below the i-th largest value, times i, has the same
    exponential distribution for every i (Rényi's representation).
    """
    negated, counts = np.unique(-log_radii, return_counts=True)
    descending, counts_above = -negated, np.cumsum(counts)[:-1]
    spacings, n, threshold = counts_above * np.diff(negated), len(log_radii), np.inf
    max_outliers = max(_MAX_OUTLIER_FRACTION * n, 2)
    is_candidate = (counts_above <= max_outliers) & (descending[:-1] > min_log_radius)
    for index in np.flatnonzero(is_candidate):
        tail_spacings = spacings[index + 1 :][: np.clip(n // 4, *_SPACING_COUNT_RANGE)]
        rate_factor = _FENCE_RATE_FACTOR if descending[index] > log_fence else 1
        uncapped = rate_factor * _FALSE_GAP_RATE * n / counts_above[index] ** 2
        significance = min(uncapped, _MAX_GAP_SIGNIFICANCE) / n_terms
        if len(tail_spacings) < _MIN_SPACINGS:
            # The remaining radii are tied, so there is no tail to estimate: require a doubling.
            critical_width = np.log(2)
        else:
            # One exponential exceeds r times the sum of m others with probability (1 + r)^-m.
            critical_ratio = significance ** (-1 / len(tail_spacings)) - 1
            critical_width = critical_ratio * tail_spacings.sum() / counts_above[index]
        # A gap that triples the radius, or doubles it beyond 2 spreads, is always significant.
        max_ratio = 2 if np.exp(descending[index]) > 2 * spread else 3
        critical_width = min(critical_width, np.log(max_ratio))
        if descending[index] > descending[index + 1] + critical_width:
            threshold = max(descending[index + 1] + critical_width, min_log_radius)
    return float(threshold)
