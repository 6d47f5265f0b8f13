"""Frames and flows as stacks of a fixed size, the input of the networks that read time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from merbench import Array, Clip, Flow
from merbench.motion import Component, component, resize, resize_mask
from merbench.plugins.features.orientations import merged_steps

Side = Annotated[int, Field(ge=2, le=512)]


@dataclass(frozen=True, kw_only=True)
class Frames:
    """(frames, size, size) grey images. Their `spacing` is "even", or puts the "apex" in the middle.

    By default each is the difference from the onset, over the clip's root mean square, since a face says more about who
    it is than about what it does. With `subtract_onset` false, they are the images from 0 to 1.
    """

    consumes: ClassVar[str] = "clip"

    frames: Side = 9
    size: Side = 64
    spacing: Literal["apex", "even"] = "apex"
    subtract_onset: bool = True

    @property
    def needs_apex(self) -> bool:
        return self.spacing == "apex"

    def extract(self, clip: Clip) -> Array:
        last, grey = len(clip) - 1, clip.grey().frames
        middle = clip.apex if self.needs_apex and clip.apex is not None else last / 2
        chosen = np.interp(np.linspace(0, 1, self.frames), (0, 0.5, 1), (0, middle, last)).round().astype(int)
        stack = np.array([resize(grey[t].astype(np.float32) / 255, self.size, self.size) for t in chosen.tolist()])
        if not self.subtract_onset:
            return stack
        mask = resize_mask(clip.mask, self.size, self.size)
        return _by_its_rms((stack - stack[0]) * (1 if mask is None else mask))


@dataclass(frozen=True, kw_only=True)
class FlowSequence:
    """(components, steps, height, width): the flow within each of so many equal `steps` of time.

    With `normalise`, the whole stack is divided by its root mean square.
    """

    consumes: ClassVar[str] = "flow-sequence"

    components: Annotated[tuple[Component, ...], Field(min_length=1)] = ("p", "q", "rho")
    steps: Side = 32
    height: Side = 40
    width: Side = 32
    normalise: bool = True

    def extract(self, flows: Sequence[Flow]) -> Array:
        mask = Flow.of(flows[0]).mask
        fields = (Flow.of(flow).field * (1 if mask is None else mask[..., None]) for flow in flows)
        steps = merged_steps([Flow(resize(field, self.height, self.width)) for field in fields], self.steps)
        stack = np.array([[component(step, name) for step in steps] for name in self.components], np.float32)
        return _by_its_rms(stack) if self.normalise else stack


def _by_its_rms(stack: Array) -> Array:
    return (stack / (np.sqrt(np.mean(np.square(stack))) or 1)).astype(np.float32)
