"""Flow components as a small stack of images, the input of the shallow networks."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from merbench import Array, Flow
from merbench.motion import Component, Differences, component, resize


@dataclass(frozen=True)
class FlowImage:
    """A small image of the flow, as a stack of the shape (components, size, size). The shallow networks take it.

    Each plane is computed at the flow's full size, and then resized.

    Parameters
    ----------
    components : list of str
        The planes. "p" and "q" are the motion in x and y, "rho" is its size, "theta" its direction, and "strain" the
        size of the optical strain. The derivatives are "exx" or "e_ux" (∂p/∂x), "eyy" (∂q/∂y), "e_uy" (∂p/∂y) and
        "e_vx" (∂q/∂x). "exy" and "eyx" are the mean of the last two.
    size : int
        The height and the width of each plane, in pixels.
    normalise : "minmax", "standardise" or "none"
        How each plane of each clip is scaled: "minmax" to the range from 0 to 1, and "standardise" to mean 0 and
        variance 1. With both, a constant plane becomes 0.
    differences : "central" or "backward"
        How derivatives are taken: from the pixels on both sides ("central"), or from the pixel before ("backward"). It
        doesn't change a strain that the dataset stores.
    """

    components: Annotated[tuple[Component, ...], Field(min_length=1)] = ("p", "q", "strain")
    size: Annotated[int, Field(ge=2, le=2048)] = 28
    normalise: Literal["minmax", "standardise", "none"] = "minmax"
    differences: Differences = "central"

    def extract(self, flow: Flow) -> Array:
        return np.stack([self._normalised(self._plane(Flow.of(flow), name)) for name in self.components]).astype(
            np.float32
        )

    def _plane(self, flow: Flow, name: Component) -> Array:
        if name == "theta":  # The mean of two angles is no direction, so the vectors are resized first.
            return component(np.dstack([self._plane(flow, "p"), self._plane(flow, "q")]), name)
        plane = component(flow, name, differences=self.differences)
        return resize(plane if flow.mask is None else plane * flow.mask, self.size, self.size)

    def _normalised(self, plane: Array) -> Array:
        if self.normalise == "none":
            return plane
        # Resizing leaves rounding noise on a constant plane, which must not be stretched into a pattern.
        if np.ptp(plane) <= 1e-6 * np.abs(plane).max():
            return np.zeros_like(plane)
        return (
            (plane - plane.min()) / np.ptp(plane)
            if self.normalise == "minmax"
            else (plane - plane.mean()) / plane.std()
        )
