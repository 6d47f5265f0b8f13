"""Counts the frames of a video, and finds the places at which decoding can start.

A time says nothing about a frame's number when frames were dropped or the rate varies, and some containers store no
times at all. So frames are counted. A *packet* is one compressed frame. Packets are stored in the order of decoding,
which differs from the order of showing where there are B-frames. Listing the packets is quick, since none is decoded.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from merbench import InputError
from merbench.media.files import version_of
from merbench.media.limits import MAX_VIDEO_FRAMES, check_pixels

# So many packets are decoded to see whether each gives one frame.
_TRIED_PACKETS = 6
# An MPEG-4 packet of this size says only "no new picture".
_EMPTY_MPEG4_BYTES = 8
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
    """What `probe_video` finds.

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
    """

    frames: int
    fps: float | None
    packets: int
    orientation: tuple[int, ...]
    entry_points: tuple[EntryPoint, ...]

    def entry_for(self, frame: int) -> int:
        """The index of the last entry point at or before that `frame`."""
        return bisect_right(self.entry_points, frame, key=lambda entry: entry.frame) - 1

    def part(self, first: int, last: int) -> VideoInfo:
        """A copy with only the entry points that the frames `first` to `last` need."""
        return replace(self, entry_points=self.entry_points[self.entry_for(first) : self.entry_for(last) + 1])


class _Packet(NamedTuple):
    shown_at: int | None
    bookmark: Bookmark | None
    is_key: bool
    # A trimmed MP4 keeps the packets from the key frame before its start, and marks them as not to be shown.
    is_shown: bool
    may_be_empty: bool


def probe_video(path: Path) -> VideoInfo:
    """Count the frames of a video. The answer is kept until the file changes.

    Parameters
    ----------
    path : Path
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
        yield from (packet for packet in container.demux(video=0) if packet.size)


def decode(container: Any, packets: Iterable[Any], start: int) -> Iterator[Any]:
    """The frames of some `packets` of a `container`. Each frame's ``pts`` is its packet's number, from `start` on."""
    import av

    decoder, started = container.streams.video[0].codec_context, False
    for number, packet in enumerate(packets, start):
        packet.pts = number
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
        packets, first_packets = _list_packets(container, path)
        tried = [(frame.pts, _orientation(frame)) for frame in decode(container, first_packets, 0)]
        one_frame_each = (
            sorted(number for number, _ in tried) == [i for i in range(len(first_packets)) if packets[i].is_shown]
            and all(packet.is_key for packet in packets[:1])
            and not any(packet.may_be_empty for packet in packets)
        )
        if tried and one_frame_each:
            frames = sum(packet.is_shown for packet in packets)
            entries = _entries_by_counting(packets, reorders=stream.codec_context.has_b_frames)
            orientation = tried[0][1]
        else:
            frames, entries, orientation = _entries_by_decoding(path, packets)
    later = (entry for entry in entries if 0 < entry.frame < frames)
    fps = float(rate) if rate else None
    return VideoInfo(frames, fps, len(packets), orientation, (EntryPoint(0, 0, 0, None), *later))


def _list_packets(container: Any, path: Path) -> tuple[list[_Packet], list[Any]]:
    """What is known of each packet, and the first packets themselves, up to a few that are shown."""
    codec = container.streams.video[0].codec_context.name
    packets: list[_Packet] = []
    first_packets: list[Any] = []
    bookmark, cut_short, to_try = None, False, _TRIED_PACKETS
    for number, packet in enumerate(packets_of(container)):
        if number >= MAX_VIDEO_FRAMES:
            raise InputError(f"{path} is past the limit of {MAX_VIDEO_FRAMES:,} frames. Split it.")
        if to_try:
            first_packets.append(packet)
            to_try -= not packet.is_discard
        time = packet.dts if packet.pts is None else packet.pts
        if time is not None and packet.pos is not None and (bookmark is None or packet.pos > bookmark.position):
            bookmark = Bookmark(number, time, packet.pos, packet.size)
        empty = _may_be_empty(packet, codec)
        packets.append(_Packet(packet.pts, bookmark, packet.is_keyframe, not packet.is_discard, empty))
        cut_short = packet.is_corrupt
    whole = len(packets) - cut_short
    return packets[:whole], first_packets[:whole]


def _may_be_empty(packet: Any, codec: str) -> bool:
    if codec == "vp8":
        return not memoryview(packet)[0] & 0x10  # The bit "show this frame".
    return codec == "mpeg4" and packet.size <= _EMPTY_MPEG4_BYTES


def _entries_by_counting(packets: list[_Packet], *, reorders: bool) -> list[EntryPoint]:
    """For a video in which each packet gives one frame. Its decoder `reorders` them if there are B-frames."""
    shown_before = [0, *accumulate(packet.is_shown for packet in packets)]
    times = [packet.shown_at for packet in packets if packet.shown_at is not None]
    # Some files, such as H.264 in AVI, give the order of decoding as if it were the order of showing.
    times_are_true = len(times) == len(packets) and any(later < time for time, later in pairwise(times))
    keys = [number for number, packet in enumerate(packets) if packet.is_key]
    entries = []
    for earlier, key in pairwise(keys):
        if reorders and not times_are_true:
            entries.append(EntryPoint(shown_before[key], key, earlier, packets[earlier].bookmark, is_exact=False))
        elif packets[key].is_shown:
            # B-frames that are stored just after a key frame may be shown before it.
            end = key + 1
            while times_are_true and end < len(packets) and times[end] < times[key]:
                end += 1
            entries.append(EntryPoint(shown_before[end] - 1, key, key, packets[key].bookmark))
    return entries


def _entries_by_decoding(path: Path, packets: list[_Packet]) -> tuple[int, list[EntryPoint], tuple[int, ...]]:
    """For any other video, which has to be decoded once. Returns the count of frames and the orientation too."""
    frames, entries, orientation = 0, [], _UPRIGHT
    with open_video(path) as container:
        for frame in decode(container, islice(packets_of(container), len(packets)), 0):
            orientation = orientation if frames else _orientation(frame)
            if frame.key_frame and frame.pts is not None and packets[frame.pts].is_key:
                entries.append(EntryPoint(frames, frame.pts, frame.pts, packets[frame.pts].bookmark))
            frames += 1
    return frames, entries, orientation


def _orientation(frame: Any) -> tuple[int, ...]:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return _UPRIGHT
    return tuple(np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]].tolist())
