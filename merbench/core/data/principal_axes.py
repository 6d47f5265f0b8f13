"""The plane in which rows differ most, for pictures of them."""

import numpy as np

from merbench.core.data.clips import Array


def principal_axes(X: Array, count: int = 2) -> tuple[Array, Array]:
    """The mean of the rows, and their top directions as columns, each with its largest loading positive."""
    X = np.asarray(X, dtype=np.float64)
    centred = X - X.mean(axis=0)
    wide = X.shape[1] > len(X)
    vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)[1][:, ::-1][:, :count]
    axes = centred.T @ vectors if wide else vectors
    axes = axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-300)
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return X.mean(axis=0), np.pad(axes, ((0, 0), (0, count - axes.shape[1])))
