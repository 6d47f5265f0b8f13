"""The recurrent convolutional networks of Xia et al., on the planes of ``flow-image``. Layers are in `rcn_layers`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat

from merbench import NetworkClassifier
from merbench.plugins.classifier.shallow import check_planes

if TYPE_CHECKING:
    from torch import nn


@dataclass(kw_only=True)
class _RCN(NetworkClassifier):
    """The sizes and the training settings of the authors' script, which both networks share.

    Parameters
    ----------
    maps : int
        M, the number of feature maps. It is a multiple of 4.
    pooled : int
        P, the height and the width of the maps that the last layer sees.
    """

    channels_last: ClassVar[bool] = True
    bfloat16: ClassVar[bool] = True
    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 2, "maps": 8}

    optimiser: Literal["adam", "adamw", "sgd"] = "sgd"
    learning_rate: PositiveFloat = 5e-4
    maps: Annotated[int, Field(ge=4, multiple_of=4)] = 64
    pooled: Annotated[int, Field(ge=2)] = 7


@dataclass(kw_only=True)
class RCNA(_RCN):
    """A convolution that is applied twice, and an attention map that weights its pooled output.

    The attention has no parameters of its own. It is made from the weights of the last layer, and the gradient flows
    through it, as in the authors' code. Where that code would divide 0 by 0, the attention is 0.
    """

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier import rcn_layers

        check_planes(shape, 12)
        return rcn_layers.rcn_a(shape[0], self.maps, self.pooled, classes)


@dataclass(kw_only=True)
class RCNF(_RCN):
    """Three dilated convolutions side by side, the attention of RCN-A, and a convolution that is applied three times.

    Parameters
    ----------
    third_stream : bool
        The authors' code builds a stream of dilation 3, but calls that of dilation 2 a second time in its place. By
        default so does this network, and the unused stream is left out. If true, all three streams are used.
    """

    third_stream: bool = False

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier import rcn_layers

        check_planes(shape, 12)
        return rcn_layers.rcn_f(shape[0], self.maps, self.pooled, classes, self.third_stream)
