"""Blurs each frame."""

from dataclasses import dataclass

import cv2

from merbench import Clip


@dataclass(frozen=True)
class NewMethod:
    """Blurs each frame.

    The fields are the parameters that an experiment file can set or sweep. `merbench show` prints what is said here.

    Parameters
    ----------
    sigma : float
        The standard deviation of the Gaussian, in pixels.
    """

    sigma: float = 1.0

    def process(self, clip: Clip) -> Clip:
        """`map` keeps the frames lazy, so only those that a later stage reads are blurred."""
        return clip.map(lambda frame: cv2.GaussianBlur(frame, (0, 0), self.sigma))
