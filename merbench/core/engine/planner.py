"""Derives the jobs of a study and their cache keys, without computing anything."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from merbench.core.cache.keys import digest, make_key
from merbench.core.cache.libraries import library_digest
from merbench.core.cache.sources import source_digest
from merbench.core.data import clips as data
from merbench.core.data.devices import Device
from merbench.core.engine import clip_steps, clip_work, fold_work, stacks, workspace
from merbench.core.engine.clip_steps import Chain, Step
from merbench.core.engine.clip_work import ClipJob
from merbench.core.engine.fold_work import FoldJob, Training, fold_keys
from merbench.core.engine.stacks import PairwiseJob, Stack
from merbench.core.experiment.corpus import natural_order
from merbench.core.experiment.folds import Split
from merbench.core.experiment.pipeline import Pipeline
from merbench.core.experiment.study import Study
from merbench.core.methods import contracts, seeds
from merbench.core.methods.stage import Stage

# Above this, the matrix over all clips would take more memory than it saves time.
MAX_PAIRWISE_CLIPS = 8000


@dataclass(frozen=True, eq=False)
class ClipPlan:
    """The job that gives each sample's part of a stack."""

    stack: Stack
    jobs: list[ClipJob]
    reports: bool


class Planner:
    def __init__(self, study: Study, device: Device) -> None:
        self.study = study
        self._device = device
        salt = _salt()
        self._starts = [
            Step.first(sample, content, salt, study.data.own_steps(sample))
            for sample, content in zip(study.samples, study.contents, strict=True)
        ]
        self._groups = study.data.groups()
        self._names = tuple(sample.id for sample in study.samples)
        self._plans: dict[object, ClipPlan] = {}
        self._by_stack: dict[Stack, ClipPlan] = {}
        self._trainings: dict[Split, Training] = {}
        self._members: dict[tuple[Stack, Split], str] = {}

    def start(self, sample: int) -> Step:
        return self._starts[sample]

    def evaluated(self, pipeline: Pipeline, seed: int) -> ClipPlan:
        """The last per-clip results of a pipeline: what the folds start from, or what the protocol scores."""
        output = {"classifier": "features", "spotter": "apex", "flow": "timed flow", "intervals": "intervals"}[
            self.study.evaluates
        ]
        return self._plan(pipeline, seed, output)

    def fold_job(self, pipeline: Pipeline, split: Split, seed: int) -> FoldJob:
        features = self.evaluated(pipeline, seed).stack
        offsets = (0, *pipeline.augmenter.traits.apex_offsets) if pipeline.augmenter else ()
        fields = tuple(self._plan(pipeline, seed, "fields", beside).stack for beside in offsets)
        digests = [self._digest(stack, split) for stack in fields]
        keys = fold_keys(pipeline, self._digest(features, split), digests, seed, self._device)
        pairwise = None
        if pipeline.classifier and pipeline.classifier.traits.pairwise_name:
            per_fold = pipeline.augmenter or pipeline.adapter or (pipeline.features and pipeline.features.traits.learns)
            if not per_fold and len(self._starts) <= MAX_PAIRWISE_CLIPS:
                pairwise = PairwiseJob.of(features, pipeline.classifier)
        return FoldJob(*keys, pipeline, self._training(split), seed, features, fields, pairwise)

    def first_flow(self, pipeline: Pipeline) -> ClipJob | None:
        """The onset-to-apex flow of the first clip, as its estimator gives it."""
        step: Step | None = self.evaluated(pipeline, self.study.experiment.seeds[0]).jobs[0].step
        while step and step.operation != "flow":
            step = step.parent
        return ClipJob(step, self._names[0]) if step else None

    def inputs(self, job: FoldJob) -> list[ClipPlan]:
        return [self._by_stack[stack] for stack in (job.features, *job.fields)]

    def _plan(self, pipeline: Pipeline, seed: int, output: str, beside: int = 0) -> ClipPlan:
        per_clip = pipeline.per_clip()
        seeded = any("seed" in stage.traits.uses for stage in per_clip.stages())
        memo = (per_clip, seed if seeded else None, output, beside, pipeline.augmenter is not None)
        if memo not in self._plans:
            chain = Chain(per_clip, seed, self._device)
            steps = [
                _last_step(chain, start, sample.apex, output, beside, augmented=pipeline.augmenter is not None)
                for start, sample in zip(self._starts, self.study.samples, strict=True)
            ]
            members = tuple(step.key for step in steps)
            author: Stage | None = pipeline.augmenter if output == "fields" else pipeline.features
            stack = Stack(make_key("stack", members), members, self._names, author)
            jobs = [ClipJob(step, name) for step, name in zip(steps, self._names, strict=True)]
            plan = ClipPlan(stack, jobs, any(stage.traits.reports for step in steps for stage in step.stages()))
            self._plans[memo] = self._by_stack.setdefault(stack, plan)
        return self._plans[memo]

    def _training(self, split: Split) -> Training:
        if split not in self._trainings:
            labels = self.study.labels[split.train].tolist()
            classes = tuple(sorted(set(labels), key=lambda label: (natural_order(label), label)))
            self._trainings[split] = Training(
                split, np.array([classes.index(label) for label in labels]), classes, self._groups
            )
        return self._trainings[split]

    def _digest(self, stack: Stack, split: Split) -> str:
        if (stack, split) not in self._members:
            training = self._training(split)
            sides = ["".join([stack.members[i] for i in side.tolist()]) for side in (split.train, split.test)]
            groups = None if self._groups is None else hashlib.sha256(self._groups.tobytes()).hexdigest()
            self._members[stack, split] = make_key(
                "members", split.name, split.illustrated, sides, training.y.tolist(), training.classes, groups
            )
        return self._members[stack, split]


def _last_step(chain: Chain, start: Step, apex: float | None, output: str, beside: int, *, augmented: bool) -> Step:
    if output == "features":
        # Fakes have no stored strain, and a classifier could otherwise tell them from real clips by that alone.
        return chain.features(start, apex, derive_strain=augmented)
    if output in ("apex", "intervals"):
        return chain.spotted(start, apex) if output == "apex" else chain.intervals(start)
    return chain.flow(start, apex, timed=output == "timed flow", beside=beside)


def _salt() -> str:
    """Stands for the code that turns stages' outputs into cached results, and for the libraries that it uses."""
    modules = (clip_steps, clip_work, contracts, data, fold_work, seeds, stacks, workspace)
    sources = [source_digest(Path(str(module.__file__))) for module in modules]
    return digest(sources, [library_digest(library, thorough=False) for library in ("numpy", "cv2")])
