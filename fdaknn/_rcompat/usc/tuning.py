"""Translation of fda.usc's kernel fits to native calls, and selection of h or k."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._rcompat.candidates import (
    build_usc_bandwidths,
    parse_neighbor_counts,
    parse_positive_candidates,
)
from fdaknn._rcompat.distances import MetricLike, NewDataAdapter, prepare_metric_input
from fdaknn._rcompat.engine import (
    NativeCall,
    NeighborIndex,
    NoValidCandidateError,
    find_first_minimum,
    get_criterion_values,
)
from fdaknn._rcompat.inputs import CurveArgument, CurvesLike
from fdaknn._rcompat.options import (
    CRITERIA,
    SMOOTHERS,
    USC_KERNELS,
    KernelLike,
    OptionList,
    resolve_r_choice,
    resolve_r_kernel,
    resolve_r_smoother,
    warn_unused_options,
)
from fdaknn._rcompat.usc.metrics import resolve_usc_metric
from fdaknn._results.interval_options import check_level
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._utils.validation import check_integer
from fdaknn.exceptions import InputError, emit_warning

NativeOptions = Mapping[str, object]

# The defaults `prob` and `len` of R's h.default: the quantiles of the distances that bound the
# candidate bandwidths, and the number of candidates.
_BANDWIDTH_QUANTILE_LEVELS = (0.025, 0.25)
_BANDWIDTH_COUNT = 51
# The quantile of the distances that R's fregre.np uses if `h` is not given.
_SINGLE_BANDWIDTH_LEVEL = 0.1


class TunedKernelFit(NamedTuple):
    """A native `fit`, with the `candidates` in the user's order and their criteria in `errors`."""

    fit: Any
    candidates: FloatArray
    errors: FloatArray


def translate_kernel_options(
    task: str, ker: KernelLike, type_s: str, type_cv: str = "CV.S", par_s: OptionList = None
) -> tuple[str, NativeOptions]:
    """Return the name and the options of the native function that matches R's arguments.

    `task` is "fregre" or "classif".
    """
    smoother = resolve_r_smoother(type_s)
    options: dict[str, object] = {"kernel": resolve_r_kernel("ker", ker, USC_KERNELS)}
    options["cv"] = resolve_r_choice("type_cv", type_cv, CRITERIA)
    if smoother == "knn":
        options |= {"window": "kth", "ties": "all"}
    if isinstance(par_s, Mapping) and "w" in par_s:
        if np.size(weights := to_float_array(par_s["w"], "w in par_s")) > 1:
            options["weights"] = weights.ravel()
        par_s = {name: value for name, value in par_s.items() if name != "w"}
    warn_unused_options("par_s", par_s, cv=task == "classif")
    return f"{task}_{smoother}", options


def build_native_call(
    function_name: str,
    options: NativeOptions,
    response: object,
    fdataobj: CurvesLike,
    metric: MetricLike,
    metric_kwargs: Mapping[str, object],
) -> tuple[NativeCall, NewDataAdapter]:
    """Return the call of `function_name` on `response` and `fdataobj`, and its new-data adapter.

    Raise InputError if a `class1` in `metric_kwargs` groups the curves differently from `response`.
    """
    curves = CurveArgument.from_value(fdataobj, "fdataobj")
    response_name = "group" if "classif" in function_name else "y"
    y = curves.parse_response(response, response_name)
    term, source, variable, adapter = prepare_metric_input(
        resolve_usc_metric(metric, curves, metric_kwargs), curves, y
    )
    if metric_kwargs.get("class1") is not None:
        codes = (
            pd.factorize(labels)[0]
            for labels in (y, curves.parse_response(metric_kwargs["class1"], "class1"))
        )
        if not np.array_equal(*codes):
            raise InputError(
                f"class1 differs from {response_name}, the response to which semimetric_mplsr is "
                "fitted. Omit class1, or pass metric=semimetric_mplsr(fdataobj, class1=...)."
            )
    return NativeCall(function_name, term, source, {"y": y, source: variable}, options), adapter


def build_metric_index(
    curves: CurveArgument, metric: MetricLike, metric_kwargs: Mapping[str, object]
) -> NeighborIndex:
    """Return the neighbour index of `curves` under `metric`.

    The response is `class1` from `metric_kwargs` if given, else the row numbers as a placeholder.
    """
    y = np.arange(len(curves)) if metric_kwargs.get("class1") is None else metric_kwargs["class1"]
    call, _ = build_native_call("fregre_np", {}, y, curves.curves, metric, metric_kwargs)
    return call.build_neighbor_index()


