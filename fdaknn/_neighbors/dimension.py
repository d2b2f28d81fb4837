"""Estimation of the intrinsic dimension, from the growth of small-ball probabilities."""

import numpy as np
from scipy.special import digamma

from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._utils.arrays import FloatArray


def estimate_intrinsic_dimension(neighbor_index: NeighborIndex) -> float:
    """Return the slope of log probability on log radius, over balls around the training curves.

    The balls extend to each of the nearest 5 to 20 neighbours (5% of the unique curves), and
    duplicates are skipped. Return NaN if there are too few distances, or they are all equal.
    """
    unique_curves = neighbor_index.unique_curves
    neighbor_count = min(int(np.clip(len(unique_curves) // 20, 5, 20)), len(unique_curves) - 1)

    def compute_log_radii(lists: NeighborLists) -> tuple[FloatArray]:
        zero_counts = np.add.reduceat(lists.distances == 0, lists.indptr[:-1], dtype=int)
        entries = (lists.indptr[:-1] + zero_counts)[:, None] + np.arange(neighbor_count)
        is_complete = entries[:, -1] < lists.indptr[1:]
        log_radii = np.full(entries.shape, np.nan)
        log_radii[is_complete] = np.log(lists.distances[entries[is_complete]])
        return (log_radii,)

    if neighbor_count < 2:
        return np.nan
    (log_radii,) = neighbor_index.collect_blocks(
        compute_log_radii, unique_curves.first_rows, (2 * neighbor_count + 1, 0.0)
    )
    log_radii = log_radii[~np.isnan(log_radii[:, 0])]
    if not len(log_radii) or np.ptp(log_radii.mean(axis=0)) < 1e-9:
        return np.nan
    # The ball through the j-th neighbour has expected log probability digamma(j) + constant.
    log_probabilities = digamma(np.arange(1, neighbor_count + 1))
    return float(1 / np.polyfit(log_probabilities, log_radii.mean(axis=0), 1)[0])
