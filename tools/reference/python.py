"""The page of the public names. mkdocstrings turns each line ``::: NAME`` into that name's documentation."""

import inspect
from collections.abc import Iterator, Sequence
from importlib import import_module

from merbench.report import docstrings
from tools.reference import markdown, public


def page() -> str:
    """Give the text of python.md."""
    overview = ((markdown.link(f"`{module}`", module), _summary(module)) for module in public.MODULES)
    blocks = [
        "These are the names that your programs and plugins may import. Others are internal, and may change.\n"
        "The site shows each name's documentation here. In Python, `help(merbench.run)` prints the same.",
        markdown.table(("Module", "What it is for"), overview),
    ]
    for module in public.MODULES:
        blocks += [f"## {module}", _summary(module), *_names(public.names_in(module))]
        if module == "merbench":
            blocks += [
                "## What the functions return",
                "You get these from the functions above, and need not import them.",
                *_names(public.RETURNED),
                "## Hooks",
                "A plugin offers its methods through these functions. See [Writing a plugin](../plugins.md).",
                *_names([public.HOOKS]),
            ]
    return markdown.page("Python", blocks)


def _summary(module: str) -> str:
    return markdown.prose(docstrings.own_docstring(import_module(module)).partition("\n")[0])


def _names(names: Sequence[str]) -> Iterator[str]:
    """The table is all that a reader of the Markdown file gets, and on the site it is an overview."""
    summaries = ((f"`{name.rpartition('.')[2]}`", markdown.prose(public.summary(name))) for name in names)
    yield markdown.table(("Name", "Summary"), summaries)
    for name in names:
        thing = public.named(name)
        inherits = inspect.isclass(thing) and public.members(thing).keys() - vars(thing).keys()
        yield f"::: {name}" + ("\n    options:\n      inherited_members: true" if inherits else "")
