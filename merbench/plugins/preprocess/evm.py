"""Linear Eulerian video magnification (Wu et al. 2012)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from merbench import Array, Clip, LazyFrames
from merbench.media import check_volume
from merbench.motion import to_uint8

Rate = Annotated[float, Field(gt=0, le=1)]

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_BINOMIAL_TAPS = 5


def laplacian_pyramid(image: Array) -> list[Array]:
    """The finest band first, and what is left last."""
    import cv2

    levels = []
    while min(image.shape[:2]) >= _BINOMIAL_TAPS:
        smaller = cv2.pyrDown(image)
        levels.append(image - cv2.pyrUp(smaller, dstsize=image.shape[1::-1]))
        image = smaller
    return [*levels, image]


def collapse(levels: list[Array]) -> Array:
    import cv2

    image = levels[-1]
    for level in reversed(levels[:-1]):
        image = level + cv2.pyrUp(image, dstsize=level.shape[1::-1])
    return image


@dataclass(frozen=True)
class EVM:
    """Adds `alpha` times the change that two running means, of the rates `fast` and `slow`, let through.

    The rates are per frame, so the band depends on the frame rate. Detail finer than `wavelength` pixels is magnified
    less, and colour by `chroma` times as much. alpha = 0 is off. Put it after registration and before "tim".
    """

    alpha: NonNegativeFloat = 10.0
    fast: Rate = 0.4
    slow: Rate = 0.05
    wavelength: PositiveFloat = 16.0
    chroma: NonNegativeFloat = 0.1

    def __post_init__(self) -> None:
        if self.slow >= self.fast:
            raise ValueError("slow must be below fast")

    def process(self, clip: Clip) -> Clip:
        check_volume(clip, len(clip))
        done: list[Array] = []
        coming = self._magnified(clip)

        def read(t: int) -> Array:
            while len(done) <= t:
                done.append(next(coming))
            return done[t]

        return clip.replace(frames=LazyFrames(len(clip), read))

    def gains(self, shape: tuple[int, ...], levels: int) -> list[float]:
        wavelengths = np.hypot(shape[0], shape[1]) / 3 / 2.0 ** np.arange(levels)[::-1]
        gains = np.clip(2 * (wavelengths * (1 + self.alpha) / self.wavelength - 1), 0, self.alpha)
        gains[[0, -1]] = 0
        return gains.tolist()

    def _magnified(self, clip: Clip) -> Iterator[Array]:
        """The pyramid and the filters are both linear, so the frames are filtered first, and only the band is split."""
        fast = slow = clip.frames[0].astype(np.float32)
        tint = (np.linalg.inv(_TO_YIQ) @ np.diag([1, self.chroma, self.chroma]) @ _TO_YIQ).T.astype(np.float32)
        for frame in clip.frames:
            fast, slow = fast + self.fast * (frame - fast), slow + self.slow * (frame - slow)
            levels = laplacian_pyramid(fast - slow)
            added = collapse(
                [gain * level for gain, level in zip(self.gains(frame.shape, len(levels)), levels, strict=True)]
            )
            yield to_uint8(frame + (added @ tint if frame.ndim == 3 else added))
