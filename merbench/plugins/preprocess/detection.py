"""Finds a face and its eyes with the cascades that come with OpenCV."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from merbench import Array, Clip, InputError
from merbench.motion import resize

Several = Literal["refuse", "largest"]

# The cascade's square cuts off the chin. This share of its width runs from cheek to cheek, and this point of it is
# the middle of the face.
CHEEKS, CENTRE = 0.92, (0.5, 0.6)
_SEARCH_SIDE = 640
_FACE_SIDE = 200


@cache
def _cascade(name: str) -> Any:
    import cv2.data

    # On Windows, OpenCV can't open a path with letters outside ASCII, such as many users' home folders.
    text = (Path(cv2.data.haarcascades) / f"haarcascade_{name}.xml").read_text(encoding="latin-1")
    storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    cascade = cv2.CascadeClassifier()
    cascade.read(storage.getFirstTopLevelNode())
    return cascade


def tried_frames(clip: Clip) -> Iterator[Array]:
    """The first frame and, for when the eyes are shut in it, two more."""
    return (clip.grey().frames[t] for t in sorted({0, len(clip) // 2, len(clip) - 1}))


def faces_in(frame: Array) -> list[Array]:
    """Square boxes (left, top, side), the largest first. What is under half its side is background, and is dropped."""
    scale = min(_SEARCH_SIDE / max(frame.shape), 1)
    small = resize(frame, round(frame.shape[0] * scale), round(frame.shape[1] * scale))
    found = _cascade("frontalface_alt2").detectMultiScale(small, 1.08, 4, minSize=(30, 30))
    kept: list[Array] = []
    for box in sorted((np.array(box[:3]) / scale for box in found), key=lambda box: (-box[2], box[0], box[1])):
        centre = box[:2] + box[2] / 2
        within = any(((other[:2] < centre) & (centre < other[:2] + other[2])).all() for other in kept)
        if not kept or (2 * box[2] >= kept[0][2] and not within):
            kept.append(box)
    return kept


def rough_faces(image: Array, *, step: float, votes: int, least: int) -> list[Array]:
    """Boxes (left, top, side) with over so many `votes`, the largest first. Sides grow from `least` by `step` times."""
    found = _cascade("frontalface_alt2").detectMultiScale(image, step, votes, minSize=(least, least))
    return sorted((np.array(box[:3], float) for box in found), key=lambda box: (-box[2], box[0], box[1]))


def is_all_face(frame: Array) -> bool:
    """The cascade needs room around a face, so a tight crop is given some."""
    height, width = frame.shape
    if not 0.9 <= height / width <= 1.5:
        return False
    small = resize(frame, round(96 * height / width), 96)
    return any(box[2] >= 0.85 * 96 for box in faces_in(np.pad(small, 32, mode="edge"))[:1])


def refuse_several(faces: int, several: Several) -> None:
    """Raise an error if there are more `faces` than one, unless `several` allows it."""
    if faces > 1 and several == "refuse":
        raise InputError(f'it found several faces ({faces}). Crop the video, or set several = "largest".')


def only_face(frame: Array, several: Several) -> Array | None:
    boxes = faces_in(frame)
    refuse_several(len(boxes), several)
    return boxes[0] if boxes else None


def face_of(clip: Clip, several: Several) -> Array:
    for frame in tried_frames(clip):
        if (box := only_face(frame, several)) is not None:
            return box
    raise InputError("it found no face. If the frames are cropped already, remove this step; or `exclude` the clip.")


def eyes_in(frame: Array, several: Several) -> Array | None:
    """The centres of the left and the right eye, as seen. A frame in which no face is found may be one."""
    box = only_face(frame, several)
    left, top, side = (0, 0, frame.shape[1]) if box is None else box.round().astype(int)
    upper = frame[top : top + (frame.shape[0] if box is None else side) * 3 // 5, left : left + side]
    scale = _FACE_SIDE / upper.shape[1]
    upper = resize(upper, max(round(len(upper) * scale), 1), _FACE_SIDE)
    for name in ("eye", "eye_tree_eyeglasses", "lefteye_2splits"):
        boxes, votes = _cascade(name).detectMultiScale2(upper, 1.05, 2, minSize=(22, 22), maxSize=(80, 80))
        ranked = sorted(zip(np.ravel(votes).tolist(), np.reshape(boxes, (-1, 4)).tolist(), strict=True), reverse=True)
        centres = [np.array([x + w / 2, y + h / 2]) for _, (x, y, w, h) in ranked]
        pairs = ((a, b) for a in centres for b in centres if a[0] < _FACE_SIDE / 2 < b[0])
        for a, b in pairs:
            if b[0] - a[0] > _FACE_SIDE / 4 and abs(b[1] - a[1]) < 0.4 * (b[0] - a[0]):
                return np.array([a, b]) / scale + (left, top) - 0.5
    return None
