"""Brings frames of more than 8 bits to 8 bits, by one scale for a whole clip.

A high-speed camera often writes 10 or 12 bits into a 16-bit file, and the file doesn't say so. Only the values do.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from merbench import Array, InputError, LazyFrames

_DEPTHS = (8, 10, 12, 14, 16)
# Floats that end between 1 and this may be a bright picture on the scale 0 to 1, or a dark one on the scale 0 to 255.
_LEAST_PEAK_OF_COUNTS = 16


def in_eight_bits(length: int, read: Callable[[int], Array], source: Path) -> LazyFrames:
    """The frames of a clip as uint8. The first deep frame that is asked for has all others read, to find the scale.

    Parameters
    ----------
    length : int
        The number of frames.
    read : function
        Gives a frame as it is stored, by its index.
    source : Path
        Names the frames in a message.
    """

    @cache
    def peak() -> float:
        return max(_checked_peak(read(t), source) for t in range(length))

    def converted(t: int) -> Array:
        frame = read(t)
        return frame if frame.dtype == np.uint8 else _scaled(frame, peak(), source)

    return LazyFrames(length, converted)


def _checked_peak(frame: Array, source: Path) -> float:
    low, high = float(frame.min()), float(frame.max())
    if not 0 <= low <= high < 2 ** _DEPTHS[-1]:
        raise _unclear(source, frame, f"from {low:g} to {high:g}")
    return high


def _scaled(frame: Array, peak: float, source: Path) -> Array:
    if frame.dtype.kind == "f" and peak <= 1:
        return np.rint(frame * 255).astype(np.uint8)
    if frame.dtype.kind == "f" and peak < _LEAST_PEAK_OF_COUNTS:
        raise _unclear(source, frame, f"up to {peak:g}")
    depth = next(depth for depth in _DEPTHS if peak < 2**depth)
    return (frame.astype(np.uint16) >> (depth - 8)).astype(np.uint8)


def _unclear(source: Path, frame: Array, values: str) -> InputError:
    return InputError(
        f"{source} holds {frame.dtype} pixels {values}, so it is unclear which value is black and which is white. "
        "Save the frames with 8 or 16 bits, or as floats from 0 to 1."
    )
