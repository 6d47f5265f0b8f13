"""A finished row: its predictions beside the test labels, and its scores. They meet nowhere else but in tuning."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.engine.fold_data import FoldRows
from merbench.core.evaluation.uncertainty import Tally
from merbench.core.experiment.folds import Task
from merbench.core.experiment.study import Row, Study
from merbench.core.methods.contracts import InvalidOutput
from merbench.core.targets.base import FoldTarget, ScoreName, Target

SCORE_PREFIX = "score_"


@dataclass(eq=False)
class Outcome:
    """A finished row.

    Attributes
    ----------
    tables : list of DataFrame
        The predictions of each seed.
    reports : dict
        What the stages reported, by the clip or fold that it comes from.
    keys : list of str
        Those of the results behind it.
    points : dict
        The first fold's rows in two dimensions, before and after a transductive adapter.
    basis : Records
        What all the results behind the row rest on, those that were only tuned on too.
    """

    row: Row
    target: Target
    tables: list[pd.DataFrame] = field(default_factory=list)
    scores: dict[int, dict[ScoreName, float]] = field(default_factory=dict)
    reports: dict[str, Records] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)
    points: dict[str, Array] = field(default_factory=dict)
    basis: Records = field(default_factory=Records)
    unknown_weights: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def marks(self) -> dict[str, bool]:
        """Whether it has the marks T, P and W, by their columns in the leaderboard."""
        return {
            "transductive": any(pipeline.transductive for pipeline in self.row.variant.pipelines()),
            "shared_people": self.row.task.shares_people,
            "unknown_weights": self.unknown_weights,
        }

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return pd.concat(self.tables, ignore_index=True) if len(self.tables) > 1 else self.tables[0]

    @cached_property
    def tally(self) -> Tally | None:
        if not isinstance(self.target, FoldTarget):
            return None
        return Tally.of(self.predictions, self.target, random=self.basis.random)

    @cached_property
    def uncertainty(self) -> dict[str, float]:
        """The intervals, and the main score's spread over seeds where there are several."""
        if self.tally is None:
            return {}
        seeds = [scores[self.target.ranks_by] for scores in self.scores.values()]
        spread = statistics.stdev(seeds) if len(seeds) > 1 else math.nan
        return self.tally.intervals() | {f"{self.target.ranks_by}_std": spread}

    def curves(self) -> list[tuple[str, int, float]]:
        """What the stages logged, as (name, step, the mean over folds or clips)."""
        points = defaultdict(list)
        for records in self.reports.values():
            for name, value, step in records.metrics:
                points[name, step].append(value)
        return [(name, step, statistics.fmean(values)) for (name, step), values in sorted(points.items())]

    def mean_scores(self) -> dict[ScoreName, float]:
        values = defaultdict(list)
        for scores in self.scores.values():
            for name, value in scores.items():
                values[name].append(value)
        return {name: math.fsum(seeds) / len(seeds) for name, seeds in values.items()}


def labels_of(fold: FoldRows, outputs: Mapping[str, Array]) -> Array:
    """Give a fold's predictions as labels, in the order of the dataset."""
    return fold.target.decode(outputs["predictions"][np.argsort(fold.test)], fold.classes)


class Scorer:
    """Fills in outcomes, one seed at a time."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._tested: dict[Task, dict[str, Any]] = {}

    def add_folds(
        self,
        outcome: Outcome,
        seed: int,
        answers: Sequence[tuple[FoldRows, Mapping[str, Array]]],
        chosen: Sequence[str],
    ) -> None:
        """Add the outputs of each fold, and the tuned point that each comes from.

        A class that a fold never trained on has no score there.
        """
        sizes = [len(fold.test) for fold, _ in answers]
        predictions = np.concatenate([labels_of(fold, outputs) for fold, outputs in answers])
        scores: dict[str, Array] = defaultdict(lambda: np.full(len(predictions), np.nan))
        # Even without scores, these columns say which labels the mean is over.
        scores |= {SCORE_PREFIX + name: np.full(len(predictions), np.nan) for name in answers[0][0].target.label_names}
        for (fold, outputs), end in zip(answers, np.cumsum(sizes), strict=True):
            for name, column in zip(fold.classes, outputs["scores"].T, strict=True) if "scores" in outputs else ():
                scores[SCORE_PREFIX + name][end - len(column) : end] = column[np.argsort(fold.test)]
        outcome.notes += (target := answers[0][0].target).remarks(predictions)
        beside = target.beside(self._clips(outcome.row.task)["label"], predictions)
        self.add(outcome, seed, {"prediction": predictions, "chosen": np.repeat(chosen, sizes), **scores, **beside})

    def add(self, outcome: Outcome, seed: int, columns: Mapping[str, Any]) -> None:
        """Add columns that have a value for each tested clip."""
        table = pd.DataFrame({**self._clips(outcome.row.task), "seed": seed, **columns}, copy=False)
        protocol = self._study.protocol
        with protocol.blamed():
            scores = self._study.target.scores(table)
            if protocol.traits.scores:
                scores |= {name: float(value) for name, value in protocol.build().score(table.copy()).items()}
            for column in self._study.columns:
                if not math.isfinite(scores.get(column, math.nan)):
                    raise InvalidOutput(f'score() must give a finite value for its column "{column}"')
        outcome.tables.append(table)
        outcome.scores[seed] = scores

    def _clips(self, task: Task) -> dict[str, Any]:
        if task not in self._tested:
            samples, labels = self._study.samples, self._study.labels.tolist()
            tested = [(split.name, samples[i], labels[i]) for split in task.splits for i in split.test]
            table = pd.DataFrame(
                [(s.dataset, s.subject or "", s.clip, label, fold, s.person or "") for fold, s, label in tested],
                columns=["dataset", "subject", "clip", "label", "fold", "person"],
            )
            self._tested[task] = {name: column.array for name, column in table.items()}
        return self._tested[task]
