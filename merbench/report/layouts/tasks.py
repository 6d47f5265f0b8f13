"""Methods by cross-database tasks, with the means, as in Zhang et al. 2021."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from merbench.core.results.files import Results
from merbench.report.comparisons import Entry, comparisons
from merbench.report.layouts import rankings
from merbench.report.layouts.options import Options
from merbench.report.layouts.table import Column, Row, Table, Value, listed, marks_of, title_of, unit_of
from merbench.report.task_tables import Method, TaskTable, task_tables
from merbench.report.terminal import row_name

NEEDS = "a run with several tasks, such as a cross-database one"
_ALL = "mean"


def fits(results: Results) -> bool:
    """Say whether this layout can show those `results`."""
    if rankings.has_one_task(results):
        return False
    # In a scored file, the methods of one task may have been tested on different clips.
    return not results.run.get("scored") or len(comparisons([results])) == len(results.run["tasks"])


def tables(all_results: Sequence[Results], options: Options) -> Iterator[Table]:
    """Give a table for each set of tasks in `all_results`, as the `options` ask."""
    # A scored file that fits is as regular as a run.
    runs = [replace(results, run=results.run | {"scored": False}) for results in all_results]
    return (table_of(by_task, options) for by_task in task_tables(comparisons(runs)))


def table_of(by_task: TaskTable, options: Options) -> Table:
    """Give the table for the methods in `by_task`, as the `options` ask."""
    scores = options.chosen_scores(by_task.columns, list(by_task.columns)[:1])
    order, published, ours, shown = _order(by_task), [], [], []
    rows_by_name = _rows_by_name(by_task)
    for method in _best_first(by_task, scores[0]):
        entries = _entries(method, rows_by_name)
        # Reading each seed's scores is the slow part of a large table.
        needed = options.intervals or (options.spread and any(e.line["seeds"] > 1 for e in entries.values()))
        values = [_value(by_task, method, entries if needed else {}, key, score) for key in order for score in scores]
        row = Row(method.name, values, method.selection, marks_of(vars(method)), None, method.citation, method.note)
        if entries:
            line = (entry := next(iter(entries.values()))).line
            if (position := options.position(line["pipeline"], row_name(line), method.name)) is not None:
                ours.append((position, replace(row, seeds=int(line["seeds"]))))
                shown.append(entry)
        elif options.published and any(value.known for value in values):
            published.append(row)
    rows = [*published, *(row for _, row in sorted(ours, key=lambda pair: pair[0]))]
    notes = rankings.sweep_notes(shown)
    if not all(value.known for row in rows for value in row.values):
        notes.append("A mean is given only where all its tasks have a score.")
    if options.intervals:
        notes.append("The means have no interval, because the tasks share clips.")
    return Table(
        listed(title_of(score, by_task.target) for score in scores),
        by_task.title,
        [_column(by_task, key, group, score, len(scores) > 1) for key, group in order.items() for score in scores],
        rows,
        rankings.places(shown),
        by_task.synthetic,
        notes,
        percent=True,
    )


def _best_first(by_task: TaskTable, score: str) -> list[Method]:
    def loss(method: Method) -> float:
        mean = method.means[score][_ALL]
        return math.inf if math.isnan(mean) else mean if by_task.columns[score] == "low" else -mean

    return sorted(by_task.methods, key=loss)


def _order(by_task: TaskTable) -> dict[str, str]:
    """Each task and each mean, with its group's name. The mean of a group follows its tasks."""
    order: dict[str, str] = {}
    for mean, tasks in by_task.means.items():
        for key in (*tasks, mean):
            order.setdefault(key, mean.removeprefix(_ALL).strip())
    return order


def _column(by_task: TaskTable, key: str, group: str, score: str, several_scores: bool) -> Column:
    title, target = title_of(score, by_task.target), by_task.target
    name = key.replace(_ALL, "Mean", 1) if key in by_task.means else key
    shown = name.replace("->", "→")
    marks = "P" if key in by_task.shared_people else ""
    column = Column(name, shown, group, by_task.columns[score], unit_of(score, target), marks)
    if several_scores:
        return replace(column, name=f"{name} {title}", title=title, group=shown)
    if key == _ALL and len(by_task.means) > 1:
        return replace(column, title="Mean of all")
    return replace(column, title="Mean") if key in by_task.means else column


def _rows_by_name(by_task: TaskTable) -> dict[str, dict[str, list[Entry]]]:
    """For each task, our rows under the names that their methods may have: with their folder, and without."""
    found: dict[str, dict[str, list[Entry]]] = {task: defaultdict(list) for task in by_task.tasks}
    for comparison in by_task.comparisons:
        # Another run may have another name for a task, so all rows of its comparison count.
        for task in found.keys() & {entry.line["task"] for entry in comparison.entries}:
            for entry in comparison.entries:
                name = row_name(entry.line)
                found[task][name].append(entry)
                found[task][f"{name} ({entry.place})"].append(entry)
    return found


def _entries(method: Method, rows: dict[str, dict[str, list[Entry]]]) -> dict[str, Entry]:
    """The rows behind one of our methods, by task. They have the scores of each seed, and the intervals."""
    if method.citation:
        return {}
    found = {}
    for task, by_name in rows.items():
        # A row that two runs have in common is listed once, under the first run's folder.
        named = by_name.get(method.name) or by_name.get(method.name.rpartition(" (")[0], [])
        alike = [e for e in named if all(e.line.get(score) == own[task] for score, own in method.scores.items())]
        if alike:
            found[task] = next((entry for entry in alike if entry.line["task"] == task), alike[0])
    return found


def _value(by_task: TaskTable, method: Method, entries: dict[str, Entry], key: str, score: str) -> Value:
    """Without `entries`, it has neither a spread nor an interval."""
    if key in entries:
        return Value.of(rankings.stored(entries[key], score), entries[key].line, score)
    if key not in by_task.means:
        mean = method.scores[score][key]
        return Value(mean, failed=math.isnan(mean) and not method.citation)
    if not entries.keys() >= set(by_task.means[key]):
        return Value(method.means[score][key])
    by_seed = pd.concat([rankings.stored(entries[task], score) for task in by_task.means[key]], axis=1)
    return Value.of(by_seed.mean(axis=1))
