"""The report as one page of HTML that needs no other file. Jinja escapes every name."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from merbench import __version__
from merbench.core.data.identity import loose
from merbench.core.data.intervals import from_text
from merbench.core.evaluation.differences import differences
from merbench.core.evaluation.uncertainty import LEVEL
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.results.folders import MARKER
from merbench.core.targets.base import TrainedTarget
from merbench.core.targets.class_scores import confusion
from merbench.core.targets.intervals import NamedIntervals
from merbench.report import tables
from merbench.report.comparisons import Comparison, Entry
from merbench.report.curves import curve_svg
from merbench.report.shading import MAX_LABELLED_CLASSES, shade
from merbench.report.terminal import SYNTHETIC, by_label

# The details are shown for the best rows alone. Every row is in the leaderboard, and in the result files.
DETAILED = 12
WITH_SETTINGS = 200

Cell = dict[str, Any]


def html(comparisons: Sequence[Comparison]) -> str:
    from jinja2 import Environment

    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    runs = {entry.results.folder: entry.results.run for comparison in comparisons for entry in comparison.entries}
    return template.render(
        sections=list(map(_section, comparisons)),
        runs=[_run(run) for run in runs.values()],
        tables=tables,
        marker=MARKER,
        synthetic=SYNTHETIC,
        version=__version__,
    )


def _section(comparison: Comparison) -> dict[str, Any]:
    entries = comparison.entries
    best = [entry for entry in entries[:DETAILED] if entry.tally]
    several = isinstance(comparison.target, TrainedTarget) and comparison.target.multilabel
    by_subject = _counts_by_subject if comparison.target.on_videos else _by_subject
    grids = [_pairwise(comparison), _by_database(comparison, best, 1 if several else 2), by_subject(best)]
    return {
        "comparison": comparison,
        "rankings": [_ranking(comparison, oracle, rows) for oracle, rows in comparison.rankings()],
        "more": len(entries) > DETAILED,
        "grids": [grid for grid in ([_by_label(comparison, best), *grids] if several else grids) if grid],
        "confusions": [] if several else [grid for entry in best if (grid := _confusion(entry))],
        "sweeps": list(_sweeps(comparison)),
        "curves": [curve for entry in entries[:DETAILED] for curve in _curves(entry)],
        "settings": [
            (entry.name, entry.record["notes"], json.dumps(entry.settings, indent=1, ensure_ascii=False))
            for entry in entries[:WITH_SETTINGS]
        ],
    }


def _ranking(comparison: Comparison, oracle: bool, rows: pd.DataFrame) -> dict[str, Any]:
    """The bars of one comparison share a scale."""
    score = next(iter(comparison.columns))
    parts = {"score": score, "low": f"{score}_low", "high": f"{score}_high"}
    ends = comparison.board.reindex(columns=list(parts.values())).to_numpy(dtype=float)
    low, high = (np.nanmin(ends) - 0.01, np.nanmax(ends) + 0.01) if np.isfinite(ends).any() else (0, 1)
    lines = rows.to_dict("records")
    for line in lines:
        line["bar"] = {
            part: round(200 * (line[c] - low) / (high - low), 1)
            for part, c in parts.items()
            if tables.known(line.get(c))
        }
    return {
        "oracle": oracle,
        "columns": tables.score_columns(comparison, rows),
        "lines": lines,
        "bars": parts["low"] in rows,
    }


def _cell(text: str, share: float | None = None) -> Cell:
    if share is None or not tables.known(share):
        return {"text": text if share is None else ""}
    return {"text": text, "style": f"background:rgb{shade(share)}" + ";color:#fff" * bool(share > 0.55)}


def _grid(
    title: str, note: str, corner: str, columns: Sequence[str], rows: Sequence[tuple[str, list[Cell]]]
) -> dict[str, Any]:
    return {"title": title, "note": note, "corner": corner, "columns": columns, "rows": rows}


def _pairwise(comparison: Comparison) -> dict[str, Any] | None:
    honest = [(e.name, e.tally) for e in comparison.entries if e.tally and not is_oracle(e.line["selection"])]
    if len(honest) < 2 or next(iter(comparison.columns)) != comparison.target.ranks_by:
        return None
    p = differences([tally for _, tally in honest], DETAILED).pairs

    def cell(i: int, j: int) -> Cell:
        if np.isnan(p[i, j]):
            return _cell("not tested" * (i < j))
        return _cell("<0.001" if p[i, j] < 0.001 else f"{p[i, j]:.3f}", 0.7 * (p[i, j] < LEVEL))

    rows = [(f"{i + 1}. {honest[i][0]}", [cell(i, j) for j in range(1, len(p))]) for i in range(len(p))]
    title = comparison.target.titles[comparison.target.ranks_by]
    note = f"The p-value of each gap in {title}, which allows for all rows of the ranking. Dark cells are below 0.05."
    return _grid("Pairwise tests", note, "", [str(j + 1) for j in range(1, len(p))], rows)


def _by_label(comparison: Comparison, entries: list[Entry]) -> dict[str, Any] | None:
    """The ranking score of each of several labels, below the number of clips that have it."""
    target = comparison.target
    if not entries or not entries[0].tally or not isinstance(target, TrainedTarget):
        return None
    scores = {
        entry.name + ", oracle" * is_oracle(entry.line["selection"]): by_label(entry.part("scores"), target)
        for entry in entries
    }
    published = comparison.board[comparison.board["entry"].isna()].to_dict("records")
    scores |= {f"{row['name']}, published": row["by_part"] for row in published if row["by_part"]}
    rows = [("Clips", [_cell(f"{clips:.0f}") for clips in entries[0].tally.counts[:, 0, 1].sum(axis=0)])]
    rows += [(name, [_cell(f"{own[n]:.3f}", own[n]) for n in target.label_names]) for name, own in scores.items()]
    note = "Each counts equally in the mean, however few clips have it."
    return _grid(f"{target.titles[target.ranks_by]} of each {target.part}", note, "", target.label_names, rows)


def _by_database(comparison: Comparison, entries: list[Entry], first: int) -> dict[str, Any] | None:
    """Of the `first` so many scores."""
    if not entries:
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
    for row in comparison.board[comparison.board["entry"].isna()].to_dict("records"):
        if row["by_dataset"]:
            scores[f"{row['name']}, published{', oracle' * is_oracle(row['selection'])}"] = {
                names[s]: v for s, v in row["by_dataset"].items()
            }
    rows = [
        (name, [_cell(f"{v:.3f}", v) for dataset in datasets for v in own[dataset]]) for name, own in scores.items()
    ]
    return _grid(
        "By database", "", "", [f"{dataset} {score}" for dataset in datasets for score in shown.values()], rows
    )


def _by_subject(entries: list[Entry]) -> dict[str, Any] | None:
    if not entries or (entries[0].predictions["subject"] == "").any():
        return None
    by, first = ["loose source", "loose subject"], entries[0].predictions
    right = [
        (e.predictions["loose label"] == e.predictions["loose prediction"])
        .groupby([e.predictions[c] for c in by])
        .mean()
        for e in entries
    ]
    rows = [
        (
            f"{clips['dataset'].iloc[0]}/{clips['subject'].iloc[0]}",
            [_cell(str(len(clips) // entries[0].line["seeds"]))] + [_cell(f"{r[key]:.0%}", r[key]) for r in right],
        )
        for key, clips in first.groupby(by)
    ]
    note = (
        "The share of clips that are wholly right, since most subjects lack some label. The columns are: "
        + "; ".join(f"{n}. {e.name}" for n, e in enumerate(entries, 1))
    )
    return _grid("By subject", note, "Subject", ["Clips", *map(str, range(1, len(entries) + 1))], rows) | {
        "folded": True
    }


def _counts_by_subject(entries: list[Entry]) -> dict[str, Any] | None:
    if not entries or (entries[0].predictions["subject"] == "").any():
        return None
    names, totals = entries[0].predictions.groupby(by := ["loose source", "loose subject"]).first(), []
    for entry in entries:
        totals.append(entry.predictions.groupby(by)[["hits", "spotted", "events"]].sum() / entry.line["seeds"])

    def cell(hits: float, spotted: float, events: float) -> Cell:
        return _cell(f"{hits:.3g} / {spotted - hits:.3g}", 2 * hits / max(spotted + events, 1))

    rows = [
        (
            f"{own['dataset']}/{own['subject']}",
            [_cell(f"{totals[0].loc[key, 'events']:.0f}")] + [cell(*t.loc[key]) for t in totals],
        )
        for key, own in names.iterrows()
    ]
    listed = "; ".join(f"{n}. {e.name}" for n, e in enumerate(entries, 1))
    note = f"Hits / false alarms. The shade is the subject's F1. The columns are: {listed}"
    return _grid("By subject", note, "Subject", ["Events", *map(str, range(1, len(entries) + 1))], rows) | {
        "folded": True
    }


def _confusion(entry: Entry) -> dict[str, Any] | None:
    """For long videos, that of the hits."""
    target, labels, predictions = entry.results.target, entry.predictions["label"], entry.predictions["prediction"]
    pairs = list(zip(labels, predictions, strict=True))
    if isinstance(target, NamedIntervals):
        pairs = [pair for true, own in pairs for pair in target.analysed(from_text(true), from_text(own))]
    if not pairs or (target.on_videos and not isinstance(target, NamedIntervals)):
        return None
    classes, counts = confusion(*zip(*pairs, strict=True))
    rows = [
        (name, [_cell(str(n), n / max(row.sum(), 1)) for n in row]) for name, row in zip(classes, counts, strict=True)
    ]
    return _grid(entry.name, "", "true ↓", classes, rows) if len(classes) <= MAX_LABELLED_CLASSES else None


def _sweeps(comparison: Comparison) -> Iterator[dict[str, Any]]:
    """The last swept key runs across, and the others down."""
    score, better = next(iter(comparison.columns.items()))
    sweeps: dict[tuple[Path, str], dict[str, Entry]] = defaultdict(dict)
    for entry in comparison.entries:
        if entry.settings.get("sweep"):
            sweeps[entry.results.folder, entry.line["pipeline"]][entry.line["variant"]] = entry
    for (_, pipeline), by_variant in sweeps.items():
        listed = next(iter(by_variant.values())).results.run["experiment"]["pipelines"]
        entries = [by_variant[p["variant"]] for p in listed if p["pipeline"] == pipeline and p["variant"] in by_variant]
        keys, values = list(entries[0].settings["sweep"]), np.array([entry.line[score] for entry in entries])
        shares = (values - values.min()) / (np.ptp(values) or 1)
        rows: dict[str, dict[str, Cell]] = defaultdict(dict)
        for entry, value, share in zip(entries, values, shares if better == "high" else 1 - shares, strict=True):
            point: list[str] = [
                *entry.settings["sweep"].values(),
                *[tables.column_title(score, comparison.target)] * (len(keys) == 1),
            ]
            rows[", ".join(point[:-1])][point[-1]] = _cell(f"{value:.3f}", 0.9 * share)
        columns = list({column: None for row in rows.values() for column in row})
        corner = keys[0] if len(keys) == 1 else f"{', '.join(keys[:-1])} ↓  {keys[-1]} →"
        lines = [(name, [row.get(column, _cell("")) for column in columns]) for name, row in rows.items()]
        yield _grid(f"{pipeline}: {tables.column_title(score, comparison.target)}", "", corner, columns, lines)


def _curves(entry: Entry) -> Iterator[dict[str, Any]]:
    for name, points in entry.part("curves").dropna().groupby("name"):
        steps, values = points["step"].to_numpy(), points["value"].to_numpy(dtype=float)
        if len(points) > 1 and np.isfinite(values).all():
            yield {"title": f"{entry.name}: {name}", "svg": curve_svg(steps, values)}


def _run(run: dict[str, Any]) -> dict[str, Any]:
    shown = {key: run[key] for key in ("data", "left_out", "device", "precision", "versions", "methods") if key in run}
    experiment = {key: value for key, value in run["experiment"].items() if key != "pipelines"}
    return run | {"text": json.dumps({"experiment": experiment, **shown}, indent=1, ensure_ascii=False)}
