"""The result classes of fda.usc's nonparametric regressions and of its classifiers."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Literal, Self

import numpy as np
import pandas as pd

from fdaknn._api.option_types import FormulaData
from fdaknn._frames.arrow import convert_to_pandas
from fdaknn._frames.table import VariableTable
from fdaknn._persistence.records import State
from fdaknn._rcompat import engine
from fdaknn._rcompat.distances import DISTANCE_VARIABLE, NewDataAdapter, attach_distance_function
from fdaknn._rcompat.fields import LazyField, Result, build_attribute_fields
from fdaknn._rcompat.inputs import CurvesLike, to_positional_array
from fdaknn._rcompat.usc.tuning import TunedKernelFit
from fdaknn._rcompat.variables import compute_r_column_order
from fdaknn._results.regression import RegressionFit
from fdaknn._results.report import Report
from fdaknn._utils.arrays import AnyArray, BoolArray, FloatArray, IntArray
from fdaknn._utils.memory import check_memory
from fdaknn._utils.validation import check_choice
from fdaknn.exceptions import InputError, deduplicate_warnings

# R's field names, mapped to attributes of the native regression fit.
_REGRESSION_FIELDS = {
    "fitted.values": "fitted_values", "residuals": "residuals", "df": "df",
    "df.residual": "df_resid",
}  # fmt: skip
# R's field names, mapped to attributes of the native classification fit.
_CLASSIFICATION_FIELDS = {
    "levels": "classes", "group.est": "group_est", "prob.group": "prob_group",
    "prob.classification": "prob_classification",
}  # fmt: skip
# The values of `type` in a classifier's `predict`; the last two are synonyms.
_CLASSIFIER_PREDICTION_TYPES = ("class", "probs", "prob")
# Residual degrees of freedom up to this count as 0, which makes `sr2` NaN (heuristic).
_MIN_RESIDUAL_DF = 1e-9
# The columns of R's coefficient table, mapped to attributes of the native fit.
_COEFFICIENT_COLUMNS = {
    "Estimate": "params",
    "Std. Error": "bse",
    "t value": "tvalues",
    "Pr(>|t|)": "pvalues",
}


class NativeFitResult(Result):
    """A result whose field `fit` is a native fit, for which `convert_newdata` adapts new data."""

    def __init__(
        self,
        title: str,
        fields: Mapping[str, object],
        headline: Collection[str],
        convert_newdata: Callable[[CurvesLike], object],
    ) -> None:
        super().__init__(title, fields, headline)
        self._convert_newdata = convert_newdata

    def _to_state(self) -> State:
        return super()._to_state() | {"convert_newdata": self._convert_newdata}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        result = super()._from_state(state)
        result._convert_newdata = state["convert_newdata"]
        return result

    def summary(self) -> Report:
        """Summarise the native fit.

        Returns
        -------
        Report
            Its tuning, errors and diagnostics.
        """
        report: Report = self.fit.summary()
        return report


class UscRegressionResult(NativeFitResult):
    """A kernel or additive regression, with fda.usc's fields. Fitted values are in-sample."""

    def predict(
        self,
        new_fdataobj: CurvesLike | None = None,
        type: Literal["response"] = "response",
        *,
        interval: Literal["none", "confidence", "prediction"] | None = "none",
        level: float = 0.95,
        rng: int | np.random.Generator = 0,
    ) -> FloatArray | pd.DataFrame:
        """Predict the response for new curves.

        Parameters
        ----------
        new_fdataobj : FDataGrid, DataFrame, array-like or mapping, default=None
            The new curves; for a model with a formula, new data with the formula's variables.
            For a fit on a user's distance matrix, the distances from each new curve to the
            training curves. None means the training curves.
        type : {"response"}, default="response"
            The scale of the predictions.
        interval : {"none", "confidence", "prediction"} or None, default="none"
            The type of interval. The intervals are those of the native fit, not R's.
        level : float, default=0.95
            The coverage probability of the interval.
        rng : int or Generator, default=0
            The seed of the bootstrap for a confidence interval.

        Returns
        -------
        ndarray of shape (n_new,) or DataFrame
            The predictions; with an interval, a frame with the columns `fit`, `lwr` and `upr`.

        Examples
        --------
        >>> import fdaknn as fk
        >>> meat = fk.datasets.load_tecator()
        >>> result = fk.usc.fregre_np(meat.absorp[:160], meat.fat[:160], h=3.78)
        >>> result.predict(meat.absorp[160:162]).round(3)
        array([15.634, 14.195])
        """
        check_choice("type", type, ("response",))
        check_choice("interval", interval or "none", ("none", "confidence", "prediction"))
        newdata = None if new_fdataobj is None else self._convert_newdata(new_fdataobj)
        if interval in (None, "none"):
            return to_positional_array(self.fit.predict(newdata))
        return self.fit.predict(newdata, interval, level, rng=rng).reset_index(drop=True)


