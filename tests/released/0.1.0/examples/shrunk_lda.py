"""A whole plugin in one file: merbench run examples/shrunk_lda.toml --plugin examples/shrunk_lda.py"""

from dataclasses import dataclass

import numpy as np

from merbench import Array, Method, hookimpl


@dataclass
class ShrunkLDA:
    """Linear discriminant analysis, with the covariance shrunk towards a sphere, as so few clips demand."""

    shrinkage: float = 0.5

    def fit(self, X: Array, y: Array) -> None:
        self._classes, codes = np.unique(y, return_inverse=True)
        means = np.array([X[y == label].mean(axis=0) for label in self._classes])
        covariance = np.atleast_2d(np.cov(X - means[codes], rowvar=False))
        sphere = (covariance.diagonal().mean() or 1) * np.eye(len(covariance))
        self._weights = np.linalg.solve((1 - self.shrinkage) * covariance + self.shrinkage * sphere, means.T)
        self._offsets = -(means * self._weights.T).sum(axis=1) / 2

    def predict(self, X: Array) -> Array:
        return self._classes[(X @ self._weights + self._offsets).argmax(axis=1)]


@hookimpl
def merbench_classifiers() -> list[Method]:
    return [Method("shrunk-lda", ShrunkLDA, "Linear discriminant analysis with shrinkage")]
