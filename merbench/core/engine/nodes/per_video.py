"""The nodes that run once for each long video, and the steps of a spotter that a fold shares with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from merbench.core.data.clips import Clip
from merbench.core.data.intervals import Interval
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
        (video,), prepared = values, []
        with hidden(run.instance, self.stage.unread, "prepare_video()"):
            for stretch in video.stretches:
                given = run("prepare_video", stretch.given(colour=self.stage.traits.colour))
                prepared.append(Stretch(contracts.arrays(given, "prepare_video()"), stretch.times))
        return Video(tuple(prepared), video.fps)


@dataclass(frozen=True, eq=False)
class FindIntervals(ClipNode):
    """The answer of a spotter that learns nothing."""

    label, noun, stored = "intervals", "spotted videos", True

    stage: Stage[SpotterTraits] | None = None

    def compute(self, run: Caller, *values: Any) -> Spotted:
        assert self.stage
        (answer,) = spotted_in(run, self.stage.traits, values[0], [{}])
        return answer


def spotted_in(run: Caller, traits: SpotterTraits, video: Video, decisions: Sequence[dict[str, Any]]) -> list[Spotted]:
    """Give a spotter's answer at each of those values of its decision parameters. The video is scored only once."""
    found: list[list[Interval]] = [[] for _ in decisions]
    for stretch in video.stretches:
        given = stretch.given(colour=traits.colour)
        if traits.scores_videos:
            with hidden(run.instance, traits.decision_parameters, "score_video()"):
                given = contracts.arrays(run("score_video", given), "score_video()")
        for intervals, values in zip(found, decisions, strict=True):
            for name, value in values.items():
                object.__setattr__(run.instance, name, value)
            length = None if stretch.times is None else len(stretch.times)
            intervals += stretch.as_times(contracts.intervals(run("intervals", given), length, run.context.classes))
    return [Spotted(tuple(sorted(intervals)), video.fps) for intervals in found]
