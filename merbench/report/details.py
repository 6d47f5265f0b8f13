"""The tables and curves that the page shows below a leaderboard."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from merbench.core.data.errors import count
from merbench.core.data.identity import loose
from merbench.core.data.intervals import from_text
from merbench.core.evaluation.differences import differences
from merbench.core.evaluation.uncertainty import LEVEL
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.targets.base import TrainedTarget
from merbench.core.targets.class_scores import confusion
from merbench.core.targets.intervals import NamedIntervals
from merbench.report import tables
from merbench.report.comparisons import Comparison, Entry
from merbench.report.curves import curve_svg
from merbench.report.grids import Cell, Grid, score_cell
from merbench.report.row_marks import DAGGER, marks_of, with_marks
from merbench.report.shading import MAX_LABELLED_CLASSES
from merbench.report.terminal import by_label

# The details are shown for the best rows alone. Every row is in the leaderboard, and in the result files.
DETAILED = 12
_SUBJECT = ["loose source", "loose subject"]


def details(comparison: Comparison) -> dict[str, Any]:
    """Give the grids, confusion matrices, sweeps and curves of a `comparison`."""
    entries = comparison.entries
    best = [entry for entry in entries[:DETAILED] if entry.tally]
    several = isinstance(comparison.target, TrainedTarget) and comparison.target.multilabel
    grids = [
        _by_label(comparison, best) if several else None,
        _pairwise(comparison, oracle=False),
        _pairwise(comparison, oracle=True),
        _by_database(comparison, best, 1 if several else 2),
        _counts_by_subject(best) if comparison.target.on_videos else _by_subject(best),
    ]
    return {
        "more": len(entries) > DETAILED,
        "grids": [grid for grid in grids if grid],
        "confusions": [] if several else [grid for entry in best if (grid := _confusion(entry))],
        "sweeps": list(_sweeps(comparison)),
        "curves": [curve for entry in entries[:DETAILED] for curve in _curves(entry)],
        "published_sweeps": list(_published_sweeps(comparison)),
    }


def _pairwise(comparison: Comparison, *, oracle: bool) -> Grid | None:
    """Within one ranking, since a row that was chosen on test data can't be held against an honest one."""
    own = [(e.name, e.tally) for e in comparison.entries if e.tally and is_oracle(e.line["selection"]) == oracle]
    if len(own) < 2 or next(iter(comparison.columns)) != comparison.target.ranks_by:
        return None
    p = differences([tally for _, tally in own], DETAILED).pairs

    def cell(i: int, j: int) -> Cell:
        if np.isnan(p[i, j]):
            return Cell("not tested" * (i < j))
        return Cell("<0.001" if p[i, j] < 0.001 else f"{p[i, j]:.3f}", 0.7 * (p[i, j] < LEVEL))

    rows = [(f"{i + 1}. {own[i][0]}", [cell(i, j) for j in range(1, len(p))]) for i in range(len(p))]
    score = comparison.target.titles[comparison.target.ranks_by]
    note = f"The p-value of each gap in {score}, which allows for all rows of the ranking. Blue cells are below 0.05."
    columns = [with_marks(str(j + 1), [DAGGER] * oracle) for j in range(1, len(p))]
    return Grid("Pairwise tests" + f". {tables.ORACLE}" * oracle, note, "", columns, rows)


def _published(comparison: Comparison) -> list[dict[str, Any]]:
    return comparison.board[comparison.board["entry"].isna()].to_dict("records")


def _by_label(comparison: Comparison, entries: list[Entry]) -> Grid | None:
    """The ranking score of each of several labels, below the number of clips that have it."""
    target = comparison.target
    if not entries or not entries[0].tally or not isinstance(target, TrainedTarget):
        return None
    scores = {entry.name: by_label(entry.part("scores"), target) for entry in entries}
    scores |= {f"{row['name']}, published": row["by_part"] for row in _published(comparison) if row["by_part"]}
    rows = [("Clips", [Cell(f"{clips:.0f}") for clips in entries[0].tally.counts[:, 0, 1].sum(axis=0)])]
    rows += [(name, [score_cell(own[label]) for label in target.label_names]) for name, own in scores.items()]
    note = "Each counts equally in the mean, however few clips have it."
    return Grid(f"{target.titles[target.ranks_by]} of each {target.part}", note, "", target.label_names, rows)


