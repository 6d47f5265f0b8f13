"""The temporal interpolation model (Zhou et al. 2011)."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np
from pydantic import Field

from merbench import Array, Clip, LazyFrames
from merbench.media import check_volume
from merbench.motion import to_uint8


def tim_matrix(n: int, m: int) -> Array:
    """(m, n) weights that resample the curve on which the path graph's Laplacian eigenvectors place n frames."""
    k = np.arange(1, n)

    def embedding(positions: Array) -> Array:
        return np.cos(np.pi * np.outer(positions + 0.5, k) / n)

    return (1 + 2 * embedding(np.linspace(0, n - 1, m)) @ embedding(np.arange(n)).T) / n


@dataclass(frozen=True)
class TIM:
    """Gives every clip the same number of frames, by interpolating in time.

    The first and the last frame stay, and an annotated apex finds its new frame.

    Parameters
    ----------
    frames : int
        The number of frames in the new clip.
    """

    frames: Annotated[int, Field(ge=2, le=1000)] = 10

    def process(self, clip: Clip) -> Clip:
        check_volume(clip, self.frames, 4)

        @cache
        def resampled() -> Array:
            total = np.zeros((self.frames, *clip.frames[0].shape), np.float32)
            for weights, frame in zip(
                tim_matrix(len(clip), self.frames).T.astype(np.float32), clip.frames, strict=True
            ):
                values = frame.astype(np.float32)
                for output, weight in zip(total, weights, strict=True):
                    output += weight * values
            return np.array([to_uint8(frame) for frame in total])

        return clip.replace(
            frames=LazyFrames(self.frames, lambda t: resampled()[t]),
            times=np.interp(np.linspace(0, len(clip) - 1, self.frames), np.arange(len(clip)), clip.times),
            fps=clip.fps and clip.fps * (self.frames - 1) / (len(clip) - 1),
        )
