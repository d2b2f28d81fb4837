"""The adapter through which the R-compatible functions use the native models' internals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from fdaknn._api.distance_matrix import compute_distance_matrix
from fdaknn._api.option_types import FormulaData
from fdaknn._fitting.problems import build_design, build_problem, fit_formula
from fdaknn._formula.design import Design
from fdaknn._formula.parsing import ParsedFormula
from fdaknn._formula.scope import get_caller_scope
from fdaknn._formula.syntax import Translation, quote_name
from fdaknn._frames.table import Column, VariableTable
from fdaknn._inference.auxiliary import build_noise_validations
from fdaknn._inference.distribution import KernelMixture, ResidualDistribution
from fdaknn._models.base.cv_results import select_best_results
from fdaknn._models.base.spec import SPEC_CLASSES, ClassifierSpec, ModelSpec
from fdaknn._models.glm.families import to_r_family
from fdaknn._models.glm.spec import ClassifGkamSpec, FregreGkamSpec
from fdaknn._models.knn.learner import NeighborsLearner
from fdaknn._models.knn.tuning import NoValidCandidateError as NoValidCandidateError
from fdaknn._neighbors.neighbor_index import NeighborIndex as NeighborIndex
from fdaknn._rcompat.inputs import (
    CurveArgument,
    CurvesLike,
    mask_incomplete_curves,
    parse_new_curves,
    to_positional_array,
)
from fdaknn._rcompat.terms import MetricTerm
from fdaknn._results.additive import AdditiveClassificationFit, AdditiveRegressionFit
from fdaknn._results.classification import ClassificationFit
from fdaknn._results.containers import label_estimates
from fdaknn._results.fit import Fit as Fit
from fdaknn._results.regression import RegressionFit
from fdaknn._semimetrics.terms import DEFINITIONS, Term
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray, IntArray, find_first_minimum as find_first_minimum
from fdaknn._utils.parallel import limit_threads
from fdaknn._weights.local_fits import LocalFit
from fdaknn._weights.smoother import Smoother

# Native options that reproduce R: replicates are not grouped, one smoother serves the response
# and the linear terms, and incomplete rows are dropped.
_R_COMPATIBLE_OPTIONS = {"groups": False, "linear": "speckman", "na_action": "omit"}


def _build_term_mapping(metric: MetricTerm, source: str) -> dict[str, Term]:
    """Return `{source: term}`, which gives the bare variable `source` the distance `metric`.

    Channels are not rescaled, as in R. Array arguments appear in the term's text by name.
    """
    array_argument_names = {
        name: name
        for name, value in metric.arguments.items()
        if np.ndim(value)  # type: ignore[arg-type]
    }
    return {
        source: Term(
            metric.name, source, metric.arguments, array_argument_names, scale_channels=False
        )
    }


def build_term_and_data(
    metric: MetricTerm, source: str, variable: object
) -> tuple[str, dict[str, object]]:
    """Return the formula text of `metric` on `source`, and the data that the text refers to.

    `variable` is the value of `source`. This serves native functions that take no `ModelSpec`.
    """
    term = _build_term_mapping(metric, source)[source]
    variable = variable if term.definition.data == "distances" else mask_incomplete_curves(variable)
    return term.to_formula(), {
        source: variable,
        **{name: metric.arguments[name] for name in term.argument_texts},
    }


def compute_term_distances(
    metric: MetricTerm,
    target: Column | None,
    first: CurveArgument,
    second: CurvesLike | None,
    name: str,
) -> FloatArray:
    """Return the distances from `first` (rows) to `second` (columns; None means `first`).

    `metric` is fitted on `first`, and on the response `target` if there is one. `name` is the
    argument name of `second`, for error messages.
    """
    formula = "x" if target is None else "y ~ x"
    data = {"x": mask_incomplete_curves(first.curves), "y": target}
    newdata = None
    if second is not None:
        newdata = {"x": mask_incomplete_curves(parse_new_curves(second, name, first.n_points))}
    return compute_distance_matrix(formula, data, newdata, _build_term_mapping(metric, "x")).T


class UserFormula:
    """A parsed formula from the user, and the caller's `scope`.

    `curves` holds the variables of curves that appear by their bare names, with no distance term.
    """

    def __init__(self, formula: str, data: FormulaData | None) -> None:
        table, self.scope = VariableTable(data), dict(get_caller_scope())
        translation = Translation(formula, table, DEFINITIONS)
        self.parsed_formula = parsed_formula = ParsedFormula(translation, table, self.scope, ())
        parsed_formula.require_distance_term()
        names = [
            parsed_formula.scope.get_variable_name(call.code)
            for call in parsed_formula.distance_calls
            if call.code in parsed_formula.columns
        ]
        self.curves = {
            name: CurveArgument.from_value(
                table.get_raw(name) if name in table else self.scope[name], name
            )
            for name in names
        }

    def get_single_curve_argument(self) -> CurveArgument:
        """Return the curves of a partial linear model.

        Raise an error unless the formula has exactly one response and one bare variable of curves.
        """
        parsed_formula = self.parsed_formula
        counts = (
            len(parsed_formula.distance_calls),
            len(self.curves),
            len(parsed_formula.response_codes),
        )
        if counts != (1, 1, 1):
            parsed_formula.translation.raise_error(
                "fregre_plm takes one response, and one variable of curves by its bare name; "
                "choose its distance with metric=. For other formulas, use fdaknn.fregre_np."
            )
        return next(iter(self.curves.values()))


def _format_metric_term(metric: MetricTerm, source: str) -> tuple[str, dict[str, Term]]:
    """Return the formula text for `source` under `metric`, and the matching `terms` option.

    A distance matrix needs an explicit term in the formula. Curves appear by their bare name, and
    get their term from the option.
    """
    if DEFINITIONS[metric.name].data == "distances":
        return f"{metric.name}({quote_name(source)})", {}
    return quote_name(source), _build_term_mapping(metric, source)


def fit_native_additive(
    is_classification: bool,
    user_formula: UserFormula,
    data: Mapping[str, object],
    metrics: Mapping[str, tuple[MetricTerm, str]],
    has_offset: bool,
    options: Mapping[str, Any],
) -> Any:
    """Return the native `classif_gkam` or `fregre_gkam` fit of `user_formula` on `data`.

    `metrics` maps the name of each variable of curves to its metric and the variable that the
    metric reads. If `has_offset`, the variable `offset` in `data` is the offset.
    """
    parsed_formula = user_formula.parsed_formula
    texts = []
    terms: dict[str, Term] = {}
    for call in parsed_formula.distance_calls:
        metric_and_source = metrics.get(parsed_formula.scope.get_variable_name(call.code))
        if metric_and_source is None:
            texts.append(parsed_formula.translation.format_code(call.code))
        else:
            text, term_mapping = _format_metric_term(*metric_and_source)
            texts.append(text)
            terms |= term_mapping
    formula = parsed_formula.format_expanded(" + ".join(texts)) + " + offset(offset)" * has_offset
    spec_class = ClassifGkamSpec if is_classification else FregreGkamSpec
    options = {**options, "family": to_r_family(options["family"], is_classification)}
    spec = spec_class(**options, groups=False, na_action="omit", terms=terms)
    result_class = AdditiveClassificationFit if is_classification else AdditiveRegressionFit
    return result_class(*fit_formula(formula, data, spec, user_formula.scope))


def list_term_sources(fit: Fit) -> list[str]:
    """Return the source expression of each distance term of `fit`."""
    return [term.source for term in fit.learner.metric_spec]


@dataclass(frozen=True)
class NativeCall:
    """A pending call of the native fitting function named `function`, without k or h.

    `metric` is applied to the variable `source` of `data`. Without a `formula`, the response is the
    variable `y`. `options` are passed on if the function accepts them.
    """

    function: str
    metric: MetricTerm
    source: str
    data: Mapping[str, object]
    options: Mapping[str, Any] = field(default_factory=dict)
    formula: UserFormula | None = None

    @property
    def uses_neighbor_count(self) -> bool:
        """True if the smoothing parameter is the number of neighbours k, False if it is h."""
        return self.function.endswith("knn")

    @cached_property
    def _formula_and_scope(self) -> tuple[str, Mapping[str, object]]:
        """The native formula, and the scope in which its names are resolved."""
        term = _format_metric_term(self.metric, self.source)[0]
        if self.formula is None:
            return f"y ~ {term}", {}
        return self.formula.parsed_formula.format_expanded(term), self.formula.scope

    def _build_spec(self, candidates: ArrayLike | None = None, **overrides: Any) -> ModelSpec:
        """Return the `ModelSpec` with `candidates` for k or h, and the option `overrides`."""
        overrides["k" if self.uses_neighbor_count else "h"] = candidates
        terms = _format_metric_term(self.metric, self.source)[1]
        spec_class = SPEC_CLASSES[self.function]
        options = {**_R_COMPATIBLE_OPTIONS, **self.options, **overrides}
        return spec_class(
            **{name: value for name, value in options.items() if name in spec_class.get_defaults()},
            terms=terms,
        )

    @cached_property
    def _design(self) -> Design:
        """The formula evaluated on `data`."""
        formula, scope = self._formula_and_scope
        # The fit itself will warn about incomplete rows.
        return build_design(formula, self.data, self._build_spec(), scope, quiet=True)

    @cached_property
    def _problem(self) -> Problem:
        """The training problem of the complete rows."""
        return build_problem(self._design, self._build_spec())

    @property
    def n_rows(self) -> int:
        """The number of complete training rows."""
        return len(self._design.rows)

    def build_neighbor_index(self) -> NeighborIndex:
        """Return the index of the training curves, whose distances set R's default bandwidths."""
        with limit_threads(None):
            return self._problem.build_neighbor_index(self._problem.build_metric_spec())

    def fit(self, candidates: ArrayLike | None, **overrides: object) -> Any:
        """Return the native fit at the best of `candidates` for k or h; None means defaults."""
        spec = self._build_spec(candidates, **overrides)
        result_class = ClassificationFit if isinstance(spec, ClassifierSpec) else RegressionFit
        formula, scope = self._formula_and_scope
        return result_class(*fit_formula(formula, self.data, spec, scope))

    def select_pointwise_k(self, counts: Sequence[int]) -> int:
        """Return the best k in `counts` when all grid points of a curve response weigh equally.

        A native fit would integrate the squared error over the grid instead.
        """
        response = self._problem.response
        response = replace(response, column_weights=np.ones(len(response.column_weights)))
        with limit_threads(None):
            learner = self._build_spec(counts).fit(replace(self._problem, response=response))
            return int(learner.hyperparameters["k"])


