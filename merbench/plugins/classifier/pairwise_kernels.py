"""The inner loop of the χ² distance."""

import numpy as np

from merbench import Array
from merbench.jit import kernel


@kernel(fastmath=True)
def chi_squared_rows(A: Array, B: Array, symmetric: bool) -> Array:
    distances = np.zeros((len(A), len(B)))
    for i in range(len(A)):
        for j in range(i if symmetric else len(B)):
            total = 0.0
            for k in range(A.shape[1]):
                total += (A[i, k] - B[j, k]) ** 2 / max(A[i, k] + B[j, k], 1e-300)
            distances[i, j] = total
    return distances + distances.T if symmetric else distances
