"""Linear Eulerian video magnification (Wu et al. 2012)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from merbench import Array, Clip, LazyFrames
from merbench.media import check_volume
from merbench.motion import to_uint8

Rate = Annotated[float, Field(gt=0, le=1)]

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_BINOMIAL = np.array([1, 4, 6, 4, 1], np.float32) / 16

Pyramid = Literal["wu", "opencv"]


def reductions(side: int, pyramid: Pyramid) -> int:
    """How often an image is halved. Wu's code counts with sizes that are rounded down, though its images round up."""
    count = 0
    while side >= len(_BINOMIAL):
        count, side = count + 1, side // 2 if pyramid == "wu" else (side + 1) // 2
    return count


def expanded(image: Array, shape: tuple[int, ...], pyramid: Pyramid) -> Array:
    """The image at the next finer level, which has that `shape`. OpenCV's differs at the far edge of an odd side."""
    import cv2

    if pyramid == "opencv":
        return cv2.pyrUp(image, dstsize=shape[1::-1])
    spread = np.zeros(shape, image.dtype)
    spread[::2, ::2] = image
    return cv2.sepFilter2D(spread, -1, 2 * _BINOMIAL, 2 * _BINOMIAL, borderType=cv2.BORDER_REFLECT_101)


def laplacian_pyramid(image: Array, pyramid: Pyramid) -> list[Array]:
    """The finest band first, and what is left last."""
    import cv2

    levels = []
    for _ in range(reductions(min(image.shape[:2]), pyramid)):
        smaller = cv2.pyrDown(image)
        levels.append(image - expanded(smaller, image.shape, pyramid))
        image = smaller
    return [*levels, image]


def collapse(levels: list[Array], pyramid: Pyramid) -> Array:
    """The image whose `laplacian_pyramid` those levels are."""
    image = levels[-1]
    for level in reversed(levels[:-1]):
        image = level + expanded(image, level.shape, pyramid)
    return image


@dataclass(frozen=True)
class EVM:
    """Magnifies small motions: it adds a multiple of the change that a band-pass filter in time lets through.

    The filter is the difference of two running means. Put it after registration and before "tim".

    Parameters
    ----------
    alpha : float
        The magnification α. With 0 it is off.
    fast, slow : float
        r₁ and r₂, the share that each frame has in the two means. So the band depends on the frame rate.
    wavelength : float
        λc, in pixels. Finer detail is magnified less, but never shrunk, as it is in Wu's code with a small α.
    chroma : float
        Colour is magnified by so many times as much as brightness.
    pyramid : "wu" or "opencv"
        How the frames are split into levels of detail. "wu" follows Wu's code. "opencv" has one level more for some
        sizes, among them 170×140, and then magnifies other detail.
    """

    earlier_defaults: ClassVar[dict[str, Any]] = {"pyramid": "opencv"}

    alpha: NonNegativeFloat = 10.0
    fast: Rate = 0.4
    slow: Rate = 0.05
    wavelength: PositiveFloat = 16.0
    chroma: NonNegativeFloat = 0.1
    pyramid: Pyramid = "wu"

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
            levels = laplacian_pyramid(fast - slow, self.pyramid)
            gains = self.gains(frame.shape, len(levels))
            added = collapse([gain * level for gain, level in zip(gains, levels, strict=True)], self.pyramid)
            yield to_uint8(frame + (added @ tint if frame.ndim == 3 else added))
