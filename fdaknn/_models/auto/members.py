"""The kinds of model that `auto` tries: their tuners, semi-metrics and penalties."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from fdaknn._models.auto.constants import AUTO
from fdaknn._models.auto.ensemble import Penalties
from fdaknn._models.base.learner import Learner
from fdaknn._models.knn.tuning import NeighborsTuner
from fdaknn._models.kriging.tuning import KNN_ONLY_OPTIONS, KrigingTuner
from fdaknn._training.problem import CandidateIndex, Problem

type MemberKind = Literal["knn", "kriging", "linear_kriging"]


class MemberCandidate(NamedTuple):
    """A possible member of the ensemble: a semi-metric and a kind of model."""

    candidate_index: CandidateIndex
    kind: MemberKind


class MemberTuner(NamedTuple):
    """The functions that tune one kind of model on a problem with a single semi-metric.

    `screen` is a cheaper search. It always uses leave-one-out, because a number of folds or a
    splitter may not suit the subsample on which it runs.
    """

    fit: Callable[[Problem], Learner]
    screen: Callable[[Problem], Learner]


def resolve_degree(degree: int | str | None, problem: Problem) -> int | str:
    """Return the option `degree`, or if it is None its default: "cv" under `auto`, otherwise 0."""
    if degree is not None:
        return degree
    return "cv" if problem.is_automatic and problem.n_units >= AUTO.min_units_for_slopes else 0


def build_member_tuners(
    problem: Problem,
    knn_tuner: NeighborsTuner,
    kriging_tuner: KrigingTuner,
    nondefault_options: Collection[str],
) -> dict[MemberKind, MemberTuner]:
    """Return a tuner for each kind of model that the options allow.

    With `degree="cv"`, kriging is excluded by a bandwidth, and by any of k, `ridge` and the
    knn-only options among `nondefault_options`.
    """
    tuners: dict[MemberKind, MemberTuner] = {}
    if knn_tuner.degree != "kriging":
        tuners["knn"] = MemberTuner(
            replace(knn_tuner, local_fold_count=AUTO.local_fold_count).fit,
            replace(knn_tuner, cv="loo", local=False).fit,
        )
        is_knn_only = knn_tuner.weighting.has_fixed_bandwidth or any(
            name in nondefault_options for name in ("k", "ridge", *KNN_ONLY_OPTIONS)
        )
        if knn_tuner.degree != "cv" or is_knn_only:
            return tuners

    def build_kriging_tuner(full: Iterable[str], screening: Iterable[str]) -> MemberTuner:
        return MemberTuner(
            replace(kriging_tuner, covariance=full).fit,
            replace(kriging_tuner, covariance=screening, cv="loo").fit,
        )

    if (covariance := kriging_tuner.covariance) is not None:
        return {"kriging": build_kriging_tuner(covariance, covariance)}
    covariance_names = AUTO.covariances
    if len(problem) <= AUTO.max_rows_for_all_covariances:
        covariance_names += (AUTO.small_sample_covariance,)
    tuners["kriging"] = build_kriging_tuner(covariance_names, AUTO.covariances)
    tuners["linear_kriging"] = build_kriging_tuner(["linear"], ["linear"])
    return tuners


def list_screening_kinds(
    problem: Problem, candidate_index: CandidateIndex, tuners: Mapping[MemberKind, MemberTuner]
) -> list[MemberKind]:
    """Return the kinds of model with which the semi-metric at `candidate_index` is screened."""
    metric_spec = problem.build_metric_spec(candidate_index)
    is_numeric = problem.response.has_dispersion
    if "kriging" not in tuners:
        return ["knn"]
    if "knn" in tuners and any(term.is_refitted_per_fold for term in metric_spec):
        # Kriging has no closed-form leave-one-out under a distance that each fold refits. For
        # classes, such a distance adds nothing to the others that kriging uses.
        return ["knn"] if is_numeric else []
    if (
        is_numeric
        and "linear_kriging" in tuners
        and all(term.compares_raw_values for term in metric_spec)
    ):
        return ["kriging", "linear_kriging"]
    return ["kriging"]


def compute_penalties(
    problem: Problem, candidates: Iterable[MemberCandidate], has_kriging: bool
) -> Penalties:
    """Return the penalties of `candidates`. `has_kriging` says whether the search tries kriging."""
    n, rows = problem.n_units, []
    for candidate_index, kind in candidates:
        is_competing = has_kriging and kind == "knn"
        concentration = AUTO.concentration_penalty
        if problem.response.has_dispersion:
            # Among so many models, some beat those that are linear in the curve by chance.
            relative = 0 if kind == "linear_kriging" else AUTO.relative_penalty
            if is_competing:
                relative = AUTO.competing_relative_penalty
                concentration = AUTO.competing_concentration_penalty
            rows.append((relative / n, 0.0, concentration / np.sqrt(n)))
        else:
            # Well separated classes give errors near 0, whose ratios are meaningless. Neighbours
            # reach 0 first, since their scores are sharp while those of kriging are too flat.
            additive = AUTO.class_additive_penalty / n + is_competing / np.sqrt(n)
            metric_spec = problem.build_metric_spec(candidate_index)
            if any(term.definition.is_shape_based for term in metric_spec):
                concentration = AUTO.shape_concentration_penalty
            rows.append((0.0, additive, concentration / np.sqrt(n)))
    return Penalties(*np.transpose(rows))
