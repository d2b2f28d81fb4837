"""A sample of curves with a fitted semi-metric, on which every exploratory function operates."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from skfda import FDataGrid

from fdaknn._api.distance_matrix import fit_metric_formula, split_row_blocks
from fdaknn._curves.curves import Curves
from fdaknn._formula.design import DesignRows
from fdaknn._frames.fdatagrid import to_fdatagrid
from fdaknn._persistence.records import State, Storable
from fdaknn._semimetrics.fitted_metric import Embedding, FittedMetric
from fdaknn._semimetrics.metric_spec import format_metric_spec
from fdaknn._semimetrics.pairwise import build_precomputed_metric
from fdaknn._semimetrics.training_sample import (
    TrainingSample,
    compute_mean_row,
    compute_row_keys,
    select_canonical_rows,
)
from fdaknn._utils.arrays import AnyArray, FloatArray, IntArray
from fdaknn._utils.formatting import format_count
from fdaknn._utils.parallel import map_parallel
from fdaknn.exceptions import FdaknnWarning, InputError

# Each curve is compared with at most this many, so that time and memory are linear in n.
# A heuristic; the matrix of distances between them takes 32 MB.
MAX_REFERENCE_CURVES = 2000
# The maximum number of landmark curves for classical scaling. A heuristic.
_MAX_LANDMARKS = 300

# Mean curves: an FDataGrid, a DataFrame for tabular columns, or a dict of those by variable name.
type MeanCurves = FDataGrid | pd.DataFrame | dict[str, FDataGrid | pd.DataFrame]


class MetricSample(Storable):
    """The complete rows of `data`, with the semi-metric of the formula `term` fitted to them.

    `index` labels all rows, including those dropped for missing values; `len` counts the complete
    rows. Row indices in methods refer to the complete rows.
    """

    def __init__(self, term: str, data: object) -> None:
        self.design, self.metric_spec, self.metric = fit_metric_formula(term, data)
        self.rows = self.design.rows
        self.index = self.rows.index

    def _to_state(self) -> State:
        return {
            "formula": self.design.parsed_formula.format_expanded(),
            "index": self.index,
            "variables": self.design.variables,
            "constants": self.design.parsed_formula.scope.constants,
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        # Incomplete rows were reported when the result was made.
        with warnings.catch_warnings(action="ignore", category=FdaknnWarning):
            sample = cls(state["formula"], state["variables"] | state["constants"])
        sample.index = state["index"]
        return sample

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self  # It is immutable, and patsy's objects in its design cannot be copied.

    def __len__(self) -> int:
        return len(self.rows.complete_row_indices)

    @property
    def metric_description(self) -> str:
        """The formula of the semi-metric, with its default arguments written out."""
        return format_metric_spec(self.metric_spec)

    @property
    def labels(self) -> pd.Index:
        """The labels of the complete rows."""
        return self.index[self.rows.complete_row_indices]

    @property
    def summary_facts(self) -> dict[str, object]:
        """The first entries of a summary: the semi-metric and the number of curves."""
        dropped_count = len(self.index) - len(self)
        note = ""
        if dropped_count:
            note = f" ({format_count(dropped_count, 'row')} with missing values dropped)"
        return {"Semi-metric": self.metric_description, "Curves": f"{len(self):,}{note}"}

    def check_size(self, min_count: int, caller_name: str) -> None:
        """Raise InputError, naming `caller_name`, if fewer than `min_count` curves are complete."""
        if len(self) < min_count:
            raise InputError(
                f"{caller_name} needs at least {min_count} complete curves; "
                f"the data has {len(self)}."
            )

    @cached_property
    def embedding(self) -> Embedding:
        """The embedding of the curves under the semi-metric."""
        return self.metric.embed_curves(*self.rows.inputs)

    @cached_property
    def term_metrics(self) -> list[FittedMetric]:
        """The fitted semi-metric of each term separately."""
        if len(self.metric_spec) == 1:
            return [self.metric]
        metrics = []
        term_inputs = zip(self.metric_spec, self.rows.inputs, strict=True)
        for index, (term, curves) in enumerate(term_inputs):
            term_parameters = {
                key.partition(".")[2]: value
                for key, value in self.metric.fitted_parameters.items()
                if key.startswith(f"{index}.")
            }
            metrics.append(term.fit(TrainingSample(curves, None), term_parameters))
        return metrics

    @cached_property
    def _row_keys(self) -> list[FloatArray]:
        """For each input, sort keys that give the rows an order independent of the input order."""
        return [compute_row_keys(curves) for curves in self.rows.inputs]

    def select_reference_rows(self, max_count: int | None = MAX_REFERENCE_CURVES) -> IntArray:
        """Return the indices of at most `max_count` rows, spread evenly over the data.

        The selection and its order do not depend on the input order. None selects all rows.
        """
        return select_canonical_rows(self._row_keys, max_count)

    @cached_property
    def euclidean_map(self) -> Callable[[Embedding], FloatArray]:
        """A function from an embedding to Euclidean coordinates `[row, axis]`.

        It uses classical scaling on landmark curves if the semi-metric is not Euclidean.
        """
        if self.metric.is_euclidean:
            return lambda embedding: embedding.coords
        landmarks = self.embedding.take(self.select_reference_rows(_MAX_LANDMARKS))
        landmark_indices = np.arange(len(landmarks))
        matrix = compute_reference_distances(self.metric, landmarks, landmarks)
        distances = Curves(matrix[:, :, None], landmark_indices.astype(float), ids=landmark_indices)
        apply_scaling = build_precomputed_metric(TrainingSample(distances, None)).compute_features

        def compute_scores(block: FloatArray) -> FloatArray:
            # One row at a time, so that rounding does not depend on the batch.
            return np.vstack([apply_scaling(row[None]) for row in block])

        return lambda embedding: compute_reference_distances(
            self.metric, embedding, landmarks, compute_scores
        )

    @cached_property
    def euclidean_coordinates(self) -> FloatArray:
        """The Euclidean coordinates `[row, axis]` of the sample's curves."""
        return self.euclidean_map(self.embedding)

    def to_series(self, values: AnyArray, name: str, rows: DesignRows | None = None) -> pd.Series:
        """Return `values` as a labelled Series, with NaN in the rows that have missing values.

        `values` has one entry per complete row of `rows`, or of the sample if `rows` is None.
        """
        index, rows = (self.index, self.rows) if rows is None else (rows.index, rows)
        return pd.Series(rows.pad_to_all_rows(values), index, name=name)


