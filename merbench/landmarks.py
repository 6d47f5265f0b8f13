"""The 68-point layout: jaw 0–16, brows 17–26, nose 27–35, eyes 36–47, mouth 48–67. Points are (x, y) in pixels."""

import numpy as np

from merbench import Array, InputError
from merbench.core.data.symmetry import PARTNERS_OF_68 as PARTNERS_OF_68

__all__ = ["HOW_TO_GET", "MEAN_SHAPE", "PARTNERS_OF_68", "five_points", "mean_shape", "required", "unless_cropped"]

HOW_TO_GET = 'Put "face-mesh" under preprocess before it (after: merbench fetch face-mesh)'
"""A sentence for error messages, which tells the user how to get landmarks."""

# The landmarks of the left half of the 68-point layout.
_LEFT = {
    0: (0.02, 0.30), 1: (0.03, 0.42), 2: (0.05, 0.54), 3: (0.08, 0.65), 4: (0.13, 0.76), 5: (0.20, 0.85),
    6: (0.29, 0.92), 7: (0.39, 0.965), 8: (0.5, 0.98),
    17: (0.10, 0.19), 18: (0.16, 0.15), 19: (0.24, 0.135), 20: (0.32, 0.145), 21: (0.40, 0.17),
    27: (0.5, 0.27), 28: (0.5, 0.35), 29: (0.5, 0.43), 30: (0.5, 0.51), 31: (0.40, 0.57), 32: (0.45, 0.585),
    33: (0.5, 0.595),
    36: (0.18, 0.28), 37: (0.235, 0.252), 38: (0.305, 0.252), 39: (0.36, 0.285), 40: (0.305, 0.303), 41: (0.235, 0.303),
    48: (0.31, 0.735), 49: (0.38, 0.705), 50: (0.45, 0.688), 51: (0.5, 0.697), 57: (0.5, 0.805), 58: (0.44, 0.80),
    59: (0.37, 0.78), 60: (0.34, 0.737), 61: (0.45, 0.732), 62: (0.5, 0.735), 66: (0.5, 0.745), 67: (0.45, 0.742),
}  # fmt: skip


def _mean_shape() -> Array:
    points = _LEFT | {right: (1 - _LEFT[left][0], _LEFT[left][1]) for left, right in PARTNERS_OF_68.items()}
    return np.array([points[i] for i in range(68)])


MEAN_SHAPE = _mean_shape()
"""The (68, 2) landmarks of a cropped face, as fractions of its width and height. It is a sketch, and not learned."""


def mean_shape(height: int, width: int) -> Array:
    """Give the landmarks of a typical cropped face. They are a sketch, and were not learned from any database.

    Parameters
    ----------
    height, width : int
        The size of the crop, in pixels.

    Returns
    -------
    (68, 2) array
        x and y, in pixels.
    """
    return MEAN_SHAPE * (width, height) - 0.5


def five_points(landmarks: Array) -> Array:
    """Reduce landmarks to MTCNN's five: the eyes, the tip of the nose, and the corners of the mouth.

    Parameters
    ----------
    landmarks : (68, 2) or (5, 2) array
        x and y. Five are returned as they are.

    Returns
    -------
    (5, 2) array
        x and y, in the same unit.
    """
    if len(landmarks) == 5:
        return landmarks
    return np.vstack([landmarks[36:42].mean(axis=0), landmarks[42:48].mean(axis=0), landmarks[[30, 48, 54]]])


def required(landmarks: Array | None, *, five_will_do: bool = False) -> Array:
    """Give a clip's 68 landmarks as floats, or raise an `InputError` that says how to get them.

    Parameters
    ----------
    landmarks : (N, 2) array or None
        What the clip or the flow has as its `landmarks`.
    five_will_do : bool
        Also accept MTCNN's five.
    """
    if landmarks is None:
        raise InputError(f"it needs landmarks. {HOW_TO_GET}, or give the dataset's `landmarks`.")
    if len(landmarks) != 68 and not (five_will_do and len(landmarks) == 5):
        raise InputError(f"it needs 68 landmarks, and the clip has {len(landmarks)}. {HOW_TO_GET}.")
    return np.asarray(landmarks, dtype=np.float64)


def unless_cropped(landmarks: Array | None, width: int) -> Array | None:
    """Give a clip's 68 landmarks, or None for a method to take the frame for a cropped face.

    Raises `InputError` if there are five landmarks, and they show that the face is only a part of the frame.

    Parameters
    ----------
    landmarks : (N, 2) array or None
        What the clip or the flow has as its `landmarks`.
    width : int
        The width of the frame, in pixels.
    """
    if landmarks is None:
        return None
    if len(landmarks) == 5:
        eyes = np.asarray(landmarks[:2], dtype=np.float64)
        # In a cropped face, the eyes are 0.46 of the width apart, and have the middle of the frame between them.
        if np.linalg.norm(eyes[1] - eyes[0]) < width / 5 or not eyes[:, 0].min() < width / 2 < eyes[:, 0].max():
            raise InputError(
                "it needs 68 landmarks or a cropped face, and the clip has 5 landmarks in a wider picture. Put "
                '"procrustes" before it, or get 68 from "face-mesh".'
            )
    return np.asarray(landmarks) if len(landmarks) == 68 else None
