"""Error measures for held-out estimates, from scikit-learn's named scorers."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace

import numpy as np

from fdaknn._models.base.learner import Estimates, compute_mean_loss
from fdaknn._training.responses import LOSS_NAMES, Response
from fdaknn._utils.arrays import AnyArray, FloatArray, IntArray
from fdaknn._utils.formatting import format_suggestion
from fdaknn.exceptions import InputError

# The scorers that average the recalls of the classes, with the indices of the classes they use.
_RECALL_CLASSES = {
    "balanced_accuracy": slice(None),
    "recall_macro": slice(None),
    "recall": slice(1, 2),
}
# The scorers of a classifier that are means over rows, and so need no particular class in a split.
_ROW_MEAN_SCORERS = re.compile(
    r"(top_k_)?accuracy|recall_weighted|neg_(log_loss|brier_score)|.*_micro"
)


def build_error_measure(
    name: str | None, response: Response, test_sets: Sequence[IntArray]
) -> tuple[str, Callable[[Estimates], float]]:
    """Return the label and the function of the error measure for the scorer `name`.

    Lower is better: a `neg_` score is negated, and any other becomes 1 - score. If `name` is
    None, the measure is the loss of `response`. `test_sets` are the rows of each split to score.
    """
    if name is None:
        return LOSS_NAMES[response.loss], partial(compute_mean_loss, response)
    from sklearn.metrics import get_scorer, get_scorer_names
    from sklearn.utils import Tags, TargetTags

    if not isinstance(name, str) or name not in get_scorer_names():
        hint = format_suggestion(str(name), get_scorer_names())
        raise InputError(f"scoring={name!r} is not one of scikit-learn's names.{hint}")
    class_codes, is_negated = response.strata, name.startswith("neg_")
    estimator_type = "regressor" if class_codes is None else "classifier"
    label = name.removeprefix("neg_").replace("_", " ") if is_negated else f"1 - {name}"
    if class_codes is not None:
        observed_classes, class_indices = np.unique(class_codes, return_inverse=True)
        class_count = len(observed_classes)
        # The total weight `[split, class]` of the test rows.
        class_totals = np.array(
            [
                np.bincount(class_indices[rows], response.row_weights[rows], class_count)
                for rows in test_sets
            ]
        )
        if name in _RECALL_CLASSES and (name != "recall" or class_count == 2):
            factors = _compute_recall_factors(class_totals, name)
            row_weights = response.row_weights * factors[class_indices]
            return label, partial(_sum_misclassified_weights, class_codes, row_weights)
        if not (class_totals.all() or _ROW_MEAN_SCORERS.fullmatch(name)):
            raise InputError(
                f"scoring={name!r} needs every class in every test set, but a class is missing "
                f"from {np.sum(~class_totals.all(axis=1))} of {len(test_sets)}. Use fewer folds in "
                "cv, or scoring='balanced_accuracy'."
            )

    def compute_error(estimates: Estimates) -> float:
        rows = estimates.scored_rows
        # A scorer calls an estimator, so a stub estimator returns the precomputed estimates.
        estimator = SimpleNamespace(__sklearn_tags__=lambda: Tags(estimator_type, TargetTags(True)))
        observed: AnyArray
        predicted: AnyArray
        if class_codes is None:
            observed, predicted = response.observed[rows], estimates.values + response.offset
        else:
            observed = class_indices[rows]
            predicted = np.searchsorted(observed_classes, estimates.predicted_classes)
            estimator.classes_ = np.arange(class_count)
            estimator.predict_proba = _build_constant_method(
                "predict_proba", estimates.values[:, observed_classes]
            )
        estimator.predict = _build_constant_method("predict", predicted)
        weight_arguments = (
            {} if response.weights is None else {"sample_weight": response.weights[rows]}
        )
        try:
            score = float(get_scorer(name)(estimator, None, observed, **weight_arguments))
        except (ValueError, AttributeError, TypeError) as error:
            raise InputError(
                f"scoring={name!r} does not suit this {estimator_type}: {error}"
            ) from None
        return -score if is_negated else 1 - score

    return label, compute_error


def _compute_recall_factors(class_totals: FloatArray, name: str) -> FloatArray:
    """Return each class's factor on the case weights, for the scorer `name`.

    The mean over splits of the misclassified weight is then 1 - the score of the pooled test rows.
    """
    mean_totals = class_totals.mean(axis=0)
    class_indices = np.arange(len(mean_totals))[_RECALL_CLASSES[name]]
    class_indices = class_indices[mean_totals[class_indices] > 0]
    if not class_indices.size:
        raise InputError(f"scoring={name!r} needs a test row of the positive class; cv gives none.")
    factors = np.zeros_like(mean_totals)
    factors[class_indices] = 1 / (len(class_indices) * mean_totals[class_indices])
    return factors


def _sum_misclassified_weights(
    class_codes: IntArray, row_weights: FloatArray, estimates: Estimates
) -> float:
    """Return the sum of `row_weights` over the rows that `estimates` misclassifies."""
    rows = estimates.scored_rows
    return float(row_weights[rows] @ (estimates.predicted_classes != class_codes[rows]))


def _build_constant_method(method_name: str, return_value: object) -> Callable[[object], object]:
    """Return a function that ignores its argument and returns `return_value`.

    Its `__name__` is `method_name`, because scikit-learn's scorers dispatch on that attribute.
    """

    def return_constant(_: object) -> object:
        return return_value

    return_constant.__name__ = method_name
    return return_constant
