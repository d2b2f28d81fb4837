"""The result class of classifiers."""

import copy
from collections.abc import Hashable
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fdaknn._formula.design import DesignRows
from fdaknn._inference.conformal import compute_prediction_sets
from fdaknn._inference.requests import IntervalRequest
from fdaknn._models.base.auc import compute_auc
from fdaknn._models.base.learner import Estimates, densify_estimates
from fdaknn._results.argument_types import (
    IntervalKind,
    IntervalMethod,
    NewData,
    SimultaneousScope,
)
from fdaknn._results.attributes import apply_thread_limit
from fdaknn._results.class_metrics import (
    build_class_table,
    build_confusion_table,
    build_roc_table,
    compute_balanced_accuracy,
    compute_brier_score,
    compute_error_rate,
)
from fdaknn._results.class_validation import ClassValidation, select_validation
from fdaknn._results.containers import decode_classes, label_estimates
from fdaknn._results.fit import Fit
from fdaknn._results.interval_options import build_interval_request, check_level
from fdaknn._results.prediction import predict_with_warnings
from fdaknn._results.report import Report
from fdaknn._training.responses import ClassResponse
from fdaknn._utils.arrays import IntArray
from fdaknn._utils.formatting import format_items, format_value
from fdaknn._utils.seeds import Seed
from fdaknn._utils.validation import check_choice
from fdaknn.exceptions import InputError

# With more classes than this, a summary omits the confusion table and lists only this many of the
# least accurate classes. A heuristic.
_MAX_SUMMARY_CLASSES = 12


