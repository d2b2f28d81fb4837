"""The tuning of `auto`: screen all candidates, fit the best on all rows, and average those."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fdaknn._models.auto.constants import AUTO
from fdaknn._models.auto.ensemble import Ensemble, optimize_ensemble_weights
from fdaknn._models.auto.members import (
    MemberCandidate,
    MemberKind,
    MemberTuner,
    compute_penalties,
    list_screening_kinds,
)
from fdaknn._models.base.cv_results import CVResults, select_best_results
from fdaknn._models.base.learner import Learner
from fdaknn._models.kriging.term_weights import search_terms
from fdaknn._training.problem import CandidateIndex, Problem
from fdaknn._utils.arrays import FloatArray, find_first_minimum
from fdaknn._utils.parallel import map_parallel


@dataclass(frozen=True, eq=False)
class _ScreeningResults(CVResults):
    """Cross-validation results on the screening rows, with the `kind` of model that gave them."""

    kind: MemberKind = field(kw_only=True)


def fit_ensemble(
    problem: Problem, tuners: Mapping[MemberKind, MemberTuner], average: bool
) -> Ensemble:
    """Return the ensemble of the best candidates of `problem`; of only one if not `average`."""
    screened = _screen_candidates(problem, tuners)
    selected = _select_candidates(problem, screened, tuners)

    def fit_member(candidate: MemberCandidate) -> Learner:
        learner = tuners[candidate.kind].fit(problem.select_candidate(candidate.candidate_index))
        _ = learner.held_out  # Cached here, so that it is computed in parallel.
        return learner

    learners = list(map_parallel(fit_member, selected, "Fitting models"))
    penalties = compute_penalties(problem, selected, "kriging" in tuners)
    if average:
        residual_products = _compute_residual_products(problem, learners)
        ensemble_weights = optimize_ensemble_weights(residual_products, penalties)
    else:
        errors = penalties.penalize_losses(np.array([learner.cv_error for learner in learners]))
        ensemble_weights = np.eye(len(learners))[find_first_minimum(errors)]
    cv_results = [
        replace(results, candidate_index=candidate.candidate_index)
        for candidate, learner in zip(selected, learners, strict=True)
        for results in learner.cv_results
    ]
    for candidate, screening_results in screened.items():
        if candidate not in selected:
            cv_results += [
                replace(results, exclusion_reason="screened") for results in screening_results
            ]
    order = [i for i in _argsort_with_tolerance(1 - ensemble_weights) if ensemble_weights[i]]
    members = [(learners[i], float(ensemble_weights[i])) for i in order]
    return Ensemble(problem, members, [selected[i].candidate_index for i in order], cv_results)


def _screen_candidates(
    problem: Problem, tuners: Mapping[MemberKind, MemberTuner]
) -> dict[MemberCandidate, list[CVResults]]:
    """Return the results of a cheap tuning of each candidate, on a subsample if n is large."""
    subsample = problem
    if len(problem) > AUTO.screening_rows:
        is_large = len(problem) > AUTO.large_sample_rows
        row_count = AUTO.large_screening_rows if is_large else AUTO.screening_rows
        subsample = problem.take(problem.select_subsample(row_count))
        subsample = subsample if subsample.n_units > 1 else replace(subsample, groups=None)

    def screen_metric(index: CandidateIndex) -> list[_ScreeningResults]:
        return [
            _ScreeningResults(
                index,
                results.hyperparameters,
                results.errors,
                results.candidate_count,
                is_approximate=results.is_approximate,
                kind=kind,
            )
            for kind in list_screening_kinds(problem, index, tuners)
            for results in tuners[kind].screen(subsample.select_candidate(index)).cv_results
        ]

    screened: dict[MemberCandidate, list[CVResults]] = {}
    for results in search_terms(problem, screen_metric, subsample):
        candidate = MemberCandidate(results.candidate_index, results.kind)
        screened.setdefault(candidate, []).append(results)
    return screened


def _select_candidates(
    problem: Problem,
    screened: dict[MemberCandidate, list[CVResults]],
    tuners: Mapping[MemberKind, MemberTuner],
) -> list[MemberCandidate]:
    """Return the `screened` candidates to fit on all rows, then knn on a few of their metrics."""
    candidates = list(screened)
    penalties = compute_penalties(problem, candidates, "kriging" in tuners)
    min_errors = [select_best_results(results).min_error for results in screened.values()]
    errors = penalties.penalize_losses(np.array(min_errors))
    max_error = AUTO.max_loss_ratio * errors.min()
    ranking = [i for i in _argsort_with_tolerance(errors) if errors[i] <= max_error]
    fraction = min(max(AUTO.full_selection_rows / len(problem), AUTO.min_selection_fraction), 1)
    # A candidate of a rare kind is not displaced by the many that resemble one another.
    is_rare = penalties.concentration < penalties.concentration.max() / AUTO.rare_penalty_ratio
    selected = [
        candidates[i]
        for rank, i in enumerate(ranking)
        if rank < AUTO.selected_count * fraction or is_rare[i]
    ]
    if "knn" in tuners:
        kriging_indices = dict.fromkeys(index for index, kind in selected if kind != "knn")
        # Under the many transformations and shape terms, tuning knn mostly finds chance minima.
        untransformed_indices = [
            index
            for index in kriging_indices
            if not any(
                term.transform_steps or term.definition.is_shape_based
                for term in problem.build_metric_spec(index)
            )
        ]
        count = round(AUTO.neighbors_count * fraction)
        selected += [MemberCandidate(index, "knn") for index in untransformed_indices[:count]]
    return selected


def _argsort_with_tolerance(values: FloatArray) -> list[int]:
    """Return the indices that sort non-negative `values` in ascending order.

    Values within a relative tolerance of 1e-6 keep their input order.
    """
    remaining, order = list(range(len(values))), []
    while remaining:
        is_minimum = values[remaining] <= values[remaining].min() * (1 + 1e-6)
        order.append(remaining.pop(int(np.argmax(is_minimum))))
    return order


def _compute_residual_products(problem: Problem, learners: list[Learner]) -> FloatArray:
    """Return the mean products `[learner, learner]` of held-out residuals, weighted as the loss."""
    response = problem.response
    scales = np.sqrt(np.outer(response.row_weights / len(problem), response.column_weights))
    residuals = np.array(
        [((problem.y - learner.held_out.values) * scales).ravel() for learner in learners]
    )
    return np.asarray(residuals @ residuals.T)
