"""The layers of RCN-A and RCN-F. Pooling comes before a ReLU where that gives the same values for less work."""

import torch
from torch import Tensor, nn

from merbench.plugins.classifier.shallow_layers import HalfDropout, named


def unit(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Sequential:
    """A padded convolution, batch normalisation and a ReLU.

    Parameters
    ----------
    inputs, outputs : int
        The numbers of maps.
    side, stride : int
        Those of the kernel.
    """
    return named(
        conv=nn.Conv2d(inputs, outputs, side, stride, padding=side // 2),
        norm=nn.BatchNorm2d(outputs),
        relu=nn.ReLU(inplace=True),
    )


class Average(nn.Module):
    """The same as ``nn.AdaptiveAvgPool2d``, whose gradient is slow on a CPU and is not repeatable on a GPU.

    Parameters
    ----------
    side : int
        That of the output.
    """

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = (nn.functional.adaptive_avg_pool1d(torch.eye(length), self.side) for length in x.shape[2:])
        shares = torch.kron(rows, columns).T.to(x)
        return (shares @ x.flatten(2).mT).mT.unflatten(2, (self.side, self.side))


def attention(pooled: Tensor, weights: Tensor) -> Tensor:
    """The mean of the classes' activation maps, each scaled to the range 0 to 1. A constant one becomes 0.

    Parameters
    ----------
    pooled : (N, M, P, P) tensor
    weights : (classes, M × P × P) tensor
        Those of the last layer.

    Returns
    -------
    (N, 1, P, P) tensor
    """
    maps = (pooled[:, None] * weights.view(-1, *pooled.shape[1:])).mean(dim=2)
    maps = maps - maps.amin(dim=(2, 3), keepdim=True)
    highest = maps.amax(dim=(2, 3), keepdim=True)
    return (maps / torch.where(highest > 0, highest, 1)).mean(dim=1, keepdim=True)


class Recurrent(nn.Module):
    """What both networks have after their stem.

    Parameters
    ----------
    stem : nn.Module
        It gives `maps` maps.
    maps, pooled : int
        M and P.
    classes : int
    """

    def __init__(self, stem: nn.Module, maps: int, pooled: int, classes: int) -> None:
        super().__init__()
        self.stem, self.first, self.again = stem, unit(maps, maps, 1), unit(maps, maps, 3)
        self.shrink = named(pool=nn.MaxPool2d(2), drop=HalfDropout())
        self.average = Average(pooled)
        self.output = nn.Linear(maps * pooled**2, classes)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
        nn.init.normal_(self.output.weight, std=0.01)
        nn.init.zeros_(self.output.bias)


class AttentionAtTheEnd(Recurrent):
    """RCN-A."""

    def forward(self, planes: Tensor) -> Tensor:
        x = self.stem(planes)
        y = self.first(x)
        y = self.again(x + y)
        y = self.again(x + y)
        weighted = self.average(self.shrink(y)) * attention(self.average(x), self.output.weight)
        return self.output(weighted.flatten(1))


class AttentionInside(Recurrent):
    """RCN-F. Each pass of the shared convolution sees the sum of all that came before."""

    def forward(self, planes: Tensor) -> Tensor:
        x = self.stem(planes)
        where = nn.functional.interpolate(attention(self.average(x), self.output.weight), x.shape[2:])
        total = x + self.first(x) * where.to(x.dtype)
        for _ in range(2):
            total = total + self.again(total)
        return self.output(self.average(self.shrink(self.again(total))).flatten(1))


class WideStem(nn.Module):
    """RCN-F's convolutions of different dilations, side by side.

    Parameters
    ----------
    planes, maps : int
        The numbers of inputs and outputs.
    third_stream : bool
        If false, the second stream is used twice.
    """

    def __init__(self, planes: int, maps: int, third_stream: bool) -> None:
        def stream(outputs: int, dilation: int) -> nn.Module:
            convolution = nn.Conv2d(planes, outputs, 3, stride=3, padding=dilation, dilation=dilation)
            return named(conv=convolution, relu=nn.ReLU(), norm=nn.BatchNorm2d(outputs))

        super().__init__()
        self.stream1, self.stream2 = stream(maps // 2, 1), stream(maps // 4, 2)
        self.stream3 = stream(maps // 4, 3) if third_stream else None
        self.drop = HalfDropout()

    def forward(self, x: Tensor) -> Tensor:
        streams = (self.stream1, self.stream2, self.stream3 or self.stream2)
        return self.drop(torch.cat([stream(x) for stream in streams], dim=1))


def rcn_a(planes: int, maps: int, pooled: int, classes: int) -> nn.Module:
    """RCN-A.

    Parameters
    ----------
    planes, maps, pooled, classes : int
    """
    stem = named(
        conv=nn.Conv2d(planes, maps, 5), norm=nn.BatchNorm2d(maps),
        pool=nn.MaxPool2d(2), relu=nn.ReLU(), drop=HalfDropout(),
    )  # fmt: skip
    return AttentionAtTheEnd(stem, maps, pooled, classes)


def rcn_f(planes: int, maps: int, pooled: int, classes: int, third_stream: bool) -> nn.Module:
    """RCN-F.

    Parameters
    ----------
    planes, maps, pooled, classes : int
    third_stream : bool
        As in `WideStem`.
    """
    return AttentionInside(WideStem(planes, maps, third_stream), maps, pooled, classes)
