"""The training problem: its rows, response and candidate terms, and how its rows are split."""

from collections.abc import Sequence
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property

import numpy as np

from fdaknn._curves.predictors import Predictors, get_offsets
from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._neighbors.unique_curves import find_first_equal_rows
from fdaknn._semimetrics.fitted_metric import FittedParameters
from fdaknn._semimetrics.metric_spec import MetricSpec, fit_metric
from fdaknn._semimetrics.terms import Term
from fdaknn._semimetrics.training_sample import (
    TrainingSample,
    compute_row_keys,
    select_canonical_rows,
)
from fdaknn._training.responses import Response
from fdaknn._training.splits import (
    Split,
    SplitList,
    Splitter,
    check_splits,
    collect_splits,
    reindex_splits,
)
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn.exceptions import InputError

# One semi-metric among a problem's candidates: for each input the index of its term, followed by,
# for each input, the index of its term weight.
type CandidateIndex = tuple[int, ...]
# In a frequency table, at least this fraction of the rows share their predictors with a row of
# another class. A heuristic.
_MIN_MIXED_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class Problem(Predictors):
    """The training rows, with their response and the candidate semi-metrics.

    A unit is what cross-validation leaves out at once: a row, or its group.

    Attributes
    ----------
    terms, term_weights
        For each input, the candidate terms, and the candidate weights in the squared distance.
    data_indices, n_data_rows
        The index of each row in the user's data, and the number of rows in that data.
    is_automatic
        Whether `auto` listed the candidates.
    groups
        The group code of each row, consecutive from 0, or None.
    has_detected_groups
        Whether `groups` are detected replicates, rather than the user's.
    seed
        The seed of the random folds.
    open_ended_inputs
        The inputs whose candidates are a default range of `q`, which a search may extend.
    mean_count
        The mean of the user's case weights if all are integers; otherwise None.
    cache_source
        A problem with the same predictors and response, whose `samples` and `sort_keys` are reused.
    """

    response: Response
    terms: tuple[tuple[Term, ...], ...]
    term_weights: tuple[tuple[float, ...], ...]
    data_indices: IntArray
    n_data_rows: int
    is_automatic: bool = False
    groups: IntArray | None = None
    has_detected_groups: bool = False
    seed: int = 0
    mean_count: float | None = None
    open_ended_inputs: tuple[int, ...] = ()
    cache_source: InitVar[Problem | None] = None
    # Not an argument of __init__, so that `replace` never carries it over to other rows.
    _cache_source: Problem | None = field(default=None, init=False, repr=False)

    def __post_init__(self, cache_source: Problem | None) -> None:
        object.__setattr__(self, "_cache_source", cache_source)

    @property
    def y(self) -> FloatArray:
        """The response `[row, column]`, minus its offset."""
        return self.response.values

    @property
    def candidate_counts(self) -> list[int]:
        """The number of values that each element of a `CandidateIndex` can take."""
        return [len(candidates) for candidates in (*self.terms, *self.term_weights)]

    def build_metric_spec(self, candidate_index: CandidateIndex | None = None) -> MetricSpec:
        """Return the semi-metric at `candidate_index`.

        The default is each input's first term, with its middle term weight.
        """
        input_count = len(self.terms)
        candidate_index = candidate_index or (
            *[0] * input_count,
            *(len(weights) // 2 for weights in self.term_weights),
        )
        weight_indices = candidate_index[input_count:]
        by_input = zip(self.terms, self.term_weights, candidate_index, weight_indices, strict=False)
        return tuple(replace(terms[i], weight=weights[j]) for terms, weights, i, j in by_input)

    def select_candidate(self, candidate_index: CandidateIndex) -> Problem:
        """Return the problem with only the semi-metric at `candidate_index`, sharing its caches."""
        metric_spec = self.build_metric_spec(candidate_index)
        terms = tuple((term,) for term in metric_spec)
        term_weights = tuple((term.weight,) for term in metric_spec)
        return replace(
            self,
            terms=terms,
            term_weights=term_weights,
            is_automatic=False,
            open_ended_inputs=(),
            cache_source=self,
        )

    def with_numeric_response(self, values: FloatArray) -> Problem:
        """Return the same curves with the response `values`, and no linear terms or offset."""
        return replace(
            self, response=self.response.with_numeric_values(values), z=self.z[:, :0], offset=None
        )

    @property
    def n_units(self) -> int:
        """The number of groups, or of rows if there are no groups."""
        return len(self) if self.groups is None else int(self.groups.max()) + 1

    @cached_property
    def is_frequency_table(self) -> bool:
        """Whether the weights count how often each class was observed at the same predictors.

        If so, they are integers, and different classes share their predictors. Other weights are
        sampling weights, of which only the ratios matter.
        """
        if self.mean_count is None or not np.isin(self.response.observed, (0, 1)).all():
            return False
        predictor_keys = self.sort_keys[: len(self.inputs) + self.z.shape[1]]
        patterns = find_first_equal_rows(
            np.column_stack([*predictor_keys, get_offsets(self)]) + 0.0
        )
        is_mixed = np.bincount(patterns, (self.y != self.y[patterns]).any(axis=1)) > 0
        return bool(is_mixed[patterns].mean() >= _MIN_MIXED_FRACTION)

    @property
    def row_counts(self) -> FloatArray:
        """The number of independent observations in each row: 1, or its count in a table."""
        if self.groups is None and self.mean_count and self.is_frequency_table:
            return np.maximum(self.mean_count * self.response.row_weights, 1)
        return np.ones(len(self))

    def sum_by_unit(self, values: FloatArray) -> FloatArray:
        """Return the sums `[unit, column]` of `values` `[row, column]`."""
        if self.groups is None:
            return values
        sums = np.zeros((self.n_units, values.shape[1]))
        np.add.at(sums, self.groups, values)
        return sums

    def take(self, rows: IntArray) -> Problem:
        """Return the problem restricted to `rows`, with its groups renumbered."""
        groups = self.groups
        if groups is not None:
            groups = np.unique(groups[rows], return_inverse=True)[1]
        predictors, response = self.take_predictors(rows), self.response.take(rows)
        return replace(
            self,
            inputs=predictors.inputs,
            z=predictors.z,
            offset=predictors.offset,
            response=response,
            groups=groups,
            data_indices=self.data_indices[rows],
        )

    def append_rows(self, predictors: Predictors, y: FloatArray) -> Problem:
        """Return the problem extended by the rows `predictors`, whose response is `y`.

        The added rows form groups of about the existing size. Case weights are dropped.
        """
        n, rows = len(self), np.arange(len(self) + len(predictors))
        inputs = tuple(
            replace(curves, values=np.concatenate([curves.values, added_curves.values]), ids=rows)
            for curves, added_curves in zip(self.inputs, predictors.inputs, strict=True)
        )
        groups = self.groups
        if groups is not None:
            groups = np.append(groups, rows[n:] * self.n_units // n)
        response = Response(np.vstack([self.y, y]), self.response.column_weights)
        z = np.vstack([self.z, predictors.z])
        return replace(
            self, inputs=inputs, z=z, response=response, groups=groups, data_indices=rows
        )

    @cached_property
    def samples(self) -> list[TrainingSample]:
        """For each input, the data to which its terms are fitted."""
        if self._cache_source is not None:
            return self._cache_source.samples
        return self.build_masked_samples(None)

    def build_masked_samples(self, masked_rows: IntArray | None) -> list[TrainingSample]:
        """Return a training sample for each input, with the responses of `masked_rows` hidden."""
        return [
            TrainingSample(curves, self.response.compute_scaled_values, masked_rows)
            for curves in self.inputs
        ]

    def build_neighbor_index(
        self,
        metric_spec: MetricSpec,
        samples: list[TrainingSample] | None = None,
        fitted_parameters: FittedParameters | None = None,
    ) -> NeighborIndex:
        """Return the index of the rows under `metric_spec`.

        The metric is fitted to `samples` (by default all rows), reusing any `fitted_parameters`.
        """
        metric = fit_metric(metric_spec, samples or self.samples, fitted_parameters)
        return NeighborIndex(metric, self.inputs, self.groups, self.response.weights)

    @cached_property
    def sort_keys(self) -> list[FloatArray]:
        """Keys that order the rows independently of their input order.

        The response and the case weights only break ties between rows with equal predictors.
        """
        if self._cache_source is not None:
            return self._cache_source.sort_keys
        keys = [*map(compute_row_keys, self.inputs), *self.z.T]
        weights = self.response.weights
        keys.append(self.response.compute_sort_key(keys[0] if keys else np.zeros(len(self))))
        return keys if weights is None else [*keys, weights]

    def _rank_groups(self, order: IntArray, groups: IntArray) -> IntArray:
        """Return the rank of each of `groups`, from the ranks of its rows in `order`.

        Equal rows have equal ranks, so the result does not depend on the order of the input.
        """
        is_distinct = np.any([key[order[1:]] != key[order[:-1]] for key in self.sort_keys], axis=0)
        ranks = np.append(1.0, 1 + np.cumsum(is_distinct))
        groups = groups[order]
        first_ranks = ranks[np.unique(groups, return_index=True)[1]]
        return np.argsort(np.lexsort([np.bincount(groups, np.sqrt(ranks)), first_ranks]))

    def select_subsample(self, max_rows: int) -> IntArray:
        """Return the indices of at most `max_rows` rows, chosen independently of the row order."""
        if len(self) <= max_rows:
            return np.arange(len(self))
        return select_canonical_rows(self.sort_keys, max_rows)

    def assign_folds(self, fold_count: int, seed: int | Sequence[int] | None = None) -> IntArray:
        """Return a random fold number for each row, independent of the row order.

        Groups are not split. Classes are stratified, a group counting as the class of one of its
        rows. There are fewer than `fold_count` folds if there are fewer units. `seed` defaults to
        the problem's.
        """
        order = select_canonical_rows(self.sort_keys)
        rng = np.random.default_rng(self.seed if seed is None else seed)
        if self.groups is None:
            unit_of_row, order = np.arange(len(self)), rng.permutation(order)
        else:
            # Each group is represented by its first row.
            unit_of_row = self.groups
            positions = rng.permutation(self.n_units)[self._rank_groups(order, unit_of_row)]
            first_rows = order[np.unique(unit_of_row[order], return_index=True)[1]]
            order = first_rows[np.argsort(positions)]
        if (strata := self.response.strata) is not None:
            _, first_positions, codes = np.unique(
                strata[order], return_index=True, return_inverse=True
            )
            order = order[np.argsort(first_positions[codes], kind="stable")]
        fold_of_unit = np.empty(self.n_units, dtype=int)
        fold_of_unit[unit_of_row[order]] = np.arange(self.n_units) % fold_count
        return fold_of_unit[unit_of_row]

    def build_splits(
        self, cv: int | Splitter, seed: int | Sequence[int] | None = None
    ) -> list[Split]:
        """Return the splits for `cv`, a number of folds or a scikit-learn splitter.

        Raise InputError if a splitter fails, or gives splits that `check_splits` rejects.
        """
        if isinstance(cv, int):
            folds = self.assign_folds(cv, seed)
            return [
                (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
                for fold in range(folds.max() + 1)
            ]
        target = self.y[:, 0] if self.response.strata is None else self.response.strata
        try:
            groups = None if self.has_detected_groups else self.groups
            splits = collect_splits(cv.split(np.zeros((len(self), 1)), target, groups))
        except ValueError as error:
            raise InputError(f"cv={cv!r} cannot split these {len(self)} rows: {error}") from error
        split_size = 1 + max(
            (np.max(rows, initial=0) for split in splits for rows in split), default=0
        )
        is_list = isinstance(cv, SplitList)
        if is_list or split_size > len(self) or len(getattr(cv, "test_fold", self)) != len(self):
            # The splitter has fixed indices, which refer to the rows of the user's data.
            if split_size > self.n_data_rows or (split_size < self.n_data_rows and not is_list):
                raise InputError(
                    f"cv={cv!r} splits {split_size} rows, but the data has {self.n_data_rows}."
                )
            splits = reindex_splits(splits, self.data_indices, self.n_data_rows)
        unit_of_row = np.arange(len(self)) if self.groups is None else self.groups
        if self.has_detected_groups:  # The splitter was not given these groups.
            splits = [
                (train[~np.isin(unit_of_row[train], unit_of_row[test])], test)
                for train, test in splits
            ]
        check_splits(splits, unit_of_row, cv)
        return splits
