"""The base of the experiment file's tables, which words pydantic's findings for people."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from merbench.core.data.errors import InputError, suggest


class Table(BaseModel):
    """No value is converted: "5" and true are no numbers. A field's description says what to write in place."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    @classmethod
    def parse(cls, value: Any) -> Self:
        """Raise an `InputError` that starts with the first key at fault."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise InputError(cls._worded(error, value)) from None

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise InputError(f"write a table, not {value!r}")
        for key in value if cls.model_config["extra"] == "forbid" else ():
            if key not in cls.model_fields:
                raise _UnknownKey(key, suggest(str(key), cls.model_fields))
        return dict(value)

    @classmethod
    def _worded(cls, error: ValidationError, value: Any) -> str:
        problem = error.errors()[0]
        keys, cause = _keys(problem["loc"], value), problem.get("ctx", {}).get("error")
        if isinstance(cause, _UnknownKey):
            return f'{".".join([*keys, str(cause.args[0])])}: no key "{cause.args[0]}" here. {cause.args[1]}'
        if problem["type"] == "missing":
            return f"{'.'.join([*keys, str(problem['loc'][-1])])} must be given"
        if cause:
            text = str(cause)
        elif problem["loc"] and (field := cls.model_fields.get(str(problem["loc"][0]))) and field.description:
            text = f"write {field.description}, not {_shortened(value[keys[0]])}"
        else:
            text = f"{problem['msg'].replace('Input', 'it', 1)}, not {_shortened(problem['input'])}"
        return ": ".join(filter(None, [".".join(keys), text]))


class _UnknownKey(ValueError):
    """Holds the key and the advice."""


def _keys(location: tuple[int | str, ...], value: Any) -> list[str]:
    """The part of pydantic's location that names keys of the file. The rest names positions and types."""
    keys = []
    for key in location:
        if not isinstance(value, Mapping) or key not in value:
            break
        keys.append(str(key))
        value = value[key]
    return keys


def _shortened(value: Any) -> str:
    return text if len(text := repr(value)) <= 80 else f"{text[:79]}…"
