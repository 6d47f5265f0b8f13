"""LIBSVM's C-SVC, on a kernel matrix that is derived from the runner's pairwise one."""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from merbench import Array
from merbench.plugins.classifier.pairwise import chi_squared, dot_products, squared_distances
from merbench.plugins.state import ArrayState

_PAIRWISE = {"linear": dot_products, "poly": dot_products, "rbf": squared_distances, "chi2": chi_squared}
# Short features do best near the first, and long ones at the second, above which little changes.
_FACTORS = (1, 10)
# How many times their variance the rows' squared length must be, for them to be centred first.
_FAR_OFF = 1000
# The least lead of the predicted class's margin. It is small, but shows in scores that are rounded to five decimals.
_LEAD = 1e-3


@dataclass
class SVM(ArrayState):
    """A support vector machine, from LIBSVM. It doesn't scale the features.

    There is one machine for each pair of classes, and they vote. A tied vote goes to the class that comes first in the
    training rows, as in LIBSVM.

    Parameters
    ----------
    kernel : "linear", "rbf", "poly" or "chi2"
        How two rows are compared. "linear" is x·y, "poly" is (γ·x·y + coef0)^degree, "rbf" is exp(−γ‖x − y‖²), and
        "chi2" is exp(−γ·χ²), which suits histograms.
    C : "auto" or float
        The cost of a training error. A number means what it does in LIBSVM. With "auto", the features' unit changes
        nothing: for the linear kernel it is 1 or 10 over their total variance, whichever has the better UF1 in three
        folds of the training rows. For the other kernels it is 1.
    class_weight : "none" or "balanced"
        With "balanced", every class counts equally, however many rows it has.
    gamma : "scale" or float
        γ in the kernels "rbf", "poly" and "chi2". "scale" is 1 / (features × the variance of the training data), or for
        "chi2" 1 / the mean χ² between training rows.
    degree : int
        The power in the kernel "poly".
    coef0 : float
        The constant in the kernel "poly".
    scores : "margins" or "votes"
        How the class scores are made. It changes none of the SVM's own predictions. With "margins", they are the
        softmax of each class's worst decision value against another class, so in an ensemble a sure SVM outweighs an
        unsure one. The predicted class always has the highest. With "votes", a score is the class's share of the votes.
    """

    uses: ClassVar[tuple[str, ...]] = ()
    earlier_defaults: ClassVar[dict[str, Any]] = {"scores": "votes"}
    fitted = ("_classes", "_X", "_gamma", "_coefficients", "_intercepts")

    kernel: Literal["linear", "rbf", "poly", "chi2"] = "linear"
    C: Literal["auto"] | PositiveFloat = "auto"
    class_weight: Literal["none", "balanced"] | None = "none"
    gamma: Literal["scale"] | PositiveFloat = "scale"
    degree: PositiveInt = 3
    coef0: float = 0.0
    scores: Literal["margins", "votes"] = "margins"

    @property
    def needs(self) -> tuple[str, ...]:
        return ("non-negative",) if self.kernel == "chi2" else ()

    @property
    def reads_features(self) -> bool:
        """Whether `fit` needs the features beside the pairwise matrix. Only their variance, for `gamma`, does."""
        return self.gamma == "scale" and self.kernel in ("rbf", "poly")

    @property
    def pairwise_name(self) -> str:
        return _PAIRWISE[self.kernel].__name__

    def pairwise(self, A: Array, B: Array) -> Array:
        return _PAIRWISE[self.kernel](A, B)

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None, pairwise: Array | None = None) -> Self:
        classes, first, codes = np.unique(y, return_index=True, return_inverse=True)
        order = np.argsort(first)
        self._classes, self._X, codes = classes[order], X, np.argsort(order)[codes]
        matrix = self.pairwise(X, X) if pairwise is None else pairwise
        self._gamma = self._scale(X, matrix) if self.gamma == "scale" else self.gamma
        pairs = math.comb(len(classes), 2)
        self._coefficients, self._intercepts = np.zeros((len(codes), pairs)), np.zeros(pairs)
        if pairs:
            # LIBSVM drops rows of weight 0, and a class with them.
            sample_weight = None if sample_weight is None else np.maximum(sample_weight, 1e-12)
            kernel, means = _centred(matrix) if self.kernel == "linear" else (self._kernel(matrix), None)
            weights = len(codes) / (len(classes) * np.bincount(codes)) if self.class_weight == "balanced" else None
            support, alphas, intercepts = _solve(
                kernel, codes, self._cost(matrix, codes, sample_weight), weights, sample_weight
            )
            # A support vector has a coefficient against each other class.
            self._coefficients[support, _pairs_of(len(classes))[codes[support]].T] = alphas
            self._intercepts = intercepts - (0 if means is None else means @ self._coefficients)
        return self

    def predict(self, X: Array, pairwise: Array | None = None) -> Array:
        """The class with the most votes, for each row.

        Parameters
        ----------
        X : (N, features) array
        pairwise : (N, training rows) array, optional
            The pairwise matrix between these rows and the training rows. `X` is then not read.
        """
        return self._classes[_votes(self._decisions(X, pairwise), len(self._classes)).argmax(axis=1)]

    def predict_scores(self, X: Array, pairwise: Array | None = None) -> Array:
        """A score from 0 to 1 for each row and class, by the rule that `scores` names.

        Parameters
        ----------
        X, pairwise
            As in `predict`.
        """
        decisions, classes = self._decisions(X, pairwise), len(self._classes)
        if self.scores == "votes":
            scores = _votes(decisions, classes) / max(len(self._intercepts), 1)
        else:
            scores = margin_scores(decisions, classes)
        return scores[:, np.argsort(self._classes)]

    def _decisions(self, X: Array, pairwise: Array | None) -> Array:
        matrix = self.pairwise(X, self._X) if pairwise is None else pairwise
        return self._kernel(matrix) @ self._coefficients + self._intercepts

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


