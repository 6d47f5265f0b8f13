"""The inner loops of `quick_stream`: a 5×5 convolution with the pooling that follows it.

`x` is (N, H + 4, a width from `padded_width`, planes), with two zeros before each row and column. The pooled arrays are
(N, h, w, maps). `places` has the distance in the flat `x` from each square's first pixel to the one that won it. Only
that pixel has a gradient, which saves three quarters of the work.
"""

import math

import numpy as np

from merbench import Array
from merbench.jit import kernel
from merbench.plugins.lanes import COUNT, Lanes, filled, load, load_five, store


def padded_width(width: int, planes: int) -> int:
    """Leave room for the whole vectors that are read at a row's end. `load_five` reads two."""
    return (math.ceil(width / COUNT) + 1) * COUNT if planes == 1 else width + 4 + math.ceil(COUNT / planes)


@kernel(inline=True)
def _first_largest(a: float, b: float, c: float, d: float, right: int, down: int) -> tuple[float, int]:
    above, below, in_upper, in_lower = max(a, b), max(c, d), (b > a) * right, down + (d > c) * right
    # Arithmetic, since a branch would be mispredicted half of the time.
    return max(above, below), in_upper + (below > above) * (in_lower - in_upper)


@kernel(fastmath=True, inline=True)
def _along_row(five: tuple[Lanes, ...], weight: Array, u: int, m: int) -> Lanes:
    result = filled(weight[u, 0, m]) * five[0]
    for v in range(1, 5):
        result += filled(weight[u, v, m]) * five[v]
    return result


@kernel()
def pool_from_one_plane(x: Array, weight: Array, bias: Array, tops: Array, places: Array) -> None:
    """A vector holds the pixels of a row. `weight` is (5, 5, maps)."""
    _, height, width, _ = x.shape
    z = np.empty((len(bias), 2, width), np.float32)
    for n in range(len(x)):
        for i in range(tops.shape[1]):
            for j in range(0, width - COUNT, COUNT):
                for m in range(len(bias)):
                    upper = lower = filled(bias[m])
                    for u in range(5):
                        at = (n * height + 2 * i + u) * width + j
                        upper += _along_row(load_five(x, at), weight, u, m)
                        lower += _along_row(load_five(x, at + width), weight, u, m)
                    store(z, 2 * m * width + j, upper)
                    store(z, (2 * m + 1) * width + j, lower)
            for m in range(len(bias)):
                for j in range(tops.shape[2]):
                    a, b, c, d = z[m, 0, 2 * j], z[m, 0, 2 * j + 1], z[m, 1, 2 * j], z[m, 1, 2 * j + 1]
                    tops[n, i, j, m], places[n, i, j, m] = _first_largest(a, b, c, d, 1, width)


@kernel()
def pool_into_a_vector(x: Array, weight: Array, bias: Array, tops: Array, places: Array) -> None:
    """A vector holds the maps of a pixel. `weight` is (5, 5 × planes, `COUNT`)."""
    _, height, width, planes = x.shape
    flat, z, right, down = x.ravel(), np.empty((4, COUNT), np.float32), np.uint64(planes), np.uint64(width * planes)
    for n in range(len(x)):
        for i in range(tops.shape[1]):
            for j in range(tops.shape[2]):
                a = b = c = d = load(bias, 0)
                for u in range(5):
                    start = ((n * height + 2 * i + u) * width + 2 * j) * planes
                    for k in range(5 * planes):
                        # An unsigned index needs no test for a negative one.
                        at, w = np.uint64(start + k), load(weight, (5 * planes * u + k) * COUNT)
                        a += w * filled(flat[at])
                        b += w * filled(flat[at + right])
                        c += w * filled(flat[at + down])
                        d += w * filled(flat[at + down + right])
                for k, maps in enumerate((a, b, c, d)):
                    store(z, k * COUNT, maps)
                for m in range(COUNT):
                    found = _first_largest(z[0, m], z[1, m], z[2, m], z[3, m], planes, width * planes)
                    tops[n, i, j, m], places[n, i, j, m] = found


@kernel()
def weight_gradient(x: Array, places: Array, of_tops: Array) -> Array:
    """As (maps, 5, 5 × planes)."""
    _, height, width, planes = x.shape
    down, vectors = width * planes, -(-5 * planes // COUNT)
    sums = np.zeros((places.shape[3], 5, vectors * COUNT), np.float32)
    for n in range(len(x)):
        for m in range(len(sums)):
            for k in range(0, vectors * COUNT, COUNT):
                s0 = s1 = s2 = s3 = s4 = filled(0)
                for i in range(places.shape[1]):
                    for j in range(places.shape[2]):
                        at = (n * height + 2 * i) * down + 2 * j * planes + places[n, i, j, m] + k
                        pull = filled(of_tops[n, i, j, m])
                        s0 += pull * load(x, at)
                        s1 += pull * load(x, at + down)
                        s2 += pull * load(x, at + 2 * down)
                        s3 += pull * load(x, at + 3 * down)
                        s4 += pull * load(x, at + 4 * down)
                for u, row in enumerate((s0, s1, s2, s3, s4)):
                    at = (5 * m + u) * vectors * COUNT + k
                    store(sums, at, load(sums, at) + row)
    return sums[:, :, : 5 * planes].copy()


@kernel()
def input_gradient(x: Array, weight: Array, places: Array, of_tops: Array) -> Array:
    """In the shape of `x`. `weight` is (maps, 5, 5 × planes), with zeros up to whole vectors."""
    _, height, width, planes = x.shape
    down, length, of_x = width * planes, weight.shape[2], np.zeros(x.shape, np.float32)
    for n in range(len(x)):
        for i in range(places.shape[1]):
            for j in range(places.shape[2]):
                for m in range(len(weight)):
                    if of_tops[n, i, j, m] == 0:
                        continue
                    start = (n * height + 2 * i) * down + 2 * j * planes + places[n, i, j, m]
                    pull = filled(of_tops[n, i, j, m])
                    for k in range(0, length, COUNT):
                        for u in range(5):
                            at = start + u * down + k
                            store(of_x, at, load(of_x, at) + pull * load(weight, (5 * m + u) * length + k))
    return of_x
