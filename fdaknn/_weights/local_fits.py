"""The models fitted to a query's neighbours: local constant, linear and quadratic."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from fdaknn._neighbors.neighbor_index import NeighborIndex
from fdaknn._neighbors.neighbor_lists import NeighborLists
from fdaknn._utils.arrays import AnyArray, FloatArray
from fdaknn._utils.formatting import format_value
from fdaknn._weights.local_polynomial import compute_polynomial_weights
from fdaknn._weights.weight_block import WeightBlock


@dataclass(frozen=True)
class LocalFit:
    """The local constant fit, a weighted mean, at each of the ascending `sizes` (k or h).

    A penalised fit has one candidate per size and entry of `ridges`, with ridges varying fastest.
    Without a penalty, `ridges` is a single NaN.
    """

    sizes: FloatArray
    ridges: FloatArray = field(default_factory=lambda: np.full(1, np.nan))

    degree: ClassVar[int | str] = 0
    # Whether weights can be negative. Such a fit needs more neighbours, and cannot use a sweep.
    has_signed_weights: ClassVar[bool] = False

    def __len__(self) -> int:
        return len(self.sizes) * len(self.ridges)

    def select_candidate(self, candidate: int) -> Self:
        """Return the fit with only the size and ridge of the candidate at index `candidate`."""
        size_index, ridge_index = divmod(candidate, len(self.ridges))
        return replace(
            self,
            sizes=self.sizes[size_index : size_index + 1],
            ridges=self.ridges[ridge_index : ridge_index + 1],
        )

    def tabulate_settings(self, size_name: str) -> dict[str, AnyArray]:
        """Return the columns "degree", `size_name` and "ridge", with one row per candidate."""
        sizes = np.repeat(self.sizes, len(self.ridges)).astype(int if size_name == "k" else float)
        ridges = np.tile(self.ridges, len(self.sizes))
        return {"degree": np.full(len(self), self.degree), size_name: sizes, "ridge": ridges}

    def build_weight_adjuster(
        self, neighbor_index: NeighborIndex, lists: NeighborLists
    ) -> Callable[[WeightBlock], WeightBlock]:
        """Return a function from the kernel weights of `lists` to this fit's weights.

        Its result has one variant per ridge.
        """
        return lambda weights: weights

    def format_description(self) -> str:
        """Return the text that this fit appends to the description of the kernel."""
        return ""


@dataclass(frozen=True)
class LocalLinear(LocalFit):
    """A local ridge regression on principal scores, with penalties relative to their variance.

    The default `ridges`, from 1e-7 to 1, are a heuristic grid.
    """

    ridges: FloatArray = field(
        default_factory=lambda: np.power(10.0, np.arange(-7, 1), dtype=float)
    )

    degree = 1
    has_signed_weights = True
    # Number of leading scores whose squares and pairwise products are also regressors.
    quadratic_score_count: ClassVar[int] = 0

    def build_weight_adjuster(
        self, neighbor_index: NeighborIndex, lists: NeighborLists
    ) -> Callable[[WeightBlock], WeightBlock]:
        query_scores = neighbor_index.score_map(lists.coords)
        return lambda weights: compute_polynomial_weights(
            weights,
            neighbor_index.slot_scores,
            query_scores,
            self.quadratic_score_count,
            self.ridges,
        )

    def format_description(self) -> str:
        return f", local linear with ridge {format_value(self.ridges[0])}"


class LocalQuadratic(LocalLinear):
    """A local linear fit plus the 15 products of five scores, about as many as its slopes."""

    degree = 2
    quadratic_score_count = 5


# The local fit for each value of the option `degree`.
LOCAL_FITS: dict[float | str, type[LocalFit]] = {0: LocalFit, 1: LocalLinear}
