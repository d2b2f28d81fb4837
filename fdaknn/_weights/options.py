"""The options that define how distances become weights, and their validation."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.formatting import format_value
from fdaknn._utils.validation import (
    MAX_CANDIDATE_COUNT,
    MAX_OPTION_LENGTH,
    check_choice,
    check_integer,
    check_positive,
    ensure_list,
)
from fdaknn._weights.kernels import Kernel, KernelFunction, resolve_kernel
from fdaknn._weights.rank_weights import RANK_WEIGHT_FAMILIES
from fdaknn.exceptions import InputError


@dataclass(frozen=True, kw_only=True)
class WeightingOptions:
    """Options for weighting the k nearest curves. `fregre_knn` documents the fields."""

    k: int | Iterable[int] | None = None
    kernel: str | KernelFunction = "epanechnikov"
    window: str = "midpoint"
    rank_weights: str | Iterable[float] | None = None
    mutual: bool = False
    ties: str = "share"

    # The name of the option that sets a neighbourhood's size, and whether it is a bandwidth.
    size_name: ClassVar[str] = "k"
    has_fixed_bandwidth: ClassVar[bool] = False

    def check_weighting_options(self) -> None:
        """Raise InputError if an option is invalid, or conflicts with `rank_weights`."""
        check_choice("window", self.window, ("midpoint", "kth"))
        check_choice("ties", self.ties, ("share", "all"))
        check_choice("mutual", self.mutual, (False, True))
        defaults = (WeightingOptions.kernel, WeightingOptions.window, WeightingOptions.ties)
        has_defaults = (self.resolved_kernel.name, self.window, self.ties) == defaults
        if self.resolved_rank_weights is not None and not has_defaults:
            raise InputError(
                "rank_weights cannot be combined with kernel, window or ties; omit those."
            )

    @cached_property
    def resolved_kernel(self) -> Kernel:
        """The `Kernel` that the option `kernel` specifies."""
        return resolve_kernel(self.kernel)

    @cached_property
    def resolved_rank_weights(self) -> str | tuple[float, ...] | None:
        """The validated `rank_weights`: a family's name, a tuple of weights, or None."""
        requested = self.rank_weights
        if requested is None or isinstance(requested, str):
            check_choice(
                "rank_weights, if not a sequence,", requested, (*RANK_WEIGHT_FAMILIES, None)
            )
            return requested
        weights = tuple(
            check_positive("Each rank weight", w, allow_zero=True)
            for w in ensure_list(requested, "rank_weights", MAX_OPTION_LENGTH)
        )
        if not any(weights):
            raise InputError("rank_weights must hold at least one positive weight.")
        return weights

    @property
    def includes_all_ties(self) -> bool:
        """Whether every curve in the kernel's support gets its full weight, as in R."""
        return self.ties == "all"

    @property
    def is_untruncated(self) -> bool:
        """Whether the kernel is not truncated, so that every training curve gets a weight."""
        return self.resolved_kernel.unbounded and (
            self.has_fixed_bandwidth or self.includes_all_ties
        )

    @property
    def supports_series_sweep(self) -> bool:
        """Whether `sweep_series_kernel` can compute the estimates at all sizes in one pass."""
        return bool(self.resolved_kernel.series) and not (
            self.is_untruncated or self.mutual or self.resolved_rank_weights
        )

    def resolve_sizes(self, n: float = np.inf) -> FloatArray | None:
        """Return the requested values of k or h, unique and ascending, or None to search.

        Raise InputError if a value is invalid, or if k exceeds the `n` training rows or the number
        of rank weights. With a sequence of rank weights, k defaults to its length.
        """
        requested = getattr(self, self.size_name)
        limit_reason = " (the number of complete training rows)"
        if isinstance(self.resolved_rank_weights, tuple):
            count = len(self.resolved_rank_weights)
            if count > n:
                raise InputError(
                    f"rank_weights has {count} weights, but there are {n} training rows."
                )
            n, limit_reason = count, " (the number of rank weights)"
            requested = n if requested is None else requested
        if requested is None:
            return None
        max_length = MAX_CANDIDATE_COUNT if self.has_fixed_bandwidth else MAX_OPTION_LENGTH
        if not (values := ensure_list(requested, self.size_name, max_length)):
            raise InputError(f"{self.size_name} has no candidates; give some, or None to search.")
        if self.has_fixed_bandwidth:
            return np.unique([check_positive("h", h) for h in values])
        return np.unique([float(check_integer("k", k, 1, n, limit_reason)) for k in values])

    def describe_weighting(self) -> str:
        """Return a description of the weighting, for summaries."""
        text = f"{self.resolved_kernel.name} kernel"
        if not self.has_fixed_bandwidth:
            text += f", {self.window} window"
        if (weights := self.resolved_rank_weights) is not None:
            text = f"{weights if isinstance(weights, str) else 'given'} rank weights"
        return f"{text}, mutual neighbours" if self.mutual else text

    def describe_size(self, size: float, n: int) -> tuple[str, str]:
        """Return a summary's (label, text) for the selected `size`, with `n` training rows."""
        if self.has_fixed_bandwidth:
            return "Bandwidth, h", format_value(size)
        return "Neighbours, k", f"{size:.0f} (k/n = {format_value(size / n)})"


@dataclass(frozen=True, kw_only=True)
class BandwidthOptions(WeightingOptions):
    """Options for weighting curves by a kernel of fixed bandwidth `h`.

    The options that depend on ranks are removed from the constructor.
    """

    h: float | Iterable[float] | None = None
    k: None = field(default=None, init=False)
    window: str = field(default=WeightingOptions.window, init=False)
    rank_weights: None = field(default=None, init=False)
    mutual: bool = field(default=False, init=False)
    ties: str = field(default=WeightingOptions.ties, init=False)

    size_name = "h"
    has_fixed_bandwidth = True
