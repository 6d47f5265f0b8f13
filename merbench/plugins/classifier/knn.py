"""Nearest neighbours."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from pydantic import PositiveInt

from merbench import Array, InputError
from merbench.plugins.classifier.pairwise import squared_distances
from merbench.plugins.state import ArrayState


@dataclass
class KNN(ArrayState):
    """Gives a row the commonest class among the nearest training rows, by Euclidean distance.

    Of equally near rows the first counts, and a tied vote goes to the class with the nearest row.

    Parameters
    ----------
    k : int
        The number of nearest rows that vote.
    """

    uses: ClassVar[tuple[str, ...]] = ()
    pairwise_name: ClassVar[str] = "squared distances"
    reads_features: ClassVar[bool] = False
    fitted = ("_X", "_y")

    k: PositiveInt = 1

    def pairwise(self, A: Array, B: Array) -> Array:
        return squared_distances(A, B)

    def fit(self, X: Array, y: Array, pairwise: Array | None = None) -> Self:
        if self.k > len(y):
            raise InputError(f"k = {self.k}, and there are only {len(y)} training rows")
        self._X, self._y = X, np.asarray(y)
        return self

    def predict(self, X: Array, pairwise: Array | None = None) -> Array:
        nearest = self._nearest(X, pairwise)
        votes = (nearest[:, :, None] == nearest[:, None, :]).sum(axis=2)
        return nearest[np.arange(len(nearest)), votes.argmax(axis=1)]

    def predict_scores(self, X: Array, pairwise: Array | None = None) -> Array:
        """Each class's share of the neighbours.

        Parameters
        ----------
        X : (N, features) array
        pairwise : (N, training rows) array, optional
            The squared distances from these rows to the training rows. `X` is then not read.
        """
        return (self._nearest(X, pairwise)[..., None] == np.unique(self._y)).mean(axis=1)

    def _nearest(self, X: Array, pairwise: Array | None) -> Array:
        distances = self.pairwise(X, self._X) if pairwise is None else pairwise
        return self._y[np.argsort(distances, axis=1, kind="stable")[:, : self.k]]
