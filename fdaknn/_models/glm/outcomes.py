"""The columns of a response, to each of which a generalised model is fitted separately."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import softmax

from fdaknn._models.base.learner import Estimates
from fdaknn._models.glm.families import GlmFamily, MultinomialFamily
from fdaknn._neighbors.unique_curves import find_first_equal_rows
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.formatting import format_items


@dataclass(frozen=True, eq=False)
class Outcome:
    """The response `y` of one model in the rows of `problem`, with its case weights and family.

    `y` is one column, or for the multinomial family the indicators `[row, class]`.
    """

    problem: Problem
    y: FloatArray
    weights: FloatArray
    family: GlmFamily

    @cached_property
    def n_distinct(self) -> int:
        """The number of rows without exact duplicates, which would understate the noise."""
        problem = self.problem
        if all(terms[0].definition.data == "columns" for terms in problem.terms):
            return len(problem)  # Scalar predictors can repeat by chance.
        return len(np.unique(find_first_equal_rows(np.column_stack([*problem.sort_keys, self.y]))))

    @property
    def is_frequency_table(self) -> bool:
        """Whether the weights count the observations of each class."""
        return self.family.is_binary and self.problem.is_frequency_table

    @property
    def class_dispersion(self) -> float:
        """The dispersion of classes under weights of mean 1: the reciprocal of a row's count."""
        return 1 / (self.is_frequency_table and self.problem.mean_count or 1.0)

    @property
    def known_dispersion(self) -> float | None:
        """The dispersion if the response is a class; otherwise None."""
        return self.class_dispersion if self.family.is_binary else None

    @property
    def model_noise_weights(self) -> FloatArray | None:
        """Each row's score variance over its information, if the family determines it; else None.

        That is the case for independent classes. The detected groups of a frequency table are the
        rows with equal predictors, which are independent.
        """
        problem = self.problem
        if self.is_frequency_table and (problem.groups is None or problem.has_detected_groups):
            return np.full(len(problem), self.class_dispersion)
        return self.weights if self.family.is_binary and problem.groups is None else None


class Outcomes:
    """The response columns that get a model each, and the conversion of their means to estimates.

    Of two classes, only the second is modelled; of more, each against the rest. `columns` indexes
    the modelled columns, and `by_column` has their outcomes. `response_shift` is subtracted from
    the response. The argument `columns` fixes `present_columns`, by default those with data.
    """

    def __init__(self, problem: Problem, family: str, columns: IntArray | None = None) -> None:
        response = problem.response
        self.problem = problem
        self.family = family
        self._is_classification = response.strata is not None
        present_columns = np.flatnonzero(
            response.observed.any(axis=0) | (not self._is_classification)
        )
        self.present_columns = present_columns if columns is None else columns
        self._has_two_classes = self._is_classification and len(self.present_columns) == 2
        self.columns = self.present_columns[1:] if self._has_two_classes else self.present_columns
        weights = response.row_weights
        # Subtracting the response's level preserves precision, but needs a Gaussian identity model.
        is_identity = GlmFamily(family, response.observed[:, 0], weights).is_gaussian_identity
        self.response_shift = np.broadcast_to(response.offset * is_identity, problem.y.shape[1])
        self.by_column = [
            Outcome(problem, y, weights, GlmFamily(family, y, weights))
            for y in (response.observed - self.response_shift).T[self.columns]
        ]

    def take(self, rows: IntArray) -> Self:
        """Return the outcomes of the same columns in `rows`."""
        return type(self)(self.problem.take(rows), self.family, self.present_columns)

    def describe_odds(self) -> str:
        """Return text that says which odds the linear predictor of a binomial model is about."""
        response = self.problem.response
        if response.strata is None:
            return f"odds of {response.name}"
        classes = [format_items([label]) for label in response.columns[self.present_columns]]
        if len(self.columns) == len(classes):
            return "odds of each class against the rest"
        return f"odds of {classes[1] if len(classes) == 2 else 'each class'} against {classes[0]}"

    def compute_means(self, etas: FloatArray) -> FloatArray:
        """Return the means `[row, column]`, minus the offset, at `etas` `[row, outcome]`."""
        means = np.zeros((len(etas), self.problem.y.shape[1]))
        for column, outcome, eta in zip(self.columns, self.by_column, etas.T, strict=True):
            means[:, column] = outcome.family.compute_mean(eta)
        if self._has_two_classes:
            means[:, self.present_columns[0]] = 1 - means[:, self.present_columns[1]]
        return np.asarray(means + (self.response_shift - self.problem.response.offset))

    def compute_estimates(self, etas: FloatArray) -> Estimates:
        """Return the estimates at the linear predictors `etas` `[row, outcome]`."""
        values = self.problem.response.finalize_estimates(self.compute_means(etas))
        return Estimates(values, self.problem.response.predict_classes(values))

    def compute_bounds(
        self, etas: FloatArray, half_widths: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the lower and upper bounds on the estimates, for `etas ± half_widths`."""
        ends = self.compute_means(etas - half_widths), self.compute_means(etas + half_widths)
        lower, upper = np.minimum(*ends), np.maximum(*ends)
        if not self._is_classification:
            return lower, upper
        # A class's probability is lowest where its own mean is low and all other means are high.
        factors = self.problem.response.finalize_estimates(np.ones((1, lower.shape[1])))
        lower, upper = lower * factors, upper * factors
        return (
            lower / (lower + upper.sum(axis=1, keepdims=True) - upper),
            upper / (upper + lower.sum(axis=1, keepdims=True) - lower),
        )


class MultinomialOutcomes(Outcomes):
    """Three or more classes as one outcome. `columns` are the present classes after the first."""

    def __init__(self, problem: Problem, family: str, columns: IntArray | None = None) -> None:
        response = problem.response
        self.problem, self.family = problem, family
        self.present_columns = np.flatnonzero(problem.y.any(axis=0)) if columns is None else columns
        self.columns = self.present_columns[1:]
        self.response_shift = np.zeros(problem.y.shape[1])
        y = problem.y[:, self.present_columns]
        self.by_column = [Outcome(problem, y, response.row_weights, MultinomialFamily(y.shape[1]))]

    def compute_means(self, etas: FloatArray) -> FloatArray:
        """Return the probabilities `[row, class]` at `etas`, the log odds against the first."""
        means = np.zeros((len(etas), self.problem.y.shape[1]))
        means[:, self.present_columns] = softmax(np.pad(etas, [(0, 0), (1, 0)]), axis=1)
        return means
