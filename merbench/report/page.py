"""The report as one page of HTML that needs no other file. Jinja escapes every name."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from merbench import __version__
from merbench.core.results.folders import MARKER
from merbench.report import grids, tables
from merbench.report.comparisons import Comparison, Entry
from merbench.report.details import details
from merbench.report.mistake_view import LISTED, mistake_view
from merbench.report.row_marks import MEANINGS, marks_of, with_marks
from merbench.report.task_grids import citations, task_grids
from merbench.report.task_tables import TaskTable, task_tables
from merbench.report.terminal import SYNTHETIC, marked_name

if TYPE_CHECKING:
    from jinja2 import Template

# Every row's settings are in run.json.
WITH_SETTINGS = 200


def html(comparisons: Sequence[Comparison]) -> str:
    """Write the page for some `comparisons`. Runs with several tasks come first, each with its tasks folded below."""
    waiting = {id(comparison): _marked(comparison) for comparison in comparisons}
    entries = [entry for comparison in waiting.values() for entry in comparison.entries]
    overviews = []
    for table in task_tables(comparisons):
        # A task that two tables share is shown below the first.
        overviews.append(_overview(table, [waiting.pop(id(own)) for own in table.comparisons if id(own) in waiting]))
    runs = {entry.results.folder: entry.results.run for entry in entries}
    used = {mark for own in comparisons for line in own.board.to_dict("records") for mark in marks_of(line)}
    return _template().render(
        overviews=overviews,
        sections=[_section(own) | {"settings": _settings(own.entries)} for own in waiting.values()],
        runs=[_run(run) for run in runs.values()],
        marks={mark: meaning for mark, meaning in MEANINGS.items() if mark in used},
    )


@cache
def _template() -> Template:
    from jinja2 import Environment, FileSystemLoader

    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.globals |= {"tables": tables, "grids": grids, "listed": LISTED}
    environment.globals |= {"marker": MARKER, "synthetic": SYNTHETIC, "version": __version__}
    return environment.get_template("page.html")


def _marked(comparison: Comparison) -> Comparison:
    """A copy in which the marks are part of each name. The sections get only such copies, so none can forget a mark."""
    lines = comparison.board.to_dict("records")
    names = [with_marks(line["name"], marks_of(line)) for line in lines]
    entries = [line["entry"] and replace(line["entry"], name=name) for line, name in zip(lines, names, strict=True)]
    return replace(comparison, board=comparison.board.assign(name=names, entry=entries))


def _overview(table: TaskTable, tasks: list[Comparison]) -> dict[str, Any]:
    return {
        "table": table,
        "scores": [(tables.column_title(score, table.target), task_grids(table, score)) for score in table.columns],
        "citations": citations(table),
        "sections": list(map(_section, tasks)),
        "settings": _settings(entry for task in tasks for entry in task.entries),
    }


def _section(comparison: Comparison) -> dict[str, Any]:
    return {
        "comparison": comparison,
        "rankings": [_ranking(comparison, oracle, rows) for oracle, rows in comparison.rankings()],
        "mistakes": mistake_view(comparison),
        **details(comparison),
    }


def _ranking(comparison: Comparison, oracle: bool, rows: pd.DataFrame) -> dict[str, Any]:
    """The bars of one comparison share a scale."""
    score = next(iter(comparison.columns))
    parts = {"score": score, "low": f"{score}_low", "high": f"{score}_high"}
    ends = comparison.board.reindex(columns=list(parts.values())).to_numpy(dtype=float)
    low, high = (np.nanmin(ends), np.nanmax(ends)) if np.isfinite(ends).any() else (0, 1)
    lines = rows.to_dict("records")
    for line in lines:
        # In percent of the bar's width, with room for the dot at both ends.
        line["bar"] = {
            part: round(float(np.interp(line[column], (low, high), (6, 94))), 1)
            for part, column in parts.items()
            if tables.known(line.get(column))
        }
    columns = tables.score_columns(comparison, rows)
    return {
        "oracle": oracle,
        "columns": {column: tables.column_title(column, comparison.target) for column in columns},
        "lines": lines,
        "bars": parts["low"] in rows,
    }


def _settings(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    """Once for each method, however many tasks it has. Notes then say which task they are of."""
    found: dict[tuple[Path, str, str], dict[str, Any]] = {}
    for entry in entries:
        key = entry.results.folder, entry.line["pipeline"], entry.line["variant"]
        if key not in found and len(found) < WITH_SETTINGS:
            text = json.dumps(entry.settings, indent=1, ensure_ascii=False)
            found[key] = {"name": entry.name, "notes": {}, "text": text}
        for note in entry.record["notes"] if key in found else ():
            tasks = found[key]["notes"].setdefault(note, [])
            tasks += [entry.line["task"]] * (len(entry.results.run["tasks"]) > 1)
    return list(found.values())


def _run(run: dict[str, Any]) -> dict[str, Any]:
    shown = {key: run[key] for key in ("data", "left_out", "device", "precision", "versions", "methods") if key in run}
    experiment = {key: value for key, value in run["experiment"].items() if key != "pipelines"}
    return run | {
        "text": json.dumps({"experiment": experiment, **shown}, indent=1, ensure_ascii=False),
        "failures": [failure | {"name": marked_name(failure)} for failure in run["failures"]],
    }
