"""The right-hand side of a formula, as arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from fdaknn._curves.curves import Curves
from fdaknn._utils.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Predictors:
    """The predictors of some rows: the curves of each distance term, and the linear terms.

    `inputs` has one `Curves` for each distance term. The columns of `z[row, column]` have mean 0
    and variance 1 over the training rows. `offset[row]` is a linear term whose coefficient is 1.
    `perturb_completions` yields blocks of repeated indices of incomplete rows, with copies of
    those rows that are completed differently.
    """

    inputs: tuple[Curves, ...]
    z: FloatArray
    offset: FloatArray | None = field(default=None, kw_only=True)
    perturb_completions: Callable[[], Iterator[tuple[IntArray, Predictors]]] | None = field(
        default=None, kw_only=True
    )

    def __len__(self) -> int:
        return len(self.z)

    @property
    def unexplained_fraction(self) -> FloatArray:
        """Each row's unexplained fraction, averaged over `inputs`; 0 for fully observed curves."""
        fractions = [
            curves.unexplained_fraction
            for curves in self.inputs
            if curves.unexplained_fraction is not None
        ]
        return np.asarray(sum(fractions, np.zeros(len(self))) / max(len(self.inputs), 1))

    def take_predictors(self, rows: IntArray | slice) -> Predictors:
        """Return the predictors at `rows`, without the fields of any subclass."""
        inputs = tuple(curves.take(rows) for curves in self.inputs)
        offset = None if self.offset is None else self.offset[rows]
        return Predictors(inputs, self.z[rows], offset=offset)


def get_offsets(predictors: Predictors) -> FloatArray:
    """Return the offset of each row of `predictors`, or zeros if there is none."""
    return np.zeros(len(predictors)) if predictors.offset is None else predictors.offset
