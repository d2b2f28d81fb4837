"""Migrations of the results of `usc` and `npfda` in format 2, and for the objects in them."""

from fdaknn._migrations.stand_ins import (
    attach_attribute_migration,
    define_dataclass_stand_in,
    define_stand_in,
)
from fdaknn._persistence.records import State, StorableFunction
from fdaknn._persistence.registry import resolve_function
from fdaknn._rcompat.distances import NewDataAdapter
from fdaknn._rcompat.inputs import CurveArgument
from fdaknn._rcompat.terms import MetricTerm
from fdaknn._rcompat.usc.components import CurveProjection
from fdaknn._rcompat.usc.depth_classifiers import _ClassDepthModel
from fdaknn._rcompat.usc.linear_formulas import _BinaryLogisticModels
from fdaknn._rcompat.usc.linear_model import LinearModelDesign

# The format 3 key of each attribute of a result.
_RESULT_KEYS = {
    "_title": "title",
    "_fields": "fields",
    "_headline": "headline",
    "_newdata": "convert_newdata",
    "_rule": "decision_rule",
    "_columns": "design",
    "_family": "family",
    "_function": "function_name",
    "_covariance": "covariance",
    "_df": "test_df",
}


def _migrate_measure(state: State) -> NewDataAdapter:
    """Return the `NewDataAdapter` with the attributes `state`."""
    keys = ("variable", "n_points", "between", "n_curves", "training")
    adapter = NewDataAdapter(*(state[key] for key in keys))
    # The pickle goes on to look up this bound method by its name in format 2.
    vars(adapter)["newdata"] = adapter.build_newdata
    return adapter


OldResult = attach_attribute_migration("Result", _RESULT_KEYS)
OldRegression = attach_attribute_migration("UscRegressionResult", _RESULT_KEYS)
OldClassification = attach_attribute_migration("KernelClassificationResult", _RESULT_KEYS)
OldClassifier = attach_attribute_migration("DecisionRuleResult", _RESULT_KEYS)
OldPartition = attach_attribute_migration("KMeansResult", _RESULT_KEYS)
OldLinearModel = attach_attribute_migration("LinearModelResult", _RESULT_KEYS)
OldSmoothing = attach_attribute_migration("GridSmoothingResult", _RESULT_KEYS)

OldMeasure = define_stand_in(_migrate_measure)
OldGiven = define_dataclass_stand_in(CurveArgument, "curves", "values", "name")
OldMetric = define_dataclass_stand_in(MetricTerm, "name", "arguments")
OldColumns = define_dataclass_stand_in(LinearModelDesign, "variables", "coordinates")
OldDepths = define_dataclass_stand_in(_ClassDepthModel, "curves", "levels", "codes", "depths")
OldLogistic = define_dataclass_stand_in(
    _BinaryLogisticModels, "family", "coefficients", "pairs", "prob"
)
OldCoordinates = define_dataclass_stand_in(
    CurveProjection, "names", "mean", "axes", "shapes", "penalty", "new_axes"
)
old_symmetric_kernel = StorableFunction(resolve_function("symmetric_kernel"))
