"""Local selection of k or h: each query takes the size that is best on its m nearest curves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fdaknn._models.base.cv_results import CVResults, select_best_results
from fdaknn._models.base.learner import Estimates
from fdaknn._models.knn.cross_validation import NeighborsCV
from fdaknn._models.knn.learner import NeighborsLearner
from fdaknn._neighbors.neighbor_index import SearchLimit, assemble_blocks
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._training.problem import Problem
from fdaknn._training.splits import Split
from fdaknn._utils.arrays import FloatArray, IntArray, find_first_minimum
from fdaknn._utils.formatting import format_value
from fdaknn._utils.parallel import map_parallel
from fdaknn._weights.local_fits import LocalFit
from fdaknn._weights.options import WeightingOptions
from fdaknn._weights.smoother import Smoother
from fdaknn.exceptions import InputError


def _build_size_selector(
    validation: NeighborsCV, fit: LocalFit, m_candidates: FloatArray
) -> tuple[Callable[[NeighborLists], IntArray], SearchLimit]:
    """Return a function from neighbour lists to size indices `[query, m]`, and its search limit.

    The indices refer to `fit.sizes`. An m of at least n selects the globally best size.
    """
    neighbor_index = validation.neighbor_index
    losses = validation.compute_row_losses(fit)
    global_index = int(find_first_minimum(validation.problem.response.average_rows(losses)))
    is_local = m_candidates < len(neighbor_index)
    local_m = m_candidates[is_local] if is_local.any() else np.ones(1)
    loss_smoother = Smoother(neighbor_index, WeightingOptions(kernel="uniform"), LocalFit(local_m))
    slot_losses = loss_smoother.build_slot_values(losses)

    def select_sizes(lists: NeighborLists) -> IntArray:
        size_indices = np.full((len(lists), len(m_candidates)), global_index)
        if is_local.any():
            local_losses = loss_smoother.compute_estimates(lists, slot_losses)[0]
            size_indices[:, is_local] = find_first_minimum(local_losses)
        return size_indices

    return select_sizes, loss_smoother.search_limit


class LocalSizeLearner(NeighborsLearner):
    """A knn learner that selects one of the sizes of `fit` for each query.

    It uses the best of `m_candidates`. Unless `errors` gives their errors, those are computed on
    first use, in `splits` or else in `fold_count` random folds.
    """

    def __init__(
        self,
        validation: NeighborsCV,
        fit: LocalFit,
        m_candidates: FloatArray,
        fold_count: int,
        splits: list[Split] | None = None,
        errors: FloatArray | None = None,
    ) -> None:
        super().__init__(validation, fit)
        self._m_candidates = m_candidates
        self._fold_count = fold_count
        self._splits = splits
        self._cached_errors = errors
        # The size indices `[row, m]` in the default folds, if `_errors_by_m` has computed them.
        self._default_selections: list[tuple[IntArray, IntArray]] | None = None
        self.m = m_candidates[find_first_minimum(self._errors_by_m) if len(m_candidates) > 1 else 0]
        self._select_sizes, (k, _) = _build_size_selector(validation, fit, np.array([self.m]))
        self.search_limit = max(self.search_limit[0], k), self.search_limit[1]

    def _select_held_out_sizes(
        self, m_candidates: FloatArray, splits: list[Split] | None
    ) -> list[tuple[IntArray, IntArray]]:
        """Return, for each split, its test rows and their size indices `[row, m]`.

        A row's response must not affect its selection. Excluding its own loss from the local mean
        would not suffice, because its response also enters the estimates of its neighbours.
        """
        outer = self.validation

        def select_in_split(split: Split) -> tuple[IntArray, IntArray]:
            train, test = split
            train_problem = outer.problem.take(train)
            if train_problem.n_units < 2:
                return test, np.zeros((len(test), len(m_candidates)), dtype=int)
            inner = type(outer)(train_problem, self.weighting).bind_metric(self.metric_spec)
            select_sizes, search_limit = _build_size_selector(inner, self.local_fit, m_candidates)
            test_inputs = outer.problem.take_predictors(test).inputs
            queries = inner.neighbor_index.metric.embed_curves(*test_inputs)
            width = len(m_candidates) * len(self.local_fit)
            return test, inner.neighbor_index.collect_blocks(
                lambda lists: (select_sizes(lists),), queries, search_limit, width
            )[0]

        splits = splits or outer.problem.build_splits(self._fold_count)
        return list(map_parallel(select_in_split, splits, "Choosing m"))

    @property
    def _errors_by_m(self) -> FloatArray:
        """The cross-validation error of each candidate for m."""
        if self._cached_errors is None:
            losses = self.validation.compute_row_losses(self.local_fit)
            selections = self._select_held_out_sizes(self._m_candidates, self._splits)
            self._default_selections = None if self._splits else selections
            rows, size_indices = map(np.concatenate, zip(*selections, strict=True))
            selected_losses = np.take_along_axis(losses[rows], size_indices, axis=1)
            response = self.validation.problem.response
            self._cached_errors = response.average_rows(selected_losses, rows)
        return self._cached_errors

    def refit_with_fixed_hyperparameters(self, problem: Problem) -> NeighborsLearner:
        m = self.m if self.m < len(self.problem) else len(problem)
        validation = super().refit_with_fixed_hyperparameters(problem).validation
        return LocalSizeLearner(validation, self.local_fit, np.array([m]), self._fold_count)

    def select_size_indices(self, lists: NeighborLists) -> IntArray:
        return self._select_sizes(lists)[:, 0]

    @cached_property
    def _compact_held_out(self) -> Estimates:
        selections, column = self._default_selections, int(np.argmax(self._m_candidates == self.m))
        if selections is None:
            selections, column = self._select_held_out_sizes(np.array([self.m]), None), 0
        (size_indices,) = assemble_blocks(
            ((test, (indices[:, column],)) for test, indices in selections), len(self.problem)
        )
        return Estimates(*self.validation.predict_held_out(self.local_fit, size_indices))

    @property
    def cv_error(self) -> float:
        return float(self._errors_by_m.min())

    @property
    def hyperparameters(self) -> dict[str, float | str]:
        return super().hyperparameters | {"m": int(self.m)}

    @property
    def all_cv_results(self) -> Sequence[CVResults]:
        best, count = select_best_results(self.cv_results), len(self._m_candidates)
        hyperparameters = {
            name: np.full(count, value) for name, value in best.best_hyperparameters.items()
        }
        del hyperparameters[self.weighting.size_name]
        by_m = replace(
            best,
            hyperparameters=hyperparameters | {"m": self._m_candidates},
            errors=self._errors_by_m,
        )
        return [*self.cv_results, by_m]

    def serialize_state(self) -> dict[str, object]:
        local_state = {
            "sizes": self.local_fit.sizes,
            "m_candidates": self._m_candidates,
            "fold_count": self._fold_count,
            "errors": self._errors_by_m,
        }
        return super().serialize_state() | {"local_size": local_state}

    def build_summary_fields(self) -> dict[str, object]:
        fields = super().build_summary_fields()
        sizes = self.get_neighborhood_sizes()
        n = len(self.problem)
        label, size = self.weighting.describe_size(self._best_size, n)
        size_range = f"{format_value(sizes.min())} to {format_value(sizes.max())}"
        local_text = f"locally {size_range}, by m = {self.m:.0f} curves"
        if self.m >= n:
            local_text = "a local choice did no better"
        return fields | {label: f"{size}; {local_text}"}

    def compute_log_weighting_count(self, over_all_queries: bool) -> float:
        raise InputError(
            "The concentration bound does not hold with local=True, whose weights are learnt from "
            "the response. Use another fit, or another method."
        )
