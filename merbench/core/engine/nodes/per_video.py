"""The nodes that run once for each long video, and the steps of a spotter that a fold shares with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from merbench.core.data.clips import Clip
from merbench.core.engine.nodes.base import Caller
from merbench.core.engine.nodes.per_clip import ClipNode, ClipSource
from merbench.core.engine.videos import Spotted, Stretch, Video
from merbench.core.methods import contracts
from merbench.core.methods.stage import Stage
from merbench.core.methods.steps import hidden
from merbench.core.methods.traits import SpotterTraits


@dataclass(frozen=True, eq=False)
class Stretches(ClipNode):
    """A recording as a `Video`. Ready-made scores don't know their frame rate, so they get their sample's `fps`."""

    label = "stretches"

    fps: float | None = None

    def settings(self) -> list[Any]:
        return [self.fps]

    def for_clip(self, clip: ClipSource) -> ClipNode:
        return Stretches(self.inputs, fps=clip.fps)

    def compute(self, run: Caller, *values: Any) -> Video:
        (content,) = values
        if isinstance(content, Clip):
            return Video.of(content.replace(fps=content.fps or self.fps))
        return Video((Stretch(content, None),), self.fps)


@dataclass(frozen=True, eq=False)
class PrepareVideo(ClipNode):
    """A spotter's work on each frame. Its stage is the spotter's `preparation`, which many rows share."""

    label, noun, stored = "prepared", "prepared videos", True

    stage: Stage[SpotterTraits] | None = None

    def compute(self, run: Caller, *values: Any) -> Video:
        assert self.stage
        return _after(run, "prepare_video", self.stage.traits, self.stage.unread, values[0])


@dataclass(frozen=True, eq=False)
class FindIntervals(ClipNode):
    """The answer of a spotter that learns nothing."""

    label, noun, stored = "intervals", "spotted videos", True

    stage: Stage[SpotterTraits] | None = None

    def compute(self, run: Caller, *values: Any) -> Spotted:
        assert self.stage
        return spotted_in(run, self.stage.traits, scored(run, self.stage.traits, values[0]))


def scored(run: Caller, traits: SpotterTraits, video: Video) -> Video:
    """Give a video after a spotter's score_video(), if it has one."""
    return _after(run, "score_video", traits, traits.decision_parameters, video) if traits.scores_videos else video


def spotted_in(run: Caller, traits: SpotterTraits, video: Video) -> Spotted:
    """Give a spotter's intervals in a video that is `scored`."""
    found = []
    for stretch in video.stretches:
        given, length = stretch.given(colour=traits.colour), None if stretch.times is None else len(stretch.times)
        found += stretch.as_times(contracts.intervals(run("intervals", given), length, run.context.classes))
    return Spotted(tuple(sorted(found)), video.fps)


def _after(run: Caller, step: str, traits: SpotterTraits, unread: Sequence[str], video: Video) -> Video:
    with hidden(run.instance, unread, f"{step}()"):
        made = [contracts.arrays(run(step, own.given(colour=traits.colour)), f"{step}()") for own in video.stretches]
    return Video(tuple(Stretch(new, own.times) for new, own in zip(made, video.stretches, strict=True)), video.fps)
