"""Spotting by the main directional maximal difference (Wang et al. 2017), the baseline of MEGC 2020."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from merbench import Array, Clip, Interval
from merbench.plugins.spotter.common import frame_rate, kinds_of
from merbench.plugins.spotter.face_flow import ESTIMATORS, FlowSpotter, square_face, windows
from merbench.plugins.spotter.peaks import Share

# The lengths of a micro-expression in seconds. They give the baseline's 7 to 16 frames at 30 fps, and 47 to 105 at 200.
_SHORTEST, _LONGEST = 0.235, 0.525


def maximal_difference(to_middle: Array, to_end: Array, blocks: int) -> float:
    """Measure how much further the face has moved in the middle of a window than at its end.

    In each block, only the pixels count whose flow to the middle lies in the commonest of four directions. The block's
    value is the mean of the highest third of their differences in length. The result is the mean of the highest third
    of the blocks.

    Parameters
    ----------
    to_middle, to_end : (H, W, 2) arrays
        The flow from frame i − k to frame i, and to frame i + k.
    blocks : int
        The number along each side. Pixels that are left over, at the right and the bottom, are ignored.
    """
    height, width = (side // blocks for side in to_middle.shape[:2])

    def by_block(plane: Array) -> Array:
        grid = plane[: blocks * height, : blocks * width].reshape(blocks, height, blocks, width)
        return grid.swapaxes(1, 2).reshape(blocks**2, -1)

    (p, q), (p_end, q_end) = np.moveaxis(to_middle, 2, 0), np.moveaxis(to_end, 2, 0)
    directions = by_block(2 * (q < 0) + ((p < 0) != (q < 0)))
    counts = np.stack([(directions == direction).sum(axis=1) for direction in range(4)], axis=1)
    differences = by_block(np.hypot(p, q) - np.hypot(p_end, q_end))
    falling = -np.sort(np.where(directions == counts.argmax(axis=1)[:, None], -differences, np.inf), axis=1)
    thirds = np.maximum(np.rint(counts.max(axis=1) / 3), 1)
    values = np.where(np.arange(height * width) < thirds[:, None], falling, 0).sum(axis=1) / thirds
    return float(np.sort(values)[-max(round(blocks**2 / 3), 1) :].mean())


def runs_above(d: Array, k: int, p: float) -> list[Interval]:
    """Find the runs of frames whose difference stands out from that of the frames k − 1 before and after.

    Parameters
    ----------
    d : (N − 2k,) array
        The `maximal_difference` of the frames from k on.
    k : int
    p : float
        The threshold, from the mean of the contrasts (0) to their maximum (1).
    """
    m = max(k - 1, 1)
    if len(d) <= 2 * m:
        return []
    contrast = d[m:-m] - (d[: -2 * m] + d[2 * m :]) / 2
    above = contrast > contrast.mean() + p * (contrast.max() - contrast.mean())
    runs = np.flatnonzero(np.diff(above, prepend=False, append=False)).reshape(-1, 2).tolist()
    found = []
    for start, stop in runs:
        top = start + int(contrast[start:stop].argmax())
        found.append(Interval(start + k + m, stop - 1 + k + m, apex=top + k + m, strength=contrast[top]))
    return found


@dataclass(kw_only=True)
class MDMD(FlowSpotter):
    """Finds runs of frames at which the face has moved further than k frames later. It learns nothing.

    Each kind has its own k. A run counts as "micro" if it takes 0.235 to 0.525 seconds, and as "macro" if it is longer.
    The threshold is relative to each video, and the head's motion isn't removed, so it gives many false intervals.
    Nothing is found within 2k frames of either end.

    Parameters
    ----------
    k : int, or [micro, macro] with "all", optional
        A distance in frames: frame i is compared with the frames i − k and i + k. It is halved while a video has fewer
        than 6k frames. With expressions = "all", write [micro, macro]. Give this or `seconds`.
    seconds : float, or [micro, macro] with "all", optional
        k as a time, in seconds. By default it is 0.4 for micro and 1.3 for macro, which is 12 and 39 frames at 30 fps.
    flow : "quick-tvl1", "tvl1", "farneback" or "rlof"
        The flow estimator. The original uses "rlof", which takes about 40 times as long as the default.
    blocks : int
        The number of blocks along each side of the face.
    p : float
        The threshold, from the mean of a video's signal (0) to its maximum (1).
    """

    preparation_parameters: ClassVar[tuple[str, ...]] = (*FlowSpotter.preparation_parameters, "blocks")
    decision_parameters: ClassVar[tuple[str, ...]] = ("p",)
    usual_seconds: ClassVar[dict[str, float]] = {"micro": 0.4, "macro": 1.3}
    check_parameters: ClassVar[dict[str, Any]] = {"size": 32}

    blocks: Annotated[int, Field(ge=1, le=32)] = 6
    p: Share = 0.01

    def prepare_video(self, clip: Clip) -> dict[str, Array]:
        """Give the maximal difference of each frame of the `clip`, for each kind."""
        prepared = {"fps": np.array(frame_rate(clip))}
        face, estimate = square_face(clip, self.size), ESTIMATORS[self.flow].estimate
        for kind, k in self.distances(clip).items():
            while k > 1 and len(clip) < 6 * k:
                k = (k + 1) // 2
            flows = ((estimate(own[0], own[k]), estimate(own[0], own[-1])) for own in windows(face, 2 * k + 1))
            prepared[kind] = np.array([maximal_difference(*pair, self.blocks) for pair in flows])
            prepared[f"{kind}_k"] = np.array(k)
        return prepared

    def intervals(self, video: Clip | Mapping[str, Array]) -> list[Interval]:
        """Give the expressions of a `video`: a clip, or what `prepare_video` made of it."""
        prepared = self.prepare_video(video) if isinstance(video, Clip) else video
        shortest, longest = (round(seconds * float(prepared["fps"])) for seconds in (_SHORTEST, _LONGEST))
        found = []
        for kind in kinds_of(self.expressions):
            for run in runs_above(prepared[kind], int(prepared[f"{kind}_k"]), self.p):
                frames = run.offset - run.onset + 1
                if frames >= shortest and kind == ("micro" if frames <= longest else "macro"):
                    found.append(run.replace(kind=kind))
        return sorted(found)
