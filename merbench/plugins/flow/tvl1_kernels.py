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
_NEXT = np.uint64(1)
# Enough pixels for long vector loops, and few enough to stay in the processor's cache between the two steps.
_STRIP_PIXELS = np.uint64(2048)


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
    stride = texture.shape[1] * 4
    texels = texture.reshape(-1)
    corners = np.empty(width, np.uint32)
    wx, wy = np.empty((4, width), np.float32), np.empty((4, width), np.float32)
    columns = np.empty((width, 16), np.float32)
    for y in range(height):
        p, q = flow[0, y], flow[1, y]
        _locate(p, q, y, height, stride, corners, wx, wy)
        _blend_rows(texels, stride, corners, wy, columns)
        ix, iy, inverse, residual, first = data[0, y], data[1, y], data[2, y], data[3, y], source[y]
        for x in range(width):
            w0, w1, w2, w3 = wx[0, x], wx[1, x], wx[2, x], wx[3, x]
            residual[x] = w0 * columns[x, 0] + w1 * columns[x, 4] + w2 * columns[x, 8] + w3 * columns[x, 12]
            ix[x] = w0 * columns[x, 1] + w1 * columns[x, 5] + w2 * columns[x, 9] + w3 * columns[x, 13]
            iy[x] = w0 * columns[x, 2] + w1 * columns[x, 6] + w2 * columns[x, 10] + w3 * columns[x, 14]
        for x in range(width):
            inverse[x] = _ONE / max(ix[x] * ix[x] + iy[x] * iy[x], _TINY)
            residual[x] -= ix[x] * p[x] + iy[x] * q[x] + first[x]


@kernel(fastmath=True)
def _locate(p: Array, q: Array, y: int, height: int, stride: int, corners: Array, wx: Array, wy: Array) -> None:
    """For each pixel of a row, where its 4×4 texels start, and their weights across and down."""
    width = len(p)
    for x in range(width):
        across = min(max(np.float32(x) + p[x], np.float32(-2)), np.float32(width + 1)) + np.float32(_MARGIN)
        down = min(max(np.float32(y) + q[x], np.float32(-2)), np.float32(height + 1)) + np.float32(_MARGIN)
        column, row = np.floor(across), np.floor(down)
        wx[0, x], wx[1, x], wx[2, x], wx[3, x] = _cubic_weights(across - column)
        wy[0, x], wy[1, x], wy[2, x], wy[3, x] = _cubic_weights(down - row)
        corners[x] = (np.int32(row) - 1) * stride + 4 * (np.int32(column) - 1)


@kernel(fastmath=True)
def _blend_rows(texels: Array, stride: int, corners: Array, wy: Array, columns: Array) -> None:
    """Four texels of a row are 16 adjacent floats, which is one vector."""
    down = np.uint64(stride)
    for x in range(len(corners)):
        w0, w1, w2, w3 = wy[0, x], wy[1, x], wy[2, x], wy[3, x]
        top = np.uint64(corners[x])
        for i in range(np.uint64(columns.shape[1])):
            at = top + i
            columns[x, i] = (
                w0 * texels[at]
                + w1 * texels[at + down]
                + w2 * texels[at + down + down]
                + w3 * texels[at + down + down + down]
            )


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


@kernel(fastmath=True)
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


@kernel(fastmath=True)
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


@kernel(fastmath=True)
def _last_dual_step(u: Array, ux: Array, start: np.uint64, width: np.uint64, step: np.float32) -> None:
    for i in range(start, start + width - _NEXT):
        dx = u[i + _NEXT] - u[i]
        ux[i + width] = (ux[i + width] + step * dx) / (_ONE + step * abs(dx))
