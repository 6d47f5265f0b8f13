"""Early stopping on some of the training subjects. No test row takes part."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NotRequired

import numpy as np
from pydantic import ConfigDict, PositiveInt, with_config
from typing_extensions import TypedDict

from merbench import Array, Context, InputError

if TYPE_CHECKING:
    from torch import nn

_DRAWS = 20


@with_config(ConfigDict(extra="forbid"))
class Validation(TypedDict):
    """So many `subjects` are held out. Training stops after `patience` epochs without a lower loss on them."""

    subjects: PositiveInt
    patience: NotRequired[PositiveInt]


def table_or_none(value: object) -> object:
    """Say what the parameter looks like, where it is no table.

    Parameters
    ----------
    value : object
    """
    if not isinstance(value, dict) and value not in (None, "none"):
        raise ValueError('a table such as { subjects = 3, patience = 4 }, or "none"')
    return value


def held_out(y: Array, number: int, context: Context) -> tuple[Array, Array]:
    """Draw the subjects to validate on. Every class stays in the training, and as many as can be are validated.

    Parameters
    ----------
    y : (N,) or (N, labels) array
        The labels of the training rows.
    number : int
        How many subjects to draw.
    context : Context

    Returns
    -------
    trained, validated : arrays of positions
        Rows that were made from the drawn subjects' clips, such as mirror images, are in neither.
    """
    if context.subjects is None or len(context.subjects) != len(y):
        raise InputError(
            "validation: it needs the subject of each training row. Pass fit() a context that has them, as a run does."
        )
    subjects = context.subjects
    originals = np.ones(len(y), bool) if context.originals is None else context.originals
    known = np.unique(subjects[originals & (subjects >= 0)])
    if number >= len(known):
        raise InputError(f"validation: it holds out {number} subjects, and the training side has {len(known)}")

    shown = y > 0 if y.ndim == 2 else y[:, None] == np.unique(y)

    def drawn() -> Array:
        out, taken = np.zeros(len(y), bool), 0
        for subject in context.rng.permutation(known):
            wider = out | (subjects == subject)
            if (shown[~wider].any(axis=0) == shown.any(axis=0)).all():
                out, taken = wider, taken + 1
            if taken == number:
                return out
        # Of several labels, a rare one may be lost. With classes, the network would have a logit that it never learns.
        return np.isin(subjects, context.rng.permutation(known)[:number]) if y.ndim == 2 else np.zeros(len(y), bool)

    out = max((drawn() for _ in range(_DRAWS)), key=lambda out: shown[out & originals].any(axis=0).sum())
    if not out.any():
        raise InputError(
            f"validation: with subjects = {number}, every choice would leave a class without a training row. Add "
            "subjects, or hold out fewer."
        )
    if context.domains is not None and (context.domains[~originals] < 0).any():
        context.note(
            "the augmenter doesn't say which clips its fields come from, so some may come from the validation "
            "subjects, and the training may stop too late"
        )
    return np.flatnonzero(~out), np.flatnonzero(out & originals)


@dataclass
class EarlyStopping:
    """Remembers the epoch with the lowest validation loss, and its weights.

    Attributes
    ----------
    network : nn.Module
    measure : callable
        Gives the network's present loss on the held-out rows.
    patience : int or None
        After so many epochs without a lower loss, the training is over.
    """

    network: nn.Module
    measure: Callable[[], float]
    patience: int | None

    best_epoch: int = 0
    _epoch: int = 0
    _best_loss: float = math.inf
    _best: dict[str, Array] = field(default_factory=dict)
    _latest: dict[str, Array] = field(default_factory=dict)

    @property
    def is_over(self) -> bool:
        """Whether the patience has run out."""
        return self.patience is not None and self._epoch - self.best_epoch >= self.patience

    def after_epoch(self) -> float:
        """Measure the validation loss, and give it."""
        from merbench.nn.weights import weights_of

        self._epoch += 1
        if (loss := self.measure()) < self._best_loss:
            self.best_epoch, self._best_loss, self._best = self._epoch, loss, weights_of(self.network)
        return loss

    def pause(self) -> None:
        """Give the network its best weights."""
        from merbench.nn.weights import set_weights, weights_of

        self._latest = weights_of(self.network)
        set_weights(self.network, self._best)

    def resume(self) -> None:
        """Undo `pause`, so that the training goes on as if there had been none."""
        from merbench.nn.weights import set_weights

        if self._latest:
            set_weights(self.network, self._latest)
            self._latest = {}
