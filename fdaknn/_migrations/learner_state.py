"""Migration of a record's learner state from format 2 to format 3.

Format 2 merged the state of a wrapper into that of the learner inside it, and left the family to
be inferred from the keys. Format 3 nests the states, and names each under "family".
"""

from fdaknn._persistence.records import State


def migrate_learner_state(state: State) -> State:
    """Return the format 3 equivalent of `state`, the "learner" entry of a format 2 record.

    `state` is not modified. Its entries under "scores" may lack the key "estimated".
    """
    if "linear" in state:
        return {
            "family": "debiased_linear",
            "influence": state["linear"]["influence"],
            "linear_residuals": state["linear"]["unexplained"],
            "noise": state["linear"]["noise"],
            "bias": 0.0,
            "learner": _migrate_inner_state(state, "linear"),
        }
    if "calibration" in state:
        return {
            "family": "calibrated",
            "coefficients": state["calibration"],
            "learner": _migrate_inner_state(state, "calibration"),
        }
    if "scores" not in state:
        return {"family": "custom"} | state
    cv_results = [_migrate_cv_results(scores) for scores in state["scores"]]
    if "members" in state:
        members = [
            {"candidate_index": index, "weight": weight, "learner": migrate_learner_state(member)}
            for index, member, weight in state["members"]
        ]
        return {"family": "ensemble", "cv_results": cv_results, "members": members}
    common = {"cv_results": cv_results, "metric_parameters": state["learnt"]}
    if "choices" in state:
        smoothness = [
            [{"basis": basis, "penalty": penalty} for basis, penalty in by_term]
            for by_term in state["choices"]
        ]
        return {
            "family": "glm",
            **common,
            "candidate_index": state["point"],
            "smoothness": smoothness,
            "fold_error": state["fold error"],
            "debiases_coefficients": False,
        }
    # Only kriging has a covariance, and one search never mixed it with other degrees.
    if "covariance" in cv_results[0]["hyperparameters"]:
        return {"family": "kriging", **common}
    return {"family": "knn", **common, "local_size": _migrate_local_size(state.get("local"))}


def _migrate_inner_state(state: State, wrapper_key: str) -> State:
    """Migrate the state of a wrapped learner: all of `state` except `wrapper_key`."""
    return migrate_learner_state({key: value for key, value in state.items() if key != wrapper_key})


def _migrate_cv_results(scores: State) -> State:
    """Return the format 3 equivalent of one entry under "scores"."""
    return {
        "candidate_index": scores["point"],
        "hyperparameters": scores["settings"],
        "errors": scores["errors"],
        "candidate_count": scores["possible"],
        "exclusion_reason": scores["set_aside"],
        "is_approximate": scores.get("estimated", False),
    }


def _migrate_local_size(local: State | None) -> State | None:
    """Return the format 3 equivalent of the "local" entry, or None if there is none."""
    if local is None:
        return None
    return {
        "sizes": local["sizes"],
        "m_candidates": local["counts"],
        "fold_count": 10,
        "errors": local["errors"],
    }
