"""Array type aliases, and a rounding-tolerant argmin."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# An array of any dtype, for code that handles several dtypes identically.
type AnyArray = NDArray[Any]
type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.signedinteger[Any]]
type BoolArray = NDArray[np.bool_]

# Machine epsilon of float64.
EPS = float(np.finfo(np.float64).eps)
# Errors tie with the minimum within the sum of two tolerances: one relative to the minimum, and
# one relative to the largest finite error, which matters if the minimum is near 0. Heuristics.
_TIE_RTOL = 1e-10
_TIE_SCALE_RTOL = 1e-22


def find_first_minimum(errors: FloatArray) -> IntArray:
    """Return the first index along the last axis whose error equals the minimum up to rounding.

    `errors` must be non-negative. NaN is ignored; a slice that is all NaN gives 0.
    """
    minimum = np.fmin.reduce(errors, axis=-1, keepdims=True)
    max_finite = np.max(errors, axis=-1, keepdims=True, where=np.isfinite(errors), initial=0.0)
    threshold = minimum * (1 + _TIE_RTOL) + _TIE_SCALE_RTOL * max_finite
    indices: IntArray = np.argmax(errors <= threshold, axis=-1)
    return indices
