"""The weights of queries on the training rows, as a matrix in factored form."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fdaknn._utils.arrays import FloatArray
from fdaknn._utils.memory import check_memory

type DenseOrSparse = FloatArray | sparse.csr_array


def _to_dense(matrix: DenseOrSparse) -> FloatArray:
    """Return `matrix` as a NumPy array."""
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())


@dataclass(frozen=True)
class WeightMatrix:
    """A matrix `[query, training row]`: the sum of `left @ right` over the pairs in `factors`.

    Duplicate curves and linear terms make the matrix dense while its factors stay small. A right
    factor of None is the identity.
    """

    factors: tuple[tuple[DenseOrSparse, DenseOrSparse | None], ...]

    def __add__(self, other: WeightMatrix) -> WeightMatrix:
        return WeightMatrix(self.factors + other.factors)

    def __mul__(self, scalar: float) -> WeightMatrix:
        return WeightMatrix(tuple((left * scalar, right) for left, right in self.factors))

    def __matmul__(self, values: DenseOrSparse) -> FloatArray:
        parts = (
            left @ (values if right is None else right @ values) for left, right in self.factors
        )
        return np.asarray(sum(map(_to_dense, parts)))

    def multiply_transposed(self, by_query: FloatArray) -> FloatArray:
        """Return the transpose of the matrix times `by_query` `[query, column]`."""
        parts = ((left.T @ by_query, right) for left, right in self.factors)
        return np.asarray(sum(part if right is None else right.T @ part for part, right in parts))

    def tocsr(self) -> sparse.csr_array:
        """Return the matrix multiplied out. Raise InputError if it would not fit in memory."""
        total = None
        for left, right in self.factors:
            if right is not None:
                row_lengths = np.asarray((right != 0).sum(axis=1), dtype=float)
                entry_count = np.minimum((left != 0) @ row_lengths, right.shape[1]).sum()
                check_memory(
                    30 * entry_count, "Listing these weights", "Ask for fewer rows at once."
                )
            part = sparse.csr_array(left if right is None else left @ right)
            total = part if total is None else total + part
        return total
