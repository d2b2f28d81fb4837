"""Kriging weights on the neighbours of each query."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from fdaknn._models.kriging.covariances import (
    NUGGETS,
    compute_covariances,
    compute_nugget_shift,
    compute_squared_distances,
    describe_kriging,
)
from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._utils.arrays import AnyArray, FloatArray
from fdaknn._weights.local_fits import LocalFit
from fdaknn._weights.weight_block import WeightBlock


@dataclass(frozen=True)
class LocalKriging(LocalFit):
    """Kriging on the neighbours of each query. `ridges` holds the candidate nuggets.

    `median_square` is the median squared distance, by which distances are scaled.
    """

    ridges: FloatArray = field(default_factory=lambda: NUGGETS[::2])
    covariance: str = "matern"
    median_square: float = 1.0

    degree = "kriging"
    has_signed_weights = True

    def tabulate_settings(self, size_name: str) -> dict[str, AnyArray]:
        covariance_names = np.full(len(self), self.covariance)
        return super().tabulate_settings(size_name) | {"covariance": covariance_names}

    def build_weight_adjuster(
        self, neighbor_index: NeighborIndex, lists: NeighborLists
    ) -> Callable[[WeightBlock], WeightBlock]:
        unique_curves, metric = neighbor_index.unique_curves, neighbor_index.metric

        def adjust_weights(weights: WeightBlock) -> WeightBlock:
            lists = weights.lists
            values = np.zeros((len(self.ridges), weights.values.shape[1]))
            for start, stop in pairwise(lists.indptr):
                entries = start + np.flatnonzero(weights.values[0, start:stop])
                slots = lists.slots[entries]
                kernel_weights = weights.values[0, entries]
                # The kernel is uniform, so a slot's precision is its total weight, or less if tied.
                scale = np.min(unique_curves.total_weights[slots] / kernel_weights)
                precisions = kernel_weights * scale
                rows = unique_curves.first_rows[unique_curves.unique_index_of_slot[slots]]
                coords = neighbor_index.embedding.coords[rows]
                if metric.is_euclidean:
                    coords = coords - coords[0]
                neighbor_squares = compute_squared_distances(metric, coords)
                query_squares = lists.distances[entries] ** 2
                values[:, entries] = self._solve_weights(
                    neighbor_squares, query_squares, precisions, metric.is_euclidean
                )
            return replace(weights, values=values)

        return adjust_weights

    def _solve_weights(
        self,
        neighbor_squares: FloatArray,
        query_squares: FloatArray,
        precisions: FloatArray,
        is_euclidean: bool,
    ) -> FloatArray:
        """Return one query's weights `[nugget, neighbour]`: a weighted mean plus a zero-sum term.

        The squared distances are among the neighbours, and from the query to them. A neighbour's
        noise variance is the nugget divided by its entry in `precisions`.
        """
        stacked = compute_covariances(
            self.covariance, np.vstack([neighbor_squares, query_squares]) / self.median_square
        )
        mean_weights, roots = precisions / precisions.sum(), np.sqrt(precisions)
        stacked -= mean_weights @ stacked[:-1]
        stacked = (stacked - (stacked @ mean_weights)[:, None]) * roots
        system = stacked[:-1] * roots[:, None]
        shift = 0.0 if is_euclidean else compute_nugget_shift(np.linalg.eigvalsh(system)[0])
        nuggets = self.ridges + shift
        systems = system + nuggets[:, None, None] * np.eye(len(mean_weights))
        corrections = np.linalg.solve(systems, stacked[-1]) * roots
        return np.asarray(corrections + (1 - corrections.sum(axis=1, keepdims=True)) * mean_weights)

    def format_description(self) -> str:
        return describe_kriging(self.covariance, self.ridges[0])
