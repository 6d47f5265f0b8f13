"""Long synthetic videos with blinks and head motion, for trying and testing spotters without a licensed database."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from merbench import InputError, Lazy, Sample
from merbench.plugins.dataset.filming import CLASSES
from merbench.plugins.dataset.scripted_video import Blink, Expression, Movement, ScriptedVideo, Turn

# The shortest and the longest of each, in seconds.
_SECONDS = {"micro": (0.25, 0.5), "macro": (0.7, 3.0), "blink": (0.15, 0.3), "turn": (0.4, 1.5)}
# Seconds without an expression, before and after each.
_REST = 0.5
_MACRO_STRENGTH = 2.5


@dataclass(frozen=True)
class SyntheticVideos:
    """Long videos of drawn faces that show expressions, blink, and move their heads. Only the expressions are events.

    Blinks and turns come at random times, so some fall within an expression. One video in four has no event. Under a
    protocol for clips, each event is a clip.

    Parameters
    ----------
    subjects : int
        The number of people.
    videos_each : int
        The number of videos of each subject.
    seconds : float
        The length of each video, in seconds.
    fps : float
        The frames in one second.
    height, width : int
        The size of the frames, in pixels. The face fills the frame.
    events : int
        The number of expressions in each video that has any.
    expressions : "micro", "macro" or "all"
        A micro-expression takes 0.25 to 0.5 seconds, and a macro-expression 0.7 to 3. With "all", they take turns.
    motion : float
        How far a typical micro-expression moves, in pixels of a 140-pixel-wide face. Single ones move from 0.6 to 1.6
        times as far, and macro-expressions 2.5 times as far again.
    blinks : float
        Blinks in a minute. Each takes 0.15 to 0.3 seconds.
    turns : float
        Quick turns and nods of the head in a minute. Each goes 5 to 10 degrees and back, in 0.4 to 1.5 seconds.
    sway : float
        How far the head slowly turns all the time, in degrees.
    noise : float
        Scales the sensor's noise, which is 2 grey levels.
    seed : int
        Another seed gives other people and other events.
    """

    subjects: Annotated[int, Field(ge=1, le=1000)] = 6
    videos_each: Annotated[int, Field(ge=1, le=1000)] = 2
    seconds: Annotated[float, Field(ge=2, le=7200)] = 16.0
    fps: Annotated[float, Field(ge=10, le=1000)] = 30.0
    height: Annotated[int, Field(ge=16, le=4096)] = 170
    width: Annotated[int, Field(ge=16, le=4096)] = 140
    events: Annotated[int, Field(ge=1, le=10_000)] = 4
    expressions: Literal["micro", "macro", "all"] = "micro"
    motion: NonNegativeFloat = 1.6
    blinks: Annotated[float, Field(ge=0, le=120)] = 15.0
    turns: Annotated[float, Field(ge=0, le=30)] = 6.0
    sway: Annotated[float, Field(ge=0, le=5)] = 0.5
    noise: NonNegativeFloat = 1.0
    seed: NonNegativeInt = 0

    def __post_init__(self) -> None:
        needed = max(sum(_SECONDS[kind][1] + _REST for kind in self._kinds(start)) for start in (0, 1)) + _REST
        if needed > self.seconds:
            raise InputError(
                f"{self.events} events may need {needed:g} seconds, and a video has {self.seconds:g}. "
                "Lower `events`, or raise `seconds`."
            )

    def samples(self) -> Iterator[Sample]:
        """Give each event as a clip."""
        for subject, name, video in self._scripted():
            for number, event in enumerate(video.intervals(), 1):
                yield Sample(
                    subject,
                    f"{name}_{number}",
                    event.label,
                    Lazy("clip", ScriptedVideo.clip, video, event.onset, event.offset),
                    people=f"synthetic-{self.seed}",
                    source=repr(self),
                    apex=event.apex,
                    fps=self.fps,
                    synthetic=True,
                )

    def videos(self) -> Iterator[Sample]:
        """Give the long videos, with their events."""
        for subject, name, video in self._scripted():
            yield Sample(
                subject,
                name,
                "video",
                Lazy("clip", ScriptedVideo.clip, video),
                people=f"synthetic-{self.seed}",
                source=repr(self),
                intervals=video.intervals(),
                fps=self.fps,
                synthetic=True,
            )

    def _scripted(self) -> Iterator[tuple[str, str, ScriptedVideo]]:
        for subject, number in product(range(self.subjects), range(self.videos_each)):
            rng = np.random.default_rng([self.seed, subject, 6, number])
            script = [*self._blinks(rng), *self._turns(rng)]
            if (subject * self.videos_each + number) % 4 != 3:
                script += self._expressions(rng)
            video = ScriptedVideo(
                self._frames, tuple(script), fps=self.fps, height=self.height, width=self.width,
                sway=self.sway, noise=self.noise, seed=self.seed, subject=subject, number=number,
            )  # fmt: skip
            yield f"s{subject + 1:02}", f"video{number + 1}", video

    @property
    def _frames(self) -> int:
        return round(self.seconds * self.fps)

    def _kinds(self, start: int) -> list[str]:
        kinds = ("micro", "macro") if self.expressions == "all" else (self.expressions,)
        return [kinds[(start + i) % len(kinds)] for i in range(self.events)]

    def _expressions(self, rng: np.random.Generator) -> Iterator[Movement]:
        kinds = self._kinds(int(rng.integers(2)))
        # Evenly spaced draws from a random start: every video has about the same mixture of classes.
        draws = rng.permutation(np.arange(self.events) + rng.random()) / self.events
        classes = np.searchsorted(np.cumsum([share for share, _ in CLASSES.values()])[:-1], draws)
        for kind, code, span in zip(kinds, classes, self._spans(kinds, _REST, rng), strict=True):
            strength = self.motion * float(np.exp(rng.uniform(-0.5, 0.5)))
            if kind == "micro":
                yield Expression(*span, list(CLASSES)[code], strength, rise=rng.uniform(0.35, 0.55))
            else:
                rise, hold = rng.uniform(0.2, 0.4), rng.uniform(0, 0.35)
                yield Expression(*span, list(CLASSES)[code], _MACRO_STRENGTH * strength, rise=rise, hold=hold)

    def _blinks(self, rng: np.random.Generator) -> Iterator[Movement]:
        for span in self._spans(["blink"] * self._count(self.blinks, rng), 0, rng):
            yield Blink(*span)

    def _turns(self, rng: np.random.Generator) -> Iterator[Movement]:
        for span in self._spans(["turn"] * self._count(self.turns, rng), 0, rng):
            size, direction = rng.uniform(5, 10), rng.uniform(0, 2 * np.pi)
            right, down = float(size * np.cos(direction)), float(size * np.sin(direction))
            yield Turn(*span, right, down, hold=rng.uniform(0, 0.3))

    def _count(self, in_a_minute: float, rng: np.random.Generator) -> int:
        """Rounded up or down by chance, so that short videos keep the rate."""
        return int(in_a_minute * self.seconds / 60 + rng.random())

    def _spans(self, kinds: list[str], rest: float, rng: np.random.Generator) -> list[tuple[int, int]]:
        """A first and a last frame for each, in order, at random places that are `rest` seconds apart or more."""
        lengths = np.array([max(int(rng.uniform(*_SECONDS[kind]) * self.fps + 0.5), 2) for kind in kinds], int)
        gap = int(rest * self.fps)
        spare = max(self._frames - 1 - lengths.sum() - gap * (len(kinds) + 1), 0)
        onsets = np.sort(rng.integers(spare + 1, size=len(kinds))) + np.cumsum(lengths + gap) - lengths
        spans = zip(onsets.tolist(), (onsets + lengths).tolist(), strict=True)
        return [(onset, offset) for onset, offset in spans if offset < self._frames]
