"""The option `action_units`: a second table that gives the action units of clips that are listed elsewhere."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from merbench import InputError, Sample
from merbench.plugins.dataset.columns import Columns
from merbench.plugins.dataset.databases.tree import subject_number
from merbench.plugins.dataset.recordings import with_problem
from merbench.plugins.dataset.unit_labels import UNITS_COLUMN, with_units
from merbench.tables import loose, read_table

NO_ROW = "The table `action_units` has no row for them"


def with_units_from(
    samples: Sequence[Sample], path: Path, units: tuple[int, ...], columns: Columns, encoding: str | None
) -> list[Sample]:
    """The samples with the action units of a table. Those that it has no row for are left out.

    Parameters
    ----------
    samples : list of Sample
    path : Path
        A table with the columns subject, clip and action_units, and perhaps dataset. It may list other clips too.
    units : tuple of int
        The action units to predict.
    columns : dict
        The user's heading for some of those columns.
    encoding : str or None
    """
    # The meb library, which made CD6ME's table, heads the clips "material".
    table = read_table(
        path,
        ("subject", "clip", UNITS_COLUMN),
        optional=("dataset",),
        aliases={"clip": ("material",)},
        columns=columns,
        encoding=encoding,
    )
    by_dataset = table.has("dataset") and any(sample.dataset for sample in samples)
    rows = defaultdict(list)
    for record in table.records:
        rows[_key(record.get("dataset") * by_dataset, record.get("subject"), record.get("clip"))].append(record)
    labelled = []
    for sample in samples:
        found = rows.get(_key(sample.dataset * by_dataset, sample.subject or "", sample.clip), [])
        unknown = replace(sample, label="?", units=units)
        if not found:
            # A row that lacks a name can't be looked up, and has to keep its problem.
            labelled.append(unknown if sample.problem else replace(unknown, left_out=NO_ROW))
        elif len(found) > 1:
            labelled.append(with_problem(unknown, f"{found[0].place} and line {found[1].line} both list it. Keep one."))
        else:
            labelled.append(with_units(sample, found[0].typed(UNITS_COLUMN), units, found[0].place))
    if all(sample.left_out for sample in labelled):
        raise InputError(f"action_units: {path} has a row for none of the clips, such as {samples[0].id}")
    return labelled


def _key(dataset: str, subject: str, clip: str) -> tuple[str, ...]:
    """One table writes a subject as sub01, and another as 1."""
    number = subject_number(subject)
    return re.sub(r"[\W_]", "", loose(dataset)), loose(subject) if number is None else str(number), loose(clip)
