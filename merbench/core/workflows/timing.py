"""Estimates a run's time from two clips of each dataset, and from fits on stand-in features of the same shape.

A dry run must be quick and harmless, so it calls only built-in methods and those that offer ``estimate_seconds``.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from merbench.core.cache.store import Cache
from merbench.core.data.devices import Device
from merbench.core.data.errors import InputError, MethodError
from merbench.core.data.samples import loaded
from merbench.core.engine.clip_jobs import ClipJob, ClipWork
from merbench.core.engine.fold_data import FoldData, vectors
from merbench.core.engine.fold_jobs import FoldJob, FoldWork, merged
from merbench.core.engine.jobs import one_thread
from merbench.core.engine.nodes.augmenting import Augment, WithMirrorImages
from merbench.core.engine.nodes.each_label import OneLabel
from merbench.core.engine.nodes.joining import Collect, Join
from merbench.core.engine.nodes.per_fold import Gather
from merbench.core.engine.nodes.predicting import Classify, Pretrain, as_consumed
from merbench.core.engine.nodes.recognising import Recognise
from merbench.core.engine.nodes.spotting import LearnIntervals
from merbench.core.engine.nodes.transforming import Adapt
from merbench.core.engine.planner import ClipPlan, Planner
from merbench.core.engine.videos import part_of
from merbench.core.engine.workspace import Running, Workspace
from merbench.core.methods.registry import BUILT_IN
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import ClassifierTraits, Traits

# After this long, each further setting of a method is taken to cost what its first did.
PATIENCE_SECONDS = 20
# What the engine itself spends on a fit: slicing, keys and a file.
FIT_SECONDS = 0.001
TRIED_FRAMES = 200


class Timing(FoldWork):
    """An executor whose folds have stand-in rows. `untimed` names the methods that it may not call."""

    def __init__(self, planner: Planner, cache: Cache, device: Device) -> None:
        super().__init__(Workspace(cache, device))
        self.untimed: set[str] = set()
        self.errors: dict[str, None] = {}
        self._planner, self._cache = planner, cache
        self._works: dict[str, ClipWork] = defaultdict(lambda: ClipWork(self.workspace))
        self._costs: dict[object, float] = {}
        self._deadline = time.monotonic() + PATIENCE_SECONDS

    def seconds(self, clip_plans: Sequence[ClipPlan], fits: Sequence[FoldJob]) -> float:
        """Estimate the time of those that aren't cached, on one core."""
        timed = Augment | Adapt | Classify | Pretrain
        jobs = {job.key: job for fit in merged(fits) for job in fit.walk() if isinstance(job.node, timed)}
        learners = (fit.node for fit in fits if isinstance(fit.node, LearnIntervals | Recognise))
        self.untimed |= {f"training {node.own_stages()[-1].name}" for node in learners}
        with one_thread(), global_generators_kept():
            clips = sum(map(self._clips, clip_plans))
            folds = sum(self._fit(job) for key, job in jobs.items() if not self._cache.has(key))
        return clips + folds + FIT_SECONDS * len(fits)

    def shape_of(self, job: ClipJob) -> tuple[int, ...] | None:
        """Give the shape of a clip's features, if they may be computed."""
        if self._may_call(job.stages()):
            with one_thread(), global_generators_kept(), self._noting_errors():
                return np.shape(self._works[job.group].value(job))
        return None

    def value(self, job: FoldJob) -> FoldData:
        """Give rows of the right shape. Whatever learns on the way is passed over."""
        if isinstance(job.node, Collect | Join | OneLabel | WithMirrorImages):
            return job.node.compute(self, job)
        if not isinstance(job.node, Gather):
            return self.value(job.inputs[0])
        first, fold = self._planner.needed_by(job)[0].jobs[0], job.fold
        row, rng = np.asarray(self._works[first.group].value(first)), np.random.default_rng(0)
        X = row * (0.5 + rng.random((len(fold.train) + len(fold.test), *row.shape), np.float32))
        groups = (
            job.stack.groups if job.stack and job.stack.groups is not None else np.arange(row.size) * 25 // row.size
        )
        return FoldData.of(fold, X[: len(fold.train)], X[len(fold.train) :], groups=groups)

    def _clips(self, plan: ClipPlan) -> float:
        samples = self._planner.study.samples
        missing = [
            (samples[i].dataset, job)
            for i, job in zip(plan.samples, plan.jobs, strict=True)
            if not self._cache.has(job.key)
        ]
        total = 0.0
        for dataset, clips in Counter(dataset for dataset, _ in missing).items():
            # The first clip pays for imports and compiling, so the second is the one that counts.
            tried = [job for own, job in missing if own == dataset][:2]
            memo = (dataset, *(stage.target for stage in tried[0].stages()))
            if self._may_call(tried[0].stages()) and (memo not in self._costs or time.monotonic() < self._deadline):
                with self._noting_errors():
                    for job in tried:
                        self._costs[memo] = self._seconds_of_clip(job)
            total += clips * self._costs.get(memo, 0)
        return total

    def _seconds_of_clip(self, job: ClipJob) -> float:
        """Of a long video, only the start is tried."""
        source, share = job.clip, 1.0
        if self._planner.study.target.on_videos and source.form == "clip" and not source.span:
            video = loaded(source.content)
            start = part_of(video, range(min(len(video), TRIED_FRAMES)))
            source = replace(source, content=start, known=replace(source.known, digest=f"start of {job.group}"))
            job, share = ClipJob.of(job.node, source, job.seed), len(start) / len(video)
        began = time.perf_counter()
        self._works[job.group].value(job)
        return (time.perf_counter() - began) / share

    def _fit(self, job: FoldJob) -> float:
        stage = job.node.stage
        assert stage
        plans = self._planner.needed_by(job)
        exact = (stage.family or stage.key) if stage.traits.estimates_time else stage.target
        memo = (exact, *(plan.stack for plan in plans))
        size = len(job.fold.y) * (stage.staged_value if stage.family else 1)
        if memo not in self._costs:
            patient = exact not in self._costs or time.monotonic() < self._deadline
            self._costs[memo] = self._costs.get(exact, 0)
            if self._may_call([stage, *(own for plan in plans for own in plan.jobs[0].stages())]) and patient:
                with self._noting_errors():
                    self._costs[memo] = self._costs[exact] = self._timed(job, stage) / size
        return self._costs[memo] * size

    def _timed(self, job: FoldJob, stage: Stage[Traits]) -> float:
        data = self.value(job.inputs[0])
        if not np.ptp(data.y):  # A label that no training row has is no measure of the others.
            data = replace(data, y=np.arange(len(data.y)) % 2) if data.y.ndim == 1 else data
        with self.running(replace(job, fold=replace(job.fold, illustrated=False)), data) as run:
            if stage.traits.estimates_time:
                return float(run("estimate_seconds", _as_given(stage, data), data.y))
            if any(own.pairwise for own in job.walk()):
                train = vectors(data.train)
                data = replace(data, pairwise=(run("pairwise", train, train), train[:0]))
            seconds = _seconds_of_one_call(run, job, data)
            return _seconds_of_one_call(run, job, data) if seconds < 5 else seconds

    def _may_call(self, stages: Sequence[Stage[Traits]]) -> bool:
        others = {stage.name for stage in stages if stage.provider != BUILT_IN and not stage.traits.estimates_time}
        self.untimed |= others
        return not others

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except (InputError, MethodError) as error:
            self.errors[f"The estimate leaves out a stage that failed when it was tried: {error}"] = None


def _as_given(stage: Stage[Traits], data: FoldData) -> object:
    if isinstance(stage.traits, ClassifierTraits):
        return as_consumed(stage.traits, data.train)
    return vectors(data.train) if stage.kind == "adapter" else data.train


def _seconds_of_one_call(run: Running, job: FoldJob, data: FoldData) -> float:
    node, before = job.node, run.seconds
    if isinstance(node, Augment):
        node.augment(run, data, [data.train] * (0 if node.position else len(job.inputs) - 1))
    elif isinstance(node, Adapt):
        node.fit_apply(run, data)
    elif isinstance(node, Classify):
        node.fit(run, data)
    return run.seconds - before
