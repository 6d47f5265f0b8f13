"""Reads the landmarks that other programs found: OpenFace's CSV, a .pts file, or a plain table."""

import re
from pathlib import Path

import numpy as np

from merbench import Array, Clip, InputError, Lazy
from merbench.tables import TABLE_SUFFIXES, Record, column_key, read_sheets, read_table

LANDMARK_SUFFIXES = TABLE_SUFFIXES | {".pts", ".txt"}
_NUMBER = re.compile(r"[-+−]?\d*[.,]?\d+([eE][-+]?\d+)?")


def with_landmarks(content: Lazy, path: Path, position: int) -> Clip:
    """`position` is that of the clip's first frame within its video or folder, from 0."""
    clip = content.load()
    points = read_landmarks(path, position, len(clip))
    height, width = clip.frames[0].shape[:2]
    x, y = np.median(points, axis=0)
    if not (0 <= x < width and 0 <= y < height) or np.ptp(points, axis=0).min() < 2:
        raise InputError(f"the points in {path} are not pixels of a face in these {width}×{height} frames")
    return clip.replace(landmarks=points)


def read_landmarks(path: Path, position: int = 0, frames: int = 1) -> Array:
    """68 points, or MTCNN's 5. DRMF's 66 lack the inner corners of the mouth, which are put between their neighbours.

    A file with a row for each frame may cover the clip, which has that many `frames`, or its whole source.
    """
    keys = {column_key(cell) for sheet in read_sheets(path) for _, cells in sheet.lines[:20] for cell in cells}
    if path.suffix.lower() == ".pts":
        points = _plain(path) - 1  # The format counts pixels from 1.
    elif {"x1", "y1"} <= keys:
        points = _wide(path, position, frames)
    elif {"x", "y"} <= keys:
        points = np.array([[row.number("x"), row.number("y")] for row in read_table(path, ("x", "y")).records])
    else:
        points = _plain(path)
    if len(points) == 66:
        corners = [
            (2 * points[outer] + points[inner].mean(axis=0)) / 3 for outer, inner in ((48, [60, 65]), (54, [62, 63]))
        ]
        points = np.insert(points, [60, 63], corners, axis=0)
    if len(points) not in (5, 68) or not np.isfinite(points).all():
        raise InputError(f"{path} holds {np.isfinite(points).all(axis=1).sum()} points. Give 68, 66 or 5.")
    return points


def _wide(path: Path, position: int, frames: int) -> Array:
    table = read_table(path, ("x_1", "y_1"), repeats=True)
    rows = table.records
    if len({row.get("face_id") or row.get("face") for row in rows}) > 1:
        raise InputError(f"{path} holds several faces. Keep the rows of one.")
    if len(rows) not in (1, frames):
        counted = (
            [row for row in rows if row.whole_number("frame") == position + 1]
            if table.has("frame")
            else rows[position:]
        )
        if not counted:
            raise InputError(f"{path} has no row for frame {position + 1}, where the clip starts")
        rows = counted
    if rows[0].get("success") and not rows[0].number("success"):
        raise rows[0].error("no face was found in the clip's first frame")
    # OpenFace's X_0 and Y_0 are millimetres. They come after x_0 and y_0, and the first of a name counts.
    numbers = sorted({int(m[1]) for name in table.header if (m := re.fullmatch(r"x(\d+)", column_key(name)))})
    return np.array([[rows[0].number(f"{axis}_{number}") for axis in "xy"] for number in numbers])


def _plain(path: Path) -> Array:
    """One point on each line. Lines of other text, such as a title or the braces of a .pts file, are passed over."""
    readings = []
    for sheet in read_sheets(path, separators=",;\t| "):
        pairs = [(line, filled) for line, cells in sheet.lines if len(filled := [cell for cell in cells if cell]) == 2]
        rows = [
            Record(sheet, line, pair, {"x": 0, "y": 1}) for line, pair in pairs if all(map(_NUMBER.fullmatch, pair))
        ]
        readings.append(rows)
    return np.array([[row.number("x"), row.number("y")] for row in max(readings, key=len)]).reshape(-1, 2)
