"""Follows small regions of a face through a video, and takes the head's motion out of theirs."""

from dataclasses import dataclass

import numpy as np

from merbench import Array, Clip
from merbench.motion import resize, resize_points
from merbench.plugins.spotter.common import face_points

# Each region lies at the mean of some landmarks. The number is how far it is behind the tip of the nose on a typical
# face, in widths of the face.
_BROWS = {(18,): 0.24, (19, 20): 0.17, (21,): 0.14, (22,): 0.14, (23, 24): 0.17, (25,): 0.24}
_LOWER_FACE = {(31,): 0.15, (35,): 0.15, (48,): 0.22, (54,): 0.22, (51,): 0.11, (57,): 0.13}
_EYES = {(37, 38): 0.22, (43, 44): 0.22}
# Expressions move these least, so they show what the head does: the nose, the cheeks and the temples.
_STEADY = {
    (27,): 0.15, (28,): 0.11, (29,): 0.06, (30,): 0.02,
    (1, 29): 0.22, (15, 29): 0.22, (1, 2, 30): 0.29, (14, 15, 30): 0.29, (2, 3, 30): 0.29, (13, 14, 30): 0.29,
    (0, 1, 36, 41): 0.35, (15, 16, 45, 46): 0.35,
}  # fmt: skip
_REGIONS = _BROWS | _LOWER_FACE | _EYES | _STEADY
BROWS, MOVING, EYES, STEADY = slice(0, 6), slice(0, 12), slice(12, 14), slice(14, None)
# The weight of each region in the estimate of the head's motion.
_TRUST = np.repeat([0.1, 0, 1], [len(_BROWS | _LOWER_FACE), len(_EYES), len(_STEADY)])

# In pixels: the width to which the face is resized, and the side of a region.
_WIDTH, _SIDE = 134, 17
# A region that is followed forwards and then backwards must end within so many pixels of where it started.
_RETURNS_WITHIN = 0.5
# The regions move with the head. They also creep back to their first places, so that errors don't add up for ever.
_CREEP_SECONDS = 4.0
# Faster video is read at about this rate, which is enough for a micro-expression.
_RATE = 30


@dataclass(frozen=True)
class Tracks:
    """Where each region has moved since the first frame, in widths of the face.

    Attributes
    ----------
    paths : (T, regions, 2) array
        The slices `MOVING` and `EYES` are less all that the head did. `STEADY` is less the head's motion within the
        picture's plane, so it shows turns and nods, even if the picture follows the face.
    turns : (T, 2) array
        How far the head has turned and nodded, in radians.
    lost : (T, regions) bool array
        True where a region could not be followed into that frame. It then keeps its place on the head.
    step : int
        Row t is the video's frame t · step.
    """

    paths: Array
    turns: Array
    lost: Array
    step: int


def head_basis(points: Array, depths: Array) -> Array:
    """Give the eight ways in which a small motion of a rigid head moves its points in the picture.

    Parameters
    ----------
    points : (N, 2) array
        From the middle of the face.
    depths : (N,) array
        In the same unit.

    Returns
    -------
    (N, 2, 8) array
        Two shifts, a zoom and a roll, which lie in the picture's plane; then a turn and a nod; then the two
        ways in which those squeeze a face that is already turned away.
    """
    (x, y), one, zero = points.T, np.ones(len(points)), np.zeros(len(points))
    across, down = [one, zero, x, -y, depths, zero, x, y], [zero, one, y, x, zero, depths, -y, x]
    return np.array([across, down]).transpose(2, 0, 1)


def track_regions(clip: Clip, fps: float) -> Tracks:
    """Add up each region's Lucas–Kanade flow from frame to frame.

    Parameters
    ----------
    clip : Clip
        Its frames are read once, in order.
    fps : float
    """
    clip, step = clip.grey(), max(int(fps / _RATE + 0.1), 1)
    landmarks, shape = face_points(clip), clip.frames[0].shape
    height, width = (max(round(side * _WIDTH / np.ptp(landmarks[:, 0])), 2) for side in shape)
    home = resize_points(np.array([landmarks[list(own)].mean(axis=0) for own in _REGIONS]), shape, height, width)
    assert home is not None
    depths = np.array(list(_REGIONS.values()))
    depths -= depths[STEADY].mean()

    frames = (_texture(resize(frame, height, width)) for frame in clip.frames[::step])
    count = len(range(0, len(clip), step))
    paths, lost = np.zeros((count, len(home), 2), np.float32), np.zeros((count, len(home)), bool)
    turns = np.zeros((count, 2), np.float32)
    places, previous = home.copy(), next(frames)
    for t, frame in enumerate(frames, 1):
        flow, lost[t] = _flow_at(places, previous, frame)
        basis = head_basis((places - places[STEADY].mean(axis=0)) / _WIDTH, depths)
        head = _fit(basis, flow, _TRUST * ~lost[t])
        if lost[t, STEADY].mean() > 0.5:
            lost[t], head[:] = True, 0
        in_plane = basis[..., :4] @ head[:4]
        own = flow - basis @ head
        own[STEADY] = (flow - in_plane)[STEADY]
        turns[t] = turns[t - 1] - head[4:6] / _WIDTH
        paths[t] = paths[t - 1] + np.where(lost[t, :, None], 0, own) / _WIDTH
        places += in_plane + (home - places) * min(step / fps / _CREEP_SECONDS, 1)
        previous = frame
    return Tracks(paths, turns, lost, step)


def _texture(frame: Array) -> Array:
    """Only the fine detail, since a change of the light or the exposure would look like motion."""
    import cv2

    image = frame.astype(np.float32) + 8
    return (128 + 256 * (image / cv2.blur(image, (15, 15)) - 1)).clip(0, 255).astype(np.uint8)


def _flow_at(places: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """The motion of each region in pixels, and whether it was lost."""
    import cv2

    def follow(points: Array, source: Array, target: Array) -> tuple[Array, Array]:
        criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 0.002)
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            source, target, points, points.copy(), winSize=(_SIDE, _SIDE), maxLevel=2, criteria=criteria
        )
        return moved, found.ravel() == 1

    start = places.astype(np.float32)
    there, found = follow(start, first, second)
    back, found_again = follow(there, second, first)
    # A region that reaches over the picture's edge is held back by it.
    inside = ((there >= _SIDE / 4) & (there <= np.array(first.shape[::-1]) - 1 - _SIDE / 4)).all(axis=1)
    followed = found & found_again & inside & (np.linalg.norm(back - start, axis=1) < _RETURNS_WITHIN)
    return np.where(followed[:, None], there - (start + back) / 2, 0), ~followed


def _fit(basis: Array, flow: Array, trust: Array) -> Array:
    """Least squares, repeated with less weight for the regions that move in another way than the rest."""
    A, b, weights = basis.reshape(-1, basis.shape[2]), flow.ravel(), trust
    # It keeps the answer small when few regions are left.
    ridge = np.diag([1e-6, 1e-6, *[1e-3] * 6])
    for _ in range(4):
        weighted = A.T * np.repeat(weights, 2)
        head = np.linalg.solve(weighted @ A + ridge * (weights.mean() + 1e-9), weighted @ b)
        errors = np.square(flow - basis @ head).sum(axis=1)
        weights = trust / (1 + errors / (np.median(errors[STEADY]) + 1e-4))
    return head
