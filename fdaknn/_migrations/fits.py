"""Migrations of the fits of formats 1 and 2."""

from typing import Any

import numpy as np

from fdaknn._curves.completion import Completion
from fdaknn._formula.legacy_functions import LEGACY_KEY
from fdaknn._formula.parsing import ParsedFormula
from fdaknn._formula.syntax import Translation
from fdaknn._frames.table import VariableTable
from fdaknn._migrations.formula_v1 import migrate_formula_v1
from fdaknn._migrations.learner_state import migrate_learner_state
from fdaknn._migrations.stand_ins import attach_migration
from fdaknn._migrations.values import decode_index, decode_value, decode_variables, import_modules
from fdaknn._models.base.spec import SPEC_CLASSES
from fdaknn._models.glm.families import to_r_family
from fdaknn._persistence.records import State
from fdaknn._semimetrics.terms import DEFINITIONS, Term
from fdaknn._utils.arrays import FloatArray

# The stored keys of the fields of `Term` and of `Completion`, in order.
_TERM_KEYS = ("name", "source", "arguments", "texts", "scale_channels", "share", "steps")
_COMPLETION_KEYS = ("grid", "centre", "scale", "mean", "loadings", "noise", "exact")


def _migrate_fit(old_state: State) -> State:
    """Return the format 3 state of a fit whose state in format 1 or 2 is `old_state`."""
    state = _migrate_from_v2(_migrate_from_v1(old_state) if old_state["format"] == 1 else old_state)
    if old_state["format"] == 1:
        state["expanded_formula"], state["variables"] = migrate_formula_v1(
            state["expanded_formula"],
            state["variables"],
            state["constants"],
            DEFINITIONS,
            old_state["options"].get("groups"),
        )
    if state["learner"]["family"] == "knn" and _has_linear_terms(state):
        # This is Speckman's estimator, the only one of format 1. Nested folds must refit it too.
        state["options"]["linear"] = "speckman"
    if state["learner"]["family"] == "glm":
        # Format 2 had R's default links, and a model for each of more than two classes.
        is_classifier = state["function"].startswith("classif")
        is_one_vs_rest = is_classifier and len(state["learner"]["smoothness"]) > 1
        state["options"]["family"] = to_r_family(state["options"]["family"], is_one_vs_rest)
    return state


def _has_linear_terms(state: State) -> bool:
    """Return True if the formula in the format 3 `state` has a linear term."""
    table = VariableTable(state["variables"])
    translation = Translation(state["expanded_formula"], table, DEFINITIONS)
    return bool(ParsedFormula(translation, table, state["constants"], ()).linear_codes)


def _migrate_from_v1(state: State) -> State:
    """Return the format 2 equivalent of a format 1 `state`, apart from its formula.

    Format 1 stored the options of all fitting functions, and did not standardise channels.
    """
    function, local = state["options"]["function"], state["local"]
    option_names = SPEC_CLASSES[function].get_defaults()
    size_name = "k" if "k" in option_names else "h"
    scores = [
        {key: entry[key] for key in ("point", "errors", "possible", "set_aside")}
        | {"settings": _tabulate_grid(size_name, *entry["grid"])}
        for entry in state["scores"]
    ]
    learner: State = {"scores": scores, "learnt": {}}
    if local:
        # npfda's fits stored zeros for errors that they had not computed.
        errors = local["errors"] if local["errors"].any() else None
        learner["local"] = {"sizes": local["grid"][0], "counts": local["counts"], "errors": errors}
    return state | {
        "function": function,
        "options": {
            name: state["options"][name] for name in state["options"].keys() & option_names
        },
        "terms": [
            [(name, arguments | {"scale_channels": False}) for name, arguments in candidates]
            for candidates in state["terms"]
        ],
        "learner": learner,
        "given terms": {},
        "completions": {},
    }


def _tabulate_grid(size_name: str, sizes: FloatArray, ridges: FloatArray) -> State:
    """Return the hyperparameters of each pair of `sizes` and `ridges`; no ridges mean degree 0."""
    degree = int(len(ridges) > 0)
    ridges = ridges if degree else np.array([np.nan])
    return {
        "degree": np.full(len(sizes) * len(ridges), degree),
        size_name: np.repeat(sizes, len(ridges)).astype(int if size_name == "k" else float),
        "ridge": np.tile(ridges, len(sizes)),
    }


def _migrate_from_v2(state: State) -> State:
    """Return the format 3 equivalent of a format 2 `state`."""
    constants = {name: decode_value(constant) for name, constant in state["constants"].items()}
    return {
        "function": state["function"],
        "is_time_ordered": False,
        "options": {name: decode_value(option) for name, option in state["options"].items()},
        "default_terms": {
            name: Term(*(term[key] for key in _TERM_KEYS))
            for name, term in state["given terms"].items()
        },
        "formula": state["formula"],
        "expanded_formula": state["expanded formula"],
        "index": decode_index(state["index"]),
        "variables": decode_variables(state),
        "constants": constants | import_modules(state) | {LEGACY_KEY: True},
        "completions": {
            name: Completion(*(completion[key] for key in _COMPLETION_KEYS))
            for name, completion in state["completions"].items()
        },
        "terms": [[_migrate_term(*term) for term in candidates] for candidates in state["terms"]],
        "term_weights": state["shares"],
        "detected_groups": state.get("replicates"),
        "learner": migrate_learner_state(state["learner"]),
        "nested_estimates": None,
    }


def _migrate_term(name: str, stored_arguments: dict[str, Any]) -> State:
    """Return the format 3 state of a term, whose settings were stored among its arguments."""
    arguments = dict(stored_arguments)
    return {
        "name": name,
        "scale_channels": arguments.pop("scale_channels"),
        "transform_steps": arguments.pop("steps", None) or (),
        "arguments": arguments,
    }


OldRegressionFit = attach_migration("RegressionFit", _migrate_fit)
OldClassificationFit = attach_migration("ClassificationFit", _migrate_fit)
OldAdditiveRegressionFit = attach_migration("AdditiveRegressionFit", _migrate_fit)
OldAdditiveClassificationFit = attach_migration("AdditiveClassificationFit", _migrate_fit)
