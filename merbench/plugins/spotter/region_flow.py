"""Spotting by the flow of facial regions, less the head's motion (after He 2021)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat

from merbench import Array, Clip, Interval
from merbench.plugins.spotter.common import Expressions, frame_rate, kinds_of
from merbench.plugins.spotter.region_tracks import BROWS, EYES, MOVING, STEADY, Tracks, track_regions

# In seconds. The longest expression is also the window in which a region's resting place is found.
_SHORTEST, _LONGEST = 0.15, 8.0
_SMOOTHING = 0.025
# The usual motion of a region is measured over so many seconds, which is the rise of a micro-expression.
_RISE = 0.2
# Smaller excursions are never kept, in widths of the face.
_SMALLEST = 0.001
# A flank ends where it is this much less steep than at its steepest.
_FLAT = 0.25
# A quarter of the values of a normal distribution lie within 1 / 3.14 standard deviations of its mean.
_QUARTILE_TO_SIGMA = 3.14
# An excursion is dropped if its region was lost in a larger share of its frames.
_MOST_LOST = 0.05
# Two excursions belong to one expression if they have more than this share of the shorter in common.
_SHARED = 0.2
# What may be left of the head's motion. A region may lie this much nearer or further than on a typical face, in widths
# of the face, and it may move by this share of what the steady regions do against one another.
_DEPTH_ERROR, _STEADY_SHARE = 0.12, 0.6
_COLUMNS = ("onset", "apex", "offset", "height", "noise", "head", "eyes")


def excursions(signal: Array, rest: Array, rate: float) -> Iterator[tuple[int, int, int, float]]:
    """Find where a signal rises from its rest and comes back.

    Parameters
    ----------
    signal, rest : (T,) arrays
        A region's place along one direction, and its resting place, in widths of the face.
    rate : float
        Values in one second.

    Yields
    ------
    onset, apex, offset, height
        The height is that above the higher of the two ends, so a step or a steady drift has none.
    """
    from scipy.signal import find_peaks

    apexes, found = find_peaks(signal, prominence=_SMALLEST, width=0, wlen=max(round(_LONGEST * rate), 3))
    for apex, left, right in zip(apexes.tolist(), found["left_ips"], found["right_ips"], strict=True):
        onset = apex - _flank(signal[apex::-1], int(np.ceil(apex - left)))
        offset = apex + _flank(signal[apex:], int(np.ceil(right - apex)))
        height = float(signal[apex] - max(signal[onset], signal[offset]))
        # Seen from the other side, the rest between two expressions would be an excursion too.
        if height >= _SMALLEST and signal[apex] - rest[apex] > height / 2:
            yield onset, apex, offset, height


def _flank(signal: Array, half: int) -> int:
    """Where a signal that starts at its top has stopped falling. At `half`, it is half way down."""
    end, steepest = half, -np.diff(signal[: half + 1]).min()
    while end + 1 < len(signal) and signal[end] - signal[end + 1] > _FLAT * steepest:
        steepest, end = max(steepest, signal[end] - signal[end + 1]), end + 1
    return end


def excursion_table(tracks: Tracks, fps: float) -> dict[str, Array]:
    """List the excursions of each moving region, in each of eight directions.

    Parameters
    ----------
    tracks : Tracks
    fps : float

    Returns
    -------
    dict of (N,) arrays
        ``onset``, ``apex`` and ``offset`` are frames. The others are in widths of the face: ``height``; ``noise``, the
        region's usual motion; ``head``, what a turn may have added; ``eyes``, how far the lids moved, for a brow.
    """
    rows = (row for region in range(MOVING.stop) for row in _rows_of(tracks, region, fps / tracks.step))
    return dict(zip(_COLUMNS, np.fromiter(rows, np.dtype((float, len(_COLUMNS)))).T, strict=True))


def _rows_of(tracks: Tracks, region: int, rate: float) -> Iterator[tuple[float, ...]]:
    from scipy.ndimage import gaussian_filter1d, median_filter

    lag = max(round(_RISE * rate), 1)
    if len(tracks.paths) <= lag:
        return
    path = gaussian_filter1d(tracks.paths[:, region], _SMOOTHING * rate, axis=0, mode="nearest")
    window = min(round(_LONGEST * rate), len(path)) | 1
    rest = np.column_stack([median_filter(axis, window, mode="reflect") for axis in path.T])
    for angle in np.arange(8) * np.pi / 4:
        direction = np.array([np.cos(angle), np.sin(angle)])
        signal = path @ direction
        # A low quantile, so that expressions themselves hardly raise it.
        noise = float(np.quantile(np.abs(signal[lag:] - signal[:-lag]), 0.25)) * _QUARTILE_TO_SIGMA
        for onset, apex, offset, height in excursions(signal, rest @ direction, rate):
            during = slice(onset, offset + 1)
            if offset - onset < _SHORTEST * rate or tracks.lost[during, region].mean() > _MOST_LOST:
                continue
            head = _DEPTH_ERROR * np.ptp(tracks.turns[during] @ direction)
            head += _STEADY_SHARE * _reach(tracks.paths[during, STEADY])
            eyes = _reach(tracks.paths[during, EYES]) if region < BROWS.stop else 0
            yield *(tracks.step * t for t in (onset, apex, offset)), height, noise, head, eyes


def _reach(paths: Array) -> float:
    """The furthest that some regions get from where they start: the median over the regions."""
    return float(np.median(np.linalg.norm(paths - paths[0], axis=2).max(axis=0)))


def _are_one(first: Interval, second: Interval) -> bool:
    shared = min(first.offset, second.offset) - max(first.onset, second.onset)
    return shared > _SHARED * min(first.offset - first.onset, second.offset - second.onset)


@dataclass(frozen=True)
class RegionFlow:
    """Finds where a brow, the nose or the mouth moves against the rest of the head, and comes back. It learns nothing.

    It finds micro- and macro-expressions together, from 0.15 to 8 seconds long. Without 68 landmarks, it takes the
    frame for a cropped face. An interval's `strength` is how far its region moved, less the allowances for the head and
    the eyelids, in widths of the face. Speech, and a hand that moves over the face, look like expressions to it.

    Parameters
    ----------
    threshold : float
        The lowest strength of an expression, in widths of the face. It is absolute, so a calm video gives no interval.
        For an expression of more than half a second, it grows with the square root of the length.
    noise_ratio : float
        A region must also move this many times as far as it usually does in 0.2 seconds of this video. That grows with
        the length in the same way.
    head_share : float
        The allowance for turns and nods, as a multiple of the error that they may leave in a region's motion.
        With a lower one, more turns are reported, and fewer expressions during a turn are missed.
    blink_share : float
        The allowance for blinks, which pull at the brows, as a multiple of how far the eyelids moved.
    expressions : "micro", "macro" or "all"
        The kinds to report. An interval of up to half a second is "micro".
    """

    consumes: ClassVar[str] = "clip"
    preparation_parameters: ClassVar[tuple[str, ...]] = ()
    decision_parameters: ClassVar[tuple[str, ...]] = (
        "threshold", "noise_ratio", "head_share", "blink_share", "expressions",
    )  # fmt: skip

    threshold: Annotated[float, Field(ge=_SMALLEST)] = 0.003
    noise_ratio: NonNegativeFloat = 3.0
    head_share: NonNegativeFloat = 1.0
    blink_share: NonNegativeFloat = 0.15
    expressions: Expressions = "all"

    def prepare_video(self, clip: Clip) -> dict[str, Array]:
        """List everything in the `clip` that may be an expression."""
        fps = frame_rate(clip)
        return excursion_table(track_regions(clip, fps), fps) | {"fps": np.array(fps)}

    def intervals(self, video: Clip | Mapping[str, Array]) -> list[Interval]:
        """Give the expressions of a `video`: a clip, or what `prepare_video` made of it."""
        table = self.prepare_video(video) if isinstance(video, Clip) else video
        fps = float(table["fps"])
        strengths = table["height"] - self.head_share * table["head"] - self.blink_share * table["eyes"]
        # Small errors add up like a random walk, so a long excursion has to go further.
        growth = np.sqrt(np.maximum((table["offset"] - table["onset"]) / fps / 0.5, 1))
        above_noise = table["height"] >= growth * self.noise_ratio * table["noise"]
        rows = np.flatnonzero(above_noise & (strengths >= growth * self.threshold))
        found: list[Interval] = []
        # One expression moves several regions. The one that moves most gives its times.
        for row in rows[np.argsort(-strengths[rows], kind="stable")]:
            onset, apex, offset = (int(table[name][row]) for name in ("onset", "apex", "offset"))
            interval = Interval(onset, offset, apex=apex, strength=strengths[row])
            if not any(_are_one(interval, other) for other in found):
                found.append(interval.replace(kind=interval.kind_by_length(fps)))
        return sorted(own for own in found if own.kind in kinds_of(self.expressions))
