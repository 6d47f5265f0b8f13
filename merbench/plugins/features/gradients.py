"""Histograms of gradient directions, weighted by size (HOG) or not (HIGO) (Li et al. 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat

from merbench import Array, Clip
from merbench.media import check_volume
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
from merbench.plugins.preprocess.tim import tim_matrix

Bins = Annotated[int, Field(ge=2, le=255)]


def direction_bins(a: Array, b: Array, bins: int) -> Array:
    """Bins are centred on the axes, where many gradients of whole numbers lie. No gradient gives the code `bins`."""
    codes = np.floor(np.arctan2(b, a) * bins / (2 * np.pi) + 0.5 + 1e-9) % bins
    return np.where((a == 0) & (b == 0), bins, codes).astype(np.uint8)


@cache
def _direction_table(bins: int) -> Array:
    a, b = np.indices((511, 511)) - 255
    return direction_bins(a, b, bins).ravel()


def gradient_coder(volume: Array, planes: Sequence[Plane], bins: Sequence[int], *, weighted: bool) -> Coder:
    """Central differences, at the voxels that have all their neighbours."""
    from merbench.plugins.features import texture_kernels as kernels

    _, height, width = volume.shape
    voxels, strides = volume.reshape(-1), {"X": 1, "Y": width, "T": height * width}
    codes = np.zeros((len(planes), height * width), np.uint8)
    sizes = np.zeros(codes.shape) if weighted else None

    def code(t: int) -> tuple[Array, Array | None]:
        start, centres = interior(volume, t, 1)
        for i, plane in enumerate(planes):
            first, second, own = strides[plane[0]], strides[plane[1]], codes[i, centres]
            if voxels.dtype == np.uint8:
                kernels.orient(voxels, start, first, second, _direction_table(bins[i]), own)
            else:
                a, b = (
                    voxels[start + s :][: len(own)] - voxels[start - s :][: len(own)].astype(float)
                    for s in (first, second)
                )
                own[:] = direction_bins(a, b, bins[i])
            if sizes is not None:
                kernels.measure(voxels, start, first, second, sizes[i, centres])
        return codes, sizes

    return code


@dataclass(kw_only=True)
class HIGOTOP(VolumeDescriptor):
    """Histograms of the gradient's direction on three planes through the clip. Every gradient has one vote.

    Parameters
    ----------
    bins : int
        The number of directions in each histogram.
    planes : list of "XY", "XT" and "YT"
        The planes that get a histogram. XY is a frame, and XT and YT run through time. ["XT", "YT"] is the published
        XYOT.
    """

    weighted: ClassVar[bool] = False

    bins: Bins = 8
    planes: Planes = ALL_PLANES

    def extract(self, clip: Clip) -> Array:
        clip, volume = grey_volume(clip)
        coder = gradient_coder(volume, self.planes, [self.bins] * len(self.planes), weighted=self.weighted)
        counts = self.counts(clip, volume, coder, planes=len(self.planes), bins=self.bins + 1, border=1, reach=1)
        return normalised(counts[..., :-1]).ravel()


@dataclass(kw_only=True)
class HOGTOP(HIGOTOP):
    """As "higo-top", but each gradient votes with its size, so that strong edges count more."""

    weighted: ClassVar[bool] = True


@dataclass(kw_only=True)
class HOG(Pooled):
    """Histograms of the gradient's direction in the apex frame alone. Each gradient votes with its size.

    Parameters
    ----------
    bins : int
        The number of directions in each histogram.
    """

    consumes: ClassVar[str] = "clip"

    bins: Bins = 8

    def extract(self, clip: Clip) -> Array:
        image = apex_image(clip)
        cells, coder = self.cells(clip, image.shape[1:], 1), gradient_coder(image, ["XY"], [self.bins], weighted=True)
        return normalised(cells.histograms([coder(0)], 1, self.bins + 1)[..., :-1]).ravel()


@dataclass(kw_only=True)
class Gradient3D(Pooled):
    """The histograms of "hog-top" for each frame but the first and the last, with 8, 12 and 12 directions.

    Parameters
    ----------
    frames : int
        The number of frames to which the clip is first resampled.
    sigma : float
        The standard deviation of the Gaussian that then blurs the clip, in pixels and in frames. With 0 it is not
        blurred.
    """

    consumes: ClassVar[str] = "clip"
    needs_apex: ClassVar[bool] = False

    frames: Annotated[int, Field(ge=3, le=1000)] = 10
    sigma: NonNegativeFloat = 1.0

    def extract(self, clip: Clip) -> Array:
        from scipy.ndimage import gaussian_filter

        clip, volume = grey_volume(clip)
        check_volume(clip, len(clip) + self.frames, 8)
        # The onset is taken out while resampling, so that a still pixel stays exactly still.
        resampled = volume[0] + np.tensordot(tim_matrix(len(volume), self.frames), volume - volume[0].astype(float), 1)
        smooth, bins = gaussian_filter(resampled, self.sigma, mode="nearest"), (8, 12, 12)
        cells, coder = self.cells(clip, volume.shape[1:], 1), gradient_coder(smooth, ALL_PLANES, bins, weighted=True)
        counts = np.stack([cells.histograms([coder(t)], 3, 13) for t in range(1, self.frames - 1)], axis=1)
        return np.concatenate(
            [normalised(counts[..., plane, :size]) for plane, size in enumerate(bins)], axis=-1
        ).ravel()
