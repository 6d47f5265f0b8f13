"""The layers of HTNet, on maps of the shape (N, height, width, channels).

The authors attend within blocks, and each of their blocks holds one token. A softmax over one token is always 1, so the
queries and keys have no effect and get no gradient. They are left out here, and what remains treats each token alone.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from merbench.plugins.classifier.shallow_layers import named

PATCH = 7


def tiled(planes: Tensor, centres: Sequence[tuple[int, int]]) -> Tensor:
    """Four crops of 14×14, joined to one image of 28×28.

    Parameters
    ----------
    planes : (N, planes, H, W) tensor
    centres : four pairs (row, column)
        Of the crops that go to the top left, the top right, the bottom left and the bottom right.
    """
    crops = [planes[:, :, row - PATCH : row + PATCH, column - PATCH : column + PATCH] for row, column in centres]
    return torch.cat([torch.cat(crops[:2], dim=3), torch.cat(crops[2:], dim=3)], dim=2)


class Layer(nn.Module):
    """A transformer layer for one token.

    Parameters
    ----------
    width : int
    heads : int
        The values are as wide as the largest multiple of `heads` that fits in `width`.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        inner = width // heads * heads
        self.attention = named(
            norm=nn.LayerNorm(width), value=nn.Linear(width, inner, bias=False), out=nn.Linear(inner, width)
        )
        self.mlp = named(
            norm=nn.LayerNorm(width), fc1=nn.Linear(width, 4 * width), gelu=nn.GELU(), fc2=nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(x)
        return x + self.mlp(x)


class Level(nn.Module):
    """Adds a learnt number, which is all that is left of the position embedding, and applies some layers.

    Parameters
    ----------
    width, heads : int
        As in `Layer`.
    depth : int
        The number of layers.
    """

    def __init__(self, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.position = nn.Parameter(torch.randn(1))
        self.layers = nn.Sequential(*(Layer(width, heads) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        # This sum also brings x back to float32. It is large, and bfloat16 would round away what the layers add to it.
        return self.layers(x + self.position)


class Merge(nn.Module):
    """Halves the sides of the map and doubles its channels.

    Parameters
    ----------
    width : int
        The number of channels that come in.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, 2 * width, 3, padding=1)
        self.norm = nn.LayerNorm(2 * width)
        self.pool = nn.MaxPool2d(3, stride=2, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x.movedim(3, 1)).movedim(1, 3))
        return self.pool(x.movedim(3, 1)).movedim(1, 3)


class Hierarchy(nn.Module):
    """HTNet: three levels, on maps of 4×4, 2×2 and 1×1.

    Parameters
    ----------
    planes, classes : int
    width, heads : int
        Those of the first level. Each later level doubles them.
    depths : three ints
    centres : four pairs (row, column)
        As in `tiled`.
    scale : float
        Multiplies the input.
    """

    def __init__(
        self,
        planes: int,
        classes: int,
        *,
        width: int,
        heads: int,
        depths: Sequence[int],
        centres: Sequence[tuple[int, int]],
        scale: float,
    ) -> None:
        super().__init__()
        self.centres, self.scale = centres, scale
        self.patches = nn.Conv2d(planes, width, PATCH, stride=PATCH)
        self.levels = named(
            level1=Level(width, heads, depths[0]), merge1=Merge(width),
            level2=Level(2 * width, 2 * heads, depths[1]), merge2=Merge(2 * width),
            level3=Level(4 * width, 4 * heads, depths[2]),
        )  # fmt: skip
        self.norm = nn.LayerNorm(4 * width)
        self.output = nn.Linear(4 * width, classes)

    def forward(self, planes: Tensor) -> Tensor:
        tokens = self.patches(tiled(planes, self.centres) * self.scale).movedim(1, 3)
        return self.output(self.norm(self.levels(tokens.contiguous()).flatten(1)))
