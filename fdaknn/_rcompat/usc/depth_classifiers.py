"""fda.usc's classifiers based on the depth of a curve in each class."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from fdaknn._rcompat.engine import find_first_minimum
from fdaknn._rcompat.fields import Result
from fdaknn._rcompat.inputs import CurveArgument, CurvesLike, parse_labeled_curves
from fdaknn._rcompat.options import (
    OptionList,
    resolve_r_choice,
    to_keyword_arguments,
    warn_unused_options,
)
from fdaknn._rcompat.usc.depths import DEPTH_FUNCTIONS
from fdaknn._rcompat.usc.results import DecisionRuleResult
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.formatting import format_count
from fdaknn._utils.validation import check_choice, ensure_list, is_number
from fdaknn.exceptions import InputError, emit_warning

type DepthName = Literal["RP", "FM", "mode"]

# The settings of the scikit-learn estimators in `classif_dd`. All are heuristics.
# A small ridge penalty keeps the coefficients finite if the depths separate the classes.
_GLM_RIDGE_PENALTY = 1e-3
_GLM_MAX_ITERATIONS = 1000
# Spline knots per depth column, and the ridge penalty on the spline coefficients.
_GAM_KNOT_COUNT = 4
_GAM_RIDGE_PENALTY = 0.1
# Shrinkage of each class covariance towards the identity matrix.
_QDA_REGULARIZATION = 1e-3


@dataclass(frozen=True)
class _ClassDepthModel:
    """Complete training curves, their class `codes` into `levels`, and the depths to evaluate."""

    curves: CurveArgument
    levels: FloatArray
    codes: IntArray
    depth_functions: list[Callable[..., Result]]

    @classmethod
    def from_arguments(
        cls,
        group: ArrayLike,
        fdataobj: CurvesLike,
        depth: str | Sequence[str],
        par_depth: OptionList,
    ) -> _ClassDepthModel:
        """Build the model from R's arguments, dropping rows with missing values."""
        depth_kwargs = to_keyword_arguments(par_depth)
        depth_functions = [
            partial(resolve_r_choice("depth", name, DEPTH_FUNCTIONS), **depth_kwargs)
            for name in ensure_list(depth)
        ]
        curves = CurveArgument.from_value(fdataobj, "fdataobj")
        return cls(*parse_labeled_curves(group, curves), list(depth_functions))

    def compute_depths(self, new_curves: CurvesLike, excluded_index: int = -1) -> FloatArray:
        """Return the depths of `new_curves`, with shape (n_curves, n_depth_functions * n_classes).

        The class varies fastest along a row. Training curve `excluded_index` is removed from its
        class. Curves with missing values get NaN.
        """
        included = np.arange(len(self.codes)) != excluded_index
        class_samples = [
            self.curves.curves[included & (self.codes == code)] for code in range(len(self.levels))
        ]
        curves = self.curves.parse_on_same_grid(new_curves, "newfdataobj")
        depths = np.full((len(curves), len(self.depth_functions) * len(class_samples)), np.nan)
        if (complete_indices := np.flatnonzero(~curves.missing_mask)).size:
            pairs = itertools.product(self.depth_functions, class_samples)
            depths[complete_indices] = np.transpose(
                [
                    depth_function(curves.curves[complete_indices], class_sample).dep
                    for depth_function, class_sample in pairs
                ]
            )
        return depths


