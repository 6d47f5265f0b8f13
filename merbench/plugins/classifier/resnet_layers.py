"""The layers of the classifier `resnet`, around the backbone in `merbench.nn.resnet`."""

import copy
from functools import lru_cache

import torch
from torch import Tensor, nn

from merbench import Array, PretrainedModel
from merbench.nn.resnet import IMAGENET_SCALING, Backbone, as_colours, pretrained_backbone

# Each fold copies it, and none changes it.
loaded_once = lru_cache(maxsize=2)(pretrained_backbone)


class Network(nn.Module):
    """Scaling, resizing, a backbone, the mean of its last map, and one linear layer.

    Parameters
    ----------
    model : PretrainedModel, optional
    depth : int
        It counts only without a `model`.
    planes, size, classes : int
    """

    def __init__(self, model: PretrainedModel | None, depth: int, planes: int, size: int, classes: int) -> None:
        super().__init__()
        self.size, self._image_scaling = size, model.image_scaling() if model else IMAGENET_SCALING
        self.backbone = copy.deepcopy(loaded_once(model)) if model else Backbone(depth)
        self.head = nn.Linear(self.backbone.channels, classes)
        self._colours = torch.arange(max(planes, 3)) % 3
        self.register_buffer("mean", torch.zeros(len(self._colours), 1, 1))
        self.register_buffer("std", torch.ones(len(self._colours), 1, 1))
        if planes > 3:
            # The planes of one colour share its filter, so two copies of a picture give what one would.
            first, shares = self.backbone.conv1, self._colours.bincount()[self._colours]
            first.in_channels = planes
            first.weight = nn.Parameter(first.weight.detach()[:, self._colours] / shares[:, None, None])

    def scale_for(self, X: Array) -> None:
        """Choose the mean and the standard deviation by which each plane is scaled.

        Parameters
        ----------
        X : (N, planes, H, W) array
            The training rows.
        """
        if X.min() > -1e-3 and X.max() < 1 + 1e-3:  # Resizing may leave a picture just outside its range.
            mean, std = (torch.tensor(values)[self._colours] for values in self._image_scaling)
        else:
            std, mean = torch.std_mean(as_colours(torch.tensor(X.astype("float32", order="C"))), dim=(0, 2, 3))
        self.mean.copy_(mean[:, None, None])
        self.std.copy_(torch.where(std > 0, std, 1)[:, None, None])

    def forward(self, x: Tensor) -> Tensor:
        x = (as_colours(x) - self.mean) / self.std
        x = nn.functional.interpolate(x, self.size, mode="bilinear", antialias=max(x.shape[2:]) > self.size)
        return self.head(self.backbone(x).mean(dim=(2, 3)))
