"""The cross-validation errors of the hyperparameter candidates under one semi-metric."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fdaknn._training.problem import CandidateIndex
from fdaknn._utils.arrays import AnyArray, FloatArray, find_first_minimum


@dataclass(frozen=True, eq=False)
class CVResults:
    """The cross-validation errors of the hyperparameter candidates under one semi-metric.

    Attributes
    ----------
    candidate_index
        The semi-metric, among the problem's candidates.
    hyperparameters
        For each name, such as "degree", "k" or "ridge", an array with a value for each candidate.
    errors
        The criterion of each candidate.
    candidate_count
        The number of candidates that the search could have reached without early stopping.
    exclusion_reason
        If not empty, why these candidates cannot be selected.
    is_approximate
        Whether the minimum error may be estimated from a subsample of the rows.
    """

    candidate_index: CandidateIndex
    hyperparameters: dict[str, AnyArray]
    errors: FloatArray
    candidate_count: int = 0
    exclusion_reason: str = ""
    is_approximate: bool = False

    @property
    def min_error(self) -> float:
        """The minimum of `errors`."""
        return float(self.errors[find_first_minimum(self.errors)])

    @property
    def best_hyperparameters(self) -> dict[str, float | str]:
        """The hyperparameters of the first candidate with the minimum error."""
        best_index = int(find_first_minimum(self.errors))
        return {name: values[best_index].item() for name, values in self.hyperparameters.items()}


def select_best_results(cv_results: Iterable[CVResults]) -> CVResults:
    """Return the first of `cv_results` with the minimum error.

    Those with an `exclusion_reason` are ignored, unless all have one.
    """
    all_results = list(cv_results)
    eligible = [results for results in all_results if not results.exclusion_reason] or all_results
    return eligible[int(find_first_minimum(np.array([results.min_error for results in eligible])))]


def serialize_cv_results(cv_results: Iterable[CVResults]) -> list[dict[str, object]]:
    """Return `cv_results` as built-in values and arrays, for a learner's state."""
    return [
        {
            "candidate_index": results.candidate_index,
            "hyperparameters": results.hyperparameters,
            "errors": results.errors,
            "candidate_count": results.candidate_count,
            "exclusion_reason": results.exclusion_reason,
            "is_approximate": results.is_approximate,
        }
        for results in cv_results
    ]


def deserialize_cv_results(states: Iterable[Mapping[str, Any]]) -> list[CVResults]:
    """Return the results that `serialize_cv_results` converted to `states`."""
    return [
        CVResults(
            candidate_index=state["candidate_index"],
            hyperparameters=state["hyperparameters"],
            errors=state["errors"],
            candidate_count=state["candidate_count"],
            exclusion_reason=state["exclusion_reason"],
            is_approximate=state["is_approximate"],
        )
        for state in states
    ]
