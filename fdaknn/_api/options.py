"""Helpers that check the keyword arguments of public functions and pass them to a model spec."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Enum
from functools import wraps
from typing import Any, Final

from fdaknn._fitting.problems import fit_formula
from fdaknn._formula.design import Design
from fdaknn._formula.scope import get_caller_scope
from fdaknn._models.base.learner import Learner
from fdaknn._models.base.spec import ModelSpec
from fdaknn._utils.formatting import format_suggestion
from fdaknn.exceptions import InputError, InputTypeError


class Unset(Enum):
    """The type of `UNSET`."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "<unset>"


# The default of an option for which omitting it differs from passing the spec's default value.
UNSET: Final = Unset.UNSET


def check_keywords[**P, R](
    **error_messages: str,
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Return a decorator that rejects keywords that are not in the function's signature.

    A keyword in `error_messages` raises InputError with its message. Any other unknown keyword
    raises InputTypeError, which suggests the closest parameter name.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        parameters = inspect.signature(function).parameters
        names = [name for name in parameters if name != "self"]

        @wraps(function)
        def call_checked(*args: P.args, **kwargs: P.kwargs) -> R:
            for name in kwargs:
                if name in error_messages:
                    raise InputError(error_messages[name])
                if name not in names:
                    hint = format_suggestion(name, names)
                    raise InputTypeError(f"{function.__qualname__} has no option {name!r}.{hint}")
            return function(*args, **kwargs)

        return call_checked

    return decorate


def select_options(
    arguments: Mapping[str, Any], names: Iterable[str], exclude: Collection[str] = ()
) -> dict[str, Any]:
    """Return the entries of `arguments`, a function's `locals()`, whose keys are in `names`.

    Names in `exclude` and values that are `UNSET` are omitted.
    """
    return {
        name: arguments[name]
        for name in names
        if name not in exclude and arguments[name] is not UNSET
    }


def fit_from_arguments(
    default_spec: ModelSpec, arguments: Mapping[str, Any]
) -> tuple[Design, ModelSpec, Learner]:
    """Fit a model from `arguments`, the `locals()` of a fitting function.

    `arguments` holds `formula`, `data` and every option of `default_spec`. Formula names that are
    not in `data` are resolved in the nearest calling frame outside the package.
    """
    spec = default_spec.replace_options(select_options(arguments, default_spec.get_defaults()))
    return fit_formula(arguments["formula"], arguments["data"], spec, get_caller_scope())
