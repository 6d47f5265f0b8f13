"""Sorts the rows of any number of results into rankings of like with like, and sets the published rows beside them."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from merbench.core.data.clips import Array
from merbench.core.data.errors import InputError, count
from merbench.core.data.identity import clips_digest, loose
from merbench.core.evaluation.ranking import ranked
from merbench.core.evaluation.uncertainty import Tally
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.results.files import IDENTITY, Results, load
from merbench.core.targets.base import FoldTarget, Target, TrainedTarget
from merbench.report import published
from merbench.report.terminal import row_name


@dataclass(eq=False)
class Entry:
    """One of our rows: its `line` of the leaderboard, and its `positions` among `everything` that the run predicted.

    `arrays` has some columns of `everything`, which are much quicker to index. Its ``item`` is a number for each clip.
    `place` tells its folder from those of the other results.
    """

    name: str
    place: str
    results: Results
    line: dict[str, Any]
    record: dict[str, Any]
    everything: pd.DataFrame
    positions: Array
    tables: dict[str, dict[Any, Any]]
    tally: Tally | None
    arrays: dict[str, Array]

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self.everything.iloc[self.positions]

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.tables["settings"].get((self.line["pipeline"], self.line["variant"]), {})

    def part(self, table: str) -> pd.DataFrame:
        """Its lines of ``scores`` or ``curves``."""
        return getattr(self.results, table).iloc[self.tables[table].get(tuple(self.line[key] for key in IDENTITY), [])]


@dataclass
class Comparison:
    """Rows with the same clips, labels and protocol. `board` has a line for each, and `entry` is None if published."""

    title: str
    target: Target
    columns: dict[str, str]
    synthetic: bool
    board: pd.DataFrame
    published_note: str = ""
    published_sweeps: list[published.Sweep] = field(default_factory=list)

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in self.board["entry"] if entry]

    def rankings(self) -> Iterator[tuple[bool, pd.DataFrame]]:
        """Whether the rows were picked on test data, and the rows."""
        return ((bool(oracle), rows) for oracle, rows in self.board.groupby(self.board["selection"].map(is_oracle)))


def load_all(folders: Iterable[Path]) -> list[Results]:
    """Each is one experiment's folder, or an ``--out`` folder."""
    found: dict[Path, None] = {}
    for folder in (folder.expanduser().resolve() for folder in folders):
        files = [*folder.glob("run.json")] or sorted(folder.glob("*/run.json"))
        if not files:
            raise InputError(f"there are no results in {folder}. Give an --out folder, or one experiment's inside it.")
        found |= dict.fromkeys(file.parent for file in files)
    return list(map(load, found))


def comparisons(all_results: Sequence[Results]) -> list[Comparison]:
    groups: dict[tuple[str, ...], dict[str, Entry]] = defaultdict(dict)
    for results, place in zip(all_results, places(all_results), strict=True):
        keys: dict[str, tuple[str, ...]] = {}
        for entry in _entries(results, place):
            task = entry.line["task"]
            # The rows of one run's task share their clips. Those of a scored file may each have their own.
            if task not in keys or results.run.get("scored"):
                keys[task] = _key(entry)
            groups[keys[task]].setdefault(entry.record["fingerprint"], entry)
    if not groups:
        raise InputError("these results have no finished row")
    return [_comparison(key, list(entries.values())) for key, entries in groups.items()]


def places(all_results: Sequence[Results]) -> list[str]:
    """Name the folder of each of `all_results` by the end of its path: two parts, or as many as tell them apart."""
    paths = [results.folder.parts for results in all_results]
    length = next(n for n in itertools.count(2) if len({parts[-n:] for parts in paths}) == len(set(paths)))
    return [Path(*parts[-length:]).as_posix() for parts in paths]


