"""Horn-Schunck and dense Lucas-Kanade, which both solve Ix·p + Iy·q + It = 0."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from merbench import Array

MIN_SIDE = 8

# (Ix, Iy, It, the flow so far) → the flow
Solver = Callable[[Array, Array, Array, Array], Array]


def coarse_to_fine(first: Array, second: Array, solve: Solver, *, levels: int, sigma: float) -> Array:
    """Solve on halved images first, and linearise each finer level about that flow. One level holds to 1 or 2 px."""
    import cv2

    pyramid: list[list[Array]] = [[first.astype(np.float32), second.astype(np.float32)]]
    while len(pyramid) < levels and min(pyramid[-1][0].shape) >= 2 * MIN_SIDE:
        pyramid.append([cv2.pyrDown(image) for image in pyramid[-1]])
    flow: Array = np.zeros((*pyramid[-1][0].shape, 2), np.float32)
    for level, images in enumerate(reversed(pyramid)):
        a, b = (cv2.GaussianBlur(image, (0, 0), sigma) if sigma else image for image in images)
        if level:
            flow = 2 * cv2.resize(flow, a.shape[::-1])
            y, x = np.indices(a.shape, dtype=np.float32)
            b = cv2.remap(b, x + flow[..., 0], y + flow[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        iy, ix = (np.gradient((a + b) / 2, axis=axis) for axis in (0, 1))
        flow = solve(ix, iy, b - a - ix * flow[..., 0] - iy * flow[..., 1], flow)
    return flow.astype(np.float32)


@dataclass(frozen=True)
class HornSchunck:
    """The method of Horn and Schunck. It finds a smooth flow under which each point keeps its brightness.

    Parameters
    ----------
    alpha : float
        α, the weight of smoothness, for grey levels from 0 to 255. A larger value gives a smoother flow.
    iterations : int
        The number of updates of the flow on each image of the pyramid.
    levels : int
        The number of images in the pyramid, each half as large as the one before. Raise it for motion of more than 2
        pixels.
    sigma : float
        The standard deviation of the Gaussian that first blurs the frames, in pixels. With 0 they are not blurred.
    """

    alpha: PositiveFloat = 10.0
    iterations: PositiveInt = 200
    levels: PositiveInt = 1
    sigma: NonNegativeFloat = 1.0

    def estimate(self, first: Array, second: Array) -> Array:
        return coarse_to_fine(first, second, self._solve, levels=self.levels, sigma=self.sigma)

    def _solve(self, ix: Array, iy: Array, it: Array, flow: Array) -> Array:
        from merbench.plugins.flow.horn_schunck_kernel import relaxed

        damping = 1 / (self.alpha**2 + ix**2 + iy**2)
        ix, iy, it, damping = (np.ascontiguousarray(plane, np.float32) for plane in (ix, iy, it, damping))
        p, q = (np.pad(flow[..., axis], 1) for axis in (0, 1))
        return np.dstack(relaxed(ix, iy, it, damping, p, q, self.iterations))[1:-1, 1:-1]


@dataclass(frozen=True)
class LucasKanade:
    """The method of Lucas and Kanade, at every pixel. It finds the one shift that best fits a window around the pixel.

    Parameters
    ----------
    window : int
        The side of that window, in pixels.
    min_eigenvalue : float
        How much texture a window needs, in (grey levels per pixel)². Where the smaller eigenvalue of its mean gradient
        matrix is this or less, the flow stays 0, or what the coarser image gave.
    levels : int
        The number of images in the pyramid, each half as large as the one before. Raise it for motion of more than 2
        pixels.
    sigma : float
        The standard deviation of the Gaussian that first blurs the frames, in pixels. With 0 they are not blurred.
    """

    window: PositiveInt = 15
    min_eigenvalue: PositiveFloat = 0.01
    levels: PositiveInt = 1
    sigma: NonNegativeFloat = 1.0

    def estimate(self, first: Array, second: Array) -> Array:
        return coarse_to_fine(first, second, self._solve, levels=self.levels, sigma=self.sigma)

    def _solve(self, ix: Array, iy: Array, it: Array, flow: Array) -> Array:
        import cv2

        xx, xy, yy, xt, yt = (
            cv2.blur(product.astype(np.float64), (self.window, self.window))
            for product in (ix * ix, ix * iy, iy * iy, ix * it, iy * it)
        )
        solvable = (xx + yy) / 2 - np.sqrt((xx - yy) ** 2 / 4 + xy**2) > self.min_eigenvalue
        determinant = np.where(solvable, xx * yy - xy**2, 1)
        solution = np.dstack([xy * yt - yy * xt, xy * xt - xx * yt]) / determinant[..., None]
        return np.where(solvable[..., None], solution, flow).astype(np.float32)
