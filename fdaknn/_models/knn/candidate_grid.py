"""The default candidates for k and the bandwidth, and a search over them with early stopping.

A grid is a list of stages, each an increasing array of sizes (k or h).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fdaknn._models.base.search import SMALL_SAMPLE
from fdaknn._models.knn.constants import KNN
from fdaknn._models.knn.cross_validation import NeighborsCV
from fdaknn._utils.arrays import FloatArray, find_first_minimum
from fdaknn._weights.local_fits import LocalFit
from fdaknn._weights.rank_weights import BAGGED_LENGTH_FACTOR


def split_into_stages(
    sizes: FloatArray, first_stop: float = np.inf, growth: float = KNN.stage_growth
) -> list[FloatArray]:
    """Split increasing `sizes` into stages that end at `first_stop * growth**i`, for i >= 0."""
    stops = np.searchsorted(sizes, first_stop * growth ** np.arange(60), side="right")
    return np.split(sizes, np.unique(stops[(stops > 0) & (stops < len(sizes))]))


def build_geometric_counts(low: float, high: float, ratio: float) -> FloatArray:
    """Return distinct integers (as floats) from `low` to `high`, growing by about `ratio`."""
    step_count = int(np.ceil(np.log(max(high / low, 1)) / np.log(ratio)))
    return np.unique(np.minimum(np.round(low * ratio ** np.arange(step_count + 1.0)), high))


def build_candidate_grid(validation: NeighborsCV, fit: LocalFit) -> list[FloatArray]:
    """Return the stages of sizes to score under the semi-metric of `validation`.

    If `fit` has sizes, they are the only stage. A signed fit needs more neighbours and costs more
    for each size, so its grid is coarser.
    """
    weighting = validation.weighting
    n = len(validation.problem)
    min_k = validation.min_k
    if len(fit.sizes):
        return [fit.sizes if weighting.has_fixed_bandwidth else fit.sizes[fit.sizes >= min_k]]
    if weighting.has_fixed_bandwidth:
        return _build_bandwidth_grid(validation, fit.has_signed_weights)
    first_stop = KNN.first_stage_size * (KNN.long_stage_factor if fit.has_signed_weights else 1)
    if weighting.resolved_rank_weights == "bagged":
        first_stop = KNN.long_stage_factor * first_stop // BAGGED_LENGTH_FACTOR
    if fit.has_signed_weights:
        smallest_k = min(KNN.signed_min_k, max(min_k, n // 3))
        sizes = build_geometric_counts(smallest_k, n, KNN.signed_k_ratio)
        has_stages = n > KNN.signed_staging_ratio * first_stop
        return split_into_stages(
            sizes, first_stop if has_stages else np.inf, KNN.signed_stage_growth
        )
    max_k = max(min_k, min(n // 2, validation.n_available))
    is_swept = weighting.supports_series_sweep and validation.supports_sweep
    if n <= (SMALL_SAMPLE if is_swept else KNN.unswept_max_exhaustive_rows):
        return [np.arange(min_k, max_k + 1.0)]
    growth = KNN.stage_growth
    if not is_swept and validation.can_subsample:
        first_stop = first_stop // KNN.unswept_stage_divisor
        growth = KNN.unswept_stage_growth
    max_consecutive_k = KNN.first_stage_size if is_swept else KNN.unswept_max_consecutive_k
    ratio = KNN.swept_k_ratio if is_swept else KNN.unswept_k_ratio
    consecutive_sizes = np.arange(min_k, min(max_consecutive_k, max_k) + 1.0)
    geometric_sizes = build_geometric_counts(max_consecutive_k, max_k, ratio)
    return split_into_stages(np.union1d(consecutive_sizes, geometric_sizes), first_stop, growth)


def _build_bandwidth_grid(validation: NeighborsCV, is_signed: bool) -> list[FloatArray]:
    """Return stages of bandwidths, from near the nearest-neighbour distance to a large distance."""
    neighbor_index, problem = validation.neighbor_index, validation.problem
    is_untruncated = validation.weighting.is_untruncated
    rows = problem.select_subsample(KNN.bandwidth_sample_rows)
    nearest, farthest = neighbor_index.collect_blocks(
        lambda lists: (
            lists.find_nearest_nonzero_distances(),
            lists.distances[lists.indptr[1:] - 1],
        ),
        rows,
        (KNN.first_stage_size, 0.0),
    )
    coords = neighbor_index.embedding.coords[rows]
    distances = neighbor_index.metric.distance_factory(coords)(coords)
    large_distance = max(np.quantile(distances, KNN.max_bandwidth_quantile), nearest.max())
    if not nearest.any():
        return [np.array([large_distance or 1.0])]
    if is_signed:
        low_factor = KNN.signed_min_bandwidth_factor
        high_factor = KNN.signed_max_bandwidth_factor
        ratio = KNN.signed_bandwidth_ratio
        max_count = KNN.signed_max_bandwidth_count
    else:
        low_factor = KNN.min_bandwidth_factor
        high_factor = 1
        max_count = KNN.max_bandwidth_count
        ratio = KNN.gaussian_bandwidth_ratio if is_untruncated else KNN.bandwidth_ratio
    low = np.median(nearest[nearest > 0]) * low_factor
    high = max(large_distance, low) * high_factor
    count = int(np.clip(np.log(high / low) / np.log(ratio), KNN.min_bandwidth_count, max_count))
    scale = KNN.gaussian_bandwidth_factor if is_untruncated else 1.0
    sizes = np.geomspace(low, high, count) * scale
    if len(problem) <= SMALL_SAMPLE or is_untruncated:
        return [sizes]
    first_stop = max(np.median(farthest), sizes[KNN.min_first_stage_bandwidths - 1])
    return split_into_stages(sizes, first_stop, KNN.bandwidth_stage_growth)


def _score_stages(
    validation: NeighborsCV, fit: LocalFit, stages: list[FloatArray]
) -> Iterator[FloatArray]:
    """Yield the errors of the candidates in each of `stages`.

    Long neighbour lists are expensive, so a large sample's later stages are scored on a subsample.
    It only measures the change in error from the end of the first stage, which has far less
    variance than the error itself.
    """
    first_fit = replace(fit, sizes=stages[0])
    first_errors, effective_rows = validation.compute_errors_and_effective_rows(first_fit)
    yield first_errors
    stride = int(effective_rows / KNN.min_effective_rows)
    ridge_count = len(fit.ridges)
    if stride < 2 or not validation.can_subsample:
        yield from (validation.compute_errors(replace(fit, sizes=sizes)) for sizes in stages[1:])
        return
    subsampled = validation.subsample_rows(stride)
    for sizes in stages[1:]:
        stage_fit = replace(fit, sizes=np.append(stages[0][-1], sizes))
        errors = subsampled.compute_errors(stage_fit).reshape(-1, ridge_count)
        yield np.maximum(first_errors[-ridge_count:] + errors[1:] - errors[0], 0).ravel()


def search_with_early_stopping[F: LocalFit](
    validation: NeighborsCV, fit: F, stages: list[FloatArray]
) -> tuple[F, FloatArray]:
    """Score `stages` in order, while the minimum error is near the largest size and still falls.

    Return `fit` with the sizes that were scored, and the error of each of its candidates.
    """
    errors: FloatArray = np.empty(0)
    # A stage of mutual neighbours needs every curve's list, however few rows are scored.
    is_expensive = fit.has_signed_weights or (
        validation.weighting.mutual and validation.can_subsample
    )
    fraction = KNN.expensive_interior_fraction if is_expensive else KNN.interior_fraction
    if validation.weighting.has_fixed_bandwidth:
        fraction = KNN.bandwidth_interior_fraction
    for stage_count, stage_errors in enumerate(_score_stages(validation, fit, stages), 1):
        previous_error = np.fmin.reduce(errors, initial=np.inf)
        errors = np.append(errors, stage_errors)
        scored_fit = replace(fit, sizes=np.concatenate(stages[:stage_count]))
        best_index = int(find_first_minimum(errors))
        best_size = scored_fit.select_candidate(best_index).sizes[0]
        is_interior = best_size < fraction * scored_fit.sizes[-1]
        has_stalled = errors[best_index] >= previous_error * (1 - KNN.min_stage_gain)
        if np.isfinite(errors[best_index]) and (is_interior or has_stalled):
            break
    return scored_fit, errors
