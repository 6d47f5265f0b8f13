"""The loss of each row, for one class a clip and for several labels."""

from torch import Tensor
from torch.nn import functional

__all__ = ["binary_cross_entropy", "cross_entropy"]


def cross_entropy(logits: Tensor, y: Tensor, *, smoothing: float = 0.0, focal: float = 0.0) -> Tensor:
    """The loss of each row: −Σ q (1 − p)^γ log p over the classes. p is the softmax, and q the smoothed label.

    Parameters
    ----------
    logits : (N, classes) tensor
        The network's output.
    y : (N,) tensor
        The position of each row's class among the logits.
    smoothing : float
        The share of each label that is spread over all classes.
    focal : float
        γ of the focal loss (Lin et al. 2017). With 0 it is the plain cross-entropy.
    """
    if not focal:
        return functional.cross_entropy(logits, y, reduction="none", label_smoothing=smoothing)
    classes = logits.shape[1]
    wanted = functional.one_hot(y, classes) * (1 - smoothing) + smoothing / classes
    return (wanted * _surprise(logits.log_softmax(dim=1), focal)).sum(dim=1)


def binary_cross_entropy(
    logits: Tensor, y: Tensor, weights: Tensor, *, smoothing: float = 0.0, focal: float = 0.0
) -> Tensor:
    """The mean over labels of `cross_entropy` between "absent" and "present".

    Parameters
    ----------
    logits, y : (N, labels) tensors
        The network's output, and 0 or 1 for each label.
    weights : tensor that broadcasts to (2, labels)
        How much a label counts where it is absent, and where it is present.
    smoothing, focal : float
        As in `cross_entropy`.
    """
    wanted = y * (1 - smoothing) + smoothing / 2
    absent, present = (_surprise(functional.logsigmoid(sign * logits), focal) for sign in (-1, 1))
    return ((weights[0] * (1 - y) + weights[1] * y) * ((1 - wanted) * absent + wanted * present)).mean(dim=1)


def _surprise(log_p: Tensor, focal: float) -> Tensor:
    # Below a power of 1, the slope at 0 is infinite.
    return -log_p * (-log_p.expm1()).clamp(min=1e-12) ** focal if focal else -log_p
