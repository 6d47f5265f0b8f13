"""LIBSVM's C-SVC, on a kernel matrix that is derived from the runner's pairwise one."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from merbench import Array
from merbench.plugins.classifier.pairwise import chi_squared, dot_products, squared_distances
from merbench.plugins.state import ArrayState

_PAIRWISE = {"linear": dot_products, "poly": dot_products, "rbf": squared_distances, "chi2": chi_squared}
# Short features do best near the first, and long ones at the second, above which little changes.
_FACTORS = (1, 10)
# SVC draws a seed that only its probabilities need, and making a generator for that costs as much as a small fit.
_UNUSED_SEEDS = np.random.RandomState(0)


@dataclass
class SVM(ArrayState):
    """One-vs-one, without scaling. A tied vote goes to the class that comes first in the training rows, as in LIBSVM.

    With `C` = "auto", the features' unit changes nothing. For the linear kernel, C is then 1 or 10 over their total
    variance, whichever has the better UF1 in three folds of the training rows. For the others it is 1, since their
    `gamma` sees to the unit. A number means what it does in LIBSVM.

    The kernels are x·y, "poly" (γ·x·y + coef0)^degree, "rbf" exp(−γ‖x − y‖²) and "chi2" exp(−γ·χ²). `gamma` = "scale"
    is 1 / (features × the variance of the training data), or for "chi2" 1 / the mean χ² between training rows.
    """

    uses: ClassVar[tuple[str, ...]] = ()
    fitted = ("_classes", "_X", "_gamma", "_coefficients", "_intercepts")

    kernel: Literal["linear", "rbf", "poly", "chi2"] = "linear"
    C: Literal["auto"] | PositiveFloat = "auto"
    class_weight: Literal["none", "balanced"] | None = "none"
    gamma: Literal["scale"] | PositiveFloat = "scale"
    degree: PositiveInt = 3
    coef0: float = 0.0

    @property
    def needs(self) -> tuple[str, ...]:
        return ("non-negative",) if self.kernel == "chi2" else ()

    @property
    def pairwise_name(self) -> str:
        return _PAIRWISE[self.kernel].__name__

    def pairwise(self, A: Array, B: Array) -> Array:
        return _PAIRWISE[self.kernel](A, B)

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None, pairwise: Array | None = None) -> Self:
        from sklearn import config_context
        from sklearn.svm import SVC

        classes, first, codes = np.unique(y, return_index=True, return_inverse=True)
        order = np.argsort(first)
        self._classes, self._X, codes = classes[order], X, np.argsort(order)[codes]
        matrix = self.pairwise(X, X) if pairwise is None else pairwise
        self._gamma = self._scale(X, matrix) if self.gamma == "scale" else self.gamma
        pairs = list(combinations(range(len(classes)), 2))
        self._coefficients, self._intercepts = np.zeros((len(codes), len(pairs))), np.zeros(len(pairs))
        if pairs:
            weights = "balanced" if self.class_weight == "balanced" else None
            # LIBSVM drops rows of weight 0, and a class with them.
            sample_weight = None if sample_weight is None else np.maximum(sample_weight, 1e-12)
            svc = SVC(
                kernel="precomputed",
                C=self._cost(matrix, codes, sample_weight),
                class_weight=weights,
                random_state=_UNUSED_SEEDS,
            )
            # On a hundred clips, checking the parameters again would take longer than the fit.
            with config_context(skip_parameter_validation=True):
                svc.fit(self._kernel(matrix), codes, sample_weight)
            # With two classes, scikit-learn reverses LIBSVM's sign.
            sign, owner = -1 if len(classes) == 2 else 1, codes[svc.support_]
            for pair, (i, j) in enumerate(pairs):
                for own, row in ((i, j - 1), (j, i)):
                    self._coefficients[svc.support_[owner == own], pair] = sign * svc.dual_coef_[row, owner == own]
            self._intercepts = sign * svc.intercept_
        return self

    def predict(self, X: Array, pairwise: Array | None = None) -> Array:
        return self._classes[self._votes(X, pairwise).argmax(axis=1)]

    def predict_scores(self, X: Array) -> Array:
        """Each class's share of the pairwise votes."""
        votes = self._votes(X, None)[:, np.argsort(self._classes)]
        return votes / max(len(self._intercepts), 1)

    def _votes(self, X: Array, pairwise: Array | None) -> Array:
        matrix = self.pairwise(X, self._X) if pairwise is None else pairwise
        won = self._kernel(matrix) @ self._coefficients + self._intercepts > 0
        votes = np.zeros((len(won), len(self._classes)))
        for pair, (i, j) in enumerate(combinations(range(len(self._classes)), 2)):
            votes[np.arange(len(won)), np.where(won[:, pair], i, j)] += 1
        return votes

    def _cost(self, matrix: Array, codes: Array, sample_weight: Array | None) -> float:
        if self.C != "auto" or self.kernel != "linear":
            return 1.0 if self.C == "auto" else self.C
        # The mean of ‖x‖², less ‖the mean of x‖², is the sum of the features' variances.
        squares = matrix.diagonal().mean()
        if (variance := squares - matrix.mean()) <= 1e-12 * squares:  # The rows are equal, but for rounding.
            return 1.0
        folds = _thirds(codes)

        def uf1(C: float) -> float:
            guesses = np.empty_like(codes)
            for test in (folds == fold for fold in np.unique(folds)):
                train, weights = matrix[~test], None if sample_weight is None else sample_weight[~test]
                svm = replace(self, C=C).fit(train, codes[~test], weights, train[:, ~test])
                guesses[test] = svm.predict(matrix[test], matrix[test][:, ~test])
            sizes = np.bincount(codes) + np.bincount(guesses, minlength=codes.max() + 1)
            return float(np.mean(2 * np.bincount(codes, codes == guesses) / sizes))

        costs = [factor / variance for factor in _FACTORS]
        return max(costs, key=uf1) if folds.any() else costs[-1]

    def _scale(self, X: Array, matrix: Array) -> float:
        if self.kernel == "linear":
            return 1.0
        if self.kernel == "chi2":
            return 1 / (matrix.sum() / max(matrix.size - len(matrix), 1) or 1)
        rows = np.asarray(X)
        return 1 / (rows[0].size * rows.var(dtype=np.float64) or 1)

    def _kernel(self, matrix: Array) -> Array:
        if self.kernel == "poly":
            return (self._gamma * matrix + self.coef0) ** self.degree
        return matrix if self.kernel == "linear" else np.exp(-self._gamma * matrix)


def _thirds(codes: Array) -> Array:
    """Cuts each class into three runs. Tables list one person's clips together, so most people fall into one run."""
    folds = np.zeros(len(codes), int)
    for members in (np.flatnonzero(codes == code) for code in range(codes.max() + 1)):
        folds[members] = 3 * np.arange(len(members)) // len(members)
    return folds
