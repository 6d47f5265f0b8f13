"""Derives the jobs of a study and their cache keys, without computing anything."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from merbench.core.cache.keys import digest, file_digest, make_key, make_keys
from merbench.core.cache.libraries import library_digest
from merbench.core.data.clips import Array
from merbench.core.data.devices import Device
from merbench.core.data.intervals import Interval
from merbench.core.engine.clip_jobs import ClipJob
from merbench.core.engine.fold_data import FoldRows
from merbench.core.engine.fold_jobs import FoldJob, gathers
from merbench.core.engine.graph import Compiler, apex_of, flow_of
from merbench.core.engine.nodes.per_clip import ClipNode, ClipSource
from merbench.core.engine.nodes.per_fold import FoldNode, Gather
from merbench.core.engine.nodes.recognising import Recognise
from merbench.core.engine.nodes.spotting import GatherVideos
from merbench.core.engine.stacks import PairwiseJob, Rows, Stack
from merbench.core.engine.video_graph import intervals_of, spotting_graph
from merbench.core.engine.video_rows import VideoRows
from merbench.core.experiment.folds import Split
from merbench.core.experiment.pipeline import Pipeline
from merbench.core.experiment.study import Study
from merbench.core.methods.seeds import derive_seed
from merbench.core.targets.base import MeasuredTarget, TrainedTarget
from merbench.core.targets.intervals import Intervals
from merbench.core.targets.known import target_of_labels

# Above this, the matrix over all clips would take more memory than it saves time.
MAX_PAIRWISE_CLIPS = 8000
# The code that turns the stages' outputs into cached results.
_SALTED = (
    "engine/*.py",
    "engine/nodes/*.py",
    "targets/*.py",
    "data/clips.py",
    "data/intervals.py",
    "data/symmetry.py",
    "methods/contracts.py",
    "methods/seeds.py",
)


@dataclass(frozen=True, eq=False)
class ClipPlan:
    """The job that gives each clip's part of a stack, the `samples` they are for, and whether a stage `reports`."""

    stack: Stack
    jobs: list[ClipJob]
    samples: list[int]
    reports: bool


@dataclass(eq=False, slots=True)
class FoldKeys:
    """The key of one node's job in each of several `folds`. `plan` and `pairwise` are what a `Gather` reads."""

    keys: list[str]
    node: FoldNode
    inputs: tuple[FoldKeys, ...]
    folds: tuple[FoldRows, ...]
    seed: int
    plan: ClipPlan | None = None
    pairwise: PairwiseJob | None = None

    def walk(self) -> list[FoldKeys]:
        """List those of all the nodes that it reads, and then itself."""
        return [*(keys for own in self.inputs for keys in own.walk()), self]


