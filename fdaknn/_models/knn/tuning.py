"""The option checks, tuning and restoring of the knn family."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fdaknn._models.base.cv_results import CVResults, deserialize_cv_results, select_best_results
from fdaknn._models.base.search import search_metrics
from fdaknn._models.knn.candidate_grid import (
    build_candidate_grid,
    build_geometric_counts,
    search_with_early_stopping,
)
from fdaknn._models.knn.constants import KNN
from fdaknn._models.knn.cross_validation import NeighborsCV
from fdaknn._models.knn.learner import NeighborsLearner
from fdaknn._models.knn.local_size import LocalSizeLearner
from fdaknn._models.knn.sparse_cross_validation import SparseNeighborsCV
from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._training.problem import CandidateIndex, Problem
from fdaknn._training.sparse_classes import SparseClassResponse
from fdaknn._training.splits import SUPERVISED_FOLDS, Split, Splitter
from fdaknn._utils.arrays import FloatArray, find_first_minimum
from fdaknn._utils.validation import (
    MAX_CANDIDATE_COUNT,
    MAX_OPTION_LENGTH,
    check_integer,
    check_positive,
    ensure_list,
)
from fdaknn._weights.local_fits import LOCAL_FITS, LocalFit
from fdaknn._weights.options import WeightingOptions
from fdaknn.exceptions import InputError

# The smallest `ridge`. A smaller one is lost in the rounding of the neighbours' covariance.
_MIN_RIDGE = 1e-13


class NoValidCandidateError(InputError):
    """Raised if every candidate has too many degrees of freedom for GCV."""


def parse_ridges(ridge: float | Iterable[float] | None, min_ridge: float) -> FloatArray | None:
    """Return the candidates in the option `ridge` in increasing order, or None if it is None.

    Raise InputError if there are none, or if one is below `min_ridge`.
    """
    if ridge is None:
        return None
    values = ensure_list(ridge, "ridge", MAX_CANDIDATE_COUNT)
    ridges = np.unique([check_positive("ridge", value) for value in values])
    if not ridges.size or ridges[0] < min_ridge:
        raise InputError(f"ridge must be at least {min_ridge:g}; got {ridge}.")
    return ridges


@dataclass(frozen=True)
class NeighborsTuner:
    """The options of the knn family, with the steps that turn them into a learner.

    `cv`, `degree`, `ridge` and `local` are the options of `fregre_knn`. `validation_class` scores
    the candidates, unless the response is sparse. `local_fold_count` folds validate a local choice
    of the size.
    """

    weighting: WeightingOptions
    cv: str | int | Splitter
    degree: int | str
    ridge: float | Iterable[float] | None
    local: bool | int | Iterable[int]
    validation_class: type[NeighborsCV] = NeighborsCV
    local_fold_count: int = SUPERVISED_FOLDS

    def check_candidates(self, problem: Problem) -> None:
        """Raise InputError if a candidate for k, h, `ridge` or `local` is invalid for `problem`."""
        self._build_local_fits(len(problem))
        self._build_m_candidates(len(problem), max_m=len(problem))

    def check_selection(self, problem: Problem) -> None:
        """Raise InputError if `local` has a single size to choose from, or if GCV is undefined."""
        name = self.weighting.size_name
        sizes = self.weighting.resolve_sizes(len(problem))
        is_local = self._build_m_candidates(len(problem)).size > 0
        has_one_size = sizes is not None and len(sizes) == 1
        if is_local and isinstance(self.local, bool | np.bool_) and has_one_size:
            raise InputError(
                f"local=True picks {name} for each curve, so it needs several candidates; "
                f"give {name} as a list, or leave it out."
            )
        response = problem.response
        gcv_conflicts = {
            "groups": problem.groups is not None,
            "local=True": is_local,
            "pls or auto": any(
                term.is_refitted_per_fold for terms in problem.terms for term in terms
            ),
            f"loss={response.loss!r}": response.loss != response.with_default_loss().loss,
        }
        for conflict, is_present in gcv_conflicts.items():
            if is_present and self.cv == "gcv":
                raise InputError(
                    f"GCV has no meaning with {conflict}; use cv='loo' or a number of folds."
                )

    def fit(self, problem: Problem) -> NeighborsLearner:
        """Select the semi-metric, degree, size and ridge with the minimum error on `problem`."""
        validation = self._build_validation(problem, self.cv)
        fits = self._build_local_fits()
        neighbor_index: NeighborIndex | None = None

        def score_metric(candidate_index: CandidateIndex) -> list[CVResults]:
            nonlocal neighbor_index
            bound = validation.bind_metric(problem.build_metric_spec(candidate_index))
            # The longest lists come first, so that the shorter ones need no search of their own.
            cv_results = [_score_fit(bound, fit, candidate_index) for fit in reversed(fits)]
            # The learner reuses the index if there is only one semi-metric.
            has_one_metric = math.prod(problem.candidate_counts) == 1
            neighbor_index = bound.neighbor_index if has_one_metric else None
            return cv_results[::-1]

        cv_results = search_metrics(problem, score_metric)
        if np.isnan(select_best_results(cv_results).min_error):
            raise NoValidCandidateError(
                "GCV skips candidates with more than n/2 degrees of freedom, and none is left. "
                "Add larger values of k or h, or use cv='loo'."
            )
        splits = None if isinstance(self.cv, str) else validation.splits
        return self._build_learner(problem, cv_results, neighbor_index, splits=splits)

    def restore_learner(self, problem: Problem, state: Mapping[str, Any]) -> NeighborsLearner:
        """Rebuild a learner on `problem` from its "knn" `state`.

        If the state has no "local_size" and `local` is set, the local selection is added.
        """
        cv_results = deserialize_cv_results(state["cv_results"])
        metric_spec = problem.build_metric_spec(select_best_results(cv_results).candidate_index)
        neighbor_index = problem.build_neighbor_index(
            metric_spec, fitted_parameters=state["metric_parameters"]
        )
        return self._build_learner(
            problem, cv_results, neighbor_index, local_state=state["local_size"]
        )

    def _build_local_fits(self, n: float = np.inf) -> list[LocalFit]:
        """Return a fit for each degree, with the user's sizes (checked against `n`) and ridges.

        A fit without sizes is scored on the default grid.
        """
        sizes = self.weighting.resolve_sizes(n)
        fit_classes = LOCAL_FITS.values() if self.degree == "cv" else [LOCAL_FITS[self.degree]]
        fits = [fit_class(np.empty(0) if sizes is None else sizes) for fit_class in fit_classes]
        if (ridges := parse_ridges(self.ridge, _MIN_RIDGE)) is None:
            return fits
        if not any(fit.has_signed_weights for fit in fits):
            raise InputError(
                "ridge penalises the slope of a local linear fit; it needs degree=1 or 'cv'."
            )
        if sizes is not None and len(sizes) * len(ridges) > MAX_OPTION_LENGTH:
            raise InputError(
                f"{self.weighting.size_name} and ridge may have at most {MAX_OPTION_LENGTH:,} "
                f"combinations; got {len(sizes) * len(ridges):,}."
            )
        return [replace(fit, ridges=ridges) if fit.has_signed_weights else fit for fit in fits]

    def _build_m_candidates(self, n: int, max_m: float = np.inf) -> FloatArray:
        """Return the candidates for m that `local` requests on `n` rows; empty if it is False."""
        if not isinstance(self.local, bool | np.bool_):
            name = "local, if not True or False,"
            values = ensure_list(self.local, "local", MAX_CANDIDATE_COUNT)
            return np.unique([float(check_integer(name, m, 1, max_m)) for m in values])
        if not self.local:
            return np.empty(0)
        largest_m = min(KNN.max_local_m, max(n // 2, 1))
        return np.union1d(build_geometric_counts(KNN.min_local_m, largest_m, 2), [n])

    def _build_validation(self, problem: Problem, cv: str | int | Splitter) -> NeighborsCV:
        """Return the cross-validation of `problem` by `cv`, not yet bound to a semi-metric."""
        if isinstance(problem.response, SparseClassResponse):
            return SparseNeighborsCV(problem, self.weighting, cv)
        return self.validation_class(problem, self.weighting, cv)

    def _build_learner(
        self,
        problem: Problem,
        cv_results: list[CVResults],
        neighbor_index: NeighborIndex | None,
        splits: list[Split] | None = None,
        local_state: Mapping[str, Any] | None = None,
    ) -> NeighborsLearner:
        """Return the learner of the best of `cv_results`, on `neighbor_index` if that is known.

        A local selection of the size is restored from `local_state`, or else tuned in `splits`.
        """
        best = select_best_results(cv_results)
        size_name = self.weighting.size_name
        size, ridge = (
            np.array([best.best_hyperparameters[name]], float) for name in (size_name, "ridge")
        )
        fit = LOCAL_FITS[best.best_hyperparameters["degree"]](size, ridge)
        metric_spec = problem.build_metric_spec(best.candidate_index)
        validation = self._build_validation(problem, "loo").bind_metric(metric_spec, neighbor_index)
        learner: NeighborsLearner
        if local_state is not None:
            fit = replace(fit, sizes=local_state["sizes"])
            m_candidates = local_state["m_candidates"]
            fold_count, errors = local_state["fold_count"], local_state["errors"]
            learner = LocalSizeLearner(validation, fit, m_candidates, fold_count, splits, errors)
        elif (m_candidates := self._build_m_candidates(len(problem))).size:
            sizes = self._select_local_sizes(best.hyperparameters[size_name], size)
            fit = replace(fit, sizes=sizes)
            learner = LocalSizeLearner(validation, fit, m_candidates, self.local_fold_count, splits)
        else:
            learner = NeighborsLearner(validation, fit)
        learner.cv_results = cv_results
        return learner

    def _select_local_sizes(self, scored_sizes: FloatArray, best_size: FloatArray) -> FloatArray:
        """Return the sizes among which a query chooses, which include `best_size`.

        They are all `scored_sizes`, or a geometric subset of a long default grid.
        """
        sizes = np.unique(scored_sizes).astype(float)
        if self.weighting.resolve_sizes() is not None or len(sizes) <= KNN.max_local_sizes:
            return sizes
        targets = np.geomspace(sizes[0], sizes[-1], KNN.max_local_sizes) * (1 - 1e-12)
        return np.union1d(sizes[np.searchsorted(sizes, targets)], best_size)


def _score_fit(
    validation: NeighborsCV, fit: LocalFit, candidate_index: CandidateIndex
) -> CVResults:
    """Score `fit` along its grid of sizes, under the semi-metric at `candidate_index`."""
    stages = build_candidate_grid(validation, fit)
    scored_fit, errors = search_with_early_stopping(validation, fit, stages)
    candidate_count = sum(map(len, stages)) * len(fit.ridges)
    best_size = scored_fit.select_candidate(int(find_first_minimum(errors))).sizes[0]
    is_approximate = bool(best_size > stages[0][-1]) and validation.can_subsample
    hyperparameters = scored_fit.tabulate_settings(validation.weighting.size_name)
    return CVResults(
        candidate_index, hyperparameters, errors, candidate_count, is_approximate=is_approximate
    )
