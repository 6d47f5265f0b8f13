"""SOFTNet (Liong et al. 2021). Its layers are in `softnet_layers`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from merbench import Array, Context
from merbench.plugins.spotter.motion_images import ZERO
from merbench.plugins.spotter.network_spotter import NetworkSpotter
from merbench.plugins.spotter.training_frames import TrainingFrames

if TYPE_CHECKING:
    from torch import Tensor, nn


def augmented(image: Array, variant: int, rng: np.random.Generator) -> Array:
    """Give one of SOFTNet's copies of a picture.

    Parameters
    ----------
    image : (42, 42, 3) uint8 array
        One of `motion_images`.
    variant : int
        0 is the picture itself, 1 its mirror image, 2 is blurred, and 3 is noisy.
    rng : numpy.random.Generator
    """
    import cv2

    if variant < 2:
        return image[:, ::-1] if variant else image
    # SOFTNet drops the signs of p and q. Were that done after the blur, opposite motions would cancel.
    sizes: Array = image.astype(np.float32) - ZERO
    sizes[..., :2] = np.abs(sizes[..., :2])
    if variant == 2:
        sizes = cv2.GaussianBlur(sizes, (7, 7), 0)
    else:
        sizes = sizes + 0.1 * 127 * rng.standard_normal(sizes.shape, np.float32)
    return np.rint(sizes + ZERO).clip(0, 255).astype(np.uint8)


@dataclass(kw_only=True)
class SOFTNet(NetworkSpotter):
    """A shallow network scores the motion of the brows and the mouth. Each peak of its scores gives k frames each side.

    Without 68 landmarks, it takes the frame for a cropped face. The threshold `p` is relative to each video, so a video
    without any event gets an interval too, unless `floor` is set. The cache holds 5.3 kB a frame for each kind.

    Parameters
    ----------
    optimiser : "sgd" or "adam"
        The rule that updates the weights. The original's "sgd" needs the many steps of a whole database. On a few
        minutes of video, use "adam".
    negatives : float
        The share of the frames without an expression that is trained on.
    augment : bool
        Add a mirrored, a blurred and a noisy copy of each frame of a micro-expression.
    """

    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 1, "size": 32}
    _signed: ClassVar[bool] = False

    optimiser: Literal["sgd", "adam"] = "sgd"
    negatives: Annotated[float, Field(gt=0, le=1)] = 0.5
    augment: bool = True

    def _negatives(self, positive: int, negative: int) -> int:
        return round(self.negatives * negative)

    def _build(self) -> nn.Module:
        from merbench.plugins.spotter.softnet_layers import softnet

        return softnet()

    def _train(self, network: Any, frames: TrainingFrames, kind: str, context: Context) -> None:
        import torch

        from merbench.plugins.spotter.softnet_layers import planes_of

        # The copies are made batch by batch, which spares their memory.
        copied = np.flatnonzero(frames.positive & (self.augment and kind == "micro"))
        rows = np.concatenate([np.arange(len(frames.images)), copied, copied, copied])
        variants = np.repeat([0, 1, 2, 3], [len(frames.images), *[len(copied)] * 3])
        y = torch.tensor(frames.positive[rows], dtype=torch.float32, device=context.device)

        def loss_of(batch: Array) -> Tensor:
            images = np.array([augmented(frames.images[rows[i]], variants[i], context.rng) for i in batch])
            scores = network(planes_of(images, context.device, signed=False))[:, 0]
            return torch.nn.functional.mse_loss(scores, y[batch])

        make = torch.optim.SGD if self.optimiser == "sgd" else torch.optim.Adam
        optimiser = make(network.parameters(), self.learning_rate, fused=True)
        self._descend(loss_of, len(rows), optimiser, self.epochs, f"{kind}_loss", context)