class Planner:
    """Binds graphs to a study's clips, folds and seeds."""

    def __init__(self, study: Study, device: Device) -> None:
        self.study, self._device, self._salt = study, device, _salt()
        self._sources = {
            name: [
                ClipSource(
                    sample.id,
                    sample.form,
                    sample.content,
                    content,
                    study.data.own_steps(sample, name),
                    sample.apex,
                    sample.fps,
                )
                for sample, content in zip(view.samples, view.contents, strict=True)
            ]
            for name, view in study.views.items()
        }
        self._groups = {name: study.data.groups(name, view.samples[0]) for name, view in study.views.items()}
        self._own_steps = [step for source in study.data.sources.values() for step in source.preprocess]
        self._graphs: dict[tuple[Pipeline, frozenset[str]], FoldNode] = {}
        self._plans: dict[tuple[str, str, int | None], ClipPlan] = {}
        self._by_stack: dict[str, ClipPlan] = {}
        self._rows: dict[Hashable, FoldRows] = {}
        self._folds: dict[tuple[Split, ...], tuple[FoldRows, ...]] = {}
        self._shared: dict[tuple[FoldNode, tuple[FoldRows, ...], int], FoldKeys] = {}
        self._compilers: dict[frozenset[str], Compiler] = {}
        self._members: dict[tuple[str, FoldRows], str] = {}

    @property
    def compiler(self) -> Compiler:
        study = self.study
        assert isinstance(study.target, TrainedTarget)
        return Compiler(study.target, len(study.samples) <= MAX_PAIRWISE_CLIPS, study.pretrains)

    def graph(self, pipeline: Pipeline, keep: frozenset[str] = frozenset()) -> FoldNode:
        """Give the node of a pipeline's predictions, with what is to be kept beside them."""
        if (graph := self._graphs.get((pipeline, keep))) is None:
            if isinstance(target := self.study.target, Intervals):
                graph = spotting_graph(pipeline, target, saved="models" in keep)
            else:
                graph = self._compiler_that_keeps(keep).predictions(pipeline)
            self._graphs[pipeline, keep] = graph
        return graph

    def _compiler_that_keeps(self, keep: frozenset[str]) -> Compiler:
        if keep not in self._compilers:
            saved_as = "" if "models" in keep else None
            self._compilers[keep] = replace(self.compiler, saved_as=saved_as, embeds="embeddings" in keep)
        return self._compilers[keep]

    def measured(self, pipeline: Pipeline) -> tuple[ClipNode, str]:
        """Give the node whose results a protocol measures itself, and its view."""
        (part,), target = pipeline.inputs, self.study.target
        assert isinstance(target, MeasuredTarget)
        if target.on_videos:
            return intervals_of(part), part.view
        return apex_of(part) if target.stage == "spotter" else flow_of(part, timed=True), part.view

    def clip_plan(self, node: ClipNode, view: str, seed: int, events: Recognise | None = None) -> ClipPlan:
        """Give a node's jobs on all the clips or, for a node that recognises `events`, on the annotated ones."""
        steps = events.steps if events else ()
        name = digest(node.signature, [step.key for step in steps]) if events else node.signature
        if (name, view, None) in self._plans:
            return self._plans[name, view, None]
        stages = [*self._own_steps, *steps, *node.stages()]
        memo = (name, view, seed if any("seed" in stage.traits.uses for stage in stages) else None)
        if memo not in self._plans:
            clips = self._events(events, view) if events else list(enumerate(self._sources[view]))
            jobs = [ClipJob.of(node, clip, seed, self._device, self._salt) for _, clip in clips]
            members, groups = tuple(job.key for job in jobs), self._groups[view]
            key = make_key("stack", members, None if groups is None else hashlib.sha256(groups.tobytes()).hexdigest())
            stack = Stack(key, members, tuple(job.clip.name for job in jobs), node.stage, groups)
            plan = ClipPlan(stack, jobs, [i for i, _ in clips], any(stage.traits.reports for stage in stages))
            self._plans[memo] = self._by_stack.setdefault(key, plan)
        return self._plans[memo]

    def _events(self, node: Recognise, view: str) -> list[tuple[int, ClipSource]]:
        target = self.study.target
        assert isinstance(target, Intervals)
        return [
            (i, node.cut(video, event))
            for i, (video, sample) in enumerate(zip(self._sources[view], self.study.samples, strict=True))
            for event in target.training_events(map(Interval.of, sample.intervals))
            if event.label
        ]

    def source(self, position: int) -> ClipSource:
        """Give what the graphs start from for one sample's own content."""
        return self._sources[""][position]

    def first_clip(self, node: ClipNode, view: str, seed: int) -> ClipJob:
        """Give a node's job on the first clip."""
        return ClipJob.of(node, self._sources[view][0], seed, self._device, self._salt)

    def clip_plans(self, graph: FoldNode, seed: int) -> list[ClipPlan]:
        """List what the folds of a graph start from."""
        own = [self.clip_plan(node.source, node.view, seed) for node in gathers(graph) if node.cached]
        return own + self._event_plans(graph, seed)

    def needed_by(self, job: FoldJob) -> list[ClipPlan]:
        """List the clips' results that a job reads itself."""
        stacks = (own.stack for own in job.walk() if isinstance(own.node, Gather) and own.node.cached)
        return [self._by_stack[stack.key] for stack in stacks if stack] + self._event_plans(job.node, job.seed)

    def read_by(self, keys: FoldKeys) -> list[ClipPlan]:
        """List the clips' results that one node reads itself."""
        if keys.plan and isinstance(keys.node, Gather) and keys.node.cached:
            return [keys.plan]
        return self._event_plans(keys.node, keys.seed)

    def _event_plans(self, node: FoldNode, seed: int) -> list[ClipPlan]:
        """Nearly every fold trains on each annotated event, so those are computed first, and once."""
        if not isinstance(node, Recognise):
            return []
        return [self.clip_plan(own.source, own.view, seed, node) for own in gathers(node.chain)]

    def fold_job(self, node: FoldNode, split: Split, seed: int) -> FoldJob:
        """Give a node's job in one fold."""
        return self.job_of(self.fold_keys(node, (split,), seed), 0)

    def fold_keys(self, node: FoldNode, splits: tuple[Split, ...], seed: int) -> FoldKeys:
        """Give the keys of a node's jobs in several folds. That is much quicker than making the jobs."""
        if splits not in self._folds:
            self._folds[splits] = tuple(map(self.fold_rows, splits))
        return self._keys(node, self._folds[splits], seed)

    def job_of(self, keys: FoldKeys, position: int) -> FoldJob:
        """Give the job behind one of those keys."""
        inputs = tuple(self.job_of(own, position) for own in keys.inputs)
        rows: Rows | None = keys.plan.stack if keys.plan else None
        if isinstance(keys.node, GatherVideos) and keys.plan:
            jobs = () if keys.node.cached else tuple(keys.plan.jobs)
            rows = VideoRows(**vars(keys.plan.stack), jobs=jobs, salt=self._salt)
        return FoldJob(keys.keys[position], keys.node, inputs, keys.folds[position], keys.seed, rows, keys.pairwise)

    def _keys(self, node: FoldNode, folds: tuple[FoldRows, ...], seed: int) -> FoldKeys:
        """Many rows share the nodes before a stored one, so those are remembered."""
        if node.stored:
            return self._new_keys(node, node.rows_in(folds), seed)
        if (keys := self._shared.get((node, folds, seed))) is None:
            keys = self._shared[node, folds, seed] = self._new_keys(node, node.rows_in(folds), seed)
        return keys

    def _new_keys(self, node: FoldNode, folds: tuple[FoldRows, ...], seed: int) -> FoldKeys:
        if isinstance(node, Gather):
            plan = self.clip_plan(node.source, node.view, seed)
            pairwise = PairwiseJob.of(plan.stack, node.pairwise) if node.pairwise else None
            suffix = f" {pairwise.key} {node.blank}" if pairwise else ""
            keys = [self._members_key(plan.stack, fold) + suffix for fold in folds]
            return FoldKeys(keys, node, (), folds, seed, plan, pairwise)
        inputs = tuple([self._keys(own, folds, seed) for own in node.inputs])
        stages = [stage.key_for(seed, self._device) for stage in node.own_stages()]
        keys = make_keys(node.label, [type(node).__name__, stages, node.settings()], [own.keys for own in inputs])
        return FoldKeys(keys, node, inputs, folds, seed)

    def _members_key(self, stack: Stack, fold: FoldRows) -> str:
        """Stands for the fold's own clips alone, so that other clips in the experiment change no key."""
        if (stack.key, fold) not in self._members:
            sides = ["".join([stack.members[i] for i in side.tolist()]) for side in (fold.train, fold.test)]
            groups = None if stack.groups is None else stack.groups.tolist()
            self._members[stack.key, fold] = make_key("members", fold.digest, sides, groups)
        return self._members[stack.key, fold]

    def fold_rows(self, split: Split) -> FoldRows:
        """Give what the nodes may know of a split."""
        if split not in self._rows:
            shuffled = split.test[np.random.default_rng(derive_seed(split.name)).permutation(len(split.test))]
            rows = self._described(split.name, split.train, shuffled, illustrated=split.illustrated)
            if split.pretrain.size:
                if (memo := split.pretrain.tobytes()) not in self._rows:
                    self._rows[memo] = self._described("pretraining", split.pretrain, split.pretrain[:0])
                rows = replace(rows, pretraining=self._rows[memo])
            self._rows[split] = rows
        return self._rows[split]

    def _described(self, name: str, train: Array, test: Array, *, illustrated: bool = False) -> FoldRows:
        samples = [self.study.samples[i] for i in train.tolist()]
        # The data to pretrain on may have labels of another sort.
        target = self.study.target if isinstance(self.study.target, Intervals) else target_of_labels(samples[:1])
        y, classes = target.encode_samples(samples)
        subjects = _anonymous([sample.person for sample in samples])
        domains = _anonymous([(sample.domain, sample.dataset) for sample in samples])
        extra = sum(sample.role != "test" for sample in samples)
        known = digest(name, illustrated, y.tolist(), classes, subjects.tolist(), domains.tolist(), extra)
        # Methods expect a row to answer for, even where nothing is tested. That answer is thrown away.
        test = test if test.size else train[:1]
        return FoldRows(name, target, train, test, y, classes, subjects, domains, illustrated, known, extra)


def _anonymous(names: Sequence[Hashable | None]) -> Array:
    codes = {name: code for code, name in enumerate(dict.fromkeys(name for name in names if name is not None))}
    return np.array([codes.get(name, -1) for name in names], dtype=int)


def _salt() -> str:
    core = Path(__file__).parents[1]
    sources = [file_digest(file) for pattern in _SALTED for file in sorted(core.glob(pattern))]
    return digest(sources, [library_digest(library, thorough=False) for library in ("numpy", "cv2")])
