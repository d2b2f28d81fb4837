"""Sharing of numpydoc parameter descriptions between public functions."""

import inspect
import re
from collections.abc import Callable

# The body of the Parameters section: the lines between its heading and the next blank line.
_PARAMETERS_SECTION = re.compile(r"(?<=^Parameters\n-{10}\n)(?:.+\n)+", re.MULTILINE)
# One entry of that section: "name : type" and its indented description.
_PARAMETER_ENTRY = re.compile(r"^(\w+) : .+\n(?: .+\n)+", re.MULTILINE)


def parse_parameter_docs(documented: object) -> dict[str, str]:
    """Return the entries of the Parameters section of `documented`'s docstring, by name."""
    section = _PARAMETERS_SECTION.search(inspect.cleandoc(documented.__doc__ or ""))
    return {
        entry[1]: entry[0] for entry in _PARAMETER_ENTRY.finditer(section[0] if section else "")
    }


def inherit_parameter_docs[F: Callable[..., object]](*sources: object) -> Callable[[F], F]:
    """Return a decorator that completes the Parameters section of a function or class.

    A parameter that the section omits gets its entry from the first of `sources` that documents
    it. The entries are sorted in signature order.
    """

    def decorate(target: F) -> F:
        if target.__doc__ is None:  # `python -OO` strips docstrings.
            return target
        entries: dict[str, str] = {}
        for documented in (target, *sources):
            entries = parse_parameter_docs(documented) | entries
        names = inspect.signature(target).parameters
        section = "".join(entries[name] for name in names if name != "self")
        target.__doc__ = _PARAMETERS_SECTION.sub(
            lambda _: section, inspect.cleandoc(target.__doc__), count=1
        )
        return target

    return decorate
