"""Takes each row from its folds to its scores. This is where predictions first meet the test labels."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.data.errors import MethodError
from merbench.core.engine.clip_work import unpack
from merbench.core.engine.fold_work import FoldJob
from merbench.core.engine.planner import Planner
from merbench.core.engine.scheduler import Scheduler
from merbench.core.evaluation.provenance import Provenance
from merbench.core.evaluation.selection import choose
from merbench.core.evaluation.uncertainty import Tally
from merbench.core.experiment.folds import Split, Task
from merbench.core.experiment.lineage import LEARNING_KINDS
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.experiment.study import Row, Study
from merbench.core.methods.contracts import InvalidOutput
from merbench.core.targets.class_scores import COLUMNS, ScoreName, classification_scores, confusion, pooled_scores


@dataclass(eq=False)
class Outcome:
    """A finished row. `reports` are by the clip or fold that they come from; `keys` name the results behind it.

    `views` has the first fold's rows in two dimensions, before and after a transductive adapter. `basis` is what all
    the results behind the row rest on, those that were only tuned on too.
    """

    row: Row
    predictions: pd.DataFrame
    scores: dict[int, dict[ScoreName, float]]
    reports: dict[str, Records]
    keys: list[str]
    views: dict[str, Array] = field(default_factory=dict)
    basis: Records = field(default_factory=Records)
    unknown_weights: bool = False
    notes: list[str] = field(default_factory=list)

    @cached_property
    def tally(self) -> Tally | None:
        return (
            Tally.of(self.predictions, random=self.basis.random)
            if "uf1" in self.mean_scores() and "chosen" in self.predictions
            else None
        )

    @cached_property
    def uncertainty(self) -> dict[str, float]:
        """`uf1_std` is the spread over seeds, where there are several."""
        if self.tally is None:
            return {}
        seeds = [scores["uf1"] for scores in self.scores.values()]
        return self.tally.intervals() | {"uf1_std": statistics.stdev(seeds) if len(seeds) > 1 else math.nan}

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


def columns_of(study: Study) -> dict[str, str]:
    """The scores that the leaderboard shows, and whether high or low is better. The first ranks the rows."""
    return dict(getattr(study.protocol.build(), "columns", COLUMNS))


def known_jobs(planner: Planner, row: Row) -> Iterator[FoldJob]:
    """All of a row's fits, except those that wait for a nested choice."""
    study = planner.study
    for seed in study.experiment.seeds:
        for pipeline in row.variant.grid.values():
            for split in row.task.splits:
                yield from (planner.fold_job(pipeline, seen, seed) for seen in study.evidence(row, split) or [split])


