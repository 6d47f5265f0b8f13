"""Resizing, of frames and of flow."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from merbench import Clip, Flow
from merbench.motion import resize, resize_mask, resize_points

Side = Annotated[int, Field(ge=2, le=8192)]


@dataclass(frozen=True)
class Resize:
    """Resizes every frame, together with the landmarks and the mask.

    Parameters
    ----------
    height, width : int
        The new size, in pixels. The default is the size of Liong et al.'s faces.
    """

    height: Side = 170
    width: Side = 140

    def process(self, clip: Clip) -> Clip:
        size = (self.height, self.width)
        landmarks = None if clip.landmarks is None else resize_points(clip.landmarks, clip.frames[0].shape, *size)
        resized = clip.map(lambda frame: resize(frame, *size))
        return resized.replace(landmarks=landmarks, mask=resize_mask(clip.mask, *size))


@dataclass(frozen=True)
class ResizeFlow:
    """Resizes a flow field, together with its strain, landmarks and mask.

    Parameters
    ----------
    height, width : int
        The new size, in pixels.
    rescale : bool
        If true, the vectors are converted to pixels of the new size. If false, they keep their lengths.
    """

    consumes: ClassVar[str] = "flow"

    height: Side = 28
    width: Side = 28
    rescale: bool = True

    def process(self, flow: Flow) -> Flow:
        flow, size = Flow.of(flow), (self.height, self.width)
        scale = (self.width / flow.shape[1], self.height / flow.shape[0]) if self.rescale else (1, 1)
        return Flow(
            resize(flow.field, *size) * np.array(scale, np.float32),
            None if flow.strain is None else resize(flow.strain, *size),
            resize_points(flow.landmarks, flow.shape, *size),
            resize_mask(flow.mask, *size),
        )
