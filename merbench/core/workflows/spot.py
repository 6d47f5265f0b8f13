"""Follows the face through a new recording, and finds its expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from merbench.core.data.clips import Array, Clip, LazyFrames
from merbench.core.data.errors import InputError, some
from merbench.core.data.intervals import Interval, from_json
from merbench.core.data.progress import Progress
from merbench.core.engine.clip_jobs import ClipJob, ClipWork
from merbench.core.engine.fold_data import FoldRows, State
from merbench.core.engine.fold_jobs import FoldWork
from merbench.core.engine.graph import frames_of
from merbench.core.engine.nodes.per_clip import ClipSource
from merbench.core.engine.video_graph import job_on_videos, spotting_graph
from merbench.core.engine.videos import frames_between
from merbench.core.engine.workspace import Workspace
from merbench.core.experiment.choices import Choice
from merbench.core.experiment.contents import Content
from merbench.core.experiment.pipeline import Input, Pipeline
from merbench.core.experiment.suitability import check_spotter_of_videos
from merbench.core.methods.stage import Stage
from merbench.core.targets.intervals import Intervals
from merbench.core.workflows.saved_stages import SavedStages

# The frames pass by in order, so a few seconds of them are all that is worth keeping.
FRAME_BYTES = 48 * 2**20
# A spotter gets a face of at least this height, however small a model's training frames were.
_FACE_HEIGHT = 170
# The room that a face detector needs around a face, as a share of its size.
_ROOM = 0.3
_SIMILAR_RATE = 0.25


@dataclass(frozen=True)
class Timeline:
    """What `Model.spot` finds in one recording. Frames are on the scale of its `times`.

    Attributes
    ----------
    events : list of Interval
        In the order of time. Each has its `kind`. If the model names classes, it has a `label` and `scores` too.
    skipped : list of pairs
        The first and the last frame of each part in which no face could be followed.
    cuts : list of float
        The first frame after each cut. No event spans one.
    frames : pair
        The first and the last frame of the recording.
    fps : float
        The frames in one second.
    notes : list of str
        What the user should know about this recording.
    """

    events: list[Interval]
    skipped: list[tuple[float, float]]
    cuts: list[float]
    frames: tuple[float, float]
    fps: float
    notes: list[str] = field(default_factory=list)


def spotter_of(
    stages: SavedStages, own: Stage[Any] | None, name: str | None, settings: Mapping[str, Any]
) -> Stage[Any]:
    """Give a model's `own` spotter or else the default one, unless the user names one. `settings` change it."""
    if name is None and own and own.traits.learns:
        if fitted := sorted(settings.keys() - set(own.traits.decision_parameters)):
            free = ", ".join(own.traits.decision_parameters) or "nothing"
            raise InputError(f'"{own.name}" is trained, so its {fitted[0]} can\'t be set. You can set: {free}.')
        return stages.changed(own, settings)
    if name is None:
        return stages.changed(own or stages.default("spotter", "interval_spotter"), settings)
    spotter = stages.chosen("spotter", Choice(name, dict(settings)))
    check_spotter_of_videos(Input(spotter=spotter), "clip")
    if spotter.traits.learns:
        raise InputError(f'"{name}" must be trained first. Fit a pipeline with it, under a protocol for long videos.')
    return spotter


def following(
    stages: SavedStages, steps: tuple[Stage[Any], ...], size: list[int] | None, *, cropped: bool
) -> tuple[Stage[Any], ...]:
    """Give the `steps` that a model's spotter was trained after, with one that follows the face.

    Parameters
    ----------
    stages : SavedStages
    steps : tuple of Stage
    size : pair, optional
        The height and the width of the training frames, before those steps.
    cropped : bool
        The new frames show just a face.
    """
    if any("stretches" in step.traits.provides for step in steps):
        return steps
    framing: dict[str, Any] = {"cropped": cropped}
    if steps and stages.is_default(steps[0], "face"):
        framing |= {key: steps[0].settings[key] for key in ("height", "width", "margin")}
        steps = steps[1:]
    elif finds_faces(steps):
        framing |= {"height": 2 * _FACE_HEIGHT, "width": 2 * _FACE_HEIGHT, "margin": _ROOM}
    elif size:
        framing |= dict(zip(("height", "width"), size, strict=True))
    return stages.default("preprocess", "tracker", **framing), *steps