class Evaluation:
    def __init__(self, planner: Planner, scheduler: Scheduler) -> None:
        self._study = planner.study
        self._seeds = planner.study.experiment.seeds
        self._planner = planner
        self._scheduler = scheduler
        self._tested: dict[Task, pd.DataFrame] = {}
        self._tuned_on: dict[Row, Records] = defaultdict(Records)

    def outcomes(self) -> list[Outcome]:
        for row in self._study.rows:
            if refusal := self._study.refusal(row):
                self._scheduler.fail([row], refusal)
        chosen = self._fit_folds() if self._study.evaluates == "classifier" else {}
        # Folds that were cached needed no clip, but its notes and figures are still wanted.
        self._scheduler.run_clips(
            (plan, row)
            for row in self._live()
            for seed in self._seeds
            for point in dict.fromkeys(chosen.get((row, seed), row.variant.grid))
            if (plan := self._planner.evaluated(row.variant.grid[point], seed)).reports or not chosen
        )
        outcomes = []
        for row in self._live():
            try:
                outcomes.append(self._outcome(row, chosen))
            except MethodError as error:
                self._scheduler.fail([row], error)
        return outcomes

    def _live(self) -> list[Row]:
        return [row for row in self._study.rows if row not in self._scheduler.failures]

    def _fit_folds(self) -> dict[tuple[Row, int], list[str]]:
        """Returns the grid point of each fold, for each row and seed."""
        self._scheduler.run_folds(
            "Folds", ((job, row) for row in self._live() for job in known_jobs(self._planner, row))
        )
        chosen = {(row, seed): self._choose(row, seed) for row in self._live() for seed in self._seeds}
        tuned = ((row, seed) for row, seed in chosen if row.variant.selection == "nested")
        self._scheduler.run_folds(
            "Tuned folds", ((job, row) for row, seed in tuned for job in self._jobs(row, seed, chosen[row, seed]))
        )
        return chosen

    def _choose(self, row: Row, seed: int) -> list[str]:
        grid = list(row.variant.grid)
        if row.variant.selection == "fixed":
            return grid * len(row.task.splits)
        evidence = [self._study.evidence(row, split) for split in row.task.splits]
        return choose(row.variant.selection, grid, evidence, self._study.labels, partial(self._predicted, row, seed))

    def _predicted(self, row: Row, seed: int, point: str, split: Split) -> Array:
        stored = self._scheduler.fold(self._planner.fold_job(row.variant.grid[point], split, seed))
        self._tuned_on[row].inherit(stored.records)
        return stored.arrays["predictions"]

    def _jobs(self, row: Row, seed: int, points: list[str]) -> list[FoldJob]:
        pairs = zip(points, row.task.splits, strict=True)
        return [self._planner.fold_job(row.variant.grid[point], split, seed) for point, split in pairs]

    def _outcome(self, row: Row, chosen: dict[tuple[Row, int], list[str]]) -> Outcome:
        outcome = Outcome(row, pd.DataFrame(), {}, {}, [])
        tables = []
        for seed in self._seeds:
            columns = self._classified(outcome, seed, chosen[row, seed]) if chosen else self._measured(outcome, seed)
            table = self._clips(row.task).assign(seed=seed, **columns)
            outcome.scores[seed] = self._score(table)
            if is_oracle(outcome.row.variant.selection):
                outcome.scores[seed] |= self._without_peeking(row, seed)
            tables.append(table)
        outcome.predictions = pd.concat(tables, ignore_index=True)
        self._trace(outcome)
        return outcome

    def _trace(self, outcome: Outcome) -> None:
        """Look at what the row's methods turned out to use."""
        row = outcome.row
        for records in (*outcome.reports.values(), self._tuned_on[row]):
            outcome.basis.inherit(records)
        stages = {stage for pipeline in row.variant.grid.values() for stage in pipeline.stages()}
        learners = {stage.name for stage in stages if stage.kind in LEARNING_KINDS}
        found = Provenance.of(outcome.basis.used, self._scheduler.cache, learners)
        if found.weights and (refusal := self._study.refusal(row, found.weights)):
            raise refusal
        weights = self._study.weights_of(row) | found.weights
        outcome.unknown_weights = any(lineage.unknown for lineage in weights.values())
        uncached = found.uncached | {stage.name: stage.code.unkeyable for stage in stages if stage.code.unkeyable}
        outcome.notes += [
            f"{name} is computed anew in every run, since {why}" for name, why in sorted(uncached.items())
        ]

    def _without_peeking(self, row: Row, seed: int) -> dict[ScoreName, float]:
        """What an oracle row is to be held against: the median grid point, and the last checkpoint of its fits."""
        truth = self._clips(row.task)["label"].to_numpy(dtype=str)
        scores = {}
        for point in row.variant.grid:
            guesses = np.concatenate([self._predicted(row, seed, point, split) for split in row.task.splits])
            scores[point] = pooled_scores(confusion(truth, guesses)[1])
        points = {"median": sorted(scores, key=lambda point: scores[point]["uf1"])[(len(scores) - 1) // 2]}
        if last := row.variant.last_checkpoint():
            points["last"] = last
        return {f"{name}_{which}": scores[point][name] for which, point in points.items() for name in COLUMNS}

    def _classified(self, outcome: Outcome, seed: int, points: list[str]) -> dict[str, Any]:
        row, predictions = outcome.row, []
        for job in self._jobs(row, seed, points):
            stored = self._scheduler.fold(job)
            predictions.append(stored.arrays["predictions"])
            outcome.keys.append(job.key)
            outcome.views = outcome.views or {
                name: stored.arrays[name] for name in ("before", "after") if name in stored.arrays
            }
            outcome.reports[f"seed {seed} fold {job.training.split.name}"] = stored.records
        for point in dict.fromkeys(points):
            if (plan := self._planner.evaluated(row.variant.grid[point], seed)).reports:
                outcome.reports |= {
                    f"seed {seed} clip {job.clip}": self._scheduler.read(job).records for job in plan.jobs
                }
        if len(answers := np.unique(np.concatenate(predictions))) == 1 and sum(map(len, predictions)) > 1:
            outcome.notes.append(f'it predicts one class, "{answers[0]}", for every clip')
        return {"prediction": np.concatenate(predictions), "chosen": np.repeat(points, [len(p) for p in predictions])}

    def _measured(self, outcome: Outcome, seed: int) -> dict[str, Any]:
        protocol, row, measures = self._study.protocol, outcome.row, []
        (pipeline,) = row.variant.grid.values()
        plan, instance = self._planner.evaluated(pipeline, seed), protocol.build()
        for i in np.concatenate([split.test for split in row.task.splits]):
            stored = self._scheduler.read(plan.jobs[i])
            timing = {"seconds": float(stored.arrays["seconds"])} if self._study.evaluates == "flow" else {}
            with protocol.blamed():
                measures.append({**instance.measure(self._study.samples[i], unpack(stored)), **timing})
            outcome.keys.append(plan.jobs[i].key)
            outcome.reports[f"seed {seed} clip {plan.jobs[i].clip}"] = stored.records
        return dict(pd.DataFrame(measures).items())

    def _clips(self, task: Task) -> pd.DataFrame:
        if task not in self._tested:
            tested = [(split.name, self._study.samples[i]) for split in task.splits for i in split.test]
            self._tested[task] = pd.DataFrame(
                [(s.dataset, s.subject or "", s.clip, s.label, fold, s.person or "") for fold, s in tested],
                columns=["dataset", "subject", "clip", "label", "fold", "person"],
            )
        return self._tested[task]

    def _score(self, predictions: pd.DataFrame) -> dict[ScoreName, float]:
        protocol = self._study.protocol
        with protocol.blamed():
            scores = classification_scores(predictions) if self._study.evaluates == "classifier" else {}
            if hasattr(protocol.target, "score"):
                scores |= {name: float(value) for name, value in protocol.build().score(predictions.copy()).items()}
            for column in columns_of(self._study):
                if not math.isfinite(scores.get(column, math.nan)):
                    raise InvalidOutput(f'score() must give a finite value for its column "{column}"')
        return scores
