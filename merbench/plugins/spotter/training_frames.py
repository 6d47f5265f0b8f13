"""Chooses and labels the frames that a spotting network is trained on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from merbench import Array, Interval
from merbench.plugins.spotter.motion_images import SIDE


@dataclass(frozen=True)
class TrainingFrames:
    """The pictures for one kind of expression.

    Attributes
    ----------
    images : (N, 42, 42, 3) uint8 array
    positive : (N,) bool array
    examples : list of (int, str)
        The rows that show an expression of a known class as it rises to its apex, each with that class.
    """

    images: Array
    positive: Array
    examples: list[tuple[int, str]]


def frame_labels(rows: int, k: int, events: Sequence[Interval]) -> Array:
    """Say for each row i whether the frames i to i + k − 1 overlap an event.

    Parameters
    ----------
    rows, k : int
    events : sequence of Interval
    """
    labels = np.zeros(rows, bool)
    for onset, offset in events:
        labels[max(int(onset) - k + 1, 0) : int(offset) + 1] = True
    return labels


def training_frames(
    videos: Sequence[Mapping[str, Array]],
    intervals: Sequence[Sequence[Interval]],
    kind: str,
    negatives: Callable[[int, int], int],
    rng: np.random.Generator,
) -> TrainingFrames:
    """Take all positive rows, and some of the others. It goes through the videos twice, and holds one at a time.

    Parameters
    ----------
    videos : sequence of dicts
        What the spotter's ``prepare_video`` gave.
    intervals : sequence of lists of Interval
        Those of the `kind` count, and those of no kind.
    kind : "micro" or "macro"
    negatives : callable
        From the numbers of positive and of negative rows, it gives how many negative ones to take.
    rng : numpy.random.Generator
    """
    labels, rising, start = [np.zeros(0, bool)], [], 0
    for video, listed in zip(videos, intervals, strict=True):
        rows, k = len(video[kind]), int(video[f"{kind}_k"])
        events = [own for own in map(Interval.of, listed) if own.kind in (kind, "")]
        labels.append(frame_labels(rows, k, events))
        for event in (own for own in events if own.label):
            rising += [(start + row, event.label) for row in _rising_rows(event, k) if 0 <= row < rows]
        start += rows
    positive = np.concatenate(labels)
    others = np.flatnonzero(~positive)
    wanted = min(negatives(int(positive.sum()), len(others)), len(others)) if positive.any() else 0
    taken = np.union1d(np.flatnonzero(positive), rng.choice(others, wanted, replace=False))

    images, start = np.empty((len(taken), SIDE, SIDE, 3), np.uint8), 0
    for number, own in enumerate(labels[1:]):
        first, last = np.searchsorted(taken, [start, start + len(own)])
        if last > first:
            images[first:last] = videos[number][kind][taken[first:last] - start]
        start += len(own)
    return TrainingFrames(images, positive[taken], [(int(taken.searchsorted(row)), name) for row, name in rising])


def _rising_rows(event: Interval, k: int) -> list[int]:
    """The row whose flow ends at the apex, and one on each side of it. All are positive."""
    apex = (event.onset + event.offset) // 2 if event.apex is None else event.apex
    rows = np.clip(int(apex) - k + np.array([-1, 0, 1]) * (k // 3), int(event.onset) - k + 1, int(event.offset))
    return np.unique(rows).tolist()
