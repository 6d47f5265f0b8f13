"""Reads tables as people save them: any common separator, a title above the header, blank rows, or a workbook.

Every cell stays text, so ``006`` stays ``006``. A row that can't be used is an error that names its line.
"""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from merbench import InputError
from merbench.core.identity import loose as loose

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".xls", ".xlsm", ".xlsx"})
_SEPARATORS = ",;\t|"

Line = tuple[int, list[str]]


def column_key(name: str) -> str:
    """``Onset Frame``, ``onset_frame`` and ``OnsetFrame`` are one column."""
    return re.sub(r"[\s_-]+", "", name).casefold()


@dataclass(frozen=True)
class Sheet:
    """The lines that aren't blank. `name` tells a workbook's sheets apart, and `separator` the readings of a text."""

    path: Path
    lines: list[Line]
    name: str = ""
    separator: str = ""

    def place(self, line: int) -> str:
        return f"{self.path}, sheet {self.name}, row {line}" if self.name else f"{self.path}, line {line}"


@dataclass(frozen=True)
class Record:
    """One row, whose cells are found by column name."""

    sheet: Sheet
    line: int
    cells: list[str]
    positions: Mapping[str, int]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.sheet.place(self.line)}: {problem}")

    def get(self, column: str) -> str:
        """Empty where the cell is, or where the table has no such column."""
        position = self.positions.get(column_key(column), len(self.cells))
        return self.cells[position] if position < len(self.cells) else ""

    def text(self, column: str) -> str:
        if not self.get(column):
            raise self.error(f"it has no {column}. Fill that in, or remove the row: {' | '.join(self.cells)[:100]}")
        return self.get(column)

    def number(self, column: str) -> float:
        return self.to_number(self.text(column), column)

    def whole_number(self, column: str) -> int:
        # 12.0 is how a spreadsheet may write 12, but 1.000 may be a thousand.
        if not (match := re.fullmatch(r"\+?(\d{1,12})([.,]00?)?", self.text(column))):
            raise self.error(f'{column} is "{self.get(column)}". Write a whole number, without separators.')
        return int(match[1])

    def to_number(self, text: str, column: str) -> float:
        try:
            if "," in text and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text) and self.sheet.separator != ";":
                raise self.error(f'{column} is "{text}", and that comma may mark decimals or thousands. Use a point.')
            return float(text.replace(",", ".").replace("−", "-"))
        except ValueError as error:
            raise (
                error if isinstance(error, InputError) else self.error(f'{column} is "{text}", not a number')
            ) from None


@dataclass(frozen=True)
class Table:
    header: list[str]
    records: list[Record]

    def has(self, column: str) -> bool:
        return column_key(column) in self.records[0].positions


def read_table(
    path: Path,
    required: Collection[str],
    *,
    aliases: Mapping[str, Collection[str]] | None = None,
    headerless: Sequence[str] = (),
    sheet_name: str = "",
    repeats: bool = False,
) -> Table:
    """The rows below the first line that names all the `required` columns.

    Parameters
    ----------
    aliases : dict, optional
        Other headings under which a column may stand.
    headerless : column names, optional
        The columns of a table that has no header, if such a table is allowed.
    sheet_name : str, optional
        The sheet to take, if a workbook has several such tables.
    repeats : bool
        Take the first of two columns with one heading, which is otherwise an error.
    """
    aliases = aliases or {}
    sheets = read_sheets(path)
    found = [table for sheet in sheets if (table := _below_header(sheet, required, aliases, repeats))]
    if not found and headerless:
        known = {column_key(name) for column in headerless for name in (column, *aliases.get(column, ()))}
        found = [table for sheet in sheets if (table := _without_header(sheet, headerless, known))]
    if not found:
        raise InputError(f"{path}: {_missing_columns(sheets, required, aliases)}")
    if sheet_name and len(found) > 1:
        found = [t for t in found if t.records and t.records[0].sheet.name.casefold() == sheet_name.casefold()] or found
    if len(found) > 1 and all(table.records and table.records[0].sheet.name for table in found):
        names = " and ".join(table.records[0].sheet.name for table in found)
        raise InputError(f"{path}: the sheets {names} both have these columns. Keep the table in one sheet.")
    table = max(found, key=lambda table: (len(table.header), len(table.records)))
    if not table.records:
        raise InputError(f"{path}: there are no rows below the header")
    return table


