"""The shallow networks of MEGC 2019, on the planes of ``flow-image``. Their layers are in `shallow_layers`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from merbench import InputError, NetworkClassifier

if TYPE_CHECKING:
    from torch import Tensor, nn


def check_planes(shape: tuple[int, ...], smallest: int) -> None:
    if len(shape) != 3 or min(shape[1:]) < smallest:
        raise InputError(
            f"it takes a stack of planes of {smallest}×{smallest} or more, and the features have the shape {shape}. "
            'Use features = "flow-image".'
        )


@dataclass(kw_only=True)
class OffApexNet(NetworkClassifier):
    """One stream of two convolutions for each plane, then two layers of 1,024 units.

    The original takes components = ["p", "q"].

    Parameters
    ----------
    fusion : "concat" or "product"
        How the streams are joined. The original puts them end to end. A product needs about 300 epochs.
    pooling : "max", "min" or "stochastic"
        What stands for each square of 2×2 values after a convolution and its ReLU. The original takes the largest.
        "stochastic" draws one, with a chance in proportion to its size, and predicts with that draw's expected value.
    """

    channels_last: ClassVar[bool] = True
    bfloat16: ClassVar[bool] = True

    fusion: Literal["concat", "product"] = "concat"
    pooling: Literal["max", "min", "stochastic"] = "max"

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier import shallow_layers

        check_planes(shape, 4)
        return shallow_layers.off_apexnet(shape, classes, self.fusion, self.pooling)


@dataclass(kw_only=True)
class STSTNet(NetworkClassifier):
    """Three parallel convolutions of 3, 5 and 8 channels on (p, q, strain), and one linear layer.

    The defaults are those of the authors' PyTorch code, and `weights` takes its checkpoints. Their article has
    padding = 1 and epochs = 500.

    Parameters
    ----------
    padding : 1 or 2
        The pixels of zeros around the input.
    scale : float
        Multiplies the input. The authors feed values from 0 to 255, and "flow-image" gives 0 to 1 by default.
    """

    channels_last: ClassVar[bool] = True
    earlier_defaults: ClassVar[dict[str, Any]] = {"padding": 1, "scale": 1.0}

    epochs: PositiveInt = 800
    batch_size: PositiveInt = 256
    learning_rate: PositiveFloat = 5e-5
    padding: Literal[1, 2] = 2
    scale: PositiveFloat = 255.0

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier import shallow_layers

        check_planes(shape, 4)
        return shallow_layers.ststnet(shape, classes, self.padding, self.scale)

    def convert_weights(self, weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """Join the three branches of a checkpoint by the authors. Any other weights stay as they are.

        Parameters
        ----------
        weights : dict of tensors
        """
        from merbench.plugins.classifier import shallow_layers

        return shallow_layers.ststnet_from_authors(weights) or weights


@dataclass(kw_only=True)
class DualInception(NetworkClassifier):
    """Two inception blocks for each plane. The original takes p and q, with spotter = "middle".

    The authors train with epochs = 40 and batch_size = 3, and keep the epoch with the lowest loss on the other subjects
    of the test subject's database. validation = { subjects = 22 } comes nearest to that.

    Parameters
    ----------
    dropout : bool
        Whether half of the 1,024 hidden units are dropped in each step. The authors' code has no dropout.
    """

    channels_last: ClassVar[bool] = True
    bfloat16: ClassVar[bool] = True
    earlier_defaults: ClassVar[dict[str, Any]] = {"dropout": True}

    dropout: bool = False

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier import shallow_layers

        check_planes(shape, 4)
        return shallow_layers.dual_inception(shape, classes, self.dropout)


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
