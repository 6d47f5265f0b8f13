"""TV-L1 optical flow (Zach et al. 2007), in the scheme of Sánchez et al. (2013)."""

from dataclasses import dataclass

import numpy as np

from merbench import Array
from merbench.plugins.flow.tvl1_settings import TVL1Settings

MIN_SIDE = 16


@dataclass(frozen=True)
class TVL1(TVL1Settings):
    """Minimises ∫ |∇p| + |∇q| + λ·|second(x + w) − first(x)|, coarse to fine, with OpenCV's defaults.

    `lambda` weighs the data against smoothness, `theta` couples the two, and `tau` is the dual step. There are `scales`
    images, each `scale_step` of the last, with `warps` linearisations at each. A warp ends when the flow changes by
    less than `epsilon` pixels (root mean square), or after `outer_iterations` × `inner_iterations`. Each outer
    iteration starts with a median filter of the side `median`; 1 turns it off.

    Liong et al.'s tables use scale_step = 0.5, scales = 4 and median = 1.
    """

    def estimate(self, first: Array, second: Array) -> Array:
        import cv2

        pyramid: list[list[Array]] = [[first.astype(np.float32), second.astype(np.float32)]]
        while len(pyramid) < self.scales and round(min(pyramid[-1][0].shape) * self.scale_step) >= MIN_SIDE:
            pyramid.append([cv2.resize(image, None, fx=self.scale_step, fy=self.scale_step) for image in pyramid[-1]])
        flow: Array = np.zeros((2, *pyramid[-1][0].shape), np.float32)
        for level, (source, target) in enumerate(reversed(pyramid)):
            if level:
                flow = np.stack([cv2.resize(plane, source.shape[::-1]) for plane in flow]) / np.float32(self.scale_step)
            self._refine(source, target, flow)
        return np.dstack(list(flow))

    def _refine(self, source: Array, target: Array, flow: Array) -> None:
        from merbench.plugins.flow import tvl1_kernels, warp_kernels

        texture = warp_kernels.with_gradient(target)
        dual = np.zeros((4, source.shape[0] + 1, source.shape[1]), np.float32)
        data = np.empty((4, *source.shape), np.float32)
        steps = np.float32(self.lambda_ * self.theta), np.float32(self.theta), np.float32(self.tau / self.theta)
        tolerance = np.float32(self.epsilon**2 * source.size)
        for _ in range(self.warps):
            warp_kernels.linearise(source, texture, flow, data)
            for _ in range(self.outer_iterations):
                self._filter(flow)
                if tvl1_kernels.iterate(flow, dual, data, *steps, tolerance, self.inner_iterations):
                    break

    def _filter(self, flow: Array) -> None:
        import cv2

        from merbench.plugins.flow.median_kernels import median_5

        for plane in flow:
            if self.median == 5:
                median_5(plane.copy(), plane)
            elif self.median == 3:
                plane[:] = cv2.medianBlur(plane, 3)
