"""Reads docstrings in the numpydoc format, which explain the parameters of methods and of public names."""

import inspect
import re
import textwrap
from typing import Any, NamedTuple

PARAMETER_SECTIONS = ("Parameters", "Other Parameters")
_HEADING = re.compile(r"^(\w[\w ]*?) *\n-{3,} *$", re.MULTILINE)
# A line that starts at the left edge, and the indented or blank lines below it.
_ITEM = re.compile(r"^(\S.*)((?:\n(?:[ \t].*)?$)*)", re.MULTILINE)


class Item(NamedTuple):
    """What a docstring says about one name. Both texts are on one line, and may be empty."""

    type: str
    meaning: str


def own_docstring(thing: Any) -> str:
    """Give the docstring that was written for this very class or function, without its indentation."""
    text = inspect.cleandoc(thing.__doc__ or "")
    # A dataclass or a named tuple without a docstring is given its signature as one.
    return "" if inspect.isclass(thing) and text.startswith(f"{thing.__name__}(") else text


def sections(docstring: str) -> list[tuple[str, str]]:
    """Give the heading and the text of each section. The first is the description, and its heading is empty."""
    parts = ["", *_HEADING.split(docstring)]
    return [(heading, text.strip("\n")) for heading, text in zip(parts[::2], parts[1::2], strict=True)]


def items(docstring: str, headings: tuple[str, ...] = PARAMETER_SECTIONS) -> dict[str, Item]:
    """Give the items below those `headings`, by name. ``first, second : array`` is an item for each of the two."""
    found = {}
    for heading, text in sections(docstring):
        for head, body in _ITEM.findall(textwrap.dedent(text)) if heading in headings else ():
            names, _, type_text = head.partition(":")
            for name in names.split(","):
                found[public_name(name)] = Item(type_text.strip(), " ".join(body.split()))
    return found


def public_name(name: str) -> str:
    """Give a parameter's name as users write it: ``lambda_`` is ``lambda``, and ``**options`` is ``options``."""
    return name.strip().lstrip("\\*").removesuffix("_")


def own_parameters(target: type) -> dict[str, Item]:
    """Give the parameters that a class's own docstring lists, or that of its own ``__init__``."""
    constructor = vars(target).get("__init__")
    return (items(own_docstring(constructor)) if inspect.isfunction(constructor) else {}) | items(own_docstring(target))


def meanings(target: type) -> dict[str, str]:
    """Give the explanation of each parameter of a class: its own, or else that of the nearest base class."""
    listed = (own_parameters(base) for base in reversed(target.__mro__))
    return {name: item.meaning for own in listed for name, item in own.items() if item.meaning}


def without_parameters(docstring: str) -> str:
    """Give a docstring without its list of parameters."""
    kept = (
        f"{heading}\n{'-' * len(heading)}\n{text}" if heading else text
        for heading, text in sections(docstring)
        if heading not in PARAMETER_SECTIONS
    )
    return "\n\n".join(filter(None, kept))
