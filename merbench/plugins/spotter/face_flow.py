"""The face as a square picture, and the flow between frames that lie k apart."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from merbench import Array, Clip, FlowEstimator, InputError
from merbench.landmarks import MEAN_SHAPE
from merbench.motion import resize, resize_points
from merbench.plugins.flow.opencv import RLOF, Farneback
from merbench.plugins.flow.tvl1 import TVL1
from merbench.plugins.spotter.common import Expressions, face_points, frame_rate, kinds_of

ESTIMATORS: dict[str, FlowEstimator] = {
    "quick-tvl1": TVL1(scale_step=0.5, scales=4, warps=3, outer_iterations=2, inner_iterations=20),
    "tvl1": TVL1(),
    "farneback": Farneback(),
    "rlof": RLOF(),
}


def square_face(clip: Clip, size: int) -> Clip:
    """Cut the face out of each frame, by the landmarks of the first.

    Parameters
    ----------
    clip : Clip
        Without 68 landmarks, its frames are taken to be a cropped face.
    size : int
        The side of the result, in pixels.

    Returns
    -------
    Clip
        Grey, and with 68 landmarks.
    """
    clip, points = clip.grey(), face_points(clip)
    sides = np.ptp(points, axis=0) / np.ptp(MEAN_SHAPE, axis=0)
    corner = points.min(axis=0) + 0.5 - sides * MEAN_SHAPE.min(axis=0)
    (left, top), (right, bottom) = np.rint([corner, corner + sides]).clip(0, clip.frames[0].shape[::-1]).astype(int)
    if min(right - left, bottom - top) < 2:
        raise InputError("its landmarks lie outside the frame. They must be pixels of the first frame, x then y.")
    moved = resize_points(points - (left, top), (bottom - top, right - left), size, size)
    return clip.map(lambda frame: resize(frame[top:bottom, left:right], size, size)).replace(landmarks=moved, mask=None)


def windows(clip: Clip, length: int) -> Iterator[deque[Array]]:
    """Give each run of `length` frames of the `clip`. Each frame is read once, and only one run is kept."""
    window: deque[Array] = deque(maxlen=length)
    for frame in clip.frames:
        window.append(frame)
        if len(window) == length:
            yield window


@dataclass(kw_only=True)
class FlowSpotter:
    """The parameters of the spotters that have a distance k for each kind of expression.

    A subclass gives `usual_seconds`, the default of `seconds` for each kind.

    Parameters
    ----------
    expressions : "micro", "macro" or "all"
        The kinds of expression to find. With "all", each kind has a k of its own.
    k : int, or [micro, macro] with "all", optional
        Half the length of an expression, in frames. The flow goes from each frame i to the frame i + k. With
        expressions = "all", write [micro, macro]. Give this or `seconds`.
    size : int
        The side of the square to which the face is resized, in pixels. Half the side takes about a third of the time.
    """

    consumes: ClassVar[str] = "clip"
    preparation_parameters: ClassVar[tuple[str, ...]] = ("expressions", "k", "seconds", "size", "flow")
    usual_seconds: ClassVar[dict[str, float]]

    expressions: Expressions = "micro"
    k: PositiveInt | tuple[PositiveInt, PositiveInt] | None = None
    seconds: PositiveFloat | tuple[PositiveFloat, PositiveFloat] | None = None
    size: Annotated[int, Field(ge=32, le=512)] = 128
    flow: Literal["quick-tvl1", "tvl1", "farneback", "rlof"] = "quick-tvl1"

    def __post_init__(self) -> None:
        if self.k is not None and self.seconds is not None:
            raise InputError("give `k` in frames or `seconds`, and not both")
        for name, value in (("k", self.k), ("seconds", self.seconds)):
            if value is not None and np.size(value) != len(kinds_of(self.expressions)):
                wanted = "two numbers, [micro, macro]" if self.expressions == "all" else "one number"
                raise InputError(f'{name}: with expressions = "{self.expressions}", give {wanted}')

    def distances(self, clip: Clip) -> dict[str, int]:
        """Give k in frames of the `clip`, for each kind that is wanted."""
        kinds = kinds_of(self.expressions)
        if self.k is not None:
            return dict(zip(kinds, np.ravel(self.k).tolist(), strict=True))
        seconds = [self.usual_seconds[kind] for kind in kinds] if self.seconds is None else np.ravel(self.seconds)
        return {kind: max(round(float(own) * frame_rate(clip)), 1) for kind, own in zip(kinds, seconds, strict=True)}
