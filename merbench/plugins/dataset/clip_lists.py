"""Says whose clip each row of features is, and of which class: from a table, or from the arrays of a file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from merbench import Array, InputError, Sample
from merbench.action_units import label_of
from merbench.media import ArrayFile
from merbench.plugins.dataset.columns import Columns, listed_in
from merbench.plugins.dataset.recordings import unusable, with_note
from merbench.plugins.dataset.unit_labels import UNITS_COLUMN, with_units
from merbench.tables import SYNONYMS, Table, heading_key, name_key, read_table

DETAILS = ("label", "subject", "clip", "dataset")


def read_list(
    path: Path, required: Sequence[str], columns: Columns, encoding: str | None, units: tuple[int, ...] = ()
) -> Table:
    """A table with any of `DETAILS`.

    Parameters
    ----------
    path, required, columns, encoding
        As for `read_table`.
    units : tuple of int, optional
        The action units to predict. With these, their column is looked for too.
    """
    optional = (UNITS_COLUMN, *DETAILS) if units else DETAILS
    return read_table(path, required, optional=optional, aliases={"label": ("y",)}, columns=columns, encoding=encoding)


def clips_in_table(table: Table, *, numbered: bool, units: tuple[int, ...] = ()) -> list[Sample]:
    """A sample without content for each row.

    Parameters
    ----------
    table : Table
    numbered : bool
        Name the clips 1, 2, 3, …, and not by the table's column.
    units : tuple of int, optional
        The action units to predict, if the labels are no classes.
    """
    needed = tuple(detail for detail in DETAILS[: 2 if numbered else 3] if table.has(detail))
    names = (str(row) if numbered else record.get("clip") for row, record in enumerate(table.records, 1))
    samples = (listed_in(record, name, "", needed, units) for record, name in zip(table.records, names, strict=True))
    return [sample if table.has("subject") else replace(sample, subject=None) for sample in samples]


def names_its_clips(table: Table) -> bool:
    """Whether a `table` has a column of clip names. One of video names is none, if a video holds several clips."""
    if not table.has("clip"):
        return False
    heading = table.header[table.records[0].positions["clip"]]
    names = Counter(tuple(name_key(record.get(detail)) for detail in DETAILS[1:]) for record in table.records)
    return heading_key(heading).startswith("clip") or max(names.values()) == 1


def detail_keys(file: ArrayFile, chosen: Mapping[str, str], units: tuple[int, ...] = ()) -> dict[str, str]:
    """The key of each of `DETAILS` that a file has.

    Parameters
    ----------
    file : ArrayFile
    chosen : dict
        The keys that the user named.
    units : tuple of int, optional
        The action units to predict. With these, their key is looked for in place of the label's.
    """
    keys = dict(chosen)
    for detail in (UNITS_COLUMN, *DETAILS[1:]) if units else DETAILS:
        ranks = (("y",), *SYNONYMS[detail]) if detail == "label" else SYNONYMS[detail]
        free = [key for key in file.keys if key not in keys.values()]
        ranked = ([key for key in free if heading_key(key) in map(heading_key, rank)] for rank in ranks)
        if detail not in keys and (found := next(filter(None, ranked), [])):
            if len(found) > 1:
                raise InputError(
                    f'{file.path}: "{found[0]}" and "{found[1]}" could each be the {detail}. Choose with columns = '
                    f'{{ {detail} = "{found[0]}" }}.'
                )
            keys[detail] = found[0]
    return keys


def clips_in_arrays(file: ArrayFile, keys: Mapping[str, str], units: tuple[int, ...] = ()) -> list[Sample]:
    """A sample without content for each value of the arrays of a file.

    Parameters
    ----------
    file : ArrayFile
    keys : dict
        What `detail_keys` gave.
    units : tuple of int, optional
        The action units to predict, if the labels are no classes.
    """
    if units:
        return _clips_with_units(file, keys, units)
    if "label" not in keys:
        raise InputError(
            f'{file.path} has no key "y". It has: {", ".join(file.keys)}. Name the labels with `y` or, if they are in '
            "another file, with `table`."
        )
    return _clips(file, keys, {detail: _texts(file.get(key), f"{file.path}: {key}") for detail, key in keys.items()})


def _clips_with_units(file: ArrayFile, keys: Mapping[str, str], units: tuple[int, ...]) -> list[Sample]:
    if UNITS_COLUMN not in keys:
        raise InputError(
            f'{file.path} has no key "action_units". It has: {", ".join(file.keys)}. Name the action units with `y` '
            "or, if they are in another file, with `table`."
        )
    values, where, note = file.get(keys[UNITS_COLUMN]), f"{file.path}: {keys[UNITS_COLUMN]}", ""
    is_flags = values.dtype.kind in "biuf" and bool(np.isin(values, (0, 1)).all())
    if is_flags and values.size == len(values) and len(units) == 1:
        values = values.reshape(-1, 1)
    if is_flags and values.shape[1:] == (len(units),):
        texts = [label_of(np.compress(row, units).tolist()) for row in values]
        note = f"The columns of {keys[UNITS_COLUMN]} are taken for the action units {', '.join(map(str, units))}"
    elif is_flags:
        raise InputError(
            f"{where} holds 0 and 1 in the shape {values.shape}. It needs a row for each clip, and a column for each "
            f'of the {len(units)} `units` in rising order. Or give a text for each clip, such as "4+7".'
        )
    else:
        texts = _texts(values, where)
    names = {detail: key for detail, key in keys.items() if detail in DETAILS}
    columns = {detail: _texts(file.get(key), f"{file.path}: {key}") for detail, key in names.items()}
    clips = _clips(file, names | {"label": keys[UNITS_COLUMN]}, columns | {"label": ["?"] * len(texts)})
    return [with_note(with_units(clip, text, units), note) for clip, text in zip(clips, texts, strict=True)]


def _clips(file: ArrayFile, keys: Mapping[str, str], columns: Mapping[str, list[str]]) -> list[Sample]:
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{keys[detail]} has {len(values)} values" for detail, values in columns.items())
        raise InputError(f"{file.path}: {lengths}. Each needs one for every clip.")
    samples = []
    for number, values in enumerate(zip(*columns.values(), strict=True), 1):
        row, place = dict(zip(columns, values, strict=True)), f"{file.path}, row {number}"
        empty = " and ".join(keys[detail] for detail, value in row.items() if not value)
        problem = f"{place}: {empty} has no value" if empty else ""
        subject = (row["subject"] or "?") if "subject" in row else None
        names = (subject, row.get("clip") or str(number), row["label"] or "?")
        samples.append(unusable(*names, problem, dataset=row.get("dataset", ""), place=place))
    return samples


def _texts(values: Array, where: str) -> list[str]:
    if values.size != max(values.shape, default=0):
        raise InputError(f"{where} must be one value for each clip, not an array of the shape {values.shape}")
    texts = []
    for cell in values.ravel():
        value = np.asarray(cell).item() if np.size(cell) == 1 else ""
        value = value.decode(errors="replace") if isinstance(value, bytes) else value
        is_whole = isinstance(value, float) and value.is_integer()
        texts.append("" if value != value else str(int(value) if is_whole else value).strip())
    return texts
