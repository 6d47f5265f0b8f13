"""A comparison's leaderboard as cells of text, and those cells as Markdown and as LaTeX."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import pandas as pd

from merbench.core.results.folders import MARKER
from merbench.core.targets.base import Target
from merbench.report.comparisons import Comparison
from merbench.report.terminal import MARKS, SYNTHETIC, heading, untested_lines, verdict

ORACLE = "Picked on test data"
KEY = (
    "≈ marks a row that can't be told from the best row with predictions (p ≥ 0.05 in one paired test of all rows, by "
    "subject), and ? one that was not tested. T marks a transductive row, P one whose sides share people, and W one "
    "that starts from weights of unknown origin. 95% is the interval from resampling subjects and seeds, "
    "and ± the standard deviation over seeds. F is 2PR/(P+R) of the mean precision and recall. Last and Median are "
    "the first score without peeking: of the last checkpoint, and of the median grid point."
)
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''", "`": r"\`{}", "-": "-{}", "≈": r"$\approx$", "≥": r"$\geq$",
    "±": r"$\pm$", "–": "--", "×": r"$\times$", "²": "$^2$", "³": "$^3$", "ß": r"\ss{}", "ø": r"\o{}", "ł": r"\l{}",
} | {mark: f"\\{mark}" for mark in "&%$#_{}"}  # fmt: skip
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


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


def cells(comparison: Comparison, rows: pd.DataFrame) -> list[list[str]]:
    """The header, and a line for each row. The first three columns are text."""
    columns, sources = score_columns(comparison, rows), citations(comparison)
    first, others = columns[0], columns[1:]
    interval = bool(f"{first}_low" in rows and rows[f"{first}_low"].notna().any())
    titles = [column_title(column, comparison.target) for column in columns]
    lines = [["#", "Method", "Selection", titles[0], *["95%"][:interval], *titles[1:]]]
    for row in rows.to_dict("records"):
        name = row["name"] + ("" if row["entry"] else f", published ({sources.index(row['citation']) + 1})")
        scores = [
            score_text(row, first),
            *[interval_text(row, first)][:interval],
            *(score_text(row, c) for c in others),
        ]
        lines.append([rank_text(row), name, selection_text(row), *scores])
    return lines


def _title(comparison: Comparison, oracle: bool) -> str:
    return comparison.title + f". {ORACLE}" * oracle


def _footnotes(comparison: Comparison) -> list[str]:
    sources = [f"({n}) {text}" for n, text in enumerate(citations(comparison), 1)]
    return [
        *[SYNTHETIC] * comparison.synthetic,
        *not_tested(comparison),
        *sources,
        *filter(None, [comparison.published_note]),
    ]


def markdown(comparisons: Sequence[Comparison]) -> str:
    def text(value: str) -> str:
        escaped = re.sub(r"([\\`*_\[\]|~$#!])", r"\\\1", " ".join(value.split()))
        return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    parts = [f"<!-- {MARKER} -->"]
    for comparison in comparisons:
        for oracle, rows in comparison.rankings():
            header, *lines = ["| " + " | ".join(map(text, line)) + " |" for line in cells(comparison, rows)]
            rule = "|---:|---|---|" + "---:|" * (header.count(" | ") - 2)
            parts += [f"## {text(_title(comparison, oracle))}", "\n".join([header, rule, *lines])]
        parts += map(text, _footnotes(comparison))
    return "\n\n".join([*parts, text(KEY)]) + "\n"


def latex_text(value: str) -> str:
    """For pdfLaTeX's basic fonts. A character that they lack is written as its code point."""

    def letter(character: str) -> str:
        base, *marks = list(unicodedata.normalize("NFD", character))
        if character in _LATEX or character.isascii():
            return _LATEX.get(character, character if character.isprintable() else "")
        if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
            return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
        return f"[U+{ord(character):04X}]"

    return "".join(map(letter, unicodedata.normalize("NFC", " ".join(value.split()))))


def latex(comparisons: Sequence[Comparison]) -> str:
    """A whole document. Each table can be pasted into a paper that loads array, booktabs and longtable."""
    parts = [f"% {MARKER}", r"\documentclass{article}", r"\usepackage[a4paper,margin=15mm]{geometry}"]
    parts += [
        r"\usepackage{array,booktabs,longtable}",
        r"\setlength{\LTcapwidth}{\textwidth}",
        r"\begin{document}\small\setlength{\tabcolsep}{4pt}",
    ]
    for comparison in comparisons:
        for oracle, rows in comparison.rankings():
            table = cells(comparison, rows)
            header, *lines = (" & ".join(f"{{{latex_text(cell)}}}" for cell in line) + r" \\" for line in table)
            method = rf">{{\raggedright}}p{{{max(13.5 - 1.25 * (len(table[0]) - 3), 3):.1f}cm}}"
            parts += ["", rf"\begin{{longtable}}{{r{method}l{'r' * (len(table[0]) - 3)}}}"]
            parts += [rf"\caption{{{latex_text(_title(comparison, oracle))}}} \\", r"\toprule", header, r"\midrule"]
            parts += [
                r"\endfirsthead",
                r"\toprule",
                header,
                r"\midrule",
                r"\endhead",
                *lines,
                r"\bottomrule",
                r"\end{longtable}",
            ]
        parts += [rf"\noindent {latex_text(note)}\par" for note in _footnotes(comparison)]
    return "\n".join([*parts, "", rf"\medskip\noindent {latex_text(KEY)}", r"\end{document}", ""])
