"""patsy's spline functions, which check their size before they allocate their basis."""

import inspect
import math
from typing import Any

import numpy as np
import patsy

from fdaknn._utils.validation import check_integer, ensure_list
from fdaknn.exceptions import InputError

# These limits are heuristics, and docs/speed.md states them.
# The maximum degree of `poly` and `bs`.
MAX_DEGREE = 100
# The maximum `df` of a spline, number of its `knots`, and number of columns of `te`.
_MAX_SPLINE_SIZE = 1000


def _check_spline_size(arguments: dict[str, Any]) -> None:
    """Raise InputError if the `arguments` of a spline, by parameter name, exceed a limit."""
    columns = arguments.get("args") or [arguments.get("x")]  # `te` takes several bases.
    shapes = [np.shape(column) or (1,) for column in columns]
    max_size = min(_MAX_SPLINE_SIZE, shapes[0][0])
    reason = " (the number of rows)" * (max_size < _MAX_SPLINE_SIZE)
    if arguments.get("df") is not None:
        check_integer("df", arguments["df"], 0, max_size, reason)
    check_integer("degree", arguments.get("degree", 0), 0, MAX_DEGREE)
    ensure_list(arguments.get("knots"), "knots", max_size)
    if (column_count := math.prod(math.prod(shape[1:]) for shape in shapes)) > max_size:
        raise InputError(f"it may have at most {max_size:,} columns{reason}; got {column_count:,}")


def _limit_spline_size(spline: Any) -> Any:
    """Return the patsy stateful transform `spline`, with a check of its size."""
    transform_class = spline.__patsy_stateful_transform__
    signature = inspect.signature(transform_class.memorize_chunk)

    def memorize_chunk(*arguments: Any, **keywords: Any) -> None:
        _check_spline_size(signature.bind(*arguments, **keywords).arguments)
        transform_class.memorize_chunk(*arguments, **keywords)

    members = {"memorize_chunk": memorize_chunk}
    return patsy.stateful_transform(type(transform_class.__name__, (transform_class,), members))


# The spline functions of linear terms, by name.
SPLINES = {name: _limit_spline_size(getattr(patsy, name)) for name in ("bs", "cr", "cc", "te")}
