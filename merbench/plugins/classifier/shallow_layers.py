"""The layers of the shallow networks. Pooling comes before a ReLU where that gives the same values for less work."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from functools import reduce

import torch
from torch import Tensor, nn

from merbench.plugins.classifier.pooling_layers import POOLINGS
from merbench.plugins.classifier.quick_layers import PoolsFirst
from merbench.plugins.classifier.quick_stream import QuickStream


def named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class HalfDropout(nn.Module):
    """Dropout of 0.5, which draws one random number for eight values. PyTorch draws one for each."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64, device=x.device).random_()
        zeros_and_twos = words.view(torch.uint8)[: x.numel()] & 2
        return x * zeros_and_twos.as_strided(x.shape, torch.empty_like(x).stride()).to(x.dtype)


class Streams(nn.ModuleList):
    """Gives each stream its own equal share of the input's planes, and fuses their flattened outputs."""

    def __init__(self, streams: Iterable[nn.Module], fusion: str) -> None:
        super().__init__(streams)
        self.fusion = fusion

    def forward(self, x: Tensor) -> Tensor:
        parts = (part.clone(memory_format=torch.channels_last) for part in x.chunk(len(self), dim=1))
        outputs = [stream(part).flatten(1) for stream, part in zip(self, parts, strict=True)]
        return torch.cat(outputs, dim=1) if self.fusion == "concat" else reduce(torch.mul, outputs)


def off_apexnet(shape: tuple[int, ...], classes: int, fusion: str, pooling: str) -> nn.Module:
    def convolution(inputs: int, outputs: int) -> nn.Module:
        layer = nn.Conv2d(inputs, outputs, 5, padding=2)
        # A product of three ReLU outputs would otherwise start as mostly zero.
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.constant_(layer.bias, 0.1)
        return layer

    def stream() -> nn.Module:
        return QuickStream(OrderedDict(
            conv1=convolution(1, 6), pool1=POOLINGS[pooling](), relu1=nn.ReLU(),
            conv2=convolution(6, 16), pool2=POOLINGS[pooling](), relu2=nn.ReLU(),
        ))  # fmt: skip

    planes, height, width = shape
    fused = 16 * (height // 4) * (width // 4) * (planes if fusion == "concat" else 1)
    return named(
        stream=Streams((stream() for _ in range(planes)), fusion),
        fc1=nn.Linear(fused, 1024), relu1=nn.ReLU(), drop1=HalfDropout(),
        fc2=nn.Linear(1024, 1024), relu2=nn.ReLU(), drop2=HalfDropout(),
        output=nn.Linear(1024, classes),
    )  # fmt: skip


class Scale(nn.Module):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: Tensor) -> Tensor:
        return x * self.factor


def ststnet(shape: tuple[int, ...], classes: int, padding: int, scale: float) -> nn.Module:
    """Every layer before the last treats each channel alone, so the three branches are one of 3 + 5 + 8 channels."""
    cells = math.prod(((side + 2 * padding - 3) // 3 + 1) // 2 for side in shape[1:])
    return PoolsFirst(OrderedDict(
        scale=Scale(scale), conv=nn.Conv2d(shape[0], 16, 3, padding=padding), relu=nn.ReLU(inplace=True),
        norm=nn.BatchNorm2d(16), pool=nn.MaxPool2d(3, 3, padding=1), drop=HalfDropout(), average=nn.AvgPool2d(2),
        flatten=nn.Flatten(), output=nn.Linear(16 * cells, classes),
    ))  # fmt: skip


def ststnet_from_authors(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The authors' checkpoint under our names. It is empty for any other weights."""
    parts = {f"conv.{end}": [f"conv{i}.{end}" for i in "123"] for end in ("weight", "bias")}
    parts |= {f"output.{end}": [f"fc.{end}"] for end in ("weight", "bias")}
    parts |= {
        f"norm.{end}": [f"bn{i}.{end}" for i in "123"] for end in ("weight", "bias", "running_mean", "running_var")
    }
    if not all(name in weights for names in parts.values() for name in names):
        return {}
    if [weights[name].shape for name in parts["conv.weight"]] != [(maps, 3, 3, 3) for maps in (3, 5, 8)]:
        return {}
    joined = {own: torch.cat([weights[name] for name in names]) for own, names in parts.items()}
    # They read the images with OpenCV, which gives the planes as (strain, q, p).
    return joined | {"conv.weight": joined["conv.weight"].flip(1)}


class Inception(nn.ModuleList):
    def __init__(self, inputs: int, outputs: int) -> None:
        def convolution(channels: int, side: int) -> list[nn.Module]:
            return [nn.Conv2d(channels, outputs, side, padding=side // 2), nn.ReLU()]

        branches = (
            convolution(inputs, 1),
            convolution(inputs, 1) + convolution(outputs, 3),
            convolution(inputs, 1) + convolution(outputs, 5),
            [nn.MaxPool2d(3, 1, padding=1), *convolution(inputs, 1)],
        )
        super().__init__(nn.Sequential(*layers) for layers in branches)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], dim=1)


def dual_inception(shape: tuple[int, ...], classes: int, dropout: bool) -> nn.Module:
    def stream() -> nn.Module:
        return named(block1=Inception(1, 6), pool1=nn.MaxPool2d(2), block2=Inception(24, 16), pool2=nn.MaxPool2d(2))

    planes, height, width = shape
    return named(
        stream=Streams((stream() for _ in range(planes)), "concat"),
        fc=nn.Linear(planes * 64 * (height // 4) * (width // 4), 1024), relu=nn.ReLU(),
        drop=HalfDropout() if dropout else nn.Identity(), output=nn.Linear(1024, classes),
    )  # fmt: skip


def sssnet(shape: tuple[int, ...], classes: int) -> nn.Module:
    cells = math.prod(((side - 4) // 3 - 2) // 2 for side in shape[1:])
    return named(
        conv1=nn.Conv2d(shape[0], 32, 5), pool1=nn.MaxPool2d(3), relu1=nn.ReLU(),
        norm1=nn.BatchNorm2d(32), drop1=nn.Dropout2d(0.5),
        conv2=nn.Conv2d(32, 64, 3), pool2=nn.MaxPool2d(2), relu2=nn.ReLU(),
        norm2=nn.BatchNorm2d(64), drop2=nn.Dropout2d(0.5),
        flatten=nn.Flatten(), fc=nn.Linear(64 * cells, 256), relu3=nn.ReLU(), drop3=HalfDropout(),
        output=nn.Linear(256, classes),
    )  # fmt: skip
