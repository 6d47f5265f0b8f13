"""A long video on its way through a spotter: in stretches, prepared, and as the intervals that were found."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from merbench.core.data.clips import Array, Clip, LazyFrames
from merbench.core.data.intervals import Interval


@dataclass(frozen=True)
class Stretch:
    """What a spotter takes for one video.

    Attributes
    ----------
    content : Clip, array or dict of arrays
    times : array or None
        Each frame's position in the source. Ready-made scores have none, and count their frames from 0.
    """

    content: Clip | Array | dict[str, Array]
    times: Array | None

    def given(self, *, colour: bool) -> Clip | Array | dict[str, Array]:
        """Give a copy of the content, as a spotter gets it."""
        if isinstance(self.content, Clip):
            return (self.content if colour else self.content.grey()).copy()
        return copy.deepcopy(self.content)

    def as_indices(self, events: Sequence[Interval]) -> list[Interval]:
        """Give the part of each event that lies in this stretch, as indices into its frames."""
        if self.times is None:
            return [_moved(own, round(own.onset), round(own.offset), own.apex and round(own.apex)) for own in events]
        inside = []
        for own in events:
            frames = frames_between(self.times, *own)
            if frames:
                has_apex = own.apex is not None and self.times[frames[0]] <= own.apex <= self.times[frames[-1]]
                apex = int(np.abs(self.times - own.apex).argmin()) if has_apex else None
                inside.append(_moved(own, frames[0], frames[-1], apex))
        return inside

    def as_times(self, spotted: Sequence[Interval]) -> list[Interval]:
        """Undo `as_indices`."""
        if (times := self.times) is None:
            return list(spotted)

        def time(index: float | None) -> float | None:
            return None if index is None else float(times[int(index)])

        return [own.replace(onset=time(own.onset), offset=time(own.offset), apex=time(own.apex)) for own in spotted]


@dataclass(frozen=True)
class Video:
    """The stretches of one recording."""

    stretches: tuple[Stretch, ...]
    fps: float | None

    @classmethod
    def of(cls, clip: Clip) -> Video:
        """Split a clip into its `stretches`. One of a single frame shows no motion, and is left out."""
        spans = [range(len(clip))]
        if clip.stretches is not None:
            spans = [frames_between(clip.times, first, last) for first, last in clip.stretches]
        parts = (part_of(clip, span) for span in spans if len(span) > 1)
        return cls(tuple(Stretch(part, part.times) for part in parts), clip.fps)


@dataclass(frozen=True)
class Spotted:
    """The intervals of one recording, on the scale of its `times`."""

    intervals: tuple[Interval, ...]
    fps: float | None


def frames_between(times: Array, first: float, last: float) -> range:
    """Give the indices of the frames from one time to another, both included."""
    return range(int(times.searchsorted(first)), int(times.searchsorted(last, "right")))


def part_of(clip: Clip, kept: Sequence[int]) -> Clip:
    """Give the clip of some frames, which stay lazy."""
    frames = LazyFrames(len(kept), lambda t: clip.frames[kept[t]])
    return replace(clip, frames=frames, times=clip.times[kept], stretches=None)


def _moved(event: Interval, onset: int, offset: int, apex: float | None) -> Interval:
    return event.replace(onset=onset, offset=offset, apex=apex)
