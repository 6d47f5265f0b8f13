"""What the domain adapters share. Rows are samples, and the source's come first."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import ClassVar

import numpy as np
from cachetools import LRUCache

from merbench import Adapted, Array, Context, InputError
from merbench.plugins.classifier.knn import KNN
from merbench.plugins.classifier.svm import SVM


class Adapter:
    """Checks the input of `solve`, gives it float64 rows and labels 0 … C − 1, and looks over its predictions."""

    transductive: ClassVar[bool] = True
    uses: ClassVar[tuple[str, ...]] = ()
    multilabel: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # With several labels, solve() gets none. So each solve() must say for itself that it needs none.
        if "solve" in vars(cls) and "multilabel" not in vars(cls):
            cls.multilabel = False

    def adapt(self, Xs: Array, ys: Array, Xt: Array, context: Context | None = None) -> Adapted:
        context = context or Context()
        Xs, Xt = (np.ascontiguousarray(X, dtype=np.float64).reshape(len(X), -1) for X in (Xs, Xt))
        if Xs.shape[1] != Xt.shape[1]:
            raise InputError(f"the source has {Xs.shape[1]} features and the target {Xt.shape[1]}")
        if not np.ptp(Xs, axis=0).any():
            raise InputError("every source row is the same, so there is nothing to learn")
        if np.ndim(ys) == 2:  # One that is `multilabel` reads the labels only for its own predictions.
            return replace(self.solve(Xs, np.zeros(len(Xs), int), Xt, context), predictions=None)
        classes, codes = np.unique(ys, return_inverse=True)
        adapted = self.solve(Xs, codes, Xt, context)
        assert adapted.predictions is not None
        if len(set(adapted.predictions.tolist())) == 1 and len(Xt) >= 10:
            context.note("its own classifier puts every target clip into one class")
        return replace(adapted, predictions=classes[adapted.predictions])

    def solve(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> Adapted:
        raise NotImplementedError


def by_svm(Zs: Array, ys: Array, Zt: Array, weights: Array | None = None) -> Adapted:
    return Adapted(Zs, Zt, weights, SVM(C=1).fit(Zs, ys, weights).predict(Zt))


def nearest_labels(Zs: Array, ys: Array, Zt: Array) -> Array:
    return KNN().fit(Zs, ys).predict(Zt)


def one_hot(y: Array) -> Array:
    return np.eye(y.max() + 1)[y]


def remembered(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Every point of a grid starts from the same rows, so the last few results are kept, read-only."""
    results: LRUCache[object, Array] = LRUCache(4)

    @wraps(function)
    def recall(X: Array) -> Array:
        key = (X.shape, hashlib.sha256(np.ascontiguousarray(X).data).digest())
        if key not in results:
            results[key] = function(X)
            results[key].flags.writeable = False
        return results[key]

    return recall


@remembered
def span(X: Array) -> Array:
    """F = V·Λ^½ from XXᵀ = VΛVᵀ: the rows in a basis of their own span, which keeps every inner product."""
    values, vectors = np.linalg.eigh(X @ X.T)
    kept = values > 1e-12 * values[-1]
    return signed(vectors[:, kept]) * np.sqrt(values[kept])


def reduced(Xs: Array, Xt: Array) -> tuple[Array, Array]:
    """The two domains with at most as many columns as they have rows."""
    if Xs.shape[1] <= len(Xs) + len(Xt):
        return Xs, Xt
    F = span(np.vstack([Xs, Xt]))
    return F[: len(Xs)], F[len(Xs) :]


def signed(vectors: Array) -> Array:
    """Each column with its largest entry positive, so that the output repeats."""
    return vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])


def usable_k(wanted: int, available: int, context: Context) -> int:
    if available < 1:
        raise InputError("a domain has no variance, so it spans no subspace. Each needs two different rows or more.")
    if available < wanted:
        context.note(f"k = {wanted} is more than the data's rank allows, so k = {available} was used")
    return min(wanted, available)


def regions_of(context: Context, features: int) -> Array:
    """The region of each feature, from 0 up."""
    if context.groups is None or len(context.groups) != features:
        raise InputError(
            "it needs to know each feature's facial region. Use an extractor with blocks, such as lbp-top, or give "
            "the feature table's `regions`; and put no adapter before it that mixes the features."
        )
    return np.unique(context.groups, return_inverse=True)[1]
