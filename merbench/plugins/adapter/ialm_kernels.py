"""The element-wise part of a round of `ialm`, in one pass."""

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
