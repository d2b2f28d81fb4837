"""Construction of a `Design` and a `Problem` from a formula and data, and fitting of a model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from fdaknn._curves.completion import Completion
from fdaknn._fitting.responses import build_class_response, build_numeric_response
from fdaknn._formula.design import Design
from fdaknn._formula.legacy_functions import LEGACY_KEY
from fdaknn._formula.terms import DistanceTermCall
from fdaknn._frames.grid_vectors import align_grid_vector
from fdaknn._frames.user_metric import adapt_user_metric
from fdaknn._models.base.learner import Learner
from fdaknn._models.base.spec import ClassifierSpec, ModelSpec
from fdaknn._models.time_ordered_spec import TimeOrderedKnnSpec
from fdaknn._semimetrics.terms import (
    DEFINITIONS,
    Term,
    add_term_context,
    bind_term_arguments,
    build_candidate_terms,
)
from fdaknn._semimetrics.training_sample import TrainingSample
from fdaknn._training.problem import Problem
from fdaknn._training.replicates import group_replicates
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.parallel import limit_threads
from fdaknn._utils.seeds import make_seed
from fdaknn._utils.validation import MAX_CANDIDATE_COUNT, check_positive, ensure_list
from fdaknn.exceptions import InputError

# Candidate weights of each later term in the squared distance, relative to 1 for the first term.
# A heuristic logarithmic grid, whose ends nearly remove one term or the other.
DEFAULT_TERM_WEIGHTS = (0.001, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 1000.0)
# A standardised column is collinear if the root mean square of its residual on the earlier columns
# is below the first value. The error names those with a coefficient above the second. Heuristics.
_COLLINEARITY_TOLERANCE, _MIN_REPORTED_COEFFICIENT = 1e-5, 1e-4


def fit_formula(
    formula: str,
    data: object,
    spec: ModelSpec,
    caller_scope: Mapping[str, object],
    index: pd.Index | None = None,
) -> tuple[Design, ModelSpec, Learner]:
    """Evaluate `formula` on `data`, and tune and fit the model `spec`.

    `caller_scope` supplies the names that are not in `data`, and `index` overrides its row labels.
    Return the design, `spec` with groups and weights as names in the design, and the learner.
    """
    with limit_threads(spec.n_jobs):
        design = build_design(formula, data, spec, caller_scope, index)
        learner = spec.tune(resolve_groups(build_problem(design, spec), spec))
        _check_no_collinearity(
            learner.linear_residuals, design, "the distance terms as they were tuned"
        )
    # The returned spec names the design's copies of groups and weights, not the user's objects.
    return design, spec.replace_options(design.row_options), learner


def build_design(
    formula: str,
    data: object,
    spec: ModelSpec,
    caller_scope: Mapping[str, object],
    index: pd.Index | None = None,
    quiet: bool = False,
    completions: Mapping[str, Completion] | None = None,
) -> Design:
    """Return the `Design` of `formula` on `data`, with the row options of `spec`.

    If `quiet`, incomplete rows are dropped without a warning. `completions` are not refitted.
    """
    return Design(
        formula,
        data,
        caller_scope,
        DEFINITIONS,
        groups=None if spec.groups is False else spec.groups,
        weights=spec.weights,
        na_action="quiet" if quiet else spec.na_action,
        index=index,
        fills_gaps=spec.na_action == "complete",
        completions=completions,
        needs_distance_term=not spec.accepts_offset,
    )


def build_problem(design: Design, spec: ModelSpec) -> Problem:
    """Return the predictors, response and candidate terms of `design`, validated against `spec`."""
    rows = design.rows
    raise_error = design.parsed_formula.translation.raise_error
    if not design.responses:
        raise_error("The formula needs a response, as in 'y ~ deriv(x, 2)'.")
    if design.linear_names and (reason := spec.linear_terms_error):
        raise_error(f"Linear terms ({format_items(design.linear_names)}) {reason}")
    if rows.offset is not None and not spec.accepts_offset:
        raise_error(
            f"{spec.function} takes no 'offset'. Subtract it from the response instead, as in "
            "'I(y - a) ~ x', or use fregre_gkam or fregre_glm."
        )
    response = (
        build_class_response(design.responses, design.weights, spec.loss, spec.class_weight)
        if isinstance(spec, ClassifierSpec)
        else build_numeric_response(design.responses, design.weights)
    )
    _check_no_collinearity(rows.z, design, "the other linear terms and the intercept")
    base_problem = Problem(
        rows.inputs, rows.z, response, (), (), rows.complete_row_indices, len(rows.index)
    )
    terms, term_weights = list_term_candidates(design, base_problem.samples, spec.terms)
    problem = replace(
        base_problem,
        terms=terms,
        term_weights=term_weights,
        is_automatic=any(
            DEFINITIONS[call.name].list_templates for call in design.parsed_formula.distance_calls
        ),
        groups=design.groups,
        offset=rows.offset,
        seed=make_seed(spec.rng),
        mean_count=design.mean_count,
        open_ended_inputs=tuple(
            index
            for index, call in enumerate(design.parsed_formula.distance_calls)
            if _has_default_q(call)
        ),
        cache_source=base_problem,  # Listing the candidates has decomposed its samples.
    )
    spec.check_options(problem)
    return problem


def _has_default_q(call: DistanceTermCall) -> bool:
    """Return whether `call` leaves its number of components `q` to a default search."""
    codes = bind_term_arguments(call.name, list(call.positional_codes), dict(call.keyword_codes))
    return callable(DEFINITIONS[call.name].defaults.get("q")) and "q" not in codes


def resolve_groups(problem: Problem, spec: ModelSpec) -> Problem:
    """Return `problem` with its replicates as groups, unless `spec` sets `groups` or uses GCV."""
    if spec.groups is not None or spec.cv == "gcv":
        return problem
    # Windows of a series that nearly repeat are what a forecast relies on.
    return group_replicates(problem, requires_ties=isinstance(spec, TimeOrderedKnnSpec))


def _check_no_collinearity(z: FloatArray, design: Design, fallback_description: str) -> None:
    """Raise InputError if `z` has too few rows, or a column that depends linearly on earlier ones.

    The columns must have unit scale. The message names the first such column and those that
    explain it, or else uses `fallback_description`.
    """
    names = design.linear_names
    if not z.size:
        return
    if len(z) <= len(names) + 1:
        raise InputError(f"{len(names)} linear columns cannot be estimated from {len(z)} rows.")
    r = np.asarray(np.linalg.qr(z, mode="r"))
    is_collinear = np.abs(np.diag(r)) < _COLLINEARITY_TOLERANCE * np.sqrt(len(z))
    for column in np.flatnonzero(is_collinear)[:1]:
        if not z[:, column].any():
            raise InputError(
                f"The linear term {names[column]!r} has the same value in every training row, so "
                "it is collinear with the intercept. Remove it, or the level that no row has."
            )
        coefficients = np.linalg.solve(r[:column, :column], r[:column, column])
        collinear_names = [
            name
            for name, coefficient in zip(names, coefficients, strict=False)
            if abs(coefficient) > _MIN_REPORTED_COEFFICIENT
        ]
        raise InputError(
            f"The linear term {names[column]!r} is collinear with "
            f"{format_items(collinear_names) or fallback_description}, "
            "so its coefficient cannot be estimated. Remove it from the formula."
        )


def list_term_candidates(
    design: Design, samples: list[TrainingSample], term_overrides: Mapping[str, Term]
) -> tuple[tuple[tuple[Term, ...], ...], tuple[tuple[float, ...], ...]]:
    """Return the candidate terms, and the candidate weights, for each distance term of `design`.

    `samples` has the training data of each distance term. `term_overrides` maps the text of bare
    curves to the term to use for them instead of the default.
    """
    calls = design.parsed_formula.distance_calls
    format_code = design.parsed_formula.translation.format_code
    terms, term_weights = [], []
    for index, (call, sample) in enumerate(zip(calls, samples, strict=True)):
        with add_term_context(format_code(call.code)):
            candidates, weight_argument = _evaluate_term_call(call, design, sample)
            if (term := term_overrides.get(format_code(call.code, False))) is not None:
                arguments = term.arguments | {"scale_channels": term.scale_channels}
                candidates = build_candidate_terms(
                    term.name, candidates[0].source, arguments, term.argument_texts, sample
                )
            if weight_argument is None or len(calls) == 1:
                weight_argument = DEFAULT_TERM_WEIGHTS if index else 1.0
            weights = ensure_list(weight_argument, "share", MAX_CANDIDATE_COUNT)
            term_weights.append(tuple(check_positive("share", weight) for weight in weights))
            if not term_weights[-1]:
                raise InputError("share has no candidates.")
        terms.append(tuple(candidates))
    return tuple(terms), tuple(term_weights)


def _evaluate_term_call(
    call: DistanceTermCall, design: Design, sample: TrainingSample
) -> tuple[list[Term], object]:
    """Return the candidate terms for the arguments of `call`, and its `share` argument or None."""
    scope = design.parsed_formula.scope
    format_code = design.parsed_formula.translation.format_code
    codes = bind_term_arguments(call.name, list(call.positional_codes), dict(call.keyword_codes))
    arguments = {argument: scope.evaluate_code(code, {}) for argument, code in codes.items()}
    source = ", ".join(map(format_code, call.data_codes))
    weight_argument = arguments.pop("share", None)
    if argument := DEFINITIONS[call.name].metric_argument:
        arguments[argument] = adapt_user_metric(arguments.get(argument), sample.curves)
    if not ((w := arguments.get("w")) is None or callable(w) or LEGACY_KEY in scope.constants):
        column = design.parsed_formula.columns.get(call.data_codes[0])
        arguments["w"] = align_grid_vector(w, sample.curves, "w", column)
    texts = {argument: format_code(code) for argument, code in codes.items()}
    return build_candidate_terms(call.name, source, arguments, texts, sample), weight_argument
