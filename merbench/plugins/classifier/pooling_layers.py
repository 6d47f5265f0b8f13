"""The three kinds of pooling that Liong et al. name. The feature maps show any subclass of ``nn.MaxPool2d``."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional


class MinPool(nn.MaxPool2d):
    """The smallest value of each square."""

    def forward(self, x: Tensor) -> Tensor:
        return -super().forward(-x)


class StochasticPool(nn.MaxPool2d):
    """One value of each square, drawn in proportion to its size (Zeiler and Fergus 2013). Negative values count as 0.

    Outside training it gives the expected value of that draw.
    """

    def forward(self, x: Tensor) -> Tensor:
        x = x.relu()
        if not self.training:
            means, squares = (functional.avg_pool2d(own, self.kernel_size) for own in (x, x.square()))
            return squares / means.clamp_min(1e-12)
        # Of values a[i] / e[i] with exponential e, the i-th is the largest with a chance of a[i] / Σa.
        raced = x.detach().float() / -torch.rand_like(x, dtype=torch.float32).log()
        _, places = functional.max_pool2d(raced, self.kernel_size, return_indices=True)
        return x.flatten(2).gather(2, places.flatten(2)).view(places.shape)


POOLINGS: dict[str, Callable[[], nn.Module]] = {
    "max": partial(nn.MaxPool2d, 2),
    "min": partial(MinPool, 2),
    "stochastic": partial(StochasticPool, 2),
}
