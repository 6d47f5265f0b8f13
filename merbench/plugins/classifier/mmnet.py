"""MMNet, on the onset and the apex frame. Its layers are in `mmnet_layers`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from merbench import InputError, NetworkClassifier
from merbench.nn.schedules import Schedule, rate_factor

if TYPE_CHECKING:
    from torch import nn
    from torch.optim import Optimizer
    from torch.optim.lr_scheduler import LRScheduler


@dataclass(kw_only=True)
class MMNet(NetworkClassifier):
    """Residual blocks with attention on apex − onset, and a transformer on the onset that says where things are.

    It takes features = { use = "frames", at = ["onset", "apex"], colour = true, size = 224 }, or any size from 32. The
    onset is shrunk to a sixteenth of that size without smoothing, as torchvision did when the authors' code came out.

    Parameters
    ----------
    width : int
        The number of maps at the end of each branch, a multiple of 4. The earlier layers are in proportion.
    decay_epochs : int
        With schedule = "step", the rate falls only during so many epochs, and then stays as it is.
    """

    channels_last: ClassVar[bool] = True
    bfloat16: ClassVar[bool] = True
    hooks_read_epochs: ClassVar[bool] = False
    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 2, "width": 16}
    check_shape: ClassVar[tuple[int, ...]] = (6, 32, 32)

    epochs: PositiveInt = 74
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 8e-4
    weight_decay: NonNegativeFloat = 0.6
    optimiser: Literal["adam", "adamw", "sgd"] = "adamw"
    schedule: Schedule = "step"
    step_epochs: PositiveInt = 1
    step_factor: Annotated[float, Field(gt=0, le=1)] = 0.987
    mirror: bool = True
    jitter: Annotated[float, Field(ge=0, le=0.5)] = 0.067  # 15 pixels of 224
    width: Annotated[int, Field(ge=4, multiple_of=4)] = 512
    decay_epochs: NonNegativeInt = 50

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier.mmnet_layers import TwoBranches

        if len(shape) != 3 or shape[0] != 6 or min(shape[1:]) < 32:
            raise InputError(
                f"it takes two colour frames (6 planes) of 32×32 or more, and the features have the shape {shape}. "
                'Use features = { use = "frames", at = ["onset", "apex"], colour = true, size = 224 }.'
            )
        return TwoBranches(shape, classes, self.width)

    def make_schedule(self, optimiser: Optimizer, steps_per_epoch: int) -> LRScheduler | None:
        from torch.optim.lr_scheduler import LambdaLR

        if self.schedule != "step":
            return super().make_schedule(optimiser, steps_per_epoch)
        steps, warmup = self.epochs * steps_per_epoch, self.warmup_epochs * steps_per_epoch

        def factor(step: int) -> float:
            falls = min(step // steps_per_epoch, self.decay_epochs) // self.step_epochs
            return rate_factor(step, "constant", steps=steps, warmup=warmup) * self.step_factor**falls

        return LambdaLR(optimiser, factor)
