"""HTNet, on the planes of ``flow-image``. Its layers are in `htnet_layers`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, PositiveFloat, PositiveInt

from merbench import InputError, NetworkClassifier

if TYPE_CHECKING:
    from torch import nn

# A crop of 14×14 must lie inside the 28×28 image.
Coordinate = Annotated[int, Field(ge=7, le=21)]
Centre = tuple[Coordinate, Coordinate]


@dataclass(kw_only=True)
class HTNet(NetworkClassifier):
    """A transformer of three levels, on four crops of a 28×28 flow image that are joined to a new image.

    It computes what the authors' model does. There, each token attends only to itself, so the queries and keys have no
    effect. Without them, 117,387,782 of the 139,582,982 parameters remain. The authors' planes are in the order
    (strain, q, p), which makes no difference to a network that starts from random weights.

    Parameters
    ----------
    width : int
        The number of channels in the first level. Each later level doubles it.
    heads : int
        The number of attention heads in the first level, which also doubles. It has hardly any effect: it only rounds
        down the length of the values.
    depths : three ints
        The number of layers in each of the three levels.
    centres : four pairs [row, column]
        The centres of the four 14×14 crops, each as [row, column]. They go to the top left, top right, bottom left and
        bottom right. The authors find the eyes and the corners of the mouth in each apex frame. The default is what
        their code uses when it finds no face, and like that code it takes a landmark's x as the row.
    scale : float
        Multiplies the input. The authors feed values from 0 to 255, and "flow-image" gives 0 to 1 by default. With
        another `normalise` there, use 1.
    """

    channels_last: ClassVar[bool] = True
    bfloat16: ClassVar[bool] = True
    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 2, "width": 8, "depths": (1, 1, 1)}

    epochs: PositiveInt = 800
    batch_size: PositiveInt = 256
    learning_rate: PositiveFloat = 5e-5
    width: Annotated[int, Field(ge=2)] = 256
    heads: PositiveInt = 3
    depths: tuple[PositiveInt, PositiveInt, PositiveInt] = (2, 2, 10)
    centres: tuple[Centre, Centre, Centre, Centre] = ((9, 11), (21, 10), (10, 21), (20, 21))
    scale: PositiveFloat = 255.0

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier.htnet_layers import Hierarchy

        if self.heads > self.width:
            raise InputError(f"heads = {self.heads} is more than width = {self.width}. Each head needs a channel.")
        if shape[1:] != (28, 28):
            raise InputError(
                f"it takes a stack of planes of 28×28, and the features have the shape {shape}. "
                'Use features = "flow-image", with its default size.'
            )
        return Hierarchy(
            shape[0], classes, width=self.width, heads=self.heads, depths=self.depths, centres=self.centres,
            scale=self.scale,
        )  # fmt: skip
