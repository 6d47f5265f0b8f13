"""The inner loop of Horn-Schunck."""

import numpy as np

from merbench import Array
from merbench.jit import kernel

_SIDE, _CORNER = np.float32(1 / 6), np.float32(1 / 12)


@kernel(inline=True)
def _neighbour_mean(plane: Array, i: int, j: int) -> float:
    sides = plane[i, j + 1] + plane[i + 1, j] + plane[i + 1, j + 2] + plane[i + 2, j + 1]
    corners = plane[i, j] + plane[i, j + 2] + plane[i + 2, j] + plane[i + 2, j + 2]
    return _SIDE * sides + _CORNER * corners


@kernel(inline=True)
def _repeat_edges(plane: Array) -> None:
    for i in range(len(plane)):
        plane[i, 0], plane[i, -1] = plane[i, 1], plane[i, -2]
    for j in range(plane.shape[1]):
        plane[0, j], plane[-1, j] = plane[1, j], plane[-2, j]


@kernel()
def relaxed(
    ix: Array, iy: Array, it: Array, damping: Array, p: Array, q: Array, iterations: int
) -> tuple[Array, Array]:
    """The flow after so many updates. `p` and `q` have a margin of one pixel, and are overwritten."""
    next_p, next_q = np.zeros_like(p), np.zeros_like(q)
    for _ in range(iterations):
        _repeat_edges(p)
        _repeat_edges(q)
        for i in range(ix.shape[0]):
            for j in range(ix.shape[1]):
                u, v = _neighbour_mean(p, i, j), _neighbour_mean(q, i, j)
                residual = (ix[i, j] * u + iy[i, j] * v + it[i, j]) * damping[i, j]
                next_p[i + 1, j + 1], next_q[i + 1, j + 1] = u - ix[i, j] * residual, v - iy[i, j] * residual
        p, q, next_p, next_q = next_p, next_q, p, q
    return p, q
