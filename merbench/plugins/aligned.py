"""Arrays for the inner loops. A vector that lies across two lines of the processor's cache takes two loads."""

import math

import numpy as np
from numpy.typing import DTypeLike

from merbench import Array

LINE_BYTES = 64


def padded_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros whose rows are lengthened to whole lines of the cache, and start at one."""
    line = LINE_BYTES // np.dtype(dtype).itemsize
    shape = (*shape[:-1], -(-shape[-1] // line) * line)
    room = np.zeros(math.prod(shape) + line, dtype)
    first = -room.ctypes.data // room.itemsize % line
    return room[first : first + math.prod(shape)].reshape(shape)
