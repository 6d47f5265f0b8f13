"""The nodes that bring several inputs together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.errors import MethodError
from merbench.core.engine.fold_data import FoldData, State, vectors
from merbench.core.engine.nodes.per_fold import FoldNode

if TYPE_CHECKING:
    from merbench.core.engine.fold_jobs import FoldJob, FoldWork


@dataclass(frozen=True, eq=False, kw_only=True)
class Collect(FoldNode):
    """The inputs by their `names`, each times its weight."""

    remembered = False

    names: tuple[str, ...]
    weights: tuple[float, ...]

    def settings(self) -> list[Any]:
        return [self.names, self.weights]

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        parts = list(map(work.value, job.inputs))
        train, test = (dict(zip(self.names, side, strict=True)) for side in _sides(parts, self.weights))
        return replace(_together(self.names, parts), train=train, test=test)


@dataclass(frozen=True, eq=False, kw_only=True)
class Join(FoldNode):
    """One array. Stacks of one size are joined by plane, and all else end to end.

    In the latter case it learns a scale for each input, which gives that a total variance of 1 on the training side.
    Each input is then multiplied by its weight.

    Attributes
    ----------
    for_stacks : str
        The name of a classifier that needs the rows' shape, if there is one.
    place : str
        The name of the scales in a saved model, if one is being made or used.
    """

    names: tuple[str, ...]
    weights: tuple[float, ...]
    for_stacks: str = ""
    place: str = ""

    def settings(self) -> list[Any]:
        return [self.weights, bool(self.for_stacks), self.place]

    def obstacle(self, shapes: Sequence[tuple[int, ...]]) -> str:
        """Say why rows of those shapes can't be joined, or give an empty text."""
        if not self.for_stacks or _are_planes(shapes) or all(len(shape) == 1 for shape in shapes):
            return ""
        found = ", ".join(f'"{name}" has {"×".join(map(str, s))}' for name, s in zip(self.names, shapes, strict=True))
        return (
            f'the inputs can\'t be joined into the one stack that "{self.for_stacks}" takes: {found}. Give them one '
            'size, or use a classifier that takes vectors or declares consumes = "inputs".'
        )

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        parts = list(map(work.value, job.inputs))
        shapes = [part.test.shape[1:] for part in parts]
        if obstacle := self.obstacle(shapes):
            raise MethodError(obstacle)
        data, scales = _together(self.names, parts), np.ones(len(parts))
        if not _are_planes(shapes):
            parts = [replace(part, train=vectors(part.train), test=vectors(part.test)) for part in parts]
            scales = _scales(parts) if work.saved is None else work.saved[self.place]["scales"]
        train, test = (np.concatenate(side, axis=1) for side in _sides(parts, scales * self.weights))
        known = [part.groups for part in parts if part.groups is not None]
        # The regions of two extractors are not the same ones, so each input's are counted on from the last one's.
        starts = np.cumsum([0, *(own.max() + 1 for own in known)])
        groups = [own + start for own, start in zip(known, starts, strict=False)]
        return replace(
            data,
            train=train,
            test=test,
            groups=np.concatenate(groups) if len(known) == len(parts) else None,
            states=data.states | ({self.place: {"scales": scales}} if self.place else {}),
        )


def _are_planes(shapes: Sequence[tuple[int, ...]]) -> bool:
    return all(len(shape) > 2 and shape[1:] == shapes[0][1:] for shape in shapes)


def _scales(parts: Sequence[FoldData]) -> Array:
    # Rounding leaves a constant input a tiny variance, so constancy is read from the range.
    varied = [np.ptp(part.train.astype(np.float64), axis=0).any() for part in parts]
    variances = [part.train.var(axis=0, dtype=np.float64).sum() for part in parts]
    return 1 / np.sqrt(np.where(varied, variances, 1))


def _sides(parts: Sequence[FoldData], factors: Sequence[float] | Array) -> tuple[list[Array], list[Array]]:
    pairs = list(zip(parts, map(float, factors), strict=True))
    return (
        [part.train if factor == 1 else part.train * factor for part, factor in pairs],
        [part.test if factor == 1 else part.test * factor for part, factor in pairs],
    )


def _together(names: Sequence[str], parts: Sequence[FoldData]) -> FoldData:
    """All but the rows."""
    first, states = parts[0], dict[str, State]()
    for name, part in zip(names, parts, strict=True):
        if not np.array_equal(part.y, first.y) or not np.array_equal(part.subjects, first.subjects):
            raise MethodError(
                f'the augmenter gave the inputs "{names[0]}" and "{name}" extra rows that don\'t correspond. With '
                "several inputs, its choice of rows may depend on the labels and its generator alone."
            )
        if part is not first:
            first.records.extend(part.records)
        states |= part.states
    weights = [part.weights for part in parts if part.weights is not None]
    return replace(
        first,
        private=any(part.private for part in parts),
        groups=first.groups if len(parts) == 1 else None,
        weights=np.prod(weights, axis=0) if weights else None,
        states=states,
        outputs={},
    )
