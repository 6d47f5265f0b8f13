"""The inner loops of TV-L1.

Each works on whole rows with unsigned indices, which is what lets the compiler use vector instructions.
"""

import numpy as np

from merbench import Array
from merbench.jit import kernel

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_TINY = np.float32(np.finfo(np.float32).eps)
_CUBIC = np.float32(-0.75)
_MARGIN = 4


def with_gradient(image: Array) -> Array:
    """(I, ∂I/∂x, ∂I/∂y, 0) at each pixel, inside a margin of zeros that spares the warp its bounds checks."""
    height, width = image.shape
    texture = np.zeros((height + 2 * _MARGIN, width + 2 * _MARGIN, 4), np.float32)
    inside = texture[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    edged = np.pad(image, 1, mode="edge")
    inside[..., 0] = image
    inside[..., 1] = (edged[1:-1, 2:] - edged[1:-1, :-2]) * _HALF
    inside[..., 2] = (edged[2:, 1:-1] - edged[:-2, 1:-1]) * _HALF
    return texture


@kernel(fastmath=True, inline=True)
def _cubic_weights(t: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    s = _ONE - t
    w0, w3 = _CUBIC * t * s * s, _CUBIC * s * t * t
    w1 = ((_CUBIC + np.float32(2)) * t - (_CUBIC + np.float32(3))) * t * t + _ONE
    return w0, w1, _ONE - w0 - w1 - w3, w3


@kernel(fastmath=True)
def linearise(source: Array, texture: Array, flow: Array, data: Array) -> None:
    """Warp the target by the flow. `data` gets its gradient (Ix, Iy), 1/|∇I|², and the residual at zero flow."""
    height, width = source.shape
    stride = np.uint64(texture.shape[1] * 4)
    texels = texture.reshape(-1)
    for y in range(height):
        for x in range(width):
            p, q = flow[0, y, x], flow[1, y, x]
            across = min(max(np.float32(x) + p, np.float32(-2)), np.float32(width + 1)) + np.float32(_MARGIN)
            down = min(max(np.float32(y) + q, np.float32(-2)), np.float32(height + 1)) + np.float32(_MARGIN)
            column, row = np.int32(across), np.int32(down)
            wx, wy = _cubic_weights(across - np.float32(column)), _cubic_weights(down - np.float32(row))
            corner = np.uint64(row - 1) * stride + np.uint64(4 * (column - 1))
            value = ix = iy = _ZERO
            for j in range(4):
                for i in range(4):
                    at, weight = corner + np.uint64(j) * stride + np.uint64(4 * i), wy[j] * wx[i]
                    value += weight * texels[at]
                    ix += weight * texels[at + np.uint64(1)]
                    iy += weight * texels[at + np.uint64(2)]
            data[0, y, x], data[1, y, x] = ix, iy
            data[2, y, x] = _ONE / max(ix * ix + iy * iy, _TINY)
            data[3, y, x] = value - ix * p - iy * q - source[y, x]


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
    one = np.uint64(1)
    p, q = flow[0].reshape(-1), flow[1].reshape(-1)
    px, py, qx, qy = dual[0].reshape(-1), dual[1].reshape(-1), dual[2].reshape(-1), dual[3].reshape(-1)
    ix, iy, inverse, residual = data[0].reshape(-1), data[1].reshape(-1), data[2].reshape(-1), data[3].reshape(-1)
    for _ in range(iterations):
        change = _ZERO
        for y in range(height + one):
            if y < height:
                for x in range(width):
                    i = y * width + x
                    k = i + width
                    pull = min(max(-(residual[i] + ix[i] * p[i] + iy[i] * q[i]) * inverse[i], -limit), limit)
                    dp = pull * ix[i] + theta * (px[k] - px[k - one] + py[k] - py[i])
                    dq = pull * iy[i] + theta * (qx[k] - qx[k - one] + qy[k] - qy[i])
                    p[i] += dp
                    q[i] += dq
                    change += dp * dp + dq * dq
            if y > 0:
                start = (y - one) * width
                below = width if y < height else np.uint64(0)
                for x in range(width - one):
                    _dual_step(p, px, py, start + x, one, below, width, step)
                    _dual_step(q, qx, qy, start + x, one, below, width, step)
                _dual_step(p, px, py, start + width - one, np.uint64(0), below, width, step)
                _dual_step(q, qx, qy, start + width - one, np.uint64(0), below, width, step)
        if change <= tolerance:
            return True
    return False


@kernel(fastmath=True, inline=True)
def _dual_step(
    u: Array, ux: Array, uy: Array, i: np.uint64, right: np.uint64, below: np.uint64, width: np.uint64, step: np.float32
) -> None:
    dx, dy = u[i + right] - u[i], u[i + below] - u[i]
    shrink = _ONE / (_ONE + step * np.sqrt(dx * dx + dy * dy))
    ux[i + width] = (ux[i + width] + step * dx) * shrink
    uy[i + width] = (uy[i + width] + step * dy) * shrink
