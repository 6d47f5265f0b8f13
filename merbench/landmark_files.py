"""Reads the landmarks that other programs found: OpenFace's CSV, a .pts file, a plain table, or an array."""

import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cached

from merbench import Array, Clip, InputError, Lazy
from merbench.landmark_frames import FrameSource, Numbering, row_of_first_frame
from merbench.media import ARRAY_SUFFIXES, ArrayFile
from merbench.media.files import version_of
from merbench.tables import TABLE_SUFFIXES, Record, Sheet, Table, column_key, find_table, read_sheets

__all__ = ["LANDMARK_SUFFIXES", "read_landmarks"]

LANDMARK_SUFFIXES = TABLE_SUFFIXES | ARRAY_SUFFIXES | {".pts", ".txt"}
"""The endings of the files that `read_landmarks` reads."""
_NUMBER = re.compile(r"[-+−]?\d*[.,]?\d+([eE][-+]?\d+)?")
_COUNTS = (5, 66, 68)
_KEPT_BYTES = 2**27
_parsing = threading.Lock()


@dataclass(frozen=True)
class _Parsed:
    """A file's `points` as (frames, N, 2). `problems` says why some of those rows can't be used."""

    points: Array
    numbering: Numbering
    problems: dict[int, str]


def with_landmarks(content: Lazy, path: Path, source: FrameSource) -> Clip:
    """A clip with the points of its first frame.

    Parameters
    ----------
    content : Lazy
        Gives the clip.
    path : Path
        The file of landmarks.
    source : FrameSource
        Where the clip lies in its video or folder.
    """
    clip = content.load()
    points = _read(path, source)
    height, width = clip.frames[0].shape[:2]
    x, y = np.median(points, axis=0)
    if not (0 <= x < width and 0 <= y < height) or np.ptp(points, axis=0).min() < 2:
        raise InputError(f"the points in {path} are not pixels of a face in these {width}×{height} frames")
    return clip.replace(landmarks=points)


def read_landmarks(path: Path, position: int = 0, frames: int = 1) -> Array:
    """Read the landmarks of a clip's first frame from a file: OpenFace's CSV, a .pts file, a table or an array.

    DRMF's 66 points lack the inner corners of the mouth, which are put between their neighbours.

    Parameters
    ----------
    path : Path
        The file. One with a row for each frame may cover the clip, or the whole video that the clip is part of.
    position : int
        The position of the clip's first frame in the video, from 0.
    frames : int
        The length of the clip, in frames.

    Returns
    -------
    (68, 2) or (5, 2) array
        x and y, in pixels.
    """
    rows = len(_parsed(path).points)
    video = range(max(rows, position + frames))
    return _read(path, FrameSource.of(video, video[position : position + frames]))


def _read(path: Path, source: FrameSource) -> Array:
    parsed = _parsed(path)
    row = row_of_first_frame(path, len(parsed.points), parsed.numbering, source)
    if row in parsed.problems:
        raise InputError(parsed.problems[row])
    points = parsed.points[row].copy()
    if len(points) not in _COUNTS or not np.isfinite(points).all():
        raise InputError(f"{path} holds {np.isfinite(points).all(axis=1).sum()} points. Give 68, 66 or 5.")
    if len(points) == 66:
        corners = [
            (2 * points[outer] + points[inner].mean(axis=0)) / 3 for outer, inner in ((48, [60, 65]), (54, [62, 63]))
        ]
        points = np.insert(points, [60, 63], corners, axis=0)
    return points


def _parsed(path: Path) -> _Parsed:
    # Without the lock, threads that read clips of one video would each parse its file.
    with _parsing:
        return _parse(path.absolute(), version_of(path))


@cached(LRUCache(_KEPT_BYTES, getsizeof=lambda parsed: min(parsed.points.nbytes, _KEPT_BYTES)))
def _parse(path: Path, version: tuple[int, ...]) -> _Parsed:
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return _Parsed(_from_array(path), Numbering(), {})
    if path.suffix.lower() == ".pts":
        return _Parsed(_plain(path)[None] - 1, Numbering(), {})  # The format counts pixels from 1.
    sheets = read_sheets(path)
    keys = {column_key(cell) for sheet in sheets for _, cells in sheet.lines[:20] for cell in cells}
    if {"x1", "y1"} <= keys:
        return _wide(find_table(sheets, ("x_1", "y_1"), optional=("frame",), repeats=True))
    if {"x", "y"} <= keys:
        return _long(find_table(sheets, ("x", "y"), optional=("frame",)))
    return _Parsed(_plain(path)[None], Numbering(), {})


