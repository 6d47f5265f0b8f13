"""The option `apexes`: a table of one's own apex frames, as people keep for SMIC, which annotates none."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from merbench import InputError
from merbench.plugins.dataset.databases.events import Event, frame_number
from merbench.plugins.dataset.databases.tree import subject_number
from merbench.tables import Record, loose, one_error, read_table

NO_ROW = "The table `apexes` gives no apex for these clips"


def with_apexes(
    events: Sequence[Event], path: Path, count_from: int | None, databases: Collection[str], encoding: str | None
) -> list[Event]:
    """The events with the apexes of a table, in place of their own.

    Parameters
    ----------
    events : list of Event
    path : Path
        A table with the columns clip and apex, and subject unless the clips' names are unique.
    count_from : 0, 1 or None
        The number that the table gives to each clip's first frame. With None, it has the frames' own numbers.
    databases : list of str
        Names of this database. In a table with a column dataset that has one of them, only those rows count.
    encoding : str or None
    """
    records = read_table(path, ("clip", "apex"), optional=("subject", "dataset"), encoding=encoding).records
    names = set(map(_letters_and_digits, databases))
    records = [record for record in records if _letters_and_digits(record.get("dataset")) in names] or records
    by_clip = defaultdict(list)
    for i, event in enumerate(events):
        by_clip[loose(event.clip)].append(i)
    rows: dict[int, Record] = {}
    problems, strays = [], []
    for record in records:
        found = [
            i for i in by_clip[loose(record.get("clip"))] if not record.get("subject") or _is_of(record, events[i])
        ]
        if not found:
            strays.append(record)
        elif len({events[i].subject for i in found}) > 1:
            problems.append(f"{record.place}: several subjects have a clip of this name. Give the subject.")
        elif loose((earlier := rows.setdefault(found[0], record)).get("apex")) != loose(record.get("apex")):
            problems.append(f"{record.place}: line {earlier.line} gives this clip another apex. Remove one.")
    if not rows and not problems:
        raise InputError(f"apexes: {path} names none of this database's clips, such as {events[0].clip}")
    # A row without a clip may be of another release. Beside a clip without a row, it is likely to be a typo.
    for record in strays:
        if lacking := [event.clip for i, event in enumerate(events) if i not in rows and _is_of(record, event)]:
            problems.append(
                f'{record.place}: there is no clip "{record.get("clip")}", and {lacking[0]} has no row. '
                "Mend or remove it."
            )
    if problems:
        raise one_error(problems)
    return [_with_apex(event, rows.get(i), count_from) for i, event in enumerate(events)]


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[\W_]", "", loose(name))


def _is_of(record: Record, event: Event) -> bool:
    """Without a column for the subject, a name such as s1_ne_01 starts with it."""
    subject = record.get("subject") or re.split(r"[_-]", record.get("clip"))[0]
    return subject_number(subject) == subject_number(event.subject)


def _with_apex(event: Event, record: Record | None, count_from: int | None) -> Event:
    if record is None or not record.known("apex"):
        return replace(event, note=NO_ROW)
    try:
        apex = frame_number(record, "apex")
    except InputError as error:
        return replace(event, problem=event.problem or str(error))
    return replace(event, span=replace(event.span, apex=apex, apex_from=count_from, apex_place=record.place))