class ClassificationFit(Fit):
    """A fitted classifier of curves, as returned by `classif_knn` and `classif_np`.

    It predicts classes, probabilities and prediction sets (`predict`) and reports on itself
    (`summary`, `plot`, `roc`, `tidy`, `glance`, `augment`). Its attributes hold the selected
    hyperparameters and the measures of performance. A fit owns a copy of its data and can be
    pickled; `update` returns a new one.

    `group_est`, `prob_group`, `confusion`, the scores, the summary and the plots share one set of
    out-of-sample estimates. These are leave-one-out, unless a wide search or a weak signal would
    bias that; then they come from nested cross-validation, which runs on first use.
    `fitted_values` and `loo_values` are probabilities.

    See Also
    --------
    RegressionFit : The result for a numeric response.
    AdditiveClassificationFit : The result of `classif_glm` and `classif_gkam`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fit = fk.classif_knn("fat > 20 ~ deriv(absorp, 2)", fk.datasets.load_tecator())
    >>> int(fit.confusion.to_numpy().sum())
    215
    """

    _response: ClassResponse
    _task_name = "classification"
    _plot_names: ClassVar[tuple[str, ...]] = (
        "cv",
        "confusion",
        "probabilities",
        "curves",
        "roc",
        "calibration",
    )
    _glance_attributes = ("max_prob", "error_rate", "brier", "balanced_accuracy", "auc")

    @apply_thread_limit
    def predict(
        self,
        newdata: NewData | None = None,
        interval: IntervalKind | None = None,
        level: float = 0.95,
        method: IntervalMethod | None = None,
        simultaneous: SimultaneousScope = False,
        n_boot: int = 999,
        rng: Seed = None,
        sigma: float | None = None,
        bounds: ArrayLike | None = None,
        lipschitz: float | None = None,
        *,
        type: Literal["class", "prob"] = "class",
        threshold: float | None = None,
        by_class: bool = True,
    ) -> pd.Series | pd.DataFrame:
        """Predict the classes of new curves, or their probabilities.

        Parameters
        ----------
        newdata : DataFrame, mapping or curves, default=None
            The formula's predictors, or bare curves if it has only one. If None, the training rows
            are used, each counting among its own neighbours. Rows with missing values give NaN.
        interval : {"confidence", "prediction"}, default=None
            Return confidence intervals for the probabilities, or conformal prediction sets.
        level : float, default=0.95
            The nominal coverage, strictly between 0 and 1.
        method : {"bootstrap", "normal", "pilot", "concentration", "conformal"}, default=None
            How the interval is computed. Confidence intervals take the first four, by default the
            bias-corrected `"bootstrap"`. Prediction intervals are always `"conformal"`.
        simultaneous : bool or {"curve", "rows", "all"}, default=False
            Make the coverage simultaneous over the columns of each row (`"curve"`), over all rows
            of `newdata` (`"rows"`), or for concentration bounds over every x (`"all"`). True means
            `"curve"` for a curve response, and otherwise `"rows"`.
        n_boot : int, default=999
            The number of bootstrap replicates.
        rng : int or numpy.random.Generator, default=None
            The seed of the bootstrap. If None, the replicates differ between calls.
        sigma : float, default=None
            For `method="concentration"`, the sub-Gaussian parameter of the noise. Give either this
            or `bounds`.
        bounds : tuple of (float, float), default=None
            For `method="concentration"`, the range (low, high) of the response, which sets `sigma`
            to half its width.
        lipschitz : float, default=None
            The Lipschitz constant of the regression function, which `method="concentration"`
            requires. With 0, only the noise is bounded.
        type : {"class", "prob"}, default="class"
            Without `interval`, whether to return class labels or probabilities.
        threshold : float, default=None
            With two classes, predict the second wherever its probability is at least this value.
            If None, the most probable class is predicted.
        by_class : bool, default=True
            Whether prediction sets attain `level` within each class, or only over all rows.

        Returns
        -------
        Series or DataFrame
            A Series of labels, or for `type="prob"` a column for each class. Confidence intervals
            have the columns `fit`, `lwr` and `upr`, each with a column for each class. Prediction
            sets have the predicted class in `fit`, and a tuple of classes in `set`.

        See Also
        --------
        roc : The sensitivity and specificity at each threshold.

        Examples
        --------
        >>> import fdaknn as fk
        >>> meat = fk.datasets.load_tecator()
        >>> fit = fk.classif_knn("fat > 20 ~ deriv(absorp, 2)", meat.iloc[:160])
        >>> fit.predict(meat.iloc[[160]], interval="prediction")["set"].tolist()
        [(False,)]
        """
        check_choice("type", type, ("class", "prob"))
        response = self._response
        request = build_interval_request(
            response, interval, level, method, simultaneous, n_boot, rng, sigma, bounds, lipschitz
        )
        rows = self._build_rows(newdata)
        needs_labels_only = (type, interval, threshold) == ("class", None, None)
        estimates = predict_with_warnings(self.learner, self.inference, rows, needs_labels_only)
        if threshold is not None:
            codes = self._get_binary_codes("threshold")
            is_second = estimates.values[:, codes[1]] >= check_level(threshold, "threshold")
            estimates = estimates._replace(predicted_classes=codes[is_second.astype(int)])
        if interval == "prediction":
            return self._build_prediction_sets(rows, estimates, request, by_class)
        if interval is not None:
            return self._build_interval_table(rows, estimates.values, request)
        if type == "prob":
            return label_estimates(response, rows.pad_to_all_rows(estimates.values), rows.index)
        padded_codes = rows.pad_to_all_rows(estimates.predicted_classes, -1)
        return decode_classes(response, padded_codes, rows.index)

    def _build_prediction_sets(
        self, rows: DesignRows, estimates: Estimates, request: IntervalRequest, by_class: bool
    ) -> pd.DataFrame:
        """Return the predicted class (`fit`) and the conformal prediction `set` of each row."""
        check_choice("by_class", by_class, (True, False))
        is_member = compute_prediction_sets(
            self.learner,
            self._out_of_sample_estimates,
            estimates.values,
            request.coverage,
            by_class,
        )
        classes = self.classes.to_numpy(dtype=object)
        sets = np.full(len(rows.index), np.nan, dtype=object)
        for index, class_mask in zip(rows.complete_row_indices, is_member, strict=True):
            sets[index] = tuple(classes[class_mask])
        padded_codes = rows.pad_to_all_rows(estimates.predicted_classes, -1)
        predicted_classes = decode_classes(self._response, padded_codes, rows.index)
        return predicted_classes.to_frame("fit").assign(set=sets)

    @cached_property
    @apply_thread_limit
    def _validation(self) -> ClassValidation:
        """The estimates behind every score, and their label."""
        return select_validation(self.learner, self.inference)

    @apply_thread_limit
    def _with_held_out_scores(self) -> Self:
        """Return a copy whose scores are always leave-one-out, as in fda.usc and npfda."""
        fit = copy.copy(self)
        fit._validation = ClassValidation(self.learner.predict_compact(), "leave-one-out")
        return fit

    @property
    @apply_thread_limit
    def _row_estimates(self) -> Estimates:
        """The scores' estimates if there is one for each training row; else the held-out ones."""
        estimates = self._validation.estimates
        has_each_row = np.array_equal(estimates.scored_rows, np.arange(self.nobs))
        return estimates if has_each_row else self.learner.predict_compact()

    @property
    def classes(self) -> pd.Index:
        """The class labels, including any unused levels of a categorical response."""
        return self._response.columns

    @property
    def group_est(self) -> pd.Series:
        """The out-of-sample predicted class of each training curve."""
        codes = self._row_estimates.predicted_classes
        return decode_classes(self._response, codes, self._row_labels)

    @property
    def prob_group(self) -> pd.DataFrame:
        """The out-of-sample class probabilities of each training curve."""
        return self._label_training_values(densify_estimates(self._row_estimates).values)

    @property
    def max_prob(self) -> float:
        """The out-of-sample accuracy: the proportion of curves that are classified correctly."""
        return 1 - compute_error_rate(self._response, self._validation.estimates)

    @property
    def error_rate(self) -> float:
        """The out-of-sample misclassification rate, `1 - max_prob`."""
        return 1 - self.max_prob

    @property
    def nested_error_rate(self) -> float:
        """The misclassification rate under nested cross-validation; see `nested_error`."""
        return compute_error_rate(self._response, self._nested_estimates)

    @property
    def brier(self) -> float:
        """The out-of-sample Brier score: the mean squared error, summed over classes."""
        return compute_brier_score(self._response, self._validation.estimates)

    @property
    def confusion(self) -> pd.DataFrame:
        """The out-of-sample counts of observed classes (rows) by predicted classes (columns)."""
        return build_confusion_table(self._response, self._validation.estimates)

    @property
    def prob_classification(self) -> pd.Series:
        """The out-of-sample proportion of each class that is classified correctly."""
        return build_class_table(self._response, self._validation.estimates)["accuracy"]

    @property
    def balanced_accuracy(self) -> float:
        """The mean over classes of the out-of-sample proportion classified correctly."""
        return compute_balanced_accuracy(self._response, self._validation.estimates)

    @property
    def auc(self) -> float:
        """The out-of-sample area under the ROC curve; for more classes, the one-vs-rest mean."""
        return compute_auc(self._response, self._validation.estimates)

    def _get_binary_codes(self, feature_name: str) -> IntArray:
        """Return the two observed class codes, or raise InputError naming `feature_name`."""
        if len(codes := np.unique(self._response.codes)) != 2:
            raise InputError(f"{feature_name} needs two classes, and this fit has {len(codes)}.")
        return codes

    def roc(self, positive: Hashable | None = None) -> pd.DataFrame:
        """Return the ROC curve of the out-of-sample probabilities of one class against the rest.

        Parameters
        ----------
        positive : class label, default=None
            The positive class. If None, there must be two classes, and the second is used.

        Returns
        -------
        DataFrame
            The `sensitivity` and `specificity` at each `threshold` of the probability.

        See Also
        --------
        auc : The area under the curve.

        Examples
        --------
        >>> import fdaknn as fk
        >>> fit = fk.classif_knn("fat > 20 ~ absorp", fk.datasets.load_tecator())
        >>> curve = fit.roc()
        >>> bool(curve[curve.sensitivity >= 0.9].threshold.max() < 0.5)
        True
        """
        if positive is None:
            code = self._get_binary_codes("roc without positive=")[1]
        elif positive not in list(self.classes):
            raise InputError(
                f"positive={positive!r} is not among the classes, {format_items(self.classes, 10)}."
            )
        else:
            code = list(self.classes).index(positive)
        return build_roc_table(self._response, densify_estimates(self._validation.estimates), code)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """Return a row for each class, with its size and out-of-sample accuracy and precision.

        Parameters
        ----------
        level : float, default=0.95
            Ignored. It is accepted so that every fit's `tidy` has the same signature.

        Returns
        -------
        DataFrame
            The columns are `class`, `n`, `accuracy` (the recall) and `precision`.
        """
        table = build_class_table(self._response, self._validation.estimates)
        return table.rename_axis("class").reset_index()

    def _build_augment_columns(self, newdata: NewData | None) -> dict[str, object]:
        if newdata is None:
            return {".class": self.group_est, ".prob": self.prob_group}
        return {".class": self.predict(newdata), ".prob": self.predict(newdata, type="prob")}

    def _add_performance(self, report: Report) -> None:
        estimates, validation_name = self._validation
        error_rate = compute_error_rate(self._response, estimates)
        measures = {
            "Correctly classified": 1 - error_rate,
            "Error rate": error_rate,
            "Balanced accuracy": self.balanced_accuracy,
            "AUC": self.auc,
            "Brier score": compute_brier_score(self._response, estimates),
        }
        report.facts |= {
            label: f"{format_value(value)} ({validation_name})" for label, value in measures.items()
        }
        self._add_cv_errors(report)
        class_table = build_class_table(self._response, estimates)
        class_table = class_table[["n", "accuracy"]].rename(columns={"n": "curves"})
        if len(class_table) > _MAX_SUMMARY_CLASSES:
            least_accurate = class_table.nsmallest(_MAX_SUMMARY_CLASSES, "accuracy")
            report.tables["The least accurate classes"] = least_accurate
            report.notes.append(f"The table of all {len(class_table)} classes is in fit.confusion.")
        else:
            confusion = build_confusion_table(self._response, estimates)
            report.tables[f"Confusion table, {validation_name}"] = confusion
            report.tables["Accuracy by class"] = class_table
