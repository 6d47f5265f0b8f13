"""Pools per-pixel codes into a histogram for each region, in one pass however the regions overlap."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from merbench import Array, Clip, Flow
from merbench.regions import Box, Regions, block_edges, region_masks

PYRAMID = (1, 2, 4, 8)


def normalised(histograms: Array) -> Array:
    """Each sums to 1, and an empty one stays zero."""
    totals = histograms.sum(axis=-1, keepdims=True)
    return histograms / np.where(totals > 0, totals, 1)


@dataclass(frozen=True)
class Cells:
    """The pieces into which the regions cut each other.

    `runs` are (start, end, cell) in a flattened frame, and `membership` says which cells each region is made of.
    """

    runs: Array
    membership: Array

    @classmethod
    def of(cls, masks: Array) -> Cells:
        flat = masks.reshape(len(masks), -1)
        edges = np.r_[0, 1 + np.flatnonzero((flat[:, 1:] != flat[:, :-1]).any(axis=0)), flat.shape[1]]
        inside = flat[:, edges[:-1]].T
        counted = inside.any(axis=1)
        packed = np.ascontiguousarray(np.packbits(inside[counted], axis=1))
        _, first, cells = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
        runs = np.column_stack([edges[:-1][counted], edges[1:][counted], cells]).astype(np.uint64)
        return cls(runs, inside[counted][first].T.astype(np.float64))

    def histograms(self, frames: Iterable[tuple[Array, Array | None]], planes: int, bins: int) -> Array:
        """(regions, planes, bins), from each frame's (planes, H·W) codes and, if the votes differ, their weights."""
        from merbench.plugins.features import texture_kernels as kernels

        counts = np.zeros((self.membership.shape[1], planes, bins), np.uint32)
        sums = np.zeros(counts.shape)
        for codes, weights in frames:
            if weights is None:
                kernels.count(codes, self.runs, counts)
            else:
                kernels.weigh(codes, weights, self.runs, sums)
        return np.tensordot(self.membership, counts + sums, 1)


@dataclass(kw_only=True)
class Pooled:
    """The options of every extractor that describes parts of the face.

    Parameters
    ----------
    blocks : int or "pyramid"
        The number of blocks along each side of the face, with regions = "blocks". "pyramid" gives the 85 blocks of the
        grids 1, 2, 4 and 8.
    regions : name or polygons
        The parts of the face that are each described. "blocks" is a grid. "three-rois" are each brow with its eye, and
        the mouth. "eye-mask" is one region, all but the eyes. "t-mask" are the 8 regions around the eyes, nose and
        mouth. "facs" has 26 small regions, and "mdmo" 36. A polygon is a list of [x, y], as fractions of the frame.
    """

    blocks: PositiveInt | Literal["pyramid"] = 5
    regions: Regions = "blocks"

    def groups(self, length: int) -> Array:
        count = (
            len(self.masks(Flow(np.zeros((64, 64, 2))), (64, 64)))
            if self.regions != "blocks"
            else sum(n * n for n in self._grids)
        )
        return np.arange(length) // (length // count)

    def masks(self, source: Clip | Flow, shape: tuple[int, ...], border: int = 0) -> Array:
        """(regions, H, W). Blocks split what lies inside the border."""
        if self.regions == "blocks":
            masks = _block_masks(shape[0], shape[1], self._grids, border)
        else:
            masks = region_masks(self.regions, shape, source.landmarks) & _block_masks(shape[0], shape[1], (1,), border)
        return masks if source.mask is None else masks & source.mask

    def cells(self, source: Clip | Flow, shape: tuple[int, ...], border: int = 0) -> Cells:
        if self.regions == "blocks" and source.mask is None:
            return _block_cells(shape[0], shape[1], self._grids, border)
        return Cells.of(self.masks(source, shape, border))

    @property
    def _grids(self) -> tuple[int, ...]:
        return PYRAMID if self.blocks == "pyramid" else (self.blocks,)


def patches(masks: Array) -> Iterator[tuple[Box, Array]]:
    """Each region's bounding box, and its mask within that. An empty region has an empty box."""
    for mask in masks:
        rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
        box = (slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)) if rows.size else (slice(0), slice(0))
        yield box, mask[box]


def stretches(length: int, number: int) -> Array:
    """(number, length): how much of each step falls into each of so many equal stretches of time."""
    edges = np.linspace(0, length, number + 1)[:, None] - np.arange(length)
    return np.diff(edges.clip(0, 1), axis=0)


def segments(first: int, end: int, number: int) -> list[range]:
    """That many equal stretches of the frames from `first` up to `end`."""
    return [range(first + a, first + b) for a, b in pairwise(block_edges(end - first, number))]


def _block_masks(height: int, width: int, grids: tuple[int, ...], border: int) -> Array:
    inner = max(height - 2 * border, 0), max(width - 2 * border, 0)
    masks = np.concatenate([region_masks("blocks", inner, blocks=n) for n in grids])
    return np.pad(masks, ((0, 0), (border, border), (border, border)))


@lru_cache(maxsize=32)
def _block_cells(height: int, width: int, grids: tuple[int, ...], border: int) -> Cells:
    return Cells.of(_block_masks(height, width, grids, border))
