"""The paths that pickles of formats 1 and 2 name, and what each resolves to.

Every import of the package runs this module, so it imports no target until a pickle names it.
"""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

from fdaknn._persistence.registry import FUNCTIONS, PUBLIC_MODULES, RECORD_TYPES, resolve_location

# Old `"module:name"` to present location, both relative to the package.
_LOCATIONS = {
    # Formats 1 and 2.
    "data.curves:Curves": "_migrations.curves:OldCurves",
    "data.sketch:SketchedGrid": "_migrations.curves:OldSketchedGrid",
    "estimators:KNNClassifier": RECORD_TYPES["KNNClassifier"],
    "estimators:KNNRegressor": RECORD_TYPES["KNNRegressor"],
    "models.backtest:Backtest": "_migrations.results:OldBacktest",
    "models.comparison:Comparison": "_migrations.results:OldComparison",
    "models.forecasting:Forecaster": "_migrations.results:OldForecaster",
    "models.small_balls:SmallBall": "_migrations.results:OldSmallBall",
    "results.report:Report": "_migrations.results:OldReport",
    "results.classification:ClassificationFit": "_migrations.fits:OldClassificationFit",
    "results.regression:RegressionFit": "_migrations.fits:OldRegressionFit",
    "porting.fields:UnknownFieldError": "_rcompat.fields:UnknownFieldError",
    "porting.inputs:Given": "_migrations.rcompat_v2:OldGiven",
    # Format 2.
    "data.irregular:IrregularCurves": "_migrations.curves:OldIrregularCurves",
    "data.irregular:IrregularDtype": RECORD_TYPES["IrregularDtype"],
    "data.table:Matrix": "_migrations.curves:OldMatrix",
    "data.visits:Visits": "_migrations.curves:OldVisits",
    "exploration.clustering:Clusters": "_migrations.results:OldClusters",
    "exploration.explored:Explored": "_migrations.results:OldExplored",
    "exploration.outlying:Outliers": "_migrations.results:OldOutliers",
    "learners.smoothing:NoCandidateLeft": "_models.knn.tuning:NoValidCandidateError",
    "results.effects:AdditiveClassificationFit": "_migrations.fits:OldAdditiveClassificationFit",
    "results.effects:AdditiveRegressionFit": "_migrations.fits:OldAdditiveRegressionFit",
    "porting.engine:at_own_best": FUNCTIONS["select_local_k"],
    "porting.engine:distance_matrix": FUNCTIONS["term_distances"],
    "porting.engine:held_out_quantiles": FUNCTIONS["held_out_quantiles"],
    "porting.engine:honest_error": FUNCTIONS["out_of_sample_error"],
    "porting.fields:Later": RECORD_TYPES["LazyField"],
    "porting.fields:Result": "_migrations.rcompat_v2:OldResult",
    "porting.fields:_attribute": FUNCTIONS["read_attribute"],
    "porting.inputs:plain": FUNCTIONS["to_positional_array"],
    "porting.measures:DistanceMatrix": RECORD_TYPES["DistanceMatrix"],
    "porting.measures:Measure": "_migrations.rcompat_v2:OldMeasure",
    "porting.measures:by_function": FUNCTIONS["call_user_metric"],
    "porting.measures:by_origin": FUNCTIONS["verified_distances"],
    "porting.measures:remembering": FUNCTIONS["attach_distance_function"],
    "porting.terms:Metric": "_migrations.rcompat_v2:OldMetric",
    "porting.variables:Variables": RECORD_TYPES["FormulaVariables"],
    "porting.npfda.results:_flat_if_single": FUNCTIONS["squeeze_single_column"],
    "porting.npfda.results:_misclassified": FUNCTIONS["misclassification_rate"],
    "porting.npfda.results:_mse": FUNCTIONS["estimate_mse"],
    "porting.usc.additive:_classified": FUNCTIONS["additive_classes"],
    "porting.usc.additive:_effects": FUNCTIONS["term_results"],
    "porting.usc.bases:BasisTooLargeError": "_rcompat.usc.bases:BasisTooLargeError",
    "porting.usc.components:Coordinates": "_migrations.rcompat_v2:OldCoordinates",
    "porting.usc.conditional:_by_curve": FUNCTIONS["squeeze_single_curve"],
    "porting.usc.depth_classifiers:_Depths": "_migrations.rcompat_v2:OldDepths",
    "porting.usc.depth_classifiers:_by_estimator": FUNCTIONS["classify_by_estimator"],
    "porting.usc.depth_classifiers:_classified": FUNCTIONS["depth_classes"],
    "porting.usc.depth_classifiers:_deepest": FUNCTIONS["classify_by_max_depth"],
    "porting.usc.exploration:Partition": "_migrations.rcompat_v2:OldPartition",
    "porting.usc.left_out:LeftOutError": "_rcompat.usc.unported:NotPortedError",
    "porting.usc.linear:CollinearError": "_rcompat.usc.linear_model:CollinearColumnsError",
    "porting.usc.linear:Columns": "_migrations.rcompat_v2:OldColumns",
    "porting.usc.linear:LinearModel": "_migrations.rcompat_v2:OldLinearModel",
    "porting.usc.linear_formulas:_Logistic": "_migrations.rcompat_v2:OldLogistic",
    "porting.usc.linear_formulas:_classified": FUNCTIONS["logistic_classes"],
    "porting.usc.results:Classification": "_migrations.rcompat_v2:OldClassification",
    "porting.usc.results:Classifier": "_migrations.rcompat_v2:OldClassifier",
    "porting.usc.results:Regression": "_migrations.rcompat_v2:OldRegression",
    "porting.usc.results:_coefficients": FUNCTIONS["coefficient_table"],
    "porting.usc.results:_explained": FUNCTIONS["unweighted_r2"],
    "porting.usc.results:_square": FUNCTIONS["square_field"],
    "porting.usc.results:_variance": FUNCTIONS["sr2"],
    "porting.usc.results:new_table": FUNCTIONS["formula_newdata"],
    "porting.usc.smoothing:Smoothing": "_migrations.rcompat_v2:OldSmoothing",
    "porting.usc.smoothing:_each_matrix": FUNCTIONS["smoother_scores"],
    "porting.usc.smoothing:_symmetric": "_migrations.rcompat_v2:old_symmetric_kernel",
    # Format 1.
    "npfda.results:ConditionalFeature": "_migrations.rcompat_v1:OldConditionalFeature",
    "npfda.results:Discrimination": "_migrations.rcompat_v1:OldDiscrimination",
    "npfda.results:KernelRegression": "_migrations.rcompat_v1:OldKernelRegression",
    "npfda.results:LocalRegression": "_migrations.rcompat_v1:OldLocalRegression",
    "npfda.results:Regression": "_migrations.rcompat_v1:OldKernelRegression",
    "npfda.results:NeighbourRegression": "_migrations.rcompat_v1:OldNeighborRegression",
    "npfda.results:CurveRegression": "_migrations.rcompat_v1:OldNeighborRegression",
    "porting.leave_one_out:OwnBest": "_migrations.rcompat_v1:OldOwnBest",
    "porting.metrics:Metric": "_migrations.rcompat_v1:OldMetric",
    "selection.search:NoCandidateLeft": "_models.knn.tuning:NoValidCandidateError",
    "usc.conditional:ConditionalDistribution": "_migrations.rcompat_v1:OldConditionalDistribution",
    "usc.matrices:DistanceMatrix": RECORD_TYPES["DistanceMatrix"],
    "usc.measures:Measure": "_migrations.rcompat_v1:OldMeasure",
    "usc.measures:_by_function": "_migrations.rcompat_v1:migrate_user_metric",
    "usc.measures:_by_origin": "_migrations.rcompat_v1:migrate_matrix_metric",
    "usc.results:Classification": "_migrations.rcompat_v1:OldClassification",
    "usc.results:PartialLinear": "_migrations.rcompat_v1:OldPartialLinear",
    "usc.results:Probabilities": "_migrations.rcompat_v1:OldProbabilities",
    "usc.results:Regression": "_migrations.rcompat_v1:OldUscRegression",
}

