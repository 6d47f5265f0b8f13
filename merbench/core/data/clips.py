"""What the stages pass along: frames, clips and flow fields. None of them knows a label, an id or a path."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from merbench.core.data.symmetry import mirrored_points

Array = NDArray[Any]
"""The type of a NumPy array with any type of number, for annotations."""


class LazyFrames(Sequence[Array]):
    """A sequence of frames, each of which is read only when it is asked for. So a long video needs little memory.

    Parameters
    ----------
    length : int
        The number of frames.
    read : function
        Takes the index of a frame, from 0, and returns that frame.
    """

    def __init__(self, length: int, read: Callable[[int], Array]) -> None:
        self._length = length
        self._read = read

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> LazyFrames: ...
    def __getitem__(self, index: int | slice) -> Array | LazyFrames:
        if isinstance(index, slice):
            chosen = range(self._length)[index]
            return LazyFrames(len(chosen), lambda t: self._read(chosen[t]))
        return self._read(range(self._length)[index])

    def __iter__(self) -> Iterator[Array]:
        return map(self._read, range(self._length))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(list(self), dtype=dtype)

    def __repr__(self) -> str:
        return f"<{self._length} frames>"


@dataclass(frozen=True, eq=False)
class Clip:
    """The frames of one expression, from onset to offset.

    Parameters
    ----------
    frames : sequence of uint8 arrays
        Each is (H, W) grey or (H, W, 3) RGB. ``np.asarray(clip.frames)`` loads them all.
    fps : float, optional
        The frames in one second, if that is known.
    landmarks : (N, 2) array, optional
        Points on the first frame, x then y.
    mask : (H, W) bool array, optional
        True where motion counts.
    times : (T,) array, optional
        Each frame's position in the source; 0, 1, 2, … by default. A step that changes the time axis updates it, and
        that is how an annotated apex finds its frame.
    apex : int, optional
        An index into `frames`. The runner sets it after the spotting stage.
    stretches : pairs of numbers, optional
        In a long video, the first and last frame of each part that shows one face without a cut, on the scale of
        `times`. A spotter gets each as a video of its own, and the rest is skipped. By default it is all one part.

    Examples
    --------
    >>> import numpy as np
    >>> clip = Clip(np.zeros((10, 48, 40, 3), np.uint8), fps=100)
    >>> len(clip), clip.grey().frames[0].shape
    (10, (48, 40))
    >>> clip.map(lambda frame: frame[:24]).frames[0].shape
    (24, 40, 3)
    """

    frames: Sequence[Array] | Array
    fps: float | None = None
    landmarks: Array | None = field(default=None, repr=False)
    mask: Array | None = field(default=None, repr=False)
    times: Array = field(default_factory=lambda: np.empty(0), repr=False)
    apex: int | None = None
    stretches: tuple[tuple[float, float], ...] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        given = self.times is not None and len(self.times) > 0
        times = np.asarray(self.times if given else range(len(self.frames)), dtype=np.float64)
        if times.shape != (len(self.frames),):
            raise ValueError(
                f"a clip of {len(self.frames)} frames has {len(times)} times. "
                "A step that changes the time axis must give each new frame's position in `times`."
            )
        object.__setattr__(self, "times", times)

    def __len__(self) -> int:
        return len(self.frames)

    def replace(self, **changes: Any) -> Clip:
        """A copy with some fields changed.

        Parameters
        ----------
        **changes
            The new value of each field that changes, as in ``clip.replace(fps=30)``.
        """
        return replace(self, **changes)

    def copy(self) -> Clip:
        """A copy with its own landmarks, mask and times. The frames are shared."""
        return self.replace(landmarks=copy.copy(self.landmarks), mask=copy.copy(self.mask), times=self.times.copy())

    def map(self, function: Callable[[Array], Array]) -> Clip:
        """A copy whose frames pass through `function` as they are read.

        Parameters
        ----------
        function : function
            Takes one frame, and returns the new frame. If it moves the pixels, replace the landmarks and the mask too.
        """
        return self.replace(frames=LazyFrames(len(self), lambda t: function(self.frames[t])))

    def grey(self) -> Clip:
        """A copy with (H, W) frames."""
        return self if isinstance(self.frames, np.ndarray) and self.frames.ndim == 3 else self.map(to_grey)

    def mirrored(self) -> Clip:
        """A copy with left and right swapped. Landmarks are dropped unless there are 68 or 5."""
        landmarks = None if self.landmarks is None else mirrored_points(self.landmarks, self.frames[0].shape[1])
        return self.replace(landmarks=landmarks, mask=_flipped(self.mask)).map(lambda frame: frame[:, ::-1].copy())


@dataclass(frozen=True, eq=False)
class Flow:
    """The motion from one frame to another. ``np.asarray(flow)`` is its `field`.

    Parameters
    ----------
    field : (H, W, 2) array
        (p, q) in pixels, such that first[y, x] ≈ second[y + q, x + p].
    strain : (H, W) array, optional
        Set only where a dataset stores it. `merbench.motion.component` derives it otherwise.
    landmarks : (N, 2) array, optional
        The clip's landmarks, x then y, in pixels.
    mask : (H, W) bool array, optional
        The clip's mask, which is true where motion counts.

    Examples
    --------
    >>> import numpy as np
    >>> to_the_right = Flow(np.dstack([np.ones((4, 6)), np.zeros((4, 6))]))
    >>> float(to_the_right.p.mean()), float(to_the_right.mirrored().p.mean())
    (1.0, -1.0)
    """

    field: Array
    strain: Array | None = None
    landmarks: Array | None = None
    mask: Array | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "field", np.asarray(self.field))
        if self.field.ndim != 3 or self.field.shape[2] != 2:
            raise ValueError(f"a flow field has the shape (H, W, 2), not {self.field.shape}")

    @classmethod
    def of(cls, flow: Flow | Array) -> Flow:
        """Accept a bare field, as an estimator returns it, in place of a `Flow`.

        Parameters
        ----------
        flow : Flow or (H, W, 2) array
            A `Flow` is returned as it is.
        """
        return flow if isinstance(flow, Flow) else cls(flow)

    @property
    def p(self) -> Array:
        """Motion to the right."""
        return self.field[..., 0]

    @property
    def q(self) -> Array:
        """Motion downwards."""
        return self.field[..., 1]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the field: (H, W, 2)."""
        return self.field.shape

    def replace(self, **changes: Any) -> Flow:
        """A copy with some fields changed.

        Parameters
        ----------
        **changes
            The new value of each field that changes, as in ``flow.replace(mask=None)``.
        """
        return replace(self, **changes)

    def mirrored(self) -> Flow:
        """The flow of the mirrored frames, in which p changes sign. Landmarks are dropped unless there are 68 or 5."""
        field = np.dstack([-self.p[:, ::-1], self.q[:, ::-1]])
        landmarks = mirrored_points(self.landmarks, self.shape[1])
        return Flow(field, strain=_flipped(self.strain), landmarks=landmarks, mask=_flipped(self.mask))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.field, dtype=dtype, copy=copy)


def _flipped(plane: Array | None) -> Array | None:
    return None if plane is None else np.asarray(plane)[:, ::-1].copy()


def to_grey(frame: Array) -> Array:
    """The luma of an RGB frame. A grey frame is returned as it is."""
    if frame.ndim == 2:
        return frame
    import cv2

    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
