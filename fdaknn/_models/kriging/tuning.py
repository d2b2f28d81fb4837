"""The option checks, tuning and restoring of the kriging family."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fdaknn._models.base.cv_results import deserialize_cv_results
from fdaknn._models.base.learner import Learner
from fdaknn._models.knn.tuning import parse_ridges
from fdaknn._models.kriging.covariances import NUGGETS, VARIOGRAMS
from fdaknn._models.kriging.search import KrigingSearch
from fdaknn._models.kriging.term_weights import search_terms
from fdaknn._training.problem import Problem
from fdaknn._training.splits import Splitter
from fdaknn._utils.validation import check_choice, ensure_list
from fdaknn._weights.options import WeightingOptions
from fdaknn.exceptions import InputError

# The options of `fregre_knn` that kriging rejects, because it computes its own weights.
KNN_ONLY_OPTIONS = ("kernel", "window", "rank_weights", "mutual", "ties", "local")


@dataclass(frozen=True)
class KrigingTuner:
    """The options of the kriging family, with the steps that turn them into a learner.

    `cv`, `covariance` and `ridge` are the options of `fregre_knn`. `weighting` supplies k.
    """

    weighting: WeightingOptions
    cv: str | int | Splitter
    covariance: str | Iterable[str] | None
    ridge: float | Iterable[float] | None

    def check_options(self, problem: Problem, nondefault_options: Collection[str]) -> None:
        """Raise InputError if an option is invalid for kriging on `problem`.

        `nondefault_options` names the options of the spec that differ from their defaults.
        """
        if self.weighting.has_fixed_bandwidth:
            raise InputError("Kriging takes no bandwidth; use fregre_knn or classif_knn.")
        for name in KNN_ONLY_OPTIONS:
            if name in nondefault_options:
                raise InputError(
                    f"Kriging makes its own weights, so {name} has no meaning; omit it."
                )
        if self.cv == "gcv":
            raise InputError("GCV has no meaning with kriging; use cv='loo' or a number of folds.")
        self._build_search(problem)
        self.weighting.resolve_sizes(len(problem))

    def fit(self, problem: Problem) -> Learner:
        """Select the semi-metric, covariance, nugget and k for `problem`."""
        kriging_search = self._build_search(problem)
        return kriging_search.build_learner(search_terms(problem, kriging_search.score_metric))

    def restore_learner(self, problem: Problem, state: Mapping[str, Any]) -> Learner:
        """Rebuild a learner on `problem` from its "kriging" `state`."""
        cv_results = deserialize_cv_results(state["cv_results"])
        kriging_search = KrigingSearch(problem, self.cv, ())
        return kriging_search.build_learner(cv_results, state["metric_parameters"])

    def _build_search(self, problem: Problem) -> KrigingSearch:
        """Validate the candidates for the covariance, nugget and k, and return their search."""
        names = list(VARIOGRAMS) if self.covariance is None else ensure_list(self.covariance)
        for name in names or [names]:  # An empty list is reported as an invalid choice.
            check_choice("covariance", name, tuple(VARIOGRAMS))
        nuggets = parse_ridges(self.ridge, NUGGETS[0])
        return KrigingSearch(problem, self.cv, names, nuggets, self.weighting.resolve_sizes())
