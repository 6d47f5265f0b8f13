"""Turns a text file or a workbook into lines of cells, each as the text that a spreadsheet shows."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from merbench import InputError

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".xls", ".xlsm", ".xlsx"})
"""The endings of the files that count as tables."""
SEPARATORS = ",;\t|"
# With more to choose from, a short table is often taken for the wrong one.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")
_XLSX_START, _XLS_START = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    """One sheet of a workbook, or one reading of a text file.

    Parameters
    ----------
    path : Path
        The file.
    lines : list of (number, cells)
        The lines that aren't blank.
    name : str
        The name of a workbook's sheet.
    separator : str
        The mark at which the lines of a text were split.
    """

    path: Path
    lines: list[Line]
    name: str = ""
    separator: str = ""

    def place(self, line: int) -> str:
        """Give the file and a line of it, as a message names them.

        Parameters
        ----------
        line : int
            The number of the line, from 1.
        """
        return f"{self.path}, sheet {self.name}, row {line}" if self.name else f"{self.path}, line {line}"

    @cached_property
    def sums(self) -> dict[tuple[int, int], str]:
        """The formulas of an .xlsx sheet that only add numbers, such as ``=+4+7``, by their line and position."""
        if not self.name or not (data := self.path.read_bytes()).startswith(_XLSX_START):
            return {}
        import openpyxl

        with warnings.catch_warnings(action="ignore"):
            sheet = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[self.name]
        sheet.reset_dimensions()
        rows = enumerate(sheet.iter_rows(values_only=True), 1)
        cells = {(line, position): str(value) for line, row in rows for position, value in enumerate(row)}
        return {place: text for place, text in cells.items() if re.fullmatch(r"=[\d+ ]+", text)}


def read_sheets(path: Path, separators: str = SEPARATORS, encoding: str | None = None) -> list[Sheet]:
    """Each sheet of a workbook, or a text file as read with each separator that it holds.

    Parameters
    ----------
    path : Path
        A workbook (.xlsx or .xls), or a text file such as CSV.
    separators : str
        The marks that may stand between the cells of a text file.
    encoding : str, optional
        That of a text file. By default, it is detected among UTF-8, UTF-16, Windows-1252 and GBK.
    """
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    if not data.startswith((_XLSX_START, _XLS_START)):
        return _text_sheets(path, _decoded(path, data, encoding), separators)
    try:
        books = _xlsx_cells(data) if data.startswith(_XLSX_START) else _xls_cells(data)
        return [Sheet(path, _filled(enumerate(rows, 1)), name) for name, rows in books]
    except Exception as error:  # Neither library has one error for a damaged workbook.
        raise InputError(f"{path} can't be read as a workbook ({error}). Save it again as .xlsx or CSV.") from None


def _decoded(path: Path, data: bytes, encoding: str | None) -> str:
    import chardet

    encoding = encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    try:
        return data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise InputError(f'encoding: "{encoding}" is unknown. Examples are "utf-8", "gbk" and "shift_jis".') from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not {encoding or 'utf-8'} text. Save it as UTF-8, or set `encoding`."
        ) from None


def _text_sheets(path: Path, text: str, separators: str) -> list[Sheet]:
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

    # xlrd prints its warnings, which would end up inside the CSV or JSON that a command prints.
    book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())
    formats = [book.format_map[style.format_key].format_str for style in book.xf_list]

    def value(cell: Any) -> Any:
        """This format stores errors, truth values and dates as numbers."""
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code.get(cell.value, "#VALUE!")
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    for sheet in book.sheets():
        yield sheet.name, [[_shown(value(cell), formats[cell.xf_index]) for cell in row] for row in sheet.get_rows()]


def _shown(value: Any, number_format: str) -> str:
    """A cell as the spreadsheet shows it: the number 6 in the format ``000`` is ``006``."""
    if type(value) in (int, float) and float(value).is_integer():
        return str(int(value)).zfill(len(number_format) if set(number_format) == {"0"} else 0)
    return "" if value is None else str(value)


def _filled(lines: Iterator[Line]) -> list[Line]:
    stripped = ((number, [cell.strip().strip("\ufeff\u200b") for cell in cells]) for number, cells in lines)
    return [(number, cells) for number, cells in stripped if any(cells)]
