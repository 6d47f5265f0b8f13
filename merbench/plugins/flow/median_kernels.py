"""The 5×5 median filter as a network of minima and maxima, which runs on whole vectors of pixels."""

import numpy as np

from merbench import Array
from merbench.jit import kernel

Five = tuple[float, float, float, float, float]


@kernel(fastmath=True, inline=True)
def _sorted(a: float, b: float, c: float, d: float, e: float) -> Five:
    """The compiler drops the comparisons behind any result that goes unused."""
    a, b, d, e = min(a, b), max(a, b), min(d, e), max(d, e)
    c, e = min(c, e), max(c, e)
    c, d, b, e = min(c, d), max(c, d), min(b, e), max(b, e)
    a, d = min(a, d), max(a, d)
    a, c, b, d = min(a, c), max(a, c), min(b, d), max(b, d)
    return a, min(b, c), max(b, c), d, e


@kernel(fastmath=True, inline=True)
def _sorted_from(row: Array, start: int) -> Five:
    x = np.uint64(start)
    return _sorted(row[x], row[x + np.uint64(1)], row[x + np.uint64(2)], row[x + np.uint64(3)], row[x + np.uint64(4)])


@kernel(fastmath=True, inline=True)
def _sort_columns(rows: tuple[Array, ...], ranks: Array) -> None:
    a, b, c, d, e = rows
    v, w, x, y, z = ranks[0, 2:], ranks[1, 2:], ranks[2, 2:], ranks[3, 2:], ranks[4, 2:]
    for i in range(len(a)):
        v[i], w[i], x[i], y[i], z[i] = _sorted(a[i], b[i], c[i], d[i], e[i])


@kernel(fastmath=True, inline=True)
def _select(ranks: Array, out: Array) -> None:
    """With its columns and then its rows sorted, a window's median lies on one of three anti-diagonals."""
    r0, r1, r2, r3, r4 = ranks[0], ranks[1], ranks[2], ranks[3], ranks[4]
    for x in range(np.uint64(len(out))):
        a, b, c, d, e = (
            _sorted_from(r0, x),
            _sorted_from(r1, x),
            _sorted_from(r2, x),
            _sorted_from(r3, x),
            _sorted_from(r4, x),
        )
        low, high = max(max(a[3], b[2]), max(c[1], d[0])), min(min(b[4], c[3]), min(d[2], e[1]))
        middle = _sorted(a[4], b[3], c[2], d[1], e[0])[2]
        out[x] = max(min(low, middle), min(max(low, middle), high))


@kernel(fastmath=True)
def median_5(image: Array, width: int, out: Array) -> None:
    """Of the first `width` columns, whose border repeats, as in OpenCV. The other columns become zero."""
    last = len(image) - 1
    ranks = np.empty((5, image.shape[1] + 4), image.dtype)
    for y in range(len(image)):
        _sort_columns(
            (image[max(y - 2, 0)], image[max(y - 1, 0)], image[y], image[min(y + 1, last)], image[min(y + 2, last)]),
            ranks,
        )
        for rank in range(5):
            ranks[rank, 0] = ranks[rank, 1] = ranks[rank, 2]
            ranks[rank, width + 2] = ranks[rank, width + 3] = ranks[rank, width + 1]
        _select(ranks, out[y])
        out[y, width:] = 0
