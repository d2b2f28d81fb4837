"""The smoother, which combines a neighbour index, weighting options and a local fit."""

from dataclasses import replace

import numpy as np

from fdaknn._neighbors.dimension import estimate_intrinsic_dimension
from fdaknn._neighbors.neighbor_index import NeighborIndex, SearchLimit
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._utils.arrays import FloatArray, IntArray
from fdaknn._weights.gaussian_sweep import sweep_gaussian_kernel
from fdaknn._weights.local_fits import LocalFit
from fdaknn._weights.mutual import compute_kth_distances, keep_mutual_neighbors
from fdaknn._weights.options import WeightingOptions
from fdaknn._weights.rank_weights import RANK_WEIGHT_FAMILIES, RankWeightTable
from fdaknn._weights.series_sweep import sweep_series_kernel
from fdaknn._weights.weight_block import WeightBlock
from fdaknn._weights.windows import FIXED_WINDOW, KTH_WINDOW, MIDPOINT_WINDOW, KernelWindows


class Smoother:
    """Computes weights and estimates from neighbour lists.

    `n` is the number of training curves available to each query, by default all in
    `neighbor_index`. Only rank weights depend on it.
    """

    def __init__(
        self,
        neighbor_index: NeighborIndex,
        options: WeightingOptions,
        local_fit: LocalFit,
        n: int | None = None,
    ) -> None:
        self.neighbor_index, self.options, self.local_fit = neighbor_index, options, local_fit
        self._counts = neighbor_index.unique_curves.counts
        if options.has_fixed_bandwidth:
            self._window_mode = FIXED_WINDOW
        else:
            self._window_mode = KTH_WINDOW if options.window == "kth" else MIDPOINT_WINDOW
        self._rank_table = self._build_rank_table(n or len(neighbor_index))
        self._kth_radii = (
            compute_kth_distances(neighbor_index, local_fit.sizes) if options.mutual else None
        )

    def _build_rank_table(self, n: int) -> RankWeightTable | None:
        """Return the rank weights at each size for `n` curves, or None if a kernel is used."""
        rank_weights = self.options.resolved_rank_weights
        if rank_weights is None:
            return None
        sizes = np.minimum(self.local_fit.sizes, n).astype(int)
        if not isinstance(rank_weights, str):
            return RankWeightTable([np.array(rank_weights[:k]) for k in sizes])
        dimension = (
            np.fmax(estimate_intrinsic_dimension(self.neighbor_index), 1)
            if rank_weights == "samworth"
            else np.nan
        )
        return RankWeightTable([RANK_WEIGHT_FAMILIES[rank_weights](k, n, dimension) for k in sizes])

    @property
    def search_limit(self) -> SearchLimit:
        """The (k, radius) that the neighbour lists must cover."""
        max_size = self.local_fit.sizes[-1]
        if self.options.is_untruncated:
            return 1, np.inf
        if self.options.has_fixed_bandwidth:
            return 1, max_size
        max_rank = max_size if self._rank_table is None else self._rank_table.lengths.max()
        # One extra curve is needed, because the midpoint bandwidth lies halfway to it.
        return int(max_rank) + 1, 0.0

    def locate_windows(self, lists: NeighborLists, size_indices: IntArray | int) -> KernelWindows:
        """Return each query's kernel window, at the size that `size_indices` selects."""
        sizes = self.local_fit.sizes[np.full(len(lists), size_indices)]
        windows = KernelWindows(lists, self._counts, sizes, self._window_mode)
        if self.options.includes_all_ties:
            windows.include_all_ties()
        return windows

    def _compute_kernel_weights(
        self, lists: NeighborLists, size_index: IntArray | int
    ) -> WeightBlock:
        """Return the normalised kernel or rank weights, before the local fit adjusts them.

        They include the restriction to mutual neighbours and the case weights. `size_index` is one
        index into the sizes, or one per query.
        """
        size_indices = np.full(len(lists), size_index)
        unique_curves = self.neighbor_index.unique_curves
        if self._rank_table is None:
            windows = self.locate_windows(lists, size_indices)
            weights = windows.compute_weights(
                self.options.resolved_kernel, self.options.is_untruncated
            )
            boundaries = (windows.boundary_start, windows.boundary_fraction)
        else:
            weights = self._rank_table.compute_weights(lists, self._counts, size_indices)
        if self._kth_radii is not None:
            if self._rank_table is not None or self.options.is_untruncated:
                # No boundary group: tied curves keep the weights that they already have.
                boundaries = (np.diff(weights.lists.indptr).astype(float), np.ones(len(lists)))
            weights = keep_mutual_neighbors(
                weights, unique_curves, self._kth_radii, size_indices, boundaries
            )
        if unique_curves.case_weights is None:
            return weights
        mean_weights = unique_curves.total_weights / unique_curves.counts
        values = weights.values * mean_weights[weights.lists.slots]
        totals = weights.sum_by_query(values)
        return replace(weights, values=values / totals[:, weights.entry_queries])

    def compute_weights(
        self, lists: NeighborLists, size_indices: IntArray | int = 0
    ) -> WeightBlock:
        """Return the local fit's weights, at one size index for all queries or one for each."""
        adjust_weights = self.local_fit.build_weight_adjuster(self.neighbor_index, lists)
        return adjust_weights(self._compute_kernel_weights(lists, size_indices))

    def build_slot_values(self, values: FloatArray) -> FloatArray:
        """Return `values[row, column]` aggregated by slot, as `compute_estimates` takes them.

        The sweeps weight slots by their counts, so case weights enter as a ratio estimate: the
        values are multiplied by the weights, which are appended as a last column.
        """
        unique_curves = self.neighbor_index.unique_curves
        means = unique_curves.compute_slot_means(values)
        if unique_curves.case_weights is None or not self._uses_sweep:
            return means
        mean_weights = (unique_curves.total_weights / unique_curves.counts)[:, None]
        return np.hstack([means * mean_weights, mean_weights])

    @property
    def _uses_sweep(self) -> bool:
        """Whether one compiled pass computes the estimates at all sizes."""
        return not (self.local_fit.has_signed_weights or self.options.mutual) and (
            self.options.supports_series_sweep or self.options.is_untruncated
        )

    def compute_estimates(
        self, lists: NeighborLists, slot_values: FloatArray, query_rows: IntArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the estimates `[query, candidate, column]` and self-weights `[query, candidate]`.

        `slot_values` comes from `build_slot_values`. The self-weights, the weight of each query on
        itself, are valid only if `query_rows` gives the queries' training rows.
        """
        options, local_fit = self.options, self.local_fit
        unique_curves = self.neighbor_index.unique_curves
        estimates = np.empty((len(lists), len(local_fit), slot_values.shape[1]))
        self_weights = np.empty((len(lists), len(local_fit)))
        if not self._uses_sweep:
            adjust_weights = local_fit.build_weight_adjuster(self.neighbor_index, lists)
            ridge_count = len(local_fit.ridges)
            for size_index in range(len(local_fit.sizes)):
                weights = adjust_weights(self._compute_kernel_weights(lists, size_index))
                columns = slice(size_index * ridge_count, (size_index + 1) * ridge_count)
                estimates[:, columns] = weights.apply_variants(slot_values)
                if query_rows is not None:
                    self_weights[:, columns] = weights.compute_self_weights(
                        query_rows, unique_curves
                    )
            return estimates, self_weights
        if options.is_untruncated:
            bandwidths = self._compute_bandwidths(lists)
            sweep_gaussian_kernel(
                lists.arrays, self._counts, slot_values, bandwidths, estimates, self_weights
            )
        else:
            split_boundary = not (options.includes_all_ties or options.has_fixed_bandwidth)
            width_hint = (0,) if slot_values.shape[1] == 1 else (0, 0)
            kernel = options.resolved_kernel
            settings = (self._window_mode, split_boundary, kernel.series, kernel.power, width_hint)
            sweep_series_kernel(
                lists.arrays,
                self._counts,
                slot_values,
                local_fit.sizes,
                settings,
                estimates,
                self_weights,
            )
        if unique_curves.case_weights is None:
            return estimates, self_weights
        if query_rows is not None:
            self_weights *= unique_curves.case_weights[query_rows, None] / estimates[..., -1]
        return estimates[..., :-1] / estimates[..., -1:], self_weights

    def _compute_bandwidths(self, lists: NeighborLists) -> FloatArray:
        """Return the bandwidths `[query, size]`."""
        if self.options.has_fixed_bandwidth:
            return np.tile(self.local_fit.sizes, (len(lists), 1))
        size_indices = range(len(self.local_fit.sizes))
        return np.column_stack(
            [self.locate_windows(lists, index).bandwidth for index in size_indices]
        )
