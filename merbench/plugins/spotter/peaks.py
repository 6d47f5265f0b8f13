"""From a score for each frame to intervals, by the rule of SOFTNet (Liong et al. 2021)."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from merbench import Array, InputError, Interval

Share = Annotated[float, Field(ge=0, le=1)]


def score_peaks(scores: Array, k: int, p: float, floor: float | None = None) -> list[Interval]:
    """Find the peaks of a video's smoothed scores, and give k frames on each side of each.

    Parameters
    ----------
    scores : (N,) array
        Score i is about the frames i to i + k. The mean of the 2k scores from x on belongs to frame x + k.
    k : int
        Half the length of an expression, in frames. Peaks lie at least that far apart.
    p : float
        A peak must reach mean + p · (max − mean) of this video's smoothed scores.
    floor : float, optional
        It must reach this too.

    Returns
    -------
    list of Interval
        Each has its peak's height as `strength`. The last frame may be N, which a video of N + k frames has.
    """
    from scipy.signal import find_peaks

    if len(scores) < 2 * k:
        return []
    smooth = np.lib.stride_tricks.sliding_window_view(np.asarray(scores, np.float64), 2 * k).mean(axis=1)
    # Written from the top, so that the highest peak itself reaches the threshold at p = 1.
    threshold = smooth.max() - (1 - p) * (smooth.max() - smooth.mean())
    found = find_peaks(smooth, threshold if floor is None else max(threshold, floor), distance=k)[0]
    return [Interval(x, x + 2 * k, strength=smooth[x]) for x in found.tolist()]


@dataclass(frozen=True)
class Peaks:
    """Turns the scores of the dataset frame-scores into intervals.

    The threshold is relative to each video, so a video without any event gets an interval too, unless `floor` is set.

    Parameters
    ----------
    k : int
        Half the length of an expression, in frames. Score i is about the frames i to i + k.
    p : float
        The threshold, from the mean of a video's smoothed scores (0) to their maximum (1).
    floor : float, optional
        The lowest smoothed score that can be a peak.
    kind : "micro" or "macro", optional
        What the scores are for. By default, the length of an interval decides where both are scored.
    """

    consumes: ClassVar[str] = "scores"

    k: PositiveInt = 6
    p: Share = 0.55
    floor: float | None = None
    kind: Literal["micro", "macro"] | None = None

    def intervals(self, scores: Array) -> list[Interval]:
        """Give the intervals of one video, from its `scores`."""
        if np.ndim(scores) != 1:
            raise InputError(f"it needs one score for each frame, and the video has the shape {np.shape(scores)}")
        return [own.replace(kind=self.kind or "") for own in score_peaks(scores, self.k, self.p, self.floor)]
