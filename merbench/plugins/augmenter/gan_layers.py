"""The generators and discriminators of AC-GAN and SAGAN. The paper gives no layers, so these are ours.

In each network, `width` is the number of maps in the narrowest layer, and the others are multiples of it.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


class ACGenerator(nn.Module):
    noise = 100

    def __init__(self, planes: int, classes: int | None, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(classes, 2 * self.noise) if classes else None
        self.project = nn.Linear(self.noise, 4 * width * 7 * 7)
        self.layers = nn.Sequential(
            nn.BatchNorm2d(4 * width), nn.ReLU(), nn.ConvTranspose2d(4 * width, 2 * width, 4, 2, 1),
            nn.BatchNorm2d(2 * width), nn.ReLU(), nn.ConvTranspose2d(2 * width, planes, 4, 2, 1), nn.Tanh(),
        )  # fmt: skip

    def forward(self, z: Tensor, y: Tensor) -> Tensor:
        if self.embedding is not None:
            # The noise is symmetric, so a factor alone would tell the classes apart only by their variances.
            factor, offset = self.embedding(y).chunk(2, dim=1)
            z = z * factor + offset / 2
        return self.layers(_channels_last(self.project(z).view(len(z), -1, 7, 7)))


class ACDiscriminator(nn.Sequential):
    """Its first output is the logit of being real, and the others are those of the classes."""

    def __init__(self, planes: int, classes: int, width: int) -> None:
        layers: list[nn.Module] = []
        widths = (planes, width, 2 * width, 4 * width, 8 * width)
        for channels, stride in zip(pairwise(widths), (2, 1, 2, 1), strict=True):
            layers += [nn.Conv2d(*channels, 3, stride, 1), nn.LeakyReLU(0.2), nn.Dropout2d(0.3)]
        super().__init__(*layers, nn.Flatten(), nn.Linear(8 * width * 7 * 7, 1 + classes))


class SelfAttention(nn.Module):
    """Starts as the identity, since γ starts at 0."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.f, self.g, self.h = (spectral_norm(nn.Conv2d(channels, channels // k, 1)) for k in (8, 8, 2))
        self.out = spectral_norm(nn.Conv2d(channels // 2, channels, 1))
        self.gamma = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        maps = (self.f(x), functional.max_pool2d(self.g(x), 2), functional.max_pool2d(self.h(x), 2))
        f, g, h = (values.flatten(2).mT for values in maps)
        attended = (f @ g.mT).softmax(dim=2) @ h
        return x + self.gamma * self.out(attended.mT.unflatten(2, x.shape[2:]))


class ConditionalNorm(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, affine=False)
        self.gain = nn.Parameter(torch.ones(classes, channels, 1, 1))
        self.bias = nn.Parameter(torch.zeros(classes, channels, 1, 1))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return self.norm(x) * self.gain[y].to(x.dtype) + self.bias[y].to(x.dtype)


class SAGenerator(nn.Module):
    noise = 128

    def __init__(self, planes: int, classes: int, width: int) -> None:
        super().__init__()
        widths = list(pairwise((4 * width, 4 * width, 2 * width, width)))
        self.project = spectral_norm(nn.Linear(self.noise, 4 * width * 4 * 4))
        self.norms = nn.ModuleList(ConditionalNorm(inputs, classes) for inputs, _ in widths)
        self.convolutions = nn.ModuleList(spectral_norm(nn.Conv2d(*pair, 3, padding=1)) for pair in widths)
        self.attention = SelfAttention(2 * width)
        self.finish = nn.Sequential(
            nn.BatchNorm2d(width), nn.ReLU(), spectral_norm(nn.Conv2d(width, planes, 3, padding=1)), nn.Tanh()
        )

    def forward(self, z: Tensor, y: Tensor) -> Tensor:
        x = _channels_last(self.project(z).view(len(z), -1, 4, 4))
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            x = convolution(functional.interpolate(norm(x, y).relu(), scale_factor=2))
            x = self.attention(x) if x.shape[2] == 16 else x
        return self.finish(x)


def with_class_spread(x: Tensor, y: Tensor) -> Tensor:
    """Adds a plane that shows how much the batch's fields of the same class differ at each pixel.

    On so few samples the generator otherwise settles on one field for each class, and the discriminator can't tell.
    """
    peers = (y[:, None] == y).to(x.dtype)
    with torch.autocast(x.device.type, enabled=False):
        weights, flat = peers / peers.sum(dim=1, keepdim=True), x.flatten(1)
        variance = (weights @ (flat - weights @ flat).square()).view(x.shape).mean(dim=1, keepdim=True)
    return _channels_last(torch.cat([x, (variance + 1e-6).sqrt()], dim=1))


class SADiscriminator(nn.Module):
    def __init__(self, planes: int, classes: int, width: int) -> None:
        super().__init__()
        widths = (planes, width, 2 * width, 4 * width)
        first, second, third = (spectral_norm(nn.Conv2d(*pair, 4, 2, 1)) for pair in pairwise(widths))
        self.layers = nn.Sequential(
            first, nn.LeakyReLU(0.1), SelfAttention(width), second, nn.LeakyReLU(0.1), third, nn.LeakyReLU(0.1)
        )
        self.score = spectral_norm(nn.Linear(4 * width, 1))
        self.embedding = spectral_norm(nn.Embedding(classes, 4 * width))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        phi = self.layers(x).sum(dim=(2, 3))
        return self.score(phi)[:, 0] + (self.embedding(y) * phi).sum(dim=1)
