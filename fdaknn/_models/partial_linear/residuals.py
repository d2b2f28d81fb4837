"""Held-out residuals of the response and of other columns, after predicting them from the curves.

The bias of a coefficient is the product of the errors in predicting its column and the response
from the curves. So both are predicted as accurately as possible, whatever the formula's distance:
by an average of kriging models, tuned separately for each column.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fdaknn._models.kriging.covariances import NUGGETS
from fdaknn._models.kriging.learner import PairwiseDistances
from fdaknn._models.kriging.system import KrigingSystem
from fdaknn._models.partial_linear.additive_system import AdditiveKriging
from fdaknn._models.partial_linear.constants import PARTIAL_LINEAR
from fdaknn._semimetrics.metric_spec import MetricSpec, fit_metric, fit_score_map
from fdaknn._semimetrics.terms import build_quick_terms
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.parallel import map_parallel, map_sequential

# A semi-metric, and the name of a covariance.
type KrigingModel = tuple[MetricSpec, str]


class _ColumnFit(NamedTuple):
    """An average of kriging `systems` for some values, with a weight and a nugget for each.

    `residuals` are held out. `polynomial_terms` `[row, term]` are regressed out before kriging.
    """

    residuals: FloatArray
    model_weights: FloatArray
    nuggets: list[float]
    polynomial_terms: FloatArray
    systems: list[KrigingSystem]


class CurveResiduals(NamedTuple):
    """The residuals of the columns C = (Z, extra columns) and of Y, given the curves.

    Let A = I - (the held-out weights that best predict Y from the curves). `instruments` holds the
    held-out residuals of C, each under its own best weights, times the case weights. `contrasts`
    is A' instruments, so that instruments' A Y = contrasts' Y. `z` is A Z, and `y` is A Y.
    `smoothed_contrasts` are the contrasts if A is not undersmoothed.
    """

    instruments: FloatArray
    contrasts: FloatArray
    z: FloatArray
    y: FloatArray
    smoothed_contrasts: FloatArray


def compute_curve_residuals(
    problem: Problem, extra_columns: FloatArray | None = None
) -> CurveResiduals:
    """Return the residuals of the linear terms and response of `problem`, and of `extra_columns`.

    All models are tried in the first region; in the others, only those that were best there.
    """
    columns = problem.z if extra_columns is None else np.hstack([problem.z, extra_columns])
    regions = list(_partition_rows(problem))

    def process_region(
        rows: IntArray, models: list[KrigingModel]
    ) -> tuple[CurveResiduals, list[KrigingModel]]:
        region_problem = problem if len(regions) == 1 else problem.take(rows)
        return _compute_region_residuals(region_problem, columns[rows], models)

    first_region, best_models = process_region(regions[0], _list_models(problem))
    by_region = [
        first_region,
        *map_parallel(lambda rows: process_region(rows, best_models)[0], regions[1:], "Residuals"),
    ]
    order = np.argsort(np.concatenate(regions))
    return CurveResiduals(
        *(np.concatenate(arrays)[order] for arrays in zip(*by_region, strict=True))
    )


def _list_models(problem: Problem) -> list[KrigingModel]:
    """Return L2, some derivatives and the formula's own terms, each under each covariance."""
    formula_spec = problem.build_metric_spec()
    terms_by_input = [
        build_quick_terms(term, sample) if term.definition.data == "curves" else [term]
        for term, sample in zip(formula_spec, problem.samples, strict=True)
    ]
    metric_specs = [
        tuple(terms[i % len(terms)] for terms in terms_by_input)
        for i in range(max(map(len, terms_by_input)))
    ]
    if not any(
        term.definition.supervised or term.definition.discards_directions for term in formula_spec
    ):
        metric_specs.append(formula_spec)
    distinct = {
        tuple(term.to_formula() for term in metric_spec): metric_spec
        for metric_spec in metric_specs
    }
    return [
        (metric_spec, name)
        for metric_spec in distinct.values()
        for name in PARTIAL_LINEAR.covariances
    ]


