"""The frame whose pixels differ most from the onset."""

from dataclasses import dataclass

import numpy as np

from merbench import Clip


@dataclass(frozen=True)
class NewMethod:
    """Takes as the apex the frame whose pixels differ most from the onset.

    The fields are the parameters that an experiment file can set or sweep. `merbench show` prints what is said here.

    Parameters
    ----------
    power : float
        Each pixel's difference is raised to this power. With a higher one, large changes count more.
    """

    power: float = 2.0

    def spot(self, clip: Clip) -> int:
        """The frames are grey uint8. Returns an index into them."""
        frames = np.asarray(clip.frames, dtype=np.float32)
        change = (np.abs(frames[1:] - frames[0]) ** self.power).sum(axis=(1, 2))
        return 1 + int(change.argmax())
