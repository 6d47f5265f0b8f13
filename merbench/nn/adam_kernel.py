"""The inner loop of `halving.HalvedWithAdam`."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from merbench import Array
from merbench.jit import kernel


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """With one rounding."""
    return a(a, b, c), lambda _, builder, __, arguments: builder.fma(*arguments)


@kernel()
def adam_step(
    weight: Array,
    gradient: Array,
    half: Array,
    mean: Array,
    square: Array,
    decay: np.float32,
    shrink: np.float32,
    new_mean: np.float32,
    old_square: np.float32,
    new_square: np.float32,
    rate: np.float32,
    correction: np.float32,
    epsilon: np.float32,
) -> None:
    """`gradient` and `half` hold the bits of bfloat16 numbers, which are the upper half of a float32's.

    The operations come in the order of PyTorch's fused Adam, so that they round alike.
    """
    for i in range(len(weight)):
        pull = _multiply_add(weight[i], decay, np.uint32(gradient[i] << 16).view(np.float32))
        first = _multiply_add(new_mean, pull - mean[i], mean[i])
        second = _multiply_add(new_square * pull, pull, square[i] * old_square)
        moved = np.float32(weight[i] * shrink - rate * first / (np.sqrt(second) / correction + epsilon))
        bits = moved.view(np.uint32)
        # To the nearest, and a tie to the even one.
        mean[i], square[i], weight[i], half[i] = first, second, moved, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
