"""Spotting in long videos by feature difference (Moilanen et al. 2014; Li et al. 2018)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from merbench import Array, Clip, Flow
from merbench.motion import component
from merbench.plugins.features.bi_woof import orientation_bins
from merbench.plugins.features.lbp import LBP
from merbench.plugins.features.orientations import direction_votes
from merbench.plugins.features.pooling import Pooled
from merbench.plugins.flow.opencv import Farneback
from merbench.plugins.spotter.common import frame_rate


def difference(middle: Array, before: Array, after: Array) -> float:
    """F: the mean χ² of the third of the blocks that differ most from the mean of the two other frames."""
    mean = (before + after) / 2
    distances = (np.square(middle - mean) / np.maximum(middle + mean, 1e-30)).sum(axis=1)
    return float(np.sort(distances)[-max(len(distances) // 3, 1) :].mean())


def peaks(F: Array, k: int, tau: float) -> list[int]:
    """The frames whose contrast C with F at ±k reaches the threshold, at least k apart."""
    from scipy.signal import find_peaks

    if len(F) <= 4 * k:
        return []
    C = np.maximum(F[2 * k : -2 * k] - (F[k : -3 * k] + F[3 * k : -k]) / 2, 0)
    threshold = max(C.mean() + tau * (C.max() - C.mean()), 1e-12)
    return (find_peaks(np.pad(C, 1), threshold * (1 - 1e-12), distance=k)[0] - 1 + 2 * k).tolist()


@dataclass(kw_only=True)
class FeatureDifference(Pooled):
    """Finds the frames whose histograms differ most from the mean of an earlier and a later frame.

    In a long video, each peak of that difference gives an interval. As an apex spotter, it compares each frame with the
    clip's first and last, and `window` and `tau` have no effect.

    Parameters
    ----------
    blocks : int
        The number of blocks along each side of the face, with regions = "blocks".
    feature : "lbp" or "hoof"
        The histogram of each block. "lbp" describes its texture, and "hoof" the flow from the first frame.
    window : float
        The time from the earlier to the later frame, in seconds. It is also the length of each interval.
    tau : float
        τ, the threshold for a peak, from the mean of a video's signal (0) to its maximum (1). It is relative, so a
        video without any event gets an interval too, unless it is still.
    """

    consumes: ClassVar[str] = "clip"
    preparation_parameters: ClassVar[tuple[str, ...]] = ("blocks", "regions", "feature")
    decision_parameters: ClassVar[tuple[str, ...]] = ("tau",)

    blocks: PositiveInt = 6
    feature: Literal["lbp", "hoof"] = "hoof"
    window: PositiveFloat = 0.32
    tau: Annotated[float, Field(ge=0, le=1)] = 0.5

    def spot(self, clip: Clip) -> int:
        h = self._histograms(clip)
        return 1 + int(np.argmax([difference(middle, h[0], h[-1]) for middle in h[1:]]))

    def prepare_video(self, clip: Clip) -> dict[str, Array]:
        """Give the block histograms of each frame of the `clip`."""
        return {"fps": np.array(frame_rate(clip)), "histograms": self._histograms(clip)}

    def score_video(self, video: Mapping[str, Array]) -> dict[str, Array]:
        """Give the difference F of each frame of a `video` that `prepare_video` has prepared."""
        k, h = max(round((self.window * float(video["fps"]) - 1) / 2), 1), video["histograms"]
        F = np.zeros(len(h))
        F[k:-k] = [difference(h[i], h[i - k], h[i + k]) for i in range(k, len(h) - k)]
        return {"F": F, "k": np.array(k)}

    def intervals(self, clip: Clip | Mapping[str, Array]) -> list[tuple[int, int]]:
        """Give the first and last frame of each event in a `clip`, or in what `score_video` made of one."""
        scores = self.score_video(self.prepare_video(clip)) if isinstance(clip, Clip) else clip
        k = int(scores["k"])
        return [(i - k, i + k) for i in peaks(scores["F"], k, self.tau)]

    def _histograms(self, clip: Clip) -> Array:
        clip = clip.grey()
        if self.feature == "lbp":
            lbp = LBP(blocks=self.blocks, regions=self.regions)
            rows = [lbp.extract(Clip([frame], landmarks=clip.landmarks, mask=clip.mask)) for frame in clip.frames]
            return np.array(rows, np.float32).reshape(len(clip), -1, 59)
        first = clip.frames[0]
        cells, rows = self.cells(clip, first.shape), []
        areas = np.maximum(direction_votes(cells, np.zeros(first.shape, np.intp), np.ones(first.shape), 1), 1)
        for frame in clip.frames:
            field = Farneback().estimate(first, frame)
            flow = Flow(field - np.median(field, axis=(0, 1)))
            codes = orientation_bins(component(flow, "theta"), 8)
            # By area, not by their sum: that would make the noise of a still block as loud as any motion.
            rows.append(direction_votes(cells, codes, component(flow, "rho"), 8) / areas)
        return np.array(rows)