def _classify_by_max_depth(depths: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the first class of maximum depth for each row, and `depths` normalised to sum to 1."""
    totals = depths.sum(axis=1, keepdims=True)
    proportions = np.where(
        totals == 0, 1 / depths.shape[1], depths / np.where(totals == 0, 1, totals)
    )
    return find_first_minimum(1 - proportions), proportions


def _predict_depth_classes(
    depth_model: _ClassDepthModel,
    decision_rule: Callable[[FloatArray], tuple[IntArray, FloatArray]],
    new_curves: CurvesLike,
) -> tuple[IntArray, FloatArray]:
    """Apply `decision_rule` to the depths of `new_curves`; return class codes and probabilities.

    Curves with missing values get NaN probabilities, with a warning.
    """
    depths = depth_model.compute_depths(new_curves)
    if (missing := np.isnan(depths[:, :1])).any():
        emit_warning(
            f"{format_count(missing.sum(), 'new curve')} with missing values; the results there "
            "are NaN."
        )
    predicted_classes, probabilities = decision_rule(np.nan_to_num(depths))
    return predicted_classes, np.where(missing, np.nan, probabilities)


def classif_depth(
    group: ArrayLike,
    fdataobj: CurvesLike,
    newfdataobj: CurvesLike | None = None,
    depth: DepthName = "RP",
    par_depth: OptionList = None,
    cv: Literal["none"] | bool = "none",
) -> DecisionRuleResult:
    """Assign each curve to the class in which it has the maximum depth.

    Parameters
    ----------
    group : array-like of shape (n_curves,)
        The class label of each curve, of any type.
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    newfdataobj : FDataGrid, DataFrame or array-like, default=None
        New curves to classify.
    depth : {"RP", "FM", "mode"}, default="RP"
        The depth: random projection, Fraiman and Muniz's, or modal.
    par_depth : mapping, default=None
        Keyword arguments of the depth function: `depth_rp`, `depth_fm` or `depth_mode`.
    cv : "none" or bool, default="none"
        If True, each training curve is excluded from its class when it is classified. Otherwise
        the fields are in-sample.

    Returns
    -------
    DecisionRuleResult
        `group_est`, `prob_group`, `max_prob` (the accuracy) and `prob_classification` (the
        accuracy by class), and the methods `predict` and `summary`.
        `dep` has a column for each class, and holds the depths of `newfdataobj` if given, else
        of the training curves. With `newfdataobj`, `group_pred` holds its classes.

    See Also
    --------
    classif_dd : A classifier trained on the depths.

    Examples
    --------
    >>> from fdaknn import usc
    >>> x = [[0, 0], [1, 1], [2, 2], [7, 7], [8, 8], [9, 9]]
    >>> usc.classif_depth(list("aaabbb"), x, [[1, 2], [8, 8]], "FM").group_pred.tolist()
    ['a', 'b']
    """
    check_choice("cv", cv, ("none", False, True))
    resolve_r_choice("depth", depth, DEPTH_FUNCTIONS)
    depth_model = _ClassDepthModel.from_arguments(group, fdataobj, depth, par_depth)
    leave_one_out = cv not in ("none", False)
    curves = depth_model.curves.curves
    if leave_one_out:
        depths = np.vstack(
            [depth_model.compute_depths(curves[[row]], row) for row in range(len(curves))]
        )
    else:
        depths = depth_model.compute_depths(curves)
    decision_rule = partial(_predict_depth_classes, depth_model, _classify_by_max_depth)
    result = DecisionRuleResult(
        "classif.depth",
        depth_model.levels,
        depth_model.codes,
        *_classify_by_max_depth(depths),
        decision_rule,
        leave_one_out,
    )
    if newfdataobj is None:
        return result.copy_with_fields({"dep": depths})
    prediction_fields = {
        "group.pred": result.predict(newfdataobj),
        "dep": depth_model.compute_depths(newfdataobj),
    }
    return result.copy_with_fields(prediction_fields)


def _classify_by_estimator(
    estimator: ClassifierMixin, depths: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Return the class codes and probabilities that the fitted `estimator` gives for `depths`."""
    probabilities = estimator.predict_proba(depths)
    return probabilities.argmax(axis=1), probabilities


def classif_dd(
    group: ArrayLike,
    fdataobj: CurvesLike,
    depth: DepthName | Sequence[DepthName] = "FM",
    classif: Literal["glm", "gam", "lda", "qda", "knn", "MaxD"] = "glm",
    w: ArrayLike | None = None,
    par_classif: OptionList = None,
    par_depth: OptionList = None,
    control: OptionList = None,
) -> DecisionRuleResult:
    """Train a classifier on the depths of each curve in all classes (the DD classifier).

    The classifiers are scikit-learn's, on standardised depths, so the numbers are not R's.

    Parameters
    ----------
    group : array-like of shape (n_curves,)
        The class label of each curve, of any type.
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    depth : {"RP", "FM", "mode"} or sequence of str, default="FM"
        The depth: random projection, Fraiman and Muniz's, or modal. Each adds a column per class.
    classif : {"glm", "gam", "lda", "qda", "knn", "MaxD"}, default="glm"
        Logistic regression, logistic regression on splines, linear or quadratic discriminant
        analysis, nearest neighbours, or the class of maximum depth (for a single `depth`).
    w : array-like, default=None
        Ignored, with a warning.
    par_classif : mapping, default=None
        Parameters of the scikit-learn estimator. R's `knn` is translated to `n_neighbors`.
    par_depth : mapping, default=None
        Keyword arguments of the depth function: `depth_rp`, `depth_fm` or `depth_mode`.
    control : mapping, default=None
        Ignored; entries other than `draw` and `verbose` cause a warning.

    Returns
    -------
    DecisionRuleResult
        The depths `dep`, the in-sample fields `misclassification`, `group_est`, `prob_group`,
        `max_prob` (the accuracy) and `prob_classification` (the accuracy by class), and the methods
        `predict` and `summary`.

    See Also
    --------
    classif_depth : The maximum-depth classifier, with leave-one-out estimates.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> second_derivative = fk.usc.fdata_deriv(meat.absorp, 2)
    >>> fk.usc.classif_dd(meat.fat > 20, second_derivative, "mode").misclassification < 0.1
    True
    """
    # Imported here because these modules are slow to import.
    from sklearn import discriminant_analysis, linear_model, neighbors, pipeline, preprocessing

    warn_unused_options("control", control)
    if w is not None:
        emit_warning("Not used: w. The classifier estimates the weights of the depths.")
    depth_model = _ClassDepthModel.from_arguments(group, fdataobj, depth, par_depth)
    logistic_regression = linear_model.LogisticRegression(
        alpha=_GLM_RIDGE_PENALTY, max_iter=_GLM_MAX_ITERATIONS
    )
    steps_by_classifier = {
        "glm": [logistic_regression],
        "gam": [
            preprocessing.SplineTransformer(_GAM_KNOT_COUNT),
            linear_model.LogisticRegression(alpha=_GAM_RIDGE_PENALTY),
        ],
        "lda": [discriminant_analysis.LinearDiscriminantAnalysis()],
        "qda": [discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=_QDA_REGULARIZATION)],
        "knn": [neighbors.KNeighborsClassifier()],
        "MaxD": [],
    }
    depths = depth_model.compute_depths(depth_model.curves.curves)
    depth_rule: Callable[[FloatArray], tuple[IntArray, FloatArray]] = _classify_by_max_depth
    if steps := resolve_r_choice("classif", classif, steps_by_classifier):
        estimator_params: dict[str, Any] = {
            "n_neighbors" if name == "knn" else name: value
            for name, value in (par_classif or {}).items()
        }
        # scikit-learn rejects `C` beside the `alpha` that is set above. Infinity means no penalty.
        if is_number(estimator_params.get("C")) and estimator_params["C"] > 0:
            estimator_params["alpha"] = 1 / estimator_params.pop("C")
        estimator = pipeline.make_pipeline(preprocessing.StandardScaler(), *steps)
        try:
            steps[-1].set_params(**estimator_params)
            depth_rule = partial(_classify_by_estimator, estimator.fit(depths, depth_model.codes))
        except ValueError as error:
            raise InputError(f"classif={classif!r} cannot be fitted: {error}") from None
    else:
        resolve_r_choice("depth, with classif='MaxD',", depth, DEPTH_FUNCTIONS)
    decision_rule = partial(_predict_depth_classes, depth_model, depth_rule)
    result = DecisionRuleResult(
        "classif.DD", depth_model.levels, depth_model.codes, *depth_rule(depths), decision_rule
    )
    return result.copy_with_fields({"dep": depths})
