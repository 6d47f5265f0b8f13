"""The mean motion in each block of a grid."""

from dataclasses import dataclass

import numpy as np

from merbench import Array, Flow
from merbench.motion import resize


@dataclass(frozen=True)
class NewMethod:
    """The mean motion in each block of a grid.

    The fields are the parameters that an experiment file can set or sweep. `merbench show` prints what is said here.

    Parameters
    ----------
    blocks : int
        The number of blocks along each side of the face.
    """

    consumes = "flow"  # Or "clip", or "flow-sequence".

    blocks: int = 6

    def extract(self, flow: Flow) -> Array:
        """Returns an array of the same shape for every clip."""
        means = resize(flow.field, self.blocks, self.blocks).ravel()
        return means / (np.linalg.norm(means) or 1)
