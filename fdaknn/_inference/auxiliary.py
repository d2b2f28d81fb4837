"""Leave-one-out validations for auxiliary smoothers on a learner's training curves.

Noise and bias may depend on directions that the learner's semi-metric ignores, so auxiliary
smoothers choose between that semi-metric and L2. Each candidate is a `NeighborsCV` with the
default kernel. Its semi-metric is never refitted, whichever values are smoothed.
"""

from dataclasses import replace

import numpy as np

from fdaknn._curves.curves import build_curves
from fdaknn._curves.predictors import Predictors
from fdaknn._models.base.learner import Learner
from fdaknn._models.knn.cross_validation import NeighborsCV
from fdaknn._semimetrics.terms import build_euclid_term
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray
from fdaknn._weights.options import WeightingOptions


def _build_auxiliary_validation(problem: Problem, learner: Learner, use_l2: bool) -> NeighborsCV:
    """Return a validation of `problem` under the learner's semi-metric.

    If `use_l2`, L2 replaces every distance between curves. If `problem` has more inputs than the
    learner, the last one holds the linear terms, and weighs as much as all other terms together.
    """
    metric_spec = tuple(term.to_l2_term() if use_l2 else term for term in learner.metric_spec)
    if len(problem.inputs) > len(metric_spec):
        linear_term = build_euclid_term("z", sum(term.weight for term in metric_spec) or 1.0)
        metric_spec = (*metric_spec, linear_term)
    neighbor_index = learner.neighbor_index if metric_spec == learner.metric_spec else None
    unbound = NeighborsCV(problem, WeightingOptions())
    return unbound.bind_metric(metric_spec, neighbor_index, refit_metric=False)


def _deduplicate_validations(*validations: NeighborsCV) -> list[NeighborsCV]:
    """Return one of `validations` for each distinct semi-metric."""
    return list({validation.metric_spec: validation for validation in validations}.values())


def build_mean_validations(learner: Learner) -> list[NeighborsCV]:
    """Return the candidate validations for estimating the regression function.

    They use the learner's semi-metric, then L2. Only L2 is used if a term discards directions,
    because the regression function may depend on those.
    """
    discards_directions = any(term.definition.discards_directions for term in learner.metric_spec)
    return _deduplicate_validations(
        _build_auxiliary_validation(learner.problem, learner, use_l2=discards_directions),
        _build_auxiliary_validation(learner.problem, learner, use_l2=True),
    )


def build_noise_validations(learner: Learner) -> list[NeighborsCV]:
    """Return the candidate validations for modelling the residuals.

    They use the learner's semi-metric, then L2 together with any linear terms, on which the
    residuals may also depend.
    """
    problem = full_problem = learner.problem
    if problem.z.size or not problem.inputs:
        full_problem = replace(problem, inputs=_append_linear_input(problem).inputs)
    return _deduplicate_validations(
        _build_auxiliary_validation(problem if problem.inputs else full_problem, learner, False),
        _build_auxiliary_validation(full_problem, learner, use_l2=True),
    )


def _append_linear_input(predictors: Predictors) -> Predictors:
    """Return `predictors` with the linear terms `z` appended as a further input."""
    z = predictors.z if predictors.z.shape[1] else np.zeros((len(predictors), 1))
    return Predictors((*predictors.inputs, build_curves(z, None, "z")), predictors.z)


def adapt_predictors(validation: NeighborsCV, predictors: Predictors) -> Predictors:
    """Return `predictors` with the inputs that the semi-metric of `validation` reads."""
    needs_linear_input = len(validation.metric_spec) > len(predictors.inputs)
    return _append_linear_input(predictors) if needs_linear_input else predictors


def rebind_response(
    validation: NeighborsCV, values: FloatArray, max_rows: int | None = None
) -> NeighborsCV:
    """Return a validation under the same semi-metric, with `values[row, column]` as its response.

    At most `max_rows` rows are scored; None scores all rows.
    """
    problem = validation.problem
    subsample_indices = None
    if max_rows is not None and max_rows < len(problem):
        subsample_indices = problem.select_subsample(max_rows)
    unbound = NeighborsCV(problem.with_numeric_response(values), validation.weighting)
    return unbound.bind_metric(
        validation.metric_spec, validation.neighbor_index, subsample_indices, refit_metric=False
    )
