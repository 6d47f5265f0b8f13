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
    """Farneback's method, from OpenCV. It fits a quadratic surface around each pixel, and solves for its shift.

    Parameters
    ----------
    scale_step : float
        The size of each image of the pyramid, as a share of the one before.
    levels : int
        The most images in the pyramid, besides the frame itself. More of them can follow a larger motion.
    window : int
        The side of the square over which the motion is averaged, in pixels. A larger one gives a smoother flow.
    iterations : int
        How often the flow is refined on each image of the pyramid.
    poly_n : int
        The size of the neighbourhood to which the quadratic is fitted, in pixels. OpenCV advises 5 or 7.
    poly_sigma : float
        The standard deviation of the Gaussian that weights that neighbourhood, in pixels.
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
    """Robust local optical flow, from OpenCV: Lucas-Kanade on a grid of points, interpolated to all pixels.

    Each point has a window that adapts to the picture around it.

    Parameters
    ----------
    grid : int
        The distance between the points that are followed, in pixels.
    small_window : int
        The side of the smallest window that a point may have, in pixels.
    large_window : int
        The side of the largest window that a point may have, in pixels.
    robust : bool
        If true, pixels that fit badly count less. If false, it solves by plain least squares.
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
