"""Local binary patterns, on one image and on three orthogonal planes (Zhao and Pietikäinen 2007)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from merbench import Array, Clip
from merbench.plugins.features.pooling import Pooled, normalised
from merbench.plugins.features.volumes import (
    ALL_PLANES,
    Coder,
    Plane,
    Planes,
    VolumeDescriptor,
    apex_image,
    grey_volume,
    interior,
)

Points = Annotated[int, Field(ge=2, le=16)]
Sampling = Literal["nearest", "bilinear"]


def circle(plane: Plane, points: int, radius: int, time_radius: int) -> Array:
    """The (t, y, x) offset of each neighbour."""
    angles = 2 * np.pi * np.arange(points) / points
    cos, sin, zero = np.cos(angles), np.sin(angles), np.zeros(points)
    axes = {
        "XY": (zero, -radius * sin, radius * cos),
        "XT": (time_radius * sin, zero, radius * cos),
        "YT": (time_radius * cos, -radius * sin, zero),
    }
    return np.column_stack(axes[plane]).round(12)


def nearest(offsets: Array) -> Array:
    return np.floor(offsets + 0.5).astype(np.int64)


def ring(points: int) -> Array:
    """The (y, x) offsets of so many of a pixel's adjacent neighbours."""
    return nearest(circle("XY", points, 1, 0)[:, 1:])


def pattern_codes(image: Array, offsets: Array) -> Array:
    """The code of each pixel that has all its neighbours, at up to eight (y, x) offsets."""
    top, left = np.abs(offsets).max(axis=0)
    height, width = max(len(image) - 2 * top, 0), max(image.shape[1] - 2 * left, 0)
    centre, codes = image[top : top + height, left : left + width], np.zeros((height, width), np.uint8)
    for k, (y, x) in enumerate(offsets):
        codes |= (image[top + y :, left + x :][:height, :width] >= centre).view(np.uint8) << k
    return codes


@cache
def uniform_bins(points: int) -> Array:
    """Codes with at most two changes around the circle get a bin each, in rising order. The others share the last."""
    codes = np.arange(2**points)
    uniform = np.bitwise_count(codes ^ (codes >> 1 | (codes & 1) << points - 1)) <= 2
    return np.where(uniform, uniform.cumsum() - 1, uniform.sum())


def rebinned(counts: Array, bins: Array, size: int) -> Array:
    """Adds up the counts of the codes that share a bin."""
    rows = counts.reshape(-1, counts.shape[-1])
    places = np.arange(len(rows))[:, None] * size + bins
    return np.bincount(places.ravel(), rows.ravel(), len(rows) * size).reshape(*counts.shape[:-1], size)


def lbp_coder(volume: Array, circles: Sequence[Array], border: int, *, bilinear: bool = False) -> Coder:
    """One plane of codes for each circle of neighbours."""
    _, height, width = volume.shape
    voxels, strides = volume.reshape(-1), np.array([height * width, width, 1])
    codes = np.zeros((len(circles), height * width), np.uint8 if max(map(len, circles)) <= 8 else np.uint16)
    comparers = [_comparer(own, strides, volume.dtype, bilinear) for own in circles]

    def code(t: int) -> tuple[Array, None]:
        start, centres = interior(volume, t, border)
        for plane, (compare, taps) in zip(codes, comparers, strict=True):
            compare(voxels, start, *taps, plane[centres])
        return codes, None

    return code


def _comparer(
    offsets: Array, strides: Array, kind: np.dtype[Any], bilinear: bool
) -> tuple[Callable[..., None], tuple[Array, ...]]:
    """The kernel for one circle of neighbours, and what it must know of them."""
    from merbench.plugins.features import texture_kernels as kernels

    if not bilinear:
        return kernels.compare, (nearest(offsets) @ strides,)
    if kind == np.uint8 and len(offsets) == 8 and np.allclose(np.linalg.norm(offsets, axis=1), 1):
        return kernels.compare_diagonals, (nearest(offsets) @ strides,)
    return kernels.compare_between, _corners(offsets, strides)


def _corners(offsets: Array, strides: Array) -> tuple[Array, ...]:
    """Four voxels around each neighbour, which lies in a plane, and their weights."""
    places, weights = np.zeros((len(offsets), 4), np.int64), np.zeros((len(offsets), 4))
    for k, offset in enumerate(offsets):
        for tap, corner in enumerate(product(*({np.floor(value), np.ceil(value)} for value in offset))):
            places[k, tap], weights[k, tap] = np.dot(corner, strides), np.prod(1 - np.abs(offset - corner))
    return places, weights


@dataclass(kw_only=True)
class _Patterns:
    """A local binary pattern says which of a pixel's neighbours on a circle are at least as bright as the pixel.

    Parameters
    ----------
    points : int
        P, the number of neighbours on the circle around each pixel.
    radius : int
        R, the radius of that circle, in pixels.
    mapping : "uniform" or "full"
        "full" gives each of the 2^P patterns a bin. With "uniform", only those with at most two changes around the
        circle have their own, which gives 59 bins for 8 points.
    sampling : "nearest" or "bilinear"
        How a neighbour that lies between pixels is read: from the nearest pixel, or by interpolation.
    """

    points: Points = 8
    radius: PositiveInt = 1
    mapping: Literal["uniform", "full"] = "uniform"
    sampling: Sampling = "nearest"

    def mapped(self, counts: Array) -> Array:
        if self.mapping == "full":
            return counts
        return rebinned(counts, uniform_bins(self.points), self.points * (self.points - 1) + 3)


@dataclass(kw_only=True)
class LBPTOP(_Patterns, VolumeDescriptor):
    """Histograms of local binary patterns on three planes through the clip, in each block of the face.

    A pattern says which of a pixel's neighbours are at least as bright as the pixel.

    Parameters
    ----------
    time_radius : int, optional
        The distance to the neighbours in time, in frames. By default it equals `radius`.
    planes : list of "XY", "XT" and "YT"
        The planes that get a histogram. XY is a frame and shows texture. XT and YT run through time, and show motion.
    """

    time_radius: PositiveInt | None = None
    planes: Planes = ALL_PLANES

    def extract(self, clip: Clip) -> Array:
        return normalised(self.histograms(*grey_volume(clip))).ravel()

    def histograms(self, clip: Clip, volume: Array) -> Array:
        """(time blocks, regions, planes, bins) counts."""
        reach = self.time_radius or self.radius
        circles = [circle(plane, self.points, self.radius, reach) for plane in self.planes]
        coder = lbp_coder(volume, circles, self.radius, bilinear=self.sampling == "bilinear")
        shape = {"planes": len(circles), "bins": 2**self.points, "border": self.radius, "reach": reach}
        return self.mapped(self.counts(clip, volume, coder, **shape))


@dataclass(kw_only=True)
class LBP(_Patterns, Pooled):
    """Histograms of local binary patterns in the apex frame alone, in each block of the face."""

    consumes: ClassVar[str] = "clip"

    def extract(self, clip: Clip) -> Array:
        image = apex_image(clip)
        cells = self.cells(clip, image.shape[1:], self.radius)
        coder = lbp_coder(
            image, [circle("XY", self.points, self.radius, 0)], self.radius, bilinear=self.sampling == "bilinear"
        )
        return normalised(self.mapped(cells.histograms([coder(0)], 1, 2**self.points))).ravel()
