"""A classifier that costs nothing, so that a sweep of it shows the runner's own time."""

from dataclasses import dataclass

import numpy as np

from merbench import Array, Method, hookimpl


@dataclass(frozen=True)
class Threshold:
    at: float = 0.5

    def fit(self, X: Array, y: Array) -> None:
        pass

    def predict(self, X: Array) -> Array:
        return (X[:, 0] > self.at).astype(np.intp)


@hookimpl
def merbench_classifiers() -> list[Method]:
    return [Method("threshold", Threshold, "Splits on the first feature")]
