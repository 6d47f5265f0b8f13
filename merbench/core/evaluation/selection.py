"""Chooses one point of a ``tune`` grid for each fold, and gives the jobs that follow from the choices."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import compress, product

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.engine.fold_jobs import FoldJob
from merbench.core.engine.nodes.per_fold import FoldNode
from merbench.core.engine.nodes.predicting import MeanScores
from merbench.core.engine.planner import FoldKeys, Planner
from merbench.core.experiment.folds import Split
from merbench.core.experiment.pipeline import Pipeline
from merbench.core.experiment.study import Row
from merbench.core.experiment.variants import Variant
from merbench.core.targets.base import FoldTarget

# The labels that a job predicts, in the order of the dataset.
Predicted = Callable[[FoldJob], Array]


class Selection:
    """The choices of a study. A row's members must have chosen before it does."""

    def __init__(self, planner: Planner) -> None:
        self._planner, self._study = planner, planner.study
        self._chosen: dict[tuple[Variant, Split, int], str] = {}

    def point(self, variant: Variant, split: Split, seed: int) -> str:
        """Give the name of the chosen point."""
        return self._chosen[variant, split, seed] if len(variant.grid) > 1 else next(iter(variant.grid))

    def graph(
        self, variant: Variant, point: str, split: Split, seed: int, keep: frozenset[str] | None = None
    ) -> FoldNode:
        """Give the graph of one point. An ensemble's members are as they have chosen for that fold.

        In a trial `keep` is None. Otherwise a member also keeps what its own row does, so that both share one fit.
        """
        keep = None if keep is None else keep | variant.keep
        if isinstance(chosen := variant.grid[point], Pipeline):
            return self._planner.graph(chosen, keep or frozenset())
        members = tuple(self.graph(own, self.point(own, split, seed), split, seed, keep) for own in chosen.members)
        return MeanScores(members, names=tuple(member.pipeline for member in chosen.members))

    def job(self, variant: Variant, point: str, split: Split, seed: int) -> FoldJob:
        """Give the job of one point in a fold, with nothing kept."""
        return self._planner.fold_job(self.graph(variant, point, split, seed), split, seed)

    def final_jobs(self, row: Row, seed: int) -> list[FoldJob]:
        """Give the job of each fold whose predictions count."""
        variant, jobs = row.variant, []
        for split in row.task.splits:
            graph = self.graph(variant, self.point(variant, split, seed), split, seed, variant.keep)
            jobs.append(self._planner.fold_job(graph, split, seed))
        return jobs

    def trial_jobs(self, row: Row) -> Iterator[FoldJob]:
        """Give the jobs whose predictions a row chooses by."""
        for seed in self._study.experiment.seeds:
            for point in row.variant.grid:
                for split in row.task.splits:
                    yield from (job for job, _ in self._trials(row.variant, point, split, seed))

    def choose(self, row: Row, predicted: Predicted) -> None:
        """Make a row's choices, once its trials have run. The first of equals wins."""
        variant, target = row.variant, self._study.target
        assert isinstance(target, FoldTarget)
        metric = target.ranks_one_fold_by if variant.rule == "oracle-per-fold" else target.ranks_by

        def score(point: str, splits: Sequence[Split], seed: int) -> float:
            trials = [trial for split in splits for trial in self._trials(variant, point, split, seed)]
            truth = np.concatenate([self._study.labels[seen.test] for _, seen in trials])
            return round(target.pooled(truth, np.concatenate([predicted(job) for job, _ in trials]))[metric], 12)

        together = [row.task.splits] if variant.rule == "oracle" else [(split,) for split in row.task.splits]
        for seed in self._study.experiment.seeds if variant.rule != "fixed" else ():
            for splits in together:
                scores = {point: score(point, splits, seed) for point in variant.grid}
                self._chosen |= {(variant, split, seed): max(scores, key=scores.__getitem__) for split in splits}

    def guess(self, row: Row, is_cached: Callable[[str], bool]) -> None:
        """Stand in for a row's choices, without any trial. A point that was fitted before is the likely one."""
        variant, splits = row.variant, row.task.splits
        for seed in self._study.experiment.seeds if len(variant.grid) > 1 else ():
            chosen = dict.fromkeys(splits, next(iter(variant.grid)))
            for point in reversed(variant.grid):
                for graph, own in self._graphs(variant, point, splits, seed):
                    found = map(is_cached, self._planner.fold_keys(graph, own, seed).keys)
                    chosen |= dict.fromkeys(compress(own, found), point)
            self._chosen |= {(variant, split, seed): point for split, point in chosen.items()}

    def all_keys(self, row: Row) -> Iterator[FoldKeys]:
        """Give the keys of a row's `final_jobs` and its `trial_jobs`, for a dry run."""
        variant, splits = row.variant, row.task.splits
        for seed in self._study.experiment.seeds:
            for together in [splits] if len(variant.grid) == 1 else [(split,) for split in splits]:
                point = self.point(variant, together[0], seed)
                for graph, own in self._graphs(variant, point, together, seed, variant.keep):
                    yield self._planner.fold_keys(graph, own, seed)
        if variant.rule != "fixed":
            evidence = cache(partial(self._evidence, variant))
            for seed, point in product(self._study.experiment.seeds, variant.grid):
                for graph, own in self._graphs(variant, point, splits, seed):
                    yield self._planner.fold_keys(graph, evidence(own), seed)

    def _graphs(
        self, variant: Variant, point: str, splits: tuple[Split, ...], seed: int, keep: frozenset[str] | None = None
    ) -> list[tuple[FoldNode, tuple[Split, ...]]]:
        """A pipeline has one graph for all the splits. An ensemble's members may have chosen otherwise in each."""
        groups = [splits] if isinstance(variant.grid[point], Pipeline) else [(split,) for split in splits]
        return [(self.graph(variant, point, own[0], seed, keep), own) for own in groups]

    def _evidence(self, variant: Variant, splits: tuple[Split, ...]) -> tuple[Split, ...]:
        return tuple(seen for split in splits for seen in self._study.evidence(variant, split))

    def _trials(self, variant: Variant, point: str, split: Split, seed: int) -> list[tuple[FoldJob, Split]]:
        if not (evidence := self._study.evidence(variant, split)):
            return []
        graph = self.graph(variant, point, split, seed)
        return [(self._planner.fold_job(graph, seen, seed), seen) for seen in evidence]
