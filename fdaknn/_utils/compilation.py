"""Decorators that compile inner loops with Numba, and invalidation of its on-disk cache."""

import gc
import hashlib
import numbers
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numba

# Options of every compiled function. The fastmath flags allow sums to be reassociated, so that
# they vectorise, but preserve the semantics of infinities.
_NUMBA_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


def compile_cached[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls. The result is cached on disk and releases the GIL."""
    try:
        dispatcher = numba.njit(cache=True, **_NUMBA_OPTIONS)(function)
    except RuntimeError:  # Numba found no writable cache directory, not even the user's.
        return cast(F, numba.njit(**_NUMBA_OPTIONS)(function))
    # Numba invalidates the cache only when the function's source file changes, although the
    # machine code includes helpers from other files. It has no public API for more dependencies.
    if cache_index := getattr(getattr(dispatcher, "_cache", None), "_cache_file", None):
        cache_index._source_stamp = (cache_index._source_stamp, _hash_module(function.__module__))
    dispatcher.compile = _pause_garbage_collection()(dispatcher.compile)
    return cast(F, dispatcher)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable garbage collection, which would otherwise take a fifth of the compilation time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _hash_module(module_name: str) -> bytes:
    """Return a SHA-256 digest of a module's source, numeric globals and imported compiled code.

    The decorators count as compiled code, so a change in `_NUMBA_OPTIONS` changes the digest too.
    """
    module = sys.modules[module_name]
    digest = hashlib.sha256(Path(module.__file__ or "").read_bytes())
    for value in list(vars(module).values()):
        if isinstance(value, numbers.Number):
            digest.update(repr(value).encode())
        elif (source_module := _get_dependency_module(value)) not in (None, module_name):
            digest.update(_hash_module(source_module))
    return digest.digest()


def _get_dependency_module(value: object) -> str | None:
    """Return the name of the module whose code the global `value` can add to a compiled function.

    That applies to fdaknn modules, compiled functions and the decorators here; otherwise None.
    """
    if isinstance(value, ModuleType):
        return value.__name__ if value.__name__.startswith("fdaknn.") else None
    module_name: str | None = getattr(value, "__module__", None)
    is_compiled = type(value).__module__.startswith("numba.") or module_name == __name__
    if is_compiled and module_name and not module_name.startswith("numba"):
        return module_name
    return None


def compile_helper[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only other compiled functions call.

    It must not allocate: it runs without reference counting, whose atomic updates would cause
    contention between threads that share an array.
    """
    return cast(F, numba.njit(no_cpython_wrapper=True, _nrt=False, **_NUMBA_OPTIONS)(function))


def compile_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile like `compile_helper`, and force inlining where call overhead would dominate."""
    options = {"no_cpython_wrapper": True, "_nrt": False, "forceinline": True}
    return cast(F, numba.njit(**options, **_NUMBA_OPTIONS)(function))
