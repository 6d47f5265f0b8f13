"""Bi-weighted oriented optical flow (Liong et al. 2018)."""

import copy
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from merbench import Array, Flow
from merbench.motion import Component, component
from merbench.regions import Regions, block_boxes, region_masks

Weight = Literal["none", "rho", "strain"]
Planes = Callable[[Component], Array]
_LAST: deque[tuple[Flow, Planes]] = deque(maxlen=1)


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
        flow = Flow.of(flow)
        plane = _planes_of(flow)
        theta = plane("theta")
        direction = orientation_bins(theta, self.bins)
        votes, weights = (_weight(flow, plane, name) for name in (self.local, self.global_))
        if self.compat:
            votes = np.where(theta > 0.75 * np.pi, 0, votes)
        if self.regions == "blocks":
            pixels, part, sizes = _block_pixels(theta.shape, self.blocks, self.compat)
        else:
            pixels, part, sizes = _pixels(region_masks(self.regions, flow.shape, flow.landmarks), theta.shape)
        counts = np.bincount(part * self.bins + direction.take(pixels), votes.take(pixels), len(sizes) * self.bins)
        histograms, totals = counts.reshape(-1, self.bins), np.bincount(part, weights.take(pixels), len(sizes))
        divisors = histograms.sum(axis=1) if self.normalise else sizes
        vector = (histograms / np.where(divisors, divisors, 1)[:, None] * totals[:, None]).ravel()
        return vector / (np.linalg.norm(vector) or 1) if self.normalise else vector

    def groups(self, length: int) -> Array:
        return np.arange(length) // self.bins


def _weight(flow: Flow, plane: Planes, name: Weight) -> Array:
    weight = np.ones(flow.shape[:2]) if name == "none" else plane(name)
    return weight if flow.mask is None else weight * flow.mask


def _planes_of(flow: Flow) -> Planes:
    """A sweep over the blocks asks for the same planes of one flow again and again, so the last flow's are kept."""
    for known, planes in _LAST.copy():
        if np.array_equal(known.field, flow.field) and np.array_equal(known.strain, flow.strain):  # type: ignore[arg-type]
            return planes
    known = copy.deepcopy(flow)
    _LAST.append((known, planes := cache(partial(component, known))))
    return planes


def _pixels(parts: Iterable[Any], shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The flat positions of the pixels of one part after another, the part of each, and how many each part has."""
    positions = np.arange(shape[0] * shape[1]).reshape(shape)
    own = [positions[part].ravel() for part in parts]
    sizes = np.array(list(map(len, own)))
    return np.concatenate(own), np.repeat(np.arange(len(own)), sizes), sizes


@lru_cache(maxsize=24)
def _block_pixels(shape: tuple[int, ...], blocks: int, overlapping: bool) -> tuple[Array, Array, Array]:
    boxes = block_boxes(shape, blocks)
    return _pixels(product(*(_overlapping(side, blocks) for side in shape)) if overlapping else boxes, shape)


def _overlapping(length: int, blocks: int) -> list[slice]:
    side = length // blocks
    ends = [(i + 1) * side + 1 for i in range(blocks - 1)] + [length]
    return [slice(max(0, i * side - 1), end) for i, end in enumerate(ends)]