def compute_nearest_distances(neighbor_index: NeighborIndex) -> tuple[FloatArray, FloatArray]:
    """Return each curve's leave-one-out distance to its nearest and nearest distinct curve."""
    with limit_threads(None):
        nearest, nearest_nonzero = neighbor_index.collect_blocks(
            lambda lists: (lists.get_nearest_distances(), lists.find_nearest_nonzero_distances()),
            neighbor_index.rows,
            (2, 0.0),
            0,
            "unit",
        )
    return nearest, nearest_nonzero


def compute_distance_block(neighbor_index: NeighborIndex, start: int, count: int) -> FloatArray:
    """Return the distances from rows `start:start + count` to rows `start:`.

    Distances within the rounding tolerance are set to 0.
    """
    coords, rows = neighbor_index.embedding.coords, slice(start, start + count)
    block = neighbor_index.metric.distance_factory(coords[start:])(coords[rows])
    block[block <= neighbor_index.embedding.rounding_tolerance[rows, None]] = 0.0
    return block


def compute_training_distances(fit: Fit) -> FloatArray:
    """Return the n × n distances between the training curves of `fit`."""
    with limit_threads(None):
        return np.asarray(fit.learner.neighbor_index.compute_distances_from(np.arange(fit.nobs)))


def get_observed_response(fit: Fit) -> FloatArray:
    """Return the responses `[curve, column]` of `fit`; for classes, their indicators."""
    return fit.learner.problem.response.observed


