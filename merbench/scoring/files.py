"""Reads predictions: merbench's own CSV, a plain table, or the log format of the MEGC challenges."""

import re
from pathlib import Path

import pandas as pd

from merbench.core.data.errors import InputError
from merbench.core.results.files import IDENTITY, unquoted
from merbench.tables import Sheet, find_table, heading_key, headings_of, one_error, read_sheets

_NAMES = ("dataset", "subject", "clip")
_OPTIONAL = (*_NAMES, "seed", "fold", "person", "synthetic", *IDENTITY)


def sheets_of(source: pd.DataFrame | str | Path, name: str) -> list[Sheet]:
    """Each reading of a file. A DataFrame is called `name`, and its line is a row's position, counted from 0."""
    if not isinstance(source, pd.DataFrame):
        if not (sheets := read_sheets(Path(source).expanduser(), separators=",;\t| ")):
            raise InputError(f"{source} has no sheet of cells")
        return sheets
    frame = source.reset_index(drop=not any(source.index.names))
    cells = frame.astype(object).where(frame.notna(), "").map(lambda cell: str(cell).strip()).to_numpy().tolist()
    return [Sheet(Path(name), [(-1, list(map(str, frame.columns))), *enumerate(cells)])]


def read_predictions(sheets: list[Sheet]) -> pd.DataFrame:
    """Text in the columns place, label, prediction, and those of `_OPTIONAL`, which may be empty."""
    headings = headings_of("label") | headings_of("prediction")
    lines = [cells for sheet in sheets if sheet.separator != " " for _, cells in sheet.lines[:50]]
    is_frame = not (sheets[0].separator or sheets[0].name)
    if not is_frame and not any(headings.intersection(map(heading_key, cells)) for cells in lines):
        logs = [log for sheet in sheets if (log := _log(sheet))]
        if logs:
            return pd.DataFrame(max(logs, key=len)).reindex(
                columns=["place", "label", "prediction", *_OPTIONAL], fill_value=""
            )
    split = [sheet for sheet in sheets if sheet.separator != " "] or read_sheets(sheets[0].path)
    return _columns(split)


def _columns(sheets: list[Sheet]) -> pd.DataFrame:
    table = find_table(sheets, ("label", "prediction"), optional=_NAMES)
    # A blank in a column that says whose clip it is would silently make a subject of its own.
    needed = ["label", "prediction", *(c for c in _NAMES if any(record.get(c) for record in table.records))]
    if problems := [problem for record in table.records if (problem := record.lacking(needed))]:
        if any("+" in record.get("label") for record in table.records):
            problems.append('For a clip without any action unit, write "none". Removing its row changes the score.')
        raise one_error(problems)
    frame = pd.DataFrame(
        {"place": record.place} | {column: unquoted(record.get(column)) for column in (*_OPTIONAL, *needed)}
        for record in table.records
    )
    # A run's columns of scores name all its units, also those that no clip has.
    frame.attrs["units"] = [match[1] for name in table.header if (match := re.fullmatch(r"score_AU(\d+)", name))]
    return frame


def _log(sheet: Sheet) -> list[dict[str, str]]:
    """A line "DATASET SUBJECT", and then lines "CLIP TRUTH PREDICTION". A title may come first."""
    lines = [(number, " ".join(cells).split()) for number, cells in sheet.lines]
    starts = (i for i in range(len(lines) - 1) if [len(words) for _, words in lines[i : i + 2]] == [2, 3])
    rows, subject, problems = [], ["", ""], []
    for number, words in lines[next(starts, len(lines)) :]:
        if len(words) == 2 and not re.search(r"\d_|_\d", words[0]):  # That would be a clip that lacks its prediction.
            subject = words
        elif len(words) == 3:
            rows.append(
                dict(
                    zip(
                        ("place", "dataset", "subject", "clip", "label", "prediction"),
                        (sheet.place(number), *subject, *words),
                        strict=True,
                    )
                )
            )
        else:
            problems.append(
                f'{sheet.place(number)}: write "DATASET SUBJECT" or "CLIP TRUTH PREDICTION", not '
                f'"{" ".join(words)[:80]}"'
            )
    if problems:
        raise one_error(problems)
    return rows
