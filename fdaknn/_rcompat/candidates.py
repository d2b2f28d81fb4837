"""Candidate values of k and of the bandwidth, as npfda and fda.usc define them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fdaknn._frames.fdatagrid import to_float_array
from fdaknn._rcompat.engine import NeighborIndex, compute_nearest_distances
from fdaknn._rcompat.inputs import parse_range
from fdaknn._rcompat.options import KernelLike
from fdaknn._rcompat.order_statistics import compute_ranked_distances
from fdaknn._semimetrics.bases import build_gauss_rule
from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.validation import check_integer, check_positive
from fdaknn._weights.kernels import resolve_kernel
from fdaknn.exceptions import InputError

# npfda's `funopare.kernel.cv` tries this many bandwidths, each this multiple of the previous one,
# starting above this quantile of the pairwise distances.
_NPFDA_BANDWIDTH_COUNT, _NPFDA_BANDWIDTH_RATIO = 20, 1.1
_NPFDA_QUANTILE_LEVEL = 0.05
# Divisor of the kernel's canonical bandwidth in fda.usc's `h.default`.
_USC_BANDWIDTH_DIVISOR = 1.351


def parse_positive_candidates(argument_name: str, candidates: ArrayLike) -> list[float]:
    """Return one or more positive `candidates` as a list, in the order given."""
    values = to_float_array(candidates, argument_name).ravel().tolist()
    if not values:
        raise InputError(f"{argument_name} has no candidates; give some, or None for the default.")
    return [check_positive(argument_name, value) for value in values]


def parse_neighbor_counts(argument_name: str, candidates: ArrayLike, n: int) -> list[int]:
    """Return `candidates` as a list of integers between 1 and the number of curves `n`."""
    limit_description = " (the number of complete training curves)"
    return [
        check_integer(argument_name, k, 1, n, limit_description)
        for k in parse_positive_candidates(argument_name, candidates)
    ]


def build_npfda_neighbor_counts(n: int, min_count: int = 10) -> range:
    """Return npfda's candidates for k: from `min_count` to n/2 in steps of ⌈n/100⌉.

    If that gives fewer than two candidates, return every k from 1 to n/2.
    """
    counts = range(min_count, n // 2 + 1, math.ceil(n / 100))
    return counts if len(counts) > 1 else range(1, n // 2 + 1)


def _replace_zero_quantiles(neighbor_index: NeighborIndex, quantiles: FloatArray) -> FloatArray:
    """Return `quantiles`, with zeros (duplicate curves) set to the minimum positive distance."""
    if quantiles.all():
        return quantiles
    nonzero_distances = compute_nearest_distances(neighbor_index)[1]
    if not nonzero_distances.any():
        raise InputError(
            "The semi-metric finds the training curves identical, so there is no default "
            "bandwidth. Check the curves, or use another semi-metric."
        )
    return np.where(quantiles > 0, quantiles, nonzero_distances[nonzero_distances > 0].min())


def _interpolate_ranked_distances(
    neighbor_index: NeighborIndex, fractional_ranks: FloatArray, multiplicity: int
) -> FloatArray:
    """Return the pairwise distances at 0-based `fractional_ranks`, interpolated linearly.

    Each pair occurs `multiplicity` times in the sorted list. Zeros are replaced by the minimum
    positive distance.
    """
    max_rank = multiplicity * (len(neighbor_index) * (len(neighbor_index) - 1) // 2) - 1
    fractional_ranks = np.clip(fractional_ranks, 0, max_rank)
    lower_ranks = np.floor(fractional_ranks).astype(int)
    ranks = np.concatenate([lower_ranks, np.minimum(lower_ranks + 1, max_rank)]) // multiplicity
    low, high = compute_ranked_distances(neighbor_index, ranks).reshape(2, -1)
    quantiles = low + (fractional_ranks - lower_ranks) * (high - low)
    return _replace_zero_quantiles(neighbor_index, quantiles)


def build_npfda_bandwidths(
    neighbor_index: NeighborIndex, kernel: KernelLike, h_range: ArrayLike | None
) -> FloatArray:
    """Return npfda's 20 candidate bandwidths, or 20 evenly spaced ones over `h_range`.

    The defaults are geometric, and start high enough that no leave-one-out window is empty.
    """
    if h_range is not None:
        low, high = parse_range("h_range", parse_positive_candidates("h_range", h_range))
        return np.linspace(low, high, _NPFDA_BANDWIDTH_COUNT)
    n_pairs = len(neighbor_index) * (len(neighbor_index) - 1) // 2
    ranks = np.array([_NPFDA_QUANTILE_LEVEL * (n_pairs - 1)])
    quantile = _interpolate_ranked_distances(neighbor_index, ranks, 1)[0]
    min_bandwidth = _NPFDA_BANDWIDTH_RATIO * quantile
    max_nearest_distance = compute_nearest_distances(neighbor_index)[0].max()
    profile = resolve_kernel(kernel).function
    while max_nearest_distance > min_bandwidth or (
        max_nearest_distance == min_bandwidth and not profile(np.ones(1))[0]
    ):
        min_bandwidth *= _NPFDA_BANDWIDTH_RATIO
    return np.asarray(min_bandwidth * _NPFDA_BANDWIDTH_RATIO ** np.arange(_NPFDA_BANDWIDTH_COUNT))


def compute_kernel_bandwidth_factor(kernel_like: KernelLike) -> float:
    """Return fda.usc's factor on distance quantiles, which makes all kernels smooth equally.

    It is (∫K² / (∫u²K)²)^(1/5) / 1.351, over [0, 1], or over [0, 4] for an unbounded kernel.
    """
    kernel = resolve_kernel(kernel_like)
    u, weights = build_gauss_rule(np.linspace(0, 4 if kernel.unbounded else 1, 9), 12)
    kernel_values = kernel.function(u)
    roughness, second_moment = weights @ kernel_values**2, weights @ (u**2 * kernel_values)
    return float((roughness / second_moment**2) ** 0.2 / _USC_BANDWIDTH_DIVISOR)


def build_usc_bandwidths(
    neighbor_index: NeighborIndex,
    kernel: KernelLike,
    symmetric: bool,
    levels: ArrayLike,
    count: int,
) -> FloatArray:
    """Return `count` evenly spaced bandwidths, as in fda.usc's `h.default`.

    They span the scaled distance quantiles at the first and last of `levels`. The quantiles are of
    R's type 4, in the full n × n matrix with an infinite diagonal. `symmetric` selects the factor
    of the symmetric version of `kernel`.
    """
    # A symmetric kernel has half the height of its one-sided version, over twice the support.
    factor = compute_kernel_bandwidth_factor(kernel) / (2**0.2 if symmetric else 1)
    ranks = np.ravel(levels) * len(neighbor_index) ** 2 - 1
    scaled_quantiles = _interpolate_ranked_distances(neighbor_index, ranks, 2) * factor
    return np.linspace(scaled_quantiles[0], scaled_quantiles[-1], count)


def compute_distance_quantile(neighbor_index: NeighborIndex, level: float) -> float:
    """Return the quantile at `level` (R's type 7) of the full n × n matrix, with its zero diagonal.

    A quantile that falls on the diagonal, or is 0, is replaced by the minimum positive distance.
    """
    n = len(neighbor_index)
    ranks = np.array([level * (n * n - 1) - n])
    return float(_interpolate_ranked_distances(neighbor_index, ranks, 2)[0])
