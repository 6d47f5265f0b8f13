"""The method × task tables of the page."""

from __future__ import annotations

import math

from merbench.report import tables
from merbench.report.grids import Cell, Grid
from merbench.report.row_marks import MARKS, marks_of, with_marks
from merbench.report.task_tables import Method, TaskTable


def citations(table: TaskTable) -> list[str]:
    """List where the published rows of a `table` are from."""
    return list(dict.fromkeys(method.citation for method in table.methods if method.citation))


def task_grids(table: TaskTable, score: str) -> list[Grid]:
    """Give one `score` of a `table`: a grid of the honest rows, and one of those that were chosen on test data.

    The means come before the tasks, so that a phone shows them beside the names.
    """
    means = ["mean", *(name for name in table.means if name != "mean")]
    shared, _ = MARKS["shared_people"]
    columns = [*means, *(with_marks(task, [shared] * (task in table.shared_people)) for task in table.tasks)]
    title, grids = tables.column_title(score, table.target), []
    best_of = max if table.columns[score] == "high" else min
    for oracle, ranked in table.rankings():
        # Papers don't give every score.
        if not (methods := [own for own in ranked if any(map(tables.known, own.scores[score].values()))]):
            continue
        lines = [[*(own.means[score][name] for name in means), *own.scores[score].values()] for own in methods]
        bests = [best_of(filter(tables.known, column), default=math.nan) for column in zip(*lines, strict=True)]
        rows = []
        for method, values in zip(methods, lines, strict=True):
            missing = [""] * len(means) + ["" if method.citation else "failed"] * len(table.tasks)
            cells = [
                Cell(f"{value:.3f}", value if score in table.target.titles else 0, math.isclose(value, best))
                if tables.known(value)
                else Cell(word)
                for value, best, word in zip(values, bests, missing, strict=True)
            ]
            rows.append((_name(method, citations(table)), cells))
        grids.append(Grid(title + f". {tables.ORACLE}" * oracle, "", "Method", columns, rows))
    return grids


def _name(method: Method, sources: list[str]) -> str:
    name = (f"{method.rank}. " if method.rank else "") + with_marks(method.name, marks_of(vars(method)))
    return name + (f", published ({sources.index(method.citation) + 1})" if method.citation else "")
