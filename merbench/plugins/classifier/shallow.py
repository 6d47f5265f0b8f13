"""The shallow networks of MEGC 2019, on the planes of ``flow-image``. Their layers are in `shallow_layers`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from merbench import InputError, NetworkClassifier

if TYPE_CHECKING:
    from torch import nn


def check_planes(shape: tuple[int, ...], smallest: int) -> None:
    if len(shape) != 3 or min(shape[1:]) < smallest:
        raise InputError(
            f"it takes a stack of planes of {smallest}×{smallest} or more, and the features have the shape {shape}. "
            'Use features = "flow-image".'
        )


@dataclass(kw_only=True)
class OffApexNet(NetworkClassifier):
    """One stream of two convolutions for each plane, then two layers of 1,024 units.

    The original takes components = ["p", "q"] and concatenates its streams. With `fusion` = "product" they are
    multiplied, which needs about 300 epochs.
    """

    channels_last: ClassVar[bool] = True
    bfloat16: ClassVar[bool] = True

    fusion: Literal["concat", "product"] = "concat"

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier import shallow_layers

        check_planes(shape, 4)
        return shallow_layers.off_apexnet(shape, classes, self.fusion)


@dataclass(kw_only=True)
class STSTNet(NetworkClassifier):
    """Three parallel convolutions of 3, 5 and 8 channels on (p, q, strain), and one linear layer."""

    channels_last: ClassVar[bool] = True
    bfloat16: ClassVar[bool] = True

    epochs: PositiveInt = 500
    batch_size: PositiveInt = 256
    learning_rate: PositiveFloat = 5e-5

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier import shallow_layers

        check_planes(shape, 4)
        return shallow_layers.ststnet(shape, classes)


@dataclass(kw_only=True)
class DualInception(NetworkClassifier):
    """Two inception blocks for each plane. The original takes p and q, with spotter = "middle"."""

    channels_last: ClassVar[bool] = True
    bfloat16: ClassVar[bool] = True

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier import shallow_layers

        check_planes(shape, 4)
        return shallow_layers.dual_inception(shape, classes)


@dataclass(kw_only=True)
class SSSNet(NetworkClassifier):
    """Two convolutions on all planes together, and a layer of 256 units. The original takes size = 64."""

    channels_last: ClassVar[bool] = True
    bfloat16: ClassVar[bool] = True

    epochs: PositiveInt = 200
    batch_size: PositiveInt = 32
    weight_decay: NonNegativeFloat = 1e-3

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier import shallow_layers

        check_planes(shape, 16)
        return shallow_layers.sssnet(shape, classes)
