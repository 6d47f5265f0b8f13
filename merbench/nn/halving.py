"""Large dense weights during training in bfloat16, where moving them through memory takes much of a step."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer

from merbench.nn.recipe import Recipe

_LARGE = 100_000


def halved_weights(network: nn.Module, recipe: Recipe, optimiser: Optimizer) -> list["Halved"]:
    """One for each large weight that a dense layer learns."""
    dense = dict.fromkeys(layer.weight for layer in network.modules() if type(layer) is nn.Linear)
    large = [weight for weight in dense if weight.is_leaf and weight.requires_grad and weight.numel() >= _LARGE]
    # An optimiser from other code may have hooks or further settings, which must see the gradient.
    is_ours = getattr(recipe.make_optimiser, "__func__", None) is Recipe.make_optimiser
    is_adam = is_ours and type(optimiser) in (Adam, AdamW)
    return [
        HalvedWithAdam(weight, optimiser)
        if is_adam and weight.is_contiguous() and weight.dtype == torch.float32
        else HalvedForOptimiser(weight)
        for weight in large
    ]


class Halved(ABC):
    """A weight's bfloat16 copy, in a buffer that lasts.

    Autocast would allocate it and a float32 gradient at every step, which for a large layer takes longer than the
    products do.
    """

    def __init__(self, parameter: Tensor) -> None:
        self._parameter = parameter
        self._half = torch.empty_like(parameter, dtype=torch.bfloat16)
        self._is_current = False

    def expire(self) -> None:
        """Other code may have set the weight since the last step."""
        self._is_current = False

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Let the copy stand for the weight, while one gradient is computed."""
        full = self._parameter.data
        self._parameter.data = self._half if self._is_current else self._half.copy_(full)
        try:
            yield
        finally:
            gradient, self._parameter.grad = self._parameter.grad, None
            self._parameter.data, self._is_current = full, False
        if gradient is not None:
            self._take(gradient)

    @abstractmethod
    def _take(self, gradient: Tensor) -> None:
        """Use the copy's bfloat16 `gradient`."""


class HalvedForOptimiser(Halved):
    """Gives the optimiser the gradient in float32, in another buffer that lasts."""

    def __init__(self, parameter: Tensor) -> None:
        super().__init__(parameter)
        self._gradient = torch.empty_like(parameter)

    def _take(self, gradient: Tensor) -> None:
        self._parameter.grad = self._gradient.copy_(gradient)


class HalvedWithAdam(Halved):
    """Takes Adam's step itself, and writes the next copy in the same pass. The optimiser finds no gradient for it."""

    def __init__(self, parameter: Tensor, optimiser: Optimizer) -> None:
        super().__init__(parameter)
        (self._settings,) = optimiser.param_groups
        self._is_decoupled = isinstance(optimiser, AdamW)
        self._mean, self._square = np.zeros((2, parameter.numel()), np.float32)
        self._steps = 0

    def _take(self, gradient: Tensor) -> None:
        from merbench.nn.adam_kernel import adam_step

        self._steps += 1
        rate, decay, epsilon = (float(self._settings[name]) for name in ("lr", "weight_decay", "eps"))
        first, second = map(float, self._settings["betas"])
        adam_step(
            self._parameter.data.view(-1).numpy(),
            gradient.view(torch.uint16).reshape(-1).numpy(),
            self._half.view(torch.uint16).view(-1).numpy(),
            self._mean,
            self._square,
            decay=np.float32(0 if self._is_decoupled else decay),
            shrink=np.float32(1 - rate * decay if self._is_decoupled else 1),
            new_mean=np.float32(1 - first),
            old_square=np.float32(second),
            new_square=np.float32(1 - second),
            rate=np.float32(rate / (1 - first**self._steps)),
            correction=np.float32(math.sqrt(1 - second**self._steps)),
            epsilon=np.float32(epsilon),
        )
        self._is_current = True
