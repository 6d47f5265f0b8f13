"""Counts the frames of a video, and finds the places at which decoding can start.

A time says nothing about a frame's number when frames were dropped or the rate varies, and some containers store no
times at all. So frames are counted. A *packet* is one compressed frame. Packets are stored in the order of decoding,
which differs from the order of showing where there are B-frames. Listing the packets is quick, since none is decoded.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate, islice, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from merbench import Array, InputError
from merbench.media.files import version_of
from merbench.media.limits import MAX_VIDEO_FRAMES, check_pixels

# So many packets are decoded to see whether each gives one frame.
_TRIED_PACKETS = 6
# Packets that may give no frame: MPEG-4's "no new picture" is tiny, and VP8 has a bit for "show this frame".
_EMPTY_PACKETS: dict[str, Callable[[Any], bool]] = {
    "mpeg4": lambda packet: packet.size <= 8,
    "vp8": lambda packet: not memoryview(packet)[0] & 0x10,
}
# These store a time for every packet. For others, FFmpeg makes some times up.
_TIMED_FORMATS = ("mov", "matroska")
_UPRIGHT: tuple[int, ...] = (1, 0, 0, 1)


class Bookmark(NamedTuple):
    """A packet that can be found again: by a seek to its `time`, and then by its `position` and `size` in the file."""

    packet: int
    time: int
    position: int
    size: int


class EntryPoint(NamedTuple):
    """A way into the video: go to the `bookmark`, or else to the beginning, and decode from the packet `start`.

    The frame of the packet `key` then has the number `frame`. Unless the entry `is_exact`, B-frames may be shown before
    that one, and the number belongs to the first frame that comes from `key` or from a later packet.
    """

    frame: int
    key: int
    start: int
    bookmark: Bookmark | None
    is_exact: bool = True

    def begins_with(self, packet: int) -> bool:
        """Whether the frame that was decoded from this `packet` is the one at which counting starts."""
        return self.frame == 0 or packet == self.key or (packet > self.key and not self.is_exact)


@dataclass(frozen=True)
class VideoInfo:
    """What `probe_video` finds out about a video.

    Parameters
    ----------
    frames : int
        The number of frames that a player shows.
    fps : float or None
        The mean frame rate.
    packets : int
        The number of whole packets.
    orientation : four ints
        The matrix by which the file asks for its frames to be turned or mirrored, row by row.
    entry_points : tuple of EntryPoint
        In the order of their frames.
    order : array, optional
        The packet of each frame, if the file says so.
    """

    # The cache knows a clip by its file, so this doesn't count there.
    _derived_from_file: ClassVar[bool] = True

    frames: int
    fps: float | None
    packets: int
    orientation: tuple[int, ...]
    entry_points: tuple[EntryPoint, ...]
    order: Array | None = field(default=None, compare=False, repr=False)

    def entry_for(self, frame: int) -> int:
        """Give the index of the last entry point at or before a frame. Decoding can start there.

        Parameters
        ----------
        frame : int
            The frame's number, from 0.
        """
        return bisect_right(self.entry_points, frame, key=lambda entry: entry.frame) - 1

    def part(self, first: int, last: int) -> VideoInfo:
        """Give a small copy that serves only for one part of the video.

        Parameters
        ----------
        first, last : int
            The first and the last frame of that part, counted from 0.
        """
        nearest, *later = self.entry_points[self.entry_for(first) : self.entry_for(last) + 1]
        if self.order is not None and first > nearest.frame:
            # The frames on the way to the clip then need no counting, so some need no decoding.
            nearest = nearest._replace(frame=first, key=int(self.order[first]))
        return replace(self, entry_points=(nearest, *later), order=None)


@dataclass
class _Packets:
    """What is known of a video's packets without decoding them. An hour has 100,000, so little is kept for each."""

    times: list[int | None] = field(default_factory=list)
    # A trimmed MP4 keeps the packets from the key frame before its start, and marks them as not to be shown.
    shown: list[bool] = field(default_factory=list)
    # For each key packet, the last bookmark at or before it.
    keys: dict[int, Bookmark | None] = field(default_factory=dict)
    some_may_be_empty: bool = False
    # The first packets themselves, up to a few that are shown.
    first: list[Any] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.times)


