"""Which landmark of a face takes the place of which in a mirror."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

PARTNERS_OF_68 = (
    {i: 16 - i for i in range(8)} | {i: 43 - i for i in range(17, 22)} | {31: 35, 32: 34}
    | {36: 45, 37: 44, 38: 43, 39: 42, 40: 47, 41: 46}
    | {48: 54, 49: 53, 50: 52, 58: 56, 59: 55, 60: 64, 61: 63, 67: 65}
)  # fmt: skip
"""For each of the 68 landmarks in the left half of a face, the number of its mirror image."""
# MTCNN's five are the eyes, the nose and the corners of the mouth.
_PARTNERS = {68: PARTNERS_OF_68, 5: {0: 1, 3: 4}}


def mirrored_points(points: NDArray[Any] | None, width: int) -> NDArray[Any] | None:
    """Give the landmarks on the mirror image of a frame, or None if their layout isn't known."""
    if points is None or (partners := _PARTNERS.get(len(points))) is None:
        return None
    both_ways = partners | {right: left for left, right in partners.items()}
    reordered = np.asarray(points)[[both_ways.get(i, i) for i in range(len(points))]]
    reordered[:, 0] = width - 1 - reordered[:, 0]
    return reordered
