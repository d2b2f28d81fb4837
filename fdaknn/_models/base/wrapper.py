"""The base class of learners that transform the estimates of another learner."""

from collections.abc import Sequence
from functools import cached_property

from fdaknn._curves.predictors import Predictors
from fdaknn._models.base.cv_results import CVResults
from fdaknn._models.base.learner import Learner, Leverage
from fdaknn._models.base.weight_matrix import WeightMatrix
from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import AnyArray, FloatArray


class LearnerWrapper(Learner):
    """A learner that delegates its weights and its description to `inner`.

    A subclass implements `predict` and `held_out`.
    """

    def __init__(self, problem: Problem, inner: Learner) -> None:
        super().__init__(problem, inner.metric_spec)
        self.inner = inner
        self.is_linear = inner.is_linear
        self.cv_results = inner.cv_results
        self.weights_per_query = inner.weights_per_query

    def compute_weights(self, predictors: Predictors) -> WeightMatrix:
        return self.inner.compute_weights(predictors)

    @cached_property
    def neighbor_index(self) -> NeighborIndex:
        return self.inner.neighbor_index

    @cached_property
    def leverage(self) -> Leverage:
        return self.inner.leverage

    @property
    def cv_error(self) -> float:
        return self.inner.cv_error

    @property
    def all_cv_results(self) -> Sequence[CVResults]:
        return self.inner.all_cv_results

    @property
    def hyperparameters(self) -> dict[str, float | str]:
        return self.inner.hyperparameters

    @property
    def members(self) -> Sequence[tuple[Learner, float]]:
        return self.inner.members

    def serialize_state(self) -> dict[str, object]:
        return self.inner.serialize_state()

    def build_summary_fields(self) -> dict[str, object]:
        return self.inner.build_summary_fields()

    def build_summary_notes(self) -> list[str]:
        return self.inner.build_summary_notes()

    def list_neighbors(self, predictors: Predictors) -> tuple[AnyArray, ...]:
        return self.inner.list_neighbors(predictors)

    def get_neighborhood_sizes(self) -> FloatArray:
        return self.inner.get_neighborhood_sizes()

    def build_pilot(self) -> Learner:
        return self.inner.build_pilot()
