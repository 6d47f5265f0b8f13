"""The scores of one method's predictions."""

import statistics
from dataclasses import dataclass
from typing import Any

import pandas as pd

from merbench.core.targets.base import FoldTarget, ScoreName, TrainedTarget
from merbench.core.targets.classes import CLASSES


@dataclass(frozen=True)
class Scored:
    """One method's predictions, with their scores.

    Attributes
    ----------
    identity : dict
        The pipeline, variant, task and selection that name the row.
    predictions : DataFrame
        A line for each seed and clip, or video.
    by_seed : dict
        All the scores of each seed.
    scores : dict
        The means over seeds, with their 95% intervals, and what the usual wrong formulas would claim.
    missing_clips : int or None
        How many clips of the official list have no prediction. It is None if there is no such list.
    notes : list of str
        What the user should know about the file.
    target : FoldTarget
        What was predicted: classes, action units or intervals.
    marks : tuple of str
        The marks that the row has in its run, such as "transductive".
    """

    identity: dict[str, str]
    predictions: pd.DataFrame
    by_seed: dict[int, dict[ScoreName, float]]
    scores: dict[str, float]
    missing_clips: int | None
    notes: list[str]
    target: FoldTarget = CLASSES
    marks: tuple[str, ...] = ()

    def summary(self) -> dict[str, Any]:
        """Give what ``merbench score --json`` prints."""
        first = self.predictions[self.predictions["seed"] == next(iter(self.by_seed))]
        whole: dict[str, Any] = {
            **self.identity,
            "clips": len(first),
            "subjects": first["person"].replace("", None).nunique(),
            "seeds": len(self.by_seed),
            **self.scores,
        }
        if not isinstance(target := self.target, TrainedTarget):
            parts = {"by_kind": self._parts("kind"), "by_dataset": self._parts("dataset")}
            return whole | parts | {"notes": self.notes}
        if target.label_names:
            by_unit = self._parts(target.part)
            whole["by_unit"] = {name: by_unit[name][target.ranks_by] for name in target.label_names}
        return whole | {"missing_clips": self.missing_clips, "notes": self.notes}

    def _parts(self, scope: str) -> dict[str, dict[str, float]]:
        parts: dict[str, dict[str, float]] = {}
        for key in next(iter(self.by_seed.values())):
            if isinstance(key, tuple) and key[0] == scope:
                parts.setdefault(key[1], {})[key[2]] = _mean(self.by_seed, key)
        return parts


def over_seeds(by_seed: dict[int, dict[ScoreName, float]], target: FoldTarget) -> dict[str, float]:
    """Give the mean of each score of the whole, and the spread of the one that ranks."""
    scores = {name: _mean(by_seed, name) for name in next(iter(by_seed.values())) if isinstance(name, str)}
    if len(by_seed) > 1:
        scores[f"{target.ranks_by}_std"] = statistics.stdev(own[target.ranks_by] for own in by_seed.values())
    return scores


def _mean(by_seed: dict[int, dict[ScoreName, float]], name: ScoreName) -> float:
    """A count of one seed stays a whole number."""
    values = [own[name] for own in by_seed.values()]
    return values[0] if len(values) == 1 and isinstance(values[0], int) else statistics.fmean(values)
