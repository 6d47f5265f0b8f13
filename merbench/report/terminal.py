"""The leaderboard and the dry run, as the terminal shows them. Users' names are never read as markup."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from merbench.core.data.errors import count, some
from merbench.report.row_marks import DAGGER, DAGGER_NOTE, MARKS, marks_of, with_marks

if TYPE_CHECKING:
    import pandas as pd

    from merbench.core.results.files import Results
    from merbench.core.targets.base import Target, TrainedTarget
    from merbench.core.workflows.dry_run import Plan

MAX_LINES = 40
SYNTHETIC = "SYNTHETIC DATA: drawn faces. These scores say nothing about real micro-expressions."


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
    if board["task"].nunique() > 1:
        _show_by_task(screen, results)
    else:
        for peeked, rows in board.groupby(_peeked(board)):
            task = rows["task"].iloc[0]
            screen.print(
                f"\n{_title(results, f'{task}, ' + count(rows['clips'].iloc[0], results.target.item), bool(peeked))}",
                style="bold",
            )
            screen.print(_leaderboard(rows.head(MAX_LINES), results, _by_dataset(results, task, screen.width)))
            if len(rows) > MAX_LINES:
                screen.print(f"… and {count(len(rows) - MAX_LINES, 'more row')} in leaderboard.csv")
            _show_by_label(screen, results, rows.head(MAX_LINES))
    screen.print()
    if board["task"].nunique() == 1:
        behind = board[board["rank"] > 1]
        if "≈" in map(verdict, behind.to_dict("records")):
            screen.print("≈ = can't be told from the leader (p ≥ 0.05 in one paired test of all rows, by subject)")
        for line in untested_lines(behind):
            screen.print(line, soft_wrap=True)
    if any(DAGGER in marks_of(row) for row in [*results.run["rows"], *results.failures]):
        screen.print(DAGGER_NOTE)
    for column, (mark, meaning) in MARKS.items():
        if board[column].any():
            screen.print(f"{mark} = {meaning}")
    row_notes = _grouped((note, row) for row in results.run["rows"] for note in row["notes"])
    for note in [*results.run["notes"], *row_notes][:MAX_LINES]:
        screen.print(f"Note: {note}", soft_wrap=True)
    for failure in _grouped((row["error"], row) for row in results.failures)[:MAX_LINES]:
        screen.print(f"Failed: {failure}", style="red", soft_wrap=True)
    if any(row["traceback"] for row in results.failures):
        screen.print("The tracebacks are in run.json.")
    if repeats := results.run.get("repeats"):
        lines = repeats["differences"]
        screen.print(
            f"\n{'What' if lines else 'Nothing'} differs from {repeats['of']}{':' if lines else '.'}", soft_wrap=True
        )
        for line in lines[:MAX_LINES]:
            screen.print(f"  {line}", soft_wrap=True)
        if len(lines) > MAX_LINES:
            screen.print(f"  … and {len(lines) - MAX_LINES:,} more in run.json")


def verdict(row: Mapping[str, Any]) -> str:
    """Give the sign before a rank: ≈ for a tie with the leader, ? where that wasn't tested, and none if worse."""
    if row.get("tied") is True:
        return "≈"
    return "?" if isinstance(reason := row.get("untested"), str) and reason else ""


def untested_lines(rows: pd.DataFrame) -> list[str]:
    """Explain the question marks of some rows."""
    reasons = dict.fromkeys(row["untested"] for row in rows.to_dict("records") if verdict(row) == "?")
    return [f"? = not tested: {reason}" for reason in reasons]


def _peeked(rows: pd.DataFrame) -> pd.Series:
    from merbench.core.experiment.selection_rules import (
        is_oracle,  # It imports NumPy, which `merbench list` does without.
    )

    return rows["selection"].map(is_oracle)


def _title(results: Results, what: str, peeked: bool) -> str:
    seeds = len(results.run["experiment"]["seeds"])
    title = f"{results.run['name']}: {what}" + (f", mean of {seeds} seeds" if seeds > 1 else "")
    return title + ". ORACLE rows, chosen on the test labels" * peeked


