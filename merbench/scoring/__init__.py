"""Scores anyone's predictions with the metrics and intervals of a run."""

from merbench.scoring.scores import Scored, score
from merbench.scoring.stored import as_results

__all__ = ["Scored", "as_results", "score"]
