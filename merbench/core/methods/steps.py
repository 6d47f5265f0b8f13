"""Keeps a parameter from a step that was declared not to read it.

Such a step's result serves every value of that parameter. If it read one all the same, the others would be silently
ignored.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from merbench.core.data.errors import InputError

_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_USES = (
    *_OPERATORS, *(f"r{name}" for name in _OPERATORS), "lt", "le", "eq", "ne", "gt", "ge", "neg", "abs", "round",
    "bool", "int", "float", "index", "hash", "str", "format", "len", "iter", "getitem", "contains", "array", "fspath",
)  # fmt: skip


class _Hidden:
    def __init__(self, name: str, step: str) -> None:
        self._message = (
            f"{step} reads `{name}`, and its result is shared by all values of that. Mend `preparation_parameters` or "
            "`decision_parameters`."
        )

    def refuse(self, *_: object, **__: object) -> NoReturn:
        raise InputError(self._message)


for _use in _USES:
    setattr(_Hidden, f"__{_use}__", _Hidden.refuse)


@contextmanager
def hidden(instance: Any, names: Collection[str], step: str) -> Iterator[None]:
    """Make any use of those attributes inside raise an `InputError` that names the `step`."""
    kept = {name: getattr(instance, name) for name in names if name in getattr(instance, "__dict__", ())}
    for name in kept:
        object.__setattr__(instance, name, _Hidden(name, step))
    try:
        yield
    finally:
        for name, value in kept.items():
            object.__setattr__(instance, name, value)