class KernelClassificationResult(NativeFitResult):
    """A kernel or nearest-neighbour classifier, with fda.usc's fields, which are leave-one-out."""

    def predict(
        self,
        new_fdataobj: CurvesLike | None = None,
        type: Literal["class", "probs", "prob"] = "class",
    ) -> AnyArray | Result:
        """Classify new curves.

        Parameters
        ----------
        new_fdataobj : FDataGrid, DataFrame or array-like, default=None
            The new curves. None gives the leave-one-out estimates of the training curves.
        type : {"class", "probs", "prob"}, default="class"
            Whether to return only the classes, or also their probabilities.

        Returns
        -------
        ndarray or Result
            The predicted classes; with `"probs"` or `"prob"`, a result with the fields
            `group_pred`, `prob_group` and `levels`.

        Examples
        --------
        >>> import fdaknn as fk
        >>> meat = fk.datasets.load_tecator()
        >>> result = fk.usc.classif_knn(meat.fat[:160] > 20, meat.absorp[:160])
        >>> result.predict(meat.absorp[160:], type="probs").prob_group.shape
        (55, 2)
        """
        check_choice("type", type, _CLASSIFIER_PREDICTION_TYPES)
        classes, class_probabilities = self.group_est, self.prob_group
        if new_fdataobj is not None:
            newdata = self._convert_newdata(new_fdataobj)
            with deduplicate_warnings():
                classes = to_positional_array(self.fit.predict(newdata))
                if type != "class":
                    class_probabilities = to_positional_array(
                        self.fit.predict(newdata, type="prob")
                    )
        if type == "class":
            return np.asarray(classes)
        return build_probabilities_result(classes, class_probabilities, self.levels)


