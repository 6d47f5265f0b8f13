"""Draws faces, and the motion of their action units. Positions are fractions of the image, x then y."""

from dataclasses import dataclass

import numpy as np

from merbench import Array
from merbench.landmarks import MEAN_SHAPE, PARTNERS_OF_68


@dataclass(frozen=True)
class ActionUnit:
    """Pulls the skin around a landmark of the left half, and its mirror image, in one direction."""

    landmark: int
    direction: tuple[float, float]
    reach: float


ACTION_UNITS = {
    1: ActionUnit(21, (0.0, -1.0), 0.08),  # inner brow raiser
    2: ActionUnit(18, (-0.1, -1.0), 0.09),  # outer brow raiser
    4: ActionUnit(20, (0.5, 0.85), 0.09),  # brow lowerer
    5: ActionUnit(38, (0.0, -0.7), 0.05),  # upper lid raiser
    6: ActionUnit(41, (-0.2, -0.7), 0.10),  # cheek raiser
    7: ActionUnit(40, (0.1, -0.6), 0.05),  # lid tightener
    9: ActionUnit(31, (0.1, -0.9), 0.08),  # nose wrinkler
    10: ActionUnit(50, (0.0, -0.9), 0.05),  # upper lip raiser
    12: ActionUnit(48, (-0.7, -0.7), 0.09),  # lip corner puller
    14: ActionUnit(48, (-0.9, 0.0), 0.06),  # dimpler
    15: ActionUnit(48, (-0.1, 1.0), 0.07),  # lip corner depressor
    17: ActionUnit(7, (0.0, -0.9), 0.08),  # chin raiser
    26: ActionUnit(58, (0.0, 0.6), 0.11),  # jaw drop
}


@dataclass(frozen=True)
class Face:
    """`image` is float RGB, and `landmarks` are in its pixels."""

    image: Array
    landmarks: Array


def smooth_noise(rng: np.random.Generator, shape: tuple[int, int], sigma: float) -> Array:
    """Blurred noise with a standard deviation of 1."""
    import cv2

    noise = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), sigma)
    return noise / noise.std()


def draw_face(rng: np.random.Generator, height: int, width: int) -> Face:
    """A person of their own proportions, colours and skin texture."""
    import cv2

    shape = MEAN_SHAPE.copy()
    for part in (slice(17, 27), slice(27, 36), slice(36, 48), slice(48, 68)):
        centre = shape[part].mean(axis=0)
        shape[part] = centre + (shape[part] - centre) * rng.uniform(0.9, 1.1, 2) + (0, rng.normal(0, 0.008))
    landmarks = shape * (width, height) - 0.5
    skin = np.array([1.0, 0.80, 0.68]) * rng.uniform(120, 225) * rng.uniform(0.96, 1.04, 3)
    hair = np.array([1.0, 0.8, 0.6]) * rng.uniform(20, 70)
    canvas = np.full((height, width, 3), rng.uniform(40, 90), np.uint8)

    def fixed(points: Array) -> Array:
        return np.round(points * 16).astype(np.int32)

    def fill(points: Array, colour: Array) -> None:
        cv2.fillPoly(canvas, [fixed(points)], colour.tolist(), cv2.LINE_AA, 4)

    def line(points: Array, colour: Array, thickness: float, *, closed: bool = False) -> None:
        cv2.polylines(
            canvas, [fixed(points)], closed, colour.tolist(), max(round(thickness * width), 1), cv2.LINE_AA, 4
        )

    fill(np.vstack([landmarks[:17], [(0.95 * width, -2), (0.05 * width, -2)]]), skin)
    brow = rng.uniform(0.02, 0.04)
    for start, eye in ((17, landmarks[36:42]), (22, landmarks[42:48])):
        line(landmarks[start : start + 5], hair, brow)
        fill(eye, np.array([230.0, 226, 220]))
        cv2.circle(canvas, fixed(eye.mean(axis=0)).tolist(), round(0.42 * height), hair.tolist(), -1, cv2.LINE_AA, 4)
        line(eye, hair, 0.007, closed=True)
    line(landmarks[27:31], skin * 0.88, 0.02)
    line(landmarks[31:36], skin * 0.55, 0.015)
    fill(landmarks[48:60], skin * (0.85, 0.55, 0.6))
    line(landmarks[60:68], skin * 0.35, 0.007, closed=True)

    scale = width / 140
    texture = 0.04 * smooth_noise(rng, (height, width), 1.3 * scale) + 0.035 * smooth_noise(
        rng, (height, width), 5 * scale
    )
    light = 1 + rng.normal(0, 0.12) * np.linspace(-1, 1, width, dtype=np.float32)
    image = cv2.GaussianBlur(canvas.astype(np.float32), (0, 0), 0.7 * scale) * ((1 + texture) * light)[..., None]
    return Face(image.astype(np.float32), landmarks)


