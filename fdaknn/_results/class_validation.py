"""The choice between leave-one-out and nested estimates for a classifier's scores.

Leave-one-out scores have two biases, which matter only for a weak classifier. Leaving a unit out
lowers the proportion of its own class, and tuning on the same estimates exploits their noise.
Nested cross-validation has neither, since it retunes on training sets of equal class composition.
"""

from contextlib import suppress
from typing import NamedTuple

from fdaknn._inference.intervals import Inference
from fdaknn._models.base.auc import approximate_auc_bias, is_informative
from fdaknn._models.base.learner import Estimates, Learner
from fdaknn._results.summary import get_validation_name
from fdaknn.exceptions import InputError

# The largest approximate bias of an AUC that is accepted without nested cross-validation. It
# leaves a margin below the target of 0.05.
_MAX_AUC_BIAS = 0.03


class ClassValidation(NamedTuple):
    """Out-of-sample `estimates`, whose probabilities may be sparse, and their label in reports."""

    estimates: Estimates
    name: str


def select_validation(learner: Learner, inference: Inference) -> ClassValidation:
    """Return the held-out estimates if their scores are nearly unbiased, and else the nested."""
    if inference.requires_nested_cv:
        return ClassValidation(inference.nested_estimates, "nested")
    if not (problem := learner.problem).inputs and problem.row_counts.max() > 1:
        # Folds that each take a share of every count of a table reproduce its fit. Leaving out one
        # observation would break each tie within a cell against that observation's class.
        return ClassValidation(learner.predict(problem), "fitted to the table")
    held_out = learner.predict_compact()
    is_biased = approximate_auc_bias(learner, held_out) > _MAX_AUC_BIAS
    if is_biased and not is_informative(problem, held_out):
        with suppress(InputError):  # A fold may have too few rows or groups to fit the model.
            return ClassValidation(inference.nested_estimates, "nested")
    return ClassValidation(held_out, get_validation_name(learner, inference))