def h_default(
    fdataobj: CurvesLike,
    prob: ArrayLike = _BANDWIDTH_QUANTILE_LEVELS,
    len: int = _BANDWIDTH_COUNT,
    metric: MetricLike = "metric.lp",
    type_s: Literal["S.NW", "S.LLR", "S.KNN"] = "S.NW",
    ker: KernelLike = "Ker.norm",
    **kwargs: object,
) -> FloatArray | IntArray:
    """Compute fda.usc's default candidate bandwidths, or numbers of neighbours.

    Parameters
    ----------
    fdataobj : FDataGrid, DataFrame or array-like of shape (n_curves, n_points)
        The curves. A plain matrix lies on the grid 1, 2, ..., p.
    prob : float or array-like, default=(0.025, 0.25)
        The quantile levels of the distances. The smallest and the largest bound the bandwidths.
    len : int, default=51
        The number of bandwidths.
    metric : str, callable or array-like, default="metric.lp"
        The distance: a metric of `fdaknn.usc` or its R name, the n × n distance matrix, or a
        function of two FDataGrids that returns their distance matrix.
    type_s : {"S.NW", "S.LLR", "S.KNN"}, default="S.NW"
        The smoother. `"S.KNN"` gives numbers of neighbours, and the others give bandwidths.
    ker : str or callable, default="Ker.norm"
        The kernel for which the quantiles are scaled: an R name such as `"Ker.epa"` (symmetric)
        or `"AKer.epa"` (one-sided), or a function on [0, 1].
    **kwargs
        Arguments of the metric, such as `nderiv`.

    Returns
    -------
    ndarray
        `len` equally spaced bandwidths; with `"S.KNN"`, the integers from 1 to n times the largest
        `prob`.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.usc.h_default(fk.datasets.load_tecator().absorp, type_s="S.KNN")[[0, -1]]
    array([ 1, 53])
    """
    curves = CurveArgument.from_value(fdataobj, "fdataobj").drop_incomplete()
    levels = sorted(check_level(level, "prob") for level in parse_positive_candidates("prob", prob))
    if resolve_r_choice("type_s", type_s, {**SMOOTHERS, "S.LLR": "np"}) == "knn":
        return np.arange(1, max(int(curves.missing_mask.size * levels[-1]), 1) + 1)
    symmetric = isinstance(ker, str) and ker.lower().startswith("ker")
    kernel = resolve_r_kernel("ker", ker, USC_KERNELS)
    bandwidth_count = check_integer("len", len, 1)
    return build_usc_bandwidths(
        build_metric_index(curves, metric, kwargs), kernel, symmetric, levels, bandwidth_count
    )


def resolve_kernel_candidates(
    call: NativeCall,
    requested: ArrayLike | None,
    argument_name: str = "h",
    search: bool = True,
    symmetric_kernel: KernelLike | None = None,
) -> FloatArray:
    """Return the validated candidates `requested`, or the default bandwidths or values of k.

    There are several defaults if `search` is True, else one. Default bandwidths are scaled for
    `symmetric_kernel` if given, else for the one-sided kernel of `call`.
    """
    if not call.uses_neighbor_count:
        if requested is not None:
            return np.array(parse_positive_candidates(argument_name, requested))
        kernel = symmetric_kernel or call.options["kernel"]
        levels = _BANDWIDTH_QUANTILE_LEVELS if search else _SINGLE_BANDWIDTH_LEVEL
        count = _BANDWIDTH_COUNT if search else 1
        return build_usc_bandwidths(
            call.build_neighbor_index(), kernel, symmetric_kernel is not None, levels, count
        )
    if requested is not None:
        return np.array(parse_neighbor_counts(argument_name, requested, call.n_rows))
    # Cover the same proportion of the sample as the default bandwidths. The search starts at k = 2,
    # because with h = d_k, k = 1 does not smooth.
    proportion = _BANDWIDTH_QUANTILE_LEVELS[-1] if search else _SINGLE_BANDWIDTH_LEVEL
    max_k = max(math.ceil(call.n_rows * proportion), 3)
    if not search:
        return np.array([max_k])
    return np.unique(np.linspace(2, max_k, _BANDWIDTH_COUNT).round().astype(int))


def tune_kernel_fit(call: NativeCall, candidates: FloatArray) -> TunedKernelFit:
    """Fit `call` at the first of `candidates` that minimises the criterion.

    If GCV rejects every candidate, warn and use leave-one-out cross-validation instead.
    """
    if len(np.unique(candidates)) == 1 and call.options["cv"] == "gcv":
        # A single candidate is fitted even if it exceeds GCV's limit of n/2 degrees of freedom.
        fit = call.fit(candidates, cv="loo")
        gcv = fit.sr2 * fit.nobs / fit.df_resid if fit.df_resid > 0 else np.nan
        return TunedKernelFit(fit, candidates, np.full(len(candidates), gcv))
    try:
        fit = call.fit(candidates)
    except NoValidCandidateError:
        emit_warning(
            "Every candidate has more than n/2 degrees of freedom, where GCV cannot be trusted; "
            "leave-one-out (type_cv='CV.S') is used instead."
        )
        call = replace(call, options={**call.options, "cv": "loo"})
        fit = call.fit(candidates)
    error_by_candidate = get_criterion_values(fit)
    errors = np.array([error_by_candidate.get(candidate, np.nan) for candidate in candidates])
    best_candidate = candidates[find_first_minimum(errors)]
    # The native search breaks ties by the smallest value, not by the order of `candidates`.
    if best_candidate != (fit.k_opt or fit.h_opt):
        fit = call.fit(best_candidate)
    return TunedKernelFit(fit, candidates, errors)
