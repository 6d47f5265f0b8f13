"""Texture descriptors with a part that each fold learns: a codebook (STCLQP), or a colour space (TICS)."""

import warnings
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from merbench import Array, Clip, InputError
from merbench.media import check_volume
from merbench.motion import resize, resize_mask
from merbench.plugins.features.gradients import direction_bins
from merbench.plugins.features.lbp import LBPTOP, circle, nearest, rebinned
from merbench.plugins.features.pooling import normalised
from merbench.plugins.features.volumes import ALL_PLANES, VolumeDescriptor, grey_volume
from merbench.plugins.preprocess.tim import TIM
from merbench.plugins.state import ArrayState

ICA_PIXELS = 20_000


def completed_codes(volume: Array) -> Array:
    """(9, T, H, W): for each plane, the patterns of the neighbours' sign, size of difference, and direction."""
    volume = volume.astype(np.float32)
    gradients = dict(zip("TYX", np.gradient(volume), strict=True))
    codes = np.zeros((3, 3, *volume.shape), np.uint8)

    def beside(array: Array, offset: Array) -> Array:
        return array[tuple(slice(1 + step, side - 1 + step) for step, side in zip(offset, array.shape, strict=True))]

    for plane, (sign, size, direction) in zip(ALL_PLANES, codes[..., 1:-1, 1:-1, 1:-1], strict=True):
        offsets = nearest(circle(plane, 8, 1, 1))
        sectors = direction_bins(gradients[plane[0]], gradients[plane[1]], 4)
        differences = [beside(volume, offset) - volume[1:-1, 1:-1, 1:-1] for offset in offsets]
        typical = np.mean([np.abs(difference).mean() for difference in differences])
        for k, (offset, difference) in enumerate(zip(offsets, differences, strict=True)):
            sign |= (difference >= 0).view(np.uint8) << k
            size |= (np.abs(difference) >= typical).view(np.uint8) << k
            direction |= (beside(sectors, offset) != sectors[1:-1, 1:-1, 1:-1]).view(np.uint8) << k
    return codes.reshape(9, *volume.shape)


@dataclass(kw_only=True)
class STCLQP(VolumeDescriptor, ArrayState):
    """Histograms of nine kinds of local pattern: the sign, size and direction of differences, on three planes.

    Each fold groups similar patterns into words, by k-means on its training clips.

    Parameters
    ----------
    words : int
        The number of words for each kind of pattern, and so of bins in each histogram.
    """

    uses: ClassVar[tuple[str, ...]] = ()
    multilabel: ClassVar[bool] = True
    fitted = ("_books",)

    words: Annotated[int, Field(ge=2, le=256)] = 20

    def extract(self, clip: Clip) -> Array:
        """(regions, 9, 256) shares of each code."""
        clip, volume = grey_volume(clip)
        check_volume(clip, len(clip), 16)
        codes = completed_codes(volume).reshape(9, len(volume), -1).swapaxes(0, 1).copy()
        counts = self.counts(clip, volume, lambda t: (codes[t], None), planes=9, bins=256, border=1, reach=1)
        return normalised(counts).reshape(-1, 9, 256).astype(np.float32)

    def fit(self, extracted: Array, y: Array) -> None:
        from sklearn.cluster import KMeans

        bits = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(float)
        frequencies = extracted.sum(axis=(0, 1), dtype=np.float64) + 1e-9
        self._books = np.array(
            [KMeans(self.words, n_init=3, random_state=0).fit_predict(bits, sample_weight=f) for f in frequencies]
        )

    def transform(self, extracted: Array) -> Array:
        kinds = [rebinned(extracted[:, :, kind], book, self.words) for kind, book in enumerate(self._books)]
        return np.stack(kinds, axis=2).reshape(len(extracted), -1)


@dataclass(kw_only=True)
class TICS(ArrayState):
    """LBP-TOP of three independent colour channels, which each fold learns by FastICA: 531 values a block.

    The colours are mixed anew in each fold, so the cache holds a small copy of each clip.

    Parameters
    ----------
    blocks : int or "pyramid"
        The number of blocks along each side of the face. "pyramid" gives the 85 blocks of the grids 1, 2, 4 and 8.
    frames : int
        The number of frames to which the clip is resampled.
    size : int
        The height and the width to which the frames are resized, in pixels.
    """

    multilabel: ClassVar[bool] = True
    consumes: ClassVar[str] = "clip"
    colour: ClassVar[bool] = True
    needs: ClassVar[tuple[str, ...]] = ("colour",)
    needs_apex: ClassVar[bool] = False
    uses: ClassVar[tuple[str, ...]] = ()
    fitted = ("_unmixing",)

    blocks: PositiveInt | Literal["pyramid"] = 5
    frames: Annotated[int, Field(ge=3, le=100)] = 10
    size: Annotated[int, Field(ge=8, le=512)] = 64

    def extract(self, clip: Clip) -> Array:
        """(frames, size, size, 4): red, green, blue and the mask."""
        if clip.frames[0].ndim != 3 or not np.ptp(clip.frames[0], axis=2).any():
            raise InputError("it needs colour, and the frames are grey. Use lbp-top.")
        small = TIM(self.frames).process(clip.map(lambda frame: resize(frame, self.size, self.size)))
        mask = resize_mask(clip.mask, self.size, self.size)
        counted = np.ones((self.size, self.size), np.uint8) if mask is None else mask.astype(np.uint8)
        return np.array([np.dstack([frame, counted]) for frame in small.frames])

    def fit(self, extracted: Array, y: Array) -> None:
        from sklearn.decomposition import FastICA

        pixels = extracted.reshape(-1, 4)
        sample = pixels[np.random.default_rng(0).integers(len(pixels), size=ICA_PIXELS), :3].astype(np.float64)
        if np.linalg.matrix_rank(sample - sample.mean(axis=0)) < 3:
            raise InputError("the training frames' colours don't span three channels. Use lbp-top.")
        with warnings.catch_warnings(action="ignore"):  # Short of convergence the channels are still uncorrelated.
            ica = FastICA(random_state=0).fit(sample)
        rows = ica.components_[np.argsort(-np.square(ica.mixing_).sum(axis=0))]
        self._unmixing = rows * np.sign(rows[range(3), np.abs(rows).argmax(axis=1)])[:, None]

    def channels(self, extracted: Array) -> Array:
        return np.moveaxis(extracted[..., :3] @ self._unmixing.T, -1, 0)

    def transform(self, extracted: Array) -> Array:
        lbp, rows = LBPTOP(blocks=self.blocks), []
        for clip in extracted:
            mask = None if clip[0, ..., 3].all() else clip[0, ..., 3] > 0
            parts = [lbp.extract(Clip(channel, mask=mask)).reshape(-1, 177) for channel in self.channels(clip)]
            rows.append(np.hstack(parts).ravel())
        return np.array(rows)

    def groups(self, length: int) -> Array:
        return np.arange(length) // 531
