"""A spotter that learns which blocks of the face change in an expression."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import find_peaks
from sklearn.linear_model import LogisticRegression

from merbench import Interval, Method, hookimpl
from merbench.motion import resize


@dataclass
class ChangeSpotter:
    """Compares each frame with the mean of those `gap` frames before and after it."""

    preparation_parameters = ("gap",)
    decision_parameters = ("share",)

    gap: int = 6
    share: float = 0.9

    def prepare_video(self, clip):
        small = np.array([resize(frame, 48, 48) for frame in clip.frames], np.float32)  # A whole video is large.
        frames = np.pad(small, ((self.gap, self.gap), (0, 0), (0, 0)), "edge")
        change = np.abs(small - (frames[: -2 * self.gap] + frames[2 * self.gap :]) / 2)
        return np.log1p([resize(frame, 6, 6).ravel() for frame in change])

    def fit(self, videos, intervals):
        inside = [np.zeros(len(video), bool) for video in videos]
        for frames, events in zip(inside, intervals, strict=True):
            for first, last in events:
                frames[first : last + 1] = True
        self.model = LogisticRegression(class_weight="balanced").fit(np.concatenate(videos), np.concatenate(inside))

    def score_video(self, video):
        return self.model.predict_proba(video)[:, 1]

    def intervals(self, scores):
        peaks = find_peaks(np.convolve(scores, np.ones(self.gap) / self.gap, "same"), self.share, distance=2 * self.gap)
        return [Interval(max(t - self.gap, 0), min(t + self.gap, len(scores) - 1)) for t in peaks[0]]


@hookimpl
def merbench_spotters():
    return [Method("change", ChangeSpotter, summary="Learns where the face changes")]
