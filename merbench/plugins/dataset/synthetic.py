"""Synthetic micro-expressions, for trying and testing pipelines without a licensed database."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from merbench import InputError, Interval, Lazy, Sample
from merbench.action_units import label_of
from merbench.plugins.dataset.drawn_faces import ACTION_UNITS
from merbench.plugins.dataset.filming import CAMERAS, CLASSES, CodedEvent, Event, long_video
from merbench.plugins.dataset.unit_labels import Units, units_to_predict

# The chances that a clip shows 0, 1, 2 or 3 action units.
_HOW_MANY = (0.1, 0.3, 0.35, 0.25)
# How much more often some units move than the others. They are the commonest in real micro-expressions too.
_COMMONER = {4: 3, 1: 2, 2: 2, 7: 2, 12: 2, 14: 2}


@dataclass(frozen=True)
class Synthetic:
    """Short clips of drawn faces, with moving action units, head motion and camera noise. They need no download.

    Half the clips are negative, and the apex may be anywhere in a clip. For "interval-spotting", each subject has three
    videos that are as long as ten clips. They have two events, one event, and none.

    Parameters
    ----------
    subjects : int
        The number of people.
    clips : int
        The number of clips of each person.
    camera : "HS", "VIS" or "NIR"
        The camera. All three film the same people and events. "HS" has 100 fps and 24 frames a clip. "VIS" has 25 fps,
        10 frames and a softer picture. "NIR" is like "VIS", but grey and lit from the front.
    frames : int, optional
        The number of frames in each clip. By default it is the camera's.
    height, width : int
        The size of the frames, in pixels.
    motion : float
        How far a typical expression moves, in pixels of a face that is 140 pixels wide.
    jitter : float
        How far the head typically moves, in pixels of a face that is 140 pixels wide.
    noise : float
        Multiplies the camera's noise, which is 2 to 3 grey levels. With 0 there is none.
    seed : int
        Another seed gives other people and other events.
    labels : "action-units", optional
        With "action-units", up to three action units move in each clip, and they are its label. By default the labels
        are the classes negative, positive and surprise.
    units : list of int, optional
        The action units to predict, with labels = "action-units". By default, the twelve of CD6ME.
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
    # The repr names the data in stored results, which must still be ranked with new ones.
    labels: Literal["action-units"] | None = field(default=None, repr=False)
    units: Units | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if unknown := set(units_to_predict(self.labels, self.units)) - set(ACTION_UNITS):
            drawn = ", ".join(map(str, ACTION_UNITS))
            raise InputError(f"units: the drawn faces can't move AU{min(unknown)}. Choose from: {drawn}.")

    def samples(self) -> Iterator[Sample]:
        shares = np.cumsum([share for share, _ in CLASSES.values()])
        look = (self.camera, self.frames or CAMERAS[self.camera].frames, self.height, self.width)
        movement = (self.motion, self.jitter, self.noise)
        units = units_to_predict(self.labels, self.units)
        for subject in range(self.subjects):
            # Evenly spaced draws from a random start: every subject has about the same mixture.
            draws = (np.arange(self.clips) + np.random.default_rng([self.seed, subject, 0]).random()) / self.clips
            for number, draw in enumerate(draws):
                if units:
                    moving = _moving_units(np.random.default_rng([self.seed, subject, 4, number]))
                    label = label_of(moving & set(units))
                    event: Event = CodedEvent(self.seed, subject, number, label_of(moving), *look, *movement)
                else:
                    label = list(CLASSES)[int(np.searchsorted(shares[:-1], draw))]
                    event = Event(self.seed, subject, number, label, *look, *movement)
                yield Sample(
                    f"s{subject + 1:02}",
                    f"clip{number + 1:02}",
                    label,
                    Lazy("clip", Event.clip, event),
                    people=f"synthetic-{self.seed}",
                    source=repr(self),
                    units=units,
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
                intervals=tuple(
                    Interval(start, start + length - 1, kind="micro", label=event.label, apex=start + length // 2)
                    for start, event in zip(starts, events, strict=False)
                ),
                fps=CAMERAS[self.camera].fps,
                synthetic=True,
            )


def _moving_units(rng: np.random.Generator) -> set[int]:
    weights = np.array([_COMMONER.get(unit, 1) for unit in ACTION_UNITS])
    number = int(rng.choice(len(_HOW_MANY), p=_HOW_MANY))
    return set(rng.choice(list(ACTION_UNITS), number, replace=False, p=weights / weights.sum()).tolist())
