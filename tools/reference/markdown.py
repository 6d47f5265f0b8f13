"""Writes Markdown that GitHub and MkDocs show alike."""

import re
import textwrap
from collections.abc import Iterable, Sequence

_NOTICE = "<!-- Written from the code by `python -m tools.reference`. Edit the docstrings, not this file. -->"
_CODE = re.compile(r"(``.+?``|`.+?`)")


def page(title: str, blocks: Iterable[str]) -> str:
    """Join the `blocks` that aren't empty into the text of a file."""
    return "\n\n".join([f"# {title}", _NOTICE, *filter(None, blocks)]) + "\n"


def prose(text: str) -> str:
    """Escape a docstring's `text`, so that a formula such as ``‖L‖_*`` isn't taken for markup. Code stays code."""
    parts = _CODE.split(text)
    parts[::2] = (re.sub(r"[*<|]|(?<![^\W_])_|_(?![^\W_])", _entity, part) for part in parts[::2])
    parts[1::2] = (f"`{part.strip('`')}`" for part in parts[1::2])
    return "".join(parts)


def paragraphs(text: str) -> str:
    """Give `text` as `prose`, with its lines broken at 120 characters."""
    return "\n\n".join(
        textwrap.fill(prose(" ".join(own.split())), 120, break_on_hyphens=False, break_long_words=False)
        for own in text.split("\n\n")
    )


def table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """Give a table whose cells are Markdown already. It is empty if there are no `lines`."""
    rows = [f"| {' | '.join(cells)} |" for cells in lines]
    return "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *rows]) if rows else ""


def link(title: str, heading: str) -> str:
    """Link to a `heading` of the same page. It must be in ASCII, or the two programs give it different anchors."""
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{title}](#{anchor})"


def _entity(found: re.Match[str]) -> str:
    # MkDocs would show the backslash before these two.
    return {"<": "&lt;", "|": "&#124;"}.get(found[0], f"\\{found[0]}")
