"""Histograms of the directions of flow: plain (HOOF) and fuzzy (FHOOF, FHOFO)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from merbench import Array, Flow
from merbench.motion import component
from merbench.plugins.features.bi_woof import orientation_bins
from merbench.plugins.features.pooling import Cells, Pooled, normalised, stretches


def direction_votes(cells: Cells, codes: Array, votes: Array, bins: int) -> Array:
    """(regions, bins)."""
    return cells.histograms([(codes.reshape(1, -1), votes.reshape(1, -1))], 1, bins)[:, 0]


def merged_steps(flows: Sequence[Flow], number: int) -> list[Array]:
    """The motion within each of so many equal stretches of time. With that many flows, these are the flows."""
    return [
        sum((weights[t] * Flow.of(flows[t]).field for t in np.flatnonzero(weights > 1e-9).tolist()), np.zeros(1))
        for weights in stretches(len(flows), number)
    ]


@dataclass(kw_only=True)
class HOOF(Pooled):
    """A histogram of the flow's directions in each block of the face. Each pixel votes with the size of its motion.

    Parameters
    ----------
    bins : int
        The number of directions in each histogram.
    mirror : bool
        If true, motion to the left and to the right count as one direction, as in the original.
    """

    bins: PositiveInt = 8
    mirror: bool = False

    def extract(self, flow: Flow) -> Array:
        flow = Flow.of(flow)
        if self.mirror:
            upward = np.arctan2(flow.q.astype(np.float64), np.abs(flow.p)) / np.pi + 0.5
            codes = np.minimum(np.floor(upward * self.bins + 1e-9), self.bins - 1).astype(np.intp)
        else:
            codes = orientation_bins(component(flow, "theta"), self.bins)
        return normalised(
            direction_votes(self.cells(flow, flow.shape), codes, component(flow, "rho"), self.bins)
        ).ravel()


@dataclass(kw_only=True)
class FHOOF(Pooled):
    """Fuzzy histograms of the flow's directions, for each block and each step of time.

    Each pixel votes with the size of its motion in a fine histogram, which is then blurred into a coarse one.

    Parameters
    ----------
    steps : int
        The number of equal stretches of time. After { use = "tim", frames = 10 }, nine steps are the pairs of frames.
    bins : int
        The number of directions in the coarse histograms, which are the features.
    fine_bins : int
        The number of directions in the fine histograms.
    sigma : float
        σ, the standard deviation of the blur, counted in fine bins.
    """

    consumes: ClassVar[str] = "flow-sequence"
    by_speed: ClassVar[bool] = True

    steps: PositiveInt = 9
    bins: PositiveInt = 18
    fine_bins: PositiveInt = 50
    sigma: PositiveFloat = 10.0

    def extract(self, flows: Sequence[Flow]) -> Array:
        gaps = np.abs(np.arange(self.fine_bins)[:, None] - self.fine_bins * np.arange(self.bins) / self.bins)
        membership = np.exp(-(np.minimum(gaps, self.fine_bins - gaps) ** 2) / (2 * self.sigma**2))
        cells, fine = self.cells(Flow.of(flows[0]), flows[0].shape), []
        for field in merged_steps(flows, self.steps):
            speed, codes = component(field, "rho"), orientation_bins(component(field, "theta"), self.fine_bins)
            fine.append(direction_votes(cells, codes, speed if self.by_speed else np.sign(speed), self.fine_bins))
        return normalised(np.stack(fine, axis=1) @ membership).ravel()


@dataclass(kw_only=True)
class FHOFO(FHOOF):
    """As fhoof, but every pixel that moves has one vote."""

    by_speed: ClassVar[bool] = False
