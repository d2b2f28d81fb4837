"""The weighted least-squares problem that approximates a generalised model near its estimates.

Methods for a numeric response, such as the test of a linear term, apply to that problem. It is
linearised at held-out estimates, so that a row's weight does not depend on its own response.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import dijkstra

from fdaknn._curves.predictors import get_offsets
from fdaknn._models.base.learner import Estimates, LinearCoefficients
from fdaknn._models.glm.constants import GLM
from fdaknn._models.glm.outcomes import MultinomialOutcomes, Outcome, Outcomes
from fdaknn._models.partial_linear.debiased import estimate_debiased
from fdaknn._training.problem import Problem
from fdaknn._training.responses import Response
from fdaknn._utils.arrays import FloatArray


class WorkingProblem(NamedTuple):
    """A least-squares `problem` that approximates a model.

    `penalty_scale` converts the model's penalties to those of `problem`. `dispersion` is the noise
    variance at a weight of 1, if the family determines it.
    """

    problem: Problem
    penalty_scale: float
    dispersion: float | None


def _linearize(
    problem: Problem,
    outcome: Outcome,
    y: FloatArray,
    means: FloatArray,
    adds_eta: bool = True,
    max_weight_ratio: float | None = None,
) -> WorkingProblem:
    """Return `problem` with the working response and weights of `y` at `means` `[row, column]`.

    The offset is subtracted. Unless `adds_eta`, the response is only the working residual. Several
    columns share the mean of their working weights, capped at `max_weight_ratio` times the median.
    """
    family = outcome.family
    if family.support[1] == 1:
        means = np.clip(means, GLM.linearization_margin, 1 - GLM.linearization_margin)
    etas = family.compute_eta(means)
    residuals, weights = family.compute_working_values(y, etas)
    weights = np.broadcast_to(weights, y.shape)
    row_weights = weights.mean(axis=1)
    values = residuals * weights / row_weights[:, None]
    values += adds_eta * (etas - get_offsets(problem)[:, None])
    if max_weight_ratio is not None:
        row_weights = np.minimum(row_weights, max_weight_ratio * np.median(row_weights))
    row_weights = row_weights * problem.response.row_weights
    response = Response(values, np.ones(y.shape[1]), row_weights / row_weights.mean())
    penalty_scale = family.information / row_weights.mean()
    dispersion = outcome.known_dispersion and outcome.known_dispersion / row_weights.mean()
    working_problem = replace(problem, response=response, offset=None)
    return WorkingProblem(working_problem, penalty_scale, dispersion)


def _get_responses_and_means(outcomes: Outcomes, held_out: Estimates) -> list[FloatArray]:
    """Return the response and the means `[row, column]` that the models of `outcomes` work on."""
    response = outcomes.problem.response
    shift = response.offset - outcomes.response_shift
    means = response.recover_averages(held_out.values) + shift
    return [response.observed - outcomes.response_shift, means]


def build_working_problem(outcomes: Outcomes, held_out: Estimates) -> Problem:
    """Return one working problem, with a column for each modelled column of `outcomes`."""
    y, means = (
        values[:, outcomes.columns] for values in _get_responses_and_means(outcomes, held_out)
    )
    # The logit of one class against the rest is not linear in the terms of a multinomial model.
    adds_eta = not isinstance(outcomes, MultinomialOutcomes)
    working_problem = _linearize(outcomes.problem, outcomes.by_column[0], y, means, adds_eta)[0]
    column_weights = outcomes.problem.response.column_weights[outcomes.columns]
    response = replace(working_problem.response, column_weights=column_weights)
    return replace(working_problem, response=response)


def linearize_outcomes(outcomes: Outcomes, held_out: Estimates) -> list[WorkingProblem]:
    """Return a working problem for each outcome; a multinomial one has a column for each class."""
    y, means = _get_responses_and_means(outcomes, held_out)
    is_multinomial = isinstance(outcomes, MultinomialOutcomes)
    column_sets = [outcomes.present_columns] if is_multinomial else outcomes.columns[:, None]
    return [
        _linearize(outcomes.problem, outcome, y[:, columns], means[:, columns])
        for outcome, columns in zip(outcomes.by_column, column_sets, strict=True)
    ]


def _estimate_column(
    problem: Problem, outcome: Outcome, y: FloatArray, means: FloatArray
) -> LinearCoefficients:
    """Return the debiased coefficients of one column `y` of `outcome`, in the rows of `problem`."""
    max_ratio = GLM.max_working_weight_ratio if outcome.known_dispersion is None else None
    working, _, dispersion = _linearize(
        problem, outcome, y[:, None], means[:, None], max_weight_ratio=max_ratio
    )
    estimate = estimate_debiased(working)
    estimates, errors = estimate.compute_coefficients(working)
    if dispersion is not None:
        # Rows that all have one class leave no residuals, but the family gives their variance.
        variances = estimate.influence**2 @ (dispersion / working.response.row_weights)
        errors = np.maximum(errors, np.sqrt(variances)[:, None])
    return LinearCoefficients(estimates, np.where(errors > 0, errors, np.inf))


def _estimate_contrasts(outcomes: Outcomes, probabilities: FloatArray) -> list[LinearCoefficients]:
    """Return the debiased coefficients of each class against the first, in a multinomial model.

    Two classes follow a binary logit among their own rows. A class that hardly overlaps with the
    first is reached through others, along the path with the least total variance.
    """
    (outcome,), problem = outcomes.by_column, outcomes.problem
    probabilities = probabilities[:, outcomes.present_columns] + np.finfo(float).eps
    information = np.array(
        [column @ (probabilities / (probabilities + column[:, None])) for column in probabilities.T]
    )
    variances, predecessors = dijkstra(1 / information, indices=0, return_predecessors=True)
    by_class = {0: LinearCoefficients(*np.zeros((2, problem.z.shape[1], 1)))}
    for code in np.argsort(variances)[1:]:
        pair = [predecessors[code], code]
        rows = np.flatnonzero(outcome.y[:, pair].any(axis=1))
        means = probabilities[rows, code] / probabilities[rows][:, pair].sum(axis=1)
        step = _estimate_column(problem.take(rows), outcome, outcome.y[rows, code], means)
        # Consecutive steps correlate negatively, so the sum of their variances is conservative.
        estimates, errors = by_class[pair[0]]
        by_class[code] = LinearCoefficients(estimates + step[0], np.hypot(errors, step[1]))
    return [by_class[code] for code in range(1, len(by_class))]


def estimate_linear_terms(outcomes: Outcomes, held_out: Estimates) -> LinearCoefficients:
    """Return the coefficients of the linear terms, by double machine learning on each column.

    A coefficient that the rows do not determine has an infinite standard error.
    """
    y, means = _get_responses_and_means(outcomes, held_out)
    if isinstance(outcomes, MultinomialOutcomes):
        by_column = _estimate_contrasts(outcomes, means)
    else:
        by_column = [
            _estimate_column(outcomes.problem, outcome, y[:, column], means[:, column])
            for outcome, column in zip(outcomes.by_column, outcomes.columns, strict=True)
        ]
    return LinearCoefficients(*map(np.hstack, zip(*by_column, strict=True)))
