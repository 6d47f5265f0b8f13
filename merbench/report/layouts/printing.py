"""Rounds the numbers of a `Table`, finds the best ones, and explains the marks that occur."""

import math
from collections.abc import Iterator

from merbench.core.data.errors import some
from merbench.report.layouts.options import Options
from merbench.report.layouts.table import Row, Table, Value, listed
from merbench.report.row_marks import DAGGER, DAGGER_NOTE, MARKS
from merbench.report.tables import ORACLE
from merbench.report.terminal import SYNTHETIC
from merbench.report.text_table import Cell, Heading, Section, TextTable

_MISSING = "–"


def printed(table: Table, options: Options) -> TextTable:
    """Give the text of a `table`, as the `options` ask."""
    percent = table.percent if options.percent is None else options.percent
    percent = percent and any(column.unit == "share" for column in table.columns)
    sources = list(dict.fromkeys(row.citation for row in table.rows if row.citation))
    columns = [_cells(table, i, options, percent) for i in range(len(table.columns))]
    parts: dict[tuple[bool, bool], list[list[Cell]]] = {}
    for row, *cells in zip(table.rows, *columns, strict=True):
        name = Cell(row.name, row.marks, after=(f"({sources.index(row.citation) + 1})",) if row.citation else ())
        parts.setdefault((DAGGER in row.marks, not row.citation), []).append([name, *cells])
    first_oracle = min((key for key in parts if key[0]), default=None)
    sections = [Section(ORACLE if key == first_oracle else "", parts[key]) for key in sorted(parts)]
    headings = [Heading(own.title, own.group, own.name.replace("->", "→"), own.marks) for own in table.columns]
    return TextTable(
        f"{table.scores}{' (in %)' if percent else ''} on {table.subject}",
        [Heading(table.corner, left=True), *headings],
        sections,
        [*_key(table, options), *_about_published(table, sources), *table.notes],
    )


def _cells(table: Table, position: int, options: Options, percent: bool) -> list[Cell]:
    """Those of one column. Numbers that are printed alike are tied."""
    column, values = table.columns[position], [row.values[position] for row in table.rows]
    scale = 100 if percent and column.unit == "share" else 1
    shift = 2 if scale == 100 else 0
    decimals = table.digits - shift if options.decimals is None else options.decimals
    if column.unit == "count":
        # The mean over seeds need not be whole.
        decimals = int(any(value.std > 0 for value in values))
    texts = [f"{scale * value.mean:.{decimals}f}" for value in values]

    def competes(row: Row) -> bool:
        value = row.values[position]
        return value.known and (DAGGER not in row.marks + value.marks or only_oracles)

    only_oracles = not any(_honest_values(table))
    rivals = [float(text) for text, row in zip(texts, table.rows, strict=True) if competes(row)]
    best = (max if column.better == "high" else min)(rivals, default=math.nan)
    cells = []
    for text, value, row in zip(texts, values, table.rows, strict=True):
        after = []
        if _shows_spread(row, options) and not math.isnan(value.std):
            after.append(f"±{scale * value.std:.{decimals}f}")
        if options.intervals and not math.isnan(value.low):
            # Resampling doesn't give the ends more exactly than to one per cent.
            after.append(f"({scale * value.low:.{2 - shift}f}–{scale * value.high:.{2 - shift}f})")
        if value.known:
            cells.append(Cell(text, value.marks, competes(row) and float(text) == best, tuple(after)))
        else:
            cells.append(Cell("failed" if value.failed else _MISSING))
    return cells


def _honest_values(table: Table) -> Iterator[Value]:
    return (
        value for row in table.rows for value in row.values if value.known and DAGGER not in row.marks + value.marks
    )


def _shows_spread(row: Row, options: Options) -> bool:
    return options.spread and any(value.std > 0 for value in row.values)


def _key(table: Table, options: Options) -> Iterator[str]:
    values = [value for row in table.rows for value in row.values]
    marks = "".join(own.marks for own in table.rows) + "".join(own.marks for own in table.columns)
    marks += "".join(value.marks for value in values)
    if table.synthetic:
        yield SYNTHETIC
    sentences = ["Bold is the best of its column."]
    if DAGGER in marks and any(_honest_values(table)):
        sentences = [f"Bold is the best of its column, among those without {DAGGER}."]
    if (seeds := sorted({row.seeds for row in table.rows if row.seeds})) and seeds[-1] > 1:
        numbers = seeds[0] if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]}"
        sentences.append(f"Our scores are means over {numbers} seeds.")
    if any(_shows_spread(row, options) for row in table.rows):
        sentences.append("± is the standard deviation over seeds, in rows where the seeds differ.")
    if options.intervals and any(not math.isnan(value.low) for value in values):
        sentences.append("In brackets is the 95% bootstrap interval.")
    if any(not value.known for row in table.rows if row.citation for value in row.values):
        sentences.append("A dash in a published row means that no figure is known.")
    yield " ".join(sentences)
    if DAGGER in marks:
        yield f"{DAGGER_NOTE}, which overstates what new subjects would get."
    yield from (f"{mark} = {meaning}." for mark, meaning in MARKS.values() if mark in marks)


def _about_published(table: Table, sources: list[str]) -> Iterator[str]:
    yield from (f"({number}) Published figures. {source}." for number, source in enumerate(sources, 1))
    yield from (f"{row.name} ({sources.index(row.citation) + 1}): {row.note}" for row in table.rows if row.note)
    if unknown := [row.name for row in table.rows if row.selection == "unknown"]:
        names = listed(unknown) if len(unknown) <= 8 else some(unknown, 8)
        yield f"Whether anything was chosen on test data is not known for {names}."
    if external := [row.name for row in table.rows if row.selection == "external"]:
        yield f"merbench did not see how the parameters were chosen for {some(external, 8)}."