class DecisionRuleResult(Result):
    """A classifier that predicts with a decision rule, with fda.usc's fields."""

    def __init__(
        self,
        function_name: str,
        levels: AnyArray,
        codes: IntArray,
        predicted_classes: IntArray,
        class_probabilities: FloatArray,
        decision_rule: Callable[[CurvesLike], tuple[IntArray, FloatArray]],
        out_of_sample: bool = False,
    ) -> None:
        """Build the fields from the observed `codes` and the estimates for the training rows.

        `codes` and `predicted_classes` index `levels`; `out_of_sample` says whether the estimates
        are leave-one-out. `decision_rule` maps new data to class codes and probabilities.
        """
        is_correct = predicted_classes == codes
        fields = {
            "levels": levels, "group": levels[codes], "group.est": levels[predicted_classes],
            "prob.group": class_probabilities, "max.prob": float(is_correct.mean()),
            "prob.classification": np.bincount(codes, is_correct) / np.bincount(codes),
            "misclassification": float(1 - is_correct.mean()),
        }  # fmt: skip
        remark = "(each curve left out)" if out_of_sample else "(in-sample, so optimistic)"
        super().__init__(function_name, fields, {"max.prob": remark})
        self._decision_rule = decision_rule

    def _to_state(self) -> State:
        return super()._to_state() | {"decision_rule": self._decision_rule}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        result = super()._from_state(state)
        result._decision_rule = state["decision_rule"]
        return result

    def summary(self) -> Report:
        """Summarise the classifier.

        Returns
        -------
        Report
            The accuracy, and the confusion matrix of observed and estimated classes.
        """
        confusion_matrix = pd.crosstab(
            self.group, self.group_est, rownames=["observed"], colnames=["estimated"]
        )
        statistics = {
            "Curves": len(self.group),
            f"Accuracy {self._headline['max.prob']}": self.max_prob,
        }
        return Report(self._title, statistics, {"Classes": confusion_matrix})

    def predict(
        self,
        new_fdataobj: CurvesLike | None = None,
        type: Literal["class", "probs", "prob"] = "class",
    ) -> AnyArray | Result:
        """Classify new curves.

        Parameters
        ----------
        new_fdataobj : FDataGrid, DataFrame, array-like or mapping, default=None
            The new curves; for a model with a formula, new data with the formula's variables.
            None gives the estimates of the training rows, `group_est`.
        type : {"class", "probs", "prob"}, default="class"
            Whether to return only the classes, or also their probabilities.

        Returns
        -------
        ndarray or Result
            The predicted classes; with `"probs"` or `"prob"`, a result with the fields
            `group_pred`, `prob_group` and `levels`.
        """
        check_choice("type", type, _CLASSIFIER_PREDICTION_TYPES)
        classes, class_probabilities = self.group_est, self.prob_group
        if new_fdataobj is not None:
            predicted_classes, class_probabilities = self._decision_rule(new_fdataobj)
            classes = _decode_class_labels(
                self.levels, predicted_classes, np.isnan(class_probabilities[:, 0])
            )
        if type == "class":
            return np.asarray(classes)
        return build_probabilities_result(classes, class_probabilities, self.levels)


def _decode_class_labels(levels: AnyArray, codes: IntArray, missing: BoolArray) -> AnyArray:
    """Return `levels[codes]`, with NaN in the rows where `missing` is True."""
    return (
        np.where(missing, np.nan, levels[codes].astype(object)) if missing.any() else levels[codes]
    )


def build_probabilities_result(
    classes: AnyArray, class_probabilities: FloatArray, levels: AnyArray
) -> Result:
    """Return predicted `classes` and `class_probabilities` (n_rows, n_levels) as R's fields."""
    return Result(
        "Predicted classes",
        {"group.pred": classes, "prob.group": class_probabilities, "levels": levels},
    )


def to_variable_mapping(data: FormulaData | None) -> Mapping[str, object]:
    """Return `data` as a mapping, so that variables can be added; a frame becomes one entry."""
    data = convert_to_pandas(data)
    return {"(frame)": data} if isinstance(data, pd.DataFrame) else data or {}


def convert_formula_newdata(
    adapters: Mapping[str, NewDataAdapter], newdata: FormulaData
) -> Mapping[str, object]:
    """Return `newdata` with the variables that a native fit on a formula reads.

    `adapters` is keyed by the names of those variables.
    """
    table, variables = VariableTable(newdata, "newdata"), dict(to_variable_mapping(newdata))
    for source, adapter in adapters.items():
        if (name := adapter.variable) not in table:
            raise InputError(f"The new data has no {name!r}, the curves that the formula needs.")
        (variables[source],) = adapter.build_newdata(table.get_raw(name), name).values()
    return variables


def _compute_square_field(fit: engine.Fit, field_name: str) -> FloatArray:
    """Return the n × n distance matrix if `field_name` is "mdist", else the hat matrix."""
    n = fit.nobs
    check_memory(8 * n * n, f"{field_name}, a {n:,} × {n:,} matrix,", "The fit does not need it.")
    if field_name == "mdist":
        return engine.compute_training_distances(fit)
    return np.asarray(fit.hat_matrix().toarray())


