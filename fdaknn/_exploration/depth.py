"""Functional depth, and the median and trimmed mean that are based on it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from fdaknn._api.docstrings import inherit_parameter_docs
from fdaknn._api.option_types import FormulaData
from fdaknn._curves.curves import Curves, compute_trapezoid_weights
from fdaknn._exploration.depth_measures import (
    compute_fraiman_muniz_depth,
    compute_modal_bandwidth,
    compute_modal_depth,
    compute_modified_band_depth,
    compute_projection_depth,
    select_deepest_rows,
)
from fdaknn._exploration.metric_sample import (
    MeanCurves,
    MetricSample,
    compute_mean_curves,
    compute_reference_distances,
)
from fdaknn._exploration.term_views import build_view, is_pointwise_term
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.parallel import limit_threads
from fdaknn._utils.seeds import Seed, make_seed
from fdaknn._utils.validation import check_choice, is_number
from fdaknn.exceptions import InputError

# The values of these constants are heuristics.
# The number of random directions of the projection depth.
_DIRECTION_COUNT = 200
# The directions are linear combinations of at most this many curves.
_MAX_SPANNING_CURVES = 200
# Singular values of those curves below this fraction of the largest are treated as zero.
_RANK_TOLERANCE = 1e-6

type CurveInputs = Sequence[Curves]
type DepthKind = Literal["modal", "fraiman_muniz", "band", "projection"]


def _evaluate_modal_depth(sample: MetricSample, inputs: CurveInputs, seed: int) -> FloatArray:
    """Return the modal depth of `inputs` in `sample`, scaled to at most 1. `seed` is unused."""
    reference = sample.embedding.take(sample.select_reference_rows())
    reference_distances = compute_reference_distances(sample.metric, reference, reference)
    bandwidth = compute_modal_bandwidth(reference_distances)
    if inputs is sample.rows.inputs and len(reference) == len(sample):
        inverse_order = np.argsort(sample.select_reference_rows())
        density_sums = compute_modal_depth(reference_distances, bandwidth)[inverse_order]
    else:
        queries = sample.metric.embed_curves(*inputs)
        density_sums = compute_reference_distances(
            sample.metric, queries, reference, partial(compute_modal_depth, bandwidth=bandwidth)
        )
    return np.asarray(density_sums * np.sqrt(2 * np.pi) / len(reference))


def _evaluate_projection_depth(sample: MetricSample, inputs: CurveInputs, seed: int) -> FloatArray:
    """Return the random projection depth of `inputs` in `sample`; `seed` sets the directions."""
    reference = sample.euclidean_coordinates
    is_training_data = inputs is sample.rows.inputs
    queries = (
        reference if is_training_data else sample.euclidean_map(sample.metric.embed_curves(*inputs))
    )
    spanning = reference[sample.select_reference_rows(_MAX_SPANNING_CURVES)]
    left, singular_values, right = np.linalg.svd(spanning - spanning[0], full_matrices=False)
    # The directions are isotropic in the curves' span, and invariant to rotation of the axes.
    rounding_error = len(spanning) * np.median(sample.embedding.rounding_tolerance)
    is_nonzero = singular_values > max(_RANK_TOLERANCE * singular_values[0], rounding_error)
    coefficients = np.random.default_rng(seed).standard_normal((_DIRECTION_COUNT, len(spanning)))
    directions = coefficients @ left[:, is_nonzero] @ right[is_nonzero]
    return compute_projection_depth(queries, reference, directions)


def _evaluate_pointwise_depth(
    compute_depth: Callable[[FloatArray, FloatArray, FloatArray], FloatArray],
    sample: MetricSample,
    inputs: CurveInputs,
    seed: int,
) -> FloatArray:
    """Return the pointwise depth of `inputs` in `sample`, as a weighted mean over the terms.

    `compute_depth` takes (values, reference, column weights), and is applied to each term's view
    of the curves. `seed` is unused.
    """
    term_depths = []
    for term, term_metric, training, curves in zip(
        sample.metric_spec, sample.term_metrics, sample.rows.inputs, inputs, strict=True
    ):
        if not is_pointwise_term(term):
            raise InputError(
                f"{term.to_formula()} does not compare curves point by point with equal weights, "
                "as this kind of depth does. Use kind='modal' or kind='projection'."
            )
        view, on_grid = build_view(term, term_metric, training), term.definition.data == "curves"
        grid_weights = (
            compute_trapezoid_weights(training.grid) if on_grid else np.ones(len(training.grid))
        )
        weights = np.repeat(grid_weights, training.values.shape[2])
        term_depths.append(compute_depth(view(curves).flat, view(training).flat, weights))
    term_weights = np.array([term.weight for term in sample.metric_spec])
    return np.asarray(np.average(term_depths, axis=0, weights=term_weights))


# The depth function for each `kind`, with the arguments (sample, query inputs, seed).
_DEPTH_FUNCTIONS: dict[str, Callable[[MetricSample, CurveInputs, int], FloatArray]] = {
    "modal": _evaluate_modal_depth,
    "fraiman_muniz": partial(
        _evaluate_pointwise_depth, partial(compute_fraiman_muniz_depth, ties=0.5)
    ),
    "band": partial(_evaluate_pointwise_depth, compute_modified_band_depth),
    "projection": _evaluate_projection_depth,
}


def _prepare_depth(
    term: str, data: object, kind: str, rng: Seed
) -> tuple[MetricSample, Callable[[CurveInputs], FloatArray]]:
    """Return the sample for `term` and `data`, and a function from inputs to their depths in it."""
    check_choice("kind", kind, _DEPTH_FUNCTIONS)
    sample, seed = MetricSample(term, data), make_seed(rng)
    sample.check_size(2, "A depth")
    return sample, lambda inputs: _DEPTH_FUNCTIONS[kind](sample, inputs, seed)


def depth(
    term: str,
    data: FormulaData | None = None,
    newdata: FormulaData | None = None,
    *,
    kind: DepthKind = "modal",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> pd.Series:
    """Compute the depth of each curve: its centrality, from 0 (far outside) to at most 1.

    Parameters
    ----------
    term : str
        A distance term with one value for each argument, or several joined by `+`.
    data : DataFrame or mapping, default=None
        The curves relative to which depth is measured. Names that are not in `data` are looked up
        in the caller's scope.
    newdata : DataFrame or mapping, default=None
        The curves whose depth is computed. None uses `data`.
    kind : {"modal", "fraiman_muniz", "band", "projection"}, default="modal"
        The depth measure. `"modal"` is high where curves are dense, and `"projection"` averages
        ranks along random directions; both accept any term. `"fraiman_muniz"` and `"band"` average
        ranks over the grid, and need terms that compare curves pointwise.
    rng : int, Generator or None, default=0
        The seed of the random directions of `kind="projection"`.
    n_jobs : int, default=None
        The maximum number of threads; None uses one per core. Results do not depend on it.

    Returns
    -------
    Series
        The depth of each row; NaN in rows with missing values.

    See Also
    --------
    median_curve : The deepest curve.
    trimmed_mean : The mean of the deepest curves.
    outliers : Detection of outlying curves.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> central = fk.depth("deriv(absorp, 1)", meat).nlargest(20).index
    >>> len(meat.loc[central])
    20
    """
    with limit_threads(n_jobs):
        sample, compute_depth = _prepare_depth(term, data, kind, rng)
        if newdata is None:
            return sample.to_series(compute_depth(sample.rows.inputs), "depth")
        rows = sample.design.evaluate_predictors(newdata)
        depths = compute_depth(rows.inputs) if len(rows.complete_row_indices) else np.empty(0)
        return sample.to_series(depths, "depth", rows)


def _average_deepest_curves(
    term: str, data: object, trim: float, kind: str, rng: Seed, n_jobs: int | None
) -> MeanCurves:
    """Return the mean of the curves whose depth is at or above the `trim` quantile."""
    with limit_threads(n_jobs):
        sample, compute_depth = _prepare_depth(term, data, kind, rng)
        rows = select_deepest_rows(compute_depth(sample.rows.inputs), trim)
        return compute_mean_curves(sample, [rows], pd.RangeIndex(1))


@inherit_parameter_docs(depth)
def median_curve(
    term: str,
    data: FormulaData | None = None,
    *,
    kind: DepthKind = "modal",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> MeanCurves:
    """Return the deepest curve, or the mean of the curves that tie for the greatest depth.

    Parameters
    ----------
    term : str
        A distance term with one value for each argument, or several joined by `+`.
    data : DataFrame or mapping, default=None
        The curves. Names that are not in `data` are looked up in the caller's scope.

    Returns
    -------
    FDataGrid, DataFrame or dict
        One curve of the variable inside the term, and not of its derivative. Columns in `euclid`
        give a DataFrame, and several variables give a dict by name.

    See Also
    --------
    depth : The depth of every curve.
    trimmed_mean : The mean of the deepest curves.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.median_curve("absorp", fk.datasets.load_tecator()).data_matrix.shape
    (1, 100, 1)
    """
    return _average_deepest_curves(term, data, 1.0, kind, rng, n_jobs)


@inherit_parameter_docs(depth)
def trimmed_mean(
    term: str,
    data: FormulaData | None = None,
    trim: float = 0.25,
    *,
    kind: DepthKind = "modal",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> MeanCurves:
    """Return the mean of the curves, excluding the proportion `trim` with the lowest depth.

    Parameters
    ----------
    term : str
        A distance term with one value for each argument, or several joined by `+`.
    data : DataFrame or mapping, default=None
        The curves. Names that are not in `data` are looked up in the caller's scope.
    trim : float, default=0.25
        The proportion of curves to exclude, in [0, 1).

    Returns
    -------
    FDataGrid, DataFrame or dict
        One curve of the variable inside the term, and not of its derivative. Columns in `euclid`
        give a DataFrame, and several variables give a dict by name.

    See Also
    --------
    depth : The depth of every curve.
    median_curve : The deepest curve.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.trimmed_mean("absorp", fk.datasets.load_tecator(), 0.1).data_matrix.shape
    (1, 100, 1)
    """
    if not (is_number(trim) and 0 <= trim < 1):
        raise InputError(f"trim must be a proportion from 0 to less than 1; got {trim!r}.")
    return _average_deepest_curves(term, data, trim, kind, rng, n_jobs)
