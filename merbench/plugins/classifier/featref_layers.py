"""The layers of FeatRef."""

import torch
from torch import Tensor, nn

from merbench.plugins.classifier.shallow_layers import HalfDropout, Streams, named


class Inception(nn.Module):
    """Four branches with batch normalisation and a ReLU after every convolution, and then max-pooling of 2.

    The branches are 1×1; 1×1 then 3×3; 1×1 then 5×5; and max-pooling of 3 then 1×1. Batch normalisation treats each map
    alone and is slow on few maps, so the branches share its layers. It would also remove a convolution's bias.

    Parameters
    ----------
    inputs, outputs : int
        The numbers of maps that come in, and that each branch gives.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        def convolution(channels: int, maps: int, side: int) -> nn.Module:
            return nn.Conv2d(channels, maps, side, padding=side // 2, bias=False)

        super().__init__()
        self.direct = convolution(inputs, outputs, 1)
        self.reduce = named(conv=convolution(inputs, 2 * outputs, 1), norm=nn.BatchNorm2d(2 * outputs), relu=nn.ReLU())
        self.three, self.five = convolution(outputs, outputs, 3), convolution(outputs, outputs, 5)
        self.pooled = named(pool=nn.MaxPool2d(3, 1, padding=1), conv=convolution(inputs, outputs, 1))
        self.end = named(norm=nn.BatchNorm2d(4 * outputs), pool=nn.MaxPool2d(2), relu=nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        first, second = self.reduce(x).chunk(2, dim=1)
        return self.end(torch.cat([self.direct(x), self.three(first), self.five(second), self.pooled(x)], dim=1))


class Refinement(nn.Module):
    """FeatRef: shared features f, a refined copy of them for each class, and a linear layer on the copies' sum.

    Parameters
    ----------
    shape : (planes, height, width)
    classes : int
    features : int
        The length of f.
    """

    def __init__(self, shape: tuple[int, ...], classes: int, features: int) -> None:
        super().__init__()
        planes, height, width = shape
        streams = (named(block1=Inception(1, 6), block2=Inception(24, 16)) for _ in range(planes))
        self.shared = named(
            stream=Streams(streams, "concat"),
            fc=nn.Linear(planes * 64 * (height // 4) * (width // 4), features), relu=nn.ReLU(), drop=nn.Dropout(0.3),
        )  # fmt: skip
        self.gates = nn.Linear(features, classes * features)
        # With one group for each class, these convolutions over one position are separate linear layers.
        self.detectors = named(
            drop=HalfDropout(),
            fc=nn.Conv1d(classes * features, classes * 64, 1, groups=classes), relu=nn.ReLU(),
            out=nn.Conv1d(classes * 64, classes * 2, 1, groups=classes),
        )  # fmt: skip
        self.output = nn.Linear(features, classes)

    def refined(self, planes: Tensor) -> Tensor:
        """f × sigmoid(W_c f) for each class c, in the shape (N, classes, features).

        Parameters
        ----------
        planes : (N, planes, height, width) tensor
        """
        shared = self.shared(planes)
        return shared[:, None] * self.gates(shared).sigmoid().unflatten(1, (-1, shared.shape[1]))

    def classify(self, refined: Tensor) -> Tensor:
        """The logits of the classes.

        Parameters
        ----------
        refined : (N, classes, features) tensor
        """
        return self.output(refined.sum(dim=1))

    def proposal_loss(self, refined: Tensor, y: Tensor) -> Tensor:
        """For each row, the mean cross-entropy of the detectors, which each answer "my class or not".

        Parameters
        ----------
        refined : (N, classes, features) tensor
        y : (N,) or (N, classes) tensor
            The position of each row's class, or 0 and 1 for each of several labels.
        """
        rows, classes, _ = refined.shape
        logits = self.detectors(refined.reshape(rows, -1, 1)).reshape(rows * classes, 2).float()
        is_mine = (y if y.ndim == 2 else nn.functional.one_hot(y, classes)).flatten()
        return nn.functional.cross_entropy(logits, is_mine, reduction="none").view(rows, classes).mean(dim=1)

    def forward(self, planes: Tensor) -> Tensor:
        return self.classify(self.refined(planes))
