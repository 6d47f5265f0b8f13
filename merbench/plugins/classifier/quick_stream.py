"""One stream of OFF-ApexNet. Its convolutions have one and six planes, too few for PyTorch's vectors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from merbench.plugins.classifier.quick_layers import SMALLEST_BATCH, is_hooked


class QuickStream(nn.Sequential):
    """Trains each convolution and its pooling in one pass, in float32, with the gradients of those two layers.

    Layers that someone has replaced or hooked run one by one, as they do for every prediction.
    """

    def forward(self, x: Tensor) -> Tensor:
        layers = list(self)
        while layers:
            if self.training and _suits_one_pass(x, layers[:2]):
                x, layers = _ConvolveAndPool.apply(x, layers[0].weight, layers[0].bias), layers[2:]
            else:
                x = layers.pop(0)(x)
        return x


def _suits_one_pass(x: Tensor, layers: list[nn.Module]) -> bool:
    from merbench.plugins.lanes import COUNT

    if list(map(type, layers)) != [nn.Conv2d, nn.MaxPool2d]:
        return False
    conv, pool = layers
    return (
        (x.is_cpu, x.ndim, x.dtype, conv.weight.dtype) == (True, 4, torch.float32, torch.float32)
        and len(x) >= SMALLEST_BATCH
        and conv.weight.shape[1:] == (x.shape[1], 5, 5)
        and (x.shape[1] == 1 or len(conv.weight) == COUNT)
        and (conv.stride, conv.dilation, conv.padding) == ((1, 1), (1, 1), (2, 2))
        and (conv.padding_mode, conv.bias is None) == ("zeros", False)
        and (pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode) == (2, 2, 0, 1, False)
        and not any(map(is_hooked, layers))
    )


class _ConvolveAndPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        from merbench.plugins.classifier import stream_kernels

        rows, planes, height, ctx.width = x.shape
        after = stream_kernels.padded_width(ctx.width, planes) - ctx.width - 2
        ctx.x = functional.pad(x.detach().permute(0, 2, 3, 1), (0, 0, 2, after, 2, 2)).contiguous().numpy()
        ctx.weight = weight.detach().permute(0, 2, 3, 1).flatten(2).clone()
        tops = np.empty((rows, height // 2, ctx.width // 2, len(weight)), np.float32)
        ctx.places = np.empty(tops.shape, np.int32)
        pool = stream_kernels.pool_from_one_plane if planes == 1 else stream_kernels.pool_into_a_vector
        pool(ctx.x, ctx.weight.permute(1, 2, 0).contiguous().numpy(), bias.detach().numpy(), tops, ctx.places)
        return torch.from_numpy(tops).permute(0, 3, 1, 2)

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, of_pooled: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        from merbench.plugins.classifier import stream_kernels
        from merbench.plugins.lanes import COUNT

        of_x, of_tops = None, of_pooled.permute(0, 2, 3, 1).contiguous()
        of_weight = torch.from_numpy(stream_kernels.weight_gradient(ctx.x, ctx.places, of_tops.numpy()))
        if ctx.needs_input_grad[0]:
            weight = functional.pad(ctx.weight, (0, -ctx.weight.shape[2] % COUNT)).contiguous().numpy()
            padded = torch.from_numpy(stream_kernels.input_gradient(ctx.x, weight, ctx.places, of_tops.numpy()))
            of_x = padded[:, 2:-2, 2 : 2 + ctx.width].permute(0, 3, 1, 2)
        # Two sums, of which the first runs along whole vectors.
        return of_x, of_weight.unflatten(2, (5, -1)).permute(0, 3, 1, 2), of_tops.sum(0).sum((0, 1))
