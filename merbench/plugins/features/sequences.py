"""Frames and flows as stacks of a fixed size, the input of the networks that read time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from merbench import Array, Clip, Flow, InputError
from merbench.motion import Component, component, resize, resize_mask
from merbench.plugins.features.orientations import merged_steps

Side = Annotated[int, Field(ge=2, le=512)]


@dataclass(frozen=True, kw_only=True)
class Frames:
    """Some frames of the clip, as a stack of the shape (frames, size, size).

    Parameters
    ----------
    frames : int, optional
        How many frames to take from the whole clip. By default 9.
    size : int
        The height and the width of each frame, in pixels.
    spacing : "apex" or "even", optional
        How the frames are spread over the clip. "apex", the default, puts the apex in the middle of the stack. "even"
        takes them at equal distances.
    at : list of "onset", "apex" and "offset", optional
        Take just those frames, in that order. It replaces `frames` and `spacing`.
    colour : bool
        Give each frame three planes: red, green and blue. The shape is then (3 × frames, size, size). A grey frame is
        repeated in all three, so that grey and colour databases can be mixed.
    subtract_onset : bool, optional
        If true, each frame is its difference from the onset, over the stack's root mean square, since a face says more
        about who it is than about what it does. If false, they are the images from 0 to 1. By default it is true,
        unless `at` is given.
    """

    consumes: ClassVar[str] = "clip"

    frames: Side | None = None
    size: Side = 64
    spacing: Literal["apex", "even"] | None = None
    at: Annotated[tuple[Literal["onset", "apex", "offset"], ...], Field(min_length=1)] | None = None
    colour: bool = False
    subtract_onset: bool | None = None

    def __post_init__(self) -> None:
        if self.at is None:
            return
        if self.frames is not None or self.spacing is not None:
            other = "spacing" if self.frames is None else "frames"
            raise InputError(f"`at` and `{other}` both say which frames to take. Remove one of them.")
        if len(set(self.at)) < len(self.at):
            raise InputError(f'at: "{max(self.at, key=self.at.count)}" is there more than once. Name each frame once.')
        if self.subtract_onset and set(self.at) == {"onset"}:
            raise InputError('subtract_onset = true leaves only zeros of at = ["onset"]. Remove it, or add "apex".')

    @property
    def needs_apex(self) -> bool:
        """Whether the choice of frames depends on the apex."""
        return self.spacing != "even" if self.at is None else "apex" in self.at

    def extract(self, clip: Clip) -> Array:
        """The stack of one clip.

        Parameters
        ----------
        clip : Clip
        """
        frames = clip.frames if self.colour else clip.grey().frames
        stack = np.array([self._planes(frames[t]) for t in self._chosen(clip)])
        if self.subtract_onset or (self.subtract_onset is None and self.at is None):
            mask = resize_mask(clip.mask, self.size, self.size)
            stack = _by_its_rms((stack - self._planes(frames[0])) * (1 if mask is None else mask))
        return stack.reshape(-1, self.size, self.size)

    def _chosen(self, clip: Clip) -> list[int]:
        last = len(clip) - 1
        if self.at is None:
            middle = clip.apex if self.needs_apex and clip.apex is not None else last / 2
            shares = np.linspace(0, 1, self.frames or 9)
            return np.interp(shares, (0, 0.5, 1), (0, middle, last)).round().astype(int).tolist()
        positions = {"onset": 0, "offset": last}
        if clip.apex is not None:
            positions["apex"] = clip.apex
        elif self.needs_apex:
            raise InputError("at: the clip has no apex. Give it one with clip.replace(apex=...).")
        return [positions[name] for name in self.at]

    def _planes(self, frame: Array) -> Array:
        image = resize(frame.astype(np.float32) / 255, self.size, self.size)
        if image.ndim == 3:
            return image.transpose(2, 0, 1)
        return np.repeat(image[None], 3 if self.colour else 1, axis=0)


@dataclass(frozen=True, kw_only=True)
class FlowSequence:
    """The flow over time, as a stack of the shape (components, steps, height, width). 3-D networks take it.

    Parameters
    ----------
    components : list of str
        The planes of each step, as in "flow-image".
    steps : int
        The number of equal stretches of time. Each holds the motion within it.
    height, width : int
        The size to which the flow is resized, in pixels.
    normalise : bool
        If true, the whole stack is divided by its root mean square.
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
