"""What a researcher would write without merbench: the plain code that the benchmarks are timed against."""

from itertools import pairwise

import numpy as np

from merbench import Array


def plain_tsrg(Xs: Array, Xt: Array, lambda_: float = 100, mu: float = 0.1) -> Array:
    """The regenerated target."""
    X = np.vstack([Xs, Xt])
    Ks, Kt = Xs @ X.T, Xt @ X.T
    D = np.vstack([Ks, np.sqrt(lambda_) * (Ks.mean(axis=0) - Kt.mean(axis=0))])
    _, s, Vt = np.linalg.svd(D, full_matrices=False)
    DR, kappa = Ks.T @ Xs, 1e-3
    P, T = np.ones_like(DR), np.ones_like(DR)
    for _ in range(1000):
        B = DR + (kappa * P + T) / 2
        Q = 2 / kappa * (B - Vt.T @ ((s**2 / (s**2 + kappa / 2))[:, None] * (Vt @ B)))
        Z = Q - T / kappa
        P = np.sign(Z) * np.maximum(np.abs(Z) - mu / kappa, 0)
        if np.abs(P - Q).max() < 1e-8:
            break
        T, kappa = T + kappa * (P - Q), min(1.1 * kappa, 1e15)
    return Kt @ P


def block_histograms(planes: list[Array], bins: int, blocks: int) -> Array:
    """Codes of `bins` or more don't vote."""
    rows, columns = (list(pairwise(np.arange(blocks + 1) * side // blocks)) for side in planes[0].shape[1:])
    counts = np.array([
        np.bincount(codes[:, top:bottom, left:right].ravel(), minlength=bins)[:bins]
        for top, bottom in rows for left, right in columns for codes in planes
    ])  # fmt: skip
    return (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).ravel()


def skimage_lbp_top(volume: Array, blocks: int) -> Array:
    """scikit-image interpolates its neighbours, and orders its 59 bins in another way."""
    from skimage.feature import local_binary_pattern

    planes = []
    for order in ((0, 1, 2), (1, 0, 2), (2, 1, 0)):
        codes = np.array(
            [local_binary_pattern(image, 8, 1, "nri_uniform") for image in volume.transpose(order)], np.uint8
        )
        planes.append(codes.transpose(order)[1:-1, 1:-1, 1:-1])
    return block_histograms(planes, 59, blocks)


def numpy_higo_top(volume: Array, blocks: int) -> Array:
    gt, gy, gx = (gradient[1:-1, 1:-1, 1:-1] for gradient in np.gradient(volume.astype(np.float32)))
    planes = []
    for a, b in ((gx, gy), (gx, gt), (gy, gt)):
        codes = np.floor(np.arctan2(b, a) * np.float32(8 / (2 * np.pi)) + 0.5).astype(np.int8) % 8
        planes.append(np.where((a == 0) & (b == 0), 8, codes))
    return block_histograms(planes, 8, blocks)
