"""The primal and dual steps of TV-L1."""

import numpy as np

from merbench import Array
from merbench.jit import kernel
from merbench.plugins.lanes import COUNT, Lanes, filled, load, root, store, total

_TINY = np.finfo(np.float32).eps


@kernel(fastmath=True)
def iterate(
    flow: Array, dual: Array, data: Array, columns: int,
    limit: np.float32, theta: np.float32, step: np.float32, tolerance: np.float32, iterations: int,
) -> bool:  # fmt: skip
    """Alternate the primal and dual steps, in one sweep over the rows. Returns whether the flow has settled.

    `dual` is (p's x, p's y, q's x, q's y), below a first row of zeros. The last column of an x plane and the last row
    of a y plane stay zero, so the divergence needs no special case at the border. The rows are whole `Lanes` long.
    Beyond the image's `columns`, all the arrays are zero and stay so.
    """
    height, width = flow.shape[1:]
    p, q, px, py, qx, qy = flow[0], flow[1], dual[0], dual[1], dual[2], dual[3]
    ix, iy, residual = data[0], data[1], data[2]
    # The last column has no neighbour to its right.
    across = np.zeros(width, np.float32)
    across[: columns - 1] = step
    for _ in range(iterations):
        change = filled(0)
        for y in range(height + 1):
            for x in range(0, width, COUNT):
                i = y * width + x
                if y < height:
                    change = change + _primal_step(p, q, px, py, qx, qy, ix, iy, residual, i, width, limit, theta)
                # A row's dual step needs the new flow of the row below. Two rows behind, it needn't wait for that.
                if y >= 2:
                    _dual_step(p, px, py, i - 2 * width, width, load(across, x), filled(step))
                    _dual_step(q, qx, qy, i - 2 * width, width, load(across, x), filled(step))
        _last_dual_step(p[-1], px[-1], columns, step)
        _last_dual_step(q[-1], qx[-1], columns, step)
        if total(change) <= tolerance:
            return True
    return False


@kernel(fastmath=True, inline=True)
def _primal_step(
    p: Array, q: Array, px: Array, py: Array, qx: Array, qy: Array, ix: Array, iy: Array, residual: Array,
    i: int, width: int, limit: np.float32, theta: np.float32,
) -> Lanes:  # fmt: skip
    """Returns the square of how far the flow has moved."""
    gx, gy, old_p, old_q = load(ix, i), load(iy, i), load(p, i), load(q, i)
    steepness = max(gx * gx + gy * gy, filled(_TINY))
    pull = min(max((load(residual, i) + gx * old_p + gy * old_q) / steepness, filled(-limit)), filled(limit))
    dp = filled(theta) * _divergence(px, py, i, width) - pull * gx
    dq = filled(theta) * _divergence(qx, qy, i, width) - pull * gy
    store(p, i, old_p + dp)
    store(q, i, old_q + dq)
    return dp * dp + dq * dq


@kernel(fastmath=True, inline=True)
def _divergence(ux: Array, uy: Array, i: int, width: int) -> Lanes:
    return load(ux, i + width) - load(ux, i + width - 1) + load(uy, i + width) - load(uy, i)


@kernel(fastmath=True, inline=True)
def _dual_step(u: Array, ux: Array, uy: Array, i: int, width: int, across: Lanes, down: Lanes) -> None:
    """`across` and `down` are the sizes of the steps."""
    k, here, one = i + width, load(u, i), filled(1)
    dx, dy = across * (load(u, i + 1) - here), down * (load(u, k) - here)
    shrink = one / (one + root(dx * dx + dy * dy))
    store(ux, k, (load(ux, k) + dx) * shrink)
    store(uy, k, (load(uy, k) + dy) * shrink)


@kernel(fastmath=True, inline=True)
def _last_dual_step(u: Array, ux: Array, columns: int, step: np.float32) -> None:
    for x in range(columns - 1):
        dx = step * (u[x + 1] - u[x])
        ux[x] = (ux[x] + dx) / (np.float32(1) + abs(dx))
