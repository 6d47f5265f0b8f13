"""Dense inverse search, from OpenCV."""

from dataclasses import dataclass

import cv2
import numpy as np

from merbench import Array


@dataclass(frozen=True)
class NewMethod:
    """Dense inverse search, from OpenCV.

    The fields are the parameters that an experiment file can set or sweep. `merbench show` prints what is said here.

    Parameters
    ----------
    iterations : int
        The most steps of gradient descent for each patch.
    """

    iterations: int = 25

    def estimate(self, first: Array, second: Array) -> Array:
        """The frames are grey uint8. Returns float32 (H, W, 2): x then y, in pixels."""
        solver = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_MEDIUM)
        solver.setGradientDescentIterations(self.iterations)
        return solver.calc(first, second, np.zeros((*first.shape, 2), np.float32))
