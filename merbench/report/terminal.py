"""The leaderboard and the dry run, as the terminal shows them. Users' names are never read as markup."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from merbench.core.errors import count, some

if TYPE_CHECKING:
    import pandas as pd

    from merbench.core.results import Results
    from merbench.core.runner import Plan

MAX_LINES = 40
SYNTHETIC = "SYNTHETIC DATA: drawn faces. These scores say nothing about real micro-expressions."
_HEADINGS = {"uf1": "UF1", "uar": "UAR", "accuracy": "Accuracy"}
_MARKS = {
    "transductive": ("T", "transductive: an adapter learned from the unlabelled test data"),
    "shared_people": ("P", "the training and test sides share people"),
}


def console() -> Console:
    """Output that goes to a file or a pipe is not folded."""
    screen = Console(highlight=False, markup=False, emoji=False)
    return screen if screen.is_terminal else Console(highlight=False, markup=False, emoji=False, width=200)


def table(columns: Sequence[str], lines: Iterable[Sequence[object]], *, numbers: Sequence[str] = ()) -> Table:
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in columns:
        numeric = name in numbers
        result.add_column(Text(name), justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
    for line in lines:
        result.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in line))
    return result


def show_results(results: Results) -> None:
    screen, board = console(), results.leaderboard
    if results.run["synthetic"]:
        screen.print(SYNTHETIC, style="bold yellow", soft_wrap=True)
    oracle = board["selection"].astype(str).str.startswith("oracle")
    for (task, peeked), rows in board.groupby([board["task"], oracle], sort=False):
        title = f"{results.run['name']}: {task}, {count(rows['clips'].iloc[0], 'clip')}"
        title += f", mean of {rows['seeds'].iloc[0]} seeds" if rows["seeds"].iloc[0] > 1 else ""
        title += ". ORACLE rows, chosen on the test labels" if peeked else ""
        screen.print(f"\n{title}", style="bold")
        screen.print(_leaderboard(rows.head(MAX_LINES), list(results.run["columns"]), _by_dataset(results, task)))
        if len(rows) > MAX_LINES:
            screen.print(f"… and {count(len(rows) - MAX_LINES, 'more row')} in leaderboard.csv")
    screen.print()
    for column, (mark, meaning) in _MARKS.items():
        if board[column].any():
            screen.print(f"{mark} = {meaning}")
    row_notes = _grouped((note, row) for row in results.run["rows"] for note in row["notes"])
    for note in [*results.run["notes"], *row_notes][:MAX_LINES]:
        screen.print(f"Note: {note}", soft_wrap=True)
    for failure in _grouped((row["error"], row) for row in results.failures)[:MAX_LINES]:
        screen.print(f"Failed: {failure}", style="red", soft_wrap=True)
    if any(row["traceback"] for row in results.failures):
        screen.print("The tracebacks are in run.json.")


def show_plan(plan: Plan) -> None:
    screen = console()
    if plan.synthetic:
        screen.print(SYNTHETIC, style="bold yellow", soft_wrap=True)
    sizes = f"{count(len(plan.rows), 'row')}, {count(plan.clips, 'clip')}, {count(plan.folds, 'fold')}"
    screen.print(f"\n{plan.name}: {sizes}", style="bold")
    headings = [key.capitalize() for key in plan.rows[0]]
    screen.print(table(headings, (list(row.values()) for row in plan.rows[:MAX_LINES]), numbers=("Fits", "Cached")))
    if len(plan.rows) > MAX_LINES:
        screen.print(f"… and {count(len(plan.rows) - MAX_LINES, 'more row')}")
    screen.print()
    for noun, (needed, cached) in plan.work.items():
        screen.print(f"{noun.capitalize()}: {needed:,} needed, {cached:,} cached")
    for note in plan.notes:
        screen.print(f"Note: {note}", soft_wrap=True)


def _by_dataset(results: Results, task: str) -> pd.DataFrame:
    """The ranking score on each database of a composite."""
    scores, ranked_by = results.scores, next(iter(results.run["columns"]))
    scores = scores[(scores["task"] == task) & (scores["scope"] == "dataset") & (scores["metric"] == ranked_by)]
    wide = scores.pivot_table(index=["pipeline", "variant"], columns="name", values="value", sort=False)
    return wide if 1 < len(wide.columns) <= 4 else wide.iloc[:, :0]


def _leaderboard(rows: pd.DataFrame, scores: list[str], by_dataset: pd.DataFrame) -> Table:
    columns: dict[str, Any] = {"#": rows["rank"], "Pipeline": rows["pipeline"]}
    if (rows["variant"] != "default").any():
        columns["Variant"] = rows["variant"].replace("default", "")
    marks = [[mark for column, (mark, _) in _MARKS.items() if row[column]] for _, row in rows.iterrows()]
    columns["Selection"] = [" ".join([rule, *letters]) for rule, letters in zip(rows["selection"], marks, strict=True)]
    numbers = {_HEADINGS.get(name, name): rows[name] for name in scores}
    parts = by_dataset.reindex(list(zip(rows["pipeline"], rows["variant"], strict=True)))
    numbers |= {f"{dataset}\n{next(iter(numbers))}": parts[dataset] for dataset in parts}
    columns |= {name: [f"{value:.4f}" for value in values] for name, values in numbers.items()}
    return table(list(columns), zip(*columns.values(), strict=True), numbers=("#", *numbers))


def _grouped(messages: Iterable[tuple[str, Mapping[str, str]]]) -> list[str]:
    """Each message once, after the rows that it is about."""
    rows: dict[str, dict[str, None]] = defaultdict(dict)
    for message, row in messages:
        rows[message][row["pipeline"] + ("" if row["variant"] == "default" else f" [{row['variant']}]")] = None
    return [f"{some(list(names), 3)}: {message}" for message, names in rows.items()]
