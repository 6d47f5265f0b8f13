"""Optical strain as a feature (OSF), and as a weight on LBP-TOP (OSW)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from merbench import Array, Clip, Flow, InputError
from merbench.motion import component, resize
from merbench.plugins.features.lbp import LBPTOP
from merbench.plugins.features.pooling import Pooled, normalised
from merbench.plugins.features.volumes import grey_volume


def mean_strain(flows: Sequence[Flow]) -> Array:
    strain, mask = sum((component(flow, "strain") for flow in flows), np.zeros(1)) / len(flows), Flow.of(flows[0]).mask
    return strain if mask is None else strain * mask


@dataclass(kw_only=True)
class OSF:
    """An image of the mean optical strain between neighbouring frames, divided by its maximum, as one vector.

    Parameters
    ----------
    size : int
        The height and the width to which that image is resized, in pixels.
    sigma : float
        The standard deviation of the Gaussian that first blurs the strain, in pixels. With 0 it is not blurred.
    """

    consumes: ClassVar[str] = "flow-sequence"

    size: Annotated[int, Field(ge=2, le=1024)] = 50
    sigma: NonNegativeFloat = 0.0

    def extract(self, flows: Sequence[Flow]) -> Array:
        from scipy.ndimage import gaussian_filter

        strain = gaussian_filter(mean_strain(flows), self.sigma)
        return resize(strain / (strain.max() or 1), self.size, self.size).clip(0, 1).ravel()


@dataclass(kw_only=True)
class OSW(Pooled):
    """LBP-TOP in which the blocks with much optical strain count more.

    Each block's XY histogram is multiplied by its mean strain, over that of the most strained block.

    Parameters
    ----------
    radius : int
        The distance to the neighbours in space, in pixels.
    time_radius : int, optional
        The distance to the neighbours in time, in frames. By default it equals `radius`.
    """

    consumes: ClassVar[str] = "flow-sequence"

    radius: PositiveInt = 1
    time_radius: PositiveInt | None = None

    def extract(self, flows: Sequence[Flow], clip: Clip) -> Array:
        clip, volume = grey_volume(clip)
        if volume.shape[1:] != flows[0].shape[:2]:
            raise InputError('the flows must have the size of the frames. Remove "resize-flow".')
        lbp = LBPTOP(blocks=self.blocks, regions=self.regions, radius=self.radius, time_radius=self.time_radius)
        (histograms,), strain = normalised(lbp.histograms(clip, volume)), mean_strain(flows)
        weights = np.array(
            [strain[mask].sum() / max(mask.sum(), 1) for mask in self.masks(clip, strain.shape, self.radius)]
        )
        histograms[:, 0] *= weights[:, None] / (weights.max() or 1)
        return histograms.ravel()
