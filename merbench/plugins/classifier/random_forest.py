"""Breiman's random forest, from scikit-learn."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import PositiveInt

from merbench import Array, Context
from merbench.plugins.classifier.pairwise import as_rows
from merbench.plugins.state import ArrayState


@dataclass
class RandomForest(ArrayState):
    """A random forest, from scikit-learn. Each split looks at the square root of the number of features.

    Parameters
    ----------
    trees : int
        The number of decision trees.
    max_depth : int, optional
        The most splits from the root of a tree to a leaf. By default there is no limit.
    class_weight : "none" or "balanced"
        With "balanced", every class counts equally, however many rows it has.
    """

    check_parameters: ClassVar[dict[str, int]] = {"trees": 20}
    uses: ClassVar[tuple[str, ...]] = ("seed",)
    fitted = ("_classes", "_roots", "_children", "_features", "_thresholds", "_shares")

    trees: PositiveInt = 500
    max_depth: PositiveInt | None = None
    class_weight: Literal["none", "balanced"] | None = "none"

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None, context: Context | None = None) -> Self:
        from sklearn.ensemble import RandomForestClassifier

        model = RandomForestClassifier(
            self.trees,
            max_depth=self.max_depth,
            class_weight="balanced" if self.class_weight == "balanced" else None,
            random_state=(context or Context()).rng.integers(2**31),
        )
        trees = [estimator.tree_ for estimator in model.fit(as_rows(X), y, sample_weight).estimators_]
        # The nodes of all trees, end to end, so that the forest can be saved without a pickle.
        self._classes, self._roots = model.classes_, np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        self._children = np.vstack(
            [
                np.column_stack([t.children_left, t.children_right]) + root
                for t, root in zip(trees, self._roots, strict=True)
            ]
        )
        self._features = np.concatenate([tree.feature for tree in trees])
        self._thresholds = np.concatenate([tree.threshold for tree in trees])
        self._shares = np.concatenate([tree.value[:, 0] for tree in trees])
        return self

    def predict(self, X: Array) -> Array:
        return self._classes[self.predict_scores(X).argmax(axis=1)]

    def predict_scores(self, X: Array) -> Array:
        """The mean of the trees' class shares."""
        rows, nodes = as_rows(X).astype(np.float32), np.tile(self._roots, (len(X), 1))
        while (inner := self._features[nodes] >= 0).any():
            values = np.take_along_axis(rows, np.maximum(self._features[nodes], 0), axis=1)
            nodes = np.where(inner, self._children[nodes, (values > self._thresholds[nodes]).astype(int)], nodes)
        return self._shares[nodes].mean(axis=1)
