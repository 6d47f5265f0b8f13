"""A classifier that costs nothing, so that a sweep of it shows the runner's own time, and a part of a protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from merbench import Array, Fold, Method, Sample, hookimpl
from merbench.plugins.protocol.loso import LOSO


@dataclass(frozen=True)
class Threshold:
    at: float = 0.5

    def fit(self, X: Array, y: Array) -> None:
        pass

    def predict(self, X: Array) -> Array:
        return (X[:, 0] > self.at).astype(np.intp)


@dataclass(frozen=True)
class SomeSubjects:
    count: int = 8

    def folds(self, samples: Sequence[Sample]) -> Iterator[Fold]:
        return iter(sorted(LOSO().folds(samples), key=lambda fold: -len(fold.test))[: self.count])


@hookimpl
def merbench_protocols() -> list[Method]:
    return [Method("some-subjects", SomeSubjects, "The folds of loso that test the most clips")]


@hookimpl
def merbench_classifiers() -> list[Method]:
    return [Method("threshold", Threshold, "Splits on the first feature")]
