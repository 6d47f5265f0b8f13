"""A steady crop of one face through a whole recording."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from merbench import Array, Clip, Context, InputError, LazyFrames
from merbench.plugins.preprocess.detection import CHEEKS, Several
from merbench.plugins.preprocess.following import follow_face
from merbench.plugins.preprocess.resize import Resize, Side
from merbench.plugins.preprocess.rigid_motion import Pose, cut_out, pixel_map
from merbench.plugins.preprocess.warping import moved_back

_USUAL_FPS = 30
_KEPT_CROPS, _KEPT_BYTES = 128, 2**25


@dataclass(frozen=True)
class FaceTrack:
    """Follows one face through a long video, and crops it as "face-crop" does, but with the head held still.

    A cut, or losing the face, ends a *stretch*. A spotter gets each stretch as a video of its own, and the frames
    between them are skipped.

    Parameters
    ----------
    height, width : int
        The size of the crop, in pixels.
    margin : float
        Widens the crop by this share of its width on each side. A negative value makes it tighter.
    several : "largest" or "refuse"
        What to do if there is more than one face where a stretch starts. Within a stretch, other faces are ignored.
    cropped : bool
        Whether the frames show just a face. They are then only resized, and searched for cuts and blank frames. Such
        frames are usually recognised without this.
    """

    provides: ClassVar[tuple[str, ...]] = ("face", "stretches")
    uses: ClassVar[tuple[str, ...]] = ()

    height: Side = 170
    width: Side = 140
    margin: Annotated[float, Field(ge=-0.4, le=2)] = 0.0
    several: Several = "largest"
    cropped: bool = False

    def process(self, clip: Clip, context: Context | None = None) -> Clip:
        track = follow_face(clip, fps=clip.fps or _USUAL_FPS, several=self.several, cropped=self.cropped)
        if not track.stretches:
            raise InputError(
                f"it found no face in any of the {len(clip):,} frames. The face must be upright, well lit, seen from "
                "the front, and a tenth of the picture's height or more. If the frames show just the face, set "
                "cropped = true (for merbench predict: --cropped). A run can also `exclude` the video."
            )
        missing = len(clip) - sum(last - first + 1 for first, last in track.stretches)
        if context is not None and missing:
            context.note(f"{missing:,} of {len(clip):,} frames have no face that can be followed, and are skipped")
        if track.poses is None:
            faces = Resize(self.height, self.width).process(clip)
        else:
            faces = self._cropped(clip, track.poses, track.stretches)
        stretches = [(float(clip.times[first]), float(clip.times[last])) for first, last in track.stretches]
        if clip.stretches is not None:
            shared = ((max(a, c), min(b, d)) for a, b in stretches for c, d in clip.stretches)
            stretches = [(first, last) for first, last in shared if first < last]
        return faces.replace(frames=LazyFrames(len(clip), _RecentFrames(faces).read), stretches=tuple(stretches))

    def _cropped(self, clip: Clip, poses: Array, stretches: list[tuple[int, int]]) -> Clip:
        pixels = min(self.width, self.height) / (CHEEKS * (1 + 2 * self.margin))
        firsts = [first for first, _ in stretches]
        # One value for a whole stretch, since a change would show as a jump in sharpness.
        fineness = [int(np.clip(round(np.abs(poses[a : b + 1, 0]).mean() / pixels + 0.25), 1, 8)) for a, b in stretches]

        def crop(image: Array, t: int) -> Array:
            number = max(bisect_right(firsts, t) - 1, 0)
            first, last = stretches[number]
            pose = Pose(*poses[min(max(t, first), last)])
            return cut_out(image, pose, pixels, self.height, self.width, fineness[number])

        matrix = pixel_map(Pose(*poses[firsts[0]]), pixels, self.height, self.width)
        return clip.replace(
            frames=LazyFrames(len(clip), lambda t: crop(clip.frames[t], t)),
            landmarks=moved_back(clip.landmarks, matrix.T),
            mask=None if clip.mask is None else crop(clip.mask.astype(np.float32), 0) >= 0.5,
        )


class _RecentFrames:
    """Keeps the last frames, with those that a short jump passed over.

    A spotter reads the frames i, i + k, i + 1, and so on. Each step back would decode a video again from a key frame.
    """

    def __init__(self, clip: Clip) -> None:
        self._frames = clip.frames
        self._kept: dict[int, Array] = {}
        self._newest, self._room = -1, 0

    def read(self, t: int) -> Array:
        if t not in self._kept:
            for index in range(self._newest + 1 if 0 < t - self._newest <= self._room else t, t + 1):
                self._kept.pop(index, None)
                self._kept[index] = self._frames[index]
            self._newest, self._room = t, min(_KEPT_CROPS, _KEPT_BYTES // self._kept[t].nbytes + 1)
            while len(self._kept) > self._room:
                del self._kept[next(iter(self._kept))]
        return self._kept[t].copy()
