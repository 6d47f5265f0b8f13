"""Chooses how a table fits its page: which columns stand side by side, and how wide they are. Lengths are in points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, product

from merbench.report.latex.text import lines_of, widest_piece, width_of
from merbench.report.text_table import Cell, TextTable

PADDING = 4
# A word in a wrapped cell may be this wide before it is cut.
LONGEST_WORD = 66
_GAP = 2 * PADDING
_SPACE = 4
_BOLD = 1.16
# Names are wrapped to no less than this, and headings to no more.
_NAMES = 100


@dataclass(frozen=True)
class Plan:
    """How a table is set.

    Attributes
    ----------
    panels : list of list of int
        The positions of the columns in each of the tables that stand one above the other.
    widths : list of float
        That of each column.
    stacked : bool
        Whether a spread or an interval stands below its number.
    wraps_names : bool
        Whether some name is wider than its column.
    """

    panels: list[list[int]]
    widths: list[float]
    stacked: bool
    wraps_names: bool


def plan(table: TextTable, room: float) -> Plan:
    """Take the plainest way in which all columns fit side by side, or else split them as evenly as can be.

    Parameters
    ----------
    table : TextTable
    room : float
        The width of the text on the page.
    """
    names = table.name_column
    for stacked, narrow in product((False, True), repeat=2):
        widths = _widths(table, stacked, narrow)
        left = room - _span(widths, range(names)) - min(widths[names], _NAMES) - _GAP
        if _span(widths, range(names + 1, len(widths))) <= left:
            break
    panels = [[*range(names + 1), *panel] for panel in _split(table, widths, left)]
    for_names = room - max(_span(widths, panel) for panel in panels) + widths[names]
    wraps = widths[names] > for_names
    widths[names] = min(widths[names], int(for_names))
    return Plan(panels, widths, stacked, wraps)


def groups(table: TextTable, columns: Sequence[int]) -> Iterator[tuple[str, list[int]]]:
    """Give each run of `columns` (positions in the `table`) that share a group, after the group's title."""
    return ((title, list(run)) for title, run in groupby(columns, lambda i: table.headings[i].group))


def inner_width(widths: Sequence[float], columns: Sequence[int]) -> float:
    """Give the room for a title above the `columns`, which are positions in `widths`."""
    return _span(widths, columns) - _GAP


def one_line(cell: Cell) -> str:
    """Give all the text of a `cell`, for measuring it."""
    return " ".join([cell.text + cell.marks, *cell.after])


def height_in_lines(table: TextTable, plan: Plan, line: Sequence[Cell]) -> int:
    """Count the lines of text that one `line` of the `table` takes under a `plan`."""
    names = table.name_column
    below = max((len(cell.after) for cell in line[names + 1 :]), default=0) if plan.stacked else 0
    return max(lines_of(one_line(line[names]), plan.widths[names], LONGEST_WORD), 1 + below)


def heading_lines(table: TextTable, plan: Plan) -> int:
    """Count the lines of text that the headings of a `table` take under a `plan`."""
    pairs = zip(table.headings, plan.widths, strict=True)
    titles = max(lines_of(heading.title + heading.marks, width, LONGEST_WORD) for heading, width in pairs)
    above = (
        lines_of(title, inner_width(plan.widths, run), LONGEST_WORD)
        for panel in plan.panels
        for title, run in groups(table, panel)
        if title
    )
    return titles + max(above, default=0)


def _span(widths: Sequence[float], columns: Sequence[int]) -> float:
    return sum(widths[i] + _GAP for i in columns)


def _cell_width(cell: Cell, stacked: bool) -> float:
    first = width_of(cell.text) * (_BOLD if cell.bold else 1) + width_of(cell.marks)
    after = [_SPACE + width_of(text) for text in cell.after]
    return max([first, *after]) if stacked else first + sum(after)


def _title_width(title: str, narrow: bool) -> float:
    """A long title is wrapped even where there is room, and a `narrow` one to about three lines."""
    whole = width_of(title)
    return min(whole, max(widest_piece(title, LONGEST_WORD), min(whole / 2.5 if narrow else whole, _NAMES)))


def _widths(table: TextTable, stacked: bool, narrow: bool) -> list[float]:
    widths, lines = [], table.lines
    for i, heading in enumerate(table.headings):
        cells = (_cell_width(line[i], stacked and i > table.name_column) for line in lines)
        widths.append(max([_title_width(heading.title, narrow) + width_of(heading.marks), *cells]))
    for title, run in groups(table, range(len(widths))):
        lacking = max(_title_width(title, narrow) - inner_width(widths, run), 0)
        for i in run:
            widths[i] += lacking / len(run)
    return widths


def _split(table: TextTable, widths: Sequence[float], room: float) -> list[list[int]]:
    """As few panels as can be. A group stays whole if it fits into one."""
    blocks: list[list[int]] = []
    for title, run in groups(table, range(table.name_column + 1, len(widths))):
        blocks += [run] if title and _span(widths, run) <= room else [[i] for i in run]

    def filled(limit: float) -> list[list[int]]:
        panels: list[list[int]] = [[]]
        for block in blocks:
            if panels[-1] and _span(widths, panels[-1] + block) > limit:
                panels.append([])
            panels[-1] += block
        return panels

    fewest = len(filled(room))
    # Under the smallest limit that needs no more panels, the last one is not left nearly empty.
    limits = (room * share / 50 for share in range(1, 50))
    return next((panels for panels in map(filled, limits) if len(panels) == fewest), filled(room))