def probe_video(path: Path) -> VideoInfo:
    """Count the frames of a video. The answer is kept until the file changes.

    Parameters
    ----------
    path : Path
        The video file.

    Returns
    -------
    VideoInfo
        It has the number of `frames`, and their rate as `fps`.
    """
    return _probe(path.absolute(), version_of(path))


@contextmanager
def video_errors(problem: str) -> Iterator[None]:
    """Turn FFmpeg's errors into an `InputError` that starts with the `problem`."""
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise InputError(f"{problem} ({error.strerror})") from None


def open_video(path: Path) -> Any:
    """PyAV's container for the file at `path`, ready to decode its first video stream."""
    import av

    # Cameras write their tags in any encoding.
    container = av.open(str(path.absolute()), metadata_errors="ignore")
    # FFmpeg would draw a text file as a film of a terminal.
    if not container.streams.video or not container.streams.video[0].codec_context or container.format.name == "tty":
        container.close()
        raise InputError(f"{path} is damaged, or is not a video that FFmpeg can read")
    container.streams.video[0].thread_type = "AUTO"
    return container


def packets_of(container: Any) -> Iterator[Any]:
    """The video packets of a `container`, from where it stands to its end, or to where the file was cut short."""
    import av

    with suppress(av.InvalidDataError, av.EOFError):
        yield from filter(attrgetter("size"), container.demux(video=0))


def decode(container: Any, packets: Iterable[Any], start: int, hurry_until: int = 0) -> Iterator[Any]:
    """The frames of some packets. Each frame's ``pts`` is the number of its packet.

    Parameters
    ----------
    container : PyAV's container
    packets : iterable of its packets
    start : int
        The number of the first.
    hurry_until : int
        Before this packet, frames that no other frame depends on may be left out.
    """
    import av

    decoder, started = container.streams.video[0].codec_context, False
    can_hurry = decoder.name == "h264"
    for number, packet in enumerate(packets, start):
        packet.pts = number
        if can_hurry and number in (start, hurry_until):
            decoder.skip_frame = "NONREF" if number < hurry_until else "DEFAULT"
        try:
            frames = decoder.decode(packet)
        except av.InvalidDataError:
            # The first packets may refer to frames before the start, which is no damage.
            if started:
                raise
            continue
        started = started or bool(frames)
        yield from frames
    yield from decoder.decode(None)


@lru_cache(maxsize=64)
def _probe(path: Path, version: tuple[int, ...]) -> VideoInfo:
    with video_errors(f"{path} is damaged, or is not a video that FFmpeg can read"), open_video(path) as container:
        stream = container.streams.video[0]
        check_pixels(path, stream.codec_context.width, stream.codec_context.height)
        rate = stream.average_rate or stream.guessed_rate
        packets = _list_packets(container, path)
        tried = [(frame.pts, _orientation(frame)) for frame in decode(container, packets.first, 0)]
        one_frame_each = (
            sorted(number for number, _ in tried) == [i for i in range(len(packets.first)) if packets.shown[i]]
            and 0 in packets.keys
            and not packets.some_may_be_empty
        )
        order = None
        if tried and one_frame_each:
            frames, orientation = sum(packets.shown), tried[0][1]
            entries = _entries_by_counting(packets, reorders=stream.codec_context.has_b_frames)
            order = _order_of_showing(packets, entries) if container.format.name.startswith(_TIMED_FORMATS) else None
        else:
            frames, entries, orientation = _entries_by_decoding(path, packets)
    entry_points = (EntryPoint(0, 0, 0, None), *(entry for entry in entries if 0 < entry.frame < frames))
    return VideoInfo(frames, float(rate) if rate else None, len(packets), orientation, entry_points, order)


