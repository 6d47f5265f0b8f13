"""Registration: onto a common face by the landmarks, or onto the clip's first frame by correlation."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from merbench import Array, Clip, InputError, LazyFrames
from merbench.landmark_files import read_landmarks
from merbench.landmarks import five_points, mean_shape, required
from merbench.plugins.preprocess.resize import Side
from merbench.plugins.preprocess.warping import PointMap, affine_map, moved_back, warped
from merbench.regions import block_boxes


def fit_affine(template: Array, points: Array) -> Array:
    """The (3, 2) matrix that takes the template closest to the points."""
    matrix, _, rank, _ = np.linalg.lstsq(np.column_stack([template, np.ones(len(template))]), points)
    if rank < 3 or abs(np.linalg.det(matrix[:2])) < 1e-9:
        raise InputError("the landmarks lie on one line")
    return matrix


def fit_similarity(template: Array, points: Array) -> Array:
    """As `fit_affine`, but only turning, scaling and shifting. In complex numbers that is one least-squares factor."""
    source, target = ((shape - shape.mean(axis=0)) @ (1, 1j) for shape in (template, points))
    factor = np.vdot(source, target) / np.vdot(source, source)
    if not abs(factor) > 1e-9:
        raise InputError("the landmarks all lie in one place")
    linear = np.array([[factor.real, factor.imag], [-factor.imag, factor.real]])
    return np.vstack([linear, points.mean(axis=0) - template.mean(axis=0) @ linear])


def fit_lwm(template: Array, points: Array, neighbours: int = 12) -> PointMap:
    """Goshtasby's local weighted mean: a quadratic map around each control point, blended by 1 − 3r² + 2r³."""

    def terms(offsets: Array) -> Array:
        x, y = offsets.T
        return np.column_stack([np.ones(len(x)), x, y, x * x, x * y, y * y])

    fits = []
    for centre in template:
        distances = np.linalg.norm(template - centre, axis=1)
        near = np.argsort(distances, kind="stable")[:neighbours]
        reach = distances[near[-1]]
        fits.append((centre, reach, np.linalg.lstsq(terms((template[near] - centre) / reach), points[near])[0]))
    fallback = affine_map(fit_affine(template, points))

    def to_source(query: Array) -> Array:
        # A trace of the affine map serves where no weight reaches.
        total = np.full(len(query), 1e-12)
        blend = fallback(query) * total[:, None]
        for centre, reach, coefficients in fits:
            offsets = (query - centre) / reach
            r = np.linalg.norm(offsets, axis=1)
            weight = 1 - 3 * r[r < 1] ** 2 + 2 * r[r < 1] ** 3
            blend[r < 1] += weight[:, None] * (terms(offsets[r < 1]) @ coefficients)
            total[r < 1] += weight
        return blend / total[:, None]

    return to_source


@dataclass(frozen=True)
class Affine:
    """Moves the face onto a template by an affine map, which is fitted to the first frame's landmarks.

    The whole clip goes through that one map. Five landmarks are enough. Motion of the head within the clip stays, and
    "dft" removes that.

    Parameters
    ----------
    height, width : int
        The size of the new frames, in pixels.
    template : Path, optional
        A file with the places that the landmarks are moved to, in pixels of the new frames. By default, a sketch of a
        cropped face.
    """

    needs: ClassVar[tuple[str, ...]] = ("landmarks",)

    height: Side = 170
    width: Side = 140
    template: Path | None = None

    def process(self, clip: Clip) -> Clip:
        template, points = self._template(), required(clip.landmarks, five_will_do=True)
        same = len(template) == len(points)
        matrix = self._fit(template, points) if same else self._fit(five_points(template), five_points(points))
        return warped(clip, affine_map(matrix), self.height, self.width, moved_back(points, matrix))

    def _fit(self, template: Array, points: Array) -> Array:
        return fit_affine(template, points)

    def _template(self) -> Array:
        return read_landmarks(self.template) if self.template else mean_shape(self.height, self.width)


@dataclass(frozen=True)
class Procrustes(Affine):
    """As affine, but the face is only turned, scaled and shifted."""

    def _fit(self, template: Array, points: Array) -> Array:
        return fit_similarity(template, points)


@dataclass(frozen=True)
class LWM(Affine):
    """As affine, but each of the 68 landmarks is brought to its place in the template, by local quadratic maps."""

    def process(self, clip: Clip) -> Clip:
        template = required(self._template())
        return warped(clip, fit_lwm(template, required(clip.landmarks)), self.height, self.width, template)


def correlation_peak(reference: Array, frame: Array, upsample: int) -> Array:
    """The (x, y) shift that puts a grey frame back onto the reference."""
    from skimage.registration import phase_cross_correlation

    window = np.outer(*map(np.hanning, reference.shape)).astype(np.float32)
    fixed, moved = ((image - image.mean()) * window for image in (reference, frame))
    return phase_cross_correlation(fixed, moved, upsample_factor=upsample, normalization=None)[0][::-1]


def correction(reference: Array, frame: Array, upsample: int) -> Array:
    """The head's shift: that of the whole frame, refined by the median over tiles, so that an expression has no say."""
    reference, frame = reference.astype(np.float32), frame.astype(np.float32)
    tiles = [
        box for box in block_boxes(reference.shape, 3 if min(reference.shape) >= 48 else 1) if np.ptp(reference[box])
    ]
    if not tiles or not np.ptp(frame):
        return np.zeros(2)
    total = correlation_peak(reference, frame, upsample).astype(np.float64)
    # The window stays put while the face moves, so each round finds a little less than the shift that is left.
    for _ in range(5):
        moved = shifted(frame, total)
        steps = [correlation_peak(reference[box], moved[box], upsample) for box in tiles if np.ptp(moved[box])]
        total += (step := np.median(steps or [np.zeros(2)], axis=0))
        if np.abs(step).max() < 0.02:
            break
    return total


def shifted(image: Array, shift: Array) -> Array:
    import cv2

    matrix = np.column_stack([np.eye(2), shift])
    return cv2.warpAffine(image, matrix, image.shape[1::-1], flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class DFT:
    """Removes head motion: it shifts each frame back onto the first, by the peak of their cross-correlation.

    Crop the face first. Otherwise a still background counts for more than the head.

    Parameters
    ----------
    upsample : int
        The shift is found to 1/`upsample` of a pixel.
    """

    upsample: PositiveInt = 100

    def process(self, clip: Clip) -> Clip:
        grey = clip.grey().frames
        shift = cache(lambda t: correction(grey[0], grey[t], self.upsample))
        return clip.replace(
            frames=LazyFrames(len(clip), lambda t: shifted(clip.frames[t], shift(t)) if t else clip.frames[0])
        )
