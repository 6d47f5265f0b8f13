"""The method × task tables of runs with several tasks, as numbers. The page and the paper's tables both show them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from merbench.core.data.errors import count
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.results.files import IDENTITY, Results
from merbench.core.targets.base import Target
from merbench.report.comparisons import Comparison
from merbench.report.terminal import row_name

# Tells a task from others, whatever a run calls it: the position of its comparison, or its name if every row failed.
# The second number counts the tasks of one run that have the same clips.
_TaskKey = tuple[int | str, int]


@dataclass
class Method:
    """A line of a `TaskTable`.

    Attributes
    ----------
    name : str
        Without any mark.
    selection : str
        The rule that chose its parameters.
    transductive, unknown_weights : bool
        The marks T and W. The mark P belongs to a task.
    citation, note : str
        Where a published row is from, and what else is known of it. Both are empty for our own rows.
    scores : dict
        ``scores[score][task]``, from 0 to 1. It is NaN if our row failed there, or if nothing was published.
    means : dict
        ``means[score][name]`` for each name in `TaskTable.means`. It is NaN unless all those tasks have a score.
    rank : int or None
        By the mean of the first score over all tasks. Rows chosen on test data rank apart. None without that mean.
    """

    name: str
    selection: str
    transductive: bool = False
    unknown_weights: bool = False
    citation: str = ""
    note: str = ""
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    means: dict[str, dict[str, float]] = field(default_factory=dict)
    rank: int | None = None

    @property
    def oracle(self) -> bool:
        """Whether it was chosen on test data."""
        return is_oracle(self.selection)


@dataclass
class TaskTable:
    """The methods of all runs that have the same tasks.

    Attributes
    ----------
    title : str
        The names of the runs, and the number of tasks.
    target : Target
        What was predicted.
    columns : dict
        For each score, whether "high" or "low" is better. The first one ranks.
    synthetic : bool
        Whether the faces are drawn ones.
    tasks : list of str
        In the order and the spelling of the first run.
    means : dict
        The tasks of each mean: "mean NAME" for each group of the protocol, and last "mean" for all.
    shared_people : set of str
        The tasks whose training and test sides share people: the mark P.
    methods : list of Method
        By rank. Those chosen on test data come after the others.
    comparisons : list of Comparison
        Those of the single tasks.
    """

    title: str
    target: Target
    columns: dict[str, str]
    synthetic: bool
    tasks: list[str]
    means: dict[str, list[str]]
    shared_people: set[str]
    methods: list[Method]
    comparisons: list[Comparison]

    def rankings(self) -> Iterator[tuple[bool, list[Method]]]:
        """Whether the methods were chosen on test data, and the methods."""
        for oracle in (False, True):
            if methods := [method for method in self.methods if method.oracle == oracle]:
                yield oracle, methods


def task_tables(comparisons: Sequence[Comparison]) -> list[TaskTable]:
    """Give a table for each set of tasks. A run with one task has none.

    Parameters
    ----------
    comparisons : list of Comparison
        All those of some results.
    """
    positions = {entry.record["fingerprint"]: i for i, own in enumerate(comparisons) for entry in own.entries}
    runs = {id(entry.results): entry.results for own in comparisons for entry in own.entries}
    alike: dict[frozenset[_TaskKey], list[tuple[Results, dict[str, _TaskKey]]]] = defaultdict(list)
    for results in runs.values():
        if len(results.run["tasks"]) > 1 and not results.run.get("scored"):
            keys = _task_keys(results, positions)
            alike[frozenset(keys.values())].append((results, keys))
    return [_table(own, comparisons) for own in alike.values()]


def _task_keys(results: Results, positions: dict[str, int]) -> dict[str, _TaskKey]:
    found = {row["task"]: positions[row["fingerprint"]] for row in results.run["rows"]}
    seen: Counter[int | str] = Counter()
    keys = {}
    for task in results.run["tasks"]:
        place = found.get(task, task)
        keys[task] = (place, seen[place])
        seen[place] += 1
    return keys


def _table(runs: list[tuple[Results, dict[str, _TaskKey]]], comparisons: Sequence[Comparison]) -> TaskTable:
    first, first_keys = runs[0]
    tasks, columns = list(first_keys), first.run["columns"]
    names = {key: task for task, key in first_keys.items()}
    means: dict[str, list[str]] = {}
    ours: dict[tuple[str, ...], tuple[Method, Results]] = {}
    shared = set()
    for results, keys in runs:
        spelling = {task: names[key] for task, key in keys.items()}
        for name, own in results.run["task_groups"].items():
            means.setdefault(f"mean {name}", [spelling[task] for task in own])
        board = results.leaderboard
        shared |= {spelling[task] for task in board.loc[board["shared_people"], "task"]}
        for fingerprints, method in _own_methods(results, spelling, columns):
            ours.setdefault(fingerprints, (method, results))
    means["mean"] = tasks
    times = Counter(method.name for method, _ in ours.values())
    places = {entry.results.folder: entry.place for own in comparisons for entry in own.entries}
    for method, results in ours.values():
        if times[method.name] > 1:
            method.name += f" ({places[results.folder]})"

    single = {task: comparisons[place] for task, (place, _) in first_keys.items() if isinstance(place, int)}
    methods = [method for method, _ in ours.values()] + _published_methods(single, columns)
    for method in methods:
        method.scores = {s: {task: method.scores[s].get(task, math.nan) for task in tasks} for s in columns}
        method.means = {
            score: {name: math.fsum(values[task] for task in own) / len(own) for name, own in means.items()}
            for score, values in method.scores.items()
        }
    title = ", ".join(dict.fromkeys(results.run["name"] for results, _ in runs)) + f": {count(len(tasks), 'task')}"
    distinct = list({id(own): own for own in single.values()}.values())
    synthetic = any(own.synthetic for own in distinct)
    return TaskTable(title, first.target, columns, synthetic, tasks, means, shared, _ranked(methods, columns), distinct)


def _own_methods(
    results: Results, spelling: dict[str, str], columns: dict[str, str]
) -> Iterator[tuple[tuple[str, ...], Method]]:
    """With the fingerprints of their rows, by which a copy of a run is known."""
    fingerprints = {tuple(row[key] for key in IDENTITY): row["fingerprint"] for row in results.run["rows"]}
    by_method: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for line in results.leaderboard.to_dict("records"):
        by_method[line["pipeline"], line["variant"]].append(line)
    for lines in by_method.values():
        method = Method(
            row_name(lines[0]),
            lines[0]["selection"],
            any(line["transductive"] for line in lines),
            any(line["unknown_weights"] for line in lines),
            scores={s: {spelling[line["task"]]: line.get(s, math.nan) for line in lines} for s in columns},
        )
        yield tuple(sorted(fingerprints[tuple(line[key] for key in IDENTITY)] for line in lines)), method


def _published_methods(single: dict[str, Comparison], columns: dict[str, str]) -> list[Method]:
    found: dict[tuple[str, str], Method] = {}
    for task, comparison in single.items():
        for line in comparison.board[comparison.board["entry"].isna()].to_dict("records"):
            new = Method(line["name"], line["selection"], citation=line["citation"], note=line["note"])
            method = found.setdefault((new.name, new.citation), new)
            for score in columns:
                method.scores.setdefault(score, {})[task] = line.get(score, math.nan)
    return list(found.values())


def _ranked(methods: list[Method], columns: dict[str, str]) -> list[Method]:
    score, better = next(iter(columns.items()))
    for oracle in (False, True):
        own = [method for method in methods if method.oracle == oracle]
        # Rounded, so that equal means share a rank.
        losses = [round(method.means[score]["mean"] * (1 if better == "low" else -1), 12) for method in own]
        for method, loss in zip(own, losses, strict=True):
            method.rank = None if math.isnan(loss) else 1 + sum(other < loss for other in losses)
    return sorted(methods, key=lambda method: (method.oracle, method.rank or math.inf))
