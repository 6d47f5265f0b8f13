"""The flow estimators that OpenCV has."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from merbench import Array, InputError
from merbench.plugins.flow.tvl1_settings import TVL1Settings

# RLOF hangs on images of 33 px a side or less, and can be wildly wrong up to 70.
RLOF_MIN_SIDE = 96


def _optflow() -> Any:
    import cv2

    if not hasattr(getattr(cv2, "optflow", None), "DualTVL1OpticalFlow_create"):
        raise InputError(
            "cv2.optflow is missing, because another OpenCV package was installed over merbench's. To repair it: "
            "pip uninstall -y opencv-python opencv-python-headless opencv-contrib-python, then "
            "pip install --force-reinstall --no-deps opencv-contrib-python-headless"
        )
    return cv2.optflow


@dataclass(frozen=True)
class OpenCVTVL1(TVL1Settings):
    """OpenCV's DualTVL1, which `tvl1` is checked against. It has the same parameters, and is much slower."""

    def estimate(self, first: Array, second: Array) -> Array:
        solver = _optflow().DualTVL1OpticalFlow_create(
            self.tau, self.lambda_, self.theta, self.scales, self.warps, self.epsilon,
            self.inner_iterations, self.outer_iterations, self.scale_step, 0.0, self.median,
        )  # fmt: skip
        return solver.calc(first, second, None)


@dataclass(frozen=True)
class Farneback:
    """Fits a quadratic around each pixel, and solves for its shift.

    `levels` coarser images, each `scale_step` of the last, are used. `window` is the side of the averaging window;
    `poly_n` and `poly_sigma` set the neighbourhood of the fit.
    """

    scale_step: Annotated[float, Field(gt=0, lt=1)] = 0.5
    levels: PositiveInt = 3
    window: PositiveInt = 15
    iterations: PositiveInt = 3
    poly_n: PositiveInt = 5
    poly_sigma: PositiveFloat = 1.2

    def estimate(self, first: Array, second: Array) -> Array:
        import cv2

        settings = (self.scale_step, self.levels, self.window, self.iterations, self.poly_n, self.poly_sigma)
        return cv2.calcOpticalFlowFarneback(first, second, np.zeros((*first.shape, 2), np.float32), *settings, 0)


@dataclass(frozen=True)
class RLOF:
    """Pyramidal Lucas-Kanade with a robust norm, on every `grid`-th pixel, then interpolated.

    The support of each point adapts between `small_window` and `large_window` pixels.
    """

    grid: Annotated[int, Field(ge=1, le=16)] = 6
    small_window: Annotated[int, Field(ge=3, le=31)] = 9
    large_window: Annotated[int, Field(ge=3, le=31)] = 21
    robust: bool = True

    def __post_init__(self) -> None:
        if self.small_window > self.large_window:
            raise ValueError("small_window can't be larger than large_window")

    def estimate(self, first: Array, second: Array) -> Array:
        optflow = _optflow()
        parameters = optflow.RLOFOpticalFlowParameter_create()
        parameters.setUseMEstimator(self.robust)
        parameters.setSmallWinSize(self.small_window)
        parameters.setLargeWinSize(self.large_window)
        solver = optflow.DenseRLOFOpticalFlow_create(parameters)
        solver.setGridStep((self.grid, self.grid))
        height, width = first.shape
        padding = [(0, max(RLOF_MIN_SIDE - side, 0)) for side in (height, width)]
        padded = (np.pad(frame, padding, mode="edge") for frame in (first, second))
        return solver.calc(*(np.dstack([frame] * 3) for frame in padded), None)[:height, :width]
