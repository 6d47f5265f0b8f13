"""Adapters that project onto the top eigenvectors of (variance, discrepancy): TCA, JDA, TJM and SLJDA."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from merbench import Adapted, Array, Context
from merbench.plugins.adapter.common import Adapter, nearest_labels, one_hot, reduced, signed, usable_k
from merbench.plugins.adapter.scaling import unit_rows
from merbench.plugins.classifier.pairwise import squared_distances


def mmd_vectors(ys: Array, targets: int, guesses: Array | None) -> Array:
    """E = [√C·e0, e1, …, eC], such that the MMD matrix is a multiple of EEᵀ. Without guesses, its first column."""
    Y = one_hot(ys)
    marginal = np.sqrt(Y.shape[1]) * np.r_[np.full(len(ys), 1 / len(ys)), np.full(targets, -1 / targets)]
    if guesses is None:
        return marginal[:, None]
    G = np.eye(Y.shape[1])[guesses]
    return np.column_stack([marginal, np.vstack([Y / Y.sum(axis=0), -G / np.maximum(G.sum(axis=0), 1)])])


class Pencil:
    """S w = θ R w, for S = BᵀB and R = R₀ + UUᵀ.

    S has a low rank, and only U changes between rounds, so each round solves a problem of the size of B's rows.
    """

    def __init__(self, B: Array, solve_r0: Callable[[Array], Array]) -> None:
        self._B, self._solve = B, solve_r0
        self._RB = solve_r0(B.T)
        self._BRB = B @ self._RB

    def top(self, U: Array, k: int) -> tuple[Array, Array]:
        """The k largest θ that aren't zero, and their vectors at unit length, on which the published figures rest."""
        from scipy.linalg import eigh

        RU = self._solve(U)
        BRU = self._B @ RU
        correction = np.linalg.solve(np.eye(U.shape[1]) + U.T @ RU, BRU.T)
        size = len(self._B)
        theta, v = eigh(self._BRB - BRU @ correction, subset_by_index=(max(size - k, 0), size - 1))
        kept = np.flatnonzero(theta > max(1e-10 * theta[-1], 1e-20))[::-1]
        W = self._RB @ v[:, kept] - RU @ (correction @ v[:, kept])
        return theta[kept], signed(W / np.linalg.norm(W, axis=0))


def _factor(rows: Array) -> Array:
    """B with BᵀB = rowsᵀrows, and no more rows than columns."""
    return np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) > rows.shape[1] else rows


