"""Breiman's random forest, from scikit-learn."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from pydantic import PositiveInt

from merbench import Array, Context
from merbench.plugins.classifier.pairwise import as_rows


@dataclass
class RandomForest:
    """Each split looks at the square root of the number of features."""

    check_parameters: ClassVar[dict[str, int]] = {"trees": 20}
    uses: ClassVar[tuple[str, ...]] = ("seed",)

    trees: PositiveInt = 500
    max_depth: PositiveInt | None = None
    class_weight: Literal["none", "balanced"] | None = "none"

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None, context: Context | None = None) -> Self:
        from sklearn.ensemble import RandomForestClassifier

        self._model = RandomForestClassifier(
            self.trees,
            max_depth=self.max_depth,
            class_weight="balanced" if self.class_weight == "balanced" else None,
            random_state=(context or Context()).rng.integers(2**31),
        )
        self._model.fit(as_rows(X), y, sample_weight)
        return self

    def predict(self, X: Array) -> Array:
        return self._model.predict(as_rows(X))
