"""Distance matrices between curves, computed without fitting a model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fdaknn._api.option_types import FormulaData
from fdaknn._fitting.problems import list_term_candidates
from fdaknn._fitting.responses import build_class_response, is_label_column
from fdaknn._formula.design import Design
from fdaknn._formula.scope import get_caller_scope
from fdaknn._frames.table import Column, to_float_matrix
from fdaknn._semimetrics.fitted_metric import FittedMetric
from fdaknn._semimetrics.metric_spec import MetricSpec, fit_metric
from fdaknn._semimetrics.terms import DEFINITIONS, Term
from fdaknn._semimetrics.training_sample import TrainingSample
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.memory import check_memory
from fdaknn._utils.parallel import limit_threads, map_parallel

# The memory budget of one block of a distance matrix: 2**20 float64 values are 8 MiB.
_MAX_BLOCK_ELEMENTS = 2**20
# The maximum number of rows in a block, which is one parallel task. A heuristic.
_MAX_BLOCK_ROWS = 128


def _build_response_matrix(responses: dict[str, Column]) -> FloatArray | None:
    """Return the response matrix for supervised terms such as `pls`; None without a response.

    Class labels become indicator columns.
    """
    if not responses:
        return None
    if any(map(is_label_column, responses.values())):
        return build_class_response(responses).values
    return np.hstack([to_float_matrix(column, name) for name, column in responses.items()])


def fit_metric_formula(
    term: str, data: object, default_terms: Mapping[str, Term] = {}
) -> tuple[Design, MetricSpec, FittedMetric]:
    """Fit the semi-metric of the formula `term` on `data`; return its design, spec and metric.

    Each argument of `term` must have one value, because nothing is cross-validated.
    `default_terms` maps the name of a curve variable outside any term to the term to use for it.
    """
    design = Design(term, data, get_caller_scope(), DEFINITIONS, min_row_count=1, fills_gaps=True)
    if design.linear_names:
        design.parsed_formula.translation.raise_error(
            f"{design.linear_names[0]} is not a distance term; write it in euclid(...)."
        )
    samples = [
        TrainingSample(curves, _build_response_matrix(design.responses))
        for curves in design.rows.inputs
    ]
    terms, term_weights = list_term_candidates(design, samples, default_terms)
    if any(len(term_candidates) > 1 for term_candidates in terms):
        design.parsed_formula.translation.raise_error(
            "Without a fit nothing can be cross-validated: give each argument one value, as in "
            "pca(x, q=3), or use a fit's formula_opt."
        )
    metric_spec = tuple(
        replace(candidates[0], weight=weights[0] if len(weights) == 1 else 1.0)
        for candidates, weights in zip(terms, term_weights, strict=True)
    )
    return design, metric_spec, fit_metric(metric_spec, samples)


def split_row_blocks(row_count: int, column_count: int) -> list[slice]:
    """Return slices that split the rows of a distance matrix into blocks of bounded size."""
    block_size = int(np.clip(_MAX_BLOCK_ELEMENTS // max(column_count, 1), 1, _MAX_BLOCK_ROWS))
    return [slice(start, start + block_size) for start in range(0, row_count, block_size)]


def distances(
    term: str,
    data: FormulaData | None = None,
    newdata: FormulaData | None = None,
    *,
    n_jobs: int | None = None,
) -> FloatArray:
    """Compute the matrix of distances between curves under a semi-metric.

    Parameters
    ----------
    term : str
        A distance term with one value for each argument, or several joined by `+`. `pls` also
        needs its response, as in `"y ~ pls(x, 3)"`.
    data : DataFrame or mapping, default=None
        The curves on which the semi-metric is fitted, which are the columns of the result. Names
        that are not in `data` are looked up in the caller's scope.
    newdata : DataFrame or mapping, default=None
        The query curves, which are the rows of the result. None uses `data`.
    n_jobs : int, default=None
        The maximum number of threads; None uses one per core. Results do not depend on it.

    Returns
    -------
    ndarray of shape (n_queries, n_samples)
        The distances, in the layout that the `precomputed` term takes. Curves with missing values
        give NaN.

    See Also
    --------
    small_ball : The proportion of curves within each radius.

    Examples
    --------
    >>> import fdaknn as fk
    >>> meat = fk.datasets.load_tecator()
    >>> fk.distances("deriv(absorp, 2)", meat.iloc[:160], meat.iloc[160:]).shape
    (55, 160)
    """
    return compute_distance_matrix(term, data, newdata, {}, n_jobs)


def compute_distance_matrix(
    term: str,
    data: object,
    newdata: object,
    default_terms: Mapping[str, Term],
    n_jobs: int | None = None,
) -> FloatArray:
    """Return the result of `distances`, with the `default_terms` of `fit_metric_formula`."""
    with limit_threads(n_jobs):
        design, _, metric = fit_metric_formula(term, data, default_terms)
        training = design.rows
        query_rows = training if newdata is None else design.evaluate_predictors(newdata)
        m, n = len(query_rows.index), len(training.index)
        check_memory(
            8 * m * n, f"A {m:,} × {n:,} matrix", "The fitting functions need no such matrix."
        )
        compute_block = metric.distance_factory(metric.embed_curves(*training.inputs).coords)
        queries = metric.embed_curves(*query_rows.inputs).coords
        matrix = np.full((m, n), np.nan)
        blocks = split_row_blocks(len(queries), n)
        for block, block_distances in zip(
            blocks,
            map_parallel(lambda block: compute_block(queries[block]), blocks, "Distances"),
            strict=True,
        ):
            row_indices = query_rows.complete_row_indices[block]
            matrix[row_indices] = training.pad_to_all_rows(block_distances.T).T
        return matrix
