"""Migrations of the forecasters and other native results of formats 1 and 2."""

import pandas as pd

from fdaknn._forecasting.covariates import CovariateEncoder
from fdaknn._forecasting.detrending import Detrender
from fdaknn._forecasting.windowing import SeriesWindowing
from fdaknn._formula.legacy_functions import LEGACY_KEY
from fdaknn._migrations.stand_ins import (
    attach_attribute_migration,
    attach_dataclass_migration,
    attach_migration,
)
from fdaknn._migrations.values import decode_index, decode_value, decode_variables, import_modules
from fdaknn._models.time_ordered_spec import TimeOrderedKnnSpec
from fdaknn._persistence.records import State
from fdaknn._results.regression import RegressionFit


def _migrate_forecaster(state: State) -> State:
    """Return a forecaster's format 3 state. Format 1 has only the series, embedding and fit."""
    (values, index, name), fit = state["series"], state["fit"]
    windowing = SeriesWindowing(**state["embedding"])
    return {
        "series": pd.Series(values, decode_index(index), name=name),
        "exog": decode_value(state.get("exog", {})),
        "windowing": windowing,
        "detrender": Detrender.from_center(bool(windowing.center)),
        "encoder": CovariateEncoder(**state.get("covariates", {}), text_levels=True),
        "term": state.get("term", fit.formula.partition("~")[2].strip()),
        "fit": RegressionFit(fit.design, TimeOrderedKnnSpec(**fit.spec.options), fit.learner),
    }


def _migrate_metric_sample(state: State) -> State:
    """Return the format 3 state of the data behind an exploration result."""
    return {
        "formula": state["formula"],
        "index": decode_value(state["index"]),
        "variables": decode_variables(state),
        "constants": decode_value(state["constants"]) | import_modules(state) | {LEGACY_KEY: True},
    }


OldForecaster = attach_migration("Forecaster", _migrate_forecaster)
OldExplored = attach_migration("MetricSample", _migrate_metric_sample)
OldOutliers = attach_attribute_migration("Outliers", {"_explored": "sample", "_scores": "scores"})
OldClusters = attach_attribute_migration(
    "Clusters",
    {
        "_explored": "sample",
        "_method": "method",
        "_codes": "codes",
        "_widths": "cluster_silhouettes",
        "_medoids": "medoid_indices",
        "_tried": "silhouettes_by_count",
    },
)
OldBacktest = attach_dataclass_migration("Backtest", "forecasts")
OldComparison = attach_dataclass_migration(
    "Comparison", "errors", "error_rates", "loss", "test_ratio"
)
OldReport = attach_dataclass_migration("Report", "title", "facts", "tables", "notes")
OldSmallBall = attach_dataclass_migration("SmallBall", "term", "probabilities", "dimension")
