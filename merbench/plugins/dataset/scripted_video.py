"""One long video of a drawn face, in which each expression, blink and turn of the head is placed by a script."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from merbench import Array, Clip, InputError, Interval, LazyFrames
from merbench.plugins.dataset.drawn_faces import Face, depth_of, draw_face, expression_field, with_lids_lowered
from merbench.plugins.dataset.filming import CLASSES

# In grey levels.
_NOISE = 2.0
# The slow sway is a sum of waves within these cycles a second.
_SWAY_RATES = (0.05, 0.4)
# The neck, about which the head turns, lies so many widths of the face behind its outline.
_NECK = 0.3


@dataclass(frozen=True)
class Movement:
    """Something that starts from rest, grows to its apex, and returns to rest.

    Parameters
    ----------
    onset, offset : int
        Its first and last frame. Both are at rest.
    rise : float
        The share of its length before the apex.
    hold : float
        The share of its length for which it stays as it is at the apex.
    """

    onset: int
    offset: int
    _: KW_ONLY
    rise: float = 0.4
    hold: float = 0.0

    def __post_init__(self) -> None:
        if self.offset - self.onset < 2:
            raise InputError(f"{self}: the offset must be 2 frames or more after the onset")
        if not (self.rise > 0 and self.hold >= 0 and self.rise + self.hold < 1):
            raise InputError(f"{self}: rise and hold are shares of its length, and must leave some for the return")

    @property
    def apex(self) -> int:
        """The first frame at full strength."""
        return min(max(self.onset + round(self.rise * (self.offset - self.onset)), self.onset + 1), self.offset - 1)

    def intensity(self, t: int) -> float:
        """Give how far it has gone in the frame `t`, from 0 to 1."""
        if not self.onset < t < self.offset:
            return 0.0
        release = min(self.apex + round(self.hold * (self.offset - self.onset)), self.offset - 1)
        phase = min((t - self.onset) / (self.apex - self.onset), 1, (self.offset - t) / (self.offset - release))
        return float(np.sin(np.pi / 2 * phase) ** 2)


@dataclass(frozen=True)
class Expression(Movement):
    """An event, which a spotter should find. It is "micro" if it takes up to half a second.

    Parameters
    ----------
    onset, offset, rise, hold
        As in `Movement`.
    label : "negative", "positive" or "surprise"
    strength : float
        How far each action unit moves at most, in pixels of a 140-pixel-wide face.
    """

    label: str = "positive"
    strength: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label not in CLASSES:
            raise InputError(f'the drawn faces have no class "{self.label}". Choose from: {", ".join(CLASSES)}.')


@dataclass(frozen=True)
class Blink(Movement):
    """Both eyes close, and open again. It has the parameters of `Movement`."""


@dataclass(frozen=True)
class Turn(Movement):
    """The head turns or nods, and comes back. The nose is nearest to the camera, so it moves furthest.

    Parameters
    ----------
    onset, offset, rise, hold
        As in `Movement`.
    right, down : float
        The angles at the apex, in degrees. One degree moves the nose by about 1% of the face's width.
    """

    right: float = 8.0
    down: float = 0.0


@dataclass(frozen=True)
class ScriptedVideo:
    """A drawn face that fills the frame, and does what its script says.

    Parameters
    ----------
    frames : int
        The length of the video.
    script : tuple of Expression, Blink and Turn
        They may overlap.
    fps : float
    height, width : int
        In pixels.
    sway : float
        How far the head slowly turns all the time, in degrees (root mean square about each axis).
    noise : float
        Scales the sensor's noise, which is 2 grey levels.
    seed, subject : int
        They choose the person, who is also that subject of the dataset synthetic.
    number : int
        Another number gives the same person with another sway, other noise and other action units.

    Examples
    --------
    >>> video = ScriptedVideo(150, (Expression(20, 32, "surprise"), Blink(60, 67), Turn(100, 125, right=8)))
    >>> video.intervals()
    (Interval(20, 32, kind='micro', label='surprise', apex=25),)
    >>> len(video.clip())
    150
    """

    frames: int
    script: tuple[Movement, ...] = ()
    _: KW_ONLY
    fps: float = 30
    height: int = 170
    width: int = 140
    sway: float = 0.5
    noise: float = 1.0
    seed: int = 0
    subject: int = 0
    number: int = 0

    def __post_init__(self) -> None:
        for movement in self.script:
            if movement.onset < 0 or movement.offset >= self.frames:
                raise InputError(f"{movement} lies outside the video's frames, 0 to {self.frames - 1}")

    def intervals(self) -> tuple[Interval, ...]:
        """Give the expressions, each with its kind, class and apex."""
        expressions = (own for own in self.script if isinstance(own, Expression))
        found = sorted(Interval(own.onset, own.offset, label=own.label, apex=own.apex) for own in expressions)
        return tuple(own.replace(kind=own.kind_by_length(self.fps)) for own in found)

    def clip(self, first: int = 0, last: int | None = None) -> Clip:
        """Give the RGB frames, which are drawn when they are asked for, and the 68 landmarks of the first.

        Parameters
        ----------
        first, last : int, optional
            A part of the video. Both frames are included.
        """
        film, times = _Film(self), np.arange(first, self.frames if last is None else last + 1)
        frames = LazyFrames(len(times), lambda t: film.frame(first + t))
        return Clip(frames, self.fps, landmarks=film.landmarks(first), times=times)


class _Film:
    """Each frame is the still face, read at other places."""

    def __init__(self, video: ScriptedVideo) -> None:
        self._video = video
        self._y, self._x = np.indices((video.height, video.width), dtype=np.float32)
        self._fields: dict[int, Array] = {}

    def frame(self, t: int) -> Array:
        import cv2

        x, y = self._places(t)
        closed = max((own.intensity(t) for own in self._video.script if isinstance(own, Blink)), default=0)
        still = with_lids_lowered(self._face, closed) if closed else self._face.image
        image: Array = cv2.remap(still, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        grain = self._rng(1, t).standard_normal(x.shape, np.float32) * np.float32(self._video.noise * _NOISE)
        image += cv2.merge([grain + 0.5] * 3)
        return image.clip(0, 255, out=image).astype(np.uint8)

    def landmarks(self, t: int) -> Array:
        from scipy.ndimage import map_coordinates

        places, points = self._places(t), self._face.landmarks.copy()
        shifts = [places[0] - self._x, places[1] - self._y]
        for _ in range(4):
            at_points = [map_coordinates(shift, points.T[::-1], order=1, mode="nearest") for shift in shifts]
            points = self._face.landmarks - np.transpose(at_points)
        return points

    def _places(self, t: int) -> tuple[Array, Array]:
        """The x and the y, in the still face, of each pixel of a frame."""
        import cv2

        def read(image: Array, x: Array, y: Array) -> Array:
            return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

        right, down, roll = np.radians(self._angles(t)).astype(np.float32)
        middle_x, middle_y = (self._video.width - 1) / 2, (self._video.height - 1) / 2
        across, along = self._x - middle_x, self._y - middle_y
        across, along = across + roll * along, along - roll * across
        # How far a point moves depends on its depth, which depends on which point it is. Two rounds settle that.
        x, y = self._x, self._y
        for _ in range(2):
            depth = read(self._depth, x, y)
            x = (across - np.sin(right) * depth) / np.cos(right) + middle_x
            y = (along - np.sin(down) * depth) / np.cos(down) + middle_y
        for position, own in enumerate(self._video.script):
            if isinstance(own, Expression) and (intensity := own.intensity(t)):
                shift: Array = intensity * read(self._field(position, own), x, y)
                x, y = x - shift[..., 0], y - shift[..., 1]
        return x, y

    def _angles(self, t: int) -> Array:
        """To the right, downwards, and the roll, in degrees."""
        rates, phases = self._waves
        waves = np.sin(2 * np.pi * rates * t / self._video.fps + phases) - np.sin(phases)
        angles = self._video.sway * np.sqrt(2 / rates.shape[1]) * waves.sum(axis=1)
        for own in self._video.script:
            if isinstance(own, Turn):
                angles[:2] += own.intensity(t) * np.array([own.right, own.down])
        return angles

    def _field(self, position: int, expression: Expression) -> Array:
        if position not in self._fields:
            # A long video has too many expressions to keep them all.
            if len(self._fields) >= 4:
                self._fields.clear()
            rng, patterns = self._rng(2, expression.onset), CLASSES[expression.label][1]
            size = expression.strength * self._video.width / 140
            # Faces move unevenly.
            strengths = {
                unit: tuple((size * rng.uniform(0.6, 1, 2)).tolist()) for unit in patterns[rng.integers(len(patterns))]
            }
            self._fields[position] = expression_field(self._face, strengths)
        return self._fields[position]

    @cached_property
    def _face(self) -> Face:
        video = self._video
        return draw_face(np.random.default_rng([video.seed, video.subject, 1]), video.height, video.width)

    @cached_property
    def _depth(self) -> Array:
        return depth_of(self._face) + np.float32(_NECK * self._video.width)

    @cached_property
    def _waves(self) -> tuple[Array, Array]:
        rng = self._rng(3)
        return rng.uniform(*_SWAY_RATES, (3, 3)), rng.uniform(0, 2 * np.pi, (3, 3))

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._video.seed, self._video.subject, 5, self._video.number, *purpose])
