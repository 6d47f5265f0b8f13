"""The target of a protocol that ranks spotters on long videos."""

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.targets.base import MeasuredTarget


class Intervals(MeasuredTarget):
    """The first and last frame of each event, on the scale of the video's `times`."""

    name = "intervals"
    ranks_by = "f1"
    on_videos = True
    stage = "spotter"
    scored = "the spotter's output"

    def example(self) -> Array:
        return np.array([[1.0, 3.0]])
