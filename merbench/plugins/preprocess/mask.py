"""Leaves parts of the face out of the spotter's signal and of the features."""

from dataclasses import dataclass

from merbench import Clip, InputError
from merbench.regions import Regions, region_masks


@dataclass(frozen=True)
class Mask:
    """Only the `regions` count, or with `invert` only what lies outside them. The default hides the eyes' blinking.

    The frames stay as they are, since painted edges would look like texture. Regions are "eye-mask", "t-mask",
    "three-rois", "facs", "mdmo", or polygons of [x, y] fractions. Masks add up.
    """

    regions: Regions = "eye-mask"
    invert: bool = False

    def process(self, clip: Clip) -> Clip:
        mask = region_masks(self.regions, clip.frames[0].shape, clip.landmarks).any(axis=0) ^ self.invert
        mask = mask if clip.mask is None else mask & clip.mask
        if not mask.any():
            raise InputError("it hides the whole face")
        return clip.replace(mask=mask)
