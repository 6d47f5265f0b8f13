"""MEAN (Liong et al. 2023), which spots and then recognises. Its layers are in `softnet_layers`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import PositiveFloat, PositiveInt

from merbench import Array, Context, InputError
from merbench.plugins.spotter.network_spotter import NetworkSpotter
from merbench.plugins.spotter.training_frames import TrainingFrames

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(kw_only=True)
class MEAN(NetworkSpotter):
    """Spots as softnet does, from the same cached pictures. A second head on its frozen streams names each interval.

    That head is trained only where the protocol has classes. An interval gets the class that is commonest in the k
    frames before its peak, and its `scores` are the shares of those votes.

    Parameters
    ----------
    learning_rate : float
        The size of Adam's steps, for both heads. The default needs the many steps of a whole database. On a few minutes
        of video, use 0.005.
    ratio : float
        So many frames without an expression are trained on, for each frame with one.
    recognition_epochs : int
        The number of passes over the training examples, in which the second head learns the classes.
    """

    recognises: ClassVar[bool] = True
    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 1, "recognition_epochs": 2, "size": 32}
    _signed: ClassVar[bool] = True

    batch_size: PositiveInt = 32
    ratio: PositiveFloat = 5.0
    recognition_epochs: PositiveInt = 100

    def _negatives(self, positive: int, negative: int) -> int:
        return round(self.ratio * positive)

    def _build(self) -> nn.Module:
        from merbench.plugins.spotter.softnet_layers import Mean

        return Mean(len(self._classes))

    def _train(self, network: Any, frames: TrainingFrames, kind: str, context: Context) -> None:
        import torch

        from merbench.plugins.spotter.softnet_layers import planes_of

        if self._classes and not frames.examples:
            raise InputError(f"no {kind}-expression of the training videos has a class, so it can't learn to name one")
        y = torch.tensor(frames.positive, dtype=torch.float32, device=context.device)

        def loss_of(batch: Array) -> Tensor:
            return network.spotting_loss(planes_of(frames.images[batch], context.device, signed=True), y[batch])

        optimiser = torch.optim.Adam(network.parameters(), self.learning_rate, fused=True)
        self._descend(loss_of, len(y), optimiser, self.epochs, f"{kind}_loss", context)
        if self._classes:
            self._train_recognition(network, frames, kind, context)

    def _train_recognition(self, network: Any, frames: TrainingFrames, kind: str, context: Context) -> None:
        import torch

        from merbench.plugins.spotter.softnet_layers import answers

        rows, names = zip(*frames.examples, strict=True)
        shared = answers(network.streams, frames.images[list(rows)], context.device, signed=True)
        x = torch.tensor(shared, device=context.device)
        y = torch.tensor([self._classes.index(name) for name in names], device=context.device)
        head = network.heads[1]

        def loss_of(batch: Array) -> Tensor:
            return torch.nn.functional.cross_entropy(head(x[batch]), y[batch]) + head.penalty()

        optimiser = torch.optim.Adam(head.parameters(), self.learning_rate, fused=True)
        self._descend(loss_of, len(y), optimiser, self.recognition_epochs, f"{kind}_recognition_loss", context)