def get_criterion_values(fit: Fit) -> dict[float, float]:
    """Return the cross-validation criterion of each k or h that `fit` scored."""
    cv_results = select_best_results(fit.learner.cv_results)
    candidates = cv_results.hyperparameters["k" if fit.k_opt else "h"]
    return dict(zip(candidates, cv_results.errors, strict=True))


def compute_out_of_sample_error(fit: Fit) -> float:
    """Return the out-of-sample mean squared error of `fit`, or its error rate for classes.

    It comes from nested cross-validation if model selection would otherwise bias it.
    """
    if isinstance(fit, ClassificationFit):
        return (fit if fit.inference.requires_nested_cv else fit._with_held_out_scores()).error_rate
    return float(fit.nested_error if fit.inference.requires_nested_cv else fit.cv_error)


def enable_local_k(fit: Fit) -> Any:
    """Return `fit` with `local=1`: a query uses the best k of its nearest training curve.

    Nothing is tuned again, and the out-of-sample error is computed only on first use.
    """
    spec = fit.spec.replace_options({"local": 1})
    with limit_threads(None):
        learner = spec.restore_learner(fit.learner.problem, fit.learner.serialize_state())
        return type(fit)(fit.design, spec, learner)


class LocalKSelection(NamedTuple):
    """Each training curve's leave-one-out estimate (or class), selected k and bandwidth."""

    estimates: FloatArray
    k: IntArray
    bandwidths: FloatArray


