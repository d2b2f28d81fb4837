"""Translation of R's semi-metrics and their arguments to distance terms of the formula language."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._frames.table import Column
from fdaknn._rcompat.inputs import CurveArgument
from fdaknn._rcompat.options import to_snake_case
from fdaknn._utils.formatting import format_items, format_suggestion
from fdaknn._utils.validation import check_integer, check_positive
from fdaknn.exceptions import InputError, InputTypeError


@dataclass(frozen=True)
class MetricTerm:
    """The `name` and `arguments` of a native distance term; None selects an argument's default."""

    name: str
    arguments: dict[str, object] = field(default_factory=dict)


def call_metric_builder(
    builder: Callable[..., MetricTerm],
    metric_name: str,
    curves: CurveArgument,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> MetricTerm:
    """Return `builder(curves, *args, **kwargs)`, where `args` and `kwargs` are R's `...`.

    Raise InputTypeError, naming `metric_name`, if they do not match the signature of `builder`.
    """
    signature = inspect.signature(builder)
    parameter_names = list(signature.parameters)[1:]
    usage = (
        f"The semi-metric {metric_name!r} takes {format_items(parameter_names) or 'no arguments'}"
    )
    for name in (name for name in kwargs if name not in parameter_names):
        hint = format_suggestion(name, parameter_names)
        if name != to_snake_case(name):
            hint = f" Names are in lower snake case here, as {to_snake_case(name)!r}."
        raise InputTypeError(f"Unknown argument {name!r}. {usage}.{hint}")
    try:
        signature.bind(curves, *args, **kwargs)
    except TypeError as error:
        raise InputTypeError(f"{usage}: {error}.") from None
    return builder(curves, *args, **kwargs)


def build_derivative_term(order: int, nknot: int, span: float | None) -> MetricTerm:
    """Return the term for `semimetric.deriv` of both R packages; `span` is the range's length."""
    nknot = check_integer("nknot", nknot, 0)
    return MetricTerm(
        "deriv", {"order": order, "nknot": nknot, "quadrature": "gauss6", "span": span}
    )


def build_fourier_term(
    nderiv: int, nbasis: int, period: float | None, span: float | None
) -> MetricTerm:
    """Return the term for `semimetric.fourier` of both R packages; `span` is the range's length."""
    arguments = {
        "order": check_integer("nderiv", nderiv, 0, 10),
        "nbasis": check_integer("nbasis", nbasis, 1),
        "quadrature": "gauss6",
        "period": None if period is None else check_positive("period", period),
        "span": span,
    }
    return MetricTerm("fourier", arguments)


def build_pca_term(q: int) -> MetricTerm:
    """Return the term for `semimetric.pca` of both R packages: uncentred and unweighted."""
    return MetricTerm("pca", {"q": check_integer("q", q, 1), "center": False, "weighted": False})


def build_pls_term(q: int) -> MetricTerm:
    """Return the term for `semimetric.mplsr` of both R packages, fitted once on all responses."""
    return MetricTerm("pls", {"q": check_integer("q", q, 1), "relearn": False})


def build_hshift_term(
    curves: CurveArgument, grid: ArrayLike | None, argument_name: str
) -> MetricTerm:
    """Return the term for `semimetric.hshift` of both R packages.

    Shifts count grid points whatever the units of `grid`, so only its length is checked.
    """
    if grid is not None and (size := to_float_array(grid, argument_name).size) != curves.n_points:
        raise InputError(
            f"{argument_name} has {size} points, but the curves in {curves.name} have "
            f"{curves.n_points}."
        )
    return MetricTerm("hshift", {"convention": "npfda"})


def parse_pls_target(curves: CurveArgument, classes: ArrayLike, name: str) -> Column:
    """Return the response of `semimetric.mplsr`: integer values are classes, others continuous."""
    column = curves.parse_response(classes, name)
    values = np.asarray(column)
    if values.dtype.kind in "fiu" and not (values[np.isfinite(values)] % 1).any():
        return pd.Categorical(values)
    return column
