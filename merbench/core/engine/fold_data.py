"""What the nodes of a fold pass along. No test label is in it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from merbench.core.cache.store import Stored
from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.targets.base import FoldTarget

State = dict[str, Array]
_STATE = "state "


@dataclass(frozen=True, eq=False)
class FoldRows:
    """Which clips a fold has, as positions in the study's list, and what is known of the training ones.

    Attributes
    ----------
    test : int array
        They are shuffled, since tables list clips class by class and their order would give the labels away.
    y, subjects, domains : int arrays
        The codes of the training rows.
    extra : int
        So many of the last training rows come from datasets that are only trained on.
    digest : str
        Of all this but the positions.
    pretraining : FoldRows or None
        The rows on which a network is trained first.
    """

    name: str
    target: FoldTarget
    train: Array
    test: Array
    y: Array
    classes: tuple[str, ...]
    subjects: Array
    domains: Array
    illustrated: bool = False
    digest: str = ""
    extra: int = 0
    pretraining: FoldRows | None = None


@dataclass(frozen=True)
class FoldData:
    """Both sides of a fold after some node. Each side is an array of rows, or a dictionary of those by input.

    Attributes
    ----------
    private : bool
        The rows may be pictures of faces.
    mirrored : bool
        The second half of the training rows are the mirror images of the first.
    groups : array or None
        The facial region of each feature.
    pairwise : pair of arrays, optional
        A classifier's matrix among the training rows, and from the test rows to those.
    states : dict
        What each stage so far has learnt, by its place in a saved model. They are collected only for one.
    outputs : dict
        What is said of the test rows: `predictions`, `scores`, `embeddings`, and the points of a picture.
    """

    train: Any
    test: Any
    y: Array
    subjects: Array
    domains: Array
    records: Records = field(default_factory=Records)
    private: bool = False
    mirrored: bool = False
    groups: Array | None = None
    weights: Array | None = None
    pairwise: tuple[Array, Array] | None = None
    states: dict[str, State] = field(default_factory=dict)
    outputs: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, fold: FoldRows, train: Any, test: Any, **details: Any) -> FoldData:
        """With the fold's own training rows."""
        return cls(train, test, fold.y, fold.subjects, fold.domains, **details)

    @property
    def tested(self) -> int:
        """The number of test rows."""
        return len(arrays_of(self.test)[0])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for side in (self.train, self.test) for array in arrays_of(side))

    def with_outputs(self, **outputs: Array) -> FoldData:
        return replace(self, outputs=self.outputs | outputs)

    def packed(self) -> Stored:
        """Give its outputs and states as an entry of the cache."""
        states = {f"{_STATE}{place}/{name}": a for place, state in self.states.items() for name, a in state.items()}
        return Stored(self.outputs | states, self.records)

    @classmethod
    def unpacked(cls, fold: FoldRows, stored: Stored) -> FoldData:
        """Undo `packed`. The rows are gone."""
        data = cls.of(fold, np.empty((len(fold.train), 0)), np.empty((len(fold.test), 0)), records=stored.records)
        for key, array in stored.arrays.items():
            if key.startswith(_STATE):
                place, _, name = key.removeprefix(_STATE).partition("/")
                data.states.setdefault(place, {})[name] = array
            else:
                data.outputs[key] = array
        return data


def arrays_of(side: Any) -> list[Array]:
    """List the arrays of one side."""
    return list(side.values()) if isinstance(side, dict) else [side]


def vectors(X: Array) -> Array:
    """Flatten each row."""
    return X.reshape(len(X), int(np.prod(X.shape[1:])))


def without_states(stored: Stored) -> Stored:
    """Give a packed result with its outputs alone."""
    return Stored({key: array for key, array in stored.arrays.items() if not key.startswith(_STATE)}, stored.records)
