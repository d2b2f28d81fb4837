"""Specifications of intervals, and the conformal rank that attains a coverage level."""

from dataclasses import dataclass

import numpy as np

from fdaknn.exceptions import emit_warning


@dataclass(frozen=True)
class Coverage:
    """A coverage level, and whether it is simultaneous over a row's columns and over all rows."""

    level: float
    over_columns: bool = False
    over_rows: bool = False

    def count_simultaneous_bounds(self, n_rows: int, n_columns: int) -> int:
        """Return the number of bounds that must hold simultaneously."""
        return (n_rows if self.over_rows else 1) * (n_columns if self.over_columns else 1)

    def compute_pointwise_level(self, n_rows: int, n_columns: int) -> float:
        """Return the level that each bound needs, by Bonferroni's rule."""
        return 1 - (1 - self.level) / self.count_simultaneous_bounds(n_rows, n_columns)


@dataclass(frozen=True)
class IntervalRequest:
    """Validated interval arguments of `predict`.

    The last three fields apply to concentration bounds: `uniform_in_x` extends the bound to every
    possible query, `sigma` is the noise's sub-Gaussian parameter, and `lipschitz` is the regression
    function's Lipschitz constant.
    """

    method: str
    coverage: Coverage
    n_boot: int
    rng: np.random.Generator
    uniform_in_x: bool = False
    sigma: float = 0.0
    lipschitz: float = 0.0


def compute_conformal_rank(
    n: int,
    level: float,
    n_new: int = 1,
    sample_label: str = "independent training rows",
    quiet: bool = False,
) -> int | None:
    """Return the smallest rank r whose score, among `n`, bounds all `n_new` new scores at `level`.

    If even r = `n` is insufficient, return None. Unless `quiet`, also emit a warning that describes
    the `n` items by `sample_label`.
    """
    # For exchangeable scores the probability is the product of (r + j) / (n + 1 + j), j < n_new.
    ranks = np.arange(n, 0, -1.0)
    probabilities = np.cumprod(ranks / (ranks + n_new))
    if (valid_rank_count := np.count_nonzero(probabilities >= level * (1 - 1e-12))) > 0:
        return int(n + 1 - valid_rank_count)
    if quiet:
        return None
    min_count = int(np.ceil(n_new * level / (1 - level) - 1e-9))
    emit_warning(
        f"{n} {sample_label} are too few for level={level}, which needs at least {min_count:,}; "
        "the bounds are infinite, or for classes uninformative."
    )
    return None
