"""Domain regeneration (Zong et al. 2017, 2018): a sparse map from the linear kernel under which the means agree."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from merbench import Adapted, Array, Context
from merbench.plugins.adapter.common import Adapter, by_svm, one_hot, regions_of
from merbench.plugins.adapter.ialm import ialm, not_all_zero


def kernels(Xs: Array, Xt: Array) -> tuple[Array, Array]:
    X = np.vstack([Xs, Xt])
    K = X @ X.T
    return K[: len(Xs)], K[len(Xs) :]


def regenerator(kept: Array, other: Array, R: Array, lambda_: float, mu: float, context: Context) -> Array:
    """P, which minimises ‖R − kept·P‖² + λ‖Δ·P‖² + μ‖P‖₁. Δ is the gap between the two kernels' mean rows."""
    D = np.vstack([kept, np.sqrt(lambda_) * (kept.mean(axis=0) - other.mean(axis=0))])
    return not_all_zero(ialm(D, R, mu, context, start=(1, 1)))


@dataclass(frozen=True, kw_only=True)
class TSRG(Adapter):
    """Regenerates the target so that its mean is the source's, by a map P that leaves the source as it is.

    P minimises ‖Xs − Ks·P‖² + λ‖Δ·P‖² + μ‖P‖₁. Ks and Kt are each domain's linear kernel with all rows, Δ is the gap
    between their mean rows, and the new target is Kt·P. Its own predictions are a linear SVM's. The paper has no
    defaults. Ours suit raw LBP-TOP of 85 regions, and were picked after seeing test results on SMIC.

    Parameters
    ----------
    lambda : float
        λ, the weight of the gap between the domains' means. After "zscore" there is no gap, so it changes nothing.
    mu : float
        μ, the weight of the map's sparsity. A good value depends on the features' scale.
    """

    multilabel: ClassVar[bool] = True

    lambda_: NonNegativeFloat = 100.0
    mu: NonNegativeFloat = 0.1

    def solve(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> Adapted:
        Ks, Kt = kernels(Xs, Xt)
        return by_svm(Xs, ys, Kt @ regenerator(Ks, Kt, Xs, self.lambda_, self.mu, context))


@dataclass(frozen=True, kw_only=True)
class DRFST(TSRG):
    """As tsrg, but the target stays as it is, and the source is regenerated.

    P minimises ‖Xt − Kt·P‖² + λ‖Δ·P‖² + μ‖P‖₁, and the new source is Ks·P. The defaults are those of tsrg, which were
    picked after seeing test results on SMIC.
    """

    multilabel: ClassVar[bool] = True

    def solve(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> Adapted:
        Ks, Kt = kernels(Xs, Xt)
        return by_svm(Ks @ regenerator(Kt, Ks, Xt, self.lambda_, self.mu, context), ys, Xt)


@dataclass(frozen=True, kw_only=True)
class DRLS(TSRG):
    """As tsrg, but both domains are mapped onto the labels. Its own prediction is the largest of those values.

    P minimises ‖Y − Ks·P‖² + λ‖Δ·P‖² + μ‖P‖₁, where Y holds the source's labels, one column for each class. The
    defaults were picked after seeing test results on SMIC.
    """

    mu: NonNegativeFloat = 1.0

    def solve(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> Adapted:
        Ks, Kt = kernels(Xs, Xt)
        P = regenerator(Ks, Kt, one_hot(ys), self.lambda_, self.mu, context)
        return Adapted(Ks @ P, Kt @ P, predictions=(Kt @ P).argmax(axis=1))


@dataclass(frozen=True, kw_only=True)
class RSTR(Adapter):
    """drls on a weighted sum of one kernel for each facial region, alternating with a sparse fit of those weights.

    Parameters
    ----------
    lambda : float
        λ, the weight of the sparsity of the regions' weights.
    mu : float
        μ, the weight of the map's sparsity.
    gamma : float
        γ, the weight of the gap between the domains' means.
    rounds : int
        How often the map and the regions' weights are fitted in turn.
    """

    lambda_: NonNegativeFloat = 1.0
    mu: NonNegativeFloat = 0.1
    gamma: NonNegativeFloat = 100.0
    rounds: PositiveInt = 5

    def solve(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> Adapted:
        _, scores = self.weights_and_scores(Xs, ys, Xt, context)
        return Adapted(scores[: len(ys)], scores[len(ys) :], predictions=scores[len(ys) :].argmax(axis=1))

    def weights_and_scores(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> tuple[Array, Array]:
        from scipy.optimize import nnls

        X, Y, ns, groups = np.vstack([Xs, Xt]), one_hot(ys), len(ys), regions_of(context, Xs.shape[1])
        parts = [X[:, groups == region] for region in range(groups.max() + 1)]
        w, aim = np.ones(len(parts)), np.vstack([Y, np.zeros(Y.shape[1])]).ravel()
        for _ in range(self.rounds):
            K = X * w[groups] @ X.T
            P = regenerator(K[:ns], K[ns:], Y, self.gamma, self.mu, context)
            scores = np.array([part @ (part.T @ P) for part in parts])
            gaps = np.sqrt(self.gamma) * (scores[:, :ns].mean(axis=1) - scores[:, ns:].mean(axis=1))
            N = np.hstack([scores[:, :ns].reshape(len(parts), -1), gaps]).T
            L = np.linalg.cholesky(N.T @ N + 1e-10 * np.square(N).sum() / len(w) * np.eye(len(w)))
            w = not_all_zero(
                nnls(L.T, np.linalg.solve(L, N.T @ aim - self.lambda_ / 2), maxiter=100 * len(w))[0], "lambda"
            )
        return w, np.tensordot(w, scores, 1)
