"""The frame whose pixels differ most from the onset."""

from dataclasses import dataclass

import numpy as np

from merbench import Clip


@dataclass(frozen=True)
class NewMethod:
    """The fields are the parameters that an experiment file can set or sweep."""

    power: float = 2.0

    def spot(self, clip: Clip) -> int:
        """The frames are grey uint8. Returns an index into them."""
        frames = np.asarray(clip.frames, dtype=np.float32)
        change = (np.abs(frames[1:] - frames[0]) ** self.power).sum(axis=(1, 2))
        return 1 + int(change.argmax())
