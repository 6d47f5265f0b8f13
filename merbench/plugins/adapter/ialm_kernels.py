"""The inner loops of `ialm` with Ω = ‖·‖₁. Every array is transposed, so that a row is one problem."""

import numpy as np

from merbench import Array
from merbench.jit import kernel


@kernel()
def soft_step(
    change: Array, T: Array, kappa: float, following: float, mu: float, tolerance: float, P: Array, Z: Array
) -> bool:
    """Returns whether every |P − Q| is below the tolerance. Counting those vectorises, and a maximum wouldn't."""
    changes, t, p, z = change.reshape(-1), T.reshape(-1), P.reshape(-1), Z.reshape(-1)
    tau, inverse, next_inverse, unsettled = mu / kappa, 1 / kappa, 1 / following, 0
    for i in range(len(p)):
        q = z[i] + changes[i]
        value = q - t[i] * inverse
        shrunk = value - (tau if value > tau else -tau if value < -tau else value)
        multiplier = t[i] + kappa * (shrunk - q)
        unsettled += not np.abs(shrunk - q) < tolerance
        p[i], t[i], z[i] = shrunk, multiplier, shrunk + multiplier * next_inverse
    return unsettled == 0


@kernel(fastmath=True)
def follow_in_span(P: Array, V: Array, correction: Array, kappa: float, following: float, TV: Array, ZV: Array) -> None:
    """Brings T·V and Z·V up to date after a `soft_step`. That needs only P·V, and P is mostly zero."""
    places, pv = np.empty(len(V) + 1, np.uint32), np.empty(V.shape[1])
    for j in range(len(P)):
        found = np.uint64(0)
        for i in range(len(V)):
            places[found] = i
            found += np.uint64(P[j, i] != 0)
        pv[:] = 0
        for n in range(found):
            row = places[n]
            value = P[j, row]
            for k in range(len(pv)):
                pv[k] += value * V[row, k]
        for k in range(len(pv)):
            TV[j, k] += kappa * (pv[k] - ZV[j, k] - correction[j, k])
            ZV[j, k] = pv[k] + TV[j, k] / following


@kernel(fastmath=True)
def correct(aims: Array, squares: Array, ZV: Array, kappa: float, correction: Array) -> None:
    scales = 1 / (squares + kappa / 2)
    for j in range(len(aims)):
        for k in range(len(squares)):
            correction[j, k] = (aims[j, k] - squares[k] * ZV[j, k]) * scales[k]
