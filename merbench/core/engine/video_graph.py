"""Compiles a pipeline for long videos to its graph of nodes."""

from collections.abc import Sequence
from dataclasses import replace

from merbench.core.engine.clip_jobs import ClipJob
from merbench.core.engine.fold_data import FoldRows
from merbench.core.engine.fold_jobs import FoldJob, gathers
from merbench.core.engine.graph import Compiler, frames_of
from merbench.core.engine.nodes.per_clip import ClipNode, ClipSource
from merbench.core.engine.nodes.per_fold import FoldNode
from merbench.core.engine.nodes.per_video import FindIntervals, PrepareVideo, Stretches
from merbench.core.engine.nodes.recognising import Recognise
from merbench.core.engine.nodes.spotting import CollectIntervals, GatherVideos, LearnIntervals
from merbench.core.engine.video_rows import VideoRows
from merbench.core.experiment.pipeline import Input, Pipeline
from merbench.core.targets.classes import CLASSES
from merbench.core.targets.intervals import Intervals

# The name of a spotter's state in a saved model.
SPOTTER = "spotter"


def video_of(part: Input) -> ClipNode:
    """Give the node of what an input's spotter gets of each video."""
    assert part.spotter
    node = Stretches((frames_of(part),))
    return PrepareVideo((node,), part.spotter.preparation) if part.spotter.preparation else node


def intervals_of(part: Input) -> ClipNode:
    """Give the node of each video's intervals, for a spotter that learns nothing."""
    return FindIntervals((video_of(part),), part.spotter)


def spotting_graph(pipeline: Pipeline, target: Intervals, *, saved: bool) -> FoldNode:
    """Give the node that answers for a fold's test videos. If it is to be `saved`, it collects the states."""
    part = pipeline.spotting
    assert part
    assert part.spotter
    node: FoldNode
    if part.spotter.traits.learns:
        videos = GatherVideos(source=video_of(part), view=part.view)
        node = LearnIntervals((videos,), stage=part.spotter, target=target, place=SPOTTER * saved)
    else:
        node = CollectIntervals((GatherVideos(source=intervals_of(part), view=part.view),), target=target, saved=saved)
    if not pipeline.has_chain:
        return node
    chain = Compiler(CLASSES, saved_as="" if saved else None).predictions(replace(pipeline, spotting=None))
    return Recognise((node, GatherVideos(source=frames_of(part), view=part.view)), chain=chain, steps=part.preprocess)


def job_on_videos(node: FoldNode, fold: FoldRows, videos: Sequence[ClipSource], seed: int = 0) -> FoldJob:
    """Give a spotter's job on videos that are at hand. None of its results need be in the cache."""
    rows = {
        own.signature: VideoRows("", (), (), None, jobs=tuple(ClipJob.of(own.source, video, seed) for video in videos))
        for own in gathers(node)
    }
    return FoldJob.on(node, fold, rows, seed)
