"""Bi-weighted oriented optical flow (Liong et al. 2018)."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from merbench import Array, Flow
from merbench.motion import component
from merbench.regions import Regions, block_boxes, region_masks

Weight = Literal["none", "rho", "strain"]
_READ = ("field", "strain")


def orientation_bins(theta: Array, bins: int) -> Array:
    """floor((θ + π)·C/2π) mod C. Flow images put many angles exactly on an edge, and rounding must not move those."""
    return np.floor((theta + np.pi) * bins / (2 * np.pi) + 1e-9).astype(np.intp) % bins


@dataclass(frozen=True)
class BiWOOF:
    """A histogram of the flow's directions in each block of the face.

    Parameters
    ----------
    blocks : int
        N. The face is cut into N × N blocks, with regions = "blocks".
    bins : int
        C, the number of directions in a histogram.
    local : "rho", "strain" or "none"
        What each pixel adds to its direction's bin: the size of its motion, its strain, or 1.
    global : "strain", "rho" or "none"
        What gives a whole block its weight: its pixels' strain, the size of their motion, or 1 for each pixel.
    normalise : bool
        Scale each histogram to sum to its block's total weight, and the whole vector to unit length. Otherwise the raw
        histograms are multiplied by their blocks' mean weight.
    compat : bool
        Compute what the authors' script does, and not what their article says: its blocks overlap, and it drops angles
        above 135°.
    regions : name or polygons
        Other parts of the face in place of the blocks, as in "lbp-top".
    """

    blocks: PositiveInt = 5
    bins: PositiveInt = 8
    local: Weight = "rho"
    global_: Weight = "strain"
    normalise: bool = True
    compat: bool = False
    regions: Regions = "blocks"

    def extract(self, flow: Flow) -> Array:
        from merbench.plugins.features.texture_kernels import vote

        flow = Flow.of(flow)
        planes = _Planes.of(flow)
        votes, weights = (_weight(flow, planes, name) for name in (self.local, self.global_))
        if self.compat:
            votes = np.where(planes.component("theta") > 0.75 * np.pi, 0.0, votes)
        if self.regions == "blocks":
            pixels, sizes = _block_pixels(flow.shape[:2], self.blocks, self.compat)
        else:
            pixels, sizes = _pixels(region_masks(self.regions, flow.shape, flow.landmarks), flow.shape[:2])
        histograms, totals = np.zeros((len(sizes), self.bins)), np.zeros(len(sizes))
        vote(pixels, sizes, planes.directions(self.bins).ravel(), votes.ravel(), weights.ravel(), histograms, totals)
        divisors = histograms.sum(axis=1) if self.normalise else sizes
        vector = (histograms / np.where(divisors, divisors, 1)[:, None] * totals[:, None]).ravel()
        return vector / (np.linalg.norm(vector) or 1) if self.normalise else vector

    def groups(self, length: int) -> Array:
        return np.arange(length) // self.bins


class _Planes:
    """What is derived from one flow. A sweep over the blocks needs that again and again, so the last one is kept."""

    _last: ClassVar["_Planes | None"] = None

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.component = planes = cache(partial(component, flow))
        self.directions = cache(lambda bins: orientation_bins(planes("theta"), bins))

    @classmethod
    def of(cls, flow: Flow) -> "_Planes":
        planes = cls._last
        if planes is None or not all(np.array_equal(vars(planes.flow)[own], vars(flow)[own]) for own in _READ):
            planes = cls._last = cls(copy.deepcopy(flow))
        return planes


def _weight(flow: Flow, planes: _Planes, name: Weight) -> Array:
    weight = np.ones(flow.shape[:2]) if name == "none" else planes.component(name)
    if weight.shape != flow.shape[:2]:
        raise ValueError(f"the strain has the shape {weight.shape}, and the flow {flow.shape}")
    return weight if flow.mask is None else weight * flow.mask


def _pixels(parts: Iterable[Any], shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The flat positions of the pixels of one part after another, and how many each part has."""
    positions = np.arange(shape[0] * shape[1], dtype=np.uint32).reshape(shape)
    own = [positions[part].ravel() for part in parts]
    return np.concatenate(own), np.array(list(map(len, own)))


@lru_cache(maxsize=24)
def _block_pixels(shape: tuple[int, ...], blocks: int, overlapping: bool) -> tuple[Array, Array]:
    boxes = block_boxes(shape, blocks)
    return _pixels(product(*(_overlapping(side, blocks) for side in shape)) if overlapping else boxes, shape)


def _overlapping(length: int, blocks: int) -> list[slice]:
    side = length // blocks
    ends = [(i + 1) * side + 1 for i in range(blocks - 1)] + [length]
    return [slice(max(0, i * side - 1), end) for i, end in enumerate(ends)]
