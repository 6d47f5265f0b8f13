"""The layers of SOFTNet and MEAN, and their training. Both take batches of `motion_images`."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from merbench import Array, InputError
from merbench.plugins.spotter.motion_images import ZERO


def planes_of(images: Array, device: str, *, signed: bool) -> Tensor:
    """Turn stored pictures into a network's input.

    Parameters
    ----------
    images : (N, 42, 42, 3) uint8 array
    device : str
    signed : bool
        If it is true, each plane lies between −1 and 1, and 0 is no motion. Otherwise p and q lose their signs, and
        each plane is scaled to run from 0 to 1.
    """
    planes = torch.tensor(images, device=device).permute(0, 3, 1, 2)
    if signed:
        return (planes.float() - ZERO) / 127
    # PyTorch finds the extremes sooner in planes that each lie in one piece, and convolves sooner with channels last.
    planes = planes.contiguous().float() - ZERO
    planes[:, :2].abs_()
    low, high = planes.amin(dim=(2, 3), keepdim=True), planes.amax(dim=(2, 3), keepdim=True)
    return ((planes - low) / (high - low).clamp(min=1)).contiguous(memory_format=torch.channels_last)


class Streams(nn.ModuleList):
    """A 5×5 convolution for each plane, with so many `filters`. They are computed as one, which takes half the time."""

    def __init__(self, filters: Sequence[int]) -> None:
        super().__init__(nn.Conv2d(1, count, 5, padding=2) for count in filters)

    def forward(self, x: Tensor) -> Tensor:
        weight = torch.block_diag(*(stream.weight.flatten(1) for stream in self)).view(-1, len(self), 5, 5)
        return functional.conv2d(x, weight, torch.cat([stream.bias for stream in self]), padding=2)


def softnet() -> nn.Module:
    """Build SOFTNet. Its pooling by 3 and then by 2 equals one by 6, and that can come before the ReLU."""
    streams = [Streams((3, 5, 8)), nn.MaxPool2d(6), nn.ReLU(), nn.Flatten()]
    return _as_in_keras(nn.Sequential(*streams, nn.Linear(16 * 7 * 7, 400), nn.ReLU(), nn.Linear(400, 1)))


class Head(nn.Sequential):
    """One of MEAN's two heads, with so many `outputs`. It starts with the dropout that follows the streams."""

    def __init__(self, outputs: int) -> None:
        super().__init__(
            nn.Dropout(0.3), nn.Conv2d(14, 8, 5, padding=2), nn.MaxPool2d(2), nn.ReLU(),
            nn.Flatten(), nn.Dropout(0.2), nn.Linear(8 * 7 * 7, outputs),
        )  # fmt: skip

    def penalty(self) -> Tensor:
        """Give the L2 term of the loss."""
        return 0.1 * self[1].weight.square().sum()


class Mean(nn.Module):
    """MEAN. Its output is the spotting score, and then a logit for each of the `classes`, if there are any."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.streams = nn.Sequential(Streams((3, 3, 8)), nn.ReLU(), nn.BatchNorm2d(14, eps=1e-3), nn.MaxPool2d(3))
        self.heads = nn.ModuleList([Head(1), Head(classes)] if classes else [Head(1)])
        _as_in_keras(self)

    def forward(self, x: Tensor) -> Tensor:
        shared = self.streams(x)
        return torch.cat([head(shared) for head in self.heads], dim=1)

    def spotting_loss(self, x: Tensor, y: Tensor) -> Tensor:
        """Give the squared error on the planes `x` with the labels `y`, and the L2 terms."""
        error = functional.mse_loss(self.heads[0](self.streams(x))[:, 0], y)
        return error + self.heads[0].penalty() + 0.001 * sum(own.weight.square().sum() for own in self.streams[0])


def _as_in_keras(network: nn.Module) -> nn.Module:
    """The published learning rates were chosen for Keras's initial weights."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return network


def epoch_losses(
    loss_of: Callable[[Array], Tensor], rows: int, optimiser: torch.optim.Optimizer, epochs: int, batch_size: int
) -> Iterator[float]:
    """Train, and give the mean loss after each epoch.

    Parameters
    ----------
    loss_of : callable
        Gives the loss of the rows at some positions.
    rows : int
        How many there are. PyTorch's generator shuffles them.
    optimiser : torch.optim.Optimizer
    epochs, batch_size : int
    """
    for _ in range(epochs):
        order, total = torch.randperm(rows).numpy(), torch.zeros(())
        for batch in np.split(order, range(batch_size, rows, batch_size)):
            optimiser.zero_grad()
            loss = loss_of(batch)
            loss.backward()
            optimiser.step()
            total = total + loss.detach() * len(batch)
        if not torch.isfinite(total):
            raise InputError("the loss is no longer a number. Lower learning_rate.")
        yield float(total) / rows


def answers(network: nn.Module, images: Array, device: str, *, signed: bool) -> Array:
    """Give a network's outputs for one picture or more, a few at a time.

    Parameters
    ----------
    network : nn.Module
    images, device, signed
        As in `planes_of`.
    """
    network.eval()
    with torch.no_grad():
        batches = (planes_of(images[i : i + 32], device, signed=signed) for i in range(0, len(images), 32))
        return np.concatenate([network(batch).cpu().numpy() for batch in batches])