def compute_reference_distances(
    metric: FittedMetric,
    queries: Embedding,
    reference: Embedding,
    reduce_block: Callable[[FloatArray], AnyArray] = np.asarray,
) -> AnyArray:
    """Return the distances `[query, reference]`, with `reduce_block` applied to each row block.

    Reducing block by block avoids holding the whole matrix in memory.
    """
    compute_block = build_block_distance_function(metric, queries, reference)
    blocks = split_row_blocks(len(queries), len(reference))
    results = map_parallel(lambda block: reduce_block(compute_block(block)), blocks, "Distances")
    return np.concatenate(list(results))


def build_block_distance_function(
    metric: FittedMetric, queries: Embedding, reference: Embedding
) -> Callable[[slice | IntArray], FloatArray]:
    """Return a function from indices of `queries` to their distances `[query, reference]`.

    Distances within the query's rounding tolerance are set to zero.
    """
    compute_distances = metric.distance_factory(reference.coords)

    def compute_block(query_indices: slice | IntArray) -> FloatArray:
        matrix = compute_distances(queries.coords[query_indices])
        return np.where(matrix > queries.rounding_tolerance[query_indices, None], matrix, 0.0)

    return compute_block


def compute_mean_curves(
    sample: MetricSample, groups: Sequence[IntArray], labels: pd.Index
) -> MeanCurves:
    """Return the mean of each input variable over each of `groups`, which are row indices.

    Curves give an FDataGrid, tabular columns a DataFrame indexed by `labels`, and several
    variables a dict by name. Precomputed distances are skipped; raise InputError if nothing else
    remains.
    """
    parsed_formula, means = sample.design.parsed_formula, {}
    for term, curves, call in zip(
        sample.metric_spec, sample.rows.inputs, parsed_formula.distance_calls, strict=True
    ):
        if term.definition.data == "distances":
            continue
        values = np.stack([compute_mean_row(curves.flat[rows]) for rows in groups])
        if term.definition.data == "curves":
            values = values.reshape(len(groups), *curves.values.shape[1:])
            means[term.source] = to_fdatagrid(replace(curves, values=values))
        else:
            names = [
                parsed_formula.translation.format_code(code, False) for code in call.data_codes
            ]
            columns = names if len(names) == values.shape[1] else None
            means[term.source] = pd.DataFrame(values, labels, columns)
    if not means:
        raise InputError(
            "A matrix of distances has no curves to average. Pick rows of your own data by "
            "depth(...).idxmax(), or by a clustering's medoids."
        )
    return means if len(means) > 1 else next(iter(means.values()))
