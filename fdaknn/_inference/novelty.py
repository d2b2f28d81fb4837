"""Novelty detection: distances to the training curves, relative to the distances among them."""

from functools import cached_property

import numpy as np

from fdaknn._curves.curves import Curves
from fdaknn._curves.predictors import Predictors
from fdaknn._inference.auxiliary import (
    adapt_predictors,
    build_mean_validations,
    build_noise_validations,
)
from fdaknn._inference.batch_novelty import BatchNoveltyDetector
from fdaknn._inference.spread import compute_column_rms
from fdaknn._models.base.learner import Learner
from fdaknn._models.knn.cross_validation import NeighborsCV
from fdaknn._neighbors.neighbor_index import LeaveOutMode, NeighborIndex, Queries
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._semimetrics.fitted_metric import Embedding, FittedMetric, project_rows
from fdaknn._semimetrics.training_sample import compute_mean_row, compute_principal_axes
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray, IntArray

# Maximum number of training rows whose scores calibrate the p-values, which are therefore at
# least 1/2001 (heuristic).
_MAX_CALIBRATION_ROWS = 2000
# A score is the distance to the k-th neighbour. k is the number of unique curves divided by the
# first constant, within the given range (heuristics).
_CURVES_PER_NEIGHBOR, _MIN_K, _MAX_K = 20, 2, 10
# Maximum number of whitened principal directions, and the number of rows or groups that each
# direction requires (heuristics).
_MAX_WHITENED_DIRECTIONS, _UNITS_PER_DIRECTION = 10, 10
# A curve is far if its nearest-neighbour distance exceeds this multiple of both the upper decile
# of the scores and the largest such distance of a non-outlying training curve (heuristic).
_FAR_DISTANCE_RATIO = 2.0
# A training curve is outlying if its log score lies this many interquartile ranges above the
# upper quartile: Tukey's outer fence.
_OUTER_FENCE_IQRS = 3.0
# Indices of the two distances that `_compute_novelty_distances` returns.
_KTH, _NEAREST = 0, 1


