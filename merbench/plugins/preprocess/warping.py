"""Resamples a whole clip through one map, so that aligning it adds no motion."""

from collections.abc import Callable

import numpy as np

from merbench import Array, Clip
from merbench.motion import resize

# (N, 2) points of the output → where each lies in the input
PointMap = Callable[[Array], Array]


def affine_map(matrix: Array) -> PointMap:
    """`matrix` is (3, 2), and acts on rows (x, y, 1)."""
    return lambda points: points @ matrix[:2] + matrix[2]


def moved_back(points: Array | None, matrix: Array) -> Array | None:
    """Points of the input, in the output of `affine_map`."""
    return None if points is None else (points - matrix[2]) @ np.linalg.inv(matrix[:2])


def warped(clip: Clip, to_source: PointMap, height: int, width: int, landmarks: Array | None) -> Clip:
    """Samples on a finer grid and then shrinks by area, so that a large face doesn't alias."""
    import cv2

    corners = to_source(np.array([[0.0, height / 2], [width, height / 2]]))
    fineness = int(np.clip(round(np.linalg.norm(corners[1] - corners[0]) / width + 0.25), 1, 8))
    y, x = (np.indices((height * fineness, width * fineness)) + 0.5) / fineness - 0.5
    grid = to_source(np.column_stack([x.ravel(), y.ravel()])).reshape(*x.shape, 2).astype(np.float32)

    def sample(image: Array, interpolation: int = cv2.INTER_CUBIC) -> Array:
        fine = cv2.remap(image, grid[..., 0], grid[..., 1], interpolation, borderMode=cv2.BORDER_REPLICATE)
        return resize(fine, height, width)

    mask = None if clip.mask is None else sample(clip.mask.astype(np.float32), cv2.INTER_LINEAR) >= 0.5
    return clip.map(sample).replace(landmarks=landmarks, mask=mask)
