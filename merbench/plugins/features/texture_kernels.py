"""The inner loops of the texture descriptors, and of Bi-WOOF.

A volume is flattened, so a neighbour is a fixed distance away and a whole frame is one vector loop. The codes that
this gives at a frame's border are meaningless, and no cell includes them.
"""

import numpy as np

from merbench import Array
from merbench.jit import kernel

# In 65,536ths. Its multiples up to 255 have the same whole part as those of √2 − 1.
_ROOT_2_LESS_1 = np.int32(27146)


@kernel()
def compare(voxels: Array, start: int, offsets: Array, codes: Array) -> None:
    """Bit k of each code says whether the voxel `offsets[k]` further on is at least the centre."""
    centre = voxels[start : start + len(codes)]
    codes[:] = 0
    for k in range(len(offsets)):
        neighbour = voxels[start + offsets[k] : start + offsets[k] + len(codes)]
        bit, zero = codes.dtype.type(1 << k), codes.dtype.type(0)
        for i in range(len(codes)):
            codes[i] |= bit if neighbour[i] >= centre[i] else zero


@kernel()
def compare_between(voxels: Array, start: int, offsets: Array, weights: Array, codes: Array) -> None:
    """As `compare`, with neighbour k a weighted sum of four voxels."""
    centre = voxels[start : start + len(codes)]
    codes[:] = 0
    for k in range(len(offsets)):
        a, b, c, d = (
            voxels[start + offsets[k, 0] :],
            voxels[start + offsets[k, 1] :],
            voxels[start + offsets[k, 2] :],
            voxels[start + offsets[k, 3] :],
        )
        wa, wb, wc, wd = weights[k, 0], weights[k, 1], weights[k, 2], weights[k, 3]
        bit, zero = codes.dtype.type(1 << k), codes.dtype.type(0)
        if wa == 1:  # The neighbour lies on a voxel, and bytes compare faster than doubles.
            for i in range(len(codes)):
                codes[i] |= bit if a[i] >= centre[i] else zero
        else:
            for i in range(len(codes)):
                codes[i] |= bit if wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i] >= centre[i] - 1e-6 else zero


@kernel()
def compare_diagonals(voxels: Array, start: int, offsets: Array, codes: Array) -> None:
    """As `compare_between`, for bytes and eight neighbours at a radius of 1, in exact 16-bit arithmetic.

    `offsets` are those of the eight nearest voxels. With the centre taken off, a diagonal neighbour is a multiple of
    (1 + √2) × corner + the two voxels beside it. Those two are whole numbers, so the product may be rounded down.
    """
    centre = voxels[start : start + len(codes)]
    codes[:] = 0
    for k in range(1, 8, 2):
        before, corner = voxels[start + offsets[k - 1] :], voxels[start + offsets[k] :]
        after, bit, zero = voxels[start + offsets[(k + 1) % 8] :], np.uint8(1 << k), np.uint8(0)
        bit_before = np.uint8(bit >> 1)
        for i in range(len(codes)):
            # numba widens the result of + and - to 64 bits, which takes four times as long. It leaves a ufunc's alone.
            own = np.int16(centre[i])
            rise = np.subtract(np.int16(corner[i]), own)
            sides = np.add(np.subtract(np.int16(before[i]), own), np.subtract(np.int16(after[i]), own))
            part = np.int16(np.right_shift(np.multiply(np.int32(rise), _ROOT_2_LESS_1), np.int32(16)))
            total = np.add(np.add(sides, part), np.add(rise, rise))
            codes[i] |= (bit if total >= 0 else zero) | (bit_before if before[i] >= centre[i] else zero)


@kernel()
def orient(voxels: Array, start: int, first: int, second: int, table: Array, codes: Array) -> None:
    """Looks up the direction of the uint8 differences along two strides, in a flattened 511 × 511 table."""
    a1, a0, b1, b0 = (
        voxels[start + first :],
        voxels[start - first :],
        voxels[start + second :],
        voxels[start - second :],
    )
    places = np.empty(2048, np.uint32)
    for chunk in range(0, len(codes), len(places)):
        size, at = np.uint64(min(len(places), len(codes) - chunk)), np.uint64(chunk)
        for i in range(size):
            places[i] = (
                (np.int32(a1[at + i]) - np.int32(a0[at + i]) + 255) * 511
                + np.int32(b1[at + i])
                - np.int32(b0[at + i])
                + 255
            )
        for i in range(size):
            codes[at + i] = table[places[i]]


@kernel()
def measure(voxels: Array, start: int, first: int, second: int, sizes: Array) -> None:
    """The length of the differences along two strides."""
    a1, a0, b1, b0 = (
        voxels[start + first :],
        voxels[start - first :],
        voxels[start + second :],
        voxels[start - second :],
    )
    for i in range(len(sizes)):
        a, b = np.float64(a1[i]) - np.float64(a0[i]), np.float64(b1[i]) - np.float64(b0[i])
        sizes[i] = np.sqrt(a * a + b * b)


@kernel()
def count(codes: Array, runs: Array, counts: Array) -> None:
    """Three planes go together where there are three, so that no increment waits for the one before it."""
    together, one = len(codes) // 3 * 3, np.uint32(1)
    for plane in range(0, together, 3):
        a, b, c = codes[plane], codes[plane + 1], codes[plane + 2]
        for r in range(len(runs)):
            cell = runs[r, 2]
            for i in range(runs[r, 0], runs[r, 1]):
                counts[cell, plane, a[i]] += one
                counts[cell, plane + 1, b[i]] += one
                counts[cell, plane + 2, c[i]] += one
    for plane in range(together, len(codes)):
        for r in range(len(runs)):
            for i in range(runs[r, 0], runs[r, 1]):
                counts[runs[r, 2], plane, codes[plane, i]] += one


@kernel()
def weigh(codes: Array, weights: Array, runs: Array, sums: Array) -> None:
    for plane in range(len(codes)):
        for r in range(len(runs)):
            for i in range(runs[r, 0], runs[r, 1]):
                sums[runs[r, 2], plane, codes[plane, i]] += weights[plane, i]


@kernel()
def vote(
    pixels: Array, sizes: Array, bins: Array, votes: Array, weights: Array, histograms: Array, totals: Array
) -> None:
    """Add up each part's `votes` by their `bins`, and its `weights`. The parts have so many of the `pixels` each."""
    end = 0
    for part in range(len(sizes)):
        start, end, total = end, end + sizes[part], 0.0
        for pixel in pixels[start:end]:
            histograms[part, np.uint64(bins[pixel])] += votes[pixel]
            total += weights[pixel]
        totals[part] = total
