"""A residual network, from random or from pretrained weights. Its layers are in `resnet_layers`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from merbench import Array, Context, InputError, NetworkClassifier, PretrainedModel

if TYPE_CHECKING:
    from torch import nn

    from merbench.nn.training import Trainer


@dataclass(kw_only=True)
class ResNet(NetworkClassifier):
    """A ResNet with a new last layer, on a stack of any number of planes. All its layers are trained.

    If the training rows run from 0 to 1, they are scaled as the model's training images were. Otherwise each plane gets
    mean 0 and variance 1 over the training rows, which is what that scaling does to photographs. One or two planes are
    filled up to three with their mean. More than three take the filters of red, green and blue in turn.

    Parameters
    ----------
    model : name or folder, optional
        The pretrained ResNet to start from: a name on the Hugging Face hub, such as "timm/resnet18.a1_in1k", or a
        folder with a .safetensors file. Without it, the network starts from random weights.
    depth : 18, 34 or 50, optional
        The number of layers. By default it is that of `model`, or else 18.
    size : int
        The planes are resized to this height and width, in pixels.
    """

    channels_last: ClassVar[bool] = True
    multilabel: ClassVar[bool] = True
    training_only: ClassVar[tuple[str, ...]] = (*NetworkClassifier.training_only, "model")
    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 2, "size": 33}

    model: PretrainedModel | None = None
    depth: Literal[18, 34, 50] | None = None
    # Below 33 the last map is one pixel, and batch normalisation fails on a batch of one row.
    size: Annotated[int, Field(ge=33, le=1024)] = 224
    epochs: PositiveInt = 30
    batch_size: PositiveInt = 32

    def __post_init__(self) -> None:
        if self.model is None:
            return
        if self.weights:
            raise InputError("`model` and `weights` both say what to start from. Remove one of them.")
        from merbench.plugins.classifier.resnet_layers import loaded_once

        if self.depth not in (None, depth := loaded_once(self.model).depth):
            raise InputError(f'depth = {self.depth}, but "{self.model}" is a ResNet-{depth}. Remove depth.')

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        """A fresh network, with the weights of `model` in all but its last layer.

        Parameters
        ----------
        shape : (planes, height, width)
        classes : int
        """
        from merbench.plugins.classifier.resnet_layers import Network

        if len(shape) != 3:
            raise InputError(
                f"it takes a stack of planes, and the features have the shape {shape}. Use features = "
                '"flow-image" or "frames".'
            )
        return Network(self.model, self.depth or 18, shape[0], self.size, classes)

    def trainer(self, X: Array, trainer_for: Callable[..., Trainer], context: Context) -> Trainer:
        """Settle the scaling of the input on the training rows, and give the usual trainer.

        Parameters
        ----------
        X, trainer_for, context
            As in `merbench.NetworkClassifier.trainer`.
        """
        if not self.model and not self.weights:
            context.note('started from random weights. For those of ImageNet, add model = "timm/resnet18.a1_in1k"')
        self.network.scale_for(X)
        return super().trainer(X, trainer_for, context)

    def state(self) -> dict[str, Array]:
        """The trained network and its depth, since a saved model has no `model` to ask for that."""
        return super().state() | {"depth": np.array(self.network.backbone.depth)}

    def load_state(self, state: Mapping[str, Array]) -> None:
        """Become the trained classifier that was saved.

        Parameters
        ----------
        state : dict of arrays
            What `state` returned.
        """
        self.depth = state["depth"].item()
        super().load_state(state)
