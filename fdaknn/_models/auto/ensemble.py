"""A weighted average of learners, and the optimisation of its weights."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from fdaknn._curves.predictors import Predictors
from fdaknn._models.auto.constants import AUTO
from fdaknn._models.base.cv_results import CVResults, deserialize_cv_results, serialize_cv_results
from fdaknn._models.base.learner import Estimates, Learner, build_estimates
from fdaknn._models.base.weight_matrix import WeightMatrix
from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._training.problem import CandidateIndex, Problem
from fdaknn._utils.arrays import FloatArray, IntArray, find_first_minimum
from fdaknn._utils.formatting import format_count
from fdaknn._utils.parallel import map_parallel
from fdaknn.exceptions import InputError


class Penalties(NamedTuple):
    """The penalties of candidate members, as arrays with a value for each.

    `relative` is a fraction of a member's error, and `additive` an amount, that are added to that
    error. `concentration` multiplies its squared ensemble weight. It is lower for a rare kind of
    model, which the many similar models would otherwise outweigh by their number.
    """

    relative: FloatArray
    additive: FloatArray
    concentration: FloatArray

    def penalize_losses(self, errors: FloatArray) -> FloatArray:
        """Return `errors` with the relative and additive penalties, for ranking the members."""
        return np.asarray(errors * (1 + self.relative) + self.additive)


def optimize_ensemble_weights(products: FloatArray, penalties: Penalties) -> FloatArray:
    """Return weights w >= 0 that sum to 1, from the mean `products` of the members' residuals.

    With errors in units of their minimum, w minimises a mixture of the ensemble's error and the
    members' mean error (Q-aggregation), plus `relative @ w + concentration @ w**2`.
    """
    # Averaging does not reduce the part of the penalty that all members have.
    common_penalty = penalties.additive.min()
    products = products + common_penalty + np.diag(penalties.additive - common_penalty)
    errors = products.diagonal()
    weights = np.zeros(len(products))
    if not errors.min() > 1e-20 * errors.max():
        weights[find_first_minimum(errors)] = 1
        return weights
    ensemble_term = (1 - AUTO.member_error_weight) * products / errors.min()
    quadratic = ensemble_term + np.diag(penalties.concentration)
    linear = AUTO.member_error_weight * errors / errors.min() + penalties.relative
    active = np.flatnonzero(errors < AUTO.max_member_error_ratio * errors.min())
    while True:
        # Completing the square gives least squares; a heavily weighted row enforces a sum of 1.
        cholesky_factor = cholesky(quadratic[np.ix_(active, active)])
        target = solve_triangular(cholesky_factor, -linear[active] / 2, trans="T")
        matrix = np.vstack([np.full(len(active), 1e4), cholesky_factor])
        active_weights = nnls(matrix, np.append(1e4, target))[0]
        is_large = active_weights >= min(AUTO.min_ensemble_weight, active_weights.max())
        if is_large.all():
            weights[active] = active_weights / active_weights.sum()
            return weights
        active = active[is_large]


class Ensemble(Learner):
    """A weighted average of `members`, which are pairs of a learner and its weight, largest first.

    `candidate_indices` locates each member's semi-metric in `problem`. For classes the members give
    scores, which a `CalibratedLearner` converts to probabilities.
    """

    def __init__(
        self,
        problem: Problem,
        members: Sequence[tuple[Learner, float]],
        candidate_indices: Sequence[CandidateIndex],
        cv_results: Sequence[CVResults],
    ) -> None:
        self._members = members
        self._top_member = members[0][0]
        self._candidate_indices = candidate_indices
        super().__init__(problem, self._top_member.metric_spec)
        self.cv_results = cv_results
        self.is_linear = all(member.is_linear for member, _ in members)
        self.weights_per_query = min(
            sum(member.weights_per_query for member, _ in members), len(self.problem)
        )

    @property
    def members(self) -> Sequence[tuple[Learner, float]]:
        return self._members

    def _average_estimates(self, estimates: Sequence[Estimates]) -> Estimates:
        """Return the weighted average of `estimates`, which has an element for each member."""
        if len(estimates) == 1:
            return estimates[0]
        # Centred on the first member, so that the average of equal estimates is exact.
        first = estimates[0].values
        pairs = zip(estimates, self._members, strict=True)
        values = first + sum(
            weight * (member_estimates.values - first) for member_estimates, (_, weight) in pairs
        )
        average = build_estimates(self.problem, values)
        return average._replace(nearest_distances=estimates[0].nearest_distances)

    def predict(self, predictors: Predictors) -> Estimates:
        members = [member for member, _ in self._members]
        return self._average_estimates(
            list(map_parallel(lambda member: member.predict(predictors), members, "Averaging"))
        )

    @cached_property
    def held_out(self) -> Estimates:
        return self._average_estimates([member.held_out for member, _ in self._members])

    def predict_sequentially(
        self,
        predictors: Predictors,
        observed_rows: IntArray,
        y: FloatArray,
        available_counts: IntArray,
    ) -> FloatArray:
        parts = (
            weight * member.predict_sequentially(predictors, observed_rows, y, available_counts)
            for member, weight in self._members
        )
        return np.asarray(sum(parts))

    def compute_weights(self, predictors: Predictors) -> WeightMatrix:
        return reduce(
            add, (member.compute_weights(predictors) * weight for member, weight in self._members)
        )

    @cached_property
    def neighbor_index(self) -> NeighborIndex:
        return self._top_member.neighbor_index

    @property
    def hyperparameters(self) -> dict[str, float | str]:
        return self._top_member.hyperparameters

    @property
    def cv_error(self) -> float:
        return super().cv_error if len(self._members) > 1 else self._top_member.cv_error

    def build_pilot(self) -> Learner:
        pilots = [(member.build_pilot(), weight) for member, weight in self._members]
        return Ensemble(pilots[0][0].problem, pilots, self._candidate_indices, self.cv_results)

    def compute_log_weighting_count(self, over_all_queries: bool) -> float:
        if len(self._members) > 1:
            raise InputError(
                "The concentration bound does not hold for an average, whose weights are estimated "
                "from the response. Fit with average=False and degree=0."
            )
        # Any semi-metric could have been selected, at degree 0 or 1.
        log_alternatives = float(np.log(2.0) + np.log(self.problem.candidate_counts).sum())
        return self._top_member.compute_log_weighting_count(over_all_queries) + log_alternatives

    def get_neighborhood_sizes(self) -> FloatArray:
        return self._top_member.get_neighborhood_sizes()

    def serialize_state(self) -> dict[str, object]:
        pairs = zip(self._candidate_indices, self._members, strict=True)
        members = [
            {"candidate_index": index, "weight": weight, "learner": member.serialize_state()}
            for index, (member, weight) in pairs
        ]
        cv_results = serialize_cv_results(self.cv_results)
        return {"family": "ensemble", "cv_results": cv_results, "members": members}

    def build_summary_fields(self) -> dict[str, object]:
        if len(self._members) == 1:
            return self._top_member.build_summary_fields()
        member_count = format_count(len(self._members), "model")
        text = f"average of {member_count}; the semi-metric is the heaviest's"
        return {"Weights": text} | super().build_summary_fields()


def restore_ensemble(
    problem: Problem,
    state: Mapping[str, Any],
    restore_member: Callable[[Problem, Mapping[str, Any]], Learner],
) -> Ensemble:
    """Rebuild an ensemble on `problem` from its `state`; `restore_member` rebuilds a member."""
    indices = [member["candidate_index"] for member in state["members"]]
    members = [
        (restore_member(problem.select_candidate(index), member["learner"]), member["weight"])
        for index, member in zip(indices, state["members"], strict=True)
    ]
    return Ensemble(problem, members, indices, deserialize_cv_results(state["cv_results"]))