def _from_array(path: Path) -> Array:
    arrays = [np.squeeze(array) for array in ArrayFile(path).numbers().values()]
    fitting = [a for a in arrays if a.ndim in (2, 3) and a.shape[-2] in _COUNTS and a.shape[-1] in (2, 3)]
    if len(fitting) != 1:
        raise InputError(f"{path} must hold one array of the shape (68, 2), or (frames, 68, 2)")
    points = np.array(fitting[0][..., :2], np.float64, ndmin=3)
    return points - 1 if path.suffix.lower() == ".mat" else points  # MATLAB counts pixels from 1.


def _wide(table: Table) -> _Parsed:
    """A row for each frame, with the columns x_0, x_1, … and y_0, y_1, …"""
    rows = table.records
    if len({row.get("face_id") or row.get("face") for row in rows}) > 1:
        raise InputError(f"{rows[0].sheet.path} holds several faces. Keep the rows of one.")
    # OpenFace's X_0 and Y_0 are millimetres. They come after x_0 and y_0, and the first of a name counts.
    numbers = sorted({int(m[1]) for name in table.header if (m := re.fullmatch(r"x(\d+)", column_key(name)))})
    columns = [f"{axis}_{number}" for number in numbers for axis in "xy"]
    points, problems = np.full((len(rows), len(columns)), np.nan), {}
    for i, row in enumerate(rows):
        try:
            if row.get("success") and not row.number("success"):
                raise row.error("no face was found in the clip's first frame")
            points[i] = _numbers(row, columns)
        except InputError as error:
            problems[i] = str(error)
    return _Parsed(points.reshape(len(rows), -1, 2), _numbering(table, rows), problems)


def _numbers(row: Record, columns: list[str]) -> list[float]:
    # A long file has millions of cells, so the careful reading is kept for the rows that need it.
    with suppress(ValueError, LookupError):
        return [float(row.cells[row.positions[column.replace("_", "")]]) for column in columns]
    return [row.number(column) for column in columns]


def _long(table: Table) -> _Parsed:
    """A row for each point, perhaps of several frames."""
    by_frame = defaultdict(list)
    for row in table.records:
        by_frame[row.get("frame")].append(row)
    frames = list(by_frame.values())
    if odd := next((rows for rows in frames if len(rows) != len(frames[0])), None):
        raise odd[0].error(f"this frame has {len(odd)} points, and the first has {len(frames[0])}. Keep one face.")
    points = np.array([[_numbers(row, ["x", "y"]) for row in rows] for rows in frames])
    return _Parsed(points, _numbering(table, [rows[0] for rows in frames]), {})


def _numbering(table: Table, rows: Sequence[Record]) -> Numbering:
    if not table.has("frame") or len(rows) == 1:
        return Numbering()
    return Numbering(
        np.array([row.whole_number("frame") for row in rows]),
        by_openface=table.has("success"),
        # OpenFace gives every image of a folder the time 0.
        of_images=table.has("success") and table.has("timestamp") and not any(row.number("timestamp") for row in rows),
    )


def _plain(path: Path) -> Array:
    """One point on each line. Lines of other text, such as a title or the braces of a .pts file, are passed over."""
    rows = max(map(_pairs, read_sheets(path, separators=",;\t| ")), key=len)
    return np.array([[row.number("x"), row.number("y")] for row in rows]).reshape(-1, 2)


def _pairs(sheet: Sheet) -> list[Record]:
    pairs = [(line, filled) for line, cells in sheet.lines if len(filled := [cell for cell in cells if cell]) == 2]
    return [Record(sheet, line, pair, {"x": 0, "y": 1}) for line, pair in pairs if all(map(_NUMBER.fullmatch, pair))]
