"""The primal and dual steps of TV-L1.

Each works on whole rows with unsigned indices, which is what lets the compiler use vector instructions.
"""

import numpy as np

from merbench import Array
from merbench.jit import kernel

_ZERO, _ONE = np.float32(0), np.float32(1)
_NEXT = np.uint64(1)
# Enough pixels for long vector loops, and few enough to stay in the processor's cache between the two steps.
_STRIP_PIXELS = np.uint64(2048)


@kernel(fastmath=True)
def iterate(
    flow: Array, dual: Array, data: Array,
    limit: np.float32, theta: np.float32, step: np.float32, tolerance: np.float32, iterations: int,
) -> bool:  # fmt: skip
    """Alternate the primal and dual steps, in one sweep over the rows. Returns whether the flow has settled.

    `dual` is (p's x, p's y, q's x, q's y), below a first row of zeros. The last column of an x plane and the last row
    of a y plane stay zero, so the divergence needs no special case at the border.
    """
    height, width = np.uint64(flow.shape[1]), np.uint64(flow.shape[2])
    p, q = flow[0].reshape(-1), flow[1].reshape(-1)
    px, py, qx, qy = dual[0].reshape(-1), dual[1].reshape(-1), dual[2].reshape(-1), dual[3].reshape(-1)
    ix, iy, inverse, residual = data[0].reshape(-1), data[1].reshape(-1), data[2].reshape(-1), data[3].reshape(-1)
    last = (height - _NEXT) * width
    strip = max(_STRIP_PIXELS // width, _NEXT) * width
    for _ in range(iterations):
        change, done = _ZERO, np.uint64(0)
        while done < last + width:
            end = min(done + strip, last + width)
            change += _primal_step(p, q, px, py, qx, qy, ix, iy, inverse, residual, done, end, width, limit, theta)
            # A row's dual step needs the new flow of the row below, so it lags by one.
            _dual_step(p, px, py, max(done, width) - width, end - width, width, step)
            _dual_step(q, qx, qy, max(done, width) - width, end - width, width, step)
            done = end
        _last_dual_step(p, px, last, width, step)
        _last_dual_step(q, qx, last, width, step)
        if change <= tolerance:
            return True
    return False


@kernel(fastmath=True, inline=True)
def _primal_step(
    p: Array, q: Array, px: Array, py: Array, qx: Array, qy: Array,
    ix: Array, iy: Array, inverse: Array, residual: Array,
    start: np.uint64, end: np.uint64, width: np.uint64, limit: np.float32, theta: np.float32,
) -> np.float32:  # fmt: skip
    change = _ZERO
    for i in range(start, end):
        k = i + width
        pull = min(max(-(residual[i] + ix[i] * p[i] + iy[i] * q[i]) * inverse[i], -limit), limit)
        dp = pull * ix[i] + theta * (px[k] - px[k - _NEXT] + py[k] - py[i])
        dq = pull * iy[i] + theta * (qx[k] - qx[k - _NEXT] + qy[k] - qy[i])
        p[i] += dp
        q[i] += dq
        change += dp * dp + dq * dq
    return change


@kernel(fastmath=True, inline=True)
def _dual_step(
    u: Array, ux: Array, uy: Array, start: np.uint64, end: np.uint64, width: np.uint64, step: np.float32
) -> None:
    """Whole rows as one run. The last column has no neighbour to its right, so it is put right afterwards."""
    for i in range(start, end):
        dx, dy = u[i + _NEXT] - u[i], u[i + width] - u[i]
        shrink = _ONE / (_ONE + step * np.sqrt(dx * dx + dy * dy))
        ux[i + width] = (ux[i + width] + step * dx) * shrink
        uy[i + width] = (uy[i + width] + step * dy) * shrink
    for i in range(start + width - _NEXT, end, width):
        dx, dy = u[i + _NEXT] - u[i], u[i + width] - u[i]
        ux[i + width] = _ZERO
        uy[i + width] *= (_ONE + step * np.sqrt(dx * dx + dy * dy)) / (_ONE + step * abs(dy))


@kernel(fastmath=True, inline=True)
def _last_dual_step(u: Array, ux: Array, start: np.uint64, width: np.uint64, step: np.float32) -> None:
    for i in range(start, start + width - _NEXT):
        dx = u[i + _NEXT] - u[i]
        ux[i + width] = (ux[i + width] + step * dx) / (_ONE + step * abs(dx))
