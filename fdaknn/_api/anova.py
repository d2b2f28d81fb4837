"""Significance tests between nested models."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from fdaknn._api.comparison import predict_baseline, restrict_to_common_rows
from fdaknn._curves.predictors import get_offsets
from fdaknn._inference.significance import compute_added_variable_p_value
from fdaknn._models.base.learner import compute_mean_loss
from fdaknn._models.glm.linearization import build_working_problem
from fdaknn._models.glm.spec import GeneralizedSpec
from fdaknn._results.fit import Fit
from fdaknn._training.problem import Problem
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn._utils.parallel import limit_threads
from fdaknn.exceptions import InputError, InputTypeError

# Two inputs are the same variable if their correlation is within this of 1. A heuristic allowance
# for rounding error.
_CORRELATION_TOLERANCE = 1e-10
# A column is in a span if its residual is at most this fraction of its standard deviation.
# A heuristic allowance for rounding error.
_RESIDUAL_TOLERANCE = 1e-7


def _is_same_variable(first: FloatArray, second: FloatArray) -> bool:
    """Return True if two matrices differ only by column offsets and one positive scale factor."""
    if first.shape != second.shape:
        return False
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    threshold = (1 - _CORRELATION_TOLERANCE) * np.linalg.norm(first) * np.linalg.norm(second)
    return bool(np.vdot(first, second) >= threshold)


def _mark_spanned_columns(columns: FloatArray, regressors: FloatArray) -> list[bool]:
    """Return, for each of `columns`, whether it is an affine function of `regressors`."""
    basis = np.column_stack([np.ones(len(regressors)), regressors])
    residuals = columns - basis @ np.linalg.lstsq(basis, columns)[0]
    return list(residuals.std(axis=0) <= _RESIDUAL_TOLERANCE * columns.std(axis=0))


def _find_added_variables(reduced: Problem, full: Problem) -> tuple[list[int], list[int]] | None:
    """Return the indices of the inputs and of the linear columns that `full` adds to `reduced`.

    Return None if the problems are not nested, because `full` lacks a variable of `reduced`.
    """

    def stack_columns(problem: Problem, with_linear: bool) -> FloatArray:
        """Return the tabular inputs of `problem`, and if `with_linear` its linear columns."""
        input_terms = zip(problem.inputs, problem.build_metric_spec(), strict=True)
        tables = [table.flat for table, term in input_terms if term.definition.data == "columns"]
        return np.hstack([problem.z if with_linear else problem.z[:, :0], *tables])

    def mark_shared_inputs(problem: Problem, other: Problem, with_linear: bool) -> list[bool]:
        """Return, for each input of `other`, whether `problem` has it, or columns that span it."""
        return [
            all(_mark_spanned_columns(curves.flat, stack_columns(problem, with_linear)))
            if term.definition.data == "columns"
            else any(_is_same_variable(curves.flat, shared.flat) for shared in problem.inputs)
            for curves, term in zip(other.inputs, other.build_metric_spec(), strict=True)
        ]

    kept_columns = _mark_spanned_columns(reduced.z, stack_columns(full, with_linear=True))
    if not all(mark_shared_inputs(full, reduced, with_linear=True) + kept_columns):
        return None
    # A smooth effect of a variable that was linear counts as an addition, but not the reverse.
    shared_inputs = mark_shared_inputs(reduced, full, with_linear=False)
    shared_columns = _mark_spanned_columns(full.z, stack_columns(reduced, with_linear=True))
    return (
        [index for index, is_shared in enumerate(shared_inputs) if not is_shared],
        [index for index, is_shared in enumerate(shared_columns) if not is_shared],
    )


def _check_equal_offsets(problems: list[Problem]) -> None:
    """Raise InputError if the offsets of `problems` differ by more than a constant."""
    offsets = [get_offsets(problem) for problem in problems]
    if any(np.std(other - offsets[0]) > _RESIDUAL_TOLERANCE * other.std() for other in offsets):
        raise InputError("The fits have different offsets. Give each the same offset(...).")


def anova(*fits: Fit, n_jobs: int | None = None) -> pd.DataFrame:
    """Test whether additional curves, covariates or factors improve a model.

    The test concerns the variables, and not how a fit uses them. The null hypothesis is that the
    added variables cannot improve on the best predictor from the others, so a poorly chosen
    distance is not mistaken for an effect.

    Parameters
    ----------
    *fits : RegressionFit or ClassificationFit
        Nested fits to the same response: each has all the variables of the previous one, and more.
        A single fit is tested against a model with no predictor. Only the rows that all fits use
        are kept.
    n_jobs : int, default=None
        The maximum number of threads; None uses one per core. Results do not depend on it.

    Returns
    -------
    DataFrame
        One row per model, with its `cv_error`, the variables that it `adds`, and the `p_value` of
        the test against the previous model.

    See Also
    --------
    compare : Test errors of models that need not be nested.

    Examples
    --------
    >>> import fdaknn as fk
    >>> small = fk.fregre_knn("fat ~ euclid(protein)", fk.datasets.load_tecator())
    >>> table = fk.anova(small, small.update(". ~ . + absorp"))
    >>> table.adds.iloc[1], bool(table.p_value.iloc[1] < 0.01)
    ('absorp', True)
    """
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        type_names = format_items(type(fit).__name__ for fit in fits) or "nothing"
        raise InputTypeError(f"anova takes one fit or several, smallest first; got {type_names}.")
    model_names, cv_errors = [fit.formula for fit in fits], [fit.cv_error for fit in fits]
    with limit_threads(n_jobs):
        problems = restrict_to_common_rows(
            {f"{index + 1}: {fit.formula}": fit.learner.problem for index, fit in enumerate(fits)}
        )
        # Every test uses the coarsest grouping of dependent rows among the fits.
        groups = min(problems, key=lambda problem: problem.n_units).groups
        problems = [replace(problem, groups=groups) for problem in problems]
        _check_equal_offsets(problems)
        if len(fits) == 1:
            full, rows = problems[0], np.arange(len(problems[0]))
            null = replace(full, inputs=(), terms=(), term_weights=(), z=full.z[:, :0])
            problems.insert(0, null)
            model_names.insert(0, f"{model_names[0].partition('~')[0]}~ 1")
            has_offset = null.offset is not None
            baseline = (
                fits[0].spec.fit(null).held_out
                if has_offset
                else predict_baseline(full, rows, rows)
            )
            cv_errors.insert(0, compute_mean_loss(full.response, baseline))
        added_names, p_values = [""], [np.nan]
        for index, (reduced, full) in enumerate(pairwise(problems)):
            added = _find_added_variables(reduced, full)
            if added is None or not any(added):
                raise InputError(
                    f"{model_names[index + 1]!r} must have all the variables of "
                    f"{model_names[index]!r}, and more. List the smaller fit first; to choose "
                    "between distances or methods, use compare."
                )
            linear_names = fits[index + 1 - len(problems)].design.linear_names
            input_indices, column_indices = added
            labels = [full.build_metric_spec()[i].source for i in input_indices]
            labels += [linear_names[i] for i in column_indices]
            added_names.append(", ".join(dict.fromkeys(labels)))
            # Test on the scale of the smaller model's link, where its linear terms and offset act.
            if isinstance(spec := fits[index].spec, GeneralizedSpec):
                learner = spec.fit(reduced)
                reduced = build_working_problem(learner.outcomes, learner.held_out)
            p_values.append(compute_added_variable_p_value(reduced, full, *added))
    columns = {"cv_error": cv_errors, "adds": added_names, "p_value": p_values}
    return pd.DataFrame(columns, pd.Index(model_names, name="model"))
