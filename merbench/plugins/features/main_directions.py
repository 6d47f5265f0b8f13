"""The main direction of motion in each part of the face: MDMO and FDM."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from merbench import Array, Flow, InputError
from merbench.landmarks import required
from merbench.plugins.features.gradients import direction_bins
from merbench.plugins.features.orientations import direction_votes
from merbench.plugins.features.pooling import Cells, Pooled, segments
from merbench.regions import region_masks

# The jaw and the tip of the nose, which an expression hardly moves.
_ANCHORS = [*range(6), *range(11, 17), 30]


def without_head_motion(field: Array, anchors: Array) -> Array:
    """Less the affine motion that fits the field at those (x, y) points."""
    height, width = field.shape[:2]
    x, y = anchors.round().astype(int).clip(0, (width - 1, height - 1)).T
    fit = np.linalg.lstsq(np.column_stack([x, y, np.ones(len(x))]), field[y, x].astype(np.float64))[0]
    return field - (np.arange(width)[:, None] * fit[0] + np.arange(height)[:, None, None] * fit[1] + fit[2])


@dataclass(kw_only=True)
class MDMO:
    """The mean vector of the commonest direction in each of 36 regions, over the flows from the onset to every frame.

    It gives 72 values: 36 sizes, and then 36 angles. The original goes on with a polynomial SVM.

    Parameters
    ----------
    lambda : float
        λ, from 0 to 1. The sizes are multiplied by λ, and the angles by 1 − λ.
    """

    consumes: ClassVar[str] = "flow-sequence"
    from_onset: ClassVar[bool] = True
    needs: ClassVar[tuple[str, ...]] = ("landmarks",)

    lambda_: Annotated[float, Field(ge=0, le=1)] = 0.9

    def extract(self, flows: Sequence[Flow]) -> Array:
        first = Flow.of(flows[0])
        landmarks = required(first.landmarks)
        masks = region_masks("mdmo", first.shape, landmarks)
        cells, total = Cells.of(masks if first.mask is None else masks & first.mask), np.zeros((36, 2))
        for flow in flows:
            p, q = np.moveaxis(without_head_motion(Flow.of(flow).field, landmarks[_ANCHORS]), 2, 0)
            codes = direction_bins(p, q, 8)
            counts, *sums = (direction_votes(cells, codes, votes, 9)[:, :8] for votes in (np.ones(p.shape), p, q))
            fullest = np.arange(36), counts.argmax(axis=1)
            total += np.column_stack([part[fullest] for part in sums]) / np.maximum(counts[fullest], 1)[:, None]
        rho, theta = np.hypot(*total.T) / len(flows), np.arctan2(total[:, 1], total[:, 0])
        return np.r_[self.lambda_ * rho / (rho.max() if rho.max() >= 1e-6 else 1), (1 - self.lambda_) * theta]

    def groups(self, length: int) -> Array:
        return np.arange(length) % 36


def principal_direction(vectors: Array) -> Array:
    """The sum of the unit vectors, recomputed from those within 90° of it until it settles. Zero if nothing moves."""
    lengths = np.hypot(*vectors.T)
    units = vectors[lengths > 0] / lengths[lengths > 0, None]
    direction = units.sum(axis=0)
    for _ in range(20):
        before, direction = direction, (units @ direction > 0) @ units
        if (before == direction).all():
            break
    return direction


@dataclass(kw_only=True)
class FDM(Pooled):
    """The main direction of motion in each block and each stretch of time, once the median motion is removed.

    The original has { use = "tim", frames = 10 } under preprocess.

    Parameters
    ----------
    blocks : int
        The number of blocks along each side of the face, with regions = "blocks".
    time_blocks : int
        The number of equal stretches of time into which the clip is cut.
    directions : int
        The number of directions to which a main direction is rounded. Each is one value, which is 0 or 1.
    """

    consumes: ClassVar[str] = "flow-sequence"

    blocks: PositiveInt = 8
    time_blocks: PositiveInt = 3
    directions: Annotated[int, Field(ge=2, le=255)] = 10

    def extract(self, flows: Sequence[Flow]) -> Array:
        if len(flows) < self.time_blocks:
            raise InputError(
                f'the clip has {len(flows) + 1} frames, and it needs {self.time_blocks + 1}. Put "tim" under '
                "preprocess."
            )
        fields = [Flow.of(flow).field.reshape(-1, 2) for flow in flows]
        medians = [np.median(field, axis=0) for field in fields]
        regions = [np.flatnonzero(mask) for mask in self.masks(Flow.of(flows[0]), flows[0].shape)]
        mains = np.array([
            principal_direction(np.concatenate([fields[t][region] - medians[t] for t in times], dtype=np.float64))
            for region in regions for times in segments(0, len(flows), self.time_blocks)
        ])  # fmt: skip
        return np.eye(self.directions + 1)[direction_bins(mains[:, 0], mains[:, 1], self.directions), :-1].ravel()
