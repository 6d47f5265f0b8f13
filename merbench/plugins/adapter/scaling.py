"""Adapters that rescale rows or columns."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from merbench import Adapted, Array, InputError
from merbench.plugins.state import ArrayState


def unit_rows(X: Array, order: int = 2) -> Array:
    """Each row divided by its norm. A row of zeros stays so."""
    X = np.asarray(X, dtype=np.float64)
    norms = np.linalg.norm(X, order, axis=1, keepdims=True)
    return X / np.where(norms > 0, norms, 1)


def column_statistics(X: Array) -> tuple[Array, Array]:
    """Each column's mean, and its standard deviation, which for a constant column is infinite so that it becomes 0."""
    X = np.asarray(X, dtype=np.float64)
    # Rounding leaves a constant column a tiny deviation, so constancy is read from the range.
    deviation = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 0)
    return X.mean(axis=0), np.where(deviation > 0, deviation, np.inf)


def standardised(X: Array) -> Array:
    mean, deviation = column_statistics(X)
    return (X - mean) / deviation


class _Scaling(ArrayState):
    multilabel: ClassVar[bool] = True
    transductive: ClassVar[bool] = False
    uses: ClassVar[tuple[str, ...]] = ()

    def adapt(self, Xs: Array, ys: Array, Xt: Array) -> Adapted:
        return Adapted(self.transform(Xs), self.transform(Xt))

    def transform(self, X: Array) -> Array:
        raise NotImplementedError


class L1(_Scaling):
    """Divides each row by the sum of its absolute values. A row of zeros stays so."""

    def transform(self, X: Array) -> Array:
        return unit_rows(X, 1)


class Unit(_Scaling):
    """Divides each row by its Euclidean length. A row of zeros stays so."""

    def transform(self, X: Array) -> Array:
        return unit_rows(X)


class Standardise(_Scaling):
    """Standardises each feature by the training side's mean and deviation. One that is constant there becomes 0."""

    multilabel: ClassVar[bool] = True

    fitted = ("_mean", "_deviation")

    def adapt(self, Xs: Array, ys: Array, Xt: Array) -> Adapted:
        self._mean, self._deviation = column_statistics(Xs)
        return super().adapt(Xs, ys, Xt)

    def transform(self, X: Array) -> Array:
        return (X - self._mean) / self._deviation


@dataclass(frozen=True)
class ZScore:
    """Standardises each feature of each side by that side's own mean and deviation.

    That is a strong adaptation in itself. The test side needs two clips or more.
    """

    multilabel: ClassVar[bool] = True
    transductive: ClassVar[bool] = True
    uses: ClassVar[tuple[str, ...]] = ()

    def adapt(self, Xs: Array, ys: Array, Xt: Array) -> Adapted:
        if len(Xt) < 2:
            raise InputError(
                'the test side has one clip, which is too small to have statistics of its own. Use "standardise", '
                "which takes them from the training side."
            )
        return Adapted(standardised(Xs), standardised(Xt))
