"""The check that takes a method through the executor of a run, with its seeding and its isolation."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from merbench import Clip
from merbench.core.cache.store import Cache
from merbench.core.engine.clip_jobs import ClipJob, ClipWork
from merbench.core.engine.fold_jobs import FoldJob, FoldWork
from merbench.core.engine.nodes.augmenting import Augment, WithMirrorImages
from merbench.core.engine.nodes.base import Caller
from merbench.core.engine.nodes.joining import Collect
from merbench.core.engine.nodes.per_clip import ClipNode, ClipSource
from merbench.core.engine.nodes.per_fold import FoldNode, Gather
from merbench.core.engine.nodes.predicting import Classify
from merbench.core.engine.nodes.transforming import Adapt
from merbench.core.engine.stacks import GivenRows
from merbench.core.engine.video_graph import job_on_videos, spotting_graph
from merbench.core.engine.workspace import Workspace
from merbench.core.experiment.contents import Content
from merbench.core.experiment.pipeline import Input, Pipeline
from merbench.core.targets.intervals import Intervals
from merbench.testing.inputs import REGIONS
from merbench.testing.trials import CLASS_NAMES, Candidate, Inputs, fold_of
from merbench.testing.videos import fold_of_one_video


@dataclass(frozen=True, eq=False, kw_only=True)
class _Given(ClipNode):
    label = "given"

    position: int
    value: Any

    def settings(self) -> list[Any]:
        return [self.position]

    def compute(self, run: Caller, *values: Any) -> Any:
        return self.value


def works_in_a_run(candidate: Candidate) -> None:
    workspace = Workspace(Cache(Path(os.devnull), read_only=True))
    node, given = candidate.node(candidate.configured(workspace.cache)), candidate.inputs()
    try:
        if candidate.spots_only_videos:
            (video,), fold = given.values(), fold_of_one_video(CLASS_NAMES)
            source = ClipSource(
                "check", "clip" if isinstance(video, Clip) else "features", video, Content.unkeyed("check")
            )
            spotter = Input(spotter=candidate.configured(workspace.cache))
            graph = spotting_graph(Pipeline(spotting=spotter), Intervals(), saved=False)
            graph.compute(FoldWork(workspace), job_on_videos(graph, fold, [source]))
        elif isinstance(node, ClipNode):
            inputs = tuple(_Given(position=i, value=value) for i, value in enumerate(candidate.values(given)))
            clip = ClipSource("check", "clip", None, Content.unkeyed("check"))
            ClipWork(workspace).value(ClipJob.of(replace(node, inputs=inputs), clip))
        elif isinstance(node, FoldNode):
            job = _fold_job(node, given)
            job.node.compute(FoldWork(workspace), job)
    finally:
        workspace.watcher.release()


def _fold_job(node: FoldNode, given: Inputs) -> FoldJob:
    train, test = given["X"], given["test"] if "test" in given else given["X"][:0]
    sides = {name: (train[name], test[name]) for name in train} if isinstance(train, dict) else {"": (train, test)}
    groups = REGIONS if isinstance(node, Adapt) else None
    gathers = {Gather(view=name): GivenRows(np.concatenate(both), groups) for name, both in sides.items()}
    inputs: tuple[FoldNode, ...] = tuple(gathers)
    if isinstance(node, Classify) and node.traits.wants_mirror_images:
        inputs = tuple(WithMirrorImages((gather, gather)) for gather in inputs)
    if isinstance(train, dict):
        inputs = (Collect(inputs, names=tuple(sides), weights=(1,) * len(sides)),)
    if isinstance(node, Augment) and node.stage:
        inputs *= 1 + len(node.stage.traits.apex_offsets)
    rows = {gather.signature: own for gather, own in gathers.items()}
    return FoldJob.on(replace(node, inputs=inputs), fold_of(given), rows)
