"""Takes the features out of a table, and keeps labels and subjects from becoming features."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from merbench import Array, InputError, Sample
from merbench.action_units import units_in
from merbench.plugins.dataset.clip_lists import DETAILS
from merbench.plugins.dataset.unit_labels import UNITS_COLUMN
from merbench.tables import Record, Sheet, Table, column_key, heading_key, headings_of, name_key, one_error, read_sheets

_DETAIL_HEADINGS = set().union(*map(headings_of, (*DETAILS, "objective class")))
_CODE_ENDING = re.compile(r"(id|idx|index|code|num|number|no|int|enc|encoded|name|\d)$")
# In fewer rows, or in smaller groups, a true feature may match the labels by chance.
_LEAST_ROWS, _LEAST_GROUP = 12, 3


@dataclass(frozen=True)
class Features:
    """A row of `values` for each clip, the `names` of the columns, the `problems` of some rows, and a `note`."""

    values: Array
    names: tuple[str, ...] = ()
    problems: dict[int, str] = field(default_factory=dict)
    note: str = ""


def features_of(table: Table, wanted: str | Sequence[str] | None, clips: Sequence[Sample]) -> Features:
    """The features in a table.

    Parameters
    ----------
    table : Table
    wanted : str or list of str, optional
        Columns or patterns. By default, every column that says nothing about the clip's name, subject or class.
    clips : list of Sample
        The clip of each row.
    """
    path, positions = table.records[0].sheet.path, table.records[0].positions
    details = {positions[detail] for detail in DETAILS if detail in positions}
    if any(clip.units for clip in clips) and table.has(UNITS_COLUMN):
        details.add(positions[column_key(UNITS_COLUMN)])
    # A column without a heading is the row number that pandas and R write, and that often follows the label.
    named = {i: name for i, name in enumerate(table.header) if name and not name.startswith("Unnamed:")}
    free = {i: name for i, name in named.items() if i not in details and not _names_a_detail(name)}
    remarks = [] if wanted else [i for i in free if _holds_words(table.records, i) or _lists_units(table, i)]
    chosen = [] if wanted else [i for i in free if i not in remarks]
    for pattern in [wanted] if isinstance(wanted, str) else wanted or ():
        exact = [i for i, name in named.items() if column_key(name) == column_key(pattern)]
        if not set(exact) <= free.keys():
            raise InputError(f'x: "{pattern}" in {path} names or labels the clips, so it can\'t be a feature')
        if not (matches := exact or [i for i, name in free.items() if fnmatchcase(name.lower(), pattern.lower())]):
            raise InputError(f'x: {path} has no feature column "{pattern}". A pattern is written "{pattern}*".')
        chosen += matches
    if not chosen:
        raise InputError(f"{path} has no columns of features")
    features = _numbers(table.records, {i: named[i] for i in chosen})
    if remarks:
        features = replace(features, note=f"Columns of words are no features ({', '.join(free[i] for i in remarks)})")
    return features if wanted else _without_disguised_details(table, features, clips)


def _lists_units(table: Table, position: int) -> bool:
    """Whether a column holds action units such as 4+7, of which some look like numbers."""
    cells = (cell for record in table.records for cell in record.cells[position : position + 1] if cell)
    return heading_key(table.header[position]) in headings_of(UNITS_COLUMN) and not all(map(_is_number, cells))


def _holds_words(records: Sequence[Record], position: int) -> bool:
    """Whether a column has some words and no number. One that is empty, or all errors, was meant to hold numbers."""
    words = False
    for cell in ("".join(record.cells[position : position + 1]) for record in records):
        if cell.startswith("#") or re.match(r"\W*\d", cell) or _is_number(cell):
            return False
        words = words or len(cell) > 3 or (cell.isalpha() and cell.lower() != "na")
    return words


def bare_features(path: Path, encoding: str | None) -> Features | None:
    """The numbers in the file at `path`, if it has no header, as NumPy and MATLAB write it. `encoding` may be None."""
    sheets = read_sheets(path, ",;\t| ", encoding)
    # With the wrong separator, "1,2" would pass for one number.
    readings = [rows for rows in map(_bare_rows, sheets) if rows and (len(sheets) == 1 or _width(rows) > 1)]
    # Beside semicolons, a comma marks decimals.
    rows = max(readings, key=lambda rows: (rows[0].sheet.separator in ";\t", _width(rows)), default=[])
    if not rows:
        return None
    found = _numbers(rows, {i: f"column {i + 1}" for i in range(_width(rows))})
    return Features(found.values, problems=found.problems)


def _width(records: Sequence[Record]) -> int:
    return max(max(i for i, cell in enumerate(record.cells, 1) if cell) for record in records)


def _bare_rows(sheet: Sheet) -> list[Record]:
    """The lines below any title, if the first of them holds numbers and no headings."""
    filled = [[cell for cell in cells if cell] for _, cells in sheet.lines[:20]]
    start = next((i for i, cells in enumerate(filled) if 2 * sum(map(_is_number, cells)) > len(cells)), None)
    if start is None or any(
        len(title) >= max(len(filled[start]) - 1, 2) or _names_a_detail(title[0]) for title in filled[:start]
    ):
        return []
    # pandas heads unnamed columns 0, 1, 2, …
    numbers = [cell for cell in filled[start] if _is_number(cell)]
    if numbers == [str(i) for i in range(len(numbers))]:
        return []
    return [Record(sheet, line, cells, {}) for line, cells in sheet.lines[start:]]


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?((\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", name_key(text)))


def _names_a_detail(heading: str) -> bool:
    """Such as ``emotion``, ``label_id``, or ``label.1``, which is how pandas writes a second ``label``."""
    key = heading_key(heading)
    # sub1, sub2, … and sample1, sample2, … are likely to be features.
    numbered = key[-1:].isdigit() and not re.search(r"\.\d$", heading)
    return key in _DETAIL_HEADINGS or (not numbered and _CODE_ENDING.sub("", key) in _DETAIL_HEADINGS)


def _numbers(records: Sequence[Record], columns: dict[int, str]) -> Features:
    values = np.zeros((len(records), len(columns)))
    errors: dict[int, dict[int, str]] = {}
    for row, record in enumerate(records):
        cells = record.cells + [""] * (max(columns) + 1 - len(record.cells))
        for place, (i, name) in enumerate(columns.items()):
            try:
                values[row, place] = record.to_number(cells[i], name)
            except InputError as error:
                errors.setdefault(i, {})[row] = str(error)
    if texts := [min(bad.items())[1] for bad in errors.values() if 2 * len(bad) > len(records)]:
        raise one_error(
            [f"{text}. Mend it or, if that column is no feature, name the features with `x`." for text in texts]
        )
    problems = {row: text for bad in reversed(errors.values()) for row, text in bad.items()}
    return Features(values, tuple(map(column_key, columns.values())), problems)


def _without_disguised_details(table: Table, features: Features, clips: Sequence[Sample]) -> Features:
    """Refuses a column of whole numbers that seems to be the label or the subject under another heading."""
    usable = [row for row in range(len(table.records)) if row not in features.problems]
    values = features.values[usable]
    is_whole = (values == values.round()).all(axis=0)
    reasons = {
        i: "is headed like a label or a subject"
        for i in np.flatnonzero(is_whole).tolist()
        if re.search("label|emotion|class|subj", features.names[i])
    }
    for detail in ("label", "subject"):
        names = [name_key(table.records[row].get(detail)) for row in usable]
        reasons |= {i: f"has one number for each {detail}" for i in _recodings(values, names) if is_whole[i]}
    labelled = [row for row in usable if clips[row].units and not clips[row].problem]
    for unit in clips[labelled[0]].units if labelled else ():
        shown = [str(unit in units_in(clips[row].label)) for row in labelled]
        flags = {*_recodings(features.values[labelled], shown)}
        # Too few clips may show a unit to tell its flags by their values.
        flags |= {i for i, name in enumerate(features.names) if re.fullmatch(f"au0?{unit}", name)}
        reasons |= {i: f"seems to say which clips show AU{unit}" for i in sorted(flags) if is_whole[i]}
    if reasons:
        path, cure = table.records[0].sheet.path, "Remove it, or name the features with `x`."
        raise one_error([f'{path}: the column "{features.names[i]}" {why}. {cure}' for i, why in reasons.items()])
    return features


def _recodings(values: Array, names: list[str]) -> list[int]:
    """The columns that have one value for each name, and another for every other name."""
    sizes = Counter(names).values()
    if len(names) < max(_LEAST_ROWS, _LEAST_GROUP * len(sizes)) or sum(size >= _LEAST_GROUP for size in sizes) < 2:
        return []
    _, firsts, codes = np.unique(names, return_index=True, return_inverse=True)
    constant = np.flatnonzero((values == values[firsts][codes]).all(axis=0)).tolist()
    return [i for i in constant if len(set(values[firsts, i])) == len(sizes)]
