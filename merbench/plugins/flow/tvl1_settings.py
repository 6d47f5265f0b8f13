"""The parameters that both implementations of TV-L1 take."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt


@dataclass(frozen=True)
class TVL1Settings:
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