def _list_packets(container: Any, path: Path) -> _Packets:
    may_be_empty = _EMPTY_PACKETS.get(container.streams.video[0].codec_context.name)
    packets, to_try = _Packets(), _TRIED_PACKETS
    packet: Any = None
    placed: tuple[int, Any] | None = None
    for number, packet in enumerate(islice(packets_of(container), MAX_VIDEO_FRAMES + 1)):
        packets.times.append(packet.pts)
        packets.shown.append(not packet.is_discard)
        # In some containers, only the first of the packets in one block has a position.
        if packet.pos is not None and (placed is None or packet.pos > placed[1].pos):
            placed = number, packet
        if packet.is_keyframe:
            packets.keys[number] = placed and _bookmark(*placed)
        if may_be_empty and may_be_empty(packet):
            packets.some_may_be_empty = True
        if to_try:
            packets.first.append(packet)
            to_try -= not packet.is_discard
    if len(packets) > MAX_VIDEO_FRAMES:
        raise InputError(f"{path} is past the limit of {MAX_VIDEO_FRAMES:,} frames. Split it.")
    if packet is not None and packet.is_corrupt:  # The file was cut short.
        whole = len(packets) - 1
        del packets.times[whole:], packets.shown[whole:], packets.first[whole:]
        packets.keys.pop(whole, None)
    return packets


def _bookmark(number: int, packet: Any) -> Bookmark | None:
    time = packet.dts if packet.pts is None else packet.pts
    return None if time is None else Bookmark(number, time, packet.pos, packet.size)


def _entries_by_counting(packets: _Packets, *, reorders: bool) -> list[EntryPoint]:
    """For a video in which each packet gives one frame. Its decoder `reorders` them if there are B-frames."""
    shown_before = [0, *accumulate(packets.shown)]
    times = [time for time in packets.times if time is not None]
    # Some files, such as H.264 in AVI, give the order of decoding as if it were the order of showing.
    times_are_true = len(times) == len(packets) and any(later < time for time, later in pairwise(times))
    entries = []
    for earlier, key in pairwise(packets.keys):
        if reorders and not times_are_true:
            entries.append(EntryPoint(shown_before[key], key, earlier, packets.keys[earlier], is_exact=False))
        elif packets.shown[key]:
            # B-frames that are stored just after a key frame may be shown before it.
            end = key + 1
            while times_are_true and end < len(times) and times[end] < times[key]:
                end += 1
            entries.append(EntryPoint(shown_before[end] - 1, key, key, packets.keys[key]))
    return entries


def _order_of_showing(packets: _Packets, entries: list[EntryPoint]) -> Array | None:
    """The packet of each frame by the packets' times, if those agree with the counting."""
    if not entries or None in packets.times:
        return None
    shown = np.flatnonzero(packets.shown)
    order = shown[np.unique(np.array(packets.times)[shown], return_index=True)[1]]
    agrees = len(order) == len(shown) and all(entry.is_exact and order[entry.frame] == entry.key for entry in entries)
    return order if agrees else None


def _entries_by_decoding(path: Path, packets: _Packets) -> tuple[int, list[EntryPoint], tuple[int, ...]]:
    """For any other video, which has to be decoded once. Returns the count of frames and the orientation too."""
    frames, entries, orientation = 0, [], _UPRIGHT
    with open_video(path) as container:
        for frame in decode(container, islice(packets_of(container), len(packets)), 0):
            orientation = orientation if frames else _orientation(frame)
            if frame.key_frame and frame.pts in packets.keys:
                entries.append(EntryPoint(frames, frame.pts, frame.pts, packets.keys[frame.pts]))
            frames += 1
    return frames, entries, orientation


def _orientation(frame: Any) -> tuple[int, ...]:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return _UPRIGHT
    return tuple(np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]].tolist())
