"""UF1 and UAR on all clips and on each database, as MEGC 2019 reports them."""

from collections.abc import Iterator, Sequence
from typing import Any

from merbench.core.results.files import Results
from merbench.core.targets.classes import CLASSES
from merbench.report.comparisons import Comparison, Entry, comparisons
from merbench.report.layouts import rankings
from merbench.report.layouts.options import Options
from merbench.report.layouts.table import Column, Table, Value, listed, title_of

NEEDS = "a run on classes with one task, such as LOSO"
_USUAL = ("uf1", "uar")


def fits(results: Results) -> bool:
    """Say whether this layout can show those `results`."""
    return results.target == CLASSES and (rankings.has_one_task(results) or bool(results.run.get("scored")))


def tables(all_results: Sequence[Results], options: Options) -> Iterator[Table]:
    """Give a table for each set of clips, labels and folds in `all_results`, as the `options` ask."""
    scores = options.chosen_scores([*CLASSES.columns, "f_measure"], _USUAL)
    return (_table(comparison, scores, options) for comparison in comparisons(all_results))


def _table(comparison: Comparison, scores: list[str], options: Options) -> Table:
    databases = rankings.databases(comparison)
    if len(databases) == 1:
        databases = []

    def ours(entry: Entry) -> list[Value]:
        values = [Value.of(rankings.stored(entry, score), entry.line, score) for score in scores]
        for _, _, chosen in databases:
            parts = rankings.by_seed(entry, chosen)
            pooled = [CLASSES.pooled(own["label"].to_numpy(), own["prediction"].to_numpy()) for own in parts]
            ends = rankings.intervals(parts, CLASSES, options)
            values += [Value.of((own[score] for own in pooled), ends, score) for score in scores]
        return values

    def theirs(line: dict[str, Any]) -> list[Value]:
        parts = (dict(zip(_USUAL, line["by_dataset"].get(source, ()), strict=False)) for _, source, _ in databases)
        return [rankings.published_value(figures, score) for figures in (line, *parts) for score in scores]

    titles = [title_of(score, CLASSES) for score in scores]
    groups = ["Full", *(title for title, _, _ in databases)]
    columns = [Column(f"{group} {title}", title, group if databases else "") for group in groups for title in titles]
    return rankings.ranking(comparison, options, listed(titles), columns, ours, theirs)
