"""Cross-validation of local fits: estimates of training rows from neighbours that exclude them."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar, Self

import numpy as np

from fdaknn._models.knn.constants import KNN
from fdaknn._neighbors.neighbor_index import LeaveOutMode, NeighborIndex, Queries, assemble_blocks
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._semimetrics.metric_spec import MetricSpec
from fdaknn._semimetrics.training_sample import TrainingSample
from fdaknn._training.problem import Problem
from fdaknn._training.splits import SUPERVISED_FOLDS, Splitter
from fdaknn._utils.arrays import AnyArray, FloatArray, IntArray, find_first_minimum
from fdaknn._weights.local_fits import LocalFit
from fdaknn._weights.options import WeightingOptions
from fdaknn._weights.smoother import Smoother
from fdaknn.exceptions import InputError

# Receives a block's row indices, their estimates `[row, candidate, column]`, a function that
# returns their predicted classes, and each row's weight on itself `[row, candidate]`.
type BlockCallback[R] = Callable[[IntArray, FloatArray, Callable[[], IntArray], FloatArray], R]
# The test rows, the problem that supplies their neighbours, and the samples that fit the metric.
type NeighborsFold = tuple[IntArray, Problem, list[TrainingSample]]
# Maps a block's row indices and smoothed columns `[row, candidate, column]` to its estimates.
type EstimateAssembler = Callable[[IntArray, FloatArray], FloatArray]
# Maps a block's neighbour lists and row indices to the other arguments of a `BlockCallback`.
type BlockEstimator = Callable[
    [NeighborLists, IntArray], tuple[FloatArray, Callable[[], IntArray], FloatArray]
]

# The memory budget for cached folds, and again for their indexes, in float64 values (128 MB).
_MAX_CACHED_VALUES = 2**24


class NeighborsCV:
    """The cross-validation of `problem` under `weighting`, by "loo", "gcv", folds or a splitter.

    Scoring needs a semi-metric: call `bind_metric`, and use the copy that it returns.
    """

    # The smallest k that can be scored.
    min_k: ClassVar[int] = 1
    # Whether one pass along a neighbour list scores all sizes, where the weighting allows it.
    supports_sweep: ClassVar[bool] = True

    # These are set by `bind_metric`.
    metric_spec: MetricSpec
    _neighbor_index: NeighborIndex | None
    _scored_rows: IntArray | None
    _refits_metric: bool
    _index_by_fold: dict[int, NeighborIndex]

    def __init__(
        self, problem: Problem, weighting: WeightingOptions, cv: str | int | Splitter = "loo"
    ) -> None:
        self.problem = problem
        self.weighting = weighting
        self.is_gcv = cv == "gcv"
        if cv == "loo" and weighting.mutual and problem.groups is not None:
            cv = KNN.mutual_group_folds  # Each curve's own neighbours change when a group leaves.
        self.splits = None if isinstance(cv, str) else problem.build_splits(cv)
        # These caches are shared by all bound copies, so that semi-metrics share decompositions.
        self._cached_folds: dict[int, NeighborsFold] = {}
        self._masked_folds: list[NeighborsFold] = []

    def bind_metric(
        self,
        metric_spec: MetricSpec,
        neighbor_index: NeighborIndex | None = None,
        scored_rows: IntArray | None = None,
        refit_metric: bool = True,
    ) -> Self:
        """Return a copy that scores under `metric_spec`, reusing its `neighbor_index` if given.

        `scored_rows` restricts the rows that are scored. Unless `refit_metric`, leave-one-out uses
        a metric that was fitted to the response as it is, rather than refitting it in folds.
        """
        bound = copy.copy(self)
        bound.metric_spec = metric_spec
        bound._neighbor_index = neighbor_index
        bound._scored_rows = scored_rows
        bound._refits_metric = refit_metric and any(
            term.is_refitted_per_fold for term in metric_spec
        )
        bound._index_by_fold = {}
        return bound

    @property
    def neighbor_index(self) -> NeighborIndex:
        """The index of all training rows under the bound semi-metric, built on first use."""
        if self._neighbor_index is None:
            self._neighbor_index = self.problem.build_neighbor_index(self.metric_spec)
        return self._neighbor_index

    @property
    def n_available(self) -> int:
        """The minimum number of training rows that are available to a scored row."""
        if self.splits is not None:
            return min(len(train) for train, _ in self.splits)
        groups = self.problem.groups
        max_excluded = 1 if groups is None else int(np.bincount(groups).max())
        return len(self.problem) - (0 if self.is_gcv else max_excluded)

    @property
    def can_subsample(self) -> bool:
        """Whether a search may score a subsample: leave-one-out over all rows of a large sample."""
        is_full_leave_one_out = (
            self.splits is None and not self.is_gcv and self._scored_rows is None
        )
        return is_full_leave_one_out and len(self.problem) > KNN.max_fully_scored_rows

    def subsample_rows(self, stride: int) -> Self:
        """Return a copy that scores one row in every `stride`, and shares the caches."""
        subsampled = copy.copy(self)
        subsampled._scored_rows = self.problem.select_subsample(len(self.problem) // stride)
        return subsampled

    def _fits_in_cache(self, copy_count: int) -> bool:
        """Return whether `copy_count` copies of the curves fit in the memory budget."""
        value_count = sum(curves.values.size for curves in self.problem.inputs)
        return copy_count * value_count <= _MAX_CACHED_VALUES

    def _iterate_folds(self) -> Iterator[NeighborsFold]:
        """Yield the folds. Without splits, a row's neighbours are all rows outside its unit."""
        problem = self.problem
        if self.splits is not None:
            for fold_number, (train, test) in enumerate(self.splits):
                if (fold := self._cached_folds.get(fold_number)) is None:
                    train_problem = problem.take(train)
                    fold = test, train_problem, train_problem.samples
                    if self._fits_in_cache(len(self.splits)):
                        self._cached_folds[fold_number] = fold
                yield fold
        elif self._refits_metric:
            if not self._masked_folds:
                test_sets = (test for _, test in problem.build_splits(SUPERVISED_FOLDS))
                # Memoised on the first sample, so that all validations of these rows share them.
                memoize = problem.samples[0].get_or_compute
                build_samples = problem.build_masked_samples
                self._masked_folds[:] = [
                    (
                        test,
                        problem,
                        memoize(("masked", test.tobytes()), partial(build_samples, test)),
                    )
                    for test in test_sets
                ]
            yield from tuple(self._masked_folds)
        else:
            yield np.arange(len(problem)), problem, problem.samples

    def _group_by_sample_size(
        self, rows: IntArray, train_problem: Problem
    ) -> list[tuple[int, IntArray]]:
        """Return pairs of a number of available training rows and those of `rows` that have it.

        Only bagged rank weights need the exact number; otherwise its minimum is used.
        """
        groups = self.problem.groups
        if self.splits is not None:
            return [(len(train_problem), rows)]
        if groups is None or self.weighting.resolved_rank_weights != "bagged":
            return [(self.n_available, rows)]
        available_counts = len(groups) - np.bincount(groups)[groups[rows]]
        return [(int(n), rows[available_counts == n]) for n in np.unique(available_counts)]

    def _prepare_columns(
        self, fit: LocalFit, fold: NeighborsFold, neighbor_index: NeighborIndex
    ) -> tuple[FloatArray, EstimateAssembler]:
        """Return the columns to smooth in `fold`, and the function that makes estimates of them."""
        return fold[1].y, lambda rows, smoothed: smoothed

    def _map_blocks[R](
        self, fit: LocalFit, callback: BlockCallback[R]
    ) -> Iterator[tuple[IntArray, R]]:
        """Yield the indices of each block of scored rows, with the output of `callback` on it."""
        for fold_number, fold in enumerate(self._iterate_folds()):
            rows, train_problem, samples = fold
            if self._scored_rows is not None:
                rows = rows[np.isin(rows, self._scored_rows)]
            if not len(rows):
                continue
            if self.splits is None and not self._refits_metric:
                neighbor_index = self.neighbor_index
            else:
                cached = self._index_by_fold.get(fold_number)
                neighbor_index = cached or train_problem.build_neighbor_index(
                    self.metric_spec, samples
                )
                # An index holds about three copies of its coordinates, and 8 values per row.
                value_count = 3 * neighbor_index.embedding.coords.size + 8 * len(neighbor_index)
                if (fold_number + 1) * value_count <= _MAX_CACHED_VALUES:
                    self._index_by_fold[fold_number] = neighbor_index
            prepared = self._prepare_columns(fit, fold, neighbor_index)
            for n, same_size_rows in self._group_by_sample_size(rows, train_problem):
                smoother = Smoother(neighbor_index, self.weighting, fit, n)
                yield from self._map_fold(
                    smoother, callback, same_size_rows, train_problem, *prepared
                )

    def _prepare_queries(
        self, neighbor_index: NeighborIndex, rows: IntArray
    ) -> tuple[Queries, LeaveOutMode]:
        """Return `rows` as queries of `neighbor_index`, and what their search must leave out."""
        if self.splits is not None:
            inputs = self.problem.take_predictors(rows).inputs
            return neighbor_index.metric.embed_curves(*inputs), "nothing"
        return rows, "nothing" if self.is_gcv else "unit"

    def _map_fold[R](
        self,
        smoother: Smoother,
        callback: BlockCallback[R],
        rows: IntArray,
        train_problem: Problem,
        columns: FloatArray,
        assemble: EstimateAssembler,
    ) -> Iterator[tuple[IntArray, R]]:
        """Yield the blocks of `_map_blocks` for the test `rows` of one fold."""
        neighbor_index = smoother.neighbor_index
        queries, exclusion = self._prepare_queries(neighbor_index, rows)
        estimate_block, width = self._build_block_estimator(
            smoother, train_problem, columns, assemble, exclusion
        )

        def process_block(lists: NeighborLists) -> R:
            block_rows = rows[lists.rows]
            return callback(block_rows, *estimate_block(lists, block_rows))

        blocks = neighbor_index.map_blocks(
            process_block, queries, smoother.search_limit, width, exclusion
        )
        for positions, output in blocks:
            yield rows[positions], output

    def _build_block_estimator(
        self,
        smoother: Smoother,
        train_problem: Problem,
        columns: FloatArray,
        assemble: EstimateAssembler,
        exclusion: LeaveOutMode,
    ) -> tuple[BlockEstimator, int]:
        """Return a function that estimates a block of rows, and how many values it holds per row.

        `exclusion` says which training rows were left out of the block's neighbour lists.
        """
        fit = smoother.local_fit
        response = train_problem.response
        groups = train_problem.groups
        slot_table = smoother.build_slot_values(columns)
        total_counts = train_problem.y.sum(axis=0)
        counts_by_unit = train_problem.sum_by_unit(train_problem.y)

        def estimate_block(
            lists: NeighborLists, rows: IntArray
        ) -> tuple[FloatArray, Callable[[], IntArray], FloatArray]:
            smoothed, self_weights = smoother.compute_estimates(
                lists, slot_table, rows if self.is_gcv else None
            )
            estimates = response.finalize_estimates(
                assemble(rows, smoothed), fit.has_signed_weights
            )

            def get_classes() -> IntArray:
                counts = total_counts
                if exclusion == "unit":
                    counts = total_counts - counts_by_unit[rows if groups is None else groups[rows]]
                return response.predict_classes(estimates, (lists, slot_table, counts))

            return estimates, get_classes, self_weights

        return estimate_block, len(fit) * slot_table.shape[1] * (train_problem.z.shape[1] + 1)

    def _gather_blocks(
        self, fit: LocalFit, callback: BlockCallback[tuple[AnyArray, ...]]
    ) -> tuple[AnyArray, ...]:
        """Run `_map_blocks`, and concatenate in row order each array that `callback` returns."""
        return assemble_blocks(self._map_blocks(fit, callback), len(self.problem))

    def _compute_losses(
        self, estimates: FloatArray, rows: IntArray, get_classes: Callable[[], IntArray]
    ) -> FloatArray:
        """Return the losses `[row, candidate]` of the `estimates` of `rows`."""
        return self.problem.response.compute_losses(estimates, rows, get_classes)

    def compute_row_losses(self, fit: LocalFit) -> FloatArray:
        """Return the losses `[row, candidate]` of `fit`. Each row must be scored exactly once."""
        return self._gather_blocks(
            fit,
            lambda rows, estimates, get_classes, _: (
                self._compute_losses(estimates, rows, get_classes),
            ),
        )[0]

    def predict_held_out(
        self, fit: LocalFit, candidates: IntArray | int = 0
    ) -> tuple[AnyArray, ...]:
        """Return the held-out estimates `[row, column]` and the predicted classes.

        `candidates` is an index into the candidates of `fit`: one for all rows, or one for each.
        """
        candidate_of_row = np.full(len(self.problem), candidates)

        def select_estimates(
            rows: IntArray,
            estimates: FloatArray,
            get_classes: Callable[[], IntArray],
            _: FloatArray,
        ) -> tuple[AnyArray, ...]:
            positions = np.arange(len(rows)), candidate_of_row[rows]
            return estimates[positions], get_classes()[positions]

        return self._gather_blocks(fit, select_estimates)

    def compute_errors(self, fit: LocalFit) -> FloatArray:
        """Return the criterion of each candidate of `fit`; NaN where GCV is unreliable."""
        return self.compute_errors_and_effective_rows(fit)[0]

    def compute_errors_and_effective_rows(self, fit: LocalFit) -> tuple[FloatArray, float]:
        """Return `compute_errors(fit)`, and the effective number of rows behind the last size.

        That number is (Σ loss)² / Σ loss² at the best ridge. It is small with rare classes, uneven
        case weights or heavy tails.
        """
        problem = self.problem
        weights = problem.response.row_weights

        def sum_losses(
            rows: IntArray,
            estimates: FloatArray,
            get_classes: Callable[[], IntArray],
            self_weights: FloatArray,
        ) -> list[FloatArray]:
            losses = self._compute_losses(estimates, rows, get_classes)
            last_losses = weights[rows, None] * losses[:, -len(fit.ridges) :]
            self_weights = self_weights.sum(axis=0) if self.is_gcv else np.zeros(1)
            return [weights[rows] @ losses, self_weights, np.hypot.reduce(last_losses)]

        total_losses = np.zeros(len(fit))
        trace = np.zeros(len(fit))
        total_weight = 0.0
        row_count = 0
        norms = np.zeros(len(fit.ridges))
        for rows, (losses, block_trace, norm) in self._map_blocks(fit, sum_losses):
            total_losses = total_losses + losses
            trace = trace + block_trace
            norms = np.hypot(norms, norm)
            total_weight = total_weight + weights[rows].sum()
            row_count = row_count + len(rows)
        if not row_count:
            raise InputError("The splits in cv leave no row to score.")
        last_losses = total_losses[-len(norms) :]
        best_ridge = int(find_first_minimum(last_losses))
        effective_rows = 0.0
        if 0 < norms[best_ridge] < np.inf:
            effective_rows = float(last_losses[best_ridge] / norms[best_ridge]) ** 2
        if not self.is_gcv:
            return total_losses / total_weight, effective_rows
        df_fraction = trace / row_count + problem.z.shape[1] / len(problem)
        # Near interpolation, duplicates drive GCV to zero.
        gcv_divisor = np.where(df_fraction > 0.5 + 1e-12, np.nan, 1 - df_fraction) ** 2
        return total_losses / total_weight / gcv_divisor, effective_rows
