"""The keys of a pipeline that name methods, and the ways in which a file may write their values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from merbench.core.data.errors import InputError

# In the order in which data passes through them, with the kind of method that each takes.
SLOTS = {
    "preprocess": "preprocess",
    "spotter": "spotter",
    "flow": "flow",
    "postflow": "preprocess",
    "augmenter": "augmenter",
    "features": "features",
    "adapter": "adapter",
    "classifier": "classifier",
}


@dataclass(frozen=True)
class Choice:
    """A stage as the file gives it: a name, or a table with ``use``."""

    use: str
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, value: Any) -> Choice:
        if isinstance(value, str):
            return cls(value)
        if isinstance(value, Mapping) and isinstance(value.get("use"), str):
            return cls(value["use"], {key: item for key, item in value.items() if key != "use"})
        raise InputError(f'write a method\'s name, or a table such as {{ use = "NAME", ... }}, not {value!r}')


def parse_steps(value: Any) -> tuple[Choice, ...]:
    """``"none"`` and ``[]`` leave a stage out, which is how a sweep compares with and without it."""
    if value is None or value == "none":
        return ()
    return tuple(map(Choice.parse, value)) if isinstance(value, list) else (Choice.parse(value),)


def parse_one(value: Any) -> tuple[Choice, ...]:
    """As `parse_steps`, for a stage that takes no list."""
    if isinstance(value, list) and value:
        raise InputError("this stage takes one method. To compare several, list them under `sweep`.")
    return parse_steps(value)
