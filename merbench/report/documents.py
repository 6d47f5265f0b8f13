"""The report as ``report.md`` and ``report.tex``: the method × task tables, and then every leaderboard."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from merbench.core.results.folders import MARKER
from merbench.report import tables
from merbench.report.comparisons import Comparison
from merbench.report.latex.writer import document
from merbench.report.layouts import tasks
from merbench.report.layouts.options import Options
from merbench.report.layouts.printing import printed
from merbench.report.markdown import markdown_table, markdown_text
from merbench.report.row_marks import DAGGER, DAGGER_NOTE
from merbench.report.task_tables import task_tables
from merbench.report.terminal import SYNTHETIC
from merbench.report.text_table import Cell, Heading, Section, TextTable


def markdown(comparisons: Sequence[Comparison]) -> str:
    """Give the Markdown document for some `comparisons`."""
    parts = [markdown_table(table, prefix="## ") for table in _tables(comparisons)]
    return "\n\n".join([f"<!-- {MARKER} -->", *parts, markdown_text(tables.KEY)]) + "\n"


def latex(comparisons: Sequence[Comparison]) -> str:
    """Give the LaTeX document for some `comparisons`."""
    return document(list(_tables(comparisons)), MARKER, tables.KEY)


def _tables(comparisons: Sequence[Comparison]) -> Iterator[TextTable]:
    for by_task in task_tables(comparisons):
        for score in by_task.columns:
            options = Options(scores=(score,), spread=False)
            yield printed(tasks.table_of(by_task, options), options)
    for comparison in comparisons:
        *others, last = (_leaderboard(comparison, oracle, rows) for oracle, rows in comparison.rankings())
        yield from others
        yield replace(last, notes=[*last.notes, *_footnotes(comparison)])


def _leaderboard(comparison: Comparison, oracle: bool, rows: pd.DataFrame) -> TextTable:
    columns, sources = tables.score_columns(comparison, rows), tables.citations(comparison)
    first = columns[0]
    has_interval = f"{first}_low" in rows and rows[f"{first}_low"].notna().any()
    titles = [tables.column_title(column, comparison.target) for column in columns]
    if has_interval:
        titles.insert(1, "95%")
    lines = []
    for row in rows.to_dict("records"):
        scores = [tables.score_text(row, column) for column in columns]
        if has_interval:
            scores.insert(1, tables.interval_text(row, first))
        name = f"{row['name']} {DAGGER}" if oracle else row["name"]
        name += "" if row["entry"] else f", published ({sources.index(row['citation']) + 1})"
        lines.append([Cell(text) for text in (tables.rank_text(row), name, tables.selection_text(row), *scores)])
    return TextTable(
        f"{comparison.title}. {tables.ORACLE}" if oracle else comparison.title,
        [Heading("#"), Heading("Method", left=True), Heading("Selection", left=True), *map(Heading, titles)],
        [Section("", lines)],
        [f"{DAGGER_NOTE}."] if oracle else [],
        name_column=1,
    )


def _footnotes(comparison: Comparison) -> list[str]:
    sources = [f"({n}) {text}" for n, text in enumerate(tables.citations(comparison), 1)]
    notes = [SYNTHETIC if comparison.synthetic else "", *tables.not_tested(comparison), *sources]
    return list(filter(None, [*notes, comparison.published_note]))
