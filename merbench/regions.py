"""Parts of a face: equal blocks, and regions that follow its landmarks."""

from itertools import pairwise, product
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from merbench import Array, InputError
from merbench.landmarks import mean_shape, unless_cropped

__all__ = ["Box", "Regions", "block_boxes", "block_edges", "region_masks", "three_rois"]

Box = tuple[slice, slice]
"""The type of a rectangle, as the slices of its rows and its columns. ``image[box]`` is its content."""
Fraction = Annotated[float, Field(ge=0, le=1)]
Polygon = Annotated[tuple[tuple[Fraction, Fraction], ...], Field(min_length=3)]
Regions = (
    Literal["blocks", "three-rois", "eye-mask", "t-mask", "facs", "mdmo"]
    | Annotated[tuple[Polygon, ...], Field(min_length=1)]
)
"""The type of a parameter that says which regions `region_masks` gives: a name, or polygons."""

# (top, bottom, left, right) as fractions of a cropped face.
_THREE_ROIS = ((0.05, 0.40, 0.05, 0.48), (0.05, 0.40, 0.52, 0.95), (0.62, 0.95, 0.20, 0.80))
_EYES = ((0.20, 0.35, 0.12, 0.42), (0.20, 0.35, 0.58, 0.88))
# The corners of MDMO's 36 regions, with the geometry of Varanka's meb library. Uk lies above landmark k.
_MIDPOINTS = {
    "A": (3, 29), "a": (13, 29), "B": (4, 33), "b": (12, 33), "C": (5, 59), "c": (11, 55),
    "D": (2, 41), "d": (14, 46), "E": (6, 58), "e": (10, 56), "F": (8, 57),
}  # fmt: skip
_MDMO = (
    "17 U17 U19 19; 19 U19 U21 21; 21 U21 UM 27; 27 UM U22 22; 22 U22 U24 24; 24 U24 U26 26; "
    "1 0 17 36; 36 17 19 38; 38 19 21 39; 39 21 27 28; 28 27 22 42; 42 22 24 43; 43 24 26 45; 45 26 16 15; "
    "3 2 D A; A D 41 39; A 39 28 29; 29 28 42 a; a 42 46 d; a d 14 13; B A 29 33; 33 29 a b; "
    "C B 33 59; 55 33 b c; E C 59 58; F E 58 57; e F 57 56; c e 56 55; "
    "4 3 A B; b a 13 12; 5 4 B C; c b 12 11; 6 5 C E; 8 6 E F; 10 8 F e; 11 10 e c"
)
# Davison's 26 regions have no published outline. Merging these pairs of MDMO's gives a stand-in.
_FACS_MERGES = {3: 2, 10: 9, 15: 14, 19: 18, 25: 24, 27: 26, 30: 28, 31: 29, 33: 32, 35: 34}


