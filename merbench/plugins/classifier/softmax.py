"""A network's last layer, on fixed features."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from merbench import Array
from merbench.plugins.classifier.pairwise import as_rows
from merbench.plugins.state import ArrayState


@dataclass
class Softmax(ArrayState):
    """Multinomial logistic regression with an L2 penalty. It is like the last layer of a network, on fixed features.

    Parameters
    ----------
    C : "auto" or float
        The inverse strength of the penalty: a larger C fits the training rows more closely. "auto" is 1 over the mean
        variance of a feature, so that the features' unit changes nothing.
    class_weight : "none" or "balanced"
        With "balanced", every class counts equally, however many rows it has.
    iterations : int
        The most iterations of the solver.
    """

    uses: ClassVar[tuple[str, ...]] = ()
    fitted = ("_classes", "_weights", "_offsets")

    C: Literal["auto"] | PositiveFloat = "auto"
    class_weight: Literal["none", "balanced"] | None = "none"
    iterations: PositiveInt = 1000

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        from sklearn.linear_model import LogisticRegression

        self._classes = np.unique(y)
        self._weights, self._offsets = np.zeros((len(self._classes), np.size(X[0]))), np.zeros(len(self._classes))
        if len(self._classes) > 1:
            weights = "balanced" if self.class_weight == "balanced" else None
            # The features are scaled in place of C, since the solver's tolerance has a unit too.
            C, unit = (1.0, np.sqrt(as_rows(X).var(axis=0).mean()) or 1.0) if self.C == "auto" else (self.C, 1.0)
            model = LogisticRegression(C=C, class_weight=weights, max_iter=self.iterations)
            model.fit(as_rows(X) / unit, y, sample_weight)
            # Of two classes, only the second has weights.
            self._weights[-len(model.coef_) :], self._offsets[-len(model.coef_) :] = (
                model.coef_ / unit,
                model.intercept_,
            )
        return self

    def predict(self, X: Array) -> Array:
        return self._classes[self.predict_scores(X).argmax(axis=1)]

    def predict_scores(self, X: Array) -> Array:
        from scipy.special import softmax

        return softmax(as_rows(X) @ self._weights.T + self._offsets, axis=1)
