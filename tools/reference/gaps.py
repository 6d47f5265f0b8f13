"""Compares a docstring with the code that it describes."""

import inspect
from typing import Any

from typing_extensions import is_protocol

from merbench.report import docstrings


def gaps(thing: Any, *, with_constructor: bool = True) -> list[str]:
    """List what the docstring of a class or a function lacks, and what it names although that doesn't exist.

    Parameters
    ----------
    thing : class or function
    with_constructor : bool
        Whether a class must explain its constructor's arguments, under Parameters or, for a record, under Attributes.
    """
    docstring, arguments = docstrings.own_docstring(thing), _arguments(thing)
    listed, attributes = docstrings.items(docstring), docstrings.items(docstring, ("Attributes",))
    explained = {name for name, item in (listed | attributes).items() if item.meaning}
    if inspect.isclass(thing):
        listed = docstrings.own_parameters(thing)
        explained |= docstrings.meanings(thing).keys()
    wanted = dict.fromkeys([*(arguments if with_constructor else ()), *attributes])
    return [
        *([] if docstrings.sections(docstring)[0][1] else ["it has no description"]),
        *(f"{name} is not explained" for name in wanted if name not in explained),
        *(f"there is no parameter {name}" for name in listed if name not in arguments),
        *(f"there is no attribute {name}" for name in attributes if not _has_attribute(thing, name)),
    ]


def _arguments(thing: Any) -> list[str]:
    if inspect.isclass(thing) and not _has_constructor(thing):
        return []
    return [docstrings.public_name(name) for name in inspect.signature(thing).parameters if name not in ("self", "cls")]


def _has_constructor(owner: type) -> bool:
    """An interface or an exception may have only the one that Python gives it."""
    written = any(inspect.isfunction(getattr(owner, name)) for name in ("__init__", "__new__"))
    return written and not is_protocol(owner)


def _has_attribute(owner: Any, name: str) -> bool:
    """One that the constructor sets can be seen only in its code."""
    declared = any(name in inspect.get_annotations(base) for base in owner.__mro__)
    set_by_it = inspect.isfunction(owner.__init__) and name in owner.__init__.__code__.co_names
    return declared or hasattr(owner, name) or set_by_it
