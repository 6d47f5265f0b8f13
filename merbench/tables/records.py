"""The rows of a table, whose cells are read as text or as numbers."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from merbench import InputError
from merbench.core.data.identity import name_key
from merbench.tables.headings import column_key
from merbench.tables.sheets import Sheet

_ERROR_CELL = re.compile(r"#(N/A|(NULL|DIV/0|VALUE|REF|NUM|SPILL|CALC)!|NAME\?|##+)", re.IGNORECASE)
# How sheets mark a value that isn't known.
_UNKNOWN = {"", "-", "/", "\\", "?", "-1", "na", "n/a", "#n/a", "nan", "none", "null"}
_MOST_SHOWN = 50


def one_error(problems: Sequence[str]) -> InputError:
    """Make one error of several problems, so that the user can mend them in one go.

    Parameters
    ----------
    problems : list of str
        A message for each. The first 50 are shown.
    """
    rest = [f"There are {len(problems) - _MOST_SHOWN:,} more."] if len(problems) > _MOST_SHOWN else []
    return InputError("\n".join([*problems[:_MOST_SHOWN], *rest]))


@dataclass(frozen=True)
class Record:
    """One row, whose cells are found by the name of their column.

    Parameters
    ----------
    sheet : Sheet
        The sheet that the row is in.
    line : int
        The number of its line in the file, from 1.
    cells : list of str
        The text of each cell.
    positions : dict
        The position of each column, by its `column_key`.
    """

    sheet: Sheet
    line: int
    cells: list[str]
    positions: Mapping[str, int]

    @property
    def place(self) -> str:
        """The file and the line, for a message."""
        return self.sheet.place(self.line)

    def error(self, problem: str) -> InputError:
        """Make an error whose message starts with this row's file and line.

        Parameters
        ----------
        problem : str
            What is wrong with the row.
        """
        return InputError(f"{self.place}: {problem}")

    def get(self, column: str) -> str:
        """Give the text of one cell. It is empty if the table has no such column.

        Parameters
        ----------
        column : str
            The name of the cell's column.
        """
        position = self.positions.get(column_key(column), len(self.cells))
        return self.cells[position] if position < len(self.cells) else ""

    def typed(self, column: str) -> str:
        """Give one cell as it was typed. A spreadsheet takes ``+4+7`` for a sum, and `get` would give 11.

        Parameters
        ----------
        column : str
            The name of the cell's column.
        """
        place = (self.line, self.positions.get(column_key(column), -1))
        return self.sheet.sums.get(place, self.get(column))

    def known(self, column: str) -> bool:
        """Say whether a cell holds a value, and not a mark such as ``/`` or ``#N/A``.

        Parameters
        ----------
        column : str
            The name of the cell's column.
        """
        return name_key(self.get(column)) not in _UNKNOWN

    def lacking(self, columns: Iterable[str]) -> str:
        """Give a message that names the cells that are empty or hold an error. It is empty if there are none.

        Parameters
        ----------
        columns : names
            The columns that must be filled.
        """
        empty = " and no ".join(c for c in columns if not self.get(c) or _ERROR_CELL.fullmatch(self.get(c)))
        row = " | ".join(self.cells)[:100] if empty else ""
        return empty and f"{self.place}: it has no {empty}. Fill that in, or remove the row: {row}"

    def text(self, column: str) -> str:
        """Give the text of one cell, or raise `InputError` if it is empty.

        Parameters
        ----------
        column : str
            The name of the cell's column.
        """
        if problem := self.lacking([column]):
            raise InputError(problem)
        return self.get(column)

    def number(self, column: str) -> float:
        """Give the number in one cell, or raise `InputError` if it holds none.

        Parameters
        ----------
        column : str
            The name of the cell's column.
        """
        return self.to_number(self.text(column), column)

    def whole_number(self, column: str) -> int:
        """Give the number in one cell, or raise `InputError` unless it is whole and not negative.

        Parameters
        ----------
        column : str
            The name of the cell's column.
        """
        text = self.text(column)
        # 12.0 is how a spreadsheet may write 12, but 1.000 may be a thousand.
        if re.fullmatch(r"[1-9]\d{0,2}[.,]000", text) or not re.fullmatch(r"\d{1,12}", digits := name_key(text)):
            raise self.error(f'{column} is "{text}". Write a whole number, without separators.')
        return int(digits)

    def to_number(self, text: str, column: str) -> float:
        """Read a text of this row as a number. A comma may mark its decimals.

        Parameters
        ----------
        text : str
            The text, such as a part of a cell.
        column : str
            The name of its column, for the message of an error.
        """
        if "," in text and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text) and self.sheet.separator != ";":
            raise self.error(f'{column} is "{text}", and that comma may mark decimals or thousands. Use a point.')
        try:
            return float(text)
        except ValueError:
            plain = unicodedata.normalize("NFKC", text).replace("−", "-")
        # Where a space or another mark than the decimal one groups the thousands, the number is clear.
        if match := re.fullmatch(
            r"-?\d{1,3}(?:([.,])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+|( )\d{3}(?: \d{3})*(?:[.,]\d+)?)", plain
        ):
            plain = plain.replace(match[1] or match[2], "")
        try:
            return float(plain.replace(",", "."))
        except ValueError:
            raise self.error(f'{column} is "{text}", not a number') from None


@dataclass(frozen=True)
class Table:
    """A header, and the rows below it.

    Parameters
    ----------
    header : list of str
        The heading of each column, as the file has it.
    records : list of Record
        The rows.
    """

    header: list[str]
    records: list[Record]

    def has(self, column: str) -> bool:
        """Say whether the table has a column.

        Parameters
        ----------
        column : str
            The column's name.
        """
        return column_key(column) in self.records[0].positions
