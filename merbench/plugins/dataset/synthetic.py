"""Synthetic micro-expressions, for trying and testing pipelines without a licensed database."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from merbench import Lazy, Sample
from merbench.plugins.dataset.filming import CAMERAS, CLASSES, Event, long_video


@dataclass(frozen=True)
class Synthetic:
    """Drawn faces with moving action units, head jitter and sensor noise. Half the clips are negative.

    Each of the `subjects` has `clips` clips, whose apex may be anywhere. The three kinds of `camera` film the same
    people and events: "HS" (100 fps, 24 frames), "VIS" (25 fps, 10 frames, softer) and "NIR" (like VIS, but grey and
    lit from the front); `frames` sets another length. `motion` and `jitter` are in pixels of a 140-pixel-wide face, and
    `noise` scales the camera's. Another `seed` gives other people. For interval-spotting, each subject has three
    videos of ten clips' length, with two events, one, and none.
    """

    subjects: Annotated[int, Field(ge=1, le=1000)] = 10
    clips: Annotated[int, Field(ge=1, le=1000)] = 12
    camera: Literal["HS", "VIS", "NIR"] = "HS"
    frames: Annotated[int, Field(ge=3, le=10_000)] | None = None
    height: Annotated[int, Field(ge=16, le=4096)] = 170
    width: Annotated[int, Field(ge=16, le=4096)] = 140
    motion: NonNegativeFloat = 1.2
    jitter: NonNegativeFloat = 0.15
    noise: NonNegativeFloat = 1.0
    seed: NonNegativeInt = 0

    def samples(self) -> Iterator[Sample]:
        shares = np.cumsum([share for share, _ in CLASSES.values()])
        look = (self.camera, self.frames or CAMERAS[self.camera].frames, self.height, self.width)
        for subject in range(self.subjects):
            # Evenly spaced draws from a random start: every subject has about the same mixture.
            draws = (np.arange(self.clips) + np.random.default_rng([self.seed, subject, 0]).random()) / self.clips
            for number, draw in enumerate(draws):
                label = list(CLASSES)[int(np.searchsorted(shares[:-1], draw))]
                event = Event(self.seed, subject, number, label, *look, self.motion, self.jitter, self.noise)
                yield Sample(
                    f"s{subject + 1:02}",
                    f"clip{number + 1:02}",
                    label,
                    Lazy("clip", Event.clip, event),
                    people=f"synthetic-{self.seed}",
                    source=repr(self),
                    apex=event.apex,
                    true_flow=Lazy("flow", Event.true_flow, event),
                    synthetic=True,
                )

    def videos(self) -> Iterator[Sample]:
        length = self.frames or CAMERAS[self.camera].frames
        look = (self.camera, length, self.height, self.width, self.motion, self.jitter, self.noise)
        for subject, number in product(range(self.subjects), range(3)):
            rng = np.random.default_rng([self.seed, subject, 3, number])
            starts = sorted(
                int(slot * length + rng.integers(length)) for slot in rng.permutation([2, 4, 6])[: 2 - number]
            )
            events = [
                Event(self.seed, subject, 3 * number + i, str(rng.choice(list(CLASSES))), *look) for i in range(3)
            ]
            yield Sample(
                f"s{subject + 1:02}",
                f"video{number + 1}",
                "video",
                Lazy("clip", long_video, events, starts),
                people=f"synthetic-{self.seed}",
                source=repr(self),
                intervals=tuple((start, start + length - 1) for start in starts),
                synthetic=True,
            )
