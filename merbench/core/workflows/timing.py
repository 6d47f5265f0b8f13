"""Estimates a run's time from one clip of each dataset, and from fits on stand-in features of the same shape.

A dry run must be quick and harmless, so it calls only built-in methods and those that offer ``estimate_seconds``.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from merbench.core.cache.store import Cache
from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.data.devices import Device
from merbench.core.data.errors import InputError, MethodError
from merbench.core.engine.clip_work import ClipWork
from merbench.core.engine.fold_work import FoldJob, merged
from merbench.core.engine.jobs import one_thread
from merbench.core.engine.planner import ClipPlan, Planner
from merbench.core.engine.workspace import Running, Workspace
from merbench.core.methods.registry import BUILT_IN
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.methods.stage import Stage

# After this long, each further setting of a method is taken to cost what its first did.
PATIENCE_SECONDS = 20
# What the runner itself spends on a fit: slicing, keys and a file.
FIT_SECONDS = 0.001


class Timing:
    def __init__(self, planner: Planner, cache: Cache, device: Device) -> None:
        self.untimed: set[str] = set()
        self.errors: dict[str, None] = {}
        self._planner, self._cache = planner, cache
        self._workspace = Workspace(cache, device)
        self._works: dict[int, ClipWork] = defaultdict(lambda: ClipWork(self._workspace))
        self._costs: dict[object, float] = {}
        self._deadline = time.monotonic() + PATIENCE_SECONDS

    def seconds(self, clip_plans: Sequence[ClipPlan], fits: Sequence[FoldJob]) -> float:
        total, done = 0.0, set()
        with one_thread(), global_generators_kept():
            total += sum(map(self._clips, clip_plans))
            for job in merged(fits):
                pipeline = job.pipeline
                stages = [(job.fakes_key, pipeline.augmenter), (job.key, pipeline.classifier)]
                for key, stage in (*stages, *zip(job.data_keys[1:], pipeline.adapter, strict=True)):
                    if key and stage and key not in done and not self._cache.has(key):
                        done.add(key)
                        total += self._fit(job, stage)
                total += FIT_SECONDS
        return total

    def _clips(self, plan: ClipPlan) -> float:
        samples = self._planner.study.samples
        missing = [i for i, job in enumerate(plan.jobs) if not self._cache.has(job.key)]
        total = 0.0
        for dataset, clips in Counter(samples[i].dataset for i in missing).items():
            # The first clip pays for imports and compiling, so the second is the one that counts.
            tried = [i for i in missing if samples[i].dataset == dataset][:2]
            stages = plan.jobs[tried[0]].step.stages()
            memo = (dataset, *(stage.target for stage in stages))
            if self._may_call(stages) and (memo not in self._costs or time.monotonic() < self._deadline):
                with self._noting_errors():
                    for i in tried:
                        began = time.perf_counter()
                        self._works[i].result(plan.jobs[i].step)
                        self._costs[memo] = time.perf_counter() - began
            total += clips * self._costs.get(memo, 0)
        return total

    def _fit(self, job: FoldJob, stage: Stage) -> float:
        stack = job.fields[0] if stage.kind == "augmenter" else job.features
        exact = (stage.family or stage.key) if hasattr(stage.target, "estimate_seconds") else stage.target
        memo, size = (exact, stack), len(job.training.y) * (stage.staged_value if stage.family else 1)
        if memo not in self._costs:
            self._costs[memo] = self._costs.get(exact, 0)
            plan = next(plan for plan in self._planner.inputs(job) if plan.stack == stack)
            patient = exact not in self._costs or time.monotonic() < self._deadline
            if self._may_call([stage, *plan.jobs[0].step.stages()]) and patient:
                with self._noting_errors():
                    row = np.asarray(self._works[0].result(plan.jobs[0].step).value)
                    self._costs[memo] = self._costs[exact] = self._timed(job, stage, row) / size
        return self._costs[memo] * size

    def _timed(self, job: FoldJob, stage: Stage, row: Array) -> float:
        y, rng = job.training.y, np.random.default_rng(0)
        row = row if stage.kind == "augmenter" or stage.traits.consumes == "stacks" else row.ravel()
        X = row * (0.5 + rng.random((len(y) + len(job.training.split.test), *row.shape), np.float32))
        groups = np.arange(row.size) * 25 // row.size if job.training.groups is None else job.training.groups
        with self._workspace.running(stage, 0, "rehearsal", Records(), groups=groups) as run:
            if hasattr(run.instance, "estimate_seconds"):
                return float(run("estimate_seconds", X[: len(y)], y))
            seconds = _call(run, job, X[: len(y)], X[len(y) :])
            return _call(run, job, X[: len(y)], X[len(y) :]) if seconds < 5 else seconds

    def _may_call(self, stages: Sequence[Stage]) -> bool:
        others = {s.name for s in stages if s.provider != BUILT_IN and not hasattr(s.target, "estimate_seconds")}
        self.untimed |= others
        return not others

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except (InputError, MethodError) as error:
            self.errors[f"The estimate leaves out a stage that failed when it was tried: {error}"] = None


def _call(run: Running, job: FoldJob, train: Array, test: Array) -> float:
    y, kind = job.training.y, run.stage.kind
    options = {"pairwise": run("pairwise", train, train)} if job.pairwise and kind == "classifier" else {}
    if run.stage.traits.apex_offsets:
        options["nearby"] = np.stack([train] * len(run.stage.traits.apex_offsets), axis=1)
    began = time.perf_counter()
    if kind == "classifier":
        run("fit", train, y, **options)
    elif kind == "adapter":
        run("adapt", train, y, test)
    else:
        run("augment", train, y, np.random.default_rng(0), **options)
    return time.perf_counter() - began
