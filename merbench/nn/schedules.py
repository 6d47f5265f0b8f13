"""The learning rate over the steps of a training, as a share of its highest value."""

import math
from typing import Literal

__all__ = ["Schedule", "rate_factor"]

Schedule = Literal["constant", "cosine", "step", "one-cycle"]
"""The type of the name of a learning rate's schedule."""

# These are stretched over the whole training, so a short one is not the beginning of a long one.
STRETCHED = ("cosine", "one-cycle")
# The defaults of PyTorch's OneCycleLR: the share of the steps that rise, and the first and the last rate.
_RISE, _FIRST, _LAST = 0.3, 1 / 25, 1 / 25e4


def rate_factor(
    step: int, schedule: Schedule, *, steps: int, warmup: int = 0, period: int = 1, decay: float = 0.1
) -> float:
    """What the learning rate is multiplied by at one step.

    Parameters
    ----------
    step : int
        The number of batches so far, from 0.
    schedule : "constant", "cosine", "step" or "one-cycle"
        The shape of the curve, as in `merbench.NetworkClassifier`.
    steps : int
        The number of batches in the whole training.
    warmup : int
        Over so many steps the rate first rises in a straight line. For "one-cycle" it is the length of its own rise.
    period, decay : int, float
        "step" multiplies the rate by `decay` after every `period` steps, counted from the start.
    """
    if schedule == "one-cycle":
        peak = (warmup or _RISE * steps) - 1
        if step < peak:
            return _half_cosine(_FIRST, 1, step / peak)
        return _half_cosine(1, _LAST, (step - peak) / max(steps - 1 - peak, 1))
    rise = min((step + 1) / warmup, 1) if warmup else 1
    if schedule == "cosine":
        return rise * _half_cosine(1, 0, max(step - warmup, 0) / max(steps - warmup, 1))
    return rise * decay ** (step // period) if schedule == "step" else rise


def _half_cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * min(share, 1))) / 2