def _compute_novelty_distances(
    neighbor_index: NeighborIndex, queries: Queries
) -> tuple[FloatArray, ...]:
    """Return each query's distances to its k-th nearest and to its nearest training curve.

    Queries that are training row indices leave out their row or group. k is large enough that a
    few outlying training curves cannot mask one another. Duplicates count once, including
    duplicates of the query.
    """
    k = int(np.clip(len(neighbor_index.unique_curves) // _CURVES_PER_NEIGHBOR, _MIN_K, _MAX_K))

    def extract_distances(lists: NeighborLists) -> tuple[FloatArray, FloatArray]:
        kth_indices = np.minimum(lists.indptr[:-1] + k, lists.indptr[1:]) - 1
        return lists.distances[kth_indices], lists.get_nearest_distances()

    leave_out: LeaveOutMode = "unit" if isinstance(queries, np.ndarray) else "nothing"
    return neighbor_index.collect_blocks(extract_distances, queries, (k, 0.0), 0, leave_out)


def _build_whitened_index(neighbor_index: NeighborIndex, problem: Problem) -> NeighborIndex:
    """Return an index in which the leading principal directions have the variance of the last."""
    training_features = neighbor_index.metric.compute_features(neighbor_index.embedding.coords)
    # Directions estimated from too few curves would make every new curve appear outlying.
    direction_count = int(
        np.clip(problem.n_units // _UNITS_PER_DIRECTION, 1, _MAX_WHITENED_DIRECTIONS)
    )
    center = compute_mean_row(training_features)
    axes = compute_principal_axes(training_features, center, np.ones(len(center)), direction_count)
    score_sds = project_rows(training_features, center, axes).std(axis=0)
    shrinkage = (1 - score_sds[-1] / np.where(score_sds > 0, score_sds, 1))[:, None] * axes

    def embed_whitened(*inputs: Curves) -> Embedding:
        embedding = neighbor_index.metric.embed_curves(*inputs)
        features = neighbor_index.metric.compute_features(embedding.coords)
        scores = project_rows(features, center, axes)
        correction = project_rows(scores, np.zeros(len(axes)), shrinkage.T)
        return Embedding(features - correction, embedding.rounding_tolerance)

    return NeighborIndex(FittedMetric(embed_whitened), problem.inputs, problem.groups)


class NoveltyDetector:
    """Novelty scores under a learner's semi-metric, and with its leading directions whitened.

    A fit with slopes depends on low-variance directions, in which a curve can be extreme without
    being far under the semi-metric. A curve's score is the distance to its k-th nearest neighbour.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._calibration_rows = learner.problem.select_subsample(_MAX_CALIBRATION_ROWS)
        self.batch_detector = BatchNoveltyDetector(learner)

    @cached_property
    def _covariate_validation(self) -> NeighborsCV:
        """The validation on the linear terms, which replace the curves of a model that has none."""
        return build_noise_validations(self._learner)[0]

    @cached_property
    def _neighbor_indexes(self) -> list[NeighborIndex]:
        """The learner's neighbour index, then the whitened one where whitening is meaningful."""
        if not self._learner.problem.inputs:
            return [self._covariate_validation.neighbor_index]
        learner_index = self._learner.neighbor_index
        full_index = build_mean_validations(self._learner)[0].neighbor_index
        # Whitening the surrogate coordinates of a warping distance would lose its invariance.
        can_whiten = (
            full_index.metric.is_euclidean
            or self._learner.metric_spec[0].definition.data == "distances"
        )
        if not can_whiten:
            return [learner_index]
        return [learner_index, _build_whitened_index(full_index, self._learner.problem)]

    @cached_property
    def _calibration_distances(self) -> FloatArray:
        """Held-out distances `[neighbour index, _KTH or _NEAREST, calibration row]`."""
        return np.array(
            [
                _compute_novelty_distances(neighbor_index, self._calibration_rows)
                for neighbor_index in self._neighbor_indexes
            ]
        )

    def _compute_relative_distances(
        self, rows: Predictors | IntArray, kind: int, quantile_level: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the relative distances of `rows`, and those of the calibration rows.

        `rows` holds predictors or training row indices; `kind` is `_KTH` or `_NEAREST`. Distances
        are divided by the calibration rows' quantile at `quantile_level`, then maximised over the
        neighbour indexes.
        """
        distances = []
        if isinstance(rows, Predictors) and not rows.inputs:
            rows = adapt_predictors(self._covariate_validation, rows)
        for neighbor_index in self._neighbor_indexes:
            metric = neighbor_index.metric
            queries = metric.embed_curves(*rows.inputs) if isinstance(rows, Predictors) else rows
            distances.append(_compute_novelty_distances(neighbor_index, queries))
        calibration_distances = self._calibration_distances[:, kind]
        query_distances = np.stack([pair[kind] for pair in distances])
        # If most curves have a duplicate, the quantile is 0; use that of the k-th distance.
        quantiles = np.quantile(self._calibration_distances, quantile_level, axis=2)
        scales = np.where(quantiles[:, kind] > 0, quantiles[:, kind], quantiles[:, _KTH])[:, None]
        scales = np.where(scales > 0, scales, np.inf)
        return (query_distances / scales).max(axis=0), (calibration_distances / scales).max(axis=0)

    def compute_p_values(self, predictors: Predictors | None) -> FloatArray:
        """Return the proportion of calibration scores at least as large as each row's score.

        The row itself is counted. None stands for the training rows.
        """
        queries = self._neighbor_indexes[0].rows if predictors is None else predictors
        scores, calibration_scores = self._compute_relative_distances(queries, _KTH, 0.5)
        smaller_counts = np.searchsorted(np.sort(calibration_scores), scores * (1 - 1e-9))
        exceedance_counts = len(calibration_scores) - smaller_counts
        if predictors is None:
            return np.asarray(np.maximum(exceedance_counts, 1) / len(calibration_scores))
        return np.asarray((exceedance_counts + 1) / (len(calibration_scores) + 1))

    def compute_remoteness(self, predictors: Predictors | None) -> FloatArray:
        """Return max(d / d₉₀ - 1, 0) at `predictors`; None stands for the training rows.

        d is the nearest-neighbour distance, and d₉₀ its upper decile among the calibration rows.
        """
        queries = self._neighbor_indexes[0].rows if predictors is None else predictors
        relative_distances = self._compute_relative_distances(queries, _NEAREST, 0.9)[0]
        return np.asarray(np.maximum(relative_distances - 1, 0))

    @cached_property
    def neighbor_response_difference(self) -> FloatArray:
        """For each column, the root mean square difference from the third neighbour's response."""
        neighbor_index, y = self._neighbor_indexes[0], self._learner.problem.y
        slot_means = neighbor_index.unique_curves.compute_slot_means(y)

        def get_neighbor_response(lists: NeighborLists) -> tuple[FloatArray]:
            third_indices = np.minimum(lists.indptr[:-1] + 2, lists.indptr[1:] - 1)
            return (slot_means[lists.slots[third_indices]],)

        (neighbor_responses,) = neighbor_index.collect_blocks(
            get_neighbor_response, self._calibration_rows, (3, 0.0), y.shape[1], "unit"
        )
        return compute_column_rms(neighbor_responses - y[self._calibration_rows])

    @cached_property
    def _median_and_threshold(self) -> tuple[float, float]:
        """The median score, and the nearest-neighbour distance above which a curve is far.

        Both are under the learner's semi-metric, without whitening.
        """
        scores, nearest_distances = _compute_novelty_distances(
            self._learner.neighbor_index, self._calibration_rows
        )
        if not scores.any():
            return 1.0, np.inf
        lower_quartile, median, upper_quartile, upper_decile = np.quantile(
            scores[scores > 0], [0.25, 0.5, 0.75, 0.9]
        )
        outer_fence = upper_quartile * (upper_quartile / lower_quartile) ** _OUTER_FENCE_IQRS
        inlier_distances = nearest_distances[scores <= outer_fence]
        return median, _FAR_DISTANCE_RATIO * max(upper_decile, inlier_distances.max())

    def compute_far_ratios(
        self, predictors: Predictors, nearest_distances: FloatArray | None
    ) -> FloatArray:
        """Return the nearest-neighbour distance over the median score for far rows, else 0.

        `nearest_distances` are computed from `predictors` if None.
        """
        neighbor_index = self._learner.neighbor_index
        median, threshold = self._median_and_threshold
        if nearest_distances is None:
            queries = neighbor_index.metric.embed_curves(*predictors.inputs)
            nearest_distances = _compute_novelty_distances(neighbor_index, queries)[_NEAREST]
        return np.where(nearest_distances > threshold, nearest_distances / median, 0.0)
