"""The baseline that every method has to beat."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from merbench import Array


@dataclass
class Majority:
    uses: ClassVar[tuple[str, ...]] = ()

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        classes, codes = np.unique(y, return_inverse=True)
        self._answer = classes[np.bincount(codes, sample_weight).argmax()]
        return self

    def predict(self, X: Array) -> Array:
        return np.full(len(X), self._answer)