def expression_field(face: Face, strengths: dict[int, tuple[float, float]]) -> Array:
    """(H, W, 2) displacement, given how many pixels each action unit moves the left and the right half."""
    height, width = face.image.shape[:2]
    y, x = np.indices((height, width), dtype=np.float32)
    field = np.zeros((height, width, 2), np.float32)
    for number, sides in strengths.items():
        unit = ACTION_UNITS[number]
        pair = (unit.landmark, PARTNERS_OF_68[unit.landmark])
        for landmark, mirror, strength in zip(pair, (1, -1), sides, strict=True):
            centre_x, centre_y = face.landmarks[landmark].tolist()
            bump = np.exp(-((x - centre_x) ** 2 + (y - centre_y) ** 2) / (2 * (unit.reach * width) ** 2))
            field += bump[..., None] * np.array([mirror * unit.direction[0], unit.direction[1]], np.float32) * strength
    return field


def depth_of(face: Face) -> Array:
    """(H, W): how many pixels nearer to the camera each point of the `face` is than its outline."""
    height, width = face.image.shape[:2]
    y, x = np.indices((height, width), dtype=np.float32)
    dome = 0.25 * (1 - (2 * x / width - 1) ** 2) * (1 - 0.4 * (2 * y / height - 1) ** 2)
    tip_x, tip_y = face.landmarks[30].tolist()
    nose = 0.1 * np.exp(-(((x - tip_x) / (0.09 * width)) ** 2) / 2 - ((y - tip_y) / (0.12 * height)) ** 2 / 2)
    return (width * (dome + nose)).astype(np.float32)


def with_lids_lowered(face: Face, closed: float) -> Array:
    """The image of the `face`, with its upper lids drawn down over the eyes. `closed` goes from 0 to 1."""
    height, width = face.image.shape[:2]
    image, rows = face.image.copy(), np.arange(height, dtype=np.float32)[:, None]
    for eye in (face.landmarks[36:42], face.landmarks[42:48]):
        columns = np.arange(max(int(eye[0, 0]), 0), min(int(eye[3, 0]) + 2, width))
        upper, lower = (np.interp(columns, *eye[lid].T) for lid in ([0, 1, 2, 3], [0, 5, 4, 3]))
        # The skin from the fold down to the lashes is stretched. Below the lashes, the eye stays where it is.
        fold, lashes = upper - 0.035 * height, upper + closed * (lower - upper)
        stretched = fold + (rows - fold) * (upper - fold) / (lashes - fold)
        source = np.where(rows > fold, np.minimum(stretched, upper), rows).clip(0, height - 1.001)
        above, share = source.astype(int), (source % 1)[..., None]
        lid = (1 - share) * face.image[above, columns] + share * face.image[above + 1, columns]
        cover = (lashes + 1.5 - rows).clip(0, 1)[..., None] * min(4 * closed, 1)
        image[:, columns] += cover * (lid - image[:, columns])
    return image
