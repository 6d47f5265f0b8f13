"""What the descriptors of a clip's grey volume share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from merbench import Array, Clip, InputError
from merbench.media import whole
from merbench.plugins.features.pooling import Pooled, segments

Plane = Literal["XY", "XT", "YT"]
Planes = Annotated[tuple[Plane, ...], Field(min_length=1, max_length=3)]
ALL_PLANES: tuple[Plane, ...] = ("XY", "XT", "YT")

# A frame's index → its (planes, H·W) codes, and their weights if the votes differ. The arrays may be reused.
Coder = Callable[[int], tuple[Array, Array | None]]


def grey_volume(clip: Clip | Array) -> tuple[Clip, Array]:
    clip = clip if isinstance(clip, Clip) else Clip(clip)
    return clip, whole(clip.grey())


def apex_image(clip: Clip) -> Array:
    """As a volume of one frame. Outside a run there may be no apex, and the middle frame stands in."""
    return np.ascontiguousarray(clip.grey().frames[len(clip) // 2 if clip.apex is None else clip.apex])[None]


def interior(volume: Array, t: int, border: int) -> tuple[int, slice]:
    """Where a frame's first centre lies in the flattened volume, and its centres within the flattened frame."""
    _, height, width = volume.shape
    margin = border * width + border
    return t * height * width + margin, slice(margin, height * width - margin)


@dataclass(kw_only=True)
class VolumeDescriptor(Pooled):
    """Describes the grey frames of a clip as one volume. Its vector runs by stretch of time, then region, then plane.

    Parameters
    ----------
    time_blocks : int
        The number of equal stretches of time into which the clip is cut. Each gets its own histograms.
    """

    consumes: ClassVar[str] = "clip"
    needs_apex: ClassVar[bool] = False

    time_blocks: PositiveInt = 1

    def groups(self, length: int) -> Array:
        return np.tile(super().groups(length // self.time_blocks), self.time_blocks)

    def counts(
        self, clip: Clip, volume: Array, coder: Coder, *, planes: int, bins: int, border: int, reach: int
    ) -> Array:
        """(time blocks, regions, planes, bins), over the voxels `border` from the edges and `reach` from the ends."""
        if len(volume) < (needed := 2 * reach + self.time_blocks):
            raise InputError(
                f"the clip has {len(volume)} frames, and these settings need {needed}. "
                'Put "tim" under preprocess, or lower the radius in time.'
            )
        cells = self.cells(clip, volume.shape[1:], border)
        return np.array(
            [
                cells.histograms(map(coder, frames), planes, bins)
                for frames in segments(reach, len(volume) - reach, self.time_blocks)
            ]
        )
