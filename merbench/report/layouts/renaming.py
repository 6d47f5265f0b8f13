"""Gives pipelines, databases, keys and values the names that a paper has for them."""

import re
from collections.abc import Mapping
from dataclasses import replace

from merbench.core.data.errors import InputError, suggest
from merbench.report.layouts.table import Table


def renamed(tables: list[Table], names: Mapping[str, str]) -> list[Table]:
    """Replace whole names in the captions, the headings and the rows. So ``svm`` leaves ``rbf-svm`` alone.

    Parameters
    ----------
    tables : list of Table
    names : dict
        The new name for each old one.
    """
    if not names:
        return tables
    if not all(name.strip() for name in (*names, *names.values())):
        raise InputError("--rename: a name is empty. Give the old name and then the new one.")
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    whole = rf"(?<!\w)(?<!\w[-.])(?:{longest_first})(?![-.]?\w)"
    # A caption's own words are no names, though a value may be 2 and a pipeline may be called "mean".
    in_caption = rf"(?!mean over |[\d,]+ (?:clip|task|video)s?\b|(?<=\d,)\d{{3}} ){whole}"
    used = set()

    def new(text: str, pattern: str = whole) -> str:
        used.update(re.findall(pattern, text))
        return re.sub(pattern, lambda match: names[match[0]], text)

    result = [
        replace(
            table,
            scores=new(table.scores),
            subject=new(table.subject, in_caption),
            corner=new(table.corner),
            rows=[replace(row, name=new(row.name)) for row in table.rows],
            columns=[replace(c, name=new(c.name), title=new(c.title), group=new(c.group)) for c in table.columns],
            # Notes are sentences, where a name such as "mean" is also a word. They name things only as KEY=VALUE.
            notes=[new(note, rf"(?<==){whole}|{whole}(?==)") for note in table.notes],
        )
        for table in tables
    ]
    if unused := [old for old in names if old not in used]:
        known = {name for t in tables for name in (*(row.name for row in t.rows), *(c.title for c in t.columns))}
        raise InputError(f'--rename: nothing in the table is called "{unused[0]}". {suggest(unused[0], known)}')
    return result
