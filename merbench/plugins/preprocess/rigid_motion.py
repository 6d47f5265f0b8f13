"""Measures how a head moves from frame to frame, to a small part of a pixel.

Points are complex numbers, x + iy, so one product both turns and scales. The face is cut out as a small *patch*, and
compared with a *key* patch from an earlier frame. Errors add up only when the key is replaced.
"""

from typing import NamedTuple

import numpy as np

from merbench import Array

# A patch has so many pixels a side, and the face's box so many.
PATCH, _FACE = 96, 80
_MIDDLE = (PATCH - 1) / 2
# The followed points, from the forehead to the chin, so that no expression moves most of them.
_POINTS = (np.linspace(-0.27, 0.27, 7) + 1j * np.linspace(-0.48, 0.36, 10)[:, None]).ravel()
_PIXELS = (np.column_stack([_POINTS.real, _POINTS.imag]) * _FACE + _MIDDLE).astype(np.float32)
_WINDOW = 9
# The part of a patch that shows only the face.
_INNER = np.s_[16:76, 24:72]
# In pixels of a patch: the usual misfit at which the key is too old, and that at which the face is lost.
_STALE, _LOST = 0.25, 2.0


class Pose(NamedTuple):
    """Where a face is. Its point z lies at the pixel `size` · z + `centre`, and its box is 1 wide.

    Parameters
    ----------
    size : complex
        Its length is the side of the face's box in pixels, and its angle is the tilt of the head.
    centre : complex
        The middle of the face, in pixels.
    """

    size: complex
    centre: complex

    def moved(self, step: "Pose") -> "Pose":
        """This pose after a `step` that is given in the face's own units."""
        return Pose(self.size * step.size, self.size * step.centre + self.centre)


STILL = Pose(1, 0)


def pixel_map(pose: Pose, pixels: float, height: int, width: int) -> Array:
    """The (2, 3) matrix from a `height` × `width` picture, in which the face's box is `pixels` wide, to the frame."""
    step = complex(pose.size) / pixels
    origin = pose.centre - step * complex(width - 1, height - 1) / 2
    return np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])


def cut_out(frame: Array, pose: Pose, pixels: float, height: int, width: int, fineness: int) -> Array:
    """The picture of `pixel_map`. It is sampled `fineness` times finer and then shrunk, so that it doesn't alias."""
    import cv2

    matrix = pixel_map(pose, pixels * fineness, height * fineness, width * fineness)
    # On a finer grid, the cheaper interpolation is as sharp.
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if fineness == 1 else cv2.INTER_LINEAR)
    size = (width * fineness, height * fineness)
    fine = cv2.warpAffine(frame, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return fine if fineness == 1 else cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA)


def patch_of(frame: Array, pose: Pose) -> Array:
    """The face in a grey `frame`, as each pixel's ratio to those around it. A change of light hardly alters that."""
    import cv2

    fineness = 2 if abs(pose.size) < 4 * _FACE else 4
    face = cv2.GaussianBlur(cut_out(frame, pose, _FACE, PATCH, PATCH, fineness).astype(np.float32), (5, 5), 0.8)
    around = cv2.blur(face, (11, 11))
    ratio = (face - around) / (around + 8)
    return cv2.convertScaleAbs(np.tanh(4 * ratio), alpha=127, beta=128)


def likeness(first: Array, second: Array) -> float:
    """The correlation of two patches: 1 if they are the same, and 0 if they are unrelated or one is blank."""
    a, b = (patch[_INNER].astype(np.float32).ravel() - 128 for patch in (first, second))
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1))


def change(first: Array, second: Array) -> float:
    """How much most parts of two patches differ, as a share of their detail. A blink changes too few parts to count."""
    import cv2

    def typical(values: Array) -> float:
        return _median(cv2.resize(values.astype(np.float32), (4, 5), interpolation=cv2.INTER_AREA).ravel())

    first, second = first[_INNER], second[_INNER]
    return typical(cv2.absdiff(first, second)) / (typical(np.abs(first.astype(np.float32) - 128)) + 2)


