"""Parts of a face: equal blocks, and the regions that move most."""

Box = tuple[slice, slice]

# (top, bottom, left, right) as fractions of a cropped face: each brow with its eye, and the mouth.
_THREE_ROIS = ((0.05, 0.40, 0.05, 0.48), (0.05, 0.40, 0.52, 0.95), (0.62, 0.95, 0.20, 0.80))


def block_edges(length: int, blocks: int) -> list[int]:
    """The edges floor(i·length/blocks), for i = 0 … blocks."""
    if blocks > length:
        raise ValueError(f"{blocks} blocks don't fit into {length} pixels or frames. Use fewer blocks.")
    return [i * length // blocks for i in range(blocks + 1)]


def three_rois(shape: tuple[int, ...]) -> list[Box]:
    """The two brow-and-eye regions and the mouth, as (rows, columns)."""
    height, width = shape[:2]
    return [
        _box(top * height, bottom * height, left * width, right * width) for top, bottom, left, right in _THREE_ROIS
    ]


def _box(top: float, bottom: float, left: float, right: float) -> Box:
    top, left = max(round(top), 0), max(round(left), 0)
    return slice(top, max(round(bottom), top + 1)), slice(left, max(round(right), left + 1))
