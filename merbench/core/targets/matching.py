"""Pairs spotted intervals with true ones."""

from collections.abc import Sequence

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.intervals import Interval


def overlaps(true: Sequence[Sequence[float]], spotted: Sequence[Sequence[float]]) -> Array:
    """Give the intersection over union of each true interval (rows) with each spotted one. Both ends count."""
    a, b = np.reshape(true, (-1, 1, 2)).astype(float), np.reshape(spotted, (1, -1, 2)).astype(float)
    shared = np.maximum(np.minimum(a[..., 1], b[..., 1]) - np.maximum(a[..., 0], b[..., 0]) + 1, 0)
    return shared / (a[..., 1] - a[..., 0] + b[..., 1] - b[..., 0] + 2 - shared)


def same_kind(true: Sequence[Interval], spotted: Sequence[Interval]) -> Array:
    """Say for each true interval (rows) and each spotted one whether they may be a pair. No kind fits either."""
    a, b = (np.array([own.kind for own in side], dtype=str) for side in (true, spotted))
    return (a[:, None] == b) | (a[:, None] == "") | (b == "")


def matches(true: Sequence[Interval], spotted: Sequence[Interval], overlap: float) -> list[tuple[int, int]]:
    """Give the positions of as many pairs as there can be, with no interval in two. Among equals, the closest win.

    Parameters
    ----------
    true, spotted : sequences of Interval
        Those of one video.
    overlap : float
        The intersection over union that a pair must reach.
    """
    from scipy.optimize import linear_sum_assignment

    closeness = overlaps(true, spotted)
    possible = (closeness >= overlap) & same_kind(true, spotted)
    # One more pair is worth more than the closeness of all the others.
    rows, columns = linear_sum_assignment(possible * (len(true) + closeness), maximize=True)
    return [(i, j) for i, j in zip(rows.tolist(), columns.tolist(), strict=True) if possible[i, j]]
