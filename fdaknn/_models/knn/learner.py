"""The learner that weights the nearest training curves of each query."""

import copy
import math
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from fdaknn._curves.predictors import Predictors
from fdaknn._models.base.cv_results import select_best_results, serialize_cv_results
from fdaknn._models.base.learner import Estimates, Learner, Leverage, densify_estimates
from fdaknn._models.base.weight_matrix import WeightMatrix
from fdaknn._models.knn.constants import KNN
from fdaknn._models.knn.cross_validation import NeighborsCV
from fdaknn._models.knn.sparse_cross_validation import concatenate_sparse_blocks
from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._training.problem import Problem
from fdaknn._training.sparse_classes import SparseClassResponse
from fdaknn._utils.arrays import AnyArray, FloatArray, IntArray
from fdaknn._utils.formatting import format_count, format_value
from fdaknn._utils.memory import check_memory
from fdaknn._weights.local_fits import LocalFit
from fdaknn._weights.options import WeightingOptions
from fdaknn._weights.smoother import Smoother
from fdaknn._weights.weight_block import WeightBlock
from fdaknn.exceptions import InputError

# The approximate peak memory for listing one weight with its indices, in bytes.
_BYTES_PER_WEIGHT = 40


class NeighborsLearner(Learner):
    """The single candidate of the local `fit`, on the rows and semi-metric of `validation`.

    `validation` leaves out one unit at a time, and provides the held-out estimates.
    """

    is_linear = True

    def __init__(self, validation: NeighborsCV, fit: LocalFit) -> None:
        super().__init__(validation.problem, validation.metric_spec)
        self.validation = validation
        self.local_fit = fit
        self.weighting = validation.weighting
        self.neighbor_index = validation.neighbor_index
        self.smoother = Smoother(self.neighbor_index, self.weighting, fit)
        self.search_limit = self.smoother.search_limit
        self.weights_per_query = self.neighbor_index.estimate_list_length(self.search_limit)

    @cached_property
    def _slot_means(self) -> FloatArray:
        """The mean response `[slot, column]`; sparse for a `SparseClassResponse`."""
        if isinstance(response := self.problem.response, SparseClassResponse):
            return response.compute_slot_proportions(self.neighbor_index.unique_curves)  # type: ignore[no-any-return]
        return self.neighbor_index.unique_curves.compute_slot_means(self.problem.y)

    def with_response(self, problem: Problem) -> Self:
        """Return a learner with the same weights for `problem`, which has the same rows."""
        learner = copy.copy(self)
        learner.problem = problem
        # These cached properties depend on the response.
        for cache_name in (
            "_slot_means",
            "_compact_held_out",
            "held_out",
            "_in_sample_results",
            "fitted",
        ):
            vars(learner).pop(cache_name, None)
        return learner

    def select_size_indices(self, lists: NeighborLists) -> IntArray | int:
        """Return, for each query of `lists` or for all at once, an index into the fit's sizes."""
        return 0

    def _compute_block_weights(self, lists: NeighborLists) -> WeightBlock:
        """Return the weights of the queries of `lists` on their neighbours."""
        return self.smoother.compute_weights(lists, self.select_size_indices(lists))

    def _apply_weights(self, weights: WeightBlock) -> FloatArray:
        """Return the estimates `[query, column]` that `weights` give."""
        return self.problem.response.finalize_estimates(
            weights.apply_to(self._slot_means), self.local_fit.has_signed_weights
        )

    def predict(self, predictors: Predictors) -> Estimates:
        return densify_estimates(self.predict_compact(predictors))

    def predict_compact(self, predictors: Predictors | None = None) -> Estimates:
        if predictors is None:
            return self._compact_held_out
        response = self.problem.response
        slot_means = self._slot_means
        neighbor_index = self.neighbor_index

        def estimate_block(lists: NeighborLists) -> tuple[AnyArray, ...]:
            weights = self._compute_block_weights(lists)
            if isinstance(response, SparseClassResponse):
                values = response.compute_probabilities(weights, slot_means)
                predicted_classes = response.predict_sparse_classes(
                    values, weights.lists, slot_means
                )
            else:
                values = self._apply_weights(weights)
                tie_breakers = weights.lists, slot_means, self._class_counts
                predicted_classes = response.predict_classes(values[:, None], tie_breakers)[:, 0]
            return values, predicted_classes, lists.get_nearest_distances(), weights.is_empty

        queries = neighbor_index.metric.embed_curves(*predictors.inputs)
        if isinstance(response, SparseClassResponse):
            blocks = neighbor_index.map_blocks(estimate_block, queries, self.search_limit)
            return Estimates(*concatenate_sparse_blocks(blocks))
        width = slot_means.shape[1]
        arrays = neighbor_index.collect_blocks(estimate_block, queries, self.search_limit, width)
        return Estimates(*arrays)

    def refit_with_fixed_hyperparameters(self, problem: Problem) -> NeighborsLearner:
        metric = self.neighbor_index.metric
        neighbor_index = NeighborIndex(metric, problem.inputs, problem.groups, None)
        validation = NeighborsCV(problem, self.weighting)
        return NeighborsLearner(
            validation.bind_metric(self.metric_spec, neighbor_index), self.local_fit
        )

    @cached_property
    def _class_counts(self) -> FloatArray:
        """The column sums of the response, which for classes are their row counts."""
        return np.asarray(self.problem.y.sum(axis=0))

    @cached_property
    def held_out(self) -> Estimates:
        return densify_estimates(self._compact_held_out)

    @cached_property
    def _compact_held_out(self) -> Estimates:
        """The held-out estimates, whose values may be sparse."""
        return Estimates(*self.validation.predict_held_out(self.local_fit))

    def _list_weight_blocks(
        self, predictors: Predictors, bytes_per_weight: float
    ) -> list[tuple[IntArray, WeightBlock]]:
        """Return the row indices and weights of each block of `predictors`, if memory allows."""
        n_bytes = bytes_per_weight * len(predictors) * self.weights_per_query
        check_memory(n_bytes, "Listing these weights", "Ask for fewer rows at once.")
        neighbor_index = self.neighbor_index
        queries = neighbor_index.metric.embed_curves(*predictors.inputs)
        blocks = neighbor_index.map_blocks(self._compute_block_weights, queries, self.search_limit)
        return list(blocks)

    def compute_weights(self, predictors: Predictors) -> WeightMatrix:
        unique_curves = self.neighbor_index.unique_curves
        parts = []
        for rows, weights in self._list_weight_blocks(predictors, _BYTES_PER_WEIGHT):
            parts.append((weights.values[0], rows[weights.entry_queries], weights.lists.slots))
        values, queries, slots = map(np.concatenate, zip(*parts, strict=True))
        shape = len(predictors), len(unique_curves)
        by_curve = sparse.csr_array((values, (queries, slots)), shape=shape)
        by_curve.eliminate_zeros()
        has_duplicates = len(unique_curves) != len(self.neighbor_index)
        right_factor = unique_curves.row_proportions if has_duplicates else None
        return WeightMatrix(((by_curve, right_factor),))

    def list_neighbors(self, predictors: Predictors) -> tuple[AnyArray, ...]:
        unique_curves = self.neighbor_index.unique_curves
        bytes_per_weight = _BYTES_PER_WEIGHT * len(self.neighbor_index) / len(unique_curves)
        parts = []
        for rows, weights in self._list_weight_blocks(predictors, bytes_per_weight):
            queries, *other_columns = weights.expand_to_rows(unique_curves)
            parts.append((rows[queries], *other_columns))
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _in_sample_results(self) -> tuple[AnyArray, ...]:
        """From one pass: the fitted values, the three arrays of `leverage`, and the sizes."""
        unique_curves = self.neighbor_index.unique_curves
        is_sparse = isinstance(self.problem.response, SparseClassResponse)

        def evaluate_block(lists: NeighborLists) -> tuple[FloatArray, ...]:
            size_indices = np.full(len(lists), self.select_size_indices(lists))
            weights = self.smoother.compute_weights(lists, size_indices)
            row_weights = (
                weights.values[0] * unique_curves.squared_proportion_sums[weights.lists.slots]
            )
            return (
                np.empty(len(lists)) if is_sparse else self._apply_weights(weights),
                weights.compute_self_weights(lists.rows, unique_curves)[:, 0],
                np.maximum.reduceat(row_weights, weights.lists.indptr[:-1]),
                weights.sum_squared_weights(unique_curves),
                self.local_fit.sizes[size_indices],
            )

        return self.neighbor_index.collect_blocks(
            evaluate_block,
            self.neighbor_index.rows,
            self.search_limit,
            0 if is_sparse else self._slot_means.shape[1],
        )

    @cached_property
    def fitted(self) -> FloatArray:
        if isinstance(self.problem.response, SparseClassResponse):
            # `_in_sample_results` omits these values, because they are dense.
            return self.predict(self.problem).values
        return self._in_sample_results[0]

    @cached_property
    def leverage(self) -> Leverage:
        return Leverage(*self._in_sample_results[1:4])

    def get_neighborhood_sizes(self) -> FloatArray:
        return self._in_sample_results[4]

    @property
    def cv_error(self) -> float:
        best = select_best_results(self.cv_results)
        return self._error_on_all_rows if best.is_approximate else best.min_error

    @cached_property
    def _error_on_all_rows(self) -> float:
        """The criterion on all rows, for a candidate that the search scored on a subsample."""
        return float(self.validation.compute_errors(self.local_fit)[0])

    @property
    def is_tuned(self) -> bool:
        return sum(results.errors.size for results in self.all_cv_results) > 1

    @property
    def hyperparameters(self) -> dict[str, float | str]:
        return select_best_results(self.cv_results).best_hyperparameters

    def serialize_state(self) -> dict[str, object]:
        return {
            "family": "knn",
            "cv_results": serialize_cv_results(self.cv_results),
            "metric_parameters": self.neighbor_index.metric.fitted_parameters,
            "local_size": None,
        }

    def build_summary_fields(self) -> dict[str, object]:
        label, size = self.weighting.describe_size(self._best_size, len(self.problem))
        return {
            "Weights": self.weighting.describe_weighting() + self.local_fit.format_description(),
            label: size,
        } | super().build_summary_fields()

    @property
    def _best_size(self) -> float:
        """The selected k or h."""
        return float(self.hyperparameters[self.weighting.size_name])

    def build_summary_notes(self) -> list[str]:
        weighting = self.weighting
        name = weighting.size_name
        size = self._best_size
        notes = []
        low, high = select_best_results(self.cv_results).hyperparameters[name][[0, -1]]
        if low < high and size in (low, high):
            limit = self.validation.min_k if size == low else len(self.problem)
            advice = f"try {'smaller' if size == low else 'larger'} ones with {name}="
            if size == limit and not weighting.has_fixed_bandwidth:
                advice = "it can go no further"
            notes.append(
                f"The best {name}, {format_value(size)}, lies at the edge of the candidates "
                f"({format_value(low)} to {format_value(high)}); {advice}."
            )
        if weighting.mutual or weighting.has_fixed_bandwidth:
            (is_empty,) = self.neighbor_index.collect_blocks(
                lambda lists: (self._compute_block_weights(lists).is_empty,),
                self.neighbor_index.rows,
                self.search_limit,
                leave_out="unit",
            )
            missing = "no mutual neighbour" if weighting.mutual else "no other curve within h"
            if weighting.mutual or is_empty.any():
                fallback = ", and fell back on the nearest curve" * bool(is_empty.any())
                notes.append(f"{format_count(is_empty.sum(), 'curve')} had {missing}{fallback}.")
        return notes

    def build_pilot(self) -> Learner:
        size = np.median(self.get_neighborhood_sizes())
        if self.weighting.has_fixed_bandwidth:
            sizes = np.array([KNN.pilot_bandwidth_factor * size])
        else:
            sizes = np.array([np.ceil(KNN.pilot_k_factor * size)])
        # An explicit sequence of rank weights cannot be extended to a larger k.
        has_explicit_weights = isinstance(self.weighting.resolved_rank_weights, tuple)
        weighting = WeightingOptions() if has_explicit_weights else self.weighting
        validation = NeighborsCV(self.problem.with_numeric_response(self.problem.y), weighting)
        return NeighborsLearner(
            validation.bind_metric(self.metric_spec, self.neighbor_index),
            replace(self.local_fit, sizes=sizes),
        )

    def compute_log_weighting_count(self, over_all_queries: bool) -> float:
        problem, weighting, neighbor_index = self.problem, self.weighting, self.neighbor_index
        is_supervised = any(term.definition.supervised for term in self.metric_spec)
        _check_bound_conditions(
            "The concentration bound",
            {
                "with pls, whose weights are learnt from the response": not is_supervised,
                "with groups, whose rows need not be independent": problem.groups is None,
                "for probabilities that are reweighted or clipped (class_weight, degree=1)": (
                    problem.response.is_linear(self.local_fit.has_signed_weights)
                ),
            },
        )
        scored_metric_count = len({results.candidate_index for results in self.cv_results})
        grid_factor = math.prod(problem.candidate_counts) / scored_metric_count
        candidate_count = sum(results.candidate_count for results in self.cv_results)
        log_count = math.log(candidate_count * grid_factor)
        if not over_all_queries:
            return log_count
        is_nonstandard = (
            weighting.has_fixed_bandwidth
            or weighting.mutual
            or weighting.resolved_rank_weights
            or weighting.includes_all_ties
            or self.local_fit.has_signed_weights
        )
        has_duplicates = len(neighbor_index.unique_curves) != len(neighbor_index)
        _check_bound_conditions(
            "The bound over all x",
            {
                "except for plain kNN with kernel='uniform' and degree=0": (
                    weighting.resolved_kernel.name == "uniform" and not is_nonstandard
                ),
                "with case weights": problem.response.weights is None,
                "except for a semi-metric with coordinates": neighbor_index.metric.is_euclidean,
                "with duplicate curves, which tie": not has_duplicates,
            },
        )
        # Balls in d dimensions pick at most (n + 1)^(d + 1) subsets of n points.
        dimension = neighbor_index.embedding.coords.shape[1]
        return float(log_count + (dimension + 1) * math.log(len(neighbor_index) + 1))


def _check_bound_conditions(bound_name: str, conditions: dict[str, bool]) -> None:
    """Raise InputError for the first false value in `conditions`, whose key gives the reason."""
    if failed := [reason for reason, holds in conditions.items() if not holds]:
        raise InputError(
            f"{bound_name} does not hold {failed[0]}. Use another fit, or another method."
        )
