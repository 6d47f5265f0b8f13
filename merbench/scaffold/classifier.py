"""The class whose mean is nearest."""

from dataclasses import dataclass

import numpy as np

from merbench import Array


@dataclass
class NewMethod:
    """Predicts the class whose mean is nearest.

    The fields are the parameters that an experiment file can set or sweep. `merbench show` prints what is said here.

    Parameters
    ----------
    norm : float
        The order of the norm that measures distances. 2 is Euclidean, and 1 adds up the absolute differences.
    """

    norm: float = 2.0

    def fit(self, X: Array, y: Array) -> None:
        """`X` is (N, features), and `y` holds 0, 1, 2 and so on."""
        self._classes = np.unique(y)
        self._means = np.array([X[y == label].mean(axis=0) for label in self._classes])

    def predict(self, X: Array) -> Array:
        return self._classes[np.linalg.norm(X[:, None] - self._means, self.norm, axis=2).argmin(axis=1)]
