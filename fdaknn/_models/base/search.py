"""The search over a problem's candidate semi-metrics."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fdaknn._models.base.cv_results import CVResults, select_best_results
from fdaknn._training.problem import CandidateIndex, Problem
from fdaknn._utils.arrays import find_first_minimum
from fdaknn._utils.parallel import map_parallel, map_sequential

# The row count above which searches save time and memory: they score one semi-metric at a time,
# stop early along the grid of sizes, and use fewer nested folds. A heuristic.
SMALL_SAMPLE = 1000
# Up to this row count the interpreter dominates a candidate's time, so threads would only contend
# for the GIL. A heuristic.
_MAX_SEQUENTIAL_ROWS = 100
# The largest grid of semi-metrics that is searched exhaustively. A heuristic.
_MAX_GRID_SIZE = 150
# The maximum number of passes of coordinate descent over a larger grid. A heuristic.
_MAX_DESCENT_PASSES = 4
# The error still falls along a range of q if its minimum is lower, by the second fraction, than the
# minimum over the first fraction of the range. A range is not extended beyond the third value.
# Heuristics.
_EARLY_FRACTION, _MIN_EXTENSION_GAIN, _MAX_COMPONENTS = 0.7, 0.02, 80


def search_metrics[R: CVResults](
    problem: Problem, score: Callable[[CandidateIndex], list[R]]
) -> list[R]:
    """Call `score` on candidate semi-metrics of `problem`, and return all of its results in order.

    A small grid is searched exhaustively, and a large one by coordinate descent from its centre.
    `score` skips a candidate by returning no results.
    """
    results_by_index: dict[CandidateIndex, list[R]] = {}
    counts = problem.candidate_counts
    is_parallel = _MAX_SEQUENTIAL_ROWS < len(problem) <= SMALL_SAMPLE
    run_tasks = map_parallel if is_parallel else map_sequential

    def score_all(indices: list[CandidateIndex]) -> None:
        results = list(run_tasks(score, indices, "Trying semi-metrics"))
        results_by_index.update(zip(indices, results, strict=True))

    def get_min_error(index: CandidateIndex) -> float:
        results = results_by_index[index]
        return select_best_results(results).min_error if results else np.inf

    if math.prod(counts) <= max(_MAX_GRID_SIZE, *counts):
        score_all(list(itertools.product(*map(range, counts))))
    else:
        best_index = tuple(count // 2 for count in counts)
        for _ in range(_MAX_DESCENT_PASSES):
            start_index = best_index
            for axis, count in enumerate(counts):
                line = [(*best_index[:axis], i, *best_index[axis + 1 :]) for i in range(count)]
                score_all([index for index in line if index not in results_by_index])
                best_index = line[find_first_minimum(np.array(list(map(get_min_error, line))))]
            if best_index == start_index:
                break
    return list(itertools.chain.from_iterable(results_by_index.values()))


def extend_component_counts(problem: Problem, cv_results: Sequence[CVResults]) -> Problem | None:
    """Return `problem` with twice the range of each default `q` along which the error still falls.

    `cv_results` come from a search over its candidates. Return None if no range is extended.
    """
    terms = list(problem.terms)
    for position in problem.open_ended_inputs if cv_results else ():
        counts = np.array([term.arguments["q"] for term in terms[position]])
        searched = counts[[results.candidate_index[position] for results in cv_results]]
        errors = np.array([results.min_error for results in cv_results])
        early_error = errors[searched <= _EARLY_FRACTION * counts.max()].min(initial=np.inf)
        if not errors.min() < (1 - _MIN_EXTENSION_GAIN) * early_error:
            continue
        limit = min(2 * counts.max(), _MAX_COMPONENTS, problem.n_units // 2)
        rank = len(problem.samples[position].compute_pca_axes(int(limit)))
        terms[position] += tuple(
            replace(term, arguments=term.arguments | {"q": q})
            for q in range(counts.max() + 1, rank + 1)
            for term in terms[position]
            if term.arguments["q"] == 1
        )
    return replace(problem, terms=tuple(terms)) if tuple(terms) != problem.terms else None
