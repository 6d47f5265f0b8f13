"""A network's last layer, on fixed features."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from merbench import Array
from merbench.plugins.classifier.pairwise import as_rows


@dataclass
class Softmax:
    """Multinomial logistic regression with an L2 penalty, whose inverse strength is `C`."""

    uses: ClassVar[tuple[str, ...]] = ()

    C: PositiveFloat = 1.0
    class_weight: Literal["none", "balanced"] | None = "none"
    iterations: PositiveInt = 1000

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        from sklearn.linear_model import LogisticRegression

        self._classes = np.unique(y)
        if len(self._classes) > 1:
            weights = "balanced" if self.class_weight == "balanced" else None
            self._model = LogisticRegression(C=self.C, class_weight=weights, max_iter=self.iterations)
            self._model.fit(as_rows(X), y, sample_weight)
        return self

    def predict(self, X: Array) -> Array:
        return self._model.predict(as_rows(X)) if len(self._classes) > 1 else self._classes.repeat(len(X))
