"""The names under which records refer to our classes and functions.

A key is stored in pickles and never changes. Its value is the present location, as
`"module:attribute"` relative to the package, so code can move or be renamed freely. Locations are
imported on first use, so loading a frame of curves does not import the models.
"""

import sys
from collections.abc import Mapping
from pkgutil import resolve_name
from types import FunctionType
from typing import Any

# Subclasses of `Storable`, each of which pickles as a record of its own.
RECORD_TYPES = {
    "GriddedCurves": "_frames.gridded:FDataGridColumn",
    "IrregularCurves": "_frames.irregular:IrregularCurves",
    "IrregularDtype": "_frames.irregular:IrregularDtype",
    "RegressionFit": "_results.regression:RegressionFit",
    "ClassificationFit": "_results.classification:ClassificationFit",
    "AdditiveRegressionFit": "_results.additive:AdditiveRegressionFit",
    "AdditiveClassificationFit": "_results.additive:AdditiveClassificationFit",
    "Report": "_results.report:Report",
    "Comparison": "_api.comparison:Comparison",
    "SmallBall": "_api.small_ball:SmallBall",
    "KNNRegressor": "_api.estimators:KNNRegressor",
    "KNNClassifier": "_api.estimators:KNNClassifier",
    "Forecaster": "_forecasting.forecaster:Forecaster",
    "Backtest": "_forecasting.backtest:Backtest",
    "MetricSample": "_exploration.metric_sample:MetricSample",
    "Outliers": "_exploration.outliers:Outliers",
    "Clusters": "_exploration.clustering:Clusters",
    "StorableFunction": "_persistence.records:StorableFunction",
    "DistanceMatrix": "_rcompat.distances:DistanceMatrix",
    "FormulaVariables": "_rcompat.variables:FormulaVariables",
    "LazyField": "_rcompat.fields:LazyField",
    "Result": "_rcompat.fields:Result",
    "UscRegressionResult": "_rcompat.usc.results:UscRegressionResult",
    "KernelClassificationResult": "_rcompat.usc.results:KernelClassificationResult",
    "DecisionRuleResult": "_rcompat.usc.results:DecisionRuleResult",
    "KMeansResult": "_rcompat.usc.exploration:KMeansResult",
    "LinearModelResult": "_rcompat.usc.linear_model:LinearModelResult",
    "GridSmoothingResult": "_rcompat.usc.smoothing:GridSmoothingResult",
}

# Dataclasses that occur inside a state. They are stored as their field values in order, so a field
# may be renamed, and a new one must come last and have a default.
DATACLASSES = {
    "Curves": "_curves.curves:Curves",
    "IrregularObservations": "_curves.observations:IrregularObservations",
    "Completion": "_curves.completion:Completion",
    "MatrixColumn": "_frames.table:MatrixColumn",
    "Term": "_semimetrics.terms:Term",
    "SplitList": "_training.splits:SplitList",
    "SeriesWindowing": "_forecasting.windowing:SeriesWindowing",
    "Detrender": "_forecasting.detrending:Detrender",
    "CovariateEncoder": "_forecasting.covariates:CovariateEncoder",
    "CurveArgument": "_rcompat.inputs:CurveArgument",
    "MetricTerm": "_rcompat.terms:MetricTerm",
    "NewDataAdapter": "_rcompat.distances:NewDataAdapter",
    "CurveProjection": "_rcompat.usc.components:CurveProjection",
    "LinearModelDesign": "_rcompat.usc.linear_model:LinearModelDesign",
    "ClassDepthModel": "_rcompat.usc.depth_classifiers:_ClassDepthModel",
    "BinaryLogisticModels": "_rcompat.usc.linear_formulas:_BinaryLogisticModels",
}

# Internal functions that ported results hold, in a `partial` or a `LazyField`. Their arguments are
# stored too, so the order of their parameters is part of the format.
FUNCTIONS = {
    "attach_distance_function": "_rcompat.distances:attach_distance_function",
    "build_newdata": "_rcompat.distances:NewDataAdapter.build_newdata",
    "call_user_metric": "_rcompat.distances:call_user_metric",
    "verified_distances": "_rcompat.distances:compute_verified_distances",
    "held_out_quantiles": "_rcompat.engine:compute_held_out_quantiles",
    "out_of_sample_error": "_rcompat.engine:compute_out_of_sample_error",
    "select_local_k": "_rcompat.engine:select_local_k",
    "term_distances": "_rcompat.engine:compute_term_distances",
    "read_attribute": "_rcompat.fields:_read_attribute",
    "to_positional_array": "_rcompat.inputs:to_positional_array",
    "estimate_mse": "_rcompat.npfda.results:_compute_estimate_mse",
    "misclassification_rate": "_rcompat.npfda.results:_compute_misclassification_rate",
    "squeeze_single_column": "_rcompat.npfda.results:_squeeze_single_column",
    "additive_classes": "_rcompat.usc.additive:_predict_additive_classes",
    "term_results": "_rcompat.usc.additive:_build_term_results",
    "squeeze_single_curve": "_rcompat.usc.conditional:_squeeze_single_curve",
    "classify_by_estimator": "_rcompat.usc.depth_classifiers:_classify_by_estimator",
    "classify_by_max_depth": "_rcompat.usc.depth_classifiers:_classify_by_max_depth",
    "depth_classes": "_rcompat.usc.depth_classifiers:_predict_depth_classes",
    "logistic_classes": "_rcompat.usc.linear_formulas:_predict_logistic_classes",
    "coefficient_table": "_rcompat.usc.results:_build_coefficient_table",
    "formula_newdata": "_rcompat.usc.results:convert_formula_newdata",
    "square_field": "_rcompat.usc.results:_compute_square_field",
    "sr2": "_rcompat.usc.results:_compute_sr2",
    "unweighted_r2": "_rcompat.usc.results:_compute_unweighted_r2",
    "smoother_scores": "_rcompat.usc.smoothing:_score_smoother_matrices",
    "symmetric_kernel": "_rcompat.usc.smoothing:_evaluate_symmetric_kernel",
}

# A public function is stored as "<one of these modules>:<its name>".
PUBLIC_MODULES = ("fdaknn", "fdaknn.datasets", "fdaknn.npfda", "fdaknn.usc")


def resolve_location(location: str) -> Any:
    """Import and return the object at `location`, a `"module:attribute"` within the package."""
    return resolve_name(f"fdaknn.{location}")


def find_stored_name(table: Mapping[str, str], definition: type | FunctionType) -> str | None:
    """Return the key of the class or function `definition` in `table`, or None."""
    package, _, module = str(definition.__module__).partition(".")
    if package != "fdaknn":
        return None
    location = f"{module}:{definition.__qualname__}"
    return next((name for name in table if table[name] == location), None)


def find_function_name(function: object) -> str | None:
    """Return the name under which `function` is stored, or None if it is not one of ours."""
    if not isinstance(function, FunctionType) or not str(function.__module__).startswith("fdaknn."):
        return None
    name = function.__name__
    for module in PUBLIC_MODULES:
        if getattr(sys.modules.get(module), name, None) is function:
            return f"{module}:{name}"
    return find_stored_name(FUNCTIONS, function)


def resolve_function(name: str) -> Any:
    """Return the function for which `find_function_name` gave `name`."""
    return resolve_location(FUNCTIONS[name]) if name in FUNCTIONS else resolve_name(name)
