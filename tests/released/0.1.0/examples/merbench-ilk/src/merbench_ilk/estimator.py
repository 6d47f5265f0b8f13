from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt
from skimage.registration import optical_flow_ilk

from merbench import Array


@dataclass(frozen=True)
class IterativeLucasKanade:
    """Least squares in a window of that `radius`, with the second frame warped `warps` times at each scale."""

    radius: PositiveInt = 7
    warps: PositiveInt = 5

    def estimate(self, first: Array, second: Array) -> Array:
        down, across = optical_flow_ilk(first, second, radius=self.radius, num_warp=self.warps)
        return np.dstack([across, down]).astype(np.float32)
