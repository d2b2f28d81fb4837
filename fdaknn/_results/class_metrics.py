"""Performance measures of a classifier, from `estimates` for the training rows of `response`.

Rates and the ROC curve use the case weights; the tables of counts do not.
"""

import numpy as np
import pandas as pd

from fdaknn._models.base.learner import Estimates, compute_mean_loss
from fdaknn._training.responses import ClassResponse


def compute_error_rate(response: ClassResponse, estimates: Estimates) -> float:
    """Return the proportion of rows that are misclassified."""
    rows = estimates.scored_rows
    return float(response.average_rows(estimates.predicted_classes != response.codes[rows], rows))


def compute_brier_score(response: ClassResponse, estimates: Estimates) -> float:
    """Return the Brier score, summed over classes, without class weights."""
    return compute_mean_loss(response.with_default_loss(), estimates)


def compute_balanced_accuracy(response: ClassResponse, estimates: Estimates) -> float:
    """Return the mean, over the observed classes, of the proportion classified correctly."""
    rows = estimates.scored_rows
    codes, weights = response.codes[rows], response.row_weights[rows]
    correct_weights = np.bincount(codes, weights * (estimates.predicted_classes == codes))
    class_weights = np.bincount(codes, weights)
    is_observed = class_weights > 0
    return float(np.mean(correct_weights[is_observed] / class_weights[is_observed]))


def build_roc_table(
    response: ClassResponse, estimates: Estimates, positive_code: int
) -> pd.DataFrame:
    """Return the one-versus-rest ROC curve of the class `positive_code`, from dense `estimates`."""
    from sklearn.metrics import roc_curve

    rows = estimates.scored_rows
    false_positive_rates, true_positive_rates, thresholds = roc_curve(
        response.codes[rows] == positive_code,
        estimates.values[:, positive_code],
        sample_weight=None if response.weights is None else response.weights[rows],
        drop_intermediate=False,
    )
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "sensitivity": true_positive_rates,
            "specificity": 1 - false_positive_rates,
        }
    )


def build_confusion_table(response: ClassResponse, estimates: Estimates) -> pd.DataFrame:
    """Return the counts of observed classes (rows) by predicted classes (columns)."""
    classes, observed = response.columns, response.codes[estimates.scored_rows]
    class_count = len(classes)
    counts = np.bincount(
        observed * class_count + estimates.predicted_classes, minlength=class_count**2
    )
    return pd.DataFrame(
        counts.reshape(class_count, class_count),
        index=classes.rename("observed"),
        columns=classes.rename("predicted"),
    )


def build_class_table(response: ClassResponse, estimates: Estimates) -> pd.DataFrame:
    """Return the size `n`, the `accuracy` (recall) and the `precision` of each class."""
    observed, predicted = response.codes[estimates.scored_rows], estimates.predicted_classes
    observed_counts, correct_counts, predicted_counts = (
        pd.Series(np.bincount(codes, minlength=len(response.columns)))
        for codes in (observed, predicted[predicted == observed], predicted)
    )
    table = pd.DataFrame(
        {
            "n": observed_counts,
            "accuracy": correct_counts / observed_counts,
            "precision": correct_counts / predicted_counts,
        }
    )
    return table.set_axis(response.columns.rename("observed"))
