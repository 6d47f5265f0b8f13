"""LIBSVM's C-SVC, on a kernel matrix that is derived from the runner's pairwise one."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import PositiveFloat

from merbench import Array
from merbench.plugins.classifier.pairwise import dot_products, squared_distances


@dataclass
class SVM:
    """One-vs-one, without scaling. A tied vote goes to the class that comes first in the training rows, as in LIBSVM.

    For the "rbf" kernel, `gamma` = "scale" is 1 / (features × the variance of the training data).
    """

    uses: ClassVar[tuple[str, ...]] = ()

    kernel: Literal["linear", "rbf"] = "linear"
    C: PositiveFloat = 1.0
    class_weight: Literal["none", "balanced"] | None = "none"
    gamma: Literal["scale"] | PositiveFloat = "scale"

    @property
    def pairwise_name(self) -> str:
        return "dot products" if self.kernel == "linear" else "squared distances"

    def pairwise(self, A: Array, B: Array) -> Array:
        return dot_products(A, B) if self.kernel == "linear" else squared_distances(A, B)

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None, pairwise: Array | None = None) -> Self:
        from sklearn.svm import SVC

        classes, first, codes = np.unique(y, return_index=True, return_inverse=True)
        order = np.argsort(first)
        self._classes, self._X = classes[order], np.asarray(X)
        if self.kernel == "rbf":
            scale = self._X[0].size * self._X.var(dtype=np.float64)
            self._gamma = 1 / (scale or 1) if self.gamma == "scale" else self.gamma
        if len(classes) > 1:
            weights = "balanced" if self.class_weight == "balanced" else None
            # LIBSVM drops rows of weight 0, and a class with them.
            sample_weight = None if sample_weight is None else np.maximum(sample_weight, 1e-12)
            self._svc = SVC(kernel="precomputed", C=self.C, class_weight=weights, random_state=0)
            self._svc.fit(self._kernel(self._X, pairwise), np.argsort(order)[codes], sample_weight)
        return self

    def predict(self, X: Array, pairwise: Array | None = None) -> Array:
        if len(self._classes) == 1:
            return self._classes.repeat(len(X))
        return self._classes[self._svc.predict(self._kernel(X, pairwise))]

    def _kernel(self, X: Array, pairwise: Array | None) -> Array:
        matrix = self.pairwise(X, self._X) if pairwise is None else pairwise
        return matrix if self.kernel == "linear" else np.exp(-self._gamma * matrix)
