"""Leaves parts of the face out of the spotter's signal and of the features."""

from dataclasses import dataclass

from merbench import Clip, InputError
from merbench.regions import Regions, region_masks


@dataclass(frozen=True)
class Mask:
    """Hides parts of the face from the spotter and from the features. The default hides the eyes, which blink.

    The frames stay as they are, since painted edges would look like texture. After several masks, a pixel counts only
    if all of them let it.

    Parameters
    ----------
    regions : name or polygons
        The parts of the face that count. "eye-mask" is all but the eyes, "t-mask" all but a T over the eyes, nose and
        mouth, and "three-rois" the brows with the eyes, and the mouth. "facs" and "mdmo" cover the face without its
        background, and "blocks" the whole frame. A polygon is a list of [x, y], as fractions of the frame.
    invert : bool
        If true, only what lies outside the regions counts.
    """

    regions: Regions = "eye-mask"
    invert: bool = False

    def process(self, clip: Clip) -> Clip:
        mask = region_masks(self.regions, clip.frames[0].shape, clip.landmarks).any(axis=0) ^ self.invert
        mask = mask if clip.mask is None else mask & clip.mask
        if not mask.any():
            raise InputError("it hides the whole face")
        return clip.replace(mask=mask)
