"""A paper's table as numbers, before any rounding."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from merbench.core.targets.base import Target
from merbench.report import row_marks

# Scores of classes that no leaderboard shows by default.
FURTHER_TITLES = {"f_measure": "F-measure", "subject_accuracy": "Subject accuracy"}


@dataclass(frozen=True)
class Value:
    """One cell. What isn't known is NaN.

    Attributes
    ----------
    mean, std : float
        The mean and the standard deviation over seeds.
    low, high : float
        The ends of the 95% interval.
    failed : bool
        Whether it is missing because its method failed.
    marks : str
        Those that hold for this cell, and not for its whole row.
    """

    mean: float = math.nan
    std: float = math.nan
    low: float = math.nan
    high: float = math.nan
    failed: bool = False
    marks: str = ""

    @classmethod
    def of(cls, by_seed: Iterable[float], ends: Mapping[str, Any] | None = None, score: str = "") -> Value:
        """Summarise a score.

        Parameters
        ----------
        by_seed : floats
            Its value for each seed.
        ends : dict, optional
            It may hold the interval, as ``SCORE_low`` and ``SCORE_high``.
        score : str
            Its name there.
        """
        values, ends = np.array(list(by_seed), dtype=float), ends or {}
        if not len(values):
            return cls()
        # Equal values have no spread at all, whatever the rounding of their mean.
        std = math.nan if len(values) == 1 else float(values.std(ddof=1)) if np.ptp(values) else 0.0
        return cls(float(values.mean()), std, ends.get(f"{score}_low", math.nan), ends.get(f"{score}_high", math.nan))

    @property
    def known(self) -> bool:
        """Whether there is a number."""
        return not math.isnan(self.mean)


@dataclass(frozen=True)
class Column:
    """A column of numbers.

    Attributes
    ----------
    name : str
        Its whole name, for Markdown and CSV.
    title, group : str
        Its own heading in LaTeX, and the one above that.
    better : "high" or "low"
    unit : "share", "count" or "other"
        A share runs from 0 to 1, and may be printed in per cent.
    marks : str
        Those that hold for all our rows in this column.
    """

    name: str
    title: str
    group: str = ""
    better: str = "high"
    unit: Literal["share", "count", "other"] = "share"
    marks: str = ""


@dataclass(frozen=True)
class Row:
    """A method, or a point of a sweep.

    Attributes
    ----------
    name : str
    values : list of Value
        One for each column.
    selection : str
        The rule that chose its parameters.
    marks : str
        Any of †, T, P and W.
    seeds : int or None
        How many its values are the mean of. None for a published row.
    citation, note : str
        Where a published row is from, and what else is known of it.
    """

    name: str
    values: list[Value]
    selection: str
    marks: str = ""
    seeds: int | None = None
    citation: str = ""
    note: str = ""


@dataclass(frozen=True)
class Table:
    """Rows that were scored on the same clips, labels and folds.

    Attributes
    ----------
    scores, subject : str
        The caption reads "SCORES on SUBJECT".
    columns : list of Column
    rows : list of Row
    runs : list of str
        The folders that our rows come from.
    synthetic : bool
        Whether the faces are drawn ones.
    notes : list of str
        What the layout has to say, besides the meaning of the marks.
    corner : str
        The heading of the rows' names.
    percent : bool
        Whether the layout's papers print per cent.
    digits : int
        How many decimals they give of a share from 0 to 1.
    """

    scores: str
    subject: str
    columns: list[Column]
    rows: list[Row]
    runs: list[str]
    synthetic: bool
    notes: list[str] = field(default_factory=list)
    corner: str = "Method"
    percent: bool = False
    digits: int = 4


def marks_of(line: Mapping[str, Any]) -> str:
    """Give the marks of a `line` of a leaderboard, as one word."""
    return "".join(row_marks.marks_of(line))


def title_of(score: str, target: Target) -> str:
    """Give the heading of a `score` of some `target`."""
    return {**FURTHER_TITLES, **target.titles}.get(score, score)


def unit_of(score: str, target: Target) -> Literal["share", "other"]:
    """Say whether a `score` of some `target` is known to run from 0 to 1."""
    return "share" if score in target.titles or score in FURTHER_TITLES else "other"


def listed(words: Iterable[str]) -> str:
    """Join `words` as "a, b and c"."""
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last
