"""The inner loops of `quick_layers`."""

import numpy as np

from merbench import Array
from merbench.jit import kernel

_ZERO = np.float32(0)


@kernel(fastmath=True, inline=True)
def _convolve(x: Array, weight: Array, bias: Array, m: int, i: int, j: int, z: Array) -> None:
    """Map m at the pixel (i, j), for the whole batch."""
    for n in range(len(z)):
        z[n] = bias[m]
    for c in range(len(x)):
        w0, w1, w2 = weight[m, c, 0, 0], weight[m, c, 0, 1], weight[m, c, 0, 2]
        w3, w4, w5 = weight[m, c, 1, 0], weight[m, c, 1, 1], weight[m, c, 1, 2]
        w6, w7, w8 = weight[m, c, 2, 0], weight[m, c, 2, 1], weight[m, c, 2, 2]
        for n in range(len(z)):
            z[n] += (
                w0 * x[c, i, j, n] + w1 * x[c, i, j + 1, n] + w2 * x[c, i, j + 2, n]
                + w3 * x[c, i + 1, j, n] + w4 * x[c, i + 1, j + 1, n] + w5 * x[c, i + 1, j + 2, n]
                + w6 * x[c, i + 2, j, n] + w7 * x[c, i + 2, j + 1, n] + w8 * x[c, i + 2, j + 2, n]
            )  # fmt: skip


@kernel(fastmath=True)
def convolve_and_pool(x: Array, weight: Array, bias: Array, signs: Array, tops: Array, places: Array) -> Array:
    """Pool r = ReLU(a 3×3 convolution) in squares of 3×3 that start at −1, and give each map's sums of r and r².

    `x`, `tops` and `places` are (planes, height, width, batch), so each loop over the batch is one of whole vectors.
    `x` is padded already. `tops` starts very low, and gets the largest of sign × r. `places` gets its pixel.
    """
    sums, z = np.zeros((2, len(weight))), np.empty(x.shape[3], np.float32)
    for i in range(x.shape[1] - 2):
        for j in range(x.shape[2] - 2):
            row, column, here = (i + 1) // 3, (j + 1) // 3, np.int32(i * x.shape[2] + j)
            for m in range(len(weight)):
                _convolve(x, weight, bias, m, i, j, z)
                total = squares = _ZERO
                for n in range(len(z)):
                    z[n] = r = max(z[n], _ZERO)
                    total += r
                    squares += r * r
                sums[0, m] += total
                sums[1, m] += squares
                if row < tops.shape[1] and column < tops.shape[2]:
                    sign = signs[m]
                    for n in range(len(z)):
                        value, top, place = sign * z[n], tops[m, row, column, n], places[m, row, column, n]
                        tops[m, row, column, n] = max(value, top)
                        places[m, row, column, n] = here if value > top else place
    return sums


@kernel(fastmath=True)
def convolution_gradient(
    x: Array, weight: Array, bias: Array, places: Array, of_pooled: Array, of_sums: Array
) -> tuple[Array, Array]:
    """The gradients of the weight and the bias in `convolve_and_pool`, from those of the pooled r and of the sums.

    The convolution is computed again, which is quicker than fetching it from memory.
    """
    of_weight, of_bias, z = np.zeros(weight.shape), np.zeros(len(bias)), np.empty(x.shape[3], np.float32)
    for i in range(x.shape[1] - 2):
        for j in range(x.shape[2] - 2):
            # A pixel beyond the last square is in no `places`.
            row, column = min((i + 1) // 3, places.shape[1] - 1), min((j + 1) // 3, places.shape[2] - 1)
            here = np.int32(i * x.shape[2] + j)
            for m in range(len(weight)):
                _convolve(x, weight, bias, m, i, j, z)
                total, level, slope = _ZERO, np.float32(of_sums[0, m]), np.float32(2 * of_sums[1, m])
                for n in range(len(z)):
                    pooled = of_pooled[m, row, column, n]
                    own = level + slope * z[n] + (pooled if places[m, row, column, n] == here else _ZERO)
                    z[n] = own = own if z[n] > _ZERO else _ZERO
                    total += own
                of_bias[m] += total
                for c in range(len(x)):
                    _correlate(x, z, c, i, j, m, of_weight)
    return of_weight, of_bias


@kernel(fastmath=True, inline=True)
def _correlate(x: Array, z: Array, c: int, i: int, j: int, m: int, out: Array) -> None:
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = _ZERO
    for n in range(len(z)):
        g = z[n]
        s0, s1, s2 = s0 + g * x[c, i, j, n], s1 + g * x[c, i, j + 1, n], s2 + g * x[c, i, j + 2, n]
        s3, s4, s5 = s3 + g * x[c, i + 1, j, n], s4 + g * x[c, i + 1, j + 1, n], s5 + g * x[c, i + 1, j + 2, n]
        s6, s7, s8 = s6 + g * x[c, i + 2, j, n], s7 + g * x[c, i + 2, j + 1, n], s8 + g * x[c, i + 2, j + 2, n]
    for tap, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7, s8)):
        out[m, c, tap // 3, tap % 3] += total
