"""Films a drawn face: its expression, the sway of its head, and a camera's blur and noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from merbench import Array, Clip, Flow, LazyFrames
from merbench.action_units import units_in
from merbench.plugins.dataset.drawn_faces import Face, draw_face, expression_field

# Each class's share of the clips, and the sets of action units that show it.
CLASSES = {
    "negative": (0.5, ((4,), (4, 7), (9, 4), (15,), (14, 4))),
    "positive": (0.3, ((12,), (12, 6), (12, 14))),
    "surprise": (0.2, ((1, 2), (2,), (1, 2, 5), (1, 2, 26))),
}
_UNITS_OF_CLASSES = sorted({unit for _, patterns in CLASSES.values() for pattern in patterns for unit in pattern})


@dataclass(frozen=True)
class _Camera:
    fps: float
    frames: int
    noise: float
    blur: float
    colour: bool


CAMERAS = {
    "HS": _Camera(100, 24, noise=3.0, blur=0.0, colour=True),
    "VIS": _Camera(25, 10, noise=2.0, blur=0.6, colour=True),
    "NIR": _Camera(25, 10, noise=2.5, blur=1.0, colour=False),
}


@dataclass(frozen=True)
class Event:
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
        return Clip(LazyFrames(self.frames, film.frame), CAMERAS[self.camera].fps, landmarks=film.face.landmarks)

    def true_flow(self) -> Flow:
        """The point x of the onset is at x + w, where w = displacement(x + w)."""
        film = _Film(self)
        flow = displacement = film.displacement(self.apex)
        for _ in range(5):
            flow = film.sample(displacement, flow)
        return Flow(flow)

    def weights(self, rng: np.random.Generator) -> dict[int, float]:
        """How strongly each action unit moves. `rng` draws the chances."""
        patterns = CLASSES[self.label][1]
        # A unit that means nothing moves too, at times more than those that do.
        weights = dict.fromkeys(patterns[rng.integers(len(patterns))], 1.0)
        weights.setdefault(int(rng.choice(_UNITS_OF_CLASSES)), rng.uniform(0, 1.3))
        return weights

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.subject, 2, self.number, *purpose])


@dataclass(frozen=True)
class CodedEvent(Event):
    """An expression whose label lists the action units that move, such as ``4+7``. No other unit does."""

    def weights(self, rng: np.random.Generator) -> dict[int, float]:
        """The same for each unit of the label, so `rng` isn't used."""
        return dict.fromkeys(sorted(units_in(self.label)), 1.0)


def long_video(events: list[Event], starts: list[int]) -> Clip:
    """Ten times an event's length, with one event at each start. The last one lends the whole its sway and noise."""
    *films, base = map(_Film, events)
    length = events[0].frames

    def frame(t: int) -> Array:
        displacement = base.head_motion(t / (3 * length))
        for film, start in zip(films, starts, strict=False):
            if start <= t < start + length:
                displacement += float(np.sin(np.pi * (t - start) / (length - 1)) ** 2) * film._expression
        return base.frame(t, displacement)

    return Clip(LazyFrames(10 * length, frame), CAMERAS[events[0].camera].fps, landmarks=base.face.landmarks)


class _Film:
    def __init__(self, event: Event) -> None:
        self._event = event
        self._camera = CAMERAS[event.camera]
        self._scale = event.width / 140
        self._grid = np.dstack(list(np.indices((event.height, event.width), dtype=np.float32)[::-1]))

    @cached_property
    def face(self) -> Face:
        event = self._event
        return draw_face(np.random.default_rng([event.seed, event.subject, 1]), event.height, event.width)

    def frame(self, t: int, displacement: Array | None = None) -> Array:
        event = self._event
        image = self.sample(self._still, -(self.displacement(t) if displacement is None else displacement))
        grain = event._rng(4, list(CAMERAS).index(event.camera), t).standard_normal(image.shape[:2], np.float32)
        grain *= event.noise * self._camera.noise
        return np.clip(image + (grain[..., None] if image.ndim == 3 else grain) + 0.5, 0, 255).astype(np.uint8)

    def displacement(self, t: int) -> Array:
        apex, last = self._event.apex, self._event.frames - 1
        intensity = np.sin(np.pi / 2 * (t / apex if t <= apex else (last - t) / (last - apex))) ** 2
        return float(intensity) * self._expression + self.head_motion(t / last)

    def head_motion(self, time: float) -> Array:
        """`time` is in lengths of the clip."""
        amplitudes, cycles, phases = self._sway
        x, y, turn = (amplitudes * (np.sin(2 * np.pi * cycles * time + phases) - np.sin(phases))).tolist()
        return turn * self._rotation + np.array([x, y], np.float32)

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
        size = self._event.motion * self._scale * rng.lognormal(0, 0.3)
        weights = self._event.weights(rng)
        # Faces move unevenly.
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
