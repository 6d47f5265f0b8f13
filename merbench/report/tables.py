"""A comparison's leaderboard as cells of text, which the page, Markdown and LaTeX all show."""

from __future__ import annotations

from typing import Any

import pandas as pd

from merbench.core.targets.base import Target
from merbench.report.comparisons import Comparison
from merbench.report.row_marks import MARKS
from merbench.report.terminal import heading, untested_lines, verdict

ORACLE = "Chosen on test data"
KEY = (
    "≈ marks a row that can't be told from the best row with predictions (p ≥ 0.05 in one paired test of all rows, by "
    "subject), and ? one that was not tested. T marks a transductive row, P one whose sides share people, and W one "
    "that starts from weights of unknown origin. 95% is the interval from resampling subjects and seeds, "
    "and ± the standard deviation over seeds. F is 2PR/(P+R) of the mean precision and recall. Last and Median are "
    "the first score without peeking: of the last checkpoint, and of the median grid point."
)


def known(value: Any) -> bool:
    return value is not None and value == value


def score_columns(comparison: Comparison, rows: pd.DataFrame) -> list[str]:
    """F is shown only beside published rows that have nothing else."""
    extra = ["f_measure"] * bool(rows["rank"].isna().any()) + [
        f"{comparison.target.ranks_by}_{point}" for point in ("last", "median")
    ]
    return [*comparison.columns, *(column for column in extra if column in rows and rows[column].notna().any())]


def column_title(column: str, target: Target) -> str:
    short = {"f_measure": "F", f"{target.ranks_by}_last": "Last", f"{target.ranks_by}_median": "Median"}
    return short.get(column, heading(column, target))


def rank_text(row: dict[str, Any]) -> str:
    return ("" if row["leads"] else verdict(row)) + f"{row['rank']:.0f}" if known(row["rank"]) else ""


def selection_text(row: dict[str, Any]) -> str:
    return " ".join([row["selection"], *(mark for column, (mark, _) in MARKS.items() if row.get(column) is True)])


def score_text(row: dict[str, Any], column: str) -> str:
    spread = f" ±{std:.3f}" if known(std := row.get(f"{column}_std")) else ""
    return f"{row[column]:.4f}{spread}" if known(row.get(column)) else ""


def interval_text(row: dict[str, Any], column: str) -> str:
    return f"{low:.2f}–{row[f'{column}_high']:.2f}" if known(low := row.get(f"{column}_low")) else ""


def citations(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys(comparison.board["citation"].dropna())) if "citation" in comparison.board else []


def not_tested(comparison: Comparison) -> list[str]:
    return untested_lines(comparison.board[~comparison.board["leads"]])
