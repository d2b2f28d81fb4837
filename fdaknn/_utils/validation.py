"""Validation of scalar arguments, and of the length of lists."""

import numbers
from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np

from fdaknn._utils.formatting import format_items
from fdaknn.exceptions import InputError

# The maximum lengths of lists, which docs/speed.md states. All are heuristics.
# Any list or sequence.
MAX_LIST_LENGTH = 1_000_000
# The maximum length of a range that is expanded to a vector. docs/speed.md states it.
_MAX_RANGE_LENGTH = 10**7
# An option that may have a value for each row or time step, such as `k` or `horizon`.
MAX_OPTION_LENGTH = 100_000
# Other lists of candidates, such as `ridge` or `n_clusters`, where each value costs a pass.
MAX_CANDIDATE_COUNT = 2_000


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise InputError if `value`, the argument called `name`, is not one of `choices`."""
    if not isinstance(value, str | numbers.Integral | None) or value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise InputError(f"{name} must be one of {allowed}; got {value!r}.")


def is_number(value: object) -> bool:
    """Return True if `value` is a real number other than a boolean or NaN."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and value == value


def check_integer(
    name: str, value: Any, minimum: int, maximum: float = np.inf, reason: str = ""
) -> int:
    """Return `value` as an int; raise InputError unless it is an integer in [`minimum`, `maximum`].

    Floats with integral values are accepted. In the message, `name` identifies the argument and
    `reason` follows the bounds.
    """
    if not (is_number(value) and minimum <= value <= maximum and float(value).is_integer()):
        bounds = f"from {minimum} to {maximum}" if maximum < np.inf else f"of at least {minimum}"
        raise InputError(
            f"{name} must be an integer {bounds}{reason}; got {format_items([value])}."
        )
    return int(value)


def check_positive(name: str, value: Any, *, allow_zero: bool = False) -> float:
    """Return `value` as a float; raise InputError unless it is finite and positive.

    Zero is accepted if `allow_zero` is True. `name` identifies the argument in the message.
    """
    if not (is_number(value) and value < np.inf and (value > 0 or (allow_zero and value == 0))):
        requirement = "zero or a positive number" if allow_zero else "a positive number"
        raise InputError(f"{name} must be {requirement}; got {format_items([value])}.")
    return float(value)


def ensure_list(value: Any, name: str = "A list", max_length: int = MAX_LIST_LENGTH) -> list[Any]:
    """Return the elements of an iterable as a list; wrap a scalar, string or 0-d array in one.

    Raise InputError, naming the argument `name`, if there are more than `max_length` elements.
    No more are read, so `value` may be a huge range or an infinite iterator.
    """
    if hasattr(value, "to_pylist"):  # Iterating over an Arrow array gives Arrow's scalars.
        value = value[: max_length + 1].to_pylist()
    if isinstance(value, str) or not np.iterable(value):
        return [value[()] if isinstance(value, np.ndarray) else value]
    elements = list(islice(value, max_length + 1))
    if len(elements) > max_length:
        raise InputError(f"{name} may have at most {max_length:,} values.")
    return elements


def check_range_size(values: object, name: str) -> None:
    """Raise InputError if `values`, the argument `name`, is a range too long to expand."""
    if isinstance(values, range) and values[_MAX_RANGE_LENGTH:]:  # `len` can overflow.
        raise InputError(f"{name} may have at most {_MAX_RANGE_LENGTH:,} values as a range.")
