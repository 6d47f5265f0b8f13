"""Estimates a run's time from two clips of each dataset, and from fits on stand-in features of the same shape.

A dry run must be quick and harmless, so it calls only built-in methods and those that offer ``estimate_seconds``.
"""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from merbench.core.cache.store import Cache
from merbench.core.data.devices import Device
from merbench.core.data.errors import InputError, MethodError
from merbench.core.data.samples import loaded
from merbench.core.engine.clip_jobs import ClipJob, ClipWork
from merbench.core.engine.fold_data import FoldData, vectors
from merbench.core.engine.fold_jobs import FoldJob, FoldWork
from merbench.core.engine.jobs import one_thread
from merbench.core.engine.nodes.augmenting import Augment, WithMirrorImages
from merbench.core.engine.nodes.each_label import OneLabel
from merbench.core.engine.nodes.joining import Collect, Join
from merbench.core.engine.nodes.per_fold import Gather
from merbench.core.engine.nodes.predicting import Classify, Pretrain, as_consumed
from merbench.core.engine.nodes.recognising import Recognise
from merbench.core.engine.nodes.spotting import LearnIntervals
from merbench.core.engine.nodes.transforming import Adapt
from merbench.core.engine.planner import ClipPlan, FoldKeys, Planner
from merbench.core.engine.videos import part_of
from merbench.core.engine.workspace import Running, Workspace
from merbench.core.methods.registry import BUILT_IN
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import ClassifierTraits, Traits

# After this long, or so many settings of a method, each further one is taken to cost what the last did.
PATIENCE_SECONDS = 20
MAX_TRIES = 30
TRIED_FRAMES = 200
_TIMED = (Augment, Adapt, Classify, Pretrain)
# Jobs whose time is in proportion to their size: a method or one setting of it, and the rows that it reads.
Sort = tuple[object, tuple[ClipPlan, ...]]


class Timing(FoldWork):
    """An executor whose folds have stand-in rows. `untimed` names the methods that it may not call."""

    def __init__(self, planner: Planner, cache: Cache, device: Device, has: Callable[[str], bool]) -> None:
        super().__init__(Workspace(cache, device))
        self.untimed: set[str] = set()
        self.errors: dict[str, None] = {}
        self._planner, self._has = planner, has
        self._works: dict[str, ClipWork] = defaultdict(lambda: ClipWork(self.workspace))
        self._costs: dict[object, float] = {}
        self._tries = Counter[object]()
        self._examples: dict[Sort, FoldKeys] = {}
        # The training rows of each job of a sort, times its staged parameter. Jobs that one fit serves count once.
        self._sizes: dict[Sort, dict[object, float]] = defaultdict(dict)
        self._deadline = math.inf

    def expect(self, stored: FoldKeys) -> None:
        """Count the work behind those of a stored node's results that aren't cached."""
        if not (missing := [i for i, key in enumerate(stored.keys) if not self._has(key)]):
            return
        if isinstance(stored.node, LearnIntervals | Recognise):
            self.untimed.add(f"training {stored.node.own_stages()[-1].name}")
        queue = [stored]
        for keys in queue:
            queue += [own for own in keys.inputs if not own.node.stored]
            if isinstance(keys.node, _TIMED):
                self._count(keys, missing if keys is stored else [i for i in missing if not self._has(keys.keys[i])])

    def seconds(self, clip_plans: Sequence[ClipPlan]) -> float:
        """Estimate one core's time for the clips' jobs that aren't cached, and for all that it is to `expect`."""
        self._deadline = time.monotonic() + PATIENCE_SECONDS
        with one_thread(), global_generators_kept():
            clips = sum(map(self._clips, clip_plans))
            return clips + sum(self._rate(sort) * sum(sizes.values()) for sort, sizes in self._sizes.items())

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
            (samples[i].dataset, job) for i, job in zip(plan.samples, plan.jobs, strict=True) if not self._has(job.key)
        ]
        total = 0.0
        for dataset, clips in Counter(dataset for dataset, _ in missing).items():
            # The first clip pays for imports and compiling, so the second is the one that counts.
            tried = [job for own, job in missing if own == dataset][:2]
            memo = (dataset, *(stage.target for stage in tried[0].stages()))
            if self._may_call(tried[0].stages()) and self._may_try(memo):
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

    def _count(self, keys: FoldKeys, positions: list[int]) -> None:
        if not positions or not (stage := keys.node.stage):
            return
        method = (stage.family or stage.key) if stage.traits.estimates_time else stage.target
        sort = (method, tuple([own.plan for own in keys.walk() if own.plan]))
        self._examples.setdefault(sort, keys)
        sizes = self._sizes[sort]
        if not stage.family:
            sizes |= {keys.keys[i]: len(keys.folds[i].y) for i in positions}
            return
        for i in positions:
            fit = (stage.family, keys.seed, *keys.node.settings(), *(own.keys[i] for own in keys.inputs))
            sizes[fit] = max(sizes.get(fit, 0), len(keys.folds[i].y) * stage.staged_value)

    def _rate(self, sort: Sort) -> float:
        """The seconds for each unit of `_sizes`."""
        (method, plans), job = sort, self._planner.job_of(self._examples[sort], 0)
        stage = job.node.stage
        assert stage
        if self._may_call([stage, *(own for plan in plans for own in plan.jobs[0].stages())]) and self._may_try(method):
            with self._noting_errors():
                size = len(job.fold.y) * (stage.staged_value if stage.family else 1)
                self._costs[method] = self._timed(job, stage) / size
        return self._costs.get(method, 0)

    def _may_try(self, method: object) -> bool:
        self._tries[method] += 1
        return method not in self._costs or (self._tries[method] <= MAX_TRIES and time.monotonic() < self._deadline)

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
