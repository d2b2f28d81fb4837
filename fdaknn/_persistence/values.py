"""Conversion of a record's state to built-in values and NumPy arrays, and back.

A value of any other supported type becomes `{TAG: kind, "parts": [...]}`. Values of unsupported
types, such as a user's splitter or function, are left to `pickle`, as are `Storable` objects,
which reduce to records of their own.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import MethodType, ModuleType, NoneType
from typing import Any

import numpy as np
from skfda import FDataGrid

from fdaknn._persistence.pandas_values import PANDAS_BUILDERS, decompose_pandas
from fdaknn._persistence.registry import (
    DATACLASSES,
    find_function_name,
    find_stored_name,
    resolve_function,
    resolve_location,
)
from fdaknn._persistence.skfda_values import get_fdatagrid_arguments

TAG = "fdaknn type"
_ATOMIC_TYPES = frozenset({NoneType, bool, int, float, complex, str, bytes})

_BUILDERS: dict[str, Callable[..., object]] = PANDAS_BUILDERS | {
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "objects": lambda items, shape: np.fromiter(items, object, len(items)).reshape(shape),
    "FDataGrid": lambda arguments: FDataGrid(**arguments),
    "dataclass": lambda name, fields: resolve_location(DATACLASSES[name])(*fields),
    "module": import_module,
    "function": resolve_function,
    "method": MethodType,
    "partial": lambda function, arguments, keywords: partial(function, *arguments, **keywords),
}


def serialize_value(value: object) -> Any:
    """Return `value` with each supported object in it replaced by a tagged dictionary."""

    def convert(item: Any, convert_child: Callable[[Any], Any]) -> Any:
        if type(item) is dict and TAG not in item and _are_atomic(item):
            return {key: convert_child(child) for key, child in item.items()}
        if (decomposed := _decompose(item)) is None:
            return item
        kind, *parts = decomposed
        return {TAG: kind, "parts": convert_child(parts)}

    return _convert_graph(value, convert)


def deserialize_value(serialized: object) -> Any:
    """Return the value that `serialize_value` turned into `serialized`."""

    def convert(item: Any, convert_child: Callable[[Any], Any]) -> Any:
        if type(item) is not dict:
            return item
        if TAG in item:
            return _BUILDERS[item[TAG]](*convert_child(item["parts"]))
        return {key: convert_child(child) for key, child in item.items()}

    return _convert_graph(serialized, convert)


def _convert_graph(root: object, convert: Callable[[Any, Callable[[Any], Any]], Any]) -> Any:
    """Apply `convert(item, convert_child)` below `root`, descending into lists and tuples.

    An object that is reached twice is converted once, so shared data are stored once.
    """
    # Holding each original keeps its id from being reused.
    converted_by_id: dict[int, tuple[object, object]] = {}

    def visit(item: Any) -> Any:
        if type(item) in _ATOMIC_TYPES:
            return item
        if type(item) in (list, tuple):
            return item if _are_atomic(item) else type(item)(map(visit, item))
        if id(item) not in converted_by_id:
            converted_by_id[id(item)] = item, convert(item, visit)
        return converted_by_id[id(item)][1]

    return visit(root)


def _are_atomic(items: Any) -> bool:
    """Return True if every item is None, a built-in number, a string or bytes."""
    return _ATOMIC_TYPES.issuperset(map(type, items))


def _decompose(value: Any) -> tuple[Any, ...] | None:
    """Return `(kind, *parts)` such that `_BUILDERS[kind](*parts)` rebuilds `value`, or None."""
    if type(value) is np.ndarray:
        is_plain = value.dtype != object or _are_atomic(value.flat)
        return None if is_plain else ("objects", list(value.flat), value.shape)
    if type(value) is dict:
        return "dict", list(value), list(value.values())
    if type(value) is FDataGrid:
        return "FDataGrid", get_fdatagrid_arguments(value)
    if type(value) is partial:
        return "partial", value.func, value.args, value.keywords
    if isinstance(value, ModuleType):
        return "module", value.__name__
    if name := find_function_name(value):
        return "function", name
    if isinstance(value, MethodType) and find_function_name(value.__func__):
        return "method", value.__func__, value.__self__
    if name := find_stored_name(DATACLASSES, type(value)):
        return "dataclass", name, [getattr(value, f.name) for f in dataclasses.fields(value)]
    return decompose_pandas(value)
