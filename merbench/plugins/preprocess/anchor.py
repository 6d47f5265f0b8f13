"""Ties a tracked face to the cascade, which doesn't drift, without letting in the cascade's jitter."""

import cmath
from collections import deque

import numpy as np

from merbench import Array
from merbench.motion import resize
from merbench.plugins.preprocess.detection import CENTRE, rough_faces
from merbench.plugins.preprocess.rigid_motion import Pose, cut_out

# The search of a whole frame is made on so many pixels.
_SEARCHED_PIXELS = 320 * 240
_MOST_CANDIDATES = 5
# For a closer look, the face's box is made so many pixels wide, in a picture of so many. OpenCV tries fewer
# places for boxes under 40 pixels, so a smaller face would be measured too large.
_FACE, _AROUND = 56, 88
# Errors that are left alone: in the logarithm of the size, the tilt in radians, and x and y as shares of the box.
_TOLERATED = np.array([0.08, 0.06, 0.04, 0.05])
_TOO_FAR = np.array([0.3, np.inf, 0.2, 0.2])
# For each of the four, in a second. A shift of 0.003 is under half a pixel of the usual crop.
_FASTEST = np.array([0.004, 0.004, 0.003, 0.003])


def pose_of(box: Array) -> Pose:
    """The pose of a face with the cascade's `box`, which is (left, top, side)."""
    left, top, side = box
    return Pose(complex(side), complex(left + side * CENTRE[0] - 0.5, top + side * CENTRE[1] - 0.5))


def faces_anywhere(frame: Array) -> list[Pose]:
    """The faces in a grey `frame`, the largest first. Those under half its size are left out."""
    scale = min((_SEARCHED_PIXELS / frame.size) ** 0.5, 1)
    small = resize(frame, round(frame.shape[0] * scale), round(frame.shape[1] * scale))
    faces: list[Pose] = []
    for box in rough_faces(small, step=1.2, votes=1, least=24)[:_MOST_CANDIDATES]:
        pose = pose_of(box / scale)
        if faces and (2 * abs(pose.size) < abs(faces[0].size) or any(is_near(face, pose) for face in faces)):
            continue
        if (step := surely_face_near(frame, pose)) is not None:
            faces.append(pose.moved(step))
    return faces


def is_near(face: Pose, other: Pose) -> bool:
    """Whether the middle of the `other` lies on the `face`."""
    return abs(other.centre - face.centre) < abs(face.size) / 2


def surely_face_near(frame: Array, pose: Pose) -> Pose | None:
    """As `face_near`, but strict enough to start a track. A background has many small patterns that pass for a face."""
    return face_near(frame, pose, votes=8 if 4 * abs(pose.size) > min(frame.shape) else 22)


def face_near(frame: Array, pose: Pose, votes: int = 3) -> Pose | None:
    """The step from a `pose` to the face that the cascade sees there with over so many `votes`, if it sees one."""
    fineness = int(np.clip(abs(pose.size) // _FACE, 1, 6))
    around = cut_out(frame, pose.moved(Pose(1, -0.1j)), _FACE, _AROUND, _AROUND, fineness)
    for box in rough_faces(around, step=1.08, votes=votes, least=41):
        size, centre = pose_of(box)
        return Pose(size / _FACE, (centre - (1 + 1j) * (_AROUND - 1) / 2) / _FACE - 0.1j)
    return None


class Anchor:
    """Collects the errors of a track, and gives the slow drift that takes them away.

    Parameters
    ----------
    fps : float
    """

    def __init__(self, fps: float) -> None:
        self._fps = fps
        self._errors: deque[Array] = deque(maxlen=7)
        self._wanted, self._speed = np.zeros(4), np.zeros(4)
        self.is_far_off = False

    def measure(self, step: Pose, tilt: float) -> None:
        """Take note of the `step` from the crop to the face, and of the face's `tilt` in the crop, in radians."""
        self._errors.append(np.array([np.log(abs(step.size)), tilt, step.centre.real, step.centre.imag]))
        if len(self._errors) > 2:
            error = np.median(self._errors, axis=0)
            excess = error - np.clip(error, -_TOLERATED, _TOLERATED)
            self._wanted = np.clip(excess / 4, -_FASTEST, _FASTEST)
            self.is_far_off = bool((np.abs(error) > _TOO_FAR).any())

    def drift(self) -> Pose:
        """The correction for one frame. Its speed takes about a second to change."""
        self._speed += (self._wanted - self._speed) / max(self._fps, 1)
        size, tilt, x, y = (self._speed / self._fps).tolist()
        return Pose(cmath.exp(complex(size, tilt)), complex(x, y))
