"""Minimises ‖DW − R‖² + μ·Ω(W) by inexact augmented Lagrange multipliers, for every sparse regression here.

The schedule of κ stops just short of the optimum, and the published figures depend on that.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from merbench import Array, Context, InputError
from merbench.plugins.aligned import padded_zeros

MAX_ROUNDS = 1000
TOLERANCE = 1e-8
FIRST_KAPPA = 1e-3
# The columns of an ‖·‖₁ problem are independent, and a block of this many stays in the processor's cache.
BLOCK = 32


@dataclass(frozen=True)
class Blocks:
    """Ω is the sum of the norms of the blocks of rows that `groups` names. With `keep`, just so many blocks survive."""

    groups: Array
    keep: int | None = None

    def shrink(self, Z: Array, tau: float) -> Array:
        norms = np.sqrt(np.bincount(self.groups, np.einsum("ij,ij->i", Z, Z)))
        if self.keep is not None:
            tau = np.sort(norms)[-self.keep - 1] if self.keep < len(norms) else 0
        return Z * (np.maximum(norms - tau, 0) / np.where(norms > 0, norms, 1))[self.groups, None]


def ialm(
    D: Array, R: Array, mu: float, context: Context, blocks: Blocks | None = None, start: tuple[float, float] = (0, 0)
) -> Array:
    """Ω is ‖·‖₁ unless `blocks` is given. `start` fills P and T. Rows of D beyond R's aim at zero."""
    U, s, Vt = np.linalg.svd(D, full_matrices=False)
    rank = int((s > 1e-13 * s[0]).sum())
    squares, Vt = s[:rank] ** 2, np.ascontiguousarray(Vt[:rank])
    aims = s[:rank, None] * (U[: len(R), :rank].T @ R)
    if blocks is None:
        solved = list(_sparse_entries(Vt, squares, aims, float(mu), start))
    else:
        solved = [_sparse_blocks(Vt, squares[:, None], aims, mu, blocks, start)]
    W = np.hstack([P for P, _ in solved])
    if not np.isfinite(W).all():
        raise InputError("its solver diverged. Scale the features down.")
    if not all(converged for _, converged in solved):
        context.note(f"its solver had not converged after {MAX_ROUNDS:,} rounds, and its last value was used")
    return W


def _schedule() -> Iterator[tuple[float, float]]:
    """Each round's κ, and the next one's."""
    kappa = FIRST_KAPPA
    for _ in range(MAX_ROUNDS):
        yield kappa, (kappa := min(1.1 * kappa, 1e15))


def _sparse_blocks(
    Vt: Array, squares: Array, aims: Array, mu: float, blocks: Blocks, start: tuple[float, float]
) -> tuple[Array, bool]:
    P, T = (np.full((Vt.shape[1], aims.shape[1]), float(value)) for value in start)
    for kappa, _ in _schedule():
        # Q = (DᵀD + κ/2)⁻¹(DᵀR + κZ/2) differs from Z only within the span of D's rows.
        Z = P + T / kappa
        Q = Z + Vt.T @ ((aims - squares * (Vt @ Z)) / (squares + kappa / 2))
        P = blocks.shrink(Q - T / kappa, mu / kappa)
        T += kappa * (P - Q)
        if np.abs(P - Q).max() < TOLERANCE:
            return P, True
    return P, False


def _sparse_entries(
    Vt: Array, squares: Array, aims: Array, mu: float, start: tuple[float, float]
) -> Iterator[tuple[Array, bool]]:
    """The rounds of `_sparse_blocks` for each block of columns, transposed, with one dense product in place of two."""
    from merbench.plugins.adapter import ialm_kernels as kernels

    # The padding is zero, and stays so. The rank is padded too, with directions that have no part in D.
    size, squares = Vt.shape[1], _padded(squares[None])[0]
    Vt = _padded(np.pad(Vt, ((0, len(squares) - len(Vt)), (0, 0))))
    V = _padded(Vt.T)
    for at in range(0, aims.shape[1], BLOCK):
        aimed, settled = _padded(aims[:, at : at + BLOCK].T), False
        P, T = (_padded(np.full((len(aimed), size), float(value))) for value in start)
        Z, change, correction = _padded(P + T / FIRST_KAPPA), _padded(P), _padded(aimed)
        TV, ZV = _padded(T @ V), _padded(Z @ V)
        for kappa, following in _schedule():
            kernels.correct(aimed, squares, ZV, kappa, correction)
            np.matmul(correction, Vt, out=change)
            if settled := kernels.soft_step(change, T, kappa, following, mu, TOLERANCE, P, Z):
                break
            kernels.follow_in_span(P, V, correction, kappa, following, TV, ZV)
        yield P[:, :size].T, settled


def _padded(matrix: Array) -> Array:
    padded = padded_zeros(matrix.shape, np.float64)
    padded[:, : matrix.shape[1]] = matrix
    return padded


def not_all_zero(W: Array, penalty: str = "mu") -> Array:
    if not W.any():
        raise InputError(f"{penalty} is so large for features of this scale that the model is all zero. Lower it.")
    return W