@dataclass(frozen=True, kw_only=True)
class TCA(Adapter):
    """Keeps directions of much variance in which the domains' means agree. Rows are first scaled to unit length.

    Its own predictions are by the nearest neighbour. On histograms, put "zscore" before it.

    Parameters
    ----------
    k : int
        The number of directions that are kept. It is lowered to what the data's rank allows.
    lambda : float
        λ, the penalty on the size of the projection.
    kernel : {"linear", "rbf", "primal"}
        The kernel between the rows. "primal" projects the features themselves, and is another model than "linear".
    gamma : float
        γ in the RBF kernel exp(−γ‖x − y‖²). With another kernel it has no effect.
    """

    multilabel: ClassVar[bool] = True

    k: PositiveInt = 30
    lambda_: PositiveFloat = 1.0
    kernel: Literal["linear", "rbf", "primal"] = "linear"
    gamma: PositiveFloat = 1.0

    def solve(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> Adapted:
        Z = self._embed(*self._kernel(Xs, Xt), ys)
        usable_k(self.k, Z.shape[1], context)
        Zs, Zt = Z[: len(ys)], Z[len(ys) :]
        return Adapted(Zs, Zt, predictions=nearest_labels(Zs, ys, Zt))

    def _embed(self, Phi: Array, B: Array, ys: Array) -> Array:
        return Phi @ self._round(Pencil(B, lambda M: M / self.lambda_), Phi, ys, None)

    def _kernel(self, Xs: Array, Xt: Array) -> tuple[Array, Array]:
        """Φ, and a factor of ΦᵀHΦ."""
        F = np.vstack(reduced(unit_rows(Xs), unit_rows(Xt)))
        if self.kernel == "rbf":
            K = np.exp(-self.gamma * squared_distances(F, F))
            return K, K - K.mean(axis=0)
        B = _factor(F - F.mean(axis=0))
        return (F, B) if self.kernel == "primal" else (F @ F.T, B @ F.T)

    def _round(self, pencil: Pencil, Phi: Array, ys: Array, guesses: Array | None) -> Array:
        E = mmd_vectors(ys, len(Phi) - len(ys), guesses)
        return pencil.top(Phi.T @ E / np.sqrt(np.linalg.norm(E.T @ E)), self.k)[1]


@dataclass(frozen=True, kw_only=True)
class JDA(TCA):
    """As tca, but each class's means must agree too, by target labels that it guesses anew in each round.

    Parameters
    ----------
    rounds : int
        T, the most rounds. It stops earlier if the guesses no longer change.
    """

    multilabel: ClassVar[bool] = False

    k: PositiveInt = 100
    rounds: PositiveInt = 10

    def _embed(self, Phi: Array, B: Array, ys: Array) -> Array:
        pencil, guesses = Pencil(B, lambda M: M / self.lambda_), None
        for _ in range(self.rounds):
            Z = unit_rows(Phi @ self._round(pencil, Phi, ys, guesses))
            before, guesses = guesses, nearest_labels(Z[: len(ys)], ys, Z[len(ys) :])
            if before is not None and (before == guesses).all():
                break
        return Z


@dataclass(frozen=True, kw_only=True)
class TJM(TCA):
    """As tca, but the source rows that fit the target badly lose their weight.

    Parameters
    ----------
    lambda : float
        λ, the penalty on the size of the projection, which is sparse by source rows.
    kernel : {"linear", "rbf"}
        The kernel between the rows.
    rounds : int
        T, how often the projection and the rows' weights are fitted in turn.
    """

    k: PositiveInt = 20
    kernel: Literal["linear", "rbf"] = "linear"
    rounds: PositiveInt = 10

    def _embed(self, Phi: Array, B: Array, ys: Array) -> Array:
        G = np.ones((len(Phi), 1))
        for _ in range(self.rounds):
            A = self._round(Pencil(B, lambda M: M / (self.lambda_ * G)), Phi, ys, None)
            # The published figures are without the textbook's factor of ½.
            G[: len(ys), 0] = 1 / (np.linalg.norm(A[: len(ys)], axis=1) + np.finfo(float).eps)
        return Phi @ A


@dataclass(frozen=True, kw_only=True)
class SLJDA(Adapter):
    """Two coupled projections, A for the source and B for the target. Rows are first scaled to unit length.

    They maximise (μ·target variance + β·between-class scatter) / (MMD + α·‖A − B‖² + β·within-class scatter + μ·‖B‖²).
    The paper's equations were not available. These are JGSA's (Zhang, Li and Ogunbona 2017), which its prose describes
    term by term. Its own predictions are by the nearest neighbour; an SVM underfits so small an embedding.

    Parameters
    ----------
    k : int
        The number of directions that are kept. It is lowered to what the data's rank allows.
    alpha : float
        α, the weight of the distance between the two projections.
    mu : float
        μ, the weight of the target's variance.
    beta : float
        β, the weight of the scatter between and within the source's classes.
    rounds : int
        T, the most rounds. It stops earlier if its guesses of the target's labels no longer change.
    """

    k: PositiveInt = 30
    alpha: PositiveFloat = 1.0
    mu: PositiveFloat = 1.0
    beta: NonNegativeFloat = 0.1
    rounds: PositiveInt = 10

    def solve(self, Xs: Array, ys: Array, Xt: Array, context: Context) -> Adapted:
        Fs, Ft = reduced(unit_rows(Xs), unit_rows(Xt))
        pencil, r, guesses = self._pencil(Fs, ys, Ft), Fs.shape[1], nearest_labels(Fs, ys, Ft)
        for _ in range(self.rounds):
            E = mmd_vectors(ys, len(Ft), guesses)
            E /= np.linalg.norm(E[:, 0])
            W = pencil.top(np.vstack([Fs.T @ E[: len(Fs)], Ft.T @ E[len(Fs) :]]), self.k)[1]
            Zs, Zt = Fs @ W[:r], Ft @ W[r:]
            before, guesses = guesses, nearest_labels(Zs, ys, Zt)
            if (before == guesses).all():
                break
        usable_k(self.k, W.shape[1], context)
        return Adapted(Zs, Zt, predictions=guesses)

    def _pencil(self, Fs: Array, ys: Array, Ft: Array) -> Pencil:
        from scipy.linalg import block_diag, cho_factor, cho_solve

        Y, eye = one_hot(ys), np.eye(Fs.shape[1])
        sizes = Y.sum(axis=0)[:, None]
        means = Y.T @ Fs / sizes
        within, between = Fs - means[ys], np.sqrt(sizes) * (means - Fs.mean(axis=0))
        B = block_diag(np.sqrt(self.beta) * between, np.sqrt(self.mu) * _factor(Ft - Ft.mean(axis=0)))
        R0 = np.block([
            [self.alpha * eye + self.beta * within.T @ within, -self.alpha * eye],
            [-self.alpha * eye, (self.alpha + self.mu) * eye],
        ])  # fmt: skip
        return Pencil(B, partial(cho_solve, cho_factor(R0)))
