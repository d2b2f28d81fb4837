"""Exception and warning classes, and the emission of warnings."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType


class FdaknnError(Exception):
    """Base class of every exception that fdaknn raises.

    See Also
    --------
    InputError : An invalid value.
    InputTypeError : An unsupported type.
    """


class InputError(FdaknnError, ValueError):
    """Raised when data or an argument has an invalid value.

    It is also a `ValueError`.

    See Also
    --------
    InputTypeError : An unsupported type.
    FormulaError : The subclass for errors in a formula.
    """


class InputTypeError(FdaknnError, TypeError):
    """Raised when data or an argument has an unsupported type.

    It is also a `TypeError`.

    See Also
    --------
    InputError : An invalid value.
    """


class FormulaError(InputError):
    """Raised when a formula cannot be parsed, or one of its terms cannot be evaluated.

    It is also an `InputError`, and therefore a `ValueError`.
    """


class FdaknnWarning(UserWarning):
    """Category of every warning that fdaknn emits.

    Pass it as `category` to `warnings.filterwarnings` to silence these warnings or to raise them.
    """


# Messages emitted in the current `deduplicate_warnings` block; None outside such a block.
_emitted_warnings: ContextVar[set[str] | None] = ContextVar("emitted_warnings", default=None)
# The text that starts every message in the current `prefix_warnings` block.
_warning_prefix: ContextVar[str] = ContextVar("warning_prefix", default="")


@contextmanager
def prefix_warnings(prefix: str) -> Iterator[None]:
    """Start the message of each warning in the block with `prefix`."""
    token = _warning_prefix.set(prefix)
    try:
        yield
    finally:
        _warning_prefix.reset(token)


@contextmanager
def deduplicate_warnings() -> Iterator[None]:
    """Emit each distinct message at most once within the block.

    Use it around a call that evaluates the same data several times.
    """
    token = _emitted_warnings.set(set())
    try:
        yield
    finally:
        _emitted_warnings.reset(token)


def emit_warning(message: str) -> None:
    """Emit an FdaknnWarning, attributed to the caller of the outermost frame in this package."""
    if (emitted := _emitted_warnings.get()) is not None:
        if message in emitted:
            return
        emitted.add(message)
    package_directory = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    stack_level = caller_level = 1
    while frame is not None:
        stack_level += 1
        if frame.f_code.co_filename.startswith(package_directory):
            caller_level = stack_level
        frame = frame.f_back
    warnings.warn(_warning_prefix.get() + message, FdaknnWarning, stacklevel=caller_level)
