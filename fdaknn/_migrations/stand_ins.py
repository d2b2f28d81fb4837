"""Ways to make a class that an old pickle names load as the present object."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, cast

from fdaknn._persistence.records import (
    Record,
    State,
    restore_attributes,
    restore_record,
    select_user_attributes,
)
from fdaknn._persistence.registry import RECORD_TYPES, resolve_location

# The format whose states the migrations produce.
_TARGET_VERSION = 3


def restore_state(type_name: str, state: State) -> Any:
    """Return the object of the record type `type_name` with the format 3 `state`."""
    return restore_record(Record(type=type_name, version=_TARGET_VERSION, state=state))


def attach_migration(
    type_name: str,
    migrate_state: Callable[[State], State],
    old_attributes: Collection[str] | None = None,
) -> type:
    """Return the class of the record type `type_name`, enabled to load its old pickles.

    `migrate_state` converts the stored state to format 3. It runs in `__setstate__`, which old
    pickles call and records never do. If the stored state is the instance's attributes, pass as
    `old_attributes` those that the present class does not assign; any others are the user's.
    """

    def set_state(instance: object, state: State) -> None:
        vars(instance).update(vars(restore_state(type_name, migrate_state(state))))
        if old_attributes is not None:
            restore_attributes(instance, select_user_attributes(cls, state, old_attributes))

    cls: Any = resolve_location(RECORD_TYPES[type_name])
    cls.__setstate__ = set_state
    return cast(type, cls)


def attach_attribute_migration(type_name: str, state_keys: Mapping[str, str]) -> type:
    """Call `attach_migration` for a class whose old attributes have the given `state_keys`."""

    def migrate_state(state: State) -> State:
        return {key: state[name] for name, key in state_keys.items() if name in state}

    return attach_migration(type_name, migrate_state, state_keys)


def attach_dataclass_migration(type_name: str, *field_names: str) -> type:
    """Call `attach_migration` for a dataclass that stored its fields under the same names."""
    return attach_attribute_migration(type_name, {name: name for name in field_names})


def define_stand_in(migrate: Callable[[State], object]) -> type:
    """Return a class whose instances, when unpickled, become `migrate(stored_state)`.

    This serves old classes that have no record type of their own. `pickle` creates an instance
    before it reads the state, so the instance changes its class.
    """

    def set_state(instance: object, state: State) -> None:
        migrated = migrate(state)
        vars(instance).update(vars(migrated))
        instance.__class__ = type(migrated)

    return type("StandIn", (), {"__setstate__": set_state})


def define_dataclass_stand_in(dataclass: Callable[..., object], *stored_keys: str) -> type:
    """Return a stand-in for `dataclass`, whose fields were stored, in order, as `stored_keys`."""
    return define_stand_in(lambda state: dataclass(*(state[key] for key in stored_keys)))
