"""The page's tables of numbers, and how a wide one is split to fit a screen or a sheet of paper."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

# Widths are in ems: multiples of the size of the font. They follow from page.css.
SCREEN_WIDTH, PAPER_WIDTH = 96, 66
_NAME_WIDTH, _HEADING_WIDTH, _PADDING = 15, 9, 1.1


class Cell(NamedTuple):
    """A `text`, the `shade` behind it from 0 to 1, and whether it is the `best` of its column."""

    text: str
    shade: float = 0
    best: bool = False


def score_cell(value: float, form: str = ".3f") -> Cell:
    """Show a `value` from 0 to 1 in a `form` of Python's, and shade it by its size. NaN gives an empty cell."""
    return Cell("") if math.isnan(value) else Cell(format(value, form), value)


@dataclass
class Grid:
    """A table whose lines have names.

    Attributes
    ----------
    title, note : str
        What stands above it.
    corner : str
        The heading of the names.
    columns : list of str
    rows : list of (name, list of Cell)
    folded : str
        If given, the table is hidden until these words are clicked. It is printed all the same.
    """

    title: str
    note: str
    corner: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, list[Cell]]]
    folded: str = ""

    def names_width(self) -> float:
        """Give the room that is kept for the names, in ems. Longer ones are broken into lines."""
        return min(max(map(_width, [*self.corner.split(), *(name for name, _ in self.rows)]), default=0), _NAME_WIDTH)

    def pieces(self, width: float) -> list[Grid]:
        """Split the columns evenly among as few tables as fit into a `width` in ems. Each has the names."""
        room = width - self.names_width() - _PADDING
        widths = [self._column_width(position) for position in range(len(self.columns))]
        for parts in range(1, len(widths) + 1):
            size = math.ceil(len(widths) / parts)
            spans = [slice(start, start + size) for start in range(0, len(widths), size)]
            if size == 1 or all(sum(widths[span]) <= room for span in spans):
                return [
                    replace(self, columns=self.columns[span], rows=[(name, cells[span]) for name, cells in self.rows])
                    for span in spans
                ]
        return [self]

    def _column_width(self, position: int) -> float:
        """A heading is broken between its words, and before the arrow of a task."""
        heading = max(map(_width, re.split(r"\s|(?=->)", self.columns[position])))
        longest = max((cells[position].text for _, cells in self.rows), key=len, default="")
        return max(min(heading, _HEADING_WIDTH), _width(longest)) + _PADDING


def _width(text: str) -> float:
    """An estimate that holds for the widest of the usual fonts, since the reader's is not known."""
    return sum(
        1 if character in "%MWmw" or unicodedata.east_asian_width(character) in "WF"
        else 0.42 if character in " .,:/-ijlt" else 0.7
        for character in text
    )  # fmt: skip