def _by_database(comparison: Comparison, entries: list[Entry], first: int) -> Grid | None:
    """Of the `first` so many scores."""
    if not entries or entries[0].predictions["dataset"].nunique() < 2:
        return None
    names = dict(zip(entries[0].predictions["loose source"], entries[0].predictions["dataset"], strict=True))
    scores, shown = {}, {name: comparison.target.titles[name] for name in list(comparison.target.columns)[:first]}
    for entry in entries:
        own = entry.part("scores").query("scope == 'dataset'").groupby(["name", "metric"])["value"].mean()
        sources = {name: data["source"] for name, data in entry.results.run["data"].items()}
        scores[entry.name] = {
            names[loose(sources[name])]: [own[name, metric] for metric in shown] for name in own.index.unique(0)
        }
    datasets = list(scores[entries[0].name])
    if len(datasets) < 2:
        return None
    for row in _published(comparison):
        if row["by_dataset"]:
            scores[f"{row['name']}, published"] = {names[source]: own for source, own in row["by_dataset"].items()}
    rows = [(name, [score_cell(v) for dataset in datasets for v in own[dataset]]) for name, own in scores.items()]
    return Grid("By database", "", "", [f"{dataset} {score}" for dataset in datasets for score in shown.values()], rows)


def _by_subject(entries: list[Entry]) -> Grid | None:
    if not entries or ((first := entries[0].predictions)["subject"] == "").any():
        return None
    right = [
        (own["loose label"] == own["loose prediction"]).groupby([own[c] for c in _SUBJECT]).mean().to_dict()
        for own in (entry.predictions for entry in entries)
    ]
    names, sizes = first.groupby(_SUBJECT)[["dataset", "subject"]].first(), first.groupby(_SUBJECT).size()
    rows = [
        (
            f"{dataset}/{subject}",
            [Cell(str(size // entries[0].line["seeds"])), *(score_cell(own[key], ".0%") for own in right)],
        )
        for (key, dataset, subject), size in zip(names.itertuples(), sizes, strict=True)
    ]
    note = "The share of clips that are wholly right, since most subjects lack some label."
    return _subject_grid(entries, note, "Clips", rows)


def _counts_by_subject(entries: list[Entry]) -> Grid | None:
    if not entries or (entries[0].predictions["subject"] == "").any():
        return None
    names, totals = entries[0].predictions.groupby(_SUBJECT).first(), []
    for entry in entries:
        totals.append(entry.predictions.groupby(_SUBJECT)[["hits", "spotted", "events"]].sum() / entry.line["seeds"])

    def cell(hits: float, spotted: float, events: float) -> Cell:
        return Cell(f"{hits:.3g} / {spotted - hits:.3g}", 2 * hits / max(spotted + events, 1))

    rows = [
        (
            f"{own['dataset']}/{own['subject']}",
            [Cell(f"{totals[0].loc[key, 'events']:.0f}")] + [cell(*t.loc[key]) for t in totals],
        )
        for key, own in names.iterrows()
    ]
    return _subject_grid(entries, "Hits / false alarms. The shade is the subject's F1.", "Events", rows)


def _subject_grid(entries: list[Entry], note: str, counted: str, rows: list[tuple[str, list[Cell]]]) -> Grid:
    """The names would make the columns too wide, so they are numbered."""
    note += " The columns are: " + "; ".join(f"{n}. {entry.name}" for n, entry in enumerate(entries, 1))
    columns = [counted, *(with_marks(str(n), marks_of(entry.line)) for n, entry in enumerate(entries, 1))]
    return Grid("By subject", note, "Subject", columns, rows, count(len(rows), "subject"))


def _confusion(entry: Entry) -> Grid | None:
    """For long videos, that of the hits."""
    target, labels, predictions = entry.results.target, entry.predictions["label"], entry.predictions["prediction"]
    pairs = list(zip(labels.tolist(), predictions.tolist(), strict=True))
    if isinstance(target, NamedIntervals):
        pairs = [pair for true, own in pairs for pair in target.analysed(from_text(true), from_text(own))]
    if not pairs or (target.on_videos and not isinstance(target, NamedIntervals)):
        return None
    classes, counts = confusion(*zip(*pairs, strict=True))
    rows = [
        (name, [Cell(str(n), n / max(row.sum(), 1)) for n in row]) for name, row in zip(classes, counts, strict=True)
    ]
    return Grid(entry.name, "", "true ↓", classes, rows) if len(classes) <= MAX_LABELLED_CLASSES else None


def _sweeps(comparison: Comparison) -> Iterator[Grid]:
    sweeps: dict[tuple[Path, str], dict[str, Entry]] = defaultdict(dict)
    for entry in comparison.entries:
        if entry.settings.get("sweep"):
            sweeps[entry.results.folder, entry.line["pipeline"]][entry.line["variant"]] = entry
    for (_, pipeline), by_variant in sweeps.items():
        listed = next(iter(by_variant.values())).results.run["experiment"]["pipelines"]
        entries = [by_variant[p["variant"]] for p in listed if p["pipeline"] == pipeline and p["variant"] in by_variant]
        yield _sweep(comparison, pipeline, entries)


def _sweep(comparison: Comparison, pipeline: str, entries: list[Entry]) -> Grid:
    """The last swept key runs across, and the others down.

    Each cell is a row, and may have marks of its own. Those that all have stand in the title. † is in the cells too.
    """
    score, better = next(iter(comparison.columns.items()))
    title = tables.column_title(score, comparison.target)
    keys, values = list(entries[0].settings["sweep"]), np.array([entry.line[score] for entry in entries])
    shares = (values - values.min()) / (np.ptp(values) or 1)
    marks = [marks_of(entry.line) for entry in entries]
    shared = [mark for mark in marks[0] if all(mark in own for own in marks)]
    rows: dict[str, dict[str, Cell]] = defaultdict(dict)
    for entry, own, value, share in zip(
        entries, marks, values, shares if better == "high" else 1 - shares, strict=True
    ):
        point: list[str] = [*entry.settings["sweep"].values(), *[title] * (len(keys) == 1)]
        text = with_marks(f"{value:.3f}", (mark for mark in own if mark == DAGGER or mark not in shared))
        rows[", ".join(point[:-1])][point[-1]] = Cell(text, 0.9 * share)
    columns = list({column: None for row in rows.values() for column in row})
    corner = keys[0] if len(keys) == 1 else f"{', '.join(keys[:-1])} ↓  {keys[-1]} →"
    lines = [(name, [row.get(column, Cell("")) for column in columns]) for name, row in rows.items()]
    return Grid(f"{with_marks(pipeline, shared)}: {title}", "", corner, columns, lines)


def _published_sweeps(comparison: Comparison) -> Iterator[Grid]:
    for sweep in comparison.published_sweeps:
        rows = [
            (str(point), [Cell("{:.4f} / {:.4f}".format(*scores[i])) for scores in sweep.series.values()])
            for i, point in enumerate(sweep.points)
        ]
        yield Grid("", "", sweep.parameter, list(sweep.series), rows, sweep.citation)


def _curves(entry: Entry) -> Iterator[dict[str, Any]]:
    if entry.results.curves.empty:
        return
    for name, points in entry.part("curves").dropna().groupby("name"):
        steps, values = points["step"].to_numpy(), points["value"].to_numpy(dtype=float)
        if len(points) > 1 and np.isfinite(values).all():
            yield {"title": f"{entry.name}: {name}", "svg": curve_svg(steps, values)}
