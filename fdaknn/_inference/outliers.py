"""Refitting without one or two gross outliers of the response.

Such an outlier distorts the tuning, its neighbours' held-out estimates and every scale, so no
robust summary of the residuals would remove its effect on the width of an interval.
"""

import numpy as np

from fdaknn._inference.variance_function import VarianceFunction
from fdaknn._models.base.learner import Learner
from fdaknn._models.base.spec import ModelSpec
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn.exceptions import InputError

# A unit is suspect if it has this share of the squared held-out residuals, and if one of those is
# this multiple of the median. They only spare most samples the cost of a refit (heuristics).
_MIN_SQUARED_SHARE, _MIN_MEDIAN_RATIO = 0.15, 5.0
# A suspect is an outlier if, after the refit, its residual is this multiple of every other. On real
# spectra with 35 to 40 rows, 1.5 removed a row from a quarter of the samples, and lost coverage.
_MIN_MAXIMUM_RATIO = 1.75
# The number of units from which two may be removed. An interval that spans the other residuals then
# still covers (n - 2) / (n + 1) > 90%.
_MIN_UNITS_FOR_TWO = 30
# Lower bound on 1 - leverage, which is 0 for a fit that interpolates.
_MIN_RESIDUAL_SHARE = 1e-9


def _compute_residual_norms(learner: Learner, y: FloatArray, estimates: FloatArray) -> FloatArray:
    """Return the norm of each row of `y - estimates`, on the scale of the learner's residuals."""
    held_out = learner.held_out.values
    held_out_residuals = learner.problem.y - held_out
    variance_function = VarianceFunction(learner, held_out, held_out_residuals)
    scales = np.abs(held_out_residuals / variance_function.compute_scales(held_out)).mean(axis=0)
    residuals = (y - estimates) / variance_function.compute_scales(estimates)
    return np.asarray(np.linalg.norm(residuals / np.where(scales > 0, scales, 1), axis=1))


def _find_suspect_rows(learner: Learner) -> IntArray:
    """Return the rows of the unit that is most likely an outlier; none if no unit stands out."""
    problem = learner.problem
    units = np.arange(len(problem)) if problem.groups is None else problem.groups
    norms = _compute_residual_norms(learner, problem.y, learner.held_out.values)
    if np.bincount(units, norms**2).max() <= _MIN_SQUARED_SHARE * np.sum(
        norms**2
    ) or norms.max() <= _MIN_MEDIAN_RATIO * np.median(norms):
        return units[:0]
    # Studentise, since an outlier can give a row of high leverage a larger residual than its own.
    residual_shares = np.maximum(1 - np.nan_to_num(learner.leverage.diagonal), _MIN_RESIDUAL_SHARE)
    return np.flatnonzero(units == units[np.argmax(norms**2 * residual_shares)])


def refit_without_outliers(learner: Learner, spec: ModelSpec) -> Learner:
    """Return `spec` tuned without the outlying units of `learner`; `learner` if there are none."""
    problem, refitted, result = learner.problem, learner, learner
    rows = np.arange(len(problem))
    for _ in range(1 + (problem.n_units >= _MIN_UNITS_FOR_TWO)):
        if not (suspects := _find_suspect_rows(refitted)).size:
            break
        rows = np.delete(rows, suspects)
        try:
            refitted = spec.refit(problem, rows)
            if not isinstance(spec.cv, str | int):
                refitted.problem.build_splits(spec.cv)
        except InputError:  # The options need that unit, as when k is the number of rows.
            break
        removed = problem.take(np.delete(np.arange(len(problem)), rows))
        norms = _compute_residual_norms(refitted, removed.y, refitted.predict(removed).values)
        other_norms = _compute_residual_norms(refitted, problem.y[rows], refitted.held_out.values)
        excess = np.maximum(norms - _MIN_MAXIMUM_RATIO * other_norms.max(), 0)
        if removed.sum_by_unit(excess[:, None]).all():
            result = refitted
    return result
