from typing import ClassVar

import torch
from torch import nn

from merbench import Method, NetworkClassifier, hookimpl


class Streams(nn.ModuleDict):
    def forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        return torch.cat([stream(inputs[name]).flatten(1) for name, stream in self.items()], dim=1)


class ThreeInputs(NetworkClassifier):
    consumes = "inputs"
    check_shape: ClassVar = {"motion": (3, 28, 28), "face": (6, 32, 32), "points": (68, 2)}

    def build(self, shape: dict[str, tuple[int, ...]], classes: int) -> nn.Module:
        # The face and the points mostly say who it is, so they get far fewer features than the motion.
        motion = nn.Sequential(nn.LazyConv2d(16, 3), nn.ReLU(), nn.MaxPool2d(4))
        face = nn.Sequential(nn.LazyConv2d(2, 4, stride=4), nn.ReLU(), nn.AvgPool2d(4))
        points = nn.Sequential(nn.Flatten(), nn.LazyLinear(4), nn.Tanh())
        streams = {"motion": motion, "face": face, "points": points}
        return nn.Sequential(Streams({name: streams[name] for name in shape}), nn.LazyLinear(classes))


@hookimpl
def merbench_classifiers() -> list[Method]:
    return [Method("three-inputs", ThreeInputs, "A stream each for the flow, the colour frames and the landmarks")]
