"""Result objects whose fields have R's names."""

import copy
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

import numpy as np

from fdaknn._persistence.records import State, Storable
from fdaknn._rcompat.inputs import to_positional_array
from fdaknn._rcompat.options import to_snake_case
from fdaknn._results.classification import ClassificationFit
from fdaknn._utils.formatting import format_items, format_value
from fdaknn.exceptions import FdaknnError


class UnknownFieldError(FdaknnError, KeyError, AttributeError):
    """Raised when a `Result` has no field of the requested name."""

    def __str__(self) -> str:
        return str(self.args[0])


class LazyField(Storable):
    """A field computed on first use as `function(*arguments)`; arguments may be lazy fields too."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.function, self.arguments = function, arguments

    @cached_property
    def value(self) -> object:
        """The result of the call, cached."""
        return self.function(*map(_resolve_field, self.arguments))

    def _to_state(self) -> State:
        # The cached value is omitted, because it may be an n × n matrix.
        return {"function": self.function, "arguments": self.arguments}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(state["function"], *state["arguments"])


def _resolve_field(field: object) -> object:
    """Return the value of `field` if it is a `LazyField`, and otherwise `field` itself."""
    return field.value if isinstance(field, LazyField) else field


def _read_attribute(source: object, name: str) -> object:
    """Return the attribute `name` of `source`, as an array unless it is a scalar or None."""
    if isinstance(source, ClassificationFit):
        source = source._with_held_out_scores()
    value = attrgetter(name)(source)
    return value if value is None or np.isscalar(value) else to_positional_array(value)


def build_attribute_fields(
    source: object, attribute_names: Mapping[str, str]
) -> dict[str, LazyField]:
    """Return lazy fields that read `source`; `attribute_names` maps R's names to attributes."""
    return {
        field: LazyField(_read_attribute, source, name) for field, name in attribute_names.items()
    }


class Result(Storable):
    """The equivalent of an R list: `result["Predicted.values"]` or `result.predicted_values`.

    Vectors are arrays in the order of the curves. Printing a result lists all its fields.

    Parameters
    ----------
    title : str
        The first line of the printed result.
    fields : mapping
        The value or `LazyField` for each of R's field names.
    headline : collection of str or mapping, default=()
        The fields whose values are printed. A mapping also gives a remark to print after each.
    """

    def __init__(
        self, title: str, fields: Mapping[str, object], headline: Collection[str] = ()
    ) -> None:
        self._title, self._fields = title, dict(fields)
        self._headline = headline if isinstance(headline, Mapping) else dict.fromkeys(headline, "")

    def _to_state(self) -> State:
        return {"title": self._title, "fields": self._fields, "headline": self._headline}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        result = object.__new__(cls)
        Result.__init__(result, state["title"], state["fields"], state["headline"])
        return result

    def copy_with_fields(
        self, fields: Mapping[str, object], headline: Collection[str] = ()
    ) -> Self:
        """Return a copy with `fields` added or replaced, and with `headline` printed first."""
        result = copy.copy(self)
        result._fields = {
            **fields,
            **{name: value for name, value in self._fields.items() if name not in fields},
        }
        result._headline = {**dict.fromkeys(headline, ""), **self._headline}
        return result

    def __getitem__(self, name: str) -> Any:
        # An exact match takes precedence, because some names differ only in case (H and h).
        matches = (
            candidate
            for candidate in self._fields
            if to_snake_case(candidate) == to_snake_case(str(name))
        )
        field = name if name in self._fields else next(matches, None)
        if field is None:
            names = format_items(self._fields, 30)
            raise UnknownFieldError(f"There is no field {name!r}; there are {names}.")
        return _resolve_field(self._fields[field])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # pickle and copy look these up before `_fields` is set.
            raise AttributeError(name)
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *map(to_snake_case, self._fields)]

    def __repr__(self) -> str:
        lines = []
        for name, remark in self._headline.items():
            values = " ".join(map(format_value, np.ravel(self[name])))
            lines.append(f"{to_snake_case(name)}: {values} {remark}".rstrip())
        return "\n  ".join([self._title, *lines, f"fields: {', '.join(self._fields)}"])
