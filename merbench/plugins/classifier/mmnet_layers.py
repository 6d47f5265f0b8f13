"""The layers of MMNet."""

import torch
from torch import Tensor, nn

from merbench.plugins.classifier.shallow_layers import named

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _normed(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, stride, padding=side // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return named(conv=convolution, norm=nn.BatchNorm2d(outputs))


class ContinuousAttention(nn.Module):
    """A residual block. Its output is weighted by an attention map, which includes that of the block before.

    Parameters
    ----------
    inputs, outputs : int
        The numbers of maps.
    stride : 1 or 2
        With 1, `inputs` must equal `outputs`.
    """

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.residual = named(
            first=_normed(inputs, outputs, 3, stride), relu=nn.ReLU(inplace=True), second=_normed(outputs, outputs, 1)
        )
        self.attention = _normed(2, 1, 1)
        self.shortcut = nn.Identity() if stride == 1 else _normed(inputs, outputs, 1, stride)

    def forward(self, x: Tensor, earlier: Tensor | None) -> tuple[Tensor, Tensor]:
        x = (self.residual(x) + self.shortcut(x)).relu()
        summary = torch.stack([x.mean(dim=1), x.max(dim=1).values], dim=1)
        attention = self.attention(summary).sigmoid()
        if earlier is not None:
            attention = attention * nn.functional.max_pool2d(earlier, 3, stride=2, padding=1)
        return x * attention, attention


class PositionCalibration(nn.Module):
    """A transformer of two layers, whose tokens are the pixels of a very small copy of the onset.

    Parameters
    ----------
    grid : (height, width)
        The size of that copy.
    width : int
        The length of a token.
    """

    def __init__(self, grid: tuple[int, int], width: int) -> None:
        def layer() -> nn.Module:
            return nn.TransformerEncoderLayer(
                width, 4, 4 * width, 0.0, "gelu", layer_norm_eps=1e-6, batch_first=True, norm_first=True
            )

        super().__init__()
        self.grid = grid
        self.position = nn.Parameter(0.02 * torch.randn(grid[0] * grid[1], width))
        self.pixels = nn.Linear(3, width)
        self.layers = nn.Sequential(layer(), layer())
        self.norm = nn.LayerNorm(width, eps=1e-6)
        for name, parameter in self.layers.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            elif parameter.ndim == 2:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, onset: Tensor) -> Tensor:
        small = nn.functional.interpolate(onset, self.grid, mode="bilinear")
        tokens = self.pixels(small.flatten(2).mT) + self.position
        return self.norm(self.layers(tokens)).mT.unflatten(2, self.grid)


class TwoBranches(nn.Module):
    """MMNet: the sum of a branch on apex − onset and a branch on the onset, and a linear layer.

    Parameters
    ----------
    shape : (6, height, width)
        Red, green and blue of the onset and then of the apex, from 0 to 1.
    classes : int
    width : int
        The number of maps at the end of each branch. The earlier layers are in proportion.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, shape: tuple[int, ...], classes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(2 * _IMAGENET_MEAN).view(6, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(2 * _IMAGENET_DEVIATION).view(6, 1, 1), persistent=False)
        grid, first, quarter = (-(-shape[1] // 16), -(-shape[2] // 16)), 180 * width // 512, width // 4
        self.stem = named(
            conv=nn.Conv2d(3, first, 3, stride=2, padding=1, bias=False), norm=nn.BatchNorm2d(first),
            relu1=nn.ReLU(inplace=True), second=_normed(first, quarter, 3), relu2=nn.ReLU(inplace=True),
        )  # fmt: skip
        sizes = ((quarter, quarter, 1), (quarter, quarter, 2), (quarter, width // 2, 2), (width // 2, width, 2))
        self.blocks = nn.ModuleList(ContinuousAttention(*size) for size in sizes)
        self.calibration = PositionCalibration(grid, width)
        self.output = nn.Linear(width * grid[0] * grid[1], classes)

    def forward(self, frames: Tensor) -> Tensor:
        onset, apex = ((frames - self.mean) / self.deviation).chunk(2, dim=1)
        motion, attention = self.stem(apex - onset), None
        for block in self.blocks:
            motion, attention = block(motion, attention)
        return self.output((motion + self.calibration(onset)).flatten(1))
