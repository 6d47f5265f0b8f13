"""Reads a method's class attributes and optional methods, and notices those that are misspelt."""

import inspect
from collections.abc import Callable
from difflib import get_close_matches
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from merbench.core.cache.origins import is_own
from merbench.core.data.errors import InputError
from merbench.core.methods.parameters import parameters_of

_ABSENT = object()


class WrongDeclaration(InputError):
    """A method declares something that merbench can't follow."""


class Declarations:
    """Answers questions about one instance. Each question also says which spelling is the right one."""

    def __init__(self, instance: Any) -> None:
        self._instance = instance
        self._attributes: dict[str, Any] = {}
        self._methods: set[str] = set()

    def value(self, name: str, annotation: Any, default: Any, expected: str) -> Any:
        """Give an attribute as that type. `expected` says in words what it may be."""
        self._attributes[name] = annotation
        if (value := getattr(self._instance, name, _ABSENT)) is _ABSENT:
            return default
        try:
            return _adapter(annotation).validate_python(value)
        except ValidationError:
            raise WrongDeclaration(f"`{name}` must be {expected}, not {value!r}") from None

    def flag(self, name: str, default: bool = False) -> bool:
        """Give an attribute that is true or false."""
        self._attributes[name] = bool
        return bool(getattr(self._instance, name, default))

    def offers(self, *methods: str) -> bool:
        """Whether it has all those methods."""
        self._methods.update(methods)
        return all(callable(getattr(self._instance, method, None)) for method in methods)

    def takes(self, method: str, argument: str) -> bool:
        """Whether a method has an argument of that name."""
        return accepts(self._instance, method, argument)

    def is_bypassed(self, method: str, by: str) -> bool:
        """Whether a subclass has its own `method`, and only inherits `by`, which knows nothing of that."""
        owners = (vars(base) for base in type(self._instance).__mro__)
        return next((by not in own for own in owners if method in own or by in own), False)

    def refuse_near_misses(self) -> None:
        """Raise `WrongDeclaration` for a name in the class that was surely meant to be one that was asked for."""
        target: type = type(self._instance)
        known = {*self._attributes, *self._methods, *parameters_of(target)}
        for base in filter(is_own, target.__mro__):
            for name, value in vars(base).items():
                meant = None if name.startswith("_") or name in known else self._meant_by(name, value)
                if meant and meant not in vars(base):
                    raise WrongDeclaration(
                        f'{base.__name__} has `{name}`, which merbench ignores. Did you mean "{meant}"? If not, '
                        f"rename it to `_{name}`."
                    )

    def _meant_by(self, name: str, value: Any) -> str | None:
        if inspect.isfunction(value):
            # Single words are left alone, since a helper may well be called transforms() or group().
            return _nearest(name, frozenset(method for method in self._methods if "_" in method), 0.9)
        meant = _nearest(name.lower(), frozenset(self._attributes), 0.85)
        return meant if meant and _could_be(value, self._attributes[meant]) else None


def accepts(instance: Any, method: str, argument: str) -> bool:
    """Whether a method has an argument of that name."""
    function = getattr(instance, method, None)
    return callable(function) and argument in _argument_names(getattr(function, "__func__", function))


def _could_be(value: Any, annotation: Any) -> bool:
    if annotation is bool or isinstance(value, property):
        return isinstance(value, bool | property)
    try:
        return _adapter(annotation).validate_python(value) is not None
    except ValidationError:
        return False


@cache
def _nearest(name: str, known: frozenset[str], likeness: float) -> str | None:
    return next(iter(get_close_matches(name, known, 1, likeness)), None)


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


@cache
def _argument_names(function: Callable[..., Any]) -> frozenset[str]:
    try:
        return frozenset(inspect.signature(function).parameters)
    except ValueError:  # A compiled function without a signature.
        return frozenset()
