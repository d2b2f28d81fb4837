"""Errors about a table's layout, whose suggested arguments are tested before they are shown."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fdaknn.exceptions import InputError

# Arguments of `read_curves`. The indices in `skiprows` and `skipcols` add to those already skipped.
type Arguments = Mapping[str, Any]

# Number of index ranges in a suggested `skiprows` or `skipcols`; bounds the message's length.
_MAX_INDEX_RANGES = 20
# Number of errors that one suggestion may resolve; bounds the number of trial reads.
_MAX_CHAINED_ERRORS = 5


class LayoutError(InputError):
    """A description of a problem in a table, with the `candidates` that may resolve it.

    The likeliest candidate is the first. `explain_error` converts the error for the user.
    """

    def __init__(self, description: str, *candidates: Arguments) -> None:
        super().__init__(description)
        self.candidates = candidates


def explain_error(
    error: LayoutError, arguments: Arguments, read_table: Callable[[Arguments], str]
) -> InputError:
    """Return `error` with those of its candidates that read the table, and what each gives.

    `arguments` has the indices that the user skips. `read_table` reads with other arguments, and
    describes the result or raises. If the likeliest candidate fails, the others would give a table
    that is probably wrong, so none is suggested.
    """
    descriptions = [str(error)]
    suggestions: list[str] = []
    for candidate in error.candidates:
        further_descriptions, suggestion = _try_candidate(candidate, arguments, read_table)
        descriptions += [] if suggestions else further_descriptions
        suggestions += [suggestion] if suggestion else []
        if not suggestions:
            break
    remedy = [f"Pass {'; or '.join(suggestions)}."] if suggestions else []
    return InputError(" ".join([*dict.fromkeys(descriptions), *remedy]))


def _try_candidate(
    candidate: Arguments,
    arguments: Arguments,
    read_table: Callable[[Arguments], str],
) -> tuple[list[str], str | None]:
    """Read with `candidate`, adding the likeliest candidate of each further error.

    Return the descriptions of those errors, and the text of the suggestion or None if it fails.
    """
    descriptions = []
    suggested: dict[str, Any] = {}
    for _ in range(_MAX_CHAINED_ERRORS):
        for name, value in candidate.items():
            is_cumulative = name in ("skiprows", "skipcols", "na_values")
            previous: Any = suggested.get(name, arguments.get(name, ()))
            suggested[name] = sorted({*previous, *value}) if is_cumulative else value
        try:
            result = read_table(suggested)
        except InputError as error:
            descriptions.append(str(error))
            if not (isinstance(error, LayoutError) and error.candidates):
                break
            candidate = error.candidates[0]
        else:
            texts = [_format_argument(name, value) for name, value in suggested.items()]
            return descriptions, f"{', '.join(texts)} for {result}" if all(texts) else None
    return descriptions, None


def _format_argument(name: str, value: Any) -> str:
    """Return the source text of a keyword argument, or "" if it would be too long."""
    if name not in ("skiprows", "skipcols"):
        return f"{name}={value!r}".replace(", None)", ")")  # Omits the step of a slice.
    runs = np.split(value, np.flatnonzero(np.diff(value) > 1) + 1)
    parts = [f"*range({run[0]}, {run[-1] + 1})" if len(run) > 1 else str(run[0]) for run in runs]
    return f"{name}=[{', '.join(parts)}]" if len(parts) <= _MAX_INDEX_RANGES else ""