def by_label(scores: pd.DataFrame, target: TrainedTarget) -> dict[str, float]:
    """Give the ranking score of each label, as the mean over seeds, from one row's lines of ``scores``."""
    own = scores[(scores["scope"] == target.part) & (scores["metric"] == target.ranks_by)]
    return dict(own.groupby("name", sort=False)["value"].mean())


def _show_by_label(screen: Console, results: Results, rows: pd.DataFrame) -> None:
    from merbench.core.targets.base import TrainedTarget

    if not isinstance(target := results.target, TrainedTarget) or not target.multilabel:
        return
    scores, lines = results.scores.groupby(["pipeline", "variant"]), []
    for row in rows.to_dict("records"):
        own = by_label(scores.get_group((row["pipeline"], row["variant"])), target)
        lines.append([marked_name(row), *(f"{100 * own[name]:.0f}" for name in target.label_names)])
    screen.print(f"\n{target.titles[target.ranks_by]} of each {target.part}, in %", style="bold")
    shown = table(["Method", *target.label_names], lines, numbers=target.label_names)
    shown.padding = (0, 0)  # Twelve units then fit into 80 columns.
    screen.print(shown)


def _show_by_task(screen: Console, results: Results) -> None:
    """A method × task table for each score, in as many parts as the terminal's width needs."""
    board, wide = results.leaderboard, results.by_task()
    shared = set(board.loc[board["shared_people"], "task"])
    for (peeked, score), rows in wide.groupby([_peeked(wide), "score"], sort=False):
        rows, percent = rows.head(MAX_LINES), heading(score, results.target) != score
        screen.print(
            f"\n{_title(results, heading(score, results.target) + ' in %' * percent, bool(peeked))}", style="bold"
        )
        names = list(map(marked_name, rows.to_dict("records")))
        columns = {
            task.replace("->", "\n→") + " P" * (task in shared): [
                "failed" if value != value else f"{100 * value:.1f}" if percent else f"{value:.3f}"
                for value in rows[task]
            ]
            for task in rows.columns[rows.columns.get_loc("score") + 1 :]
        }
        width = max(max(map(len, [*name.splitlines(), *cells])) for name, cells in columns.items()) + 3
        fitting = max((screen.width - min(max(map(len, names)), 30) - 1) // width, 1)
        for start in range(0, len(columns), fitting):
            part = list(columns)[start : start + fitting]
            screen.print(
                table(["Method", *part], zip(names, *(columns[name] for name in part), strict=True), numbers=part)
            )
    if len(board.groupby(["pipeline", "variant"])) > MAX_LINES:
        screen.print(f"Each table shows up to {MAX_LINES} methods. All are in by-task.csv.")


def heading(score: str, target: Target) -> str:
    name, _, point = (score, "", "") if score in target.titles else score.partition("_")
    beside = {"median": " of the median grid point", "last": " at the last checkpoint"}
    return target.titles[name] + beside.get(point, "") if name in target.titles and point in ("", *beside) else score


def row_name(row: Mapping[str, Any]) -> str:
    return str(row["pipeline"] + ("" if row["variant"] == "default" else f" [{row['variant']}]"))


def marked_name(row: Mapping[str, Any]) -> str:
    """Give the name of a `row`, and after it its marks."""
    return with_marks(row_name(row), marks_of(row))


def show_plan(plan: Plan, jobs: int | None) -> None:
    from joblib import cpu_count

    screen = console()
    if plan.synthetic:
        screen.print(SYNTHETIC, style="bold yellow", soft_wrap=True)
    sizes = f"{count(len(plan.rows), 'row')}, {count(plan.clips, plan.item)}, {count(plan.folds, 'fold')}"
    screen.print(f"\n{plan.name}: {sizes}", style="bold")
    headings = [key.capitalize() for key in plan.rows[0]]
    lines = (row | {"pipeline": with_marks(str(row["pipeline"]), marks_of(row))} for row in plan.rows[:MAX_LINES])
    screen.print(table(headings, (list(line.values()) for line in lines), numbers=("Fits", "Cached")))
    if len(plan.rows) > MAX_LINES:
        screen.print(f"… and {count(len(plan.rows) - MAX_LINES, 'more row')}")
    screen.print()
    if any(DAGGER in marks_of(row) for row in plan.rows):
        screen.print(DAGGER_NOTE)
    for noun, (needed, cached) in plan.work.items():
        screen.print(f"{noun.capitalize()}: {needed:,} needed, {cached:,} cached")
    cores, untimed = max(jobs or cpu_count(), 1), f", without {some(plan.untimed)}" if plan.untimed else ""
    screen.print(f"Estimated time: about {_duration(plan.seconds / cores)} on {count(cores, 'core')}{untimed}")
    for note in plan.notes:
        screen.print(f"Note: {note}", soft_wrap=True)


def _duration(seconds: float) -> str:
    unit, size = next(
        (u, s) for u, s in (("days", 86400), ("hours", 3600), ("minutes", 60), ("s", 1)) if seconds >= 2 * s or s == 1
    )
    return f"{seconds / size:.0f} {unit}"


def _by_dataset(results: Results, task: str, width: int) -> pd.DataFrame:
    """The ranking score on each database of a composite, where the terminal has room."""
    scores, ranked_by = results.scores, next(iter(results.run["columns"]))
    scores = scores[(scores["task"] == task) & (scores["scope"] == "dataset") & (scores["metric"] == ranked_by)]
    wide = scores.pivot_table(index=["pipeline", "variant"], columns="name", values="value", sort=False)
    return wide if 1 < len(wide.columns) <= 4 and width >= 110 else wide.iloc[:, :0]


def _leaderboard(rows: pd.DataFrame, results: Results, by_dataset: pd.DataFrame) -> Table:
    columns: dict[str, Any] = {
        "#": [f"{verdict(row) * (row['rank'] > 1)}{row['rank']}" for row in rows.to_dict("records")],
        "Pipeline": rows["pipeline"].where(~_peeked(rows), rows["pipeline"] + f" {DAGGER}"),
    }
    if (rows["variant"] != "default").any():
        columns["Variant"] = rows["variant"].replace("default", "")
    marks = [[mark for column, (mark, _) in MARKS.items() if row[column]] for _, row in rows.iterrows()]
    columns["Selection"] = [" ".join([rule, *letters]) for rule, letters in zip(rows["selection"], marks, strict=True)]
    numbers = {heading(name, results.target): rows[name] for name in results.run["columns"]}
    main, title = results.target.ranks_by, heading(results.target.ranks_by, results.target)
    for column, name in ((f"{main}_last", f"{title}\nlast epoch"), (f"{main}_median", f"{title}\nmedian point")):
        if column in rows and rows[column].notna().any():
            numbers[name], by_dataset = rows[column], by_dataset.iloc[:, :0]
    parts = by_dataset.reindex(list(zip(rows["pipeline"], rows["variant"], strict=True)))
    numbers |= {f"{dataset}\n{next(iter(numbers))}": parts[dataset] for dataset in parts}
    columns |= {name: [f"{value:.4f}" * (value == value) for value in values] for name, values in numbers.items()}
    if f"{main}_low" in rows and title in columns:
        spreads = [f" ±{std:.3f}" * (std == std) for std in rows[f"{main}_std"]]
        ranges = [f"{low:.2f}–{high:.2f}" for low, high in zip(rows[f"{main}_low"], rows[f"{main}_high"], strict=True)]
        names = list(columns)
        names.insert(names.index(title) + 1, "95%")
        columns |= {
            title: [value + spread for value, spread in zip(columns[title], spreads, strict=True)],
            "95%": ranges,
        }
        columns = {name: columns[name] for name in names}
    return table(list(columns), zip(*columns.values(), strict=True), numbers=("#", "95%", *numbers))


def _grouped(messages: Iterable[tuple[str, Mapping[str, str]]]) -> list[str]:
    """Each message once, after the rows that it is about."""
    rows: dict[str, dict[str, None]] = defaultdict(dict)
    for message, row in messages:
        rows[message][marked_name(row)] = None
    return [f"{some(list(names), 3)}: {message}" for message, names in rows.items()]
