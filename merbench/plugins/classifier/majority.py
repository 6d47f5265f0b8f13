"""The baseline that every method has to beat."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from merbench import Array
from merbench.plugins.state import ArrayState


@dataclass
class Majority(ArrayState):
    uses: ClassVar[tuple[str, ...]] = ()
    fitted = ("_classes", "_shares")

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        self._classes, codes = np.unique(y, return_inverse=True)
        self._shares = (totals := np.bincount(codes, sample_weight)) / totals.sum()
        return self

    def predict(self, X: Array) -> Array:
        return np.full(len(X), self._classes[self._shares.argmax()])

    def predict_scores(self, X: Array) -> Array:
        """Each class's share of the training rows."""
        return np.tile(self._shares, (len(X), 1))
