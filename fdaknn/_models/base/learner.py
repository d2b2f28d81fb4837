"""The protocol of fitted models, through which inference and results use every family."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from fdaknn._curves.predictors import Predictors
from fdaknn._models.base.cv_results import CVResults
from fdaknn._models.base.weight_matrix import WeightMatrix
from fdaknn._neighbors.neighbor_index import NeighborIndex, assemble_blocks
from fdaknn._semimetrics.metric_spec import MetricSpec
from fdaknn._training.problem import Problem
from fdaknn._training.responses import Response
from fdaknn._training.sparse_classes import SparseClassResponse
from fdaknn._training.splits import SUPERVISED_FOLDS
from fdaknn._utils.arrays import AnyArray, BoolArray, FloatArray, IntArray
from fdaknn._utils.formatting import format_value
from fdaknn._utils.memory import check_memory
from fdaknn._utils.parallel import map_parallel
from fdaknn.exceptions import InputError

# The memory budget for one block of weights, in float64 values (16 MB).
_BLOCK_ENTRIES = 2**21
# The minimum number of rows in a block, whatever its memory. A heuristic.
_MIN_BLOCK_ROWS = 16


class Estimates(NamedTuple):
    """The estimates for some rows.

    Attributes
    ----------
    values
        The estimates `[row, column]`, minus the response's offset.
    predicted_classes
        The class code of each row; 0 for a numeric response.
    nearest_distances
        Each row's distance to its nearest training curve, if the learner computes it.
    has_empty_window
        Whether each row's window was empty, if the learner has windows.
    row_indices
        The training rows that are estimated, unless they are all rows in order.
    """

    values: FloatArray
    predicted_classes: IntArray
    nearest_distances: FloatArray | None = None
    has_empty_window: BoolArray | None = None
    row_indices: IntArray | None = None

    @property
    def scored_rows(self) -> IntArray:
        """The index of the training row of each estimate."""
        if self.row_indices is None:
            return np.arange(len(self.predicted_classes))
        return self.row_indices


class Leverage(NamedTuple):
    """For each row of the hat matrix: its diagonal entry, its maximum, and its sum of squares."""

    diagonal: FloatArray
    max_weight: FloatArray
    sum_of_squares: FloatArray


class LinearCoefficients(NamedTuple):
    """The coefficients `[term, column]` of the standardised linear terms, with standard errors."""

    estimates: FloatArray
    standard_errors: FloatArray


class Family(Protocol):
    """The exponential family that a learner assumes for its response, such as "poisson"."""

    name: str
    is_gaussian_identity: bool

    def compute_variances(self, means: FloatArray) -> FloatArray:
        """Return the variance function at `means`, which include the response's offset."""


