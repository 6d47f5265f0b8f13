"""Scores anyone's predictions with the metrics and intervals of a run."""

from merbench.scoring.interval_rules import IntervalOptions
from merbench.scoring.scored import Scored
from merbench.scoring.scores import score
from merbench.scoring.stored import as_results, with_marks
from merbench.scoring.text import as_lines

__all__ = ["IntervalOptions", "Scored", "as_lines", "as_results", "score", "with_marks"]
