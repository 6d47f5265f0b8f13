"""Global Lagrangian motion magnification (Le Ngo et al. 2018)."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from merbench import Array, Clip, LazyFrames
from merbench.media import check_volume
from merbench.plugins.flow.tvl1 import TVL1


@dataclass(frozen=True)
class GLMM:
    """Magnifies motion: each new frame is the first frame, warped by a multiple of the TV-L1 flow to that frame.

    Parameters
    ----------
    alpha : float
        α, the factor by which the motion is multiplied. With 1 it keeps its size.
    components : int
        The number of principal components of the clip's flows that are kept. The others are taken for noise.
    """

    alpha: NonNegativeFloat = 5.0
    components: PositiveInt = 3

    def process(self, clip: Clip) -> Clip:
        import cv2

        check_volume(clip.grey(), len(clip), 8)

        @cache
        def factors() -> tuple[Array, Array]:
            grey = clip.grey().frames
            fields = np.array([TVL1().estimate(grey[0], frame).ravel() for frame in grey[1:]])
            top = np.linalg.eigh(fields @ fields.T)[1][:, -self.components :]
            return top, top.T @ fields

        def read(t: int) -> Array:
            first = clip.frames[0]
            if t == 0:
                return first
            field = (self.alpha * factors()[0][t - 1] @ factors()[1]).reshape(*first.shape[:2], 2)
            y, x = np.indices(first.shape[:2], dtype=np.float32)
            return cv2.remap(
                first, x - field[..., 0], y - field[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )

        return clip.replace(frames=LazyFrames(len(clip), read))
