"""The baselines that every method has to beat."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from merbench import Array
from merbench.plugins.state import ArrayState


@dataclass
class Majority(ArrayState):
    """Always predicts the commonest class of the training rows. Every method has to beat this baseline."""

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


@dataclass
class AlwaysPresent(Majority):
    """Says that every clip shows every action unit, which is the constant answer with the best F1.

    On classes it is ``majority``.
    """

    multilabel: ClassVar[bool] = True

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        """Count the labels.

        Parameters
        ----------
        X : array
        y : (N,) or (N, labels) array
        sample_weight : (N,) array, optional
        """
        if np.ndim(y) == 1:
            return super().fit(X, y, sample_weight)
        self._classes, self._shares = np.empty(0, int), np.ones(y.shape[1])
        return self

    def predict(self, X: Array) -> Array:
        """A 1 for each row and label, or each row's class.

        Parameters
        ----------
        X : array
        """
        return super().predict(X) if self._classes.size else self.predict_scores(X).astype(int)
