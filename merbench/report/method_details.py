"""What ``merbench show`` says about one method."""

import inspect
import json
import re
import types
import typing
from typing import Any, NamedTuple

from rich.table import Table
from typing_extensions import is_typeddict

from merbench.core.cache.pretrained import PretrainedModel
from merbench.core.methods.parameters import REQUIRED, parameters_of, plain
from merbench.core.methods.registry import Entry
from merbench.report import docstrings
from merbench.report.terminal import console, table

# A longer cell shifts the rest of its own line, and not the other lines.
_WIDEST_COLUMN = 40


class ParameterLine(NamedTuple):
    """One parameter, in words. The `meaning` is empty if no docstring explains it."""

    name: str
    type: str
    default: str
    meaning: str


def parameter_lines(target: type) -> list[ParameterLine]:
    """Give a line for each parameter of a method's class, in the order of its constructor."""
    known, meanings = parameters_of(target), docstrings.meanings(target)
    lines = [
        ParameterLine(
            name,
            _type_name(own.annotation),
            "required" if own.default is REQUIRED else json.dumps(plain(own.default)),
            meanings.get(name, ""),
        )
        for name, own in known.items()
    ]
    # If the constructor takes **options, only the docstring can say which there are.
    for argument in inspect.signature(target).parameters.values():
        if argument.kind is argument.VAR_KEYWORD:
            others = {name: item for name, item in docstrings.own_parameters(target).items() if name not in known}
            lines += [ParameterLine(name, item.type, "", item.meaning) for name, item in others.items()]
    return lines


def show_method(entry: Entry) -> None:
    """Print what a method is, where it comes from, and its parameters."""
    target, method, screen = entry.load(), entry.method, console()
    screen.print(f"{entry.kind} {method.name}: {method.summary}".removesuffix(": "), style="bold", soft_wrap=True)
    for heading, text in (
        ("Provider", entry.provider),
        ("Fidelity", method.fidelity),
        ("Ours", method.ours),
        ("Reference", method.reference),
    ):
        if text:
            screen.print(f"{heading}: {text}", soft_wrap=True)
    if description := docstrings.without_parameters(docstrings.own_docstring(target)):
        screen.print(f"\n{_with_joined_lines(description)}", soft_wrap=not screen.is_terminal)
    screen.print()
    if not (lines := parameter_lines(target)):
        screen.print("It has no parameters.")
    elif screen.is_terminal:
        screen.print(_folded(lines, screen.width))
    else:
        screen.print(_unfolded(lines), soft_wrap=True)


def _with_joined_lines(text: str) -> str:
    """Put each paragraph of prose on one line, so that it can be folded to any width. Lists and code stay."""
    is_laid_out = re.compile(r"^(\s|[-*+] |\d+\. |---|>>>|```)", re.MULTILINE).search
    return "\n\n".join(own if is_laid_out(own) else own.replace("\n", " ") for own in text.split("\n\n"))


def _headings(lines: list[ParameterLine]) -> ParameterLine:
    return ParameterLine("Parameter", "Type", "Default", "Meaning" if any(line.meaning for line in lines) else "")


def _folded(lines: list[ParameterLine], width: int) -> Table:
    result = table(_headings(lines), lines)
    name, type_name, default, _ = result.columns
    # One long list of choices would otherwise take the room of all the meanings.
    name.no_wrap, type_name.max_width, default.max_width = True, max(width // 6, 14), max(width // 8, 12)
    return result


def _unfolded(lines: list[ParameterLine]) -> str:
    """In a file or a pipe, each parameter has one line, so that a search for its name finds all about it."""
    lines = [_headings(lines), *lines]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _type_name(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _type_name(arguments[0])
    if annotation is PretrainedModel:
        return "hub name or folder"
    if is_typeddict(annotation):
        return "{ " + ", ".join(annotation.__annotations__) + " }"
    if origin is typing.Literal:
        return " | ".join(map(json.dumps, arguments))
    if origin in (typing.Union, types.UnionType):
        return " | ".join(_type_name(argument) for argument in arguments if argument is not type(None))
    if origin in (list, tuple) and arguments:
        return f"list of {_type_name(arguments[0])}".replace("list of list of list of float", "polygons")
    return "table" if origin is dict else getattr(annotation, "__name__", str(annotation)).lower()
