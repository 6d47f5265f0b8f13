"""The primal and dual steps of TV-L1.

Each works on whole rows with unsigned indices, which is what lets the compiler use vector instructions.
"""

import numpy as np

from merbench import Array
from merbench.jit import kernel

_ZERO, _ONE = np.float32(0), np.float32(1)
_TINY = np.float32(np.finfo(np.float32).eps)
_NEXT = np.uint64(1)
# Enough pixels for long vector loops, and few enough to stay in the processor's cache between the two steps.
_STRIP_PIXELS = np.uint64(640)


@kernel(fastmath=True)
def iterate(
    flow: Array, dual: Array, data: Array, columns: int,
    limit: np.float32, theta: np.float32, step: np.float32, tolerance: np.float32, iterations: int,
) -> bool:  # fmt: skip
    """Alternate the primal and dual steps, in one sweep over the rows. Returns whether the flow has settled.

    `dual` is (p's x, p's y, q's x, q's y), below a first row of zeros. The last column of an x plane and the last row
    of a y plane stay zero, so the divergence needs no special case at the border. Beyond the image's `columns`, all
    the arrays are zero and stay so.
    """
    height, width = np.uint64(flow.shape[1]), np.uint64(flow.shape[2])
    p, q = flow[0].reshape(-1), flow[1].reshape(-1)
    px, py, qx, qy = dual[0].reshape(-1), dual[1].reshape(-1), dual[2].reshape(-1), dual[3].reshape(-1)
    ix, iy, residual = data[0].reshape(-1), data[1].reshape(-1), data[2].reshape(-1)
    last = (height - _NEXT) * width
    strip = max(_STRIP_PIXELS // width, _NEXT) * width
    # The last column has no neighbour to its right.
    across = np.zeros(strip, np.float32)
    across.reshape(-1, flow.shape[2])[:, : columns - 1] = step
    for _ in range(iterations):
        change, done = _ZERO, np.uint64(0)
        while done < last + width:
            end = min(done + strip, last + width)
            change += _primal_step(p, q, px, py, qx, qy, ix, iy, residual, done, end, width, limit, theta)
            # A row's dual step needs the new flow of the row below, so it lags by one.
            _dual_step(p, q, px, py, qx, qy, max(done, width) - width, end - width, width, across, step)
            done = end
        _last_dual_step(p, px, last, np.uint64(columns), width, step)
        _last_dual_step(q, qx, last, np.uint64(columns), width, step)
        if change <= tolerance:
            return True
    return False


@kernel(fastmath=True, inline=True)
def _primal_step(
    p: Array, q: Array, px: Array, py: Array, qx: Array, qy: Array,
    ix: Array, iy: Array, residual: Array,
    start: np.uint64, end: np.uint64, width: np.uint64, limit: np.float32, theta: np.float32,
) -> np.float32:  # fmt: skip
    change = _ZERO
    for i in range(start, end):
        k = i + width
        steepness = max(ix[i] * ix[i] + iy[i] * iy[i], _TINY)
        pull = min(max(-(residual[i] + ix[i] * p[i] + iy[i] * q[i]) / steepness, -limit), limit)
        dp = pull * ix[i] + theta * (px[k] - px[k - _NEXT] + py[k] - py[i])
        dq = pull * iy[i] + theta * (qx[k] - qx[k - _NEXT] + qy[k] - qy[i])
        p[i] += dp
        q[i] += dq
        change += dp * dp + dq * dq
    return change


@kernel(fastmath=True, inline=True)
def _dual_step(
    p: Array, q: Array, px: Array, py: Array, qx: Array, qy: Array,
    start: np.uint64, end: np.uint64, width: np.uint64, across: Array, down: np.float32,
) -> None:  # fmt: skip
    """Whole rows as one run, with the sizes of the steps `across` and `down`. One division serves p and q."""
    for j in range(end - start):
        i, k = start + j, start + j + width
        dpx, dpy = across[j] * (p[i + _NEXT] - p[i]), down * (p[k] - p[i])
        dqx, dqy = across[j] * (q[i + _NEXT] - q[i]), down * (q[k] - q[i])
        of_p, of_q = _ONE + np.sqrt(dpx * dpx + dpy * dpy), _ONE + np.sqrt(dqx * dqx + dqy * dqy)
        both = _ONE / (of_p * of_q)
        shrink_p, shrink_q = both * of_q, both * of_p
        px[k], py[k] = (px[k] + dpx) * shrink_p, (py[k] + dpy) * shrink_p
        qx[k], qy[k] = (qx[k] + dqx) * shrink_q, (qy[k] + dqy) * shrink_q


@kernel(fastmath=True, inline=True)
def _last_dual_step(
    u: Array, ux: Array, start: np.uint64, columns: np.uint64, width: np.uint64, step: np.float32
) -> None:
    for i in range(start, start + columns - _NEXT):
        dx = u[i + _NEXT] - u[i]
        ux[i + width] = (ux[i + width] + step * dx) / (_ONE + step * abs(dx))