def read_sheets(path: Path, separators: str = _SEPARATORS) -> list[Sheet]:
    """Each sheet of a workbook, or a text file as read with each separator that it holds."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    is_xlsx, is_xls = zipfile.is_zipfile(io.BytesIO(data)), data.startswith(b"\xd0\xcf\x11\xe0")
    if not is_xlsx and not is_xls:
        return _text_sheets(path, data, separators)
    try:
        books = _xlsx_cells(data) if is_xlsx else _xls_cells(data)
        return [Sheet(path, _filled(enumerate(rows, 1)), name) for name, rows in books]
    except Exception as error:  # Neither library has one error for a damaged workbook.
        raise InputError(f"{path} can't be read as a workbook ({error}). Save it again as .xlsx or CSV.") from None


def _text_sheets(path: Path, data: bytes, separators: str) -> list[Sheet]:
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    sheets, problem = [], "it is empty"
    for separator in [mark for mark in separators if mark in text] or [","]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            if lines := _filled((reader.line_num, cells) for cells in reader):
                sheets.append(Sheet(path, lines, separator=separator))
        except csv.Error as error:
            problem = f"line {reader.line_num}: {error}"
    if not sheets:
        raise InputError(f"{path} can't be read as a table: {problem}")
    return sheets


def _xlsx_cells(data: bytes) -> Iterator[tuple[str, list[list[str]]]]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some writers state a size that is too small, which would drop rows.
        yield sheet.title, [[_shown(cell.value, cell.number_format or "") for cell in row] for row in sheet.iter_rows()]


def _xls_cells(data: bytes) -> Iterator[tuple[str, list[list[str]]]]:
    import xlrd

    book = xlrd.open_workbook(file_contents=data, formatting_info=True)
    formats = [book.format_map[style.format_key].format_str for style in book.xf_list]
    for sheet in book.sheets():
        yield sheet.name, [[_shown(cell.value, formats[cell.xf_index]) for cell in row] for row in sheet.get_rows()]


def _shown(value: Any, number_format: str) -> str:
    """A cell as the spreadsheet shows it: the number 6 in the format ``000`` is ``006``."""
    if type(value) in (int, float) and float(value).is_integer():
        return str(int(value)).zfill(len(number_format) if set(number_format) == {"0"} else 0)
    return "" if value is None else str(value)


def _filled(lines: Iterator[Line]) -> list[Line]:
    stripped = ((number, [cell.strip().strip("\ufeff\u200b") for cell in cells]) for number, cells in lines)
    return [(number, cells) for number, cells in stripped if any(cells)]


def _positions(cells: list[str], aliases: Mapping[str, Collection[str]]) -> dict[str, int]:
    positions = {column_key(cell): i for i, cell in reversed(list(enumerate(cells))) if cell}
    for column, others in aliases.items():
        if keys := [key for key in map(column_key, (column, *others)) if key in positions]:
            positions[column_key(column)] = positions[keys[0]]
    return positions


def _below_header(
    sheet: Sheet, required: Collection[str], aliases: Mapping[str, Collection[str]], repeats: bool
) -> Table | None:
    for index, (line, header) in enumerate(sheet.lines):
        positions = _positions(header, aliases)
        if not all(column_key(column) in positions for column in required):
            continue
        keys = [column_key(cell) for cell in header]
        used = [keys[positions[key]] for key in map(column_key, (*required, *aliases)) if key in positions]
        if twice := [key for key in used if keys.count(key) > 1 and not repeats]:
            raise InputError(f'{sheet.place(line)}: two columns are headed "{twice[0]}". Rename or remove one.')
        # Files that were joined end to end repeat their header.
        records = [
            Record(sheet, number, cells, positions) for number, cells in sheet.lines[index + 1 :] if cells != header
        ]
        for record in records:
            if sheet.separator and any(record.cells[len(header) :]):
                raise record.error(
                    f'it has more cells than the header. Put quotes around any that hold "{sheet.separator}".'
                )
        return Table(header, records)
    return None


def _without_header(sheet: Sheet, columns: Sequence[str], known: set[str]) -> Table | None:
    def filled(cells: list[str]) -> list[int]:
        return [i for i, cell in enumerate(cells) if cell]

    start = next((i for i, (_, cells) in enumerate(sheet.lines) if len(filled(cells)) >= len(columns)), None)
    if start is None:
        return None
    first = sheet.lines[start][1]
    if len(filled(first)) > len(columns) or known & set(map(column_key, first)):
        return None
    positions = dict(zip(map(column_key, columns), filled(first), strict=True))
    # A title has one cell, or two. A line with more is a row that lacks something, and has to be reported.
    start = next(i for i, (_, cells) in enumerate(sheet.lines) if len(filled(cells)) >= min(3, len(columns)))
    return Table(list(columns), [Record(sheet, number, cells, positions) for number, cells in sheet.lines[start:]])


def _missing_columns(sheets: list[Sheet], required: Collection[str], aliases: Mapping[str, Collection[str]]) -> str:
    def missing(cells: list[str]) -> list[str]:
        positions = _positions(cells, aliases)
        return [column for column in required if column_key(column) not in positions]

    lines = [cells for sheet in sheets for _, cells in sheet.lines[:100]]
    nearest = min(lines, key=lambda cells: (len(missing(cells)), -len(cells)), default=[])
    return (
        f"no header has the column {' or '.join(missing(nearest))}. The table needs {', '.join(required)}; "
        f"the nearest line is: {' | '.join(nearest)[:200]}"
    )