def _solve(
    kernel: Array, codes: Array, C: float, class_weight: Array | None, sample_weight: Array | None
) -> tuple[Array, Array, Array]:
    """The support vectors' rows, their coefficients and the intercepts, with LIBSVM's signs.

    This is the call that scikit-learn's SVC makes. On a hundred clips, its checks take four times as long as the fit.
    """
    from sklearn.svm import _libsvm

    if kernel.shape != (len(codes), len(codes)) or (sample_weight is not None and sample_weight.shape != codes.shape):
        raise ValueError(f"there are {len(codes)} labels, and another number of rows or of weights")
    if not all(own is None or np.isfinite(own).all() for own in (kernel, sample_weight)):
        raise ValueError("the kernel matrix or the weights hold NaN or infinity. Scale the features down.")
    _libsvm.set_verbosity_wrap(0)
    support, _, _, alphas, intercepts, *_ = _libsvm.fit(
        np.ascontiguousarray(kernel, np.float64),
        codes.astype(np.float64),
        kernel="precomputed",
        C=C,
        class_weight=np.empty(0) if class_weight is None else class_weight,
        sample_weight=np.empty(0) if sample_weight is None else sample_weight.astype(np.float64),
    )
    if not (np.isfinite(alphas).all() and np.isfinite(intercepts).all()):
        raise ValueError("LIBSVM found no finite solution. Scale the features down.")
    return support, alphas, intercepts


def margin_scores(decisions: Array, classes: int) -> Array:
    """Class scores from one-vs-one decision values: the softmax of each class's worst value against another class.

    Parameters
    ----------
    decisions : (N, pairs) array
        A column for each pair of classes (0, 1), (0, 2), …, (1, 2), …. A positive value is a vote for the first.
    classes : int
        The number of classes.

    Returns
    -------
    (N, classes) array
        Each row sums to 1. The first class with the most votes has a higher score than all others.
    """
    if classes == 1:
        return np.ones((len(decisions), 1))
    margins = np.full((len(decisions), classes), np.inf)
    for values, (i, j) in zip(decisions.T, combinations(range(classes), 2), strict=True):
        margins[:, i], margins[:, j] = np.minimum(margins[:, i], values), np.minimum(margins[:, j], -values)
    # A class that beats all others has the only positive margin. Where no class does, the winner of the vote may be
    # behind, and is lifted to just above the best of the others.
    winner = np.arange(classes) == _votes(decisions, classes).argmax(axis=1)[:, None]
    margins -= np.where(winner, -np.inf, margins).max(axis=1, keepdims=True)
    margins[winner] = np.maximum(margins[winner], _LEAD)
    powers = np.exp(margins - margins[winner][:, None])
    return powers / powers.sum(axis=1, keepdims=True)


def _votes(decisions: Array, classes: int) -> Array:
    firsts, seconds = _sides(classes)
    won = decisions > 0
    return won @ firsts + ~won @ seconds


@cache
def _sides(classes: int) -> Array:
    """(2, pairs, classes): which class is the first of each pair, and which the second."""
    return np.eye(classes)[np.array(np.triu_indices(classes, 1))]


@cache
def _pairs_of(classes: int) -> Array:
    """(classes, classes − 1): the pairs that each class is in."""
    return _sides(classes).sum(axis=0).T.nonzero()[1].reshape(classes, -1)


def _centred(matrix: Array) -> tuple[Array, Array | None]:
    """The dot products about the rows' mean, and each row's with that mean, if it lies far from the origin.

    The solution is the same. But LIBSVM holds the matrix in single precision, where a large offset leaves too few
    digits for it ever to converge.
    """
    squares, means = matrix.diagonal().mean(), matrix.mean(axis=0)
    if squares < _FAR_OFF * (squares - means.mean()):
        return matrix, None
    return matrix - means - means[:, None] + means.mean(), means


def _thirds(codes: Array) -> Array:
    """Cuts each class into three runs. Tables list one person's clips together, so most people fall into one run."""
    folds = np.zeros(len(codes), int)
    for members in (np.flatnonzero(codes == code) for code in range(codes.max() + 1)):
        folds[members] = 3 * np.arange(len(members)) // len(members)
    return folds
