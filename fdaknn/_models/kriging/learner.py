"""The kriging learners, on all training curves or on the nearest."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from fdaknn._curves.predictors import Predictors
from fdaknn._models.base.cv_results import CVResults, select_best_results, serialize_cv_results
from fdaknn._models.base.learner import Estimates, Learner, build_estimates
from fdaknn._models.base.weight_matrix import WeightMatrix
from fdaknn._models.knn.learner import NeighborsLearner
from fdaknn._models.kriging.constants import KRIGING
from fdaknn._models.kriging.covariances import (
    compute_covariances,
    compute_median_square,
    compute_squared_distances,
    describe_kriging,
)
from fdaknn._models.kriging.system import KrigingSystem
from fdaknn._neighbors.neighbor_index import NeighborIndex, assemble_blocks
from fdaknn._semimetrics.fitted_metric import FittedParameters
from fdaknn._semimetrics.metric_spec import MetricSpec, fit_metric
from fdaknn._training.problem import Problem
from fdaknn._training.splits import SUPERVISED_FOLDS
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.memory import check_memory
from fdaknn._utils.parallel import map_parallel

# The maximum number of queries in one task, which bounds the memory of their distances.
_QUERIES_PER_BLOCK = 960


class PairwiseDistances:
    """The squared distances among the rows of `problem`, and the kriging systems built on them.

    `median_square` is the median squared distance, by which distances are scaled.
    """

    def __init__(
        self,
        problem: Problem,
        metric_spec: MetricSpec,
        fitted_parameters: FittedParameters | None = None,
    ) -> None:
        self.problem, self.metric_spec = problem, metric_spec
        self.metric = fit_metric(metric_spec, problem.samples, fitted_parameters)
        embedding = self.metric.embed_curves(*problem.inputs)
        self._coords = embedding.coords
        self._squares = compute_squared_distances(self.metric, embedding.coords)
        self.median_square = compute_median_square(self._squares, embedding)
        self.systems: dict[str, KrigingSystem] = {}

    def compute_matrix(self, covariance: str) -> FloatArray:
        """Return the matrix `[row, row]` of `covariance`."""
        return compute_covariances(covariance, self._squares / self.median_square)

    def get_system(self, covariance: str) -> KrigingSystem:
        """Return the kriging system under `covariance`, decomposing it on first use."""
        if covariance not in self.systems:
            matrix, response = self.compute_matrix(covariance), self.problem.response
            self.systems[covariance] = KrigingSystem(matrix, response.weights, response.values)
        return self.systems[covariance]

    def compute_query_squares(self, predictors: Predictors) -> FloatArray:
        """Return the unscaled squared distances `[query, row]` from `predictors`."""
        queries = self.metric.embed_curves(*predictors.inputs)
        return compute_squared_distances(self.metric, self._coords, queries.coords)


class KrigingLearner(Learner):
    """Kriging on all training rows, with a fixed `covariance` and `nugget`."""

    is_linear = True

    def __init__(self, distances: PairwiseDistances, covariance: str, nugget: float) -> None:
        super().__init__(distances.problem, distances.metric_spec)
        self._distances = distances
        self._covariance = covariance
        self._nugget = nugget
        self._system = distances.get_system(covariance)
        distances.systems.clear()  # Release the large systems of the other covariances.

    def _compute_covariances(self, squares: FloatArray) -> FloatArray:
        """Return the covariances at the unscaled squared distances `squares`."""
        return compute_covariances(self._covariance, squares / self._distances.median_square)

    def predict(self, predictors: Predictors) -> Estimates:
        def predict_block(rows: IntArray) -> tuple[IntArray, tuple[FloatArray, ...]]:
            squares = self._distances.compute_query_squares(
                predictors if len(blocks) == 1 else predictors.take_predictors(rows)
            )
            averages = self._system.predict(self._compute_covariances(squares), self._nugget)
            return rows, (averages, np.sqrt(squares.min(axis=1)))

        block_count = -(-len(predictors) // _QUERIES_PER_BLOCK)
        blocks = np.array_split(np.arange(len(predictors)), block_count)
        averages, nearest = assemble_blocks(
            map_parallel(predict_block, blocks, "Kriging"), len(predictors)
        )
        return build_estimates(self.problem, averages)._replace(nearest_distances=nearest)

    def compute_weights(self, predictors: Predictors) -> WeightMatrix:
        covariances = self._compute_covariances(self._distances.compute_query_squares(predictors))
        weights = self._system.compute_weights(covariances, self._nugget)
        return WeightMatrix(((weights, None),))

    def _refit(self, problem: Problem, nugget: float) -> KrigingLearner:
        """Return a learner on `problem` with `nugget`, keeping the metric, scale and covariance."""
        fitted_parameters = self._distances.metric.fitted_parameters
        distances = PairwiseDistances(problem, self.metric_spec, fitted_parameters)
        distances.median_square = self._distances.median_square
        return KrigingLearner(distances, self._covariance, nugget)

    def refit_with_fixed_hyperparameters(self, problem: Problem) -> KrigingLearner:
        return self._refit(problem, self._nugget)

    def build_pilot(self) -> Learner:
        return self._refit(
            self.problem.with_numeric_response(self.problem.y),
            KRIGING.pilot_nugget_factor * self._nugget,
        )

    def predict_sequentially(
        self,
        predictors: Predictors,
        observed_rows: IntArray,
        y: FloatArray,
        available_counts: IntArray,
    ) -> FloatArray:
        """Update the estimates by kriging this fit's errors on the rows observed so far.

        The Cholesky factor of the errors' covariance conditions on `observed_rows` in their order.
        """
        distances, metric = self._distances, self._distances.metric
        if not metric.is_euclidean:
            # The covariance may be indefinite, and have no Cholesky factor.
            return super().predict_sequentially(predictors, observed_rows, y, available_counts)
        check_memory(
            48 * len(predictors) * len(observed_rows), "Kriging between tunings", "Lower refit."
        )
        coords = metric.embed_curves(*predictors.inputs).coords
        values = self.predict(predictors).values
        query_covariances = self._compute_covariances(distances.compute_query_squares(predictors))
        weights = self._system.compute_weights(query_covariances, self._nugget)
        mismatch = (
            weights @ self._compute_covariances(distances.compute_query_squares(self.problem))
            - query_covariances
        )
        error_covariances = self._compute_covariances(
            compute_squared_distances(metric, coords[observed_rows], coords)
        )
        error_covariances += (
            (mismatch + self._nugget * weights) @ weights[observed_rows].T
            - weights @ query_covariances[observed_rows].T
        )  # fmt: skip
        cholesky_factor = np.linalg.cholesky(
            error_covariances[observed_rows] + self._nugget * np.eye(len(observed_rows))
        )
        gains = solve_triangular(cholesky_factor, error_covariances.T, lower=True).T
        gains[np.arange(len(observed_rows)) >= available_counts[:, None]] = 0
        innovations = solve_triangular(cholesky_factor, y - values[observed_rows], lower=True)
        return np.asarray(values + gains @ innovations)

    @cached_property
    def held_out(self) -> Estimates:
        problem = self.problem
        if not any(term.is_refitted_per_fold for term in self.metric_spec):
            residuals = self._system.compute_held_out_residuals(self._nugget, problem.groups)
            return build_estimates(problem, problem.y - residuals)
        blocks = []
        for train, test in problem.build_splits(SUPERVISED_FOLDS):
            distances = PairwiseDistances(problem.take(train), self.metric_spec)
            learner = KrigingLearner(distances, self._covariance, self._nugget)
            blocks.append((test, learner.predict(problem.take_predictors(test))[:2]))
        return Estimates(*assemble_blocks(blocks, len(problem)))

    @cached_property
    def neighbor_index(self) -> NeighborIndex:
        problem = self.problem
        return NeighborIndex(
            self._distances.metric, problem.inputs, problem.groups, problem.response.weights
        )

    @property
    def cv_error(self) -> float:
        return select_best_results(self.cv_results).min_error

    @property
    def hyperparameters(self) -> dict[str, float | str]:
        return select_best_results(self.cv_results).best_hyperparameters

    def serialize_state(self) -> dict[str, object]:
        return _serialize_kriging(self.cv_results, self._distances.metric.fitted_parameters)

    def build_summary_fields(self) -> dict[str, object]:
        description = describe_kriging(self._covariance, self._nugget)
        return {"Weights": f"{description}, on all curves"} | super().build_summary_fields()


class LocalKrigingLearner(NeighborsLearner):
    """Kriging on each query's nearest curves."""

    def serialize_state(self) -> dict[str, object]:
        return _serialize_kriging(self.cv_results, self.neighbor_index.metric.fitted_parameters)

    def build_summary_fields(self) -> dict[str, object]:
        return super().build_summary_fields() | {"Weights": self.local_fit.format_description()}

    def build_summary_notes(self) -> list[str]:
        return []


def _serialize_kriging(
    cv_results: Sequence[CVResults], metric_parameters: FittedParameters
) -> dict[str, object]:
    """Return the state of a kriging learner. The best of `cv_results` gives its hyperparameters."""
    return {
        "family": "kriging",
        "cv_results": serialize_cv_results(cv_results),
        "metric_parameters": metric_parameters,
    }
