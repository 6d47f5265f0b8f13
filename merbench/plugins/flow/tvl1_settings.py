"""The parameters that both implementations of TV-L1 take."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt


@dataclass(frozen=True)
class TVL1Settings:
    """The parameters of TV-L1, with OpenCV's defaults.

    Parameters
    ----------
    tau : float
        τ, the step size of the solver's dual update. Above 0.25 it may not converge.
    lambda : float
        λ, the weight of matching the brightness, against that of smoothness. A smaller value gives a smoother flow.
    theta : float
        θ, how loosely the flow that matches the brightness is tied to the smooth one. A smaller value ties them more
        tightly.
    scales : int
        The most images in the pyramid, with the frame itself. More of them can follow a larger motion. No image has a
        side under 16 pixels.
    scale_step : float
        η, the size of each image of the pyramid, as a share of the one before.
    warps : int
        How often, at each scale, the second frame is warped by the flow so far, and the flow is solved again. More
        warps are more exact, and slower.
    epsilon : float
        ε. A warp ends when one iteration changes the flow by less than this, in pixels (root mean square).
    inner_iterations : int
        The most iterations of the solver in each outer iteration.
    outer_iterations : int
        The most outer iterations in each warp. Each starts with the median filter.
    median : 1, 3 or 5
        The side of the median filter that removes outliers from the flow, in pixels. 1 turns it off.
    """

    tau: PositiveFloat = 0.25
    lambda_: PositiveFloat = 0.15
    theta: PositiveFloat = 0.3
    scales: PositiveInt = 5
    scale_step: Annotated[float, Field(gt=0, lt=1)] = 0.8
    warps: PositiveInt = 5
    epsilon: PositiveFloat = 0.01
    inner_iterations: PositiveInt = 30
    outer_iterations: PositiveInt = 10
    median: Literal[1, 3, 5] = 5
