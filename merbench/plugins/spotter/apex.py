"""Apex spotters that search a per-frame signal of change since the onset."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from merbench import Array, Clip, InputError
from merbench.motion import component
from merbench.plugins.features.lbp import pattern_codes, ring
from merbench.plugins.flow.opencv import Farneback
from merbench.regions import Regions, region_masks


def lbp_codes(image: Array) -> Array:
    """LBP(8, 1) of each pixel. The border, which lacks neighbours, repeats its nearest code."""
    return np.pad(pattern_codes(image, ring(8)), 1, mode="edge")


def lbp_curves(clip: Clip, regions: Array) -> Array:
    """(T, regions): 1 − the cosine between each frame's LBP histogram and the onset's."""
    histograms = np.array(
        [[np.bincount(codes[region], minlength=256) for region in regions] for codes in map(lbp_codes, clip.frames)]
    )
    unit = histograms / np.linalg.norm(histograms, axis=2, keepdims=True)
    return 1 - (unit * unit[0]).sum(axis=2)


def strain_curves(clip: Clip, regions: Array) -> Array:
    """(T, regions): the summed strain of the Farneback flow from the onset to each frame, above its lowest."""
    onset = clip.frames[0]
    strains = (component(Farneback().estimate(onset, frame), "strain") for frame in clip.frames[1:])
    sums = np.array([[strain[region].sum() for region in regions] for strain in strains])
    # Sensor noise gives every frame some strain. Left in, it would make the search count peaks instead of weighing
    # them.
    return np.vstack([np.zeros(len(regions)), sums - sums.min(axis=0)])


def divide_and_conquer(signal: Array) -> int:
    """Halve the clip again and again, keeping the half whose peaks sum higher, until one peak is left."""
    peaks = 1 + np.flatnonzero((signal[1:-1] > signal[:-2]) & (signal[1:-1] >= signal[2:]))
    if not peaks.size:
        return 1 + int(signal[1:].argmax())
    low, high = 0, len(signal)
    while len(peaks) > 1:
        middle = low + (high - low + 1) // 2
        early, late = peaks[peaks < middle], peaks[peaks >= middle]
        if not late.size or (early.size and signal[early].sum() >= signal[late].sum()):
            peaks, high = early, middle
        else:
            peaks, low = late, middle
    return int(peaks[0])


@dataclass(frozen=True)
class _SignalSpotter:
    """Measures how much each frame differs from the onset, region by region.

    Parameters
    ----------
    signal : "strain" or "lbp"
        What is measured. "strain" is the optical strain of the Farneback flow from the onset. "lbp" is the change of
        the LBP histogram, as in the original, and camera noise can hide it.
    combine : "strongest", "max" or "mean"
        How the regions' signals become one. "strongest" keeps the region with the highest peak. "max" and "mean" take
        each frame's maximum or mean over the regions.
    regions : name or polygons
        The parts of the face that are measured. "three-rois" are each brow with its eye, and the mouth. "blocks" is a
        grid. The others are as in the extractor "lbp-top".
    blocks : int
        With regions = "blocks", the number of blocks along each side of the face. Otherwise it has no effect.
    """

    signal: Literal["strain", "lbp"] = "strain"
    combine: Literal["strongest", "max", "mean"] = "strongest"
    regions: Regions = "three-rois"
    blocks: PositiveInt = 6

    def curve(self, clip: Clip) -> Array:
        """The signal of each frame."""
        if len(clip) < 2:
            raise ValueError("a clip needs two frames or more to have an apex")
        clip = clip.grey()
        regions = region_masks(self.regions, clip.frames[0].shape, clip.landmarks, self.blocks)
        regions = regions if clip.mask is None else regions & clip.mask
        if not regions.any():
            raise InputError("its regions are empty, or hidden by the mask")
        curves = (strain_curves if self.signal == "strain" else lbp_curves)(clip, regions[regions.any(axis=(1, 2))])
        if self.combine == "strongest":
            return curves[:, curves.max(axis=0).argmax()]
        return curves.max(axis=1) if self.combine == "max" else curves.mean(axis=1)


@dataclass(frozen=True)
class DivideConquer(_SignalSpotter):
    """Finds the apex among the peaks of a signal. It halves the clip again and again, and keeps the stronger half."""

    def spot(self, clip: Clip) -> int:
        return divide_and_conquer(self.curve(clip))


@dataclass(frozen=True)
class Argmax(_SignalSpotter):
    """Takes as the apex the frame that differs most from the onset, by the signal of "divide-conquer"."""

    def spot(self, clip: Clip) -> int:
        return 1 + int(self.curve(clip)[1:].argmax())
