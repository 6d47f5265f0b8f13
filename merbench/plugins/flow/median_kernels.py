"""The 5×5 median filter as a network of minima and maxima, which runs on whole vectors of pixels.

Two windows, one below the other, share four rows. Of those twenty values, only the middle six can be a median.
"""

import numpy as np

from merbench import Array
from merbench.jit import kernel
from merbench.plugins.lanes import COUNT, Lanes, load, load_five, merged, store


@kernel()
def median_5(image: Array, width: int, out: Array) -> None:
    """Of the first `width` columns, whose border repeats, as in OpenCV. The rows are whole `Lanes` long.

    The other columns become zero.
    """
    height, stride = image.shape
    wide = _with_border(image, width)
    for x in range(0, stride, COUNT):
        above = own = _sorted_row(wide, 0, x)
        upper, below = merged(above, own), _sorted_row(wide, 1, x)
        for y in range(0, height, 2):
            further = _sorted_row(wide, y + 2, x)
            lower, below = merged(below, further), _sorted_row(wide, y + 3, x)
            middle = merged(upper, lower)[7:13]
            store(out, y * stride + x, merged(middle, above)[5])
            if y + 1 < height:
                store(out, (y + 1) * stride + x, merged(middle, below)[5])
            above, own, upper = own, further, lower
    out[:, width:] = 0


@kernel(inline=True)
def _with_border(image: Array, width: int) -> Array:
    """A copy with two more columns on each side."""
    height, stride = image.shape
    wide = np.empty((height, stride + COUNT), np.float32)
    for y in range(height):
        for x in range(0, stride, COUNT):
            store(wide, y * (stride + COUNT) + x + 2, load(image, y * stride + x))
        wide[y, :2], wide[y, width + 2 :] = image[y, 0], image[y, width - 1]
    return wide


@kernel(inline=True)
def _sorted_row(wide: Array, y: int, x: int) -> tuple[Lanes, ...]:
    """The five values that a window has in one row. The last row repeats."""
    a, b, c, d, e = load_five(wide, min(y, len(wide) - 1) * wide.shape[1] + x)
    return merged(merged((a,), (b,)), merged(merged((c,), (d,)), (e,)))
