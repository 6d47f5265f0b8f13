"""Synthetic micro-expressions, for trying and testing pipelines without a licensed database."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from merbench import Array, Clip, Flow, Lazy, LazyFrames, Sample
from merbench.plugins.dataset.drawn_faces import ACTION_UNITS, Face, draw_face, expression_field

# Each class's share of the clips, and the sets of action units that show it.
_CLASSES = {
    "negative": (0.5, ((4,), (4, 7), (9, 4), (15,), (14, 4))),
    "positive": (0.3, ((12,), (12, 6), (12, 14))),
    "surprise": (0.2, ((1, 2), (2,), (1, 2, 5), (1, 2, 26))),
}


@dataclass(frozen=True)
class _Camera:
    fps: float
    frames: int
    noise: float
    blur: float
    colour: bool


_CAMERAS = {
    "HS": _Camera(100, 24, noise=3.0, blur=0.0, colour=True),
    "VIS": _Camera(25, 10, noise=2.0, blur=0.6, colour=True),
    "NIR": _Camera(25, 10, noise=2.5, blur=1.0, colour=False),
}


@dataclass(frozen=True)
class Synthetic:
    """Drawn faces with moving action units, head jitter and sensor noise. Half the clips are negative.

    Each of the `subjects` has `clips` clips, whose apex may be anywhere. The three kinds of `camera` film the same
    people and events: "HS" (100 fps, 24 frames), "VIS" (25 fps, 10 frames, softer) and "NIR" (like VIS, but grey and
    lit from the front); `frames` sets another length. `motion` and `jitter` are in pixels of a 140-pixel-wide face, and
    `noise` scales the camera's. Another `seed` gives other people.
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
        shares = np.cumsum([share for share, _ in _CLASSES.values()])
        look = (self.camera, self.frames or _CAMERAS[self.camera].frames, self.height, self.width)
        for subject in range(self.subjects):
            # Evenly spaced draws from a random start: every subject has about the same mixture.
            draws = (np.arange(self.clips) + np.random.default_rng([self.seed, subject, 0]).random()) / self.clips
            for number, draw in enumerate(draws):
                label = list(_CLASSES)[int(np.searchsorted(shares[:-1], draw))]
                event = _Event(self.seed, subject, number, label, *look, self.motion, self.jitter, self.noise)
                yield Sample(
                    f"s{subject + 1:02}",
                    f"clip{number + 1:02}",
                    label,
                    Lazy("clip", _Event.clip, event),
                    people=f"synthetic-{self.seed}",
                    apex=event.apex,
                    true_flow=Lazy("flow", _Event.true_flow, event),
                    synthetic=True,
                )


@dataclass(frozen=True)
class _Event:
    """One expression as one camera films it. Frame t shows, at x, the still face at x − displacement(t)(x)."""

    seed: int
    subject: int
    number: int
    label: str
    camera: str
    frames: int
    height: int
    width: int
    motion: float
    jitter: float
    noise: float

    @property
    def apex(self) -> int:
        return 1 + int(self._rng(1).random() * (self.frames - 2))

    def clip(self) -> Clip:
        film = _Film(self)
        return Clip(LazyFrames(self.frames, film.frame), _CAMERAS[self.camera].fps, landmarks=film.face.landmarks)

    def true_flow(self) -> Flow:
        """The point x of the onset is at x + w, where w = displacement(x + w)."""
        film = _Film(self)
        flow = displacement = film.displacement(self.apex)
        for _ in range(5):
            flow = film.sample(displacement, flow)
        return Flow(flow)

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.subject, 2, self.number, *purpose])


class _Film:
    def __init__(self, event: _Event) -> None:
        self._event = event
        self._camera = _CAMERAS[event.camera]
        self._scale = event.width / 140
        self._grid = np.dstack(list(np.indices((event.height, event.width), dtype=np.float32)[::-1]))

    @cached_property
    def face(self) -> Face:
        event = self._event
        return draw_face(np.random.default_rng([event.seed, event.subject, 1]), event.height, event.width)

    def frame(self, t: int) -> Array:
        event = self._event
        image = self.sample(self._still, -self.displacement(t))
        grain = event._rng(4, list(_CAMERAS).index(event.camera), t).standard_normal(image.shape[:2], np.float32)
        grain *= event.noise * self._camera.noise
        return np.clip(image + (grain[..., None] if image.ndim == 3 else grain) + 0.5, 0, 255).astype(np.uint8)

    def displacement(self, t: int) -> Array:
        apex, last = self._event.apex, self._event.frames - 1
        intensity = np.sin(np.pi / 2 * (t / apex if t <= apex else (last - t) / (last - apex))) ** 2
        amplitudes, cycles, phases = self._sway
        x, y, turn = (amplitudes * (np.sin(2 * np.pi * cycles * t / last + phases) - np.sin(phases))).tolist()
        return float(intensity) * self._expression + turn * self._rotation + np.array([x, y], np.float32)

    def sample(self, image: Array, offset: Array) -> Array:
        import cv2

        return cv2.remap(image, self._grid + offset, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)

    @cached_property
    def _still(self) -> Array:
        import cv2

        image = self.face.image
        if not self._camera.colour:
            # Near-infrared light comes from beside the lens, and all skin is pale in it.
            centred = self._grid / (self._event.width, self._event.height) - 0.5
            image = (255 * (image[..., 0] / 255).clip(0) ** 0.6 * (1 - 0.9 * (centred**2).sum(axis=2))).astype(
                np.float32
            )
        return cv2.GaussianBlur(image, (0, 0), self._camera.blur * self._scale) if self._camera.blur else image

    @cached_property
    def _expression(self) -> Array:
        rng = self._event._rng(2)
        patterns = _CLASSES[self._event.label][1]
        size = self._event.motion * self._scale * rng.lognormal(0, 0.3)
        # Faces move unevenly, and a unit that means nothing moves too, at times more than those that do.
        weights = dict.fromkeys(patterns[rng.integers(len(patterns))], 1.0)
        weights.setdefault(int(rng.choice(list(ACTION_UNITS))), rng.uniform(0, 1.3))
        strengths = {unit: tuple((size * weight * rng.uniform(0.4, 1, 2)).tolist()) for unit, weight in weights.items()}
        return expression_field(self.face, strengths)

    @cached_property
    def _sway(self) -> tuple[Array, Array, Array]:
        rng = self._event._rng(3)
        return (
            rng.normal(0, self._event.jitter * self._scale, 3),
            rng.uniform(0.3, 1.5, 3),
            rng.uniform(0, 2 * np.pi, 3),
        )

    @cached_property
    def _rotation(self) -> Array:
        """A small turn that moves the edge of the face by about one pixel."""
        x, y = np.moveaxis(self._grid - self._grid.mean(axis=(0, 1)), 2, 0)
        return np.dstack([-y, x]) / np.float32(self._event.width / 2)
