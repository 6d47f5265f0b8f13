"""Pairwise matrices, which the runner computes once for all folds."""

import numpy as np

from merbench import Array, InputError


def as_rows(X: Array) -> Array:
    return np.asarray(X, dtype=np.float64).reshape(len(X), -1)


def dot_products(A: Array, B: Array) -> Array:
    rows = as_rows(A)
    # Given one array twice, BLAS computes half of the products.
    return rows @ (rows if B is A else as_rows(B)).T


def squared_distances(A: Array, B: Array) -> Array:
    a, b = (np.einsum("ij,ij->i", rows, rows) for rows in (as_rows(A), as_rows(B)))
    return np.maximum(a[:, None] + b - 2 * dot_products(A, B), 0)


def chi_squared(A: Array, B: Array) -> Array:
    """Σ (a − b)² / (a + b), with 0/0 = 0."""
    from merbench.plugins.classifier.pairwise_kernels import chi_squared_rows

    a, b = (np.ascontiguousarray(as_rows(X)) for X in (A, B))
    if a.min() < 0 or b.min() < 0:
        raise InputError("χ² needs features without negative values. Use histograms, unscaled, or another kernel.")
    return chi_squared_rows(a, b, A is B)
