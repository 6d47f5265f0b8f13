"""Reads exact frames of a video, in any order. Frame N is the Nth that a player shows."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from merbench import Array, Clip, InputError
from merbench.media.depth import in_eight_bits
from merbench.media.video_index import (
    Bookmark,
    EntryPoint,
    VideoInfo,
    decode,
    open_video,
    packets_of,
    probe_video,
    video_errors,
)

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv"})
"""The endings of the files that count as videos."""
# A seek may land after its target, so each further attempt aims earlier by so many seconds.
_SEEK_EARLIER = (0, 1, 8, 64)
_MOST_B_FRAMES = 16
_PREDICTED = 2  # FFmpeg's code for a P-frame.
# Codes of ITU-T H.273: the colours of BT.2020 and P3, the two curves of HDR video, and an ordinary screen.
_WIDE_PRIMARIES, _HDR_TRANSFERS, _BT709 = (9, 10, 11, 12), (16, 18), 1
_LARGE_PIXELS = 1_000_000
_this_thread = threading.local()


def clip_from_video(
    path: Path, first: int, last: int, fps: float | None, info: VideoInfo | None = None, count_from: int = 0
) -> Clip:
    """A clip whose frames are decoded when they are asked for.

    Parameters
    ----------
    path : Path
        The video file.
    first, last : int
        The clip's first and last frame. Both are included.
    fps : float or None
        The frames in one second, which the clip gets as its `fps`.
    info : VideoInfo, optional
        What `probe_video` found. With it, a worker need not look through the file again.
    count_from : int
        The number of the video's first frame.
    """
    reader = VideoReader(path, info or probe_video(path))
    frames = in_eight_bits(last - first + 1, lambda t: reader.read(first - count_from + t), path)
    return Clip(frames, fps, times=np.arange(first, last + 1))


class VideoReader:
    """Decodes onwards where it can, and otherwise from the last entry point before the wanted frame.

    Parameters
    ----------
    path : Path
    info : VideoInfo
    """

    def __init__(self, path: Path, info: VideoInfo) -> None:
        self._path, self._info = path, info
        self._container: Any = None
        self._frames: Iterator[Any] = iter(())
        self._number: int | None = None
        self._frame: Any = None

    def read(self, number: int) -> Array:
        """The frame of that `number`, counted from 0: upright, RGB, and uint8 unless the video has 16 bits."""
        problem = f"frame {number} of {self._path} can't be decoded. The file may be damaged or cut short"
        with video_errors(problem):
            if not 0 <= number < self._info.frames or not self._go_to(number):
                raise InputError(f"{problem}.")
            return _upright(_pixels(self._frame), self._info.orientation)

    def _go_to(self, number: int) -> bool:
        entry = self._info.entry_points[self._info.entry_for(number)]
        # If decoding fails, the position stays unknown, and the next read starts afresh.
        at, self._number = self._number, None
        if at is None or at > number or self._frame.pts < entry.start - 1:
            if not self._enter(entry) and not self._enter(entry._replace(start=0, bookmark=None)):
                return False
            at = entry.frame
        for current in range(at + 1, number + 1):
            self._frame = next(self._frames, None)
            # A frame that the decoder left out would shift the numbers of all later ones.
            if self._frame is None or (current == entry.frame and not entry.begins_with(self._frame.pts)):
                return False
        self._number = number
        return True

    def _enter(self, entry: EntryPoint) -> bool:
        """Decode up to the entry point's frame, and say whether that worked."""
        packets = islice(self._packets_from(entry.bookmark, entry.start), self._info.packets - entry.start)
        self._frames = decode(self._container, packets, entry.start, hurry_until=entry.key - _MOST_B_FRAMES)
        # In streamed video, a "key frame" may refresh only a part of the picture. Decoding can't start there.
        is_sound = entry.start == 0
        for frame in self._frames:
            is_sound = is_sound or (frame.pts == entry.start and frame.pict_type != _PREDICTED)
            if entry.begins_with(frame.pts):
                self._frame = frame
                return is_sound
            if frame.pts > entry.key + _MOST_B_FRAMES:
                break
        return False

    def _packets_from(self, bookmark: Bookmark | None, start: int) -> Iterator[Any]:
        if bookmark and (packets := self._seek(bookmark)):
            return islice(packets, start - bookmark.packet, None)
        self._open()
        return islice(packets_of(self._container), start, None)

    def _seek(self, bookmark: Bookmark) -> Iterator[Any] | None:
        """The packets from the bookmark on, or None if no seek finds it."""
        import av

        if self._container is None:
            self._open()
        stream = self._container.streams.video[0]
        for seconds in _SEEK_EARLIER:
            try:
                self._container.seek(bookmark.time - int(seconds / stream.time_base), stream=stream)
            except av.FFmpegError:
                return None
            packets = packets_of(self._container)
            found = next((packet for packet in packets if (packet.pos or 0) >= bookmark.position), None)
            if found is not None and (found.pos, found.size) == (bookmark.position, bookmark.size):
                return chain([found], packets)
        return None

    def _open(self) -> None:
        if self._container is not None:
            self._close()
        self._container = open_video(self._path)
        # PyAV's objects refer to each other, so the file would stay open until the next garbage collection.
        self._close: weakref.finalize[[], VideoReader] = weakref.finalize(self, self._container.close)


def _pixels(frame: Any) -> Array:
    """The options give the very values that OpenCV gives, on which saved models may have been trained."""
    import cv2
    from av.video.reformatter import VideoReformatter

    # Setting up a converter for HDR video takes a second, so it is kept. It can't be shared between threads.
    if not hasattr(_this_thread, "converter"):
        _this_thread.converter = VideoReformatter()
    # Several threads only slow a small frame down.
    convert = partial(_this_thread.converter.reformat, frame, threads=int(frame.width * frame.height < _LARGE_PIXELS))
    bits = frame.format.components[0].bits
    if bits == 16:
        return convert(format="rgb48le").to_ndarray().copy()
    is_wide = frame.color_primaries in _WIDE_PRIMARIES or frame.color_trc in _HDR_TRANSFERS
    if bits == 8 and not is_wide and not frame.format.is_rgb:
        return np.ascontiguousarray(convert(format="rgb24", interpolation="BICUBIC").to_ndarray())
    # For other frames, FFmpeg's conversions to RGB and to BGR differ slightly.
    screen = {"dst_color_primaries": _BT709, "dst_color_trc": _BT709, "threads": 0} if is_wide else {}
    return cv2.cvtColor(convert(format="bgr24", interpolation="BICUBIC", **screen).to_ndarray(), cv2.COLOR_BGR2RGB)


def _upright(image: Array, orientation: tuple[int, ...]) -> Array:
    """The matrix (a, b, c, d) shows the stored pixel (x, y) at (a x + c y, b x + d y)."""
    import cv2

    a, b, c, d = orientation
    if abs(b) > abs(a):
        image, a, d = cv2.transpose(image), c, b
    image = cv2.flip(image, 1) if a < 0 else image
    return cv2.flip(image, 0) if d < 0 else image
