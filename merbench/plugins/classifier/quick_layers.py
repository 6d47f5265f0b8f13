"""Layers that train sooner on a CPU, where PyTorch's own have too few maps to fill the processor's vectors.

They have the weights and the gradients of the layers that they stand for, which also make every prediction.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

# A smaller batch doesn't fill the vectors either.
SMALLEST_BATCH = 32


class PoolsFirst(nn.Sequential):
    """Trains STSTNet's convolution, ReLU, batch norm and pooling in one pass, which never holds the full maps.

    The norm is a rising or a falling line for each map. So it can follow the pooling, which then takes the largest or
    the smallest value. Layers that someone has replaced, frozen or hooked run one by one.
    """

    def forward(self, x: Tensor) -> Tensor:
        layers = list(self)
        while layers:
            if self.training and _suits_one_pass(x, layers[:4]):
                x, layers = _in_one_pass(x, layers[0], layers[2]), layers[4:]
            else:
                x = layers.pop(0)(x)
        return x


def _suits_one_pass(x: Tensor, layers: list[nn.Module]) -> bool:
    if list(map(type, layers)) != [nn.Conv2d, nn.ReLU, nn.BatchNorm2d, nn.MaxPool2d]:
        return False
    conv, _, norm, pool = layers
    return (
        (x.is_cpu, x.dtype, x.requires_grad, len(x) >= SMALLEST_BATCH) == (True, torch.float32, False, True)
        and (conv.weight.shape[1:], conv.stride, conv.dilation) == ((x.shape[1], 3, 3), (1, 1), (1, 1))
        and (conv.padding_mode, conv.bias is None) == ("zeros", False)
        and conv.padding in ((1, 1), (2, 2))
        and all((norm.training, norm.affine, norm.track_running_stats, norm.momentum))
        and (pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode) == (3, 3, 1, 1, False)
        and not any(map(is_hooked, layers))
    )


def is_hooked(layer: nn.Module) -> bool:
    """Whether someone has asked to see or to change what passes through it."""
    return bool(layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks or layer._backward_pre_hooks)


def _in_one_pass(x: Tensor, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> Tensor:
    batch_last = functional.pad(x.permute(1, 2, 3, 0), (0, 0, *conv.padding, *conv.padding)).contiguous()
    signs = torch.where(norm.weight < 0, -1.0, 1.0)
    pooled, sums = _ConvolveAndPool.apply(batch_last, conv.weight, conv.bias, signs)
    count = len(x) * (batch_last.shape[1] - 2) * (batch_last.shape[2] - 2)
    mean = sums[0] / count
    variance = (sums[1] / count - mean.square()).clamp_min(0)
    with torch.no_grad():
        norm.running_mean.lerp_(mean.float(), norm.momentum)
        norm.running_var.lerp_(variance.float() * count / (count - 1), norm.momentum)
        norm.num_batches_tracked += 1
    slope = norm.weight * (variance + norm.eps).rsqrt()
    slope, level = (own.float()[:, None, None] for own in (slope, norm.bias - slope * mean))
    return torch.addcmul(level, pooled.permute(3, 0, 1, 2).contiguous(memory_format=torch.channels_last), slope)


class _ConvolveAndPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, signs: Tensor) -> tuple[Tensor, Tensor]:
        from merbench.plugins.classifier.layer_kernels import convolve_and_pool

        _, height, width, rows = x.shape
        tops = np.full((len(weight), height // 3, width // 3, rows), np.finfo(np.float32).min)
        ctx.weight, ctx.bias = (own.detach().numpy().copy() for own in (weight, bias))
        ctx.x, ctx.places = x.numpy(), np.zeros(tops.shape, np.int32)
        sums = convolve_and_pool(ctx.x, ctx.weight, ctx.bias, signs.numpy(), tops, ctx.places)
        return torch.from_numpy(tops).abs_(), torch.from_numpy(sums)

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, of_pooled: Tensor, of_sums: Tensor) -> tuple[Tensor | None, ...]:
        from merbench.plugins.classifier.layer_kernels import convolution_gradient

        of_weight, of_bias = convolution_gradient(
            ctx.x, ctx.weight, ctx.bias, ctx.places, of_pooled.contiguous().numpy(), of_sums.contiguous().numpy()
        )
        return None, torch.from_numpy(of_weight).float(), torch.from_numpy(of_bias).float(), None
