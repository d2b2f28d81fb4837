"""Joint maximum-likelihood estimation of the weights of the terms in a distance."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from fdaknn._models.base.cv_results import CVResults, select_best_results
from fdaknn._models.base.search import search_metrics
from fdaknn._models.kriging.constants import KRIGING
from fdaknn._semimetrics.training_sample import select_canonical_rows
from fdaknn._training.problem import CandidateIndex, Problem
from fdaknn._utils.arrays import FloatArray


def _compute_term_squares(problem: Problem) -> FloatArray:
    """Return the squared distances `[term, row, row]` under each input's first candidate term.

    Each matrix has a mean of 1, or is 0 if its curves are equal within rounding.
    """
    squares = np.zeros((len(problem.terms), len(problem), len(problem)))
    for term_squares, (term, *_), sample in zip(
        squares, problem.terms, problem.samples, strict=True
    ):
        metric = term.fit(sample)
        embedding = metric.embed_curves(sample.curves)
        # A non-Euclidean distance may give an invalid covariance, so its features replace it.
        coords = embedding.coords
        if not metric.is_euclidean:
            coords = metric.compute_features(coords)
        coords = coords - coords.mean(axis=0)
        norms = np.sum(coords**2, axis=1)
        if 2 * norms.mean() > embedding.rounding_tolerance.mean() ** 2:
            term_squares[:] = (
                np.maximum(norms + norms[:, None] - 2 * coords @ coords.T, 0) / norms.mean() / 2
            )
    return squares


def estimate_term_weights(problem: Problem) -> CandidateIndex:
    """Return the candidate index with each input's first term and its most likely term weight.

    The likelihood is that of a Matérn covariance. Its gradient moves all weights in a few steps,
    whereas a search would solve a system for each candidate of each term.
    """
    term_count = len(problem.terms)
    log_candidates = [np.log(candidates) for candidates in problem.term_weights]
    middle_indices = [len(candidates) // 2 for candidates in log_candidates]
    if all(len(candidates) == 1 for candidates in log_candidates):
        return (0,) * 2 * term_count
    subsample = problem.take(select_canonical_rows(problem.sort_keys, KRIGING.term_weight_rows))
    response = subsample.response
    y = (subsample.y - response.average_rows(subsample.y)) * np.sqrt(response.column_weights)
    if not np.ptp(y, axis=0).any():
        return (*[0] * term_count, *middle_indices)
    n = len(y)
    y = y / y.std()
    squares = _compute_term_squares(subsample)
    noise = np.ones(n) if response.weights is None else 1 / response.weights
    pairs = zip(log_candidates, middle_indices, strict=True)
    prior_mean = np.array([candidates[index] for candidates, index in pairs])

    def compute_deviance(log_parameters: FloatArray) -> tuple[float, FloatArray]:
        """Return the penalised deviance per row, with the variance profiled out, and its gradient.

        `log_parameters` has the term weights, the inverse squared length scale and the nugget.
        """
        term_weights = np.exp(log_parameters[:term_count])
        nugget = np.exp(log_parameters[-1])
        term_weights /= term_weights.sum()
        factors = 3 * np.exp(log_parameters[-2]) * term_weights
        r = np.sqrt(np.tensordot(factors, squares, 1))
        decay = np.exp(-r)
        cholesky_factor = cho_factor((1 + r) * decay + np.diag(nugget * noise))
        inverse = cho_solve(cholesky_factor, np.eye(n))
        duals = inverse @ y
        quadratic_form = np.sum(duals * y)
        prior_scores = (log_parameters[:term_count] - prior_mean) / KRIGING.term_weight_prior_sd
        sensitivity = inverse - n / quadratic_form * duals @ duals.T
        by_term = -factors / 2 * np.tensordot(squares, decay * sensitivity, 2)
        by_weight = (
            by_term - term_weights * by_term.sum() + 2 * prior_scores / KRIGING.term_weight_prior_sd
        )
        gradient = np.append(by_weight, [by_term.sum(), nugget * sensitivity.diagonal() @ noise])
        deviance = (
            n * np.log(quadratic_form)
            + 2 * np.log(cholesky_factor[0].diagonal()).sum()
            + prior_scores @ prior_scores
        )
        return deviance / n, gradient / n

    bounds = [
        *((candidates.min(), candidates.max()) for candidates in log_candidates),
        *np.log([KRIGING.inverse_length_bounds, KRIGING.nugget_bounds]),
    ]
    initial = np.append(
        prior_mean, np.log([KRIGING.initial_inverse_length, KRIGING.initial_nugget])
    )
    options = {"maxfun": KRIGING.term_weight_evaluations, "ftol": 1e-6}
    optimum = minimize(compute_deviance, initial, jac=True, bounds=bounds, options=options).x
    return (*[0] * term_count, *_find_nearest_candidates(log_candidates, optimum[:term_count]))


def _find_nearest_candidates(
    log_candidates: list[FloatArray], log_weights: FloatArray
) -> list[int]:
    """Return, for each term, the index in `log_candidates` that best matches `log_weights`.

    Only the ratios of the weights matter. The candidates are far apart at both ends of their range,
    so common factors are tried, which may bring the large weights closer to a candidate.
    """
    target = np.exp(log_weights) / np.exp(log_weights).sum()
    shifted = log_weights + np.linspace(-3, 3, 25)[:, None]
    indices = [
        np.abs(candidates - column[:, None]).argmin(1)
        for candidates, column in zip(log_candidates, shifted.T, strict=True)
    ]
    pairs = zip(log_candidates, indices, strict=True)
    weights = np.exp([candidates[term_indices] for candidates, term_indices in pairs]).T
    deviations = (np.cbrt(weights / weights.sum(axis=1, keepdims=True)) - np.cbrt(target)) ** 2
    return [int(term_indices[deviations.sum(axis=1).argmin()]) for term_indices in indices]


def search_terms[R: CVResults](
    problem: Problem, score: Callable[[CandidateIndex], list[R]], subsample: Problem | None = None
) -> list[R]:
    """Run `search_metrics` over the terms only, and return all results of `score`.

    The term weights are fixed: first at their middle candidates, then at the maximum-likelihood
    weights of the best terms. `subsample` is the problem that `score` uses, if not `problem`.
    """
    term_count = len(problem.terms)

    def search_at_weights(weight_indices: CandidateIndex) -> list[R]:
        term_weights = tuple(
            (candidates[index],)
            for candidates, index in zip(problem.term_weights, weight_indices, strict=True)
        )
        return search_metrics(
            replace(subsample or problem, term_weights=term_weights),
            lambda index: score(index[:term_count] + weight_indices),
        )

    middle_indices = tuple(len(candidates) // 2 for candidates in problem.term_weights)
    has_several_terms = max(problem.candidate_counts[:term_count]) > 1
    cv_results = search_at_weights(middle_indices) if has_several_terms else []
    best_index = select_best_results(cv_results).candidate_index if cv_results else None
    best_terms = tuple((term,) for term in problem.build_metric_spec(best_index))
    weight_indices = estimate_term_weights(replace(problem, terms=best_terms))[term_count:]
    if cv_results and weight_indices == middle_indices:
        return cv_results
    return cv_results + search_at_weights(weight_indices)
