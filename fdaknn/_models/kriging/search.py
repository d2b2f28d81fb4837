"""The search for kriging's covariance, nugget and number of neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fdaknn._models.base.cv_results import CVResults, select_best_results
from fdaknn._models.base.learner import Learner, build_estimates, compute_mean_loss
from fdaknn._models.knn.cross_validation import NeighborsCV
from fdaknn._models.kriging.constants import KRIGING
from fdaknn._models.kriging.covariances import (
    NUGGETS,
    compute_covariances,
    compute_median_square,
    compute_squared_distances,
)
from fdaknn._models.kriging.learner import KrigingLearner, LocalKrigingLearner, PairwiseDistances
from fdaknn._models.kriging.local_fit import LocalKriging
from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._semimetrics.fitted_metric import FittedParameters
from fdaknn._semimetrics.metric_spec import MetricSpec
from fdaknn._training.problem import CandidateIndex, Problem
from fdaknn._training.splits import SUPERVISED_FOLDS, Splitter
from fdaknn._utils.arrays import AnyArray, FloatArray, IntArray, find_first_minimum
from fdaknn._utils.memory import check_memory
from fdaknn._weights.options import WeightingOptions

# Local kriging selects its neighbours by a uniform kernel, and then replaces the weights.
_EQUAL_WEIGHTS = WeightingOptions(kernel="uniform")

# The hyperparameters of some candidates, and their errors.
type ScoredCandidates = tuple[dict[str, AnyArray], FloatArray]


@dataclass(frozen=True)
class KrigingSearch:
    """A search on `problem` over `covariance_names`, `nuggets` and `sizes` (values of k).

    If `nuggets` or `sizes` is None, the default candidates are used.
    """

    problem: Problem
    cv: str | int | Splitter
    covariance_names: Sequence[str]
    nuggets: FloatArray | None = None
    sizes: FloatArray | None = None
    # If each input has one candidate term, its distances and decompositions are cached for reuse.
    _cached_distances: list[PairwiseDistances] = field(default_factory=list)

    def _get_distances(
        self, metric_spec: MetricSpec, fitted_parameters: FittedParameters | None = None
    ) -> PairwiseDistances:
        """Return the distances under `metric_spec`.

        If each term has one candidate, every call is for the same distances, so they are cached.
        """
        if self._cached_distances:
            distances = self._cached_distances.pop()
        else:
            distances = PairwiseDistances(self.problem, metric_spec, fitted_parameters)
        if max(map(len, self.problem.terms)) == 1:
            self._cached_distances.append(distances)
        return distances

    def score_metric(self, candidate_index: CandidateIndex) -> list[CVResults]:
        """Return the results of all candidates under the semi-metric at `candidate_index`."""
        n = len(self.problem)
        metric_spec = self.problem.build_metric_spec(candidate_index)
        sizes = np.array([n] * (n <= KRIGING.max_exact_rows)) if self.sizes is None else self.sizes
        scored = [self._score_exact(metric_spec)] if n in sizes else []
        if not scored or sizes[0] < n:
            scored += self._score_local(metric_spec, sizes[sizes < n])
        hyperparameters = {
            name: np.concatenate([values[name] for values, _ in scored]) for name in scored[0][0]
        }
        all_errors = np.concatenate([errors for _, errors in scored])
        return [CVResults(candidate_index, hyperparameters, all_errors)]

    def _score_exact(self, metric_spec: MetricSpec) -> ScoredCandidates:
        """Score each covariance and nugget for kriging on all rows."""
        problem = self.problem
        check_memory(64 * len(problem) ** 2, "Kriging on all curves", "Lower k, or leave it out.")
        has_closed_form = self.cv == "loo" and not any(
            term.is_refitted_per_fold for term in metric_spec
        )
        predict_candidates = (
            self._predict_leave_one_out if has_closed_form else self._predict_in_folds
        )
        scored = []
        for name, nugget, rows, averages in predict_candidates(metric_spec):
            estimates = build_estimates(problem, averages)._replace(row_indices=rows)
            scored.append((name, nugget, compute_mean_loss(problem.response, estimates)))
        names, nuggets, errors = map(np.array, zip(*scored, strict=True))
        hyperparameters = LocalKriging(np.array([len(problem)]), nuggets).tabulate_settings("k")
        return hyperparameters | {"covariance": names}, errors

    @property
    def _nugget_candidates(self) -> FloatArray:
        """The user's nuggets, or the default grid for the type of response."""
        if self.nuggets is not None:
            return self.nuggets
        if self.problem.response.has_dispersion:
            return NUGGETS
        return NUGGETS[KRIGING.skipped_class_nuggets :]

    def _predict_leave_one_out(
        self, metric_spec: MetricSpec
    ) -> Iterator[tuple[str, float, IntArray, FloatArray]]:
        """Yield `(covariance, nugget, rows, held-out averages)`, with nuggets decreasing.

        Where restricted maximum likelihood applies, it selects one nugget for each covariance.
        """
        problem = self.problem
        response = problem.response
        distances = self._get_distances(metric_spec)
        # The likelihood selects a nugget with less variance than held-out errors do. It is not
        # valid for indicators, or under a distance that was fitted to the response.
        is_supervised = any(term.definition.supervised for term in metric_spec)
        uses_likelihood = self.nuggets is None and response.has_dispersion and not is_supervised
        for name in self.covariance_names:
            system, nuggets = distances.get_system(name), self._nugget_candidates
            if uses_likelihood:
                nuggets = np.array([system.select_reml_nugget(nuggets, response.column_weights)])
            elif self.nuggets is None:
                nuggets = system.filter_nuggets(nuggets)
            for nugget in nuggets[::-1].tolist():
                residuals = system.compute_held_out_residuals(nugget, problem.groups)
                yield name, nugget, np.arange(len(problem)), problem.y - residuals

    def _predict_in_folds(
        self, metric_spec: MetricSpec
    ) -> Iterator[tuple[str, float, IntArray, FloatArray]]:
        """Yield the tuples of `_predict_leave_one_out`, from folds that each refit the metric."""
        problem = self.problem
        nuggets = self._nugget_candidates[::-1]
        by_fold = []
        splits = problem.build_splits(SUPERVISED_FOLDS if isinstance(self.cv, str) else self.cv)
        for train, test in splits:
            distances = PairwiseDistances(problem.take(train), metric_spec)
            squares = distances.compute_query_squares(problem.take_predictors(test))
            squares = squares / distances.median_square
            systems = (
                (distances.get_system(name), compute_covariances(name, squares))
                for name in self.covariance_names
            )
            by_fold.append(
                [
                    [system.predict(query_covariances, nugget) for nugget in nuggets]
                    for system, query_covariances in systems
                ]
            )
        rows = np.concatenate([test for _, test in splits])
        for i, j in np.ndindex(len(self.covariance_names), len(nuggets)):
            averages = np.vstack([fold[i][j] for fold in by_fold])
            yield self.covariance_names[i], float(nuggets[j]), rows, averages

    def _estimate_median_square(self, neighbor_index: NeighborIndex) -> float:
        """Return the median squared distance within a subsample of `neighbor_index`."""
        rows = self.problem.select_subsample(KRIGING.max_exact_rows // 2)
        embedding = neighbor_index.embedding.take(rows)
        squares = compute_squared_distances(neighbor_index.metric, embedding.coords)
        return compute_median_square(squares, embedding)

    def _score_local(self, metric_spec: MetricSpec, sizes: FloatArray) -> list[ScoredCandidates]:
        """Score kriging on the nearest neighbours, at each value of k in `sizes`.

        If `sizes` is empty, start at the smallest default k, and enlarge it while the error falls
        by `KRIGING.min_local_gain`, with the best covariance and the nuggets next to the best. A
        `LocalKriging` holds its nuggets as `ridges`.
        """
        problem = self.problem
        scored_rows = None
        if len(problem) > KRIGING.max_exact_rows:
            scored_rows = problem.select_subsample(KRIGING.local_tuning_rows)
        unbound = NeighborsCV(problem, _EQUAL_WEIGHTS, self.cv)
        validation = unbound.bind_metric(metric_spec, None, scored_rows)
        fit = LocalKriging(sizes if sizes.size else np.array(KRIGING.local_sizes[:1]))
        fit = replace(fit, ridges=fit.ridges if self.nuggets is None else self.nuggets)
        fit = replace(fit, median_square=self._estimate_median_square(validation.neighbor_index))
        scored = [
            (candidate, validation.compute_errors(candidate))
            for candidate in (replace(fit, covariance=name) for name in self.covariance_names)
        ]
        min_errors = np.array([errors.min() for _, errors in scored])
        fit, errors = scored[int(find_first_minimum(min_errors))]
        for size in () if sizes.size else KRIGING.local_sizes[1:]:
            best_index, previous_error = int(find_first_minimum(errors)), errors.min()
            nuggets = fit.ridges[max(best_index - 1, 0) : best_index + 2]
            fit = replace(fit, sizes=np.array([size]), ridges=nuggets)
            errors = validation.compute_errors(fit)
            scored.append((fit, errors))
            if errors.min() >= previous_error * (1 - KRIGING.min_local_gain):
                break
        return [(fit.tabulate_settings("k"), errors) for fit, errors in scored]

    def build_learner(
        self, cv_results: list[CVResults], fitted_parameters: FittedParameters | None = None
    ) -> Learner:
        """Return the learner of the best of `cv_results`, reusing any `fitted_parameters`."""
        problem = self.problem
        best = select_best_results(cv_results)
        metric_spec = problem.build_metric_spec(best.candidate_index)
        selected = best.best_hyperparameters
        name = str(selected["covariance"])
        nugget = float(selected["ridge"])
        k = float(selected["k"])
        if k >= len(problem):
            distances = self._get_distances(metric_spec, fitted_parameters)
            learner: Learner = KrigingLearner(distances, name, nugget)
        else:
            neighbor_index = problem.build_neighbor_index(
                metric_spec, fitted_parameters=fitted_parameters
            )
            median_square = self._estimate_median_square(neighbor_index)
            fit = LocalKriging(np.array([k]), np.array([nugget]), name, median_square)
            unbound = NeighborsCV(problem, _EQUAL_WEIGHTS)
            learner = LocalKrigingLearner(unbound.bind_metric(metric_spec, neighbor_index), fit)
        learner.cv_results = cv_results
        return learner
