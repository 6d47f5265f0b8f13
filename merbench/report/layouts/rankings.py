"""What the layouts with a row for each method of one `Comparison` share."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from merbench.core.data.clips import Array
from merbench.core.evaluation.uncertainty import Tally
from merbench.core.results.files import Results
from merbench.core.targets.base import FoldTarget
from merbench.report.comparisons import Comparison, Entry
from merbench.report.layouts.options import Options
from merbench.report.layouts.table import Column, Row, Table, Value, marks_of
from merbench.report.terminal import row_name

SWEEP_NOTE = "To quote only the best point of a sweep would be to choose on test data."
# As papers write them, and in the order of MEGC's tables.
DATABASES = {
    "smic": "SMIC", "casme2": "CASME II", "samm": "SAMM", "casme": "CASME", "casme-sq": "CAS(ME)²",
    "casme3": "CAS(ME)³", "mmew": "MMEW", "4dme": "4DME",
}  # fmt: skip


def has_one_task(results: Results) -> bool:
    """Say whether `results` are those of one task. Several belong into the layout ``tasks``."""
    return len(results.run["tasks"]) == 1


def databases(comparison: Comparison) -> list[tuple[str, str, Array]]:
    """Give the title and the source of each database in a `comparison`, and which of one seed's clips are its own.

    All rows list their clips in one order, whatever they call the databases. So the first row speaks for all.
    """
    clips = comparison.entries[0].predictions
    clips = clips[clips["seed"] == clips["seed"].iloc[0]]
    sources = dict(zip(clips["dataset"], clips["loose source"], strict=True))
    order = [*DATABASES, *sources.values()]
    names = sorted(sources, key=lambda name: order.index(sources[name]))
    return [(DATABASES.get(name, name), sources[name], (clips["dataset"] == name).to_numpy()) for name in names]


def by_seed(entry: Entry, chosen: Array) -> list[pd.DataFrame]:
    """Give each seed's predictions of an `entry`, for the clips that are true in `chosen`."""
    return [own[chosen] for _, own in entry.predictions.groupby("seed")]


def intervals(parts: list[pd.DataFrame], target: FoldTarget, options: Options) -> dict[str, float]:
    """Give the 95% intervals of the `target`'s scores on the `parts` from `by_seed`, if the `options` ask for them."""
    return Tally.of(pd.concat(parts), target).intervals() if options.intervals else {}


def stored(entry: Entry, score: str) -> pd.Series:
    """Give a `score` of an `entry` on all its clips, by seed."""
    scores = entry.part("scores")
    return scores[(scores["scope"] == "all") & (scores["metric"] == score)].set_index("seed")["value"]


def published_value(figures: Mapping[str, Any], key: str) -> Value:
    """Give the figure under `key` among a published row's `figures`, which may lack it."""
    return Value(float(figures.get(key, math.nan)))


def places(entries: Iterable[Entry]) -> list[str]:
    """Name the folder of each of the `entries` once."""
    return list(dict.fromkeys(entry.place for entry in entries))


def sweep_notes(entries: Iterable[Entry]) -> list[str]:
    """Give the warning of a table that has those `entries`, if any of them is one of several points of a sweep."""
    shown = {(entry.results.folder, entry.line["pipeline"]): entry for entry in entries}
    for (_, pipeline), entry in shown.items():
        if len({row["variant"] for row in entry.results.run["rows"] if row["pipeline"] == pipeline}) > 1:
            return [SWEEP_NOTE]
    return []


def ranking(
    comparison: Comparison,
    options: Options,
    scores: str,
    columns: list[Column],
    ours: Callable[[Entry], list[Value]],
    theirs: Callable[[dict[str, Any]], list[Value]],
) -> Table:
    """Give a table with the chosen rows of a comparison, and the published ones that have any of its numbers.

    Parameters
    ----------
    comparison : Comparison
    options : Options
    scores : str
        What the caption calls the numbers.
    columns : list of Column
    ours, theirs : callable
        Give the values of one of our rows, and of a published line of the board.
    """
    positions = {e: options.position(e.line["pipeline"], row_name(e.line), e.name) for e in comparison.entries}
    entries = sorted((e for e in positions if positions[e] is not None), key=lambda e: positions[e] or 0)
    rows, notes = [], []
    for line in comparison.board.to_dict("records"):
        if options.published and not line["entry"] and any(value.known for value in theirs(line)):
            marks = marks_of(line)
            rows.append(Row(line["name"], theirs(line), line["selection"], marks, None, line["citation"], line["note"]))
    if rows and comparison.published_note:
        notes.append(comparison.published_note)
    rows += [Row(e.name, ours(e), e.line["selection"], marks_of(e.line), int(e.line["seeds"])) for e in entries]
    notes += sweep_notes(entries)
    synthetic = any(entry.line["synthetic"] for entry in entries)
    return Table(scores, comparison.title, columns, rows, places(entries), synthetic, notes)
