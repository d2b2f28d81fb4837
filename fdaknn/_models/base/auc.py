"""The area under the ROC curve of held-out estimates, and its bias and variance on pure noise."""

from typing import cast

import numpy as np
from scipy import sparse

from fdaknn._models.base.learner import Estimates, Learner
from fdaknn._training.problem import Problem
from fdaknn._training.responses import ClassResponse
from fdaknn._training.sparse_classes import compute_sparse_aucs
from fdaknn._utils.arrays import BoolArray, FloatArray, IntArray

# An AUC this many null standard errors above 0.5 shows an informative classifier. On real curves
# with random labels, at most 3% of fits reach it by tuning k, a nugget or a penalty.
_MIN_INFORMATIVE_Z = 3.0
# The number of outer folds for a classifier that is not informative. An AUC that pools the folds is
# too low on pure noise: at 30 real curves, by up to 0.07 in 10 folds and 0.04 in 5.
WEAK_CLASSIFIER_FOLDS = 5


def compute_auc(response: ClassResponse, estimates: Estimates) -> float:
    """Return the mean, over the observed classes, of the case-weighted one-versus-rest AUC."""
    rows = estimates.scored_rows
    class_aucs = compute_sparse_aucs(
        sparse.csr_array(estimates.values), response.codes[rows], response.row_weights[rows]
    )
    return float(np.mean(list(class_aucs)))


def is_informative(problem: Problem, estimates: Estimates) -> bool:
    """Return whether the AUC of the held-out `estimates` is clearly above chance."""
    response = cast(ClassResponse, problem.response)
    if np.ptp(response.codes[estimates.scored_rows]) == 0:
        return False
    _, proportions, shifts = _compute_prior_shifts(problem, estimates.scored_rows)
    threshold = 0.5 + _MIN_INFORMATIVE_Z * _compute_null_standard_error(proportions, shifts)
    return compute_auc(response, estimates) > threshold


def approximate_auc_bias(learner: Learner, held_out: Estimates) -> float:
    """Return the approximate size of the bias that the AUC of `held_out` has on pure noise."""
    is_scored, proportions, shifts = _compute_prior_shifts(learner.problem, held_out.scored_rows)
    values = sparse.csr_array(held_out.values)
    means, mean_squares = values.mean(axis=0)[is_scored], (values**2).mean(axis=0)[is_scored]
    # Class weights multiply the odds, and so rescale the shift of a probability.
    mean_shifts = shifts * means * (1 - means) / (proportions * (1 - proportions))
    deviations = np.sqrt(np.maximum(mean_squares - means**2, 0))
    # Between normal distributions, the AUC changes by shift / (2 √π sd), and by at most 0.5.
    biases = np.full(len(shifts), 0.5)
    np.divide(mean_shifts, 2 * np.sqrt(np.pi) * deviations, out=biases, where=deviations > 0)
    optimism = _compute_null_standard_error(proportions, shifts) if learner.is_tuned else 0.0
    return float(np.minimum(biases, 0.5).mean() + optimism)


def _compute_prior_shifts(
    problem: Problem, rows: IntArray
) -> tuple[BoolArray, FloatArray, FloatArray]:
    """Return the mask of the classes among `rows`, and their proportions and prior shifts.

    A class's shift is how much lower its proportion is without the unit of one of its rows than
    without that of another row. It is the reciprocal of the effective sample size.
    """
    response, rows = problem.response, np.unique(rows)
    weights = response.row_weights[rows] / response.row_weights[rows].sum()
    units = rows if problem.groups is None else problem.groups[rows]
    shape = problem.n_units, len(response.column_weights)
    cell_weights = sparse.csr_array((weights, (units, response.raw_values[rows])), shape=shape)
    is_scored = cell_weights.sum(axis=0) > 0
    cell_weights = cell_weights[:, is_scored]
    unit_weights, proportions = cell_weights.sum(axis=1), cell_weights.sum(axis=0)
    # The sum over units of (cell weight - proportion × unit weight)², expanded to stay sparse.
    variances = (
        (cell_weights**2).sum(axis=0)
        - 2 * proportions * (unit_weights @ cell_weights)
        + proportions**2 * (unit_weights @ unit_weights)
    )
    shifts = np.maximum(variances / (proportions * (1 - proportions)), weights @ weights)
    return is_scored, proportions, shifts


def _compute_null_standard_error(proportions: FloatArray, shifts: FloatArray) -> float:
    """Return the standard error of the mean one-versus-rest AUC of uninformative estimates."""
    variances = shifts / (12 * proportions * (1 - proportions))  # Those of Mann and Whitney.
    return float(np.sqrt(variances.mean() / (len(variances) - 1)))