class Learner(ABC):
    """A model fitted to `problem`, under the semi-metric `metric_spec`.

    A subclass implements `predict` and `held_out`, which suffice for summaries, intervals and
    comparisons. If `is_linear`, it also implements `compute_weights`. The rest have defaults.
    """

    # Whether the estimates are linear in the response.
    is_linear = False
    # Whether `held_out` repeats all tuning in each fold, and so is nested cross-validation.
    is_held_out_nested = False
    # The results of the search that selected this learner.
    cv_results: Sequence[CVResults] = ()
    # The approximate number of training rows to which one query gives a weight.
    weights_per_query: int
    # The family of the response, if the learner assumes one.
    family: Family | None = None
    # The lower and upper limits of the response, minus its offset.
    response_range: tuple[FloatArray | float, FloatArray | float] = (-np.inf, np.inf)

    def __init__(self, problem: Problem, metric_spec: MetricSpec | None = None) -> None:
        self.problem = problem
        self.metric_spec = metric_spec or problem.build_metric_spec()
        self.weights_per_query = len(problem)

    @abstractmethod
    def predict(self, predictors: Predictors) -> Estimates:
        """Return the estimates at `predictors`. Each is independent of the other rows."""

    @cached_property
    @abstractmethod
    def held_out(self) -> Estimates:
        """The estimates of the training rows, each made without the responses of its unit."""

    @property
    def held_out_fold_count(self) -> int | None:
        """The number of folds behind `held_out`; None if it leaves out one unit at a time."""
        is_refitted = any(term.is_refitted_per_fold for term in self.metric_spec)
        return SUPERVISED_FOLDS if is_refitted else None

    def predict_compact(self, predictors: Predictors | None = None) -> Estimates:
        """Return `predict(predictors)`, or by default `held_out`, with possibly sparse values."""
        return self.held_out if predictors is None else self.predict(predictors)

    def compute_weights(self, predictors: Predictors) -> WeightMatrix:
        """Return the matrix that maps the training responses to the estimates at `predictors`."""
        raise InputError("This fit is not linear in the response, so it has no matrix of weights.")

    def compute_confidence_bounds(
        self, predictors: Predictors, level: float
    ) -> tuple[FloatArray, FloatArray] | None:
        """Return the lower and upper confidence bounds at `level` on the means at `predictors`.

        Return None if the learner has no model of its own errors.
        """
        return None

    def predict_sequentially(
        self,
        predictors: Predictors,
        observed_rows: IntArray,
        y: FloatArray,
        available_counts: IntArray,
    ) -> FloatArray:
        """Return the estimates `[row, column]` at `predictors`, as their responses arrive.

        `y` holds the responses of `observed_rows`, which index `predictors`. Row i is estimated
        from the training rows and the first `available_counts[i]` of those, without retuning.
        """
        full_problem = self.problem.append_rows(predictors.take_predictors(observed_rows), y)
        blocks = []
        for count in np.unique(available_counts):
            available_problem = full_problem.take(np.arange(len(self.problem) + count))
            learner = self.refit_with_fixed_hyperparameters(available_problem)
            rows = np.flatnonzero(available_counts == count)
            blocks.append((rows, (learner.predict(predictors.take_predictors(rows)).values,)))
        return assemble_blocks(blocks, len(predictors))[0]

    def refit_with_fixed_hyperparameters(self, problem: Problem) -> Learner:
        """Return a learner with the same metric and hyperparameters, on a larger `problem`."""
        raise InputError("This model cannot add training rows without retuning; use refit=1.")

    def compute_block_size(self, width: int = 0) -> int:
        """Return the number of rows in a block, if each needs its weights or `width` values."""
        return max(_BLOCK_ENTRIES // max(self.weights_per_query, width), _MIN_BLOCK_ROWS)

    def map_weight_blocks[R](
        self,
        predictors: Predictors,
        callback: Callable[[IntArray, WeightMatrix], R],
        width: int = 0,
    ) -> Iterator[tuple[IntArray, R]]:
        """Yield `(rows, callback(rows, weights))` for each block of rows of `predictors`.

        `width` is the number of values that `callback` holds for each row.
        """
        block_size = self.compute_block_size(width)

        def process_block(start: int) -> tuple[IntArray, R]:
            rows = np.arange(start, min(start + block_size, len(predictors)))
            block = predictors.take_predictors(slice(start, start + block_size))
            return rows, callback(rows, self.compute_weights(block))

        return map_parallel(
            process_block, range(0, len(predictors), block_size), "Computing weights"
        )

    def gather_weight_blocks(
        self,
        predictors: Predictors,
        callback: Callable[[IntArray, WeightMatrix], tuple[AnyArray, ...]],
        width: int = 0,
    ) -> tuple[AnyArray, ...]:
        """Run `map_weight_blocks`, and concatenate by row each array that `callback` returns."""
        return assemble_blocks(self.map_weight_blocks(predictors, callback, width), len(predictors))

    @cached_property
    def neighbor_index(self) -> NeighborIndex:
        """The index of the training rows under the learner's semi-metric."""
        return self.problem.build_neighbor_index(self.metric_spec)

    @cached_property
    def fitted(self) -> FloatArray:
        """The in-sample estimates `[row, column]` of the training rows."""
        return self.predict(self.problem).values

    @cached_property
    def leverage(self) -> Leverage:
        """The statistics of the weights behind `fitted`; NaN unless `is_linear`."""
        if not self.is_linear:
            return Leverage(*np.full((3, len(self.problem)), np.nan))

        def summarize_weights(rows: IntArray, weights: WeightMatrix) -> tuple[FloatArray, ...]:
            matrix = weights.tocsr()
            max_weights = matrix.max(axis=1).toarray().ravel()
            return matrix.diagonal(rows[0]), max_weights, (matrix * matrix).sum(axis=1)

        return Leverage(*self.gather_weight_blocks(self.problem, summarize_weights))

    @property
    def degrees_of_freedom(self) -> float:
        """The trace of the hat matrix."""
        return float(self.leverage.diagonal.sum())

    @cached_property
    def coefficients(self) -> LinearCoefficients:
        """The coefficients of the linear terms."""
        return LinearCoefficients(*np.zeros((2, 0, self.problem.y.shape[1])))

    @cached_property
    def linear_residuals(self) -> FloatArray:
        """The part of `z` that the curves do not explain, which determines `coefficients`."""
        return self.problem.z

    @property
    def cv_error(self) -> float:
        """The value of the criterion that tuning minimised."""
        return compute_mean_loss(self.problem.response, self.held_out)

    @property
    def all_cv_results(self) -> Sequence[CVResults]:
        """`cv_results`, followed by the results of any later step of tuning."""
        return self.cv_results

    @property
    def is_tuned(self) -> bool:
        """Whether anything may have been selected or fitted on the estimates in `held_out`."""
        return True

    @property
    def hyperparameters(self) -> dict[str, float | str]:
        """The selected hyperparameters, under the names that `cv_results` uses."""
        return {}

    @property
    def members(self) -> Sequence[tuple[Learner, float]]:
        """The learners that this one averages, with their ensemble weights, largest first."""
        return [(self, 1.0)]

    def serialize_state(self) -> dict[str, object]:
        """Return the built-in values and arrays from which the spec restores this learner.

        The entry "family" names the format of the rest. The default, "custom", stores nothing.
        """
        return {"family": "custom"}

    def build_summary_fields(self) -> dict[str, object]:
        """Return the lines of a summary that describe the learner, keyed by their labels."""
        if not self.is_linear:
            return {}
        effective_neighbors = np.median(1 / self.leverage.sum_of_squares)
        return {
            "Effective neighbours": f"{format_value(effective_neighbors)} (median)",
            "Largest weight": f"{format_value(np.median(self.leverage.max_weight))} (median)",
        }

    def build_summary_notes(self) -> list[str]:
        """Return the remarks about the tuning that a summary shows."""
        return []

    def list_neighbors(self, predictors: Predictors) -> tuple[AnyArray, ...]:
        """Return arrays of the query index, training row, distance and weight of weighted pairs."""
        metric = self.neighbor_index.metric
        compute_distances = metric.distance_factory(self.neighbor_index.embedding.coords)

        def list_pairs(rows: IntArray, weights: WeightMatrix) -> tuple[AnyArray, ...]:
            pairs = weights.tocsr().tocoo()
            queries = metric.embed_curves(*predictors.take_predictors(rows).inputs)
            distances = compute_distances(queries.coords)
            return rows[pairs.row], pairs.col, distances[pairs.row, pairs.col], pairs.data

        blocks = [
            block for _, block in self.map_weight_blocks(predictors, list_pairs, len(self.problem))
        ]
        return tuple(map(np.concatenate, zip(*blocks, strict=True)))

    def get_neighborhood_sizes(self) -> FloatArray:
        """Return the k or h that is used at each training row; NaN if there is neither."""
        hyperparameters = self.hyperparameters
        size = hyperparameters.get("k", hyperparameters.get("h", np.nan))
        return np.full(len(self.problem), size, dtype=float)

    def replace_smoother(self, fit_smoother: Callable[[Problem], Learner]) -> Learner:
        """Return the model with its nonparametric part refitted by `fit_smoother`."""
        return fit_smoother(self.problem.with_numeric_response(self.problem.y))

    def build_pilot(self) -> Learner:
        """Return an oversmoothed learner, as the pilot of the bootstrap with `method="pilot"`."""
        raise InputError("method='pilot' needs a fit with one window to widen; use another method.")

    def compute_log_weighting_count(self, over_all_queries: bool) -> float:
        """Return the log of the number of candidate weight vectors, for a union bound.

        If `over_all_queries`, count those of every possible query. Raise InputError unless the
        vectors are fixed independently of the response.
        """
        raise InputError(
            "The concentration bound does not hold where the weights are learnt from the "
            "response. Use another fit, or another method."
        )


def build_estimates(problem: Problem, averages: FloatArray) -> Estimates:
    """Return the estimates and predicted classes for weighted `averages` of the response."""
    values = problem.response.finalize_estimates(averages)
    return Estimates(values, problem.response.predict_classes(values))


def densify_estimates(estimates: Estimates) -> Estimates:
    """Return `estimates` with dense values. Raise InputError if they would not fit in memory."""
    if not sparse.issparse(estimates.values):
        return estimates
    values = sparse.csr_array(estimates.values)
    description = f"A table of {values.shape[1]:,} probabilities for each row"
    check_memory(
        24 * math.prod(values.shape), description, "Ask for fewer rows, or for classes alone."
    )
    return estimates._replace(values=values.toarray())


def pool_estimates(by_split: Iterable[Estimates]) -> Estimates:
    """Return the estimates of the test rows of several splits together, in row order."""
    blocks = (
        (estimates.values, estimates.predicted_classes, estimates.scored_rows)
        for estimates in by_split
    )
    values, predicted_classes, rows = map(np.concatenate, zip(*blocks, strict=True))
    order = np.argsort(rows, kind="stable")
    return Estimates(values[order], predicted_classes[order], row_indices=rows[order])


def compute_mean_loss(response: Response, estimates: Estimates) -> float:
    """Return the case-weighted mean loss of `estimates` of training rows of `response`."""
    rows = estimates.scored_rows
    if isinstance(response, SparseClassResponse) and sparse.issparse(estimates.values):
        losses = response.compute_sparse_losses(
            estimates.values, rows, lambda: estimates.predicted_classes[:, None]
        )
    else:
        losses = response.compute_losses(
            estimates.values[:, None], rows, lambda: estimates.predicted_classes[:, None]
        )
    return float(response.average_rows(losses[:, 0], rows))
