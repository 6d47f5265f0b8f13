"""Flow components as a small stack of images, the input of the shallow networks."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from merbench import Array, Flow
from merbench.motion import Component, Differences, component, resize


@dataclass(frozen=True)
class FlowImage:
    """One `size` × `size` plane for each of the `components`, computed at full size and then resized.

    `normalise` works on each plane of each clip alone: "minmax" to the range 0 to 1, "standardise" to mean 0 and
    variance 1. A constant plane becomes 0.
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