def block_edges(length: int, blocks: int) -> list[int]:
    """Cut a length into nearly equal parts.

    Parameters
    ----------
    length : int
        The number of pixels or frames.
    blocks : int
        The number of parts.

    Returns
    -------
    list of int
        The edges floor(i·length/blocks), for i = 0 … blocks.
    """
    if blocks > length:
        raise InputError(f"{blocks} blocks don't fit into {length} pixels or frames. Use fewer blocks.")
    return [i * length // blocks for i in range(blocks + 1)]


def block_boxes(shape: tuple[int, ...], blocks: int) -> list[Box]:
    """Cut an image into a grid of nearly equal blocks.

    Parameters
    ----------
    shape : tuple of int
        The image's shape, which starts with its height and width.
    blocks : int
        The number of blocks along each side.

    Returns
    -------
    list of (rows, columns)
        The two slices of each block, row by row. ``image[box]`` is the block.
    """
    rows, columns = ([slice(*pair) for pair in pairwise(block_edges(side, blocks))] for side in shape[:2])
    return list(product(rows, columns))


def region_masks(regions: Regions, shape: tuple[int, ...], landmarks: Array | None = None, blocks: int = 5) -> Array:
    """Give a mask for each of some regions of a face.

    Parameters
    ----------
    regions : name or polygons
        ``blocks``: a grid of `blocks` × `blocks`. ``three-rois``: each brow with its eye, and the mouth. ``eye-mask``:
        one region, all but the eyes. ``t-mask``: the eight around a T over eyes, nose and mouth. ``mdmo``: 36
        quadrilaterals. ``facs``: those merged into 26. A polygon is a list of [x, y], as fractions of the image.
    shape : tuple of int
        The image's shape, which starts with its height and width.
    landmarks : (68, 2) array, optional
        x and y, in pixels. Without 68 landmarks, the image is taken to be a cropped face.
    blocks : int
        With "blocks", the number of blocks along each side.

    Returns
    -------
    (regions, H, W) bool array
        True inside each region.

    Examples
    --------
    >>> region_masks("three-rois", (170, 140)).shape
    (3, 170, 140)
    """
    height, width = size = shape[:2]
    follows_the_face = isinstance(regions, str) and regions != "blocks"
    found = unless_cropped(landmarks, width) if follows_the_face else None
    points = mean_shape(height, width) if found is None else found
    match regions:
        case "blocks":
            return _painted(block_boxes(size, blocks), size)
        case "three-rois":
            return _painted(three_rois(size, found), size)
        case "eye-mask":
            return _painted(_eyes(size, found), size).sum(axis=0, keepdims=True) == 0
        case "t-mask":
            return _painted(_around_the_t(points, size), size)
        case "mdmo":
            return _filled(_quadrilaterals(points), size)
        case "facs":
            masks = _filled(_quadrilaterals(points), size)
            masks[list(_FACS_MERGES.values())] |= masks[list(_FACS_MERGES)]
            return np.delete(masks, list(_FACS_MERGES), axis=0)
    return _filled([np.array(polygon) * (width, height) - 0.5 for polygon in regions], size)


def three_rois(shape: tuple[int, ...], landmarks: Array | None = None) -> list[Box]:
    """Give three boxes: the left and the right brow, each with its eye, and the mouth.

    Parameters
    ----------
    shape : tuple of int
        The image's shape, which starts with its height and width.
    landmarks : (68, 2) array, optional
        x and y, in pixels. Without them, the image is taken to be a cropped face.

    Returns
    -------
    list of (rows, columns)
        The two slices of each box. Left and right are those of the picture.
    """
    if landmarks is None:
        return _fractions(_THREE_ROIS, shape)
    margin = np.ptp(landmarks[:, 0]) * 10 / 135  # 10 px on a face that fills a width of 140.
    return [_around(landmarks[part], margin) for part in (np.r_[17:22, 36:42], np.r_[22:27, 42:48], np.r_[48:68])]


def _eyes(shape: tuple[int, ...], landmarks: Array | None) -> list[Box]:
    if landmarks is None:
        return _fractions(_EYES, shape)
    return [_around(eye, 0.15 * np.ptp(eye[:, 0])) for eye in (landmarks[36:42], landmarks[42:48])]


def _around_the_t(points: Array, shape: tuple[int, ...]) -> list[Box]:
    """The forehead; under the eye, the cheek and beside the mouth, each left and right; the chin."""
    height, width = shape
    bar = _around(points[36:48], 0.15 * np.ptp(points[36:42, 0]))[0]
    left, right = points[48, 0], points[54, 0] + 1
    levels = (bar.stop, points[30, 1], points[51, 1], points[57, 1] + 1)
    sides = [_box(top, bottom, *span) for top, bottom in pairwise(levels) for span in ((0, left), (right, width))]
    return [_box(0, bar.start, 0, width), *sides, _box(levels[-1], height, 0, width)]


def _quadrilaterals(points: Array) -> list[Array]:
    corners = {str(k): point for k, point in enumerate(points)}
    corners |= {f"U{k}": points[k] - (0, 0.06 * np.ptp(points[:, 1])) for k in range(17, 27)}
    corners |= {name: points[list(pair)].mean(axis=0) for name, pair in _MIDPOINTS.items()}
    corners["UM"] = (corners["U21"] + corners["U22"]) / 2
    return [np.array([corners[name] for name in region.split()]) for region in _MDMO.split(";")]


def _painted(boxes: list[Box], shape: tuple[int, ...]) -> Array:
    masks = np.zeros((len(boxes), *shape), bool)
    for mask, box in zip(masks, boxes, strict=True):
        mask[box] = True
    return masks


def _filled(polygons: list[Array], shape: tuple[int, ...]) -> Array:
    from skimage.draw import polygon2mask

    return np.array([polygon2mask(shape, polygon[:, ::-1]) for polygon in polygons])


def _fractions(boxes: tuple[tuple[float, float, float, float], ...], shape: tuple[int, ...]) -> list[Box]:
    height, width = shape[:2]
    return [_box(top * height, bottom * height, left * width, right * width) for top, bottom, left, right in boxes]


def _around(points: Array, margin: float) -> Box:
    (left, top), (right, bottom) = points.min(axis=0) - margin, points.max(axis=0) + margin + 1
    return _box(top, bottom, left, right)


def _box(top: float, bottom: float, left: float, right: float) -> Box:
    top, left = max(round(top), 0), max(round(left), 0)
    return slice(top, max(round(bottom), top + 1)), slice(left, max(round(right), left + 1))
