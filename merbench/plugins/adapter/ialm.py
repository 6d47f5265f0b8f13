"""Minimises ‖DW − R‖² + μ·Ω(W) by inexact augmented Lagrange multipliers, for every sparse regression here.

The schedule of κ stops just short of the optimum, and the published figures depend on that.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from merbench import Array, Context, InputError

MAX_ROUNDS = 1000
TOLERANCE = 1e-8
# The columns of an ‖·‖₁ problem are independent, and a block of this many stays in the processor's cache.
BLOCK = 128

# (Q − Z, T, κ, the next κ, P, Z) → whether P ≈ Q. It updates P and T, and sets Z = P + T / the next κ.
Step = Callable[[Array, Array, float, float, Array, Array], bool]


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
    from merbench.plugins.adapter.ialm_kernels import soft_step

    U, s, Vt = np.linalg.svd(D, full_matrices=False)
    rank = int((s > 1e-13 * s[0]).sum())
    s, Vt = s[:rank, None], np.ascontiguousarray(Vt[:rank])
    aims = s * (U[: len(R), :rank].T @ R)

    def step(Q: Array, T: Array, kappa: float, following: float, P: Array, Z: Array) -> bool:
        if blocks is None:
            return soft_step(Q, T, kappa, following, float(mu), TOLERANCE, P, Z)
        Q += Z
        P[:] = blocks.shrink(Q - T / kappa, mu / kappa)
        T += kappa * (P - Q)
        Z[:] = P + T / following
        return bool(np.abs(P - Q).max() < TOLERANCE)

    width = BLOCK if blocks is None else R.shape[1]
    solved = [_solve(Vt, s**2, aims[:, at : at + width], step, start) for at in range(0, R.shape[1], width)]
    W = np.hstack([P for P, _ in solved])
    if not np.isfinite(W).all():
        raise InputError("its solver diverged. Scale the features down.")
    if not all(converged for _, converged in solved):
        context.note(f"its solver had not converged after {MAX_ROUNDS:,} rounds, and its last value was used")
    return W


def _solve(Vt: Array, squares: Array, aims: Array, step: Step, start: tuple[float, float]) -> tuple[Array, bool]:
    kappa, shape = 1e-3, (Vt.shape[1], aims.shape[1])
    P, T = (np.full(shape, float(value)) for value in start)
    Z, change, aims = P + T / kappa, np.empty(shape), np.ascontiguousarray(aims)
    for _ in range(MAX_ROUNDS):
        # Q = (DᵀD + κ/2)⁻¹(DᵀR + κZ/2) differs from Z only within the span of D's rows.
        np.matmul(Vt.T, (aims - squares * (Vt @ Z)) / (squares + kappa / 2), out=change)
        following = min(1.1 * kappa, 1e15)
        if step(change, T, kappa, following, P, Z):
            return P, True
        kappa = following
    return P, False


def not_all_zero(W: Array, penalty: str = "mu") -> Array:
    if not W.any():
        raise InputError(f"{penalty} is so large for features of this scale that the model is all zero. Lower it.")
    return W
