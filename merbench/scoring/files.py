"""Reads predictions: merbench's own CSV, a plain table, or the log format of the MEGC challenges."""

import re
from pathlib import Path

import pandas as pd

from merbench.core.errors import InputError
from merbench.core.results import IDENTITY, unquoted
from merbench.tables import Sheet, column_key, read_sheets, read_table

_ALIASES = {
    "label": ("truth", "true", "ground truth", "gt", "y true", "true label", "actual", "target", "emotion"),
    "prediction": ("predicted", "pred", "y pred", "predicted label", "predictions"),
    "dataset": ("database",),
    "subject": ("subject id", "participant"),
    "clip": ("clip id", "clip name", "filename", "video", "sample"),
}
_OPTIONAL = ("dataset", "subject", "clip", "seed", "fold", "person", "synthetic", *IDENTITY)


def read_predictions(path: Path) -> pd.DataFrame:
    """Text in the columns place, label, prediction, and those of `_OPTIONAL`, which may be empty."""
    headings = {column_key(name) for column in ("label", "prediction") for name in (column, *_ALIASES[column])}
    sheets = read_sheets(path, separators=",;\t| ")
    lines = [cells for sheet in sheets if sheet.separator != " " for _, cells in sheet.lines[:50]]
    if not any(headings.intersection(map(column_key, cells)) for cells in lines):
        logs = [log for sheet in sheets if (log := _log(sheet))]
        if logs:
            return pd.DataFrame(max(logs, key=len)).reindex(
                columns=["place", "label", "prediction", *_OPTIONAL], fill_value=""
            )
    table = read_table(path, ("label", "prediction"), aliases=_ALIASES)
    # A blank in a column that says whose clip it is would silently make a subject of its own.
    filled = [c for c in ("dataset", "subject", "clip") if any(record.get(c) for record in table.records)]
    return pd.DataFrame(
        {"place": record.sheet.place(record.line)}
        | {column: unquoted(record.get(column)) for column in _OPTIONAL}
        | {column: unquoted(record.text(column)) for column in ("label", "prediction", *filled)}
        for record in table.records
    )


def _log(sheet: Sheet) -> list[dict[str, str]]:
    """A line "DATASET SUBJECT", and then lines "CLIP TRUTH PREDICTION". A title may come first."""
    lines = [(number, " ".join(cells).split()) for number, cells in sheet.lines]
    starts = (i for i in range(len(lines) - 1) if [len(words) for _, words in lines[i : i + 2]] == [2, 3])
    rows, subject = [], ["", ""]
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
            raise InputError(
                f'{sheet.place(number)}: write "DATASET SUBJECT" or "CLIP TRUTH PREDICTION", not '
                f'"{" ".join(words)[:80]}"'
            )
    return rows