def _partition_rows(problem: Problem) -> Iterator[IntArray]:
    """Yield regions of nearby rows, by median splits on the principal score of largest variance.

    The rows of a group have the same scores. A group is divided only if it exceeds a region.
    """
    rows = np.arange(len(problem))
    if len(rows) <= PARTIAL_LINEAR.max_unpartitioned_rows:
        yield rows
        return
    l2_spec = tuple(term.to_l2_term() for term in problem.build_metric_spec())
    metric = fit_metric(l2_spec, problem.samples)
    coords = metric.embed_curves(*problem.inputs).coords
    scores = fit_score_map(metric, coords)(coords)
    unit_of_row = rows if problem.groups is None else problem.groups
    scores = (problem.sum_by_unit(scores) / np.bincount(unit_of_row)[:, None])[unit_of_row]
    tie_breakers = problem.assign_folds(problem.n_units)
    pending = [rows]
    while pending:
        rows = pending.pop()
        if len(rows) <= PARTIAL_LINEAR.max_region_rows:
            yield np.sort(rows)
            continue
        split_scores = scores[rows, scores[rows].var(axis=0).argmax()]
        rows = rows[np.lexsort([tie_breakers[rows], split_scores])]
        offsets = np.flatnonzero(np.diff(unit_of_row[rows])) + 1 - len(rows) // 2
        offset = min(offsets[np.abs(offsets) <= len(rows) // 4], key=abs, default=0)
        pending += np.split(rows, [len(rows) // 2 + offset])


def _compute_model_weights(errors: FloatArray, n: int) -> FloatArray:
    """Return each model's weight in the average, from its squared error in `errors` on `n` rows."""
    ratios = errors.min() / errors if errors.min() > 0 else 1.0 * (errors == 0)
    weights = ratios ** (n / PARTIAL_LINEAR.weight_temperature)
    weights[weights < PARTIAL_LINEAR.min_model_weight * weights.sum() * (weights < 1)] = 0
    return np.asarray(weights / weights.sum())


class _Region:
    """The rows of one region, with a kriging system for each of `models`, and an additive one."""

    def __init__(self, problem: Problem, models: list[KrigingModel]) -> None:
        distances = {
            metric_spec: PairwiseDistances(problem, metric_spec) for metric_spec in dict(models)
        }
        self._systems = [distances[metric_spec].get_system(name) for metric_spec, name in models]
        has_several_inputs = len(problem.inputs) > 1
        self._additive = AdditiveKriging(problem, [*distances]) if has_several_inputs else None
        self._weights = problem.response.row_weights[:, None]
        self._groups = problem.groups if problem.n_units > 1 else None

    def _sum_squares(self, residuals: FloatArray) -> float:
        """Return the case-weighted sum of squares of `residuals`."""
        return float(np.sum(self._weights * residuals**2))

    def _average_models(self, values: FloatArray, polynomial_terms: FloatArray) -> _ColumnFit:
        """Return the weighted average of all models for `values`, each at its REML nugget."""
        systems = [system.with_response(values) for system in self._systems]
        if self._additive is not None:
            systems.append(self._additive.build_system(values, self._groups))
        nuggets = [
            system.select_reml_nugget(NUGGETS, np.ones(values.shape[1])) for system in systems
        ]
        pairs = zip(systems, nuggets, strict=True)
        residuals = np.array(
            [system.compute_held_out_residuals(nugget, self._groups) for system, nugget in pairs]
        )
        errors = np.array([self._sum_squares(model_residuals) for model_residuals in residuals])
        model_weights = _compute_model_weights(errors, len(values))
        mean_residuals = np.tensordot(model_weights, residuals, 1)
        return _ColumnFit(mean_residuals, model_weights, nuggets, polynomial_terms, systems)

    def fit_columns(self, values: FloatArray) -> _ColumnFit:
        """Return the best average of the models for `values` `[row, column]`.

        For one column, add the square and cube of the estimate as regressors while the error falls:
        a response is often nonlinear along a direction whose variance is too low for a distance.
        """
        adjusted = values = values - values.mean(axis=0)
        best = self._average_models(values, values[:, :0])
        for _ in range(PARTIAL_LINEAR.polynomial_rounds if values.shape[1] == 1 else 0):
            best_error, total = self._sum_squares(best.residuals), self._sum_squares(values)
            if not best_error < PARTIAL_LINEAR.max_unexplained_fraction * total:
                break
            estimates = adjusted - best.residuals
            powers = (estimates / (estimates.std() or 1.0)) ** np.arange(4)
            polynomial_terms = powers[:, 2:]
            adjusted = values - polynomial_terms @ np.linalg.lstsq(powers, values)[0][2:]
            candidate = self._average_models(adjusted, polynomial_terms)
            error = self._sum_squares(candidate.residuals)
            if not error < (1 - PARTIAL_LINEAR.min_polynomial_gain) * best_error:
                break
            best = candidate
        return best

    def build_residual_matrix(self, column_fit: _ColumnFit, nugget_divisor: float) -> FloatArray:
        """Return the matrix `[row, row]` that maps values to residuals, as `column_fit` does.

        Its nuggets are divided by `nugget_divisor`.
        """
        matrix = np.eye(len(self._weights))
        for i in np.flatnonzero(column_fit.model_weights):
            nugget = max(column_fit.nuggets[i] / nugget_divisor, NUGGETS[0])
            held_out_weights = column_fit.systems[i].compute_held_out_weights(nugget, self._groups)
            matrix -= column_fit.model_weights[i] * held_out_weights
        polynomial_terms = matrix @ column_fit.polynomial_terms
        return np.asarray(matrix - polynomial_terms @ (np.linalg.pinv(polynomial_terms) @ matrix))


def _compute_region_residuals(
    problem: Problem, columns: FloatArray, models: list[KrigingModel]
) -> tuple[CurveResiduals, list[KrigingModel]]:
    """Return the residuals in one region, and the `models` that had the top weight for a column."""
    region = _Region(problem, models)
    p = problem.z.shape[1]
    by_column = list(map_sequential(region.fit_columns, list(columns.T[..., None]), "Residuals"))
    instruments = np.hstack([column_fit.residuals for column_fit in by_column])
    target = problem.y * np.sqrt(problem.response.column_weights)
    if p:
        # Subtract the effect of the part of Z that the curves do not predict, which is noise to
        # them. Subtracting all of Zβ, at a biased β, would hide the signal that causes the bias.
        z_residuals, target_residuals = instruments[:, :p], region.fit_columns(target).residuals
        target -= z_residuals @ np.linalg.lstsq(z_residuals, target_residuals, 1e-8)[0]
    target_fit = region.fit_columns(target)
    residual_matrix = region.build_residual_matrix(target_fit, PARTIAL_LINEAR.undersmoothing_factor)
    instruments = instruments * problem.response.row_weights[:, None]
    best_indices = dict.fromkeys(
        int(column_fit.model_weights.argmax()) for column_fit in (target_fit, *by_column)
    )
    curve_residuals = CurveResiduals(
        instruments,
        residual_matrix.T @ instruments,
        residual_matrix @ problem.z,
        residual_matrix @ problem.y,
        region.build_residual_matrix(target_fit, 1).T @ instruments,
    )
    # Which of the models suit the additive system is not known, so it keeps all.
    return curve_residuals, models if len(problem.inputs) > 1 else [models[i] for i in best_indices]