# For each public module, the old modules that defined its functions and exceptions. A fit names a
# public function if its formula calls one.
_DEFINING_MODULES = {
    "fdaknn": (
        "data.export", "data.fdatagrid", "errors", "exploration.centrality",
        "exploration.clustering", "exploration.curve_plots", "exploration.outlying",
        "formula.transformations", "models.additive", "models.anova", "models.comparison",
        "models.distance_matrix", "models.fitting", "models.forecasting", "models.small_balls",
        "readers.long", "readers.rfiles", "readers.wide", "results.display",
    ),
    "fdaknn.datasets": (
        "datasets.load", "datasets.real", "datasets.simulated",
    ),
    "fdaknn.npfda": (
        "npfda.conditional", "npfda.functional", "npfda.scalar", "npfda.semimetrics",
        "porting.npfda.fits", "porting.npfda.others", "porting.npfda.semimetrics",
    ),
    "fdaknn.usc": (
        "porting.usc.additive", "porting.usc.bases", "porting.usc.classification",
        "porting.usc.components", "porting.usc.conditional", "porting.usc.curves",
        "porting.usc.depth_classifiers", "porting.usc.depths", "porting.usc.exploration",
        "porting.usc.folds", "porting.usc.linear_curves", "porting.usc.linear_formulas",
        "porting.usc.metrics", "porting.usc.pairwise", "porting.usc.regression",
        "porting.usc.simulation", "porting.usc.smoothing", "porting.usc.statistics",
        "porting.usc.tuning", "usc.classification", "usc.conditional", "usc.curves", "usc.metrics",
        "usc.regression", "usc.smoothing",
    ),
}  # fmt: skip
_PUBLIC_MODULE_OF = {old: public for public, names in _DEFINING_MODULES.items() for old in names}


def _resolve_old_name(old_module: str, name: str) -> object:
    """Return the object that an old pickle means by `name` in `old_module`."""
    if location := _LOCATIONS.get(f"{old_module}:{name}"):
        return resolve_location(location)
    # Tools that scan `sys.modules` probe for names such as `__file__`, which must import nothing.
    if old_module in _PUBLIC_MODULE_OF and not name.startswith("_"):
        public_module = import_module(_PUBLIC_MODULE_OF[old_module])
        if name in public_module.__all__:
            return getattr(public_module, name)
    raise AttributeError(f"module 'fdaknn.{old_module}' has no attribute {name!r}")


def register_old_modules() -> None:
    """Put a module in `sys.modules` for each old path and its parents, where `pickle` looks."""
    for path in {*(key.partition(":")[0] for key in _LOCATIONS), *_PUBLIC_MODULE_OF}:
        while path and f"fdaknn.{path}" not in PUBLIC_MODULES:
            module = sys.modules[f"fdaknn.{path}"] = ModuleType(f"fdaknn.{path}")
            vars(module)["__getattr__"] = partial(_resolve_old_name, path)
            path = path.rpartition(".")[0]
