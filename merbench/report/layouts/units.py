"""The F1 of each action unit and their mean, as CD6ME reports them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from merbench.core.results.files import Results
from merbench.core.targets.units import ActionUnits
from merbench.report.comparisons import Comparison, Entry, comparisons
from merbench.report.layouts import rankings
from merbench.report.layouts.options import Options
from merbench.report.layouts.table import Column, Table, Value

NEEDS = "a run on action units"


def fits(results: Results) -> bool:
    """Say whether this layout can show those `results`."""
    return isinstance(results.target, ActionUnits)


def tables(all_results: Sequence[Results], options: Options) -> Iterator[Table]:
    """Give a table for each score that the `options` ask for, and each set of clips and units in `all_results`."""
    scores = options.chosen_scores(ActionUnits.columns, [ActionUnits.ranks_by])
    return (_table(comparison, score, options) for comparison in comparisons(all_results) for score in scores)


def _table(comparison: Comparison, score: str, options: Options) -> Table:
    target = comparison.target
    assert isinstance(target, ActionUnits)

    def ours(entry: Entry) -> list[Value]:
        assert entry.tally
        values = []
        for i, unit in enumerate(target.units):
            tally = replace(entry.tally, counts=entry.tally.counts[..., [i]], target=ActionUnits((unit,)))
            by_seed = tally.target.scores_of_counts(tally.counts.sum(axis=0))[score]
            values.append(Value.of(by_seed, tally.intervals() if options.intervals else {}, score))
        return [*values, Value.of(rankings.stored(entry, score), entry.line, score)]

    def theirs(line: dict[str, Any]) -> list[Value]:
        by_unit = line["by_part"] if score == target.ranks_by else {}
        values = [rankings.published_value(by_unit, name) for name in target.label_names]
        return [*values, rankings.published_value(line, score)]

    columns = [Column(name, name) for name in (*target.label_names, "Mean")]
    table = rankings.ranking(comparison, options, f"{target.titles[score]} of each action unit", columns, ours, theirs)
    # The headings list the units already.
    subject = table.subject.removesuffix(f", {' '.join(target.label_names)}")
    return replace(table, subject=subject, percent=True, digits=3)
