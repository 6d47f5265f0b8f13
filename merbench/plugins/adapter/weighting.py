"""Adapters that weight the source rows by how much they resemble the target: IW-SVM's three estimators, and STM."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from merbench import Adapted, Array, Context, InputError
from merbench.plugins.adapter.common import Adapter, by_svm
from merbench.plugins.classifier.pairwise import dot_products, squared_distances

MAX_WEIGHT = 1000


def kernel_blocks(Xs: Array, Xt: Array, kernel: str) -> tuple[Array, Array, Array]:
    """Kss, Kst and Ktt. The RBF's width is the median distance."""
    X, ns = np.vstack([Xs, Xt]), len(Xs)
    if kernel == "linear":
        K = dot_products(X, X)
    else:
        squares = squared_distances(X, X)
        K = np.exp(-squares / (2 * (np.median(squares[np.triu_indices(len(X), 1)]) or 1)))
    return K[:ns, :ns], K[:ns, ns:], K[ns:, ns:]


def match_means(Kss: Array, kappa: Array) -> Array:
    """Minimises ½·sᵀKss·s − κᵀs, for 0 ≤ s ≤ 1000 and a mean within 1 − 1/√ns of 1, as bounded least squares."""
    from scipy.optimize import lsq_linear, nnls

    ns, scale = len(Kss), np.abs(Kss).max()
    # Of the many optima of a singular kernel, a faint pull towards 1 picks the evenest.
    L = np.linalg.cholesky(Kss / scale + 1e-8 * np.eye(ns))
    A, b = L.T, np.linalg.solve(L, kappa / scale + 1e-8)

    def solve(A: Array, b: Array) -> Array:
        s = nnls(A, b, maxiter=50 * ns)[0]
        return s if s.max() <= MAX_WEIGHT else lsq_linear(A, b, (0, MAX_WEIGHT), "bvls").x

    s = solve(A, b)
    if (mean := np.clip(s.mean(), ns**-0.5, 2 - ns**-0.5)) != s.mean():
        heavy = 1e4 * np.sqrt(max(np.abs(kappa).max() / scale, 1))
        s = solve(np.vstack([A, np.full(ns, heavy)]), np.r_[b, heavy * ns * mean])
        s *= mean / s.mean()
    return s


def _weighted(Xs: Array, ys: Array, Xt: Array, weights: Array) -> Adapted:
    if not (weights > 0).any():
        raise InputError('every source row got the weight 0. After "zscore", set kernel = "rbf".')
    return by_svm(Xs, ys, Xt, weights)


@dataclass(frozen=True, kw_only=True)
class KMM(Adapter):
    """Weights the source so that its mean in the kernel's space is the target's. Its own predictions are an SVM's."""

    multilabel: ClassVar[bool] = True

    kernel: Literal["linear", "rbf"] = "linear"

    def solve(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> Adapted:
        Kss, Kst, _ = kernel_blocks(Xs, Xt, self.kernel)
        return _weighted(Xs, ys, Xt, match_means(Kss, len(Xs) * Kst.mean(axis=1)))


@dataclass(frozen=True, kw_only=True)
class KLIEP(Adapter):
    """Weights that make the target likeliest. The kernel must be positive, so "auto" is linear only if that is."""

    multilabel: ClassVar[bool] = True

    kernel: Literal["auto", "linear", "rbf"] = "auto"
    iterations: PositiveInt = 1000

    def solve(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> Adapted:
        _, Kst, Ktt = kernel_blocks(Xs, Xt, "rbf" if self.kernel == "rbf" else "linear")
        if self.kernel != "rbf" and (min(Kst.min(), Ktt.min()) < 0 or not Kst.mean(axis=0).all()):
            if self.kernel == "linear":
                raise InputError('the linear kernel of these features is not positive. Set kernel = "rbf".')
            context.note("the linear kernel of these features is not positive, so the RBF kernel was used")
            _, Kst, Ktt = kernel_blocks(Xs, Xt, "rbf")
        b = np.maximum(Kst.mean(axis=0), 1e-300)
        a = np.full(len(Xt), 1 / b.sum())
        for _ in range(self.iterations):
            a *= Ktt @ (1 / (Ktt @ a)) / (len(Xt) * b)
        return _weighted(Xs, ys, Xt, np.maximum(Kst @ a, 0))


@dataclass(frozen=True, kw_only=True)
class ULSIF(Adapter):
    """Least-squares density ratios: the benchmark's "IW-SVM". A large `lambda` also acts as a smaller C."""

    multilabel: ClassVar[bool] = True

    lambda_: PositiveFloat = 1.0
    kernel: Literal["linear", "rbf"] = "linear"

    def solve(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> Adapted:
        _, Kst, Ktt = kernel_blocks(Xs, Xt, self.kernel)
        h = Ktt.mean(axis=0)
        if np.abs(h).max() <= 1e-9 * np.abs(Ktt).max():
            raise InputError('the target is centred, so a linear kernel gives no weights. Set kernel = "rbf".')
        a = np.linalg.solve(Kst.T @ Kst / len(Xs) + self.lambda_ * np.eye(len(Xt)), h)
        return _weighted(Xs, ys, Xt, np.maximum(Kst @ np.maximum(a, 0), 0))


@dataclass(frozen=True, kw_only=True)
class STM(Adapter):
    """For each class against the rest, alternates a weighted SVM with kmm, in which misclassified rows lose weight.

    `lambda` weighs the match of the means against the SVM's loss. A classifier after it gets the mean of the weights.
    """

    lambda_: PositiveFloat = 1.0
    C: PositiveFloat = 1.0
    rounds: PositiveInt = 5

    def solve(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> Adapted:
        from sklearn.svm import SVC

        if ys.max() == 0:
            raise InputError("the source has one class")
        Kss, Kst, _ = kernel_blocks(Xs, Xt, "linear")
        svm, weights, decisions = SVC(kernel="precomputed", C=self.C, tol=1e-6), [], []
        for label in range(ys.max() + 1):
            signs, s = np.where(ys == label, 1, -1), np.ones(len(ys))
            for _ in range(self.rounds):
                hinge = np.maximum(1 - signs * svm.fit(Kss, signs, np.maximum(s, 1e-12)).decision_function(Kss), 0)
                s = match_means(Kss, len(Xs) * Kst.mean(axis=1) - self.C / self.lambda_ * hinge)
            weights.append(s)
            decisions.append(svm.fit(Kss, signs, np.maximum(s, 1e-12)).decision_function(Kst.T))
        return Adapted(Xs, Xt, np.mean(weights, axis=0), np.argmax(decisions, axis=0))
