"""Hits, false alarms and misses in long videos for each kind of expression, and STRS, as MEGC reports them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.errors import InputError, count
from merbench.core.results.files import Results
from merbench.core.targets.intervals import Intervals, NamedIntervals
from merbench.report.comparisons import Comparison, Entry, comparisons
from merbench.report.layouts import rankings
from merbench.report.layouts.options import Options
from merbench.report.layouts.table import Column, Table, Value

NEEDS = "a run that spots intervals in long videos"
_COUNTS = {"tp": "high", "fp": "low", "fn": "low"}
_SHARES = ("precision", "recall", "f1")


def fits(results: Results) -> bool:
    """Say whether this layout can show those `results`."""
    return isinstance(results.target, Intervals)


def tables(all_results: Sequence[Results], options: Options) -> Iterator[Table]:
    """Give a table for each database in `all_results`, and one for a run's databases together, as `options` ask."""
    if options.scores:
        raise InputError("--score: the layout spotting always shows all its scores. Leave the option out.")
    for comparison in comparisons(all_results):
        databases = rankings.databases(comparison)
        task = comparison.entries[0].line["task"]
        for title, _, chosen in databases if len(databases) > 1 else []:
            # Published figures are for the whole of a comparison.
            table = _table(comparison, chosen, replace(options, published=False))
            yield replace(table, subject=f"{title}: {task}, {count(int(chosen.sum()), 'video')}")
        yield _table(comparison, np.ones_like(databases[0][2]), options)


def _table(comparison: Comparison, chosen: Array, options: Options) -> Table:
    target = comparison.target
    assert isinstance(target, Intervals)
    columns = _columns(target)

    def ours(entry: Entry) -> list[Value]:
        parts = rankings.by_seed(entry, chosen)
        totals = (target.counts(own["label"].to_numpy(), own["prediction"].to_numpy()).sum(axis=0) for own in parts)
        scores = [_scores(target, total) for total in totals]
        ends = entry.line if chosen.all() else rankings.intervals(parts, target, options)
        return [Value.of((own[key] for own in scores), ends, key) for key in columns]

    def theirs(line: dict[str, Any]) -> list[Value]:
        return [rankings.published_value(line, key) for key in columns]

    notes = [f"A hit (TP) has an intersection over union of at least {target.overlap:g} with a true event."]
    if named := isinstance(target, NamedIntervals):
        notes.append("STRS is the F1 of spotting times the analysis F1, which scores the classes of the hits.")
    what = "Spotting and recognition" if named else "Spotting"
    table = rankings.ranking(comparison, options, what, list(columns.values()), ours, theirs)
    return replace(table, notes=[*notes, *table.notes])


def _columns(target: Intervals) -> dict[str, Column]:
    """By the keys of `_scores`. The scores of an only kind are those of the whole."""
    groups = {f"{kind}_": kind.capitalize() for kind in target.kinds} if len(target.kinds) > 1 else {}
    groups[""] = target.kinds[0].capitalize() if len(target.kinds) == 1 else "Overall"
    columns = {}
    for prefix, group in groups.items():
        for key, better in _COUNTS.items():
            columns[prefix + key] = Column(f"{group} {key.upper()}", key.upper(), group, better, "count")
        for key in _SHARES:
            columns[prefix + key] = Column(f"{group} {target.titles[key]}", target.titles[key], group)
    if isinstance(target, NamedIntervals):
        columns |= {key: Column(target.titles[key], target.titles[key]) for key in ("analysis_f1", "strs")}
    return columns


def _scores(target: Intervals, total: Array) -> dict[str, float]:
    scores = target.scores_of_total(total)
    for i, kind in enumerate(target.kinds):
        alone = Intervals(target.overlap, (kind,)).scores_of_total(total[:, [i]])
        scores |= {f"{kind}_{key}": value for key, value in alone.items()}
    return scores
