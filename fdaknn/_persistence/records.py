"""The record `{"type", "version", "state"}` that a pickle holds for each public object."""

import copy
import dataclasses
import pickle
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, Self, SupportsIndex, TypedDict

from fdaknn._persistence.registry import RECORD_TYPES, find_stored_name, resolve_location
from fdaknn._persistence.values import deserialize_value, serialize_value
from fdaknn.exceptions import InputError

FORMAT_VERSION = 3

type State = dict[str, Any]


class Record(TypedDict):
    """A stored object: its key in `RECORD_TYPES`, the format's version, and its plain state."""

    type: str
    version: int
    state: State


class Storable:
    """Mixin for classes that pickle as a `Record`. Each is listed in `RECORD_TYPES`.

    By default the state holds the fields of a dataclass, and is passed to the constructor as
    keywords. The keys of a state are part of the format.
    """

    def _to_state(self: Any) -> State:
        """Return the values from which `_from_state` rebuilds the object."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        """Return the object whose `_to_state` gave `state`."""
        return cls(**state)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if (name := find_stored_name(RECORD_TYPES, type(self))) is None:
            return super().__reduce_ex__(protocol)  # A user's subclass.
        state = self._to_state()
        record = Record(type=name, version=FORMAT_VERSION, state=serialize_value(state))
        if attributes := select_user_attributes(type(self), vars(self), exclude=state):
            # pickle sets these after it has built the object, so they may refer to it.
            return restore_record, (record,), attributes, None, None, restore_attributes
        return restore_record, (record,)

    # Without these, `copy` would rebuild the object from its record.
    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        vars(duplicate).update(copy.deepcopy(vars(self), memo))
        return duplicate


@dataclasses.dataclass(frozen=True)
class StorableFunction(Storable):
    """A function in `FUNCTIONS`, wrapped so that it pickles as a record.

    It is needed inside another library's object, into which `serialize_value` does not descend.
    """

    function: Callable[..., Any]

    def __call__(self, *arguments: object) -> Any:
        return self.function(*arguments)


def restore_record(record: Record) -> Storable:
    """Return the object that `record` describes.

    Stored pickles name this function by its module and name, so neither may change.
    """
    if record["version"] > FORMAT_VERSION:
        raise InputError(
            f"This {record['type']} was saved in format {record['version']}, by a newer fdaknn; "
            f"upgrade. This release reads formats up to {FORMAT_VERSION}."
        )
    cls: type[Storable] = resolve_location(RECORD_TYPES[record["type"]])
    return cls._from_state(deserialize_value(record["state"]))


def restore_attributes(instance: object, attributes: State) -> None:
    """Set the `attributes` that a user had added to `instance`.

    Pickles of such objects name this function too, so it may not move either.
    """
    vars(instance).update(attributes)


def select_user_attributes(
    cls: type, attributes: Mapping[str, Any], exclude: Collection[str]
) -> State:
    """Return those of an instance's `attributes` that neither `cls` defines nor `exclude` names."""
    return {
        name: value
        for name, value in attributes.items()
        if not (name in exclude or name in _list_assigned_names(cls) or hasattr(cls, name))
    }


@cache
def _list_assigned_names(cls: type) -> set[str]:
    """Return the attributes that methods of `cls` assign, and the cache that pandas attaches."""
    return {"_cache"}.union(*(getattr(base, "__static_attributes__", ()) for base in cls.__mro__))


def find_pickling_error(value: object) -> Exception | None:
    """Return the error that storing `value` in a record would raise, or None."""
    try:
        pickle.dumps(serialize_value(value))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        return error
    return None
