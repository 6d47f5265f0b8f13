"""Three networks as their authors write them, and the plain PyTorch loop that trains them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from merbench import Array


class OffApexNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.streams = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2),
                nn.Conv2d(6, 16, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
            )
            for _ in "pq"
        )  # fmt: skip
        for layer in self.streams.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.constant_(layer.bias, 0.1)
        self.head = nn.Sequential(
            nn.Linear(1568, 1024), nn.ReLU(), nn.Dropout(),
            nn.Linear(1024, 1024), nn.ReLU(), nn.Dropout(), nn.Linear(1024, 3),
        )  # fmt: skip

    def forward(self, x: Tensor) -> Tensor:
        return self.head(torch.cat([stream(x[:, [i]]) for i, stream in enumerate(self.streams)], dim=1))


class STSTNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(3, maps, 3, padding=2), nn.ReLU(), nn.BatchNorm2d(maps),
                nn.MaxPool2d(3, 3, padding=1), nn.Dropout(),
            )
            for maps in (3, 5, 8)
        )  # fmt: skip
        self.head = nn.Sequential(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(400, 3))

    def forward(self, x: Tensor) -> Tensor:
        x = 255 * x
        return self.head(torch.cat([branch(x) for branch in self.branches], dim=1))


class RCNA(nn.Module):
    def __init__(self) -> None:
        def unit(inputs: int, side: int, padding: int) -> nn.Module:
            convolution = nn.Conv2d(inputs, 64, side, padding=padding)
            nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
            return nn.Sequential(convolution, nn.BatchNorm2d(64), nn.ReLU(inplace=True))

        super().__init__()
        self.stem, self.first, self.again = unit(3, 5, 0), unit(64, 1, 0), unit(64, 3, 1)
        self.shrink, self.average = nn.Sequential(nn.MaxPool2d(2), nn.Dropout()), nn.AdaptiveAvgPool2d(7)
        self.output = nn.Linear(64 * 7 * 7, 3)
        nn.init.normal_(self.output.weight, std=0.01)
        nn.init.zeros_(self.output.bias)

    def forward(self, planes: Tensor) -> Tensor:
        x = self.shrink(self.stem(planes))
        y = self.again(x + self.again(x + self.first(x)))
        maps = (self.average(x)[:, None] * self.output.weight.view(3, 64, 7, 7)).mean(dim=2)
        maps = maps - maps.amin(dim=(2, 3), keepdim=True)
        attention = (maps / maps.amax(dim=(2, 3), keepdim=True)).mean(dim=1, keepdim=True)
        return self.output((self.average(self.shrink(y)) * attention).flatten(1))


@dataclass(frozen=True)
class Loop:
    network: Callable[[], nn.Module]
    optimiser: Callable[..., torch.optim.Optimizer]
    batch_size: int

    def predictions(self, X: Array, y: Array, test: Array, epochs: int) -> Array:
        torch.manual_seed(0)
        network, inputs, labels = self.network(), torch.tensor(X), torch.tensor(y)
        optimiser = self.optimiser(network.parameters())
        for _ in range(epochs):
            for rows in torch.randperm(len(y)).split(self.batch_size):
                optimiser.zero_grad()
                nn.functional.cross_entropy(network(inputs[rows]), labels[rows]).backward()
                optimiser.step()
        with torch.no_grad():
            return network.eval()(torch.tensor(test)).argmax(dim=1).numpy()


LOOPS = {
    "off-apexnet": Loop(OffApexNet, partial(torch.optim.Adam, lr=1e-4), 64),
    "ststnet": Loop(STSTNet, partial(torch.optim.Adam, lr=5e-5), 256),
    "rcn-a": Loop(RCNA, partial(torch.optim.SGD, lr=5e-4, momentum=0.9), 64),
}
