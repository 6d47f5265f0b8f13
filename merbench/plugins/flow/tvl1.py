"""TV-L1 optical flow (Zach et al. 2007), in the scheme of Sánchez et al. (2013)."""

from dataclasses import dataclass

import numpy as np

from merbench import Array
from merbench.plugins.aligned import padded_zeros
from merbench.plugins.flow.tvl1_settings import TVL1Settings

MIN_SIDE = 16


@dataclass(frozen=True)
class TVL1(TVL1Settings):
    """TV-L1 optical flow, which is smooth but keeps sharp edges between parts that move differently.

    It minimises ∫ |∇p| + |∇q| + λ·|second(x + w) − first(x)| for the flow w = (p, q). It starts on small copies of the
    frames, and refines the flow on larger ones.

    The defaults are OpenCV's. Liong et al.'s tables use scale_step = 0.5, scales = 4 and median = 1.
    """

    def estimate(self, first: Array, second: Array) -> Array:
        import cv2

        pyramid: list[list[Array]] = [[first.astype(np.float32), second.astype(np.float32)]]
        while len(pyramid) < self.scales and round(min(pyramid[-1][0].shape) * self.scale_step) >= MIN_SIDE:
            pyramid.append([cv2.resize(image, None, fx=self.scale_step, fy=self.scale_step) for image in pyramid[-1]])
        flow: Array = np.zeros((2, *pyramid[-1][0].shape), np.float32)
        for level, (source, target) in enumerate(reversed(pyramid)):
            start = padded_zeros((2, *source.shape), np.float32)
            for plane, coarse in zip(start, flow, strict=True) if level else ():
                plane[:, : source.shape[1]] = cv2.resize(coarse, source.shape[::-1]) / np.float32(self.scale_step)
            flow = self._refined(source, target, start)[..., : source.shape[1]]
        return cv2.merge(list(flow))

    def _refined(self, source: Array, target: Array, flow: Array) -> Array:
        from merbench.plugins.flow import tvl1_kernels, warp_kernels

        (height, width), texture = source.shape, warp_kernels.with_gradient(target)
        sizes = (2, height, width), (4, height + 1, width), (3, height, width)
        spare, dual, data = (padded_zeros(size, np.float32) for size in sizes)
        steps = np.float32(self.lambda_ * self.theta), np.float32(self.theta), np.float32(self.tau / self.theta)
        tolerance = np.float32(self.epsilon**2 * source.size)
        for _ in range(self.warps):
            warp_kernels.linearise(source, texture, flow, data)
            for _ in range(self.outer_iterations):
                if self.median > 1:
                    self._filter(flow, width, spare)
                    flow, spare = spare, flow
                if tvl1_kernels.iterate(flow, dual, data, width, *steps, tolerance, self.inner_iterations):
                    break
        return flow

    def _filter(self, flow: Array, width: int, out: Array) -> None:
        import cv2

        from merbench.plugins.flow.median_kernels import median_5

        for plane, filtered in zip(flow, out, strict=True):
            if self.median == 5:
                median_5(plane, width, filtered)
            else:
                filtered[:, :width] = cv2.medianBlur(plane[:, :width], 3)
