"""Finds the table within a file: its sheet, its separator and its header."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from merbench import InputError
from merbench.core.data.identity import name_key
from merbench.tables.headings import Headings, column_key, heading_key
from merbench.tables.records import Record, Table, one_error
from merbench.tables.sheets import Sheet, read_sheets


def read_table(
    path: Path,
    required: Collection[str],
    *,
    optional: Collection[str] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    aliases: Mapping[str, Collection[str]] | None = None,
    headerless: Sequence[str] = (),
    sheet_name: str = "",
    repeats: bool = False,
) -> Table:
    """Read a table from a file: the rows below the first line that names all the `required` columns.

    Parameters
    ----------
    path : Path
        A workbook (.xlsx or .xls), or a text file such as CSV.
    required, optional : column names
        The columns that must be there, and those that may be. These are also found under their headings in `SYNONYMS`.
        Any other column is found under its own heading.
    columns : dict, optional
        The user's heading for some of those columns.
    encoding : str, optional
        That of a text file. By default it is detected.
    aliases : dict, optional
        Further headings under which a column may stand.
    headerless : column names, optional
        The columns of a table that has no header, if such a table is allowed.
    sheet_name : str, optional
        The sheet to take, if a workbook has several such tables.
    repeats : bool
        Take the first of two columns with one heading, which is otherwise an error.

    Returns
    -------
    Table
        Its `records` are the rows.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("clips.csv").write_text("Participant;OnsetFrame\\n006;12")
    >>> (row,) = read_table(Path("clips.csv"), ["subject", "onset"]).records
    >>> row.text("subject"), row.whole_number("onset")
    ('006', 12)
    """
    sheets = read_sheets(path, encoding=encoding)
    if not sheets:
        raise InputError(f"{path} has no sheet of cells")
    headings = Headings(list(dict.fromkeys((*required, *optional, *(aliases or ())))), aliases or {}, columns or {})
    return _best_table(sheets, required, headings, headerless, sheet_name, repeats)


def find_table(
    sheets: Sequence[Sheet],
    required: Collection[str],
    *,
    optional: Collection[str] = (),
    aliases: Mapping[str, Collection[str]] | None = None,
    repeats: bool = False,
) -> Table:
    """`read_table` for a file that was read already.

    Parameters
    ----------
    sheets : list of Sheet
        What `read_sheets` gave.
    required, optional, aliases, repeats
        As for `read_table`.
    """
    return _best_table(sheets, required, Headings([*required, *optional], aliases or {}, {}), (), "", repeats)


def _best_table(
    sheets: Sequence[Sheet],
    required: Collection[str],
    headings: Headings,
    headerless: Sequence[str],
    sheet_name: str,
    repeats: bool,
) -> Table:
    path, required = sheets[0].path, list(dict.fromkeys((*required, *headings.chosen)))
    found = [table for sheet in sheets if (table := _below_header(sheet, required, headings, repeats))]
    if not found and headerless and not headings.chosen:
        known = headings.keys | set(map(heading_key, headerless))
        found = [table for sheet in sheets if (table := _without_header(sheet, headerless, known))]
    if not found:
        raise InputError(f"{path}: {_missing_columns(sheets, required, headings)}")
    if sheet_name and len(found) > 1:
        found = [t for t in found if t.records and t.records[0].sheet.name.casefold() == sheet_name.casefold()] or found
    if len(found) > 1 and all(table.records and table.records[0].sheet.name for table in found):
        names = " and ".join(table.records[0].sheet.name for table in found)
        raise InputError(f"{path}: the sheets {names} both have these columns. Keep the table in one sheet.")
    table = max(found, key=lambda table: (len(table.header), len(table.records)))
    if not table.records:
        raise InputError(f"{path}: there are no rows below the header")
    return table


def _below_header(sheet: Sheet, required: Collection[str], headings: Headings, repeats: bool) -> Table | None:
    for index, (line, header) in enumerate(sheet.lines):
        found = headings.find(header)
        if not all(column in found for column in required):
            continue
        keys = list(map(column_key, header))
        positions = {key: i for i, key in reversed(list(enumerate(keys))) if key and key not in headings.wanted}
        positions |= {column_key(column): places[0] for column, places in found.items()}
        # Files that were joined end to end repeat their header.
        rows = [(n, cells) for n, cells in sheet.lines[index + 1 :] if not _is_header_again(cells, keys)]
        records = [Record(sheet, number, cells, positions) for number, cells in rows]
        problems = [] if repeats else _rival_columns(sheet.place(line), header, records, headings)
        problems += [
            f'{record.place}: it has more cells than the header. Put quotes around any that hold "{sheet.separator}".'
            for record in records
            if sheet.separator and any(record.cells[len(header) :])
        ]
        if problems:
            raise one_error(problems)
        return Table(header, records)
    return None


def _is_header_again(cells: list[str], keys: list[str]) -> bool:
    return len(cells) == len(keys) and all(column_key(cell) == key for cell, key in zip(cells, keys, strict=True))


def _rival_columns(place: str, header: list[str], records: list[Record], headings: Headings) -> list[str]:
    problems = []
    for column, positions in headings.rivals(header).items():
        names = [header[i] for i in positions]
        contents = {tuple(name_key("".join(record.cells[i : i + 1])) for record in records) for i in positions}
        if len(set(map(heading_key, names))) < len(names):
            problems.append(f'{place}: two columns are headed "{column_key(names[-1])}". Rename or remove one.')
        elif len(contents) > 1:
            problems.append(
                f'{place}: "{names[0]}" and "{names[1]}" could each be the {column}. Rename one or, in a dataset, '
                f'choose with columns = {{ {column} = "{names[0]}" }}.'
            )
    return problems


def _without_header(sheet: Sheet, columns: Sequence[str], known: set[str]) -> Table | None:
    def filled(cells: list[str]) -> list[int]:
        return [i for i, cell in enumerate(cells) if cell]

    start = next((i for i, (_, cells) in enumerate(sheet.lines) if len(filled(cells)) >= len(columns)), None)
    if start is None:
        return None
    first = sheet.lines[start][1]
    if len(filled(first)) > len(columns) or known & set(map(heading_key, first)):
        return None
    positions = dict(zip(map(column_key, columns), filled(first), strict=True))
    # A title has one cell, or two. A line with more is a row that lacks something, and has to be reported.
    start = next(i for i, (_, cells) in enumerate(sheet.lines) if len(filled(cells)) >= min(3, len(columns)))
    return Table(list(columns), [Record(sheet, number, cells, positions) for number, cells in sheet.lines[start:]])


def _missing_columns(sheets: Sequence[Sheet], required: Collection[str], headings: Headings) -> str:
    def missing(cells: list[str]) -> list[str]:
        found = headings.find(cells)
        return [headings.chosen.get(column, column) for column in required if column not in found]

    lines = [cells for sheet in sheets for _, cells in sheet.lines[:100]]
    nearest = min(lines, key=lambda cells: (len(missing(cells)), -len(cells)), default=[])
    return (
        f"no header has the column {' or '.join(missing(nearest))}. The table needs {', '.join(required)}; a dataset's "
        f"`columns` can name other headings. The nearest line is: {' | '.join(nearest)[:200]}"
    )
