"""Leaner relatives of LBP-TOP: six points, mean planes, and integral projections."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from merbench import Array, Clip, InputError
from merbench.media import check_volume
from merbench.plugins.classifier.pairwise import chi_squared
from merbench.plugins.features.lbp import Sampling, circle, lbp_coder, pattern_codes, rebinned, ring, uniform_bins
from merbench.plugins.features.pooling import Pooled, normalised, patches
from merbench.plugins.features.volumes import VolumeDescriptor, grey_volume
from merbench.plugins.state import ArrayState

# The histograms of one block of an integral projection: two of profiles, and two of their stacks over time.
_GROUP_SIZES = (256, 256, 59, 59)


def pattern_counts(image: Array, offsets: Array) -> Array:
    """How often each code occurs in an image, for neighbours at those (y, x) offsets."""
    return np.bincount(pattern_codes(image, offsets).ravel(), minlength=2 ** len(offsets))


def _projections(patch: Array, mask: Array) -> Iterator[Array]:
    """The (T, x) means over rows and the (T, y) means over columns, of the pixels that count."""
    for axis in (0, 1):
        counted = mask.sum(axis=axis)
        yield (patch * mask).sum(axis=axis + 1)[:, counted > 0] / counted[counted > 0]


@dataclass(kw_only=True)
class LBPSIP(VolumeDescriptor):
    """A short form of LBP-TOP with six neighbours: four in space and two in time. A block has 16 + 4 bins.

    Parameters
    ----------
    radius : int
        The distance to the four neighbours in space, in pixels.
    time_radius : int
        The distance to the two neighbours in time, in frames.
    """

    radius: PositiveInt = 1
    time_radius: PositiveInt = 1

    def extract(self, clip: Clip) -> Array:
        clip, volume = grey_volume(clip)
        circles = [circle("XY", 4, self.radius, 0), np.array([[self.time_radius, 0, 0], [-self.time_radius, 0, 0]])]
        coder = lbp_coder(volume, circles, self.radius)
        counts = normalised(
            self.counts(clip, volume, coder, planes=2, bins=16, border=self.radius, reach=self.time_radius)
        )
        return np.concatenate([counts[..., 0, :], counts[..., 1, :4]], axis=-1).ravel()


@dataclass(kw_only=True)
class _OnPatches(Pooled):
    consumes: ClassVar[str] = "clip"
    needs_apex: ClassVar[bool] = False

    def patches(self, clip: Clip, volume: Array, smallest: int) -> Iterator[tuple[Array, Array]]:
        if len(volume) < 3:
            raise InputError('the clip has fewer than 3 frames. Put "tim" under preprocess.')
        masks = self.masks(clip.replace(mask=None), volume.shape[1:])
        if self.regions == "blocks" and min(min(mask.shape) for _, mask in patches(masks)) < smallest:
            raise InputError(f"its blocks must be {smallest} pixels a side or more. Use fewer blocks.")
        return ((volume[:, *box], mask) for box, mask in patches(masks if clip.mask is None else masks & clip.mask))


@dataclass(kw_only=True)
class LBPMOP(_OnPatches):
    """Averages each block along t, y and x, and takes the 4-point patterns of those three images: 48 values a block."""

    def extract(self, clip: Clip) -> Array:
        counts = [
            pattern_counts(image, ring(4))
            for patch, mask in self.patches(*grey_volume(clip), smallest=3)
            for image in (patch.sum(axis=0) * mask, *_projections(patch, mask))
        ]
        return normalised(np.array(counts)).ravel()


def _ring_counts(image: Array, sampling: Sampling) -> Array:
    """The 59 uniform patterns of eight neighbours at a distance of one pixel."""
    from scipy.ndimage import map_coordinates

    if sampling == "nearest":
        return rebinned(pattern_counts(image, ring(8)), uniform_bins(8), 59)
    centres = np.mgrid[1 : len(image) - 1, 1 : image.shape[1] - 1].reshape(2, 1, -1)
    neighbours = map_coordinates(image, centres + circle("XY", 8, 1, 0).T[1:, :, None], order=1)
    # Rounding must not turn a flat area into a pattern.
    codes = 2 ** np.arange(8) @ (neighbours >= image[1:-1, 1:-1].ravel() - 1e-9)
    return np.bincount(uniform_bins(8)[codes], minlength=59)


@dataclass(kw_only=True)
class _IntegralProjections(_OnPatches):
    """Patterns of the means of each block's rows and columns.

    Parameters
    ----------
    sampling : "nearest" or "bilinear"
        How the diagonal neighbours are read in the images that stack the row and column means over time: by
        interpolation, or from the nearest pixel.
    """

    sampling: Sampling = "bilinear"

    def extract(self, clip: Clip) -> Array:
        clip, volume = grey_volume(clip)
        check_volume(clip, len(clip), 8)
        line, parts = np.array([(0, x) for x in (-4, -3, -2, -1, 1, 2, 3, 4)]), []
        for patch, mask in self.patches(clip, self.motion(volume), smallest=9):
            stacks = list(_projections(patch, mask))
            parts += [pattern_counts(stack, line) for stack in stacks]
            parts += [_ring_counts(stack, self.sampling) for stack in stacks]
        return np.concatenate([normalised(part) for part in parts])

    def motion(self, volume: Array) -> Array:
        raise NotImplementedError


@dataclass(kw_only=True)
class STLBPIP(_IntegralProjections):
    """Patterns of the row and column means of each frame's difference from the onset: 630 values a block.

    Parameters
    ----------
    with_onset : bool
        Whether the onset's difference from itself counts. It is all zeros, so it only tells how long the clip is.
    """

    earlier_defaults: ClassVar[dict[str, Any]] = {"sampling": "nearest", "with_onset": True}

    with_onset: bool = False

    def motion(self, volume: Array) -> Array:
        moved = volume if self.with_onset else volume[1:]
        if len(moved) < 3:
            raise InputError(f'the clip has only {len(volume)} frames. Put "tim" under preprocess.')
        return moved - volume[0].astype(np.float64)


def sparse_part(M: Array) -> Array:
    """E of robust PCA, which minimises ‖L‖_* + λ‖E‖₁ with L + E = M. `M` has a short first axis."""
    E, Y, size = np.zeros(M.shape), np.zeros(M.shape), np.linalg.norm(M)
    weight, mu = max(M.shape) ** -0.5, 1.25 / np.sqrt(np.linalg.eigvalsh(M @ M.T)[-1] or 1)
    for _ in range(100):
        target = M + Y / mu
        rest = target - E
        squares, U = np.linalg.eigh(rest @ rest.T)
        L = (U * np.maximum(1 - 1 / (mu * np.sqrt(np.maximum(squares, 1e-300))), 0)) @ U.T @ rest
        target -= L
        E = target - target.clip(-weight / mu, weight / mu)
        residual = M - L - E
        if np.linalg.norm(residual) <= 1e-7 * size:
            break
        Y, mu = Y + mu * residual, 1.5 * mu
    return E


@dataclass(kw_only=True)
class DiSTLBPRIP(_IntegralProjections, ArrayState):
    """As stlbp-ip, but on the sparse part of robust PCA. Each fold keeps the half of the histograms that tells most.

    That is by their χ² between classes over that within classes, averaged over the pairs of classes. The original goes
    on with classifier = { use = "svm", kernel = "chi2" }.
    """

    earlier_defaults: ClassVar[dict[str, Any]] = {"sampling": "nearest"}
    uses: ClassVar[tuple[str, ...]] = ()
    fitted = ("_kept",)

    def motion(self, volume: Array) -> Array:
        return sparse_part(volume.reshape(len(volume), -1).astype(np.float64)).reshape(volume.shape)

    def fit(self, extracted: Array, y: Array) -> None:
        sizes = np.tile(_GROUP_SIZES, extracted.shape[1] // sum(_GROUP_SIZES))
        members = (y[:, None] == np.unique(y)).astype(float)
        pairs = np.maximum(np.outer(*[members.sum(axis=0)] * 2) - np.diag(members.sum(axis=0)), 1)
        scores = []
        for group in np.split(extracted, sizes.cumsum()[:-1], axis=1):
            mean = members.T @ chi_squared(group, group) @ members / pairs
            scores.append(
                sum(2 * mean[a, b] / (mean[a, a] + mean[b, b] + 1e-12) for a, b in combinations(range(len(mean)), 2))
            )
        best = np.argsort(-np.array(scores), kind="stable")[: len(sizes) // 2]
        self._kept = np.flatnonzero(np.isin(np.arange(len(sizes)).repeat(sizes), best))

    def transform(self, extracted: Array) -> Array:
        return extracted[:, self._kept]

    def groups(self, length: int) -> Array:
        return self._kept // sum(_GROUP_SIZES)