def tilt_of(patch: Array) -> float:
    """The angle in radians, up to 0.35, by which the face's line of symmetry leans clockwise."""
    import cv2

    angles, scores = np.linspace(-0.35, 0.35, 15), []
    for angle in angles:
        level = cut_out(patch, Pose(np.exp(1j * angle), complex(_MIDDLE, _MIDDLE - 4)), 0.5, 28, 32, 2)
        scores.append(cv2.matchTemplate(level, cv2.flip(level, 1)[:, 4:-4], cv2.TM_CCOEFF_NORMED).max())
    return float(angles[np.argmax(scores)])


class RigidTracker:
    """Follows a face by Lucas–Kanade flow at many points. Points that move on their own, as in a smile, don't count.

    Parameters
    ----------
    frame : (H, W) array
    pose : Pose
        Where the face is in that frame.
    """

    def __init__(self, frame: Array, pose: Pose) -> None:
        self.restart(frame, pose)

    def restart(self, frame: Array, pose: Pose) -> None:
        """Go on from this `pose` in this `frame`."""
        self.pose, self.patch = pose, patch_of(frame, pose)
        self._take_key()

    def follow(self, frame: Array) -> bool:
        """Move `pose` and `patch` on to the next `frame`, and say whether that worked."""
        patch, misfit = patch_of(frame, self.pose), 0.0
        # The flow is most exact where it is smallest, so a large step is measured again.
        for levels in (2, 0):
            step, misfit = self._step_to(patch, levels)
            if misfit > _LOST or not abs(step.size - 1) < 0.25:
                return False
            self.pose = self.pose.moved(step)
            patch = patch_of(frame, self.pose)
            if (abs(step.centre) + abs(step.size - 1) / 3) * _FACE < 1:
                break
        self.patch = patch
        if misfit > _STALE or likeness(self._key, patch) < 0.8:
            self._take_key()
        return True

    def _take_key(self) -> None:
        import cv2

        self._key = self.patch
        columns, rows = _PIXELS.round().astype(int).T
        texture = cv2.cornerMinEigenVal(self._key, _WINDOW)[rows, columns] + 1e-9
        # Smooth skin gives poor flow. But brows and lips must not outvote the rest, since they move on their own.
        self._trust = np.minimum(texture / _median(texture), 1)

    def _step_to(self, patch: Array, levels: int) -> tuple[Pose, float]:
        """The rigid motion from the key to the `patch`, and by how many pixels it misses a typical point."""
        import cv2

        ends, found, _ = cv2.calcOpticalFlowPyrLK(
            self._key,
            patch,
            _PIXELS,
            _PIXELS.copy(),
            winSize=(_WINDOW, _WINDOW),
            maxLevel=levels,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.01),
        )
        kept = found.ravel() == 1
        if 2 * kept.sum() < len(kept):
            return STILL, np.inf
        targets = (ends[kept].astype(np.float64) - _MIDDLE) @ (1, 1j) / _FACE
        return _robust_fit(_POINTS[kept], targets, self._trust[kept])


def _robust_fit(points: Array, targets: Array, trust: Array) -> tuple[Pose, float]:
    """Reweighted least squares. The weights fall smoothly, since a point that is suddenly left out causes a jerk."""
    moves = targets - points
    misses = np.abs(moves - complex(_median(moves.real), _median(moves.imag))) * _FACE
    step = STILL
    for _ in range(8):
        # The scale comes from the third that fits best, since an expression may move half the face.
        tolerance = 2 * np.sort(misses)[len(misses) // 3] + 0.02
        weights = trust / (1 + (misses / tolerance) ** 2) ** 2
        weights /= weights.sum()
        source, target = weights @ points, weights @ targets
        spread = weights * (points - source).conj()
        size = spread @ targets / (spread @ points)
        step = Pose(complex(size), complex(target - size * source))
        misses = np.abs(step.size * points + step.centre - targets) * _FACE
    return step, _median(misses)


def _median(values: Array) -> float:
    """For a few dozen values, this is ten times as fast as NumPy's."""
    return float(np.sort(values)[len(values) // 2])
