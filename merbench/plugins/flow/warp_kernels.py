"""The bicubic warp of an image and its gradient, with which TV-L1 linearises its data term.

Flow is smooth, so along a row it rounds to the same whole pixels for long runs. Within a run, every pixel's 5×5 texels
lie at the same distance from it, and the interpolation is a plain vector loop.
"""

import cv2
import numpy as np

from merbench import Array
from merbench.jit import kernel
from merbench.plugins.lanes import COUNT, filled, load, load_five, store

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_CUBIC = np.float32(-0.75)
_MARGIN = 4


def with_gradient(image: Array) -> Array:
    """The planes I, ∂I/∂x and ∂I/∂y, inside a margin of zeros that spares the warp its bounds checks."""
    height, width = image.shape
    texture = np.zeros((3, height + 2 * _MARGIN, width + 2 * (_MARGIN + COUNT)), np.float32)
    inside = texture[:, _MARGIN : _MARGIN + height, _MARGIN : _MARGIN + width]
    inside[0] = image
    for plane, (dx, dy) in ((1, (1, 0)), (2, (0, 1))):
        cv2.Sobel(image, cv2.CV_32F, dx, dy, inside[plane], ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE)
    return texture


@kernel(fastmath=True)
def linearise(source: Array, texture: Array, flow: Array, data: Array) -> None:
    """Warp the target by the flow. `data` gets its gradient (Ix, Iy), and the residual at zero flow.

    The rows of `flow` and `data` may be longer than the image's.
    """
    (height, width), padded = source.shape, flow.shape[2]
    stride = texture.shape[2]
    columns, rows, shifts = np.empty(padded, np.int32), np.empty(padded, np.int32), np.empty(padded, np.int32)
    wx, wy = np.zeros((5, padded + COUNT), np.float32), np.zeros((5, padded + COUNT), np.float32)
    warped = np.empty((3, padded + COUNT), np.float32)
    for y in range(height):
        p, q = flow[0, y], flow[1, y]
        _locate(p, 0, 1, width, columns, wx)
        _locate(q, y, 0, height, rows, wy)
        for x in range(padded):
            shifts[x] = rows[x] * stride + columns[x] - x
        start = 0
        while start < width:
            end = _end_of_run(shifts, start, width)
            # A run is lengthened to whole vectors. The next run overwrites the surplus.
            for x in range(start, end, COUNT):
                _blend(texture, shifts[start] + x, wx, wy, x, warped)
            start = end
        ix, iy, residual, first = data[0, y], data[1, y], data[2, y], source[y]
        for x in range(width):
            ix[x], iy[x] = across, down = warped[1, x], warped[2, x]
            residual[x] = warped[0, x] - across * p[x] - down * q[x] - first[x]


@kernel(fastmath=True, inline=True)
def _end_of_run(shifts: Array, start: int, width: int) -> int:
    end, shift = start + 1, shifts[start]
    while end + COUNT <= width:
        differences = 0
        for i in range(COUNT):
            differences |= shifts[np.uint64(end + i)] ^ shift
        if differences:
            break
        end += COUNT
    while end < width and shifts[np.uint64(end)] == shift:
        end += 1
    return end


@kernel(fastmath=True, inline=True)
def _locate(motion: Array, origin: int, step: int, side: int, firsts: Array, weights: Array) -> None:
    """Along one axis, the first of each pixel's five texels, and their weights. One of the outer two is zero."""
    w0, w1, w2, w3, w4 = weights[0], weights[1], weights[2], weights[3], weights[4]
    for x in range(len(motion)):
        place = min(max(np.float32(np.int32(origin + step * x)) + motion[x], np.float32(-2)), np.float32(side + 1))
        nearest = np.floor(place + _HALF)
        t, ahead = abs(place - nearest), place >= nearest
        s = _ONE - t
        behind, far = _CUBIC * t * s * s, _CUBIC * s * t * t
        centre = ((_CUBIC + np.float32(2)) * t - (_CUBIC + np.float32(3))) * t * t + _ONE
        near = _ONE - behind - centre - far
        w0[x], w1[x], w2[x] = _ZERO if ahead else far, behind if ahead else near, centre
        w3[x], w4[x] = near if ahead else behind, far if ahead else _ZERO
        firsts[x] = np.int32(nearest) + np.int32(_MARGIN - 2)


@kernel(fastmath=True, inline=True)
def _blend(texture: Array, corner: int, wx: Array, wy: Array, x: int, out: Array) -> None:
    """The `COUNT` pixels from column `x` on. `corner` is the flat position of their first texel."""
    _, rows, stride = texture.shape
    for plane in range(3):
        value = filled(0)
        for down in range(5):
            texels, line = load_five(texture, corner + (plane * rows + down) * stride), filled(0)
            for right in range(5):
                line = line + load(wx, right * wx.shape[1] + x) * texels[right]
            value = value + load(wy, down * wy.shape[1] + x) * line
        store(out, plane * out.shape[1] + x, value)