def _build_coefficient_table(fit: RegressionFit) -> pd.DataFrame:
    """Return the table of the linear coefficients of `fit`, with R's columns and row order."""
    table = pd.DataFrame(
        {column: getattr(fit, name) for column, name in _COEFFICIENT_COLUMNS.items()}
    )
    return table.iloc[compute_r_column_order(fit.design, table.index)]


def _compute_unweighted_r2(residuals: FloatArray, y: FloatArray) -> float:
    """Return the unweighted R² of `residuals`, or NaN if `y` is constant."""
    return float(1 - np.mean(residuals**2) / y.var()) if np.ptp(y) else np.nan


def _compute_sr2(residuals: FloatArray, residual_df: float) -> float:
    """Return R's `sr2`, the residual sum of squares over `residual_df`; NaN if that is about 0."""
    return float(residuals @ residuals / residual_df) if residual_df > _MIN_RESIDUAL_DF else np.nan


def _build_kernel_fields(tuned_fit: TunedKernelFit, adapter: NewDataAdapter) -> dict[str, object]:
    """Return the fields common to kernel regressions and classifiers; `H` and `mdist` are lazy."""
    fit = tuned_fit.fit
    return {
        "h.opt": fit.k_opt or fit.h_opt,
        "h": tuned_fit.candidates,
        "gcv": tuned_fit.errors,
        "H": LazyField(_compute_square_field, fit, "H"),
        "mdist": LazyField(
            attach_distance_function,
            LazyField(_compute_square_field, fit, "mdist"),
            adapter.distance_function,
        ),
        "fit": fit,
    }


def build_kernel_regression_result(
    tuned_fit: TunedKernelFit, adapter: NewDataAdapter, has_formula: bool = False
) -> UscRegressionResult:
    """Return the result of R's `fregre.np`, or with `has_formula` that of `fregre.plm`."""
    fit = tuned_fit.fit
    fields = {
        **build_attribute_fields(fit, _REGRESSION_FIELDS),
        **_build_kernel_fields(tuned_fit, adapter),
    }
    fields["y"] = y = to_positional_array(engine.get_observed_response(fit)[:, 0])
    # R's r2 and sr2 are unweighted, whereas those of the native fit use the weights in par.S.
    fields["r2"] = LazyField(_compute_unweighted_r2, fields["residuals"], y)
    fields["sr2"] = LazyField(_compute_sr2, fields["residuals"], fields["df.residual"])
    convert_newdata: Callable[[CurvesLike], object] = partial(
        adapter.build_newdata, name="new_fdataobj"
    )
    if has_formula:
        source = DISTANCE_VARIABLE if adapter.n_curves else adapter.variable
        convert_newdata = partial(convert_formula_newdata, {source: adapter})
        fields["coefficients"] = table = LazyField(_build_coefficient_table, fit)
        fields |= build_attribute_fields(table, {"betah": "Estimate"})
    return UscRegressionResult(
        "Kernel regression", fields, ["h.opt", "r2", "sr2", "df"], convert_newdata
    )


def build_kernel_classification_result(
    tuned_fit: TunedKernelFit, adapter: NewDataAdapter
) -> KernelClassificationResult:
    """Return the result of R's `classif.np`, whose fields are leave-one-out."""
    fit = tuned_fit.fit
    fields = {
        **build_attribute_fields(fit, _CLASSIFICATION_FIELDS),
        **_build_kernel_fields(tuned_fit, adapter),
    }
    # The accuracy has the same weights as the criterion.
    fields["max.prob"] = float(1 - np.nanmin(tuned_fit.errors))
    if fit.k_opt:
        fields["knn"] = tuned_fit.candidates
    fields["group"] = to_positional_array(
        fit.classes[engine.get_observed_response(fit).argmax(axis=1)]
    )
    convert_newdata = partial(adapter.build_newdata, name="new_fdataobj")
    return KernelClassificationResult(
        "Kernel classifier", fields, ["h.opt", "max.prob"], convert_newdata
    )
