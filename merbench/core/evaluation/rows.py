"""Takes each row of a study through its trials and its folds to its outcome."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.data.errors import MethodError
from merbench.core.engine.fold_jobs import FoldJob
from merbench.core.engine.packing import unpack
from merbench.core.engine.planner import ClipPlan
from merbench.core.engine.scheduler import Scheduler
from merbench.core.evaluation.outcomes import Outcome, Scorer, labels_of
from merbench.core.evaluation.provenance import trace
from merbench.core.evaluation.selection import Selection
from merbench.core.experiment.ensembles import failed_member
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.experiment.study import Row
from merbench.core.targets.base import FoldTarget, MeasuredTarget, ScoreName


class Evaluation:
    """A row that fails is left in the scheduler's `failures`."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._planner, self._study = scheduler, scheduler.planner, scheduler.planner.study
        self.selection = Selection(self._planner)
        self._seeds = self._study.experiment.seeds
        self._scorer = Scorer(self._study)
        self._rows = {(row.variant, row.task): row for row in self._study.rows}
        self._tuned_on: dict[Row, Records] = defaultdict(Records)
        self._final: dict[tuple[Row, int], list[FoldJob]] = {}

    def outcomes(self) -> list[Outcome]:
        """Run and score every row."""
        for row in self._study.rows:
            if refusal := self._study.refusal(row):
                self._scheduler.fail([row], refusal)
        if isinstance(self._study.target, FoldTarget):
            self.train(set(self._study.rows))
        self._scheduler.run_clips(
            (plan, row) for row in self._live() for seed in self._seeds for plan in self._read_plans(row, seed)
        )
        outcomes = []
        for row in self._live():
            try:
                outcomes.append(self._outcome(row))
            except MethodError as error:
                self._scheduler.fail([row], error)
        return outcomes

    def train(self, wanted: set[Row]) -> None:
        """Make every row's choices, and run the folds of the `wanted` ones. Members go before their ensembles."""
        depths = {variant: variant.depth for variant in self._study.variants}
        for depth in sorted(set(depths.values())):
            rows = [row for row in self._live() if depths[row.variant] == depth and self._has_members(row)]
            fixed = [row for row in rows if row.variant.rule == "fixed" and row in wanted]
            trials = [(job, row) for row in rows for job in self.selection.trial_jobs(row)]
            self._scheduler.run_folds("Ensembles" if depth else "Folds", [*self._final_jobs(fixed), *trials])
            tuned = [row for row in rows if row.variant.rule != "fixed" and row not in self._scheduler.failures]
            for row in tuned:
                self.selection.choose(row, partial(self._predicted, row))
            self._scheduler.run_folds("Tuned folds", self._final_jobs(row for row in tuned if row in wanted))

    def _live(self) -> list[Row]:
        return [row for row in self._study.rows if row not in self._scheduler.failures]

    def _has_members(self, row: Row) -> bool:
        for member in row.variant.members:
            if error := self._scheduler.failures.get(self._rows[member, row.task]):
                self._scheduler.fail([row], failed_member(member, error))
        return row not in self._scheduler.failures

    def _final_jobs(self, rows: Iterable[Row]) -> list[tuple[FoldJob, Row]]:
        jobs = {(row, seed): self.selection.final_jobs(row, seed) for row in rows for seed in self._seeds}
        self._final |= jobs
        return [(job, row) for (row, _), own in jobs.items() for job in own]

    def _predicted(self, row: Row, job: FoldJob) -> Array:
        stored = self._scheduler.fold(job)
        self._tuned_on[row].inherit(stored.records)
        return labels_of(job.fold, stored.arrays)

    def _read_plans(self, row: Row, seed: int) -> list[ClipPlan]:
        """The clips' results that the outcome is made from. Cached folds needed none, but their notes are wanted."""
        if isinstance(self._study.target, MeasuredTarget):
            return [self._planner.clip_plan(*self._planner.measured(next(row.variant.pipelines())), seed)]
        graphs = dict.fromkeys(job.node for job in self._final[row, seed] if not row.variant.members)
        plans = dict.fromkeys(plan for graph in graphs for plan in self._planner.clip_plans(graph, seed))
        return [plan for plan in plans if plan.reports]

    def _outcome(self, row: Row) -> Outcome:
        outcome = Outcome(row, target := self._study.target)
        for seed in self._seeds:
            if isinstance(target, MeasuredTarget):
                self._add_measured(outcome, seed, target)
            else:
                self._add_trained(outcome, seed)
        for own in (row, *(self._rows[member, row.task] for member in row.variant.members)):
            outcome.basis.inherit(self._tuned_on[own])
        trace(outcome, self._study, self._scheduler.cache)
        return outcome

    def _add_trained(self, outcome: Outcome, seed: int) -> None:
        row, answers, chosen = outcome.row, [], []
        for job, split in zip(self._final[row, seed], row.task.splits, strict=True):
            stored = self._scheduler.fold(job)
            chosen.append(stored.records.with_choices(self.selection.point(row.variant, split, seed)))
            answers.append((job.fold, stored.arrays))
            outcome.keys.append(job.key)
            if not outcome.points and "before" in stored.arrays:
                outcome.points = {name: stored.arrays[name] for name in ("before", "after")}
            outcome.reports[f"seed {seed} fold {job.fold.name}"] = stored.records
        for plan in self._read_plans(row, seed):
            for clip in plan.jobs:
                reports = outcome.reports.setdefault(f"seed {seed} clip {clip.clip.name}", Records())
                reports.extend(self._scheduler.read(clip).records)
        self._scorer.add_folds(outcome, seed, answers, chosen)
        if is_oracle(row.variant.rule):
            outcome.scores[seed] |= self._without_peeking(row, seed)

    def _add_measured(self, outcome: Outcome, seed: int, target: MeasuredTarget) -> None:
        protocol, (plan,), measures = self._study.protocol, self._read_plans(outcome.row, seed), []
        instance = protocol.build()
        for i in np.concatenate([split.test for split in outcome.row.task.splits]):
            stored = self._scheduler.read(plan.jobs[i])
            with protocol.blamed():
                measured = instance.measure(self._study.samples[i], target.output(unpack(stored)))
                measures.append({**measured, **target.details(float(stored.arrays["seconds"]))})
            outcome.keys.append(plan.jobs[i].key)
            outcome.reports[f"seed {seed} clip {plan.jobs[i].clip.name}"] = stored.records
        self._scorer.add(outcome, seed, dict(pd.DataFrame(measures).items()))

    def _without_peeking(self, row: Row, seed: int) -> dict[ScoreName, float]:
        """What an oracle row is to be held against: the median grid point, and the last checkpoint of its fits."""
        target = self._study.target
        assert isinstance(target, FoldTarget)
        truth, scores = np.concatenate([self._study.labels[split.test] for split in row.task.splits]), {}
        for point in row.variant.grid:
            jobs = (self.selection.job(row.variant, point, split, seed) for split in row.task.splits)
            scores[point] = target.pooled(truth, np.concatenate([self._predicted(row, job) for job in jobs]))
        points = {"median": sorted(scores, key=lambda point: scores[point][target.ranks_by])[(len(scores) - 1) // 2]}
        if last := row.variant.last_checkpoint():
            points["last"] = last
        return {f"{name}_{which}": scores[point][name] for which, point in points.items() for name in target.columns}
