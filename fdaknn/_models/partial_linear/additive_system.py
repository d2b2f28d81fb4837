"""Kriging with a sum of covariances, one for each input.

A distance that joins several inputs has one smoothness for all, and so misses much of an effect
that is a sum of a precise function of spectra and a smooth function of age, say.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fdaknn._models.kriging.covariances import NUGGETS
from fdaknn._models.kriging.learner import PairwiseDistances
from fdaknn._models.kriging.system import KrigingSystem
from fdaknn._models.partial_linear.constants import PARTIAL_LINEAR
from fdaknn._semimetrics.metric_spec import MetricSpec
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray, IntArray, find_first_minimum


class AdditiveKriging:
    """For each input of `problem`, the kriging systems of its terms in `metric_specs` alone."""

    def __init__(self, problem: Problem, metric_specs: Sequence[MetricSpec]) -> None:
        self._weights = problem.response.weights
        self._candidates: list[list[tuple[PairwiseDistances, str]]] = []
        for position, curves in enumerate(problem.inputs):
            terms = {spec[position].to_formula(): spec[position] for spec in metric_specs}
            input_problem = replace(problem, inputs=(curves,))
            distances = [PairwiseDistances(input_problem, (term,)) for term in terms.values()]
            names = PARTIAL_LINEAR.additive_covariances
            self._candidates.append([(metric, name) for metric in distances for name in names])

    def build_system(self, values: FloatArray, groups: IntArray | None) -> KrigingSystem:
        """Return the system for `values`, with covariances and scales found by backfitting."""
        effects = np.zeros((len(self._candidates), *values.shape))
        selected = {}
        for position in list(range(len(effects))) * PARTIAL_LINEAR.backfitting_passes:
            partial_residuals = values - effects.sum(axis=0) + effects[position]
            nuggets, residuals = [], []
            for distances, name in self._candidates[position]:
                system = distances.get_system(name).with_response(partial_residuals)
                nuggets.append(system.select_reml_nugget(NUGGETS, np.ones(values.shape[1])))
                residuals.append(system.compute_held_out_residuals(nuggets[-1], groups))
            errors = np.average(np.sum(np.square(residuals), axis=2), axis=1, weights=self._weights)
            best_index = int(find_first_minimum(errors))
            effects[position] = partial_residuals - residuals[best_index]
            selected[position] = *self._candidates[position][best_index], nuggets[best_index]
        min_nugget = min(nugget for *_, nugget in selected.values())
        matrices = [
            distances.compute_matrix(name) * min_nugget / nugget
            for distances, name, nugget in selected.values()
        ]
        return KrigingSystem(np.sum(matrices, axis=0), self._weights, values)
