"""What SOFTNet and MEAN see: a small picture of the motion of the brows and the mouth, for each frame."""

import numpy as np

from merbench import Array, Clip, FlowEstimator
from merbench.plugins.spotter.face_flow import windows

SIDE = 42
# The value that stands for no motion.
ZERO = 128
# The paper gives its margins in pixels of a face of this size.
_PAPER_SIZE = 128


def motion_images(face: Clip, k: int, estimator: FlowEstimator) -> Array:
    """Picture the flow from each frame i to the frame i + k.

    Parameters
    ----------
    face : Clip
        As `square_face` gives it.
    k : int
    estimator : FlowEstimator

    Returns
    -------
    (frames − k, 42, 42, 3) uint8 array
        See `MotionImage`.
    """
    assert face.landmarks is not None
    picture = MotionImage(face.landmarks, len(face.frames[0]))
    images = np.empty((max(len(face) - k, 0), SIDE, SIDE, 3), np.uint8)
    for i, window in enumerate(windows(face, k + 1)):
        images[i] = picture.of(estimator.estimate(window[0], window[-1]))
    return images


class MotionImage:
    """Turns a flow field into three planes: p, q and the strain, each less its mean at the top of the nose.

    The eyes are blanked. The upper half shows the brows, and the lower half the mouth. Each plane is scaled so that its
    largest size is 127, and `ZERO` is added. The signs are kept, since MEAN needs them to tell the classes apart.

    Parameters
    ----------
    points : (68, 2) array
    size : int
        The side of the square face, in pixels.
    """

    def __init__(self, points: Array, size: int) -> None:
        import cv2

        def box(left: float, top: float, right: float, bottom: float, margin: float) -> tuple[slice, slice]:
            margin *= size / _PAPER_SIZE
            x, y = (min(max(round(edge - margin), 0), size - 1) for edge in (left, top))
            return slice(y, max(round(bottom + margin), y + 1)), slice(x, max(round(right + margin), x + 1))

        x, y = points.T
        self._nose = box(x[28], y[28], x[28] + 1, y[28] + 1, 5)
        self._brows = box(x[17], min(y[19], y[24]), x[26], max(y[41], y[46]), 12)
        self._mouth = box(x[60], y[50], x[64], y[57], 12)
        outwards = np.array([(-1, 0), (0, -1), (0, -1), (1, 0), (0, 1), (0, 1)]) * 15 * size / _PAPER_SIZE
        self._shown = np.ones((size, size, 3), np.float32)
        for eye in (points[36:42], points[42:48]):
            cv2.fillPoly(self._shown, [np.rint(eye + outwards).astype(np.int32)], (0, 0, 0))

    def of(self, flow: Array) -> Array:
        """Give the (42, 42, 3) uint8 picture of one (size, size, 2) `flow`."""
        import cv2

        p, q = cv2.split(flow)
        (dp_dy, dp_dx), (dq_dy, dq_dx) = np.gradient(p), np.gradient(q)
        planes = cv2.merge([p, q, np.sqrt(dp_dx**2 + dq_dy**2 + (dp_dy + dq_dx) ** 2 / 2)])
        planes = (planes - planes[self._nose].mean(axis=(0, 1))) * self._shown
        image = np.vstack([cv2.resize(planes[part], (SIDE, SIDE // 2)) for part in (self._brows, self._mouth)])
        # Below a ten-thousandth of a pixel, there are only rounding errors.
        largest = np.maximum(np.abs(image).max(axis=0).max(axis=0), 1e-4)
        return np.rint(ZERO + 127 * image / largest).astype(np.uint8)
