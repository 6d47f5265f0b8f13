"""Augmenters that copy real fields: mirrored, shifted, repeated, or from the frames beside the apex."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from merbench import Array, Context, InputError
from merbench.action_units import SIDED_UNITS


@dataclass(frozen=True)
class Mirror:
    """Adds each training field's mirror image, in which p changes sign."""

    multilabel: ClassVar[bool] = True
    uses: ClassVar[tuple[str, ...]] = ()

    def augment(
        self, X: Array, y: Array, rng: np.random.Generator, context: Context | None = None
    ) -> tuple[Array, Array]:
        """The mirrored fields, and their labels.

        Parameters
        ----------
        X : (N, H, W, 2) array
        y : (N,) array
        rng : Generator
        context : Context, optional
            It is told which row each extra field was made from.
        """
        if context and np.ndim(y) == 2 and (sided := {f"AU{unit}" for unit in SIDED_UNITS} & set(context.classes)):
            raise InputError(f"{min(sided)} has a side, which a mirror changes. Remove that unit, or this augmenter.")
        return X[:, :, ::-1] * np.array([-1, 1], X.dtype), _labels_of(np.arange(len(X)), y, context)


@dataclass(frozen=True)
class Shift:
    """Adds copies of each training field that are moved at random, by whole pixels. The edge is repeated.

    Parameters
    ----------
    copies : int
        The number of moved copies of each field.
    fraction : float
        The largest move, as a share of the field's height and of its width. It is at least one pixel.
    """

    multilabel: ClassVar[bool] = True
    uses: ClassVar[tuple[str, ...]] = ("seed",)

    copies: PositiveInt = 1
    fraction: Annotated[float, Field(gt=0, le=0.5)] = 0.05

    def augment(
        self, X: Array, y: Array, rng: np.random.Generator, context: Context | None = None
    ) -> tuple[Array, Array]:
        """The moved fields, and their labels.

        Parameters
        ----------
        X : (N, H, W, 2) array
        y : (N,) array
        rng : Generator
        context : Context, optional
            It is told which row each extra field was made from.
        """
        down, across = (max(round(self.fraction * side), 1) for side in X.shape[1:3])
        moves = [(a, b) for a in range(2 * down + 1) for b in range(2 * across + 1) if (a, b) != (down, across)]
        padded = np.pad(X, ((0, 0), (down, down), (across, across), (0, 0)), mode="edge")
        rows = np.tile(np.arange(len(X)), self.copies)
        chosen = (moves[i] for i in rng.integers(len(moves), size=len(rows)))
        return np.array(
            [padded[row, a : a + X.shape[1], b : b + X.shape[2]] for row, (a, b) in zip(rows, chosen, strict=True)]
        ), _labels_of(rows, y, context)


@dataclass(frozen=True)
class Oversample:
    """Repeats fields of the smaller classes, each about equally often, until every class is as large as the largest."""

    uses: ClassVar[tuple[str, ...]] = ("seed",)

    def augment(
        self, X: Array, y: Array, rng: np.random.Generator, context: Context | None = None
    ) -> tuple[Array, Array]:
        """The repeated fields, and their labels.

        Parameters
        ----------
        X : (N, H, W, 2) array
        y : (N,) array
        rng : Generator
        context : Context, optional
            It is told which row each extra field was made from.
        """
        classes = [np.flatnonzero(y == label) for label in np.unique(y)]
        largest = max(map(len, classes))
        rows = np.concatenate([np.resize(rng.permutation(members), largest - len(members)) for members in classes])
        return X[rows], _labels_of(rows, y, context)


@dataclass(frozen=True)
class NearApex:
    """Adds the flows from the onset to the frames just before and after the apex, where the clip has them.

    Parameters
    ----------
    radius : int
        How far from the apex those frames may be, in frames. A clip gives up to twice so many extra fields.
    """

    multilabel: ClassVar[bool] = True
    uses: ClassVar[tuple[str, ...]] = ()

    radius: Annotated[int, Field(ge=1, le=20)] = 2

    @property
    def apex_offsets(self) -> tuple[int, ...]:
        return tuple(offset for offset in range(-self.radius, self.radius + 1) if offset)

    def augment(
        self, X: Array, y: Array, rng: np.random.Generator, nearby: Array, context: Context | None = None
    ) -> tuple[Array, Array]:
        """The flows to the frames beside the apex, and their labels.

        Parameters
        ----------
        X : (N, H, W, 2) array
        y : (N,) array
        rng : Generator
        nearby : (N, offsets, H, W, 2) array
            The flow to each of the `apex_offsets`.
        context : Context, optional
            It is told which row each extra field was made from.
        """
        # Past an end of the clip the runner repeats the last flow, so each is compared with the one nearer the apex.
        ordered = np.insert(nearby, self.radius, X, axis=1)
        rows, offsets = np.nonzero((ordered[:, 1:] != ordered[:, :-1]).any(axis=(2, 3, 4)))
        return nearby[rows, offsets], _labels_of(rows, y, context)


def _labels_of(rows: Array, y: Array, context: Context | None) -> Array:
    """The labels of the rows that the extra fields were made from. The context is told those rows."""
    if context is not None:
        context.note_origins(rows)
    return y[rows]