def _entries(results: Results, place: str) -> Iterator[Entry]:
    tables = {name: getattr(results, name).groupby(IDENTITY).indices for name in ("scores", "curves")}
    tables["settings"] = {(p["pipeline"], p["variant"]): p for p in results.run["experiment"]["pipelines"]}
    records = {tuple(row[key] for key in IDENTITY): row for row in results.run["rows"]}
    sources = {name: data["source"] for name, data in results.run["data"].items()}
    # In one order and one spelling, so that rows from different runs pair up.
    own = results.predictions.assign(source=lambda table: table["dataset"].map(sources))
    target = results.target if isinstance(results.target, FoldTarget) else None
    for column in ("source", "subject", "clip", "label", *(["prediction"] if target else [])):
        own[f"loose {column}"] = own[column].map({name: loose(name) for name in own[column].unique()})
    if results.target.on_videos and target:  # Here the digits are numbers, and the target knows its classes.
        own["loose label"], own["loose prediction"] = own["label"], own["prediction"]
    own = own.sort_values(["seed", "loose source", "loose subject", "loose clip"], kind="stable")
    positions = own.groupby(IDENTITY).indices
    tallied = ("person", "loose label", "loose prediction", "seed") if target else ()
    columns = [own[name].to_numpy(dtype=str) for name in tallied]
    judged = ("seed", "fold", "prediction", "loose label", "loose prediction") if target else ()
    arrays = {name: own[name].to_numpy() for name in judged}
    arrays["item"] = own.groupby(["loose source", "loose subject", "loose clip"], sort=False).ngroup().to_numpy()
    for line in results.leaderboard.to_dict("records"):
        identity, tally = tuple(line[key] for key in IDENTITY), None
        if target:
            people, labels, guesses, seeds = (column[positions[identity]] for column in columns)
            tally = Tally.of_arrays(
                np.where(people == "", "", pd.factorize(people)[0].astype(str)),
                labels,
                guesses,
                seeds,
                target,
                random=records[identity]["random"],
            )
        record, at = records[identity], positions[identity]
        yield Entry(row_name(line), place, results, line, record, own, at, tables, tally, arrays)


def _key(entry: Entry) -> tuple[str, ...]:
    """(protocol, tested clips, clips that are only trained on, folds and settings)."""
    run, first = entry.results.run, entry.predictions[entry.predictions["seed"] == entry.predictions["seed"].iloc[0]]
    protocol, clips = run["experiment"]["protocol"], first[["source", "subject", "clip", "label"]].to_numpy()
    folds = pd.factorize(first["fold"])[0].astype(str)
    # Where a protocol measures by itself, its settings are the scoring rule.
    target = entry.results.target
    rule = repr(target.describe() if isinstance(target, FoldTarget) else sorted(protocol.items()))
    return protocol["use"], clips_digest(clips), run["trained_only"][entry.line["task"]], clips_digest([folds]) + rule


def _comparison(key: tuple[str, ...], entries: list[Entry]) -> Comparison:
    first, names = entries[0], Counter(entry.name for entry in entries)
    for entry in entries:
        if names[entry.name] > 1:
            entry.name += f" ({entry.place})"
    tested = first.predictions[first.predictions["seed"] == first.predictions["seed"].iloc[0]]
    known = published.matching(key[0], key[1], key[2], first.results.target, tested["source"].value_counts().to_dict())
    lines = [entry.line | {"name": entry.name, "entry": entry} for entry in entries]
    lines += [row | {"entry": None} for row in known.rows]
    board, columns = pd.DataFrame(lines).assign(task=""), first.results.run["columns"]
    scored = board[next(iter(columns))].notna()
    tallies = [entry.tally for entry in entries] + [None] * len(known.rows)
    board = pd.concat(
        [
            ranked(board[scored], columns, [""], tallies),
            board[~scored].sort_values(list(columns)[-1], ascending=False) if not scored.all() else None,
        ]
    )
    ours = board["entry"].notna()
    board["leads"] = ours & (ours.groupby(board["selection"].map(is_oracle)).cumsum() == 1)
    datasets = ", ".join(first.predictions["dataset"].unique())
    title = f"{known.title or datasets}: {first.line['task']}, {count(first.line['clips'], first.results.target.item)}"
    if isinstance(target := first.results.target, TrainedTarget) and target.label_names and not known.title:
        title += f", {' '.join(target.label_names)}"
    return Comparison(
        title, first.results.target, columns, bool(first.line["synthetic"]), board, known.note, known.sweeps
    )
