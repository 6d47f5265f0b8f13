"""One batch of training rows, and its random changes. They draw on PyTorch's generator, which the trainer seeds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from merbench.nn.rows import each

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """One batch of training rows, as `NetworkClassifier.training_step` gets it. It lies on the network's device.

    Attributes
    ----------
    X : tensor or dict of tensors
        The rows, after `mirror`, `jitter` and `mixup`.
    y : tensor
        The position of each row's class among the logits. For several labels, 0 or 1 for each logit.
    subjects, domains : tensor
        A code for each row's person and database, from 0. It is -1 where that isn't known.
    weights : tensor
        How much each row counts. The trainer applies these.
    progress : float
        The share of all the training's steps that are done, from 0 to just under 1.
    """

    X: Any
    y: Tensor
    subjects: Tensor
    domains: Tensor
    weights: Tensor
    progress: float

    def labelled_as(self, rows: Tensor) -> Self:
        """The same `X`, with all that is known about other rows of the batch.

        Parameters
        ----------
        rows : tensor of positions
            For each row of `X`, the row whose label, subject, domain and weight it gets.
        """
        known = {name: getattr(self, name)[rows] for name in ("y", "subjects", "domains", "weights")}
        return replace(self, **known)


def mixed(batch: Batch, alpha: float) -> list[tuple[float, Batch]]:
    """Mixup (Zhang et al. 2018): each row is blended with another, and so is its loss.

    Parameters
    ----------
    batch : Batch
    alpha : float
        The share λ of the first row is drawn from Beta(α, α), once for the batch.

    Returns
    -------
    list of (share, Batch)
        The blended rows twice: with their own labels and λ, and with their partners' labels and 1 − λ.
    """
    import torch

    share = torch.distributions.Beta(alpha, alpha).sample().item()
    partners = torch.randperm(len(batch.y)).to(batch.y.device)
    blended = replace(batch, X=each(lambda rows: rows.lerp(rows[partners], 1 - share), batch.X))
    return [(share, blended), (1 - share, blended.labelled_as(partners))]


def jittered(batch: Batch, largest: float) -> Batch:
    """Move each row's planes by whole pixels, and repeat the edge. One row moves alike in all inputs.

    Parameters
    ----------
    batch : Batch
        An input whose rows have fewer than three axes holds no planes, and stays as it is.
    largest : float
        The largest move, as a share of the height and of the width.
    """
    import torch

    moves = ((2 * torch.rand(2, len(batch.y)) - 1) * largest).to(batch.y.device)

    def moved(rows: Tensor) -> Tensor:
        if rows.ndim < 4:
            return rows
        result = rows
        for axis, shares in zip((-2, -1), moves, strict=True):
            side = rows.shape[axis]
            sources = torch.arange(side, device=rows.device) - (shares[:, None] * side).round().long()
            shape = [len(rows), *[1] * (rows.ndim - 1)]
            shape[axis] = side
            result = result.gather(axis, sources.clamp(0, side - 1).view(shape).expand_as(rows))
        return torch.empty_like(rows).copy_(result)  # This keeps the layout in memory.

    return replace(batch, X=each(moved, batch.X))