def select_local_k(fit: Fit, counts: Sequence[int]) -> LocalKSelection:
    """Return each curve's leave-one-out results at its first k in `counts` of minimum loss."""
    learner = cast(NeighborsLearner, fit.learner)
    local_fit = LocalFit(np.array(counts, dtype=float))
    neighbor_index = learner.neighbor_index
    smoother = Smoother(neighbor_index, learner.weighting, local_fit)
    with limit_threads(None):
        best_indices = find_first_minimum(learner.validation.compute_row_losses(local_fit))
        values, predicted_classes = learner.validation.predict_held_out(local_fit, best_indices)
        (bandwidths,) = neighbor_index.collect_blocks(
            lambda lists: (smoother.locate_windows(lists, best_indices[lists.rows]).bandwidth,),
            neighbor_index.rows,
            smoother.search_limit,
            leave_out="unit",
        )
    k = local_fit.sizes[best_indices].astype(int)
    if isinstance(fit, ClassificationFit):
        return LocalKSelection(to_positional_array(fit.classes[predicted_classes]), k, bandwidths)
    response = learner.problem.response
    estimates = label_estimates(response, values + response.offset, fit.design.rows.labels)
    return LocalKSelection(to_positional_array(estimates), k, bandwidths)


def compute_held_out_quantiles(fit: Fit, levels: ArrayLike | None) -> FloatArray:
    """Return leave-one-out conditional quantiles `[curve, level]`, or modes if `levels` is None."""
    statistics: list[Callable[[KernelMixture], FloatArray]] = [KernelMixture.find_mode]
    if levels is not None:
        statistics = [
            partial(KernelMixture.compute_quantile, level=level) for level in np.ravel(levels)
        ]
    learner = fit.learner
    with limit_threads(None):
        held_out = learner.held_out.values
        distribution = ResidualDistribution(
            build_noise_validations(learner), learner.problem.y - held_out
        )
        residual_statistics = distribution.evaluate_mixtures(
            None,
            lambda mixture, _: np.column_stack([statistic(mixture) for statistic in statistics]),
        )
    return np.asarray(held_out + learner.problem.response.offset + residual_statistics)
