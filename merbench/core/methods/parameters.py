"""A method's parameters are its constructor's arguments. This reads them, and checks values against them."""

import inspect
import json
import math
import re
import sys
import typing
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from merbench.core.cache.pretrained import PretrainedModel
from merbench.core.data.errors import InputError, located, suggest
from merbench.core.data.storage import named_file

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Parameter:
    argument: str
    annotation: Any
    default: Any


@cache
def parameters_of(target: type) -> dict[str, Parameter]:
    """By public name: the argument ``lambda_`` is written ``lambda``."""
    namespace = getattr(inspect.getattr_static(target, "__init__"), "__globals__", {})
    factories = {f.name: f.default_factory for f in fields(target)} if is_dataclass(target) else {}
    found = {}
    for name, argument in inspect.signature(target).parameters.items():
        if argument.kind not in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL):
            factory = factories.get(name, MISSING)
            default = argument.default if factory is MISSING else factory()
            default = _redefined(target).get(name, default)
            annotation = _evaluate(
                argument.annotation, _home_of_field(target, name) if name in factories else namespace
            )
            found[name.removesuffix("_")] = Parameter(name, annotation, default)
    return found


def defaults_of(target: type) -> dict[str, Any]:
    """The default of each parameter that has one, as JSON can hold it."""
    return {name: plain(own.default) for name, own in parameters_of(target).items() if own.default is not REQUIRED}


def checked_arguments(target: type, given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Keyword arguments for `target`, of the annotated types. Relative paths start at `folder`."""
    known = parameters_of(target)
    arguments = dict(_redefined(target))
    for name, value in given.items():
        parameter = known.get(name.removesuffix("_"), Parameter(name, Any, None) if _is_open_ended(target) else None)
        if parameter is None:
            raise InputError(f'no parameter "{name}". {suggest(name, known)}')
        converted = _converted(name, value, parameter.annotation)
        try:
            arguments[parameter.argument] = _with_full_paths(name, converted, folder)
        except InputError as error:
            raise InputError(" ".join([str(error), *_advice(parameter)])) from None
    if missing := [name for name, p in known.items() if p.default is REQUIRED and p.argument not in arguments]:
        advice = [text for name in missing for text in _advice(known[name])]
        raise InputError(". ".join([f"{' and '.join(missing)} must be given", *advice]))
    for name, parameter in known.items():
        if isinstance(default := arguments.get(parameter.argument, parameter.default), PretrainedModel):
            arguments[parameter.argument] = _with_full_paths(name, default, folder)
    return arguments


def plain(value: Any) -> Any:
    """A value as JSON can hold it, for results and messages."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, str | int | float):
        return value
    # The usual text of a function or an object holds its address, which differs in every process.
    has_own_text = inspect.getattr_static(value, "__repr__") is not object.__repr__
    return getattr(value, "__qualname__", str(value) if has_own_text else type(value).__qualname__)


@cache
def _is_open_ended(target: type) -> bool:
    return any(own.kind is own.VAR_KEYWORD for own in inspect.signature(target).parameters.values())


@cache
def _redefined(target: type) -> dict[str, Any]:
    """A dataclass's subclass that writes ``epochs = 5`` means a new default, but its constructor ignores that."""
    found = {}
    for field in fields(target) if is_dataclass(target) else ():
        owner = next((base for base in target.__mro__ if field.name in vars(base)), None)
        if owner and field.init and field.name in inspect.signature(target).parameters:
            value = vars(owner)[field.name]
            declares = "__dataclass_fields__" in vars(owner) and field.name in inspect.get_annotations(owner)
            if not declares and not hasattr(value, "__get__"):
                found[field.name] = value
    return found


def _advice(parameter: Parameter) -> list[str]:
    """The text of ``Annotated[Path, Field(description=...)]``, which can say where to get a missing file."""
    notes = getattr(parameter.annotation, "__metadata__", ())
    return [note.description for note in notes if isinstance(note, FieldInfo) and note.description]


def _home_of_field(target: type, name: str) -> dict[str, Any]:
    """An inherited field's annotation is text that only the module of the class that declares it can read."""
    declaring = (base for base in target.__mro__ if "__dataclass_fields__" in vars(base))
    owner = next(base for base in declaring if name in inspect.get_annotations(base))
    return getattr(sys.modules.get(owner.__module__), "__dict__", {})


def _evaluate(annotation: Any, namespace: dict[str, Any]) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, namespace, include_extras=True)["value"]
    except NameError:  # The name is imported only for type checkers.
        return Any


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))
    except PydanticUserError:  # A dataclass or a model, which brings its own configuration.
        return TypeAdapter(annotation)


def _converted(name: str, value: Any, annotation: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        raise InputError(f"{name} = nan: it should be a number")
    try:
        return _adapter(annotation).validate_python(value, strict=True)
    except ValidationError:
        text = json.dumps(plain(value), ensure_ascii=False)
    try:
        # In strict JSON mode a list may become a tuple and a string a path, but "5" and true are not numbers.
        return _adapter(annotation).validate_json(text, strict=True)
    except ValidationError as error:
        raise InputError(f"{name} = {text}: {_what_is_wrong(value, error)}") from None


def _what_is_wrong(value: Any, error: ValidationError) -> str:
    problems = [(problem, str(problem["loc"][-1]) if problem["loc"] else "") for problem in error.errors()]
    for problem, key in sorted(problems, key=lambda pair: pair[0]["type"] == "missing"):
        if isinstance(value, Mapping) and problem["type"] in ("missing", "extra_forbidden"):
            return f'it needs "{key}"' if problem["type"] == "missing" else f'it takes no "{key}"'
        if isinstance(value, Mapping) and key in value:
            return f"{key} should be {problem['msg'].removeprefix('Input should be ')}"
    wanted = dict.fromkeys(re.sub("^(Input should be|Value error,) ", "", problem["msg"]) for problem, _ in problems)
    return f"it should be {' or '.join(wanted)}"


def _with_full_paths(name: str, value: Any, folder: Path) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_with_full_paths(name, item, folder) for item in value)
    if isinstance(value, PretrainedModel):
        with located(name):
            return value.fetched(folder)
    if isinstance(value, Path):
        path = (folder / value.expanduser()).absolute()
        if not path.exists():
            raise InputError(f"{name}: there is no {path}. Check the spelling; a relative path starts at {folder}.")
        return path
    if isinstance(value, str) and (file := named_file(value, folder)):
        return str(file)
    return value
