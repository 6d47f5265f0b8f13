"""Sparsity-promoting dynamic mode decomposition (Jovanović et al. 2014; Le Ngo et al. 2017)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from merbench import Array, Clip, InputError
from merbench.media import check_volume, whole
from merbench.motion import to_uint8


def sparse_support(P: Array, g: Array, wanted: int) -> Array:
    """The modes that survive aᴴPa − 2·Re(gᴴa) + γ‖a‖₁, with γ bisected until about so many do."""
    inverse = np.linalg.inv(P + np.eye(len(g)) / 2)
    low, high, best = 1e-9 * np.abs(g).max(), 2 * np.abs(g).max(), np.ones(len(g), bool)
    for _ in range(16):
        if best.sum() == wanted:
            break
        gamma, b, u = np.sqrt(low * high), np.linalg.lstsq(P, g)[0], np.zeros(len(g), complex)
        for _ in range(2000):
            a, before = inverse @ (g + (b - u) / 2), b
            b = (a + u) * np.maximum(1 - gamma / np.maximum(np.abs(a + u), 1e-300), 0)
            u += a - b
            if max(np.abs(a - b).max(), np.abs(b - before).max()) < 1e-4 * gamma:
                break
        alive = b != 0
        low, high = (gamma, high) if alive.sum() > wanted else (low, gamma)
        if alive.any() and abs(alive.sum() - wanted) < abs(best.sum() - wanted):
            best = alive
    return best


@dataclass(frozen=True)
class DMDSP:
    """Shortens a clip: it keeps the most important dynamic modes, and rebuilds as many evenly spaced frames from them.

    Parameters
    ----------
    keep : float
        The share of the clip's modes that is kept, from above 0 to 1. The new clip has about that share of the frames.
    """

    keep: Annotated[float, Field(gt=0, le=1)] = 0.45

    def process(self, clip: Clip) -> Clip:
        if len(clip) < 3:
            raise InputError('the clip has fewer than 3 frames. Put "tim" before this step.')
        check_volume(clip, len(clip), 16)
        frames = whole(clip)
        X = frames.reshape(len(frames), -1).T.astype(np.float64)
        # The frames' coordinates in an orthonormal basis serve for everything but the rebuilding.
        Q, R = np.linalg.qr(X)
        U, sizes, Vh = np.linalg.svd(R[:, :-1], full_matrices=False)
        if not (rank := int((sizes > 1e-10 * sizes[0]).sum())):
            raise InputError("every frame is black")
        U, sizes, V = U[:, :rank], sizes[:rank], Vh[:rank].T
        mu, Y = np.linalg.eig(U.T @ R[:, 1:] @ V / sizes)
        Z = mu.astype(complex)[:, None] ** np.arange(len(frames) - 1)
        P, g = (Y.conj().T @ Y) * (Z @ Z.conj().T).conj(), np.diag(Z @ V * sizes @ Y).conj()
        kept = sparse_support(P, g, max(round(self.keep * rank), 1))
        amplitudes = np.linalg.lstsq(P[np.ix_(kept, kept)], g[kept])[0]
        chosen = np.linspace(0, len(frames) - 2, max(kept.sum(), 2)).round().astype(int)
        rebuilt = Q @ (U @ (Y[:, kept] * amplitudes) @ Z[np.ix_(kept, chosen)]).real
        return clip.replace(
            frames=to_uint8(rebuilt.T).reshape(len(chosen), *frames.shape[1:]),
            times=clip.times[chosen],
            fps=clip.fps and clip.fps * (len(chosen) - 1) / chosen[-1],
        )
