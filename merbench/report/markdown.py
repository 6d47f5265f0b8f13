"""Writes a `TextTable` as Markdown, with GitHub's tables."""

import re

from merbench.report.text_table import Cell, TextTable


def markdown_text(value: str) -> str:
    """Escape `value`, so that none of it is read as Markdown or HTML."""
    escaped = re.sub(r"([\\`*_\[\]|~$#!])", r"\\\1", " ".join(value.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_table(table: TextTable, *, prefix: str = "") -> str:
    """Give the caption, the table and its notes.

    Parameters
    ----------
    table : TextTable
    prefix : str
        What stands before the caption, such as ``"## "``.
    """
    titles = [_cell(Cell(own.alone or f"{own.group} {own.title}", own.marks)) for own in table.headings]
    lines = [_line(titles), "|" + "".join("---|" if own.left else "---:|" for own in table.headings)]
    for section in table.sections:
        if section.title:
            lines.append(_line([f"*{markdown_text(section.title)}*", *[""] * (len(titles) - 1)]))
        lines += [_line([_cell(cell) for cell in line]) for line in section.lines]
    return "\n\n".join([prefix + markdown_text(table.caption), "\n".join(lines), *map(markdown_text, table.notes)])


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _cell(cell: Cell) -> str:
    text = markdown_text(cell.text)
    return " ".join([f"**{text}**" if cell.bold else text, *cell.marks, *map(markdown_text, cell.after)])
