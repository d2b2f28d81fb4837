"""The stored state of a fit: its formula, options, data and what tuning selected."""

from dataclasses import replace

from fdaknn._fitting.problems import build_design, build_problem
from fdaknn._formula.design import Design
from fdaknn._models import neighbors_spec  # noqa: F401  (registers its specs in SPEC_CLASSES)
from fdaknn._models.base.learner import Learner
from fdaknn._models.base.spec import SPEC_CLASSES, ModelSpec
from fdaknn._models.glm import spec as glm_spec  # noqa: F401  (registers its specs too)
from fdaknn._models.time_ordered_spec import TimeOrderedKnnSpec
from fdaknn._persistence.records import State, find_pickling_error
from fdaknn._semimetrics.terms import DEFINITIONS, Term
from fdaknn._utils.parallel import limit_threads
from fdaknn.exceptions import InputTypeError


def get_fit_state(design: Design, spec: ModelSpec, learner: Learner) -> State:
    """Return the values from which `restore_fit` rebuilds a fit. Unused columns are omitted.

    Raise InputTypeError if a variable of the formula, or an option, cannot be pickled.
    """
    parsed_formula, problem = design.parsed_formula, learner.problem
    for name, constant in parsed_formula.scope.constants.items():
        _check_picklable(constant, f"{name!r} in the term {parsed_formula.find_term_using(name)}")
    for name, option in spec.options.items():
        _check_picklable(option, f"the {name}")
    with limit_threads(spec.n_jobs):
        learner_state = learner.serialize_state()
    return {
        "function": spec.function,
        "is_time_ordered": isinstance(spec, TimeOrderedKnnSpec),
        "options": spec.options,
        "default_terms": dict(spec.terms),
        "formula": design.formula,
        "expanded_formula": parsed_formula.format_expanded(),
        "index": design.rows.index,
        "variables": design.variables,
        "constants": parsed_formula.scope.constants,
        "completions": design.completions,
        # The candidates are stored too, since the defaults that generated them may change.
        "terms": [list(map(_serialize_term, candidates)) for candidates in problem.terms],
        "term_weights": problem.term_weights,
        "detected_groups": problem.groups if problem.has_detected_groups else None,
        "learner": learner_state,
    }


def restore_fit(state: State) -> tuple[Design, ModelSpec, Learner]:
    """Rebuild the arguments of `get_fit_state` from its result, without tuning again."""
    spec_type = TimeOrderedKnnSpec if state["is_time_ordered"] else SPEC_CLASSES[state["function"]]
    spec = spec_type(**state["options"], terms=state["default_terms"])
    with limit_threads(spec.n_jobs):
        design = build_design(
            state["expanded_formula"],
            state["variables"],
            spec,
            state["constants"],
            state["index"],
            quiet=True,
            completions=state["completions"],
        )
        design.formula = state["formula"]
        problem = build_problem(design, spec)
        by_input = zip(state["terms"], problem.terms, problem.inputs, strict=True)
        terms = tuple(
            tuple(_restore_term(term, evaluated[0], curves.values.shape[2]) for term in stored)
            for stored, evaluated, curves in by_input
        )
        problem = replace(problem, terms=terms, term_weights=state["term_weights"])
        if (groups := state["detected_groups"]) is not None:
            problem = replace(problem, groups=groups, has_detected_groups=True)
        return design, spec, spec.restore_learner(problem, state["learner"])


def _serialize_term(term: Term) -> State:
    """Return the state of `term`, without verbatim arguments, which the formula supplies."""
    return {
        "name": term.name,
        "arguments": term.arguments | dict.fromkeys(term.definition.verbatim_arguments),
        "scale_channels": term.scale_channels,
        "transform_steps": term.transform_steps,
    }


def _restore_term(state: State, evaluated: Term, channel_count: int) -> Term:
    """Rebuild a term from `state` and from `evaluated`, its counterpart in the formula."""
    definition, scale_channels = DEFINITIONS[state["name"]], state["scale_channels"]
    verbatim = {name: evaluated.arguments.get(name) for name in definition.verbatim_arguments}
    overrides_scaling = channel_count > 1 and scale_channels != definition.scale_channels
    return Term(
        state["name"],
        evaluated.source,
        # An argument that was added after the fit was saved takes its default.
        definition.defaults | state["arguments"] | verbatim,
        evaluated.argument_texts,
        scale_channels if overrides_scaling else None,
        transform_steps=state["transform_steps"],
    )


def _check_picklable(value: object, description: str) -> None:
    """Raise InputTypeError, naming `description`, if `value` cannot be pickled."""
    if (error := find_pickling_error(value)) is not None:
        raise InputTypeError(
            f"This fit cannot be pickled because of {description}: {error}. Functions are stored "
            "by name, so replace a lambda by a function defined at the top level of a module."
        )