def finds_faces(steps: Sequence[Stage[Any]]) -> bool:
    """Whether one of those `steps` looks for the face itself."""
    return any("face" in step.traits.provides for step in steps)


def large_enough(size: list[int] | None) -> list[int] | None:
    """Give a frame size with the same proportions, at which a spotter can see a faint motion."""
    return size and [round(side * max(_FACE_HEIGHT / size[0], 1)) for side in size]


class Recording:
    """One new video. Each step that reads it through moves a progress bar."""

    def __init__(self, clip: Clip, workspace: Workspace, seed: int, progress: Progress) -> None:
        self.notes: list[str] = []
        self._clip, self._workspace, self._seed, self._progress = clip, workspace, seed, progress
        self._reach: Callable[[int], None] = lambda _: None

    def check_rate(self, rates: Sequence[float]) -> None:
        """Note a frame rate that is far from all those of a spotter's training."""
        fps = self._clip.fps
        if fps and rates and all(abs(fps / rate - 1) > _SIMILAR_RATE for rate in rates):
            self.notes.append(
                f"The spotter was trained at {some([f'{rate:.4g}' for rate in rates])} frames a second, and this video "
                f"has {fps:.4g}. A length that its settings give in frames means another time here."
            )

    def followed(self, steps: tuple[Stage[Any], ...]) -> Clip:
        """Give the video after those steps."""
        source = _source(self._clip.replace(frames=LazyFrames(len(self._clip), self._read)), "recording")
        with self._pass("Following the face"):
            return ClipWork(self._workspace).value(ClipJob.of(frames_of(Input(preprocess=steps)), source, self._seed))

    def spotted(
        self, video: Clip, spotter: Stage[Any], classes: tuple[str, ...], states: Mapping[str, State]
    ) -> list[Interval]:
        """Give the intervals that a spotter finds in the `followed` video, each with its kind."""
        none, fps, target = np.arange(0), self._clip.fps, Intervals()
        fold = FoldRows("new", target, none, np.arange(1), none, classes, none, none)
        graph = spotting_graph(Pipeline(spotting=Input(spotter=spotter)), target, saved=True)
        with self._pass("Spotting"):
            answer = FoldWork(self._workspace, states).value(
                job_on_videos(graph, fold, [_source(video, "face")], self._seed)
            )
        self.notes += answer.records.notes
        assert fps
        return [
            own.replace(kind=own.kind or own.kind_by_length(fps)) for own in from_json(answer.outputs["predictions"][0])
        ]

    def timeline(self, video: Clip, events: list[Interval]) -> Timeline:
        """Set the `events` beside the parts that the `followed` video lacks."""
        times, fps = self._clip.times, self._clip.fps
        spans = [frames_between(times, *own) for own in video.stretches or [(times[0], times[-1])]]
        edges = [0, *(edge for span in spans for edge in (span.start, span.stop)), len(times)]
        gaps = (times[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True))
        skipped = [(float(gap[0]), float(gap[-1])) for gap in gaps if len(gap)]
        cuts = [float(times[after.start]) for before, after in pairwise(spans) if before.stop == after.start]
        assert fps
        return Timeline(
            events, skipped, cuts, (float(times[0]), float(times[-1])), fps, list(dict.fromkeys(self.notes))
        )

    def _read(self, t: int) -> Array:
        self._reach(t)
        return self._clip.frames[t]

    @contextmanager
    def _pass(self, title: str) -> Iterator[None]:
        with self._progress.phase(title, len(self._clip)) as advance:
            read = np.zeros(len(self._clip), bool)

            def reach(t: int) -> None:
                if not read[t]:
                    read[t] = True
                    advance()

            self._reach = reach
            try:
                yield
            finally:
                self._reach = lambda _: None


def _source(clip: Clip, name: str) -> ClipSource:
    return ClipSource(name, "clip", clip, Content.unkeyed(name))
