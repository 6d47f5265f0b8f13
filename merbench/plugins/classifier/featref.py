"""FeatRef, on the planes of ``flow-image``. Its layers are in `featref_layers`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from merbench import NetworkClassifier
from merbench.plugins.classifier.shallow import check_planes

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(kw_only=True)
class FeatRef(NetworkClassifier):
    """Two inception blocks for each plane give shared features, and each class refines them with its own attention.

    A small detector for each class learns "this class or not" from that class's features, and a linear layer classifies
    their sum. The original takes components = ["p", "q"]. The authors' code was not found, so the layers follow the
    paper's abstract and a third party's adaptation, which also gives `length`, `epochs` and `learning_rate`.

    Parameters
    ----------
    length : int
        The number of shared features.
    proposal_weight : float
        Multiplies the detectors' mean loss, which is then added to the loss of the classes.
    """

    channels_last: ClassVar[bool] = True
    bfloat16: ClassVar[bool] = True
    multilabel: ClassVar[bool] = True
    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 2, "length": 16}
    check_shape: ClassVar[tuple[int, ...]] = (2, 12, 12)

    epochs: PositiveInt = 50
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1e-3
    length: PositiveInt = 1024
    proposal_weight: NonNegativeFloat = 0.85

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier.featref_layers import Refinement

        check_planes(shape, 8)
        return Refinement(shape, classes, self.length)

    def loss(self, network: nn.Module, X: Tensor, y: Tensor) -> Tensor:
        refined = network.refined(X)
        return self.criterion(network.classify(refined), y) + self.proposal_weight * network.proposal_loss(refined, y)
