"""Handling of a fit's `metric` argument: a distance term, a user's function or a matrix."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from fdaknn._frames.fdatagrid import fdata, is_functional, to_float_array
from fdaknn._frames.table import Column
from fdaknn._persistence.records import State, Storable, find_pickling_error
from fdaknn._rcompat.engine import compute_term_distances
from fdaknn._rcompat.inputs import (
    CurveArgument,
    CurvesLike,
    extract_curves,
    parse_new_curves,
    to_positional_array,
)
from fdaknn._rcompat.terms import MetricTerm
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_items
from fdaknn.exceptions import InputError, deduplicate_warnings

# A metric as the user passes it: a name, a function or a distance matrix.
type MetricLike = str | Callable[..., ArrayLike] | ArrayLike
# Takes `(first, second, name of second)`, and returns the distances from `first` (rows) to
# `second` (columns), or to `first` if `second` is None.
type DistanceFunction = Callable[[CurveArgument, CurvesLike | None, str], FloatArray]

# Name of the variable that holds a distance matrix: fda.usc's name for that field.
DISTANCE_VARIABLE = "mdist"
# Target number of distances in a block (32 MiB), and its minimum number of rows (heuristic).
_BLOCK_ENTRIES = 2**22
_MIN_BLOCK_ROWS = 256
# Number of leading rows of a matrix that are recomputed to verify its curves (heuristic).
_VERIFIED_ROW_COUNT = 3


class DistanceMatrix(np.ndarray[Any, Any], Storable):
    """A distance matrix that records the function that computed it, as R's matrices do.

    `distance_function` is None on arrays derived from it.
    """

    distance_function: DistanceFunction | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        result = array.view(np.ndarray)
        return result[()] if return_scalar else result

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return Storable.__reduce_ex__(self, protocol)

    def _to_state(self) -> State:
        # The distances are worth storing even if a user's lambda computed them.
        is_storable = find_pickling_error(self.distance_function) is None
        function = self.distance_function if is_storable else None
        return {"distances": self.view(np.ndarray), "distance_function": function}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        matrix: Self = state["distances"].view(cls)
        matrix.distance_function = state["distance_function"]
        return matrix


def attach_distance_function(
    distances: FloatArray, distance_function: DistanceFunction | None
) -> FloatArray:
    """Return `distances` as a `DistanceMatrix`, so that a fit on it can predict from curves."""
    matrix = distances.view(DistanceMatrix)
    matrix.distance_function = distance_function
    return matrix


def bind_term_distances(metric: MetricTerm, target: Column | None = None) -> DistanceFunction:
    """Return the `DistanceFunction` of `metric`; a supervised term is fitted on `target`."""
    return partial(compute_term_distances, metric, target)


def call_user_metric(
    function: Callable[..., ArrayLike],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    as_fdatagrid: bool,
    first: CurveArgument,
    second: CurvesLike | None,
    name: str,
) -> FloatArray:
    """Return the user's `function(first, second, *args, **kwargs)`, after checking its shape.

    The curves are passed as FDataGrids if `as_fdatagrid`, and otherwise as matrices. If `second`
    is None, `first` is used; `name` is the argument name of `second`.
    """
    left = fdata(first.curves)
    right = left if second is None else parse_new_curves(second, name, first.n_points)
    right = fdata(right) if is_functional(right) else fdata(right, left.grid_points[0])
    pair = (
        (left, right) if as_fdatagrid else (to_positional_array(left), to_positional_array(right))
    )
    distances = to_float_array(function(*pair, *args, **kwargs), "The metric's result")
    if distances.shape != (len(left), len(right)):
        raise InputError(
            "A function given as metric takes two sets of curves, and must return the matrix of "
            f"their distances, here {len(left)} × {len(right)}; its shape was {distances.shape}."
        )
    return distances


def compute_verified_distances(
    distance_function: DistanceFunction,
    first_rows: FloatArray,
    curves: CurveArgument,
    new_curves: CurvesLike | None,
    name: str,
) -> FloatArray:
    """Return the distances from `curves` to `new_curves` under a matrix's `distance_function`.

    Raise InputError unless that function reproduces `first_rows`, the matrix's leading rows, on
    `curves`: otherwise the matrix was computed from other curves.
    """
    with deduplicate_warnings():
        recomputed = distance_function(curves, curves.curves[: len(first_rows)], curves.name).T
        distances = distance_function(curves, new_curves, name)
    tolerance = 1e-9 * np.nanmax(recomputed, initial=0.0)
    if not np.allclose(recomputed, first_rows, 1e-9, tolerance, equal_nan=True):
        raise InputError(
            f"This fit's matrix of distances was not computed from its {curves.name}, so new "
            "curves cannot be measured. Predict from their distances to the training curves."
        )
    return distances


@dataclass(frozen=True)
class NewDataAdapter:
    """Converter of new curves, or their distances, to the `newdata` of a native fit.

    A fit on curves reads them, with `n_points` points, as `variable`; its `n_curves` is None. A
    fit on a distance matrix reads distances to its `n_curves` training curves. If the metric's
    `distance_function` is known, such a fit keeps `training_curves`, and accepts new curves too.
    """

    variable: str
    n_points: int
    distance_function: DistanceFunction | None
    n_curves: int | None = None
    training_curves: CurveArgument | None = None

    def build_newdata(self, value: CurvesLike, name: str) -> dict[str, object]:
        """Return the native `newdata` for `value`, the argument `name`: curves or distances.

        A matrix whose number of columns fits both counts as distances only if it is a
        `DistanceMatrix`.
        """
        if self.n_curves is None:
            return {self.variable: parse_new_curves(value, name, self.n_points)}
        if isinstance(value, Mapping) and DISTANCE_VARIABLE in value:
            return {DISTANCE_VARIABLE: value[DISTANCE_VARIABLE]}
        extracted, n = extract_curves(value, name), self.n_curves
        has_n_columns = not is_functional(extracted) and extracted.shape[1] == n
        is_ambiguous = (
            has_n_columns and self.n_points == n and not isinstance(value, DistanceMatrix)
        )
        if has_n_columns and not is_ambiguous:
            return {DISTANCE_VARIABLE: extracted}
        if self.distance_function is not None and self.training_curves is not None:
            distances = self.distance_function(self.training_curves, extracted, name)
            return {DISTANCE_VARIABLE: distances.T}
        hint = f" Curves have {n} values as well, so pass the distances as {{'mdist': D}}."
        raise InputError(
            "This fit was given a matrix as its metric, so it predicts from a matrix too: the "
            f"distances from each new curve (a row) to the {n} training curves."
            + (hint if is_ambiguous else "")
        )


def prepare_metric_input(
    metric: MetricTerm | DistanceFunction | ArrayLike,
    curves: CurveArgument,
    target: Column | None,
    name: str = "x",
) -> tuple[MetricTerm, str, object, NewDataAdapter]:
    """Return `(term, variable name, variable value, adapter)` for a fit on `curves`.

    A `MetricTerm` as `metric` reads the curves as the variable `name`; PLS also uses the response
    `target`. A function or a matrix becomes a `precomputed` term on the n × n distances.
    """
    if isinstance(metric, MetricTerm):
        distance_function = bind_term_distances(metric, target if metric.name == "pls" else None)
        return metric, name, curves.curves, NewDataAdapter(name, curves.n_points, distance_function)
    matrix_function: DistanceFunction | None = None
    if callable(metric):
        matrix, matrix_function = metric(curves, None, curves.name), metric
    else:
        matrix, n = to_float_array(metric, "metric"), len(curves)
        if matrix.shape != (n, n):
            raise InputError(
                f"The metric must be a name, a function or the {n} × {n} matrix of distances "
                f"between the curves; its shape is {matrix.shape}."
            )
        if isinstance(metric, DistanceMatrix) and metric.distance_function is not None:
            matrix_function = partial(
                compute_verified_distances,
                metric.distance_function,
                np.array(matrix[:_VERIFIED_ROW_COUNT]),
            )
    training_curves = None if matrix_function is None else copy.deepcopy(curves)
    adapter = NewDataAdapter(name, curves.n_points, matrix_function, len(curves), training_curves)
    return MetricTerm("precomputed"), DISTANCE_VARIABLE, matrix, adapter


def bind_user_metric(
    metric: Callable[..., ArrayLike] | ArrayLike,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    as_fdatagrid: bool,
) -> DistanceFunction | ArrayLike:
    """Return a user's function as a `DistanceFunction`, or a user's matrix unchanged.

    `args` and `kwargs` are R's `...`, and are bound to the function; with a matrix they raise
    InputError. The function gets FDataGrids if `as_fdatagrid`, and otherwise matrices.
    """
    if callable(metric):
        return partial(call_user_metric, metric, tuple(args), dict(kwargs), as_fdatagrid)
    if args or kwargs:
        raise InputError(
            f"{format_items([*args, *kwargs])} would go to the metric, but that is a matrix."
        )
    return metric


def iterate_distance_blocks(
    metric: MetricTerm | DistanceFunction | ArrayLike,
    reference: CurveArgument,
    curves: CurveArgument,
) -> Iterator[FloatArray]:
    """Yield the distances from `curves` (rows) to `reference`, in row blocks that bound memory."""
    if not (isinstance(metric, MetricTerm) or callable(metric)):
        _, _, matrix, adapter = prepare_metric_input(metric, reference, None)
        yield np.asarray(
            matrix
            if curves is reference
            else adapter.build_newdata(curves.curves, curves.name)[DISTANCE_VARIABLE]
        )
        return
    distance_function = bind_term_distances(metric) if isinstance(metric, MetricTerm) else metric
    block_size = max(_BLOCK_ENTRIES // len(reference), _MIN_BLOCK_ROWS)
    for start in range(0, len(curves), block_size):
        yield distance_function(reference, curves.curves[start : start + block_size], curves.name).T
