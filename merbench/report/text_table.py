"""A table whose cells are ready to print. The writers of Markdown and LaTeX take it, and escape all its text."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cell:
    """One name or one number.

    Attributes
    ----------
    text : str
    marks : str
        Each character is a mark, such as † or T.
    bold : bool
    after : tuple of str
        What follows the marks: a spread, an interval, or the number of a citation.
    """

    text: str
    marks: str = ""
    bold: bool = False
    after: tuple[str, ...] = ()


@dataclass(frozen=True)
class Heading:
    """What stands above a column.

    Attributes
    ----------
    title : str
    group : str
        A title that neighbouring columns share, above their own.
    alone : str
        The title for a format that has no groups. By default it is the group and the title.
    marks : str
        Those that hold for the whole column.
    left : bool
        Whether the column holds words, which are set at its left edge.
    """

    title: str
    group: str = ""
    alone: str = ""
    marks: str = ""
    left: bool = False


@dataclass(frozen=True)
class Section:
    """Lines that belong together, with a cell for each column. The `title` may be empty."""

    title: str
    lines: list[list[Cell]]


@dataclass(frozen=True)
class TextTable:
    """The whole table.

    Attributes
    ----------
    caption : str
    headings : list of Heading
    sections : list of Section
    notes : list of str
        What is printed below it.
    name_column : int
        The position of the rows' names. Each part of a split table repeats the columns up to this one.
    """

    caption: str
    headings: list[Heading]
    sections: list[Section]
    notes: list[str] = field(default_factory=list)
    name_column: int = 0

    @property
    def lines(self) -> list[list[Cell]]:
        """Those of all sections."""
        return [line for section in self.sections for line in section.lines]
