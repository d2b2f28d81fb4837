"""Migrations of the results of `usc` and `npfda` in format 1, which had a class for each kind.

Each result is built again from its stored fit and predictions.
"""

from collections import namedtuple
from functools import partial
from typing import Any

import numpy as np

from fdaknn._migrations.stand_ins import define_stand_in
from fdaknn._persistence.records import State
from fdaknn._rcompat.candidates import build_npfda_neighbor_counts
from fdaknn._rcompat.distances import (
    DistanceFunction,
    NewDataAdapter,
    bind_term_distances,
    call_user_metric,
    compute_verified_distances,
)
from fdaknn._rcompat.fields import Result
from fdaknn._rcompat.inputs import CurveArgument
from fdaknn._rcompat.npfda import results as npfda
from fdaknn._rcompat.terms import MetricTerm
from fdaknn._rcompat.usc import results as usc
from fdaknn._rcompat.usc.conditional import build_distribution_result
from fdaknn._rcompat.usc.tuning import TunedKernelFit


def migrate_user_metric(*bound_arguments: Any) -> tuple[DistanceFunction, CurveArgument]:
    """Return the distance function and training curves of a metric that was a user's function."""
    function, curves, keywords = bound_arguments
    distance_function = partial(call_user_metric, function, (), keywords, True)
    return distance_function, CurveArgument.from_value(curves, "fdataobj")


def migrate_matrix_metric(*bound_arguments: Any) -> tuple[DistanceFunction, CurveArgument]:
    """Return the distance function and training curves of a metric that a matrix carried."""
    metric, target, curves, first_rows = bound_arguments
    term_distances = bind_term_distances(metric, target)
    return partial(compute_verified_distances, term_distances, first_rows), curves


def _migrate_measure(state: State) -> NewDataAdapter:
    """Return the `NewDataAdapter` for the attributes `state`."""
    # This is a partial of a function that now resolves to one of the two above.
    bound_metric = state["to_training"]
    distance_function, curves = bound_metric() if bound_metric else (None, None)
    n_curves = state["n_curves"] if state["matrix"] else None
    return NewDataAdapter(state["name"], state["n_points"], distance_function, n_curves, curves)


def _get_usc_arguments(state: State) -> tuple[TunedKernelFit, NewDataAdapter]:
    """Return the first two arguments of the builders of `usc`'s kernel results."""
    return TunedKernelFit(state["fit"], state["h"], state["gcv"]), state["_measure"]


def _migrate_bandwidth_result(state: State) -> Result:
    """Return an `npfda` regression with one bandwidth, which may have had no candidates."""
    candidates = state.get("hseq", np.array([state["_fit"].h_opt]))
    return npfda.build_bandwidth_result(state["_fit"], state["predicted_values"], candidates)


def _migrate_discrimination(state: State) -> Result:
    """Return an `npfda` classification, whose candidates for k were not stored."""
    counts = build_npfda_neighbor_counts(state["_fit"].nobs)
    return npfda.build_local_k_result(state["_fit"], state["predicted_classnumber"], counts)


OldMeasure = define_stand_in(_migrate_measure)
OldMetric = define_stand_in(
    lambda state: MetricTerm(state["name"], state["arguments"] | state["constants"])
)
OldUscRegression = define_stand_in(
    lambda state: usc.build_kernel_regression_result(*_get_usc_arguments(state))
)
OldPartialLinear = define_stand_in(
    lambda state: usc.build_kernel_regression_result(*_get_usc_arguments(state), has_formula=True)
)
OldClassification = define_stand_in(
    lambda state: usc.build_kernel_classification_result(*_get_usc_arguments(state))
)
OldProbabilities = define_stand_in(lambda state: usc.build_probabilities_result(*state.values()))
OldConditionalDistribution = define_stand_in(
    lambda state: build_distribution_result(state["fit"], state["_newdata"], state["y0"])
)
OldKernelRegression = define_stand_in(_migrate_bandwidth_result)
OldDiscrimination = define_stand_in(_migrate_discrimination)
OldNeighborRegression = define_stand_in(
    lambda state: npfda.build_global_k_result(
        state["_fit"], state["predicted_values"], state["_counts"]
    )
)
OldLocalRegression = define_stand_in(
    lambda state: npfda.build_local_k_result(
        state["_fit"], state["predicted_values"], state["_counts"]
    )
)
OldConditionalFeature = define_stand_in(
    lambda state: npfda.build_conditional_result(
        state["fit"], state["predicted_values"], state["alpha"]
    )
)
# A cache in some results. It is loaded and discarded.
OldOwnBest = namedtuple("OldOwnBest", ["values", "votes", "k", "bandwidths"])
