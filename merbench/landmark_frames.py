"""Finds the row of a landmark file that belongs to a clip's first frame.

Programs count frames from 0, from 1, or by the numbers in the images' names, and they may have seen only the clip or
its whole recording. The first and the last number in the file tell which.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from merbench import Array, InputError


class Counting(NamedTuple):
    """One way to number some frames: the numbers of the `first` and the `last`, and of the clip's first frame."""

    first: int
    last: int
    onset: int


@dataclass(frozen=True)
class FrameSource:
    """Where a clip lies in its folder or video.

    Parameters
    ----------
    whole, clip : tuple of Counting
        The ways to number the whole recording, and the clip alone. The first of each counts from 0.
    alphabetical : int or None
        In a folder, the position of the clip's first frame when the names are sorted as text: img100 before img99.
    """

    whole: tuple[Counting, ...]
    clip: tuple[Counting, ...]
    alphabetical: int | None = None

    @classmethod
    def of(cls, numbers: Sequence[int], kept: Sequence[int], files: Mapping[int, Path] | None = None) -> FrameSource:
        """From the frame `numbers` of the recording, those `kept` in the clip, and a folder's `files` by number."""
        position, total, length = bisect_left(numbers, kept[0]), len(numbers), len(kept)
        whole = [Counting(start, start + total - 1, start + position) for start in (0, 1)]
        clip = [Counting(start, start + length - 1, start) for start in (0, 1, position, position + 1)]
        return cls(
            (*whole, Counting(numbers[0], numbers[-1], kept[0])),
            (*clip, Counting(kept[0], kept[-1], kept[0])),
            sum(file.name < files[kept[0]].name for file in files.values()) if files else None,
        )


@dataclass(frozen=True)
class Numbering:
    """What a file says about its frames.

    Parameters
    ----------
    numbers : array, optional
        The frame number of each row.
    by_openface : bool
        OpenFace wrote it, which counts from 1.
    of_images : bool
        OpenFace read a folder, which it does in alphabetical order.
    """

    numbers: Array | None = None
    by_openface: bool = False
    of_images: bool = False


def row_of_first_frame(path: Path, rows: int, numbering: Numbering, source: FrameSource) -> int:
    """The index of the row for the first frame of a clip.

    Parameters
    ----------
    path : Path
        Names the file in a message.
    rows : int
        How many frames the file covers.
    numbering : Numbering
    source : FrameSource
    """
    total, length = source.whole[0].last + 1, source.clip[0].last + 1
    if (numbers := numbering.numbers) is None:
        if rows not in (1, length, total):
            raise InputError(
                f"{path} has points for {rows:,} frames, but the clip has {length:,} and its recording {total:,}. "
                "Add a column `frame`."
            )
        return source.whole[0].onset if rows == total else 0
    if numbering.of_images and source.alphabetical is not None and numbers.max() == total:
        wanted = {source.alphabetical + 1}
    else:
        wanted = _possible_onsets(int(numbers.min()), int(numbers.max()), source, from_one=numbering.by_openface)
    if len(wanted) != 1:
        raise InputError(
            f"{path} has the frames {numbers.min()} to {numbers.max()}, and it is unclear how they are counted. "
            f"Give it a row for each of the clip's {length:,} frames, or for each of its recording's {total:,}."
        )
    found = np.flatnonzero(numbers == min(wanted))
    if len(found) > 1:
        raise InputError(f"{path} has {len(found)} rows for frame {min(wanted)}. Keep those of one face and one clip.")
    if not len(found):
        raise InputError(f"{path} has no row for frame {min(wanted)}, where the clip starts")
    return int(found[0])


def _possible_onsets(first: int, last: int, source: FrameSource, *, from_one: bool) -> set[int]:
    """The numbers that the clip's first frame could have, in a file whose numbers run from `first` to `last`."""
    if exact := {way.onset for way in (*source.whole, *source.clip) if (way.first, way.last) == (first, last)}:
        return exact
    # Some frames are missing at an end, as where a program writes no row for a frame without a face.
    ways = (source.whole[1], source.clip[1]) if from_one else (*source.whole, *source.clip)
    fitting = [way for way in ways if way.first <= first and last <= way.last] or (ways[:1] if from_one else [])
    # A file that covers under half of some frames was not made from those, if there is another explanation.
    likely = [way for way in fitting if 2 * (last - first) >= way.last - way.first] or fitting
    return {way.onset for way in [way for way in likely if way.first == first or way.last == last] or likely}
