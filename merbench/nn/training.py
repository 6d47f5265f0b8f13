"""The training loop of `merbench.NetworkClassifier`."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from merbench import Array, InputError
from merbench.nn.batches import Batch, jittered, mixed
from merbench.nn.halving import halved_weights
from merbench.nn.hardware import Hardware
from merbench.nn.recipe import Recipe
from merbench.nn.rows import Rows, each, take
from merbench.nn.subclasses import check_settings_acted

__all__ = ["Trainer", "finite_loss"]

# (the network, a batch as a tensor or a dict of them, its labels) → the loss of each row
Loss = Callable[[nn.Module, Any, Tensor], Tensor]


@dataclass(frozen=True)
class Labels:
    """What is known about each training row, as in a `Batch`."""

    y: Array
    subjects: Array
    domains: Array
    weights: Array

    def of(self, rows: Array | slice) -> "Labels":
        """Those of some rows.

        Parameters
        ----------
        rows : positions or slice
        """
        return Labels(self.y[rows], self.subjects[rows], self.domains[rows], self.weights[rows])


class Trainer:
    """Follows a recipe on shuffled batches, with all the data resident on the device. Use it in `Hardware.session`.

    Parameters
    ----------
    network : nn.Module
        The network to train.
    X : array or dict of arrays
        The training rows. If the recipe has `mirror`, the second half of them are the mirror images of the first.
    labels : Labels
        The class, subject, domain and weight of each row.
    hardware : Hardware
        The device and the precision.
    recipe : Recipe
        The settings and the hooks of the training. A `merbench.NetworkClassifier` is one.
    loss : callable, optional
        For an earlier phase of training. It replaces the recipe's step, and the rate is then constant.

    Attributes
    ----------
    epochs_done : int
        The number of passes so far.
    curves : dict
        The last epoch's further values: each named loss, and the learning rate at its start if that has a schedule.
    """

    def __init__(
        self, network: nn.Module, X: Rows, labels: Labels, hardware: Hardware, recipe: Recipe, loss: Loss | None = None
    ) -> None:
        self.epochs_done = 0
        self.curves: dict[str, float] = {}
        self._network, self._hardware, self._recipe, self._loss = network, hardware, recipe, loss
        self._X, self._weights = each(hardware.tensor, X), hardware.tensor(labels.weights / labels.weights.mean())
        self._has_weights = bool(np.ptp(labels.weights))
        self._y, self._subjects, self._domains = (
            torch.tensor(codes, dtype=torch.int64, device=hardware.device)
            for codes in (labels.y, labels.subjects, labels.domains)
        )
        self._clips, size = len(labels.y) // 2 if recipe.mirror else len(labels.y), recipe.batch_size
        # Batch normalisation can't take one row, so a last batch of one joins the batch before it.
        self._starts = list(range(size, self._clips - (size > 1), size))
        self._optimiser = recipe.make_optimiser(network)
        self._halved = halved_weights(network, recipe, self._optimiser) if hardware.precision == "bfloat16" else []
        self._schedule = None if loss else recipe.make_schedule(self._optimiser, len(self._starts) + 1)

    def epoch(self) -> float:
        """One pass over the data. Returns its mean loss."""
        self._network.train()
        for weight in self._halved:
            weight.expire()
        order, totals = torch.randperm(self._clips), defaultdict[str, Any](float)
        if self._recipe.mirror:
            order += self._clips * torch.randint(2, order.shape)
        self.curves = {"learning_rate": float(self._optimiser.param_groups[0]["lr"])} if self._schedule else {}
        batches = order.to(self._hardware.device).tensor_split(self._starts)
        for number, rows in enumerate(batches):
            progress = (self.epochs_done + number / len(batches)) / self._recipe.epochs
            for name, loss in self._step(self._augmented(rows, progress)).items():
                totals[name] += loss.detach() * len(rows)
        self.epochs_done += 1
        means = {name: total.item() / self._clips for name, total in totals.items()}
        self.curves |= {f"{name}_loss": mean for name, mean in means.items() if name}
        return finite_loss(sum(means.values()), f"epoch {self.epochs_done}")

    def _augmented(self, rows: Tensor, progress: float) -> list[tuple[float, Batch]]:
        known = (self._y[rows], self._subjects[rows], self._domains[rows], self._weights[rows])
        batch = Batch(take(self._X, rows), *known, progress)
        if self._recipe.jitter:
            batch = jittered(batch, self._recipe.jitter)
        return mixed(batch, self._recipe.mixup) if self._recipe.mixup else [(1, batch)]

    def _step(self, parts: list[tuple[float, Batch]]) -> dict[str, Tensor]:
        computed = []

        def gradient() -> Tensor:
            self._network.zero_grad()
            self._optimiser.zero_grad()
            with ExitStack() as stack:
                for weight in self._halved:
                    stack.enter_context(weight.in_use())
                with self._hardware.autocast():
                    computed.append(self._losses(parts))
                total: Tensor = sum(computed[-1].values())
                total.backward()
            return total

        self._optimiser.step(gradient)
        if not computed:
            raise InputError("the optimiser's step() must call the closure that it gets, which computes the gradient")
        if self._schedule:
            self._schedule.step()
        if not self.epochs_done and not self._loss:
            check_settings_acted(self._recipe)
        return computed[0]

    def _losses(self, parts: list[tuple[float, Batch]]) -> dict[str, Tensor]:
        losses = defaultdict[str, Any](float)
        for share, batch in parts:
            network = self._network
            given = self._loss(network, batch.X, batch.y) if self._loss else self._recipe.training_step(network, batch)
            for name, own in (given if isinstance(given, Mapping) else {"": given}).items():
                losses[name] += share * self._weighted(own, batch.weights)
        return losses

    def _weighted(self, losses: Tensor, weights: Tensor) -> Tensor:
        if not isinstance(losses, Tensor):
            raise InputError(f"a loss must be a tensor, or a dictionary of those, not {type(losses).__name__}")
        if losses.shape[:1] == weights.shape:
            return ((losses.flatten(1).mean(dim=1) if losses.ndim > 1 else losses) * weights).mean()
        if self._has_weights or losses.numel() != 1:
            raise InputError(
                f"loss() must return one value for each of the {len(weights)} rows, not the shape "
                f"{tuple(losses.shape)}. Otherwise class_weight and an adapter's weights can't count. Pass "
                'reduction="none" to the loss. One that is about the whole batch takes .expand(len(y)).'
            )
        return losses.mean()


def finite_loss(loss: float, when: str) -> float:
    """Give a loss back, or raise an `InputError` that says what to do if it is NaN or infinite.

    Parameters
    ----------
    loss : float
        The value of the loss.
    when : str
        The time in the training, for the message, such as "epoch 3".
    """
    if not np.isfinite(loss):
        raise InputError(f"the loss turned NaN or infinite in {when}. Lower the learning rate, or normalise the input.")
    return loss
