"""Adapters that rescale rows or columns."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from merbench import Adapted, Array, InputError


def unit_rows(X: Array, order: int = 2) -> Array:
    """Each row divided by its norm. A row of zeros stays so."""
    X = np.asarray(X, dtype=np.float64)
    norms = np.linalg.norm(X, order, axis=1, keepdims=True)
    return X / np.where(norms > 0, norms, 1)


def standardised(X: Array, reference: Array) -> Array:
    """By the columns' mean and standard deviation in `reference`. A column that is constant there becomes 0."""
    reference = np.asarray(reference, dtype=np.float64)
    # Rounding leaves a constant column a tiny deviation, so constancy is read from the range.
    deviation = np.where(np.ptp(reference, axis=0) > 0, reference.std(axis=0), 0)
    return (X - reference.mean(axis=0)) / np.where(deviation > 0, deviation, np.inf)


class _Scaling:
    transductive: ClassVar[bool] = False
    uses: ClassVar[tuple[str, ...]] = ()


@dataclass(frozen=True)
class L1(_Scaling):
    def adapt(self, Xs: Array, ys: Array, Xt: Array) -> Adapted:
        return Adapted(unit_rows(Xs, 1), unit_rows(Xt, 1))


@dataclass(frozen=True)
class Unit(_Scaling):
    def adapt(self, Xs: Array, ys: Array, Xt: Array) -> Adapted:
        return Adapted(unit_rows(Xs), unit_rows(Xt))


@dataclass(frozen=True)
class Standardise(_Scaling):
    def adapt(self, Xs: Array, ys: Array, Xt: Array) -> Adapted:
        return Adapted(standardised(Xs, Xs), standardised(Xt, Xs))


@dataclass(frozen=True)
class ZScore(_Scaling):
    """Each side by its own statistics, a strong adaptation in itself. The test side needs two clips or more."""

    transductive: ClassVar[bool] = True

    def adapt(self, Xs: Array, ys: Array, Xt: Array) -> Adapted:
        if len(Xt) < 2:
            raise InputError(
                'the test side has one clip, which is too small to have statistics of its own. Use "standardise", '
                "which takes them from the training side."
            )
        return Adapted(standardised(Xs, Xs), standardised(Xt, Xt))
