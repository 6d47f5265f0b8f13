"""Pairwise matrices, which the runner computes once for all folds."""

import numpy as np

from merbench import Array


def as_rows(X: Array) -> Array:
    return np.asarray(X, dtype=np.float64).reshape(len(X), -1)


def dot_products(A: Array, B: Array) -> Array:
    rows = as_rows(A)
    # Given one array twice, BLAS computes half of the products.
    return rows @ (rows if B is A else as_rows(B)).T


def squared_distances(A: Array, B: Array) -> Array:
    a, b = (np.einsum("ij,ij->i", rows, rows) for rows in (as_rows(A), as_rows(B)))
    return np.maximum(a[:, None] + b - 2 * dot_products(A, B), 0)
