"""Validation of the `rng` argument, and its conversion to a generator or an integer seed."""

import numpy as np

from fdaknn._utils.validation import check_integer, is_number
from fdaknn.exceptions import InputError

type Seed = int | np.random.Generator | None


def make_generator(rng: Seed) -> np.random.Generator:
    """Return a random generator for `rng`, or raise InputError if NumPy does not accept it."""
    try:
        return np.random.default_rng(rng)
    except TypeError, ValueError:
        raise InputError(f"rng must be a seed, a numpy Generator or None; got {rng!r}.") from None


def make_seed(rng: Seed) -> int:
    """Return an integer seed that can be stored: `rng` if it is a number, else a draw from it."""
    if is_number(rng):
        return check_integer("rng", rng, 0)
    return int(make_generator(rng).integers(2**62))
